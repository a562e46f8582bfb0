//! A throwaway filesystem on a loop device, over real storage or an emulated disk.
//!
//! The kernel itself undoes nearly all of it when its users are gone: the image has no name, the
//! loop device detaches at its last close, the mount is in a private namespace, and the emulated
//! disk's server ends with its file. A cleanup process undoes the rest, even after SIGKILL.

mod cleanup;
mod emulated_disk;
mod error;
mod filesystem;
mod loop_device;
mod poll;
pub mod spec;
mod volume;

pub use error::LabError;
pub use volume::Volume;

use cleanup::CleanupProcess;
use emulated_disk::DiskServer;
use error::failed_to;
use filesystem::Mount;
use iocause_core::environment::Storage;
use iocause_sys::environment;
use iocause_sys::scratch::Scratch;
use loop_device::LoopDevice;
use spec::LabSpec;
use std::fs::File;
use std::path::Path;

/// A mounted lab. Only the thread that made it, and threads and processes that it starts later,
/// can see the mount.
pub struct Lab {
    spec: LabSpec,
    // Fields drop in order, from the top of the stack down.
    _mount: Mount,
    mount_point: Scratch,
    cleanup: CleanupProcess,
    device: LoopDevice,
    server: Option<DiskServer>,
}

impl Lab {
    /// Whether this machine and user could make the lab. It changes nothing.
    pub fn check(spec: &LabSpec) -> Result<(), LabError> {
        if !rustix::process::geteuid().is_root() {
            return Err(LabError::NeedsRoot);
        }
        filesystem::find_mkfs(spec.filesystem).map(drop)
    }

    /// Makes a lab whose image and mount point are under `parent`.
    pub fn create(spec: &LabSpec, parent: &Path) -> Result<Self, LabError> {
        Self::check(spec)?;
        let size_bytes = spec.size_bytes.unwrap_or(LabSpec::DEFAULT_SIZE_BYTES);
        // Declared first, so that an early return drops it after the device that it serves.
        let mut server = None;
        let mount_point = Scratch::create(parent, size_bytes)?;
        let mut backing = image(mount_point.path(), size_bytes)?;
        if let Some(volume) = spec.emulated_disk {
            let started = DiskServer::start(backing, volume);
            let (running, disk) = started.map_err(failed_to("serve a disk through /dev/fuse"))?;
            (server, backing) = (Some(running), disk);
        }
        let device = LoopDevice::attach(backing).map_err(failed_to("attach a loop device"))?;
        let cleanup =
            CleanupProcess::start(&device, mount_point.path()).map_err(failed_to("fork"))?;
        filesystem::make(spec, device.path())?;
        let mount = Mount::new(spec, device.path(), mount_point.path())?;
        let lab = Self { spec: spec.clone(), _mount: mount, mount_point, cleanup, device, server };
        lab.device.tune(spec)?;
        lab.server.iter().for_each(DiskServer::start_charging);
        Ok(lab)
    }

    /// The root of the filesystem.
    pub fn path(&self) -> &Path {
        self.mount_point.path()
    }

    pub fn storage(&self) -> Storage {
        let emulated_disk = self.spec.emulated_disk.map(|volume| volume.to_string());
        Storage { emulated_disk, ..environment::storage(self.path()) }
    }

    /// Makes the end of the lab also end the processes that are started from now on, and theirs,
    /// since any of them could keep the filesystem alive. No other lab may be made after this.
    pub fn own_later_processes(&self) -> Result<(), LabError> {
        self.cleanup.adopt_namespace().map_err(failed_to("reach its keeper"))
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // Unmounting writes back all that is dirty, which need not take an emulated disk's time.
        self.server.iter().for_each(DiskServer::stop_charging);
    }
}

fn image(directory: &Path, size_bytes: u64) -> Result<File, LabError> {
    let sized = |image: File| image.set_len(size_bytes).map(|()| image);
    tempfile::tempfile_in(directory).and_then(sized).map_err(failed_to("make its image"))
}
