// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Accounts for each followed task's time: on a CPU, asleep, or waiting for a CPU.
#pragma once
#include "bursts.h"
#include "owners.h"
#include "waits.h"

// The threads that an exiting process kills were idle, whatever they slept on.
INLINE bool was_idle_to_the_end(struct task_struct *sleeper) {
    return sleeper->signal->flags & SIGNAL_GROUP_EXIT && !(sleeper->signal->group_exit_code & 0x7f) &&
           sleeper->pid != sleeper->tgid;
}

// Gives a wait for completions to its queue's latest request.
INLINE void charge_queue(struct task_struct *runner, struct task *task, struct record *run) {
    const volatile struct syscall *call = syscall_at(task->sleep_number);
    if (!call || (call->shape != AIO_WAIT && call->shape != URING_ENTER) || task->doing != ITS_CALL)
        return;
    bool is_aio = call->shape == AIO_WAIT;
    if (is_aio)
        task->queue = aio_queue_key(runner, first_argument(task_registers(runner)));
    struct queue *queue = map_lookup(&queues, &task->queue);
    if (is_aio && (!queue || queue->in_flight <= 0))
        run->bits = OTHER;
    if (!queue)
        return;
    run->file = queue->file;
    run->result = queue->doing;
    // A thread that only collects results was idle until another submitted something.
    s64 idle_ns = queue->busy_since_ns - run->time_ns - run->elapsed_ns;
    if (is_aio && idle_ns > 0)
        run->extra = idle_ns >> IDLE_SHIFT >> 32 ? -1 : idle_ns >> IDLE_SHIFT;
}

// Sends a task's last turn on a CPU, and the sleep and the queueing that followed it until `end_ns`.
OUTLINE void end_run(struct task_struct *runner, struct task *task, u64 end_ns) {
    u64 off_ns = task->off_cpu_ns ?: end_ns;
    u64 woken_ns = task->woken_ns ?: end_ns;
    woken_ns = woken_ns < off_ns ? off_ns : woken_ns > end_ns ? end_ns : woken_ns;
    u64 start_ns = task->on_cpu_ns ?: off_ns, slept_ns = woken_ns - off_ns, queued_ns = end_ns - woken_ns;
    u8 wait = task->wait;
    if (wait > OTHER_DISK && was_idle_to_the_end(runner))
        wait = OTHER;
    struct record run = {RUN, wait, task->sleep_number, runner->pid, task->sleep_file, .flags = task->work.time_ns,
                         .time_ns = start_ns, .offset = task->sleep_stack, .elapsed_ns = off_ns - start_ns,
                         .blocked_ns = slept_ns, .len = queued_ns, .result = task->doing};
    if (is_wait(wait) && slept_ns)
        charge_queue(runner, task, &run);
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
    }
    send(&run);
    end_direct_sleep(task);
    end_flush_sleep(task);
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

// The file whose direct I/O a task may be going to sleep on, or 0.
OUTLINE u32 awaited_direct_file(struct task_struct *sleeper, struct task *task) {
    const volatile struct syscall *call = syscall_at(task->sleep_number);
    if (call && call->shape == AIO_WAIT) {
        u64 key = aio_queue_key(sleeper, first_argument(task_registers(sleeper)));
        struct queue *queue = map_lookup(&queues, &key);
        return queue ? queue->file : 0;
    }
    if (call && call->shape == URING_ENTER) {
        struct queue *queue = map_lookup(&queues, &task->queue);
        return task->sleep_file ?: queue ? queue->file : 0;
    }
    return task->is_in_call && task->work.flags & o_direct ? task->work.file : 0;
}

INLINE bool may_be_flushing(struct task *task) {
    const volatile struct syscall *call = syscall_at(task->sleep_number);
    bool is_read = !call || (call->shape == READ_WRITE && !call->bits);
    return task->is_in_call && task->work.file && !is_read && !task->is_throttled;
}

// Without the `context` of a switch, the task was asleep already.
INLINE void begin_sleep(void *context, struct task_struct *sleeper, struct task *task, u32 state, u64 time_ns) {
    task->off_cpu_ns = time_ns;
    task->woken_ns = state ? 0 : time_ns;
    task->wait = state ? wait_of(sleeper, task, state) : OTHER;
    task->is_throttled = task->is_throttling_next && state == TASK_KILLABLE;
    if (state)
        task->is_throttling_next = false;
    struct long_record *record = sees_everything && is_wait(task->wait) ? buffer(context ? FOR_SLEEPS : FOR_VISITS) : NULL;
    if (!record)
        return;
    u32 bytes = KERNEL_FRAMES * sizeof(u64);
    task->sleep_stack = stack_of_sleep(record, context ? get_stack(context, record->text, bytes, 0)
                                                       : get_task_stack(sleeper, record->text, bytes, 0));
    describe_wait(sleeper, task, context);
    u32 direct_file = awaited_direct_file(sleeper, task);
    if (direct_file)
        begin_direct_sleep(sleeper, task, direct_file);
    else if (may_be_flushing(task))
        begin_flush_sleep(task);
}

// Knowing that `context` is not null, clang leaves out the code for tasks that were asleep already.
SECTION("tp_btf/sched_switch")
__attribute__((nonnull)) int sched_switch(u64 *context) {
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
        // A task that is preempted may be in the middle of adding to a burst.
        if (state)
            end_bursts(leaving);
        if (state & TASK_DEAD) {
            end_fault(leaving);
            end_run(previous, leaving, time_ns);
        } else {
            begin_sleep(context, previous, leaving, state, time_ns);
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
