//! Finds the pages that the program brought in without being caught at it.
//!
//! A page fault shows no address, but the page table shows which pages of a mapped file are in use.
//! And where the program reads all over a large file, the page cache shows the reads that fell between
//! two looks. Either takes time to go through, so each gets only a share of it.

use super::need::MAX_RANGE_BYTES;
use super::waits::{Directories, OpenFile};
use crate::family::ProcessTree;
use crate::kernel::Reopened;
use iocause_core::range_set::RangeSet;
use iocause_sys::procfs::{IoCounters, ProcDir, Region, Stat, regions};
use iocause_watch::inspect::cpu_time;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

const PAUSE_PER_COST: u32 = 6;
const SHORTEST_MAPPED_PAUSE: Duration = Duration::from_micros(500);
const SHORTEST_CACHED_PAUSE: Duration = Duration::from_millis(5);
/// No more than this is looked at, of a mapping or a file.
const MOST_BYTES: u64 = 16 << 30;
/// One read for two pieces of a mapping that are this close is cheaper than two.
const BRIDGED_GAP_BYTES: u64 = 64 << 10;
const MOST_PROCESSES: usize = 4096;
const MOST_CACHED_FILES: usize = 16;

fn pause_after(started_cpu: Duration, shortest: Duration) -> Option<Instant> {
    Some(Instant::now() + shortest.max((cpu_time() - started_cpu) * PAUSE_PER_COST))
}

#[derive(Default)]
pub struct MappedPages {
    /// The processes that may have had faults since they were last looked at.
    suspects: Vec<u32>,
    major_faults: FxHashMap<u32, u64>,
    directories: Directories,
    next: Option<Instant>,
}

impl MappedPages {
    pub fn suspect(&mut self, pid: u32) {
        if !self.suspects.contains(&pid) {
            self.suspects.push(pid);
        }
    }

    /// Gives all that is in use of the mappings of each process that has waited in a fault.
    pub fn look(&mut self, family: &ProcessTree, sink: &mut dyn FnMut(&Arc<Path>, Range<u64>)) {
        if self.suspects.is_empty() || self.next.is_some_and(|next| Instant::now() < next) {
            return;
        }
        let started = cpu_time();
        if self.major_faults.len() > MOST_PROCESSES {
            self.major_faults.clear();
        }
        for pid in std::mem::take(&mut self.suspects) {
            let Some(process) = family.processes.get(&pid).map(|it| &it.directory) else {
                continue;
            };
            let faults = Stat::of(process).map_or(0, |stat| stat.major_faults);
            if faults > self.major_faults.insert(pid, faults).unwrap_or(0) {
                self.look_at(process, sink);
                // The page that it waits for now is not mapped yet.
                self.suspects.push(pid);
            }
        }
        self.next = pause_after(started, SHORTEST_MAPPED_PAUSE);
    }

    fn look_at(&mut self, process: &ProcDir, sink: &mut dyn FnMut(&Arc<Path>, Range<u64>)) {
        let Ok(page_table) = process.open("pagemap") else { return };
        for region in regions(process) {
            if let Some(path) = self.directories.resolve(&region.path) {
                used_ranges(&page_table, &region).into_iter().for_each(|range| sink(&path, range));
            }
        }
    }
}

/// As offsets in the file.
fn used_ranges(page_table: &File, region: &Region) -> Vec<Range<u64>> {
    const IS_PRESENT: u64 = 1 << 63;
    const PAGES_A_READ: u64 = 8192;
    let page_bytes = rustix::param::page_size() as u64;
    let pages = (region.addresses.end - region.addresses.start).min(MOST_BYTES) / page_bytes;
    let (mut ranges, mut words) = (Vec::<Range<u64>>::new(), Vec::new());
    for first in (0..pages).step_by(PAGES_A_READ as usize) {
        words.resize(PAGES_A_READ.min(pages - first) as usize, [0; 8]);
        let place = (region.addresses.start / page_bytes + first) * size_of::<u64>() as u64;
        if page_table.read_exact_at(words.as_flattened_mut(), place).is_err() {
            break;
        }
        for (_, page) in words
            .iter()
            .zip(first..)
            .filter(|(word, _)| u64::from_ne_bytes(**word) & IS_PRESENT != 0)
        {
            let start = region.offset.saturating_add(page * page_bytes);
            let end = start.saturating_add(page_bytes);
            match ranges.last_mut() {
                Some(last) if start - last.end <= BRIDGED_GAP_BYTES => last.end = end,
                _ => ranges.push(start..end),
            }
        }
    }
    ranges
}

#[derive(Default)]
pub struct CachedPages {
    files: Vec<WatchedFile>,
    next: Option<Instant>,
}

struct WatchedFile {
    path: Arc<Path>,
    open_file: OpenFile,
    cached: Option<RangeSet>,
    /// A process of the program has read from a device since the last look at this file.
    may_have_grown: bool,
}

impl CachedPages {
    /// The program was caught reading this file out of order.
    pub fn suspect(&mut self, path: &Arc<Path>, open_file: OpenFile) {
        if let Some(file) = self.files.iter_mut().find(|it| it.open_file.inode == open_file.inode) {
            (file.open_file, file.may_have_grown) = (open_file, true);
        } else if (MAX_RANGE_BYTES..MOST_BYTES).contains(&open_file.size_bytes) {
            self.files.truncate(MOST_CACHED_FILES - 1);
            let path = path.clone();
            self.files
                .insert(0, WatchedFile { path, open_file, cached: None, may_have_grown: true });
        }
    }

    /// Gives what has come into the cache since the last look, but for long runs. `readers` have
    /// just read from a device.
    pub fn look(
        &mut self,
        family: &ProcessTree,
        readers: &[u32],
        sink: &mut dyn FnMut(&Arc<Path>, Range<u64>),
    ) {
        for file in &mut self.files {
            file.may_have_grown |= readers.contains(&file.open_file.descriptor.pid);
        }
        if !self.files.iter().any(|it| it.may_have_grown)
            || self.next.is_some_and(|next| Instant::now() < next)
        {
            return;
        }
        let started = cpu_time();
        for file in self.files.iter_mut().filter(|it| it.may_have_grown) {
            file.may_have_grown = false;
            let OpenFile { descriptor, inode, .. } = file.open_file;
            let Some(process) = family.processes.get(&descriptor.pid) else { continue };
            let reopened = Reopened::open(&process.directory, descriptor, inode).ok();
            let Some(ranges) = reopened.and_then(|it| it.cached_ranges()) else { continue };
            let read = process.io.as_ref().and_then(IoCounters::read).unwrap_or_default();
            file.compare(ranges, read.device_read_bytes, sink);
        }
        self.next = pause_after(started, SHORTEST_CACHED_PAUSE);
    }
}

impl WatchedFile {
    fn compare(
        &mut self,
        ranges: Vec<Range<u64>>,
        process_read_bytes: u64,
        sink: &mut dyn FnMut(&Arc<Path>, Range<u64>),
    ) {
        // What the first look finds was there before the program, if it is more than the program read.
        let cached_bytes: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        let is_the_programs = self.cached.is_some() || cached_bytes <= process_read_bytes;
        let cached = self.cached.get_or_insert_default();
        for range in ranges {
            for range in cached.gaps(range) {
                cached.insert(range.clone());
                if is_the_programs && range.end - range.start <= MAX_RANGE_BYTES {
                    sink(&self.path, range);
                }
            }
        }
    }
}
