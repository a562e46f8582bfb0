// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// What the tracer and its loader say to each other. `src/bpf/record.rs` mirrors this file, and a test
// compares the two.
#pragma once
#include "types.h"

enum kind { CALL, NAMED_CALL, ASYNC_CALL, ASYNC_TIME, FAULT, MAPPED, TRAFFIC, RUN, FILE, CODE, TASK, STACK, NOTICE };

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
enum { IS_METADATA = 2, IS_DIRECT = 4, HAS_OFFSET = 8 };
// The bit of a file whose path starts at its filesystem's root.
enum { HAS_NO_MOUNT = 1 };

// What a task slept for: the `bits` of a RUN.
enum wait { IN_CALL, ASYNC_FILE_IO, OTHER_DISK, PIPE, SOCKET, TERMINAL, FILE_LOCK, LOCK, TIMER, CHILD, OTHER };

// What could not be seen: the `bits` of a NOTICE.
enum notice { COMPAT_CALLS, OTHER_URING_OPS, UNTRACKED_TASK };

enum shape {
    IGNORED,
    // Calls that only wait. Those from FUTEX on are judged by their result.
    WAITS, FUTEX, POLL, SELECT, EPOLL,
    // Calls on files.
    READ_WRITE, ON_DESCRIPTOR, ON_PATH, OPEN, RENAME, COPY, MSYNC, SYNC, MMAP, AIO_SUBMIT, URING_ENTER,
};

// How to read one system call's arguments. Each `_at` is an argument's position, or ABSENT.
struct syscall {
    u8 shape;
    // For WAITS and FUTEX, an `enum wait`; for READ_WRITE, IS_WRITE; 1 for close and for openat2.
    u8 bits;
    u8 descriptor_at;
    // For COPY, this and the next are the source's offset and the target's descriptor.
    u8 path_at;
    u8 second_at;
    u8 offset_at;
    u8 len_at;
    u8 extra_at;
};
enum { ABSENT = 7, SYSCALLS = 512 };

enum order { FOLLOW, FINISH };

struct control {
    u32 order;
    u32 pid;
    u32 matches;
    // The depth of the loader's PID namespace.
    u32 pid_level;
    u64 lost;
};

enum { FILE_TYPES = 16, COMMAND_BYTES = 16, KERNEL_FRAMES = 32, FRAME_NAME_BYTES = 64, KNOWN_FILES = 1 << 17 };
