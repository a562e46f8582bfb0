//! What the kernel's half says to this one. It mirrors `crates/watch/bpf/record.h`, and
//! `header_test.rs` fails if the two differ.

use iocause_core::event::Activity;
use strum::{EnumIter, FromRepr, IntoEnumIterator};
use zerocopy::{FromBytes, IntoBytes};

/// The head of every record. Each [`Kind`] gives the fields its own meaning.
#[derive(Debug, Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Record {
    pub kind: u8,
    pub bits: u8,
    pub number: u16,
    pub task: u32,
    pub file: u32,
    pub flags: u32,
    pub time_ns: u64,
    pub offset: u64,
    pub len: u64,
    pub elapsed_ns: u64,
    pub blocked_ns: u64,
    pub result: i32,
    pub extra: u32,
}

impl Record {
    /// The record at the start of `bytes`, and the text after it.
    pub fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        Self::read_from_prefix(bytes).ok()
    }

    pub fn kind(&self) -> Option<Kind> {
        Kind::from_repr(self.kind)
    }

    pub fn has(&self, bit: u8) -> bool {
        self.bits & bit != 0
    }
}

#[derive(Debug, Clone, Copy, EnumIter, FromRepr)]
#[repr(u8)]
pub enum Kind {
    Call,
    NamedCall,
    AsyncCall,
    AsyncTime,
    Fault,
    Mapped,
    Traffic,
    Run,
    File,
    Code,
    Task,
    Stack,
    Notice,
}

pub const IS_WRITE: u8 = 1;

pub mod call_bits {
    pub const ON_SYNC_MOUNT: u8 = 2;
    pub const IS_UNTIMED: u8 = 4;
    pub const SYNCS_DATA: u8 = 8;
    pub const SYNCS_ALL: u8 = 16;
    pub const IS_FLUSH: u8 = 32;
    pub const BY_URING: u8 = 64;
}

pub mod traffic_bits {
    pub const IS_METADATA: u8 = 2;
    pub const IS_DIRECT: u8 = 4;
    pub const HAS_OFFSET: u8 = 8;
}

pub const HAS_NO_MOUNT: u8 = 1;

/// What a task slept for: the `bits` of a [`Kind::Run`].
#[derive(Debug, Clone, Copy, EnumIter, FromRepr)]
#[repr(u8)]
pub enum WaitCode {
    InCall,
    AsyncFileIo,
    OtherDisk,
    Pipe,
    Socket,
    Terminal,
    FileLock,
    Lock,
    Timer,
    Child,
    Other,
}

impl WaitCode {
    pub fn of(activity: Activity) -> Self {
        Self::iter().find(|code| code.activity() == Some(activity)).unwrap_or(Self::Other)
    }

    /// `None` for a sleep that another record reports.
    pub fn activity(self) -> Option<Activity> {
        match self {
            Self::InCall => None,
            Self::AsyncFileIo => Some(Activity::AsyncFileIo),
            Self::OtherDisk => Some(Activity::OtherDisk),
            Self::Pipe => Some(Activity::Pipe),
            Self::Socket => Some(Activity::Socket),
            Self::Terminal => Some(Activity::Terminal),
            Self::FileLock => Some(Activity::FileLock),
            Self::Lock => Some(Activity::Lock),
            Self::Timer => Some(Activity::Timer),
            Self::Child => Some(Activity::Child),
            Self::Other => Some(Activity::Other),
        }
    }
}

/// What could not be seen: the `bits` of a [`Kind::Notice`]. It displays as words for the report.
#[derive(Debug, Clone, Copy, EnumIter, FromRepr, strum::Display)]
#[repr(u8)]
pub enum Notice {
    #[strum(to_string = "the calls of a 32-bit program")]
    CompatCalls,
    #[strum(to_string = "io_uring requests other than reads, writes and flushes")]
    OtherUringOps,
    #[strum(to_string = "a task that the kernel had no memory to follow")]
    UntrackedTask,
}

#[derive(Debug, Clone, Copy, EnumIter)]
pub enum Shape {
    Ignored,
    Waits,
    Futex,
    Poll,
    Select,
    Epoll,
    ReadWrite,
    OnDescriptor,
    OnPath,
    Open,
    Rename,
    Copy,
    Msync,
    Sync,
    Mmap,
    AioSubmit,
    UringEnter,
}

/// How to read one system call's arguments. Each `_at` is an argument's position, or [`ABSENT`].
#[derive(Debug, Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Layout {
    pub shape: u8,
    pub bits: u8,
    pub descriptor_at: u8,
    pub path_at: u8,
    pub second_at: u8,
    pub offset_at: u8,
    pub len_at: u8,
    pub extra_at: u8,
}

pub const ABSENT: u8 = 7;
pub const SYSCALLS: usize = 512;

#[derive(Debug, Clone, Copy, EnumIter)]
pub enum Order {
    Follow,
    Finish,
}

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Control {
    pub order: u32,
    pub pid: u32,
    pub matches: u32,
    pub pid_level: u32,
    pub lost: u64,
}

// SAFETY: `FromBytes` and `IntoBytes` prove that any bytes are valid, and that there is no padding.
unsafe impl aya::Pod for Layout {}
// SAFETY: `FromBytes` and `IntoBytes` prove that any bytes are valid, and that there is no padding.
unsafe impl aya::Pod for Control {}

/// The values that the type bits of a mode can take.
pub const FILE_TYPES: usize = 16;
/// The length of the first name in a [`Kind::Task`].
pub const COMMAND_BYTES: usize = 16;
pub const KERNEL_FRAMES: usize = 32;
pub const FRAME_NAME_BYTES: usize = 64;
/// The size of `known_files`.
pub const KNOWN_FILES: u32 = 1 << 17;

/// The bytes of `text` before its first NUL.
pub fn until_nul(text: &[u8]) -> &[u8] {
    text.split(|byte| *byte == 0).next().unwrap_or_default()
}
