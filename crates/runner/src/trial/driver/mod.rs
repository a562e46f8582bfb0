//! The timed loop: takes one worker's steps and gives them to its engine.
//!
//! Nothing here allocates or locks for a read or a write.

mod depth_search;
mod files;
mod goal;
mod pace;
mod share;
mod transfer;

use super::call_log::CallLog;
use super::feed::FeedReader;
use super::meter::Meter;
use super::running_phase::RunningPhase;
use super::usage::Usage;
use super::worker_state::{Order, POLL_INTERVAL, WorkerState};
use crate::engine::{self, Buffers, Engine, Layered, WithEngine};
use iocause_core::event::Direction;
use iocause_core::op::OpenFlags;
use iocause_core::{FileId, Op};
use iocause_workload::trial::{Cpu, Depth, Stop, StopReason, WorkerResult};
use iocause_workload::{Layer, MAX_WORKERS, Notice, OpStream, Quota, Step, Worker};
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

/// A worker's result, and when it was measured.
pub struct Finished {
    pub result: WorkerResult,
    pub span_ns: Range<u64>,
    pub call_log: Option<CallLog>,
}

/// Why the loop ends before the stream does.
enum EarlyExit {
    /// The stream had nothing to add when its time was up, or the whole run was called off.
    Ended,
    Failed(Box<Stop>),
}

type Flow<T = ()> = Result<T, EarlyExit>;

/// Sets a worker up, waits for the phase to start, and runs it. The error says what set-up lacked.
pub fn run(running: &RunningPhase, index: usize) -> Result<Finished, String> {
    let worker = &running.phase.workers[index];
    super::scheduling::apply(&worker.scheduling)?;
    let depth = worker.depth() as usize;
    let buffers = Buffers::new(depth, worker.max_io_bytes as usize, index as u64)
        .map_err(|errno| format!("cannot allocate its buffers: {errno}"))?;
    let (launch, layer) = (Launch { running, index }, running.workload.settings.layer);
    if layer == Layer::None || !worker.engine.touches_files() {
        return engine::start(worker, buffers, launch)?;
    }
    let may_write =
        &|file| running.workspace.permit(Op::Open { file, flags: OpenFlags::WRITE }).is_ok();
    let is_direct = layer == Layer::CachedDirect;
    launch.run(Layered { is_direct, shared: &running.layer_files, may_write }, buffers)
}

/// A worker that lacks only its engine.
struct Launch<'a> {
    running: &'a RunningPhase<'a>,
    index: usize,
}

impl WithEngine for Launch<'_> {
    type Output = Result<Finished, String>;

    fn run<E: Engine>(self, engine: E, buffers: Buffers) -> Self::Output {
        let Self { running, index } = self;
        let worker = &running.phase.workers[index];
        let feed = worker.feed.map(FeedReader::open).transpose();
        let settings = &running.workload.settings;
        let number = settings.rank.index as usize * MAX_WORKERS + index;
        let seed = settings.seed.unwrap_or(0).wrapping_add(number as u64);
        let driver = Driver {
            running,
            worker,
            state: &running.states[index],
            stream: running.workload.stream(worker),
            feed: feed.map_err(|error| format!("cannot connect its sender: {error}"))?,
            open_files: FxHashMap::with_capacity_and_hasher(64, Default::default()),
            paths: [PathBuf::with_capacity(256), PathBuf::with_capacity(256)],
            slots: transfer::Slots::new(buffers.slots()),
            meter: Meter::new(worker.measuring, E::QUEUES),
            pace: pace::Pace::new(worker, seed),
            share: share::Peers::new(running.phase, index),
            search: worker
                .latency_target
                .map(|target| depth_search::DepthSearch::new(target, worker.depth())),
            ops: Vec::new(),
            call_log: running
                .logs_calls
                .then(|| CallLog::new(worker, running.states.len()))
                .flatten(),
            usage: Usage::default(),
            has_opened_direct: false,
            engine,
            buffers,
        };
        Ok(driver.run())
    }
}

