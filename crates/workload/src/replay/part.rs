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

/// How many slices make up a part.
const SLICES: usize = 8;
/// A stream up to this many times the size of a part is replayed whole.
const WHOLE_PARTS: usize = 4;

/// The size of a part, which ends at the first of these that it reaches.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub call_ns: u64,
    pub calls: u64,
    pub bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { call_ns: 2_500_000_000, calls: 250_000, bytes: GIB / 2 }
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Slice {
    /// The position after its last call, among all the stream's calls.
    end: u64,
    calls: u64,
    bytes: u64,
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
    suspects: &'a [String],
    device: Option<u64>,
    limits: Limits,
    /// Whether each file is replayed, and whether it is a suspect.
    files: LruMap<FileId, (bool, bool)>,
    slices: Vec<Slice>,
    current: Slice,
    all_ns: f64,
}

impl<'a> PartChooser<'a> {
    /// `suspects` are paths as a finding shows them; `device` is as in [`Selection`].
    pub fn new(suspects: &'a [String], device: Option<u64>, limits: Limits) -> Self {
        let files = LruMap::new(FileTable::REMEMBERED_PATHS);
        Self {
            suspects,
            device,
            limits,
            files,
            slices: Vec::new(),
            current: Slice::default(),
            all_ns: 0.0,
        }
    }

    fn describe(&mut self, info: &FileInfo) {
        let roles = (is_replayed(info, self.device), self.suspects.contains(&from_os(&info.path)));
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
        let Limits { call_ns, calls, bytes } = self.limits;
        let amounts = [(slice.ns as u64, call_ns), (slice.calls, calls), (slice.bytes, bytes)];
        if amounts.into_iter().any(|(amount, limit)| amount >= limit / SLICES as u64) {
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
        if slices.len() <= WHOLE_PARTS * SLICES {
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
