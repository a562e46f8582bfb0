//! Works out which mapped file a task's page faults read, from counters and the page cache.
//!
//! The counters say how much was read outside any call. The mapped file whose cached part grew by
//! about as much is the one. Reads that no data file accounts for are the loading of code.

use super::files::{Files, KnownFile, cached_bytes, status_of, without_deleted_mark};
use iocause_core::EventSink;
use iocause_core::event::{Call, Direction, FileKind, TaskId, Via};
use iocause_sys::procfs::{ProcDir, Stat};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const MAPPED_FILES_LIMIT: usize = 64;
/// A search for the file is repeated only after this many times its own duration.
const SEARCH_REST: u32 = 50;

/// What a task's counters gained in a stretch with page faults.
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
        let leased = leased_inodes(task);
        for region in data.take(MAPPED_FILES_LIMIT) {
            if let Some(file) = files.of_path(task, &region.path, sink)
                && !leased.contains(&file.inode.number)
            {
                self.add(task, file, &region.path, region.is_writable);
            }
        }
    }

    /// The faults as one untimed call on their file, or `None` if no mapped data file grew.
    pub fn blame(&mut self, task: &ProcDir, id: TaskId, faults: Faults) -> Option<Call> {
        let start = Instant::now();
        if self.last_search.as_ref().is_none_or(|(valid_until, _)| *valid_until < start) {
            let grown = self.files.iter_mut().map(|mapped| (mapped.growth_bytes(task), &*mapped));
            let most = grown.max_by_key(|(growth_bytes, _)| *growth_bytes);
            let found = most.filter(|(growth_bytes, _)| *growth_bytes > faults.read_bytes / 2);
            let rest = if found.is_some() { start.elapsed() * SEARCH_REST } else { Duration::ZERO };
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

/// Opening a file that someone has a lease on would break the lease.
fn leased_inodes(task: &ProcDir) -> Vec<u64> {
    let locks = task.read("../../../locks").unwrap_or_default();
    let inode = |line: &str| {
        let device_and_inode = line.split(' ').find(|word| word.matches(':').count() == 2)?;
        device_and_inode.rsplit(':').next()?.parse().ok()
    };
    String::from_utf8_lossy(&locks)
        .lines()
        .filter(|line| line.contains("LEASE"))
        .filter_map(inode)
        .collect()
}

/// A mapping of a file.
struct Region {
    addresses: Range<u64>,
    is_code: bool,
    is_writable: bool,
    path: PathBuf,
}

fn regions(task: &ProcDir) -> Vec<Region> {
    let region = |line: &[u8]| {
        let (fields, path) = line.split_at(memchr::memchr(b'/', line)?);
        let mut fields = std::str::from_utf8(fields).ok()?.split([' ', '-']);
        let mut address = || u64::from_str_radix(fields.next()?, 16).ok();
        let addresses = address()?..address()?;
        let access = line.split(|byte| *byte == b' ').nth(1)?;
        Some(Region {
            addresses,
            is_code: access.contains(&b'x'),
            is_writable: access.contains(&b'w') && access.contains(&b's'),
            path: without_deleted_mark(OsStr::from_bytes(path).into()),
        })
    };
    task.read("maps").unwrap_or_default().split(|byte| *byte == b'\n').filter_map(region).collect()
}

pub fn path_mapped_at(task: &ProcDir, address: u64) -> Option<PathBuf> {
    regions(task).into_iter().find(|region| region.addresses.contains(&address)).map(|it| it.path)
}
