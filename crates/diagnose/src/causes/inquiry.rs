//! What every rule shares: the profile, the account of time, and the shape of a finding.

use super::known_programs;
use crate::Cause;
use crate::finding::{Advice, Basis, Finding, Process};
use crate::profile::{FileProfile, Profile, Tally, TimeUse, WallTime, Work};
use iocause_core::event::StackId;
use iocause_core::evidence::Facts;
use iocause_core::op::FileId;
use iocause_core::text;
use iocause_core::units::{show_count, show_share};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// A share of the time below which curing a cause would not be noticed.
pub const NOTICEABLE_SHARE: f64 = 0.05;
/// Less time than this is noise, whatever its share.
const MIN_COST_NS: f64 = 2e6;
pub const MAX_LISTED_FILES: usize = 100;
const MAX_LISTED_PROCESSES: usize = 8;

pub const UNCHANGED: &str = "unchanged";

pub enum Judgement {
    Found(Box<Finding>),
    /// With the figure that rules the cause out, in a few words.
    RuledOut(String),
    /// With the evidence that is missing.
    Unknown(&'static str),
}

pub struct Inquiry<'a> {
    pub profile: &'a Profile,
    wall: &'a WallTime,
    /// What follows `iocause fix` to repeat this run, if it can be repeated.
    fix_arguments: Option<&'a str>,
    claimed: FxHashSet<(FileId, Work)>,
}

/// The files that show a cause's pattern, costliest first, and the work that the cause would claim.
pub struct Suspects<'a> {
    pub files: Vec<&'a FileProfile>,
    works: &'static [Work],
    /// The time of that work, summed over tasks, that no other finding has claimed.
    pub ns: u64,
}

impl<'a> Inquiry<'a> {
    pub fn new(profile: &'a Profile, wall: &'a WallTime, fix_arguments: Option<&'a str>) -> Self {
        Self { profile, wall, fix_arguments, claimed: FxHashSet::default() }
    }

    pub fn has(&self, facts: Facts) -> bool {
        self.profile.evidence().has(facts)
    }

