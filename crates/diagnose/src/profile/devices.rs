//! What each device did over time, for whom, and how long the program waited for it meanwhile.

use super::tally::Tally;
use iocause_core::event::Direction;
use iocause_core::surroundings::{
    DeviceId, DeviceInfo, DeviceLoad, IoLimit, IoLimitUse, Neighbour, NeighbourTraffic, Requests,
};
use iocause_core::time_series::TimeSeries;
use std::collections::BTreeMap;
use std::ops::Range;
use strum::EnumCount;

const MAX_DEVICES: usize = 64;
const MAX_FILESYSTEMS: usize = 256;
const MAX_NEIGHBOURS: usize = 256;
const MAX_LIMITS: usize = 16;
const MAX_LATENCY_BUCKETS: usize = 1024;
const IDLE_SHARE: f64 = 0.05;
/// The kernel counts a device's busy time in clock ticks, which can be this long.
const TICK_NS: u64 = 10_000_000;
const FIRST_SLICE_NS: u64 = 1 << 25;
const MAX_SLICES: usize = 512;

/// Each has three columns in a series: the parts of a [`Tally`].
#[derive(Clone, Copy, EnumCount)]
enum Row {
    Reads,
    Writes,
    Flushes,
    Discards,
    OthersReads,
    OthersWrites,
    Busy,
}

/// Tallies over time.
#[derive(Debug, Clone)]
struct Series<const COLUMNS: usize>(TimeSeries<COLUMNS>);

impl<const COLUMNS: usize> Default for Series<COLUMNS> {
    fn default() -> Self {
        Self(TimeSeries::new(FIRST_SLICE_NS, MAX_SLICES))
    }
}

impl<const COLUMNS: usize> Series<COLUMNS> {
    fn spread(&mut self, row: usize, during_ns: &Range<u64>, tally: Tally) {
        for (part, amount) in [tally.count, tally.bytes, tally.ns].into_iter().enumerate() {
            self.0.spread(3 * row + part, during_ns.clone(), amount);
        }
    }

    /// The width of the windows, and their sums. Every series of a run is cut alike.
    fn windows(&self, min_ns: u64, elapsed_ns: u64) -> (u64, Vec<[u64; COLUMNS]>) {
        let mut series = self.0.clone();
        series.add(0, elapsed_ns, 0);
        let group_len = min_ns.div_ceil(series.slice_ticks()).max(1);
        (
            group_len.saturating_mul(series.slice_ticks()),
            series.joined(group_len as usize).collect(),
        )
    }
}

fn tally_at(sums: &[u64], row: usize) -> Tally {
    Tally { count: sums[3 * row], bytes: sums[3 * row + 1], ns: sums[3 * row + 2] }
}

fn tally_of(Requests { count, bytes, ns }: Requests) -> Tally {
    Tally { count, bytes, ns }
}

/// A stretch of one device's time. Arrays hold reads, then writes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Window {
    pub start_ns: u64,
    pub ns: u64,
    /// The program's calls that waited for the device, the bytes that they moved, and their waits.
    pub waits: [Tally; 2],
    /// Everyone's requests, with the sum of their latencies.
    pub requests: [Tally; 2],
    pub flushes: Tally,
    pub discards: Tally,
    /// The part of `requests` that other processes made.
    pub others: [Tally; 2],
    /// Some of their requests had been made, and had not completed by its end.
    pub has_others_waiting: bool,
    pub busy_ns: u64,
}

impl Window {
    pub fn all_waits(&self) -> Tally {
        self.waits[0] + self.waits[1]
    }

    pub fn all_requests(&self) -> Tally {
        self.requests[0] + self.requests[1]
    }

    /// The sum of all latencies. Divided by a time, it is the mean number of requests in flight.
    pub fn queued_ns(&self) -> u64 {
        (self.all_requests() + self.flushes + self.discards).ns
    }

    /// While it was busy.
    pub fn mean_in_flight(&self) -> f64 {
        let queued_ns = self.queued_ns();
        queued_ns as f64 / self.busy_ns.max(queued_ns.min(TICK_NS)).max(1) as f64
    }

