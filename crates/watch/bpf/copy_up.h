// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// overlayfs has no tracepoint for copying a file up. But it acts with its mounter's credentials, and
// nothing else moves a file's data under borrowed credentials in a call that only names the file.
#pragma once
#include "bursts.h"
#include "faults.h"

// The call that the current task is in, if overlayfs may be copying a file for it.
INLINE const volatile struct syscall *copying_call(struct task *task) {
    struct task_struct *current = current_task();
    if (!sees_everything || READ(current, cred) == READ(current, real_cred) || current->flags & PF_IO_WORKER)
        return NULL;
    void *registers = task_registers(current);
    const volatile struct syscall *call = syscall_at(syscall_number(registers));
    if (!call || is_32_bit(registers))
        return NULL;
    switch (call->shape) {
    case OPEN: case ON_PATH: case RENAME: case ON_DESCRIPTOR:
        // What is open for writing has been copied already.
        return task->is_in_call && !(task->work.flags & O_ACCMODE) ? call : NULL;
    case UNREPORTED:
        return call->bits & MAY_COPY_UP ? call : NULL;
    }
    return NULL;
}

// Returns an id for the file that the call names, which has not been opened yet.
OUTLINE u32 begin_copy_up(struct task *task, const volatile struct syscall *call, enum buffer which) {
    struct task_struct *current = current_task();
    if (!task->is_in_call) {
        // A call that is otherwise not reported is reported from here on.
        end_fault(task);
        end_bursts(task);
        task->work = (struct record){CALL, .number = syscall_number(task_registers(current)), .task = current->pid,
                                     .time_ns = now_ns()};
        task->queued_ns = 0;
        task->is_in_call = true;
    }
    if (task->work.file)
        return task->work.file;
    if (!task->copy_id) {
        task->copy_id = new_file_id();
        send_name(call, task->copy_id, which);
    }
    return task->copy_id;
}

// For a regular file's page that is read. Returns the id of the file being copied, or 0.
INLINE u32 note_copy_source(struct task *task, enum buffer which) {
    const volatile struct syscall *call = copying_call(task);
    return call && !(task->is_in_call && task->work.file) ? begin_copy_up(task, call, which) : 0;
}

// For a regular file's page that is dirtied. Returns whether the file is a copy.
OUTLINE bool note_copy_target(struct task *task, struct inode *inode) {
    if (task->copy != inode) {
        const volatile struct syscall *call = copying_call(task);
        // Truncating dirties a page too, but a copy is made under a temporary name.
        if (!call || (call->shape != OPEN && (char)read_word(READ(first_dentry(inode), d_name.name)) != '#'))
            return false;
        struct known_file *entry = alias(inode, begin_copy_up(task, call, FOR_DIRTYING));
        if (entry)
            entry->is_written = true;
        task->copy = inode;
        task->copied_bytes = 0;
    }
    u64 size = READ(inode, i_size);
    if (size > task->copied_bytes)
        task->copied_bytes = size;
    return true;
}

OUTLINE void end_copy_up(struct task *task) {
    u64 size = READ(task->copy, i_size);
    struct record record = {COPY_UP, .task = task->work.task, .len = size > task->copied_bytes ? size : task->copied_bytes};
    if (task->copy)
        send(&record);
    task->copy = NULL;
    task->copy_id = 0;
}
