//! The system calls that touch files, and what each one asks for.

use super::memory::Memory;
use iocause_core::event::Direction::{Read, Write};
use iocause_core::event::{Direction, Via};
use iocause_core::op::{AccessHint, FileId, Op, OpenFlags, SyncKind};
use iocause_sys::procfs::SystemCall;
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
    pub fn of_copy(to: CopyEnd, via: Via) -> Self {
        let (len, flags) = (Length::Bytes(0), OpenFlags::empty());
        Self { descriptor: to.descriptor, direction: Write, via, offset: None, len, flags }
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
        let known = known_calls().find(|(number, _)| *number == call.number);
        known.map_or(Self::Nothing, |(_, decode)| decode(&call.args))
    }

    pub fn call_numbers() -> impl Iterator<Item = c_long> {
        known_calls().map(|(number, _)| *number)
    }
}

type Decoder = (c_long, fn(&Args) -> Request);

fn known_calls() -> impl Iterator<Item = &'static Decoder> {
    CALLS.iter().chain(OLDER_CALLS)
}

const CALLS: &[Decoder] = &[
    (libc::SYS_read, |args| plain(Read, args, None)),
    (libc::SYS_write, |args| plain(Write, args, None)),
    (libc::SYS_pread64, |args| plain(Read, args, Some(args[3]))),
    (libc::SYS_pwrite64, |args| plain(Write, args, Some(args[3]))),
    (libc::SYS_readv, |args| vectored(Read, args, u64::MAX, 0)),
    (libc::SYS_writev, |args| vectored(Write, args, u64::MAX, 0)),
    (libc::SYS_preadv, |args| vectored(Read, args, args[3], 0)),
    (libc::SYS_pwritev, |args| vectored(Write, args, args[3], 0)),
    (libc::SYS_preadv2, |args| vectored(Read, args, args[3], 0)),
    (libc::SYS_pwritev2, |args| vectored(Write, args, args[3], args[5] as i32)),
    (libc::SYS_openat, |args| open(at(args, 0), FlagBits::Given(args[2]))),
    (libc::SYS_openat2, |args| open(at(args, 0), FlagBits::At(args[2]))),
    (libc::SYS_close, |args| Request::Close(args[0] as i32)),
    (libc::SYS_newfstatat, |args| Request::OnName(at(args, 0), STAT)),
    (libc::SYS_statx, |args| Request::OnName(at(args, 0), STAT)),
    (libc::SYS_fstat, |args| on(args, STAT)),
    (libc::SYS_faccessat, |args| Request::OnName(at(args, 0), STAT)),
    (libc::SYS_faccessat2, |args| Request::OnName(at(args, 0), STAT)),
    (libc::SYS_readlinkat, |args| Request::OnName(at(args, 0), STAT)),
    (libc::SYS_fsync, |args| on(args, |file, _| Op::Sync { file, kind: SyncKind::All })),
    (libc::SYS_fdatasync, |args| on(args, |file, _| Op::Sync { file, kind: SyncKind::Data })),
    (libc::SYS_syncfs, |args| on(args, |file, _| Op::Sync { file, kind: SyncKind::Filesystem })),
    (libc::SYS_sync, |_| Request::FlushEverything),
    (libc::SYS_msync, flush_mapping),
    (libc::SYS_sync_file_range, |args| on(args, write_back)),
    (libc::SYS_copy_file_range, |args| copy(Via::CopyFileRange, end(args, 0), end(args, 2))),
    (libc::SYS_splice, |args| copy(Via::Splice, end(args, 0), end(args, 2))),
    (libc::SYS_sendfile, |args| copy(Via::Sendfile, end(args, 1), end(&[args[0], 0], 0))),
    (libc::SYS_mmap, map),
    (libc::SYS_fadvise64, |args| on(args, advise)),
    (libc::SYS_readahead, |args| on(args, read_ahead)),
    (libc::SYS_ftruncate, |args| on(args, TRUNCATE)),
    (libc::SYS_truncate, |args| Request::OnName(named(args[0]), TRUNCATE)),
    (libc::SYS_fallocate, |args| on(args, allocate)),
    (libc::SYS_getdents64, |args| on(args, LIST)),
    (libc::SYS_fchmod, |args| on(args, SET_ATTRIBUTES)),
    (libc::SYS_fchown, |args| on(args, SET_ATTRIBUTES)),
    (libc::SYS_fchmodat, |args| Request::OnName(at(args, 0), SET_ATTRIBUTES)),
    (libc::SYS_fchownat, |args| Request::OnName(at(args, 0), SET_ATTRIBUTES)),
    (libc::SYS_utimensat, |args| Request::OnName(at(args, 0), SET_ATTRIBUTES)),
    (libc::SYS_mkdirat, |args| Request::OnName(at(args, 0), MAKE_DIRECTORY)),
    (libc::SYS_unlinkat, |args| Request::OnName(at(args, 0), remove)),
    (libc::SYS_renameat2, |args| Request::Rename(at(args, 0), at(args, 2))),
    // Loading a program adds to the count of bytes read, which must not pass for an earlier call's.
    (libc::SYS_execve, |_| Request::Nothing),
    (libc::SYS_execveat, |_| Request::Nothing),
    (libc::SYS_io_setup, |_| Request::Opaque("I/O through libaio, which only the bpf tracer sees")),
    (libc::SYS_io_uring_setup, |_| {
        Request::Opaque("I/O through io_uring, which only the bpf tracer sees")
    }),
    (libc::SYS_ptrace, |_| {
        Request::Opaque(
            "the program's own use of ptrace, which fails under this tracer; try --tracer proc",
        )
    }),
];

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[Decoder] = &[
    (libc::SYS_open, |args| open(named(args[0]), FlagBits::Given(args[1]))),
    (libc::SYS_creat, |args| {
        let bits = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC;
        open(named(args[0]), FlagBits::Given(bits as u64))
    }),
    (libc::SYS_stat, |args| Request::OnName(named(args[0]), STAT)),
    (libc::SYS_lstat, |args| Request::OnName(named(args[0]), STAT)),
    (libc::SYS_access, |args| Request::OnName(named(args[0]), STAT)),
    (libc::SYS_readlink, |args| Request::OnName(named(args[0]), STAT)),
    (libc::SYS_getdents, |args| on(args, LIST)),
    (libc::SYS_chmod, |args| Request::OnName(named(args[0]), SET_ATTRIBUTES)),
    (libc::SYS_chown, |args| Request::OnName(named(args[0]), SET_ATTRIBUTES)),
    (libc::SYS_lchown, |args| Request::OnName(named(args[0]), SET_ATTRIBUTES)),
    (libc::SYS_utime, |args| Request::OnName(named(args[0]), SET_ATTRIBUTES)),
    (libc::SYS_utimes, |args| Request::OnName(named(args[0]), SET_ATTRIBUTES)),
    (libc::SYS_mkdir, |args| Request::OnName(named(args[0]), MAKE_DIRECTORY)),
    (libc::SYS_rmdir, |args| {
        Request::OnName(named(args[0]), |file, _| Op::RemoveDirectory { file })
    }),
    (libc::SYS_unlink, |args| Request::OnName(named(args[0]), |file, _| Op::Unlink { file })),
    (libc::SYS_rename, |args| Request::Rename(named(args[0]), named(args[1]))),
    (libc::SYS_renameat, |args| Request::Rename(at(args, 0), at(args, 2))),
];

#[cfg(target_arch = "aarch64")]
const OLDER_CALLS: &[Decoder] =
    &[(libc::SYS_renameat, |args| Request::Rename(at(args, 0), at(args, 2)))];

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const OLDER_CALLS: &[Decoder] = &[];

const STAT: MakeOp = |file, _| Op::Stat { file };
const SET_ATTRIBUTES: MakeOp = |file, _| Op::SetAttributes { file };
const LIST: MakeOp = |file, _| Op::ListDirectory { file };
const MAKE_DIRECTORY: MakeOp = |file, _| Op::MakeDirectory { file };
const TRUNCATE: MakeOp = |file, args| Op::Truncate { file, len: args[1] };

fn on(args: &Args, make: MakeOp) -> Request {
    Request::OnDescriptor(args[0] as i32, make)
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
