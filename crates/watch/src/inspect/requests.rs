//! What a system call on a file asks for, from its kind and its arguments.

use super::memory::Memory;
use iocause_core::event::{Direction, Via};
use iocause_core::op::{AccessHint, FileId, Op, OpenFlags, SyncKind};
use iocause_sys::procfs::SystemCall;
use iocause_traces::syscalls::{self, Naming, Rwf, Syscall, Tracers};
use libc::c_long;

pub type Args = [u64; 6];
/// Builds the op, once its file is known.
pub type MakeOp = fn(FileId, &Args) -> Op;

#[derive(Debug, Clone, Copy)]
pub enum Request {
    Transfer(Transfer),
    Copy {
        via: Via,
        from: CopyEnd,
        to: CopyEnd,
    },
    Open {
        name: Name,
        flags: FlagBits,
    },
    Close(i32),
    OnDescriptor(i32, MakeOp),
    OnName(Name, MakeOp),
    Rename(Name, Name),
    Map {
        descriptor: i32,
        is_code: bool,
        is_writable: bool,
    },
    FlushMapping {
        address: u64,
    },
    FlushEverything,
    /// The start of something that cannot be followed, in words for the report.
    Opaque(&'static str),
    /// With these arguments the call touches no file.
    Nothing,
}

#[derive(Debug, Clone, Copy)]
pub struct Transfer {
    pub descriptor: i32,
    pub direction: Direction,
    pub via: Via,
    /// `None` for the cursor.
    pub offset: Option<u64>,
    pub len: Length,
    pub flags: OpenFlags,
}

#[derive(Debug, Clone, Copy)]
pub enum Length {
    Bytes(u64),
    Vectors { address: u64, count: u64 },
}

impl Transfer {
    /// The writing half of a copy, whose length is only a limit.
    pub(crate) fn of_copy(to: CopyEnd, via: Via) -> Self {
        let (len, flags) = (Length::Bytes(0), OpenFlags::empty());
        Self {
            descriptor: to.descriptor,
            direction: Direction::Write,
            via,
            offset: None,
            len,
            flags,
        }
    }
}

impl Length {
    pub fn bytes(self, memory: Memory) -> u64 {
        match self {
            Self::Bytes(len) => len,
            Self::Vectors { address, count } => memory.vectors_len(address, count),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct CopyEnd {
    pub descriptor: i32,
    /// 0 for the cursor.
    pub offset_address: u64,
}

/// A path in the task's memory. An empty or null one means the directory's descriptor itself.
#[derive(Debug, Clone, Copy)]
pub struct Name {
    pub directory: i32,
    pub address: u64,
}

#[derive(Debug, Clone, Copy)]
pub enum FlagBits {
    Given(u64),
    At(u64),
}

impl Request {
    pub fn decode(call: &SystemCall) -> Self {
        let kind = syscalls::by_number(call.number, Tracers::PROC);
        kind.and_then(|kind| Self::of(kind, &call.args)).unwrap_or(Self::Nothing)
    }

    /// The calls that a tracer must stop at.
    pub(crate) fn call_numbers() -> impl Iterator<Item = c_long> {
        let calls = syscalls::numbered(Tracers::PROC);
        calls.filter_map(|(number, kind)| Self::of(kind, &Args::default()).and(Some(number)))
    }

    /// `None` for a kind of call that no arguments make worth stopping at.
    pub(crate) fn of(kind: Syscall, args: &Args) -> Option<Self> {
        Some(match kind {
            Syscall::Transfer(direction, via, rwf) => transfer(direction, via, rwf, args),
            Syscall::Copy(via @ Via::Sendfile) => copy(via, end(args, 1), end(&[args[0], 0], 0)),
            Syscall::Copy(via) => copy(via, end(args, 0), end(args, 2)),
            Syscall::Open(Naming::At) => open(at(args, 0), FlagBits::Given(args[2])),
            Syscall::Open(_) => open(named(args[0]), FlagBits::Given(args[1])),
            Syscall::OpenHow => open(at(args, 0), FlagBits::At(args[2])),
            Syscall::Creat => {
                let bits = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC;
                open(named(args[0]), FlagBits::Given(bits as u64))
            }
            Syscall::Close => Self::Close(args[0] as i32),
            Syscall::Sync(kind) => on(Naming::Descriptor, args, flush(kind)),
            Syscall::SyncEverything => Self::FlushEverything,
            Syscall::SyncMapping => flush_mapping(args),
            Syscall::SyncRange => on(Naming::Descriptor, args, write_back),
            Syscall::Advise => on(Naming::Descriptor, args, advise),
            Syscall::ReadAhead => on(Naming::Descriptor, args, read_ahead),
            Syscall::Allocate => on(Naming::Descriptor, args, allocate),
            Syscall::Map => map(args),
            Syscall::Truncate(naming) => on(naming, args, TRUNCATE),
            Syscall::Stat(naming) => on(naming, args, STAT),
            Syscall::SetAttributes(naming) => on(naming, args, SET_ATTRIBUTES),
            Syscall::Unlink(Naming::At) => on(Naming::At, args, remove),
            Syscall::Unlink(naming) => on(naming, args, |file, _| Op::Unlink { file }),
            Syscall::Rename(Naming::At) => Self::Rename(at(args, 0), at(args, 2)),
            Syscall::Rename(_) => Self::Rename(named(args[0]), named(args[1])),
            Syscall::MakeDirectory(naming) => on(naming, args, MAKE_DIRECTORY),
            Syscall::RemoveDirectory => on(Naming::Path, args, REMOVE_DIRECTORY),
            Syscall::ListDirectory => on(Naming::Descriptor, args, LIST),
            // Loading a program adds to the count of bytes read, which must not pass for an earlier
            // call's.
            Syscall::Exec => Self::Nothing,
            Syscall::SetUpAio => Self::Opaque("I/O through libaio, which only the bpf tracer sees"),
            Syscall::SetUpRing => {
                Self::Opaque("I/O through io_uring, which only the bpf tracer sees")
            }
            Syscall::Ptrace => Self::Opaque(
                "the program's own use of ptrace, which fails under this tracer; try --tracer proc",
            ),
            Syscall::Seek
            | Syscall::CloseRange
            | Syscall::Dup
            | Syscall::Fcntl
            | Syscall::SubmitAio
            | Syscall::EnterRing
            | Syscall::ChangeDirectory(_)
            | Syscall::GetDirectory
            | Syscall::MakeStream(_)
            | Syscall::MakeStreamPair(_)
            | Syscall::UseSocket
            | Syscall::Poll(_)
            | Syscall::Futex
            | Syscall::Sleep(_)
            | Syscall::AwaitSignal
            | Syscall::Clone
            | Syscall::Exit
            | Syscall::GetId => return None,
        })
    }
}

const STAT: MakeOp = |file, _| Op::Stat { file };
const SET_ATTRIBUTES: MakeOp = |file, _| Op::SetAttributes { file };
const LIST: MakeOp = |file, _| Op::ListDirectory { file };
const MAKE_DIRECTORY: MakeOp = |file, _| Op::MakeDirectory { file };
const REMOVE_DIRECTORY: MakeOp = |file, _| Op::RemoveDirectory { file };
const TRUNCATE: MakeOp = |file, args| Op::Truncate { file, len: args[1] };

fn on(naming: Naming, args: &Args, make: MakeOp) -> Request {
    match naming {
        Naming::Descriptor => Request::OnDescriptor(args[0] as i32, make),
        Naming::Path => Request::OnName(named(args[0]), make),
        Naming::At => Request::OnName(at(args, 0), make),
    }
}

fn flush(kind: SyncKind) -> MakeOp {
    match kind {
        SyncKind::All => |file, _| Op::Sync { file, kind: SyncKind::All },
        SyncKind::Data => |file, _| Op::Sync { file, kind: SyncKind::Data },
        SyncKind::Filesystem => |file, _| Op::Sync { file, kind: SyncKind::Filesystem },
    }
}

fn at(args: &Args, first: usize) -> Name {
    Name { directory: args[first] as i32, address: args[first + 1] }
}

fn named(address: u64) -> Name {
    Name { directory: libc::AT_FDCWD, address }
}

fn open(name: Name, flags: FlagBits) -> Request {
    Request::Open { name, flags }
}

fn end(args: &[u64], first: usize) -> CopyEnd {
    CopyEnd { descriptor: args[first] as i32, offset_address: args[first + 1] }
}

fn copy(via: Via, from: CopyEnd, to: CopyEnd) -> Request {
    Request::Copy { via, from, to }
}

fn transfer(direction: Direction, via: Via, rwf: Rwf, args: &Args) -> Request {
    let flag_bits = if rwf == Rwf::Flags { args[5] as i32 } else { 0 };
    match via {
        Via::Cursor => plain(direction, args, None),
        Via::CursorVectored => vectored(direction, args, u64::MAX, flag_bits),
        Via::PositionalVectored => vectored(direction, args, args[3], flag_bits),
        _ => plain(direction, args, Some(args[3])),
    }
}

fn plain(direction: Direction, args: &Args, offset: Option<u64>) -> Request {
    let via = if offset.is_some() { Via::Positional } else { Via::Cursor };
    let (descriptor, len) = (args[0] as i32, Length::Bytes(args[2]));
    let flags = OpenFlags::empty();
    Request::Transfer(Transfer { descriptor, direction, via, offset, len, flags })
}

/// An `offset` of -1 means the cursor.
fn vectored(direction: Direction, args: &Args, offset: u64, flag_bits: i32) -> Request {
    let offset = Some(offset).filter(|offset| *offset != u64::MAX);
    let via = if offset.is_some() { Via::PositionalVectored } else { Via::CursorVectored };
    let (descriptor, len) = (args[0] as i32, Length::Vectors { address: args[1], count: args[2] });
    let mut flags = OpenFlags::empty();
    flags.set(OpenFlags::DATA_SYNC, flag_bits & libc::RWF_DSYNC != 0);
    flags.set(OpenFlags::SYNC, flag_bits & libc::RWF_SYNC != 0);
    flags.set(OpenFlags::APPEND, flag_bits & libc::RWF_APPEND != 0);
    Request::Transfer(Transfer { descriptor, direction, via, offset, len, flags })
}

fn map(args: &Args) -> Request {
    let (protection, flags) = (args[2] as i32, args[3] as i32);
    if flags & libc::MAP_ANONYMOUS != 0 {
        return Request::Nothing;
    }
    Request::Map {
        descriptor: args[4] as i32,
        is_code: protection & libc::PROT_EXEC != 0,
        is_writable: protection & libc::PROT_WRITE != 0 && flags & libc::MAP_SHARED != 0,
    }
}

fn flush_mapping(args: &Args) -> Request {
    match args[2] as i32 & libc::MS_SYNC {
        0 => Request::Nothing,
        _ => Request::FlushMapping { address: args[0] },
    }
}

fn write_back(file: FileId, args: &Args) -> Op {
    let waits = libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    Op::Writeback { file, offset: args[1], len: args[2], wait: args[3] as u32 & waits != 0 }
}

fn advise(file: FileId, args: &Args) -> Op {
    let hint = match args[3] as i32 {
        libc::POSIX_FADV_RANDOM => AccessHint::Random,
        libc::POSIX_FADV_SEQUENTIAL => AccessHint::Sequential,
        libc::POSIX_FADV_WILLNEED => AccessHint::WillNeed,
        libc::POSIX_FADV_DONTNEED => AccessHint::DontNeed,
        libc::POSIX_FADV_NOREUSE => AccessHint::NoReuse,
        _ => AccessHint::Normal,
    };
    Op::Advise { file, offset: args[1], len: args[2], hint }
}

fn read_ahead(file: FileId, args: &Args) -> Op {
    Op::Advise { file, offset: args[1], len: args[2], hint: AccessHint::WillNeed }
}

fn allocate(file: FileId, args: &Args) -> Op {
    Op::Allocate { file, mode: args[1] as u8, offset: args[2], len: args[3] }
}

fn remove(file: FileId, args: &Args) -> Op {
    match args[2] as i32 & libc::AT_REMOVEDIR {
        0 => Op::Unlink { file },
        _ => Op::RemoveDirectory { file },
    }
}

pub fn open_flags(bits: i32) -> OpenFlags {
    let mut flags = match bits & libc::O_ACCMODE {
        libc::O_RDONLY => OpenFlags::READ,
        libc::O_WRONLY => OpenFlags::WRITE,
        _ => OpenFlags::READ | OpenFlags::WRITE,
    };
    let has = |wanted: i32| bits & wanted == wanted;
    flags.set(OpenFlags::CREATE, has(libc::O_CREAT) || has(libc::O_TMPFILE));
    flags.set(OpenFlags::EXCLUSIVE, has(libc::O_EXCL));
    flags.set(OpenFlags::TRUNCATE, has(libc::O_TRUNC));
    flags.set(OpenFlags::APPEND, has(libc::O_APPEND));
    flags.set(OpenFlags::DIRECT, has(libc::O_DIRECT));
    // O_SYNC includes the bit of O_DSYNC, and O_TMPFILE that of O_DIRECTORY.
    flags.set(OpenFlags::SYNC, has(libc::O_SYNC));
    flags.set(OpenFlags::DATA_SYNC, has(libc::O_DSYNC) && !has(libc::O_SYNC));
    flags.set(OpenFlags::DIRECTORY, has(libc::O_DIRECTORY) && !has(libc::O_TMPFILE));
    flags
}
