//! The files of all the jobs: what each is called, where it lives, and how it starts.

use super::context::{Context, Placement};
use crate::fio::input::job::Fallocate;
use crate::fio::input::{Job, Remarks};
use iocause_core::op::FileId;
use iocause_core::text::from_os;
use iocause_workload::plan::Found;
use iocause_workload::replay::harmless_name;
use iocause_workload::{CacheState, Contents, FileSpec, Place, Start};
use rustc_hash::FxHashMap;
use std::path::{Component, Path, PathBuf};

/// The paths of one clone's files, as fio would name them. `job_number` counts other ranks' clones too.
pub fn paths(job: &Job, clone: u32, job_number: u32, context: &Context) -> Vec<PathBuf> {
    let files = &job.files;
    let names: Vec<String> = if !files.names.is_empty() {
        files.names.clone()
    } else if let Some(Found::BlockDevice { .. }) = context.host.find(Path::new(&job.section)) {
        vec![job.section.clone()]
    } else {
        let format = files.name_format.replace("$jobnum", &job_number.to_string());
        let name = |file: u32| format.replace("$filenum", &file.to_string());
        let count = files.count.unwrap_or(1);
        (0..count).map(|file| name(file).replace("$jobname", &job.section)).collect()
    };
    // Clones share the files that the job names, and take the directories in turn for the others.
    let turn = if files.names.is_empty() { clone as usize } else { 0 };
    let directory = files.directories.iter().cycle().nth(turn);
    let path = |name: String| directory.map_or(name.clone(), |parent| format!("{parent}/{name}"));
    names.into_iter().map(path).map(PathBuf::from).collect()
}

pub struct Entry {
    pub spec: FileSpec,
    /// What was there before the run.
    pub found: Option<Found>,
    /// The size that the next job finds, once the earlier ones have laid the file out.
    pub size_bytes: u64,
    /// Space to reserve without changing the size, for `fallocate=keep`.
    pub reserved_bytes: u64,
    /// A `filecreate` job makes it, so laying it out would leave that nothing to do.
    pub is_made_by_job: bool,
}

impl Entry {
    pub fn is_device(&self) -> bool {
        matches!(self.found, Some(Found::BlockDevice { .. } | Found::Other))
    }

    /// Makes the file ready for a job that uses it up to `end`.
    pub fn provide(&mut self, job: &Job, end: u64, needs_data: bool) {
        if self.is_device() || end <= self.size_bytes {
            return;
        }
        self.spec.grows_to_bytes = self.spec.grows_to_bytes.max(end);
        let has_data = matches!(self.spec.start, Start::File { contents: Contents::Written, .. });
        let (size_bytes, contents) = match job.files.fallocate {
            _ if needs_data || has_data => (end, Contents::Written),
            _ if job.files.create_on_open => return,
            Fallocate::Native => (end, Contents::Allocated),
            Fallocate::Truncate => (end, Contents::Hole),
            Fallocate::None | Fallocate::KeepSize => {
                if job.files.fallocate == Fallocate::KeepSize {
                    self.reserved_bytes = self.reserved_bytes.max(end);
                }
                if self.spec.start != Start::Absent {
                    return;
                }
                (self.size_bytes, Contents::Hole)
            }
        };
        (self.size_bytes, self.spec.start) = (size_bytes, Start::File { size_bytes, contents });
    }

    pub fn mark_written(&mut self) {
        if let Place::Named { is_written, .. } = &mut self.spec.place {
            *is_written = true;
        }
    }
}

#[derive(Default)]
pub struct Catalog {
    pub entries: Vec<Entry>,
    ids: FxHashMap<PathBuf, FileId>,
    stand_ins: FxHashMap<PathBuf, FileId>,
}

impl Catalog {
    pub fn entry(&mut self, id: FileId) -> &mut Entry {
        &mut self.entries[id.0 as usize]
    }

    /// The first job to use a file decides where it lives and what of it starts in the cache.
    pub fn id(&mut self, path: &Path, job: &Job, context: &Context) -> FileId {
        let bare: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
        let path = if bare.as_os_str().is_empty() { path.to_owned() } else { bare };
        if let Some(id) = self.ids.get(&path) {
            return *id;
        }
        let id = self.add(place(&path, job, context), job, context);
        *self.ids.entry(path).or_insert(id)
    }

    /// A scratch file for one that a log names, since a trace may not choose what is touched.
    pub fn stand_in(&mut self, path: &Path, job: &Job, context: &Context) -> FileId {
        if let Some(id) = self.stand_ins.get(path) {
            return *id;
        }
        let name = Path::new("iolog").join(harmless_name(self.entries.len(), path));
        let id = self.add(Place::Scratch(name), job, context);
        *self.stand_ins.entry(path.to_owned()).or_insert(id)
    }

    fn add(&mut self, place: Place, job: &Job, context: &Context) -> FileId {
        let found = match &place {
            Place::Named { path, .. } => context.host.find(path),
            Place::Scratch(_) => None,
        };
        let cache = match (job.files.invalidate, &place) {
            _ if job.files.pre_read => CacheState::Warm,
            (true, _) => CacheState::Cold,
            (false, Place::Scratch(_)) if !job.files.direct => CacheState::Warm,
            (false, _) => CacheState::Untouched,
        };
        let (size_bytes, start) = match found {
            Some(Found::File { size_bytes }) => {
                (size_bytes, Start::File { size_bytes, contents: Contents::Hole })
            }
            Some(Found::BlockDevice { size_bytes }) => (size_bytes, Start::Absent),
            _ => (0, Start::Absent),
        };
        let spec = FileSpec { place, start, cache, grows_to_bytes: 0 };
        self.entries.push(Entry {
            spec,
            found,
            size_bytes,
            reserved_bytes: 0,
            is_made_by_job: false,
        });
        FileId(self.entries.len() as u32 - 1)
    }
}

fn is_plain_relative(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn place(path: &Path, job: &Job, context: &Context) -> Place {
    let named = |path: PathBuf, keep| Place::Named { path, is_written: false, keep };
    let Placement::Scratch { dir } = context.placement else { return named(path.into(), true) };
    if !is_plain_relative(path) {
        return named(path.into(), false);
    }
    // A name that fio made up means a user's file only where the job needs one to be there.
    let checks_old_data = job.verify.method.is_some() && (job.verify.only || !job.access.writes);
    let is_users = !job.files.names.is_empty()
        || !job.files.directories.is_empty()
        || !job.files.may_create
        || job.access.iolog.is_some()
        || checks_old_data;
    let exists = |path: &PathBuf| is_users && context.host.find(path).is_some();
    let existing = [path.to_owned(), dir.join(path)].into_iter().find(exists);
    // A directory that is there may be the storage that the job is meant to measure.
    let is_in_directory = job.files.directories.iter().map(Path::new).any(|directory| {
        directory.file_name().is_some() && context.host.find(directory) == Some(Found::Directory)
    });
    match existing {
        Some(path) => named(path, false),
        None if is_in_directory => named(path.into(), false),
        None => Place::Scratch(path.into()),
    }
}

/// Refuses a `directory` that is not there, unless it can be made in scratch space.
pub fn check_directories(job: &Job, context: &Context, remarks: &mut Remarks) {
    for directory in job.files.directories.iter().map(Path::new) {
        let is_scratch = context.placement != Placement::AsNamed && is_plain_relative(directory);
        if !is_scratch && context.host.find(directory) != Some(Found::Directory) {
            let name = from_os(directory);
            remarks.refuse(job.origin_of("directory").error(format!("{name} is not a directory")));
        }
    }
}
