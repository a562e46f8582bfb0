//! Reads the [`Environment`] from `/proc` and `/sys`, in a millisecond or so.

use crate::mounts::Mount;
use iocause_core::environment::{Device, Environment, Storage};
use iocause_core::text::{from_bytes, from_os, shell_command};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Instant, UNIX_EPOCH};

/// `iocause lab` gives its command the lab's root in this variable.
pub const LAB_VARIABLE: &str = "IOCAUSE_LAB";
/// And the costs of its disk in this one, if that is emulated, so that results made inside say so.
pub const EMULATED_DISK_VARIABLE: &str = "IOCAUSE_EMULATED_DISK";

const WRITEBACK_SETTINGS: [&str; 6] = [
    "dirty_background_bytes",
    "dirty_background_ratio",
    "dirty_bytes",
    "dirty_expire_centisecs",
    "dirty_ratio",
    "dirty_writeback_centisecs",
];

const QUEUE_SETTINGS: [&str; 8] = [
    "logical_block_size",
    "max_sectors_kb",
    "nr_requests",
    "physical_block_size",
    "read_ahead_kb",
    "rotational",
    "scheduler",
    "write_cache",
];

/// This machine, this command line, and the storage under `directory`.
pub fn capture(directory: &Path) -> Environment {
    Environment { storage: storage(directory), ..capture_machine() }
}

/// The same with no storage, and so with no call that a stalled filesystem could hold up.
pub fn capture_machine() -> Environment {
    let system = rustix::system::uname();
    let arguments = std::env::args_os().skip(1);
    Environment {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        command: shell_command(std::iter::once("iocause".into()).chain(arguments)),
        started_unix_seconds: UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs()),
        kernel: Some(from_bytes(system.release().to_bytes())),
        architecture: Some(from_bytes(system.machine().to_bytes())),
        cpu: first_field("/proc/cpuinfo", &["model name", "cpu", "uarch", "CPU part"]),
        cpu_count: std::thread::available_parallelism().ok().map(|count| count.get() as u64),
        memory_bytes: first_field("/proc/meminfo", &["MemTotal"])
            .and_then(|total| iocause_core::units::parse_size(&total).ok()),
        page_bytes: Some(rustix::param::page_size() as u64),
        writeback: settings(Path::new("/proc/sys/vm"), &WRITEBACK_SETTINGS),
        storage: Storage::default(),
    }
}

/// What entering and leaving the kernel costs here, as the quickest of a few batches shows.
pub fn empty_call_seconds() -> f64 {
    const CALLS: u32 = 200;
    let batch = |_| {
        let start = Instant::now();
        (0..CALLS).for_each(|_| _ = rustix::process::getppid());
        start.elapsed().as_secs_f64() / f64::from(CALLS)
    };
    (0..10).map(batch).fold(f64::INFINITY, f64::min)
}

/// The filesystem and the device under `path`.
pub fn storage(path: &Path) -> Storage {
    let mount = Mount::holding(path);
    Storage {
        directory: fs::canonicalize(path).ok().map(from_os),
        block_bytes: rustix::fs::statvfs(path).ok().map(|figures| figures.f_bsize),
        device: sysfs_directory(path, mount.as_ref()).map(|sysfs| describe_device(&sysfs)),
        filesystem: mount.as_ref().map(|mount| mount.filesystem.clone()),
        mount_options: mount.map(|mount| mount.options),
        emulated_disk: emulated_disk(path),
    }
}

fn emulated_disk(path: &Path) -> Option<String> {
    let lab = std::env::var_os(LAB_VARIABLE)?;
    let costs = std::env::var(EMULATED_DISK_VARIABLE).ok().filter(|costs| !costs.is_empty())?;
    fs::canonicalize(path).ok()?.starts_with(lab).then_some(costs)
}

/// The directory in `/sys` of the block device that holds `path`, or that `path` is.
pub fn device_directory(path: &Path) -> Option<PathBuf> {
    sysfs_directory(path, Mount::holding(path).as_ref())
}

fn sysfs_directory(path: &Path, mount: Option<&Mount>) -> Option<PathBuf> {
    let of_file = |path: &Path| {
        let file = fs::metadata(path).ok()?;
        let number = if file.file_type().is_block_device() { file.rdev() } else { file.dev() };
        let (major, minor) = (rustix::fs::major(number), rustix::fs::minor(number));
        fs::canonicalize(format!("/sys/dev/block/{major}:{minor}")).ok()
    };
    // The device number of a file on btrfs is made up; the mount's source is the real one.
    let source = mount.map(|mount| Path::new(&mount.source));
    let is_device = |path: &&Path| {
        path.is_absolute()
            && fs::metadata(path).is_ok_and(|file| file.file_type().is_block_device())
    };
    of_file(path).or_else(|| of_file(source.filter(is_device)?))
}

fn describe_device(sysfs: &Path) -> Device {
    let disk = if sysfs.join("partition").exists() { sysfs.join("..") } else { sysfs.to_owned() };
    let mut queue = settings(&disk.join("queue"), &QUEUE_SETTINGS);
    queue.extend(settings(&disk.join("bdi"), &["max_ratio", "strict_limit"]));
    Device {
        name: sysfs.file_name().map(from_os).unwrap_or_default(),
        model: setting(&disk.join("device/model")),
        queue,
    }
}

fn settings(directory: &Path, names: &[&str]) -> BTreeMap<String, String> {
    let read = |name: &&str| Some((name.to_string(), setting(&directory.join(name))?));
    names.iter().filter_map(read).collect()
}

/// The value in a file of `/sys`. Of a list of choices, it is the one in brackets.
fn setting(path: &Path) -> Option<String> {
    let text = from_bytes(&fs::read(path).ok()?);
    let chosen = text.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
    Some(chosen.map_or(text.trim(), |(choice, _)| choice).to_owned())
}

/// Stops at the first match, since all of `/proc/cpuinfo` is slow to read on a large machine.
fn first_field(path: &str, names: &[&str]) -> Option<String> {
    BufReader::new(File::open(path).ok()?).lines().map_while(Result::ok).find_map(|line| {
        let (name, value) = line.split_once(':')?;
        names.contains(&name.trim()).then(|| value.trim().to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_read_is_absent() {
        assert_eq!(storage(Path::new("/no/such/place")), Storage::default());
        let proc = storage(Path::new("/proc"));
        assert_eq!((proc.filesystem.as_deref(), proc.device), (Some("proc"), None));
    }

    #[test]
    fn the_machine_is_described() {
        let environment = capture(Path::new("."));
        assert!(environment.memory_bytes > environment.page_bytes);
        assert!(environment.writeback.contains_key("dirty_ratio"));
        assert!(environment.storage.filesystem.is_some());
    }
}
