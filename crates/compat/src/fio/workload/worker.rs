//! The worker that runs a task: its stream, its queue, its pace and what it measures.

use super::iolog_stream::LogStream;
use super::random::Choice;
use super::stream::JobStream;
use super::task::Task;
use crate::fio::input::Job;
use crate::fio::input::job::{READ, WRITE};
use iocause_workload::{Measuring, Pacing, Queue, Rate, Worker};
use std::sync::Arc;
use std::time::Duration;

/// How often fio samples throughput for its report.
const SAMPLE_WINDOW: Duration = Duration::from_millis(500);

/// `after` are the workers that it waits for.
pub fn of_task(task: Task, name: String, after: Vec<usize>) -> Worker {
    let task = Arc::new(task);
    let job = task.job.clone();
    let shared = task.clone();
    let mut worker = match task.log.clone() {
        _ if job.files.create_only => Worker::of_steps(name, 0, std::iter::empty),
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
        ..Pacing::default()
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
