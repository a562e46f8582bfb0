//! What one run of a workload measured.

mod ranks;
mod timeline;
mod worker;

pub use ranks::{FirstDone, RankResult};
pub use timeline::{Timeline, TimelineRecorder};
pub use worker::{Cpu, Depth, Flow, LoggedIo, Sample, Work, WorkerResult};

use crate::SteadyStateResult;
use iocause_core::Counts;
use iocause_core::latency::{Latency, whole};
use iocause_diagnose::Finding;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    /// The sum of the phases' times. Set-up and clean-up are left out.
    pub seconds: f64,
    #[serde(flatten)]
    pub counts: Counts,
    pub device_source: Option<DeviceSource>,
    /// All that the device read and wrote meanwhile, for any program, less known metadata of ours.
    pub whole_device_bytes: Option<u64>,
    /// Read and written together.
    pub bytes_per_second: Option<f64>,
    pub read_latency: Option<Latency>,
    pub write_latency: Option<Latency>,
    pub sync_latency: Option<Latency>,
    /// `None` on the model.
    pub cpu: Option<Cpu>,
    pub bound: Option<Bound>,
    /// Checked just before the clock started. `None` if no file started with data.
    pub cache: Option<CacheCheck>,
    pub timeline: Option<Timeline>,
    /// `None` if no diagnosis was made.
    pub findings: Option<Vec<Finding>>,
    /// Sentences on what limits the figures.
    pub remarks: Vec<String>,
    pub phases: Vec<PhaseResult>,
    /// Each rank's own part, under MPI.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<RankResult>,
    /// Why the trial ended early. Its figures then cover the part that ran.
    pub stopped: Option<Stop>,
}

impl Trial {
    /// What the workload read and wrote, together.
    pub fn moved_bytes(&self) -> u64 {
        self.counts.read_bytes.unwrap_or(0).saturating_add(self.counts.write_bytes.unwrap_or(0))
    }

    /// Sums up `phases`. What was seen of the device and the cache is left for the caller to add.
    pub fn of_phases(phases: Vec<PhaseResult>) -> Self {
        let workers = || phases.iter().flat_map(|phase| &phase.workers);
        let seconds = phases.iter().map(|phase| phase.seconds).sum();
        let work = Work::sum(workers().map(|worker| &worker.work));
        let cpu = workers().filter_map(|worker| worker.cpu).reduce(|sum, cpu| sum + cpu);
        let moved_bytes = work.read.bytes + work.write.bytes;
        Self {
            seconds,
            counts: work.counts(),
            bytes_per_second: (seconds > 0.0).then(|| moved_bytes as f64 / seconds),
            read_latency: work.read.latency.map(Latency::with_histogram),
            write_latency: work.write.latency.map(Latency::with_histogram),
            sync_latency: work.sync.latency.map(Latency::with_histogram),
            cpu,
            bound: cpu.and_then(Cpu::bound),
            phases,
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PhaseResult {
    pub name: String,
    pub seconds: f64,
    #[serde(flatten)]
    pub counts: Counts,
    pub latencies: Latencies,
    /// Under MPI, what all ranks had done when the first was through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_done: Option<FirstDone>,
    /// In the order of the phase's workers. Under MPI, one stands for all.
    pub workers: Vec<WorkerResult>,
    /// In the order of the phase's steady states.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steady_states: Vec<SteadyStateResult>,
}

impl PhaseResult {
    /// Its reads, writes, trims and file operations, and their bytes. Flushes are not among them.
    pub fn requests(&self) -> (u64, u64) {
        let flows = self.workers.iter().flat_map(|worker| {
            let work = &worker.work;
            [&work.read, &work.write, &work.trim, &work.file]
        });
        flows.fold((0, 0), |(calls, bytes), flow| {
            (flow.calls.saturating_add(calls), flow.bytes.saturating_add(bytes))
        })
    }

    pub fn new(name: &str, seconds: f64, workers: Vec<WorkerResult>) -> Self {
        let work = Work::sum(workers.iter().map(|worker| &worker.work));
        let (name, counts) = (name.to_owned(), work.counts());
        let latencies = Latencies {
            read: work.read.latency,
            write: work.write.latency,
            sync: work.sync.latency,
            trim: work.trim.latency,
            file: work.file.latency,
        };
        Self { name, seconds, counts, latencies, workers, ..Self::default() }
    }
}

/// Of all a phase's workers together. These keep their buckets when they are saved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Latencies {
    #[serde(with = "whole", skip_serializing_if = "Option::is_none")]
    pub read: Option<Latency>,
    #[serde(with = "whole", skip_serializing_if = "Option::is_none")]
    pub write: Option<Latency>,
    #[serde(with = "whole", skip_serializing_if = "Option::is_none")]
    pub sync: Option<Latency>,
    #[serde(with = "whole", skip_serializing_if = "Option::is_none")]
    pub trim: Option<Latency>,
    #[serde(with = "whole", skip_serializing_if = "Option::is_none")]
    pub file: Option<Latency>,
}

/// Where the device counts came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeviceSource {
    /// Exact, for the workload's own files.
    Bpf,
    /// Bytes read are the workers' own. The rest is the whole device's, so it includes metadata
    /// and other programs.
    Diskstats,
    /// Only the bytes that the workers read are known.
    TaskIo,
    Model,
}

/// What the workers spent most of their time on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bound {
    Io,
    /// Running, or waiting for a CPU.
    Cpu,
    /// Waiting for a rate limit, a pause, a sender or one another.
    Pace,
}

/// How much of the files' data was in the page cache.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CacheCheck {
    pub data_bytes: u64,
    pub cached_bytes: u64,
    /// Whether each file was in the state that the workload asked for.
    pub as_asked: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Stop {
    pub reason: StopReason,
    pub errno: Option<i32>,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopReason {
    Interrupted,
    /// A call failed, or a write was short.
    IoError,
    /// Data was not what was written or sent.
    BadData,
}
