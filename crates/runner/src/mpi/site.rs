//! Where the ranks' files go. Rank 0 makes a scratch directory in each directory that the workload
//! writes in, and every other rank must find it there. In it, each rank has a folder of its own.

use super::job::Job;
use crate::trial::cohort::Cohort;
use crate::trial::{self, TrialError, TrialOptions};
use iocause_core::FileId;
use iocause_core::text::{from_os, show_name};
use iocause_sys::interrupt;
use iocause_sys::scratch::{Scratch, require_space};
use iocause_workload::{FileSpec, Place, Start, Workload};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

pub struct Site<'a> {
    job: &'a Job,
    /// That of `--dir`, if the workload has any scratch file.
    dir: Option<PathBuf>,
    /// By the directory that each is in.
    joined: BTreeMap<PathBuf, Scratch>,
    own_folders: Vec<PathBuf>,
    made: Vec<Scratch>,
}

impl<'a> Site<'a> {
    pub fn open(
        job: &'a Job,
        workload: &Workload,
        options: &TrialOptions,
    ) -> Result<Self, TrialError> {
        let dir = scratch_parent(workload, options).map(Path::to_owned);
        let needs = job.agree(needed_bytes(workload, options))?;
        let make = |(parent, bytes): (&PathBuf, &u64)| {
            Ok(Scratch::create(parent, 0)
                .and_then(|made| require_space(parent, *bytes).map(|()| made))?)
        };
        let made: Result<Vec<_>, TrialError> =
            needs.iter().filter(|_| job.is_leader()).map(make).collect();
        let made = job.agree(made)?;
        let name = |scratch: &Scratch| from_os(scratch.path().file_name().unwrap_or_default());
        let names: BTreeMap<String, String> =
            needs.keys().map(from_os).zip(made.iter().map(name)).collect();
        let names = job.broadcast(0, &names);
        let join = |parent: PathBuf| {
            let name = names.get(&from_os(&parent)).ok_or(ErrorKind::NotFound.into());
            match name.and_then(|name| Scratch::join(&parent, name)) {
                Ok(scratch) => Ok((parent, scratch)),
                Err(error) if error.kind() == ErrorKind::NotFound => Err(not_shared(job, &parent)),
                Err(error) => Err(TrialError::Prepare { path: parent, error }),
            }
        };
        let joined: BTreeMap<_, _> = job.agree(needs.into_keys().map(join).collect())?;
        job.roster.set_scratch_paths(joined.values().map(|it| it.path().to_owned()).collect());
        Ok(Self { job, dir, joined, own_folders: Vec::new(), made })
    }

    pub fn own_folder(&self) -> PathBuf {
        format!("rank.{}", self.job.index()).into()
    }

    /// The workload with each file that it makes moved into a scratch directory, so that it goes
    /// however the job ends, and into this rank's folder unless it is shared.
    pub fn place(&mut self, workload: &Workload) -> Result<Workload, TrialError> {
        let (mut placed, own_folder) = (workload.clone(), self.own_folder());
        self.own_folders = self.joined.values().map(|it| it.path().join(&own_folder)).collect();
        let mut folders: BTreeSet<PathBuf> = self.own_folders.iter().cloned().collect();
        let shared: FxHashSet<_> = workload.shared_files.iter().collect();
        for (id, file) in (0..).map(FileId).zip(&mut placed.files) {
            let folder = if shared.contains(&id) { Path::new("") } else { &own_folder };
            let parent =
                directory_of(file).filter(|_| file.place.path().symlink_metadata().is_err());
            match (&mut file.place, parent.as_ref().and_then(|it| self.joined.get_key_value(it))) {
                (Place::Scratch(path), _) => *path = folder.join(&*path),
                (Place::Named { path, .. }, Some((parent, scratch))) => {
                    *path =
                        scratch.path().join(folder).join(path.strip_prefix(parent).unwrap_or(path));
                    if !path.starts_with(scratch.path())
                        || path.components().any(|it| it.as_os_str() == "..")
                    {
                        return Err(TrialError::Refused(format!(
                            "{} is outside the scratch directory",
                            show_name(path)
                        )));
                    }
                    folders.extend(path.parent().map(Path::to_owned));
                }
                (Place::Named { .. }, None) => {}
            }
        }
        for folder in folders {
            fs::create_dir_all(&folder).map_err(TrialError::preparing(&folder))?;
        }
        Ok(placed)
    }

