//! A sleep that has to do with files or storage, and the reasons that one can have.

use crate::op::{FileId, Op};
use crate::task::{Process, StackId, TaskId};
use serde::{Deserialize, Serialize};

/// One sleep of a task. Sleeps on pipes, sockets, timers, futexes and children are spans instead.
///
/// It has no reason of its own: the profile finds that from its stack, so that one table serves
/// every tracer, and an old recording gains from a better table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wait {
    pub task: TaskId,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// How many like sleeps this stands for. Only a wait with a count of 1 can be a stall.
    pub count: u32,
    /// What the task was doing. For asynchronous I/O, the kind of the request that it waited for.
    pub call: CallKind,
    /// It is part of the blocked time of this task's next timed call, which also names its file.
    /// Otherwise it stands alone, and no call or span has its time.
    pub is_in_call: bool,
    pub file: Option<FileId>,
    /// Its kernel frames. A `wchan` is a stack of one frame.
    pub stack: Option<StackId>,
    /// Who held the file lock that it waited for.
    pub holder: Option<Process>,
}

/// A kind of system call, as far as it bears on why a task sleeps.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CallKind {
    Read,
    Write,
    /// `fsync`, `sync_file_range`, `sync` and the like.
    Flush,
    Open,
    Close,
    Stat,
    List,
    Rename,
    /// `unlink`, `rmdir` and `truncate`.
    Delete,
    /// `flock`, and the locks of `fcntl`.
    Lock,
    Exec,
    /// `umount`, and `mount`, which flushes when it remounts.
    Unmount,
    /// No call, but a page fault.
    Fault,
    Other,
}

impl From<Op> for CallKind {
    fn from(op: Op) -> Self {
        match op {
            Op::Read { .. } => Self::Read,
            Op::Write { .. } => Self::Write,
            Op::Sync { .. } | Op::Writeback { .. } => Self::Flush,
            Op::Open { .. } => Self::Open,
            Op::Close { .. } => Self::Close,
            Op::Stat { .. } => Self::Stat,
            Op::ListDirectory { .. } => Self::List,
            Op::Rename { .. } => Self::Rename,
            Op::Unlink { .. } | Op::RemoveDirectory { .. } | Op::Truncate { .. } => Self::Delete,
            Op::Advise { .. }
            | Op::Allocate { .. }
            | Op::SetAttributes { .. }
            | Op::MakeDirectory { .. } => Self::Other,
        }
    }
}

/// What a task slept for.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumCount,
    strum::EnumIter,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum WaitReason {
    DataRead,
    /// Inodes, directories, extent trees and bitmaps.
    MetadataRead,
    DataWrite,
    MetadataWrite,
    /// The device empties its own cache.
    DeviceFlush,
    /// A commit of the filesystem's journal or log, or room in it.
    Journal,
    Discard,
    /// A free slot in the device's queue, or the kernel's pacing of write-back.
    RequestQueue,
    /// A pause because too much of the page cache is dirty.
    DirtyLimit,
    MemoryReclaim,
    /// A page that another task holds, or that may not change while it is written out.
    PageLock,
    /// The kernel's lock on one file or directory.
    InodeLock,
    /// A lock that another process took with `flock` or `fcntl`.
    FileLock,
    /// An NFS server or a FUSE daemon.
    Remote,
    /// A frozen filesystem.
    Frozen,
    /// The task's own memory is read back from swap.
    Swap,
    /// Kernel work that involves no storage, such as an RCU grace period or the memory map's lock.
    Kernel,
    Unknown,
}

impl WaitReason {
    /// What follows "waiting for".
    pub fn awaited(self) -> &'static str {
        match self {
            Self::DataRead => "data to be read",
            Self::MetadataRead => "metadata to be read",
            Self::DataWrite => "data to be written",
            Self::MetadataWrite => "metadata to be written",
            Self::DeviceFlush => "the disk to flush its cache",
            Self::Journal => "the journal",
            Self::Discard => "blocks to be discarded",
            Self::RequestQueue => "room in the disk's queue",
            Self::DirtyLimit => "dirty data to be written back",
            Self::MemoryReclaim => "memory to be reclaimed",
            Self::PageLock => "a locked page",
            Self::InodeLock => "the kernel's lock",
            Self::FileLock => "a lock",
            Self::Remote => "the file server",
            Self::Frozen => "a frozen filesystem",
            Self::Swap => "swap",
            Self::Kernel => "the kernel",
            Self::Unknown => "something unknown",
        }
    }
}
