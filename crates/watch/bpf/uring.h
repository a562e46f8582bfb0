// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Reads io_uring's requests.
#pragma once
#include "kernel.h"
#include "record.h"

enum { URING_READV = 1, URING_WRITEV, URING_FSYNC, URING_READ_FIXED, URING_WRITE_FIXED, URING_SYNC_RANGE = 8,
       URING_READ = 22, URING_WRITE, URING_READV_FIXED = 60, URING_WRITEV_FIXED };
#define BIT(number) (1ull << (number))
#define URING_READS (BIT(URING_READV) | BIT(URING_READ_FIXED) | BIT(URING_READ) | BIT(URING_READV_FIXED))
#define URING_WRITES (BIT(URING_WRITEV) | BIT(URING_WRITE_FIXED) | BIT(URING_WRITE) | BIT(URING_WRITEV_FIXED))
// sync_file_range, fallocate, openat, statx, fadvise, openat2, splice, renameat, unlinkat, mkdirat, ftruncate.
#define URING_OTHER_FILE_OPS \
    (BIT(8) | BIT(17) | BIT(18) | BIT(21) | BIT(24) | BIT(28) | BIT(30) | BIT(35) | BIT(36) | BIT(37) | BIT(55))

INLINE bool is_among(u64 set, u8 opcode) {
    return opcode < 64 && set >> opcode & 1;
}

// The request that one of io_uring's workers is carrying out.
INLINE struct io_kiocb *request_of_worker(struct task_struct *member) {
    if (!HAS_URING || !HAS_FIELD(((struct io_worker *)0)->cur_work) || !(member->flags & PF_IO_WORKER))
        return NULL;
    struct io_worker *worker = READ(member, worker_private);
    u64 work = (u64)READ(worker, cur_work);
    return work ? (void *)(work - FIELD_OFFSET(struct io_kiocb, work)) : NULL;
}

INLINE enum doing doing_of_request(struct io_kiocb *request) {
    u8 opcode = READ(request, opcode);
    if (opcode == URING_FSYNC || opcode == URING_SYNC_RANGE)
        return FLUSHING;
    return is_among(URING_READS, opcode) ? READING : is_among(URING_WRITES, opcode) ? WRITING : ITS_CALL;
}
