// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// What the tracer and its loader say to each other. `src/bpf/record.rs` mirrors this file, and a test
// compares the two.
#pragma once
#include "types.h"

enum kind {
    CALL, NAMED_CALL, ASYNC_CALL, ASYNC_TIME, FAULT, MAPPED, TRAFFIC, RUN, FILE, NAME, CODE, TASK, READ_STACK,
    SLEEP_STACK, HOLDER, COPY_UP, NEIGHBOUR_FILE, NOTICE, BURST,
};

// Every record starts with this. Some kinds have text after it.
struct record {
    u8 kind;
    u8 bits;
    u16 number;
    u32 task;
    u32 file;
    u32 flags;
    u64 time_ns;
    u64 offset;
    u64 len;
    u64 elapsed_ns;
    u64 blocked_ns;
    s32 result;
    u32 extra;
};

// The bits of a call.
enum { IS_WRITE = 1, ON_SYNC_MOUNT = 2, IS_UNTIMED = 4, SYNCS_DATA = 8, SYNCS_ALL = 16, IS_FLUSH = 32, BY_URING = 64 };
// The bits of traffic, with IS_WRITE.
enum { IS_METADATA = 2, IS_DIRECT = 4, HAS_OFFSET = 8, BY_KERNEL_FAULT = 16 };
// The bits of a file whose path starts at its filesystem's root, and of one whose pages and blocks are unknown.
enum { HAS_NO_MOUNT = 1, HAS_NO_STATE = 2 };

// What follows a BURST, whose head is its first call with the time of them all.
struct burst_sums {
    u64 end_ns;
    u64 bytes;
    s64 stride;
    u32 count;
    // The calls differ only in their times, and in offsets that are `stride` apart.
    u32 is_regular;
};

// What a task slept for: the `bits` of a RUN. Those up to FILE_LOCK are waits, and have a stack.
enum wait {
    IN_CALL, ASYNC_FILE_IO, OTHER_DISK, FILE_LOCK, PIPE, SOCKET, TERMINAL, SEMAPHORE, LOCK, TIMER, CHILD, OTHER, UNDECIDED,
};

// What a waiting task was doing, where its call does not say: the `result` of a RUN.
enum doing { ITS_CALL, READING, WRITING, FLUSHING, FAULTING };
// The `extra` of a RUN is how long its sleep was idle before it became a wait, in nanoseconds shifted by this.
enum { IDLE_SHIFT = 10 };

// What could not be seen: the `bits` of a NOTICE.
enum notice { COMPAT_CALLS, OTHER_URING_OPS, UNTRACED_URING, UNTRACKED_TASK, UNPLACED_FAULTS };

enum shape {
    IGNORED,
    // Calls that only wait. Those from FUTEX on are judged by their result.
    WAITS, LOCKS, FUTEX, POLL, SELECT, EPOLL, AIO_WAIT,
    // Calls on files of which only the waits are sent.
    UNREPORTED,
    // Calls on files.
    READ_WRITE, ON_DESCRIPTOR, ON_PATH, OPEN, RENAME, COPY, MSYNC, MADVISE, SYNC, MMAP, AIO_SUBMIT, URING_ENTER,
};

// How to read one system call's arguments. Each `_at` is an argument's position, or ABSENT.
struct syscall {
    u8 shape;
    // For WAITS and FUTEX, an `enum wait`; for READ_WRITE, IS_WRITE; 1 for close, openat2 and flock.
    u8 bits;
    u8 descriptor_at;
    // For COPY, this and the next are the source's offset and the target's descriptor.
    u8 path_at;
    u8 second_at;
    u8 offset_at;
    u8 len_at;
    u8 extra_at;
};
// The bit of an UNREPORTED call.
enum { MAY_COPY_UP = 1 };
enum { ABSENT = 7, SYSCALLS = 512 };

enum order { SURVEY, FOLLOW, FINISH };

struct control {
    u32 order;
    u32 pid;
    u32 matches;
    // The depth and the address of the loader's PID namespace.
    u32 pid_level;
    u64 pid_namespace;
    u64 lost;
    // The kernel's id of the loader's process.
    u32 loader_id;
    // io_uring is not traced, and no followed task has used it yet.
    u32 owes_uring_notice;
    // The id of a cgroup whose new tasks are followed, or 0, and its hierarchy's.
    u64 cgroup, hierarchy;
};

enum { FILE_TYPES = 16, COMMAND_BYTES = 16, KERNEL_FRAMES = 48, FRAME_NAME_BYTES = 64 };
enum { KNOWN_FILES = 1 << 17, KNOWN_STACKS = 1 << 13 };

struct process {
    // 0 where the loader cannot see it.
    u32 pid;
    u8 command[COMMAND_BYTES];
};

struct neighbour_key {
    u32 device;
    // The kernel's, or 0 for no process.
    u32 process_id;
};

struct neighbour {
    u64 reads, read_bytes, writes, write_bytes;
    // The inode that most of its bytes have lately gone to, and when its path was last sent.
    u64 leader, named_ns;
    u32 lead_bytes;
    struct process process;
};

// Each power of two has this many bits' worth of buckets.
enum { LATENCY_BITS = 2 };

struct latency_key {
    u32 device;
    u16 is_write;
    u16 bucket;
};
