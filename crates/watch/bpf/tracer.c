// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// The BPF half of the tracer. After a change, run `crates/watch/bpf/build` and commit tracer.o.
//
// It needs only BTF tracepoints, and so neither kprobes nor tracefs. Each program is named after
// its tracepoint, and does little or nothing for a task that is not followed.
#include "calls.h"
#include "tasks.h"
#include "traffic.h"

// The kernel lends its tracing helpers only to programs under a licence that it knows.
char licence[] SECTION("license") = "Dual MIT/GPL";
