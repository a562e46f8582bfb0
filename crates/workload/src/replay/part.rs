//! Chooses the part of a long stream that a proof replays.
//!
//! The part is unbroken, since order is what most causes are about, and it is the one in which the
//! suspect files have the share of the work that they have in the whole.

use super::Selection;
use super::collector::is_replayed;
use iocause_cache::policy::LruMap;
use iocause_core::event::{Call, Event, EventSink, FileInfo};
use iocause_core::file_table::FileTable;
use iocause_core::op::{FileId, Op};
use iocause_core::text::from_os;
use iocause_core::units::GIB;
use rustc_hash::FxHashSet;

/// How many slices make up a part.
const SLICES: usize = 8;
/// A stream up to this many times the size of a part is replayed whole.
const WHOLE_PARTS: u64 = 4;
/// However small the budget, a slice has this many calls or this much of their time.
const LEAST_SLICE_CALLS: u64 = 32;
const LEAST_SLICE_NS: f64 = 10e6;

/// The size of a part, which ends at the first of these that it reaches.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub call_ns: u64,
    pub calls: u64,
    pub bytes: u64,
}

/// How long one round of an experiment on the part may take, and what its time is made of.
#[derive(Debug, Clone, Copy)]
pub struct RoundBudget {
    /// A stream that needs no more than twice this is replayed whole.
    pub ns: f64,
    /// How many times over a round pays for the calls' recorded time.
    pub call_factor: f64,
    /// What it pays to lay out, cool and remove each file.
    pub file_ns: f64,
}

impl RoundBudget {
    fn cost_ns(&self, slice: &Slice) -> f64 {
        slice.ns * self.call_factor + slice.files as f64 * self.file_ns
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { call_ns: 2_500_000_000, calls: 250_000, bytes: GIB / 2 }
    }
}

