//! What reading a job file needs to know of the machine that it will run on.

use iocause_workload::plan::Found;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// The most that a job file or a configuration may hold, with all that it includes.
pub const MAX_SCRIPT_BYTES: usize = 16 << 20;

/// Answers questions, and changes nothing.
pub trait Host {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>>;

    fn variable(&self, name: &str) -> Option<String>;

    fn machine(&self) -> Machine;

    /// What is at `path`, if anything.
    fn find(&self, path: &Path) -> Option<Found>;

    /// A number that differs from run to run.
    fn entropy(&self) -> u64;

    /// A script, or enough of it to show that it is too long.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(path)?.take(MAX_SCRIPT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Machine {
    pub page_bytes: u64,
    pub memory_bytes: u64,
    pub cpus: u64,
}

/// The machine that iocause runs on.
pub struct ThisHost;

static INPUTS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

impl ThisHost {
    /// Every script, included file and log that has been opened, so that no output replaces one.
    pub fn inputs() -> BTreeSet<PathBuf> {
        INPUTS.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Host for ThisHost {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        INPUTS.lock().unwrap_or_else(PoisonError::into_inner).insert(path.to_owned());
        Ok(Box::new(File::open(path)?))
    }

    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn machine(&self) -> Machine {
        let system = rustix::system::sysinfo();
        // SAFETY: `sysconf` takes no pointer.
        let online_cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
        Machine {
            page_bytes: rustix::param::page_size() as u64,
            memory_bytes: (system.totalram as u64).saturating_mul(system.mem_unit.into()),
            cpus: online_cpus.max(1) as u64,
        }
    }

    fn find(&self, path: &Path) -> Option<Found> {
        let Ok(found) = fs::metadata(path) else {
            return path.is_symlink().then_some(Found::Other);
        };
        Some(match found.file_type() {
            kind if kind.is_file() => Found::File { size_bytes: found.len() },
            kind if kind.is_dir() => Found::Directory,
            kind if kind.is_block_device() => {
                Found::BlockDevice { size_bytes: device_bytes(found.rdev()).unwrap_or(0) }
            }
            _ => Found::Other,
        })
    }

    fn entropy(&self) -> u64 {
        RandomState::new().hash_one(())
    }
}

/// From sysfs, which needs no permission and leaves the device unopened.
fn device_bytes(device: u64) -> Option<u64> {
    let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
    let sectors = fs::read_to_string(format!("/sys/dev/block/{major}:{minor}/size")).ok()?;
    sectors.trim().parse::<u64>().ok()?.checked_mul(512)
}

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// A moment in local time, as in `Thu Jan  1 00:00:00 1970`.
pub fn local_time(since_1970: Duration) -> String {
    let (seconds, mut text) = (since_1970.as_secs() as _, [0u8; 64]);
    // SAFETY: `ctime_r` writes 26 bytes at most.
    unsafe { libc::ctime_r(&seconds, text.as_mut_ptr().cast()) };
    String::from_utf8_lossy(&text).trim_end_matches(['\0', '\n']).to_owned()
}

/// A machine made of a list of files and their text. Variable `N` is 2.
#[cfg(test)]
pub(crate) struct FakeHost<'a>(pub &'a [(&'a str, &'a str)]);

#[cfg(test)]
impl FakeHost<'_> {
    fn text(&self, path: &Path) -> Option<&str> {
        self.0.iter().find(|(name, _)| path == Path::new(name)).map(|(_, text)| *text)
    }
}

#[cfg(test)]
impl Host for FakeHost<'_> {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(io::Cursor::new(self.text(path).ok_or(io::ErrorKind::NotFound)?.to_owned())))
    }

    fn variable(&self, name: &str) -> Option<String> {
        (name == "N").then(|| "2".to_owned())
    }

    fn machine(&self) -> Machine {
        Machine { page_bytes: 16_384, memory_bytes: 1 << 30, cpus: 3 }
    }

    fn find(&self, path: &Path) -> Option<Found> {
        self.text(path).map(|text| Found::File { size_bytes: text.len() as u64 })
    }

    fn entropy(&self) -> u64 {
        7
    }
}
