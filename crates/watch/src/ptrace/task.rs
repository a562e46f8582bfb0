//! One traced thread: what happens at each of its stops.

use super::call_waits::{CallKey, FAULTS, RecentSightings, take_storage_in};
use super::calls::{Completion, Pending};
use super::clock::{Clock, TaskClock};
use super::exit_skipper::ExitSkipper;
use super::meter::{Interval, Meter};
use super::tracee::{CallInfo, Stop, Tracee};
use super::wait_samples::{WaitSamples, WaitSite, task_state};
use crate::inspect::copy_up;
use crate::inspect::descriptors::{Handles, Process, Resolver};
use crate::inspect::faults::Faults;
use crate::inspect::files::Files;
use crate::inspect::requests::{Name, Request};
use crate::inspect::sightings::{Share, Sighting, Sightings, report_waits_in_call};
use crate::inspect::waits::Waiting;
use crate::inspect::{report_device_read, report_unseen};
use iocause_core::event::{Activity, Call, Direction, StackId, TaskId, Timing};
use iocause_core::wait::{CallKind, WaitReason};
use iocause_core::{Event, EventSink, FileId};
use iocause_sys::procfs::{ProcDir, TaskState};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// The cost of a stop is measured again after this many followed calls.
const CALLS_A_CALIBRATION: u64 = 23;
/// Seen from outside, a task that was resumed more recently may still be in its last stop.
const SETTLED: Duration = Duration::from_micros(100);
/// A call that took less than this copied no file worth the look.
const LEAST_COPY_UP_NS: u64 = 100_000;

pub const CLOSED_PROGRAM: &str = "the calls of a program that its own user may not inspect";

/// What all tasks share.
pub struct TracerState {
    pub files: Files,
    pub clock: Clock,
    pub has_times: bool,
    pub calls: u64,
    pub sightings: Sightings,
    pub recent_sightings: RecentSightings,
    pub blind_spots: Vec<&'static str>,
}

impl TracerState {
    /// Says once that something is not visible.
    pub fn report_blind_spot(&mut self, what: &'static str, sink: &mut dyn EventSink) {
        if !self.blind_spots.contains(&what) {
            self.blind_spots.push(what);
            report_unseen(what.to_owned(), sink);
        }
    }

    /// Says once that something did not work as it does untraced, though it hides no cause.
    fn report_side_effect(&mut self, what: &'static str, sink: &mut dyn EventSink) {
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
    /// The kind of stream that this interval began with a call on.
    stream: Option<Activity>,
    /// The file that the call under way may make overlayfs copy.
    changed_name: Option<Name>,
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
            stream: None,
            changed_name: None,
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
        self.wait_samples.samples.clear();
        self.stream = None;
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
            Request::Opaque(what) if call.number == libc::SYS_ptrace => {
                context.shared.report_side_effect(what, context.sink)
            }
            Request::Opaque(what) => context.shared.report_blind_spot(what, context.sink),
            // The faults so far are not the new mapping's.
            Request::Map { .. } => self.meter.skip_faults(&self.handles.directory),
            _ => {}
        }
        if let Some(pending) = Pending::begin(request, &call, &mut self.resolver(context)) {
            self.changed_name = copy_up::changed_name(request, &call);
            if self.changed_name.is_some() {
                self.meter.settle_dirtied();
            }
            let is_countable =
                |_: &u64| pending.buffered_transfer().is_none() || self.meter.settle();
            self.phase = match self.exit_skipper.take(&pending).filter(is_countable) {
                Some(cpu_ns) => Phase::UnfollowedCall { pending, cpu_ns },
                None => Phase::Call(pending),
            };
        }
        if self.meter.is_refused && self.handles.directory.link("root").is_none() {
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
        let TracerState { clock, sightings, calls, .. } = &mut *context.shared;
        // A copy to or from a pipe that read nothing from a device slept on the pipe.
        let stream = self.stream.filter(|_| interval.read_bytes == 0);
        let asleep_ns = if stream.is_some() { 0 } else { interval.asleep_ns };
        let tiny = pending.tiny_transfer().filter(|_| asleep_ns == 0 && interval.read_bytes == 0);
        let (start_ns, timing) = self.clock.call(clock, Interval { asleep_ns, ..interval }, tiny);
        if let Some(stream) = stream {
            let share = Share { of: Waiting::Elsewhere(stream), ns: interval.asleep_ns, count: 0 };
            self.clock.wait(clock, &[share], *context.when.start(), sightings, context.sink);
        }
        let result = info.result()?;
        self.exit_skipper.learn(&pending, timing, result.is_ok());
        *calls += 1;
        if calls.is_multiple_of(CALLS_A_CALIBRATION) || !clock.is_calibrated() {
            self.tracee.pause_again();
            self.phase = Phase::Calibration;
        }
        if result.is_ok() && timing.elapsed_ns >= LEAST_COPY_UP_NS && context.shared.has_times {
            self.report_copy_up(interval, context.sink);
        }
        let mut waits = Vec::new();
        if asleep_ns > 0 {
            context.shared.recent_sightings.remember(
                CallKey::of(&pending, interval),
                pending.file(),
                &mut self.wait_samples.samples,
            );
            if self.wait_samples.samples.is_empty() {
                self.wait_samples.samples.add(Waiting::Elsewhere(Activity::OtherDisk), 1);
            }
            waits = take_storage_in(&mut self.wait_samples.share_out(interval, None), |_| true);
        }
        self.report_call(pending, (start_ns, timing), result, interval, waits, context)
    }