impl Limits {
    /// How many parts' worth `slice` is, by the limit that it comes nearest.
    fn shares(&self, slice: &Slice) -> f64 {
        let counts = [(slice.calls, self.calls), (slice.bytes, self.bytes)];
        let shares = counts.map(|(amount, limit)| amount as f64 / limit as f64);
        shares.into_iter().fold(slice.ns / self.call_ns as f64, f64::max)
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Slice {
    /// The position after its last call, among all the stream's calls.
    end: u64,
    calls: u64,
    bytes: u64,
    /// Those that no earlier slice used.
    files: u64,
    ns: f64,
    suspect_ns: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Part {
    pub selection: Selection,
    /// Its share of the time in all the calls that could be replayed; `None` if it is all of them.
    pub share: Option<f64>,
    /// The share of the time in all the stream's calls that is in calls which could be replayed.
    pub replayable_share: f64,
}

/// A first pass over a stream.
pub struct PartChooser<'a> {
    is_suspect: &'a dyn Fn(&str) -> bool,
    device: Option<u64>,
    limits: Limits,
    budget: Option<RoundBudget>,
    /// Whether each file is replayed, and whether it is a suspect.
    files: LruMap<FileId, (bool, bool)>,
    /// Of those, the ones that no call has used yet.
    unused: FxHashSet<FileId>,
    slices: Vec<Slice>,
    current: Slice,
    all_ns: f64,
}

impl<'a> PartChooser<'a> {
    /// `is_suspect` is given paths as a finding shows them; `device` is as in [`Selection`].
    pub fn new(
        is_suspect: &'a dyn Fn(&str) -> bool,
        device: Option<u64>,
        limits: Limits,
        budget: Option<RoundBudget>,
    ) -> Self {
        let files = LruMap::new(FileTable::REMEMBERED_PATHS);
        Self {
            is_suspect,
            device,
            limits,
            budget,
            files,
            unused: FxHashSet::default(),
            slices: Vec::new(),
            current: Slice::default(),
            all_ns: 0.0,
        }
    }

    fn describe(&mut self, info: &FileInfo) {
        let roles = (is_replayed(info, self.device), (self.is_suspect)(&from_os(&info.path)));
        if roles.0
            && self.files.get(&info.id).is_none()
            && self.unused.len() < FileTable::REMEMBERED_PATHS
        {
            self.unused.insert(info.id);
        }
        self.files.insert(info.id, roles);
    }

    fn count(&mut self, call: &Call) {
        let (slice, ns) = (&mut self.current, cost_ns(call));
        slice.end += 1;
        self.all_ns += ns;
        let Some((true, is_suspect)) = self.files.get(&call.op.file()).copied() else { return };
        slice.calls += 1;
        slice.bytes = slice.bytes.saturating_add(call.result.unwrap_or(0));
        slice.ns += ns;
        slice.suspect_ns += if is_suspect { ns } else { 0.0 };
        slice.files += u64::from(self.unused.remove(&call.op.file()));
        let is_telling = slice.calls >= LEAST_SLICE_CALLS || slice.ns >= LEAST_SLICE_NS;
        let is_dear = self.budget.is_some_and(|it| it.cost_ns(slice) >= it.ns / SLICES as f64);
        if self.limits.shares(slice) >= 1.0 / SLICES as f64 || (is_dear && is_telling) {
            self.slices.push(*slice);
            *slice = Slice { end: slice.end, ..Slice::default() };
        }
    }

    pub fn part(mut self) -> Part {
        self.slices.push(self.current);
        let (slices, device) = (&self.slices, self.device);
        let ns = |slices: &[Slice]| slices.iter().map(|slice| slice.ns).sum::<f64>().max(1.0);
        let mix = |slices: &[Slice]| {
            slices.iter().map(|slice| slice.suspect_ns).sum::<f64>() / ns(slices)
        };
        let replayable_share = (ns(slices) / self.all_ns).min(1.0);
        let parts: f64 = slices.iter().map(|slice| self.limits.shares(slice)).sum();
        let is_affordable = self.budget.is_none_or(|budget| {
            slices.iter().map(|slice| budget.cost_ns(slice)).sum::<f64>() <= 2.0 * budget.ns
        });
        if slices.len() <= SLICES + 1 || (parts <= WHOLE_PARTS as f64 && is_affordable) {
            return Part {
                selection: Selection { calls: 0..u64::MAX, device },
                share: None,
                replayable_share,
            };
        }
        // Parts within a tenth of the whole's mix are as good as each other, and the middle one is
        // the least likely to be start-up or shutdown.
        let (whole_mix, middle) = (mix(slices), (slices.len() - SLICES) / 2);
        let unlikeness = |first: &usize| {
            let distance =
                (mix(&slices[*first..][..SLICES]) - whole_mix).abs() / whole_mix.max(1e-9);
            ((distance * 10.0) as u64, first.abs_diff(middle))
        };
        let first = (0..=slices.len() - SLICES).min_by_key(unlikeness).unwrap_or(0);
        let chosen = &slices[first..][..SLICES];
        let start = first.checked_sub(1).map_or(0, |before| slices[before].end);
        let selection = Selection { calls: start..chosen[SLICES - 1].end, device };
        Part { selection, share: Some(ns(chosen) / ns(slices)), replayable_share }
    }
}

impl EventSink for PartChooser<'_> {
    fn record(&mut self, event: &Event) {
        match event {
            Event::File(info) => self.describe(info),
            Event::Call(call) => self.count(call),
            _ => {}
        }
    }
}

/// A call's time, or a rough one where the stream has none. It only sizes the part.
fn cost_ns(call: &Call) -> f64 {
    const CALL_NS: u64 = 5_000;
    const FLUSH_NS: u64 = 1_000_000;
    let is_flush = match call.op {
        Op::Write { .. } => call.flags.is_synchronous(),
        op => matches!(op, Op::Sync { .. }),
    };
    let rough_ns =
        call.result.unwrap_or(0).saturating_add(if is_flush { FLUSH_NS } else { CALL_NS });
    call.timing.map(|timing| timing.elapsed_ns).filter(|ns| *ns > 0).unwrap_or(rough_ns) as f64
}
