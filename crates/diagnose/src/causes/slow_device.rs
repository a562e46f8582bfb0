//! The device itself answers slowly, stalls, or sits at a ceiling of requests or bytes.

use super::prelude::*;
use crate::account::STALL_NS;
use crate::device_time::{self, MODEST_FLUSH_NS, modest_ns, modest_transfer_ns};
use crate::profile::{Device, Window};

const WINDOW_NS: u64 = 100_000_000;
/// A device is slow if it needs this many times as long as a modest SSD.
const MIN_SLOWDOWN: f64 = 3.0;
/// A spinning disk is held to what a quick one needs for a request and for a flush, and to its share
/// of an SSD's transfer rate.
const DISK_REQUEST_NS: f64 = 5e6;
const DISK_FLUSH_NS: f64 = 15e6;
const DISK_TRANSFER_SHARE: f64 = 0.35;
/// The yardstick serves this many small requests at once...
const MODEST_PARALLELISM: f64 = 8.0;
/// ...and a queue deeper than this is the program's own doing.
const MAX_FAIR_DEPTH: f64 = 32.0;
/// A cap shows as a rate that varies by less than this share, over this many windows of this length.
const FLAT_VARIATION: f64 = 0.04;
const MIN_FLAT_WINDOWS: usize = 5;
const FLAT_WINDOW_NS: u64 = 250_000_000;
/// A device writes its cache out by itself, so credit for writes halves in about this time.
const CREDIT_HALF_LIFE_NS: f64 = 3e9;
const MIN_SHARE: f64 = 0.2;
/// A few slow requests are a hiccup that any device has.
const MIN_EXCESS_NS: u64 = 200_000_000;

#[derive(Serialize)]
pub struct SlowDevice {
    device: String,
    slowness: Slowness,
    /// The time in which it was slow. The figures below are of that time.
    slow_seconds: Seconds,
    busy_share: Share,
    requests_per_second: Count,
    bytes_per_second: Bytes,
    mean_request_bytes: Bytes,
    mean_latency_seconds: Seconds,
    mean_in_flight: Ratio,
    /// The longest that it had requests and completed almost none.
    stall_seconds: Seconds,
    wait_seconds: Seconds,
}

