// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Accounts for each followed task's time: on a CPU, asleep and why, or waiting for a CPU.
// What each call and each kind of descriptor sleeps for comes from the loader, in `syscalls` and
// `descriptor_waits`.
#pragma once
#include "faults.h"

INLINE enum wait wait_on_mode(u64 mode) {
    u64 type = mode >> 12;
    OPAQUE(type);
    return descriptor_waits[type & (FILE_TYPES - 1)];
}

INLINE enum wait wait_on(struct file *file) {
    return wait_on_mode(READ(inode_of(file), i_mode));
}

OUTLINE enum wait wait_on_descriptor(struct task_struct *sleeper, u32 descriptor) {
    return wait_on(file_of(sleeper, descriptor));
}

struct search {
    struct task_struct *sleeper;
    u64 address;
    enum wait *found;
};

static long check_polled(u64 index, struct search *search) {
    struct { s32 descriptor; u16 events, returned; } polled;
    if (probe_read_user(&polled, sizeof polled, (void *)(search->address + index * sizeof polled)))
        return 1;
    if (!polled.returned)
        return 0;
    *search->found = wait_on_descriptor(search->sleeper, polled.descriptor);
    return 1;
}

static long check_selected(u64 descriptor, struct search *search) {
    u8 byte;
    if (probe_read_user(&byte, 1, (void *)(search->address + descriptor / 8)))
        return 1;
    if (!(byte >> (descriptor % 8) & 1))
        return 0;
    *search->found = wait_on_descriptor(search->sleeper, descriptor);
    return 1;
}

// Visits the node of a binary tree whose way from the root is spelt by the bits of `index + 1`.
static long check_epolled(u64 index, struct search *search) {
    struct rb_node *node = (void *)search->address;
    u64 way = index + 1;
    for (int depth = 0; depth < 3; depth++, way >>= 1)
        if (way > 1)
            node = (void *)read_word(way & 1 ? &node->rb_right : &node->rb_left);
    struct epitem *item = (void *)node - FIELD_OFFSET(struct epitem, rbn);
    enum wait wait = wait_on(READ(item, ffd.file));
    if (wait < *search->found || wait == SOCKET)
        *search->found = wait;
    return wait == SOCKET;
}

// What a poll, select or epoll call that did not time out was waiting for.
OUTLINE enum wait wait_of_poll(struct task_struct *sleeper, enum shape shape, struct arguments *arguments) {
    enum { MAX_DESCRIPTORS = 1024, MAX_EPOLLED = 15 };
    enum wait found = OTHER;
    struct search search = {sleeper, arguments->at[0], &found};
    if (shape == POLL) {
        loop(arguments->at[1] < MAX_DESCRIPTORS ? arguments->at[1] : MAX_DESCRIPTORS, check_polled, &search, 0);
    } else if (shape == SELECT) {
        // Not a loop: clang would enter one in its middle, and Linux 6.1 refuses that.
        u32 count = (u32)arguments->at[0] < MAX_DESCRIPTORS ? arguments->at[0] : MAX_DESCRIPTORS;
        search.address = arguments->at[1];
        loop(count, check_selected, &search, 0);
        search.address = arguments->at[2];
        if (found == OTHER)
            loop(count, check_selected, &search, 0);
    } else {
        struct eventpoll *set = READ(file_of(sleeper, arguments->at[0]), private_data);
        search.address = (u64)READ(set, rbr.rb_root.rb_node);
        loop(MAX_EPOLLED, check_epolled, &search, 0);
    }
    return found;
}

enum { UNDECIDED = OTHER + 1 };

// Why a task is going to sleep.
OUTLINE u8 wait_of(struct task_struct *sleeper, struct task *task, u32 state) {
    void *registers = task_registers(sleeper);
    long number = syscall_number(registers);
    bool is_on_disk = state & TASK_UNINTERRUPTIBLE;
    if (sleeper->flags & PF_IO_WORKER)
        return is_on_disk ? ASYNC_FILE_IO : OTHER;
    if (number == NO_SYSCALL)
        return !is_on_disk ? OTHER : task->has_fault ? IN_CALL : OTHER_DISK;
    const volatile struct syscall *call = syscall_at(number);
    if (!call || is_32_bit(registers))
        return is_on_disk ? ASYNC_FILE_IO : OTHER;
    struct arguments arguments;
    load_arguments(registers, &arguments);
    u8 shape = call->shape, wait = OTHER;
    if (shape == COPY && !is_on_disk) {
        wait = wait_on_descriptor(sleeper, argument(&arguments, call->descriptor_at));
        if (wait == OTHER)
            wait = wait_on_descriptor(sleeper, argument(&arguments, call->second_at));
        if (wait != OTHER)
            return wait;
    }
    // Opening a FIFO sleeps until its other end is opened, and that is no file I/O.
    if (task->is_in_call && (shape != OPEN || is_on_disk))
        return shape != URING_ENTER || task->has_async_files ? IN_CALL : OTHER;
    switch (shape) {
    case WAITS: return call->bits;
    case FUTEX: case POLL: case SELECT: case EPOLL: return UNDECIDED;
    case OPEN: return is_on_disk ? ASYNC_FILE_IO : wait_on_mode(S_IFIFO);
    case READ_WRITE: wait = wait_on_descriptor(sleeper, arguments.at[0]); break;
    }
    if (wait != OTHER || !is_on_disk)
        return wait;
    // A call on a file that began before the watch did, or else exec and the like.
    return shape >= READ_WRITE && shape != MMAP ? ASYNC_FILE_IO : OTHER_DISK;
}

