//! Every function that is hooked, and what it means for held bytes.

use super::observe;
use super::write::{note_signal_jump_target, write as gather};
use super::{Answer, Hook, keeping_errno, raw};
use crate::Reason;
use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::AtomicPtr;
use libc::AT_FDCWD;

/// Lets a row that only prepares for its call end without saying "now run libc's function".
trait IntoAnswer {
    fn into_answer(self) -> Answer;
}

impl IntoAnswer for () {
    fn into_answer(self) -> Answer {
        None
    }
}

impl IntoAnswer for Answer {
    fn into_answer(self) -> Answer {
        self
    }
}

const fn c_name(name_and_nul: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(name_and_nul.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("a name ends at its only nul"),
    }
}

macro_rules! hooks {
    (
        cancellable { $($($held_name:ident)+ => $held_row:expr;)+ }
        others { $($($name:ident)+ => $row:expr;)+ }
    ) => {
        $($(hooks!(@one true, $held_name, $held_row);)+)+
        $($(hooks!(@one false, $name, $row);)+)+

        pub static ALL: &[&Hook] = &[$($(&$held_name::HOOK,)+)+ $($(&$name::HOOK,)+)+];
    };
    (@one $tests_for_cancellation:literal, $name:ident, $row:expr) => {
        #[allow(non_snake_case)]
        pub(super) mod $name {
            use super::*;

            pub static HOOK: Hook = Hook {
                tests_for_cancellation: $tests_for_cancellation,
                name: c_name(concat!(stringify!($name), "\0")),
                before: |process, arguments| run_row($row, process, arguments),
                next: AtomicPtr::new(core::ptr::null_mut()),
            };

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                crate::arch::enter_hook!(HOOK)
            }
        }
    };
}

fn run_row<A: IntoAnswer>(
    row: impl Fn(super::Process, &super::Arguments) -> A,
    process: super::Process,
    arguments: &super::Arguments,
) -> Answer {
    row(process, arguments).into_answer()
}