    pub fn busy_share(&self) -> f64 {
        (self.busy_ns as f64 / self.ns.max(1) as f64).min(1.0)
    }
}

impl<'a> std::iter::Sum<&'a Window> for Window {
    fn sum<I: Iterator<Item = &'a Window>>(windows: I) -> Self {
        let both = |one: [Tally; 2], other: [Tally; 2]| [one[0] + other[0], one[1] + other[1]];
        windows.fold(Self::default(), |sum, window| Self {
            start_ns: 0,
            ns: sum.ns.saturating_add(window.ns),
            waits: both(sum.waits, window.waits),
            requests: both(sum.requests, window.requests),
            flushes: sum.flushes + window.flushes,
            discards: sum.discards + window.discards,
            others: both(sum.others, window.others),
            has_others_waiting: false,
            busy_ns: sum.busy_ns.saturating_add(window.busy_ns),
        })
    }
}

/// Others' requests are counted when they are made, and the device's when they complete. A burst of
/// write-back is made at once and takes seconds, so what the device has not yet done is carried on.
/// An idle device has nothing left to do, whatever the counts say.
fn defer_to_completion(windows: &mut [Window]) {
    let mut backlog = [Tally::default(); 2];
    for window in windows {
        let is_idle = window.busy_share() < IDLE_SHARE && window.others == [Tally::default(); 2];
        for (side, backlog) in backlog.iter_mut().enumerate() {
            *backlog += window.others[side];
            let bytes = backlog.bytes.min(window.requests[side].bytes);
            let count = (backlog.count as f64 * bytes as f64 / backlog.bytes.max(1) as f64) as u64;
            window.others[side] = Tally { count, bytes, ns: 0 };
            *backlog = Tally {
                count: backlog.count.saturating_sub(count),
                bytes: backlog.bytes - bytes,
                ns: 0,
            };
        }
        if is_idle {
            backlog = Default::default();
        }
        window.has_others_waiting = backlog.iter().any(|left| left.bytes > 0);
    }
}

#[derive(Debug, Clone, Default)]
pub struct NeighbourProfile {
    pub traffic: [Tally; 2],
    pub path: Option<String>,
    pub is_estimate: bool,
}

#[derive(Debug)]
pub struct Device {
    pub info: DeviceInfo,
    pub max_in_flight: u32,
    /// Buckets of reads, then of writes.
    pub latencies: [BTreeMap<u64, u64>; 2],
    pub neighbours: BTreeMap<Neighbour, NeighbourProfile>,
    limits: Vec<(IoLimit, Series<1>)>,
    load: Series<{ 3 * Row::COUNT }>,
}

/// The program's waits on one filesystem.
#[derive(Debug)]
struct FilesystemWaits {
    series: Series<6>,
    /// For reads and for writes, how many calls waited up to each power of two of nanoseconds.
    histograms: [[u64; 65]; 2],
}

#[derive(Debug, Default)]
pub struct Devices {
    devices: BTreeMap<DeviceId, Device>,
    /// `None` for files that were only named, whose filesystem is not known.
    waits: BTreeMap<Option<u64>, FilesystemWaits>,
}

impl Devices {
    pub fn iter(&self) -> impl Iterator<Item = &Device> {
        self.devices.values()
    }

    /// Those that hold a file of the program.
    pub fn used(&self) -> impl Iterator<Item = &Device> {
        self.iter().filter(|device| !device.info.filesystems.is_empty())
    }

    /// The device under a filesystem. A file that was only named is taken to lie where the program
    /// waited longest.
    pub fn under(&self, filesystem: Option<u64>) -> Option<&Device> {
        let waited_ns = |device: &&Device| {
            let waits = device.info.filesystems.iter().filter_map(|id| self.waits.get(&Some(*id)));
            let slices = waits.flat_map(|waits| waits.series.0.slices());
            slices.map(|sums| tally_at(sums, 0) + tally_at(sums, 1)).sum::<Tally>().ns
        };
        let busy_ns = |device: &&Device| {
            let slices = device.load.0.slices().iter();
            slices.map(|sums| tally_at(sums, Row::Busy as usize)).sum::<Tally>().ns
        };
        match filesystem {
            Some(id) => self.used().find(|device| device.info.filesystems.contains(&id)),
            None => self.used().max_by_key(|device| (waited_ns(device), busy_ns(device))),
        }
    }

