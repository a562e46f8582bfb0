//! Where a trial's files are. Dropping it removes what the trial made.

use super::error::TrialError;
use super::options::TrialOptions;
use super::overlay::OverlayWriteback;
use super::safety;
use crate::engine::Location;
use iocause_core::event::{FileInfo, FileKind};
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_sys::scratch::Scratch;
use iocause_watch::inspect::files::kind_of_filesystem;
use iocause_workload::{Contents, FileSpec, OpStream, Place, Start, Workload};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

pub struct Workspace<'a> {
    pub workload: &'a Workload,
    pub writeback: OverlayWriteback,
    /// See [`iocause_workload::Quota`].
    pub quota_requests: AtomicU64,
    /// The directory that holds the scratch files.
    scratch: Option<Scratch>,
    /// The folder in it for the files that streams name themselves.
    own_folder: PathBuf,
    /// What stands for each directory that the user named.
    nested_scratch: FxHashMap<FileId, Scratch>,
    /// The user's paths that did not exist before and are not to be kept, parents first.
    made: Vec<PathBuf>,
    kept: Vec<PathBuf>,
    /// The last part of each path that the user named, after any link.
    named_names: FxHashSet<OsString>,
    /// The named files that were links when the run was checked. No later link is followed.
    checked_links: FxHashSet<FileId>,
    _device_claims: Vec<OwnedFd>,
}

impl<'a> Workspace<'a> {
    /// Checks the run, and makes its directories.
    pub fn create(workload: &'a Workload, options: &TrialOptions) -> Result<Self, TrialError> {
        Self::create_in(workload, options, None, PathBuf::new())
    }

    /// As [`Self::create`], but `scratch`, if given, is used in place of a new directory.
    pub fn create_in(
        workload: &'a Workload,
        options: &TrialOptions,
        scratch: Option<Scratch>,
        own_folder: PathBuf,
    ) -> Result<Self, TrialError> {
        let is_link =
            |file: &FileSpec| matches!(&file.place, Place::Named { path, .. } if path.is_symlink());
        let links = (0..).zip(&workload.files).filter(|(_, file)| is_link(file));
        let mut workspace = Self {
            workload,
            writeback: OverlayWriteback::default(),
            quota_requests: AtomicU64::new(0),
            scratch,
            own_folder,
            nested_scratch: FxHashMap::default(),
            made: Vec::new(),
            kept: Vec::new(),
            named_names: FxHashSet::default(),
            checked_links: links.map(|(index, _)| FileId(index)).collect(),
            _device_claims: safety::check(workload, options)?,
        };
        lift_process_limits();
        if !workload.touches_files() {
            return Ok(workspace);
        }
        if workspace.scratch.is_none() && workload.needs_scratch() {
            workspace.scratch = Some(Scratch::create(options.dir, 0)?);
        }
        workspace.make_directories()?;
        let is_flushing_behind = workload.settings.flush_behind_bytes > 0;
        workspace.writeback = OverlayWriteback::new(&workspace.storage_paths(), is_flushing_behind);
        Ok(workspace)
    }

    /// Removes the files, unless another pass can use them as they are.
    pub fn reset(mut self, options: &TrialOptions) -> Result<Self, TrialError> {
        let workload = self.workload;
        let stays_laid_out = |file: &FileSpec| match file.start {
            Start::File { size_bytes, contents: Contents::Written } => {
                file.grows_to_bytes <= size_bytes
            }
            _ => false,
        };
        if workload.undeclared_bytes == 0 && workload.files.iter().all(stays_laid_out) {
            return Ok(self);
        }
        self.made.append(&mut self.kept);
        self.made.sort();
        drop(self);
        Self::create(workload, options)
    }

    /// Whether something that the workload writes is still there afterwards.
    pub fn leaves_data(&self) -> bool {
        let made: FxHashSet<&PathBuf> = self.made.iter().collect();
        self.workload.files.iter().any(|file| match &file.place {
            Place::Named { path, is_written: true, .. } => {
                file.start != Start::Directory && !made.contains(path)
            }
            _ => false,
        })
    }

