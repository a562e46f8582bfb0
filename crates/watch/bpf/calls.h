// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// System calls on files: noted at entry, sent at exit.
#pragma once
#include "async.h"
#include "waits.h"

INLINE bool note_file(struct task *task, struct resolved *resolved) {
    task->work.file = resolved->id;
    task->work.bits |= resolved->bits;
    task->work_file = resolved->file;
    return resolved->id;
}

INLINE u64 offset_for_copy(struct file *file, u64 pointer) {
    u64 offset = READ(file, f_pos);
    if (pointer)
        probe_read_user(&offset, sizeof offset, (void *)pointer);
    return offset;
}

OUTLINE bool enter_copy(struct task *task, const volatile struct syscall *call, struct arguments *arguments) {
    struct resolved *resolved = resolve(current_task(), task, argument(arguments, call->descriptor_at), false);
    task->source_id = resolved->id;
    task->source_flags = READ(resolved->file, f_flags);
    task->source_offset = offset_for_copy(resolved->file, argument(arguments, call->path_at));
    resolved = resolve(current_task(), task, argument(arguments, call->second_at), true);
    task->work.flags = READ(resolved->file, f_flags);
    task->work.offset = offset_for_copy(resolved->file, task->work.offset);
    task->work.bits = IS_WRITE;
    return note_file(task, resolved) || task->source_id;
}

static long note_mapped_file(struct task_struct *current, struct vm_area_struct *area, struct task **task) {
    (*task)->work_file = area->vm_file;
    return 0;
}

OUTLINE bool enter_msync(struct task *task, struct arguments *arguments) {
    struct resolved resolved;
    task->work_file = NULL;
    if (!(arguments->at[2] & MS_SYNC))
        return false;
    find_vma(current_task(), arguments->at[0], note_mapped_file, &task, 0);
    resolve_slowly(&resolved, task->work_file, false, FOR_CALLS);
    return note_file(task, &resolved);
}

// Whether a path argument is null or empty, which makes the call one on its descriptor.
INLINE bool is_empty_path(u64 address) {
    char first = 1;
    return !address || (!probe_read_user(&first, 1, (void *)address) && !first);
}

// Returns whether the call concerns a file.
OUTLINE bool enter_rare(struct task *task, const volatile struct syscall *call, struct arguments *arguments) {
    struct task_struct *current = current_task();
    u32 descriptor = argument(arguments, call->descriptor_at);
    struct aio_request first;
    switch (call->shape) {
    case COPY:
        return enter_copy(task, call, arguments);
    case MSYNC:
        return enter_msync(task, arguments);
    case MMAP:
        if (arguments->at[2] & PROT_EXEC)
            mark_as_code(file_of(current, descriptor), FOR_CALLS);
        return false;
    case AIO_SUBMIT:
        if (!read_aio_request(arguments->at[2], 0, &first))
            return false;
        descriptor = first.descriptor;
        task->work.offset = first.offset;
        break;
    case ON_PATH:
        if (call->descriptor_at == ABSENT || !is_empty_path(argument(arguments, call->path_at)))
            return true;
        break;
    case ON_DESCRIPTOR:
        break;
    default:
        return true;
    }
    bool is_file = note_file(task, resolve(current, task, descriptor, false));
    task->work.flags = READ(task->work_file, f_flags);
    // The descriptor may be about to close, and its `struct file` to be reused.
    if (call->bits)
        descriptor_epoch++;
    return is_file;
}

SECTION("tp_btf/sys_enter")
int sys_enter(u64 *context) {
    void *registers = (void *)context[0];
    const volatile struct syscall *call = syscall_at(context[1]);
    if (!call || call->shape < READ_WRITE)
        return 0;
    struct task_struct *current = current_task();
    struct task *task = followed(current);
    if (!task || is_32_bit(registers))
        return 0;
    end_fault(task);
    struct arguments arguments;
    load_arguments(registers, &arguments);
    task->work = (struct record){
        .kind = CALL,
        .number = context[1],
        .task = current->pid,
        .offset = argument(&arguments, call->offset_at),
        .len = argument(&arguments, call->len_at),
        .extra = argument(&arguments, call->extra_at),
    };
    if (call->shape == READ_WRITE) {
        task->work.bits = call->bits | sync_bits(task->work.extra);
        task->is_in_call = note_file(task, resolve(current, task, arguments.at[0], call->bits));
        if (!task->is_in_call)
            return 0;
        task->work.flags = READ(task->work_file, f_flags);
        if (call->offset_at == ABSENT || task->work.offset == -1)
            task->work.offset = READ(task->work_file, f_pos);
    } else if (!(task->is_in_call = enter_rare(task, call, &arguments))) {
        return 0;
    }
    task->queued_ns = task->throttled_ns = 0;
    task->is_throttling_next = false;
    task->direct_request = NULL;
    task->direct_offset = task->work.offset;
    task->work.time_ns = now_ns();
    return 0;
}

