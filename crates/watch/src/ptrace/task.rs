//! One traced thread: what happens at each of its stops.

use super::calls::{Completion, Pending};
use super::clock::{Clock, TaskClock};
use super::exit_skipper::ExitSkipper;
use super::meter::{Interval, Meter};
use super::tracee::{CallInfo, Stop, Tracee};
use super::wait_samples::{WaitSamples, task_state};
use crate::inspect::descriptors::{Handles, Process, Resolver};
use crate::inspect::faults::Faults;
use crate::inspect::files::Files;
use crate::inspect::report_device_read;
use crate::inspect::requests::Request;
use iocause_core::event::{Activity, Call, Direction, TaskId, Timing};
use iocause_core::{Event, EventSink, FileId};
use iocause_sys::procfs::{ProcDir, TaskState};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// The cost of a stop is measured again after this many followed calls.
const CALLS_A_CALIBRATION: u64 = 23;
/// Seen from outside, a task that was resumed more recently may still be in its last stop.
const SETTLED: Duration = Duration::from_micros(100);

pub const CLOSED_PROGRAM: &str = "the calls of a program that its own user may not inspect";

/// What all tasks share.
pub struct TracerState {
    pub files: Files,
    pub clock: Clock,
    pub has_times: bool,
    pub calls: u64,
    pub blind_spots: Vec<&'static str>,
}

impl TracerState {
    /// Says once that something is not visible.
    pub fn report_blind_spot(&mut self, what: &'static str, sink: &mut dyn EventSink) {
        if !self.blind_spots.contains(&what) {
            self.blind_spots.push(what);
            sink.record(&Event::NotVisible(what.to_owned()));
        }
    }
}

/// The surroundings of one stop.
pub struct StopContext<'a> {
    /// The task stopped at some moment in this range.
    pub when: &'a RangeInclusive<Instant>,
    pub process: &'a mut Process,
    pub shared: &'a mut TracerState,
    pub sink: &'a mut dyn EventSink,
}

/// What the task is doing until its next stop.
#[derive(Debug, Clone, Copy)]
enum Phase {
    BetweenCalls,
    Call(Pending),
    /// See [`ExitSkipper`].
    UnfollowedCall {
        pending: Pending,
        cpu_ns: u64,
    },
    Calibration,
}

pub struct Task {
    tracee: Tracee,
    pub pid: u32,
    is_native: bool,
    handles: Handles,
    meter: Meter,
    pub clock: TaskClock,
    phase: Phase,
    exit_skipper: ExitSkipper,
    wait_samples: WaitSamples,
}

impl Task {
    pub fn new(
        tracee: Tracee,
        pid: u32,
        is_native: bool,
        directory: ProcDir,
        clock: &Clock,
    ) -> Self {
        let running = if is_native { Activity::Cpu } else { Activity::Unseen };
        Self {
            tracee,
            pid,
            is_native,
            meter: Meter::new(&directory),
            handles: Handles::new(directory, tracee.0),
            clock: TaskClock::new(TaskId(tracee.0), running, clock),
            phase: Phase::BetweenCalls,
            exit_skipper: ExitSkipper::default(),
            wait_samples: WaitSamples::default(),
        }
    }

    /// Accounts for the interval that has ended and resumes the task. Returns a file that it
    /// changed in a way that other processes' descriptors must learn of.
    pub fn serve(&mut self, stop: Stop, context: &mut StopContext<'_>) -> Option<FileId> {
        let info = self.tracee.call_info();
        let mut changed = None;
        match (self.phase, stop, &info) {
            (Phase::Calibration, Stop::Pause, _) => {
                self.phase = Phase::BetweenCalls;
                context.shared.clock.calibrate(self.meter.lap(context.when, false));
            }
            (Phase::Call(pending), Stop::CallExit, Some(info)) => {
                changed = self.end_call(pending, info, context)
            }
            _ => self.end_between_calls(
                stop == Stop::Exiting && !self.is_exiting_voluntarily(),
                context,
            ),
        }
        self.wait_samples.end_interval();
        if let (Stop::CallEntry, Some(info)) = (stop, &info) {
            self.begin_call(info, context);
        }
        self.clock.catch_up(&context.shared.clock, context.sink);
        self.meter.resumed_at = Instant::now();
        context.shared.clock.resumed_at = self.meter.resumed_at;
        match self.phase {
            Phase::Call(_) => self.tracee.resume_until_call_exit(),
            _ => self.tracee.resume(stop),
        }
        changed
    }

