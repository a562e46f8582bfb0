//! System calls that bypass libc, so they meet no hook, leave `errno` alone and cannot be cancelled.

use crate::arch::system_call;
use core::ffi::{CStr, c_int, c_long};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU32;

pub type Errno = c_int;
pub type Result<T> = core::result::Result<T, Errno>;

/// # Safety
/// Pointers among the arguments must be valid for whatever the call writes through them.
unsafe fn call(number: c_long, arguments: [usize; 4]) -> Result<usize> {
    // SAFETY: passed on to the caller.
    match unsafe { system_call(number, arguments) } {
        error @ -4095..=-1 => Err(-error as Errno),
        result => Ok(result as usize),
    }
}

/// For calls that write to no memory of ours. The kernel checks the addresses that it reads.
fn plain(number: c_long, arguments: [usize; 4]) -> Result<usize> {
    // SAFETY: nothing is written through the arguments.
    unsafe { call(number, arguments) }
}

/// For calls that fill in one structure, whose address `arguments` puts in its place.
fn fetch<T>(number: c_long, arguments: impl FnOnce(usize) -> [usize; 4]) -> Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: each caller names the structure of integers that its call fills in.
    unsafe { call(number, arguments(value.as_mut_ptr() as usize)).map(|_| value.assume_init()) }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    pub device: u64,
    pub inode: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Status {
    pub identity: Identity,
    /// The `S_IFMT` bits.
    pub kind: u32,
    pub has_one_name: bool,
    pub size_bytes: u64,
    pub block_bytes: u64,
    pub modified_ns: u64,
}

impl From<libc::stat> for Status {
    fn from(stat: libc::stat) -> Self {
        Self {
            identity: Identity { device: stat.st_dev, inode: stat.st_ino },
            kind: stat.st_mode & libc::S_IFMT,
            has_one_name: stat.st_nlink == 1,
            size_bytes: stat.st_size as u64,
            block_bytes: stat.st_blksize as u64,
            modified_ns: (stat.st_mtime as u64)
                .wrapping_mul(1_000_000_000)
                .wrapping_add(stat.st_mtime_nsec as u64),
        }
    }
}

pub fn status(fd: c_int) -> Result<Status> {
    fetch::<libc::stat>(libc::SYS_fstat, |out| [fd as usize, out, 0, 0]).map(Status::from)
}

/// `path` is an address that the program gave. An empty or null one means `directory` itself.
pub fn status_at(directory: c_int, path: usize) -> Result<Status> {
    if path == 0 {
        return status(directory);
    }
    let flags = libc::AT_EMPTY_PATH as usize;
    fetch::<libc::stat>(libc::SYS_newfstatat, |out| [directory as usize, path, out, flags])
        .map(Status::from)
}

pub fn filesystem(fd: c_int) -> Result<libc::statfs64> {
    fetch(libc::SYS_fstatfs, |out| [fd as usize, out, 0, 0])
}

/// The flags that `chattr` sets.
pub fn attributes(fd: c_int) -> Result<c_long> {
    fetch(libc::SYS_ioctl, |out| [fd as usize, libc::FS_IOC_GETFLAGS as usize, out, 0])
}

pub fn file_size_limit_bytes() -> Result<u64> {
    fetch::<libc::rlimit64>(libc::SYS_prlimit64, |out| [0, libc::RLIMIT_FSIZE as usize, 0, out])
        .map(|limit| limit.rlim_cur)
}

pub fn open(path: usize, flags: c_int) -> Result<c_int> {
    let flags = (flags | libc::O_CLOEXEC) as usize;
    plain(libc::SYS_openat, [libc::AT_FDCWD as usize, path, flags, 0]).map(|fd| fd as c_int)
}

pub fn close(fd: c_int) -> Result<()> {
    plain(libc::SYS_close, [fd as usize, 0, 0, 0]).map(drop)
}

pub fn sync(fd: c_int) -> Result<()> {
    plain(libc::SYS_fsync, [fd as usize, 0, 0, 0]).map(drop)
}

pub fn sync_filesystem(fd: c_int) -> Result<()> {
    plain(libc::SYS_syncfs, [fd as usize, 0, 0, 0]).map(drop)
}

