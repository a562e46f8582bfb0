//! One traced thread: what happens at each of its stops.

use super::calls::{Outcome, Pending};
use super::clock::{Clock, TaskClock};
use super::meter::{Meter, Stretch};
use super::shortcut::Shortcut;
use super::sightings::{Sightings, task_state};
use super::tracee::{CallInfo, Stop, Tracee};
use crate::inspect::descriptors::{Handles, Process, Scene};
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
pub struct Shared {
    pub files: Files,
    pub clock: Clock,
    pub has_times: bool,
    pub calls: u64,
    pub mentioned: Vec<&'static str>,
}

impl Shared {
    /// Says once that something is not visible.
    pub fn mention(&mut self, what: &'static str, sink: &mut dyn EventSink) {
        if !self.mentioned.contains(&what) {
            self.mentioned.push(what);
            sink.record(&Event::NotVisible(what.to_owned()));
        }
    }
}

/// The surroundings of one stop.
pub struct Visit<'a> {
    /// The task stopped at some moment in this range.
    pub when: &'a RangeInclusive<Instant>,
    pub process: &'a mut Process,
    pub shared: &'a mut Shared,
    pub sink: &'a mut dyn EventSink,
}

/// What the task is doing until its next stop.
#[derive(Debug, Clone, Copy)]
enum Doing {
    OwnWork,
    Call(Pending),
    /// See [`Shortcut`].
    CallThenOwnWork {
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
    doing: Doing,
    shortcut: Shortcut,
    sightings: Sightings,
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
            doing: Doing::OwnWork,
            shortcut: Shortcut::default(),
            sightings: Sightings::default(),
        }
    }

    /// Accounts for the stretch that has ended and resumes the task. Returns a file that it changed
    /// in a way that other processes' descriptors must learn of.
    pub fn serve(&mut self, stop: Stop, visit: &mut Visit<'_>) -> Option<FileId> {
        let info = self.tracee.call_info();
        let mut changed = None;
        match (self.doing, stop, &info) {
            (Doing::Calibration, Stop::Pause, _) => {
                self.doing = Doing::OwnWork;
                visit.shared.clock.calibrate(self.meter.lap(visit.when, false));
            }
            (Doing::Call(pending), Stop::CallExit, Some(info)) => {
                changed = self.end_call(pending, info, visit)
            }
            _ => self.end_own_work(stop == Stop::Exiting && !self.is_leaving_by_itself(), visit),
        }
        self.sightings.end_stretch();
        if let (Stop::CallEntry, Some(info)) = (stop, &info) {
            self.begin_call(info, visit);
        }
        self.clock.keep_up(&visit.shared.clock, visit.sink);
        self.meter.resumed_at = Instant::now();
        visit.shared.clock.resumed_at = self.meter.resumed_at;
        match self.doing {
            Doing::Call(_) => self.tracee.resume_until_call_exit(),
            _ => self.tracee.resume(stop),
        }
        changed
    }

    fn begin_call(&mut self, info: &CallInfo, visit: &mut Visit<'_>) {
        let call = info.call();
        let request = Request::decode(&call);
        match request {
            Request::Opaque(what) => visit.shared.mention(what, visit.sink),
            // The faults so far are not the new mapping's.
            Request::Map { .. } => self.meter.skip_faults(&self.handles.directory),
            _ => {}
        }
        if let Some(pending) = Pending::begin(request, &call, &mut self.scene(visit)) {
            let is_countable =
                |_: &u64| pending.buffered_transfer().is_none() || self.meter.settle();
            self.doing = match self.shortcut.take(&pending).filter(is_countable) {
                Some(cpu_ns) => Doing::CallThenOwnWork { pending, cpu_ns },
                None => Doing::Call(pending),
            };
        }
        if self.meter.is_refused && self.handles.directory.link("cwd").is_none() {
            visit.shared.mention(CLOSED_PROGRAM, visit.sink);
        }
    }

    fn end_call(
        &mut self,
        pending: Pending,
        info: &CallInfo,
        visit: &mut Visit<'_>,
    ) -> Option<FileId> {
        self.doing = Doing::OwnWork;
        let stretch = self.meter.lap(visit.when, pending.may_read_ahead());
        let clock = &mut visit.shared.clock;
        // A copy to or from a pipe that read nothing from a device slept on the pipe.
        let stream = self.sightings.stream.filter(|_| stretch.read_bytes == 0);
        let asleep_ns = if stream.is_some() { 0 } else { stretch.asleep_ns };
        let tiny = pending.tiny_transfer().filter(|_| asleep_ns == 0 && stretch.read_bytes == 0);
        let (start_ns, timing) = self.clock.call(clock, Stretch { asleep_ns, ..stretch }, tiny);
        if asleep_ns < stretch.asleep_ns {
            self.sightings.infer(stretch);
            let waits = &mut self.sightings.waits;
            self.clock.wait(clock, stretch.asleep_ns, *visit.when.start(), waits, visit.sink);
        }
        let result = info.result()?;
        self.shortcut.learn(&pending, timing, result.is_ok());
        visit.shared.calls += 1;
        if visit.shared.calls.is_multiple_of(CALLS_A_CALIBRATION) || !clock.is_calibrated() {
            self.tracee.pause_again();
            self.doing = Doing::Calibration;
        }
        self.report_call(pending, (start_ns, timing), result, stretch.read_bytes, visit)
    }

    fn report_call(
        &mut self,
        pending: Pending,
        (start_ns, mut timing): (u64, Timing),
        result: Result<u64, u16>,
        read_bytes: u64,
        visit: &mut Visit<'_>,
    ) -> Option<FileId> {
        timing.throttled_ns =
            self.sightings.throttles.take_share(true, timing.blocked_ns.unwrap_or(0));
        let timing = visit.shared.has_times.then_some(timing);
        let outcome = Outcome { task: TaskId(self.tracee.0), start_ns, timing, result, read_bytes };
        pending.finish(outcome, &mut self.scene(visit))
    }

    fn scene<'a>(&'a mut self, visit: &'a mut Visit<'_>) -> Scene<'a> {
        let (task, stream) = (&mut self.handles, &mut self.sightings.stream);
        Scene {
            task,
            process: visit.process,
            files: &mut visit.shared.files,
            sink: visit.sink,
            stream,
        }
    }

    /// Accounts for a stretch that did not end at a call's exit. A wait that was cut off by the end of
    /// the process or of the watch delayed nothing, and is left out.
    pub fn end_own_work(&mut self, is_cut_off: bool, visit: &mut Visit<'_>) {
        let doing = std::mem::replace(&mut self.doing, Doing::OwnWork);
        let needs_io = matches!(doing, Doing::CallThenOwnWork { pending, .. } if pending.buffered_transfer().is_some());
        let mut stretch = self.meter.lap(visit.when, needs_io);
        self.sightings.infer(stretch);
        let faults =
            (stretch.read_bytes > 0).then(|| self.meter.faults(&self.handles.directory, stretch));
        let faults = faults.filter(|faults| faults.major > 0 || matches!(doing, Doing::OwnWork));
        if let Some(faults) = faults {
            self.report_faults(faults, &mut stretch, visit);
        }
        let mut call_cpu_ns = 0;
        if let Doing::CallThenOwnWork { pending, cpu_ns } = doing {
            self.end_unfollowed_call(pending, cpu_ns, &mut stretch, visit);
            call_cpu_ns = cpu_ns;
        }
        let clock = &mut visit.shared.clock;
        self.clock.run(clock, stretch, call_cpu_ns);
        if stretch.asleep_ns > 0 && !is_cut_off {
            let waits = &mut self.sightings.waits;
            self.clock.wait(clock, stretch.asleep_ns, *visit.when.start(), waits, visit.sink);
        }
    }

    /// Takes the call's sleep out of `stretch`.
    fn end_unfollowed_call(
        &mut self,
        pending: Pending,
        cpu_ns: u64,
        stretch: &mut Stretch,
        visit: &mut Visit<'_>,
    ) {
        let moved_bytes = pending.buffered_transfer().map(|(direction, len)| match direction {
            Direction::Read => stretch.reads.bytes.min(len),
            Direction::Write => stretch.writes.bytes.min(len),
        });
        let asleep_ns = self.sightings.waits.take_share(Activity::OtherDisk, stretch.asleep_ns);
        stretch.asleep_ns -= asleep_ns;
        if asleep_ns > 0 || moved_bytes == Some(0) {
            self.shortcut.end_run(&pending);
        }
        let timed = self.clock.spend(&mut visit.shared.clock, cpu_ns, asleep_ns);
        self.report_call(pending, timed, Ok(moved_bytes.unwrap_or(0)), stretch.read_bytes, visit);
    }

    /// Takes the reads out of `stretch`, and their sleep too if they were of a data file.
    fn report_faults(&mut self, faults: Faults, stretch: &mut Stretch, visit: &mut Visit<'_>) {
        let read_bytes = std::mem::take(&mut stretch.read_bytes);
        let Visit { process, shared, sink, .. } = visit;
        let (task, id) = (&self.handles.directory, TaskId(self.tracee.0));
        let Some(call) = process.blame(task, id, faults, &mut shared.files, *sink) else { return };
        let asleep_ns = self.sightings.waits.take_share(Activity::OtherDisk, stretch.asleep_ns);
        stretch.asleep_ns -= asleep_ns;
        let (start_ns, timing) = self.clock.spend(&mut shared.clock, 0, asleep_ns);
        let call = Call { start_ns, timing: shared.has_times.then_some(timing), ..call };
        report_device_read(&call, read_bytes, *sink);
        sink.record(&Event::Call(call));
    }

    fn is_leaving_by_itself(&self) -> bool {
        let is_exit = |number| number == libc::SYS_exit || number == libc::SYS_exit_group;
        // The main thread stands for the process, even when it is killed.
        self.tracee.0 == self.pid
            || matches!(task_state(&self.handles), Some(TaskState::InCall(call)) if is_exit(call.number))
    }

    pub fn sample_wait(&mut self) {
        match self.doing {
            _ if self.meter.resumed_at.elapsed() < SETTLED => {}
            Doing::Call(_) => self.sightings.look_in_call(&self.handles),
            _ => self.sightings.look_between_calls(&self.handles, &self.meter, self.is_native),
        }
    }
}
