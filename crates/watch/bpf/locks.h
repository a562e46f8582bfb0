// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Finds who holds the file lock that a task waits for.
#pragma once
#include "processes.h"

// A lock has only the kernel's id of the process that took it, even a lock of an open file
// description. This names those that ran when the watch began, and those that have locked since.
struct {
    MAP_NUMBER(type, MAP_LRU_HASH);
    MAP_NUMBER(max_entries, 1 << 13);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, struct process);
} lockers SECTION(".maps");

INLINE void note_locker(struct task_struct *member) {
    u32 id = member->tgid;
    struct process process, *noted = map_lookup(&lockers, &id);
    identify(noted ?: &process, member);
    if (!noted)
        map_update(&lockers, &id, &process, 0);
}

SECTION("tp_btf/locks_get_lock_context")
int locks_get_lock_context(u64 *context) {
    note_locker(current_task());
    return 0;
}

struct lock_search {
    struct list_head *list, *next;
    struct record *found;
};

// A waiter hangs on the lock in its way, or on an earlier waiter for that lock. So the holder is the
// one with this process at the head of its queue, or else any that has a queue.
STEP(check_lock, struct lock_search *search) {
    enum { MAX_LOCKS = 1024 };
    struct list_head *link = search->next;
    if (!link || link == search->list || *turn >= MAX_LOCKS)
        return 1;
    search->next = READ(link, next);
    void *lock = (void *)link - LOCK_OFFSET(list);
    struct list_head *queue = lock + LOCK_OFFSET(blocked_requests), *first = READ(queue, next);
    if (first == queue)
        return 0;
    search->found->extra = read_word(lock + LOCK_OFFSET(pid));
    return (u32)read_word((void *)first - LOCK_OFFSET(blocked_member) + LOCK_OFFSET(pid)) == search->found->flags;
}

OUTLINE void send_holder(struct task_struct *sleeper, struct file *file, bool is_flock, enum buffer which) {
    struct { struct record head; struct process holder; } record = {{HOLDER, .task = sleeper->pid, .flags = sleeper->tgid}};
    struct file_lock_context *locks = READ(READ(file, f_inode), i_flctx);
    struct list_head *list = (void *)locks + (is_flock ? FIELD_OFFSET(struct file_lock_context, flc_flock)
                                                       : FIELD_OFFSET(struct file_lock_context, flc_posix));
    struct long_record *scratch = buffer(which);
    if (!scratch)
        return;
    // The search's result is in a map, where the verifier does not follow its every value.
    scratch->head = record.head;
    struct lock_search search = {list, READ(list, next), &scratch->head};
    REPEAT(check_lock, &search);
    struct process *holder = map_lookup(&lockers, &scratch->head.extra);
    if (holder)
        record.holder = *holder;
    send_bytes(&record, sizeof record);
}
