//! What a run is refused for, before it touches anything.

use super::error::TrialError;
use super::options::{Overwrite, TrialOptions};
use iocause_core::text::show_name;
use iocause_core::units::{show_bytes, show_count};
use iocause_sys::links;
use iocause_sys::scratch::require_space;
use iocause_workload::{
    FileSpec, MAX_FILES, MAX_IO_BYTES, MAX_WORKERS, Phase, Place, Queue, Start, Workload,
};
use rustc_hash::FxHashMap;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path};

/// Returns an exclusive hold on each block device to be written, which stops it being mounted.
pub fn check(workload: &Workload, options: &TrialOptions) -> Result<Vec<OwnedFd>, TrialError> {
    within_limit(workload.files.len() as u64, MAX_FILES as u64, "files")?;
    workload.setup.iter().chain(&workload.phases).try_for_each(check_phase)?;
    if !workload.touches_files() {
        return Ok(Vec::new());
    }
    let mut claims = FxHashMap::default();
    let mut needs = Needs::default();
    needs.add(options.dir, workload.undeclared_bytes);
    for file in &workload.files {
        if let Place::Named { path, .. } = &file.place {
            links::check(path).map_err(|planted| TrialError::Refused(planted.to_string()))?;
        }
        match &file.place {
            Place::Scratch(path) if stays_inside(path) => {
                needs.add(options.dir, file.space_bytes())
            }
            Place::Scratch(path) => return Err(refusal(path, "is outside the scratch directory")),
            Place::Named { path, is_written, .. } => match fs::metadata(path) {
                Ok(found) => {
                    check_existing(file, *is_written, &found, options.overwrite)?;
                    if found.is_file() {
                        needs.add(path, growth_bytes(file, *is_written, &found));
                    } else if found.file_type().is_block_device()
                        && *is_written
                        && !claims.contains_key(&found.rdev())
                    {
                        claims.insert(found.rdev(), claim(path)?);
                    }
                }
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(refusal(path, &format!("cannot be used: {error}")));
                }
                Err(_) => {
                    check_missing(path)?;
                    needs.add(path, file.space_bytes());
                }
            },
        }
    }
    needs.0.values().try_for_each(|(place, bytes)| require_space(place, *bytes))?;
    Ok(claims.into_values().collect())
}

pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn check_phase(phase: &Phase) -> Result<(), TrialError> {
    within_limit(phase.workers.len() as u64, MAX_WORKERS as u64, "workers at once")?;
    let mut buffer_bytes = 0u64;
    for (index, worker) in phase.workers.iter().enumerate() {
        let depth = u64::from(worker.depth());
        within_limit(worker.max_io_bytes, MAX_IO_BYTES, "bytes in one read or write")?;
        within_limit(depth, Queue::MAX_DEPTH.into(), "requests in flight")?;
        buffer_bytes = buffer_bytes.saturating_add(depth * worker.max_io_bytes);
        if worker.pacing.after.iter().any(|earlier| *earlier >= index) {
            return Err(TrialError::Refused(format!("{} waits for a later worker", worker.name)));
        }
    }
    let system = rustix::system::sysinfo();
    let memory_bytes = (system.totalram as u64).saturating_mul(system.mem_unit.into());
    if buffer_bytes > memory_bytes / 2 {
        return Err(TrialError::Refused(format!(
            "the I/O buffers would take {}, over half of this machine's {}; use smaller or fewer \
             requests",
            show_bytes(buffer_bytes),
            show_bytes(memory_bytes)
        )));
    }
    Ok(())
}

fn within_limit(count: u64, limit: u64, what: &str) -> Result<(), TrialError> {
    if count <= limit {
        return Ok(());
    }
    let [count, limit] = [count, limit].map(show_count);
    Err(TrialError::Refused(format!("the workload has {count} {what}, and the limit is {limit}")))
}

