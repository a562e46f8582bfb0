//! The timed loop: takes one worker's steps and gives them to its engine.
//!
//! Nothing here allocates or locks for a read or a write.

mod files;
mod pace;
mod transfer;

use super::feed::Inlet;
use super::lane::{Lane, NAP, Order};
use super::meter::Meter;
use super::phase::Stage;
use super::tap::Tap;
use super::usage::Usage;
use crate::engine::{Aio, Blocking, Buffers, Engine, Layered, Mapped, Null, Uring, Vectored};
use iocause_core::event::Direction;
use iocause_core::op::OpenFlags;
use iocause_core::{FileId, Op};
use iocause_workload::trial::{Cpu, Stop, StopReason, WorkerResult};
use iocause_workload::{EngineKind, Layer, Notice, OpStream, Step, Worker};
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use std::ops::Range;
use std::path::PathBuf;

/// A worker's result, and when it was measured.
pub struct Finished {
    pub result: WorkerResult,
    pub span_ns: Range<u64>,
    pub tap: Option<Tap>,
}

/// Why the loop ends before the stream does.
enum Halt {
    /// The stream had nothing to add when its time was up, or the whole run was called off.
    Quietly,
    Failed(Box<Stop>),
}

type Flow<T = ()> = Result<T, Halt>;

/// Sets a worker up, waits for the phase to start, and runs it. The error says what set-up lacked.
pub fn run(stage: &Stage, index: usize) -> Result<Finished, String> {
    let worker = &stage.phase.workers[index];
    let depth = worker.depth() as usize;
    let buffers = Buffers::new(depth, worker.max_io_bytes as usize, index as u64)
        .map_err(|errno| format!("cannot allocate its buffers: {errno}"))?;
    let unavailable = |errno| explain_unavailable(worker.engine, errno);
    let layer = stage.workload.settings.layer;
    if layer != Layer::None && worker.engine != EngineKind::Null {
        let may_write =
            &|file| stage.site.permit(Op::Open { file, flags: OpenFlags::WRITE }).is_ok();
        let is_direct = layer == Layer::CachedDirect;
        return drive(
            Layered { is_direct, shared: &stage.layer_files, may_write },
            buffers,
            stage,
            index,
        );
    }
    match worker.engine {
        EngineKind::Sync => drive(Blocking::Cursor, buffers, stage, index),
        EngineKind::Psync => drive(Blocking::Positional, buffers, stage, index),
        EngineKind::Pvsync => drive(Blocking::PositionalVectored, buffers, stage, index),
        EngineKind::Vsync => drive(Vectored::new(depth), buffers, stage, index),
        EngineKind::Mmap => drive(Mapped::catching_faults(), buffers, stage, index),
        EngineKind::Libaio => drive(Aio::new(depth).map_err(unavailable)?, buffers, stage, index),
        EngineKind::IoUring => {
            drive(Uring::new(worker.ring, &buffers).map_err(unavailable)?, buffers, stage, index)
        }
        EngineKind::Null => drive(Null, buffers, stage, index),
    }
}

fn explain_unavailable(engine: EngineKind, errno: Errno) -> String {
    let remedy = match (engine, errno) {
        (EngineKind::Libaio, Errno::AGAIN) => "; lower the depth, or raise fs.aio-max-nr",
        (EngineKind::IoUring, Errno::NOMEM) => "; lower the depth, or raise `ulimit -l`",
        (_, Errno::PERM | Errno::NOSYS) => "; this system turns it off, so choose another engine",
        _ => "",
    };
    format!("cannot start the {} engine: {errno}{remedy}", engine.name())
}

fn drive<E: Engine>(
    engine: E,
    buffers: Buffers,
    stage: &Stage,
    index: usize,
) -> Result<Finished, String> {
    let worker = &stage.phase.workers[index];
    let inlet = worker.feed.map(Inlet::open).transpose();
    let seed = stage.workload.settings.seed.unwrap_or(0).wrapping_add(index as u64);
    let driver = Driver {
        stage,
        worker,
        lane: &stage.lanes[index],
        stream: stage.workload.stream(worker),
        inlet: inlet.map_err(|error| format!("cannot connect its sender: {error}"))?,
        open_files: FxHashMap::with_capacity_and_hasher(64, Default::default()),
        paths: [PathBuf::with_capacity(256), PathBuf::with_capacity(256)],
        slots: transfer::Slots::new(buffers.slots()),
        meter: Meter::new(worker.measuring, E::QUEUES),
        pace: pace::Pace::new(worker, seed),
        tap: stage.taps.then(|| Tap::new(worker, stage.lanes.len())).flatten(),
        usage: Usage::default(),
        engine,
        buffers,
    };
    Ok(driver.run())
}

