//! Takes each event of a stream into a profile, and ties waits and traffic to their calls.

use super::tally::Tally;
use super::waits::{CallWaits, ClassedWait, FileWait};
use super::work::{Work, work_of_lone_wait};
use super::{Profile, Task};
use crate::wait_table::{self, WaitClass};
use iocause_core::event::{
    Activity, Call, Direction, Event, EventSink, Process, Span, TaskId, Traffic, Via,
};
use iocause_core::evidence::Facts;
use iocause_core::op::{FileId, Op};
use iocause_core::wait::{CallKind, Wait, WaitReason};
use std::sync::Arc;

const MAX_STACKS: usize = 1 << 13;
const MAX_NOT_VISIBLE: usize = 32;
/// A call's own clock and those of its waits differ by less than this.
const CLOCK_SLACK_NS: u64 = 2000;

impl EventSink for Profile {
    fn record(&mut self, event: &Event) {
        self.events += 1;
        match event {
            Event::Call(call) => self.record_call(call),
            Event::Traffic(traffic) => self.record_traffic(traffic),
            Event::Span(span) => self.timeline.record_span(span),
            Event::Wait(wait) => self.record_wait(wait),
            Event::CopyUp { task, bytes } => {
                self.calls_in_progress.entry(*task).or_default().copied_up_bytes = Some(*bytes)
            }
            Event::Surroundings(event) => _ = self.host.record(event),
            Event::Sums { task, during_ns, sums } => self.record_sums(*task, during_ns, sums),
            Event::File(info) => self.files.describe(info),
            Event::Mapped { file, offset, len } => {
                self.files.get(*file).record_mapped(*offset, *len);
                self.files.keep_bounded();
            }
            Event::Task(info) => {
                self.process_count += u64::from(self.recent_pids.get(&info.pid).is_none());
                self.recent_pids.insert(info.pid, ());
                let process = Process { program: info.program.clone(), pid: info.pid };
                self.tasks.get_or_default(info.id).process = Some(Arc::new(process));
            }
            Event::Stack(stack) => {
                if self.stacks.len() < MAX_STACKS || self.stacks.contains_key(&stack.id) {
                    self.stacks.insert(stack.id, stack.clone());
                }
            }
            Event::NotVisible(what) => self.record_gap(Facts::empty(), what),
            Event::Unseen { facts, what } => self.record_gap(*facts, what),
            Event::Lost(count) => self.lost_events = self.lost_events.saturating_add(*count),
            Event::End { elapsed_ns } => {
                self.release_unfinished_calls();
                self.elapsed_ns = Some(*elapsed_ns);
            }
        }
    }
}

impl Profile {
    fn record_gap(&mut self, facts: Facts, what: &str) {
        if self.not_visible.len() < MAX_NOT_VISIBLE || !self.unseen().contains(facts) {
            *self.not_visible.entry(what.to_owned()).or_insert(facts) |= facts;
        }
    }

    fn record_call(&mut self, call: &Call) {
        let has_waits = call.timing.is_some() && !self.calls_in_progress.is_empty();
        let waits = has_waits.then(|| self.calls_in_progress.remove(&call.task)).flatten();
        let mut waits = waits.unwrap_or_default();
        let call = &self.charge_source_of_copy(call, &mut waits);
        let task = self.tasks.get_or_default(call.task);
        let file = self.files.get(call.op.file());
        let division = file.record_call(call, &task.caused, &waits, task.process.as_ref());
        let is_loading = file.is_loaded_code();
        self.timeline.record_call(call, division.blocked_ns, is_loading);
        if let Some(plots) = self.plots.as_mut().filter(|_| !is_loading) {
            plots.record_call(call, &task.caused);
        }
        let has_fetched = task.caused.cached_reads.bytes > 0;
        if !task.caused.is_empty() {
            if matches!(call.op, Op::Write { .. }) {
                self.timeline.record_hidden_read(call.start_ns, task.caused.cached_reads.bytes);
            }
            task.caused.clear();
        }
        if division.blocked_ns > 0 || !waits.waits.is_empty() {
            let rest_ns = division.blocked_ns.saturating_sub(waits.ns(|_| true));
            add_unseen_sleep(call, rest_ns, has_fetched, &mut waits);
            let moved = Tally { count: call.count.into(), bytes: call.result.unwrap_or(0), ns: 0 };
            let kind = if call.via == Via::Fault { CallKind::Fault } else { call.op.into() };
            let work_of = |reason| Some(division.work_of(reason));
            self.charge(call.task, Some(call.op.file()), kind, &waits.waits, moved, work_of);
        }
        match call.op {
            Op::Rename { file, to } if call.result.is_ok() => self.files.rename(file, to),
            _ => self.files.keep_bounded(),
        }
    }

