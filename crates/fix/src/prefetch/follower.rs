//! Keeps a window of a list fetched, just ahead of where the program is in it.
//!
//! Nothing traces the program, so it shows its place only when it is caught waiting: for a read of
//! ours that is still in flight, or for the entry after the window. Each time that it does, the
//! window moves on and grows, as the kernel's own read-ahead does. A program that goes another way
//! is never caught there, so the window stays, and no more than it is wasted.
//!
//! A program that reads the same file in another order also meets listed ranges, by chance. So a
//! sighting counts only if enough of those just before it were near it in the list: the further it
//! is from the window, the more it takes.

use std::collections::VecDeque;
use std::ops::Range;

const FIRST_WINDOW_BYTES: u64 = 4 << 20;
const LARGEST_WINDOW_BYTES: u64 = 32 << 20;
const REMEMBERED_SIGHTINGS: usize = 6;
const NEAR_ENTRIES: usize = 256;
/// A sighting up to this far past the window needs only one other to agree.
const EDGE_ENTRIES: usize = 16;
const SIGHTINGS_FOR_A_JUMP: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Waiting,
    Fetched,
    /// The program is known to have gone by.
    Passed,
}

pub struct Follower {
    /// The cost of all entries before each, and then of all.
    starts_bytes: Vec<u64>,
    progress: Vec<Progress>,
    window: Range<usize>,
    followed_bytes: u64,
    recent: VecDeque<Option<usize>>,
}

impl Follower {
    pub fn new(costs_bytes: impl Iterator<Item = u64>) -> Self {
        let mut starts_bytes = vec![0];
        costs_bytes.for_each(|cost| starts_bytes.push(starts_bytes[starts_bytes.len() - 1] + cost));
        let progress = vec![Progress::Waiting; starts_bytes.len() - 1];
        Self { starts_bytes, progress, window: 0..0, followed_bytes: 0, recent: VecDeque::new() }
    }

    /// The entries that the program has not yet been seen to reach, and that have been fetched.
    pub fn window(&self) -> Range<usize> {
        self.window.clone()
    }

    pub fn progress(&self) -> &[Progress] {
        &self.progress
    }

    /// The program waited for this entry, or for something unlisted. Says whether the last few
    /// sightings leave no doubt that it follows the list.
    pub fn sight(&mut self, entry: Option<usize>) -> bool {
        if entry.is_some() && self.recent.contains(&entry) {
            return false;
        }
        self.recent.truncate(REMEMBERED_SIGHTINGS - 1);
        self.recent.push_front(entry);
        let Some(entry) = entry else { return false };
        let near = self.recent.iter().flatten().filter(|it| it.abs_diff(entry) <= NEAR_ENTRIES);
        let (agreeing, Range { start, end }) = (near.count(), self.window());
        let is_at_edge = (end..end + EDGE_ENTRIES).contains(&entry);
        let is_certain = agreeing >= SIGHTINGS_FOR_A_JUMP;
        let is_just_past = (end..end + NEAR_ENTRIES).contains(&entry);
        if self.window.contains(&entry)
            || (is_at_edge && agreeing >= 2)
            || (is_just_past && is_certain)
        {
            self.followed_bytes += self.starts_bytes[entry + 1] - self.starts_bytes[start];
            self.progress[start..=entry].fill(Progress::Passed);
            self.window = entry + 1..end.max(entry + 1);
        } else if is_certain && self.progress[entry] == Progress::Waiting {
            self.followed_bytes /= 2;
            self.progress[entry] = Progress::Passed;
            self.window = entry + 1..entry + 1;
        }
        is_certain
    }

    /// Widens the window, to no more than `limit_bytes`, and returns the entries to fetch.
    pub fn extend(&mut self, limit_bytes: u64) -> Vec<usize> {
        let wanted_bytes =
            (2 * self.followed_bytes).clamp(FIRST_WINDOW_BYTES, LARGEST_WINDOW_BYTES);
        let last_byte = self.starts_bytes[self.window.start] + wanted_bytes.min(limit_bytes);
        let mut due = Vec::new();
        while self.starts_bytes.get(self.window.end + 1).is_some_and(|end| *end <= last_byte) {
            if self.progress[self.window.end] == Progress::Waiting {
                self.progress[self.window.end] = Progress::Fetched;
                due.push(self.window.end);
            }
            self.window.end += 1;
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::hash::BuildHasher;

    const ENTRIES: usize = 20_000;
    const COST: u64 = 16 << 10;

    /// Runs a program that is caught at every `every`th wait. Returns its waits, and the fetches.
    fn simulate(
        reads: impl Iterator<Item = Option<usize>>,
        every: usize,
        limit: u64,
    ) -> [usize; 2] {
        let mut follower = Follower::new(std::iter::repeat_n(COST, ENTRIES));
        let (mut is_cached, mut waits, mut fetches) = (vec![false; ENTRIES], 0, 0);
        for read in reads {
            for entry in follower.extend(limit) {
                (is_cached[entry], fetches) = (true, fetches + 1);
            }
            assert!(follower.window().len() as u64 * COST <= limit);
            if read.is_none_or(|entry| !std::mem::replace(&mut is_cached[entry], true)) {
                waits += 1;
                if waits % every == 0 {
                    follower.sight(read);
                }
            }
        }
        [waits, fetches]
    }

    #[test]
    fn a_program_that_follows_the_list_seldom_waits() {
        for (every, limit, most_waits) in
            [(1, u64::MAX, 30), (20, u64::MAX, 1000), (1, 1 << 20, 700)]
        {
            let [waits, _] = simulate((0..ENTRIES).map(Some), every, limit);
            assert!(waits <= most_waits, "{waits} waits, sampled every {every}");
        }
    }

    #[test]
    fn a_program_is_found_again_after_a_detour_or_a_jump() {
        let detour = std::iter::repeat_n(None, 100);
        let reads = (10_000..15_000).map(Some).chain(detour).chain((1000..6000).map(Some));
        let [waits, fetches] = simulate(reads, 1, u64::MAX);
        assert!(waits < 150 && fetches < 15_000, "{waits} waits, {fetches} fetches");
    }

    #[test]
    fn little_is_fetched_for_a_program_that_goes_another_way() {
        let [_, fetches] = simulate(std::iter::repeat_n(None, 5000), 1, u64::MAX);
        assert_eq!(fetches as u64 * COST, FIRST_WINDOW_BYTES);
        // The same file in a random order, where a quarter of the reads are of listed ranges.
        let random =
            |n: u64| (0..3).fold(n, |n, _| rustc_hash::FxBuildHasher.hash_one(n ^ n >> 29));
        let reads =
            (1..8000).map(|n| Some(random(n) as usize % (4 * ENTRIES)).filter(|it| *it < ENTRIES));
        let [_, fetches] = simulate(reads, 1, u64::MAX);
        assert!(fetches < ENTRIES / 10, "{fetches} fetches");
    }
}
