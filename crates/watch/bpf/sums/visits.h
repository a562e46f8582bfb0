// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// What the loader has done for every task: to begin, to follow a process, and to close a window.
#pragma once
#include "sleeps.h"

// Unlike sched_process_fork, this also fires for io_uring's workers.
SECTION("tp_btf/task_newtask")
int task_newtask(u64 *context) {
    struct thread *parent = known_thread(current_task());
    struct thread *child = parent && parent->is_followed ? thread_of((void *)context[0]) : NULL;
    if (child)
        child->is_followed = child->is_subject = true;
    return 0;
}

// The loader's own visit, before any probe is attached.
INLINE void note_loader(struct tallies *shared) {
    struct task_struct *loader = current_task();
    shared->pid_level = loader->thread_pid->level;
    shared->pid_namespace = (u64)READ(upid_at(READ(loader, thread_pid), shared->pid_level), ns);
    shared->loader_view = view_of(loader);
    shared->begun_ns = now_ns();
    loader_cgroups = (u64)READ(READ(READ(MORE(loader), nsproxy), cgroup_ns), root_cset);
}

// Sums a sleep that goes on, so that a stall shows while it lasts.
INLINE void close_window(struct task_struct *task, struct thread *thread, u32 window) {
    enum { IDLE_WINDOWS = 8 };
    u64 since_ns = thread->summed_ns, time_ns = now_ns();
    if (since_ns && !task->__state && is_on_cpu(task)) {
        // Its waking was missed, or is being summed just now.
        __sync_val_compare_and_swap(&thread->summed_ns, since_ns, 0);
    } else if (since_ns && __sync_val_compare_and_swap(&thread->summed_ns, since_ns, time_ns) == since_ns) {
        sum_sleep(thread, since_ns, time_ns, true);
    }
    if (sums_time && thread->is_subject)
        sum_running(thread);
    else if (!since_ns && window - thread->window > IDLE_WINDOWS && task->__state)
        forget_thread(task);
}

SECTION("iter/task")
int visit_task(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;
    struct orders *given = only_entry(&orders);
    struct tallies *shared = only_entry(&tallies);
    if (!task || !given || !shared)
        return 0;
    if (!shared->begun_ns)
        note_loader(shared);
    if (given->visit == TO_CLOSE) {
        // The next window's map is empty and idle until the loader turns to it.
        *(given->window & 1 ? &sum_counts[0] : &sum_counts[1]) = 0;
        // A busy thread may have joined the cgroup and never slept.
        bool may_be_new = sums_time && subjects == A_CGROUP && !task->__state && task->mm;
        struct thread *thread = may_be_new ? thread_of(task) : known_thread(task);
        if (thread)
            close_window(task, thread, given->window);
        return 0;
    }
    struct thread *known = known_thread(task);
    if (given->visit == TO_RELEASE) {
        // A held command sleeps for the loader's sake.
        if (known && known->is_followed)
            known->summed_ns = 0;
        return 0;
    }
    // A sleep is counted in the window that it begins in, and the one before the first is not kept.
    if (given->visit == TO_BEGIN && known && known->summed_ns)
        known->began_ns = known->summed_ns;
    bool is_on_disk = task->__state & TASK_UNINTERRUPTIBLE;
    if (given->visit == TO_INTRODUCE || task->flags & PF_KTHREAD)
        return 0;
    if (given->visit == TO_FOLLOW ? pid_for_loader(task) != given->pid : !sums_time && !may_be_wait(task, is_on_disk))
        return 0;
    struct thread *thread = thread_of(task);
    if (!thread)
        return 0;
    if (given->visit == TO_FOLLOW) {
        shared->followed++;
        if (!thread->is_followed)
            skip_past_time(thread);
        thread->is_followed = thread->is_subject = true;
    }
    if (thread->is_subject && !thread->summed_ns && is_asleep(task->__state) && !is_on_cpu(task))
        begin_sleep(NULL, task, thread, is_on_disk);
    return 0;
}
