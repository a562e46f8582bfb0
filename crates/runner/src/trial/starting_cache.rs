//! Puts each file in its starting cache state, and checks that it is.

use super::error::TrialError;
use super::workspace::Workspace;
use iocause_core::units::show_bytes;
use iocause_sys::{interrupt, page_cache};
use iocause_workload::trial::CacheCheck;
use iocause_workload::{CacheState, FileSpec, Phase, Place, Start};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

/// The share of the data that may be in the wrong state, since the kernel is free to move pages.
const TOLERANCE: f64 = 0.02;

/// `None` if no file has data, or the kernel will not say what is cached.
pub fn establish(
    workspace: &Workspace,
    remarks: &mut Vec<String>,
) -> Result<Option<CacheCheck>, TrialError> {
    let workload = workspace.workload;
    let may_hold_data = |file: &&FileSpec| match (&file.place, &file.start) {
        (_, Start::File { .. }) | (Place::Named { .. }, Start::Absent) => workload.touches_files(),
        _ => false,
    };
    let files = || workload.files.iter().filter(may_hold_data);
    for file in files() {
        interrupt::check()?;
        let path = workspace.path(file);
        set_state(&path, workload.cache_state(file)).map_err(TrialError::preparing(&path))?;
    }
    // Only now, because warming a later file may have pushed an earlier one out.
    let mut tally = Tally::default();
    for file in files() {
        let path = workspace.path(file);
        tally.add(&path, workload.cache_state(file)).map_err(TrialError::preparing(&path))?;
    }
    if tally.unseen_bytes > 0 {
        remarks.push(format!(
            "The cache state of {} was not verified: the kernel shows it only to a file's owner.",
            show_bytes(tally.unseen_bytes)
        ));
    }
    let problem = tally.problem();
    let check = CacheCheck { as_asked: problem.is_none(), ..tally.check };
    match problem {
        Some(problem) if workload.settings.cache.is_some() => {
            return Err(TrialError::CacheState(problem));
        }
        Some(problem) => remarks.push(format!("The run began in the wrong state: {problem}.")),
        None => {}
    }
    Ok((check.data_bytes > 0).then_some(check))
}

pub fn evict_before(phase: &Phase, workspace: &Workspace, remarks: &mut Vec<String>) {
    let workload = workspace.workload;
    if workload.settings.cache == Some(CacheState::Warm) || !workload.touches_files() {
        return;
    }
    let files = phase.evicts.iter().filter_map(|id| workload.file(*id));
    let stays = |file: &FileSpec| match open_data(&workspace.path(file)) {
        Ok(Some(file)) => page_cache::evict(&file).map_or(true, |left| left.unwrap_or(0) > 0),
        _ => false,
    };
    let remark = "Some data stayed in the cache between phases, so a later phase was not cold.";
    if files.filter(|file| stays(file)).count() > 0 && !remarks.iter().any(|said| said == remark) {
        remarks.push(remark.to_owned());
    }
}

/// `None` for what is absent, or has no pages to cache.
fn open_data(path: &Path) -> io::Result<Option<File>> {
    let has_pages = std::fs::metadata(path).is_ok_and(|found| {
        found.file_type().is_block_device() || found.is_file() && found.len() > 0
    });
    has_pages.then(|| File::open(path)).transpose()
}

fn set_state(path: &Path, state: &CacheState) -> io::Result<()> {
    let Some(file) = open_data(path)? else { return Ok(()) };
    match state {
        CacheState::Cold => page_cache::evict(&file).map(drop),
        CacheState::Warm => file.sync_data().and(page_cache::warm(&file).map(drop)),
        CacheState::Ranges(ranges) => {
            page_cache::evict(&file)?;
            page_cache::warm_ranges(&file, ranges).map(drop)
        }
        CacheState::Untouched => Ok(()),
    }
}

#[derive(Default)]
struct Tally {
    check: CacheCheck,
    unseen_bytes: u64,
    /// Cached, in files that should be cold.
    lingering_bytes: u64,
    /// Not cached, in files that should be warm.
    missing_bytes: u64,
}

impl Tally {
    fn add(&mut self, path: &Path, state: &CacheState) -> io::Result<()> {
        let Some(file) = open_data(path)? else { return Ok(()) };
        let size_bytes = page_cache::size_bytes(&file)?;
        // Some filesystems cannot be mapped, which asking takes.
        let Ok(Some(cached_bytes)) = page_cache::cached_bytes(&file) else {
            self.unseen_bytes += size_bytes;
            return Ok(());
        };
        self.check.data_bytes += size_bytes;
        self.check.cached_bytes += cached_bytes;
        let wanted_bytes = match state {
            CacheState::Cold => {
                self.lingering_bytes += cached_bytes;
                0
            }
            CacheState::Warm => size_bytes,
            CacheState::Ranges(ranges) => ranges
                .iter()
                .map(|range| range.end.min(size_bytes).saturating_sub(range.start))
                .sum(),
            CacheState::Untouched => 0,
        };
        self.missing_bytes += wanted_bytes.saturating_sub(cached_bytes);
        Ok(())
    }

    fn problem(&self) -> Option<String> {
        let is_much = |bytes| bytes as f64 > self.check.data_bytes as f64 * TOLERANCE;
        if is_much(self.lingering_bytes) {
            return Some(format!(
                "the files cannot be made cold, as {} stayed in memory; they are on a filesystem in \
                 memory, such as tmpfs, or in use by another program, so choose another with --dir",
                show_bytes(self.lingering_bytes)
            ));
        }
        is_much(self.missing_bytes).then(|| {
            format!(
                "the files cannot be made warm, as {} would not stay in memory; use a smaller size",
                show_bytes(self.missing_bytes)
            )
        })
    }
}
