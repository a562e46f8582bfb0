// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Ties each request that reaches a device to its file, and to the call or fault that caused it.
#pragma once
#include "neighbours.h"
#include "stacks.h"
#include "targets.h"

// The file that a task's current call or request is about, for direct I/O that names no file itself.
OUTLINE struct file *file_in_use(struct task *task) {
    struct task_struct *current = current_task();
    struct io_kiocb *request = current_uring_request(current, task);
    if (request && HAS_URING)
        return READ(request, file);
    void *registers = task_registers(current);
    const volatile struct syscall *call = syscall_at(syscall_number(registers));
    struct arguments arguments;
    struct aio_request first;
    load_arguments(registers, &arguments);
    if (call && call->shape == AIO_SUBMIT && read_aio_request(arguments.at[2], 0, &first))
        return file_of(current, first.descriptor);
    return call && call->shape == READ_WRITE ? file_of(current, arguments.at[0]) : NULL;
}

// For a bio whose pages are not a file's own: direct I/O, or a compressed extent.
OUTLINE void describe_uncached(struct record *traffic, struct task *task, struct kiocb *request) {
    struct file *file = request ? READ(request, ki_filp) : file_in_use(task);
    struct inode *inode = inode_of(file);
    u32 type = READ(inode, i_mode) & S_IFMT;
    struct known_file *entry = type == S_IFREG || type == S_IFBLK ? introduce_owner(task, inode, FOR_TRAFFIC) : NULL;
    if (!entry && type == S_IFBLK)
        entry = introduce(inode, file, FOR_TRAFFIC);
    traffic->file = entry ? entry->id : 0;
    if (!entry) {
        traffic->bits |= IS_METADATA;
        return;
    }
    if (!request && !(READ(file, f_flags) & o_direct))
        return;
    if (request && request != task->direct_request)
        task->direct_offset = READ(request, ki_pos);
    task->direct_request = request;
    bool is_placed = request || (task->is_in_call && task->work.file && !task->uring_request);
    traffic->bits |= IS_DIRECT | (is_placed ? HAS_OFFSET : 0);
    traffic->offset = task->direct_offset;
    task->direct_offset += traffic->len;
    // A throttle may hold back the rest of the transfer.
    struct owner *owner = sees_everything && request ? owner_of(DIRECT_TRANSFER, request, NULL) : NULL;
    if (owner)
        owner->offset = task->direct_offset;
}

// Whether a page is part of a folio larger than the window that a fault maps.
INLINE bool is_in_huge_folio(struct page *page) {
    void *folio = folio_of(page);
    return folio_of(folio + (FAULT_AROUND_BYTES >> page_shift) * TYPE_SIZE(struct page)) == folio;
}

// For a read into the cache by a followed task.
OUTLINE void describe_fetch(struct record *traffic, struct task *task, struct bio *bio, struct known_file *entry) {
    struct task_struct *current = current_task();
    struct io_kiocb *request = current_uring_request(current, task);
    u64 address = (u64)request;
    entry->is_fetched = true;
    if (request) {
        // Requests end in any order, so only the reads of a write, which no call asked for, get a caller.
        struct record *submitted = map_lookup(&uring_requests, &address);
        traffic->task = submitted && submitted->bits & IS_WRITE ? submitted->task : 0;
    } else if (is_in_fault(current, task)) {
        task->work.file = entry->id;
        extend_fault(task, traffic->time_ns);
        traffic->task = current->pid;
        // One fault maps such a folio whole, so its use cannot be seen.
        struct bio_vec *first = READ(bio, bi_io_vec);
        struct bio_vec *last = (void *)first + (READ(bio, bi_vcnt) - 1) * TYPE_SIZE(struct bio_vec);
        if (is_in_huge_folio(READ(first, bv_page)) || is_in_huge_folio(READ(last, bv_page)))
            send_mapped(entry, traffic->offset, traffic->len);
    } else if (task->is_in_call && (entry->id == task->work.file || entry->id == task->source_id)) {
        traffic->task = current->pid;
    } else if (sees_everything && syscall_number(task_registers(current)) != NO_SYSCALL && !is_32_bit(task_registers(current))) {
        // A call that reads a file which it was not given has touched a mapping of it.
        traffic->task = current->pid;
        traffic->bits |= BY_KERNEL_FAULT;
    }
}

