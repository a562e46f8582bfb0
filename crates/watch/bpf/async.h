// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Linux AIO and io_uring.
#pragma once
#include "files.h"

enum { RWF_DSYNC = 2, RWF_SYNC = 4 };

INLINE u8 sync_bits(u64 rwf_flags) {
    return (rwf_flags & RWF_DSYNC ? SYNCS_DATA : 0) | (rwf_flags & RWF_SYNC ? SYNCS_ALL : 0);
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

static long add_vector(u64 index, struct vector_sum *sum) {
    u64 len;
    probe_read_user(&len, sizeof len, (void *)(sum->address + 16 * index + 8));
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
};

// Programs may collect results without a call, so a request is sent as it is accepted, with the
// length that it asked for. The first of a batch carries the time of the whole call.
static long send_aio_request(u64 index, struct aio_batch *batch) {
    struct aio_request request;
    if (!read_aio_request(batch->list, index, &request))
        return 1;
    u16 opcode = request.opcode;
    bool is_write = opcode == AIO_WRITE || opcode == AIO_WRITEV;
    bool is_flush = opcode == AIO_FSYNC || opcode == AIO_FDATASYNC;
    struct resolved *resolved = resolve(current_task(), batch->task, request.descriptor, is_write);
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
    loop(opcode < AIO_READV || request.len > 1024 ? 0 : request.len, add_vector, &sum, 0);
    record->result = record->len;
    send(record);
    return 0;
}

enum { URING_READV = 1, URING_WRITEV, URING_FSYNC, URING_READ_FIXED, URING_WRITE_FIXED, URING_READ = 22,
       URING_WRITE, URING_READV_FIXED = 60, URING_WRITEV_FIXED };
#define BIT(number) (1ull << (number))
#define URING_READS (BIT(URING_READV) | BIT(URING_READ_FIXED) | BIT(URING_READ) | BIT(URING_READV_FIXED))
#define URING_WRITES (BIT(URING_WRITEV) | BIT(URING_WRITE_FIXED) | BIT(URING_WRITE) | BIT(URING_WRITEV_FIXED))
// sync_file_range, fallocate, openat, statx, fadvise, openat2, splice, renameat, unlinkat, mkdirat, ftruncate.
#define URING_OTHER_FILE_OPS \
    (BIT(8) | BIT(17) | BIT(18) | BIT(21) | BIT(24) | BIT(28) | BIT(30) | BIT(35) | BIT(36) | BIT(37) | BIT(55))

INLINE bool is_among(u64 set, u8 opcode) {
    return opcode < 64 && set >> opcode & 1;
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
    u32 type = READ(inode_of(file_of(current, request->cqe.fd)), i_mode) & S_IFMT;
    task->has_async_files |= type == S_IFREG || type == S_IFBLK;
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
    struct file *file = READ(request, file);
    struct resolved resolved;
    resolve_slowly(&resolved, file, record.bits & IS_WRITE, FOR_URING);
    if (!resolved.id)
        return 0;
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
    if (!HAS_FIELD(((struct io_worker *)0)->cur_work) || !(current->flags & PF_IO_WORKER))
        return task->uring_request;
    struct io_worker *worker = READ(current, worker_private);
    u64 work = (u64)READ(worker, cur_work);
    return work ? (void *)(work - FIELD_OFFSET(struct io_kiocb, work)) : task->uring_request;
}
