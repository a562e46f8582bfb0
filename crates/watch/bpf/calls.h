// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// System calls on files: noted at entry, sent at exit.
#pragma once
#include "async.h"
#include "copy_up.h"
#include "runs.h"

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
    struct resolved *resolved = resolve(current_task(), task, argument(arguments, call->descriptor_at), false, FOR_CALLS);
    task->source_id = resolved->id;
    task->source_flags = READ(resolved->file, f_flags);
    task->source_offset = offset_for_copy(resolved->file, argument(arguments, call->path_at));
    resolved = resolve(current_task(), task, argument(arguments, call->second_at), true, FOR_CALLS);
    task->work.flags = READ(resolved->file, f_flags);
    task->work.offset = offset_for_copy(resolved->file, task->work.offset);
    task->work.bits = IS_WRITE;
    return note_file(task, resolved) || task->source_id;
}

// Turns `work.offset` from an address into a position in the file.
OUTLINE bool enter_on_mapping(struct task *task) {
    struct resolved resolved;
    struct vm_area_struct *area = area_at(task->work.offset);
    task->work_file = READ(area, vm_file);
    if (!task->work_file)
        return false;
    task->work.offset = offset_in_file(area, task->work.offset);
    // Under overlayfs this is the real file, which has the id of the one that the program opened.
    struct known_file *entry = known(inode_of(task->work_file));
    if (entry && entry->name_hash != NAMED_WITHOUT_MOUNT)
        return task->work.file = entry->id;
    resolve_slowly(&resolved, task->work_file, false, FOR_CALLS);
    return note_file(task, &resolved);
}

INLINE bool is_advice_to_read(u32 advice) {
    return advice == MADV_WILLNEED || advice == MADV_POPULATE_READ || advice == MADV_POPULATE_WRITE;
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
    case MADVISE:
        return (call->shape == MSYNC ? arguments->at[2] & MS_SYNC : is_advice_to_read(arguments->at[2])) && enter_on_mapping(task);
    case MMAP:
        if (arguments->at[2] & PROT_EXEC)
            mark_as_code(file_of(current, descriptor), FOR_CALLS);
        if (arguments->at[3] & MAP_ANONYMOUS || !(arguments->at[3] & (MAP_POPULATE | MAP_LOCKED)))
            return false;
        break;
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
    bool is_file = note_file(task, resolve(current, task, descriptor, false, FOR_CALLS));
    task->work.flags = READ(task->work_file, f_flags);
    // The descriptor may be about to close, and its `struct file` to be reused.
    if (call->bits)
        descriptor_epoch++;
    // Another thread may collect a result before this call returns.
    if (is_file && call->shape == AIO_SUBMIT) {
        task->queue = aio_queue_key(current, arguments->at[0]);
        add_in_flight(task->queue, (s32)arguments->at[1]);
    }
    return is_file;
}

INLINE void enter_call(void *registers, u64 number) {
    const volatile struct syscall *call = syscall_at(number);
    if (!call || call->shape < READ_WRITE)
        return;
    struct task_struct *current = current_task();
    struct task *task = followed(current);
    if (!task || is_32_bit(registers))
        return;
    end_fault(task);
    struct arguments arguments;
    load_arguments(registers, &arguments);
    task->work = (struct record){
        .kind = CALL,
        .number = number,
        .task = current->pid,
        .offset = argument(&arguments, call->offset_at),
        .len = argument(&arguments, call->len_at),
        .extra = argument(&arguments, call->extra_at),
    };
    if (call->shape == READ_WRITE) {
        task->work.bits = call->bits | sync_bits(task->work.extra);
        task->is_in_call = note_file(task, resolve(current, task, arguments.at[0], call->bits, FOR_CALLS));
        if (!task->is_in_call)
            return;
        task->work.flags = READ(task->work_file, f_flags);
        if (call->offset_at == ABSENT || task->work.offset == -1)
            task->work.offset = READ(task->work_file, f_pos);
    } else {
        end_bursts(task);
        if (!(task->is_in_call = enter_rare(task, call, &arguments)))
            return;
    }
    task->queued_ns = task->throttled_ns = 0;
    task->is_throttling_next = false;
    task->direct_request = NULL;
    task->direct_offset = task->work.offset;
    task->work.time_ns = now_ns();
}

// Names are read at exit, when the kernel has already faulted them in.
OUTLINE void send_named(struct task *task, const volatile struct syscall *call, struct arguments *arguments) {
    struct long_record *record = buffer(FOR_RETURNS);
    if (!record)
        return;
    bool has_directory = call->descriptor_at != ABSENT;
    record->head = task->work;
    record->head.kind = NAMED_CALL;
    record->WALK_END = 0;
    append_name(record, current_task(), argument(arguments, call->path_at), has_directory ? arguments->at[0] : AT_FDCWD);
    if (call->shape == RENAME) {
        descriptor_epoch++;
        append_name(record, current_task(), argument(arguments, call->second_at), has_directory ? arguments->at[2] : AT_FDCWD);
    }
    u32 text_bytes = record->WALK_END;
    record->head.extra = task->work.extra;
    send_with_text(record, text_bytes);
}