INLINE void place(struct record *traffic, u32 file, u64 offset) {
    traffic->file = file;
    traffic->offset = offset;
    traffic->bits |= HAS_OFFSET;
}

// For a bio that a followed task submits. Returns whether it is the program's.
INLINE bool describe_own(struct record *traffic, struct task *task, struct bio *bio, struct target *target) {
    if (!target->inode && traffic->bits & IS_WRITE && is_member(READ(bio, bi_bdev))) {
        // The bitmap or the superblock of an array.
        traffic->bits |= IS_METADATA;
        return true;
    }
    if (!target->inode) {
        describe_uncached(traffic, task, target->request);
        traffic->task = task->is_in_call && !task->uring_request ? current_task()->pid : 0;
        return true;
    }
    bool is_write = traffic->bits & IS_WRITE, is_fetch = !is_write && target->type == S_IFREG;
    u32 copied = is_fetch ? note_copy_source(task, FOR_TRAFFIC) : 0;
    if (copied) {
        traffic->file = copied;
        traffic->task = current_task()->pid;
        return true;
    }
    if (!is_write && !traces_file_faults && traces_calls)
        find_fault_by_request(task, target->inode, target->offset, traffic->len);
    struct known_file *entry = is_fetch ? introduce_owner(task, target->inode, FOR_TRAFFIC) : known(target->inode);
    if (!entry) {
        // The cache of a device that the program has not opened holds its filesystem's blocks.
        traffic->bits |= IS_METADATA;
        return target->type == S_IFBLK;
    }
    place(traffic, entry->id, target->offset);
    if (!is_write)
        describe_fetch(traffic, task, bio, entry);
    else if (task->is_in_call && !task->uring_request)
        traffic->task = current_task()->pid;
    return true;
}

// For a bio that a throttle held back. Returns its owner, and fills `traffic` in if that is followed.
OUTLINE struct owner *describe_held(struct record *traffic, struct target *target) {
    struct kiocb *request = target->request;
    struct inode *inode = request ? inode_of(READ(request, ki_filp)) : target->inode;
    struct owner *owner = request ? owner_of(DIRECT_TRANSFER, request, NULL)
                                  : owner_of(NEW_FOLIO, target->folio, inode) ?: owner_of(LAST_READER, inode, inode);
    if (!owner || !owner->is_followed)
        return owner;
    struct known_file *entry = owner->file && request ? NULL : known(inode);
    if (!entry && request && !owner->file)
        entry = introduce(inode, NULL, FOR_TRAFFIC);
    place(traffic, entry ? entry->id : owner->file, request ? owner->offset : target->offset);
    traffic->task = owner->caller;
    traffic->bits |= (request ? IS_DIRECT : 0) | (traffic->file ? 0 : IS_METADATA);
    owner->offset += traffic->len;
    if (entry && !request)
        entry->is_fetched = true;
    return owner;
}

// For a held bio of direct I/O with no owner. Returns whether it is the program's.
INLINE bool describe_by_cgroup(struct record *traffic, struct bio *bio, struct kiocb *request) {
    u64 cgroup = io_cgroup_of_bio(bio);
    struct direct_sleepers *sleepers = map_lookup(&direct_sleepers, &cgroup);
    struct known_file *entry = request ? known(inode_of(READ(request, ki_filp))) : NULL;
    if (!sleepers || (!entry && sleepers->count <= 0))
        return false;
    traffic->file = entry ? entry->id : sleepers->file;
    traffic->task = sleepers->caller;
    traffic->bits |= IS_DIRECT;
    return true;
}

