//! Where a proof's scratch files go.

use iocause_core::event::{FileInfo, FileKind};
use iocause_core::text::from_os;
use iocause_sys::scratch::Scratch;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy)]
pub enum Place<'a> {
    /// Here, whatever filesystem the program used.
    Exactly(&'a Path),
    /// Here if the program's file is on this filesystem, and otherwise somewhere on its own.
    Preferably(&'a Path),
}

impl Place<'_> {
    /// The directory, and a remark if it is not known to be on the filesystem of `file`.
    pub(super) fn choose(self, file: Option<&FileInfo>) -> (PathBuf, Option<String>) {
        let (Place::Exactly(dir) | Place::Preferably(dir)) = self;
        let mut candidates = vec![dir];
        if let (Place::Preferably(_), Some(file)) = (self, file) {
            candidates.extend(["/var/tmp", "/tmp"].map(Path::new));
            // From the top down, to keep out of the program's own directory where that can be done.
            candidates.extend(file.path.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev());
        }
        let device = file.and_then(device_of);
        let suits = |dir: &&Path| {
            dir.metadata().is_ok_and(|found| Some(found.dev()) == device)
                && Scratch::create(dir, 0).is_ok()
        };
        if let Some(found) = candidates.into_iter().find(suits) {
            return (found.to_owned(), None);
        }
        let shown = from_os(std::path::absolute(dir).as_deref().unwrap_or(dir));
        let remark = format!(
            "The replay ran in {shown}, which may not be the storage that the program used; see --dir."
        );
        (dir.to_owned(), Some(remark))
    }
}

/// The device of the filesystem that holds `file`, as `stat` gives it here.
fn device_of(file: &FileInfo) -> Option<u64> {
    // On btrfs and overlayfs, a tracer's number for the device is not the one that `stat` gives.
    let is_the_same =
        |found: &std::fs::Metadata| file.inode.is_none_or(|inode| inode.number == found.ino());
    let here = file.path.metadata().ok().filter(is_the_same).map(|found| found.dev());
    here.or(file.inode.map(|inode| inode.device)).filter(|_| file.kind != FileKind::BlockDevice)
}