// Appends the name that a call gave, then the parts of the directory that it is relative to, then NUL.
OUTLINE void append_name(struct long_record *record, u64 address, s32 directory) {
    struct task_struct *current = current_task();
    u64 start = record->WALK_END;
    OPAQUE(start);
    if (start > 2 * PATH_BYTES + 1)
        return;
    long bytes = probe_read_user_str(&record->text[start], PATH_BYTES, (void *)address);
    record->WALK_END = start + (bytes > 0 ? bytes : 1);
    if (record->text[start] != '/') {
        struct path *base = directory == AT_FDCWD ? &READ(current, fs)->pwd : &file_of(current, directory)->f_path;
        append_path(record, READ(base, dentry), READ(base, mnt));
    }
    u64 end = record->WALK_END;
    OPAQUE(end);
    if (end < sizeof record->text)
        record->text[end] = 0;
    record->WALK_END = end + 1;
}

// Names are read at exit, when the kernel has already faulted them in.
OUTLINE void send_named(struct task *task, const volatile struct syscall *call, struct arguments *arguments) {
    struct long_record *record = buffer(FOR_CALLS);
    if (!record)
        return;
    bool has_directory = call->descriptor_at != ABSENT;
    record->head = task->work;
    record->head.kind = NAMED_CALL;
    record->WALK_END = 0;
    append_name(record, argument(arguments, call->path_at), has_directory ? arguments->at[0] : AT_FDCWD);
    if (call->shape == RENAME) {
        descriptor_epoch++;
        append_name(record, argument(arguments, call->second_at), has_directory ? arguments->at[2] : AT_FDCWD);
    }
    u32 text_bytes = record->WALK_END;
    record->head.extra = task->work.extra;
    send_with_text(record, text_bytes);
}

// Apart from exit_rare, whose frame would take this chain of calls past the stack of older kernels.
OUTLINE void exit_aio_submit(struct task *task, void *registers) {
    struct arguments arguments;
    load_arguments(registers, &arguments);
    struct aio_batch batch = {task, arguments.at[2]};
    loop(task->work.result > 0 ? task->work.result : 0, send_aio_request, &batch, 0);
}

OUTLINE void exit_rare(struct task *task, const volatile struct syscall *call, void *registers) {
    struct record *work = &task->work;
    struct arguments arguments;
    load_arguments(registers, &arguments);
    u8 shape = call->shape;
    if (shape == OPEN) {
        descriptor_epoch++;
        // openat2 keeps its flags in a structure.
        if (call->bits)
            probe_read_user(&work->extra, sizeof work->extra, (void *)arguments.at[2]);
        if (work->result >= 0 && !note_file(task, resolve(current_task(), task, work->result, false)))
            return;
    } else if (shape == COPY && task->source_id) {
        struct record read = *work;
        read.bits = work->file ? IS_UNTIMED : 0;
        read.file = task->source_id;
        read.flags = task->source_flags;
        read.offset = task->source_offset;
        send(&read);
    } else if (shape == URING_ENTER) {
        work->kind = ASYNC_TIME;
        task->uring_request = NULL;
    }
    if (work->file || shape == SYNC || (shape == URING_ENTER && task->has_async_files))
        send(work);
    else if (shape == OPEN || shape == ON_PATH || shape == RENAME)
        send_named(task, call, &arguments);
}

SECTION("tp_btf/sys_exit")
int sys_exit(u64 *context) {
    void *registers = (void *)context[0];
    const volatile struct syscall *call = syscall_at(syscall_number(registers));
    if (!call || call->shape < FUTEX)
        return 0;
    struct task_struct *current = current_task();
    struct task *task = followed(current);
    long result = context[1];
    if (!task)
        return 0;
    if (!task->is_in_call) {
        if (task->undecided.blocked_ns)
            decide(current, task, call, result == (call->shape == FUTEX ? -ETIMEDOUT : 0));
        return 0;
    }
    struct record *work = &task->work;
    work->elapsed_ns = now_ns() - work->time_ns - task->queued_ns;
    work->result = result;
    task->is_in_call = false;
    if (work->bits & IS_WRITE) {
        work->extra = task->throttled_ns / 1000;
        if (work->flags & O_APPEND && result > 0)
            work->offset = READ(inode_of(task->work_file), i_size) - result;
    }
    if (call->shape == READ_WRITE)
        send(work);
    else if (call->shape == AIO_SUBMIT)
        exit_aio_submit(task, registers);
    else
        exit_rare(task, call, registers);
    return 0;
}
