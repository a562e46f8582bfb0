//! Turns a system call's entry and exit into events.

use crate::inspect::descriptors::{OpenFile, Scene};
use crate::inspect::faults::path_mapped_at;
use crate::inspect::files::status_of;
use crate::inspect::report_device_read;
use crate::inspect::requests::{CopyEnd, FlagBits, Name, Request, Transfer, open_flags};
use iocause_core::event::{Call, Direction, FileInfo, FileKind, TaskId, Timing, Via};
use iocause_core::op::{OpenFlags, SyncKind};
use iocause_core::{Event, FileId, Op};
use iocause_sys::procfs::SystemCall;

/// A file call that has begun.
#[derive(Debug, Clone, Copy)]
pub enum Pending {
    Transfer {
        end: End,
        direction: Direction,
        via: Via,
        len: u64,
    },
    Copy {
        from: Option<End>,
        to: Option<End>,
        via: Via,
    },
    Open {
        name: Name,
        flags: OpenFlags,
    },
    /// The flags are empty for a call by name.
    Other(Op, OpenFlags),
}

/// The place in a file that a call reads or writes.
#[derive(Debug, Clone, Copy)]
pub struct End {
    open: OpenFile,
    offset: u64,
}

/// How a call went.
#[derive(Debug, Clone, Copy)]
pub struct Outcome {
    pub task: TaskId,
    pub start_ns: u64,
    pub timing: Option<Timing>,
    pub result: Result<u64, u16>,
    /// What the task read from devices during the call, metadata included.
    pub read_bytes: u64,
}

impl Pending {
    /// `None` for a call whose end is of no interest.
    pub fn begin(request: Request, call: &SystemCall, scene: &mut Scene<'_>) -> Option<Self> {
        let by_name = |op| Self::Other(op, OpenFlags::empty());
        match request {
            Request::Transfer(transfer) => begin_transfer(transfer, scene),
            Request::Copy { via, from, to } => {
                let (from, to) = (copy_end(from, scene), copy_end(to, scene));
                from.or(to).map(|_| Self::Copy { from, to, via })
            }
            Request::Open { name, flags } => {
                let bits = match flags {
                    FlagBits::Given(bits) => bits,
                    FlagBits::At(address) => scene.task.memory.word(address)?,
                };
                Some(Self::Open { name, flags: open_flags(bits as i32) })
            }
            Request::Close(descriptor) => {
                let open = scene.open_file(descriptor);
                scene.process.forget(descriptor);
                open.map(|open| Self::Other(Op::Close { file: open.file.id }, open.flags))
            }
            Request::OnDescriptor(descriptor, make) => {
                let open = scene.open_file(descriptor)?;
                Some(Self::Other(make(open.file.id, &call.args), open.flags))
            }
            Request::OnName(name, make) => {
                let (file, flags) = scene.named_or_open(name)?;
                Some(Self::Other(make(file, &call.args), flags))
            }
            Request::Rename(from, to) => {
                Some(by_name(Op::Rename { file: scene.named(from)?, to: scene.named(to)? }))
            }
            Request::FlushMapping { address } => {
                let path = path_mapped_at(&scene.task.directory, address)?;
                let file = scene.files.of_name(&path, scene.sink)?;
                Some(by_name(Op::Sync { file, kind: SyncKind::Data }))
            }
            Request::FlushEverything => {
                let file = scene.files.of_name("/".as_ref(), scene.sink)?;
                Some(by_name(Op::Sync { file, kind: SyncKind::Filesystem }))
            }
            Request::Map { descriptor, is_code, is_writable } => {
                note_mapping(descriptor, is_code, is_writable, scene);
                None
            }
            Request::Opaque(_) | Request::Nothing => None,
        }
    }

    /// The direction and length of a read or a write that may well be served by the cache alone.
    pub fn buffered_transfer(&self) -> Option<(Direction, u64)> {
        let Self::Transfer { end: End { open, .. }, direction, len, .. } = *self else {
            return None;
        };
        let waits = open.flags.contains(OpenFlags::DIRECT)
            || (direction == Direction::Write && open.flags.is_synchronous())
            || open.file.kind == FileKind::Remote;
        (!waits).then_some((direction, len))
    }

    /// The op of a call on an open descriptor that moves no data.
    pub fn on_descriptor(&self) -> Option<Op> {
        match *self {
            Self::Other(op, flags) if !flags.is_empty() => Some(op),
            _ => None,
        }
    }

    /// The direction of a buffered transfer whose copying costs next to nothing.
    pub fn tiny_transfer(&self) -> Option<Direction> {
        self.buffered_transfer().filter(|(_, len)| *len <= 512).map(|(direction, _)| direction)
    }

    /// Whether the call can start device reads without waiting for them.
    pub fn may_read_ahead(&self) -> bool {
        matches!(
            self,
            Self::Transfer { direction: Direction::Read, .. }
                | Self::Copy { .. }
                | Self::Other(Op::Advise { .. }, _)
        )
    }

