//! One traced thread: what happens at each of its stops.

use super::calls::{Outcome, Pending};
use super::clock::{Clock, TaskClock};
use super::meter::{Meter, Stretch};
use super::tracee::{CallInfo, Stop, Tracee};
use crate::watch::inspect::descriptors::{Handles, Process, Scene};
use crate::watch::inspect::files::Files;
use crate::watch::inspect::procfs::{ProcDir, Scheduling, Whereabouts};
use crate::watch::inspect::report_device_read;
use crate::watch::inspect::requests::Request;
use crate::watch::inspect::waits::{Tally, is_throttle, waiting_for};
use iocause_core::event::{Activity, Call, TaskId};
use iocause_core::{Event, EventSink, FileId};
use std::ops::RangeInclusive;
use std::time::Instant;

/// The cost of a stop is measured again after this many calls. It is prime, so that it falls on
/// every call of a loop in turn.
const CALLS_A_CALIBRATION: u64 = 23;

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

/// What the task is doing until its next stop.
#[derive(Debug, Clone, Copy)]
enum Doing {
    OwnWork,
    Call(Pending),
    Calibration,
}

pub struct Task {
    tracee: Tracee,
    pub pid: u32,
    handles: Handles,
    meter: Meter,
    pub clock: TaskClock,
    doing: Doing,
    /// What the task has been seen waiting for in this stretch.
    waits: Tally<Activity>,
    /// Whether each sighting in this call was of a pause for write-back.
    throttles: Tally<bool>,
    /// The kind of stream that this stretch began with a call on.
    stream: Option<Activity>,
    last_sighting: Option<(Scheduling, Activity)>,
}

impl Task {
    pub fn new(tracee: Tracee, pid: u32, directory: ProcDir, clock: &Clock) -> Self {
        Self {
            tracee,
            pid,
            meter: Meter::new(&directory),
            handles: Handles::new(directory, tracee.0),
            clock: TaskClock::new(TaskId(tracee.0), clock),
            doing: Doing::OwnWork,
            waits: Tally::default(),
            throttles: Tally::default(),
            stream: None,
            last_sighting: None,
        }
    }

    /// Accounts for the stretch that has ended and resumes the task. Returns a file that it changed
    /// in a way that other processes' descriptors must learn of.
    pub fn serve(
        &mut self,
        stop: Stop,
        when: &RangeInclusive<Instant>,
        process: &mut Process,
        shared: &mut Shared,
        sink: &mut dyn EventSink,
    ) -> Option<FileId> {
        let info = self.tracee.call_info();
        let mut changed = None;
        match (std::mem::replace(&mut self.doing, Doing::OwnWork), stop, &info) {
            (Doing::Calibration, Stop::Pause, _) => shared.clock.calibrate(self.meter.lap(when)),
            (Doing::Call(pending), Stop::CallExit, Some(info)) => {
                let stretch = self.meter.lap(when);
                changed = self.end_call(pending, info, stretch, process, shared, sink);
            }
            (_, Stop::Exiting, _) if !self.is_leaving_by_itself() => {
                self.cut_off(when, shared, sink)
            }
            _ => self.account_to(when, process, shared, sink),
        }
        if let (Stop::CallEntry, Some(info)) = (stop, &info) {
            self.begin_call(info, process, shared, sink);
        }
        self.clock.keep_up(&shared.clock, sink);
        self.meter.resumed_at = Instant::now();
        shared.clock.resumed_at = self.meter.resumed_at;
        match self.doing {
            Doing::Call(_) => self.tracee.resume_until_call_exit(),
            _ => self.tracee.resume(stop),
        }
        changed
    }

    fn begin_call(
        &mut self,
        info: &CallInfo,
        process: &mut Process,
        shared: &mut Shared,
        sink: &mut dyn EventSink,
    ) {
        let call = info.call();
        let request = Request::decode(&call);
        match request {
            Request::Opaque(what) => shared.mention(what, sink),
            // The faults so far are not the new mapping's.
            Request::Map { .. } => {
                self.meter.faults(&self.handles.directory, Stretch::default());
            }
            _ => {}
        }
        let pending = Pending::begin(request, &call, &mut self.scene(process, shared, sink));
        self.doing = pending.map_or(Doing::OwnWork, Doing::Call);
        if !self.meter.is_readable {
            shared.mention("a program that may not be inspected", sink);
        }
    }

    fn end_call(
        &mut self,
        pending: Pending,
        info: &CallInfo,
        stretch: Stretch,
        process: &mut Process,
        shared: &mut Shared,
        sink: &mut dyn EventSink,
    ) -> Option<FileId> {
        // A copy to or from a pipe that read nothing from a device slept on the pipe.
        let stream = self.stream.take().filter(|_| stretch.read_bytes == 0);
        let asleep_ns = if stream.is_some() { 0 } else { stretch.asleep_ns };
        let (start_ns, mut timing) =
            self.clock.call(&mut shared.clock, Stretch { asleep_ns, ..stretch });
        timing.throttled_ns = self.throttles.take_share(true, asleep_ns);
        self.throttles.clear();
        if let Some(activity) = stream.filter(|_| stretch.asleep_ns > 0) {
            self.waits.add(activity);
            self.clock.wait(
                &mut shared.clock,
                stretch.asleep_ns,
                Instant::now(),
                &mut self.waits,
                sink,
            );
        }
        let outcome = Outcome {
            task: TaskId(self.tracee.0),
            start_ns,
            timing: shared.has_times.then_some(timing),
            result: info.result()?,
            read_bytes: stretch.read_bytes,
        };
        shared.calls += 1;
        if shared.calls.is_multiple_of(CALLS_A_CALIBRATION) || !shared.clock.is_calibrated() {
            self.tracee.pause_again();
            self.doing = Doing::Calibration;
        }
        let changed = pending.finish(outcome, &mut self.scene(process, shared, sink));
        self.stream = None;
        changed
    }

