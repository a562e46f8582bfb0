// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// What is kept for each thread that waits or submits, whose process it is, and whether it is a subject.
#pragma once
#include "names.h"

// Set by the loader: the cgroup whose subtree holds the subjects, and a bit for each hierarchy in which
// to name a process's cgroup.
const volatile u32 subject_hierarchy = 0;
const volatile u64 subject_cgroup = 0, named_hierarchies = 0;

// A call, as the registers of its task show it.
struct call {
    // Differs from that of the task's previous call.
    u64 token;
    struct file *file;
    // For a read or a write, with a length of 0 where the call does not say.
    u64 offset, len;
    // SYSCALLS if there is none.
    u32 number;
    u8 shape, doing, bits;
};

struct thread {
    u64 task, start_ns;
    // Changes with its program and its cgroups.
    u64 identity;
    u32 process, generation;
    // The last window in which it did anything.
    u32 window;
    bool is_subject, is_followed;

    // The sleep in progress: when it began, and up to when it has been summed. The second is 0 if it
    // is awake, and whoever swaps it sums the time since.
    u64 began_ns, summed_ns;
    struct sum_key sleep;
    bool is_first_of_call;
    u64 asked_bytes;
    // The call of its last wait, and how many sleeps of any kind it had had by then.
    u64 waiting_call, sleeps;

    // Its last request for a file's data, and the call that made it.
    u64 requesting_call, fetched_bytes, read_end;
    struct inode *requested_inode;
    u32 requested_file, disk;
    u8 request_bits, request_doing, order;
    bool has_submitted;
    // The file whose last read by a fault was for a store, and its count of faults at its last request.
    u32 stored_file, faults;

    // What has been summed of the scheduler's counters.
    u64 cpu_ns, kernel_cpu_ns, queued_ns;

    // The scheduler may interrupt a request's program, so each has its own.
    struct call call_of_sleep, call_of_request;
};

TABLE(threads, MAP_HASH, 1 << 14, u64, struct thread);

// The roots of the loader's cgroup namespace, which paths start from.
u64 loader_cgroups;

// One loop walks up each hierarchy in turn, since the verifier would multiply the steps of two.
INLINE void append_cgroups(struct long_name *name, void *cgroups) {
    enum { MAX_CGROUP_STEPS = 80 };
    struct list_head *first = hierarchies_of(cgroups), *link = first;
    // Kept in the record, so that the verifier sees every turn of the loop alike.
    volatile u64 *at = &name->head.number, *root = &name->head.size_bytes;
    *at = 0;
#pragma nounroll
    for (int step = 0; step < MAX_CGROUP_STEPS; step++) {
        struct cgroup___tree *cgroup = (void *)*at;
        u64 part = 0;
        const void *text = &part;
        if (!cgroup) {
            link = READ(link, next);
            if (!link || link == first)
                return;
            cgroup = cgroup_at(link);
            u32 hierarchy = READ(READ(cgroup, root), hierarchy_id);
            if (hierarchy >= 64 || !(named_hierarchies >> hierarchy & 1))
                continue;
            *at = (u64)cgroup;
            *root = cgroup_in(loader_cgroups, hierarchy);
            part = hierarchy + 1;
        } else if ((u64)cgroup == *root || !cgroup_above(cgroup)) {
            *at = 0;
        } else {
            text = READ(READ(cgroup, kn), name);
            *at = (u64)cgroup_above(cgroup);
        }
        if (!append_part(name, text))
            return;
    }
}

INLINE bool is_loop_worker(struct task_struct *task) {
    return starts_with(work_queue_of(task), "loop", 4);
}

INLINE u32 pid_for_loader(struct task_struct *task) {
    struct tallies *shared = only_entry(&tallies);
    return shared ? pid_in(task, shared->pid_level, shared->pid_namespace) : 0;
}

struct named_process {
    u32 id, generation;
};

TABLE(named_processes, MAP_LRU_HASH, 1 << 13, u64, struct named_process);

