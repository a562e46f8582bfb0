//! Turns a system call's entry and exit into events.

use crate::inspect::descriptors::{OpenFile, Resolver};
use crate::inspect::files::status_of;
use crate::inspect::maps::path_mapped_at;
use crate::inspect::report_device_read;
use crate::inspect::requests::{CopyEnd, FlagBits, Name, Request, Transfer, open_flags};
use crate::inspect::sightings::kind_of_write;
use iocause_core::event::{Call, Direction, FileInfo, FileKind, TaskId, Timing, Via};
use iocause_core::op::{OpenFlags, SyncKind};
use iocause_core::wait::CallKind;
use iocause_core::{Event, FileId, Op};
use iocause_sys::procfs::SystemCall;

/// A file call that has begun.
#[derive(Debug, Clone, Copy)]
pub enum Pending {
    Transfer {
        end: FilePosition,
        direction: Direction,
        via: Via,
        len: u64,
    },
    Copy {
        from: Option<FilePosition>,
        to: Option<FilePosition>,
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
pub struct FilePosition {
    open: OpenFile,
    offset: u64,
}

/// How a call went.
#[derive(Debug, Clone, Copy)]
pub struct Completion {
    pub task: TaskId,
    pub start_ns: u64,
    pub timing: Option<Timing>,
    pub result: Result<u64, u16>,
    /// What the task read from devices during the call, metadata included.
    pub read_bytes: u64,
}

impl Pending {
    /// `None` for a call whose end is of no interest.
    pub fn begin(request: Request, call: &SystemCall, resolver: &mut Resolver<'_>) -> Option<Self> {
        let by_name = |op| Self::Other(op, OpenFlags::empty());
        match request {
            Request::Transfer(transfer) => begin_transfer(transfer, resolver),
            Request::Copy { via, from, to } => {
                let (from, to) = (copy_end(from, resolver), copy_end(to, resolver));
                from.or(to).map(|_| Self::Copy { from, to, via })
            }
            Request::Open { name, flags } => {
                let bits = match flags {
                    FlagBits::Given(bits) => bits,
                    FlagBits::At(address) => resolver.task.memory.word(address)?,
                };
                Some(Self::Open { name, flags: open_flags(bits as i32) })
            }
            Request::Close(descriptor) => {
                let open = resolver.open_file(descriptor);
                resolver.process.forget(descriptor);
                open.map(|open| Self::Other(Op::Close { file: open.file.id }, open.flags))
            }
            Request::OnDescriptor(descriptor, make) => {
                let open = resolver.open_file(descriptor)?;
                Some(Self::Other(make(open.file.id, &call.args), open.flags))
            }
            Request::OnName(name, make) => {
                let (file, flags) = resolver.named_or_open(name)?;
                Some(Self::Other(make(file, &call.args), flags))
            }
            Request::Rename(from, to) => {
                Some(by_name(Op::Rename { file: resolver.named(from)?, to: resolver.named(to)? }))
            }
            Request::FlushMapping { address } => {
                let path = path_mapped_at(&resolver.task.directory, address)?;
                let file = resolver.files.of_name(&path, resolver.sink)?;
                Some(by_name(Op::Sync { file, kind: SyncKind::Data }))
            }
            Request::FlushEverything => {
                let file = resolver.files.of_name("/".as_ref(), resolver.sink)?;
                Some(by_name(Op::Sync { file, kind: SyncKind::Filesystem }))
            }
            Request::Map { descriptor, is_code, is_writable } => {
                note_mapping(descriptor, is_code, is_writable, resolver);
                None
            }
            Request::Opaque(_) | Request::Nothing => None,
        }
    }

    /// The direction and length of a read or a write that may well be served by the cache alone.
    pub fn buffered_transfer(&self) -> Option<(Direction, u64)> {
        let Self::Transfer { end: FilePosition { open, .. }, direction, len, .. } = *self else {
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

    /// The call's file, unless that is known only once it has been opened.
    pub fn file(&self) -> Option<FileId> {
        match *self {
            Self::Transfer { end, .. } => Some(end.open.file.id),
            Self::Copy { from, to, .. } => to.or(from).map(|end| end.open.file.id),
            Self::Open { .. } => None,
            Self::Other(op, _) => Some(op.file()),
        }
    }

    /// The kind of call that its waits are in.
    pub fn kind(&self, has_read_device: bool) -> CallKind {
        match *self {
            Self::Transfer { direction: Direction::Read, .. } | Self::Copy { to: None, .. } => {
                CallKind::Read
            }
            Self::Transfer { end, .. } | Self::Copy { to: Some(end), .. } => {
                kind_of_write(end.open.flags.is_synchronous(), has_read_device)
            }
            // Only a truncation makes an open wait for a page of the file.
            Self::Open { flags, .. } if flags.contains(OpenFlags::TRUNCATE) => CallKind::Delete,
            Self::Open { .. } => CallKind::Open,
            Self::Other(op, _) => op.into(),
        }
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
    pub fn finish(self, completion: Completion, resolver: &mut Resolver<'_>) -> Option<FileId> {
        match self {
            Self::Transfer { end, direction, via, len } => {
                finish_transfer(end, direction, via, len, completion, resolver);
            }
            Self::Copy { from, to, via } => finish_copy(from, to, via, completion, resolver),
            Self::Open { name, flags } => finish_open(name, flags, completion, resolver)?,
            Self::Other(op, flags) => {
                let call =
                    Call { flags, result: completion.result.map(|_| 0), ..completion.call(op) };
                if matches!(op, Op::Advise { .. }) {
                    report_device_read(&call, completion.read_bytes, resolver.sink);
                }
                resolver.sink.record(&Event::Call(call));
                return matches!(op, Op::Rename { .. } | Op::Truncate { .. }).then_some(op.file());
            }
        }
        None
    }
}

impl Completion {
    fn call(self, op: Op) -> Call {
        Call { result: self.result, timing: self.timing, ..Call::new(self.task, self.start_ns, op) }
    }
}

fn begin_transfer(transfer: Transfer, resolver: &mut Resolver<'_>) -> Option<Pending> {
    let mut open = resolver.open_file(transfer.descriptor)?;
    open.flags |= transfer.flags;
    let Transfer { direction, via, .. } = transfer;
    let offset = if direction == Direction::Write && open.flags.contains(OpenFlags::APPEND) {
        status_of(&resolver.task.directory, &format!("fd/{}", open.descriptor))?.stx_size
    } else {
        transfer.offset.unwrap_or(open.position)
    };
    let len = transfer.len.bytes(resolver.task.memory);
    Some(Pending::Transfer { end: FilePosition { open, offset }, direction, via, len })
}

fn copy_end(end: CopyEnd, resolver: &mut Resolver<'_>) -> Option<FilePosition> {
    let open = resolver.open_file(end.descriptor)?;
    let offset = match end.offset_address {
        0 => open.position,
        address => resolver.task.memory.word(address)?,
    };
    Some(FilePosition { open, offset })
}

fn note_mapping(descriptor: i32, is_code: bool, is_writable: bool, resolver: &mut Resolver<'_>) {
    let open = resolver.open_file(descriptor);
    let Some(open) = open.filter(|open| open.file.kind == FileKind::Data) else { return };
    let Some(path) = resolver.path_of(descriptor) else { return };
    if is_code {
        resolver.process.mappings.remove(&open.file);
        let info = FileInfo { kind: FileKind::Code, ..FileInfo::named(open.file.id, path) };
        resolver.sink.record(&Event::File(info));
    } else if !open.has_lease {
        resolver.process.mappings.add(&resolver.task.directory, open.file, &path, is_writable);
    }
}

fn finish_transfer(
    FilePosition { open, offset }: FilePosition,
    direction: Direction,
    via: Via,
    len: u64,
    completion: Completion,
    resolver: &mut Resolver<'_>,
) {
    let op = direction.op(open.file.id, offset, len);
    let call = Call { via, flags: open.flags, ..completion.call(op) };
    let moved_bytes = completion.result.unwrap_or(0);
    let most_data_bytes = match (direction, open.flags.contains(OpenFlags::DIRECT)) {
        (Direction::Read, false) => u64::MAX,
        (Direction::Read, true) => moved_bytes.next_multiple_of(512),
        (Direction::Write, false) => open.file.most_read_by_write(offset, moved_bytes),
        (Direction::Write, true) => 0,
    };
    // The rest is the filesystem's own blocks, or a fault on the call's buffer.
    report_device_read(&call, completion.read_bytes.min(most_data_bytes), resolver.sink);
    resolver.sink.record(&Event::Call(call));
    if direction == Direction::Write {
        resolver.process.note_written(open.descriptor, offset.saturating_add(moved_bytes));
    }
}

/// A copy is a read and a write. The device reads go to the read, and the time to the write.
fn finish_copy(
    from: Option<FilePosition>,
    to: Option<FilePosition>,
    via: Via,
    completion: Completion,
    resolver: &mut Resolver<'_>,
) {
    let len = completion.result.unwrap_or(0);
    if let Some(from) = from {
        let timing =
            completion.timing.map(|timing| if to.is_some() { Timing::default() } else { timing });
        finish_transfer(
            from,
            Direction::Read,
            via,
            len,
            Completion { timing, ..completion },
            resolver,
        );
    }
    if let Some(to) = to {
        let read_bytes = if from.is_some() { 0 } else { completion.read_bytes };
        finish_transfer(
            to,
            Direction::Write,
            via,
            len,
            Completion { read_bytes, ..completion },
            resolver,
        );
    }
}

fn finish_open(
    name: Name,
    flags: OpenFlags,
    completion: Completion,
    resolver: &mut Resolver<'_>,
) -> Option<()> {
    let file = match completion.result {
        Ok(descriptor) => resolver.opened_file(descriptor as i32, name)?.file.id,
        Err(_) => resolver.named(name)?,
    };
    let result = completion.result.map(|_| 0);
    resolver.sink.record(&Event::Call(Call {
        flags,
        result,
        ..completion.call(Op::Open { file, flags })
    }));
    Some(())
}
