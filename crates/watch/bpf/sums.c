// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// The `waits` tracer. After a change, run `crates/watch/bpf/build` and commit sums.o.
//
// It hooks no system call. A task that goes to sleep or submits a request still has its call in its
// registers, and that is all that it knows of calls. It sums in the kernel, and sends only names.
#include "sums/requests.h"
#include "sums/visits.h"

// The kernel lends its tracing helpers only to programs under a licence that it knows.
char licence[] SECTION("license") = "Dual MIT/GPL";
