//! What the tasks and the device did over time, in a fixed number of slices.

use iocause_core::event::{Activity, Call, Direction, Span, Traffic};
use iocause_core::time_series::TimeSeries;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use strum::EnumCount;

const MAX_SLICES: usize = 512;
const FIRST_SLICE_NS: u64 = 1 << 16;

/// The device's work in one slice of time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct DevicePoint {
    pub start_seconds: f64,
    pub seconds: f64,
    pub read_bytes: u64,
    /// The part of `read_bytes` that writes caused.
    pub hidden_read_bytes: u64,
    pub write_bytes: u64,
}

/// The sums that a slice keeps: task time, then bytes.
#[derive(Clone, Copy, EnumCount)]
pub(super) enum Column {
    FileIo,
    Loading,
    Cpu,
    /// The part of `Cpu` that is also in `FileIo` or `Loading`.
    CpuInCalls,
    Unseen,
    RunQueue,
    Pipe,
    Socket,
    Terminal,
    FileLock,
    Timer,
    Futex,
    Child,
    ReadBytes,
    HiddenReadBytes,
    WriteBytes,
}

pub(super) type Slice = [u64; Column::COUNT];

#[derive(Debug)]
pub struct Timeline {
    /// Its ticks are nanoseconds.
    pub(super) series: TimeSeries<{ Column::COUNT }>,
    pub(super) file_io_task_ns: f64,
    end_ns: u64,
}

impl Default for Timeline {
    fn default() -> Self {
        let mut series = TimeSeries::new(FIRST_SLICE_NS, MAX_SLICES);
        // A stream with no events still has one point to draw.
        series.add(Column::ReadBytes as usize, 0, 0);
        Self { series, file_io_task_ns: 0.0, end_ns: 0 }
    }
}

impl Timeline {
    pub(super) fn end_ns(&self) -> u64 {
        self.end_ns
    }

    pub(super) fn record_call(&mut self, call: &Call, blocked_ns: u64, is_loading: bool) {
        let elapsed_ns = call.timing.map_or(0, |timing| timing.elapsed_ns);
        let column = if is_loading { Column::Loading } else { Column::FileIo };
        self.spread(column, call.start_ns, elapsed_ns);
        self.spread(Column::CpuInCalls, call.start_ns, elapsed_ns.saturating_sub(blocked_ns));
    }

    pub(super) fn record_span(&mut self, span: &Span) {
        let during_ns = span.start_ns..span.start_ns.saturating_add(span.duration_ns);
        self.record_time(span.activity, &during_ns, during_ns.end - during_ns.start);
    }

    /// `ns` of task time, which was spent evenly over `during_ns`.
    pub(super) fn record_time(&mut self, activity: Activity, during_ns: &Range<u64>, ns: u64) {
        let column = match activity {
            Activity::Cpu => Column::Cpu,
            Activity::RunQueue => Column::RunQueue,
            Activity::AsyncFileIo => Column::FileIo,
            Activity::OtherDisk => Column::Loading,
            Activity::Pipe => Column::Pipe,
            Activity::Socket => Column::Socket,
            Activity::Terminal => Column::Terminal,
            Activity::FileLock => Column::FileLock,
            Activity::Lock => Column::Futex,
            Activity::Timer => Column::Timer,
            Activity::Child => Column::Child,
            Activity::Unseen => Column::Unseen,
            Activity::Other => return,
        };
        self.spread_over(column, during_ns.clone(), ns);
    }

    pub(super) fn record_bytes(
        &mut self,
        direction: Direction,
        is_hidden: bool,
        during_ns: &Range<u64>,
        bytes: u64,
    ) {
        let column =
            if direction == Direction::Read { Column::ReadBytes } else { Column::WriteBytes };
        for column in [column].into_iter().chain(is_hidden.then_some(Column::HiddenReadBytes)) {
            self.spread_over(column, during_ns.clone(), bytes);
        }
    }

    pub(super) fn record_traffic(&mut self, traffic: &Traffic) {
        let column = match traffic.direction {
            Direction::Read => Column::ReadBytes,
            Direction::Write => Column::WriteBytes,
        };
        self.add(column, traffic.time_ns, traffic.bytes);
    }

    pub(super) fn record_hidden_read(&mut self, time_ns: u64, bytes: u64) {
        self.add(Column::HiddenReadBytes, time_ns, bytes);
    }

    fn add(&mut self, column: Column, time_ns: u64, amount: u64) {
        self.end_ns = self.end_ns.max(time_ns);
        self.series.add(column as usize, time_ns, amount);
    }

    fn spread(&mut self, column: Column, start_ns: u64, duration_ns: u64) {
        let end_ns = start_ns.saturating_add(duration_ns);
        // A damaged recording can run past the end of time, and its files still count all of it.
        self.spread_over(column, end_ns - duration_ns..end_ns, duration_ns);
    }

    fn spread_over(&mut self, column: Column, during_ns: Range<u64>, amount: u64) {
        if matches!(column, Column::FileIo | Column::Loading) {
            self.file_io_task_ns += amount as f64;
        }
        self.end_ns = self.end_ns.max(during_ns.end);
        self.series.spread(column as usize, during_ns, amount);
    }

    /// The device's reads and writes in at most `max_points` equal slices.
    pub fn device_points(&self, max_points: usize) -> Vec<DevicePoint> {
        let group_len = self.series.slices().len().div_ceil(max_points.max(1));
        let seconds = group_len as f64 * self.series.slice_ticks() as f64 / 1e9;
        let point = |(index, slice): (usize, Slice)| DevicePoint {
            start_seconds: index as f64 * seconds,
            seconds,
            read_bytes: slice[Column::ReadBytes as usize],
            hidden_read_bytes: slice[Column::HiddenReadBytes as usize]
                .min(slice[Column::ReadBytes as usize]),
            write_bytes: slice[Column::WriteBytes as usize],
        };
        self.series.joined(group_len).enumerate().map(point).collect()
    }
}
