//! A cgroup's cap on a device holds the program's requests back.

use super::prelude::*;
use crate::device_time::waits_on;
use crate::manager::{CgroupManager, IoCap};
use crate::profile::Window;
use iocause_core::event::Direction;
use iocause_core::surroundings::{self, DeviceId, LimitUnit};

/// The kernel lets requests through in bursts of a tenth of a second, so a window holds a few.
const WINDOW_NS: u64 = 250_000_000;
/// A cgroup that uses this much of its cap in a window was at the cap for most of it.
const CAPPED_SHARE: f64 = 0.6;
/// Over all such windows, a cap that really binds is used this much.
const BINDING_SHARE: f64 = 0.75;
const MIN_SHARE: f64 = 0.1;

#[derive(Serialize)]
pub struct IoLimit {
    cgroup: String,
    limit_file: String,
    manager: CgroupManager,
    device: String,
    #[serde(skip)]
    device_id: DeviceId,
    direction: Direction,
    limit_unit: LimitUnit,
    limit_per_second: u64,
    /// While it was at the cap.
    used_per_second: u64,
    capped_seconds: Seconds,
    /// The program's waits in that time, summed over tasks.
    wait_seconds: Seconds,
    /// The part of them in which the device had the requests.
    device_seconds: Seconds,
}

impl Rule for IoLimit {
    const DEFINITION: Definition = Definition {
        name: "io-limit",
        summary: "a cgroup's I/O limit holds it back",
        scope: Scope::Surroundings,
        needs: Needs::measured(Facts::LIMITS, "its cgroup's limits").and(Facts::DEVICE_LOAD),
        claim: Claim::Shared,
        proof: None,
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::<Self>::step(Unchanged, |it| {
            it.manager.raise_io_limit(&it.limit_file, &it.raised_limit())
        })
        .for_anyone(),
        Remedy::<Self>::POSTGRES_SHARED_BUFFERS.when(|it| it.direction == Direction::Read),
        Remedy::POSTGRES_WORK_MEM,
        Remedy::<Self>::new(
            LongerRecovery,
            "For PostgreSQL: write less, with wal_compression = on and fewer checkpoints \
             (max_wal_size, checkpoint_timeout)",
        )
        .for_program(Program::Postgres)
        .when(|it| it.direction == Direction::Write),
        Remedy::<Self>::MYSQL_BUFFER_POOL.when(|it| it.direction == Direction::Read),
        Remedy::<Self>::MYSQL_LARGER_REDO_LOG.when(|it| it.direction == Direction::Write),
        Remedy::<Self>::ROCKSDB_BLOCK_CACHE.when(|it| it.direction == Direction::Read),
        Remedy::<Self>::new(
            Unchanged,
            "For RocksDB: set a rate_limiter below the limit, so that compactions leave room for \
             the log",
        )
        .for_program(Program::RocksDb)
        .when(|it| it.direction == Direction::Write),
        Remedy::<Self>::REDIS_FEWER_SNAPSHOTS.when(|it| it.direction == Direction::Write),
        Remedy::<Self>::new(
            Unchanged,
            "For Redis and Valkey: have clients pipeline their commands, which then share a \
             write and a flush",
        )
        .for_program(Program::Redis)
        .on(FileRole::Log)
        .when(|it| it.direction == Direction::Write),
        Remedy::<Self>::new(
            Unchanged,
            "Or make fewer, larger requests, since this limit counts requests",
        )
        .when(|it| it.limit_unit == LimitUnit::Requests),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let (devices, elapsed_ns) = (&account.profile.host().devices, account.profile.elapsed_ns());
        let mut candidates = Vec::new();
        for device in devices.used() {
            let windows = devices.windows(device, WINDOW_NS, elapsed_ns);
            let all_ns = windows.iter().sum::<Window>().waits.map(|waits| waits.ns);
            for (limit, used) in device.limits(WINDOW_NS, elapsed_ns) {
                let (capped, used) = capped_windows(limit, &windows, &used);
                let side = limit.direction as usize;
                let others_share =
                    Share::of(capped.others[side].bytes, capped.requests[side].bytes).0;
                let latency_ns = capped.requests[side].ns as f64 * (1.0 - others_share);
                // A wait can cover many requests at once, but no time in which the device was idle.
                let device_ns =
                    latency_ns.min(capped.waits[side].ns as f64 * capped.busy_share()) as u64;
                let is_binding =
                    per_second(used, capped.ns) as f64 >= limit.per_second as f64 * BINDING_SHARE;
                let mut held_ns = [0.0; 2];
                if is_binding {
                    held_ns[side] = capped.waits[side].ns.saturating_sub(device_ns) as f64;
                }
                let figures = Self {
                    cgroup: limit.cgroup.clone(),
                    limit_file: limit.file.clone(),
                    manager: CgroupManager::of(Some(&limit.cgroup)),
                    device: device.info.name.clone(),
                    device_id: device.info.id,
                    direction: limit.direction,
                    limit_unit: limit.unit,
                    limit_per_second: limit.per_second,
                    used_per_second: per_second(used, capped.ns),
                    capped_seconds: Seconds::from_ns(capped.ns),
                    wait_seconds: Seconds::from_ns(capped.waits[side].ns),
                    device_seconds: Seconds::from_ns(device_ns),
                };
                candidates.push((figures, waits_on(account, device, held_ns, all_ns, |_| 1.0)));
            }
        }
        match candidates.into_iter().max_by_key(|(_, cost)| cost.ns) {
            None => Judgement::ruled_out(0, "its cgroup has no I/O limit"),
            Some((figures, cost)) if account.is_felt(&cost, MIN_SHARE) => {
                let device = figures.device.clone();
                Judgement::found(figures, cost, Basis::Measured).on_device(&device, Vec::new())
            }
            Some((_, cost)) => {
                Judgement::ruled_out(1, "its cgroup has an I/O limit, which hardly delayed it")
                    .costing(account, &cost)
            }
        }
    }

