// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// The maps, and what is kept for each followed task.
#pragma once
#include "syscalls.h"

// Whether to describe waits, and to look at other processes. Set by the loader.
const volatile u8 sees_everything = 0;

// Whether calls and faults are traced. Set by the loader.
const volatile u8 traces_calls = 0;
// Whether this kernel has `mm_filemap_fault` (Linux 6.12) and `page_fault_user` (x86). Set by the loader.
const volatile u8 traces_file_faults = 0;
const volatile u8 traces_user_faults = 0;

enum { RING_BYTES = 16 << 20, PATH_BYTES = 4096, USER_STACK_BYTES = 4096 };

// Changes whenever a descriptor may have come to mean another file or another name.
u32 descriptor_epoch;
u32 last_file_id;

// A descriptor, resolved. An id of 0 is anything but a file.
struct resolved {
    struct file *file;
    u32 epoch;
    u32 id;
    u8 bits;
    bool is_marked_written;
};

struct burst {
    struct record head;
    struct burst_sums sums;
};

enum { CACHED_DESCRIPTORS = 8, BURSTS = 4 };

struct task {
    // The call in progress, or the last fault, which is sent when the task does something else.
    struct record work;
    bool is_in_call;
    bool has_fault;
    bool is_fault_major;
    bool is_fault_a_store;
    bool is_throttled;
    bool is_throttling_next;
    bool has_async_files;
    bool is_flusher;
    // An `enum backlog`, as last seen. It is never NO_BACKLOG while the task has a burst.
    u8 backlog;
    u8 sent_calls;
    struct file *work_file;
    struct address_space *fault_mapping;
    struct address_space *dirtied_mapping;
    u32 dirtied_epoch;
    u64 queued_ns;
    u64 throttled_ns;
    // The source of a copy.
    u32 source_id;
    u32 source_flags;
    u64 source_offset;
    // The last page fault of any kind. Only `note_touch` sets the fields after the address.
    u64 touched_address;
    struct address_space *touched_mapping;
    u64 touched_offset;
    u64 touched_ns;

    // When the task last got a CPU, lost it and was woken. Each is 0 until it happens.
    u64 on_cpu_ns;
    u64 off_cpu_ns;
    u64 woken_ns;
    // The sleep in progress.
    u8 wait;
    u8 doing;
    u16 sleep_number;
    u32 sleep_file;
    u64 sleep_stack;
    // The file of the last request to a device, and the call that made it.
    u32 requested_file;
    u32 requesting_call;
    // A sleep whose reason only the call's result will tell.
    struct record undecided;

    struct kiocb *direct_request;
    u64 direct_offset;
    // The cgroup among whose direct sleepers it is counted.
    u64 direct_cgroup;
    struct io_kiocb *uring_request;
    // The key of the queue that it last used, and its last io_uring request on a file.
    u64 queue;
    struct io_kiocb *file_request;

    // The copy that overlayfs is making for the call in progress.
    struct inode *copy;
    u64 copied_bytes;
    u32 copy_id;

    u64 stack_site;
    u32 stack_id;
    u32 stack_uses;

    struct resolved descriptors[CACHED_DESCRIPTORS];
    struct burst bursts[BURSTS];
};

// A record with room for text. The slack lets the verifier see that the last write fits.
struct long_record {
    struct record head;
    char text[5 * PATH_BYTES];
};

struct {
    MAP_NUMBER(type, MAP_RINGBUF);
    MAP_NUMBER(max_entries, RING_BYTES);
} records SECTION(".maps");

struct {
    MAP_NUMBER(type, MAP_TASK_STORAGE);
    MAP_NUMBER(map_flags, MAP_NO_PREALLOC);
    MAP_TYPE(key, int);
    MAP_TYPE(value, struct task);
} tasks SECTION(".maps");

struct {
    MAP_NUMBER(type, MAP_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, struct control);
} control SECTION(".maps");

// One program may interrupt or preempt another on the same CPU, but the kernel never starts a program where
// it is already running. So no two programs that are loaded together may share a buffer.
enum buffer {
    FOR_CALLS, FOR_RETURNS, FOR_TRAFFIC, FOR_CACHING, FOR_DIRTYING, FOR_FAULTS, FOR_TASKS, FOR_URING, FOR_SLEEPS,
    FOR_VISITS, BUFFERS,
};

struct {
    MAP_NUMBER(type, MAP_PERCPU_ARRAY);
    MAP_NUMBER(max_entries, BUFFERS);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, struct long_record);
} buffers SECTION(".maps");

INLINE struct task *followed(struct task_struct *task) {
    return task_storage_get(&tasks, task, NULL, 0);
}

INLINE struct control *the_control(void) {
    u32 only = 0;
    return map_lookup(&control, &only);
}

INLINE struct long_record *buffer(u32 which) {
    return map_lookup(&buffers, &which);
}

// Tells a task's call from its earlier ones, unless they have the same number and are not reported.
INLINE u32 call_token(struct task_struct *member, struct task *task) {
    return task->work.time_ns + syscall_number(task_registers(member));
}

INLINE void count_lost(u64 events) {
    struct control *shared = the_control();
    if (shared)
        __sync_fetch_and_add(&shared->lost, events);
}

// The reader polls on a timer, which costs the program far less than being woken for each record.
INLINE bool send_bytes(void *record, u64 bytes) {
    if (ring_output(&records, record, bytes, RING_NO_WAKEUP) == 0)
        return true;
    count_lost(1);
    return false;
}

INLINE bool send(struct record *record) {
    return send_bytes(record, sizeof *record);
}

INLINE bool send_with_text(struct long_record *record, u64 text_bytes) {
    OPAQUE(text_bytes);
    return text_bytes <= sizeof record->text && send_bytes(record, sizeof record->head + text_bytes);
}

OUTLINE void send_notice(enum notice notice) {
    struct record record = {.kind = NOTICE, .bits = notice};
    send(&record);
}
