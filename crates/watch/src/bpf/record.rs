//! What the kernel's half says to this one. It mirrors `crates/watch/bpf/record.h`, and
//! `header_test.rs` fails if the two differ.

use iocause_core::event::Activity;
use iocause_core::evidence::{Evidence, Facts};
use iocause_core::text;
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
    Name,
    Code,
    Task,
    ReadStack,
    SleepStack,
    Holder,
    CopyUp,
    NeighbourFile,
    Notice,
    Burst,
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
    pub const BY_KERNEL_FAULT: u8 = 16;
}

pub const HAS_NO_MOUNT: u8 = 1;
pub const HAS_NO_STATE: u8 = 2;

/// What follows a [`Kind::Burst`], whose head is its first call with the time of them all.
#[derive(Debug, Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct BurstSums {
    pub end_ns: u64,
    pub bytes: u64,
    pub stride: i64,
    pub count: u32,
    /// The calls differ only in their times, and in offsets that are `stride` apart.
    pub is_regular: u32,
}

/// What a task slept for: the `bits` of a [`Kind::Run`].
#[derive(Debug, Clone, Copy, EnumIter, FromRepr)]
#[repr(u8)]
pub enum WaitCode {
    InCall,
    AsyncFileIo,
    OtherDisk,
    FileLock,
    Pipe,
    Socket,
    Terminal,
    Semaphore,
    Lock,
    Timer,
    Child,
    Other,
    Undecided,
}

impl WaitCode {
    pub fn of(activity: Activity) -> Self {
        let is_it = |code: &Self| !code.is_wait() && code.activity() == Some(activity);
        Self::iter().find(is_it).unwrap_or(Self::Other)
    }

    /// Whether the sleep has to do with files or storage.
    pub fn is_wait(self) -> bool {
        self as u8 <= Self::FileLock as u8
    }

    /// `None` for a sleep that another record reports.
    pub fn activity(self) -> Option<Activity> {
        match self {
            Self::InCall | Self::Undecided => None,
            Self::AsyncFileIo => Some(Activity::AsyncFileIo),
            Self::OtherDisk => Some(Activity::OtherDisk),
            Self::Pipe => Some(Activity::Pipe),
            Self::Socket => Some(Activity::Socket),
            Self::Terminal => Some(Activity::Terminal),
            Self::FileLock | Self::Semaphore => Some(Activity::FileLock),
            Self::Lock => Some(Activity::Lock),
            Self::Timer => Some(Activity::Timer),
            Self::Child => Some(Activity::Child),
            Self::Other => Some(Activity::Other),
        }
    }
}

/// What a waiting task was doing, where its call does not say: the `result` of a [`Kind::Run`].
#[derive(Debug, Clone, Copy, EnumIter, FromRepr)]
#[repr(i32)]
pub enum WaitContext {
    ItsCall,
    Reading,
    Writing,
    Flushing,
    Faulting,
}

/// The `extra` of a [`Kind::Run`] is how long its sleep was idle before it became a wait, in
/// nanoseconds shifted by this.
pub const IDLE_SHIFT: u32 = 10;

/// What could not be seen: the `bits` of a [`Kind::Notice`]. It displays as words for the report.
#[derive(Debug, Clone, Copy, EnumIter, FromRepr, strum::Display)]
#[repr(u8)]
pub enum Notice {
    #[strum(to_string = "the calls of a 32-bit program")]
    CompatCalls,
    #[strum(to_string = "io_uring requests other than reads, writes and flushes")]
    OtherUringOps,
    #[strum(to_string = "io_uring, which this kernel does not trace")]
    UntracedUring,
    #[strum(to_string = "a task that the kernel had no memory to follow")]
    UntrackedTask,
    #[strum(to_string = "which pages of a mapped file were used, which takes Linux 6.12 here")]
    UnplacedFaults,
}

impl Notice {
    /// The facts that it leaves incomplete.
    pub fn spoils(self) -> Facts {
        let calls = Facts::EVERY_CALL | Facts::CALL_TIMES;
        match self {
            Self::CompatCalls | Self::OtherUringOps => calls,
            Self::UntracedUring | Self::UntrackedTask => Evidence::BPF.facts | Facts::WAITS,
            Self::UnplacedFaults => Facts::DEVICE_READ_BYTES | Facts::DEVICE_REQUESTS,
        }
    }
}

