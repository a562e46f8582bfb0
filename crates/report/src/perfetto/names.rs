//! What calls, waits and spans are called in a trace.

use super::packets::Detail;
use crate::explain::waits::label;
use crate::kernel_frames::telling;
use iocause_core::Op;
use iocause_core::event::{Activity, Call, Via};
use iocause_core::op::SyncKind;
use iocause_core::text::printable;
use iocause_core::wait::Wait;
use iocause_diagnose::wait_reason;

pub fn call(call: &Call) -> &'static str {
    match call.op {
        Op::Read { .. } if call.via == Via::Fault => "read fault",
        Op::Write { .. } if call.via == Via::Fault => "write fault",
        Op::Open { .. } => "open",
        Op::Close { .. } => "close",
        Op::Read { .. } => "read",
        Op::Write { .. } => "write",
        Op::Sync { kind: SyncKind::All, .. } => "fsync",
        Op::Sync { kind: SyncKind::Data, .. } => "fdatasync",
        Op::Sync { kind: SyncKind::Filesystem, .. } => "syncfs",
        Op::Writeback { .. } => "sync_file_range",
        Op::Advise { .. } => "fadvise",
        Op::Truncate { .. } => "truncate",
        Op::Allocate { .. } => "fallocate",
        Op::Stat { .. } => "stat",
        Op::SetAttributes { .. } => "set attributes",
        Op::Unlink { .. } => "unlink",
        Op::Rename { .. } => "rename",
        Op::MakeDirectory { .. } => "mkdir",
        Op::RemoveDirectory { .. } => "rmdir",
        Op::ListDirectory { .. } => "list directory",
    }
}

/// The numbers of a call. One that is unknown is left out.
pub fn figures(call: &Call) -> impl Iterator<Item = Detail> {
    let (offset, len) = match call.op {
        Op::Read { offset, len, .. }
        | Op::Write { offset, len, .. }
        | Op::Writeback { offset, len, .. }
        | Op::Advise { offset, len, .. }
        | Op::Allocate { offset, len, .. } => (Some(offset), Some(len)),
        Op::Truncate { len, .. } => (None, Some(len)),
        _ => (None, None),
    };
    let moves_data = matches!(call.op, Op::Read { .. } | Op::Write { .. });
    let figures = [
        ("offset", offset.filter(|_| !call.offset_guessed)),
        ("length", len),
        ("moved_bytes", call.result.ok().filter(|moved| moves_data && Some(*moved) != len)),
        ("errno", call.result.err().map(u64::from)),
        ("estimated_calls", (call.count != 1).then_some(call.count.into())),
        ("blocked_ns", call.timing.and_then(|timing| timing.blocked_ns)),
        ("throttled_ns", call.timing.map(|timing| timing.throttled_ns).filter(|ns| *ns > 0)),
    ];
    figures.into_iter().filter_map(|(name, value)| Some(Detail::number(name, value?)))
}

/// `journal in jbd2_log_wait_commit`, or `file lock in lock` for a wait that has no frames.
pub fn wait(wait: &Wait, frames: &[String]) -> String {
    let place = telling(frames).first().map_or(wait.call.to_string(), |frame| printable(frame));
    format!("{} in {place}", label(wait_reason(frames, wait.call)))
}

pub fn wait_details(wait: &Wait, frames: &[String]) -> impl Iterator<Item = Detail> + use<> {
    let holder = wait.holder.as_ref().map(|it| format!("{} (pid {})", it.program, it.pid));
    let stack = (!frames.is_empty()).then(|| telling(frames).join(" ← "));
    let texts =
        [("call", Some(wait.call.to_string())), ("holder", holder), ("kernel_stack", stack)];
    let texts =
        texts.into_iter().filter_map(|(name, it)| Some(Detail::text(name, &printable(&it?))));
    texts.chain((wait.count != 1).then(|| Detail::number("waits", wait.count.into())))
}

pub fn activity(activity: Activity) -> &'static str {
    match activity {
        Activity::Cpu => "CPU",
        Activity::RunQueue => "run queue",
        Activity::AsyncFileIo => "waiting for asynchronous I/O",
        Activity::OtherDisk => "waiting for a device",
        Activity::Pipe => "pipe",
        Activity::Socket => "socket",
        Activity::Terminal => "terminal",
        Activity::FileLock => "file lock",
        Activity::Lock => "futex",
        Activity::Timer => "timer",
        Activity::Child => "child",
        Activity::Unseen => "not visible",
        Activity::Other => "other sleep",
    }
}
