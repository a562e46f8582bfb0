// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Linux AIO and io_uring.
#pragma once
#include "files.h"
#include "uring.h"

enum { RWF_DSYNC = 2, RWF_SYNC = 4 };

INLINE u8 sync_bits(u64 rwf_flags) {
    return (rwf_flags & RWF_DSYNC ? SYNCS_DATA : 0) | (rwf_flags & RWF_SYNC ? SYNCS_ALL : 0);
}

// An AIO context or a ring. A task that sleeps on one with no file's request in it is merely idle.
struct queue {
    s64 in_flight;
    // When it last ceased to be empty.
    u64 busy_since_ns;
    // Those of its latest request.
    u32 file;
    u8 doing;
};

struct {
    MAP_NUMBER(type, MAP_LRU_HASH);
    MAP_NUMBER(max_entries, 1 << 12);
    MAP_TYPE(key, u64);
    MAP_TYPE(value, struct queue);
} queues SECTION(".maps");

// An AIO context is known by an address in its process, which is that of a page.
INLINE u64 aio_queue_key(struct task_struct *member, u64 context) {
    return context >> 12 ^ (u64)member->tgid << 40;
}

OUTLINE struct queue *add_in_flight(u64 key, s64 requests) {
    struct queue *queue = map_lookup(&queues, &key), empty = {};
    if (!queue && requests > 0) {
        map_update(&queues, &key, &empty, UPDATE_IF_ABSENT);
        queue = map_lookup(&queues, &key);
    }
    if (!queue)
        return NULL;
    s64 before = __sync_fetch_and_add(&queue->in_flight, requests);
    if (before <= 0 && requests > 0)
        queue->busy_since_ns = now_ns();
    // Requests from before the watch end too.
    if (before + requests < 0)
        queue->in_flight = 0;
    return queue;
}

INLINE enum doing doing_of(u8 call_bits) {
    return call_bits & IS_FLUSH ? FLUSHING : call_bits & IS_WRITE ? WRITING : READING;
}

struct aio_request {
    u64 data;
    u32 key, rwf_flags;
    u16 opcode, priority;
    u32 descriptor;
    u64 buffer, len;
    s64 offset;
};
enum { AIO_READ, AIO_WRITE, AIO_FSYNC, AIO_FDATASYNC, AIO_READV = 7, AIO_WRITEV };

struct vector_sum {
    u64 address;
    struct record *record;
};

// The record's `result` holds the number of vectors.
STEP(add_vector, struct vector_sum *sum) {
    u64 len;
    if (*turn >= sum->record->result)
        return 1;
    probe_read_user(&len, sizeof len, (void *)(sum->address + 16 * *turn + 8));
    sum->record->len += len;
    return 0;
}

INLINE bool read_aio_request(u64 list, u64 index, struct aio_request *request) {
    void *address;
    return !probe_read_user(&address, sizeof address, (void *)(list + 8 * index)) &&
           !probe_read_user(request, sizeof *request, address);
}

struct aio_batch {
    struct task *task;
    u64 list;
    u32 count;
};

// Programs may collect results without a call, so a request is sent as it is accepted, with the
// length that it asked for. The first of a batch carries the time of the whole call.
STEP(send_aio_request, struct aio_batch *batch) {
    struct aio_request request;
    u32 index = *turn;
    if (index >= batch->count || !read_aio_request(batch->list, index, &request))
        return 1;
    u16 opcode = request.opcode;
    bool is_write = opcode == AIO_WRITE || opcode == AIO_WRITEV;
    bool is_flush = opcode == AIO_FSYNC || opcode == AIO_FDATASYNC;
    struct resolved *resolved = resolve(current_task(), batch->task, request.descriptor, is_write, FOR_RETURNS);
    if (!resolved->id || (opcode > AIO_FDATASYNC && opcode < AIO_READV))
        return 0;
    struct record *record = &batch->task->work;
    record->kind = ASYNC_CALL;
    record->bits = resolved->bits | is_write | (index ? IS_UNTIMED : 0) | sync_bits(request.rwf_flags) |
                   (is_flush ? IS_FLUSH : 0) | (opcode == AIO_FDATASYNC ? SYNCS_DATA : 0);
    record->file = resolved->id;
    record->flags = READ(resolved->file, f_flags);
    record->offset = request.offset;
    record->len = opcode < AIO_READV ? request.len : 0;
    struct vector_sum sum = {request.buffer, record};
    record->result = opcode < AIO_READV || request.len > 1024 ? 0 : request.len;
    REPEAT(add_vector, &sum);
    record->result = record->len;
    send(record);
    struct queue *queue = map_lookup(&queues, &batch->task->queue);
    if (queue) {
        queue->file = record->file;
        queue->doing = doing_of(record->bits);
    }
    return 0;
}