// The id of a task's process, whose name is sent if it is new.
APART int name_process(u64 task_address, u64 identity) {
    struct task_struct *task = (void *)task_address, *leader = READ(task, group_leader);
    // All the workers of a loop device stand for that device.
    bool is_loop = is_loop_worker(task);
    u64 key = is_loop ? read_word(work_queue_of(task)) : mix(mix(identity, READ(task, tgid)), READ(MORE(leader), start_time));
    struct named_process *entry = entry_of(&named_processes, &key);
    u32 now = generation();
    if (!entry)
        return THE_OTHERS;
    if (entry->id && entry->generation == now)
        return entry->id;
    struct long_name *name = ring_reserve(&names, sizeof *name, 0);
    if (!name)
        return THE_OTHERS;
    // Two threads may be here at once, and must agree.
    __sync_val_compare_and_swap(&entry->id, 0, new_id());
    name->head.what = A_PROCESS;
    name->head.bits = is_loop ? IS_DRIVER : 0;
    name->head.id = entry->id;
    name->head.view = view_of(task);
    name->head.pid = pid_for_loader(task);
    name->head.text_bytes = 0;
    struct dentry *executable = READ(READ(READ(task, mm), exe_file), f_path.dentry);
    append_part(name, is_loop ? work_queue_of(task) : (char *)&leader->comm);
    append_part(name, executable ? (void *)READ(executable, d_name.name) : (void *)zeros);
    append_cgroups(name, READ(task, cgroups));
    submit_name(name);
    entry->generation = now;
    return entry->id;
}

// It is asked for only once there is something to sum, so that no other process is ever named.
OUTLINE u32 process_of(struct thread *thread) {
    u32 now = generation();
    bool is_worker = READ((struct task_struct *)thread->task, flags) & PF_WQ_WORKER;
    if (!thread->process || thread->process == THE_OTHERS || thread->generation != now || is_worker) {
        thread->process = name_process(thread->task, thread->identity);
        thread->generation = now;
    }
    return thread->process;
}

INLINE struct thread *known_thread(struct task_struct *task) {
    u64 key = (u64)task;
    return map_lookup(&threads, &key);
}

INLINE void forget_thread(struct task_struct *task) {
    u64 key = (u64)task;
    map_delete(&threads, &key);
}

INLINE u64 queued_ns_of(struct task_struct *task) {
    return HAS_FIELD(MORE(task)->sched_info.run_delay) ? READ(MORE(task), sched_info.run_delay) : 0;
}

// Its time until now is not the watch's.
OUTLINE void skip_past_time(struct thread *thread) {
    struct task_struct *task = (void *)thread->task;
    thread->cpu_ns = READ(MORE(task), se.sum_exec_runtime);
    thread->kernel_cpu_ns = READ(MORE(task), stime);
    thread->queued_ns = queued_ns_of(task);
}

// A task's entry, which is made if it has none, and brought up to date.
OUTLINE struct thread *thread_of(struct task_struct *task) {
    u64 key = (u64)task;
    struct thread *thread = entry_of(&threads, &key);
    // The entry of an earlier task at this address stays if its end was missed.
    if (thread && thread->task && thread->start_ns != MORE(task)->start_time) {
        map_delete(&threads, &key);
        thread = entry_of(&threads, &key);
    }
    struct orders *given = only_entry(&orders);
    struct tallies *shared = only_entry(&tallies);
    if (!thread || !given || !shared) {
        count_as_lost();
        return NULL;
    }
    thread->window = given->window;
    u64 cgroups = read_word(&task->cgroups), identity = mix(cgroups, MORE(task)->self_exec_id);
    if (thread->identity == identity)
        return thread;
    bool is_newborn = !thread->task && MORE(task)->start_time > shared->begun_ns;
    bool was_subject = thread->is_subject;
    thread->task = address_of(task);
    thread->start_ns = MORE(task)->start_time;
    thread->identity = identity;
    thread->process = 0;
    thread->is_subject = subjects == EVERYONE || (subjects == A_CGROUP ? is_in_subtree(cgroups, subject_hierarchy, subject_cgroup) : thread->is_followed);
    if (sums_time && !was_subject && !is_newborn)
        skip_past_time(thread);
    return thread;
}
