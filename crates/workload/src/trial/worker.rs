//! What one worker did.

use super::{Bound, Stop};
use iocause_core::event::Direction;
use iocause_core::latency::Latency;
use iocause_core::{Counts, Op};
use serde::{Deserialize, Serialize};

const CPU_BOUND_SHARE: f64 = 0.8;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerResult {
    pub name: String,
    /// From the end of its ramp to its last step. All its other times count from the same start.
    pub seconds: f64,
    #[serde(flatten)]
    pub work: Work,
    pub cpu: Option<Cpu>,
    /// `None` unless it was to keep several requests in flight.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<Depth>,
    /// The depth that its search for a latency target ended at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_depth: Option<u32>,
    /// When it came to each `Step::Lap`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub laps_seconds: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stop>,
    /// How many reads and writes were issued at each depth: 1, 2 to 3, 4 to 7, and so on.
    #[serde(skip)]
    pub depths: [u64; 16],
    #[serde(skip)]
    pub log: Vec<LoggedIo>,
    /// Each with the nanoseconds since the worker began.
    #[serde(skip)]
    pub ops: Vec<(u64, Op)>,
}

/// How many requests one worker kept in flight.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Depth {
    pub asked: u32,
    /// The mean, taken as each request was made.
    pub reached: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    pub read: Flow,
    pub write: Flow,
    pub sync: Flow,
    #[serde(skip_serializing_if = "Flow::is_empty")]
    pub trim: Flow,
    /// Creations, stats or deletions, in a worker whose whole job they are.
    #[serde(skip_serializing_if = "Flow::is_empty")]
    pub file: Flow,
    /// Opens, closes, stats, unlinks and all the rest.
    pub other: Flow,
    /// Ops that failed, in a worker that tolerates errors.
    pub failed_calls: u64,
}

impl Work {
    pub fn sum<'a>(parts: impl Iterator<Item = &'a Work> + Clone) -> Self {
        let sum = |flow: fn(&Work) -> &Flow| Flow::sum(parts.clone().map(flow));
        Self {
            read: sum(|work| &work.read),
            write: sum(|work| &work.write),
            sync: sum(|work| &work.sync),
            trim: sum(|work| &work.trim),
            file: sum(|work| &work.file),
            other: sum(|work| &work.other),
            failed_calls: parts.clone().map(|work| work.failed_calls).sum(),
        }
    }

    pub fn counts(&self) -> Counts {
        Counts {
            read_calls: Some(self.read.calls),
            read_bytes: Some(self.read.bytes),
            write_calls: Some(self.write.calls),
            write_bytes: Some(self.write.bytes),
            sync_calls: Some(self.sync.calls),
            ..Counts::default()
        }
    }
}

/// One kind of op.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flow {
    pub calls: u64,
    pub bytes: u64,
    /// From the request to its completion.
    pub latency: Option<Latency>,
    /// The part of that before the kernel had the request. Only an engine that queues has one.
    #[serde(skip)]
    pub submit_latency: Option<Latency>,
    /// The rest of it; `None` where that is all of it.
    #[serde(skip)]
    pub completion_latency: Option<Latency>,
    /// Reads that met the end of the file.
    #[serde(skip)]
    pub short_calls: u64,
    #[serde(skip)]
    pub samples: Vec<Sample>,
}

impl Flow {
    pub fn is_empty(&self) -> bool {
        self.calls == 0
    }

    /// Samples are not summed, since each worker has its own windows.
    pub fn sum<'a>(parts: impl Iterator<Item = &'a Flow> + Clone) -> Self {
        let merge =
            |pick: fn(&Flow) -> Option<&Latency>| Latency::merge(parts.clone().filter_map(pick));
        Self {
            calls: parts.clone().map(|flow| flow.calls).sum(),
            bytes: parts.clone().map(|flow| flow.bytes).sum(),
            latency: merge(|flow| flow.latency.as_ref()),
            submit_latency: merge(|flow| flow.submit_latency.as_ref()),
            completion_latency: merge(|flow| flow.completion_latency.as_ref()),
            short_calls: parts.clone().map(|flow| flow.short_calls).sum(),
            samples: Vec::new(),
        }
    }
}

/// The calls that completed in one window. A window closes at the first completion after its end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sample {
    pub end_ns: u64,
    pub duration_ns: u64,
    pub calls: u64,
    pub bytes: u64,
    pub latency_sum_ns: u64,
    pub submit_latency_sum_ns: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LoggedIo {
    pub end_ns: u64,
    pub direction: Direction,
    pub offset: u64,
    pub len: u32,
    pub latency_ns: u64,
    pub submit_latency_ns: u64,
}

/// Where workers' time went.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cpu {
    /// The sum of the workers' lifetimes.
    pub worker_seconds: f64,
    pub user_seconds: f64,
    pub system_seconds: f64,
    /// Ready to run, with no CPU free.
    pub run_queue_seconds: Option<f64>,
    /// Waiting for a rate limit, a pause, a sender or another worker.
    pub paced_seconds: f64,
    pub context_switches: u64,
    pub major_faults: u64,
    pub minor_faults: u64,
}

impl Cpu {
    pub fn busy_seconds(self) -> f64 {
        self.user_seconds + self.system_seconds
    }

    /// The time that is left once running, the run queue and pacing are taken out.
    pub fn io_wait_seconds(self) -> f64 {
        let known =
            self.busy_seconds() + self.run_queue_seconds.unwrap_or(0.0) + self.paced_seconds;
        (self.worker_seconds - known).max(0.0)
    }

    /// Waiting for a device takes CPU time of its own, so a bare majority is not CPU-bound.
    pub fn bound(self) -> Option<Bound> {
        let on_cpu_seconds = self.busy_seconds() + self.run_queue_seconds.unwrap_or(0.0);
        let wait =
            if self.paced_seconds > self.io_wait_seconds() { Bound::Pace } else { Bound::Io };
        let is_on_cpu = on_cpu_seconds >= self.worker_seconds * CPU_BOUND_SHARE;
        (self.worker_seconds > 0.0).then_some(if is_on_cpu { Bound::Cpu } else { wait })
    }
}

impl std::ops::Add for Cpu {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let run_queues = self.run_queue_seconds.zip(other.run_queue_seconds);
        Self {
            worker_seconds: self.worker_seconds + other.worker_seconds,
            user_seconds: self.user_seconds + other.user_seconds,
            system_seconds: self.system_seconds + other.system_seconds,
            run_queue_seconds: run_queues.map(|(one, other)| one + other),
            paced_seconds: self.paced_seconds + other.paced_seconds,
            context_switches: self.context_switches + other.context_switches,
            major_faults: self.major_faults + other.major_faults,
            minor_faults: self.minor_faults + other.minor_faults,
        }
    }
}
