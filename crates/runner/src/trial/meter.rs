//! A worker's counts, latencies and samples, gathered in the timed loop.

use iocause_core::event::Direction;
use iocause_core::latency::LatencyRecorder;
use iocause_workload::Measuring;
use iocause_workload::trial::{Flow, LoggedIo, Sample, Work, WorkerResult};
use std::ops::Range;

/// Room that is set aside before the clock starts. Untouched, it costs no memory.
const RESERVED_SAMPLES: usize = 1 << 13;
const RESERVED_LOG_ENTRIES: usize = 1 << 20;

/// When a request was made, handed to the kernel, and seen to be complete.
#[derive(Debug, Clone, Copy, Default)]
pub struct Times {
    pub queued_ns: u64,
    pub submitted_ns: u64,
    pub completed_ns: u64,
}

pub struct Meter {
    measuring: Measuring,
    start_ns: u64,
    read: Gauge,
    write: Gauge,
    pub sync: Gauge,
    pub other: Gauge,
    pub trim: Gauge,
    pub file: Gauge,
    pub failed_calls: u64,
    pub paced_ns: u64,
    depths: [u64; 16],
    depth_sum: u64,
    laps_seconds: Vec<f64>,
    log: Vec<LoggedIo>,
}

impl Meter {
    pub fn new(measuring: Measuring, queues: bool) -> Self {
        let transfers = || Gauge {
            submit: (measuring.latency && queues).then(Default::default),
            completion: (measuring.latency && queues).then(Default::default),
            samples: Vec::with_capacity(measuring.sample_window.map_or(0, |_| RESERVED_SAMPLES)),
            ..Gauge::new(measuring)
        };
        let log_entries = if measuring.logs_each_io { RESERVED_LOG_ENTRIES } else { 0 };
        Self {
            measuring,
            start_ns: 0,
            read: transfers(),
            write: transfers(),
            sync: Gauge::new(measuring),
            other: Gauge::new(measuring),
            trim: Gauge::new(measuring),
            file: Gauge::new(measuring),
            failed_calls: 0,
            paced_ns: 0,
            depths: [0; 16],
            depth_sum: 0,
            laps_seconds: Vec::with_capacity(8),
            log: Vec::with_capacity(log_entries),
        }
    }

    pub fn start(&mut self, now_ns: u64) {
        self.start_ns = now_ns;
        if let Some(window) = self.measuring.sample_window {
            for gauge in [&mut self.read, &mut self.write, &mut self.trim, &mut self.file] {
                gauge.window_ns = (window.as_nanos() as u64).max(1);
                gauge.sample_due_ns = gauge.window_ns;
            }
        }
    }

    pub fn start_ns(&self) -> u64 {
        self.start_ns
    }

    #[inline]
    pub fn count_depth(&mut self, depth: usize) {
        self.depths[(depth | 1).ilog2().min(15) as usize] += 1;
        self.depth_sum += depth as u64;
    }

    /// `None` before the first request.
    pub fn mean_depth(&self) -> Option<f64> {
        let requests: u64 = self.depths.iter().sum();
        (requests > 0).then(|| self.depth_sum as f64 / requests as f64)
    }

    pub fn lap(&mut self, now_ns: u64) {
        self.laps_seconds.push(now_ns.saturating_sub(self.start_ns) as f64 / 1e9);
    }

    #[inline(always)]
    pub fn transfer(&mut self, direction: Direction, offset: u64, len: usize, times: Times) {
        let gauge = if direction == Direction::Read { &mut self.read } else { &mut self.write };
        let latency_ns = times.completed_ns.saturating_sub(times.queued_ns);
        let submit_latency_ns = times.submitted_ns.saturating_sub(times.queued_ns);
        gauge.bytes += len as u64;
        gauge.call(latency_ns);
        if let (Some(submit), Some(completion)) = (&mut gauge.submit, &mut gauge.completion) {
            submit.record(submit_latency_ns);
            completion.record(latency_ns.saturating_sub(submit_latency_ns));
        }
        let end_ns = times.completed_ns.saturating_sub(self.start_ns);
        if end_ns >= gauge.sample_due_ns {
            gauge.close_sample(end_ns);
        }
        if self.measuring.logs_each_io {
            let len = len as u32;
            self.log.push(LoggedIo {
                end_ns,
                direction,
                offset,
                len,
                latency_ns,
                submit_latency_ns,
            });
        }
    }

