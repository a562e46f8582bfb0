//! The account of a run's time, from which causes claim their parts.

use crate::figures::{Count, Seconds};
use crate::profile::{BlockUse, FileProfile, Profile, Tally, TimeUse, WallTime, Work};
use iocause_core::evidence::Facts;
use iocause_core::op::FileId;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// A share of the time below which curing a cause would not be noticed.
pub(crate) const NOTICEABLE_SHARE: f64 = 0.05;
/// Less time than this is noise, whatever its share.
const MIN_COST_NS: f64 = 2e6;

/// What a finding rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    Measured,
    /// The calls would cause this on a cold file, but no cost was measured.
    Predicted,
}

pub(crate) struct Account<'a> {
    pub profile: &'a Profile,
    wall: &'a WallTime,
    claimed: FxHashSet<(FileId, Work)>,
}

/// A part of the account: some kinds of work, on the files that show a cause's pattern.
pub(crate) struct Cost<'a> {
    /// Costliest first.
    pub files: Vec<&'a FileProfile>,
    works: &'static [Work],
    /// The time of that work, summed over tasks, that no other finding has claimed.
    pub ns: u64,
}

impl<'a> Account<'a> {
    pub fn new(profile: &'a Profile, wall: &'a WallTime) -> Self {
        Self { profile, wall, claimed: FxHashSet::default() }
    }

    pub fn has(&self, facts: Facts) -> bool {
        self.profile.evidence().has(facts)
    }

    /// The program's data: every file but its own code.
    pub fn data_files(&self) -> impl Iterator<Item = &'a FileProfile> + use<'a> {
        self.profile
            .files()
            .chain([self.profile.other_files()])
            .filter(|file| !file.is_loaded_code())
    }

    pub fn total(&self, work: Work) -> Tally {
        self.data_files().map(|file| file.work(work)).sum()
    }

    pub fn cost(
        &self,
        works: &'static [Work],
        shows_pattern: impl Fn(&FileProfile) -> bool,
    ) -> Cost<'a> {
        let unclaimed_ns = |file: &FileProfile| {
            let unclaimed =
                works.iter().filter(|work| !self.claimed.contains(&(file.info.id, **work)));
            unclaimed.map(|work| file.work(*work)).sum::<Tally>().ns
        };
        let mut files: Vec<&FileProfile> =
            self.data_files().filter(|file| shows_pattern(file)).collect();
        let sum_of_others = self.profile.other_files();
        files.sort_by_cached_key(|file| {
            let cost = (unclaimed_ns(file), file.weight());
            (std::ptr::eq(*file, sum_of_others), Reverse(cost), file.info.id)
        });
        let ns = files.iter().map(|file| unclaimed_ns(file)).fold(0, u64::saturating_add);
        Cost { files, works, ns }
    }

    /// Keeps later causes from counting the same time.
    pub fn claim(&mut self, cost: &Cost<'_>) {
        for file in &cost.files {
            self.claimed.extend(cost.works.iter().map(|work| (file.info.id, *work)));
        }
    }

    /// Whether `task_ns` of file I/O is at least `min_share` of the run. The wait for a CPU is left
    /// out of the run, so that a busy machine does not hide a cause.
    pub fn takes(&self, task_ns: u64, min_share: f64) -> bool {
        let own_ns = self.profile.elapsed_ns() as f64 - self.wall.ns(TimeUse::RunQueue);
        let cost_ns = self.wall.of_file_io(task_ns);
        self.has(Facts::CALL_TIMES)
            && task_ns as f64 >= MIN_COST_NS
            && cost_ns >= own_ns * min_share
    }

    /// Like [`Self::takes`], but where calls were not timed a pattern that `is_large` is enough for
    /// a prediction.
    pub fn basis_in_time(&self, task_ns: u64, min_share: f64, is_large: bool) -> Option<Basis> {
        if self.trusts_times() {
            return self.takes(task_ns, min_share).then_some(Basis::Measured);
        }
        is_large.then_some(Basis::Predicted)
    }

    /// The basis of a finding that rests on device traffic.
    pub fn basis_in_traffic(&self) -> Basis {
        if self.has(Facts::PREDICTED_TRAFFIC) { Basis::Predicted } else { Basis::Measured }
    }

    /// Its share of the elapsed time.
    pub fn share_of(&self, cost: &Cost<'_>) -> f64 {
        (self.wall.of_file_io(cost.ns) / self.profile.elapsed_ns().max(1) as f64).min(1.0)
    }

    /// A log's times for quick calls are mostly its tracer's own.
    pub fn trusts_times(&self) -> bool {
        self.has(Facts::CALL_TIMES) && !self.has(Facts::PREDICTED_TRAFFIC)
    }

    /// A time as a figure, where times can be trusted.
    pub fn seconds(&self, ns: u64) -> Option<Seconds> {
        self.trusts_times().then(|| Seconds::from_ns(ns))
    }

    /// A number of device requests as a figure, where they were counted.
    pub fn requests(&self, count: u64) -> Option<Count> {
        self.has(Facts::DEVICE_REQUESTS).then_some(Count(count))
    }
}

impl Cost<'_> {
    pub fn sum(&self, of: impl Fn(&FileProfile) -> Tally) -> Tally {
        self.files.iter().map(|file| of(file)).sum()
    }

    pub fn work(&self, work: Work) -> Tally {
        self.sum(|file| file.work(work))
    }

    pub fn total(&self, of: impl Fn(&FileProfile) -> u64) -> u64 {
        self.files.iter().map(|file| of(file)).fold(0, u64::saturating_add)
    }

    pub fn block_use(&self) -> BlockUse {
        let mut sum = BlockUse::default();
        self.files.iter().for_each(|file| sum += file.block_use());
        sum
    }

    /// Counts only `share` of the time, where the rest would be spent even after the cure.
    pub fn keep_share(&mut self, share: f64) {
        self.ns = (self.ns as f64 * share) as u64;
    }
}
