// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Sums each request that reaches a device, by its owner and its file, and each device's latencies.
#pragma once
#include "../latency.h"
#include "../targets.h"
#include "owners.h"

// A request, as it is worked out.
struct request_facts {
    struct sum_key key;
    struct target target;
    struct named_file *entry;
    u64 bytes;
    bool has_offset;
};

// Where a call's first read lies after the file's last one. Threads that each scan a part of one file
// go on from their own last read instead.
INLINE enum read_order order_of(struct named_file *entry, struct thread *thread, u64 offset, u64 bytes) {
    if (offset == entry->read_end || (thread->requested_file == entry->id && offset == thread->read_end))
        return FORWARD;
    if (offset + bytes == entry->read_start)
        return BACKWARD;
    return !offset ? UNORDERED : offset - entry->read_start == entry->stride ? STRIDED : SCATTERED;
}

// A read that brings in much more than was asked for, or what lies further on, is read-ahead at work, and
// has no order. A fault reads around its page wherever it falls.
OUTLINE void order_read(struct request_facts *request, struct thread *thread) {
    enum { SMALL_READ_AHEAD_BYTES = 64 << 10 };
    struct call *call = &thread->call_of_request;
    struct named_file *entry = request->entry;
    u64 offset = request->target.offset, page_bytes = 1 << page_shift;
    if (!entry || !request->has_offset) {
        thread->order = UNORDERED;
        return;
    }
    if (thread->requesting_call != call->token || thread->requested_file != entry->id) {
        thread->order = order_of(entry, thread, offset, request->bytes);
        thread->fetched_bytes = 0;
        entry->stride = offset - entry->read_start;
        entry->read_start = offset;
    }
    thread->fetched_bytes += request->bytes;
    u64 spare_bytes = thread->order == SCATTERED ? SMALL_READ_AHEAD_BYTES : 2 * page_bytes;
    bool is_ahead = call->len && offset >= call->offset + call->len;
    bool is_around = call->doing == FAULTING && thread->order == SCATTERED;
    if (is_ahead || (thread->fetched_bytes > (call->len ?: page_bytes) + spare_bytes && !is_around))
        thread->order = UNORDERED;
}

INLINE void give_to(struct request_facts *request, struct owner *owner) {
    request->key.process = owner->process;
    request->key.bits |= owner->is_subject ? OF_SUBJECT : 0;
}

// The inode that a request is for, if its pages or its transfer tell.
INLINE struct inode *inode_in(struct target *target) {
    return target->request ? inode_of(READ(target->request, ki_filp)) : target->inode;
}

// The file that a task has open for the inode under a request.
OUTLINE struct file *open_file_for(struct request_facts *request, struct thread *thread) {
    struct file *called = thread->call_of_request.file;
    struct inode *inode = inode_in(&request->target), *opened = inode_of(called);
    if (!inode)
        return is_stored(opened) && (READ(opened, i_mode) & S_IFMT) != S_IFDIR ? called : NULL;
    if (opened == inode || inode_under(called) == inode)
        return called;
    struct file *program = READ(READ((struct task_struct *)thread->task, mm), exe_file);
    if (inode_of(program) == inode)
        return program;
    // overlayfs opens a file of its own for a transfer, on a mount that is attached nowhere.
    struct file *transferred = READ(request->target.request, ki_filp);
    struct mount *mount = (void *)READ(transferred, f_path.mnt) - FIELD_OFFSET(struct mount, mnt);
    return READ(mount, mnt_parent) != mount ? transferred : NULL;
}

INLINE void learn_disk(struct inode *inode, u32 disk) {
    struct super_block *filesystem = READ(inode, i_sb);
    u32 id = READ(filesystem, s_dev), *learnt;
    if (!inode || READ(filesystem, s_bdev) || (READ(inode, i_mode) & S_IFMT) == S_IFBLK)
        return;
    // Of several disks under one filesystem, a watched one is remembered.
    learnt = map_lookup(&disks_under, &id);
    if (!learnt || *learnt != disk)
        map_update(&disks_under, &id, &disk, 0);
}

