//! The worker that runs a task: its stream, its queue, its pace and what it measures.

use super::file_stream::FileStream;
use super::iolog_stream::LogStream;
use super::random::Choice;
use super::stream::JobStream;
use super::task::Task;
use crate::fio::input::Job;
use crate::fio::input::job::{Priority, READ, WRITE};
use iocause_workload::{LatencyTarget, Measuring, Pacing, Queue, Rate, Scheduling, Share, Worker};
use std::sync::Arc;
use std::time::Duration;

/// For a `latency_target` that is given no window.
const LATENCY_WINDOW: Duration = Duration::from_secs(1);
/// `IOPRIO_CLASS_BE`, which fio takes where only a level is given.
const BEST_EFFORT: u8 = 2;

/// `after` are the workers that it waits for.
pub fn of_task(task: Task, name: String, after: Vec<usize>) -> Worker {
    let task = Arc::new(task);
    let job = task.job.clone();
    let shared = task.clone();
    let mut worker = match task.log.clone() {
        _ if job.files.create_only => Worker::of_steps(name, 0, std::iter::empty),
        _ if let Some(action) = job.queue.engine.file_action() => {
            Worker::new(name, 0, move || FileStream::new(shared.clone(), action))
        }
        Some(log) => {
            Worker::new(name, log.max_io_bytes, move || LogStream::new(shared.clone(), log.clone()))
        }
        None => Worker::new(name, job.access.overall_block_bounds().1, move || {
            JobStream::new(shared.clone())
        }),
    };
    worker.expected_bytes = task.expected_bytes();
    worker.engine = job.queue.engine;
    worker.queue = queue(&job);
    worker.ring = job.queue.ring;
    worker.scheduling = scheduling(&task);
    worker.latency_target = latency_target(&job);
    worker.pacing = Pacing { after, ..pacing(&task) };
    worker.measuring = measuring(&job, task.is_peer);
    worker
}

fn pacing(task: &Task) -> Pacing {
    let job = &task.job;
    let (earliest, latest) = job.order.start_delay;
    let spread = (latest - earliest).mul_f64(task.seeds.generator(Choice::StartDelay).fraction());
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
        share: (job.pace.flow_weight > 0).then_some(Share {
            group: job.pace.flow_id,
            weight: job.pace.flow_weight,
            sleep: job.pace.flow_sleep,
        }),
        ..Pacing::default()
    }
}

fn scheduling(task: &Task) -> Scheduling {
    let Priority { cpus, splits_cpus, nice, io_class, io_level } = &task.job.priority;
    let own_cpu = cpus.iter().cycle().nth(task.number - 1).filter(|_| *splits_cpus);
    let class = io_class.filter(|class| *class > 0).unwrap_or(BEST_EFFORT);
    Scheduling {
        cpus: own_cpu.map_or_else(|| cpus.clone(), |cpu| vec![*cpu]),
        nice: *nice,
        io_priority: io_class.or(*io_level).map(|_| (class, io_level.unwrap_or(0))),
    }
}

fn latency_target(job: &Job) -> Option<LatencyTarget> {
    let queue = &job.queue;
    (!queue.latency_target.is_zero()).then(|| LatencyTarget {
        latency: queue.latency_target,
        percent: queue.latency_percent,
        window: if queue.latency_window.is_zero() { LATENCY_WINDOW } else { queue.latency_window },
        keeps_running: queue.latency_run,
    })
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
    Measuring {
        latency: report.measures_latency.contains(&true) || !job.queue.latency_target.is_zero(),
        sample_window: keeps_logs.then(|| report.sample_window()),
        logs_each_io: logs && report.log_window.is_zero(),
        logs_ops: keeps_logs && report.iolog.is_some(),
        uses_kernel_clock: report.uses_kernel_clock,
        snapshot_interval: None,
    }
}