    fn make_directories(&mut self) -> Result<(), TrialError> {
        let files = &self.workload.files;
        let absent = files.iter().filter(|file| file.start == Start::Absent);
        let absent: FxHashSet<&Path> = absent.map(|file| file.place.path()).collect();
        for (index, file) in files.iter().enumerate() {
            let is_directory = file.start == Start::Directory;
            match &file.place {
                Place::Named { path, .. } if is_directory => {
                    self.nested_scratch.insert(FileId(index as u32), Scratch::create(path, 0)?);
                }
                Place::Named { path, keep, .. } => self.make_parents(path, *keep)?,
                Place::Scratch(path) => {
                    let wanted = path.ancestors().skip(usize::from(!is_directory));
                    let is_made_later =
                        |path: &&Path| path.ancestors().any(|up| absent.contains(up));
                    let mut wanted = wanted.skip_while(is_made_later);
                    if let Some(path) = wanted.next().filter(|path| *path != Path::new("")) {
                        let scratch =
                            self.scratch.as_ref().map(Scratch::pinned_path).unwrap_or_default();
                        fs::create_dir_all(scratch.join(path))
                            .map_err(TrialError::preparing(path))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Makes the missing parents of a file that the user named.
    fn make_parents(&mut self, path: &Path, keep: bool) -> Result<(), TrialError> {
        let resolved = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        self.named_names.extend(resolved.file_name().map(OsString::from));
        let is_missing = |path: &&Path| *path != Path::new("") && path.symlink_metadata().is_err();
        let missing: Vec<&Path> = path.ancestors().take_while(is_missing).collect();
        for place in missing.into_iter().rev() {
            if place != path {
                fs::create_dir(place).map_err(TrialError::preparing(place))?;
            }
            if keep { &mut self.kept } else { &mut self.made }.push(place.to_owned());
        }
        Ok(())
    }

    fn scratch_path(&self) -> &Path {
        self.scratch.as_ref().map_or(Path::new(""), |scratch| scratch.path())
    }

    pub fn path(&self, file: &FileSpec) -> PathBuf {
        match &file.place {
            Place::Scratch(path) => self.scratch_path().join(path),
            Place::Named { path, .. } => path.clone(),
        }
    }

    /// The directories of our own, in which every file is the workload's.
    fn private_directories(&self) -> impl Iterator<Item = &Path> {
        self.scratch.iter().chain(self.nested_scratch.values()).map(|private| private.path())
    }

    /// The part of a tracer's `path` that lies inside a directory of ours. Only the directory's own,
    /// random name is compared, since a tracer may see it under another mount.
    pub fn short_name<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let is_ours =
            |up: &&Path| self.private_directories().any(|ours| ours.file_name() == up.file_name());
        path.strip_prefix(path.ancestors().skip(1).find(is_ours)?).ok()
    }

    /// Whether a file that a tracer saw this process use is one of the workload's.
    pub fn owns(&self, file: &FileInfo) -> bool {
        self.short_name(&file.path).is_some()
            || file.path.file_name().is_some_and(|name| self.named_names.contains(name))
    }

    /// Whether any of the files are on NFS, FUSE or the like, whose traffic no local device shows.
    pub fn is_remote(&self) -> bool {
        let kind = |path| kind_of_filesystem(rustix::fs::statfs(path).ok()?.f_type as u32);
        self.storage_paths().into_iter().any(|path| kind(path) == Some(FileKind::Remote))
    }

    /// One existing path on each filesystem that the workload uses, and each device that it names.
    pub fn storage_paths(&self) -> Vec<&Path> {
        let named = self.workload.files.iter().filter_map(|file| match &file.place {
            Place::Named { path, .. } if self.workload.touches_files() => {
                path.ancestors().chain([Path::new(".")]).find(|path| path.exists())
            }
            _ => None,
        });
        let mut seen = FxHashSet::default();
        let is_first = |path: &&Path| {
            fs::metadata(path).is_ok_and(|found| seen.insert((found.dev(), found.rdev())))
        };
        self.private_directories().chain(named).filter(is_first).collect()
    }

    /// Waits for earlier write-back, which would otherwise land in some trials and not in others.
    pub fn settle(&self) {
        for path in self.storage_paths() {
            // An error here is someone else's; one of ours shows when our files are synced.
            let _ = File::open(path).map(rustix::fs::syncfs);
        }
    }

    /// `room` is for building the name of a file that the workload does not declare.
    pub fn locate<'s>(
        &'s self,
        file: FileId,
        stream: &dyn OpStream,
        room: &'s mut PathBuf,
    ) -> Result<Location<'s>, Errno> {
        let Some(spec) = self.workload.file(file) else {
            let (private, base) = match stream.parent(file) {
                None => (self.scratch.as_ref(), self.own_folder.as_path()),
                Some(parent) => match self.workload.file(parent).map(|spec| &spec.place) {
                    Some(Place::Scratch(path)) => (self.scratch.as_ref(), path.as_path()),
                    _ => (self.nested_scratch.get(&parent), Path::new("")),
                },
            };
            room.clear();
            room.push(base);
            stream.path(file, room);
            return if safety::stays_inside(room) {
                self.within(private, room)
            } else {
                Err(Errno::PERM)
            };
        };
        self.locate_declared(file, spec)
    }

    /// Through our directory's descriptor, since others may be able to swap its name for a link.
    pub fn locate_declared<'s>(
        &'s self,
        file: FileId,
        spec: &'s FileSpec,
    ) -> Result<Location<'s>, Errno> {
        match &spec.place {
            Place::Scratch(path) if path.as_os_str().is_empty() => {
                self.within(self.scratch.as_ref(), Path::new("."))
            }
            Place::Scratch(path) => self.within(self.scratch.as_ref(), path),
            Place::Named { .. } if spec.start == Start::Directory => {
                self.within(self.nested_scratch.get(&file), Path::new("."))
            }
            Place::Named { path, .. } => {
                let refuses_link = !self.checked_links.contains(&file);
                Ok(Location { directory: rustix::fs::CWD, path, refuses_link })
            }
        }
    }

