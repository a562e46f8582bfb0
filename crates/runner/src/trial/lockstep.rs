//! Starts and ends phases together with the other ranks, and times them without comparing clocks.
//!
//! No rank starts before every rank has entered the first barrier, and none leaves the last barrier
//! before every rank has ended. So the time from entering the one to leaving the other, on any one
//! rank's clock, contains the whole phase. The shortest of those times is taken, less the shortest
//! stretch that any rank spent unmeasured after the first barrier, as on a ramp, and before the last.
//! The result is never less than the time from the first start to the last end, so a rate is never
//! overstated. It exceeds it by no more than the barriers take.

use super::cohort::{Cohort, least};
use super::running_phase::RunningPhase;
use super::threads::{self, Sleep};
use super::worker_state::Order;
use iocause_core::wait::{CallKind, WaitReason};
use iocause_sys::procfs::ProcDir;
use iocause_workload::trial::{FirstDone, PhaseResult};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

const MAX_POINTS: usize = 4096;
/// Workers are looked at in turn, this many at each poll.
const THREADS_A_POLL: usize = 4;

/// How far this rank's workers had come at one time.
#[derive(Clone, Copy, Default)]
struct Point {
    ns: u64,
    requests: u64,
    bytes: u64,
}

pub struct Lockstep<'a> {
    pub cohort: &'a dyn Cohort,
    /// The sum of this rank's own times in the phases so far.
    pub own_seconds: f64,
    /// Some rank's phase ended early, so no other may begin.
    pub has_stopped: bool,
    /// When the phase's barriers were entered and left.
    first_barrier_ns: Range<u64>,
    last_barrier_ns: Range<u64>,
    points: Vec<Point>,
    proc: Option<ProcDir>,
    next_thread: usize,
    sleeps: FxHashMap<Sleep, u64>,
}

impl<'a> Lockstep<'a> {
    pub fn new(cohort: &'a dyn Cohort) -> Self {
        Self {
            cohort,
            own_seconds: 0.0,
            has_stopped: false,
            first_barrier_ns: 0..0,
            last_barrier_ns: 0..0,
            points: Vec::new(),
            proc: ProcDir::root().ok(),
            next_thread: 0,
            sleeps: FxHashMap::default(),
        }
    }

    fn barrier(&self, running: &RunningPhase) -> Range<u64> {
        let entered_ns = running.clock.now_ns();
        self.cohort.largest(vec![0]);
        entered_ns..running.clock.now_ns()
    }

    pub fn start(&mut self, running: &RunningPhase) {
        self.first_barrier_ns = self.barrier(running);
        self.points = vec![Point { ns: self.first_barrier_ns.end, ..Point::default() }];
    }

    /// A rank that has waited long is slow to notice a barrier's end, so one comes before the start.
    pub fn assemble(&self, running: &RunningPhase) {
        self.barrier(running);
    }

    pub fn poll(&mut self, running: &RunningPhase) {
        if self.cohort.is_called_off() {
            running.order_all(Order::Abort);
        } else if running.is_aborted() {
            self.cohort.call_off();
        }
        self.note_progress(running);
        self.note_sleeps();
    }

    pub fn end(&mut self, running: &RunningPhase) {
        if running.is_aborted() {
            self.cohort.call_off();
        }
        self.note_progress(running);
        self.last_barrier_ns = self.barrier(running);
    }

    fn note_progress(&mut self, running: &RunningPhase) {
        let (requests, bytes) = running.transfers();
        self.points.push(Point { ns: running.clock.now_ns(), requests, bytes });
        // The latest stay dense, since the first rank to finish is seldom far ahead.
        if self.points.len() > MAX_POINTS {
            let mut index = 0;
            self.points.retain(|_| {
                index += 1;
                index > MAX_POINTS / 2 || index % 2 == 1
            });
        }
    }

    fn note_sleeps(&mut self) {
        let (Some(proc), ids) = (&self.proc, threads::worker_ids()) else { return };
        for _ in 0..THREADS_A_POLL.min(ids.len()) {
            self.next_thread = (self.next_thread + 1) % ids.len();
            if let Some(sleep) = proc.task(ids[self.next_thread]).ok().and_then(|it| Sleep::of(&it))
            {
                *self.sleeps.entry(sleep).or_default() += 1;
            }
        }
    }

