//! The account of waits, as a result shows it.

use crate::profile::{FileProfile, LongWait, Profile, WaitTally};
use iocause_core::event::{Process, StackId};
use iocause_core::evidence::Facts;
use iocause_core::text;
use iocause_core::time_series::TimeSeries;
use iocause_core::wait::WaitReason;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use strum::{EnumCount, IntoEnumIterator};

const MAX_ROWS: usize = 200;
const MAX_STACKS: usize = 200;

/// Times are summed over tasks. It is all empty where the source has no waits.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WaitAccount {
    /// The time asleep on files and storage, which `waits` add up to.
    pub blocked_seconds: Option<f64>,
    /// Longest first.
    pub waits: Vec<WaitRow>,
    /// The longest single waits, longest first.
    pub stalls: Vec<Stall>,
    pub wait_timeline: Vec<WaitPoint>,
    /// Longest first.
    pub wait_stacks: Vec<WaitStack>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WaitRow {
    pub reason: WaitReason,
    /// `None` for waits that have no file.
    pub path: Option<String>,
    pub seconds: f64,
    pub count: u64,
    /// `None` where no wait was seen singly.
    pub longest_seconds: Option<f64>,
    /// Who held a file lock, the longest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holders: Vec<Process>,
    /// Where an `unknown` wait slept, innermost frame first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernel_stack: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stall {
    pub started_unix_seconds: Option<f64>,
    /// From the start of the watch.
    pub start_seconds: f64,
    pub seconds: f64,
    pub reason: WaitReason,
    pub path: Option<String>,
    pub pid: Option<u32>,
    pub process: Option<String>,
}

/// The waits in one slice of time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WaitPoint {
    pub start_seconds: f64,
    pub seconds: f64,
    pub waited_seconds: BTreeMap<WaitReason, f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WaitStack {
    pub reason: WaitReason,
    /// Innermost first. Empty for waits whose stack was not seen.
    pub kernel_stack: Vec<String>,
    pub seconds: f64,
    pub count: u64,
}

pub(super) fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

impl WaitAccount {
    pub(super) fn of(profile: &Profile) -> Self {
        if !profile.evidence().has(Facts::WAITS) {
            return Self::default();
        }
        let all: WaitTally = profile.all_files().map(|file| file.waited(|_| true)).sum();
        Self {
            blocked_seconds: Some(seconds(all.ns)),
            waits: rows(profile),
            stalls: profile.waits().longest.iter().map(|wait| stall(profile, wait)).collect(),
            wait_timeline: WaitPoint::all_of(&profile.waits().over_time),
            wait_stacks: stacks(profile),
        }
    }
}

fn frames(profile: &Profile, stack: Option<StackId>) -> Vec<String> {
    stack.and_then(|id| profile.stack(id)).map(|it| it.kernel_frames.clone()).unwrap_or_default()
}

fn rows(profile: &Profile) -> Vec<WaitRow> {
    let others = profile.other_files();
    let mut lines: Vec<(&FileProfile, WaitReason, WaitTally)> = profile
        .all_files()
        .filter(|file| !file.waits.is_empty())
        .flat_map(|file| {
            WaitReason::iter().map(move |reason| (file, reason, file.waited_for(reason)))
        })
        .filter(|(.., tally)| tally.ns > 0)
        .collect();
    lines.sort_by_key(|(file, reason, tally)| (Reverse(tally.ns), file.info.id, *reason));
    let mut rest = BTreeMap::<WaitReason, WaitTally>::new();
    let mut listed = Vec::new();
    for (file, reason, tally) in lines {
        if file.info.id == others.info.id || (listed.len() >= MAX_ROWS && file.is_single()) {
            *rest.entry(reason).or_default() += tally;
        } else {
            listed.push((file, reason, tally));
        }
    }
    listed.extend(rest.into_iter().map(|(reason, tally)| (others, reason, tally)));
    listed.sort_by_key(|(.., tally)| Reverse(tally.ns));
    let row = |(file, reason, tally): (&FileProfile, WaitReason, WaitTally)| {
        let unknown =
            file.waits.iter().filter(|it| it.reason == reason && reason == WaitReason::Unknown);
        let unknown = unknown.filter(|it| it.stack.is_some()).max_by_key(|it| it.tally.ns);
        let holders =
            file.lock_holders.ranked().into_iter().filter(|_| reason == WaitReason::FileLock);
        WaitRow {
            reason,
            path: file.name(),
            seconds: seconds(tally.ns),
            count: tally.count,
            longest_seconds: (tally.longest_ns > 0).then(|| seconds(tally.longest_ns)),
            holders: holders.cloned().collect(),
            kernel_stack: frames(profile, unknown.and_then(|it| it.stack)),
        }
    };
    listed.into_iter().map(row).collect()
}

fn stall(profile: &Profile, wait: &LongWait) -> Stall {
    let start_unix_ns = profile.host().start_unix_ns;
    Stall {
        started_unix_seconds: start_unix_ns.map(|ns| seconds(ns.saturating_add(wait.start_ns))),
        start_seconds: seconds(wait.start_ns),
        seconds: seconds(wait.ns),
        reason: wait.reason,
        path: wait.path.as_ref().map(text::from_os),
        pid: wait.process.as_ref().map(|process| process.pid),
        process: wait.process.as_ref().map(|process| process.program.clone()),
    }
}

impl WaitPoint {
    /// `series` has nanoseconds, with a column for each reason.
    pub fn all_of(series: &TimeSeries<{ WaitReason::COUNT }>) -> Vec<Self> {
        let point = |(index, sums): (u64, &[u64; _])| WaitPoint {
            start_seconds: index as f64 * seconds(series.slice_ticks()),
            seconds: seconds(series.slice_ticks()),
            waited_seconds: WaitReason::iter()
                .zip(sums)
                .filter(|(_, ns)| **ns > 0)
                .map(|(reason, ns)| (reason, seconds(*ns)))
                .collect(),
        };
        (0..).zip(series.slices()).map(point).collect()
    }
}

/// Stacks that differ only in where inside a function they were are one. Those too many to list are
/// summed up by reason, so that the whole still adds up.
fn stacks(profile: &Profile) -> Vec<WaitStack> {
    let mut by_frames = BTreeMap::<_, WaitTally>::new();
    for ((stack, reason), tally) in &profile.waits().by_stack {
        *by_frames.entry((*reason, frames(profile, *stack))).or_default() += *tally;
    }
    let mut all: Vec<_> = std::mem::take(&mut by_frames).into_iter().collect();
    all.sort_by_key(|(_, tally)| Reverse(tally.ns));
    for (rank, ((reason, frames), tally)) in all.into_iter().enumerate() {
        *by_frames
            .entry((reason, if rank < MAX_STACKS { frames } else { Vec::new() }))
            .or_default() += tally;
    }
    WaitStack::ranked(by_frames)
}

impl WaitStack {
    /// The longest first.
    pub fn ranked(sums: BTreeMap<(WaitReason, Vec<String>), WaitTally>) -> Vec<Self> {
        let stack = |((reason, kernel_stack), tally): (_, WaitTally)| Self {
            reason,
            kernel_stack,
            seconds: seconds(tally.ns),
            count: tally.count,
        };
        let mut stacks: Vec<Self> = sums.into_iter().map(stack).collect();
        stacks.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        stacks
    }
}
