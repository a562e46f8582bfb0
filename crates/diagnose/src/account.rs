//! The account of a run's time, from which causes claim their parts.
//!
//! Each file's time is cut into cells: one for each kind of work and reason to wait, and one for the
//! rest of each kind of work, which ran on a CPU. A cause claims a fraction of some cells, and no
//! fraction is given out twice, so the findings' shares add up to no more than the run.
//!
//! Two causes can both be true of one second: a program that flushes too often may do so on a slow
//! disk. The first to be judged gets that second. If its claim is [`Claim::Shared`], later causes are
//! still judged as if it were theirs, and are reported as overlapping it.

use crate::figures::{Bytes, Count, Seconds};
use crate::profile::{
    BlockUse, FileProfile, FileWait, Profile, Tally, TimeUse, WaitTally, WallTime, Work,
};
use iocause_core::evidence::Facts;
use iocause_core::wait::WaitReason;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use strum::IntoEnumIterator;

/// A single wait this long is felt by a person, however idle the rest of the run was.
pub const STALL_NS: u64 = 500_000_000;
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

/// What a cause's claim on some time means for the causes after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    /// The time is explained, and is no evidence of anything else.
    Exclusive,
    /// The cause makes each request dear, so another that makes needless requests still stands.
    Shared,
}

/// Who claims a cost.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Claimant {
    pub name: &'static str,
    pub claim: Claim,
    pub is_around_program: bool,
}

pub(crate) struct Cell<'a> {
    pub file: &'a FileProfile,
    pub work: Work,
    /// `None` for the time that was not spent asleep.
    pub wait: Option<&'a FileWait>,
    pub ns: f64,
    /// Fractions of `ns`.
    claims: Vec<(Claimant, f64)>,
}

impl Cell<'_> {
    fn unclaimed(&self, counts: impl Fn(&Claimant) -> bool) -> f64 {
        let claimed = self.claims.iter().filter(|(by, _)| counts(by)).map(|(_, fraction)| fraction);
        (1.0 - claimed.sum::<f64>()).max(0.0)
    }

    /// The fraction that nothing around the program has been blamed for.
    pub fn left_by_surroundings(&self) -> f64 {
        self.unclaimed(|by| by.is_around_program)
    }
}

pub(crate) struct Account<'a> {
    pub profile: &'a Profile,
    wall: &'a WallTime,
    /// In the order of the files' ids, with each file's together.
    cells: Vec<Cell<'a>>,
}

/// A part of the account that a cause would claim.
pub(crate) struct Cost<'a> {
    /// Costliest first.
    pub files: Vec<&'a FileProfile>,
    /// Its time, summed over tasks, less what an exclusive claim has explained.
    pub ns: u64,
    /// Its time, whoever has claimed it.
    pub gross_ns: u64,
    /// The waits in it.
    pub waits: WaitTally,
    /// Cells, and the fraction of each.
    parts: Vec<(usize, f64)>,
}

/// What came of claiming a cost.
pub(crate) struct ClaimedTime {
    pub time_share: f64,
    /// The earlier cause that holds most of the cost.
    pub overlaps: Option<&'static str>,
}

fn cells_of(file: &FileProfile) -> impl Iterator<Item = Cell<'_>> {
    Work::iter().filter(|work| file.work(*work).ns > 0).flat_map(move |work| {
        let ns = file.work(work).ns as f64;
        let waited_ns = file.waited(|line| line.work == Some(work)).ns as f64;
        // A sampler's waits are estimates, and can add up to more than their calls.
        let scale = (ns / waited_ns.max(1.0)).min(1.0);
        let cell = move |wait, ns| Cell { file, work, wait, ns, claims: Vec::new() };
        let waits = file.waits.iter().filter(move |line| line.work == Some(work));
        waits
            .map(move |line| cell(Some(line), line.tally.ns as f64 * scale))
            .chain((ns > waited_ns).then(|| cell(None, ns - waited_ns)))
    })
}

impl<'a> Account<'a> {
    pub fn new(profile: &'a Profile, wall: &'a WallTime) -> Self {
        let mut files: Vec<&FileProfile> = profile.all_files().collect();
        files.sort_by_key(|file| file.info.id);
        Self { profile, wall, cells: files.into_iter().flat_map(cells_of).collect() }
    }

