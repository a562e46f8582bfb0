//! The kinds of system call. Calls of one kind take the same arguments in the same places.

use iocause_core::event::{Activity, Direction, Via};
use iocause_core::op::SyncKind;

/// Where a call's arguments name its file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Naming {
    Descriptor,
    Path,
    /// A directory's descriptor, then a path.
    At,
}

/// Whether a read or a write takes `RWF_*` flags that change where or how durably data is stored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rwf {
    NoFlags,
    Flags,
}

/// How a call is given the descriptors that it waits on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Poll {
    /// An array of `pollfd`, then its length.
    Array,
    /// A count, then bit sets, as for `select`.
    Sets,
    Epoll,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Syscall {
    Transfer(Direction, Via, Rwf),
    Copy(Via),
    Seek,
    Open(Naming),
    /// As `Open(At)`, with the flags in a `struct open_how`.
    OpenHow,
    Creat,
    Close,
    CloseRange,
    Dup,
    Fcntl,
    Sync(SyncKind),
    SyncEverything,
    SyncRange,
    Advise,
    ReadAhead,
    Allocate,
    Truncate(Naming),
    Stat(Naming),
    SetAttributes(Naming),
    Unlink(Naming),
    Rename(Naming),
    MakeDirectory(Naming),
    RemoveDirectory,
    ListDirectory,
    Map,
    SyncMapping,
    SetUpAio,
    SubmitAio,
    SetUpRing,
    EnterRing,
    ChangeDirectory(Naming),
    GetDirectory,
    /// Returns a descriptor that is no file's.
    MakeStream(Activity),
    /// Stores two of them.
    MakeStreamPair(Activity),
    /// Works on a descriptor that must be a socket.
    UseSocket,
    Poll(Poll),
    Futex,
    /// Does nothing of interest but sleep.
    Sleep(Activity),
    AwaitSignal,
    Clone,
    Exec,
    Exit,
    Ptrace,
    /// Returns the caller's own id.
    GetId,
}

/// What a task that sleeps in a call is waiting for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wait {
    For(Activity),
    /// One of the descriptors that the call was given.
    Polled(Poll),
    Signal,
    /// The call's own file or descriptor.
    Operand,
}

impl Syscall {
    pub fn wait(self) -> Wait {
        match self {
            Self::Sleep(activity) | Self::MakeStream(activity) => Wait::For(activity),
            Self::UseSocket => Wait::For(Activity::Socket),
            Self::Fcntl => Wait::For(Activity::FileLock),
            Self::Futex => Wait::For(Activity::Lock),
            // A parent sleeps in `vfork` until its child has called exec.
            Self::Clone => Wait::For(Activity::Child),
            Self::Exec => Wait::For(Activity::OtherDisk),
            Self::SubmitAio | Self::EnterRing => Wait::For(Activity::AsyncFileIo),
            Self::Poll(poll) => Wait::Polled(poll),
            Self::AwaitSignal => Wait::Signal,
            _ => Wait::Operand,
        }
    }
}

impl Wait {
    /// What the wait counts as if no more is known than the call's name.
    pub fn activity(self) -> Activity {
        match self {
            Self::For(activity) => activity,
            Self::Polled(_) | Self::Signal | Self::Operand => Activity::Other,
        }
    }
}
