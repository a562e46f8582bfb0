// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Names processes, followed or not.
#pragma once
#include "state.h"

// A process's id as the loader sees it, which differs from the kernel's inside a PID namespace. It is
// 0 for a process outside that namespace.
INLINE u32 visible_pid(struct task_struct *member, struct control *shared) {
    struct pid *pid = READ(READ(member, group_leader), thread_pid);
    struct upid *number = upid_at(pid, shared->pid_level);
    bool is_visible = READ(pid, level) >= shared->pid_level && (u64)READ(number, ns) == shared->pid_namespace;
    return is_visible ? READ(number, nr) : 0;
}

OUTLINE void identify(struct process *process, struct task_struct *member) {
    struct control *shared = the_control();
    struct task_struct *leader = READ(member, group_leader);
    process->pid = shared ? visible_pid(member, shared) : 0;
    // A loop device's workers all have the name of any worker.
    char *queue = work_queue_of(member);
    bool is_loop = queue && starts_with(queue, "loop", 4);
    probe_read_kernel(process->command, sizeof process->command, is_loop ? queue : (char *)&leader->comm);
}
