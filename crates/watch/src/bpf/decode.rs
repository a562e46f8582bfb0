//! Turns the kernel's records into events.

use super::call_sites::CallSites;
use super::files::{Files, path_named};
use super::neighbours::Paths;
use super::record::traffic_bits::{BY_KERNEL_FAULT, HAS_OFFSET, IS_DIRECT, IS_METADATA};
use super::record::{
    BurstSums, COMMAND_BYTES, IDLE_SHIFT, Kind, Notice, Record, WaitCode, WaitContext, until_nul,
};
use super::record::{NeighbourKey, device_number};
use super::syscalls::SyscallTable;
use super::waits::Waits;
use super::{bursts, calls};
use iocause_core::event::{Activity, Call, Span, StackId, TaskId, TaskInfo, Traffic, Via};
use iocause_core::file_table::LruMap;
use iocause_core::wait::{CallKind, Wait};
use iocause_core::{Event, EventSink, Op, text};
use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;
use zerocopy::FromBytes;

const REMEMBERED_TASKS: usize = 1 << 13;

pub struct Decoder {
    syscalls: SyscallTable,
    files: Files,
    call_sites: CallSites,
    /// Whether sleeps on files become waits, and not spans.
    reports_waits: bool,
    waits: Waits,
    pub neighbour_paths: Paths,
    start_ns: Option<u64>,
    /// The latest moment at which some task was known to be alive.
    pub last_run_end_ns: u64,
    pids: LruMap<TaskId, u32>,
    /// Each task's latest io_uring request, which takes the time of the call that waited for it.
    completed: FxHashMap<TaskId, Call>,
    /// Whether an irregular burst has been seen, and a regular one.
    has_seen_burst: [bool; 2],
    /// The records so far, and the calls in their bursts.
    pub decoded: u64,
}

impl Decoder {
    pub fn new(syscalls: SyscallTable, reports_waits: bool) -> Self {
        Self {
            syscalls,
            files: Files::new(),
            call_sites: CallSites::default(),
            reports_waits,
            waits: Waits::new(),
            neighbour_paths: Paths::default(),
            start_ns: None,
            last_run_end_ns: 0,
            pids: LruMap::new(REMEMBERED_TASKS),
            completed: FxHashMap::default(),
            has_seen_burst: [false; 2],
            decoded: 0,
        }
    }

    /// Returns whether it was not running yet.
    pub fn start_clock(&mut self) -> bool {
        let was_stopped = self.start_ns.is_none();
        self.start_ns.get_or_insert_with(now_ns);
        was_stopped
    }

    pub fn clock_ns(&self) -> u64 {
        self.start_ns.map_or(0, |start_ns| now_ns() - start_ns)
    }

    /// Returns how long it had run.
    pub fn restart_clock(&mut self) -> Duration {
        let now_ns = now_ns();
        Duration::from_nanos(now_ns - self.start_ns.replace(now_ns).unwrap_or(now_ns))
    }

