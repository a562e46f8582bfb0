//! The system calls that matter, by the names that strace gives them on any architecture.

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

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Syscall {
    Transfer(Direction, Via),
    Copy(Via),
    SubmitAio,
    Seek,
    Open(Naming),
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
    EnterRing,
    ChangeDirectory(Naming),
    GetDirectory,
    /// Returns a descriptor that is no file's.
    MakeStream(Activity),
    /// Stores two of them.
    MakeStreamPair(Activity),
    /// Works on a descriptor that must be a socket.
    UseSocket,
    Poll,
    Wait(Activity),
    Clone,
    Exec,
    Exit,
    /// Returns the caller's own id.
    GetId,
}

pub fn lookup(name: &[u8]) -> Option<Syscall> {
    use Direction::{Read, Write};
    use Naming::{At, Descriptor, Path};
    use Syscall::*;
    Some(match name {
        b"read" => Transfer(Read, Via::Cursor),
        b"write" => Transfer(Write, Via::Cursor),
        b"pread64" | b"pread" => Transfer(Read, Via::Positional),
        b"pwrite64" | b"pwrite" => Transfer(Write, Via::Positional),
        b"readv" => Transfer(Read, Via::CursorVectored),
        b"writev" => Transfer(Write, Via::CursorVectored),
        b"preadv" | b"preadv2" => Transfer(Read, Via::PositionalVectored),
        b"pwritev" | b"pwritev2" => Transfer(Write, Via::PositionalVectored),
        b"copy_file_range" => Copy(Via::CopyFileRange),
        b"sendfile" | b"sendfile64" => Copy(Via::Sendfile),
        b"splice" => Copy(Via::Splice),
        b"io_submit" => SubmitAio,
        b"lseek" | b"_llseek" => Seek,
        b"open" => Open(Path),
        b"openat" | b"openat2" => Open(At),
        b"creat" => Creat,
        b"close" => Close,
        b"close_range" => CloseRange,
        b"dup" | b"dup2" | b"dup3" => Dup,
        b"fcntl" | b"fcntl64" => Fcntl,
        b"fsync" => Sync(SyncKind::All),
        b"fdatasync" => Sync(SyncKind::Data),
        b"syncfs" => Sync(SyncKind::Filesystem),
        b"sync" => SyncEverything,
        b"sync_file_range" | b"sync_file_range2" => SyncRange,
        b"fadvise64" | b"fadvise64_64" | b"arm_fadvise64_64" => Advise,
        b"readahead" => ReadAhead,
        b"fallocate" => Allocate,
        b"truncate" | b"truncate64" => Truncate(Path),
        b"ftruncate" | b"ftruncate64" => Truncate(Descriptor),
        b"stat" | b"lstat" | b"stat64" | b"lstat64" | b"access" | b"readlink" => Stat(Path),
        b"fstat" | b"fstat64" => Stat(Descriptor),
        b"newfstatat" | b"fstatat64" | b"statx" | b"faccessat" | b"faccessat2" | b"readlinkat" => {
            Stat(At)
        }
        b"chmod" | b"chown" | b"lchown" | b"chown32" | b"utime" | b"utimes" => SetAttributes(Path),
        b"fchmod" | b"fchown" | b"fchown32" => SetAttributes(Descriptor),
        b"fchmodat" | b"fchmodat2" | b"fchownat" | b"utimensat" | b"futimesat" => SetAttributes(At),
        b"unlink" => Unlink(Path),
        b"unlinkat" => Unlink(At),
        b"rename" => Rename(Path),
        b"renameat" | b"renameat2" => Rename(At),
        b"mkdir" => MakeDirectory(Path),
        b"mkdirat" => MakeDirectory(At),
        b"rmdir" => RemoveDirectory,
        b"getdents" | b"getdents64" => ListDirectory,
        b"mmap" | b"mmap2" => Map,
        b"msync" => SyncMapping,
        b"io_uring_enter" => EnterRing,
        b"chdir" => ChangeDirectory(Path),
        b"fchdir" => ChangeDirectory(Descriptor),
        b"getcwd" => GetDirectory,
        b"socket" | b"accept" | b"accept4" => MakeStream(Activity::Socket),
        b"timerfd_create" => MakeStream(Activity::Timer),
        b"eventfd" | b"eventfd2" | b"epoll_create" | b"epoll_create1" | b"signalfd4"
        | b"inotify_init" | b"inotify_init1" | b"memfd_create" | b"pidfd_open"
        | b"io_uring_setup" => MakeStream(Activity::Other),
        b"pipe" | b"pipe2" => MakeStreamPair(Activity::Pipe),
        b"socketpair" => MakeStreamPair(Activity::Socket),
        b"connect" | b"recv" | b"recvfrom" | b"recvmsg" | b"recvmmsg" | b"send" | b"sendto"
        | b"sendmsg" | b"sendmmsg" => UseSocket,
        b"poll" | b"ppoll" | b"select" | b"_newselect" | b"pselect6" | b"epoll_wait"
        | b"epoll_pwait" | b"epoll_pwait2" => Poll,
        b"futex" | b"futex_time64" => Wait(Activity::Lock),
        b"flock" | b"semop" | b"semtimedop" => Wait(Activity::FileLock),
        b"nanosleep" | b"clock_nanosleep" | b"clock_nanosleep_time64" => Wait(Activity::Timer),
        b"wait4" | b"waitid" | b"waitpid" => Wait(Activity::Child),
        b"io_getevents" | b"io_pgetevents" => Wait(Activity::AsyncFileIo),
        b"pause" | b"rt_sigsuspend" | b"rt_sigtimedwait" | b"restart_syscall" => {
            Wait(Activity::Other)
        }
        b"clone" | b"clone3" | b"fork" | b"vfork" => Clone,
        b"execve" | b"execveat" => Exec,
        b"exit" | b"exit_group" => Exit,
        b"set_tid_address" | b"gettid" => GetId,
        _ => return None,
    })
}

/// The number of an error that file calls give, or 0 for any other.
pub fn errno(name: &[u8]) -> u16 {
    /// In order from 1. These are the same on every architecture.
    const CLASSIC: &str = "EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF ECHILD EAGAIN \
        ENOMEM EACCES EFAULT ENOTBLK EBUSY EEXIST EXDEV ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE \
        ENOTTY ETXTBSY EFBIG ENOSPC ESPIPE EROFS EMLINK EPIPE";
    let index = CLASSIC.split(' ').position(|known| known.as_bytes() == name);
    index.map_or(0, |index| index as u16 + 1)
}

pub const ENOENT: u16 = 2;
pub const EBADF: u16 = 9;
pub const ESPIPE: u16 = 29;
