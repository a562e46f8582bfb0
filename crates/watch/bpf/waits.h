// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Why a task goes to sleep, and on which file. What each call sleeps for comes from the loader, in `syscalls`.
#pragma once
#include "async.h"
#include "faults.h"
#include "locks.h"
#include "stacks.h"
#include "streams.h"

INLINE bool is_wait(u8 wait) {
    return wait <= FILE_LOCK;
}

// A ring's last request on a file, if it has not ended.
INLINE struct io_kiocb *unfinished_request(struct task *task) {
    return HAS_URING && map_lookup(&uring_requests, &task->file_request) ? task->file_request : NULL;
}

INLINE struct file *file_of_request(struct task_struct *member, struct io_kiocb *request) {
    // A request that goes straight to a worker has no file until the worker takes it.
    struct file *file = READ(request, file);
    return file || flags_of_request(request) & REQ_F_FIXED_FILE ? file : file_of(member, READ(request, cqe.fd));
}

OUTLINE bool awaits_ring(struct task_struct *sleeper, struct task *task) {
    // With a polling thread, the task that waits has submitted nothing itself.
    if (!task->file_request)
        task->queue = (u64)READ(file_of(sleeper, first_argument(task_registers(sleeper))), private_data);
    struct queue *queue = map_lookup(&queues, &task->queue);
    struct io_kiocb *request = unfinished_request(task);
    if (!queue || queue->in_flight <= 0)
        return false;
    return task->has_async_files || queue->file || (request && is_stored(inode_of(file_of_request(sleeper, request))));
}

// Why a task is going to sleep in a call. FUSE and NFS wait for their servers interruptibly.
OUTLINE u8 wait_in_call(struct task_struct *sleeper, struct task *task, const volatile struct syscall *call, bool is_on_disk) {
    struct arguments arguments;
    load_arguments(task_registers(sleeper), &arguments);
    u8 shape = call->shape, stream = OTHER;
    u32 descriptor = shape == READ_WRITE ? arguments.at[0] : argument(&arguments, call->descriptor_at);
    if (shape == OPEN && !is_on_disk) {
        stream = wait_of_open(sleeper);
    } else if (shape == COPY && !is_on_disk) {
        stream = wait_on_descriptor(sleeper, descriptor);
        if (stream == OTHER)
            stream = wait_on_descriptor(sleeper, argument(&arguments, call->second_at));
    } else if (shape == URING_ENTER && !is_on_disk && !awaits_ring(sleeper, task)) {
        return OTHER;
    }
    if (stream != OTHER)
        return stream;
    if (task->is_in_call)
        return IN_CALL;
    bool is_on_device = is_on_disk && READ_BIT(sleeper, in_iowait);
    // A call that is not on a file waits for a device when it faults on its buffer.
    if (is_on_device && shape > IGNORED && shape < UNREPORTED) {
        task->doing = FAULTING;
        return OTHER_DISK;
    }
    switch (shape) {
    case WAITS: return call->bits;
    case LOCKS: return is_on_disk ? OTHER_DISK : FILE_LOCK;
    case FUTEX: case POLL: case SELECT: case EPOLL: return UNDECIDED;
    case AIO_WAIT: return ASYNC_FILE_IO;
    case IGNORED: case MMAP: case MADVISE: return is_on_disk ? OTHER_DISK : OTHER;
    }
    // A call that is not reported, or that began before the watch did.
    u8 on_file = shape == UNREPORTED ? OTHER_DISK : ASYNC_FILE_IO;
    bool has_descriptor = shape == READ_WRITE || (call->descriptor_at != ABSENT && call->path_at == ABSENT);
    if (!has_descriptor || is_stored(inode_of(file_of(sleeper, descriptor))))
        return on_file;
    if (is_on_device) {
        task->doing = shape == READ_WRITE ? FAULTING : ITS_CALL;
        return OTHER_DISK;
    }
    stream = shape == READ_WRITE ? wait_on_descriptor(sleeper, descriptor) : OTHER;
    return stream == OTHER && is_on_disk ? OTHER_DISK : stream;
}