impl Rule for SlowDevice {
    const DEFINITION: Definition = Definition {
        name: "slow-device",
        summary: "the disk itself is slow",
        scope: Scope::Surroundings,
        needs: Needs::measured(Facts::DEVICE_LOAD, "the device's counters"),
        claim: Claim::Shared,
        proof: None,
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::<Self>::new(
            Unchanged,
            "Look for resets and timeouts in the kernel's log (dmesg), and at the health of the \
             disk (smartctl) or of the volume",
        )
        .for_anyone()
        .when(|it| it.slowness == Slowness::Stall),
        Remedy::<Self>::new(
            Unchanged,
            "On a cloud volume, compare these rates with what is provisioned for the volume and \
             for the instance, and check its burst balance. Raise the limit, or move the files \
             to faster storage",
        )
        .for_anyone()
        .when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::new(
            LosesTransaction,
            "For PostgreSQL: put many statements in one transaction, so that fewer commits wait \
             for the device",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Log)
        .when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::POSTGRES_SHARED_BUFFERS.when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::POSTGRES_WORK_MEM.when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::POSTGRES_TABLE_NAME.when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::new(
            LosesTransaction,
            "For MySQL and MariaDB: put many statements in one transaction, so that fewer \
             commits wait for the device",
        )
        .for_program(Program::MySql)
        .on(FileRole::Log)
        .when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::MYSQL_BUFFER_POOL.when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::new(
            Unchanged,
            "Or, if background writes crowd out queries, keep innodb_io_capacity_max below these \
             IOPS",
        )
        .for_program(Program::MySql)
        .on(FileRole::Data)
        .when(|it| it.slowness == Slowness::RequestCeiling),
        Remedy::<Self>::new(
            LosesLastCommits,
            "For Redis and Valkey: with appendfsync everysec in place of always, replies do not \
             wait for each flush",
        )
        .for_program(Program::Redis)
        .on(FileRole::Log)
        .when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::REDIS_FEWER_SNAPSHOTS.when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::ROCKSDB_BLOCK_CACHE.when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::new(
            Unchanged,
            "For RocksDB: put many changes in one WriteBatch, so that fewer writes wait for the \
             device",
        )
        .for_program(Program::RocksDb)
        .on(FileRole::Log)
        .when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::ETCD_OWN_DEVICE.when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::DPKG_UNSAFE_IO.when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::SQLITE_TRANSACTION
            .on(FileRole::Log)
            .when(|it| it.slowness != Slowness::Stall),
        Remedy::<Self>::new(
            Unchanged,
            "Or make fewer, larger requests, or keep more of the data in memory",
        )
        .when(|it| matches!(it.slowness, Slowness::Latency | Slowness::RequestCeiling)),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let devices = account.profile.host().devices.used();
        let worst =
            devices.filter_map(|device| on_device(account, device)).max_by_key(|it| it.1.gross_ns);
        let Some((figures, cost)) = worst else {
            return Judgement::ruled_out(0, "no device was slow");
        };
        let has_stalled = figures.slowness == Slowness::Stall && cost.gross_ns >= STALL_NS / 2;
        if !has_stalled
            && (cost.gross_ns < MIN_EXCESS_NS || !account.takes(cost.gross_ns, MIN_SHARE))
        {
            return Judgement::ruled_out(1, format!("{} was slow only briefly", figures.device));
        }
        let device = figures.device.clone();
        Judgement::found(figures, cost, Basis::Measured).on_device(&device, Vec::new())
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let Self { device, requests_per_second: iops, bytes_per_second: rate, .. } = self;
        let (latency, size) = (self.mean_latency_seconds, self.mean_request_bytes);
        let busy = format!("It was {} busy for {}", self.busy_share, self.slow_seconds);
        let behaviour = match self.slowness {
            Slowness::Stall => format!(
                "{device} had requests for {} and completed almost none.",
                self.stall_seconds
            ),
            Slowness::Latency => format!(
                "{device} took {latency} for each request of {size}, with no queue. {busy}, and \
                 served {iops} IOPS. That is its latency, or a cap on its requests."
            ),
            Slowness::RequestCeiling => format!(
                "{device} served no more than {iops} IOPS, with {} requests in flight. {busy}, and \
                 each request of {size} took {latency}.",
                self.mean_in_flight,
            ),
            Slowness::ByteCeiling => format!(
                "{device} moved no more than {rate}/s. {busy}, and each request of {size} took {latency}."
            ),
        };
        vec![
            behaviour,
            format!("{} waited {} for it in that time.", subject.who, self.wait_seconds),
        ]
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Slowness {
    Stall,
    Latency,
    RequestCeiling,
    ByteCeiling,
}

/// What a modest SSD would have needed. Discards are another cause's, and are taken as they came.
fn expected_ns(window: &Window) -> f64 {
    let flush_ns = window.flushes.count as f64 * MODEST_FLUSH_NS as f64;
    modest_ns(window.all_requests()) + flush_ns + window.discards.ns as f64
}

fn expected_of_disk_ns(window: &Window) -> f64 {
    let requests = window.all_requests();
    requests.count as f64 * DISK_REQUEST_NS
        + modest_transfer_ns(requests.bytes) / DISK_TRANSFER_SHARE
        + window.flushes.count as f64 * DISK_FLUSH_NS
        + window.discards.ns as f64
}

fn is_mostly_bytes(window: &Window) -> bool {
    modest_transfer_ns(window.all_requests().bytes) > expected_ns(window) / 2.0
}

/// How long the device took, to be set against [`expected_ns`]. A device that works on many requests
/// at once can be slow for each and still finish many, so a deep queue of small ones counts too.
fn taken_ns(window: &Window, busy_ns: f64) -> f64 {
    let queued_ns = (window.queued_ns() as f64).min(busy_ns * MAX_FAIR_DEPTH);
    if is_mostly_bytes(window) { busy_ns } else { busy_ns.max(queued_ns / MODEST_PARALLELISM) }
}

/// The windows in which the device was slow, each with the share of its time that was excess.
///
/// A device with a cache takes writes at once and pays for them at the next flush. So the time that
/// writes were allowed and did not use is kept as credit, for write waits up to that flush.
fn slow_windows<'a>(windows: &'a [Window], is_spinning: bool) -> Vec<(&'a Window, f64)> {
    let whole: Window = windows.iter().sum();
    // Before Linux 6.10, a device counts as busy for the whole of each clock tick that has a request.
    let has_unfinished =
        windows.last().is_some_and(|last| last.busy_share() > 0.9 && last.queued_ns() == 0);
    let busy_scale =
        if has_unfinished { 1.0 } else { Share::of(whole.queued_ns(), whole.busy_ns).0 };
    let mut credit_ns = 0.0;
    let excess = |window: &'a Window| {
        let busy_ns = window.busy_ns as f64 * busy_scale;
        let (expected_ns, taken_ns) = match is_spinning {
            true => (expected_of_disk_ns(window), busy_ns),
            false => (expected_ns(window), taken_ns(window, busy_ns)),
        };
        let spare_ns = expected_ns * MIN_SLOWDOWN - taken_ns;
        let earned_ns = modest_transfer_ns(window.requests[1].bytes) * MIN_SLOWDOWN;
        let is_writing = window.waits[1].ns >= window.waits[0].ns || window.requests[1].bytes > 0;
        let is_slow = spare_ns + if is_writing { credit_ns } else { 0.0 } < 0.0;
        let kept = if window.flushes.count > 1 {
            0.0
        } else {
            0.5f64.powf(window.ns as f64 / CREDIT_HALF_LIFE_NS)
        };
        credit_ns = (credit_ns * kept + spare_ns.min(earned_ns)).max(0.0);
        is_slow.then(|| (window, 1.0 - expected_ns / taken_ns))
    };
    windows.iter().filter_map(excess).collect()
}

