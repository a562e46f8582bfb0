// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Sums other processes' traffic, and everyone's latencies. The loader reads the sums as they grow.
#pragma once
#include "latency.h"
#include "owners.h"

#define SUMS(name, entries)                                                                        \
    struct {                                                                                       \
        MAP_NUMBER(type, MAP_HASH);                                                                \
        MAP_NUMBER(max_entries, entries);                                                          \
        MAP_TYPE(key, struct neighbour_key);                                                       \
        MAP_TYPE(value, struct neighbour);                                                         \
    } name SECTION(".maps")
SUMS(neighbours, 1024);
// By device alone: for those whom the first has no room for, and write-back of unknown origin.
SUMS(unnamed_neighbours, 256);

INLINE struct neighbour *sum_in(void *map, struct neighbour_key *key) {
    static const struct neighbour nothing;
    struct neighbour *sum = map_lookup(map, key);
    if (sum)
        return sum;
    map_update(map, key, &nothing, UPDATE_IF_ABSENT);
    return map_lookup(map, key);
}

// A majority vote by bytes, with a short memory. Returns whether `inode` leads it.
INLINE bool vote(struct neighbour *sum, struct inode *inode, u64 bytes) {
    enum { MAX_LEAD_BYTES = 16 << 20 };
    if (sum->leader == (u64)inode) {
        sum->lead_bytes += sum->lead_bytes < MAX_LEAD_BYTES ? bytes : 0;
    } else if (sum->lead_bytes >= bytes) {
        sum->lead_bytes -= bytes;
        return false;
    } else {
        sum->leader = (u64)inode;
        sum->lead_bytes = bytes - sum->lead_bytes;
    }
    return true;
}

// Adds `traffic` to the sum of `owner`, or without one to that of no process.
OUTLINE void add_to_neighbour(struct record *traffic, struct bio *bio, struct inode *inode, struct owner *owner) {
    enum { NAMING_INTERVAL_NS = 20 * 1000 * 1000 };
    struct control *shared = the_control();
    struct neighbour_key key = {bio->bi_bdev->bd_disk->part0->bd_dev, owner ? owner->process_id : 0};
    if (!shared || key.process_id == shared->loader_id)
        return;
    struct neighbour *sum = owner ? sum_in(&neighbours, &key) : NULL;
    if (sum) {
        sum->process = owner->process;
    } else {
        key.process_id = 0;
        if (!(sum = sum_in(&unnamed_neighbours, &key)))
            return;
    }
    bool is_write = traffic->bits & IS_WRITE;
    __sync_fetch_and_add(is_write ? &sum->writes : &sum->reads, 1);
    __sync_fetch_and_add(is_write ? &sum->write_bytes : &sum->read_bytes, traffic->len);
    if (!vote(sum, inode, traffic->len) || !inode || traffic->time_ns - sum->named_ns < NAMING_INTERVAL_NS)
        return;
    struct long_record *record = buffer(FOR_TRAFFIC);
    struct dentry *dentry = first_dentry(inode);
    if (!record || !dentry)
        return;
    sum->named_ns = traffic->time_ns;
    record->head = (struct record){NEIGHBOUR_FILE, .task = READ(READ(inode, i_sb), s_dev), .file = key.device,
                                   .flags = key.process_id};
    append_path(record, dentry, NULL);
    send_with_text(record, record->WALK_END);
}

OUTLINE void add_to_submitter(struct record *traffic, struct bio *bio, struct inode *inode) {
    struct owner submitter = {.process_id = current_task()->tgid};
    identify(&submitter.process, current_task());
    add_to_neighbour(traffic, bio, inode, &submitter);
}

struct {
    MAP_NUMBER(type, MAP_PERCPU_HASH);
    MAP_NUMBER(max_entries, 4096);
    MAP_TYPE(key, struct latency_key);
    MAP_TYPE(value, u64);
} latencies SECTION(".maps");

SECTION("tp_btf/block_rq_complete")
int block_rq_complete(u64 *context) {
    struct latency_key key;
    if (!find_latency(&key, context))
        return 0;
    u64 *count = map_lookup(&latencies, &key), one = 1;
    if (count)
        ++*count;
    else
        map_update(&latencies, &key, &one, 0);
    return 0;
}