struct Driver<'a, E: Engine> {
    stage: &'a Stage<'a>,
    worker: &'a Worker,
    lane: &'a Lane,
    stream: Box<dyn OpStream>,
    inlet: Option<Inlet>,
    open_files: FxHashMap<FileId, E::File>,
    /// Room for the names of an op's files.
    paths: [PathBuf; 2],
    slots: transfer::Slots,
    meter: Meter,
    pace: pace::Pace,
    tap: Option<Tap>,
    /// When measuring began.
    usage: Usage,
    // Fields drop in order, and the engine must let go of the buffers first.
    engine: E,
    buffers: Buffers,
}

impl<E: Engine> Driver<'_, E> {
    fn run(mut self) -> Finished {
        self.stage.report_ready();
        while !self.stage.start.wait(1, NAP) {}
        self.wait_for_turn();
        self.begin();
        let ran = self.run_steps();
        if matches!(ran, Err(Halt::Failed(_))) {
            self.stage.order_all(Order::Abort);
        }
        let outcomes = [ran, self.drain_whatever_fails(), self.close_all()];
        let end_ns = self.stage.clock.now_ns();
        let stopped = outcomes.into_iter().find_map(|outcome| match outcome {
            Err(Halt::Failed(stop)) => Some(*stop),
            _ => None,
        });
        let cpu = Usage::of_thread().since(self.usage);
        if stopped.is_some() {
            self.stage.order_all(Order::Abort);
        } else if self.worker.pacing.ends_phase {
            self.stage.order_all(Order::WindUp);
        }
        self.stage.report_ended(self.lane);

        let (start_ns, paced_seconds) = (self.meter.start_ns(), self.meter.paced_ns as f64 / 1e9);
        let result = self.meter.finish(end_ns);
        // Usage is read just outside the clock, which shows in a run of microseconds.
        let inside = (result.seconds / cpu.busy_seconds()).min(1.0);
        let cpu = Some(Cpu {
            worker_seconds: result.seconds,
            paced_seconds,
            user_seconds: cpu.user_seconds * inside,
            system_seconds: cpu.system_seconds * inside,
            ..cpu
        });
        let result = WorkerResult { name: self.worker.name.clone(), cpu, stopped, ..result };
        Finished { result, span_ns: start_ns..end_ns, tap: self.tap }
    }

    fn run_steps(&mut self) -> Flow {
        loop {
            if self.pace.latest_ns >= self.pace.alarm_ns || self.lane.order() > self.pace.obeyed {
                self.attend()?;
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
            Step::Pause { ns } => self.sleep_until(self.stage.clock.now_ns().saturating_add(ns)),
            Step::Until { ns } => self.sleep_until(self.pace.began_ns.saturating_add(ns)),
            Step::Post { mark } => self.lane.mark.raise(mark),
            Step::Await { worker, mark } => self.wait_for(worker as usize, mark),
            Step::Lap => self.meter.lap(self.stage.clock.now_ns()),
            Step::Receive { max_len } => self.receive(max_len as usize)?,
        }
        Ok(())
    }

    /// Acts on an order, or on the end of the ramp or of the runtime.
    #[cold]
    fn attend(&mut self) -> Flow {
        let order = self.lane.order();
        if order == Order::Abort {
            return Err(Halt::Quietly);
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
        self.pace.wind_up();
        if self.stream.notify(Notice::TimeUp) { Ok(()) } else { Err(Halt::Quietly) }
    }

    fn receive(&mut self, max_len: usize) -> Flow {
        let Some(inlet) = &mut self.inlet else { return Ok(()) };
        // SAFETY: the slot is free, and is the one that the next write takes.
        let buffer = unsafe { self.buffers.bytes(self.slots.next_free(), max_len) };
        let start_ns = self.stage.clock.now_ns();
        let len = loop {
            match inlet.read(buffer) {
                Ok(Some(len)) => break len,
                Ok(None) if self.lane.order() == Order::Abort => return Err(Halt::Quietly),
                Ok(None) => {}
                Err(errno) => return Err(io_failure(errno, format!("cannot receive: {errno}"))),
            }
        };
        self.meter.paced_ns += self.stage.clock.now_ns().saturating_sub(start_ns);
        self.stream.received(&buffer[..len]).map_err(bad_data)
    }
}

fn io_failure(errno: Errno, message: String) -> Halt {
    let errno = Some(errno.raw_os_error());
    Halt::Failed(Box::new(Stop { reason: StopReason::IoError, errno, message }))
}

fn bad_data(message: String) -> Halt {
    Halt::Failed(Box::new(Stop { reason: StopReason::BadData, errno: None, message }))
}
