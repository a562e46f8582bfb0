//! Turns the kernel's records into events.

use super::call_sites::CallSites;
use super::calls;
use super::files::Files;
use super::record::traffic_bits::{HAS_OFFSET, IS_DIRECT, IS_METADATA};
use super::record::{COMMAND_BYTES, Kind, Notice, Record, WaitCode, until_nul};
use super::syscalls::SyscallTable;
use iocause_core::event::{Activity, Call, Span, StackId, TaskId, TaskInfo, Traffic, Via};
use iocause_core::file_table::LruMap;
use iocause_core::{Event, EventSink, text};
use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};
use std::time::Duration;

const REMEMBERED_TASKS: usize = 1 << 13;

pub struct Decoder {
    syscalls: SyscallTable,
    files: Files,
    call_sites: CallSites,
    start_ns: Option<u64>,
    pids: LruMap<TaskId, u32>,
    /// Each task's latest io_uring request, which takes the time of the call that waited for it.
    completed: FxHashMap<TaskId, Call>,
}

impl Decoder {
    pub fn new(syscalls: SyscallTable) -> Self {
        Self {
            syscalls,
            files: Files::new(),
            call_sites: CallSites::default(),
            start_ns: None,
            pids: LruMap::new(REMEMBERED_TASKS),
            completed: FxHashMap::default(),
        }
    }

    pub fn start_clock(&mut self) {
        self.start_ns.get_or_insert_with(now_ns);
    }

    /// Returns how long it had run.
    pub fn restart_clock(&mut self) -> Duration {
        let now_ns = now_ns();
        Duration::from_nanos(now_ns - self.start_ns.replace(now_ns).unwrap_or(now_ns))
    }

    pub fn decode(&mut self, bytes: &[u8], sink: &mut dyn EventSink) {
        let Some((mut record, text)) = Record::split(bytes) else { return };
        let Some(kind) = record.kind() else { return };
        let start_ns = self.start_ns.unwrap_or(0);
        let early_ns = start_ns.saturating_sub(record.time_ns);
        if !matches!(kind, Kind::File) {
            record.time_ns = record.time_ns.saturating_sub(start_ns);
        }
        let record = &record;
        match kind {
            Kind::Call | Kind::NamedCall => {
                if let Some(call) =
                    calls::system_call(record, text, &self.syscalls, &mut self.files, sink)
                {
                    self.send_call(call, sink);
                }
            }
            Kind::AsyncCall | Kind::Fault => {
                let make =
                    if matches!(kind, Kind::Fault) { calls::fault } else { calls::async_call };
                match self.files.id(record.file) {
                    Some(file) => self.send_call(make(record, file), sink),
                    // A fault that waited for a read which somebody else had begun.
                    None => send_span(record, 0, record.blocked_ns, Activity::OtherDisk, sink),
                }
            }
            Kind::AsyncTime => self.send_async_time(record, sink),
            Kind::Mapped => {
                if let Some(file) = self.files.id(record.file) {
                    sink.record(&Event::Mapped { file, offset: record.offset, len: record.len });
                }
            }
            Kind::Traffic => self.send_traffic(record, sink),
            Kind::Run => send_run(record, early_ns, sink),
            Kind::File => self.files.describe(record, text, sink),
            Kind::Code => self.files.mark_as_code(record.file, sink),
            Kind::Task => self.send_task(record, text, sink),
            Kind::Stack => {
                let pid = self.pids.get(&TaskId(record.task)).copied();
                self.call_sites.capture(record, text, pid, sink);
            }
            Kind::Notice => {
                if let Some(what) = Notice::from_repr(record.bits) {
                    sink.record(&Event::NotVisible(what.to_string()));
                }
            }
        }
    }

    pub fn finish(&mut self, sink: &mut dyn EventSink) {
        self.completed.drain().for_each(|(_, call)| sink.record(&Event::Call(call)));
        std::mem::take(&mut self.call_sites).finish(sink);
    }

    fn release_completed(&mut self, task: TaskId, sink: &mut dyn EventSink) {
        if !self.completed.is_empty()
            && let Some(call) = self.completed.remove(&task)
        {
            sink.record(&Event::Call(call));
        }
    }

    fn send_call(&mut self, call: Call, sink: &mut dyn EventSink) {
        self.release_completed(call.task, sink);
        if call.via == Via::IoUring && self.completed.len() < REMEMBERED_TASKS {
            self.completed.insert(call.task, call);
        } else {
            sink.record(&Event::Call(call));
        }
    }

    fn send_async_time(&mut self, record: &Record, sink: &mut dyn EventSink) {
        match self.completed.remove(&TaskId(record.task)) {
            Some(call) => {
                let timing = Some(calls::timing(record));
                sink.record(&Event::Call(Call { start_ns: record.time_ns, timing, ..call }));
            }
            None => send_span(record, 0, record.blocked_ns, Activity::AsyncFileIo, sink),
        }
    }

    fn send_traffic(&mut self, record: &Record, sink: &mut dyn EventSink) {
        let caller = (record.task != 0).then_some(TaskId(record.task));
        if let Some(caller) = caller {
            self.release_completed(caller, sink);
        }
        sink.record(&Event::Traffic(Traffic {
            time_ns: record.time_ns,
            file: self.files.id(record.file),
            direction: calls::direction(record),
            offset: record.has(HAS_OFFSET).then_some(record.offset),
            bytes: record.len,
            requests: Some(1),
            caller,
            is_metadata: record.has(IS_METADATA),
            is_direct: record.has(IS_DIRECT),
            stack: (record.extra != 0).then_some(StackId(record.extra)),
        }));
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

/// The first `early_ns` of the record came before the clock started, and are left out.
fn send_run(record: &Record, mut early_ns: u64, sink: &mut dyn EventSink) {
    let [cpu_ns, slept_ns, queued_ns] =
        [record.elapsed_ns, record.blocked_ns, record.len].map(|ns| {
            // A task that is switched just as it is first followed can seem to stop before it starts.
            let ns = ns.cast_signed().max(0).cast_unsigned();
            let cut_ns = ns.min(early_ns);
            early_ns -= cut_ns;
            ns - cut_ns
        });
    send_span(record, 0, cpu_ns, Activity::Cpu, sink);
    if let Some(activity) = WaitCode::from_repr(record.bits).and_then(WaitCode::activity) {
        send_span(record, cpu_ns, slept_ns, activity, sink);
    }
    send_span(record, cpu_ns + slept_ns, queued_ns, Activity::RunQueue, sink);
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
        send_run(&record, 0, &mut |event: &Event| spans.push(event.clone()));
        let queued =
            Span { task: TaskId(0), start_ns: 900, duration_ns: 7, activity: Activity::RunQueue };
        assert_eq!(spans, [Event::Span(queued)]);
    }
}
