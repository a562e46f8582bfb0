// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// When the reader falls behind, a task's quick reads and writes are summed, so that none is lost. A burst
// holds like calls on one file from one turn on a CPU. None of them slept or reached a device, and a task's
// bursts are sent before it does either, or makes another kind of call.
#pragma once
#include "state.h"

// How full the ring is. At first only calls that the reader can take apart again are summed.
enum backlog { NO_BACKLOG, SUMS_REGULAR_CALLS, SUMS_ALL_CALLS };

INLINE enum backlog backlog(void) {
    u64 quarters = ring_query(&records, RING_UNREAD_BYTES) / (RING_BYTES / 4);
    return quarters < 2 ? NO_BACKLOG : quarters < 3 ? SUMS_REGULAR_CALLS : SUMS_ALL_CALLS;
}

OUTLINE void send_burst(struct burst *burst) {
    if (burst->sums.count && ring_output(&records, burst, sizeof *burst, RING_NO_WAKEUP))
        count_lost(burst->sums.count);
    burst->sums.count = 0;
}

INLINE void end_bursts(struct task *task) {
    if (task->backlog == NO_BACKLOG)
        return;
    task->backlog = NO_BACKLOG;
#pragma unroll
    for (int index = 0; index < BURSTS; index++)
        send_burst(&task->bursts[index]);
}

// Adds the call that has just ended to a burst, if it belongs there.
INLINE bool join_burst(struct burst *burst, struct task *task) {
    enum { MAX_CALLS = 1024 };
    struct record *first = &burst->head, *call = &task->work;
    struct burst_sums *sums = &burst->sums;
    if (sums->count >= MAX_CALLS || first->time_ns < task->on_cpu_ns || first->file != call->file ||
        first->number != call->number || first->flags != call->flags || first->bits != call->bits)
        return false;
    if (sums->count == 1)
        sums->stride = call->offset - first->offset;
    if (first->len != call->len || first->result != call->result || first->offset + sums->count * sums->stride != call->offset) {
        if (task->backlog != SUMS_ALL_CALLS || (first->result | call->result) < 0)
            return false;
        sums->is_regular = false;
    }
    sums->count++;
    sums->bytes += call->result;
    sums->end_ns = call->time_ns + call->elapsed_ns;
    first->elapsed_ns += call->elapsed_ns;
    return true;
}

// Returns whether the call that has just ended is now in a burst.
OUTLINE bool add_to_burst(struct task *task) {
    enum { SLOW_CALL_NS = 200 * 1000 };
    struct record *call = &task->work;
    u64 index = call->file * 2 + (call->bits & IS_WRITE);
    OPAQUE(index);
    struct burst *burst = &task->bursts[index & (BURSTS - 1)];
    bool is_quick = call->elapsed_ns < SLOW_CALL_NS;
    if (is_quick && burst->sums.count && join_burst(burst, task))
        return true;
    enum backlog now = is_quick ? backlog() : NO_BACKLOG;
    if (now == NO_BACKLOG) {
        end_bursts(task);
        return false;
    }
    send_burst(burst);
    task->backlog = now;
    burst->head = *call;
    burst->head.kind = BURST;
    burst->sums = (struct burst_sums){call->time_ns + call->elapsed_ns, call->result, .count = 1, .is_regular = true};
    return true;
}

// Sends the read or write that has just ended.
INLINE void send_transfer(struct task *task) {
    enum { CALLS_BETWEEN_LOOKS = 32 };
    if (task->backlog != NO_BACKLOG && add_to_burst(task))
        return;
    send(&task->work);
    if (task->sent_calls++ % CALLS_BETWEEN_LOOKS == 0)
        task->backlog = backlog();
}