// The threads that an exiting process kills were idle, whatever they slept on.
INLINE bool was_idle_to_the_end(struct task_struct *sleeper) {
    return sleeper->signal->flags & SIGNAL_GROUP_EXIT && !(sleeper->signal->group_exit_code & 0x7f) &&
           sleeper->pid != sleeper->tgid;
}

// Sends a task's last turn on a CPU, and the sleep and the queueing that followed it until `end_ns`.
OUTLINE void end_run(struct task_struct *runner, struct task *task, u64 end_ns) {
    u64 off_ns = task->off_cpu_ns ?: end_ns;
    u64 woken_ns = task->woken_ns ?: end_ns;
    woken_ns = woken_ns < off_ns ? off_ns : woken_ns > end_ns ? end_ns : woken_ns;
    u64 start_ns = task->on_cpu_ns ?: off_ns, slept_ns = woken_ns - off_ns, queued_ns = end_ns - woken_ns;
    u8 wait = task->wait;
    if (wait != IN_CALL && was_idle_to_the_end(runner))
        wait = OTHER;
    struct record run = {RUN, wait, .task = runner->pid, .time_ns = start_ns, .elapsed_ns = off_ns - start_ns,
                         .blocked_ns = slept_ns, .len = queued_ns};
    if (task->is_in_call || task->has_fault) {
        task->queued_ns += wait == IN_CALL ? queued_ns : queued_ns + slept_ns;
        task->work.blocked_ns += wait == IN_CALL ? slept_ns : 0;
        task->throttled_ns += task->is_throttled ? slept_ns : 0;
        if (task->has_fault && wait == IN_CALL && slept_ns)
            extend_fault(task, end_ns);
    }
    if (wait == UNDECIDED) {
        if (!task->undecided.blocked_ns)
            task->undecided = (struct record){RUN, .task = runner->pid, .time_ns = off_ns};
        task->undecided.blocked_ns += slept_ns;
        run.bits = IN_CALL;
    }
    send(&run);
    task->on_cpu_ns = task->off_cpu_ns = task->woken_ns = 0;
}

// Sends the sleep of a call that has now shown what it waited for.
OUTLINE void decide(struct task_struct *sleeper, struct task *task, const volatile struct syscall *call,
                    bool has_timed_out) {
    u8 shape = call->shape;
    struct arguments arguments;
    load_arguments(task_registers(sleeper), &arguments);
    task->undecided.bits = has_timed_out ? TIMER : shape == FUTEX ? call->bits : wait_of_poll(sleeper, shape, &arguments);
    send(&task->undecided);
    task->undecided.blocked_ns = 0;
}

INLINE void begin_sleep(struct task_struct *sleeper, struct task *task, u32 state, u64 time_ns) {
    task->off_cpu_ns = time_ns;
    task->woken_ns = state ? 0 : time_ns;
    task->wait = state ? wait_of(sleeper, task, state) : OTHER;
    task->is_throttled = task->is_throttling_next && state == TASK_KILLABLE;
    if (state)
        task->is_throttling_next = false;
}

SECTION("tp_btf/sched_switch")
int sched_switch(u64 *context) {
    struct task_struct *previous = (void *)context[1], *next = (void *)context[2];
    struct task *leaving = followed(previous), *arriving = followed(next);
    if (!leaving) {
        // Merged, the two tests become an OR of pointers, which older verifiers refuse.
        OPAQUE(arriving);
        if (!arriving)
            return 0;
    }
    u64 time_ns = now_ns();
    if (leaving) {
        bool is_preempted = (u8)context[0];
        u32 state = is_preempted ? 0 : previous->__state;
        if (state & TASK_DEAD) {
            end_fault(leaving);
            end_run(previous, leaving, time_ns);
        } else {
            begin_sleep(previous, leaving, state, time_ns);
        }
    }
    if (arriving) {
        end_run(next, arriving, time_ns);
        arriving->on_cpu_ns = time_ns;
    }
    return 0;
}

SECTION("tp_btf/sched_wakeup")
int sched_wakeup(u64 *context) {
    struct task *task = followed((void *)context[0]);
    if (task && task->off_cpu_ns && !task->woken_ns)
        task->woken_ns = now_ns();
    return 0;
}

// This fires just before a pause, but also where there is none. Its arguments differ between kernels.
SECTION("tp_btf/balance_dirty_pages")
int balance_dirty_pages(u64 *context) {
    struct task *task = followed(current_task());
    if (task)
        task->is_throttling_next = true;
    return 0;
}
