//! Decides when a call needs no stop at its exit, which halves the cost of tracing it.
//!
//! After a run of small reads and writes that never slept, most of the next ones are not followed to
//! their exit. Every such call is a stop, so the task's byte counters at the next stop give the result
//! exactly. Its CPU time is taken to be that of the like calls that are still followed.

use super::calls::Pending;
use iocause_core::event::{Direction, Timing};

const LARGEST_BYTES: u64 = 16 << 10;
const QUICK_CALLS_FIRST: u64 = 8;
/// One call in this many is followed anyway. It is prime, so that it is each call of a loop in turn.
const FOLLOW_EVERY: u64 = 7;

/// The mean CPU time of recent calls of about one length.
#[derive(Debug, Clone, Copy)]
struct Usual {
    len: u64,
    cpu_ns: u64,
}

#[derive(Debug, Default)]
pub struct Shortcut {
    quick_calls: u64,
    reads: Option<Usual>,
    writes: Option<Usual>,
}

impl Shortcut {
    /// The CPU time to give the call, if it need not be followed.
    pub fn take(&mut self, pending: &Pending) -> Option<u64> {
        let (direction, len) = small_transfer(pending)?;
        let usual = self.usual(direction).filter(|usual| usual.is_like(len))?;
        self.quick_calls += 1;
        let is_skipped =
            self.quick_calls > QUICK_CALLS_FIRST && !self.quick_calls.is_multiple_of(FOLLOW_EVERY);
        is_skipped.then_some(usual.cpu_ns)
    }

    /// Learns from a call that was followed.
    pub fn learn(&mut self, pending: &Pending, timing: Timing, is_ok: bool) {
        let Some((direction, len)) = small_transfer(pending) else { return };
        if !is_ok || timing.blocked_ns != Some(0) {
            return self.end_run();
        }
        let usual = self.usual(direction);
        let cpu_ns = match usual.filter(|usual| usual.is_like(len)) {
            Some(usual) => (7 * usual.cpu_ns + timing.elapsed_ns) / 8,
            None => timing.elapsed_ns,
        };
        *usual = Some(Usual { len, cpu_ns });
    }

    pub fn end_run(&mut self) {
        self.quick_calls = 0;
    }

    fn usual(&mut self, direction: Direction) -> &mut Option<Usual> {
        match direction {
            Direction::Read => &mut self.reads,
            Direction::Write => &mut self.writes,
        }
    }
}

impl Usual {
    fn is_like(self, len: u64) -> bool {
        self.len.abs_diff(len) <= self.len.min(len) + 512
    }
}

fn small_transfer(pending: &Pending) -> Option<(Direction, u64)> {
    pending.buffered_transfer().filter(|(_, len)| *len <= LARGEST_BYTES)
}