    fn within<'s>(
        &self,
        private: Option<&'s Scratch>,
        path: &'s Path,
    ) -> Result<Location<'s>, Errno> {
        let directory = match private {
            Some(private) => private.handle().as_fd(),
            None if self.workload.touches_files() => return Err(Errno::NOENT),
            None => rustix::fs::CWD,
        };
        Ok(Location { directory, path, refuses_link: false })
    }

    /// Refuses to change a file that the workload said it would only read, or to remove a device.
    /// A write needs no check, since its descriptor was refused.
    pub fn permit(&self, op: Op) -> Result<(), Errno> {
        let changing = OpenFlags::WRITE | OpenFlags::TRUNCATE;
        match op {
            Op::Open { file, flags } if flags.intersects(changing) => {
                self.permit_change(file, false)
            }
            Op::Truncate { file, .. } | Op::Allocate { file, .. } | Op::SetAttributes { file } => {
                self.permit_change(file, false)
            }
            Op::Unlink { file } | Op::RemoveDirectory { file } => self.permit_change(file, true),
            Op::Rename { file, to } => {
                self.permit_change(file, true).and(self.permit_change(to, true))
            }
            _ => Ok(()),
        }
    }

    fn permit_change(&self, file: FileId, removes: bool) -> Result<(), Errno> {
        let Some(Place::Named { path, is_written, .. }) =
            self.workload.file(file).map(|spec| &spec.place)
        else {
            return Ok(());
        };
        let is_special = || fs::metadata(path).is_ok_and(|found| !found.is_file());
        if !is_written || (removes && is_special()) { Err(Errno::PERM) } else { Ok(()) }
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        for path in self.made.iter().rev() {
            // The workload may have removed it, or never made it.
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}

/// Lets a workload keep many files open, and makes a file size limit an error and not a signal.
fn lift_process_limits() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    iocause_sys::interrupt::survive_file_size_limit();
}