/// Whether the device was always busy, at one unvarying rate that a modest SSD would pass. Media
/// and caches wander by more than that; a cap does not.
fn is_at_flat_ceiling(account: &Account<'_>, device: &Device) -> bool {
    let windows = account.profile.host().devices.windows(
        device,
        FLAT_WINDOW_NS,
        account.profile.elapsed_ns(),
    );
    // One small request at a time goes at the pace of the device's latency, which is no ceiling.
    let is_pressed =
        |it: &&Window| it.busy_share() > 0.9 && (is_mostly_bytes(it) || it.mean_in_flight() >= 1.5);
    let full = windows.iter().filter(is_pressed).filter(|it| it.ns == windows[0].ns);
    let mut rates: Vec<f64> = full.map(|it| modest_ns(it.all_requests()) / it.ns as f64).collect();
    rates.sort_by(f64::total_cmp);
    let median = rates.get(rates.len() / 2).copied().unwrap_or(0.0);
    let flat =
        rates.iter().filter(|rate| (**rate - median).abs() <= median * FLAT_VARIATION).count();
    flat >= MIN_FLAT_WINDOWS.max(rates.len() * 3 / 4) && (0.2..0.85).contains(&median)
}

fn longest_stall_ns(slow: &[(&Window, f64)]) -> u64 {
    let is_stuck = |(window, excess): &(&Window, f64)| window.busy_share() > 0.9 && *excess > 0.99;
    let runs =
        slow.chunk_by(|a, b| is_stuck(a) && is_stuck(b) && a.0.start_ns + a.0.ns == b.0.start_ns);
    runs.filter(|run| is_stuck(&run[0]))
        .map(|run| run.iter().map(|it| it.0.ns).sum())
        .max()
        .unwrap_or(0)
}

fn on_device<'a>(account: &Account<'a>, device: &Device) -> Option<(SlowDevice, Cost<'a>)> {
    let windows =
        account.profile.host().devices.windows(device, WINDOW_NS, account.profile.elapsed_ns());
    // A platter gives a scan a flat rate too.
    let is_flat = !device.info.is_spinning && is_at_flat_ceiling(account, device);
    let mut slow = slow_windows(&windows, device.info.is_spinning);
    if is_flat && slow.len() < windows.len() / 2 {
        slow = windows.iter().filter(|it| it.busy_share() > 0.9).map(|it| (it, 0.9)).collect();
    }
    slow.retain(|(window, _)| window.all_waits().ns > 0);
    let sum: Window = slow.iter().map(|(window, _)| *window).sum();
    let (requests, stall_ns) = (sum.all_requests(), longest_stall_ns(&slow));
    let in_flight = sum.mean_in_flight();
    let figures = SlowDevice {
        device: device.info.name.clone(),
        slowness: if stall_ns >= (STALL_NS - WINDOW_NS).max(sum.ns / 4) {
            Slowness::Stall
        } else if is_mostly_bytes(&sum) {
            Slowness::ByteCeiling
        } else if in_flight >= 1.5 {
            Slowness::RequestCeiling
        } else {
            Slowness::Latency
        },
        slow_seconds: Seconds::from_ns(sum.ns),
        busy_share: Share(sum.busy_share()),
        requests_per_second: Count(per_second(requests.count, sum.ns)),
        bytes_per_second: Bytes(per_second(requests.bytes, sum.ns)),
        mean_request_bytes: Bytes(requests.mean_bytes()),
        mean_latency_seconds: Seconds::from_ns(requests.mean_ns()),
        mean_in_flight: Ratio(in_flight),
        stall_seconds: Seconds::from_ns(stall_ns),
        wait_seconds: Seconds::from_ns(sum.all_waits().ns),
    };
    let excess_ns =
        [0, 1].map(|side| slow.iter().map(|(it, excess)| it.waits[side].ns as f64 * excess).sum());
    let all_ns = windows.iter().sum::<Window>().waits.map(|waits| waits.ns);
    let cost = device_time::waits_on(account, device, excess_ns, all_ns, |cell| {
        cell.left_by_surroundings()
    });
    (!slow.is_empty()).then_some((figures, cost))
}