// Why a task is going to sleep.
INLINE u8 wait_of(struct task_struct *sleeper, struct task *task, u32 state) {
    void *registers = task_registers(sleeper);
    long number = syscall_number(registers);
    bool is_on_disk = state & TASK_UNINTERRUPTIBLE;
    task->doing = ITS_CALL;
    task->sleep_number = SYSCALLS;
    if (sleeper->flags & PF_IO_WORKER) {
        struct io_kiocb *request = request_of_worker(sleeper);
        bool is_on_file = request && is_stored(inode_of(READ(request, file)));
        return is_on_disk || (is_on_file && state & TASK_INTERRUPTIBLE) ? ASYNC_FILE_IO : OTHER;
    }
    if (number == NO_SYSCALL) {
        task->doing = FAULTING;
        if (!traces_file_faults)
            find_fault_by_sleep(sleeper, task);
        if (task->has_fault)
            return state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE) ? IN_CALL : OTHER;
        return is_on_disk ? OTHER_DISK : OTHER;
    }
    const volatile struct syscall *call = syscall_at(number);
    if (!call || is_32_bit(registers))
        return is_on_disk ? ASYNC_FILE_IO : OTHER;
    task->sleep_number = number;
    // A task that a signal or a debugger has stopped still shows its last call.
    if (!(state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE)))
        return OTHER;
    return wait_in_call(sleeper, task, call, is_on_disk);
}

// The open file that a sleeper's request or call is about.
OUTLINE struct file *awaited_file(struct task_struct *sleeper, struct task *task, const volatile struct syscall *call) {
    struct io_kiocb *request = call && call->shape == URING_ENTER ? unfinished_request(task) : request_of_worker(sleeper);
    if (request) {
        task->doing = doing_of_request(request);
        return file_of_request(sleeper, request);
    }
    if (!call || task->doing == FAULTING)
        return NULL;
    struct arguments arguments;
    load_arguments(task_registers(sleeper), &arguments);
    if (call->shape == READ_WRITE)
        return file_of(sleeper, arguments.at[0]);
    if (call->shape == COPY)
        return file_of(sleeper, argument(&arguments, call->second_at));
    if (call->descriptor_at == ABSENT || call->path_at != ABSENT || (call->shape == MMAP && arguments.at[3] & MAP_ANONYMOUS))
        return NULL;
    return file_of(sleeper, argument(&arguments, call->descriptor_at));
}

// Late in `exec`, the memory that held the path is gone.
OUTLINE bool has_path(struct task_struct *current, const volatile struct syscall *call) {
    struct arguments arguments;
    char first;
    load_arguments(task_registers(current), &arguments);
    return call->path_at != ABSENT && call->shape != COPY &&
           !probe_read_user(&first, 1, (void *)argument(&arguments, call->path_at));
}

// Finds the file of a wait that begins.
INLINE void describe_wait(struct task_struct *sleeper, struct task *task, bool is_current) {
    const volatile struct syscall *call = syscall_at(task->sleep_number);
    bool is_fault = task->wait == IN_CALL && !task->is_in_call;
    enum buffer which = is_current ? FOR_SLEEPS : FOR_VISITS;
    task->sleep_file = task->wait == IN_CALL ? task->work.file : 0;
    if (task->sleep_file)
        return;
    struct file *file = is_fault ? NULL : awaited_file(sleeper, task, call);
    // A fault that has no file yet waits for a read that somebody else began.
    struct inode *inode = is_fault ? READ(task->fault_mapping, host) : inode_of(file);
    struct known_file *entry = inode && is_stored(inode) ? introduce(inode, file, which) : NULL;
    if (entry) {
        task->sleep_file = entry->id;
        if (is_fault)
            task->work.file = entry->id;
    } else if (call && is_current && has_path(sleeper, call)) {
        if (!task->is_in_call || !task->work.blocked_ns)
            send_name(call, 0, FOR_SLEEPS);
    } else if (!is_current) {
        send_lookup(sleeper);
    } else if (task->requesting_call == call_token(sleeper, task)) {
        // Closing, exiting and populating name no file, but wait for what they have asked of the device.
        task->sleep_file = task->requested_file;
    }
    if (call && task->wait == FILE_LOCK)
        send_holder(sleeper, file, call->bits, which);
}
