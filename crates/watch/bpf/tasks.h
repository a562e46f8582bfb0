// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Which tasks are followed: those that the loader names, the new ones in its cgroup, and all that they start.
#pragma once
#include "cgroups.h"
#include "runs.h"

OUTLINE void send_task(struct task_struct *member) {
    struct control *shared = the_control();
    struct { struct record head; char command[COMMAND_BYTES], executable[32]; } record = {{TASK, .task = member->pid}};
    if (!shared)
        return;
    record.head.extra = visible_pid(member, shared);
    probe_read_kernel_str(record.command, sizeof record.command, &READ(member, group_leader)->comm);
    struct dentry *executable = READ(READ(READ(member, mm), exe_file), f_path.dentry);
    probe_read_kernel_str(record.executable, sizeof record.executable, READ(executable, d_name.name));
    send_bytes(&record, sizeof record);
}

INLINE struct task *follow(struct task_struct *member) {
    struct task *task = task_storage_get(&tasks, member, NULL, STORAGE_CREATE);
    if (task)
        send_task(member);
    else
        send_notice(UNTRACKED_TASK);
    return task;
}

INLINE bool is_in_watched_cgroup(struct task_struct *member) {
    struct control *shared = the_control();
    return shared && shared->cgroup && member->tgid != shared->loader_id &&
           is_in_subtree(read_word(&member->cgroups), shared->hierarchy, shared->cgroup);
}

// Unlike sched_process_fork, this also fires for io_uring's workers.
SECTION("tp_btf/task_newtask")
int task_newtask(u64 *context) {
    struct task_struct *member = (void *)context[0];
    struct task *child = followed(current_task()) || is_in_watched_cgroup(member) ? follow(member) : NULL;
    if (child)
        child->off_cpu_ns = child->woken_ns = now_ns();
    return 0;
}

SECTION("tp_btf/sched_process_exec")
int sched_process_exec(u64 *context) {
    struct task_struct *current = current_task();
    if (!followed(current)) {
        // Service managers and container runtimes move a process into its cgroup just before this.
        struct task *task = is_in_watched_cgroup(current) ? follow(current) : NULL;
        if (!task)
            return 0;
        task->on_cpu_ns = now_ns();
    }
    descriptor_epoch++;
    send_task(current);
    mark_as_code(READ(READ(current, mm), exe_file), FOR_TASKS);
    if (is_32_bit(task_registers(current)))
        send_notice(COMPAT_CALLS);
    return 0;
}

INLINE void begin_following(struct task_struct *member) {
    struct task *task = followed(member) ? NULL : follow(member);
    if (!task)
        return;
    if (sees_everything && member->pid == member->tgid)
        claim_open_files(member);
    if (is_on_cpu(member))
        task->on_cpu_ns = now_ns();
    else
        begin_sleep(NULL, member, task, member->__state, now_ns());
    if (member->mm && is_32_bit(task_registers(member)))
        send_notice(COMPAT_CALLS);
}

// Sends the time that a task has spent since its last record.
INLINE void end_following(struct task_struct *member) {
    struct task *task = followed(member);
    if (!task)
        return;
    end_bursts(task);
    end_run(member, task, now_ns());
    end_fault(task);
    const volatile struct syscall *call = syscall_at(syscall_number(task_registers(member)));
    if (call && task->undecided.blocked_ns) {
        // Another process's memory cannot be read from here, and so neither can its poll list.
        bool is_known = call->shape == FUTEX || call->shape == EPOLL;
        if (is_known)
            decide(member, task, call, false);
    }
}

// The loader runs this over every task that it can see.
SECTION("iter/task")
int visit_task(struct bpf_iter__task *context) {
    struct task_struct *member = context->task;
    struct control *shared = the_control();
    if (!member || !shared)
        return 0;
    if (shared->order == FINISH) {
        end_following(member);
        return 0;
    }
    shared->pid_level = current_task()->thread_pid->level;
    shared->pid_namespace = (u64)READ(upid_at(READ(current_task(), thread_pid), shared->pid_level), ns);
    if (shared->order == SURVEY) {
        shared->loader_id = current_task()->tgid;
        if (member->pid == member->tgid && member->mm)
            note_locker(member);
    } else if (visible_pid(member, shared) == shared->pid) {
        shared->matches++;
        begin_following(member);
    }
    return 0;
}