#[derive(Debug, Clone, Copy, EnumIter)]
pub enum Shape {
    Ignored,
    Waits,
    Locks,
    Futex,
    Poll,
    Select,
    Epoll,
    AioWait,
    Unreported,
    ReadWrite,
    OnDescriptor,
    OnPath,
    Open,
    Rename,
    Copy,
    Msync,
    Madvise,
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

/// The bit of a [`Shape::Unreported`] call.
pub const MAY_COPY_UP: u8 = 1;
pub const ABSENT: u8 = 7;
pub const SYSCALLS: usize = 512;

#[derive(Debug, Clone, Copy, EnumIter)]
pub enum Order {
    /// Notes our PID namespace and the running processes. A new [`Control`] holds this order.
    Survey,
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
    pub pid_namespace: u64,
    pub lost: u64,
    pub loader_id: u32,
    pub owes_uring_notice: u32,
    pub cgroup: u64,
    pub hierarchy: u64,
}

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Process {
    /// 0 for one outside our PID namespace.
    pub pid: u32,
    pub command: [u8; COMMAND_BYTES],
}

impl Process {
    pub fn name(&self) -> String {
        text::from_bytes(until_nul(&self.command))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, FromBytes, IntoBytes)]
#[repr(C)]
pub struct NeighbourKey {
    pub device: u32,
    /// The kernel's, or 0 for no process.
    pub process_id: u32,
}

#[derive(Debug, Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
pub struct NeighbourSum {
    pub reads: u64,
    pub read_bytes: u64,
    pub writes: u64,
    pub write_bytes: u64,
    pub leader: u64,
    pub named_ns: u64,
    pub lead_bytes: u32,
    pub process: Process,
}

/// Each power of two has this many bits' worth of buckets.
pub const LATENCY_BITS: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, FromBytes, IntoBytes)]
#[repr(C)]
pub struct LatencyKey {
    pub device: u32,
    pub is_write: u16,
    pub bucket: u16,
}

macro_rules! plain_data {
    ($($name:ident)*) => {$(
        // SAFETY: `FromBytes` and `IntoBytes` prove that any bytes are valid, and that there is no padding.
        unsafe impl aya::Pod for $name {}
    )*};
}
plain_data!(Layout Control NeighbourKey NeighbourSum LatencyKey);

/// Turns the kernel's own encoding of a device number into that of `stat`.
pub fn device_number(device: u32) -> u64 {
    rustix::fs::makedev(device >> 20, device & 0xf_ffff)
}

/// The values that the type bits of a mode can take.
pub const FILE_TYPES: usize = 16;
/// The length of the first name in a [`Kind::Task`].
pub const COMMAND_BYTES: usize = 16;
pub const KERNEL_FRAMES: usize = 48;
pub const FRAME_NAME_BYTES: usize = 64;
/// The size of `known_files`.
pub const KNOWN_FILES: u32 = 1 << 17;
/// The size of `sent_stacks`.
pub const KNOWN_STACKS: usize = 1 << 13;

/// The names of the kernel's frames in a stack's record, and the text after them.
pub fn split_frames<'a>(
    record: &Record,
    text: &'a [u8],
) -> Option<(impl Iterator<Item = String> + 'a, &'a [u8])> {
    let after_addresses = text.get(KERNEL_FRAMES * size_of::<u64>()..)?;
    let (names, rest) = after_addresses.split_at_checked(KERNEL_FRAMES * FRAME_NAME_BYTES)?;
    let names = names.chunks(FRAME_NAME_BYTES).take(record.number.into());
    Some((names.map(|name| text::from_bytes(until_nul(name))), rest))
}

/// The bytes of `text` before its first NUL.
pub fn until_nul(text: &[u8]) -> &[u8] {
    text.split(|byte| *byte == 0).next().unwrap_or_default()
}

pub const NOTHING: Layout = Layout {
    shape: Shape::Ignored as u8,
    bits: 0,
    descriptor_at: ABSENT,
    path_at: ABSENT,
    second_at: ABSENT,
    offset_at: ABSENT,
    len_at: ABSENT,
    extra_at: ABSENT,
};

pub fn shaped(shape: Shape) -> Layout {
    Layout { shape: shape as u8, ..NOTHING }
}
