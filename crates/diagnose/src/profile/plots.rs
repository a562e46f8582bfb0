//! What only pictures need of a stream: the calls' latencies, and the busiest files' offsets.

use super::call_traffic::CallTraffic;
use super::file::FileProfile;
use super::offsets::{OffsetGrid, OffsetMap, Touch};
use iocause_core::event::{Call, Direction, Traffic, Via};
use iocause_core::latency::{Latency, LatencyRecorder};
use iocause_core::op::{FileId, Op};
use iocause_core::text::from_os;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

const MAX_TRACKED_FILES: usize = 256;
const MAX_MAPS: usize = 3;
/// Fewer calls make no pattern.
const LEAST_MAPPED_CALLS: u64 = 8;
/// A file that cost less than this share of the costliest gets no map.
const LEAST_MAPPED_SHARE: f64 = 0.02;

/// How long the calls on data files took. `None` where no such call was timed singly.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallLatencies {
    pub read: Option<Latency>,
    pub write: Option<Latency>,
    pub sync: Option<Latency>,
    /// Page faults on mapped files.
    pub fault: Option<Latency>,
    /// Open, close, stat, unlink and the rest.
    pub other: Option<Latency>,
}

#[derive(Debug)]
struct PlottedFile {
    grid: OffsetGrid,
    /// The reads and writes that are in the grid, with those that moved nothing.
    calls: u64,
    /// Decides which files are forgotten when they are too many.
    weight: u64,
}

#[derive(Debug, Default)]
pub(super) struct Plots {
    files: FxHashMap<FileId, PlottedFile>,
    read: LatencyRecorder,
    write: LatencyRecorder,
    sync: LatencyRecorder,
    fault: LatencyRecorder,
    other: LatencyRecorder,
}

impl Plots {
    pub fn record_call(&mut self, call: &Call, caused: &CallTraffic) {
        if call.count != 1 {
            return;
        }
        self.record_latency(call);
        let (file, touch, offset) = match call.op {
            _ if call.offset_guessed => return,
            Op::Read { file, offset, .. } => (file, Touch::Read, offset),
            Op::Write { file, offset, .. } => (file, Touch::Write, offset),
            Op::Rename { file, to } if call.result.is_ok() => return self.rename(file, to),
            _ => return,
        };
        let tracked = self.tracked(file, call.start_ns, offset);
        tracked.calls += 1;
        let Ok(len @ 1..) = call.result else { return };
        tracked.grid.mark(touch, call.start_ns, offset, len);
        tracked.weight = tracked.weight.saturating_add(weight(call, len));
        if touch == Touch::Write && caused.reads_of(file).is_some() {
            // Where a tracer counts only bytes, the write's own place stands for the read's.
            let own = [(offset, len)];
            let ranges = if caused.read_ranges.is_empty() { &own } else { &caused.read_ranges[..] };
            let time_ns = caused.first_read_ns.unwrap_or(call.start_ns);
            for (offset, len) in ranges.iter().filter(|(_, len)| *len > 0) {
                tracked.grid.mark(Touch::HiddenRead, time_ns, *offset, *len);
            }
        }
    }

    fn record_latency(&mut self, call: &Call) {
        let Some(timing) = call.timing else { return };
        let recorder = match (call.via, call.op) {
            // The read of a copy, and a request that is only queued, have no time of their own.
            (Via::CopyFileRange | Via::Sendfile | Via::Splice | Via::Aio | Via::IoUring, _)
                if timing.elapsed_ns == 0 =>
            {
                return;
            }
            (Via::Fault, _) => &mut self.fault,
            (_, Op::Read { .. }) => &mut self.read,
            (_, Op::Write { .. }) => &mut self.write,
            (_, Op::Sync { .. }) => &mut self.sync,
            _ => &mut self.other,
        };
        recorder.record(timing.elapsed_ns);
    }

    pub fn record_traffic(&mut self, traffic: &Traffic) {
        let (Some(file), Some(offset), len @ 1..) = (traffic.file, traffic.offset, traffic.bytes)
        else {
            return;
        };
        let touch = match traffic.direction {
            Direction::Read => Touch::DeviceRead,
            Direction::Write => Touch::DeviceWrite,
        };
        self.tracked(file, traffic.time_ns, offset).grid.mark(touch, traffic.time_ns, offset, len);
    }

    fn rename(&mut self, from: FileId, to: FileId) {
        if let Some(tracked) = self.files.remove(&from) {
            self.files.insert(to, tracked);
        }
    }

    fn tracked(&mut self, file: FileId, time_ns: u64, offset: u64) -> &mut PlottedFile {
        if self.files.len() >= MAX_TRACKED_FILES && !self.files.contains_key(&file) {
            self.forget_cheapest_half();
        }
        let new = || PlottedFile { grid: OffsetGrid::new(time_ns, offset), calls: 0, weight: 0 };
        self.files.entry(file).or_insert_with(new)
    }

    fn forget_cheapest_half(&mut self) {
        let mut by_weight: Vec<(u64, FileId)> =
            self.files.iter().map(|(id, tracked)| (tracked.weight, *id)).collect();
        let (cheapest, ..) = by_weight.select_nth_unstable(MAX_TRACKED_FILES / 2);
        for (_, id) in cheapest {
            self.files.remove(id);
        }
    }

    pub fn latencies(&self) -> CallLatencies {
        let [read, write, sync, fault, other] =
            [&self.read, &self.write, &self.sync, &self.fault, &self.other]
                .map(|recorder| recorder.summary().map(Latency::with_histogram));
        CallLatencies { read, write, sync, fault, other }
    }

    /// The maps of the costliest among `files`.
    pub fn maps<'a>(
        &self,
        files: impl Iterator<Item = &'a FileProfile>,
        is_predicted: bool,
    ) -> Vec<OffsetMap> {
        let mut files: Vec<&FileProfile> = files.filter(|file| !file.is_loaded_code()).collect();
        files.sort_by_cached_key(|file| (Reverse(file.weight()), file.info.id));
        let least_weight =
            files.first().map_or(0.0, |file| file.weight() as f64) * LEAST_MAPPED_SHARE;
        let map = |file: &&FileProfile| {
            let tracked = self.files.get(&file.info.id)?;
            let calls = [file.reads.count, file.writes.count, file.read_faults, file.write_faults];
            let is_partial = tracked.calls < calls.into_iter().fold(0, u64::saturating_add);
            (tracked.calls >= LEAST_MAPPED_CALLS && file.weight() as f64 >= least_weight)
                .then(|| tracked.grid.map(from_os(&file.info.path), is_partial, is_predicted))
        };
        files.iter().filter_map(map).take(MAX_MAPS).collect()
    }
}

/// Roughly the nanoseconds that a call cost, also where it was not timed.
fn weight(call: &Call, len: u64) -> u64 {
    call.timing.map_or(100 + len / 16, |timing| timing.elapsed_ns)
}