struct Driver<'a, E: Engine> {
    running: &'a RunningPhase<'a>,
    worker: &'a Worker,
    state: &'a WorkerState,
    stream: Box<dyn OpStream>,
    feed: Option<FeedReader>,
    open_files: FxHashMap<FileId, E::File>,
    /// Room for the names of an op's files.
    paths: [PathBuf; 2],
    slots: transfer::Slots,
    meter: Meter,
    pace: pace::Pace,
    share: Option<share::Peers>,
    search: Option<depth_search::DepthSearch>,
    ops: Vec<(u64, Op)>,
    call_log: Option<CallLog>,
    /// When measuring began.
    usage: Usage,
    has_opened_direct: bool,
    // Fields drop in order, and the engine must let go of the buffers first.
    engine: E,
    buffers: Buffers,
}

impl<E: Engine> Driver<'_, E> {
    fn run(mut self) -> Finished {
        self.running.report_ready();
        while !self.running.start.wait(1, POLL_INTERVAL) {}
        self.schedule_snapshot();
        if self.search.is_some() {
            self.slots.limit = 1;
        }
        self.wait_for_turn();
        self.begin();
        if self.running.phase.quota == Some(Quota::Keeps) {
            self.aim_at(self.running.workspace.quota_requests.load(Relaxed));
        }
        let ran = self.run_steps();
        if matches!(ran, Err(EarlyExit::Failed(_))) {
            self.running.order_all(Order::Abort);
        }
        let outcomes = [ran, self.drain_whatever_fails(), self.close_all()];
        let end_ns = self.running.clock.now_ns();
        let stopped = outcomes.into_iter().find_map(|outcome| match outcome {
            Err(EarlyExit::Failed(stop)) => Some(*stop),
            _ => None,
        });
        let cpu = Usage::of_thread().since(self.usage);
        if stopped.is_some() {
            self.running.order_all(Order::Abort);
        } else if self.worker.pacing.ends_phase {
            self.running.order_all(Order::TimeUp);
        }
        self.running.report_ended(self.state);

        let (log, ops) = (self.meter.take_log(), std::mem::take(&mut self.ops));
        let result = WorkerResult { stopped, ..self.result(end_ns, cpu) };
        if self.worker.measuring.snapshot_interval.is_some() {
            self.state.publish(result.clone());
        }
        let (result, span_ns) =
            (WorkerResult { log, ops, ..result }, self.meter.start_ns()..end_ns);
        Finished { result, span_ns, call_log: self.call_log }
    }

    fn result(&self, end_ns: u64, cpu: Cpu) -> WorkerResult {
        let result = self.meter.so_far(end_ns);
        // Usage is read just outside the clock, which shows in a run of microseconds.
        let inside = (result.seconds / cpu.busy_seconds()).min(1.0);
        let cpu = Some(Cpu {
            worker_seconds: result.seconds,
            paced_seconds: self.meter.paced_ns as f64 / 1e9,
            user_seconds: cpu.user_seconds * inside,
            system_seconds: cpu.system_seconds * inside,
            ..cpu
        });
        let target_depth = self.search.as_ref().map(|_| self.slots.limit as u32);
        let depth = self.depth().filter(|_| target_depth.is_none());
        WorkerResult { name: self.worker.name.clone(), cpu, depth, target_depth, ..result }
    }

    fn depth(&self) -> Option<Depth> {
        let (engine, asked) = (self.worker.engine, self.worker.queue.depth);
        let mean = self.meter.mean_depth().filter(|_| asked > 1 && engine.touches_files())?;
        // Such requests have finished, one after another, and only wait to be reaped.
        let is_serial = engine.queues_only_direct() && !self.has_opened_direct;
        Some(Depth { asked, reached: if is_serial { 1.0 } else { mean } })
    }

    fn run_steps(&mut self) -> Flow {
        loop {
            if self.pace.latest_ns >= self.pace.alarm_ns.min(self.pace.snapshot_ns)
                || self.state.order() > self.pace.obeyed
            {
                self.handle_order_or_alarm()?;
            }
            match self.stream.next() {
                Some(Step::Do(Op::Read { file, offset, len })) => {
                    self.transfer(Direction::Read, file, offset, len as usize)?;
                }
                Some(Step::Do(Op::Write { file, offset, len })) => {
                    self.transfer(Direction::Write, file, offset, len as usize)?;
                }
                Some(step) => self.other_step(step)?,
                None => return Ok(()),
            }
        }
    }

    #[inline(never)]
    fn other_step(&mut self, step: Step) -> Flow {
        // Whatever comes next, a request left in flight would be charged with its time.
        self.drain()?;
        match step {
            Step::Do(op) => self.perform(op)?,
            Step::Drain => {}
            Step::Pause { ns } => self.sleep_until(self.running.clock.now_ns().saturating_add(ns)),
            Step::Until { ns } => self.sleep_until(self.pace.began_ns.saturating_add(ns)),
            Step::Post { mark } => self.state.mark.raise(mark),
            Step::Await { worker, mark } => self.wait_for(worker as usize, mark),
            Step::Lap => self.meter.lap(self.running.clock.now_ns()),
            Step::Receive { max_len } => self.receive(max_len as usize)?,
        }
        Ok(())
    }

    /// Acts on an order, a snapshot that is due, or the end of the ramp or of the runtime.
    #[cold]
    fn handle_order_or_alarm(&mut self) -> Flow {
        let order = self.state.order();
        if order == Order::Abort {
            return Err(EarlyExit::Ended);
        }
        if self.pace.latest_ns >= self.pace.snapshot_ns {
            self.state
                .publish(self.result(self.pace.latest_ns, Usage::of_thread().since(self.usage)));
            self.schedule_snapshot();
            if self.pace.latest_ns < self.pace.alarm_ns && order <= self.pace.obeyed {
                return Ok(());
            }
        }
        if self.pace.is_ramping {
            self.drain()?;
            self.meter = Meter::new(self.worker.measuring, E::QUEUES);
            self.begin_measuring();
            self.stream.notify(Notice::RampEnded);
            if order == Order::Run {
                return Ok(());
            }
        }
        if order == Order::Run && self.worker.pacing.catch_up_group.is_some() {
            self.begin_catching_up()?;
            if self.state.order() == Order::Run {
                return Ok(());
            }
        }
        self.pace.note_time_up();
        if self.stream.notify(Notice::TimeUp) { Ok(()) } else { Err(EarlyExit::Ended) }
    }

    fn log_op(&mut self, op: Op) {
        if self.worker.measuring.logs_ops {
            self.ops.push((self.running.clock.now_ns().saturating_sub(self.pace.began_ns), op));
        }
    }

    fn receive(&mut self, max_len: usize) -> Flow {
        let Some(feed) = &mut self.feed else { return Ok(()) };
        // SAFETY: the slot is free, and is the one that the next write takes.
        let buffer = unsafe { self.buffers.bytes(self.slots.next_free(), max_len) };
        let start_ns = self.running.clock.now_ns();
        let len = loop {
            match feed.read(buffer) {
                Ok(Some(len)) => break len,
                Ok(None) if self.state.order() == Order::Abort => return Err(EarlyExit::Ended),
                Ok(None) => {}
                Err(errno) => return Err(io_failure(errno, format!("cannot receive: {errno}"))),
            }
        };
        self.meter.paced_ns += self.running.clock.now_ns().saturating_sub(start_ns);
        self.stream.received(&buffer[..len]).map_err(bad_data)
    }
}

fn io_failure(errno: Errno, message: String) -> EarlyExit {
    let errno = Some(errno.raw_os_error());
    EarlyExit::Failed(Box::new(Stop { reason: StopReason::IoError, errno, message }))
}

fn bad_data(message: String) -> EarlyExit {
    EarlyExit::Failed(Box::new(Stop { reason: StopReason::BadData, errno: None, message }))
}
