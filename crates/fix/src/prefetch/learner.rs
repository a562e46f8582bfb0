//! `--learn`: fetches ahead by the saved list, and makes the next list from what was still waited for.
//!
//! The first run is no special case. Its list is empty, so everything that it waits for is new.

use super::accesses::Accesses;
use super::fetcher::{Fetch, Outcome};
use super::follower::{Follower, Progress};
use super::handle::Handle;
use super::list::{Entry, ListedFile, PrefetchList};
use super::memory::MemoryBudget;
use super::need::{MAX_RANGE_BYTES, Need, Sighting, Stamp};
use super::pool::{Outcomes, Pool};
use super::residency::{CachedPages, MappedPages};
use super::waits::OpenFile;
use crate::family::ProcessTree;
use crate::kernel::Obstacle;
use crate::result::ListUse;
use iocause_core::range_set::RangeSet;
use rustc_hash::FxHashMap;
use rustix::fs::FileType;
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// An entry counts as at least this much of the window: it takes a request, and an inode's memory.
const LEAST_COST_BYTES: u64 = 16 << 10;
/// Reading all of a file this small takes hardly longer than reading a part.
const SMALL_FILE_BYTES: u64 = 128 << 10;
/// A file that was updated in place is fetched again after this many sure signs that the list fits it.
const SIGHTINGS_TO_TRUST: u32 = 8;
const NEW_SIGHTINGS_OF_A_SCATTERED_FILE: u32 = 3;
/// Saving takes time, so it is not done for less than one change in this many entries.
const ENTRIES_PER_CHANGE: usize = 16;
/// A program that left the list early has gone another way if it waited for this much else: at
/// least so many things, and one for every so many entries that it left.
const LEAST_NEW_OF_ANOTHER_WAY: usize = 16;
const LEFT_PER_NEW_OF_ANOTHER_WAY: usize = 8;

pub struct Learner {
    /// The saved entries. The files that this run meets are added to the saved ones.
    list: PrefetchList,
    saved_files: usize,
    /// Made at the first sighting, so that a warm run does not pay for it.
    index: Option<Index>,
    follower: Follower,
    memory: MemoryBudget,
    mapped: MappedPages,
    cached: CachedPages,
    accesses: Accesses,
    /// What this run waited for, each with the entry that the program had come to.
    sighted: Vec<(usize, Entry)>,
    new_entries: usize,
    has_begun: bool,
}

#[derive(Default)]
struct Index {
    by_path: FxHashMap<OsString, u32>,
    files: Vec<FileState>,
}

#[derive(Default)]
struct FileState {
    /// Its entries in the list: those for its inode and its listing, and those for data by offset.
    metadata: [Option<usize>; 2],
    data: Vec<(Range<u64>, usize)>,
    sighted: Covered,
    new_sightings: u32,
    sure_sightings: u32,
    is_trusted: bool,
    /// Whether it has changed so that its entries are void. Looked up when the program first waits.
    is_outdated: Option<bool>,
}

/// The needs of one file that have come up so far.
#[derive(Default)]
struct Covered {
    metadata: [bool; 2],
    data: RangeSet,
}

impl Covered {
    /// Returns the parts that had not come up, each small enough for an entry.
    fn add(&mut self, need: &Need) -> Vec<Need> {
        let Need::Data(range) = need else {
            let was_covered = std::mem::replace(&mut self.metadata[metadata_slot(need)], true);
            return if was_covered { Vec::new() } else { vec![need.clone()] };
        };
        let pieces = |gap: Range<u64>| {
            let starts = gap.clone().step_by(MAX_RANGE_BYTES as usize);
            starts.map(move |start| Need::Data(start..gap.end.min(start + MAX_RANGE_BYTES)))
        };
        let range = range.start..range.end.min(i64::MAX as u64);
        let new = self.data.gaps(range.clone()).into_iter().flat_map(pieces).collect();
        self.data.insert(range);
        new
    }
}

fn metadata_slot(need: &Need) -> usize {
    usize::from(*need == Need::Listing)
}