    /// Whether there is device traffic of this kind, measured or predicted.
    pub fn has_traffic(&self, facts: Facts) -> bool {
        self.has(facts) || self.has(Facts::PREDICTED_TRAFFIC)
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

    pub fn suspects(
        &self,
        works: &'static [Work],
        shows_pattern: impl Fn(&FileProfile) -> bool,
    ) -> Suspects<'a> {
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
        Suspects { files, works, ns }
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

    /// Like [`Self::takes`], but where calls were not timed a pattern of `is_glaring` size is
    /// enough for a prediction.
    pub fn basis_in_time(&self, task_ns: u64, min_share: f64, is_glaring: bool) -> Option<Basis> {
        if self.trusts_times() {
            return self.takes(task_ns, min_share).then_some(Basis::Measured);
        }
        is_glaring.then_some(Basis::Predicted)
    }

    /// Rules a cause out. Where its pattern was there but cheap, the reason says how cheap.
    pub fn acquit(&self, seen: String, suspects: &Suspects<'_>) -> Judgement {
        let share = self.share_of(suspects);
        Judgement::RuledOut(match self.trusts_times() && share >= 0.005 {
            true => format!("{seen}, {} of the time", show_share(share)),
            false => seen,
        })
    }

    fn share_of(&self, suspects: &Suspects<'_>) -> f64 {
        (self.wall.of_file_io(suspects.ns) / self.profile.elapsed_ns().max(1) as f64).min(1.0)
    }

    /// A log's times for quick calls are mostly its tracer's own.
    pub fn trusts_times(&self) -> bool {
        self.has(Facts::CALL_TIMES) && !self.has(Facts::PREDICTED_TRAFFIC)
    }

    /// The basis of a finding that rests on device traffic.
    pub fn basis_in_traffic(&self) -> Basis {
        if self.has(Facts::PREDICTED_TRAFFIC) { Basis::Predicted } else { Basis::Measured }
    }

    /// `The disk read`, or `The disk would read` for a prediction.
    pub fn disk_did(&self, past: &str, infinitive: &str) -> String {
        match self.basis_in_traffic() {
            Basis::Measured => format!("The disk {past}"),
            Basis::Predicted => format!("From a cold start the disk would {infinitive}"),
        }
    }

    /// `, in 3,786 requests`, where requests were counted.
    pub fn in_requests(&self, requests: u64) -> String {
        if !self.has(Facts::DEVICE_REQUESTS) {
            return String::new();
        }
        format!(", in {}", iocause_core::units::show_plural(requests, "request"))
    }

    /// Advice to run the same thing under `iocause fix`.
    pub fn fix_advice(&self) -> Option<Advice> {
        let text = format!("Or change nothing: iocause fix {}", self.fix_arguments?);
        Some(advice(text, UNCHANGED))
    }

    /// Makes the finding, and claims the suspects' time for it.
    pub fn convict(&mut self, suspects: &Suspects<'_>, charge: Charge) -> Judgement {
        for file in &suspects.files {
            self.claimed.extend(suspects.works.iter().map(|work| (file.info.id, *work)));
        }
        let is_timed = self.has(Facts::CALL_TIMES) && charge.basis == Basis::Measured;
        let stack = charge.stack.and_then(|id| self.profile.stack(id));
        let mut processes: Vec<Process> = Vec::new();
        for process in suspects.files.iter().filter_map(|file| file.process.leader()) {
            if processes.len() < MAX_LISTED_PROCESSES && !processes.contains(process) {
                processes.push(Process::clone(process));
            }
        }
        let mut advice = known_programs::advice(charge.cause, self.profile, suspects);
        let general_advice = if advice.is_empty() { charge.advice } else { Vec::new() };
        advice.extend(general_advice.into_iter().chain(charge.fix));
        let listed = suspects.files.iter().take(MAX_LISTED_FILES);
        Judgement::Found(Box::new(Finding {
            cause: charge.cause,
            files: listed.map(|file| text::from_os(&file.info.path)).collect(),
            processes,
            time_share: is_timed.then(|| self.share_of(suspects)),
            basis: charge.basis,
            evidence: charge.evidence,
            kernel_stack: stack.map(|stack| stack.kernel_frames.clone()).unwrap_or_default(),
            call_site: stack.map(|stack| stack.program_frames.clone()).unwrap_or_default(),
            advice,
            proof: None,
        }))
    }
}

/// What a rule has to say about its suspects.
pub struct Charge {
    pub cause: Cause,
    pub basis: Basis,
    pub evidence: Vec<String>,
    /// For a program that has no advice of its own.
    pub advice: Vec<Advice>,
    pub fix: Option<Advice>,
    pub stack: Option<StackId>,
}

impl Charge {
    pub fn new(cause: Cause, basis: Basis, evidence: Vec<String>, advice: Vec<Advice>) -> Self {
        Self { cause, basis, evidence, advice, fix: None, stack: None }
    }
}

impl Suspects<'_> {
    pub fn sum(&self, of: impl Fn(&FileProfile) -> Tally) -> Tally {
        self.files.iter().map(|file| of(file)).sum()
    }

    pub fn work(&self, work: Work) -> Tally {
        self.sum(|file| file.work(work))
    }

    pub fn total(&self, of: impl Fn(&FileProfile) -> u64) -> u64 {
        self.files.iter().map(|file| of(file)).fold(0, u64::saturating_add)
    }

    /// Counts only `share` of the time, where the rest would be spent even after the cure.
    pub fn keep_share(&mut self, share: f64) {
        self.ns = (self.ns as f64 * share) as u64;
    }

    /// `sqlite3 (pid 4711)`: the process that spent most on the costliest file.
    pub fn who(&self) -> String {
        match self.files.first().and_then(|file| file.process.leader()) {
            Some(process) if process.program.is_empty() => format!("Process {}", process.pid),
            Some(process) => format!("{} (pid {})", process.program, process.pid),
            None => "The program".to_owned(),
        }
    }

    /// `the file`, or `32 files`.
    pub fn what(&self) -> String {
        match self.total(|file| file.lives.max(1)) {
            1 => "the file".to_owned(),
            count => format!("{} files", show_count(count)),
        }
    }
}

pub fn advice(text: impl Into<String>, durability: &str) -> Advice {
    Advice { text: text.into(), durability: durability.to_owned() }
}