    /// A copy is an untimed read and a timed write. The time that it waited for the source's data is
    /// moved to the source, and the rest of the call is returned.
    fn charge_source_of_copy(&mut self, call: &Call, waits: &mut CallWaits) -> Call {
        let is_copy = matches!(call.via, Via::CopyFileRange | Via::Sendfile | Via::Splice);
        if !is_copy || !self.evidence().has(Facts::WAITS) {
            return *call;
        }
        let Task { copy_source, caused, .. } = self.tasks.get_or_default(call.task);
        let Some(mut timing) = call.timing else {
            *copy_source = Some((call.op.file(), caused.cached_reads.bytes > 0));
            return *call;
        };
        let Some((source, has_fetched)) = copy_source.take() else { return *call };
        let is_read = |reason| reason == WaitReason::DataRead;
        let read_ns = match waits.ns(is_read) {
            0 if has_fetched && waits.waits.is_empty() => timing.blocked_ns.unwrap_or(0),
            ns => ns,
        };
        let read_ns = read_ns.min(timing.elapsed_ns);
        if read_ns == 0 {
            return *call;
        }
        let mut reads = CallWaits::default();
        reads.waits.extend(waits.waits.extract_if(.., |wait| is_read(wait.class.reason)));
        add_unseen_sleep(call, read_ns.saturating_sub(reads.ns(is_read)), true, &mut reads);
        let moved = Tally { count: 1, bytes: call.result.unwrap_or(0), ns: 0 };
        self.charge(call.task, Some(source), CallKind::Read, &reads.waits, moved, |_| {
            Some(Work::ColdRead)
        });
        self.add_time(call.task, Some(source), Some(Work::ColdRead), call.start_ns, read_ns);
        let source = self.files.get(source);
        source.longest_call_ns = source.longest_call_ns.max(read_ns);
        timing.elapsed_ns -= read_ns;
        timing.blocked_ns = timing.blocked_ns.map(|ns| ns.saturating_sub(read_ns));
        Call { timing: Some(timing), start_ns: call.start_ns.saturating_add(read_ns), ..*call }
    }

    pub(super) fn classify(&mut self, wait: &Wait) -> WaitClass {
        let frames = wait.stack.and_then(|id| self.stacks.get(&id)).map(|it| &it.kernel_frames[..]);
        let classify = || wait_table::classify(frames.unwrap_or_default(), wait.call);
        match wait.stack.filter(|_| frames.is_some()) {
            Some(stack) => *self.classes.entry((stack, wait.call)).or_insert_with(classify),
            None => classify(),
        }
    }

    fn record_wait(&mut self, wait: &Wait) {
        let classed = ClassedWait::new(wait, self.classify(wait));
        if !wait.is_in_call {
            return self.charge_alone(classed);
        }
        if self.calls_in_progress.len() >= super::REMEMBERED_TASKS {
            self.release_unfinished_calls();
        }
        self.calls_in_progress.entry(wait.task).or_default().add(classed);
    }

    /// The waits of calls that never ended are as real as any.
    fn release_unfinished_calls(&mut self) {
        let mut calls: Vec<_> = self.calls_in_progress.drain().collect();
        calls.sort_by_key(|(task, _)| *task);
        calls.into_iter().flat_map(|(_, it)| it.waits).for_each(|wait| self.charge_alone(wait));
    }

    /// For a wait whose time is in no call.
    fn charge_alone(&mut self, wait: ClassedWait) {
        let Wait { task, file, call, .. } = wait.longest;
        let work = work_of_lone_wait(wait.class, call);
        if wait.class.reason == WaitReason::FileLock {
            let (start_ns, duration_ns) = (wait.start_ns, wait.tally.ns);
            self.timeline.record_span(&Span {
                task,
                start_ns,
                duration_ns,
                activity: Activity::FileLock,
            });
        }
        self.add_time(task, file, work, wait.start_ns, wait.tally.ns);
        let calls = Tally { count: wait.tally.count, ..Tally::default() };
        self.charge(task, file, call, &[wait], calls, |_| work);
        self.files.keep_bounded();
    }

