//! Decides when a call needs no stop at its exit, which halves the cost of tracing it.
//!
//! After a run of quick calls that neither failed nor slept, most of the next ones are not followed
//! to their exit. Every read and write is a stop, so the task's byte counters at the next stop give
//! the result exactly; the other quick calls are on an open descriptor, and have no result to speak
//! of. The CPU time is taken to be that of the like calls that are still followed.

use super::calls::Pending;
use iocause_core::Op;
use iocause_core::event::{Direction, Timing};
use strum::EnumCount;

const LARGEST_BYTES: u64 = 16 << 10;
const QUICK_CALLS_FIRST: u64 = 8;
/// One call of a kind in this many is followed anyway. It is prime, so as not to keep step with a
/// loop.
const FOLLOW_EVERY: u64 = 7;

#[derive(Debug, Clone, Copy, EnumCount)]
enum Kind {
    Read,
    Write,
    Close,
    Stat,
    SetAttributes,
}

/// The mean CPU time of recent calls of about one length.
#[derive(Debug, Clone, Copy)]
struct MeanCost {
    len: u64,
    cpu_ns: u64,
}

#[derive(Debug, Default)]
pub struct ExitSkipper {
    quick_calls: [u64; Kind::COUNT],
    mean: [Option<MeanCost>; Kind::COUNT],
}

impl ExitSkipper {
    /// The CPU time to give the call, if it need not be followed.
    pub fn take(&mut self, pending: &Pending) -> Option<u64> {
        let (kind, len) = quick_call(pending)?;
        let mean = self.mean[kind as usize].filter(|mean| mean.is_like(len))?;
        let calls = &mut self.quick_calls[kind as usize];
        *calls += 1;
        let is_skipped = *calls > QUICK_CALLS_FIRST && !calls.is_multiple_of(FOLLOW_EVERY);
        is_skipped.then_some(mean.cpu_ns)
    }

    /// Learns from a call that was followed.
    pub fn learn(&mut self, pending: &Pending, timing: Timing, is_ok: bool) {
        let Some((kind, len)) = quick_call(pending) else { return };
        if !is_ok || timing.blocked_ns != Some(0) {
            return self.end_run(pending);
        }
        let mean = &mut self.mean[kind as usize];
        let cpu_ns = match mean.filter(|mean| mean.is_like(len)) {
            Some(mean) => (7 * mean.cpu_ns + timing.elapsed_ns) / 8,
            None => timing.elapsed_ns,
        };
        *mean = Some(MeanCost { len, cpu_ns });
    }

    /// Calls like `pending` are followed again for a while.
    pub fn end_run(&mut self, pending: &Pending) {
        if let Some((kind, _)) = quick_call(pending) {
            self.quick_calls[kind as usize] = 0;
        }
    }
}

impl MeanCost {
    fn is_like(self, len: u64) -> bool {
        self.len.abs_diff(len) <= self.len.min(len) + 512
    }
}

/// The kind and length of a call that may well be served from memory.
fn quick_call(pending: &Pending) -> Option<(Kind, u64)> {
    match pending.on_descriptor() {
        Some(Op::Close { .. }) => Some((Kind::Close, 0)),
        Some(Op::Stat { .. }) => Some((Kind::Stat, 0)),
        Some(Op::SetAttributes { .. }) => Some((Kind::SetAttributes, 0)),
        _ => match pending.buffered_transfer().filter(|(_, len)| *len <= LARGEST_BYTES)? {
            (Direction::Read, len) => Some((Kind::Read, len)),
            (Direction::Write, len) => Some((Kind::Write, len)),
        },
    }
}
