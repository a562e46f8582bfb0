//! What one process waited for and moved in a stretch of time, from a tracer that sums in the kernel.
//!
//! Such a tracer sees only the calls that slept. Recordings and stores keep these types, so a field's
//! name never changes, and a new one has a default.

use crate::op::{Direction, FileId};
use crate::surroundings::DeviceId;
use crate::task::{Activity, StackId};
use crate::wait::CallKind;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sums {
    pub calls: Vec<CallSum>,
    pub traffic: Vec<TrafficSum>,
    /// Its tasks' time outside those waits, in nanoseconds, where the source has spans.
    pub time: Vec<(Activity, u64)>,
    /// The part of its time on a CPU that was in the kernel, and so may have been in file calls.
    pub kernel_cpu_ns: u64,
}

impl Sums {
    /// Summed over its threads, so it can exceed the length of the stretch.
    pub fn waited_ns(&self) -> u64 {
        self.calls.iter().map(CallSum::waited_ns).fold(0, u64::saturating_add)
    }
}

/// Like calls on one file that slept.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallSum {
    /// `None` for a call that names none, as `sync`, and where it could not be told.
    pub file: Option<FileId>,
    pub call: CallKind,
    pub manner: Manner,
    /// Those that first slept in this stretch. It is 0 while an earlier call sleeps on.
    pub count: u64,
    /// What they asked to read or write, where a call says so.
    pub bytes: u64,
    pub waits: Vec<WaitSum>,
}

impl CallSum {
    /// Joins `wait` to the sum of those with its stack.
    pub fn add(&mut self, wait: WaitSum) {
        let Some(sum) = self.waits.iter_mut().find(|sum| sum.stack == wait.stack) else {
            return self.waits.push(wait);
        };
        *sum = WaitSum {
            count: sum.count.saturating_add(wait.count),
            ns: sum.ns.saturating_add(wait.ns),
            unfinished: sum.unfinished.saturating_add(wait.unfinished),
            ..if wait.longest_ns > sum.longest_ns { wait } else { *sum }
        };
    }

    pub fn waited_ns(&self) -> u64 {
        self.waits.iter().map(|wait| wait.ns).fold(0, u64::saturating_add)
    }
}

/// How a read or a write was made.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(default)]
pub struct Manner {
    pub is_direct: bool,
    /// With `O_SYNC`, `O_DSYNC` or on a `sync` mount.
    pub is_synchronous: bool,
    /// Through libaio or io_uring.
    pub is_asynchronous: bool,
    pub is_append: bool,
    /// A page fault that stores into a shared mapping.
    pub is_store: bool,
    /// Of the device reads that it began. `None` if it began none, or the kernel was reading ahead.
    pub order: Option<ReadOrder>,
}

/// Where a device read lies in its file, after the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReadOrder {
    Forward,
    Backward,
    Strided,
    Scattered,
}

/// Sleeps with one kernel stack, which gives their reason.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WaitSum {
    pub stack: Option<StackId>,
    /// Those that began in this stretch, so that a long one counts once.
    pub count: u64,
    /// The time slept within this stretch.
    pub ns: u64,
    /// The longest one's whole length so far, with its part in earlier stretches. 0 from a sampler.
    pub longest_ns: u64,
    /// How long after the start of the stretch that one ended, or was last seen asleep.
    pub longest_end_ns: u64,
    /// How many were still asleep at the end of the stretch.
    pub unfinished: u32,
}

/// Like requests for one file that reached one device. Write-back is its writer's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrafficSum {
    /// `None` where only a process's counters were read, and its files do not tell.
    pub device: Option<DeviceId>,
    /// `None` for the filesystem's own blocks, and for data whose file is unknown.
    pub file: Option<FileId>,
    pub direction: Direction,
    /// Inodes, directories and journals.
    pub is_metadata: bool,
    /// The call that submitted them. `None` for background write-back.
    pub call: Option<CallKind>,
    pub manner: Manner,
    /// 0 where the source counts only bytes.
    pub requests: u64,
    pub bytes: u64,
    /// Of reads: those that came straight after a write of the same process.
    pub turns: u64,
    /// Of reads: the bytes that went on from the read before. Of writes: those that one of the
    /// file's last few requests had written too.
    pub adjoining_bytes: u64,
}
