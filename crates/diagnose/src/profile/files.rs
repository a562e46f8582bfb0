//! The files of a profile. When they are too many, the cheapest are summed up as one.

use super::file::FileProfile;
use iocause_cache::policy::LruMap;
use iocause_core::event::FileInfo;
use iocause_core::file_table::FileTable;
use iocause_core::op::FileId;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

const MAX_FILES: usize = 1 << 14;
const MAX_CHUNKS: usize = 1 << 18;
/// Counting the chunks means a pass over all files, so it is done only this often.
const EVENTS_BETWEEN_CHECKS: u32 = 1 << 13;
/// One event can add this many chunks, so a file this large is thinned without waiting for a check.
const MAX_CHUNKS_OF_ONE_FILE: usize = 1 << 14;

#[derive(Debug)]
pub struct Files {
    active: FxHashMap<FileId, Box<FileProfile>>,
    /// Files that were announced but have no entry now.
    idle: LruMap<FileId, FileInfo>,
    others: FileProfile,
    no_file: FileProfile,
    events_since_check: u32,
}

impl Default for Files {
    fn default() -> Self {
        Self {
            active: FxHashMap::default(),
            idle: LruMap::new(FileTable::REMEMBERED_PATHS),
            others: FileProfile::sum(),
            no_file: FileProfile::none(),
            events_since_check: 0,
        }
    }
}

impl Files {
    pub fn iter(&self) -> impl Iterator<Item = &FileProfile> {
        self.active.values().map(Box::as_ref)
    }

    pub fn others(&self) -> &FileProfile {
        &self.others
    }

    pub fn others_mut(&mut self) -> &mut FileProfile {
        &mut self.others
    }

    pub fn no_file(&self) -> &FileProfile {
        &self.no_file
    }

    pub fn get_or_none(&mut self, id: Option<FileId>) -> &mut FileProfile {
        match id {
            Some(id) => self.get(id),
            None => &mut self.no_file,
        }
    }

    pub fn describe(&mut self, info: &FileInfo) {
        let known = match self.active.get_mut(&info.id) {
            Some(file) => Some(&mut file.info),
            None => self.idle.get(&info.id),
        };
        match known {
            Some(known) => known.learn(info),
            None => self.idle.insert(info.id, info.clone()),
        }
    }

    pub fn get(&mut self, id: FileId) -> &mut FileProfile {
        let file = match self.active.entry(id) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => match self.idle.remove(&id) {
                Some(info) => entry.insert(Box::new(FileProfile::new(info))),
                None => &mut self.others,
            },
        };
        file.thin_above(MAX_CHUNKS_OF_ONE_FILE);
        file
    }

    /// A file is listed under its last name.
    pub fn rename(&mut self, from: FileId, to: FileId) {
        if from == to {
            return;
        }
        if let Some(file) = self.retire(from) {
            self.get(to).take_over(*file);
        }
    }

    fn retire(&mut self, id: FileId) -> Option<Box<FileProfile>> {
        let file = self.active.remove(&id)?;
        self.idle.insert(id, file.info.clone());
        Some(file)
    }

    pub fn keep_bounded(&mut self) {
        if self.active.len() > MAX_FILES {
            self.fold_cheapest_half();
        }
        self.events_since_check += 1;
        if self.events_since_check >= EVENTS_BETWEEN_CHECKS.max(4 * self.active.len() as u32) {
            self.events_since_check = 0;
            if self.iter().map(FileProfile::chunks).sum::<usize>() > MAX_CHUNKS {
                let fair_share = MAX_CHUNKS / 2 / self.active.len();
                self.active.values_mut().for_each(|file| file.thin_above(fair_share));
            }
        }
    }

    fn fold_cheapest_half(&mut self) {
        let mut by_weight: Vec<(u64, FileId)> =
            self.active.iter().map(|(id, file)| (file.weight(), *id)).collect();
        let (cheapest, _, _) = by_weight.select_nth_unstable(MAX_FILES / 2);
        for (_, id) in cheapest {
            if let Some(file) = self.retire(*id) {
                self.others.absorb(&file);
            }
        }
    }
}
