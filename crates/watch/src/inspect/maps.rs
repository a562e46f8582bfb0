//! The files that a task has mapped, by the names that they had.

use super::files::without_deleted_mark;
use iocause_sys::procfs::{self, ProcDir, Region};
use std::path::PathBuf;

pub fn regions(task: &ProcDir) -> Vec<Region> {
    let renamed = |region: Region| Region { path: without_deleted_mark(region.path), ..region };
    procfs::regions(task).into_iter().map(renamed).collect()
}

pub fn path_mapped_at(task: &ProcDir, address: u64) -> Option<PathBuf> {
    regions(task).into_iter().find(|region| region.addresses.contains(&address)).map(|it| it.path)
}
