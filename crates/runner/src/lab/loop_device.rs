//! A loop device that detaches itself at its last close, and its settings in `/sys`.

use super::error::{LabError, failed_to};
use super::spec::LabSpec;
use iocause_core::units::KIB;
use linux_raw_sys::loop_device::{
    LO_FLAGS_AUTOCLEAR, LO_FLAGS_DIRECT_IO, LOOP_CONFIGURE, LOOP_CTL_GET_FREE, loop_config,
};
use rustix::fs::OFlags;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};

/// Every setting that [`LoopDevice::tune`] changes. They outlive a detach, so they are put back.
/// `max_bytes` is stored as `max_ratio_fine`.
const TUNED: [&str; 4] =
    ["bdi/read_ahead_kb", "bdi/max_ratio_fine", "bdi/strict_limit", "queue/rotational"];

/// Others may take the device that was free a moment ago.
const ATTACH_ATTEMPTS: u32 = 200;

pub struct LoopDevice {
    file: File,
    path: PathBuf,
    name: String,
}

impl LoopDevice {
    pub fn attach(backing: File) -> io::Result<Self> {
        // Without direct I/O the host's cache would hide the real device. Some filesystems have none.
        let _ = rustix::fs::fcntl_setfl(&backing, OFlags::DIRECT);
        let control = File::open("/dev/loop-control")?;
        let mut attempts = 1;
        loop {
            match Self::attach_to_free(&control, &backing) {
                Err(error)
                    if error.kind() == io::ErrorKind::ResourceBusy
                        && attempts < ATTACH_ATTEMPTS =>
                {
                    attempts += 1;
                    std::thread::sleep(std::time::Duration::from_millis(5));
                }
                result => return result,
            }
        }
    }

    fn attach_to_free(control: &File, backing: &File) -> io::Result<Self> {
        // SAFETY: this request takes no argument.
        let number = checked(unsafe { libc::ioctl(control.as_raw_fd(), LOOP_CTL_GET_FREE as _) })?;
        let name = format!("loop{number}");
        let path = Path::new("/dev").join(&name);
        let file = File::options().read(true).write(true).open(&path)?;
        // SAFETY: the struct holds only integers, for which zero is valid.
        let mut config: loop_config = unsafe { std::mem::zeroed() };
        config.fd = backing.as_raw_fd().cast_unsigned();
        config.info.lo_flags = LO_FLAGS_AUTOCLEAR as u32 | LO_FLAGS_DIRECT_IO as u32;
        // SAFETY: this request reads one `loop_config`, which outlives the call.
        checked(unsafe { libc::ioctl(file.as_raw_fd(), LOOP_CONFIGURE as _, &raw const config) })?;
        Ok(Self { file, path, name })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn sysfs(&self) -> PathBuf {
        Path::new("/sys/block").join(&self.name)
    }

    /// The files that [`Self::tune`] may change, with what they hold now.
    pub fn settings(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let paths = TUNED.iter().map(|name| self.sysfs().join(name));
        paths.filter_map(|path| fs::read(&path).ok().map(|value| (path, value))).collect()
    }

    /// Applies the spec's settings to this device alone. The filesystem must be mounted.
    pub fn tune(&self, spec: &LabSpec) -> Result<(), LabError> {
        let set = |path: PathBuf, value: u64, action| {
            fs::write(path, value.to_string()).map_err(failed_to(action))
        };
        if let Some(volume) = spec.emulated_disk {
            // A cloud volume shows nothing of the drives behind it.
            let is_capped = volume.requests_per_second.or(volume.bytes_per_second).is_some();
            let spins = volume.drive.is_some_and(|drive| drive.rotation_ns > 0) && !is_capped;
            set(self.sysfs().join("queue/rotational"), spins.into(), "say whether its disk spins")?;
        }
        for bdi in [self.sysfs().join("bdi")].into_iter().chain(self.btrfs_bdi()) {
            if let Some(bytes) = spec.readahead_bytes {
                set(bdi.join("read_ahead_kb"), bytes / KIB, "set its read-ahead")?;
            }
            if let Some(bytes) = spec.dirty_limit_bytes {
                let action =
                    "set a dirty limit (that takes Linux 6.2, and a limit below the system's)";
                set(bdi.join("max_bytes"), bytes, action)?;
                // Otherwise the limit binds only once the whole machine is short of clean pages.
                set(bdi.join("strict_limit"), 1, action)?;
            }
        }
        Ok(())
    }

    /// btrfs ignores its device's read-ahead and dirty limit, and keeps its own until it is unmounted.
    fn btrfs_bdi(&self) -> Option<PathBuf> {
        let mounted = fs::read_dir("/sys/fs/btrfs").ok()?.flatten().map(|entry| entry.path());
        let mut ours = mounted.filter(|path| path.join("devices").join(&self.name).exists());
        Some(ours.next()?.join("bdi"))
    }
}

impl AsFd for LoopDevice {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
