//! The figures that all of fio's formats share: one summary for each job or reporting group.

use super::run::Run;
use crate::fio::input::Job;
use crate::fio::input::job::{READ, Report, TRIM, WRITE};
use crate::fio::workload::Member;
use iocause_core::latency::Latency;
use iocause_workload::SteadyStateResult;
use iocause_workload::trial::{Cpu, Flow, Sample, StopReason, WorkerResult};
use std::time::Duration;

/// `EILSEQ`, `EINTR` and `EIO`, as fio reports them on the common architectures.
const BAD_DATA: i32 = 84;
const INTERRUPTED: i32 = 4;
const IO_ERROR: i32 = 5;

/// The tops of fio's latency classes within one unit.
pub const CLASS_TOPS: [u64; 10] = [2, 4, 10, 20, 50, 100, 250, 500, 750, 1000];
pub const DEPTH_NAMES: [&str; 7] = ["1", "2", "4", "8", "16", "32", ">=64"];
pub const BATCH_NAMES: [&str; 7] = ["0", "4", "8", "16", "32", "64", ">=64"];
pub const LATENCY_NAMES: [&str; 3] = ["slat", "clat", "lat"];

pub struct Summary<'a> {
    pub job: &'a Job,
    pub group: usize,
    pub job_count: usize,
    pub error: i32,
    /// Reads, writes and trims.
    pub sides: [Side; 3],
    pub sync: Flow,
    pub cpu: Cpu,
    /// The sum of the jobs' times.
    pub job_seconds: f64,
    pub depth_percents: [f64; 7],
    /// Where a search for `latency_target` ended, or else `iodepth`.
    pub latency_depth: u32,
    pub steady_state: Option<&'a SteadyStateResult>,
}

#[derive(Default)]
pub struct Side {
    pub calls: u64,
    pub bytes: u64,
    pub short_calls: u64,
    pub seconds: f64,
    /// Submission, completion and total.
    pub latencies: [Option<Latency>; 3],
    pub kib_per_second: Spread,
    pub calls_per_second: Spread,
    /// Its part of its group's throughput.
    pub group_percent: f64,
}

#[derive(Default, Clone, Copy)]
pub struct Spread {
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub deviation: f64,
    pub count: usize,
}

impl Side {
    pub fn rate(&self, amount: u64) -> f64 {
        if self.seconds > 0.0 { amount as f64 / self.seconds } else { 0.0 }
    }

    pub fn milliseconds(&self) -> u64 {
        ((self.seconds * 1e3).round() as u64).max(self.calls.min(1))
    }

    fn new(job: &Job, results: &[&WorkerResult], direction: usize) -> Self {
        // fio counts what it does to a whole file as reads of all its blocks.
        let is_of_files = job.queue.engine.file_action().is_some();
        let flows = results.iter().map(|WorkerResult { work, .. }| {
            [if is_of_files { &work.file } else { &work.read }, &work.write, &work.trim][direction]
        });
        let flow = Flow::sum(flows.clone());
        if flow.calls == 0 {
            return Self::default();
        }
        let completion = flow.completion_latency.or(flow.latency.clone());
        let mut latencies = [flow.submit_latency, completion, flow.latency];
        for (latency, is_wanted) in latencies.iter_mut().zip(job.report.measures_latency) {
            latency.take_if(|_| !is_wanted);
        }
        let (report, block_bytes) = (&job.report, job.access.block_bounds(READ).0);
        Self {
            calls: if is_of_files { flow.bytes / block_bytes } else { flow.calls },
            bytes: flow.bytes,
            short_calls: flow.short_calls,
            seconds: results
                .iter()
                .map(|result| seconds(job, result, direction))
                .fold(0.0, f64::max),
            latencies,
            kib_per_second: sampled(flows.clone(), report, report.bandwidth_window, |sample| {
                sample.bytes as f64 / 1024.0
            }),
            calls_per_second: sampled(flows, report, report.iops_window, |sample| {
                sample.calls as f64
            }),
            group_percent: 0.0,
        }
    }
}

/// The rate in each `window`. The jobs' samples are of one length, so those at one position add up.
fn sampled<'a>(
    flows: impl Iterator<Item = &'a Flow> + Clone,
    report: &Report,
    window: Duration,
    amount: fn(&Sample) -> f64,
) -> Spread {
    let is_logged = report.has_logs() && !report.log_window.is_zero();
    let joined = if is_logged {
        1
    } else {
        window.div_duration_f64(report.sample_window()).round() as usize
    };
    let count =
        flows.clone().map(|flow| flow.samples.len()).filter(|len| *len > 0).min().unwrap_or(0)
            / joined;
    let rate = |samples: &[Sample]| {
        samples.iter().map(amount).sum::<f64>() * 1e9
            / samples.iter().map(|sample| sample.duration_ns).sum::<u64>().max(1) as f64
    };
    let total = |at: usize| {
        flows
            .clone()
            .filter_map(|flow| flow.samples.get(at * joined..(at + 1) * joined))
            .map(rate)
            .sum()
    };
    Spread::of(&(0..count).map(total).collect::<Vec<f64>>())
}

