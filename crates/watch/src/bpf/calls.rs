//! Turns the records of calls into [`Call`]s.

use super::files::Files;
use super::record::call_bits::{
    BY_URING, IS_FLUSH, IS_UNTIMED, ON_SYNC_MOUNT, SYNCS_ALL, SYNCS_DATA,
};
use super::record::{ABSENT, IS_WRITE, Record, Shape};
use super::syscalls::{SyscallTable, position};
use crate::inspect::requests::{FlagBits, Request, open_flags};
use iocause_core::event::{Call, Direction, TaskId, Timing, Via};
use iocause_core::op::{AccessHint, OpenFlags, SyncKind};
use iocause_core::{EventSink, FileId, Op};

/// A system call. `names` is empty unless the call named its file by path.
pub fn system_call(
    record: &Record,
    names: &[u8],
    table: &SyscallTable,
    files: &mut Files,
    sink: &mut dyn EventSink,
) -> Option<Call> {
    let request = table.request(record.number)?;
    let mut names = names.split(|byte| *byte == 0);
    let file = match request {
        Request::FlushEverything => files.root(sink),
        _ if record.file == 0 => files.named(&mut names, sink)?,
        _ => files.id(record.file)?,
    };
    let op = match *request {
        Request::Transfer(transfer) => return Some(transfer_call(record, file, transfer.via)),
        Request::Copy { via, .. } => return Some(transfer_call(record, file, via)),
        Request::Open { flags, .. } => {
            let bits = match flags {
                FlagBits::Given(bits) if position(bits) == ABSENT => bits as i32,
                _ => record.extra as i32,
            };
            // A descriptor that only names a place opens nothing.
            if bits & libc::O_PATH != 0 {
                Op::Stat { file }
            } else {
                Op::Open { file, flags: open_flags(bits) }
            }
        }
        Request::Close(_) => Op::Close { file },
        Request::OnDescriptor(_, make) | Request::OnName(_, make) => {
            make(file, &table.arguments(record.number, record.offset, record.len, record.extra))
        }
        Request::Rename(..) => {
            let to = files.named(&mut names, sink)?;
            if record.result == 0 {
                files.rename(file, to);
            }
            Op::Rename { file, to }
        }
        Request::FlushEverything => Op::Sync { file, kind: SyncKind::Filesystem },
        Request::FlushMapping { .. } => Op::Sync { file, kind: SyncKind::Data },
        _ if table.has_shape(record.number, Shape::Unreported) => Op::SetAttributes { file },
        // The kernel's half sends `mmap` and `madvise` only where they ask for a file to be read.
        _ => {
            Op::Advise { file, offset: record.offset, len: record.len, hint: AccessHint::WillNeed }
        }
    };
    let flags = match op {
        Op::Open { flags, .. } => flags,
        _ if record.file == 0 => OpenFlags::empty(),
        _ => flags(record),
    };
    Some(Call { flags, ..call(record, op, Via::Positional, 0) })
}

/// A request of libaio or io_uring.
pub fn async_call(record: &Record, file: FileId) -> Call {
    let via = if record.has(BY_URING) { Via::IoUring } else { Via::Aio };
    if !record.has(IS_FLUSH) {
        return transfer_call(record, file, via);
    }
    let kind = if record.has(SYNCS_DATA) { SyncKind::Data } else { SyncKind::All };
    call(record, Op::Sync { file, kind }, via, 0)
}

pub fn fault(record: &Record, file: FileId) -> Call {
    call(record, direction(record).op(file, record.offset, record.len), Via::Fault, record.len)
}

pub fn timing(record: &Record) -> Timing {
    Timing { elapsed_ns: record.elapsed_ns, blocked_ns: Some(record.blocked_ns), throttled_ns: 0 }
}

pub fn direction(record: &Record) -> Direction {
    if record.has(IS_WRITE) { Direction::Write } else { Direction::Read }
}

fn transfer_call(record: &Record, file: FileId, via: Via) -> Call {
    let moved_bytes = record.result.max(0) as u64;
    // Adding up a call's vectors would cost more than it tells.
    let op = direction(record).op(file, record.offset, record.len.max(moved_bytes));
    let mut call = Call { flags: flags(record), ..call(record, op, via, moved_bytes) };
    if let Some(timing) = call.timing.as_mut().filter(|_| record.has(IS_WRITE)) {
        timing.throttled_ns = u64::from(record.extra) * 1000;
    }
    call
}

fn flags(record: &Record) -> OpenFlags {
    let mut flags = open_flags(record.flags as i32);
    if record.has(ON_SYNC_MOUNT | SYNCS_ALL) {
        flags |= OpenFlags::SYNC;
    } else if record.has(SYNCS_DATA) {
        flags |= OpenFlags::DATA_SYNC;
    }
    flags
}

fn call(record: &Record, op: Op, via: Via, moved_bytes: u64) -> Call {
    Call {
        via,
        result: if record.result < 0 {
            Err(record.result.unsigned_abs() as u16)
        } else {
            Ok(moved_bytes)
        },
        timing: (!record.has(IS_UNTIMED)).then(|| timing(record)),
        ..Call::new(TaskId(record.task), record.time_ns, op)
    }
}
