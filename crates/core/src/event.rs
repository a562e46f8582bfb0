//! What a tracer or an engine saw happen.
//!
//! Every stream keeps these rules, and consumers rely on nothing more:
//! - A [`FileInfo`], [`TaskInfo`] or [`Stack`] comes before the first event that uses its id.
//! - One task's events are in order. Different tasks' events may be slightly out of order.
//! - A [`Call`] is reported when it ends, after the [`Traffic`] that it caused and its [`Wait`]s.
//! - Times are nanoseconds from the start of the watch, less any delay that the tracer added.
//! - Calls are on regular files, directories and block devices, never on pipes, sockets or terminals.

pub use crate::op::Direction;
pub use crate::task::{Activity, Process, StackId, TaskId};

use crate::evidence::Facts;
use crate::op::{FileId, Op, OpenFlags};
use crate::sums::Sums;
use crate::surroundings::Surroundings;
use crate::wait::{Wait, WaitReason};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    File(FileInfo),
    /// A task appeared, or began another program.
    Task(TaskInfo),
    Stack(Stack),
    Call(Call),
    Traffic(Traffic),
    Span(Span),
    Wait(Wait),
    /// This task's next timed call made overlayfs copy a file of this size from a lower layer.
    CopyUp {
        task: TaskId,
        bytes: u64,
    },
    Surroundings(Box<Surroundings>),
    /// All that one process did in a stretch of time, from a source that has [`Facts::SUMS`].
    Sums {
        task: TaskId,
        during_ns: Range<u64>,
        sums: Box<Sums>,
    },
    /// The kernel mapped cached pages for a task, which may then use them without a trace.
    Mapped {
        file: FileId,
        offset: u64,
        len: u64,
    },
    /// Something happened that the tracer cannot see into, in words for the report.
    NotVisible(String),
    /// As [`Event::NotVisible`], for a gap in `facts` that could hide a cause which needs them.
    Unseen {
        facts: Facts,
        what: String,
    },
    /// This many events were dropped.
    Lost(u64),
    /// The watch ended.
    End {
        elapsed_ns: u64,
    },
}

/// Receives a stream of events.
pub trait EventSink {
    fn record(&mut self, event: &Event);
}

impl<F: FnMut(&Event)> EventSink for F {
    fn record(&mut self, event: &Event) {
        self(event);
    }
}

/// A file as it was when first touched. A later one with the same id adds what has become known.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileInfo {
    pub id: FileId,
    /// As the watched program sees it; absolute where its directory is known.
    pub path: PathBuf,
    pub kind: FileKind,
    pub inode: Option<Inode>,
    pub size_bytes: Option<u64>,
    /// Less than the size for a sparse file.
    pub allocated_bytes: Option<u64>,
    pub cached_bytes: Option<u64>,
    /// The smallest write that needs no read: the page or the filesystem's block, whichever is larger.
    pub block_bytes: Option<u32>,
}

impl FileInfo {
    /// A file of which only the name is known.
    pub fn named(id: FileId, path: PathBuf) -> Self {
        Self {
            id,
            path,
            kind: FileKind::Data,
            inode: None,
            size_bytes: None,
            allocated_bytes: None,
            cached_bytes: None,
            block_bytes: None,
        }
    }

