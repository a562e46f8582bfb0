// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Page faults on mapped files. No tracepoint marks a fault's end, so one that needed the device is
// sent when its task next does something else, and is timed to the end of its last wait.
//
// Linux 6.12 has a tracepoint for a fault on a file. Before that, a fault shows by the request that it
// makes or the sleep that it takes outside any system call. On x86 a tracepoint for all faults has by then
// given the address. On arm64 the request's own offset has to do.
#pragma once
#include "areas.h"
#include "files.h"

// The window of cached pages that a fault for a read maps.
enum { FAULT_AROUND_BYTES = 64 << 10 };

INLINE void end_fault(struct task *task) {
    if (task->has_fault && task->is_fault_major)
        send(&task->work);
    task->has_fault = false;
}

INLINE void extend_fault(struct task *task, u64 time_ns) {
    task->is_fault_major = true;
    task->work.elapsed_ns = time_ns - task->work.time_ns - task->queued_ns;
}

INLINE bool is_in_fault(struct task_struct *current, struct task *task) {
    return task->has_fault && syscall_number(task_registers(current)) == NO_SYSCALL;
}

INLINE void send_mapped(struct known_file *entry, u64 offset, u64 len) {
    if (entry && entry->is_fetched && !entry->is_code) {
        struct record record = {.kind = MAPPED, .file = entry->id, .offset = offset, .len = len};
        send(&record);
    }
}

// The entry of a file that the current task faults on. One that was mapped before the watch is named
// through the mapping, which has the path that the program sees.
OUTLINE struct known_file *introduce_mapped(struct task *task, struct address_space *mapping, enum buffer which) {
    struct inode *inode = READ(mapping, host);
    struct known_file *entry = known(inode);
    if (entry && entry->name_hash != NAMED_WITHOUT_MOUNT)
        return entry;
    struct file *file = READ(area_of(mapping, task->touched_address), vm_file);
    return file ? introduce(inode, file, which) : entry;
}

// For the current task.
OUTLINE void begin_fault(struct task *task, struct address_space *mapping, u64 offset, u64 time_ns) {
    struct task_struct *current = current_task();
    end_fault(task);
    task->work = (struct record){FAULT, .task = current->pid, .time_ns = time_ns, .offset = offset, .len = 1 << page_shift};
    task->fault_mapping = mapping;
    task->queued_ns = 0;
    task->has_fault = true;
    task->is_fault_major = false;
    task->is_in_call = false;
    if (!traces_user_faults)
        task->is_fault_a_store = is_at_store(task_registers(current));
}

// Notes the file and the offset of a fault that may turn out to need the device, and the pages that it maps.
OUTLINE void note_touch(struct task *task) {
    u64 address = task->touched_address >> page_shift << page_shift;
    struct vm_area_struct *area = area_at(address);
    struct address_space *mapping = READ(READ(area, vm_file), f_mapping);
    if (!mapping)
        return;
    struct inode *inode = READ(mapping, host);
    u32 magic = magic_of(inode);
    if (magic == TMPFS_MAGIC || magic == HUGETLBFS_MAGIC || !is_stored(inode))
        return;
    task->touched_mapping = mapping;
    task->touched_offset = offset_in_file(area, address);
    task->touched_ns = now_ns();
    u64 len = task->is_fault_a_store ? 1 << page_shift : FAULT_AROUND_BYTES, before = address & (len - 1);
    before = before < task->touched_offset ? before : task->touched_offset;
    send_mapped(introduce_mapped(task, mapping, FOR_FAULTS), task->touched_offset - before, len);
}

// With no tracepoint at all, a fault is over once it has slept, or has done nothing for a while.
INLINE void end_stale_fault(struct task *task) {
    enum { STALE_NS = 1000 * 1000 };
    if (task->work.blocked_ns || now_ns() - task->work.time_ns - task->work.elapsed_ns - task->queued_ns > STALE_NS)
        end_fault(task);
}

// The reads of data that were taken for faults with no address.
u64 unplaced_fault_bytes;

// For a read of a file's pages by the current task, without `mm_filemap_fault`.
OUTLINE void find_fault_by_request(struct task *task, struct inode *inode, u64 offset, u64 len) {
    enum { TELLING_BYTES = 1 << 20 };
    struct task_struct *current = current_task();
    struct address_space *mapping = READ(inode, i_mapping);
    if (syscall_number(task_registers(current)) != NO_SYSCALL || current->flags & PF_IO_WORKER)
        return;
    if (traces_user_faults) {
        if (!task->has_fault && task->touched_mapping == mapping)
            begin_fault(task, mapping, task->touched_offset, task->touched_ns);
        return;
    }
    // io_uring retries its reads on a task's way back from an interrupt.
    if (task->has_async_files || (READ(inode, i_mode) & S_IFMT) != S_IFREG)
        return;
    end_stale_fault(task);
    if (!task->has_fault || task->fault_mapping != mapping)
        begin_fault(task, mapping, offset, now_ns());
    struct known_file *entry = introduce_mapped(task, mapping, FOR_TRAFFIC);
    if (!entry || entry->is_code || unplaced_fault_bytes >= TELLING_BYTES)
        return;
    unplaced_fault_bytes += len;
    if (unplaced_fault_bytes >= TELLING_BYTES)
        send_notice(UNPLACED_FAULTS);
}

// For a sleep outside any system call, without `mm_filemap_fault`.
INLINE void find_fault_by_sleep(struct task_struct *sleeper, struct task *task) {
    if (!traces_user_faults)
        end_stale_fault(task);
    else if (!task->has_fault && task->touched_mapping && READ_BIT(sleeper, in_iowait))
        begin_fault(task, task->touched_mapping, task->touched_offset, task->touched_ns);
}

SECTION("tp_btf/page_fault_user")
int page_fault_user(u64 *context) {
    struct task *task = followed(current_task());
    if (!task)
        return 0;
    end_fault(task);
    task->is_fault_a_store = is_write_fault(context[2]);
    task->touched_address = context[0];
    task->touched_mapping = NULL;
    if (!traces_file_faults && !is_protection_fault(context[2]))
        note_touch(task);
    return 0;
}

SECTION("tp_btf/mm_filemap_fault")
int mm_filemap_fault(u64 *context) {
    struct address_space *mapping = (void *)context[0];
    u64 offset = context[1] << page_shift;
    struct task_struct *current = current_task();
    struct task *task = followed(current);
    if (!task)
        return 0;
    struct known_file *entry = introduce_mapped(task, mapping, FOR_FAULTS);
    send_mapped(entry, offset, 1 << page_shift);
    // A fault that had to wait is tried again.
    bool is_retry = task->has_fault && task->fault_mapping == mapping && task->work.offset == offset;
    if (is_retry || syscall_number(task_registers(current)) != NO_SYSCALL)
        return 0;
    begin_fault(task, mapping, offset, now_ns());
    task->work.file = entry ? entry->id : 0;
    return 0;
}

SECTION("tp_btf/mm_filemap_map_pages")
int mm_filemap_map_pages(u64 *context) {
    struct address_space *mapping = (void *)context[0];
    if (followed(current_task()))
        send_mapped(known(mapping->host), context[1] << page_shift, (context[2] - context[1] + 1) << page_shift);
    return 0;
}