// For a request that a task submits for itself. Returns whether to sum it.
OUTLINE bool describe_submitted(struct request_facts *request, struct thread *thread) {
    struct task_struct *task = current_task();
    struct call *call = &thread->call_of_request;
    struct sum_key *key = &request->key;
    struct target *target = &request->target;
    read_call(task, call);
    struct inode *inode = inode_in(target);
    struct file *file = key->bits & FOR_METADATA ? NULL : open_file_for(request, thread);
    if (watched_disk_count)
        learn_disk(inode_of(file), key->place);
    struct owner owner;
    own(&owner, thread);
    // A flush of a whole filesystem submits everybody's data.
    bool is_write_back = key->bits & GOES_OUT && target->inode && !(key->bits & FOR_METADATA);
    struct file_owners *owners = is_write_back && !(task->flags & PF_KTHREAD) ? owners_of(inode) : NULL;
    if (owners && (owners->writer.process || owners->writer_mark))
        owner = owners->writer;
    else if (is_write_back && !file && call->shape != MSYNC && !(task->flags & PF_KTHREAD))
        owner = (struct owner){.is_subject = subjects == EVERYONE};
    give_to(request, &owner);
    if (!owner.is_subject && !sees_neighbours)
        return false;
    key->number = call->number;
    key->doing = call->doing;
    // What has neither a file's pages nor a file in its call is the filesystem's own, or swap.
    if (!inode && !file && !(call->bits & ASYNCHRONOUSLY))
        key->bits |= FOR_METADATA;
    if (key->bits & FOR_METADATA)
        return true;
    if (file && owner.view == view_of(task))
        request->entry = name_file(inode_of(file), owner.view, file, thread->task);
    else if (inode)
        request->entry = name_file(inode, owner.view, NULL, 0);
    key->file = inode || file ? id_of(request->entry) : 0;
    bool is_direct = target->request || (!inode && call->bits & (DIRECTLY | ASYNCHRONOUSLY));
    key->bits |= (call->bits & (ASYNCHRONOUSLY | BY_APPEND)) | (is_direct ? DIRECTLY : 0);
    // A read of another file than the call's comes from a fault on the call's buffer.
    if (call->shape == READ_WRITE && file != call->file)
        key->doing = FAULTING;
    else if (call->shape == COPY && !(key->bits & GOES_OUT) && file != call->file)
        key->doing = READING;
    if (is_direct) {
        // The later requests of one transfer go on from the first.
        bool is_later = thread->requesting_call == call->token && !(call->bits & ASYNCHRONOUSLY);
        target->offset = is_later ? thread->read_end : target->request ? READ(target->request, ki_pos) : call->offset;
        request->has_offset = target->request || call->shape == READ_WRITE;
    }
    if (key->bits & GOES_OUT) {
        thread->order = UNORDERED;
    } else {
        order_read(request, thread);
        key->bits |= call->doing == FAULTING && thread->stored_file == key->file ? BY_STORE : 0;
        thread->stored_file = thread->requesting_call == call->token ? thread->stored_file : 0;
    }
    key->order = thread->order;
    thread->requesting_call = call->token;
    thread->requested_inode = inode;
    thread->requested_file = key->file;
    thread->read_end = target->offset + request->bytes;
    thread->request_bits = key->bits;
    thread->request_doing = key->doing;
    thread->faults = faults_of(task);
    thread->has_submitted = true;
    return true;
}

// For a request that a kernel thread submits. Returns whether to sum it.
OUTLINE bool describe_background(struct request_facts *request, struct bio *bio) {
    struct sum_key *key = &request->key;
    struct target *target = &request->target;
    struct inode *inode = key->bits & FOR_METADATA ? NULL : inode_in(target);
    struct file_owners *owners = inode ? owners_of(inode) : NULL;
    struct owner owner = {.is_subject = subjects == EVERYONE};
    key->number = IN_BACKGROUND;
    if (key->bits & GOES_OUT && target->inode) {
        if (owners && (owners->writer.process || owners->writer_mark))
            owner = owners->writer;
    } else if (starts_with(work_queue_of(current_task()), "kthrotld", 8)) {
        u64 cgroup = io_cgroup_of_bio(bio);
        struct cgroup_owner *held = map_lookup(&cgroup_owners, &cgroup);
        if (owners && owners->sleeper.process)
            owner = owners->sleeper;
        else if (held)
            owner = held->sleeper;
        if (!inode && held && !(key->bits & FOR_METADATA))
            key->file = held->file;
        key->bits |= target->inode || key->bits & FOR_METADATA ? 0 : DIRECTLY;
        if (held && target->request && READ(target->request, ki_complete)) {
            held->held_inode = inode;
            held->held_file = owner.is_subject ? id_of(name_file(inode, owner.view, NULL, 0)) : 0;
            held->held_doing = key->bits & GOES_OUT ? WRITING : READING;
        }
    } else if (!inode && !(key->bits & FOR_METADATA)) {
        // A stacked driver's worker passes on what was counted above it.
        return false;
    }
    give_to(request, &owner);
    if (!owner.is_subject && !sees_neighbours)
        return false;
    if (inode) {
        request->entry = name_file(inode, owner.view, NULL, 0);
        key->file = id_of(request->entry);
    }
    return true;
}