    /// Adds what a later description knows. What was known first stays.
    pub fn learn(&mut self, later: &FileInfo) {
        if later.kind != FileKind::Data {
            self.kind = later.kind;
        }
        self.inode = self.inode.or(later.inode);
        self.size_bytes = self.size_bytes.or(later.size_bytes);
        self.allocated_bytes = self.allocated_bytes.or(later.allocated_bytes);
        self.cached_bytes = self.cached_bytes.or(later.cached_bytes);
        self.block_bytes = self.block_bytes.or(later.block_bytes);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileKind {
    /// A regular file on a local device, or one of which no more is known.
    Data,
    Directory,
    BlockDevice,
    /// An executable or a library. Loading it is never blamed on the program's data.
    Code,
    /// A file with no device behind it, as on tmpfs.
    Memory,
    /// A file on NFS, FUSE and the like, whose traffic no local device shows.
    Remote,
    /// A file that its filesystem compresses, so that write-back cannot be tied to it.
    Compressed,
}

impl FileKind {
    /// What a sleep on such a file is for. A page of a remote file is waited for in the same way as
    /// any other, but comes from its server.
    pub fn wait_reason(self, by_stack: WaitReason) -> WaitReason {
        use WaitReason::*;
        let is_transfer =
            matches!(by_stack, DataRead | DataWrite | MetadataRead | PageLock | Unknown);
        if self == Self::Remote && is_transfer { Remote } else { by_stack }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inode {
    /// As `st_dev` encodes it.
    pub device: u64,
    pub number: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TaskInfo {
    pub id: TaskId,
    pub pid: u32,
    /// The name of the process's program, such as `sqlite3`.
    pub program: String,
}

/// Where a read was started or a task slept, innermost frame first. A later one with the same id replaces it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stack {
    pub id: StackId,
    pub kernel_frames: Vec<String>,
    pub program_frames: Vec<String>,
}

/// An [`Op`] that a task made, and how it went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call {
    pub task: TaskId,
    pub start_ns: u64,
    pub op: Op,
    pub via: Via,
    /// The descriptor's flags, joined with the call's own (`RWF_DSYNC`).
    pub flags: OpenFlags,
    /// The bytes moved (0 for an op that moves none), or the errno.
    pub result: Result<u64, u16>,
    /// `None` where the source has no times.
    pub timing: Option<Timing>,
    /// How many like calls this stands for: 1, except from a sampler. `op` is then a typical one,
    /// and `result` and `timing` are totals.
    pub count: u32,
    /// The offset is relative to a cursor whose position was not seen.
    pub offset_guessed: bool,
}

impl Call {
    /// One successful, untimed call that moved all that it asked for.
    pub fn new(task: TaskId, start_ns: u64, op: Op) -> Self {
        let moved_bytes = match op {
            Op::Read { len, .. } | Op::Write { len, .. } => len,
            _ => 0,
        };
        Self {
            task,
            start_ns,
            op,
            via: Via::Positional,
            flags: OpenFlags::empty(),
            result: Ok(moved_bytes),
            timing: None,
            count: 1,
            offset_guessed: false,
        }
    }
}

/// Which family of calls carried a read or a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Via {
    /// `read`, `write`.
    Cursor,
    /// `pread64`, `pwrite64`; also every op that has one family only.
    Positional,
    /// `readv`, `writev`.
    CursorVectored,
    /// `preadv`, `pwritev` and their second versions.
    PositionalVectored,
    /// A copy is a read and a write; the write carries the timing.
    CopyFileRange,
    Sendfile,
    Splice,
    /// Linux AIO (libaio). The time that a task waits for it is a [`Span`] of [`Activity::AsyncFileIo`].
    Aio,
    /// As for [`Via::Aio`].
    IoUring,
    /// A page fault on a mapped file. It is no call, and is counted apart.
    Fault,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Timing {
    /// From entry to return, less any wait for a CPU.
    pub elapsed_ns: u64,
    /// The part of it spent asleep; `None` where the source cannot tell.
    pub blocked_ns: Option<u64>,
    /// The part of the sleep that was a pause for dirty write-back.
    pub throttled_ns: u64,
}

/// Requests that reached a device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Traffic {
    pub time_ns: u64,
    /// `None` for the filesystem's own blocks, and for data whose file is unknown.
    pub file: Option<FileId>,
    pub direction: Direction,
    /// The position in the file.
    pub offset: Option<u64>,
    pub bytes: u64,
    /// `None` where the source counts only bytes.
    pub requests: Option<u32>,
    /// The task whose next [`Call`] caused this; `None` for background write-back and asynchronous I/O.
    pub caller: Option<TaskId>,
    /// Inodes, directories and journals: not file data, and in no file's counts.
    pub is_metadata: bool,
    /// The data went past the page cache.
    pub is_direct: bool,
    pub stack: Option<StackId>,
}

/// A stretch of one task's time. Sleep inside a [`Call`] is in that call's timing, and is no span.
/// A source that has [`Facts::WAITS`] gives a [`Wait`] in place of a span of `AsyncFileIo`,
/// `OtherDisk` or a file's lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub task: TaskId,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub activity: Activity,
}
