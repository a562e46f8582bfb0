//! The table of system calls.
//!
//! A row gives the names that strace prints for a call on any architecture, its number on this
//! machine, and its kind. A row without a number is only for logs. `for` limits a row to some tracers.

use super::kind::Naming::{At, Descriptor, Path};
use super::kind::Poll::{Array, Epoll, Sets};
use super::kind::Rwf::{Flags, NoFlags};
use super::kind::Syscall::{self, *};
use iocause_core::event::Direction::{Read, Write};
use iocause_core::event::{Activity, Via};
use iocause_core::op::SyncKind;
use libc::c_long;

/// Every number in the table is less than this.
pub const NUMBER_LIMIT: usize = 512;

/// The libc crate lacks this one.
const IO_PGETEVENTS: c_long = if cfg!(target_arch = "x86_64") { 333 } else { 292 };

bitflags::bitflags! {
    /// The readers of the table.
    #[derive(Debug, Clone, Copy)]
    pub struct Tracers: u8 {
        const BPF = 1;
        /// ptrace and the samplers, which all look at a task through `/proc`.
        const PROC = 1 << 1;
        const STRACE = 1 << 2;
    }
}

#[derive(Clone, Copy)]
struct Row {
    number: Option<c_long>,
    tracers: Tracers,
    kind: Syscall,
}

/// The number of a call, on the architectures that have it.
macro_rules! number {
    () => { None };
    (native $name:ident) => { Some(libc::$name) };
    (by_hand $name:ident) => { Some($name) };
    (x86 $name:ident) => { number!($name if target_arch = "x86_64") };
    (x86_or_arm $name:ident) => {
        number!($name if any(target_arch = "x86_64", target_arch = "aarch64"))
    };
    ($name:ident if $architectures:meta) => {{
        #[cfg($architectures)]
        let number = Some(libc::$name);
        #[cfg(not($architectures))]
        let number = None;
        number
    }};
}

macro_rules! tracers {
    () => { Tracers::all() };
    ($($name:ident)+) => { Tracers::empty()$(.union(Tracers::$name))+ };
}

/// Names become a `match` and numbers an array, since both are looked up for every call.
macro_rules! table {
    ($($($name:literal)|+ $(= $on:ident($number:ident))? $(for $($tracer:ident)|+)? => $kind:expr;)*) => {
        const ROWS: &[Row] = &[$(
            Row { number: number!($($on $number)?), tracers: tracers!($($($tracer)+)?), kind: $kind }
        ),*];

        /// The call that strace gives this name.
        pub fn by_name(name: &[u8]) -> Option<Syscall> {
            match name {
                $($($name)|+ if const { tracers!($($($tracer)+)?).contains(Tracers::STRACE) } => {
                    Some($kind)
                })*
                _ => None,
            }
        }
    };
}

