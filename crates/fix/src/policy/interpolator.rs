//! Rebuilds a program's calls on one file from the few that a sampler catches.
//!
//! Each sample has an offset, a length and the count of calls so far. If the calls made between two
//! samples could have covered the gap between their offsets, the gap is filled with calls like the
//! sampled one. For wider gaps, the stride is taken to be their greatest common divisor.
//!
//! Random calls fall near an earlier sample now and then. So while most samples continue no run, those
//! that do are taken for chance.
//!
//! This only supplies the missing calls. Whether they make a scan is for the advisor to say.

use iocause_core::event::{Call, Direction, TaskId};
use iocause_core::op::FileId;
use iocause_core::units::KIB;

const MAX_RUNS: usize = 8;
/// The longest gap that a new run may cross. Random calls rarely fall this close, again and again.
const FIRST_REACH_BYTES: u64 = 256 * KIB;
/// The count of calls is read a moment before the call itself.
const MOST_MISMATCH_CALLS: u64 = 8;
const JUMPS_TO_TRUST: u32 = 3;
const MOST_JUMPS_IN_A_GAP: u64 = 4096;
/// Of the last 16 samples.
const MOST_STRAYS: u32 = 10;

/// A call that a process was seen in, or the call that would start at its cursor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CallSample {
    pub file: FileId,
    pub pid: u32,
    pub direction: Direction,
    pub offset: u64,
    pub len: u64,
    /// The call was caught waiting, so it is known to start at `offset`.
    pub is_waiting: bool,
    /// How many calls of this direction the process has ever made, on any descriptor.
    pub calls_so_far: u64,
}

#[derive(Debug, Clone, Default)]
pub struct CallInterpolator {
    /// Most recently seen first.
    contiguous: Vec<Run>,
    strided: Option<StridedRun>,
    /// A bit for each recent sample, which is set if it continued no contiguous run.
    strays: u16,
}

#[derive(Debug, Clone)]
struct Run {
    last: CallSample,
    /// Negative for a backward scan.
    travelled_bytes: i64,
}

#[derive(Debug, Clone)]
struct StridedRun {
    last: CallSample,
    /// The greatest common divisor of the gaps, with their sign.
    stride_bytes: i64,
    count: u32,
}

impl CallSample {
    /// How far `later` is from this, and the most calls that can have led there.
    fn gap_to(&self, later: &Self) -> Option<(i64, u64)> {
        ((self.pid, self.direction) == (later.pid, later.direction)).then(|| {
            let calls = later.calls_so_far.saturating_sub(self.calls_so_far).saturating_add(1);
            (later.offset.wrapping_sub(self.offset) as i64, calls)
        })
    }

    /// Calls like this one, that cover `bytes` from `offset`.
    fn calls_over(&self, offset: u64, bytes: u64) -> Call {
        let (file, len) = (self.file, self.len);
        let op = self.direction.op(file, offset, len);
        let count = bytes.div_ceil(len).try_into().unwrap_or(u32::MAX);
        Call { result: Ok(bytes), count, ..Call::new(TaskId(self.pid), 0, op) }
    }
}

impl CallInterpolator {
    /// Gives `emit` the calls that must have led to `sample`, if it continues a scan.
    pub fn follow(&mut self, sample: CallSample, emit: &mut dyn FnMut(Call)) {
        if sample.len == 0 || sample.offset.saturating_add(sample.len) > i64::MAX as u64 {
            return;
        }
        let gaps = self.contiguous.iter().enumerate();
        let nearest = gaps
            .filter_map(|(place, run)| Some((place, run.gap_to(&sample)?)))
            .min_by_key(|(_, gap_bytes)| gap_bytes.unsigned_abs());
        self.strays = self.strays << 1 | u16::from(nearest.is_none());
        if let Some((place, gap_bytes)) = nearest {
            self.contiguous[..=place].rotate_right(1);
            let calls = self.contiguous[0].advance(sample, gap_bytes);
            calls.filter(|_| self.strays.count_ones() <= MOST_STRAYS).into_iter().for_each(emit);
            return;
        }
        self.contiguous.truncate(MAX_RUNS - 1);
        self.contiguous.insert(0, Run { last: sample, travelled_bytes: 0 });
        if sample.is_waiting {
            let jumps = self.strided.take().and_then(|jumps| jumps.advance(sample, emit));
            self.strided = jumps.or(Some(StridedRun { last: sample, stride_bytes: 0, count: 0 }));
        }
    }
}

impl Run {
    /// `None` unless the calls made meanwhile could have covered at least half of the gap.
    fn gap_to(&self, sample: &CallSample) -> Option<i64> {
        let (gap_bytes, calls) = self.last.gap_to(sample)?;
        let covered_bytes = calls.saturating_mul(sample.len.max(self.last.len));
        let is_onward = gap_bytes.signum() == self.travelled_bytes.signum();
        let earned_bytes = if is_onward { self.travelled_bytes.unsigned_abs() } else { 0 };
        let reach_bytes = earned_bytes.saturating_add(sample.len).saturating_mul(4);
        let limit_bytes = covered_bytes.saturating_mul(2).min(reach_bytes.max(FIRST_REACH_BYTES));
        // On a busy machine sightings are far apart, but the count of calls still matches the gap.
        let is_matched = gap_bytes.unsigned_abs().abs_diff(covered_bytes)
            <= (covered_bytes / 64).min(MOST_MISMATCH_CALLS.saturating_mul(sample.len));
        (is_matched || gap_bytes.unsigned_abs() <= limit_bytes).then_some(gap_bytes)
    }

