// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Sums each sleep on files and storage, and where it is asked for, all the rest of a subject's time.
//
// A sleep is described as it begins, while the device works. Waking it only adds to one sum.
#pragma once
#include "owners.h"

// Adds the part of a sleep from `since_ns` to `until_ns`.
OUTLINE void sum_sleep(struct thread *thread, u64 since_ns, u64 until_ns, bool is_unfinished) {
    struct sum *sum = until_ns > since_ns ? sum_for(&thread->sleep) : NULL;
    if (!sum)
        return;
    ADD(sum->amount, until_ns - since_ns);
    if (since_ns == thread->began_ns) {
        ADD(sum->count, 1);
        if (thread->is_first_of_call) {
            ADD(sum->calls, 1);
            ADD(sum->bytes, thread->asked_bytes);
        }
    }
    // Two CPUs may race here, and the shorter of two sleeps that end together may then win.
    if (until_ns - thread->began_ns > sum->longest_ns) {
        sum->longest_ns = until_ns - thread->began_ns;
        sum->longest_end_ns = until_ns;
    }
    if (is_unfinished)
        sum->unfinished++;
}

INLINE void sum_counter(struct sum_key *key, enum summed what, u64 *summed_ns, u64 now_ns) {
    s64 ns = now_ns - __sync_lock_test_and_set(summed_ns, now_ns);
    key->what = what;
    struct sum *sum = ns > 0 ? sum_for(key) : NULL;
    if (sum)
        ADD(sum->amount, ns);
}

// The scheduler counts a task's time on a CPU and in its queue, so no switch has to be timed for those.
OUTLINE void sum_running(struct thread *thread) {
    struct task_struct *task = (void *)thread->task;
    struct sum_key key = {.bits = OF_SUBJECT, .process = process_of(thread)};
    sum_counter(&key, OF_CPU, &thread->cpu_ns, READ(MORE(task), se.sum_exec_runtime));
    sum_counter(&key, OF_KERNEL_CPU, &thread->kernel_cpu_ns, READ(MORE(task), stime));
    sum_counter(&key, OF_RUN_QUEUE, &thread->queued_ns, queued_ns_of(task));
}

// A cheap test that most sleeps on a machine fail.
INLINE bool may_be_wait(struct task_struct *task, bool is_on_disk) {
    if (is_on_disk || task->flags & PF_IO_WORKER)
        return true;
    void *registers = task_registers(task);
    const volatile struct syscall *known = syscall_at(syscall_number(registers));
    if (!known)
        return false;
    if (known->shape == READ_WRITE)
        return is_stored(inode_of(file_of(task, first_argument(registers))));
    return known->shape == LOCKS || known->shape >= AIO_WAIT;
}

// Whether a task that sleeps on an AIO context or a ring has a file's request in flight. If so, the
// sleep is given to that request. An idle thread sleeps in the same call.
OUTLINE bool awaits_request(struct task_struct *task, struct thread *thread) {
    struct sum_key *key = &thread->sleep;
    if (thread->request_bits & ASYNCHRONOUSLY && (thread->has_submitted || has_direct_io_in_flight(thread->requested_inode))) {
        key->file = thread->requested_file;
        key->bits |= thread->request_bits & DIRECTLY;
        key->doing = thread->request_bits & GOES_OUT ? WRITING : READING;
        return true;
    }
    u64 cgroup = io_cgroup_of(task);
    struct cgroup_owner *owner = entry_of(&cgroup_owners, &cgroup);
    if (!owner || !has_direct_io_in_flight(owner->held_inode))
        return false;
    key->file = owner->held_file;
    key->bits |= DIRECTLY;
    key->doing = owner->held_doing;
    return true;
}