table! {
    // Reads and writes. The seccomp filter tests numbers in this order, so the commonest come first.
    b"read" = native(SYS_read) => Transfer(Read, Via::Cursor, NoFlags);
    b"write" = native(SYS_write) => Transfer(Write, Via::Cursor, NoFlags);
    b"pread64" | b"pread" = native(SYS_pread64) => Transfer(Read, Via::Positional, NoFlags);
    b"pwrite64" | b"pwrite" = native(SYS_pwrite64) => Transfer(Write, Via::Positional, NoFlags);
    b"readv" = native(SYS_readv) => Transfer(Read, Via::CursorVectored, NoFlags);
    b"writev" = native(SYS_writev) => Transfer(Write, Via::CursorVectored, NoFlags);
    b"preadv" = native(SYS_preadv) => Transfer(Read, Via::PositionalVectored, NoFlags);
    b"preadv2" = native(SYS_preadv2) => Transfer(Read, Via::PositionalVectored, NoFlags);
    b"pwritev" = native(SYS_pwritev) => Transfer(Write, Via::PositionalVectored, NoFlags);
    b"pwritev2" = native(SYS_pwritev2) => Transfer(Write, Via::PositionalVectored, Flags);

    // Opening and looking up.
    b"openat" = native(SYS_openat) => Open(At);
    b"openat2" = native(SYS_openat2) => OpenHow;
    b"open" = x86(SYS_open) => Open(Path);
    b"creat" = x86(SYS_creat) => Creat;
    b"close" = native(SYS_close) => Close;
    b"newfstatat" | b"fstatat64" = native(SYS_newfstatat) => Stat(At);
    b"statx" = native(SYS_statx) => Stat(At);
    b"faccessat" = native(SYS_faccessat) => Stat(At);
    b"faccessat2" = native(SYS_faccessat2) => Stat(At);
    b"readlinkat" = native(SYS_readlinkat) => Stat(At);
    b"fstat" | b"fstat64" = native(SYS_fstat) => Stat(Descriptor);
    b"stat" | b"stat64" = x86(SYS_stat) => Stat(Path);
    b"lstat" | b"lstat64" = x86(SYS_lstat) => Stat(Path);
    b"access" = x86(SYS_access) => Stat(Path);
    b"readlink" = x86(SYS_readlink) => Stat(Path);

    // Flushes.
    b"fsync" = native(SYS_fsync) => Sync(SyncKind::All);
    b"fdatasync" = native(SYS_fdatasync) => Sync(SyncKind::Data);
    b"syncfs" = native(SYS_syncfs) => Sync(SyncKind::Filesystem);
    b"sync" = native(SYS_sync) => SyncEverything;
    b"msync" = native(SYS_msync) => SyncMapping;
    b"sync_file_range" | b"sync_file_range2" = native(SYS_sync_file_range) => SyncRange;

    // Other calls on a file's data.
    b"copy_file_range" = native(SYS_copy_file_range) => Copy(Via::CopyFileRange);
    b"splice" = native(SYS_splice) => Copy(Via::Splice);
    b"sendfile" | b"sendfile64" = native(SYS_sendfile) => Copy(Via::Sendfile);
    b"mmap" | b"mmap2" = native(SYS_mmap) => Map;
    b"fadvise64" | b"fadvise64_64" | b"arm_fadvise64_64" = native(SYS_fadvise64) => Advise;
    b"readahead" = native(SYS_readahead) => ReadAhead;
    b"ftruncate" | b"ftruncate64" = native(SYS_ftruncate) => Truncate(Descriptor);
    b"truncate" | b"truncate64" = native(SYS_truncate) => Truncate(Path);
    b"fallocate" = native(SYS_fallocate) => Allocate;

    // Attributes and directories.
    b"fchmod" = native(SYS_fchmod) => SetAttributes(Descriptor);
    b"fchown" | b"fchown32" = native(SYS_fchown) => SetAttributes(Descriptor);
    b"fchmodat" = native(SYS_fchmodat) => SetAttributes(At);
    b"fchownat" = native(SYS_fchownat) => SetAttributes(At);
    b"utimensat" = native(SYS_utimensat) => SetAttributes(At);
    b"fchmodat2" | b"futimesat" => SetAttributes(At);
    b"chmod" = x86(SYS_chmod) => SetAttributes(Path);
    b"chown" | b"chown32" = x86(SYS_chown) => SetAttributes(Path);
    b"lchown" = x86(SYS_lchown) => SetAttributes(Path);
    b"utime" = x86(SYS_utime) => SetAttributes(Path);
    b"utimes" = x86(SYS_utimes) => SetAttributes(Path);
    b"getdents64" = native(SYS_getdents64) => ListDirectory;
    b"getdents" = x86(SYS_getdents) => ListDirectory;
    b"mkdirat" = native(SYS_mkdirat) => MakeDirectory(At);
    b"mkdir" = x86(SYS_mkdir) => MakeDirectory(Path);
    b"rmdir" = x86(SYS_rmdir) => RemoveDirectory;
    b"unlinkat" = native(SYS_unlinkat) => Unlink(At);
    b"unlink" = x86(SYS_unlink) => Unlink(Path);
    b"renameat2" = native(SYS_renameat2) => Rename(At);
    b"renameat" = x86_or_arm(SYS_renameat) => Rename(At);
    b"rename" = x86(SYS_rename) => Rename(Path);

    // Asynchronous I/O.
    b"io_setup" = native(SYS_io_setup) for PROC => SetUpAio;
    b"io_submit" = native(SYS_io_submit) => SubmitAio;
    b"io_getevents" = native(SYS_io_getevents) => Sleep(Activity::AsyncFileIo);
    b"io_pgetevents" = by_hand(IO_PGETEVENTS) for BPF | STRACE => Sleep(Activity::AsyncFileIo);
    b"io_uring_setup" = native(SYS_io_uring_setup) => SetUpRing;
    b"io_uring_enter" = native(SYS_io_uring_enter) => EnterRing;

    // Processes.
    b"clone" = native(SYS_clone) => Clone;
    b"clone3" = native(SYS_clone3) => Clone;
    b"vfork" = x86(SYS_vfork) => Clone;
    b"fork" => Clone;
    b"execve" = native(SYS_execve) => Exec;
    b"execveat" = native(SYS_execveat) => Exec;
    b"exit" | b"exit_group" => Exit;
    b"set_tid_address" | b"gettid" => GetId;
    b"ptrace" = native(SYS_ptrace) for PROC => Ptrace;

    // Waits.
    b"futex" | b"futex_time64" = native(SYS_futex) => Futex;
    b"futex_waitv" = native(SYS_futex_waitv) for BPF => Futex;
    b"fcntl" | b"fcntl64" = native(SYS_fcntl) => Fcntl;
    b"flock" = native(SYS_flock) => Sleep(Activity::FileLock);
    b"semop" = native(SYS_semop) => Sleep(Activity::FileLock);
    b"semtimedop" = native(SYS_semtimedop) => Sleep(Activity::FileLock);
    b"nanosleep" = native(SYS_nanosleep) => Sleep(Activity::Timer);
    b"clock_nanosleep" | b"clock_nanosleep_time64" = native(SYS_clock_nanosleep) => Sleep(Activity::Timer);
    b"restart_syscall" = native(SYS_restart_syscall) for BPF => Sleep(Activity::Timer);
    b"restart_syscall" => Sleep(Activity::Other);
    b"wait4" | b"waitpid" = native(SYS_wait4) => Sleep(Activity::Child);
    b"waitid" = native(SYS_waitid) => Sleep(Activity::Child);
    b"tee" = native(SYS_tee) for BPF => Sleep(Activity::Pipe);
    b"vmsplice" = native(SYS_vmsplice) for BPF => Sleep(Activity::Pipe);
    b"rt_sigsuspend" = native(SYS_rt_sigsuspend) => AwaitSignal;
    b"rt_sigtimedwait" = native(SYS_rt_sigtimedwait) => AwaitSignal;
    b"pause" = x86(SYS_pause) => AwaitSignal;
    b"ppoll" = native(SYS_ppoll) => Poll(Array);
    b"poll" = x86(SYS_poll) => Poll(Array);
    b"pselect6" = native(SYS_pselect6) => Poll(Sets);
    b"select" | b"_newselect" = x86(SYS_select) => Poll(Sets);
    b"epoll_pwait" = native(SYS_epoll_pwait) => Poll(Epoll);
    b"epoll_pwait2" = native(SYS_epoll_pwait2) => Poll(Epoll);
    b"epoll_wait" = x86(SYS_epoll_wait) => Poll(Epoll);
    b"accept" = native(SYS_accept) => MakeStream(Activity::Socket);
    b"accept4" = native(SYS_accept4) => MakeStream(Activity::Socket);
    b"connect" = native(SYS_connect) => UseSocket;
    b"recvfrom" | b"recv" = native(SYS_recvfrom) => UseSocket;
    b"recvmsg" = native(SYS_recvmsg) => UseSocket;
    b"recvmmsg" = native(SYS_recvmmsg) => UseSocket;
    b"sendto" | b"send" = native(SYS_sendto) => UseSocket;
    b"sendmsg" = native(SYS_sendmsg) => UseSocket;
    b"sendmmsg" = native(SYS_sendmmsg) => UseSocket;

    // What only the reader of a log has to follow. A live tracer asks the kernel instead.
    b"lseek" | b"_llseek" => Seek;
    b"close_range" => CloseRange;
    b"dup" | b"dup2" | b"dup3" => Dup;
    b"chdir" => ChangeDirectory(Path);
    b"fchdir" => ChangeDirectory(Descriptor);
    b"getcwd" => GetDirectory;
    b"socket" => MakeStream(Activity::Socket);
    b"timerfd_create" => MakeStream(Activity::Timer);
    b"eventfd" | b"eventfd2" | b"signalfd4" => MakeStream(Activity::Other);
    b"epoll_create" | b"epoll_create1" => MakeStream(Activity::Other);
    b"inotify_init" | b"inotify_init1" => MakeStream(Activity::Other);
    b"memfd_create" | b"pidfd_open" => MakeStream(Activity::Other);
    b"pipe" | b"pipe2" => MakeStreamPair(Activity::Pipe);
    b"socketpair" => MakeStreamPair(Activity::Socket);
}

