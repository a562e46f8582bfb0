//! Works out which mapped file a task's page faults read, from counters and the page cache.
//!
//! A fault is no system call, so neither ptrace nor `/proc` names its file. What they do show is
//! that the task read from a device outside any call, and took major faults. Whatever was read is
//! now in the page cache. So we keep the cached size of each data file that the process has mapped,
//! and measure them again after such reads. The file that grew most is taken to be the one, if it
//! grew by more than half of the bytes read. If none did, the reads were of code, and no data file
//! is charged with them.
//!
//! Measuring costs time in proportion to the files' sizes, so an answer is kept for a multiple of
//! what it cost. The faults count as writes only where the mapping is shared and writable and the
//! counters show that nearly every one dirtied its page. Their offsets are unknown, and are marked
//! as guessed.

use super::files::{Files, KnownFile, cached_bytes, status_of};
use super::maps::regions;
use iocause_core::EventSink;
use iocause_core::event::{Call, Direction, FileKind, TaskId, Via};
use iocause_sys::procfs::{ProcDir, Stat, leased_inodes};
use std::path::Path;
use std::time::{Duration, Instant};

const MAPPED_FILES_LIMIT: usize = 64;
/// A search for the file is repeated only after this many times its own duration.
const PAUSE_PER_SEARCH_COST: u32 = 50;

/// What a task's counters gained in an interval with page faults.
#[derive(Debug, Clone, Copy)]
pub struct Faults {
    pub major: u64,
    pub minor: u64,
    pub read_bytes: u64,
    pub dirtied_bytes: u64,
}

#[derive(Debug, Clone)]
struct MappedFile {
    file: KnownFile,
    /// Relative to the task's `/proc` directory.
    link: String,
    is_writable: bool,
    cached_bytes: Option<u64>,
}

/// The data files that a process has mapped. None is kept open, which would delay its deletion.
#[derive(Debug, Default)]
pub struct Mappings {
    files: Vec<MappedFile>,
    last_search: Option<(Instant, Option<MappedFile>)>,
}

impl Mappings {
    pub fn add(&mut self, task: &ProcDir, file: KnownFile, path: &Path, is_writable: bool) {
        if let Some(known) = self.files.iter_mut().find(|known| known.file.inode == file.inode) {
            known.is_writable |= is_writable;
            return;
        }
        let Some(path) = path.to_str().filter(|_| file.kind == FileKind::Data) else { return };
        if self.files.len() == MAPPED_FILES_LIMIT {
            self.files.remove(0);
        }
        let mut mapped =
            MappedFile { file, link: format!("root{path}"), is_writable, cached_bytes: None };
        mapped.growth_bytes(task);
        self.files.push(mapped);
        self.last_search = None;
    }

    pub fn remove(&mut self, file: &KnownFile) {
        self.files.retain(|known| known.file.inode != file.inode);
    }

    /// Adds what the process has mapped now, for mappings whose making was not seen.
    pub fn add_present(&mut self, task: &ProcDir, files: &mut Files, sink: &mut dyn EventSink) {
        let regions = regions(task);
        let is_code = |path: &Path| regions.iter().any(|other| other.is_code && other.path == path);
        let data = regions.iter().filter(|region| !is_code(&region.path));
        // Opening a file that someone has a lease on would break the lease.
        let leased = leased_inodes(&task.read("../../../locks").unwrap_or_default());
        for region in data.take(MAPPED_FILES_LIMIT) {
            if let Some(file) = files.of_path(task, &region.path, sink)
                && !leased.contains(&file.inode.number)
            {
                self.add(task, file, &region.path, region.is_writable);
            }
        }
    }

    /// The faults as one untimed call on their file, or `None` if no mapped data file grew.
    pub fn attribute_faults(&mut self, task: &ProcDir, id: TaskId, faults: Faults) -> Option<Call> {
        let start = Instant::now();
        if self.last_search.as_ref().is_none_or(|(valid_until, _)| *valid_until < start) {
            let grown = self.files.iter_mut().map(|mapped| (mapped.growth_bytes(task), &*mapped));
            let most = grown.max_by_key(|(growth_bytes, _)| *growth_bytes);
            let found = most.filter(|(growth_bytes, _)| *growth_bytes > faults.read_bytes / 2);
            let rest = if found.is_some() {
                start.elapsed() * PAUSE_PER_SEARCH_COST
            } else {
                Duration::ZERO
            };
            let valid_until = start + rest.max(start.elapsed() * 5);
            self.last_search = Some((valid_until, found.map(|(_, mapped)| mapped.clone())));
        }
        let mapped = self.last_search.as_ref()?.1.as_ref()?;
        let page_bytes = rustix::param::page_size() as u64;
        let direction = if mapped.is_writable && faults.are_all_stores(page_bytes) {
            Direction::Write
        } else {
            Direction::Read
        };
        Some(Call {
            via: Via::Fault,
            result: Ok(faults.major * page_bytes),
            count: faults.major.clamp(1, u32::MAX.into()) as u32,
            offset_guessed: true,
            ..Call::new(id, 0, direction.op(mapped.file.id, 0, page_bytes))
        })
    }
}

impl Faults {
    pub fn between(before: Stat, after: Stat, read_bytes: u64, dirtied_bytes: u64) -> Self {
        let major = after.major_faults.saturating_sub(before.major_faults);
        let minor = after.minor_faults.saturating_sub(before.minor_faults);
        Self { major, minor, read_bytes, dirtied_bytes }
    }

    /// A page that is read and then changed takes a second, minor fault. With read-ahead, so do
    /// pages that are only stored to, and the two cannot be told apart.
    fn are_all_stores(self, page_bytes: u64) -> bool {
        self.minor < self.major / 2 && self.dirtied_bytes >= self.major * page_bytes * 3 / 4
    }
}

impl MappedFile {
    fn growth_bytes(&mut self, task: &ProcDir) -> u64 {
        // The name may have gone to another file since.
        let status = status_of(task, &self.link);
        let is_same = status.is_some_and(|status| status.stx_ino == self.file.inode.number);
        let now = is_same.then(|| cached_bytes(task, &self.link)).flatten();
        let before = std::mem::replace(&mut self.cached_bytes, now);
        now.zip(before).map_or(0, |(now, before)| now.saturating_sub(before))
    }
}