// What a sleep that is no wait counts as. A poll's result is not seen, so only its first descriptor tells.
OUTLINE enum wait other_sleep(struct task_struct *task, struct call *call, u32 user) {
    const volatile struct syscall *known = syscall_at(call->number);
    if (!known)
        return OTHER;
    struct arguments arguments;
    s32 polled = -1;
    load_arguments(task_registers(task), &arguments);
    switch (call->shape) {
    case WAITS: case FUTEX: return known->bits;
    case READ_WRITE: case COPY: return wait_on(call->file);
    case OPEN: return wait_of_open(task);
    case SELECT: return (u32)arguments.at[0] ? OTHER : TIMER;
    case POLL:
        if (arguments.at[1] == 1 && user == THE_SCHEDULER)
            probe_read_user(&polled, sizeof polled, (void *)arguments.at[0]);
        return arguments.at[1] ? wait_on(file_of(task, polled)) : TIMER;
    }
    return OTHER;
}

// FUSE and file locks sleep interruptibly, and drivers of all kinds do not, so the state alone cannot tell.
OUTLINE bool is_wait(struct task_struct *task, struct thread *thread, bool is_on_disk) {
    struct call *call = &thread->call_of_sleep;
    const volatile struct syscall *known = syscall_at(call->number);
    if (is_on_disk && (READ_BIT(task, in_iowait) || !known))
        return true;
    if (call->file)
        return is_stored(inode_of(call->file)) &&
               (is_on_disk || call->shape != COPY || wait_on(file_of(task, first_argument(task_registers(task)))) == OTHER);
    switch (call->shape) {
    case AIO_WAIT: case URING_ENTER: return is_on_disk || awaits_request(task, thread);
    case OPEN: return is_on_disk || wait_of_open(task) == OTHER;
    case ON_PATH: case RENAME: case SYNC: case MSYNC: return true;
    case UNREPORTED: return is_on_disk || (known && known->path_at != ABSENT);
    case AIO_SUBMIT: case MADVISE: return is_on_disk;
    }
    return false;
}

// The disk that a wait is on. A call that names no file is taken to wait where its task last did I/O.
OUTLINE u32 disk_of_wait(struct task_struct *task, struct thread *thread, struct inode *inode) {
    struct dentry *reached = READ(READ(task, nameidata), path.dentry);
    u32 disk = inode ? disk_holding(inode) : disk_under(READ(reached, d_sb));
    return inode || reached ? disk : thread->disk;
}

// Fills in a wait's file and manner. Returns false if it is on a disk that is not watched.
OUTLINE bool describe_wait(struct task_struct *task, struct thread *thread, u32 user) {
    struct call *call = &thread->call_of_sleep;
    struct sum_key *key = &thread->sleep;
    struct inode *inode = inode_of(call->file);
    if (!is_stored(inode))
        inode = NULL;
    if (watched_disk_count && !is_watched_disk(disk_of_wait(task, thread, inode)))
        return false;
    bool has_requested = thread->requesting_call == call->token;
    bool was_reading = !(thread->request_bits & GOES_OUT);
    // A fault or a copy also waits for what an earlier one began to read ahead.
    bool follows_on = was_reading && READ_BIT(task, in_iowait) &&
                      (call->doing == FAULTING ? thread->request_doing == FAULTING : call->shape == COPY);
    if (follows_on && call->shape == COPY)
        key->doing = READING;
    else if (inode)
        key->file = id_of(name_file(inode, view_of(task), call->file, thread->task));
    else if (call->file)
        key->doing = FAULTING;
    else if (!key->file)
        key->file = name_given_path(task, thread, user);
    if (!key->file && (follows_on || (has_requested && call->shape != SYNC)))
        key->file = thread->requested_file;
    if (has_requested && key->file == thread->requested_file) {
        key->order = thread->order;
        key->bits |= thread->request_bits & BY_STORE;
    }
    struct file_owners *owners = inode && call->shape == READ_WRITE ? new_owners_of(inode_under(call->file) ?: inode) : NULL;
    if (owners)
        own(&owners->sleeper, thread);
    return true;
}