    fn report_copy_up(&self, interval: Interval, sink: &mut dyn EventSink) {
        let Some(name) = self.changed_name.filter(|_| interval.dirtied_bytes > 0) else { return };
        let (task, ago) =
            ((&self.handles.directory, self.handles.memory), self.meter.resumed_at.elapsed());
        if let Some(bytes) = copy_up::copied_bytes(task, name, ago, interval.dirtied_bytes) {
            sink.record(&Event::CopyUp { task: TaskId(self.tracee.0), bytes });
        }
    }

    fn report_call(
        &mut self,
        pending: Pending,
        (start_ns, mut timing): (u64, Timing),
        result: Result<u64, u16>,
        interval: Interval,
        waits: Vec<Share<Option<StackId>>>,
        context: &mut StopContext<'_>,
    ) -> Option<FileId> {
        if !waits.is_empty() {
            let like = CallKey::of(&pending, interval);
            timing.throttled_ns =
                self.report_waits((like, pending.file()), start_ns, waits, context);
        }
        let read_bytes = interval.read_bytes;
        let timing = context.shared.has_times.then_some(timing);
        let completion =
            Completion { task: TaskId(self.tracee.0), start_ns, timing, result, read_bytes };
        pending.finish(completion, &mut self.resolver(context))
    }

    /// Reports the waits of the call that comes next, and returns how long it was throttled.
    fn report_waits(
        &self,
        (like, file): (CallKey, Option<FileId>),
        start_ns: u64,
        mut waits: Vec<Share<Option<StackId>>>,
        context: &mut StopContext<'_>,
    ) -> u64 {
        let TracerState { sightings, recent_sightings, has_times, .. } = &mut *context.shared;
        recent_sightings.complete(&mut waits, like, file, sightings);
        if *has_times {
            report_waits_in_call(
                (TaskId(self.tracee.0), start_ns),
                like.kind,
                &waits,
                context.sink,
            );
        }
        let is_throttle =
            |wait: &&Share<_>| sightings.reason(wait.of, like.kind) == WaitReason::DirtyLimit;
        waits.iter().filter(is_throttle).map(|wait| wait.ns).sum()
    }

