// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// What the loader says of each system call, and of sleeps on each type of file.
#pragma once
#include "kernel.h"
#include "record.h"

// Set by the loader.
const volatile struct syscall syscalls[SYSCALLS] = {};
// The `enum wait` of a sleep on a descriptor, by the type bits of its mode. Set by the loader.
const volatile u8 descriptor_waits[FILE_TYPES] = {};

INLINE const volatile struct syscall *syscall_at(u64 number) {
    if (number >= SYSCALLS)
        return NULL;
    OPAQUE(number);
    return &syscalls[number & (SYSCALLS - 1)];
}

INLINE u64 argument(struct arguments *arguments, u8 position) {
    return arguments->at[position & 7];
}

INLINE enum wait wait_on_mode(u64 mode) {
    u64 type = mode >> 12;
    OPAQUE(type);
    return descriptor_waits[type & (FILE_TYPES - 1)];
}

INLINE enum wait wait_on(struct file *file) {
    return wait_on_mode(READ(inode_of(file), i_mode));
}

// The type of what `open` has reached. A FIFO or a terminal sleeps until its other end is there.
INLINE enum wait wait_of_open(struct task_struct *sleeper) {
    struct inode *reached = READ(READ(READ(sleeper, nameidata), path.dentry), d_inode);
    return wait_on_mode(READ(reached, i_mode));
}