hooks! {
    cancellable {
        write __write => |p, a| gather(p, a.int(0), a.word(1), a.word(2), None);
        pwrite pwrite64 __pwrite64
            => |p, a| gather(p, a.int(0), a.word(1), a.word(2), Some(a.word(3) as u64));
    }
    others {
        // Data and attributes, by descriptor.
        read __read_chk pread pread64 __pread_chk __pread64_chk readv preadv preadv64 preadv2
        preadv64v2 fstat fstat64 ftruncate ftruncate64 fallocate fallocate64 posix_fallocate
        posix_fallocate64 posix_fadvise posix_fadvise64 readahead futimens futimes fchmod fchown
        fsetxattr fremovexattr dup __read __pread64 => |p, a| observe::file(p, a.int(0));
        writev pwritev pwritev64 pwritev2 pwritev64v2 => |p, a| observe::unheld_write(p, a.int(0));
        sendfile sendfile64 => |p, a| observe::copy(p, a.int(1), a.int(0));
        splice copy_file_range => |p, a| observe::copy(p, a.int(0), a.int(2));
        lseek lseek64 __lseek llseek => |p, a| observe::seek(p, a.int(0), a.int(2));
        fcntl fcntl64 __fcntl => |p, a| observe::control(p, a.int(0), a.int(1));
        ioctl => |p, a| observe::device_control(p, a.int(0), a.word(1));

        // Flushes.
        fsync fdatasync => |p, a| observe::sync(p, a.int(0));
        sync_file_range => |p, a| observe::flush(p, a.int(0));
        syncfs => |p, a| observe::sync_filesystem(p, a.int(0));
        sync => |p, _| p.flush_all();

        // Names.
        open open64 __open __open64 __open_2 __open64_2
            => |p, a| observe::open(p, AT_FDCWD, a.word(0), a.int(1));
        openat openat64 __openat_2 __openat64_2
            => |p, a| observe::open(p, a.int(0), a.word(1), a.int(2));
        stat stat64 lstat lstat64 truncate truncate64 utime utimes lutimes chmod chown lchown
        lchmod setxattr lsetxattr removexattr lremovexattr
            => |p, a| observe::path(p, AT_FDCWD, a.word(0));
        fstatat fstatat64 statx utimensat futimesat fchmodat fchownat
            => |p, a| observe::path(p, a.int(0), a.word(1));
        creat creat64 unlink remove link mkdir rmdir => |p, a| observe::name(p, AT_FDCWD, a.word(0));
        unlinkat linkat mkdirat => |p, a| observe::name(p, a.int(0), a.word(1));
        rename => |p, a| observe::rename(p, [(AT_FDCWD, a.word(0)), (AT_FDCWD, a.word(1))]);
        renameat renameat2
            => |p, a| observe::rename(p, [(a.int(0), a.word(1)), (a.int(2), a.word(3))]);
        open_by_handle_at mount umount umount2 reboot => |p, _| p.flush_all();

        // Programs built against glibc before 2.33 call these for `stat`, with a version first.
        __fxstat __fxstat64 => |p, a| observe::file(p, a.int(1));
        __xstat __xstat64 __lxstat __lxstat64 => |p, a| observe::path(p, AT_FDCWD, a.word(1));
        __fxstatat __fxstatat64 => |p, a| observe::path(p, a.int(1), a.word(2));

        // The end of a descriptor.
        close __close => |p, a| observe::close(p, a.int(0));
        dup2 __dup2 dup3 => |p, a| observe::duplicate_over(p, a.int(0), a.int(1));
        fclose _IO_fclose pclose => |p, a| observe::close_stream(p, descriptor_of(a.word(0)));
        close_range closefrom closedir fcloseall login_tty => |p, _| observe::release_many(p);

        // Ways to the file that pass no hook.
        fopen fopen64 _IO_fopen => |p, a| observe::open_stream(p, a.word(0));
        freopen freopen64 => |p, a| {
            observe::close_stream(p, descriptor_of(a.word(2)));
            observe::open_stream(p, a.word(0));
        };
        fdopen _IO_fdopen dprintf vdprintf __dprintf_chk __vdprintf_chk
            => |p, a| observe::hidden_use(p, a.int(0), Reason::Stdio);
        fileno fileno_unlocked
            => |p, a| observe::stream_descriptor(p, descriptor_of(a.word(0)));
        fflush fflush_unlocked fseek fseeko fseeko64 fsetpos fsetpos64 rewind _IO_fflush
        _IO_fsetpos _IO_fsetpos64
            => |p, a| observe::flush_stream(p, a.word(0), descriptor_of);
        mmap mmap64 => |p, a| observe::map(p, a.int(3), a.int(4));
        aio_read aio_read64 aio_write aio_write64 aio_fsync aio_fsync64 lio_listio lio_listio64
            => |p, _| p.stop(Reason::AsyncIo);
        syscall => raw::call;
        dlopen => |p, a| observe::load_library(p, a.word(0), a.int(1));
        dlmopen => |p, _| p.stop(Reason::DirectBinding);

        // Locks.
        flock => |p, a| observe::lock_file(p, a.int(0));
        lockf lockf64 => |p, a| observe::lock_range(p, a.int(0));

        // New processes, and the end of this one.
        fork _Fork vfork clone posix_spawn posix_spawnp pidfd_spawn pidfd_spawnp system popen
        daemon forkpty wordexp __fork __vfork __clone _IO_popen => |p, _| observe::spawn(p);
        execve execv execvp execvpe execl execlp execle execveat fexecve _exit _Exit quick_exit
        abort __assert __assert_fail __assert_perror_fail => |p, _| observe::release_many(p);

        // Telling another process to look, or waiting while it does.
        send sendto sendmsg sendmmsg shutdown eventfd_write mq_send mq_timedsend msgsnd semop
        symlink symlinkat kill killpg raise sigqueue wait waitpid waitid wait3 wait4 pause
        sigsuspend sleep usleep nanosleep clock_nanosleep __send __wait __waitpid __sigsuspend
        __nanosleep gsignal tgkill pidfd_send_signal tee vmsplice mkfifo mkfifoat mknod mknodat
        __xmknod __xmknodat mkstemp mkstemp64 mkostemp mkostemp64 mkstemps mkstemps64 mkostemps
        mkostemps64 mkdtemp => |p, _| p.flush_own();

        // After these, a write may be refused that would have been taken before.
        setrlimit setrlimit64 prlimit prlimit64 setuid seteuid setreuid setresuid chroot unshare
        setns => |p, _| p.flush_own();

        __sigsetjmp => |_, a| if a.int(1) != 0 { note_signal_jump_target() };
    }
}

/// The descriptor under a stream that the program passed to stdio, or -1.
fn descriptor_of(stream: usize) -> c_int {
    if stream == 0 {
        return -1;
    }
    // Calling it by name would come back to its hook.
    let function = fileno_unlocked::HOOK.next();
    // SAFETY: that is libc's function of this type, and libc is about to use the same stream.
    keeping_errno(|| unsafe {
        core::mem::transmute::<*mut c_void, Option<extern "C" fn(usize) -> c_int>>(function)
            .map_or(-1, |fileno| fileno(stream))
    })
}
