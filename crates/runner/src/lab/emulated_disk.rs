//! A file that takes as long as a disk would, served through FUSE to lie under a loop device.
//!
//! The server is a process of its own. As a thread of the disk's user, a SIGKILL would end it while
//! other threads still waited for it, and they would wait for ever.

use super::poll::wait_until;
use super::volume::{Schedule, Volume};
use fuser::{
    FileAttr, FileHandle, FileType, FopenFlags, INodeNo, InitFlags, KernelConfig, LockOwner,
    OpenFlags, ReplyAttr, ReplyData, ReplyEmpty, ReplyOpen, ReplyWrite, Request, Session,
    SessionACL, WriteFlags,
};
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
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, UNIX_EPOCH};

/// From `linux/prctl.h`; the libc crate has it for Android only.
const PR_SET_IO_FLUSHER: libc::c_int = 57;

/// More than a loop device's queue holds.
const MAX_REQUESTS_IN_FLIGHT: u16 = 1024;

/// The server ends by itself when its file is closed for the last time.
pub struct DiskServer {
    pid: Pid,
    control: UnixStream,
}

impl DiskServer {
    /// Returns the server and its file. Requests cost nothing until [`Self::start_charging`].
    pub fn start(image: File, volume: Volume) -> io::Result<(Self, File)> {
        let size_bytes = image.metadata()?.len();
        let channel = File::options().read(true).write(true).open("/dev/fuse")?;
        let mount = mount_detached_file(&channel)?;
        let kept = [channel.as_fd(), image.as_fd()];
        let (pid, control) = helper_process::spawn_with(c"lab-disk", &kept, |control| {
            // If this fails, so does the `open` below.
            let _ = serve(&channel, &image, size_bytes, volume, control);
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
    volume: Volume,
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
    let file = DiskFile {
        image: image.try_clone()?,
        size_bytes,
        start: Instant::now(),
        schedule: Mutex::new(Schedule::new(volume)),
        delayed: (volume.latency_ns > 0).then(|| start_replier(&is_charging)).transpose()?,
        is_charging,
    };
    Session::from_fd(file, channel.try_clone()?.into(), SessionACL::All, fuser::Config::default())?
        .run()
}

type DelayedReply = (Instant, Box<dyn FnOnce() + Send>);

/// Starts a thread that sends each reply at its time. They must come in the order of their times.
fn start_replier(is_charging: &Arc<AtomicBool>) -> io::Result<Sender<DelayedReply>> {
    let (sender, replies) = mpsc::channel::<DelayedReply>();
    let is_charging = Arc::clone(is_charging);
    std::thread::Builder::new().spawn(move || {
        for (done, reply) in replies {
            charge_until(done, &is_charging);
            reply();
        }
    })?;
    Ok(sender)
}

fn charge_until(done: Instant, is_charging: &AtomicBool) {
    if is_charging.load(Ordering::Relaxed) {
        std::thread::sleep(done.saturating_duration_since(Instant::now()));
    }
}

struct DiskFile {
    image: File,
    size_bytes: u64,
    start: Instant,
    schedule: Mutex<Schedule>,
    /// `None` where no cost overlaps, so that requests can be served one at a time.
    delayed: Option<Sender<DelayedReply>>,
    is_charging: Arc<AtomicBool>,
}

impl DiskFile {
    /// When the disk would finish a request that comes now.
    fn submit(&self, offset: u64, len: usize) -> Instant {
        if !self.is_charging.load(Ordering::Relaxed) {
            return self.start;
        }
        let mut schedule = self.schedule.lock().unwrap_or_else(PoisonError::into_inner);
        let now_ns = self.start.elapsed().as_nanos() as u64;
        self.start + Duration::from_nanos(schedule.submit(now_ns, offset, len as u64))
    }

    fn reply_at(&self, done: Instant, reply: impl FnOnce() + Send + 'static) {
        match &self.delayed {
            // A reply that is dropped gives an I/O error.
            Some(delayed) => drop(delayed.send((done, Box::new(reply)))),
            None => {
                charge_until(done, &self.is_charging);
                reply();
            }
        }
    }
}

impl fuser::Filesystem for DiskFile {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Otherwise the loop device waits for each reply before it sends the next request.
        if self.delayed.is_some() {
            let refused = || io::Error::from(io::ErrorKind::Unsupported);
            config.add_capabilities(InitFlags::FUSE_ASYNC_DIO).map_err(|_| refused())?;
            config.set_max_background(MAX_REQUESTS_IN_FLIGHT).map_err(|_| refused())?;
        }
        Ok(())
    }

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
        let done = self.submit(offset, data.len());
        match self.image.read_exact_at(&mut data, offset) {
            Ok(()) => self.reply_at(done, move || reply.data(&data)),
            Err(error) => reply.error(error.into()),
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
        let (done, len) = (self.submit(offset, data.len()), data.len() as u32);
        match self.image.write_all_at(data, offset) {
            Ok(()) => self.reply_at(done, move || reply.written(len)),
            Err(error) => reply.error(error.into()),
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