    /// Gives `result` the time of all ranks together. `span_ns` is that of this rank's workers.
    pub fn conclude(&mut self, result: &mut PhaseResult, span_ns: Range<u64>, is_whole: bool) {
        let (first, last) = (&self.first_barrier_ns, &self.last_barrier_ns);
        let own = [
            last.end.saturating_sub(first.start),
            span_ns.start.saturating_sub(first.end),
            last.start.saturating_sub(span_ns.end),
            span_ns.end.saturating_sub(first.end),
            is_whole.into(),
        ];
        let [outer_ns, lead_ns, tail_ns, first_end_ns, are_whole] = least(self.cohort, own);
        // Ranks left the first barrier up to this far apart, and each counts from its own leaving.
        let skew_ns = self.cohort.largest(vec![first.end.saturating_sub(first.start) as i64])[0];
        let all_ns = outer_ns.saturating_sub(lead_ns + tail_ns);
        self.points.iter_mut().for_each(|point| point.ns = point.ns.min(span_ns.end));
        let done = progress_at(&self.points, first.end + first_end_ns);
        // Only what a ramp did is missing from the results.
        let (all, measured) = (progress_at(&self.points, u64::MAX), result.requests());
        result.first_done = Some(FirstDone {
            seconds: (first_end_ns.saturating_sub(lead_ns) + skew_ns as u64).min(all_ns) as f64
                / 1e9,
            requests: (done.requests + measured.0).saturating_sub(all.requests),
            bytes: (done.bytes + measured.1).saturating_sub(all.bytes),
        });
        self.own_seconds += result.seconds;
        self.has_stopped = are_whole == 0;
        result.seconds = all_ns as f64 / 1e9;
    }

    /// What the workers were most often seen asleep for, given the call that they were mostly in.
    pub fn waited_for(&self, call: CallKind) -> Option<WaitReason> {
        let mut counts = BTreeMap::<WaitReason, u64>::new();
        for (sleep, count) in &self.sleeps {
            if let Some(reason) = sleep.reason(call) {
                *counts.entry(reason).or_default() += count;
            }
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(reason, _)| reason)
    }
}

/// Between two points, progress is taken to be even.
fn progress_at(points: &[Point], ns: u64) -> Point {
    let reached = points.partition_point(|point| point.ns <= ns);
    let before = reached.checked_sub(1).map_or(Point::default(), |index| points[index]);
    let Some(after) = points.get(reached) else { return before };
    let share = (ns - before.ns) as f64 / (after.ns - before.ns) as f64;
    let between = |from: u64, to: u64| from + (to.saturating_sub(from) as f64 * share) as u64;
    Point {
        ns,
        requests: between(before.requests, after.requests),
        bytes: between(before.bytes, after.bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A second rank, which gives these values.
    struct Other([u64; 5]);

    impl Cohort for Other {
        fn largest(&self, values: Vec<i64>) -> Vec<i64> {
            values.iter().zip(self.0).map(|(own, other)| (-(other as i64)).max(*own)).collect()
        }

        fn call_off(&self) {}

        fn is_called_off(&self) -> bool {
            false
        }
    }

    #[test]
    fn the_time_runs_from_the_first_start_to_the_last_end_whatever_a_clock_reads() {
        const S: u64 = 1_000_000_000;
        // The other rank came last to the first barrier, ramped for 1 s, and ended after 4 s.
        let other = Other([10 * S, S, 0, 4 * S, 1]);
        for origin in [0, 777 * S] {
            let at = |seconds: u64| origin + seconds * S;
            let mut lockstep = Lockstep::new(&other);
            (lockstep.first_barrier_ns, lockstep.last_barrier_ns) = (at(0)..at(3), at(13)..at(13));
            let point = |seconds, requests| Point { ns: at(seconds), requests, bytes: 0 };
            lockstep.points = vec![point(3, 0), point(5, 20), point(13, 100)];
            let mut worker = iocause_workload::trial::WorkerResult::default();
            worker.work.read.calls = 80;
            let mut result = PhaseResult::new("read", 8.0, vec![worker]);
            lockstep.conclude(&mut result, at(5)..at(13), true);
            // The first was done after 3 s, by a start that may have been 3 s before ours.
            assert_eq!((result.seconds, lockstep.own_seconds), (9.0, 8.0));
            assert_eq!(result.first_done, Some(FirstDone { seconds: 6.0, requests: 20, bytes: 0 }));
        }
    }
}