    fn advance(&mut self, sample: CallSample, gap_bytes: i64) -> Option<Call> {
        if gap_bytes == 0 {
            return None;
        }
        let (start, end) = if gap_bytes > 0 {
            let start = (self.last.offset + self.last.len).min(sample.offset);
            (start, sample.offset + sample.len)
        } else {
            (sample.offset, self.last.offset)
        };
        let is_onward = gap_bytes.signum() == self.travelled_bytes.signum();
        let before_bytes = if is_onward { self.travelled_bytes } else { 0 };
        *self = Self { last: sample, travelled_bytes: before_bytes.saturating_add(gap_bytes) };
        Some(sample.calls_over(start, end - start))
    }
}

impl StridedRun {
    /// `None` if no stride explains the gaps so far and this one.
    fn advance(self, sample: CallSample, emit: &mut dyn FnMut(Call)) -> Option<Self> {
        let (gap_bytes, calls) = self.last.gap_to(&sample)?;
        let stride = common_divisor(gap_bytes.unsigned_abs(), self.stride_bytes.unsigned_abs());
        let jumps = gap_bytes.unsigned_abs().checked_div(stride)?;
        let is_reversed = gap_bytes.signum() * self.stride_bytes.signum() < 0;
        let is_regular = sample.len == self.last.len && stride > sample.len;
        if is_reversed || !is_regular || !(1..=calls.min(MOST_JUMPS_IN_A_GAP)).contains(&jumps) {
            return None;
        }
        let (stride_bytes, count) = (gap_bytes / jumps as i64, self.count.saturating_add(1));
        if count >= JUMPS_TO_TRUST {
            for jump in 1..=jumps as i64 {
                let offset = self.last.offset.wrapping_add_signed(jump * stride_bytes);
                emit(sample.calls_over(offset, sample.len));
            }
        }
        Some(Self { last: sample, stride_bytes, count })
    }
}

fn common_divisor(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

#[cfg(test)]
mod tests {
    use super::*;
    use iocause_core::op::Op;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::ops::Range;

    /// What is rebuilt of calls at `offset_of(0)`, `offset_of(1)`…, from sightings `gaps` calls apart.
    fn rebuild(offset_of: impl Fn(u64) -> u64, len: u64, gaps: &[u64]) -> Vec<Range<u64>> {
        let (mut interpolator, mut ranges, mut calls_so_far) =
            (CallInterpolator::default(), Vec::new(), 0);
        for gap in gaps {
            calls_so_far += gap;
            let (file, direction, offset) = (FileId(0), Direction::Read, offset_of(calls_so_far));
            let sample =
                CallSample { file, pid: 1, direction, offset, len, is_waiting: true, calls_so_far };
            interpolator.follow(sample, &mut |call| {
                let Op::Read { offset, .. } = call.op else { panic!("{call:?}") };
                ranges.push(offset..offset + call.result.unwrap());
            });
        }
        ranges
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn a_scan_is_rebuilt_without_gaps(
            len in 1..8192u64,
            gaps in prop::collection::vec(prop_oneof![1..30u64, 100..5000u64], 3..40),
        ) {
            let forward = rebuild(|call| call * len, len, &gaps);
            prop_assert_eq!(forward.len(), gaps.len() - 1);
            prop_assert!(forward.windows(2).all(|pair| pair[0].end == pair[1].start));
            let backward = rebuild(|call| (200_000 - call) * len, len, &gaps);
            prop_assert_eq!(backward.len(), gaps.len() - 1);
            prop_assert!(backward.windows(2).all(|pair| pair[0].start == pair[1].end));
        }

        #[test]
        fn a_stride_yields_only_calls_that_were_made(
            stride in 32_768..2_000_000u64,
            gaps in prop::collection::vec(1..30u64, 5..40),
        ) {
            let ranges = rebuild(|call| call * stride, 4096, &gaps);
            prop_assert!(ranges.len() >= gaps.len() - 3);
            prop_assert!(ranges.iter().all(|at| at.start % stride == 0 && at.end - at.start == 4096));
        }
    }

    #[test]
    fn chance_meetings_in_a_small_file_are_passed_over() {
        let scatter =
            |call: u64| (call.wrapping_pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 49) << 12;
        let ranges = rebuild(scatter, 4096, &[400; 5000]);
        assert!(ranges.iter().filter(|range| range.end - range.start > 4096).count() < 10);
    }

    #[test]
    fn random_calls_form_next_to_no_run() {
        let scatter =
            |call: u64| (call.wrapping_pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) << 12;
        let ranges = rebuild(scatter, 4096, &[100; 5000]);
        let joined =
            |pair: &[Range<u64>]| pair[0].end == pair[1].start || pair[0].start == pair[1].end;
        assert!(ranges.windows(2).filter(|pair| joined(pair)).count() < 5);
    }
}
