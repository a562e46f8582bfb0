// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// The kernel fields that only the `waits` tracer reads.
#pragma once
#include "../cgroups.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct cgroup_namespace___sums { struct css_set___tree *root_cset; };
struct nsproxy___sums { void *mnt_ns; struct cgroup_namespace___sums *cgroup_ns; };
struct task_io_accounting___sums { u64 syscr, syscw; };
struct sched_entity___sums { u64 sum_exec_runtime; };
struct sched_info___sums { u64 run_delay; };
struct task_struct___sums {
    u64 start_time, self_exec_id, utime, stime;
    unsigned long nvcsw, min_flt, maj_flt;
    struct nsproxy___sums *nsproxy;
    struct task_io_accounting___sums ioac;
    struct sched_entity___sums se;
    struct sched_info___sums sched_info;
};
struct inode___sums { struct { int counter; } i_dio_count; };
struct bdev_inode___sums { struct block_device bdev; struct inode vfs_inode; };
struct bpf_iter__task_file { struct task_struct *task; struct file *file; };
#pragma clang attribute pop

#define MORE(task) ((struct task_struct___sums *)(task))

enum { TASK_WAKING = 0x200, TASK_NOLOAD = 0x400, O_DSYNC = 010000 };

static void *(*const ring_reserve)(void *ring, u64 bytes, u64 flags) = (void *)131;
static void (*const ring_submit)(void *data, u64 flags) = (void *)132;
enum { RING_FORCE_WAKEUP = 2 };

// The verifier lets a pointer become a number only by way of memory.
INLINE u64 address_of(void *pointer) {
    return read_word(&pointer);
}

INLINE bool has_direct_io_in_flight(struct inode *inode) {
    return READ((struct inode___sums *)inode, i_dio_count.counter) > 0;
}

// Those that have ended.
INLINE u32 faults_of(struct task_struct *task) {
    return MORE(task)->min_flt + MORE(task)->maj_flt;
}

INLINE u64 mix(u64 hash, u64 word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

// The inode that holds a block device's cache lies in one structure with the device.
INLINE struct block_device *device_of_node(struct inode *inode) {
    return (void *)inode - FIELD_OFFSET(struct bdev_inode___sums, vfs_inode) + FIELD_OFFSET(struct bdev_inode___sums, bdev);
}
