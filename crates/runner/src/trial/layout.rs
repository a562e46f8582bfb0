//! Gives each file its starting size and contents.

use super::error::TrialError;
use super::options::{Progress, TrialOptions};
use super::workspace::Workspace;
use crate::engine::{Location, open};
use iocause_core::op::{FileId, OpenFlags};
use iocause_core::units::MIB;
use iocause_sys::interrupt;
use iocause_workload::{CacheState, Contents, Start, Workload};
use rand::{RngCore, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rustix::fs::{AtFlags, FallocateFlags, FileType, fallocate, statat};
use rustix::io::Errno;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

const CHUNK_BYTES: u64 = MIB;
const SECTOR_BYTES: usize = 512;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Checks the run, and puts each file in its starting state, all but the cache.
pub fn prepare<'a>(
    workload: &'a Workload,
    options: &TrialOptions,
) -> Result<Workspace<'a>, TrialError> {
    let workspace = Workspace::create(workload, options)?;
    if workload.touches_files() {
        lay_out(&workspace, options.progress)?;
    }
    Ok(workspace)
}

/// The files in their starting state again. Where it can, it spares laying them out twice.
pub fn renew<'a>(
    workspace: Workspace<'a>,
    options: &TrialOptions,
) -> Result<Workspace<'a>, TrialError> {
    let workspace = workspace.reset(options)?;
    lay_out(&workspace, options.progress)?;
    Ok(workspace)
}

pub fn lay_out(
    workspace: &Workspace,
    progress: Option<&dyn Fn(&Progress)>,
) -> Result<(), TrialError> {
    let files = &workspace.workload.files;
    let mut writer = Writer {
        noise: Vec::new(),
        random: Xoshiro256PlusPlus::seed_from_u64(RandomState::new().hash_one(0)),
        progress,
        start: Instant::now(),
        reported: Duration::ZERO,
        written_bytes: 0,
        total_bytes: files.iter().map(|file| file.start.space_bytes()).sum(),
    };
    for (index, file) in (0..).zip(files) {
        if let Start::File { size_bytes, contents } = &file.start {
            let path = workspace.path(file);
            // Making a file cold or warm flushes it. Any other must not be dirty on the clock either.
            let flushes = *workspace.workload.cache_state(file) == CacheState::Untouched;
            let location = workspace.locate_declared(FileId(index), file).map_err(io::Error::from);
            let outcome = location
                .and_then(|at| writer.lay_out(at, *size_bytes, contents))
                .and_then(|changed| changed.filter(|_| flushes).map_or(Ok(()), |it| it.sync_all()));
            interrupt::check()?;
            outcome.map_err(TrialError::preparing(&path))?;
        }
    }
    Ok(())
}

struct Writer<'a> {
    noise: Vec<u8>,
    /// Seeded afresh, so that no two runs lay out the same data either.
    random: Xoshiro256PlusPlus,
    progress: Option<&'a dyn Fn(&Progress)>,
    start: Instant,
    reported: Duration,
    written_bytes: u64,
    total_bytes: u64,
}

impl Writer<'_> {
    /// Returns the file, unless it was long enough already.
    fn lay_out(
        &mut self,
        at: Location,
        size_bytes: u64,
        contents: &Contents,
    ) -> io::Result<Option<File>> {
        let (file, present_bytes) = match statat(at.directory, at.path, AtFlags::empty()) {
            Ok(found) if !FileType::from_raw_mode(found.st_mode).is_file() => return Ok(None),
            Ok(found) if found.st_size as u64 >= size_bytes => return Ok(None),
            Ok(found) => (open(at, OpenFlags::WRITE)?, found.st_size as u64),
            Err(_) => (open(at, OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUSIVE)?, 0),
        };
        let file = File::from(file);
        match contents {
            Contents::Written => self.write(&file, present_bytes..size_bytes)?,
            Contents::Extents(extents) => {
                for Range { start, end } in extents {
                    self.write(&file, present_bytes.max(*start)..size_bytes.min(*end))?;
                }
            }
            Contents::Allocated if size_bytes > 0 => {
                match fallocate(&file, FallocateFlags::empty(), 0, size_bytes) {
                    Ok(()) | Err(Errno::OPNOTSUPP) => {}
                    Err(errno) => return Err(errno.into()),
                }
            }
            Contents::Allocated | Contents::Hole => {}
        }
        // Holes in place of data that was never written would pass for a finished file.
        if !interrupt::is_requested() {
            file.set_len(size_bytes)?;
        }
        Ok(Some(file))
    }

    fn write(&mut self, file: &File, mut range: Range<u64>) -> io::Result<()> {
        while !range.is_empty() && !interrupt::is_requested() {
            let len = (range.end - range.start).min(CHUNK_BYTES) as usize;
            if self.noise.len() < len {
                self.noise.resize(len, 0);
                self.random.fill_bytes(&mut self.noise);
            }
            // Storage that deduplicates would keep a repeated block once, and read it from its cache.
            for sector in self.noise[..len].as_chunks_mut::<SECTOR_BYTES>().0 {
                sector[..8].copy_from_slice(&self.random.next_u64().to_le_bytes());
            }
            file.write_all_at(&self.noise[..len], range.start)?;
            range.start += len as u64;
            self.written_bytes += len as u64;
            self.report();
        }
        Ok(())
    }

    fn report(&mut self) {
        let elapsed = self.start.elapsed();
        if let Some(progress) =
            self.progress.filter(|_| elapsed >= self.reported + PROGRESS_INTERVAL)
        {
            self.reported = elapsed;
            let share_done = Some(self.written_bytes as f64 / self.total_bytes as f64);
            let bytes = self.written_bytes;
            progress(&Progress {
                activity: "laying out files",
                elapsed,
                bytes,
                share_done,
                speed: None,
                milestone: None,
            });
        }
    }
}
