//! One thing that a program asks of a file.

use serde::{Deserialize, Serialize};

/// Names a file within one workload or one stream of events.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId(pub u32);

/// A file operation, with descriptors resolved to files and cursors to offsets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Open {
        file: FileId,
        flags: OpenFlags,
    },
    Close {
        file: FileId,
    },
    Read {
        file: FileId,
        offset: u64,
        len: u64,
    },
    Write {
        file: FileId,
        offset: u64,
        len: u64,
    },
    Sync {
        file: FileId,
        kind: SyncKind,
    },
    /// `sync_file_range`: starts write-back and promises no durability. A `len` of 0 means to the end.
    Writeback {
        file: FileId,
        offset: u64,
        len: u64,
        wait: bool,
    },
    /// A `len` of 0 means to the end of the file.
    Advise {
        file: FileId,
        offset: u64,
        len: u64,
        hint: AccessHint,
    },
    Truncate {
        file: FileId,
        len: u64,
    },
    /// `fallocate`; `mode` holds its `FALLOC_FL_*` bits, which every architecture shares.
    Allocate {
        file: FileId,
        offset: u64,
        len: u64,
        mode: u8,
    },
    /// The stat, access and readlink families.
    Stat {
        file: FileId,
    },
    /// The chmod, chown and utimes families.
    SetAttributes {
        file: FileId,
    },
    Unlink {
        file: FileId,
    },
    Rename {
        file: FileId,
        to: FileId,
    },
    MakeDirectory {
        file: FileId,
    },
    RemoveDirectory {
        file: FileId,
    },
    ListDirectory {
        file: FileId,
    },
}

impl Op {
    /// The file acted on; for a rename, its old name.
    pub fn file(mut self) -> FileId {
        *self.file_mut()
    }

    pub fn file_mut(&mut self) -> &mut FileId {
        match self {
            Op::Open { file, .. }
            | Op::Close { file }
            | Op::Read { file, .. }
            | Op::Write { file, .. }
            | Op::Sync { file, .. }
            | Op::Writeback { file, .. }
            | Op::Advise { file, .. }
            | Op::Truncate { file, .. }
            | Op::Allocate { file, .. }
            | Op::Stat { file }
            | Op::SetAttributes { file }
            | Op::Unlink { file }
            | Op::Rename { file, .. }
            | Op::MakeDirectory { file }
            | Op::RemoveDirectory { file }
            | Op::ListDirectory { file } => file,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    Read,
    Write,
}

impl Direction {
    /// The read or the write.
    #[inline]
    pub fn op(self, file: FileId, offset: u64, len: u64) -> Op {
        match self {
            Self::Read => Op::Read { file, offset, len },
            Self::Write => Op::Write { file, offset, len },
        }
    }
}

bitflags::bitflags! {
    /// How a file is opened. The bits are our own, because the kernel's differ between architectures.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
    pub struct OpenFlags: u16 {
        const READ = 1;
        const WRITE = 1 << 1;
        const CREATE = 1 << 2;
        const EXCLUSIVE = 1 << 3;
        const TRUNCATE = 1 << 4;
        const APPEND = 1 << 5;
        const DIRECT = 1 << 6;
        /// `O_DSYNC`: each write waits until its data is durable.
        const DATA_SYNC = 1 << 7;
        /// `O_SYNC`, or a `sync` mount: each write waits for its data and the inode.
        const SYNC = 1 << 8;
        const DIRECTORY = 1 << 9;
    }
}

impl OpenFlags {
    /// Whether each write waits for the device.
    pub fn is_synchronous(self) -> bool {
        self.intersects(Self::SYNC | Self::DATA_SYNC)
    }
}

/// What a flush makes durable.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SyncKind {
    /// `fsync`.
    All,
    /// `fdatasync`, or `msync` with `MS_SYNC`.
    Data,
    /// `syncfs` or `sync`.
    Filesystem,
}

/// What `posix_fadvise` or `readahead` tells the kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccessHint {
    Normal,
    Random,
    Sequential,
    WillNeed,
    DontNeed,
    NoReuse,
}
