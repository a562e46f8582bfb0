//! What PostMark does to which file, which follows from its settings and its seed alone.

use super::twister::MersenneTwister;
use crate::postmark::input::Config;
use std::sync::Arc;

/// The least space that a file takes on the usual filesystems.
const BLOCK_BYTES: u64 = 4096;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct File {
    /// Counts from 1.
    pub name: u32,
    pub location: u32,
    pub subdirectory: u32,
    /// 0 marks a free slot.
    pub size_bytes: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Create(File),
    Read(File),
    /// The file as it was, and the bytes added.
    Append(File, u32),
    Delete(File),
    /// The transactions begin, or end.
    Lap,
}

/// What a whole run does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub created: u64,
    pub read: u64,
    pub appended: u64,
    pub deleted: u64,
    pub deleted_in_transactions: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
    pub peak_space_bytes: u64,
    /// Fewer than were asked for if the files ran out.
    pub transactions: u32,
}

#[derive(Debug, Clone, Copy)]
enum Stage {
    Creating,
    Accessing,
    Changing,
    Deleting { next_slot: usize },
}

#[derive(Debug, Clone)]
pub struct Sequence {
    config: Arc<Config>,
    twister: MersenneTwister,
    stage: Stage,
    slots: Vec<File>,
    slot_after_last: usize,
    /// No slot before this one is free.
    first_maybe_free: usize,
    space_bytes: u64,
    tally: Tally,
}

impl Sequence {
    pub fn new(config: Arc<Config>) -> Self {
        let mut twister = MersenneTwister::new(config.seed);
        // PostMark draws its filler text first.
        twister.skip(2 * u64::from(config.high_bytes));
        Self {
            twister,
            stage: Stage::Creating,
            slots: vec![File::default(); 2 * config.number as usize],
            slot_after_last: 0,
            first_maybe_free: 0,
            space_bytes: 0,
            tally: Tally::default(),
            config,
        }
    }

    pub fn into_tally(mut self) -> Tally {
        self.by_ref().for_each(drop);
        self.tally
    }

    /// `None` when the table is full.
    fn create(&mut self) -> Option<Action> {
        let is_free = |file: &File| file.size_bytes == 0;
        let slot = if self.slots.get(self.slot_after_last).is_some_and(is_free) {
            self.slot_after_last
        } else {
            let taken =
                self.slots[self.first_maybe_free..].iter().take_while(|file| !is_free(file));
            self.first_maybe_free += taken.count();
            Some(self.first_maybe_free).filter(|slot| *slot < self.slots.len())?
        };
        self.slot_after_last = slot + 1;
        let location = self.draw_location();
        let Config { subdirectories, low_bytes, high_bytes, .. } = *self.config;
        let subdirectory = self.twister.below(if subdirectories > 1 { subdirectories } else { 0 });
        let size_bytes = low_bytes + self.twister.below(high_bytes - low_bytes);
        self.tally.created += 1;
        self.slots[slot] =
            File { name: self.tally.created as u32, location, subdirectory, size_bytes: 0 };
        self.resize(slot, size_bytes);
        Some(Action::Create(self.slots[slot]))
    }

    fn draw_location(&mut self) -> u32 {
        let weights = || self.config.locations.iter().map(|(_, weight)| *weight);
        if self.config.locations.len() < 2 {
            return 0;
        }
        let mut roll = self.twister.below(weights().sum());
        let passed = weights().map_while(|weight| roll.checked_sub(weight).map(|left| roll = left));
        passed.count() as u32
    }

    fn resize(&mut self, slot: usize, size_bytes: u32) {
        let space = |bytes: u32| u64::from(bytes).next_multiple_of(BLOCK_BYTES);
        let old_bytes = std::mem::replace(&mut self.slots[slot].size_bytes, size_bytes);
        self.space_bytes = self.space_bytes - space(old_bytes) + space(size_bytes);
        self.tally.written_bytes += u64::from(size_bytes.saturating_sub(old_bytes));
        self.tally.peak_space_bytes = self.tally.peak_space_bytes.max(self.space_bytes);
    }

    fn pick(&mut self) -> usize {
        loop {
            let slot = self.twister.below(self.slots.len() as u32) as usize;
            if self.slots[slot].size_bytes > 0 {
                return slot;
            }
        }
    }

    fn read_or_append(&mut self) -> Option<Action> {
        let reads = self.config.read_bias? > self.twister.below(10);
        let slot = self.pick();
        let file = self.slots[slot];
        if reads {
            self.tally.read += 1;
            self.tally.read_bytes += u64::from(file.size_bytes);
            return Some(Action::Read(file));
        }
        let room = Some(self.config.high_bytes - file.size_bytes).filter(|room| *room > 0)?;
        let added_bytes = self.twister.below(room) + 1;
        self.resize(slot, file.size_bytes + added_bytes);
        self.tally.appended += 1;
        Some(Action::Append(file, added_bytes))
    }

    fn create_or_delete(&mut self) -> Option<Action> {
        if self.config.create_bias? > self.twister.below(10) {
            return self.create();
        }
        let slot = self.pick();
        self.tally.deleted_in_transactions += 1;
        Some(self.delete(slot))
    }

    fn delete(&mut self, slot: usize) -> Action {
        let file = self.slots[slot];
        self.resize(slot, 0);
        self.first_maybe_free = self.first_maybe_free.min(slot);
        self.tally.deleted += 1;
        Action::Delete(file)
    }
}

impl Iterator for Sequence {
    type Item = Action;

    fn next(&mut self) -> Option<Action> {
        loop {
            let Tally { created, deleted, transactions, .. } = self.tally;
            let (action, stage) = match self.stage {
                Stage::Creating if created < self.config.number.into() => return self.create(),
                Stage::Creating => (Some(Action::Lap), Stage::Accessing),
                Stage::Accessing
                    if transactions == self.config.transactions || created == deleted =>
                {
                    (Some(Action::Lap), Stage::Deleting { next_slot: 0 })
                }
                Stage::Accessing => (self.read_or_append(), Stage::Changing),
                Stage::Changing => {
                    self.tally.transactions += 1;
                    (self.create_or_delete(), Stage::Accessing)
                }
                Stage::Deleting { next_slot } => {
                    let rest = self.slots[next_slot..].iter();
                    let slot = next_slot + rest.clone().position(|file| file.size_bytes > 0)?;
                    (Some(self.delete(slot)), Stage::Deleting { next_slot: slot })
                }
            };
            self.stage = stage;
            if action.is_some() {
                return action;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_give_postmarks_published_counts() {
        let tally = Sequence::new(Arc::default()).into_tally();
        assert_eq!(
            (tally.created, tally.read, tally.appended, tally.deleted),
            (764, 243, 257, 764)
        );
    }
}
