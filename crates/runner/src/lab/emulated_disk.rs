//! A file that takes as long as a disk would, served through FUSE to lie under a loop device.
//!
//! The server is a process of its own. As a thread of the disk's user, a SIGKILL would end it while
//! other threads still waited for it, and they would wait for ever.

use super::poll::wait_until;
use fuser::{
    Errno, FileAttr, FileHandle, FileType, FopenFlags, INodeNo, LockOwner, OpenFlags, ReplyAttr,
    ReplyData, ReplyEmpty, ReplyOpen, ReplyWrite, Request, Session, SessionACL, WriteFlags,
};
use iocause_core::disk::{Disk, DiskCosts};
use iocause_sys::helper_process;
use rustix::fs::FallocateFlags;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsconfig_set_string, fsmount,
    fsopen,
};
use rustix::net::SendFlags;
use rustix::process::{Pid, WaitOptions};
use std::fs::File;
use std::io::{self, Read};
use std::net::Shutdown;
use std::num::NonZeroU64;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, UNIX_EPOCH};

/// From `linux/prctl.h`; the libc crate has it for Android only.
const PR_SET_IO_FLUSHER: libc::c_int = 57;

/// The server ends by itself when its file is closed for the last time.
pub struct DiskServer {
    pid: Pid,
    control: UnixStream,
}

impl DiskServer {
    /// Returns the server and its file. Requests cost nothing until [`Self::start_charging`].
    pub fn start(image: File, costs: DiskCosts) -> io::Result<(Self, File)> {
        let size_bytes = image.metadata()?.len();
        let channel = File::options().read(true).write(true).open("/dev/fuse")?;
        let mount = mount_detached_file(&channel)?;
        let kept = [channel.as_fd(), image.as_fd()];
        let (pid, control) = helper_process::spawn_with(c"lab-disk", &kept, |control| {
            // If this fails, so does the `open` below.
            let _ = serve(&channel, &image, size_bytes, costs, control);
        })?;
        drop(channel);
        let path = format!("/proc/self/fd/{}", mount.as_raw_fd());
        let opened = File::options().read(true).write(true).open(path);
        drop(mount);
        let server = Self { pid, control };
        Ok((server, opened?))
    }

    pub fn start_charging(&self) {
        let _ = rustix::net::send(&self.control, &[1], SendFlags::NOSIGNAL);
    }

    pub fn stop_charging(&self) {
        let _ = self.control.shutdown(Shutdown::Both);
    }
}

impl Drop for DiskServer {
    fn drop(&mut self) {
        // Bounded, because another program, such as udev, may still have the loop device open.
        let reap = || rustix::process::waitpid(Some(self.pid), WaitOptions::NOHANG);
        wait_until(Duration::from_secs(5), || !matches!(reap(), Ok(None)));
    }
}

/// A FUSE mount whose root is a file. It is attached nowhere, so nothing can be left mounted.
fn mount_detached_file(channel: &File) -> io::Result<OwnedFd> {
    let context = fsopen("fuse", FsOpenFlags::FSOPEN_CLOEXEC)?;
    let descriptor = channel.as_raw_fd().to_string();
    let options =
        [("fd", &*descriptor), ("rootmode", "100600"), ("user_id", "0"), ("group_id", "0")];
    for (name, value) in options {
        fsconfig_set_string(&context, name, value)?;
    }
    // The loop device works on behalf of any user who writes in the lab.
    rustix::mount::fsconfig_set_flag(&context, "allow_other")?;
    fsconfig_create(&context)?;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?)
}

fn serve(
    channel: &File,
    image: &File,
    size_bytes: u64,
    costs: DiskCosts,
    mut control: UnixStream,
) -> io::Result<()> {
    rustix::process::setsid()?;
    // A process that write-back waits for must not be made to wait for write-back.
    // SAFETY: this option takes only integers.
    unsafe { libc::prctl(PR_SET_IO_FLUSHER, 1usize, 0usize, 0usize, 0usize) };
    // The default slack would add half as much again to a flash drive's latency.
    rustix::thread::set_current_timer_slack(NonZeroU64::new(1))?;
    // Otherwise a busy machine would make the disk slower than its costs say.
    let _ = rustix::process::setpriority_process(None, -10);

    let is_charging = Arc::new(AtomicBool::new(false));
    let switch = Arc::clone(&is_charging);
    std::thread::Builder::new().spawn(move || {
        while control.read_exact(&mut [0]).is_ok() {
            switch.store(true, Ordering::Relaxed);
        }
        switch.store(false, Ordering::Relaxed);
    })?;
    let disk = Mutex::new(Disk::new(costs));
    let file = DiskFile { image: image.try_clone()?, size_bytes, disk, is_charging };
    Session::from_fd(file, channel.try_clone()?.into(), SessionACL::All, fuser::Config::default())?
        .run()
}

struct DiskFile {
    image: File,
    size_bytes: u64,
    disk: Mutex<Disk>,
    is_charging: Arc<AtomicBool>,
}

impl DiskFile {
    /// Does `transfer`, and then sleeps for the rest of the time that the disk would take.
    fn timed(
        &self,
        offset: u64,
        len: usize,
        transfer: impl FnOnce() -> io::Result<()>,
    ) -> Result<(), Errno> {
        let mut disk = self.disk.lock().unwrap_or_else(PoisonError::into_inner);
        let done = Instant::now() + Duration::from_nanos(disk.serve(offset, len as u64));
        transfer()?;
        if self.is_charging.load(Ordering::Relaxed) {
            std::thread::sleep(done.saturating_duration_since(Instant::now()));
        }
        Ok(())
    }
}

impl fuser::Filesystem for DiskFile {
    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let attributes = FileAttr {
            ino,
            size: self.size_bytes,
            blocks: self.size_bytes / 512,
            atime: UNIX_EPOCH,
            mtime: UNIX_EPOCH,
            ctime: UNIX_EPOCH,
            crtime: UNIX_EPOCH,
            kind: FileType::RegularFile,
            perm: 0o600,
            nlink: 1,
            uid: 0,
            gid: 0,
            rdev: 0,
            blksize: 512,
            flags: 0,
        };
        reply.attr(&Duration::from_secs(3600), &attributes);
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        // A page cache above this file would hide its costs.
        reply.opened(FileHandle(0), FopenFlags::FOPEN_DIRECT_IO | FopenFlags::FOPEN_NOFLUSH);
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let mut data = vec![0; self.size_bytes.saturating_sub(offset).min(size.into()) as usize];
        match self.timed(offset, data.len(), || self.image.read_exact_at(&mut data, offset)) {
            Ok(()) => reply.data(&data),
            Err(errno) => reply.error(errno),
        }
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        match self.timed(offset, data.len(), || self.image.write_all_at(data, offset)) {
            Ok(()) => reply.written(data.len() as u32),
            Err(errno) => reply.error(errno),
        }
    }

    /// The disk has no write cache, and the image need not survive a crash.
    fn fsync(&self, _: &Request, _: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        reply.ok();
    }

    /// The loop device discards and zeroes with this. A hole serves for both.
    fn fallocate(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        offset: u64,
        length: u64,
        _: i32,
        reply: ReplyEmpty,
    ) {
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        match rustix::fs::fallocate(&self.image, hole, offset, length) {
            Ok(()) => reply.ok(),
            Err(errno) => reply.error(io::Error::from(errno).into()),
        }
    }
}