static BY_NUMBER: [Option<Row>; NUMBER_LIMIT] = {
    let (mut rows, mut index) = ([None; NUMBER_LIMIT], 0);
    while index < ROWS.len() {
        if let Some(number) = ROWS[index].number {
            assert!(rows[number as usize].is_none(), "two rows have one number");
            rows[number as usize] = Some(ROWS[index]);
        }
        index += 1;
    }
    rows
};

/// The call that has this number on this machine.
#[inline]
pub fn by_number(number: c_long, tracer: Tracers) -> Option<Syscall> {
    let row = BY_NUMBER.get(usize::try_from(number).ok()?)?.as_ref()?;
    row.tracers.contains(tracer).then_some(row.kind)
}

/// This machine's calls with their numbers, in the table's order.
pub fn numbered(tracer: Tracers) -> impl Iterator<Item = (c_long, Syscall)> {
    let rows = ROWS.iter().filter(move |row| row.tracers.contains(tracer));
    rows.filter_map(|row| Some((row.number?, row.kind)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_and_its_number_give_the_same_kind() {
        let flush = Some(Sync(SyncKind::Data));
        assert_eq!(by_name(b"fdatasync"), flush);
        assert_eq!(by_number(libc::SYS_fdatasync, Tracers::BPF), flush);
        assert_eq!(by_number(libc::SYS_fdatasync, Tracers::PROC), flush);
    }

    #[test]
    fn a_limited_row_is_hidden_from_the_other_tracers() {
        assert_eq!(by_number(libc::SYS_ptrace, Tracers::PROC), Some(Ptrace));
        assert_eq!(by_number(libc::SYS_ptrace, Tracers::BPF), None);
        assert_eq!(by_name(b"ptrace"), None);
    }

    #[test]
    fn numbers_outside_the_table_are_no_calls() {
        let outside = [-1, NUMBER_LIMIT as c_long, c_long::MAX];
        assert_eq!(outside.map(|number| by_number(number, Tracers::PROC)), [None; 3]);
    }
}