    fn waits_on(&self, device: &Device) -> impl Iterator<Item = &FilesystemWaits> {
        let is_on_it =
            |id: Option<u64>| self.under(id).is_some_and(|it| it.info.id == device.info.id);
        self.waits.iter().filter(move |(id, _)| is_on_it(**id)).map(|(_, waits)| waits)
    }

    /// The run, cut into windows of at least `min_ns`. The last may be shorter.
    pub fn windows(&self, device: &Device, min_ns: u64, elapsed_ns: u64) -> Vec<Window> {
        let (width_ns, load) = device.load.windows(min_ns, elapsed_ns);
        let window = |(index, sums): (u64, &[u64; 3 * Row::COUNT])| {
            let (start_ns, row) =
                (index.saturating_mul(width_ns), |row| tally_at(sums, row as usize));
            Window {
                start_ns,
                ns: width_ns.min(elapsed_ns.saturating_sub(start_ns)),
                waits: Default::default(),
                requests: [row(Row::Reads), row(Row::Writes)],
                flushes: row(Row::Flushes),
                discards: row(Row::Discards),
                others: [row(Row::OthersReads), row(Row::OthersWrites)],
                has_others_waiting: false,
                busy_ns: row(Row::Busy).ns,
            }
        };
        let mut windows: Vec<Window> = (0..).zip(&load).map(window).collect();
        defer_to_completion(&mut windows);
        for waits in self.waits_on(device) {
            for (window, sums) in windows.iter_mut().zip(waits.series.windows(min_ns, elapsed_ns).1)
            {
                (0..2).for_each(|side| window.waits[side] += tally_at(&sums, side));
            }
        }
        windows
    }

    /// A time that the quickest tenth of the program's calls did not wait beyond.
    pub fn quick_wait_ns(&self, device: &Device, direction: Direction) -> Option<u64> {
        let histograms: Vec<_> =
            self.waits_on(device).map(|it| &it.histograms[direction as usize]).collect();
        let counts: Vec<u64> =
            (0..64).map(|power| histograms.iter().map(|it| it[power]).sum()).collect();
        let (all, mut seen) = (counts.iter().sum::<u64>(), 0);
        let power = counts.iter().position(|count| {
            seen += count;
            seen > all / 10
        });
        power.map(|power| 1 << power)
    }

    /// `call` is one call, the bytes that it moved, and how long it waited for the device.
    pub(super) fn record_wait(
        &mut self,
        filesystem: Option<u64>,
        direction: Direction,
        during_ns: Range<u64>,
        call: Tally,
    ) {
        if self.waits.len() >= MAX_DEVICES && !self.waits.contains_key(&filesystem) {
            return;
        }
        let waits = self.waits.entry(filesystem).or_insert_with(|| FilesystemWaits {
            series: Series::default(),
            histograms: [[0; 65]; 2],
        });
        let side = direction as usize;
        waits.series.spread(side, &during_ns, call);
        waits.histograms[side][(u64::BITS - call.mean_ns().leading_zeros()) as usize] += 1;
    }

    pub(super) fn describe(&mut self, info: &DeviceInfo) {
        let mut info = info.clone();
        info.filesystems.truncate(MAX_FILESYSTEMS);
        if let Some(device) = self.devices.get_mut(&info.id) {
            device.info = info;
        } else if self.devices.len() < MAX_DEVICES {
            let device = Device {
                info,
                max_in_flight: 0,
                latencies: Default::default(),
                neighbours: BTreeMap::new(),
                limits: Vec::new(),
                load: Series::default(),
            };
            self.devices.insert(device.info.id, device);
        }
    }

    pub(super) fn get_mut(&mut self, id: DeviceId) -> Option<&mut Device> {
        self.devices.get_mut(&id)
    }
}

impl Device {
    /// Each limit, and how much of it was used in each of the same windows as [`Devices::windows`].
    pub fn limits(
        &self,
        min_ns: u64,
        elapsed_ns: u64,
    ) -> impl Iterator<Item = (&IoLimit, Vec<u64>)> {
        self.limits
            .iter()
            .map(move |(limit, used)| (limit, used.windows(min_ns, elapsed_ns).1.concat()))
    }

