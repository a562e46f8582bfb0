//! The devices' side of a run, as a result shows it.

use super::waits::seconds;
use crate::figures::Share;
use crate::profile::{Device, Profile, Tally, Window};
use iocause_core::evidence::Facts;
use iocause_core::latency::Latency;
use iocause_core::surroundings::Neighbour;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const MAX_NEIGHBOURS: usize = 20;
const MAX_POINTS: u64 = 128;

/// What a device that the program used did for everyone, over the whole watch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceRow {
    pub name: String,
    pub busy_share: f64,
    /// `None` if there was no such request.
    pub read_latency: Option<DeviceLatency>,
    pub write_latency: Option<DeviceLatency>,
    pub flush_latency: Option<DeviceLatency>,
    /// While it was busy.
    pub mean_in_flight: f64,
    /// The most that any sample found.
    pub max_in_flight: u32,
    #[serde(flatten)]
    pub counts: DeviceCounts,
    /// How long the program waited for it, summed over tasks.
    pub waited_seconds: f64,
    /// Other processes, the busiest first. `None` where they could not be seen.
    pub neighbours: Option<Vec<NeighbourRow>>,
    pub timeline: Vec<LoadPoint>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceCounts {
    pub device_read_requests: Option<u64>,
    pub device_read_bytes: u64,
    pub device_write_requests: Option<u64>,
    pub device_write_bytes: u64,
}

/// The count and the mean are from the device's counters. Only BPF gives the rest.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct DeviceLatency {
    pub count: u64,
    pub mean_ns: f64,
    pub p50_ns: Option<u64>,
    pub p90_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub p999_ns: Option<u64>,
    pub max_ns: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NeighbourRow {
    #[serde(flatten)]
    pub neighbour: Neighbour,
    /// The file that most of its traffic went to.
    pub path: Option<String>,
    #[serde(flatten)]
    pub counts: DeviceCounts,
    pub is_estimate: bool,
}

/// A device's traffic in one slice of time. What is not the others' is the program's or the
/// filesystem's own.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct LoadPoint {
    pub start_seconds: f64,
    pub seconds: f64,
    pub busy_share: f64,
    pub read_bytes: u64,
    pub write_bytes: u64,
    pub others_read_bytes: Option<u64>,
    pub others_write_bytes: Option<u64>,
}

/// The share of the watch in which some task of the machine was stalled.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PressureShares {
    pub io_share: f64,
    pub memory_share: f64,
}

pub(super) fn pressure(profile: &Profile) -> Option<PressureShares> {
    let pressure = profile.host().pressure.as_ref()?;
    let share = |ns| Share::of(ns, pressure.during_ns.end).0;
    Some(PressureShares {
        io_share: share(pressure.io_ns),
        memory_share: share(pressure.memory_ns),
    })
}

/// The one that the program waited for longest comes first.
pub(super) fn rows(profile: &Profile) -> Vec<DeviceRow> {
    let mut rows: Vec<_> =
        profile.host().devices.used().map(|device| row(profile, device)).collect();
    rows.sort_by(|a, b| b.waited_seconds.total_cmp(&a.waited_seconds));
    rows
}

fn row(profile: &Profile, device: &Device) -> DeviceRow {
    let (elapsed_ns, sees_others) =
        (profile.elapsed_ns(), profile.evidence().has(Facts::NEIGHBOURS));
    let windows = profile.host().devices.windows(device, elapsed_ns / MAX_POINTS, elapsed_ns);
    let all: Window = windows.iter().sum();
    let point = |window: &Window| LoadPoint {
        start_seconds: seconds(window.start_ns),
        seconds: seconds(window.ns),
        busy_share: window.busy_share(),
        read_bytes: window.requests[0].bytes,
        write_bytes: window.requests[1].bytes,
        others_read_bytes: sees_others.then_some(window.others[0].bytes),
        others_write_bytes: sees_others.then_some(window.others[1].bytes),
    };
    DeviceRow {
        name: device.info.name.clone(),
        busy_share: all.busy_share(),
        read_latency: latency(all.requests[0], &device.latencies[0]),
        write_latency: latency(all.requests[1], &device.latencies[1]),
        flush_latency: latency(all.flushes, &BTreeMap::new()),
        mean_in_flight: all.mean_in_flight(),
        max_in_flight: device.max_in_flight,
        counts: counts(all.requests, true),
        waited_seconds: seconds(all.all_waits().ns),
        neighbours: sees_others.then(|| neighbours(device)),
        timeline: windows.iter().filter(|window| window.ns > 0).map(point).collect(),
    }
}

fn counts([reads, writes]: [Tally; 2], has_requests: bool) -> DeviceCounts {
    DeviceCounts {
        device_read_requests: has_requests.then_some(reads.count),
        device_read_bytes: reads.bytes,
        device_write_requests: has_requests.then_some(writes.count),
        device_write_bytes: writes.bytes,
    }
}

fn latency(requests: Tally, buckets: &BTreeMap<u64, u64>) -> Option<DeviceLatency> {
    let spread = Latency::of_histogram(buckets.iter().map(|(ns, count)| (*ns, *count)).collect());
    let figure = |of: fn(&Latency) -> u64| spread.as_ref().map(of);
    (requests.count > 0).then(|| DeviceLatency {
        count: requests.count,
        mean_ns: requests.ns as f64 / requests.count as f64,
        p50_ns: figure(|it| it.p50_ns),
        p90_ns: figure(|it| it.p90_ns),
        p99_ns: figure(|it| it.p99_ns),
        p999_ns: figure(|it| it.p999_ns),
        max_ns: figure(|it| it.max_ns),
    })
}

fn neighbours(device: &Device) -> Vec<NeighbourRow> {
    let mut all: Vec<_> = device.neighbours.iter().collect();
    all.sort_by_key(|(_, traffic)| Reverse(traffic.bytes()));
    let rows = all.into_iter().take(MAX_NEIGHBOURS).map(|(neighbour, it)| NeighbourRow {
        neighbour: neighbour.clone(),
        path: it.path.clone(),
        counts: counts(it.traffic, !it.is_estimate),
        is_estimate: it.is_estimate,
    });
    rows.collect()
}
