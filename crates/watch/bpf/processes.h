// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Names processes, followed or not.
#pragma once
#include "state.h"

INLINE u32 visible_pid(struct task_struct *member, struct control *shared) {
    return pid_in(member, shared->pid_level, shared->pid_namespace);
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
