//! Forks a process that works for iocause and holds on to nothing of the user's.

use crate::signals;
use rustix::process::{Pid, WaitOptions, waitpid};
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `work` in a new process named `name`, with every signal blocked and no descriptor but a
/// socket to us. `work` may allocate, but may take no lock that another thread could hold.
pub fn spawn(name: &CStr, work: impl FnOnce(UnixStream)) -> io::Result<(Pid, UnixStream)> {
    spawn_with(name, &[], work)
}

/// As [`spawn`], but the descriptors in `kept` stay open too.
pub fn spawn_with(
    name: &CStr,
    kept: &[BorrowedFd<'_>],
    work: impl FnOnce(UnixStream),
) -> io::Result<(Pid, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let kept: Vec<i32> = kept.iter().map(AsRawFd::as_raw_fd).chain([theirs.as_raw_fd()]).collect();
    let pid = fork(|| {
        // An inherited pipe would never give its reader an end, and a directory would pin its mount.
        close_all_but(&kept);
        let _ = rustix::process::chdir(c"/");
        rename(name);
        work(theirs);
    })?;
    Ok((pid, ours))
}

/// Runs `work` in a copy of this process, with every signal blocked, and ends the copy after it.
pub(crate) fn fork(work: impl FnOnce()) -> io::Result<Pid> {
    // SAFETY: the child runs only `work`, and the C library keeps its allocator usable after a fork.
    signals::while_blocked(|| match unsafe { libc::fork() } {
        0 => {
            let has_panicked = catch_unwind(AssertUnwindSafe(work)).is_err();
            // SAFETY: leaves without running the destructors that belong to the parent.
            unsafe { libc::_exit(has_panicked.into()) }
        }
        pid => Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error),
    })
}

pub fn reap(pid: Pid) {
    let _ = rustix::io::retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
}

fn close_all_but(kept: &[i32]) {
    let Ok(entries) = std::fs::read_dir("/proc/self/fd") else { return };
    let open: Vec<i32> =
        entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| !kept.contains(descriptor)) {
        // SAFETY: their owners are in frames that this process never returns to.
        unsafe { libc::close(descriptor) };
    }
}

/// Gives the process its own name and command line, so that a signal sent to iocause by name misses it.
fn rename(name: &CStr) {
    let _ = rustix::thread::set_name(name);
    let Some((start, end)) = argument_addresses().filter(|(start, end)| start < end) else {
        return;
    };
    // SAFETY: the kernel says that the arguments lie there, and this process reads them no more.
    let arguments = unsafe {
        std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(start), end - start)
    };
    let len = name.count_bytes().min(arguments.len() - 1);
    arguments.fill(0u8);
    arguments[..len].copy_from_slice(&name.to_bytes()[..len]);
}

fn argument_addresses() -> Option<(usize, usize)> {
    const FIELDS_BETWEEN_NAME_AND_ARG_START: usize = 45;
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ').skip(FIELDS_BETWEEN_NAME_AND_ARG_START);
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}