    /// The scratch directory under `--dir`, for the workspace to hold.
    pub fn take_scratch(&mut self) -> Option<Scratch> {
        self.joined.remove(self.dir.as_ref()?)
    }

    /// Each rank removes its own files, and then rank 0 removes the rest.
    pub fn close(mut self) {
        self.own_folders.iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
        self.joined.clear();
        self.job.largest(vec![0]);
        self.made.clear();
        self.job.roster.set_scratch_paths(Vec::new());
    }
}

fn scratch_parent<'a>(workload: &Workload, options: &TrialOptions<'a>) -> Option<&'a Path> {
    (workload.touches_files() && workload.needs_scratch()).then_some(options.dir)
}

/// The space that all ranks need together, if it is free. It asks nothing of the other ranks.
pub fn check_space(workload: &Workload, options: &TrialOptions) -> Result<u64, TrialError> {
    let needs = needed_bytes(workload, options)?;
    needs.iter().try_for_each(|(parent, bytes)| require_space(parent, *bytes))?;
    Ok(needs.into_values().fold(0, u64::saturating_add))
}

/// Whether some file that several ranks use has to be there at the start.
pub fn lays_out_shared_files(workload: &Workload) -> bool {
    let shared: FxHashSet<_> = workload.shared_files.iter().collect();
    (0..).map(FileId).zip(&workload.files).any(|(id, file)| {
        let is_users = || matches!(&file.place, Place::Named { path, .. } if path.exists());
        matches!(file.start, Start::File { .. }) && (shared.contains(&id) || is_users())
    })
}

/// The directory that a named file is in or will be made in, unless the file is there and only read.
fn directory_of(file: &FileSpec) -> Option<PathBuf> {
    let Place::Named { path, is_written, .. } = &file.place else { return None };
    let is_only_read = !is_written && file.start != Start::Directory;
    if fs::metadata(path).is_ok_and(|found| !found.is_dir() && (is_only_read || !found.is_file())) {
        return None;
    }
    Some(path.ancestors().find(|up| up.is_dir()).unwrap_or(Path::new(".")).to_owned())
}

/// Checks this rank's part, and gives the space that all ranks need in each directory.
fn needed_bytes(
    workload: &Workload,
    options: &TrialOptions,
) -> Result<BTreeMap<PathBuf, u64>, TrialError> {
    interrupt::check()?;
    let dir = scratch_parent(workload, options);
    let ranks = u64::from(workload.settings.rank.count);
    let files = || (0..).map(FileId).zip(&workload.files).filter(|_| workload.touches_files());
    for (_, file) in files() {
        if let Place::Named { path, is_written: true, .. } = &file.place
            && fs::metadata(path).is_ok_and(|found| found.file_type().is_block_device())
        {
            return Err(TrialError::Refused(format!(
                "{} is a device, and on another host that name may be another disk; with --mpi, a \
                 device can only be read",
                show_name(path)
            )));
        }
    }
    trial::check(workload, options)?;
    let undeclared_bytes = workload.undeclared_bytes.saturating_mul(ranks);
    let mut needs: BTreeMap<_, _> =
        dir.map(|dir| (dir.to_owned(), undeclared_bytes)).into_iter().collect();
    let shared: FxHashSet<_> = workload.shared_files.iter().collect();
    for (id, file) in files() {
        let (parent, copies) = match &file.place {
            Place::Named { path, .. } if path.is_file() => (directory_of(file), 0),
            Place::Named { .. } => (directory_of(file), ranks),
            Place::Scratch(_) => (dir.map(Path::to_owned), ranks),
        };
        let is_laid_out_once = shared.contains(&id) && matches!(file.start, Start::File { .. });
        let bytes = file.space_bytes().saturating_mul(if is_laid_out_once {
            copies.min(1)
        } else {
            copies
        });
        if let Some(total) = parent.map(|parent| needs.entry(parent).or_default()) {
            *total = total.saturating_add(bytes);
        }
    }
    Ok(needs)
}

fn not_shared(job: &Job, directory: &Path) -> TrialError {
    TrialError::Refused(format!(
        "{} is not shared: what {} made there cannot be seen. Give --dir a directory that every \
         host has mounted",
        show_name(directory),
        job.roster.name(0)
    ))
}