    pub fn has(&self, facts: Facts) -> bool {
        self.profile.evidence().has(facts)
    }

    /// The program's data: every file but its own code.
    pub fn data_files(&self) -> impl Iterator<Item = &'a FileProfile> + use<'a> {
        self.profile.all_files().filter(|file| !file.is_loaded_code())
    }

    pub fn total(&self, work: Work) -> Tally {
        self.data_files().map(|file| file.work(work)).sum()
    }

    /// All of these kinds of work, on each data file that shows a pattern.
    pub fn cost(&self, works: &[Work], shows_pattern: impl Fn(&FileProfile) -> bool) -> Cost<'a> {
        self.part_of(works, |file| shows_pattern(file).then_some(1.0))
    }

    /// As [`Self::cost`], where the rest of a file's time would be spent even after the cure.
    pub fn part_of(
        &self,
        works: &[Work],
        fraction_of: impl Fn(&FileProfile) -> Option<f64>,
    ) -> Cost<'a> {
        let chosen =
            self.data_files().filter_map(|file| Some((file.info.id, (file, fraction_of(file)?))));
        let chosen: rustc_hash::FxHashMap<_, _> = chosen.collect();
        let fraction = |_, cell: &Cell<'_>| {
            chosen
                .get(&cell.file.info.id)
                .filter(|_| works.contains(&cell.work))
                .map_or(0.0, |it| it.1)
        };
        self.gather(chosen.values().map(|(file, _)| *file), fraction)
    }

    /// `cost`, with the queue for each file's lock where `cost` is most of what the lock's holders did.
    pub fn with_lock_queue(&self, cost: &Cost<'a>) -> Cost<'a> {
        let is_queue =
            |cell: &Cell<'_>| cell.wait.is_some_and(|wait| wait.reason == WaitReason::InodeLock);
        let parts: rustc_hash::FxHashMap<_, _> = cost.parts.iter().copied().collect();
        let mut surplus_ns = rustc_hash::FxHashMap::default();
        for (index, cell) in self.cells.iter().enumerate().filter(|(_, cell)| !is_queue(cell)) {
            let inside = parts.get(&index).unwrap_or(&0.0);
            *surplus_ns.entry(cell.file.info.id).or_insert(0.0) += cell.ns * (2.0 * inside - 1.0);
        }
        self.gather(cost.files.iter().copied(), |index, cell| {
            let holds_lock = || surplus_ns.get(&cell.file.info.id).is_some_and(|ns| *ns > 0.0);
            if is_queue(cell) && holds_lock() { 1.0 } else { *parts.get(&index).unwrap_or(&0.0) }
        })
    }

    /// Each wait that `is_wanted`, on any file.
    pub fn waits(&self, is_wanted: impl Fn(&FileWait) -> bool) -> Cost<'a> {
        self.cells(|cell| cell.wait.is_some_and(&is_wanted).into())
    }

    /// A fraction of each cell, on any file.
    pub fn cells(&self, fraction_of: impl Fn(&Cell<'a>) -> f64) -> Cost<'a> {
        self.gather([], |_, cell| fraction_of(cell))
    }

    /// `untimed` are listed even if they have no time, as in a log that has none.
    fn gather(
        &self,
        untimed: impl IntoIterator<Item = &'a FileProfile>,
        fraction_of: impl Fn(usize, &Cell<'a>) -> f64,
    ) -> Cost<'a> {
        let mut files: rustc_hash::FxHashMap<_, _> =
            untimed.into_iter().map(|file| (file.info.id, (file, 0.0, 0.0))).collect();
        let (mut parts, mut waits) = (Vec::new(), WaitTally::default());
        for (index, cell) in self.cells.iter().enumerate() {
            let fraction = fraction_of(index, cell).min(1.0);
            if fraction > 0.0 {
                let (_, ns, gross_ns) =
                    files.entry(cell.file.info.id).or_insert((cell.file, 0.0, 0.0));
                *ns += cell.ns * fraction.min(cell.unclaimed(|by| by.claim == Claim::Exclusive));
                *gross_ns += cell.ns * fraction;
                cell.wait.inspect(|line| waits += line.tally);
                parts.push((index, fraction));
            }
        }
        let mut files: Vec<_> =
            files.into_values().map(|(file, ns, gross)| (file, ns as u64, gross as u64)).collect();
        files.sort_by_cached_key(|&(file, ns, gross_ns)| {
            (!file.is_single(), Reverse((ns, gross_ns, file.weight())), file.info.id)
        });
        Cost {
            ns: files.iter().map(|it| it.1).fold(0, u64::saturating_add),
            gross_ns: files.iter().map(|it| it.2).fold(0, u64::saturating_add),
            files: files.into_iter().map(|it| it.0).collect(),
            waits,
            parts,
        }
    }

    /// Gives `claimant` what is left of `cost`, so that later causes cannot count the same time.
    pub fn claim(&mut self, cost: &Cost<'_>, claimant: Claimant) -> ClaimedTime {
        let (mut won_ns, mut held_ns) = (0.0, std::collections::BTreeMap::new());
        for &(index, fraction) in &cost.parts {
            let cell = &mut self.cells[index];
            for (earlier, held) in &cell.claims {
                *held_ns.entry(earlier.name).or_insert(0.0) += cell.ns * held.min(fraction);
            }
            let won = fraction.min(cell.unclaimed(|_| true));
            won_ns += cell.ns * won;
            cell.claims.push((claimant, won));
        }
        let holder = held_ns.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
        ClaimedTime {
            time_share: self.share_of_run(won_ns as u64),
            overlaps: holder.filter(|(_, ns)| *ns > won_ns).map(|(name, _)| name),
        }
    }

    /// Whether a cost is at least `min_share` of the run, or holds a wait that is a stall by itself.
    pub fn is_felt(&self, cost: &Cost<'_>, min_share: f64) -> bool {
        self.takes(cost.ns, min_share) || cost.ns.min(cost.waits.longest_ns) >= STALL_NS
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

    /// The share of the elapsed time that `task_ns` of file I/O stands for.
    pub fn share_of_run(&self, task_ns: u64) -> f64 {
        (self.wall.of_file_io(task_ns) / self.profile.elapsed_ns().max(1) as f64).min(1.0)
    }

    /// How many tasks were in file I/O at once, on average, while any was.
    pub fn concurrency(&self) -> f64 {
        1.0 / self.wall.of_file_io(1).max(1e-6)
    }

    /// A log's times for quick calls are mostly its tracer's own.
    pub fn trusts_times(&self) -> bool {
        self.has(Facts::CALL_TIMES) && !self.has(Facts::PREDICTED_TRAFFIC)
    }

    /// A time as a figure, where times can be trusted.
    pub fn seconds(&self, ns: u64) -> Option<Seconds> {
        self.trusts_times().then(|| Seconds::from_ns(ns))
    }

    /// The bytes that calls asked for as a figure, where those that did not sleep were seen too.
    pub fn asked(&self, bytes: u64) -> Option<Bytes> {
        (!self.has(Facts::SUMS)).then_some(Bytes(bytes))
    }

    /// Stores through a mapping are in no call, and sums lack the writes that did not sleep, so for
    /// those the device knows best.
    pub fn written_bytes(&self, file: &FileProfile) -> u64 {
        match file.writes.count == 0 || self.has(Facts::SUMS) {
            true => file.device_writes.bytes.max(file.writes.bytes),
            false => file.writes.bytes,
        }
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

    /// Their lives: how many files they were.
    pub fn file_count(&self) -> u64 {
        self.total(|file| file.lives.max(file.is_single().into()))
    }

    pub fn block_use(&self) -> BlockUse {
        let mut sum = BlockUse::default();
        self.files.iter().for_each(|file| sum += file.block_use());
        sum
    }

    /// Counts only `share` of the time, where the rest would be spent even after the cure.
    pub fn keep_share(&mut self, share: f64) {
        [self.ns, self.gross_ns] = [self.ns, self.gross_ns].map(|ns| (ns as f64 * share) as u64);
        self.parts.iter_mut().for_each(|(_, fraction)| *fraction *= share);
    }
}
