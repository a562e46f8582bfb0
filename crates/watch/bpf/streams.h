// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// What a sleep on descriptors that are no files counts as. That comes from the loader, in `descriptor_waits`.
#pragma once
#include "state.h"

INLINE enum wait wait_on_mode(u64 mode) {
    u64 type = mode >> 12;
    OPAQUE(type);
    return descriptor_waits[type & (FILE_TYPES - 1)];
}

INLINE enum wait wait_on(struct file *file) {
    return wait_on_mode(READ(inode_of(file), i_mode));
}

OUTLINE enum wait wait_on_descriptor(struct task_struct *sleeper, u32 descriptor) {
    return wait_on(file_of(sleeper, descriptor));
}

struct search {
    struct task_struct *sleeper;
    u64 address;
    enum wait *found;
};

static long check_polled(u64 index, struct search *search) {
    struct { s32 descriptor; u16 events, returned; } polled;
    if (probe_read_user(&polled, sizeof polled, (void *)(search->address + index * sizeof polled)))
        return 1;
    if (!polled.returned)
        return 0;
    *search->found = wait_on_descriptor(search->sleeper, polled.descriptor);
    return 1;
}

static long check_selected(u64 descriptor, struct search *search) {
    u8 byte;
    if (probe_read_user(&byte, 1, (void *)(search->address + descriptor / 8)))
        return 1;
    if (!(byte >> (descriptor % 8) & 1))
        return 0;
    *search->found = wait_on_descriptor(search->sleeper, descriptor);
    return 1;
}

// Visits the node of a binary tree whose way from the root is spelt by the bits of `index + 1`.
static long check_epolled(u64 index, struct search *search) {
    struct rb_node *node = (void *)search->address;
    u64 way = index + 1;
    for (int depth = 0; depth < 3; depth++, way >>= 1)
        if (way > 1)
            node = (void *)read_word(way & 1 ? &node->rb_right : &node->rb_left);
    struct epitem *item = (void *)node - FIELD_OFFSET(struct epitem, rbn);
    enum wait wait = wait_on(READ(item, ffd.file));
    if (wait < *search->found || wait == SOCKET)
        *search->found = wait;
    return wait == SOCKET;
}

// What a poll, select or epoll call that did not time out was waiting for.
OUTLINE enum wait wait_of_poll(struct task_struct *sleeper, enum shape shape, struct arguments *arguments) {
    enum { MAX_DESCRIPTORS = 1024, MAX_EPOLLED = 15 };
    enum wait found = OTHER;
    struct search search = {sleeper, arguments->at[0], &found};
    if (shape == POLL) {
        loop(arguments->at[1] < MAX_DESCRIPTORS ? arguments->at[1] : MAX_DESCRIPTORS, check_polled, &search, 0);
    } else if (shape == SELECT) {
        // Not a loop: clang would enter one in its middle, and Linux 6.1 refuses that.
        u32 count = (u32)arguments->at[0] < MAX_DESCRIPTORS ? arguments->at[0] : MAX_DESCRIPTORS;
        search.address = arguments->at[1];
        loop(count, check_selected, &search, 0);
        search.address = arguments->at[2];
        if (found == OTHER)
            loop(count, check_selected, &search, 0);
    } else {
        struct eventpoll *set = READ(file_of(sleeper, arguments->at[0]), private_data);
        search.address = (u64)READ(set, rbr.rb_root.rb_node);
        loop(MAX_EPOLLED, check_epolled, &search, 0);
    }
    return found;
}
