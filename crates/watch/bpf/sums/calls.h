// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Reads a task's call from its registers.
#pragma once
#include "../syscalls.h"
#include "../uring.h"
#include "threads.h"

enum { RWF_SYNCHRONOUS = 2 | 4 };

INLINE u8 manner_of(struct file *file) {
    struct inode *inode = inode_of(file);
    u32 flags = READ(file, f_flags);
    bool is_synchronous = flags & O_DSYNC || READ(READ(inode, i_sb), s_flags) & SB_SYNCHRONOUS || READ(inode, i_flags) & S_SYNC;
    return (flags & o_direct ? DIRECTLY : 0) | (is_synchronous ? SYNCHRONOUSLY : 0) | (flags & O_APPEND ? BY_APPEND : 0);
}

// Nothing marks the end of a call. But the kernel counts each read, write and fault as it ends, so two
// sleeps are in one call if those counts and the registers are the same for both.
OUTLINE void read_call(struct task_struct *task, struct call *call) {
    void *registers = task_registers(task);
    long number = syscall_number(registers);
    const volatile struct syscall *known = is_32_bit(registers) ? NULL : syscall_at(number);
    struct io_kiocb *request = request_of_worker(task);
    struct arguments arguments;
    load_arguments(registers, &arguments);
    u64 token = mix(mix(mix(mix(number, arguments.at[0]), arguments.at[1]), arguments.at[2]), arguments.at[3]);
    if (HAS_FIELD(MORE(task)->ioac.syscr))
        token = mix(token, MORE(task)->ioac.syscr + MORE(task)->ioac.syscw);
    *call = (struct call){mix(token, faults_of(task)), .number = SYSCALLS};
    if (task->flags & PF_IO_WORKER) {
        call->token = (u64)request;
        call->file = HAS_URING ? READ(request, file) : NULL;
        call->doing = request ? doing_of_request(request) : ITS_CALL;
        call->bits = ASYNCHRONOUSLY | (manner_of(call->file) & DIRECTLY);
        return;
    }
    if (!known) {
        call->doing = number == NO_SYSCALL ? FAULTING : ITS_CALL;
        return;
    }
    u8 shape = call->shape = known->shape;
    call->number = number;
    if (shape == READ_WRITE) {
        call->file = file_of(task, arguments.at[0]);
        call->offset = argument(&arguments, known->offset_at);
        if (known->offset_at == ABSENT || call->offset == -1)
            call->offset = READ(call->file, f_pos);
        call->len = argument(&arguments, known->len_at);
        call->bits = manner_of(call->file) | (argument(&arguments, known->extra_at) & RWF_SYNCHRONOUS ? SYNCHRONOUSLY : 0);
        call->doing = known->bits & IS_WRITE ? WRITING : READING;
        // A fault on its buffer does not end it.
        call->token = mix(token, call->offset);
    } else if (shape == AIO_SUBMIT || shape == AIO_WAIT || shape == URING_ENTER) {
        call->bits = ASYNCHRONOUSLY;
    } else if (shape == COPY) {
        call->file = file_of(task, argument(&arguments, known->second_at));
    } else if (known->descriptor_at != ABSENT && known->path_at == ABSENT && (shape != MMAP || !(arguments.at[3] & MAP_ANONYMOUS))) {
        call->file = file_of(task, argument(&arguments, known->descriptor_at));
    }
}

// The id of the path that a task's call was given, or 0. Another task's memory cannot be read, but the
// kernel has a copy while it looks the path up.
OUTLINE u32 name_given_path(struct task_struct *task, struct thread *thread, u32 user) {
    const volatile struct syscall *known = syscall_at(thread->call_of_sleep.number);
    struct scratch *scratch = map_lookup(&scratches, &user);
    if (!known || !scratch || known->path_at == ABSENT || known->shape == COPY)
        return 0;
    struct arguments arguments;
    load_arguments(task_registers(task), &arguments);
    probe_read_kernel(scratch->path, sizeof scratch->path, zeros);
    long bytes = user == THE_SCHEDULER
                     ? probe_read_user_str(scratch->path, sizeof scratch->path, (void *)argument(&arguments, known->path_at))
                     : probe_read_kernel_str(scratch->path, sizeof scratch->path, READ(READ(READ(task, nameidata), name), name));
    if (bytes <= 0)
        return 0;
    s32 directory = known->descriptor_at == ABSENT ? AT_FDCWD : argument(&arguments, known->descriptor_at);
    struct path *base = directory == AT_FDCWD ? &READ(task, fs)->pwd : &file_of(task, directory)->f_path;
    return name_path(user, (u64)base, thread->task);
}