fn check_existing(
    file: &FileSpec,
    is_written: bool,
    found: &Metadata,
    overwrite: Overwrite,
) -> Result<(), TrialError> {
    let (kind, path) = (found.file_type(), file.place.path());
    let is_short = matches!(file.start, Start::File { size_bytes, .. } if size_bytes > found.len());
    let problem = if file.start == Start::Directory {
        (!kind.is_dir()).then_some("is not a directory")
    } else if kind.is_file() && overwrite == Overwrite::Never && is_written {
        Some("exists, and this run would write to it; give --allow-overwrite if its data may go")
    } else if kind.is_file() && overwrite == Overwrite::Never && is_short {
        Some("is shorter than this run needs; give --allow-overwrite to have it lengthened")
    } else if kind.is_block_device() || kind.is_char_device() {
        (is_written && overwrite != Overwrite::Allowed && !holds_no_data(found)).then_some(
            "is a device, and this run would destroy what it holds; give --allow-overwrite if its \
             data may go",
        )
    } else {
        (!kind.is_file()).then_some("is neither a regular file nor a device")
    };
    problem.map_or(Ok(()), |problem| Err(refusal(path, problem)))
}

fn check_missing(path: &Path) -> Result<(), TrialError> {
    if path.is_symlink() {
        return Err(refusal(path, "is a link to nothing, and no file is made through a link"));
    }
    // Once the missing folder was made, the path could lead to a file that exists.
    if path.ancestors().any(|up| up.ends_with("..") && !up.exists()) {
        return Err(refusal(path, "climbs out of a folder that does not exist"));
    }
    // A mistyped device would become a file in memory, and be measured as if it were the disk.
    if path.starts_with("/dev") && !path.starts_with("/dev/shm") {
        return Err(refusal(path, "does not exist; list the devices with lsblk"));
    }
    Ok(())
}

/// `/dev/null`, `/dev/zero` and `/dev/full`, whose numbers are fixed.
fn holds_no_data(device: &Metadata) -> bool {
    let number = (rustix::fs::major(device.rdev()), rustix::fs::minor(device.rdev()));
    device.file_type().is_char_device() && matches!(number, (1, 3 | 5 | 7))
}

/// The kernel refuses an exclusive open while a device or any partition of it is mounted, swapped
/// to, or part of an array or a volume, in whatever namespace.
fn claim(path: &Path) -> Result<OwnedFd, TrialError> {
    let flags = OFlags::RDONLY | OFlags::EXCL | OFlags::CLOEXEC;
    rustix::fs::open(path, flags, Mode::empty()).map_err(|errno| match errno {
        Errno::BUSY => refusal(path, "is mounted or otherwise in use, so it is never written to"),
        _ => refusal(path, &format!("cannot be opened: {errno}")),
    })
}

fn growth_bytes(file: &FileSpec, is_written: bool, found: &Metadata) -> u64 {
    // Writing fills holes, and reading does not.
    let present_bytes = if is_written { found.blocks() * 512 } else { found.len() };
    file.space_bytes().saturating_sub(present_bytes)
}

fn refusal(path: &Path, problem: &str) -> TrialError {
    TrialError::Refused(format!("{} {problem}", show_name(path)))
}

/// The space that each filesystem must have free, with a place on it.
#[derive(Default)]
struct Needs<'a>(FxHashMap<u64, (&'a Path, u64)>);

impl<'a> Needs<'a> {
    fn add(&mut self, path: &'a Path, bytes: u64) {
        if let Some((_, total)) = self.0.values_mut().find(|(place, _)| *place == path) {
            *total = total.saturating_add(bytes);
            return;
        }
        let directory = |place: &'a Path| {
            let found = fs::metadata(place).ok().filter(Metadata::is_dir)?;
            Some((found.dev(), place))
        };
        if let Some((device, place)) = path.ancestors().chain([Path::new(".")]).find_map(directory)
        {
            let (_, total) = self.0.entry(device).or_insert((place, 0));
            *total = total.saturating_add(bytes);
        }
    }
}