    pub fn decode(&mut self, bytes: &[u8], sink: &mut dyn EventSink) {
        self.decoded += 1;
        let Some((mut record, text)) = Record::split(bytes) else { return };
        let Some(kind) = record.kind() else { return };
        let start_ns = self.start_ns.unwrap_or(0);
        let early_ns = start_ns.saturating_sub(record.time_ns);
        let (task, kernel_ns) = (TaskId(record.task), record.time_ns);
        if !matches!(kind, Kind::File) {
            record.time_ns = record.time_ns.saturating_sub(start_ns);
        }
        let record = &record;
        match kind {
            Kind::Call | Kind::NamedCall => {
                match calls::system_call(record, text, &self.syscalls, &mut self.files, sink) {
                    Some(call) => self.send_call(call, kernel_ns, sink),
                    None => self.waits.release(task, &mut self.files, sink),
                }
            }
            Kind::Burst => self.send_burst(record, text, kernel_ns, sink),
            Kind::AsyncCall | Kind::Fault => {
                let make =
                    if matches!(kind, Kind::Fault) { calls::fault } else { calls::async_call };
                match self.files.id(record.file) {
                    Some(file) => self.send_call(make(record, file), kernel_ns, sink),
                    None => self.send_sleep_of_no_call(record, Activity::OtherDisk, sink),
                }
            }
            Kind::AsyncTime => match self.completed.remove(&task) {
                Some(call) => {
                    let timing = Some(calls::timing(record));
                    self.send_call(
                        Call { start_ns: record.time_ns, timing, ..call },
                        kernel_ns,
                        sink,
                    );
                }
                None => self.send_sleep_of_no_call(record, Activity::AsyncFileIo, sink),
            },
            Kind::Mapped => {
                if let Some(file) = self.files.id(record.file) {
                    sink.record(&Event::Mapped { file, offset: record.offset, len: record.len });
                }
            }
            Kind::Traffic => self.send_traffic(record, sink),
            Kind::Run => self.send_run(record, early_ns, sink),
            Kind::SleepStack => self.waits.learn_stack(record, text, sink),
            Kind::NeighbourFile => {
                let key = NeighbourKey { device: record.file, process_id: record.flags };
                let path = self.files.mounted_path(device_number(record.task), text);
                self.neighbour_paths.insert(key, text::from_os(&path));
            }
            Kind::Holder => self.waits.learn_holder(task, text),
            Kind::CopyUp => sink.record(&Event::CopyUp { task, bytes: record.len }),
            Kind::Name => match path_named(&mut text.split(|byte| *byte == 0)) {
                Some(path) if record.file == 0 => self.waits.learn_path(task, path),
                Some(path) => self.files.bind(record.file, &path, sink),
                None => {}
            },
            Kind::File => self.files.describe(record, text, sink),
            Kind::Code => self.files.mark_as_code(record.file, sink),
            Kind::Task => self.send_task(record, text, sink),
            Kind::ReadStack => {
                let pid = self.pids.get(&task).copied();
                self.call_sites.capture(record, text, pid, sink);
            }
            Kind::Notice => {
                if let Some(what) = Notice::from_repr(record.bits) {
                    sink.record(&Event::Unseen { facts: what.spoils(), what: what.to_string() });
                }
            }
        }
    }

    pub fn finish(&mut self, sink: &mut dyn EventSink) {
        self.completed.drain().for_each(|(_, call)| sink.record(&Event::Call(call)));
        self.waits.release_all(&mut self.files, sink);
        std::mem::take(&mut self.call_sites).finish(sink);
    }

    fn release_completed(&mut self, task: TaskId, sink: &mut dyn EventSink) {
        if !self.completed.is_empty()
            && let Some(call) = self.completed.remove(&task)
        {
            sink.record(&Event::Call(call));
        }
    }

    fn send_call(&mut self, call: Call, kernel_start_ns: u64, sink: &mut dyn EventSink) {
        self.release_completed(call.task, sink);
        if call.timing.is_some() {
            self.waits.end_call(&call, kernel_start_ns, &mut self.files, sink);
        } else if call.via == Via::IoUring && self.completed.len() < REMEMBERED_TASKS {
            self.completed.insert(call.task, call);
            return;
        }
        sink.record(&Event::Call(call));
    }

    fn send_burst(
        &mut self,
        record: &Record,
        text: &[u8],
        kernel_start_ns: u64,
        sink: &mut dyn EventSink,
    ) {
        let Ok((sums, _)) = BurstSums::read_from_prefix(text) else { return };
        let first = calls::system_call(record, &[], &self.syscalls, &mut self.files, sink);
        let Some(first) = first else { return };
        let is_regular = sums.is_regular != 0;
        if !std::mem::replace(&mut self.has_seen_burst[usize::from(is_regular)], true) {
            sink.record(&bursts::notice(is_regular));
        }
        self.decoded += u64::from(sums.count);
        self.release_completed(first.task, sink);
        let span_ns = sums.end_ns.saturating_sub(kernel_start_ns);
        bursts::unpack(first, &sums, span_ns, |call| sink.record(&Event::Call(call)));
    }

    fn send_sleep_of_no_call(
        &mut self,
        record: &Record,
        activity: Activity,
        sink: &mut dyn EventSink,
    ) {
        if self.reports_waits {
            self.waits.release(TaskId(record.task), &mut self.files, sink);
        } else {
            send_span(record, 0, record.blocked_ns, activity, sink);
        }
    }