/// Reading back to verify lies between a pair of laps, and is no part of the time for writing.
fn seconds(job: &Job, result: &WorkerResult, direction: usize) -> f64 {
    let pair_seconds = |laps: &[f64]| laps.get(1).unwrap_or(&result.seconds) - laps[0];
    let read_back_seconds: f64 = result.laps_seconds.chunks(2).map(pair_seconds).sum();
    match direction {
        WRITE | TRIM => result.seconds - read_back_seconds,
        _ if job.access.reads || job.verify.backlog > 0 || read_back_seconds == 0.0 => {
            result.seconds
        }
        _ => read_back_seconds,
    }
}

impl Spread {
    fn of(values: &[f64]) -> Self {
        let count = values.len();
        let mean = values.iter().sum::<f64>() / count.max(1) as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self {
            min: values.iter().copied().reduce(f64::min).unwrap_or(0.0),
            max: values.iter().copied().fold(0.0, f64::max),
            mean: mean.abs(),
            deviation: (squares.abs() / count.saturating_sub(1).max(1) as f64).sqrt(),
            count,
        }
    }
}

pub fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { 100.0 * part / whole } else { 0.0 }
}

impl<'a> Summary<'a> {
    fn new(run: &'a Run, members: &'a [Member]) -> Option<Self> {
        let first = members.first()?;
        let results: Vec<_> =
            members.iter().map(|member| run.result(member)).collect::<Option<_>>()?;
        let stop = results.iter().find_map(|result| result.stopped.as_ref());
        let mut depths = [0.0; 7];
        for (class, count) in results.iter().flat_map(|result| result.depths.iter().enumerate()) {
            depths[class.min(6)] += *count as f64;
        }
        let steady_states = &run.trial.phases[first.phase].steady_states;
        Some(Self {
            job: &first.job,
            group: first.group,
            job_count: members.len(),
            error: stop.map_or(0, |stop| match stop.reason {
                StopReason::BadData => BAD_DATA,
                StopReason::Interrupted => INTERRUPTED,
                StopReason::IoError => stop.errno.unwrap_or(IO_ERROR),
            }),
            sides: [READ, WRITE, TRIM].map(|direction| Side::new(&first.job, &results, direction)),
            sync: Flow::sum(results.iter().map(|result| &result.work.sync)),
            cpu: results.iter().filter_map(|result| result.cpu).fold(Cpu::default(), |a, b| a + b),
            job_seconds: results.iter().map(|result| result.seconds).sum(),
            latency_depth: results[0].target_depth.unwrap_or(first.job.queue.depth),
            depth_percents: depths.map(|count| percent(count, depths.iter().sum())),
            steady_state: first.steady_state.and_then(|index| steady_states.get(index)),
        })
    }

    /// User and system time, as shares of the jobs' time.
    pub fn cpu_percents(&self) -> [f64; 2] {
        [self.cpu.user_seconds, self.cpu.system_seconds]
            .map(|seconds| percent(seconds, self.cpu.worker_seconds))
    }

    /// The share of the I/Os in each class of completion latency: ten each for nanoseconds,
    /// microseconds and milliseconds, then up to two seconds, then the rest.
    pub fn latency_percents(&self) -> [f64; 32] {
        let tops =
            [1, 1000, 1_000_000].into_iter().flat_map(|unit| CLASS_TOPS.map(|top| top * unit));
        let tops: Vec<u64> = tops.chain([2_000_000_000]).collect();
        let mut counts = [0.0; 32];
        for latency in self.sides.iter().filter_map(|side| side.latencies[1].as_ref()) {
            for (ns, count) in &latency.buckets {
                counts[tops.partition_point(|top| top <= ns)] += *count as f64;
            }
        }
        counts.map(|count| percent(count, counts.iter().sum()))
    }

    /// The sizes of submissions and of reaps, which are known only where they cannot pass 4.
    pub fn batch_percents(&self) -> [Option<[f64; 7]>; 2] {
        let queue = &self.job.queue;
        let is_small =
            |most: u32| !queue.engine.queues() || queue.depth <= 4 || (1..=4).contains(&most);
        [queue.submit_batch, queue.complete_max.unwrap_or(1).max(queue.complete_min)]
            .map(|most| is_small(most).then_some([0.0, 100.0, 0.0, 0.0, 0.0, 0.0, 0.0]))
    }
}

/// One for each job, or for each group with `group_reporting`.
pub fn summaries<'a>(run: &'a Run) -> Vec<Summary<'a>> {
    let is_merged =
        |one: &Member, next: &Member| one.group == next.group && next.job.report.by_group;
    let mut all: Vec<Summary> =
        run.members.chunk_by(is_merged).filter_map(|members| Summary::new(run, members)).collect();
    for group in all.chunk_by_mut(|one, next| one.group == next.group) {
        for direction in [READ, WRITE, TRIM] {
            let whole = group_side(group, direction);
            for side in group.iter_mut().map(|summary| &mut summary.sides[direction]) {
                let own_rate = side.kib_per_second.mean * 1024.0;
                side.group_percent = percent(own_rate, whole.rate(whole.bytes)).min(100.0);
            }
        }
    }
    all
}

/// A group's bytes, over the time of its slowest job.
pub fn group_side(group: &[Summary], direction: usize) -> Side {
    let sides = group.iter().map(|summary| &summary.sides[direction]);
    Side {
        bytes: sides.clone().map(|side| side.bytes).sum(),
        seconds: sides.map(|side| side.seconds).fold(0.0, f64::max),
        ..Side::default()
    }
}

pub fn mean(values: &[u64]) -> u64 {
    values.iter().sum::<u64>() / values.len().max(1) as u64
}