// For any other bio. Returns whether it is the program's after all, or else adds it to its neighbour's.
OUTLINE bool describe_other(struct record *traffic, struct bio *bio, struct target *target) {
    struct task_struct *current = current_task();
    bool is_write_back = traffic->bits & IS_WRITE && target->inode;
    struct known_file *entry = is_write_back ? known(target->inode) : NULL;
    char *queue = work_queue_of(current);
    // A loop device passes on the pages of the files on it, and is then a user of the disk beneath.
    bool is_loop = starts_with(queue, "loop", 4);
    bool is_held = starts_with(queue, "kthrotld", 8);
    if (is_held && !has_seen_throttle)
        has_seen_throttle = true;
    if (entry && entry->is_written && !is_loop) {
        u32 *flusher = is_held ? map_lookup(&flushers, &entry->id) : NULL;
        place(traffic, entry->id, target->offset);
        traffic->task = flusher ? *flusher : 0;
        return true;
    }
    if (!sees_everything)
        return false;
    bool is_kernel = current->flags & PF_KTHREAD && !is_loop;
    struct inode *inode = target->request ? inode_of(READ(target->request, ki_filp)) : target->inode;
    struct owner *owner = NULL;
    if (is_write_back && !is_loop) {
        owner = owner_of(LAST_DIRTIER, inode, inode);
        // The cache of a device with a filesystem on it holds metadata.
        bool is_metadata = target->type == S_IFBLK && READ(READ(bio, bi_bdev), bd_holder);
        if (is_metadata || (owner ? owner->is_followed : entry || followed(current)))
            return false;
    } else if (is_held) {
        owner = inode ? describe_held(traffic, target) : NULL;
        if (owner ? owner->is_followed : !target->inode && describe_by_cgroup(traffic, bio, target->request))
            return true;
        // Nothing shows that it is not the program's.
        if (!owner)
            return false;
    } else if (followed(current) || (is_kernel && (target->type == S_IFBLK || !inode || queue))) {
        // Journals, swap, and what stacked drivers pass on.
        return false;
    }
    if ((READ(inode, i_mode) & S_IFMT) != S_IFREG)
        inode = NULL;
    if (owner || (is_kernel && is_write_back))
        add_to_neighbour(traffic, bio, inode, owner);
    else
        add_to_submitter(traffic, bio, inode);
    return false;
}

SECTION("tp_btf/block_bio_queue")
int block_bio_queue(u64 *context) {
    struct bio *bio = (void *)context[0];
    struct task_struct *current = current_task();
    u32 operation = bio->bi_opf & REQ_OP_MASK;
    bool is_write = operation == REQ_OP_WRITE || operation == REQ_OP_ZONE_APPEND;
    if (!bio->bi_iter.bi_size || (!is_write && operation != REQ_OP_READ) || is_passed_on(current, bio))
        return 0;
    struct task *task = followed(current);
    if (!task && ((!is_write && !sees_everything) || bio->bi_opf & REQ_META))
        return 0;
    struct record traffic = {TRAFFIC, is_write, .time_ns = now_ns(), .len = bio->bi_iter.bi_size};
    if (bio->bi_opf & REQ_META) {
        traffic.bits |= IS_METADATA;
        send(&traffic);
        return 0;
    }
    struct target target;
    find_target(&target, bio);
    if (is_write && is_mirror_copy(bio, &target)) {
        // A file's counts hold its data once. The other copies are the filesystem's own writes.
        if (task || describe_other(&traffic, bio, &target)) {
            traffic.bits = IS_WRITE | IS_METADATA;
            traffic.file = traffic.task = 0;
            send(&traffic);
        }
        return 0;
    }
    if (task)
        end_bursts(task);
    if (!task || !describe_own(&traffic, task, bio, &target)) {
        if (describe_other(&traffic, bio, &target))
            send(&traffic);
        return 0;
    }
    if (traffic.task && !(traffic.bits & (IS_WRITE | IS_DIRECT | IS_METADATA)))
        traffic.extra = stack_of_read(context, task);
    if (traffic.file) {
        task->requested_file = traffic.file;
        task->requesting_call = call_token(current, task);
    }
    send(&traffic);
    return 0;
}

SECTION("tp_btf/writeback_dirty_folio")
int writeback_dirty_folio(u64 *context) {
    struct address_space *mapping = (void *)read_word(&context[1]);
    struct task_struct *current = current_task();
    struct task *task = followed(current);
    if (!task) {
        if (sees_everything)
            note_dirtier(READ(mapping, host));
        return 0;
    }
    // A store to a private mapping reads the page too, but the program needs that read.
    if (task->is_fault_a_store && task->fault_mapping == mapping && is_in_fault(current, task))
        task->work.bits |= IS_WRITE;
    if (task->dirtied_mapping == mapping && task->dirtied_epoch == descriptor_epoch && task->is_in_call)
        return 0;
    struct inode *inode = READ(mapping, host);
    bool is_regular = (READ(inode, i_mode) & S_IFMT) == S_IFREG;
    struct known_file *entry = is_regular && !note_copy_target(task, inode) ? introduce_owner(task, inode, FOR_DIRTYING) : NULL;
    if (!entry)
        return 0;
    entry->is_written = true;
    task->dirtied_mapping = mapping;
    task->dirtied_epoch = descriptor_epoch;
    return 0;
}