    /// The first `early_ns` of the record came before the clock started, and are left out.
    fn send_run(&mut self, record: &Record, mut early_ns: u64, sink: &mut dyn EventSink) {
        // A task that is switched just as it is first followed can seem to stop before it starts.
        let [cpu_ns, slept_ns, queued_ns] = [record.elapsed_ns, record.blocked_ns, record.len]
            .map(|ns| ns.cast_signed().max(0).cast_unsigned());
        let idle_ns = slept_ns.min(u64::from(record.extra) << IDLE_SHIFT);
        let [cpu_ns, idle_ns, slept_ns, queued_ns] =
            [cpu_ns, idle_ns, slept_ns - idle_ns, queued_ns].map(|ns| {
                let cut_ns = ns.min(early_ns);
                early_ns -= cut_ns;
                ns - cut_ns
            });
        let end_ns = record.time_ns + cpu_ns + idle_ns + slept_ns + queued_ns;
        self.last_run_end_ns = self.last_run_end_ns.max(end_ns);
        send_span(record, 0, cpu_ns, Activity::Cpu, sink);
        send_span(record, cpu_ns, idle_ns, Activity::Other, sink);
        let code = WaitCode::from_repr(record.bits).unwrap_or(WaitCode::Other);
        if self.reports_waits && code.is_wait() && slept_ns > 0 {
            let wait = Wait {
                task: TaskId(record.task),
                start_ns: record.time_ns + cpu_ns + idle_ns,
                duration_ns: slept_ns,
                count: 1,
                call: self.call_kind(record),
                is_in_call: matches!(code, WaitCode::InCall),
                file: self.files.id(record.file),
                stack: self.waits.stack(record.offset),
                holder: None,
            };
            self.waits.add(wait, record.flags, &mut self.files, sink);
        } else {
            self.waits.forget_sleep(TaskId(record.task));
            if let Some(activity) = code.activity() {
                send_span(record, cpu_ns + idle_ns, slept_ns, activity, sink);
            }
        }
        send_span(record, cpu_ns + idle_ns + slept_ns, queued_ns, Activity::RunQueue, sink);
    }

    fn call_kind(&self, run: &Record) -> CallKind {
        match WaitContext::from_repr(run.result).unwrap_or(WaitContext::ItsCall) {
            WaitContext::ItsCall => self.syscalls.kind(run.number),
            WaitContext::Reading => CallKind::Read,
            WaitContext::Writing => CallKind::Write,
            WaitContext::Flushing => CallKind::Flush,
            WaitContext::Faulting => CallKind::Fault,
        }
    }

    fn send_traffic(&mut self, record: &Record, sink: &mut dyn EventSink) {
        let caller = (record.task != 0).then_some(TaskId(record.task));
        if let Some(caller) = caller {
            self.release_completed(caller, sink);
        }
        let file = self.files.id(record.file);
        sink.record(&Event::Traffic(Traffic {
            time_ns: record.time_ns,
            file,
            direction: calls::direction(record),
            offset: record.has(HAS_OFFSET).then_some(record.offset),
            bytes: record.len,
            requests: Some(1),
            caller,
            is_metadata: record.has(IS_METADATA),
            is_direct: record.has(IS_DIRECT),
            stack: (record.extra != 0).then_some(StackId(record.extra)),
        }));
        // A fault inside a call has no record of its own, and its time is in the call's.
        if let (true, Some(task), Some(file)) = (record.has(BY_KERNEL_FAULT), caller, file) {
            let op = Op::Read { file, offset: record.offset, len: record.len };
            sink.record(&Event::Call(Call {
                via: Via::Fault,
                ..Call::new(task, record.time_ns, op)
            }));
        }
    }

    fn send_task(&mut self, record: &Record, text: &[u8], sink: &mut dyn EventSink) {
        let Some((command, executable)) = text.split_at_checked(COMMAND_BYTES) else { return };
        // A script's process takes the script's name, but advice depends on its language.
        let name = if executable.starts_with(b"python") && !command.starts_with(b"python") {
            executable
        } else {
            command
        };
        let (id, pid) = (TaskId(record.task), record.extra);
        self.pids.insert(id, pid);
        sink.record(&Event::Task(TaskInfo { id, pid, program: text::from_bytes(until_nul(name)) }));
    }
}

fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

fn send_span(
    record: &Record,
    after_ns: u64,
    duration_ns: u64,
    activity: Activity,
    sink: &mut dyn EventSink,
) {
    if duration_ns > 0 {
        let (task, start_ns) = (TaskId(record.task), record.time_ns + after_ns);
        sink.record(&Event::Span(Span { task, start_ns, duration_ns, activity }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_ends_before_it_starts_takes_no_time() {
        let (zeros, _) = Record::split(&[0; size_of::<Record>()]).unwrap();
        let record = Record { time_ns: 900, elapsed_ns: 0u64.wrapping_sub(50), len: 7, ..zeros };
        let mut spans = Vec::new();
        Decoder::new(SyscallTable::new(), true)
            .send_run(&record, 0, &mut |event: &Event| spans.push(event.clone()));
        let queued =
            Span { task: TaskId(0), start_ns: 900, duration_ns: 7, activity: Activity::RunQueue };
        assert_eq!(spans, [Event::Span(queued)]);
    }
}
