// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Whose a request is when a kernel thread submits it, as for write-back and for what a cgroup's throttle
// has held back. No tracepoint comes before the throttle, so owners are noted at earlier steps.
#pragma once
#include "async.h"
#include "copy_up.h"
#include "processes.h"

struct owner {
    // The kernel's ids. They are 0 for a file that the program had open for writing when the watch began.
    u32 task, process_id;
    struct process process;
    bool is_followed;
    // For a followed task: the file's id, and the task again if it asked in a call or a fault.
    u32 file, caller;
    // For direct I/O, where the next request begins.
    u64 offset;
};

enum owned { LAST_READER, LAST_DIRTIER, DIRECT_TRANSFER, NEW_FOLIO };

struct owner_key {
    void *address;
    u32 inode_number;
    u32 what;
};

struct {
    MAP_NUMBER(type, MAP_LRU_HASH);
    MAP_NUMBER(max_entries, 1 << 15);
    MAP_TYPE(key, struct owner_key);
    MAP_TYPE(value, struct owner);
} owners SECTION(".maps");

// Noting each folio's reader costs too much to do before a throttle has shown itself.
bool has_seen_throttle;

INLINE struct owner_key owner_key(enum owned what, void *address, struct inode *inode) {
    return (struct owner_key){address, READ(inode, i_ino), what};
}

INLINE struct owner *owner_of(enum owned what, void *address, struct inode *inode) {
    struct owner_key key = owner_key(what, address, inode);
    return map_lookup(&owners, &key);
}

// Makes the current task the owner.
OUTLINE struct owner *take_ownership(struct owner_key *key, bool is_followed) {
    struct task_struct *current = current_task();
    struct owner *owner = map_lookup(&owners, key), empty = {};
    if (!owner) {
        map_update(&owners, key, &empty, UPDATE_IF_ABSENT);
        owner = map_lookup(&owners, key);
    }
    if (!owner)
        return NULL;
    if (owner->process_id != current->tgid)
        identify(&owner->process, current);
    owner->task = current->pid;
    owner->process_id = current->tgid;
    owner->is_followed = is_followed;
    return owner;
}

// Gives the inode under an overlay's file that file's id, if the task's call or request is on such a file.
OUTLINE void alias_if_in_use(struct task *task, struct inode *inode, struct known_file *entry, enum buffer which) {
    struct io_kiocb *request = current_uring_request(current_task(), task);
    if (request && HAS_URING) {
        struct file *file = READ(request, file);
        struct known_file *opened = !entry && inode_under(file) == inode ? introduce(inode_of(file), file, which) : NULL;
        if (opened)
            alias(inode, opened->id);
    } else if (task->is_in_call && task->work.file && (!entry || entry->id != task->work.file)) {
        // After a copy-up through another descriptor, the call uses an inode that its own does not lead to.
        struct dentry *opened = READ(task->work_file, f_path.dentry), *real = first_dentry(inode);
        // The hash differs between directories, so the length of the name has to do.
        bool is_same_name = READ(opened, d_name.hash_len) >> 32 == READ(real, d_name.hash_len) >> 32;
        bool is_another = entry && entry->name_hash != NAMED_WITHOUT_MOUNT && inode_under(task->work_file) != inode;
        if (magic_of(inode_of(task->work_file)) == OVERLAY_MAGIC && is_same_name && !is_another)
            alias(inode, task->work.file);
    }
}

// The inode under a page, as `introduce` gives it.
INLINE struct known_file *introduce_owner(struct task *task, struct inode *inode, enum buffer which) {
    struct known_file *entry = known(inode);
    alias_if_in_use(task, inode, entry, which);
    return entry ?: introduce(inode, NULL, which);
}

INLINE u32 caller_of_request(struct task_struct *current, struct task *task) {
    return current_uring_request(current, task) ? 0 : current->pid;
}

INLINE void note_dirtier(struct inode *inode) {
    struct owner_key key = owner_key(LAST_DIRTIER, inode, inode);
    struct owner *owner = map_lookup(&owners, &key);
    if (!owner || (!owner->is_followed && owner->process_id != current_task()->tgid))
        take_ownership(&key, false);
}