impl FileState {
    /// The latest entry that covers some of `need`, and whether entries cover most of it.
    fn find(&self, need: &Need) -> (Option<usize>, bool) {
        let Need::Data(wanted) = need else {
            let entry = self.metadata[metadata_slot(need)];
            return (entry, entry.is_some());
        };
        let first = self.data.partition_point(|(range, _)| range.end <= wanted.start);
        let overlapping =
            self.data[first..].iter().take_while(|(range, _)| range.start < wanted.end);
        let overlap = |range: &Range<u64>| {
            range.end.min(wanted.end).saturating_sub(range.start.max(wanted.start))
        };
        let covered_bytes: u64 = overlapping.clone().map(|(range, _)| overlap(range)).sum();
        (overlapping.map(|(_, entry)| *entry).max(), 2 * covered_bytes > wanted.end - wanted.start)
    }
}

impl Index {
    fn of(list: &PrefetchList) -> Self {
        let paths = list.files.iter().map(|file| file.path.as_os_str().to_owned());
        let mut files: Vec<FileState> = list.files.iter().map(|_| FileState::default()).collect();
        for (place, Entry { file, need }) in list.entries.iter().enumerate() {
            let file = &mut files[*file as usize];
            match need {
                Need::Data(range) => file.data.push((range.clone(), place)),
                _ => file.metadata[metadata_slot(need)] = Some(place),
            }
        }
        files.iter_mut().for_each(|file| file.data.sort_unstable_by_key(|(range, _)| range.start));
        Self { by_path: paths.zip(0..).collect(), files }
    }
}

/// How a need came to light.
#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    /// The program needed it, and has been reading from the device.
    Missed,
    /// The program needed it while we were reading it.
    InFlight,
    /// It came into the cache or was read, perhaps not by the program.
    Cached,
}

impl Learner {
    pub fn new(list: PrefetchList, memory: MemoryBudget) -> Self {
        let cost = |entry: &Entry| match &entry.need {
            Need::Data(range) => LEAST_COST_BYTES.max(range.end - range.start),
            _ => LEAST_COST_BYTES,
        };
        Self {
            follower: Follower::new(list.entries.iter().map(cost)),
            saved_files: list.files.len(),
            list,
            index: None,
            memory,
            mapped: MappedPages::default(),
            cached: CachedPages::default(),
            accesses: Accesses::default(),
            sighted: Vec::new(),
            new_entries: 0,
            has_begun: false,
        }
    }

