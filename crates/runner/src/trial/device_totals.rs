//! Sums device traffic by phase and over time, whatever its source.

use super::observer::with_device_counts;
use iocause_core::Counts;
use iocause_workload::trial::{DeviceSource, TimelineRecorder, Trial};
use std::ops::RangeInclusive;
use std::time::Instant;

/// Requests and bytes, in each direction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DeviceIo {
    pub read_requests: u64,
    pub read_bytes: u64,
    pub write_requests: u64,
    pub write_bytes: u64,
}

impl DeviceIo {
    pub fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            read_requests: with(self.read_requests, other.read_requests),
            read_bytes: with(self.read_bytes, other.read_bytes),
            write_requests: with(self.write_requests, other.write_requests),
            write_bytes: with(self.write_bytes, other.write_bytes),
        }
    }
}

pub struct DeviceTotals {
    source: DeviceSource,
    /// `None` between phases, when traffic is not counted.
    phase_start: Option<Instant>,
    earlier_seconds: f64,
    phase: DeviceIo,
    total: DeviceIo,
    timeline: TimelineRecorder,
}

impl DeviceTotals {
    pub fn new(source: DeviceSource) -> Self {
        let (phase, total, timeline) = Default::default();
        Self { source, phase_start: None, earlier_seconds: 0.0, phase, total, timeline }
    }

    pub fn begin_phase(&mut self) {
        (self.phase_start, self.phase) = (Some(Instant::now()), DeviceIo::default());
    }

    pub fn is_in_phase(&self) -> bool {
        self.phase_start.is_some()
    }

    /// Adds what moved at some time within `when`.
    pub fn add(&mut self, when: RangeInclusive<Instant>, moved: DeviceIo) {
        let Some(start) = self.phase_start else { return };
        let [from, to] = [when.start(), when.end()]
            .map(|at| self.earlier_seconds + at.saturating_duration_since(start).as_secs_f64());
        self.timeline.spread(from..to, moved.read_bytes, moved.write_bytes);
        self.phase = self.phase.combine(moved, u64::saturating_add);
    }

    pub fn end_phase(&mut self) -> Counts {
        let now = Instant::now();
        self.add(now..=now, DeviceIo::default());
        self.earlier_seconds +=
            self.phase_start.take().map_or(0.0, |at| at.elapsed().as_secs_f64());
        self.total = self.total.combine(self.phase, u64::saturating_add);
        self.counts(self.phase)
    }

    pub fn conclude(&mut self, trial: &mut Trial) {
        trial.counts = with_device_counts(trial.counts, self.counts(self.total));
        trial.device_source = Some(self.source);
        let timeline = std::mem::take(&mut self.timeline);
        trial.timeline = (self.source != DeviceSource::TaskIo).then(|| timeline.into());
    }

    fn counts(&self, moved: DeviceIo) -> Counts {
        let if_seen = |count| (self.source != DeviceSource::TaskIo).then_some(count);
        Counts {
            device_read_requests: if_seen(moved.read_requests),
            device_read_bytes: Some(moved.read_bytes),
            device_write_requests: if_seen(moved.write_requests),
            device_write_bytes: if_seen(moved.write_bytes),
            ..Counts::default()
        }
    }
}
