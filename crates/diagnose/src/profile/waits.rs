//! The sums of waits: a file's, a call's in progress, and the whole run's.

use super::work::Work;
use crate::wait_table::{Mechanism, WaitClass};
use iocause_core::event::{Direction, Process, StackId};
use iocause_core::time_series::TimeSeries;
use iocause_core::wait::{CallKind, Wait, WaitReason};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use strum::EnumCount;

const MAX_STALLS: usize = 10;
const MAX_STACKS: usize = 1 << 12;
const FIRST_SLICE_NS: u64 = 1 << 16;
const MAX_SLICES: usize = 128;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct WaitTally {
    pub count: u64,
    pub ns: u64,
    /// Of the waits that were seen singly.
    pub longest_ns: u64,
}

impl WaitTally {
    fn of(wait: &Wait) -> Self {
        let longest_ns = if wait.count == 1 { wait.duration_ns } else { 0 };
        Self { count: wait.count.into(), ns: wait.duration_ns, longest_ns }
    }
}

impl std::ops::AddAssign for WaitTally {
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.ns = self.ns.saturating_add(other.ns);
        self.longest_ns = self.longest_ns.max(other.longest_ns);
    }
}

impl std::iter::Sum for WaitTally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

/// One line of the account: what one file was waited for, in one kind of call.
#[derive(Debug, Clone, Copy)]
pub struct FileWait {
    /// `None` for time that is not file I/O, such as a wait for another process's lock.
    pub work: Option<Work>,
    pub call: CallKind,
    pub reason: WaitReason,
    pub tally: WaitTally,
    /// The calls that had such a wait.
    pub calls: u64,
    /// That of the longest wait.
    pub stack: Option<StackId>,
}

impl FileWait {
    pub(super) fn merge_into(self, lines: &mut Vec<Self>) {
        let key = |line: &Self| (line.work, line.call, line.reason);
        let Some(line) = lines.iter_mut().find(|line| key(line) == key(&self)) else {
            lines.reserve_exact(1);
            return lines.push(self);
        };
        if line.stack.is_none() || self.tally.longest_ns > line.tally.longest_ns {
            line.stack = self.stack.or(line.stack);
        }
        line.tally += self.tally;
        line.calls = line.calls.saturating_add(self.calls);
    }

    /// Which of the device's traffic the task waited for, if it waited for the device.
    pub fn device_direction(&self) -> Option<Direction> {
        use WaitReason::*;
        let is_read = matches!(self.call, CallKind::Read | CallKind::Fault);
        let of_call = if is_read { Direction::Read } else { Direction::Write };
        match self.reason {
            DataRead | MetadataRead => Some(Direction::Read),
            DataWrite | MetadataWrite | DeviceFlush | Journal | Discard | DirtyLimit => {
                Some(Direction::Write)
            }
            PageLock if self.call == CallKind::Fault => Some(Direction::Write),
            RequestQueue | PageLock => Some(of_call),
            // Without root, few sleeps are caught in the act, but these calls sleep for little else.
            Unknown => matches!(self.work?, Work::Flush | Work::FlushBehind | Work::Direct)
                .then_some(of_call),
            MemoryReclaim | InodeLock | FileLock | Remote | Frozen | Swap | Kernel => None,
        }
    }
}

/// The waits of one class in a call, or a wait that stands alone.
#[derive(Debug, Clone)]
pub(super) struct ClassedWait {
    pub class: WaitClass,
    pub tally: WaitTally,
    pub start_ns: u64,
    /// For a sum, the end of the stretch that its waits lie in. Otherwise they follow one another.
    pub end_ns: Option<u64>,
    pub longest: Wait,
}

impl ClassedWait {
    pub fn new(wait: &Wait, class: WaitClass) -> Self {
        Self {
            class,
            tally: WaitTally::of(wait),
            start_ns: wait.start_ns,
            end_ns: None,
            longest: wait.clone(),
        }
    }
}

/// The waits that a task has had since its last timed call.
#[derive(Debug, Default)]
pub(super) struct CallWaits {
    pub waits: Vec<ClassedWait>,
    pub copied_up_bytes: Option<u64>,
}

impl CallWaits {
    pub fn add(&mut self, wait: ClassedWait) {
        let Some(like) = self.waits.iter_mut().find(|like| like.class == wait.class) else {
            return self.waits.push(wait);
        };
        if wait.tally.longest_ns > like.tally.longest_ns {
            like.longest = wait.longest;
        }
        like.tally += wait.tally;
    }

    pub fn ns(&self, is_wanted: impl Fn(WaitReason) -> bool) -> u64 {
        let wanted = self.waits.iter().filter(|wait| is_wanted(wait.class.reason));
        wanted.map(|wait| wait.tally).sum::<WaitTally>().ns
    }

    pub fn shows(&self, mechanism: Mechanism) -> bool {
        self.waits.iter().any(|wait| wait.class.mechanism == Some(mechanism))
    }
}

/// One of the longest single waits.
#[derive(Debug, Clone)]
pub struct LongWait {
    pub start_ns: u64,
    pub ns: u64,
    pub reason: WaitReason,
    pub path: Option<PathBuf>,
    pub process: Option<Arc<Process>>,
}

/// All of a run's waits, by time and by stack.
#[derive(Debug)]
pub struct WaitHistory {
    /// Longest first.
    pub longest: Vec<LongWait>,
    pub by_stack: FxHashMap<(Option<StackId>, WaitReason), WaitTally>,
    /// Task time, with a column for each reason.
    pub over_time: TimeSeries<{ WaitReason::COUNT }>,
}

impl Default for WaitHistory {
    fn default() -> Self {
        Self {
            longest: Vec::new(),
            by_stack: FxHashMap::default(),
            over_time: TimeSeries::new(FIRST_SLICE_NS, MAX_SLICES),
        }
    }
}

impl WaitHistory {
    pub(super) fn record(
        &mut self,
        wait: &ClassedWait,
        reason: WaitReason,
        path: Option<&Path>,
        process: Option<&Arc<Process>>,
    ) {
        let WaitTally { ns, longest_ns, .. } = wait.tally;
        let end_ns = wait.end_ns.unwrap_or(wait.start_ns.saturating_add(ns));
        self.over_time.spread(reason as usize, wait.start_ns..end_ns, ns);
        let has_room = self.by_stack.len() < MAX_STACKS;
        let stack = wait.longest.stack;
        let stack = stack.filter(|_| has_room || self.by_stack.contains_key(&(stack, reason)));
        *self.by_stack.entry((stack, reason)).or_default() += wait.tally;

        if wait.end_ns.is_some() {
            // A sleep that spans several stretches is told of in each, longer every time.
            self.longest.retain(|earlier| {
                let is_same = (earlier.start_ns, earlier.reason) == (wait.longest.start_ns, reason)
                    && (earlier.path.as_deref(), earlier.process.as_ref()) == (path, process);
                !is_same || earlier.ns > longest_ns
            });
        }
        let place = self.longest.partition_point(|longer| longer.ns >= longest_ns);
        if longest_ns > 0 && place < MAX_STALLS {
            let stall = LongWait {
                start_ns: wait.longest.start_ns,
                ns: longest_ns,
                reason,
                path: path.map(Path::to_owned),
                process: process.cloned(),
            };
            self.longest.insert(place, stall);
            self.longest.truncate(MAX_STALLS);
        }
    }
}