    fn live_comparison(&self) -> Option<String> {
        Some(format!(
            "the program waited {} while it was at the limit, and the device itself took {} of that",
            self.wait_seconds,
            self.device_time()
        ))
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let rate = |amount: u64| match self.limit_unit {
            LimitUnit::Requests => format!("{} IOPS", Count(amount)),
            LimitUnit::Bytes => format!("{}/s", Bytes(amount)),
        };
        let side = if self.direction == Direction::Read { "reads" } else { "writes" };
        vec![
            format!(
                "The cgroup {} limits {side} on {} to {}. It ran at that limit for {}, at {}.",
                self.cgroup,
                self.device,
                rate(self.limit_per_second),
                self.capped_seconds,
                rate(self.used_per_second),
            ),
            format!(
                "{} waited {} for {side} in that time, of which the device itself took {}.",
                subject.who,
                self.wait_seconds,
                self.device_time(),
            ),
        ]
    }
}

impl IoLimit {
    fn device_time(&self) -> String {
        match self.device_seconds.0 > 0.0 {
            true => self.device_seconds.to_string(),
            false => "too little to measure".to_owned(),
        }
    }

    /// What the program would use without a limit cannot be seen, so this is only a step up.
    fn raised_limit(&self) -> IoCap<'_> {
        IoCap {
            device: &self.device,
            device_id: self.device_id,
            direction: self.direction,
            unit: self.limit_unit,
            per_second: self.limit_per_second.saturating_mul(4),
        }
    }
}

/// The sum of the windows in which the cgroup was at its cap, and what it was let do in them.
///
/// A cgroup's counters rise when a request is made, and not when it is let through, so write-back
/// shows as one burst. What the cap cannot pass in a window is therefore carried on to the next.
fn capped_windows(
    limit: &surroundings::IoLimit,
    windows: &[Window],
    used: &[u64],
) -> (Window, u64) {
    let (mut backlog, mut passed_in_all, mut capped) = (0.0, 0.0, Vec::new());
    for (window, used) in windows.iter().zip(used) {
        let allowed = limit.per_second as f64 * window.ns as f64 / 1e9;
        backlog += *used as f64;
        let passed = allowed.min(backlog);
        backlog -= passed;
        // A burst from before the cgroup was first sampled shows only in what the device completes.
        let [all, others] = [window.requests, window.others].map(|it| it[limit.direction as usize]);
        let completed = match limit.unit {
            LimitUnit::Requests => all.count.saturating_sub(others.count),
            LimitUnit::Bytes => all.bytes.saturating_sub(others.bytes),
        } as f64;
        let is_held = window.busy_share() < 0.5 && completed <= 2.0 * allowed;
        let passed = if is_held { passed.max(completed.min(allowed)) } else { passed };
        if passed >= allowed * CAPPED_SHARE {
            passed_in_all += passed;
            capped.push(window);
        }
    }
    (capped.into_iter().sum(), passed_in_all as u64)
}