    /// Everyone's reads and writes.
    pub fn all_requests(&self) -> Tally {
        let both = |sums: &[u64; _]| {
            tally_at(sums, Row::Reads as usize) + tally_at(sums, Row::Writes as usize)
        };
        self.load.0.slices().iter().map(both).sum()
    }

    pub(super) fn record_load(&mut self, load: &DeviceLoad) {
        self.max_in_flight = self.max_in_flight.max(load.in_flight);
        for (row, tally) in [
            (Row::Reads, tally_of(load.reads)),
            (Row::Writes, tally_of(load.writes)),
            (Row::Flushes, tally_of(load.flushes)),
            (Row::Discards, tally_of(load.discards)),
            (Row::Busy, Tally { ns: load.busy_ns, ..Tally::default() }),
        ] {
            self.load.spread(row as usize, &load.during_ns, tally);
        }
    }

    pub(super) fn record_latencies(&mut self, direction: Direction, buckets: &[(u64, u64)]) {
        let known = &mut self.latencies[direction as usize];
        for &(ns, count) in buckets {
            if known.len() < MAX_LATENCY_BUCKETS || known.contains_key(&ns) {
                let sum = known.entry(ns).or_default();
                *sum = sum.saturating_add(count).min(u64::MAX / MAX_LATENCY_BUCKETS as u64);
            }
        }
    }

    pub(super) fn record_neighbour(&mut self, traffic: &NeighbourTraffic) {
        let sides = [tally_of(traffic.reads), tally_of(traffic.writes)];
        self.load.spread(Row::OthersReads as usize, &traffic.during_ns, sides[0]);
        self.load.spread(Row::OthersWrites as usize, &traffic.during_ns, sides[1]);
        if self.neighbours.len() >= MAX_NEIGHBOURS {
            self.fold_smaller_neighbours();
        }
        let neighbour = self.neighbours.entry(traffic.neighbour.clone()).or_default();
        let (new_bytes, old_bytes) = ((sides[0] + sides[1]).bytes, neighbour.bytes());
        if neighbour.path.is_none() || new_bytes > old_bytes / 8 {
            neighbour.path = traffic.path.clone().or(neighbour.path.take());
        }
        neighbour.traffic = [0, 1].map(|side| neighbour.traffic[side] + sides[side]);
        neighbour.is_estimate |= traffic.is_estimate;
    }

    /// Sums the smaller half up by program and cgroup, and then, if that is not enough, as one.
    fn fold_smaller_neighbours(&mut self) {
        let mut all: Vec<_> = std::mem::take(&mut self.neighbours).into_iter().collect();
        all.sort_by_key(|(_, profile)| std::cmp::Reverse(profile.bytes()));
        for (rank, (who, profile)) in all.into_iter().enumerate() {
            let like = Neighbour { pid: None, ..who.clone() };
            let has_room = self.neighbours.len() < MAX_NEIGHBOURS * 3 / 4;
            let who = match rank {
                _ if rank < MAX_NEIGHBOURS / 2 => who,
                _ if has_room || self.neighbours.contains_key(&like) => like,
                _ => Neighbour::default(),
            };
            let sum = self.neighbours.entry(who).or_default();
            sum.traffic = [0, 1].map(|side| sum.traffic[side] + profile.traffic[side]);
            sum.path = sum.path.take().or(profile.path);
            sum.is_estimate |= profile.is_estimate;
        }
    }

    pub(super) fn record_limit(&mut self, usage: &IoLimitUse) {
        let is_new = self.limits.iter().all(|(limit, _)| *limit != usage.limit);
        if is_new && self.limits.len() < MAX_LIMITS {
            self.limits.push((usage.limit.clone(), Series::default()));
        }
        if let Some((_, used)) = self.limits.iter_mut().find(|(limit, _)| *limit == usage.limit) {
            used.0.spread(0, usage.during_ns.clone(), usage.used);
        }
    }
}

impl NeighbourProfile {
    pub fn bytes(&self) -> u64 {
        (self.traffic[0] + self.traffic[1]).bytes
    }
}