// Apart from exit_rare, whose frame would take this chain of calls past the stack of older kernels.
OUTLINE void exit_aio_submit(struct task *task, void *registers) {
    struct arguments arguments;
    load_arguments(registers, &arguments);
    s64 accepted = task->work.result > 0 ? task->work.result : 0;
    struct aio_batch batch = {task, arguments.at[2], accepted};
    add_in_flight(task->queue, accepted - (s32)arguments.at[1]);
    REPEAT(send_aio_request, &batch);
}

OUTLINE void exit_rare(struct task *task, const volatile struct syscall *call, void *registers, long result) {
    struct record *work = &task->work;
    struct arguments arguments;
    load_arguments(registers, &arguments);
    u8 shape = call->shape;
    if (task->copy || task->copy_id)
        end_copy_up(task);
    if (shape == OPEN) {
        descriptor_epoch++;
        // openat2 keeps its flags in a structure.
        if (call->bits)
            probe_read_user(&work->extra, sizeof work->extra, (void *)arguments.at[2]);
        if (work->result >= 0 && !note_file(task, resolve(current_task(), task, work->result, false, FOR_RETURNS)))
            return;
    } else if (shape == COPY && task->source_id) {
        struct record read = *work;
        read.bits = work->file ? IS_UNTIMED : 0;
        read.file = task->source_id;
        read.flags = task->source_flags;
        read.offset = task->source_offset;
        send(&read);
    } else if (shape == MMAP && result > 0) {
        // An address does not fit.
        work->result = 0;
    } else if (shape == URING_ENTER) {
        work->kind = ASYNC_TIME;
        task->uring_request = NULL;
        struct control *shared = the_control();
        if (shared && shared->owes_uring_notice) {
            shared->owes_uring_notice = false;
            send_notice(UNTRACED_URING);
        }
    }
    if (work->file || shape == SYNC || (shape == URING_ENTER && (task->has_async_files || work->blocked_ns)))
        send(work);
    else if (shape == OPEN || shape == ON_PATH || shape == RENAME || shape == UNREPORTED)
        send_named(task, call, &arguments);
}

INLINE void exit_call(void *registers, long result) {
    u64 number = syscall_number(registers);
    const volatile struct syscall *call = syscall_at(number);
    if (!call || call->shape < FUTEX)
        return;
    struct task_struct *current = current_task();
    struct task *task = followed(current);
    if (!task)
        return;
    if (!task->is_in_call) {
        if (call->shape == AIO_WAIT)
            add_in_flight(aio_queue_key(current, first_argument(registers)), result > 0 ? -result : 0);
        else if (task->undecided.blocked_ns && call->shape < AIO_WAIT)
            decide(current, task, call, result == (call->shape == FUTEX ? -ETIMEDOUT : 0));
        return;
    }
    struct record *work = &task->work;
    // Where probes can be preempted, time in the queue may be counted that lies outside the two readings.
    s64 elapsed_ns = now_ns() - work->time_ns - task->queued_ns;
    work->elapsed_ns = elapsed_ns > 0 ? elapsed_ns : 0;
    work->result = result;
    task->is_in_call = false;
    // The kernel skipped the probe at the end of that call, which the loader counts as lost.
    if (work->number != number)
        return;
    if (work->bits & IS_WRITE) {
        work->extra = task->throttled_ns / 1000;
        if (work->flags & O_APPEND && result > 0)
            work->offset = READ(inode_of(task->work_file), i_size) - result;
    }
    if (call->shape == READ_WRITE)
        send_transfer(task);
    else if (call->shape == AIO_SUBMIT)
        exit_aio_submit(task, registers);
    else
        exit_rare(task, call, registers, result);
}

SECTION("tp_btf/sys_enter")
int sys_enter(u64 *context) {
    enter_call((void *)context[0], context[1]);
    return 0;
}

SECTION("tp_btf/sys_exit")
int sys_exit(u64 *context) {
    exit_call((void *)context[0], context[1]);
    return 0;
}

// The same two for perf's tracepoints, which take their place where those above could be preempted. The
// context is a header, the call's number, and its arguments or result. A 0 would hide the event from perf.
SECTION("tracepoint/raw_syscalls/sys_enter")
int perf_sys_enter(u64 *context) {
    enter_call(task_registers(current_task()), context[1]);
    return 1;
}

SECTION("tracepoint/raw_syscalls/sys_exit")
int perf_sys_exit(u64 *context) {
    exit_call(task_registers(current_task()), context[2]);
    return 1;
}
