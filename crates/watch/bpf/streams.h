// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// What a sleep on descriptors that are no files counts as. That comes from the loader, in `descriptor_waits`.
#pragma once
#include "state.h"

OUTLINE enum wait wait_on_descriptor(struct task_struct *sleeper, u32 descriptor) {
    return wait_on(file_of(sleeper, descriptor));
}

struct search {
    struct task_struct *sleeper;
    u64 address;
    enum wait *found;
    u32 count;
};

STEP(check_polled, struct search *search) {
    struct { s32 descriptor; u16 events, returned; } polled;
    if (*turn >= search->count || probe_read_user(&polled, sizeof polled, (void *)(search->address + *turn * sizeof polled)))
        return 1;
    if (!polled.returned)
        return 0;
    *search->found = wait_on_descriptor(search->sleeper, polled.descriptor);
    return 1;
}

STEP(check_selected, struct search *search) {
    u32 descriptor = *turn;
    u8 byte;
    if (descriptor >= search->count || probe_read_user(&byte, 1, (void *)(search->address + descriptor / 8)))
        return 1;
    if (!(byte >> (descriptor % 8) & 1))
        return 0;
    *search->found = wait_on_descriptor(search->sleeper, descriptor);
    return 1;
}

// Visits the node of a binary tree whose way from the root is spelt by the bits of `*turn + 1`.
STEP(check_epolled, struct search *search) {
    enum { MAX_EPOLLED = 15 };
    if (*turn >= MAX_EPOLLED)
        return 1;
    struct rb_node *node = (void *)search->address;
    u64 way = *turn + 1;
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
    enum { MAX_DESCRIPTORS = 1024 };
    enum wait found = OTHER;
    struct search search = {sleeper, arguments->at[0], &found};
    if (shape == POLL) {
        search.count = arguments->at[1] < MAX_DESCRIPTORS ? arguments->at[1] : MAX_DESCRIPTORS;
        REPEAT(check_polled, &search);
    } else if (shape == SELECT) {
        // Not a loop: clang would enter one in its middle, and Linux 6.1 refuses that.
        search.count = (u32)arguments->at[0] < MAX_DESCRIPTORS ? arguments->at[0] : MAX_DESCRIPTORS;
        search.address = arguments->at[1];
        REPEAT(check_selected, &search);
        search.address = arguments->at[2];
        if (found == OTHER)
            REPEAT(check_selected, &search);
    } else {
        struct eventpoll *set = READ(file_of(sleeper, arguments->at[0]), private_data);
        search.address = (u64)READ(set, rbr.rb_root.rb_node);
        REPEAT(check_epolled, &search);
    }
    return found;
}
