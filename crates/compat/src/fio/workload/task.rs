//! One clone of one job, resolved, and the worker that runs it.

use super::random::{Choice, Seeds};
use super::replay::{Log, LogStream};
use super::sizing::Region;
use super::stream::JobStream;
use crate::fio::input::Job;
use crate::fio::input::job::{Distribution, OpenSync, READ, WRITE};
use iocause_core::op::OpenFlags;
use iocause_workload::{Measuring, Pacing, Queue, Rate, Worker};
use std::sync::Arc;
use std::time::Duration;

/// How often fio samples throughput for its report.
const SAMPLE_WINDOW: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct Task {
    pub job: Arc<Job>,
    pub regions: Vec<Region>,
    /// `size`, resolved.
    pub size_bytes: u64,
    /// `io_size`, resolved.
    pub io_bytes: Option<u64>,
    /// The most that one pass moves.
    pub pass_bytes: u64,
    /// The most that all passes move.
    pub total_bytes: u64,
    pub seeds: Seeds,
    /// Tells this run's verified blocks from those that an earlier run left.
    pub run_mark: u64,
    /// Whether opening a file drops it from the cache.
    pub invalidates: bool,
    /// Whether it is reported as fio would report it.
    pub is_peer: bool,
    pub log: Option<Arc<Log>>,
}

impl Task {
    pub fn writes(&self) -> bool {
        self.job.writes()
    }

    pub fn reads_back(&self) -> bool {
        let verify = &self.job.verify;
        self.job.access.writes && verify.method.is_some() && verify.reads_back
    }

    pub fn checks_data(&self) -> bool {
        self.job.verify.method.is_some() && self.job.queue.engine.touches_files()
    }

    /// Whether it only reads, or only writes, blocks of one size at uniformly random places in one
    /// file, with nothing between them. That is the job that people measure a device's limit with.
    pub fn is_plain(&self) -> bool {
        let Job { access, flush, pace, verify, .. } = &*self.job;
        let direction = if access.reads { READ } else { WRITE };
        let (least, most) = access.block_bounds(direction);
        self.regions.len() == 1
            && access.reads != access.writes
            && access.is_random
            && (access.run_length, access.random_percent[direction]) == (1, 100)
            && access.distribution == Distribution::Uniform
            && [most, access.alignment_bytes(direction)] == [least; 2]
            && (flush.fsync_every, flush.fdatasync_every) == (0, 0)
            && pace.think.is_zero()
            && verify.method.is_none()
            && !verify.only
    }

    /// Whether a pass ends at `size`. Where each I/O is complete at once, fio goes on until the
    /// files are used up, which takes longer for a mixed job or one whose files are larger.
    pub fn stops_at_size(&self) -> bool {
        let queue = &self.job.queue;
        queue.engine.queues() || (!queue.engine.touches_files() && queue.depth > 1)
    }

    pub fn open_flags(&self) -> OpenFlags {
        self.open_flags_to(self.writes())
    }

    pub fn open_flags_to(&self, write: bool) -> OpenFlags {
        let files = &self.job.files;
        let mut flags = OpenFlags::READ;
        flags.set(OpenFlags::WRITE, write);
        flags.set(OpenFlags::CREATE, write && files.may_create);
        flags.set(OpenFlags::DIRECT, files.direct);
        flags.set(OpenFlags::SYNC, files.sync == OpenSync::All);
        flags.set(OpenFlags::DATA_SYNC, files.sync == OpenSync::Data);
        flags
    }

    /// The most I/Os that one pass is likely to make.
    pub fn most_ios(&self) -> u64 {
        self.pass_bytes / self.job.access.overall_block_bounds().0
    }

    /// What it reads and writes, unless the clock decides that.
    pub fn expected_bytes(&self) -> Option<u64> {
        if let Some(log) = &self.log {
            return Some(log.total_bytes);
        }
        let (amount, most) = (&self.job.amount, self.job.access.overall_block_bounds().1);
        let by_count = amount.number_ios.saturating_mul(amount.loops).saturating_mul(most);
        let bytes = if by_count > 0 { by_count.min(self.total_bytes) } else { self.total_bytes };
        let is_doubled = self.reads_back() && self.writes() && !self.job.access.reads;
        (!amount.time_based).then(|| bytes.saturating_mul(1 + u64::from(is_doubled)))
    }

    /// `after` are the workers that it waits for.
    pub fn into_worker(self, name: String, after: Vec<usize>) -> Worker {
        let task = Arc::new(self);
        let job = task.job.clone();
        let shared = task.clone();
        let mut worker = match task.log.clone() {
            _ if job.files.create_only => Worker::of_steps(name, 0, std::iter::empty),
            Some(log) => Worker::new(name, log.max_io_bytes, move || {
                LogStream::new(shared.clone(), log.clone())
            }),
            None => Worker::new(name, job.access.overall_block_bounds().1, move || {
                JobStream::new(shared.clone())
            }),
        };
        worker.expected_bytes = task.expected_bytes();
        worker.engine = job.queue.engine;
        worker.queue = queue(&job);
        worker.ring = job.queue.ring;
        worker.pacing = Pacing { after, ..task.pacing() };
        worker.measuring = measuring(&job, task.is_peer);
        worker
    }

    fn pacing(&self) -> Pacing {
        let job = &self.job;
        let (earliest, latest) = job.order.start_delay;
        let spread =
            (latest - earliest).mul_f64(self.seeds.generator(Choice::StartDelay).fraction());
        let rate = |at: usize| match (job.pace.bytes_per_second[at], job.pace.ios_per_second[at]) {
            (0, 0) => None,
            (0, calls) => Some(Rate::Calls(calls)),
            (bytes, _) => Some(Rate::Bytes(bytes)),
        };
        Pacing {
            start_delay: earliest + spread,
            ramp: job.amount.ramp,
            runtime: Some(job.amount.runtime).filter(|runtime| !runtime.is_zero()),
            ends_phase: job.order.exit_all,
            read_rate: rate(READ),
            write_rate: rate(WRITE),
            is_poisson: job.pace.is_poisson,
            ..Pacing::default()
        }
    }
}

fn queue(job: &Job) -> Queue {
    let (asked, depth) = (&job.queue, job.queue.depth);
    let or_depth = |count: u32| if count == 0 { depth } else { count.min(depth) };
    let complete_min = asked.complete_min.min(depth);
    Queue {
        depth,
        submit_batch: or_depth(asked.submit_batch),
        complete_min,
        complete_max: asked.complete_max.unwrap_or(1).clamp(complete_min.max(1), depth),
        low_water: or_depth(asked.low.unwrap_or(0)),
    }
}

fn measuring(job: &Job, keeps_logs: bool) -> Measuring {
    let report = &job.report;
    let logs = keeps_logs && report.has_logs();
    let window =
        if logs && !report.log_window.is_zero() { report.log_window } else { SAMPLE_WINDOW };
    Measuring {
        latency: report.measures_latency.contains(&true),
        sample_window: (keeps_logs && (logs || report.measures_bandwidth)).then_some(window),
        logs_each_io: logs && report.log_window.is_zero(),
    }
}