    fn scene<'a>(
        &'a mut self,
        process: &'a mut Process,
        shared: &'a mut Shared,
        sink: &'a mut dyn EventSink,
    ) -> Scene<'a> {
        let (task, stream) = (&mut self.handles, &mut self.stream);
        Scene { task, process, files: &mut shared.files, sink, stream }
    }

    /// Accounts for a stretch outside any file call.
    pub fn account_to(
        &mut self,
        when: &RangeInclusive<Instant>,
        process: &mut Process,
        shared: &mut Shared,
        sink: &mut dyn EventSink,
    ) {
        let stretch = self.meter.lap(when);
        self.clock.run(&mut shared.clock, stretch);
        let stream = self.stream.take();
        if self.waits.is_empty() && stretch.asleep_ns > 0 {
            let faulted = (stretch.read_bytes > 0).then_some(Activity::OtherDisk);
            let last_seen = self.last_sighting.map(|(_, activity)| activity);
            self.waits.add(faulted.or(stream).or(last_seen).unwrap_or(Activity::Other));
        }
        let mut asleep_ns = stretch.asleep_ns;
        if stretch.read_bytes > 0 {
            asleep_ns -= self.report_faults(stretch, process, shared, sink);
        }
        if asleep_ns > 0 {
            self.clock.wait(&mut shared.clock, asleep_ns, *when.start(), &mut self.waits, sink);
        }
        self.waits.clear();
    }

    /// Returns the part of the sleep that the faults on a data file took.
    fn report_faults(
        &mut self,
        stretch: Stretch,
        process: &mut Process,
        shared: &mut Shared,
        sink: &mut dyn EventSink,
    ) -> u64 {
        let task = &self.handles.directory;
        let faults = self.meter.faults(task, stretch);
        let Some(call) =
            process.blame(task, TaskId(self.tracee.0), faults, &mut shared.files, sink)
        else {
            return 0;
        };
        let asleep_ns = self.waits.take_share(Activity::OtherDisk, stretch.asleep_ns);
        let (start_ns, timing) = self.clock.fault(&mut shared.clock, asleep_ns);
        let call = Call { start_ns, timing: shared.has_times.then_some(timing), ..call };
        report_device_read(&call, stretch.read_bytes, sink);
        sink.record(&Event::Call(call));
        asleep_ns
    }

    /// Accounts for a stretch that only the end of the process or of the watch has ended.
    pub fn cut_off(
        &mut self,
        when: &RangeInclusive<Instant>,
        shared: &mut Shared,
        sink: &mut dyn EventSink,
    ) {
        self.clock.run(&mut shared.clock, self.meter.lap(when));
        self.clock.report(sink);
    }

    fn whereabouts(&self) -> Option<Whereabouts> {
        Whereabouts::read(&self.handles.directory.open("syscall").ok()?)
    }

    fn is_leaving_by_itself(&self) -> bool {
        let is_exit = |number| number == libc::SYS_exit || number == libc::SYS_exit_group;
        // The main thread stands for the process, even when it is killed.
        self.tracee.0 == self.pid
            || matches!(self.whereabouts(), Some(Whereabouts::InCall(call)) if is_exit(call.number))
    }

    /// Notes what the task is waiting for now. Waits are sampled, since stopping at them would cost more.
    pub fn sample_wait(&mut self) {
        // Seen from outside, a task that has only just been resumed may still be in its last stop.
        if self.meter.resumed_at.elapsed().as_micros() < 100 {
            return;
        }
        match self.doing {
            Doing::OwnWork => self.sample_own_wait(),
            Doing::Call(_) => match self.handles.directory.wait_channel().as_str() {
                "0" => {}
                function => self.throttles.add(is_throttle(function)),
            },
            Doing::Calibration => {}
        }
    }

    fn sample_own_wait(&mut self) {
        let Some(scheduling) = self.meter.scheduling() else { return };
        let activity = match self.last_sighting {
            Some((then, activity)) if then == scheduling => activity,
            _ => match self.whereabouts() {
                // It has come to its next stop.
                Some(_) if self.handles.directory.wait_channel() == "ptrace_stop" => return,
                Some(Whereabouts::InCall(call)) => {
                    waiting_for(&self.handles.directory, self.handles.memory, &call)
                }
                Some(Whereabouts::InFault) => Activity::OtherDisk,
                Some(Whereabouts::Running) | None => return,
            },
        };
        self.last_sighting = Some((scheduling, activity));
        self.waits.add(activity);
    }
}