    fn begin_call(&mut self, info: &CallInfo, context: &mut StopContext<'_>) {
        let call = info.call();
        let request = Request::decode(&call);
        match request {
            Request::Opaque(what) => context.shared.report_blind_spot(what, context.sink),
            // The faults so far are not the new mapping's.
            Request::Map { .. } => self.meter.skip_faults(&self.handles.directory),
            _ => {}
        }
        if let Some(pending) = Pending::begin(request, &call, &mut self.resolver(context)) {
            let is_countable =
                |_: &u64| pending.buffered_transfer().is_none() || self.meter.settle();
            self.phase = match self.exit_skipper.take(&pending).filter(is_countable) {
                Some(cpu_ns) => Phase::UnfollowedCall { pending, cpu_ns },
                None => Phase::Call(pending),
            };
        }
        if self.meter.is_refused && self.handles.directory.link("cwd").is_none() {
            context.shared.report_blind_spot(CLOSED_PROGRAM, context.sink);
        }
    }

    fn end_call(
        &mut self,
        pending: Pending,
        info: &CallInfo,
        context: &mut StopContext<'_>,
    ) -> Option<FileId> {
        self.phase = Phase::BetweenCalls;
        let interval = self.meter.lap(context.when, pending.may_read_ahead());
        let clock = &mut context.shared.clock;
        // A copy to or from a pipe that read nothing from a device slept on the pipe.
        let stream = self.wait_samples.stream.filter(|_| interval.read_bytes == 0);
        let asleep_ns = if stream.is_some() { 0 } else { interval.asleep_ns };
        let tiny = pending.tiny_transfer().filter(|_| asleep_ns == 0 && interval.read_bytes == 0);
        let (start_ns, timing) = self.clock.call(clock, Interval { asleep_ns, ..interval }, tiny);
        if asleep_ns < interval.asleep_ns {
            self.wait_samples.infer(interval);
            let waits = &mut self.wait_samples.waits;
            self.clock.wait(clock, interval.asleep_ns, *context.when.start(), waits, context.sink);
        }
        let result = info.result()?;
        self.exit_skipper.learn(&pending, timing, result.is_ok());
        context.shared.calls += 1;
        if context.shared.calls.is_multiple_of(CALLS_A_CALIBRATION) || !clock.is_calibrated() {
            self.tracee.pause_again();
            self.phase = Phase::Calibration;
        }
        self.report_call(pending, (start_ns, timing), result, interval.read_bytes, context)
    }

    fn report_call(
        &mut self,
        pending: Pending,
        (start_ns, mut timing): (u64, Timing),
        result: Result<u64, u16>,
        read_bytes: u64,
        context: &mut StopContext<'_>,
    ) -> Option<FileId> {
        timing.throttled_ns =
            self.wait_samples.throttles.take_share(true, timing.blocked_ns.unwrap_or(0));
        let timing = context.shared.has_times.then_some(timing);
        let completion =
            Completion { task: TaskId(self.tracee.0), start_ns, timing, result, read_bytes };
        pending.finish(completion, &mut self.resolver(context))
    }

