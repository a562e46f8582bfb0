// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// The sums, and the loader's orders.
#pragma once
#include "kernel.h"
#include "layout.h"

// Set by the loader.
const volatile u8 subjects = EVERYONE;
// Whether to sum the traffic of those who are no subjects, and all of the subjects' time.
const volatile u8 sees_neighbours = 0, sums_time = 0;
// With none, every disk is watched.
const volatile u32 watched_disk_count = 0;
const volatile u32 watched_disks[MAX_DISKS] = {};

// All of this tracer's maps have their memory from the start, since the scheduler's locks are held
// where they are filled.
#define TABLE(name, kind, entries, key_type, value_type)                                           \
    struct {                                                                                       \
        MAP_NUMBER(type, kind);                                                                    \
        MAP_NUMBER(max_entries, entries);                                                          \
        MAP_TYPE(key, key_type);                                                                   \
        MAP_TYPE(value, value_type);                                                               \
    } name SECTION(".maps")

TABLE(orders, MAP_ARRAY, 1, u32, struct orders);
TABLE(tallies, MAP_ARRAY, 1, u32, struct tallies);
TABLE(even_sums, MAP_HASH, MAX_SUMS, struct sum_key, struct sum);
TABLE(odd_sums, MAP_HASH, MAX_SUMS, struct sum_key, struct sum);

// The entries in each of those two.
u32 sum_counts[2];

// What a new entry of any map is made from.
static const u64 zeros[64];

INLINE void *only_entry(void *map) {
    u32 only = 0;
    return map_lookup(map, &only);
}

INLINE void *entry_of(void *map, const void *key) {
    void *entry = map_lookup(map, key);
    if (entry)
        return entry;
    map_update(map, key, zeros, UPDATE_IF_ABSENT);
    return map_lookup(map, key);
}

INLINE u32 generation(void) {
    struct orders *given = only_entry(&orders);
    return given ? given->generation : 0;
}

INLINE void count_as_lost(void) {
    struct tallies *shared = only_entry(&tallies);
    if (shared)
        __sync_fetch_and_add(&shared->lost, 1);
}

// The sum for `key` in this window. As the map fills, new keys give up their file, then their process,
// and at last their stack, so that there is always a sum to add to.
OUTLINE struct sum *sum_for(const struct sum_key *key) {
    struct orders *given = only_entry(&orders);
    u32 half = given ? given->window & 1 : 0;
    void *sums = half ? (void *)&odd_sums : (void *)&even_sums;
    struct sum *sum = map_lookup(sums, key);
    if (sum)
        return sum;
    struct sum_key wider = *key;
    u32 *count = half ? &sum_counts[1] : &sum_counts[0], taken = *count;
    if (taken > MAX_SUMS / 2 && wider.file)
        wider.file = THE_OTHERS;
    if (taken > MAX_SUMS * 3 / 4 && wider.process)
        wider.process = THE_OTHERS;
    if (taken > MAX_SUMS * 15 / 16 && wider.what == OF_WAITS)
        wider.place = 0;
    if (!map_update(sums, &wider, zeros, UPDATE_IF_ABSENT))
        __sync_fetch_and_add(count, 1);
    sum = map_lookup(sums, &wider);
    if (!sum)
        count_as_lost();
    return sum;
}

#define ADD(field, amount) __sync_fetch_and_add(&(field), amount)

APART int is_watched_disk(u32 disk) {
    for (u32 index = 0; index < MAX_DISKS && index < watched_disk_count; index++)
        if (watched_disks[index] == disk)
            return true;
    return !watched_disk_count;
}

// The disk under each filesystem that does not name one, as btrfs and overlayfs, from its requests.
TABLE(disks_under, MAP_LRU_HASH, 1024, u32, u32);

INLINE u32 disk_of(struct block_device *device) {
    return READ(READ(READ(device, bd_disk), part0), bd_dev);
}

// 0 if there is none, or it is not known yet.
OUTLINE u32 disk_under(struct super_block *filesystem) {
    u32 id = READ(filesystem, s_dev), *learnt = map_lookup(&disks_under, &id);
    return learnt ? *learnt : disk_of(READ(filesystem, s_bdev));
}

OUTLINE u32 disk_holding(struct inode *inode) {
    if ((READ(inode, i_mode) & S_IFMT) != S_IFBLK)
        return disk_under(READ(inode, i_sb));
    return disk_of(device_of_node(inode));
}