// Requests in flight, by address.
struct {
    MAP_NUMBER(type, MAP_LRU_HASH);
    MAP_NUMBER(max_entries, 1 << 14);
    MAP_TYPE(key, u64);
    MAP_TYPE(value, struct record);
} uring_requests SECTION(".maps");

bool has_noticed_other_uring_ops;

SECTION("tp_btf/io_uring_submit_req")
int io_uring_submit_req(u64 *context) {
    struct io_kiocb *request = (void *)context[0];
    struct task_struct *current = current_task();
    struct task *task = followed(current);
    if (!task)
        return 0;
    // Without this field the program does not load, and the loader then goes without io_uring.
    read_word(&request->cmd);
    u8 opcode = request->opcode;
    u64 address = (u64)request;
    task->uring_request = request;
    task->direct_request = NULL;
    if (is_among(URING_OTHER_FILE_OPS, opcode)) {
        descriptor_epoch++;
        if (!has_noticed_other_uring_ops)
            send_notice(OTHER_URING_OPS);
        has_noticed_other_uring_ops = true;
    }
    if (!is_among(URING_READS | URING_WRITES | BIT(URING_FSYNC), opcode))
        return 0;
    // An operation's own fields are laid over the start of the request.
    struct io_rw *transfer = (void *)read_word(&context[0]);
    struct io_sync *flush = (void *)transfer;
    struct record record = {ASYNC_CALL, BY_URING | IS_UNTIMED, .task = current->pid, .time_ns = now_ns()};
    if (opcode == URING_FSYNC) {
        record.bits |= IS_FLUSH | (READ(flush, flags) ? SYNCS_DATA : 0);
    } else {
        record.bits |= is_among(URING_WRITES, opcode) | sync_bits(READ(transfer, flags));
        record.offset = READ(transfer, kiocb.ki_pos);
    }
    // The file is known only once the request is issued. A registered one has no descriptor here.
    u32 flags = flags_of_request(request);
    bool is_file = !(flags & REQ_F_FIXED_FILE) && is_stored(inode_of(file_of(current, request->cqe.fd)));
    task->has_async_files |= is_file;
    if (is_file || flags & REQ_F_FIXED_FILE) {
        task->file_request = request;
        task->queue = (u64)READ(request, ctx);
        // Nothing shows the end of a request that posts no result.
        record.number = !(flags & REQ_F_CQE_SKIP);
        add_in_flight(task->queue, record.number);
    }
    map_update(&uring_requests, &address, &record, 0);
    return 0;
}

SECTION("tp_btf/io_uring_complete")
int io_uring_complete(u64 *context) {
    u64 address = read_word(&context[1]);
    struct io_kiocb *request = (void *)address;
    struct record *submitted = map_lookup(&uring_requests, &address);
    if (!submitted)
        return 0;
    struct record record = *submitted;
    map_delete(&uring_requests, &address);
    struct queue *queue = add_in_flight((u64)READ(request, ctx), -(s64)record.number);
    struct file *file = READ(request, file);
    struct resolved resolved;
    resolve_slowly(&resolved, file, record.bits & IS_WRITE, FOR_URING);
    if (!resolved.id)
        return 0;
    if (queue) {
        queue->file = resolved.id;
        queue->doing = doing_of(record.bits);
    }
    struct task *task = followed(current_task());
    if (task)
        task->has_async_files = true;
    record.file = resolved.id;
    record.bits |= resolved.bits;
    record.flags = READ(file, f_flags);
    record.result = READ(request, cqe.res);
    record.len = record.result > 0 ? record.result : 0;
    if (record.offset == -1)
        record.offset = READ(file, f_pos) - record.len;
    send(&record);
    return 0;
}

// The request that a task is carrying out, itself or as one of io_uring's workers.
INLINE struct io_kiocb *current_uring_request(struct task_struct *current, struct task *task) {
    return HAS_URING ? request_of_worker(current) ?: task->uring_request : NULL;
}
