// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Page faults on mapped files. No tracepoint marks a fault's end, so one that needed the device is
// sent when its task next does something else, and is timed to the end of its last wait.
#pragma once
#include "files.h"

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

SECTION("tp_btf/page_fault_user")
int page_fault_user(u64 *context) {
    struct task *task = followed(current_task());
    if (task) {
        end_fault(task);
        task->is_fault_a_store = is_write_fault(context[2]);
    }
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
    struct known_file *entry = known(mapping->host);
    send_mapped(entry, offset, 1 << page_shift);
    // A fault that had to wait is tried again.
    bool is_retry = task->has_fault && task->fault_mapping == mapping && task->work.offset == offset;
    if (is_retry || syscall_number(task_registers(current)) != NO_SYSCALL)
        return 0;
    end_fault(task);
    task->work = (struct record){
        .kind = FAULT,
        .task = current->pid,
        .file = entry ? entry->id : 0,
        .time_ns = now_ns(),
        .offset = offset,
        .len = 1 << page_shift,
    };
    task->fault_mapping = mapping;
    task->queued_ns = 0;
    task->has_fault = true;
    task->is_fault_major = false;
    task->is_in_call = false;
    return 0;
}

SECTION("tp_btf/mm_filemap_map_pages")
int mm_filemap_map_pages(u64 *context) {
    struct address_space *mapping = (void *)context[0];
    if (followed(current_task()))
        send_mapped(known(mapping->host), context[1] << page_shift, (context[2] - context[1] + 1) << page_shift);
    return 0;
}