    /// Adds time asleep that no call's timing holds.
    fn add_time(
        &mut self,
        task: TaskId,
        file: Option<FileId>,
        work: Option<Work>,
        start_ns: u64,
        ns: u64,
    ) {
        let file = self.files.get_or_none(file);
        if let Some(process) = &self.tasks.get_or_default(task).process {
            file.processes.add(process, ns);
        }
        let Some(work) = work else { return };
        file.work[work as usize].record(0, 0, ns);
        let is_loading = work == Work::Loading || file.is_loaded_code();
        let activity = if is_loading { Activity::OtherDisk } else { Activity::AsyncFileIo };
        self.timeline.record_span(&Span { task, start_ns, duration_ns: ns, activity });
    }

    /// Enters the `waits` of some `calls` in the account, the history and their device's series.
    pub(super) fn charge(
        &mut self,
        task: TaskId,
        id: Option<FileId>,
        call: CallKind,
        waits: &[ClassedWait],
        calls: Tally,
        work_of: impl Fn(WaitReason) -> Option<Work>,
    ) {
        let (file, process) =
            (self.files.get_or_none(id), &self.tasks.get_or_default(task).process);
        let mut device_ns = [0u64; 2];
        for wait in waits {
            let reason = file.info.kind.wait_reason(wait.class.reason);
            let (work, stack) = (work_of(wait.class.reason), wait.longest.stack);
            let line =
                FileWait { work, call, reason, tally: wait.tally, calls: calls.count, stack };
            if let Some(direction) = line.device_direction() {
                device_ns[direction as usize] =
                    device_ns[direction as usize].saturating_add(wait.tally.ns);
            }
            line.merge_into(&mut file.waits);
            if let Some(holder) = &wait.longest.holder {
                file.lock_holders.add(&Arc::new(holder.clone()), wait.tally.ns);
            }
            self.waits.record(wait, reason, id.map(|_| &*file.info.path), process.as_ref());
        }
        let start_ns = waits.iter().map(|wait| wait.start_ns).min().unwrap_or(0);
        let end_ns = waits.first().and_then(|wait| wait.end_ns);
        for (direction, ns) in [Direction::Read, Direction::Write].into_iter().zip(device_ns) {
            if ns > 0 && self.evidence.has(Facts::DEVICE_LOAD) {
                self.host.devices.record_wait(
                    file.filesystem(),
                    direction,
                    start_ns..end_ns.unwrap_or(start_ns.saturating_add(ns)),
                    Tally { ns, ..calls },
                );
            }
        }
    }

    fn record_traffic(&mut self, traffic: &Traffic) {
        if traffic.is_metadata {
            let tally = match traffic.direction {
                Direction::Read => &mut self.metadata_reads,
                Direction::Write => &mut self.metadata_writes,
            };
            return tally.record(traffic.requests.unwrap_or(0).into(), traffic.bytes, 0);
        }
        if let Some(caller) = traffic.caller {
            self.tasks.get_or_default(caller).caused.add(traffic);
        }
        let file = match traffic.file {
            Some(id) => self.files.get(id),
            None => self.files.others_mut(),
        };
        file.record_traffic(traffic);
        if !file.is_loaded_code() {
            self.timeline.record_traffic(traffic);
            self.plots.iter_mut().for_each(|plots| plots.record_traffic(traffic));
            if !self.evidence.has(Facts::PREDICTED_TRAFFIC) {
                self.turns.record(file.filesystem(), traffic);
            }
        }
        self.files.keep_bounded();
    }
}

/// Makes a call's waits add up to its blocked time, where the tracer did not see every sleep.
fn add_unseen_sleep(call: &Call, duration_ns: u64, has_fetched: bool, waits: &mut CallWaits) {
    if duration_ns <= CLOCK_SLACK_NS && !waits.waits.is_empty() || duration_ns == 0 {
        return;
    }
    let is_throttled = call.timing.is_some_and(|timing| timing.throttled_ns > duration_ns / 2);
    let is_direct_read = matches!(call.op, Op::Read { .. })
        && call.flags.contains(iocause_core::op::OpenFlags::DIRECT);
    let reason = if is_throttled && waits.ns(|it| it == WaitReason::DirtyLimit) == 0 {
        WaitReason::DirtyLimit
    } else if is_direct_read || (has_fetched && !call.flags.is_synchronous()) {
        WaitReason::DataRead
    } else {
        WaitReason::Unknown
    };
    let wait = Wait {
        task: call.task,
        start_ns: call.start_ns,
        duration_ns,
        count: if waits.waits.is_empty() { call.count } else { 0 },
        call: call.op.into(),
        is_in_call: true,
        file: None,
        stack: None,
        holder: None,
    };
    waits.add(ClassedWait::new(&wait, WaitClass { reason, mechanism: None }));
}
