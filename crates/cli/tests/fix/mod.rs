//! `iocause fix`, on real programs and real files.

mod advice;
mod command;
mod defer;
mod disk;
mod exercisers;
mod hazards;
mod learn;
mod measure;
mod overlay;
mod shim;
mod walk;

use iocause_testkit::Fixed;
use std::fs::{self, File};
use std::path::Path;

const SCAN: &str = include_str!("programs/scan.c");
const READER: &str = include_str!("programs/reader.c");
const FLUSHER: &str = include_str!("programs/flusher.c");
/// The options of each way to run a command.
const MODES: [&str; 4] = ["", "--coalesce .", "--learn list", "--defer-flushes ."];

/// What `./scan` or `./reader` made the device read itself.
fn own_bytes(fixed: &Fixed) -> u64 {
    fixed.printed().trim().parse().unwrap()
}

/// Files of two blocks each, named as `./reader` expects.
fn small_files(directory: &Path, count: u32) {
    fs::create_dir_all(directory).unwrap();
    (0..count).for_each(|n| fs::write(directory.join(format!("{n:05}")), [b'm'; 6000]).unwrap());
}

/// Drops the data files under `directory` from the cache, and leaves programs.
fn evict_all(directory: &Path) {
    use std::os::unix::fs::PermissionsExt;
    let mut files = vec![directory.to_owned()];
    let mut data = Vec::new();
    while let Some(path) = files.pop() {
        let about = path.symlink_metadata().unwrap();
        if about.is_dir() {
            files.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if about.is_file() && about.permissions().mode() & 0o111 == 0 {
            data.push(path);
        }
    }
    // All writes are started before any is waited for, which is far quicker than a flush for each.
    for flags in [libc::SYNC_FILE_RANGE_WRITE, libc::SYNC_FILE_RANGE_WAIT_BEFORE] {
        for file in data.iter().map(|path| File::open(path).unwrap()) {
            // SAFETY: the call takes no pointer.
            unsafe { libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(&file), 0, 0, flags) };
            rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        }
    }
}