    fn resolver<'a>(&'a mut self, context: &'a mut StopContext<'_>) -> Resolver<'a> {
        let (task, stream) = (&mut self.handles, &mut self.wait_samples.stream);
        Resolver {
            task,
            process: context.process,
            files: &mut context.shared.files,
            sink: context.sink,
            stream,
        }
    }

    /// Accounts for an interval that did not end at a call's exit. A wait that was cut off by the
    /// end of the process or of the watch delayed nothing, and is left out.
    pub fn end_between_calls(&mut self, is_cut_off: bool, context: &mut StopContext<'_>) {
        let phase = std::mem::replace(&mut self.phase, Phase::BetweenCalls);
        let needs_io = matches!(phase, Phase::UnfollowedCall { pending, .. } if pending.buffered_transfer().is_some());
        let mut interval = self.meter.lap(context.when, needs_io);
        self.wait_samples.infer(interval);
        let faults =
            (interval.read_bytes > 0).then(|| self.meter.faults(&self.handles.directory, interval));
        let faults =
            faults.filter(|faults| faults.major > 0 || matches!(phase, Phase::BetweenCalls));
        if let Some(faults) = faults {
            self.report_faults(faults, &mut interval, context);
        }
        let mut call_cpu_ns = 0;
        if let Phase::UnfollowedCall { pending, cpu_ns } = phase {
            self.end_unfollowed_call(pending, cpu_ns, &mut interval, context);
            call_cpu_ns = cpu_ns;
        }
        let clock = &mut context.shared.clock;
        self.clock.run(clock, interval, call_cpu_ns);
        if interval.asleep_ns > 0 && !is_cut_off {
            let waits = &mut self.wait_samples.waits;
            self.clock.wait(clock, interval.asleep_ns, *context.when.start(), waits, context.sink);
        }
    }

    /// Takes the call's sleep out of `interval`.
    fn end_unfollowed_call(
        &mut self,
        pending: Pending,
        cpu_ns: u64,
        interval: &mut Interval,
        context: &mut StopContext<'_>,
    ) {
        let moved_bytes = pending.buffered_transfer().map(|(direction, len)| match direction {
            Direction::Read => interval.reads.bytes.min(len),
            Direction::Write => interval.writes.bytes.min(len),
        });
        let asleep_ns = self.wait_samples.waits.take_share(Activity::OtherDisk, interval.asleep_ns);
        interval.asleep_ns -= asleep_ns;
        if asleep_ns > 0 || moved_bytes == Some(0) {
            self.exit_skipper.end_run(&pending);
        }
        let timed = self.clock.spend(&mut context.shared.clock, cpu_ns, asleep_ns);
        self.report_call(
            pending,
            timed,
            Ok(moved_bytes.unwrap_or(0)),
            interval.read_bytes,
            context,
        );
    }

    /// Takes the reads out of `interval`, and their sleep too if they were of a data file.
    fn report_faults(
        &mut self,
        faults: Faults,
        interval: &mut Interval,
        context: &mut StopContext<'_>,
    ) {
        let read_bytes = std::mem::take(&mut interval.read_bytes);
        let StopContext { process, shared, sink, .. } = context;
        let (task, id) = (&self.handles.directory, TaskId(self.tracee.0));
        let Some(call) = process.attribute_faults(task, id, faults, &mut shared.files, *sink)
        else {
            return;
        };
        let asleep_ns = self.wait_samples.waits.take_share(Activity::OtherDisk, interval.asleep_ns);
        interval.asleep_ns -= asleep_ns;
        let (start_ns, timing) = self.clock.spend(&mut shared.clock, 0, asleep_ns);
        let call = Call { start_ns, timing: shared.has_times.then_some(timing), ..call };
        report_device_read(&call, read_bytes, *sink);
        sink.record(&Event::Call(call));
    }

    fn is_exiting_voluntarily(&self) -> bool {
        let is_exit = |number| number == libc::SYS_exit || number == libc::SYS_exit_group;
        // The main thread stands for the process, even when it is killed.
        self.tracee.0 == self.pid
            || matches!(task_state(&self.handles), Some(TaskState::InCall(call)) if is_exit(call.number))
    }

    pub fn sample_wait(&mut self) {
        match self.phase {
            _ if self.meter.resumed_at.elapsed() < SETTLED => {}
            Phase::Call(_) => self.wait_samples.sample_in_call(&self.handles),
            _ => self.wait_samples.sample_between_calls(&self.handles, &self.meter, self.is_native),
        }
    }
}