    /// Reports the call. Returns a file whose descriptors must be looked up again.
    pub fn finish(self, outcome: Outcome, scene: &mut Scene<'_>) -> Option<FileId> {
        match self {
            Self::Transfer { end, direction, via, len } => {
                finish_transfer(end, direction, via, len, outcome, scene);
            }
            Self::Copy { from, to, via } => finish_copy(from, to, via, outcome, scene),
            Self::Open { name, flags } => finish_open(name, flags, outcome, scene)?,
            Self::Other(op, flags) => {
                let call = Call { flags, result: outcome.result.map(|_| 0), ..outcome.call(op) };
                if matches!(op, Op::Advise { .. }) {
                    report_device_read(&call, outcome.read_bytes, scene.sink);
                }
                scene.sink.record(&Event::Call(call));
                return matches!(op, Op::Rename { .. } | Op::Truncate { .. }).then_some(op.file());
            }
        }
        None
    }
}

impl Outcome {
    fn call(self, op: Op) -> Call {
        Call { result: self.result, timing: self.timing, ..Call::new(self.task, self.start_ns, op) }
    }
}

fn begin_transfer(transfer: Transfer, scene: &mut Scene<'_>) -> Option<Pending> {
    let mut open = scene.open_file(transfer.descriptor)?;
    open.flags |= transfer.flags;
    let Transfer { direction, via, .. } = transfer;
    let offset = if direction == Direction::Write && open.flags.contains(OpenFlags::APPEND) {
        status_of(&scene.task.directory, &format!("fd/{}", open.descriptor))?.stx_size
    } else {
        transfer.offset.unwrap_or(open.position)
    };
    let len = transfer.len.bytes(scene.task.memory);
    Some(Pending::Transfer { end: End { open, offset }, direction, via, len })
}

fn copy_end(end: CopyEnd, scene: &mut Scene<'_>) -> Option<End> {
    let open = scene.open_file(end.descriptor)?;
    let offset = match end.offset_address {
        0 => open.position,
        address => scene.task.memory.word(address)?,
    };
    Some(End { open, offset })
}

fn note_mapping(descriptor: i32, is_code: bool, is_writable: bool, scene: &mut Scene<'_>) {
    let open = scene.open_file(descriptor);
    let Some(open) = open.filter(|open| open.file.kind == FileKind::Data) else { return };
    let Some(path) = scene.path_of(descriptor) else { return };
    if is_code {
        scene.process.mappings.remove(&open.file);
        let info = FileInfo { kind: FileKind::Code, ..FileInfo::named(open.file.id, path) };
        scene.sink.record(&Event::File(info));
    } else if !open.has_lease {
        scene.process.mappings.add(&scene.task.directory, open.file, &path, is_writable);
    }
}

fn finish_transfer(
    End { open, offset }: End,
    direction: Direction,
    via: Via,
    len: u64,
    outcome: Outcome,
    scene: &mut Scene<'_>,
) {
    let op = direction.op(open.file.id, offset, len);
    let call = Call { via, flags: open.flags, ..outcome.call(op) };
    let moved_bytes = outcome.result.unwrap_or(0);
    let most_data_bytes = match (direction, open.flags.contains(OpenFlags::DIRECT)) {
        (Direction::Read, false) => u64::MAX,
        (Direction::Read, true) => moved_bytes.next_multiple_of(512),
        (Direction::Write, false) => open.file.most_read_by_write(offset, moved_bytes),
        (Direction::Write, true) => 0,
    };
    // The rest is the filesystem's own blocks, or a fault on the call's buffer.
    report_device_read(&call, outcome.read_bytes.min(most_data_bytes), scene.sink);
    scene.sink.record(&Event::Call(call));
    if direction == Direction::Write {
        scene.process.note_written(open.descriptor, offset.saturating_add(moved_bytes));
    }
}

/// A copy is a read and a write. The device reads go to the read, and the time to the write.
fn finish_copy(
    from: Option<End>,
    to: Option<End>,
    via: Via,
    outcome: Outcome,
    scene: &mut Scene<'_>,
) {
    let len = outcome.result.unwrap_or(0);
    if let Some(from) = from {
        let timing =
            outcome.timing.map(|timing| if to.is_some() { Timing::default() } else { timing });
        finish_transfer(from, Direction::Read, via, len, Outcome { timing, ..outcome }, scene);
    }
    if let Some(to) = to {
        let read_bytes = if from.is_some() { 0 } else { outcome.read_bytes };
        finish_transfer(to, Direction::Write, via, len, Outcome { read_bytes, ..outcome }, scene);
    }
}

fn finish_open(
    name: Name,
    flags: OpenFlags,
    outcome: Outcome,
    scene: &mut Scene<'_>,
) -> Option<()> {
    let file = match outcome.result {
        Ok(descriptor) => {
            // The filesystem may have given a new file the inode number of the descriptor's last one.
            scene.process.forget(descriptor as i32);
            scene.open_file(descriptor as i32)?.file.id
        }
        Err(_) => scene.named(name)?,
    };
    let result = outcome.result.map(|_| 0);
    scene.sink.record(&Event::Call(Call {
        flags,
        result,
        ..outcome.call(Op::Open { file, flags })
    }));
    Some(())
}