    fn resolver<'a>(&'a mut self, context: &'a mut StopContext<'_>) -> Resolver<'a> {
        let (task, stream) = (&mut self.handles, &mut self.stream);
        Resolver {
            task,
            process: context.process,
            files: &mut context.shared.files,
            sink: context.sink,
            stream,
        }
    }

    /// Accounts for an interval that did not end at a call's exit. A wait that was cut off by the
    /// end of the process or of the watch delayed nothing, and is left out unless it is a long one
    /// on storage.
    pub fn end_between_calls(&mut self, is_cut_off: bool, context: &mut StopContext<'_>) {
        let phase = std::mem::replace(&mut self.phase, Phase::BetweenCalls);
        let needs_io = matches!(phase, Phase::UnfollowedCall { pending, .. } if pending.buffered_transfer().is_some());
        let mut interval = self.meter.lap(context.when, needs_io);
        let mut cut_off = Vec::new();
        if is_cut_off {
            self.wait_samples.samples.end();
            cut_off = self.wait_samples.samples.take_long();
            interval.asleep_ns = 0;
        }
        if interval.read_bytes > 0 {
            context.shared.recent_sightings.remember(FAULTS, None, &mut self.wait_samples.samples);
        }
        let mut shares = self.wait_samples.share_out(interval, self.stream);
        let faults =
            (interval.read_bytes > 0).then(|| self.meter.faults(&self.handles.directory, interval));
        let faults =
            faults.filter(|faults| faults.major > 0 || matches!(phase, Phase::BetweenCalls));
        if let Some(faults) = faults {
            self.report_faults(faults, &mut interval, &mut shares, context);
        }
        let mut call_cpu_ns = 0;
        if let Phase::UnfollowedCall { pending, cpu_ns } = phase {
            self.end_unfollowed_call(pending, cpu_ns, interval, &mut shares, context);
            call_cpu_ns = cpu_ns;
        }
        // What is left of the reads that no sample saw were of code.
        for share in shares.iter_mut().filter(|it| it.of == Waiting::Elsewhere(Activity::OtherDisk))
        {
            if let Some(stack) =
                context.shared.recent_sightings.next(FAULTS, None, &mut context.shared.sightings)
            {
                share.of = Waiting::Storage(Sighting::new(CallKind::Fault, None, Some(stack)));
            }
        }
        shares.extend(cut_off);
        let TracerState { clock, sightings, .. } = &mut *context.shared;
        self.clock.run(clock, interval, call_cpu_ns);
        self.clock.wait(clock, &shares, *context.when.start(), sightings, context.sink);
    }

    /// Takes the call's sleep out of `shares`.
    fn end_unfollowed_call(
        &mut self,
        pending: Pending,
        cpu_ns: u64,
        interval: Interval,
        shares: &mut Vec<Share<Waiting>>,
        context: &mut StopContext<'_>,
    ) {
        let moved_bytes = pending.buffered_transfer().map(|(direction, len)| match direction {
            Direction::Read => interval.reads.bytes.min(len),
            Direction::Write => interval.writes.bytes.min(len),
        });
        let waits = take_storage_in(shares, |call| call == pending.kind(false));
        let asleep_ns = waits.iter().map(|wait| wait.ns).sum();
        if asleep_ns > 0 || moved_bytes == Some(0) {
            self.exit_skipper.end_run(&pending);
        }
        let timed = self.clock.spend(&mut context.shared.clock, cpu_ns, asleep_ns);
        self.report_call(pending, timed, Ok(moved_bytes.unwrap_or(0)), interval, waits, context);
    }

    /// Takes the reads out of `interval`, and their sleep out of `shares` if they were of a data file.
    fn report_faults(
        &mut self,
        faults: Faults,
        interval: &mut Interval,
        shares: &mut Vec<Share<Waiting>>,
        context: &mut StopContext<'_>,
    ) {
        let read_bytes = std::mem::take(&mut interval.read_bytes);
        let StopContext { process, shared, sink, .. } = context;
        let (task, id) = (&self.handles.directory, TaskId(self.tracee.0));
        let Some(call) = process.attribute_faults(task, id, faults, &mut shared.files, *sink)
        else {
            return;
        };
        let waits = take_storage_in(shares, |call| call == CallKind::Fault);
        let asleep_ns = waits.iter().map(|wait| wait.ns).sum();
        let (start_ns, timing) = self.clock.spend(&mut shared.clock, 0, asleep_ns);
        let call = Call { start_ns, timing: shared.has_times.then_some(timing), ..call };
        self.report_waits((FAULTS, None), start_ns, waits, context);
        report_device_read(&call, read_bytes, context.sink);
        context.sink.record(&Event::Call(call));
    }

    fn is_exiting_voluntarily(&self) -> bool {
        let is_exit = |number| number == libc::SYS_exit || number == libc::SYS_exit_group;
        // The main thread stands for the process, even when it is killed.
        self.tracee.0 == self.pid
            || matches!(task_state(&self.handles), Some(TaskState::InCall(call)) if is_exit(call.number))
    }

    pub fn sample_wait(
        &mut self,
        process: &mut Process,
        shared: &mut TracerState,
        sink: &mut dyn EventSink,
    ) {
        let place = match self.phase {
            _ if self.meter.resumed_at.elapsed() < SETTLED => return,
            Phase::Call(pending) => WaitSite::Call(pending.kind(false), pending.file()),
            _ if self.is_native => WaitSite::BetweenCalls,
            _ => WaitSite::ForeignProgram,
        };
        let (task, files) = (&mut self.handles, &mut shared.files);
        let mut resolver = Resolver { task, process, files, sink, stream: &mut None };
        self.wait_samples.sample(place, &self.meter, &mut resolver, &mut shared.sightings);
    }
}
