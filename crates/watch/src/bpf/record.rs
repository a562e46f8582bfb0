//! What the kernel's half says to this one. It mirrors `crates/watch/bpf/record.h`.

use iocause_core::event::Activity;

/// The head of every record. Each [`Kind`] gives the fields its own meaning.
#[derive(Debug, Clone, Copy)]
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
        let (head, text) = bytes.split_at_checked(size_of::<Self>())?;
        // SAFETY: `head` is as long as a Record, whose fields are integers that any bits are valid for.
        Some((unsafe { head.as_ptr().cast::<Self>().read_unaligned() }, text))
    }

    pub fn kind(&self) -> Option<Kind> {
        use Kind::*;
        const ALL: [Kind; 13] = [
            Call, NamedCall, AsyncCall, AsyncTime, Fault, Mapped, Traffic, Run, File, Code, Task,
            Stack, Notice,
        ];
        ALL.get(usize::from(self.kind)).copied()
    }

    pub fn has(&self, bit: u8) -> bool {
        self.bits & bit != 0
    }
}

#[derive(Debug, Clone, Copy)]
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

/// By `enum wait`. `None` is a sleep that another record reports.
pub const WAITS: [Option<Activity>; 11] = [
    None,
    Some(Activity::AsyncFileIo),
    Some(Activity::OtherDisk),
    Some(Activity::Pipe),
    Some(Activity::Socket),
    Some(Activity::Terminal),
    Some(Activity::FileLock),
    Some(Activity::Lock),
    Some(Activity::Timer),
    Some(Activity::Child),
    Some(Activity::Other),
];

/// By `enum notice`.
pub const NOTICES: [&str; 3] = [
    "the calls of a 32-bit program",
    "io_uring requests other than reads, writes and flushes",
    "a task that the kernel had no memory to follow",
];

#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Ignored,
    Waits,
    Fcntl,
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
#[derive(Debug, Clone, Copy)]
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

#[derive(Debug, Clone, Copy)]
pub enum Order {
    Follow,
    Finish,
}

#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub struct Control {
    pub order: u32,
    pub pid: u32,
    pub matches: u32,
    pub pid_level: u32,
    pub lost: u64,
}

// SAFETY: it holds only integers, with no padding.
unsafe impl aya::Pod for Layout {}
// SAFETY: it holds only integers, with no padding.
unsafe impl aya::Pod for Control {}

pub const KERNEL_FRAMES: usize = 32;
pub const FRAME_NAME_BYTES: usize = 64;
/// The size of `known_files`.
pub const KNOWN_FILES: u32 = 1 << 17;

/// The bytes of `text` before its first NUL.
pub fn until_nul(text: &[u8]) -> &[u8] {
    text.split(|byte| *byte == 0).next().unwrap_or_default()
}
