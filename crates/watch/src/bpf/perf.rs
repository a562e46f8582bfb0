//! Attaches a program to one of perf's tracepoints. These cost a little more than BTF tracepoints, but
//! the kernel never preempts their programs.

use rustix::fs::{Mode, OFlags, open, openat};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// A program stays attached until this is dropped.
pub struct PerfTracepoint(OwnedFd);

/// The first version of `struct perf_event_attr`.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sampling: [u64; 3],
    flags: u64,
    rest: [u64; 2],
}

impl PerfTracepoint {
    /// `name` is such as `raw_syscalls/sys_enter`.
    pub fn open(name: &str) -> io::Result<Self> {
        const TRACEPOINT: u32 = 2;
        const DISABLED: u64 = 1;
        const CLOSE_ON_EXEC: libc::c_ulong = 8;
        let attributes = Attributes {
            kind: TRACEPOINT,
            size: size_of::<Attributes>() as u32,
            config: id_of(name)?,
            flags: DISABLED,
            ..Attributes::default()
        };
        // A program runs for every task and CPU, whichever the event is for, and even if it is disabled.
        let (any_task, cpu, no_group) = (-1, rustix::thread::sched_getcpu(), -1);
        // SAFETY: the kernel only reads `attributes`, whose size is given in it.
        let result = unsafe {
            let attributes = &raw const attributes;
            libc::syscall(
                libc::SYS_perf_event_open,
                attributes,
                any_task,
                cpu,
                no_group,
                CLOSE_ON_EXEC,
            )
        };
        if result < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the call has just made this descriptor, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(result as i32) }))
    }

    pub fn attach(&self, program: BorrowedFd<'_>) -> io::Result<()> {
        const SET_BPF: libc::Ioctl = 0x4004_2408;
        // SAFETY: this request takes a descriptor's number, and touches no memory of ours.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), SET_BPF, program.as_raw_fd()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

fn id_of(name: &str) -> io::Result<u64> {
    let (path, flags) = (format!("events/{name}/id"), OFlags::RDONLY | OFlags::CLOEXEC);
    let file = open(format!("/sys/kernel/tracing/{path}"), flags, Mode::empty()).or_else(|_| {
        // This mount is attached to no directory, so nobody else sees it.
        let tracefs = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_create(&tracefs)?;
        let root =
            fsmount(&tracefs, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)?;
        openat(root, &path, flags, Mode::empty())
    })?;
    io::read_to_string(File::from(file))?.trim().parse().map_err(io::Error::other)
}