// A folio enters the cache before it is read, and also when it is about to be written.
SECTION("tp_btf/mm_filemap_add_to_page_cache")
int mm_filemap_add_to_page_cache(u64 *context) {
    struct folio *folio = (void *)context[0];
    struct inode *inode = HAS_FOLIOS ? folio->mapping->host : ((struct page *)folio)->mapping->host;
    struct task_struct *current = current_task();
    struct owner_key key = {inode, inode->i_ino, LAST_READER};
    struct owner *owner = map_lookup(&owners, &key);
    struct task *task = followed(current);
    if (!owner || owner->task != current->pid || owner->is_followed != (task != NULL)) {
        owner = take_ownership(&key, task);
        if (owner && task && (inode->i_mode & S_IFMT) == S_IFREG) {
            owner->file = note_copy_source(task, FOR_CACHING);
            struct known_file *entry = owner->file ? NULL : introduce_owner(task, inode, FOR_CACHING);
            if (entry)
                owner->file = entry->id;
        }
    }
    if (!owner)
        return 0;
    if (task)
        owner->caller = caller_of_request(current, task);
    if (has_seen_throttle) {
        key = (struct owner_key){folio, inode->i_ino, NEW_FOLIO};
        map_update(&owners, &key, owner, 0);
    }
    return 0;
}

SECTION("tp_btf/iomap_dio_rw_begin")
int iomap_dio_rw_begin(u64 *context) {
    struct kiocb *request = (void *)context[0];
    struct task_struct *current = current_task();
    struct task *task = followed(current);
    struct owner_key key = {request, 0, DIRECT_TRANSFER};
    struct owner *owner = take_ownership(&key, task);
    if (!owner)
        return 0;
    owner->offset = request->ki_pos;
    // A request with a completion of its own is asynchronous, and outlives its call.
    bool is_in_call = task && task->is_in_call && !READ(request, ki_complete);
    owner->caller = is_in_call ? caller_of_request(current, task) : 0;
    owner->file = is_in_call ? task->work.file : 0;
    return 0;
}

// The followed tasks of one cgroup that are asleep on direct I/O. It stands in for an owner where a
// request leads to no transfer: on btrfs and raw devices, and before Linux 6.4.
struct direct_sleepers {
    s64 count;
    // Those of the last to go to sleep.
    u32 file, caller;
};

struct {
    MAP_NUMBER(type, MAP_LRU_HASH);
    MAP_NUMBER(max_entries, 256);
    MAP_TYPE(key, u64);
    MAP_TYPE(value, struct direct_sleepers);
} direct_sleepers SECTION(".maps");

OUTLINE void begin_direct_sleep(struct task_struct *sleeper, struct task *task, u32 file) {
    u64 cgroup = io_cgroup_of(sleeper);
    struct direct_sleepers *sleepers = map_lookup(&direct_sleepers, &cgroup), none = {};
    if (!sleepers) {
        map_update(&direct_sleepers, &cgroup, &none, UPDATE_IF_ABSENT);
        sleepers = map_lookup(&direct_sleepers, &cgroup);
    }
    if (!sleepers || !cgroup)
        return;
    __sync_fetch_and_add(&sleepers->count, 1);
    sleepers->file = file;
    sleepers->caller = task->is_in_call && task->work.file ? sleeper->pid : 0;
    task->direct_cgroup = cgroup;
}

INLINE void end_direct_sleep(struct task *task) {
    struct direct_sleepers *sleepers = task->direct_cgroup ? map_lookup(&direct_sleepers, &task->direct_cgroup) : NULL;
    if (sleepers)
        __sync_fetch_and_add(&sleepers->count, -1);
    task->direct_cgroup = 0;
}

// The task that is asleep in a call on each file, and so waits for the write-back that is held.
struct {
    MAP_NUMBER(type, MAP_LRU_HASH);
    MAP_NUMBER(max_entries, 1024);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, u32);
} flushers SECTION(".maps");

INLINE void begin_flush_sleep(struct task *task) {
    task->is_flusher = !map_update(&flushers, &task->sleep_file, &task->work.task, 0);
}

INLINE void end_flush_sleep(struct task *task) {
    if (task->is_flusher)
        map_delete(&flushers, &task->sleep_file);
    task->is_flusher = false;
}

INLINE void claim(struct inode *inode) {
    struct owner_key key = owner_key(LAST_DIRTIER, inode, inode);
    struct owner program = {.is_followed = true};
    map_update(&owners, &key, &program, 0);
}

STEP(claim_if_writable, struct fdtable **table) {
    if (*turn >= READ(*table, max_fds))
        return 1;
    struct file *file = (void *)read_word(READ(*table, fd) + *turn);
    struct inode *inode = inode_of(file);
    if (READ(file, f_flags) & O_ACCMODE && is_stored(inode))
        claim(inode_under(file) ?: inode);
    return 0;
}

// What a process wrote before the watch is no neighbour's.
INLINE void claim_open_files(struct task_struct *member) {
    struct fdtable *table = READ(READ(member, files), fdt);
    REPEAT(claim_if_writable, &table);
}
