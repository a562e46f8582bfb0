//! Gives each file its starting size and contents.

use super::site::Site;
use super::{Progress, TrialError};
use crate::interrupt;
use iocause_core::units::MIB;
use iocause_core::workload::{Contents, Start};
use rand::{RngCore, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

const CHUNK_BYTES: u64 = MIB;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub fn lay_out(site: &Site, progress: Option<&dyn Fn(&Progress)>) -> Result<(), TrialError> {
    let files = &site.workload.files;
    let mut writer = Writer {
        noise: Vec::new(),
        progress,
        start: Instant::now(),
        reported: Duration::ZERO,
        written_bytes: 0,
        total_bytes: files.iter().map(|file| file.start.space_bytes()).sum(),
    };
    for file in files {
        if let Start::File { size_bytes, contents } = &file.start {
            let path = site.path(file);
            let outcome = writer.lay_out(&path, *size_bytes, contents);
            interrupt::check()?;
            outcome.map_err(TrialError::preparing(&path))?;
        }
    }
    Ok(())
}

struct Writer<'a> {
    noise: Vec<u8>,
    progress: Option<&'a dyn Fn(&Progress)>,
    start: Instant,
    reported: Duration,
    written_bytes: u64,
    total_bytes: u64,
}

impl Writer<'_> {
    fn lay_out(&mut self, path: &Path, size_bytes: u64, contents: &Contents) -> io::Result<()> {
        let (file, present_bytes) = match fs::metadata(path) {
            Ok(found) if !found.is_file() || found.len() >= size_bytes => return Ok(()),
            Ok(found) => (File::options().write(true).open(path)?, found.len()),
            Err(_) => (File::create_new(path)?, 0),
        };
        match contents {
            Contents::Written => return self.write(&file, present_bytes..size_bytes),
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
        file.set_len(size_bytes)
    }

    fn write(&mut self, file: &File, mut range: Range<u64>) -> io::Result<()> {
        while !range.is_empty() && !interrupt::is_requested() {
            let len = (range.end - range.start).min(CHUNK_BYTES) as usize;
            if self.noise.len() < len {
                self.noise.resize(len, 0);
                Xoshiro256PlusPlus::seed_from_u64(0).fill_bytes(&mut self.noise);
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
            progress(&Progress { activity: "laying out files", elapsed, bytes, share_done });
        }
    }
}
