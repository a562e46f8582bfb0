// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Ties each request that reaches a device to its file, and to the call or fault that caused it.
#pragma once
#include "async.h"
#include "copy_up.h"
#include "stacks.h"

INLINE struct block_device *device_of(struct inode *inode) {
    struct super_block *filesystem = READ(inode, i_sb);
    return READ(filesystem, s_bdev);
}

// The request behind a direct bio of ext4, XFS and other users of iomap. Nothing says what a bio's
// private pointer is, so it counts only if following it leads back to the bio's own device.
INLINE struct kiocb *direct_request_of(struct bio *bio) {
    struct iomap_dio *transfer = READ(bio, bi_private);
    if (!transfer || !HAS_FIELD(transfer->iocb))
        return NULL;
    struct kiocb *request = READ(transfer, iocb);
    return request && device_of(inode_of(READ(request, ki_filp))) == READ(bio, bi_bdev) ? request : NULL;
}

// The file that a task's current call or request is about, for direct I/O that names no file itself.
OUTLINE struct file *file_in_use(struct task *task) {
    struct task_struct *current = current_task();
    struct io_kiocb *request = current_uring_request(current, task);
    if (request && HAS_FIELD(request->file))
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
    struct known_file *entry = type == S_IFREG || type == S_IFBLK ? introduce_owner(task, inode) : NULL;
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
}

// Whether a page is part of a folio larger than the window that a fault maps.
INLINE bool is_in_huge_folio(struct page *page) {
    enum { FAULT_AROUND_BYTES = 64 << 10 };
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
    } else if (describes_waits && syscall_number(task_registers(current)) != NO_SYSCALL && !is_32_bit(task_registers(current))) {
        // A call that reads a file which it was not given has touched a mapping of it.
        traffic->task = current->pid;
        traffic->bits |= BY_KERNEL_FAULT;
    }
}

// Returns whether the bio is the program's.
INLINE bool describe(struct record *traffic, struct task *task, struct bio *bio) {
    struct kiocb *request = direct_request_of(bio);
    struct bio_vec *piece = (void *)READ(bio, bi_io_vec) + bio->bi_iter.bi_idx * TYPE_SIZE(struct bio_vec);
    struct page *page = READ(piece, bv_page);
    struct folio *folio = folio_of(page);
    struct address_space *mapping = READ(folio, mapping);
    // The low bits mark anonymous memory.
    struct inode *inode = request || (u64)mapping & 3 ? NULL : READ(mapping, host);
    u32 type = READ(inode, i_mode) & S_IFMT;
    bool is_on_device = device_of(inode) == READ(bio, bi_bdev) || READ(READ(inode, i_sb), s_magic) == BTRFS_MAGIC;
    if (type != S_IFBLK && (type != S_IFREG || !is_on_device)) {
        if (task) {
            describe_uncached(traffic, task, request);
            traffic->task = task->is_in_call && !task->uring_request ? current_task()->pid : 0;
        }
        return task;
    }
    bool is_write = traffic->bits & IS_WRITE;
    bool is_fetch = task && !is_write && type == S_IFREG;
    u32 copied = is_fetch ? note_copy_source(task) : 0;
    if (copied) {
        traffic->file = copied;
        traffic->task = current_task()->pid;
        return true;
    }
    struct known_file *entry = is_fetch ? introduce_owner(task, inode) : known(inode);
    if (!entry) {
        // The cache of a device that the program has not opened holds its filesystem's blocks.
        traffic->bits |= IS_METADATA;
        return task && type == S_IFBLK;
    }
    u64 pages_in = ((u64)page - (u64)folio) / TYPE_SIZE(struct page);
    traffic->file = entry->id;
    traffic->offset = ((READ(folio, index) + pages_in) << page_shift) + READ(piece, bv_offset) + bytes_done(bio);
    traffic->bits |= HAS_OFFSET;
    if (!task)
        return is_write && entry->is_written;
    if (!is_write)
        describe_fetch(traffic, task, bio, entry);
    else if (task->is_in_call && !task->uring_request)
        traffic->task = current_task()->pid;
    return true;
}

SECTION("tp_btf/block_bio_queue")
int block_bio_queue(u64 *context) {
    struct bio *bio = (void *)context[0];
    struct task_struct *current = current_task();
    u32 operation = bio->bi_opf & REQ_OP_MASK;
    bool is_write = operation == REQ_OP_WRITE || operation == REQ_OP_ZONE_APPEND;
    // With a bio list, a stacked driver is passing on a bio that was already counted.
    if (!bio->bi_iter.bi_size || (!is_write && operation != REQ_OP_READ) || READ(current, bio_list))
        return 0;
    struct task *task = followed(current);
    if (!task && (!is_write || bio->bi_opf & REQ_META))
        return 0;
    struct record traffic = {TRAFFIC, is_write, .time_ns = now_ns(), .len = bio->bi_iter.bi_size};
    if (bio->bi_opf & REQ_META)
        traffic.bits |= IS_METADATA;
    else if (!describe(&traffic, task, bio))
        return 0;
    if (task && traffic.task && !(traffic.bits & (IS_WRITE | IS_DIRECT | IS_METADATA)))
        traffic.extra = stack_of_read(context, task);
    if (task && traffic.file) {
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
    if (!task)
        return 0;
    // A store to a private mapping reads the page too, but the program needs that read.
    if (task->is_fault_a_store && task->fault_mapping == mapping && is_in_fault(current, task))
        task->work.bits |= IS_WRITE;
    if (task->dirtied_mapping == mapping && task->dirtied_epoch == descriptor_epoch && task->is_in_call)
        return 0;
    struct inode *inode = READ(mapping, host);
    bool is_regular = (READ(inode, i_mode) & S_IFMT) == S_IFREG;
    struct known_file *entry = is_regular && !note_copy_target(task, inode) ? introduce_owner(task, inode) : NULL;
    if (!entry)
        return 0;
    entry->is_written = true;
    task->dirtied_mapping = mapping;
    task->dirtied_epoch = descriptor_epoch;
    return 0;
}
