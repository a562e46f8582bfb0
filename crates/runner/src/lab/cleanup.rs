//! A process that outlives iocause by a moment, to undo what the kernel would leave of a lab.

use super::filesystem;
use super::loop_device::LoopDevice;
use super::poll::wait_until;
use iocause_sys::helper_process;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

/// How long a process that is left in the lab gets to end by itself.
const GRACE: Duration = Duration::from_secs(2);
const RELEASE_LIMIT: Duration = Duration::from_secs(30);

/// Dropping it, or dying, starts the cleanup.
pub struct CleanupProcess {
    pid: Pid,
    socket: UnixStream,
}

impl CleanupProcess {
    pub fn start(device: &LoopDevice, mount_point: &Path) -> io::Result<Self> {
        let (settings, owner) = (device.settings(), rustix::process::getpid());
        // It holds the device open, so that nobody else has it before its settings are back.
        let (pid, socket) =
            helper_process::spawn_with(c"lab-keeper", &[device.as_fd()], |socket| {
                // Out of reach of a signal to our process group.
                let _ = rustix::process::setsid();
                let namespace = await_end(socket, owner);
                for (path, value) in settings {
                    let _ = fs::write(path, value);
                }
                if let Some(namespace) = namespace {
                    end_processes(&namespace, owner);
                }
                filesystem::unmount_all(mount_point);
                // This also unmounts it in every other namespace.
                let _ = fs::remove_dir(mount_point);
                wait_until(RELEASE_LIMIT, || !is_mounted(device.path()));
            })?;
        let cleanup = Self { pid, socket };
        cleanup.await_answer()?;
        Ok(cleanup)
    }

    /// Has the cleanup end, with the lab, every other process in our mount namespace.
    pub fn adopt_namespace(&self) -> io::Result<()> {
        (&self.socket).write_all(&[0])?;
        self.await_answer()
    }

    fn await_answer(&self) -> io::Result<()> {
        (&self.socket).read_exact(&mut [0])
    }
}

impl Drop for CleanupProcess {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        helper_process::reap(self.pid);
    }
}

/// Returns the adopted namespace, held open so that no other can be given its number.
fn await_end(mut socket: UnixStream, owner: Pid) -> Option<File> {
    let mut namespace = None;
    while socket.write_all(&[0]).and_then(|()| socket.read_exact(&mut [0])).is_ok() {
        namespace = File::open(namespace_path(owner)).ok();
    }
    namespace
}

fn namespace_path(pid: Pid) -> String {
    format!("/proc/{}/ns/mnt", pid.as_raw_pid())
}

fn end_processes(namespace: &File, spared: Pid) {
    let Ok(lab) = namespace.metadata() else { return };
    let is_inside = |pid: Pid| {
        fs::metadata(namespace_path(pid))
            .is_ok_and(|theirs| (theirs.dev(), theirs.ino()) == (lab.dev(), lab.ino()))
    };
    // A cleanup process that shares the namespace cannot tell the lab's processes from its neighbours.
    if is_inside(rustix::process::getpid()) {
        return;
    }
    let signal_all = |signal: Option<Signal>| {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids =
            entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        let left: Vec<Pid> = pids.filter(|pid| *pid != spared && is_inside(*pid)).collect();
        for (pid, signal) in left.iter().zip(signal.into_iter().cycle()) {
            let _ = rustix::process::kill_process(*pid, signal);
        }
        left.is_empty()
    };
    if !signal_all(Some(Signal::TERM)) && !wait_until(GRACE, || signal_all(None)) {
        wait_until(RELEASE_LIMIT, || signal_all(Some(Signal::KILL)));
    }
}

/// A mounted filesystem holds its device exclusively.
fn is_mounted(device: &Path) -> bool {
    let opened = rustix::fs::open(device, OFlags::RDONLY | OFlags::EXCL, Mode::empty());
    opened.err() == Some(rustix::io::Errno::BUSY)
}
