//! What one thread of the pool does: it brings a few things of one directory into the cache.

use super::handle::{Handle, Parent};
use super::leases::Leases;
use super::need::{Need, Stamp};
use crate::kernel::{Obstacle, OwnDescriptors, WrittenData, own_device_read_bytes};
use rustix::fs::FileType;
use rustix::io::Errno;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A lookup that was quicker than this read nothing, so the kernel is not asked how much.
const QUICKEST_READ: Duration = Duration::from_micros(15);

#[derive(Debug, Clone)]
pub struct Fetch {
    pub path: Arc<Path>,
    pub need: Need,
    /// Data is fetched only if the file still has this stamp.
    pub stamp: Option<Stamp>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Outcome {
    /// What the device was asked for, the file's metadata included.
    pub bytes: u64,
    pub obstacle: Option<Obstacle>,
}

/// The directory of an absolute path, and its last name.
pub fn split(path: &Path) -> (&OsStr, &OsStr) {
    let bytes = path.as_os_str().as_bytes();
    let slash = memchr::memrchr(b'/', bytes).unwrap_or(0);
    (OsStr::from_bytes(&bytes[..slash.max(1)]), OsStr::from_bytes(&bytes[slash + 1..]))
}

pub struct Fetcher<'a> {
    leases: &'a Leases,
    own: Option<OwnDescriptors>,
    read_bytes: u64,
    /// The last that was found to be a local disk's.
    local_device: Option<u64>,
    /// For the last file, by its device and inode number.
    written: Option<((u64, u64), WrittenData)>,
}

impl<'a> Fetcher<'a> {
    pub fn new(leases: &'a Leases) -> Self {
        let (own, read_bytes) = (OwnDescriptors::open(), own_device_read_bytes());
        Self { leases, own, read_bytes, local_device: None, written: None }
    }

    /// All must be in one directory.
    pub fn fetch_all<'f>(&mut self, fetches: &'f [Fetch]) -> Vec<(&'f Path, Outcome)> {
        let Some(first) = fetches.first() else { return Vec::new() };
        let mut start = Instant::now();
        let parent = Parent::locate(split(&first.path).0.as_ref());
        let is_same_data = |a: &Fetch, b: &Fetch| {
            Arc::ptr_eq(&a.path, &b.path)
                && matches!((&a.need, &b.need), (Need::Data(_), Need::Data(_)))
        };
        let fetch = |same: &'f [Fetch]| {
            let obstacle =
                self.fetch(parent.as_ref().map_err(|errno| *errno), same).err().flatten();
            let before = self.read_bytes;
            if same[0].need != Need::Inode || start.elapsed() >= QUICKEST_READ {
                self.read_bytes = own_device_read_bytes();
            }
            start = Instant::now();
            (&*same[0].path, Outcome { bytes: self.read_bytes.saturating_sub(before), obstacle })
        };
        fetches.chunk_by(is_same_data).map(fetch).collect()
    }

    /// `same` is one fetch, or several of one file's data.
    fn fetch(
        &mut self,
        parent: Result<&Parent, Errno>,
        same: &[Fetch],
    ) -> Result<(), Option<Obstacle>> {
        let (Fetch { need, stamp, .. }, name) = (&same[0], split(&same[0].path).1);
        if *need == Need::Inode {
            return parent.map(|parent| parent.look_up(name)).map_err(|_| None);
        }
        let changed = stamp.map(|_| Obstacle::Changed);
        let handle = parent.and_then(|parent| parent.child(name)).map_err(|errno| match errno {
            Errno::NOENT | Errno::NOTDIR | Errno::LOOP => changed,
            _ => None,
        })?;
        if self.local_device != Some(handle.device()) && !handle.is_on_local_disk() {
            return Err(None);
        }
        self.local_device = Some(handle.device());
        if *need == Need::Listing {
            return handle
                .list(|_, _, _| {})
                .map_err(|errno| (errno == Errno::PERM).then_some(Obstacle::AccessTime));
        }
        let is_unchanged = stamp.is_none_or(|it| it.is_unchanged(Stamp::of(&handle.status)));
        (handle.kind() == FileType::RegularFile && is_unchanged).then_some(()).ok_or(changed)?;
        self.fetch_data(&handle, same)
    }

    fn fetch_data(&mut self, handle: &Handle, fetches: &[Fetch]) -> Result<(), Option<Obstacle>> {
        let (inode, size_bytes) =
            ((handle.device(), handle.status.stx_ino), handle.status.stx_size);
        if size_bytes == 0 {
            return Ok(());
        }
        if self.leases.may_cover(inode.1) {
            return Err(Some(Obstacle::Leased));
        }
        let file = self.own.as_ref().ok_or(None)?.reopen(handle)?;
        let known = self.written.take().filter(|(known, _)| *known == inode);
        let (_, written) = self.written.insert(known.unwrap_or((inode, WrittenData::default())));
        for fetch in fetches {
            if let Need::Data(range) = &fetch.need {
                file.start_reading(range.start..range.end.min(size_bytes), written);
            }
        }
        Ok(())
    }
}
