//! Workers that trace themselves, for a diagnosis where BPF may not be used.
//!
//! A worker knows its calls and their times, and the kernel tells a thread how much it has had read.
//! Device writes stay unseen.

use super::threads;
use super::usage::thread_read_bytes;
use super::workspace::Workspace;
use iocause_core::event::{Call, FileInfo, TaskId, Timing, Via};
use iocause_core::evidence::{Evidence, Facts, Tracer};
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_core::{Event, EventSink};
use iocause_sys::procfs::ProcDir;
use iocause_watch::inspect::files::Files;
use iocause_watch::inspect::{report_device_read, report_task};
use iocause_workload::{FileSpec, Worker};
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use std::ops::Range;
use std::path::PathBuf;

pub const EVIDENCE: Evidence = Evidence {
    tracer: Tracer::Proc,
    facts: Facts::EVERY_CALL.union(Facts::CALL_TIMES).union(Facts::DEVICE_READ_BYTES),
};

/// Shared among a phase's workers. Each takes about 100 bytes.
const MAX_CALLS: usize = 1 << 19;
/// A quicker call cannot have started a read, so the kernel need not be asked.
const QUICKEST_FETCH_NS: u64 = 2_000;

/// One worker's calls, kept until the phase is over so that profiling them slows nothing.
pub struct CallLog {
    task: TaskId,
    via: Via,
    /// Each with the bytes that it had read from the device.
    calls: Vec<(Call, u64)>,
    open_flags: FxHashMap<FileId, OpenFlags>,
    /// The names of undeclared files.
    pub names: FxHashMap<FileId, PathBuf>,
    read_bytes: u64,
}

impl CallLog {
    /// For the calling thread. `None` for an engine whose requests are not calls that it waits in.
    pub fn new(worker: &Worker, worker_count: usize) -> Option<Self> {
        Some(Self {
            task: TaskId(threads::own_id()),
            via: worker.engine.blocking_call()?,
            calls: Vec::with_capacity(MAX_CALLS / worker_count),
            open_flags: FxHashMap::default(),
            names: FxHashMap::default(),
            read_bytes: thread_read_bytes(),
        })
    }

    pub fn is_full(&self) -> bool {
        self.calls.len() == self.calls.capacity()
    }

    pub fn record(&mut self, op: Op, span_ns: Range<u64>, result: Result<usize, Errno>) {
        if self.is_full() {
            return;
        }
        if let Op::Open { file, flags } = op {
            self.open_flags.insert(file, flags);
        }
        let elapsed_ns = span_ns.end.saturating_sub(span_ns.start);
        let is_transfer = matches!(op, Op::Read { .. } | Op::Write { .. });
        let before_bytes = self.read_bytes;
        if elapsed_ns >= QUICKEST_FETCH_NS {
            self.read_bytes = thread_read_bytes();
        }
        let call = Call {
            via: if is_transfer { self.via } else { Via::Positional },
            flags: self.open_flags.get(&op.file()).copied().unwrap_or_default(),
            result: result.map(|len| len as u64).map_err(|errno| errno.raw_os_error() as u16),
            timing: Some(Timing { elapsed_ns, ..Timing::default() }),
            ..Call::new(self.task, span_ns.start, op)
        };
        // What any other op reads is the filesystem's own blocks.
        self.calls.push((call, if is_transfer { self.read_bytes - before_bytes } else { 0 }));
    }
}

/// Describes the declared files before a phase changes them. Returns the flags that each one's
/// mount adds to its calls.
pub fn describe_files(workspace: &Workspace, sink: &mut dyn EventSink) -> Vec<OpenFlags> {
    let process = ProcDir::root().and_then(|root| root.process(std::process::id())).ok();
    let mut files = Files::default();
    let describe = |(index, spec): (usize, &FileSpec)| {
        let mut info = FileInfo::named(FileId(index as u32), spec.place.path().to_owned());
        let mut keep_facts = |event: &Event| {
            if let Event::File(found) = event {
                info = FileInfo { id: info.id, path: info.path.clone(), ..found.clone() };
            }
        };
        let place = process.as_ref().zip(std::path::absolute(workspace.path(spec)).ok());
        let known =
            place.and_then(|(process, path)| files.of_path(process, &path, &mut keep_facts));
        sink.record(&Event::File(info));
        known.map(|known| known.mount_flags).unwrap_or_default()
    };
    workspace.workload.files.iter().enumerate().map(describe).collect()
}

/// Stops where the first log to fill up did, so that every worker is seen for the same time.
pub fn play(call_logs: Vec<CallLog>, mount_flags: &[OpenFlags], sink: &mut dyn EventSink) {
    let end_of =
        |(call, _): &(Call, u64)| call.start_ns + call.timing.unwrap_or_default().elapsed_ns;
    let last_ns = |call_log: &CallLog| call_log.calls.last().map(end_of);
    let filled_ns =
        call_logs.iter().filter(|call_log| call_log.is_full()).filter_map(last_ns).min();
    let end_ns = filled_ns.or_else(|| call_logs.iter().filter_map(last_ns).max()).unwrap_or(0);
    let first_calls = call_logs.iter().filter_map(|call_log| call_log.calls.first());
    let start_ns = first_calls.map(|(call, _)| call.start_ns).min().unwrap_or(0);
    for CallLog { task, calls, mut names, .. } in call_logs {
        report_task(task, std::process::id(), "iocause", sink);
        for (mut call, read_bytes) in calls.into_iter().take_while(|entry| end_of(entry) <= end_ns)
        {
            let file = call.op.file();
            if let Some(path) = names.remove(&file) {
                sink.record(&Event::File(FileInfo::named(file, path)));
            }
            call.start_ns = call.start_ns.saturating_sub(start_ns);
            call.flags |= mount_flags.get(file.0 as usize).copied().unwrap_or_default();
            report_device_read(&call, read_bytes, sink);
            sink.record(&Event::Call(call));
        }
    }
    sink.record(&Event::End { elapsed_ns: end_ns.saturating_sub(start_ns) });
}
