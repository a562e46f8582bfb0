// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// What the `waits` tracer and its loader say to each other. `src/sums/layout.rs` mirrors this file, and
// a test compares the two.
#pragma once
#include "../record.h"

enum summed { OF_WAITS, OF_TRAFFIC, OF_LATENCY, OF_SLEEP, OF_CPU, OF_KERNEL_CPU, OF_RUN_QUEUE };
// The `bits` of a key.
enum { OF_SUBJECT = 1, GOES_OUT = 2, FOR_METADATA = 4, DIRECTLY = 8, SYNCHRONOUSLY = 16, ASYNCHRONOUSLY = 32, BY_STORE = 64,
       BY_APPEND = 128 };
enum read_order { UNORDERED, FORWARD, BACKWARD, STRIDED, SCATTERED };
// The id of the processes, or the files, that there was no room for. An id of 0 is none, or unknown.
enum { THE_OTHERS = 0x7fffffff };
// The `number` of traffic that no call submitted.
enum { IN_BACKGROUND = 0xffff };

struct sum_key {
    u8 what;
    u8 bits;
    u8 doing;
    u8 order;
    // A call's number; for OF_LATENCY a bucket, and for OF_SLEEP an `enum wait`.
    u32 number;
    u32 process;
    u32 file;
    // The hash of a wait's stack, or a request's disk.
    u64 place;
};

struct sum {
    // Sleeps and their nanoseconds, or requests and their bytes.
    u64 count, amount;
    // The calls that first slept here and the bytes that they asked for, or a request's turns and
    // adjoining bytes.
    u64 calls, bytes;
    u64 longest_ns, longest_end_ns;
    u64 unfinished;
};

enum { MAX_SUMS = 1 << 13, MAX_DISKS = 64, NAME_RING_BYTES = 2 << 20 };

enum named { A_PROCESS, A_FILE, A_PATH, A_STACK };
// The `bits` of a name.
enum { LACKS_MOUNT = 1, IS_CUT = 2, IS_PROGRAM = 4, IS_DRIVER = 8 };

// Text follows it: a path's parts, the last part first, each ending in NUL. A path that a call gave
// comes before the parts of its directory. A process has its command, its executable's name, and then
// for each hierarchy one more than its id as a byte, the parts of its cgroup, and an empty part.
struct name {
    u8 what;
    u8 bits;
    u16 mode;
    u32 id;
    // Tells apart the ways of seeing paths: a mount namespace, and a root in it.
    u32 view;
    u32 pid;
    u32 text_bytes;
    u32 filesystem;
    u32 magic;
    u32 block_bytes;
    // An inode's number, or a stack's hash.
    u64 number;
    u64 size_bytes;
};

// Whose waits are summed.
enum subjects { EVERYONE, A_CGROUP, A_FAMILY };
enum visit { TO_INTRODUCE, TO_BEGIN, TO_FOLLOW, TO_CLOSE, TO_RELEASE };

// Only the loader writes this.
struct orders {
    u32 visit;
    u32 pid;
    // Its low bit chooses the map that sums go to, while the loader empties the other.
    u32 window;
    // A name that was last sent in an earlier generation may have been forgotten, and is sent again.
    u32 generation;
};

// Only the kernel writes this.
struct tallies {
    u64 lost;
    u64 pid_namespace;
    u64 begun_ns;
    u32 pid_level;
    u32 loader_view;
    u32 followed;
    u32 last_id;
};
