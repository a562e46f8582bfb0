// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Puts a request that has ended in a bucket of latency.
#pragma once
#include "kernel.h"
#include "record.h"

// The power of two and the bits after the first, as in a floating-point number.
INLINE u16 bucket_of(u64 ns) {
    u64 shift = 0;
#pragma unroll
    for (int step = 32; step; step /= 2)
        // The sign bit in place of a comparison leaves the verifier one path.
        shift += (((1 << LATENCY_BITS) - 1 - (ns >> shift >> step)) >> 63) * step;
    return (shift << LATENCY_BITS) + (ns >> shift);
}

// Fills `key` in from the `context` of block_rq_complete. Returns false for what is not counted.
INLINE bool find_latency(struct latency_key *key, u64 *context) {
    struct request *request = (void *)context[0];
    u32 operation = request->cmd_flags & REQ_OP_MASK, bytes = context[2];
    // A request may end in parts, and has no start on a device that keeps no statistics.
    if (operation > REQ_OP_WRITE || !bytes || bytes < request->__data_len || !request->start_time_ns)
        return false;
    s64 ns = now_ns() - request->start_time_ns;
    *key = (struct latency_key){request->q->disk->part0->bd_dev, operation, bucket_of(ns > 0 ? ns : 0)};
    return true;
}