// The process whose write each disk was last given, or 0 after a read.
TABLE(last_writers, MAP_LRU_HASH, 256, u32, u32);

OUTLINE void sum_request(struct request_facts *request) {
    struct sum *sum = sum_for(&request->key);
    if (!sum)
        return;
    ADD(sum->count, 1);
    ADD(sum->amount, request->bytes);
    struct named_file *entry = request->entry;
    if (!entry)
        return;
    bool is_write = request->key.bits & GOES_OUT;
    u32 disk = request->key.place, writer = is_write ? request->key.process : 0;
    u32 *last = entry_of(&last_writers, &disk);
    if (last && *last != writer) {
        if (!is_write && *last == request->key.process)
            ADD(sum->calls, 1);
        *last = writer;
    }
    if (!request->has_offset)
        return;
    u64 start = request->target.offset, end = start + request->bytes;
    if (!is_write) {
        if (start == entry->read_end)
            ADD(sum->bytes, request->bytes);
        entry->read_end = end;
        return;
    }
    s64 overlap = (end < entry->write_end ? end : entry->write_end) - (start > entry->write_start ? start : entry->write_start);
    u32 page = (start >> page_shift) + 1, slot = mix(0, page);
    OPAQUE(slot);
    u32 *remembered = &entry->written_pages[slot & (REMEMBERED_WRITES - 1)];
    // Only whole pages are remembered, since direct writes may share one without overlapping.
    bool is_whole_page = !(start & ((1 << page_shift) - 1)) && request->bytes >> page_shift;
    if (overlap <= 0 && is_whole_page && *remembered == page)
        overlap = 1 << page_shift;
    if (is_whole_page)
        *remembered = page;
    if (overlap > 0)
        ADD(sum->bytes, overlap);
    entry->write_start = start;
    entry->write_end = end;
}

SECTION("tp_btf/block_bio_queue")
int block_bio_queue(u64 *context) {
    struct bio *bio = (void *)context[0];
    struct task_struct *task = current_task();
    u32 operation = bio->bi_opf & REQ_OP_MASK, disk = bio->bi_bdev->bd_disk->part0->bd_dev;
    bool is_write = operation == REQ_OP_WRITE || operation == REQ_OP_ZONE_APPEND;
    if (!bio->bi_iter.bi_size || (!is_write && operation != REQ_OP_READ) || is_passed_on(task, bio))
        return 0;
    if (watched_disk_count && !is_watched_disk(disk)) {
        struct thread *thread = known_thread(task);
        if (thread)
            thread->disk = disk;
        return 0;
    }
    struct request_facts request = {{OF_TRAFFIC, is_write ? GOES_OUT : 0, .place = disk}, .bytes = bio->bi_iter.bi_size};
    find_target(&request.target, bio);
    request.has_offset = request.target.inode;
    // The cache of a device with a filesystem on it holds metadata, and a file's counts hold its data once.
    if (bio->bi_opf & REQ_META || (request.target.type == S_IFBLK && READ(READ(bio, bi_bdev), bd_holder)) ||
        (is_write && is_mirror_copy(bio, &request.target)))
        request.key.bits |= FOR_METADATA;
    else if (watched_disk_count)
        learn_disk(request.target.inode, disk);
    // A loop device is a user of the disk beneath it.
    bool is_kernel = task->flags & PF_KTHREAD && !is_loop_worker(task);
    struct thread *thread = is_kernel ? NULL : thread_of(task);
    if (thread)
        thread->disk = disk;
    if (thread ? describe_submitted(&request, thread) : is_kernel && describe_background(&request, bio))
        sum_request(&request);
    return 0;
}

SECTION("tp_btf/block_rq_complete")
int block_rq_complete(u64 *context) {
    struct latency_key latency;
    if (!find_latency(&latency, context))
        return 0;
    struct sum_key key = {OF_LATENCY, latency.is_write ? GOES_OUT : 0, .number = latency.bucket, .place = latency.device};
    struct sum *sum = !watched_disk_count || is_watched_disk(key.place) ? sum_for(&key) : NULL;
    if (sum)
        ADD(sum->count, 1);
    return 0;
}
