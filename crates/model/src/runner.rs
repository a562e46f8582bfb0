//! One worker on virtual time.

use super::machine::{Access, Machine};
use iocause_core::latency::LatencyRecorder;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_workload::trial::{Flow, Work, WorkerResult};
use iocause_workload::{FeedKind, Notice, OpStream, Rate, Step, Worker};
use std::collections::BTreeMap;
use std::time::Duration;

/// What came of a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    DeviceTotals,
    Posted,
    /// It cannot go on until that worker has posted that mark, or has ended.
    Awaits {
        worker: usize,
        mark: u64,
    },
    Ended,
}

#[derive(Default)]
struct Meter {
    flow: Flow,
    latency: LatencyRecorder,
}

impl Meter {
    fn finish(self) -> Flow {
        Flow { latency: self.latency.summary(), ..self.flow }
    }
}

#[derive(Default)]
struct Meters {
    read: Meter,
    write: Meter,
    sync: Meter,
    other: Meter,
}

pub struct Runner<'a> {
    worker: &'a Worker,
    stream: Box<dyn OpStream>,
    pub clock_ns: u64,
    /// `u64::MAX` once it has ended.
    pub mark: u64,
    pub deadline_ns: Option<u64>,
    began_ns: u64,
    ramp_end_ns: Option<u64>,
    measured_from_ns: u64,
    is_stream_over: bool,
    open_files: BTreeMap<FileId, OpenFlags>,
    meters: Meters,
    laps_seconds: Vec<f64>,
}

pub fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

fn later(nanos: u64, delay: Duration) -> u64 {
    nanos.saturating_add(u64::try_from(delay.as_nanos()).unwrap_or(u64::MAX))
}

impl<'a> Runner<'a> {
    pub fn new(worker: &'a Worker, stream: Box<dyn OpStream>) -> Self {
        Self {
            worker,
            stream,
            clock_ns: 0,
            mark: 0,
            deadline_ns: None,
            began_ns: 0,
            ramp_end_ns: None,
            measured_from_ns: 0,
            is_stream_over: false,
            open_files: BTreeMap::new(),
            meters: Meters::default(),
            laps_seconds: Vec::new(),
        }
    }

    pub fn begin(&mut self, now_ns: u64) {
        let pacing = &self.worker.pacing;
        self.began_ns = later(now_ns, pacing.start_delay);
        (self.clock_ns, self.measured_from_ns) = (self.began_ns, self.began_ns);
        let ramp_end_ns = later(self.began_ns, pacing.ramp);
        self.ramp_end_ns = (!pacing.ramp.is_zero()).then_some(ramp_end_ns);
        let own_deadline_ns = pacing.runtime.map(|runtime| later(ramp_end_ns, runtime));
        self.deadline_ns = self.deadline_ns.into_iter().chain(own_deadline_ns).min();
    }

    pub fn step(&mut self, machine: &mut Machine) -> Progress {
        self.watch_the_clock();
        let step = if self.is_stream_over { None } else { self.stream.next() };
        match step {
            Some(Step::Do(op)) => self.perform(machine, op),
            Some(Step::Pause { ns }) => self.clock_ns = self.clock_ns.saturating_add(ns),
            Some(Step::Until { ns }) => self.wait_until(self.began_ns.saturating_add(ns)),
            Some(Step::Post { mark }) => {
                self.mark = mark;
                return Progress::Posted;
            }
            Some(Step::Await { worker, mark }) => {
                return Progress::Awaits { worker: worker as usize, mark };
            }
            Some(Step::Lap) => {
                self.laps_seconds.push(seconds(self.clock_ns - self.measured_from_ns))
            }
            Some(Step::Receive { .. }) => {
                let feed = self.worker.feed.filter(|feed| feed.kind == FeedKind::Tcp);
                let rate = feed.map(|feed| Rate::Bytes(feed.bytes_per_second));
                self.wait_until(self.due_ns(rate, &self.meters.write.flow));
            }
            Some(Step::Drain) => {}
            None => return self.end(machine),
        }
        Progress::DeviceTotals
    }

    pub fn wait_until(&mut self, time_ns: u64) {
        self.clock_ns = self.clock_ns.max(time_ns);
    }

    pub fn result(self) -> WorkerResult {
        let Meters { read, write, sync, other } = self.meters;
        let [read, write, sync, other] = [read, write, sync, other].map(Meter::finish);
        WorkerResult {
            name: self.worker.name.clone(),
            seconds: seconds(self.clock_ns - self.measured_from_ns),
            work: Work { read, write, sync, other, ..Work::default() },
            laps_seconds: self.laps_seconds,
            ..WorkerResult::default()
        }
    }

    fn watch_the_clock(&mut self) {
        if self.ramp_end_ns.take_if(|end_ns| *end_ns <= self.clock_ns).is_some() {
            (self.meters, self.measured_from_ns) = (Meters::default(), self.clock_ns);
            self.is_stream_over |= !self.stream.notify(Notice::RampEnded);
        }
        if self.deadline_ns.take_if(|end_ns| *end_ns <= self.clock_ns).is_some() {
            self.is_stream_over |= !self.stream.notify(Notice::TimeUp);
        }
    }

    fn perform(&mut self, machine: &mut Machine, op: Op) {
        let pacing = &self.worker.pacing;
        let flags = match op {
            Op::Open { file, flags } => {
                *self.open_files.entry(file).and_modify(|old| *old = flags).or_insert(flags)
            }
            Op::Close { file } => self.open_files.remove(&file).unwrap_or_default(),
            Op::Read { file, .. } => {
                self.wait_until(self.due_ns(pacing.read_rate, &self.meters.read.flow));
                *self.open_files.entry(file).or_default()
            }
            Op::Write { file, .. } => {
                self.wait_until(self.due_ns(pacing.write_rate, &self.meters.write.flow));
                *self.open_files.entry(file).or_default()
            }
            _ => OpenFlags::empty(),
        };
        let outcome = machine.apply(self.clock_ns, op, self.access(flags));
        let meter = match op {
            Op::Read { .. } => &mut self.meters.read,
            Op::Write { .. } => &mut self.meters.write,
            Op::Sync { .. } => &mut self.meters.sync,
            _ => &mut self.meters.other,
        };
        meter.flow.calls += 1;
        meter.flow.bytes += outcome.moved_bytes;
        meter.latency.record(outcome.done_ns - self.clock_ns);
        self.clock_ns = outcome.done_ns;
    }

    fn access(&self, flags: OpenFlags) -> Access {
        Access { flags, is_mapped: self.worker.engine.is_mapped() }
    }

    /// When a flow that is capped at `rate` may make its next call.
    fn due_ns(&self, rate: Option<Rate>, flow: &Flow) -> u64 {
        let (done, per_second) = match rate {
            Some(Rate::Bytes(per_second)) => (flow.bytes, per_second),
            Some(Rate::Calls(per_second)) => (flow.calls, per_second),
            None => return 0,
        };
        self.measured_from_ns.saturating_add((done as f64 * 1e9 / per_second as f64) as u64)
    }

    fn end(&mut self, machine: &mut Machine) -> Progress {
        for (file, flags) in std::mem::take(&mut self.open_files) {
            self.clock_ns =
                machine.apply(self.clock_ns, Op::Close { file }, self.access(flags)).done_ns;
        }
        self.mark = u64::MAX;
        Progress::Ended
    }
}
