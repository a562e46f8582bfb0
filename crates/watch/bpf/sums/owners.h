// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Whose a request is when a kernel thread submits it: write-back, and what a cgroup's throttle held back.
#pragma once
#include "calls.h"

struct owner {
    u32 process, view;
    bool is_subject;
};

struct file_owners {
    // The last to dirty it, and what tells that process from the next without looking it up.
    struct owner writer;
    u64 writer_mark;
    // The last to sleep on it.
    struct owner sleeper;
};

TABLE(file_owners, MAP_LRU_HASH, 1 << 15, struct name_key, struct file_owners);

// A request that was held back still has its cgroup. This is the last to sleep in each.
struct cgroup_owner {
    struct owner sleeper;
    u32 file;
    // The last direct request that its throttle let go.
    struct inode *held_inode;
    u32 held_file;
    u8 held_doing;
};

TABLE(cgroup_owners, MAP_LRU_HASH, 1024, u64, struct cgroup_owner);

INLINE void own(struct owner *owner, struct thread *thread) {
    owner->is_subject = thread->is_subject;
    owner->process = thread->is_subject || sees_neighbours ? process_of(thread) : 0;
    owner->view = view_of((void *)thread->task);
}

INLINE struct file_owners *owners_of(struct inode *inode) {
    struct name_key key = key_of_inode(inode, 0);
    return map_lookup(&file_owners, &key);
}

OUTLINE struct file_owners *new_owners_of(struct inode *inode) {
    struct name_key key = key_of_inode(inode, 0);
    return entry_of(&file_owners, &key);
}

OUTLINE void note_writer(struct task_struct *task, struct inode *inode, u64 mark) {
    u32 disk = watched_disk_count ? disk_holding(inode) : 0;
    struct thread *thread = thread_of(task);
    if (!thread)
        return;
    thread->disk = disk ?: thread->disk;
    // A filesystem whose disk is not known yet may turn out to be on a watched one.
    struct file_owners *owners = !disk || is_watched_disk(disk) ? new_owners_of(inode) : NULL;
    if (owners) {
        own(&owners->writer, thread);
        owners->writer_mark = mark;
    }
}

// This is neither the scheduler nor the block layer, but nothing there shows who dirtied a page. It fires
// only when a clean page is dirtied.
SECTION("tp_btf/writeback_dirty_folio")
int writeback_dirty_folio(u64 *context) {
    struct address_space *mapping = (void *)context[1];
    if (!mapping)
        return 0;
    struct inode *host = mapping->host;
    struct task_struct *task = current_task();
    long number = syscall_number(task_registers(task));
    if (number == NO_SYSCALL) {
        // No register says that a fault is a store. This one has read its page and now dirties it, and the
        // next on this file is taken to be like it.
        struct thread *thread = known_thread(task);
        if (thread && thread->requested_inode == host && thread->faults == faults_of(task))
            thread->stored_file = thread->requested_file;
    }
    struct name_key key = {(u64)host, host->i_ino, host->i_generation};
    struct file_owners *owners = map_lookup(&file_owners, &key);
    u64 mark = mix(mix(task->tgid, MORE(task)->self_exec_id), generation());
    if (owners && owners->writer_mark == mark)
        return 0;
    // Write-back that has to put a page off dirties it again, and the cache of a filesystem's device
    // holds metadata.
    const volatile struct syscall *known = syscall_at(number);
    struct inode *inode = (void *)address_of(host);
    if ((task->flags & PF_WQ_WORKER && !is_loop_worker(task)) || (known && known->shape == SYNC) ||
        (task->flags & PF_KTHREAD && starts_with((char *)&task->comm, "kswapd", 6)) ||
        ((host->i_mode & S_IFMT) != S_IFREG && READ(device_of_node(inode), bd_holder)))
        return 0;
    note_writer(task, inode, mark);
    return 0;
}

// What was dirtied before the watch is taken to be from whoever has the file open for writing.
SECTION("iter/task_file")
int visit_file(struct bpf_iter__task_file *context) {
    struct task_struct *task = context->task;
    struct file *file = context->file;
    if (!task || !file || !(file->f_flags & O_ACCMODE))
        return 0;
    struct inode *inode = inode_under(file) ?: inode_of(file);
    if (!is_stored(inode) || !READ(READ(inode, i_mapping), nrpages))
        return 0;
    struct file_owners *owners = owners_of(inode);
    if (!owners || !owners->writer_mark)
        note_writer(task, inode, 0);
    return 0;
}
