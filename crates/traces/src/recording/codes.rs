//! The numbers that stand for things in a recording. They are stored, so lists only ever grow.

use iocause_core::event::{Activity, FileKind, Via};
use iocause_core::op::{AccessHint, SyncKind};
use iocause_core::wait::CallKind;

/// The high bit and the line ends show up a transfer that treated the file as text.
pub const MAGIC: &[u8; 12] = b"\x89iocause\r\n\x1a\n";
pub const VERSION: u32 = 2;

/// The first byte of an event. A call's is [`tag::CALL`] plus its op's code.
pub mod tag {
    pub const FILE: u8 = 1;
    pub const TASK: u8 = 2;
    pub const STACK: u8 = 3;
    pub const TRAFFIC: u8 = 4;
    pub const SPAN: u8 = 5;
    pub const MAPPED: u8 = 6;
    pub const NOT_VISIBLE: u8 = 7;
    pub const LOST: u8 = 8;
    pub const END: u8 = 9;
    // From version 2.
    pub const WAIT: u8 = 10;
    pub const COPY_UP: u8 = 11;
    pub const SURROUNDINGS: u8 = 12;
    pub const UNSEEN: u8 = 13;
    pub const SUMS: u8 = 20;
    pub const CALL: u8 = 64;
}

pub mod op {
    pub const OPEN: u8 = 0;
    pub const CLOSE: u8 = 1;
    pub const READ: u8 = 2;
    pub const WRITE: u8 = 3;
    pub const SYNC: u8 = 4;
    pub const WRITEBACK: u8 = 5;
    pub const ADVISE: u8 = 6;
    pub const TRUNCATE: u8 = 7;
    pub const ALLOCATE: u8 = 8;
    pub const STAT: u8 = 9;
    pub const SET_ATTRIBUTES: u8 = 10;
    pub const UNLINK: u8 = 11;
    pub const RENAME: u8 = 12;
    pub const MAKE_DIRECTORY: u8 = 13;
    pub const REMOVE_DIRECTORY: u8 = 14;
    pub const LIST_DIRECTORY: u8 = 15;
}

bitflags::bitflags! {
    /// Which parts of a call are stored. The rest are as in the call before, or as is usual.
    #[derive(Clone, Copy)]
    pub struct CallParts: u8 {
        const TASK = 1;
        const FILE = 1 << 1;
        /// `via`, `flags`, `count` and `offset_guessed`.
        const MODE = 1 << 2;
        /// It moved another number of bytes than it asked to.
        const MOVED = 1 << 3;
        const ERRNO = 1 << 4;
        const ELAPSED = 1 << 5;
        const BLOCKED = 1 << 6;
        const THROTTLED = 1 << 7;
    }
}

/// What the next call is stored as a difference from.
#[derive(Default)]
pub struct Context {
    pub time_ns: u64,
    pub task: u32,
    pub file: u32,
    pub mode: Option<CallMode>,
    /// Where the last range of a call ended.
    pub offset: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub struct CallMode {
    pub via: Via,
    pub flags: u16,
    pub count: u32,
    pub offset_guessed: bool,
}

/// An enum that is stored as one byte.
pub trait Coded: Sized {
    fn code(self) -> u8;
    fn from_code(code: u8) -> Option<Self>;
}

/// The match in `code` is exhaustive, so a new variant cannot be left without a number.
macro_rules! codes {
    ($name:ident { $($variant:ident = $code:literal),* }) => {
        impl Coded for $name {
            fn code(self) -> u8 {
                match self { $($name::$variant => $code),* }
            }

            fn from_code(code: u8) -> Option<Self> {
                match code { $($code => Some($name::$variant),)* _ => None }
            }
        }
    };
}

codes!(FileKind { Data = 0, Directory = 1, BlockDevice = 2, Code = 3, Memory = 4, Remote = 5, Compressed = 6 });
codes!(SyncKind { All = 0, Data = 1, Filesystem = 2 });
codes!(AccessHint { Normal = 0, Random = 1, Sequential = 2, WillNeed = 3, DontNeed = 4, NoReuse = 5 });
codes!(Via {
    Cursor = 0, Positional = 1, CursorVectored = 2, PositionalVectored = 3, CopyFileRange = 4,
    Sendfile = 5, Splice = 6, Aio = 7, IoUring = 8, Fault = 9
});
codes!(Activity {
    Cpu = 0, RunQueue = 1, AsyncFileIo = 2, OtherDisk = 3, Pipe = 4, Socket = 5, Terminal = 6,
    Lock = 7, Timer = 8, Child = 9, Other = 10, FileLock = 11, Unseen = 12
});
codes!(CallKind {
    Read = 0, Write = 1, Flush = 2, Open = 3, Close = 4, Stat = 5, List = 6, Rename = 7, Delete = 8,
    Lock = 9, Exec = 10, Unmount = 11, Fault = 12, Other = 13
});