    /// Says whether the program had not waited for this before.
    pub fn sight(&mut self, sighting: Sighting, open_file: Option<OpenFile>, pool: &Pool) -> bool {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.fetch_ahead(pool);
        }
        let need = match open_file {
            Some(file) if file.size_bytes <= SMALL_FILE_BYTES => Need::Data(0..file.size_bytes),
            _ => sighting.need,
        };
        let evidence = if sighting.has_read { Evidence::Missed } else { Evidence::InFlight };
        let Some(file) = self.note(&sighting.path, &need, evidence, pool) else { return false };
        match open_file.zip(Some(file.new_sightings)) {
            Some((_, 1)) => self.accesses.suspect(&sighting.path),
            Some((open_file, NEW_SIGHTINGS_OF_A_SCATTERED_FILE..)) => {
                self.cached.suspect(&sighting.path, open_file)
            }
            _ => {}
        }
        true
    }

    /// Ends a look, in which `readers` were found to have read from a device. Says whether it
    /// found pages that had not come up before.
    pub fn tend(&mut self, family: &ProcessTree, readers: &[u32], pool: &Pool) -> bool {
        // A warm program needs nothing, and nothing is even looked up for it.
        self.has_begun |= !readers.is_empty();
        if !self.has_begun {
            return false;
        }
        self.fetch_ahead(pool);
        readers.iter().for_each(|pid| self.mapped.suspect(*pid));
        let mut found = Vec::new();
        self.mapped
            .look(family, &mut |path, range| found.push((path.clone(), range, Evidence::Missed)));
        self.cached.look(family, readers, &mut |path, range| {
            found.push((path.clone(), range, Evidence::Cached))
        });
        let mut is_news = false;
        for (path, range, evidence) in found {
            is_news |= self.note(&path, &Need::Data(range), evidence, pool).is_some();
        }
        self.note_accesses(false, pool);
        self.fetch_ahead(pool);
        is_news
    }

    fn note_accesses(&mut self, is_last: bool, pool: &Pool) {
        for path in self.accesses.look(is_last) {
            let known = self
                .index
                .as_ref()
                .and_then(|it| Some(&it.files[*it.by_path.get(path.as_os_str())? as usize]));
            if known.is_none_or(|it| it.data.is_empty() && it.sighted.data.is_empty())
                && let Some(Stamp { size_bytes, .. }) = stamp_of(&path)
            {
                let end =
                    if size_bytes <= SMALL_FILE_BYTES { size_bytes } else { LEAST_COST_BYTES };
                self.note(&path, &Need::Data(0..end), Evidence::Cached, pool);
            }
        }
    }

    /// Returns the state of the file, if the need is one that had not come up in this run.
    fn note(
        &mut self,
        path: &Arc<Path>,
        need: &Need,
        evidence: Evidence,
        pool: &Pool,
    ) -> Option<&FileState> {
        let index = self.index.get_or_insert_with(|| Index::of(&self.list));
        let file = match index.by_path.get(path.as_os_str()) {
            Some(file) => *file,
            None if evidence == Evidence::InFlight
                || index.files.len() >= 2 * PrefetchList::MAX_ENTRIES =>
            {
                return None;
            }
            None => {
                let file = self
                    .list
                    .add_file(ListedFile { path: path.clone(), stamp: Stamp::default() })?;
                index.by_path.insert(path.as_os_str().to_owned(), file);
                index.files.push(FileState::default());
                file
            }
        };
        let state = &mut index.files[file as usize];
        if (evidence == Evidence::InFlight && !state.find(need).1)
            || self.sighted.len() >= PrefetchList::MAX_ENTRIES
        {
            return None;
        }
        let (parts, before) = (state.sighted.add(need), self.follower.window());
        let (is_news, was_doubted) = (!parts.is_empty(), state.sure_sightings < SIGHTINGS_TO_TRUST);
        for need in parts {
            let (entry, is_listed) = state.find(&need);
            if evidence != Evidence::Cached {
                state.sure_sightings += u32::from(self.follower.sight(entry));
                let is_outdated = || is_outdated(&self.list.files[file as usize]);
                let is_new = !is_listed || *state.is_outdated.get_or_insert_with(is_outdated);
                state.new_sightings += u32::from(is_new);
            }
            self.new_entries += usize::from(!is_listed);
            if evidence != Evidence::Cached || !is_listed {
                self.sighted.push((self.follower.window().start, Entry { file, need }));
            }
        }
        if !(before.start..=before.end).contains(&self.follower.window().start) {
            pool.clear();
        }
        if was_doubted && state.sure_sightings >= SIGHTINGS_TO_TRUST {
            self.reconsider(file, pool);
        }
        self.index.as_ref().filter(|_| is_news).map(|index| &index.files[file as usize])
    }

    fn reconsider(&mut self, file: u32, pool: &Pool) {
        let ListedFile { path, stamp } = &self.list.files[file as usize];
        if let Some(index) = &mut self.index
            && stamp_of(path).is_some_and(|now| stamp.is_updated_in_place(now))
        {
            index.files[file as usize].is_trusted = true;
            let skipped =
                self.follower.window().filter(|entry| self.list.entries[*entry].file == file);
            pool.add(skipped.map(|entry| self.fetch(entry)).collect());
        }
    }

    fn fetch_ahead(&mut self, pool: &Pool) {
        if self.follower.window().end < self.list.entries.len() {
            let due = self.follower.extend(self.memory.ahead_bytes());
            pool.add(due.into_iter().map(|entry| self.fetch(entry)).collect());
        }
    }

    fn fetch(&self, entry: usize) -> Fetch {
        let Entry { file, need } = &self.list.entries[entry];
        let ListedFile { path, stamp } = &self.list.files[*file as usize];
        let is_trusted = self.index.as_ref().is_some_and(|it| it.files[*file as usize].is_trusted);
        let stamp = (matches!(need, Need::Data(_)) && !is_trusted).then_some(*stamp);
        Fetch { path: path.clone(), need: need.clone(), stamp }
    }

    /// Returns the next list, if it differs enough to be worth saving.
    pub fn finish(mut self, outcomes: &Outcomes, pool: &Pool) -> (ListUse, Option<PrefetchList>) {
        self.note_accesses(true, pool);
        let progress = self.follower.progress();
        let left = progress.iter().filter(|it| **it == Progress::Waiting).count();
        let least_new = LEAST_NEW_OF_ANOTHER_WAY.max(left / LEFT_PER_NEW_OF_ANOTHER_WAY);
        let went_another_way = left > 0 && self.new_entries >= least_new;
        let states = self.index.as_ref().map_or(&[][..], |index| &index.files);
        let is_trusted = |file: usize| states.get(file).is_some_and(|it| it.is_trusted);
        let is_changed = |it: &Outcome| it.obstacle == Some(Obstacle::Changed);
        let has_changes = outcomes.by_path.values().any(is_changed);
        let is_stale = |file: usize| {
            has_changes
                && !is_trusted(file)
                && outcomes
                    .by_path
                    .get(self.list.files[file].path.as_os_str())
                    .is_some_and(is_changed)
        };
        let came_up = |entry: &Entry| match (&entry.need, states.get(entry.file as usize)) {
            (Need::Data(range), Some(state)) => state.sighted.data.gaps(range.clone()).is_empty(),
            _ => false,
        };
        let is_kept = |(entry, progress): (&Entry, &Progress)| {
            (!is_stale(entry.file as usize) || came_up(entry))
                && (!went_another_way || *progress == Progress::Passed)
        };
        let kept: Vec<bool> = self.list.entries.iter().zip(progress).map(is_kept).collect();
        let dropped = kept.iter().filter(|is_kept| !**is_kept).count();
        let changes = self.new_entries + dropped;
        let is_worth_saving = (changes > 0 && changes * ENTRIES_PER_CHANGE >= kept.len())
            || has_changes
            || (0..self.saved_files).any(is_trusted);
        let next = is_worth_saving.then(|| self.merge(&kept));
        let usage = ListUse {
            path: String::new(),
            entries: kept.len() as u64,
            reached_entries: (kept.len() - left) as u64,
            went_another_way,
            saved_entries: next.as_ref().map(|next| next.entries.len() as u64),
        };
        (usage, next)
    }

    /// Puts each sighting before the entry that the program had come to, and leaves out repeats.
    fn merge(&self, kept: &[bool]) -> PrefetchList {
        let sighted = self.sighted.iter().map(|(place, entry)| (*place, entry));
        let saved = self.list.entries.iter().enumerate().filter(|(place, _)| kept[*place]);
        let mut all: Vec<(usize, &Entry)> = sighted.chain(saved).collect();
        all.sort_by_key(|(place, _)| *place);
        let mut next = PrefetchList::default();
        let mut files: FxHashMap<u32, Option<(u32, Covered)>> = FxHashMap::default();
        for (_, entry) in all {
            if !next.has_room() {
                break;
            }
            let add =
                || Some((next.add_file(self.restamped(entry.file as usize)?)?, Covered::default()));
            let Some((file, covered)) = files.entry(entry.file).or_insert_with(add) else {
                continue;
            };
            for need in covered.add(&entry.need) {
                if next.has_room() {
                    next.entries.push(Entry { file: *file, need });
                }
            }
        }
        next
    }

    /// A file that this run waited for is taken as it is now. `None` if that is gone.
    fn restamped(&self, file: usize) -> Option<ListedFile> {
        let listed = self.list.files[file].clone();
        match self.index.as_ref().is_some_and(|it| !it.files[file].sighted.data.is_empty()) {
            true => Some(ListedFile { stamp: stamp_of(&listed.path)?, ..listed }),
            false => Some(listed),
        }
    }
}

fn is_outdated(ListedFile { path, stamp }: &ListedFile) -> bool {
    stamp_of(path).is_some_and(|now| !stamp.is_unchanged(now) && !stamp.is_updated_in_place(now))
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    let file = Handle::locate(path).ok().filter(|it| it.kind() == FileType::RegularFile)?;
    Some(Stamp::of(&file.status))
}