OUTLINE void note_sleeper(struct task_struct *task, struct thread *thread) {
    u64 cgroup = io_cgroup_of(task);
    struct cgroup_owner *owner = entry_of(&cgroup_owners, &cgroup);
    if (owner) {
        own(&owner->sleeper, thread);
        owner->file = thread->sleep.file;
    }
}

// Without the `context` of a switch, the task was asleep already.
INLINE void begin_sleep(void *context, struct task_struct *task, struct thread *thread, bool is_on_disk) {
    u32 user = context ? THE_SCHEDULER : THE_VISITOR;
    struct call *call = &thread->call_of_sleep;
    struct sum_key *key = &thread->sleep;
    u64 time_ns = now_ns();
    read_call(task, call);
    *key = (struct sum_key){OF_WAITS, OF_SUBJECT | call->bits, call->doing, .number = call->number};
    if (is_wait(task, thread, is_on_disk)) {
        if (!describe_wait(task, thread, user))
            return;
        note_sleeper(task, thread);
        struct scratch *scratch = map_lookup(&scratches, &user);
        if (!thread->is_subject || !scratch)
            return;
        if (context)
            get_stack(context, scratch->frames, sizeof scratch->frames, 0);
        else
            get_task_stack(task, scratch->frames, sizeof scratch->frames, 0);
        key->place = name_stack(user);
        // Calls that differ only in the path behind one pointer are told apart by it.
        u64 token = call->file || call->doing == FAULTING ? call->token : mix(call->token, key->file);
        thread->is_first_of_call = token != thread->waiting_call || MORE(task)->nvcsw != thread->sleeps + 1;
        thread->waiting_call = token;
        thread->sleeps = MORE(task)->nvcsw;
        thread->asked_bytes = call->len;
    } else {
        // Its first request may be in a throttle's hands.
        if (call->bits & ASYNCHRONOUSLY && call->shape == AIO_WAIT && !watched_disk_count)
            note_sleeper(task, thread);
        if (!sums_time || !thread->is_subject)
            return;
        *key = (struct sum_key){OF_SLEEP, OF_SUBJECT, .number = other_sleep(task, call, user)};
    }
    key->process = process_of(thread);
    thread->has_submitted = false;
    thread->began_ns = time_ns;
    thread->summed_ns = time_ns;
}

INLINE bool is_asleep(u32 state) {
    return state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE) && !(state & TASK_NOLOAD);
}

// Knowing that `context` is not null, clang leaves out the code for tasks that were asleep already.
SECTION("tp_btf/sched_switch")
__attribute__((nonnull)) int sched_switch(u64 *context) {
    struct task_struct *task = (void *)context[1];
    u32 state = (u8)context[0] ? 0 : task->__state;
    if (state & TASK_DEAD) {
        struct thread *thread = sums_time ? known_thread(task) : NULL;
        if (thread && thread->is_subject)
            sum_running(thread);
        forget_thread(task);
        return 0;
    }
    // Another CPU may be waking it already.
    if (state == TASK_WAKING && READ_BIT(task, in_iowait))
        state = TASK_UNINTERRUPTIBLE;
    if (!is_asleep(state) || task->flags & PF_KTHREAD)
        return 0;
    bool is_on_disk = state & TASK_UNINTERRUPTIBLE, is_likely = may_be_wait(task, is_on_disk);
    if (!is_likely && (!sums_time || (subjects == A_FAMILY && !known_thread(task))))
        return 0;
    struct thread *thread = thread_of(task);
    if (!thread || (!thread->is_subject && !(sees_neighbours && is_likely)))
        return 0;
    // The end of its last sleep was missed.
    thread->summed_ns = 0;
    begin_sleep(context, task, thread, is_on_disk);
    return 0;
}

SECTION("tp_btf/sched_wakeup")
int sched_wakeup(u64 *context) {
    struct thread *thread = known_thread((void *)context[0]);
    u64 since_ns = thread && thread->summed_ns ? __sync_lock_test_and_set(&thread->summed_ns, 0) : 0;
    if (since_ns)
        sum_sleep(thread, since_ns, now_ns(), false);
    return 0;
}
