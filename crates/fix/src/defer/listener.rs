//! Answers flushes through seccomp's notifications, which take a fraction of the time of a ptrace stop.

use iocause_sys::procfs::SystemCall;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use std::os::fd::{AsRawFd, OwnedFd};

/// Makes each side wake the other on its own CPU. Kernels before 6.6 refuse it.
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// Older kernels never let this return. `defers` is given the thread's id and its call.
pub fn serve(listener: &OwnedFd, defers: impl Fn(u32, &SystemCall) -> bool) {
    let descriptor = listener.as_raw_fd();
    // SAFETY: this request takes its flags by value.
    unsafe { libc::ioctl(descriptor, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    loop {
        // SAFETY: the struct is all integers, and the kernel wants it zeroed.
        let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request fills in one such struct.
        if unsafe { libc::ioctl(descriptor, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request) } != 0
        {
            // A signal took the caller away, or no caller is left.
            if is_deserted(listener, Some(&Timespec::default())) {
                return;
            }
            continue;
        }
        let call = SystemCall { number: request.data.nr.into(), args: request.data.args };
        let flags = if defers(request.pid, &call) {
            0
        } else {
            libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32
        };
        let mut answer = libc::seccomp_notif_resp { id: request.id, val: 0, error: 0, flags };
        // SAFETY: the request reads one such struct. It fails only if the caller has gone.
        unsafe { libc::ioctl(descriptor, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer) };
    }
}

/// Waits for up to `timeout` until no process is left under the filter, and says whether that is so.
pub fn is_deserted(listener: &OwnedFd, timeout: Option<&Timespec>) -> bool {
    let mut polled = [PollFd::new(listener, PollFlags::empty())];
    retry_on_intr(|| poll(&mut polled, timeout)).is_ok()
        && polled[0].revents().contains(PollFlags::HUP)
}
