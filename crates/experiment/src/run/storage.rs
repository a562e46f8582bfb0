//! Which storage a workload's files are on. A job that names its files takes no notice of `--dir`.

use iocause_core::environment::Storage;
use iocause_sys::environment;
use iocause_workload::{Place, Workload};
use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

/// One for each filesystem or device, and never none. Scratch files go under `dir`.
pub fn storage_of(workload: &Workload, dir: &Path) -> Vec<Storage> {
    let files = workload.files.iter().filter(|_| workload.touches_files());
    let mut places: Vec<PathBuf> = files
        .map(|file| match &file.place {
            Place::Named { path, .. } => holder(path),
            Place::Scratch(_) => dir.to_owned(),
        })
        .collect();
    if places.is_empty() || workload.undeclared_bytes > 0 {
        places.push(dir.to_owned());
    }
    places.dedup();
    let mut seen = HashSet::new();
    places.retain(|place| seen.insert(fs::metadata(place).map(|it| (it.dev(), it.rdev())).ok()));
    places.iter().map(|place| describe(place)).collect()
}

/// The device that `path` is, or else the nearest directory that it is in or will be made in.
pub(super) fn holder(path: &Path) -> PathBuf {
    let found = path.ancestors().chain([Path::new(".")]).find_map(|up| fs::canonicalize(up).ok());
    let mut found = found.unwrap_or_default();
    if found.is_file() {
        found.pop();
    }
    found
}

fn describe(place: &Path) -> Storage {
    let storage = environment::storage(place);
    if !fs::metadata(place).is_ok_and(|found| found.file_type().is_block_device()) {
        return storage;
    }
    // The filesystem that holds the device's name has no part in its I/O.
    Storage {
        filesystem: Some("no filesystem".to_owned()),
        mount_options: None,
        block_bytes: None,
        ..storage
    }
}