pub fn write_at(fd: c_int, bytes: *const u8, len: usize, offset: u64) -> Result<usize> {
    plain(libc::SYS_pwrite64, [fd as usize, bytes as usize, len, offset as usize])
}

pub fn write(fd: c_int, bytes: *const u8, len: usize) -> Result<usize> {
    plain(libc::SYS_write, [fd as usize, bytes as usize, len, 0])
}

/// Whether the program's buffer can be copied without a fault.
pub fn is_readable(address: usize, len: usize) -> bool {
    const SMALLEST_PAGE_BYTES: usize = 4096;
    const NO_ACTION: usize = usize::MAX;
    // This is the cheapest call that reads memory. It fetches the mask before it refuses the action.
    let can_read = |page| {
        plain(libc::SYS_rt_sigprocmask, [NO_ACTION, page, 0, size_of::<u64>()]) == Err(libc::EINVAL)
    };
    let first = address - address % SMALLEST_PAGE_BYTES;
    address
        .checked_add(len)
        .is_some_and(|end| (first..end).step_by(SMALLEST_PAGE_BYTES).all(can_read))
}

/// Returns where the cursor then is.
pub fn move_cursor(fd: c_int, by_bytes: isize) -> Result<u64> {
    plain(libc::SYS_lseek, [fd as usize, by_bytes as usize, libc::SEEK_CUR as usize, 0])
        .map(|position| position as u64)
}

/// `fcntl`, for the commands that take a number.
pub fn control(fd: c_int, command: c_int, value: c_int) -> Result<c_int> {
    plain(libc::SYS_fcntl, [fd as usize, command as usize, value as usize, 0])
        .map(|result| result as c_int)
}

pub fn process_id() -> u32 {
    plain(libc::SYS_getpid, [0; 4]).unwrap_or(0) as u32
}

pub fn thread_id() -> u32 {
    plain(libc::SYS_gettid, [0; 4]).unwrap_or(0) as u32
}

pub fn futex(word: &AtomicU32, operation: c_int) -> Result<()> {
    // SAFETY: the kernel changes only the word, atomically.
    unsafe { call(libc::SYS_futex, [word.as_ptr() as usize, operation as usize, 0, 0]).map(drop) }
}

/// `/proc/thread-self/fd/N`.
pub struct DescriptorLink([u8; 32]);

impl DescriptorLink {
    pub fn new(fd: c_int) -> Self {
        const PREFIX: &[u8] = b"/proc/thread-self/fd/";
        let (mut name, mut rest) = ([0; 32], fd.unsigned_abs());
        let end = PREFIX.len() + rest.checked_ilog10().unwrap_or(0) as usize + 1;
        name[..PREFIX.len()].copy_from_slice(PREFIX);
        for digit in name[PREFIX.len()..end].iter_mut().rev() {
            (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
        }
        Self(name)
    }

    pub fn open(&self, flags: c_int) -> Result<c_int> {
        open(self.0.as_ptr() as usize, flags)
    }

    /// The file's path, if it fits.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let (link, out) = (self.0.as_ptr() as usize, buffer.as_mut_ptr() as usize);
        let arguments = [libc::AT_FDCWD as usize, link, out, buffer.len()];
        // SAFETY: the kernel writes within the buffer's length.
        let len = unsafe { call(libc::SYS_readlinkat, arguments) }.ok()?;
        (len < buffer.len()).then(|| &buffer[..len])
    }
}

/// Names a file without opening it. Closing such a descriptor, unlike any other, drops no lock.
pub struct Handle(pub c_int);

impl Handle {
    pub fn new(path: usize) -> Result<Self> {
        open(path, libc::O_PATH).map(Self)
    }

    pub fn named(path: &CStr) -> Result<Self> {
        Self::new(path.as_ptr() as usize)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let _ = close(self.0);
    }
}

/// Keeps every signal from this thread, glibc's cancellation signal among them, until dropped.
pub struct SignalsBlocked(u64);

impl SignalsBlocked {
    pub fn new() -> Self {
        Self(set_signal_mask(u64::MAX))
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        set_signal_mask(self.0);
    }
}

fn set_signal_mask(mask: u64) -> u64 {
    let (how, new) = (libc::SIG_SETMASK as usize, &raw const mask as usize);
    fetch(libc::SYS_rt_sigprocmask, |old| [how, new, old, size_of::<u64>()]).unwrap_or(0)
}