    pub fn count_short_read(&mut self) {
        self.read.short_calls += 1;
    }

    /// A trim, or else an op on a whole file.
    pub fn request(&mut self, is_trim: bool, bytes: u64, span_ns: Range<u64>) {
        let gauge = if is_trim { &mut self.trim } else { &mut self.file };
        gauge.bytes += bytes;
        gauge.call(span_ns.end.saturating_sub(span_ns.start));
        let end_ns = span_ns.end.saturating_sub(self.start_ns);
        if end_ns >= gauge.sample_due_ns {
            gauge.close_sample(end_ns);
        }
    }

    /// All but the log.
    pub fn so_far(&self, end_ns: u64) -> WorkerResult {
        let [read, write, sync, trim, file, other] =
            [&self.read, &self.write, &self.sync, &self.trim, &self.file, &self.other]
                .map(Gauge::flow);
        WorkerResult {
            seconds: end_ns.saturating_sub(self.start_ns) as f64 / 1e9,
            work: Work { read, write, sync, trim, file, other, failed_calls: self.failed_calls },
            laps_seconds: self.laps_seconds.clone(),
            depths: self.depths,
            ..WorkerResult::default()
        }
    }

    pub fn take_log(&mut self) -> Vec<LoggedIo> {
        std::mem::take(&mut self.log)
    }
}

/// One kind of op.
#[derive(Default)]
pub struct Gauge {
    calls: u64,
    bytes: u64,
    short_calls: u64,
    latency: Option<LatencyRecorder>,
    submit: Option<LatencyRecorder>,
    completion: Option<LatencyRecorder>,
    window_ns: u64,
    sample_due_ns: u64,
    /// The totals when the last sample closed.
    sampled: Sample,
    samples: Vec<Sample>,
}

impl Gauge {
    fn new(measuring: Measuring) -> Self {
        let latency = measuring.latency.then(Default::default);
        Self { latency, sample_due_ns: u64::MAX, ..Self::default() }
    }

    #[inline]
    pub fn call(&mut self, latency_ns: u64) {
        self.calls += 1;
        if let Some(latency) = &mut self.latency {
            latency.record(latency_ns);
        }
    }

    #[cold]
    fn close_sample(&mut self, end_ns: u64) {
        let sum_ns =
            |recorder: &Option<LatencyRecorder>| recorder.as_ref().map_or(0, |it| it.sum_ns());
        let totals = Sample {
            end_ns,
            duration_ns: end_ns,
            calls: self.calls,
            bytes: self.bytes,
            latency_sum_ns: sum_ns(&self.latency),
            submit_latency_sum_ns: sum_ns(&self.submit),
        };
        let before = std::mem::replace(&mut self.sampled, totals);
        self.samples.push(Sample {
            end_ns,
            duration_ns: end_ns - before.end_ns,
            calls: totals.calls - before.calls,
            bytes: totals.bytes - before.bytes,
            latency_sum_ns: totals.latency_sum_ns.wrapping_sub(before.latency_sum_ns),
            submit_latency_sum_ns: totals
                .submit_latency_sum_ns
                .wrapping_sub(before.submit_latency_sum_ns),
        });
        self.sample_due_ns = (end_ns + 1).next_multiple_of(self.window_ns);
    }

    fn flow(&self) -> Flow {
        let [latency, submit_latency, completion_latency] =
            [&self.latency, &self.submit, &self.completion]
                .map(|recorder| recorder.as_ref().filter(|_| self.calls > 0)?.summary());
        let Self { calls, bytes, short_calls, .. } = *self;
        let samples = self.samples.clone();
        Flow { calls, bytes, latency, submit_latency, completion_latency, short_calls, samples }
    }
}
