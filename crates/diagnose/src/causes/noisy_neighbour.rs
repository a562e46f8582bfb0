//! Other processes keep the device busy, and the program's waits grow when they do.

use super::prelude::*;
use crate::STALL_NS;
use crate::device_time::{self, MODEST_FLUSH_NS, MODEST_REQUEST_NS, modest_ns, modest_transfer_ns};
use crate::manager::{CgroupManager, IoCap};
use crate::profile::{Device, Window};
use iocause_core::event::Direction;
use iocause_core::surroundings::{DeviceId, LimitUnit, Neighbour};
use iocause_core::wait::CallKind;

/// A window is crowded if others did this much of the device's work in it...
const CROWDED_SHARE: f64 = 0.4;
/// ...and the device was busy for this much of it.
const CROWDED_BUSY_SHARE: f64 = 0.3;
/// Fewer calls than this in quiet windows are no measure of what is normal.
const MIN_QUIET_CALLS: u64 = 8;
/// The quickest tenth of fewer calls than this is a call or two, of who knows what kind.
const MIN_CALLS_FOR_A_TENTH: u64 = 40;
/// Waits that grow by less than this differ no more than two runs do.
const MIN_SLOWDOWN: f64 = 2.5;
/// With no quiet time to compare with, the device must have been nearly always busy.
const SATURATED_SHARE: f64 = 0.6;
/// With fewer requests in flight, a slow answer is the device's own and no queue's.
const MIN_QUEUE: f64 = 1.5;
const MIN_SHARE: f64 = 0.1;

#[derive(Serialize)]
pub struct NoisyNeighbour {
    device: String,
    #[serde(skip)]
    device_id: DeviceId,
    neighbour: Neighbour,
    manager: CgroupManager,
    neighbour_file: Option<String>,
    neighbour_read_bytes: Bytes,
    neighbour_write_bytes: Bytes,
    /// The neighbour's traffic comes from its own counters.
    is_estimate: bool,
    /// All other processes' part of the device's work, while they were busy.
    others_share: Share,
    busy_share: Share,
    crowded_seconds: Seconds,
    #[serde(flatten)]
    harm: Harm,
}

impl Rule for NoisyNeighbour {
    const DEFINITION: Definition = Definition {
        name: "noisy-neighbour",
        summary: "another process keeps the disk busy",
        scope: Scope::Surroundings,
        needs: Needs::measured(Facts::NEIGHBOURS, "other processes' traffic")
            .and(Facts::DEVICE_LOAD),
        claim: Claim::Exclusive,
        proof: None,
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::<Self>::worded(Unchanged, |it| {
            format!(
                "Give the other rsync --bwlimit={}, which is in KiB/s",
                it.cap().per_second / KIB
            )
        })
        .for_anyone()
        .when(|it| it.neighbour_is(Program::Rsync)),
        Remedy::<Self>::step(Unchanged, |it| {
            Some(it.manager.cap_neighbour(&it.neighbour, &it.cap()))
        })
        .for_anyone(),
        Remedy::<Self>::new(
            LongerRecovery,
            "In the other PostgreSQL, spread checkpoints out (max_wal_size, \
             checkpoint_completion_target), and slow a manual VACUUM with vacuum_cost_delay",
        )
        .for_anyone()
        .when(|it| it.neighbour_is(Program::Postgres)),
        Remedy::<Self>::new(
            Unchanged,
            "In the other MySQL or MariaDB, lower innodb_io_capacity and innodb_io_capacity_max, \
             which pace its background writes",
        )
        .for_anyone()
        .when(|it| it.neighbour_is(Program::MySql) && it.is_writer()),
        Remedy::<Self>::new(
            LosesSinceSnapshot,
            "In the other Redis or Valkey, take fewer snapshots (save) and rewrites \
             (auto-aof-rewrite-percentage)",
        )
        .for_anyone()
        .when(|it| it.neighbour_is(Program::Redis) && it.is_writer()),
        Remedy::<Self>::new(
            Unchanged,
            "Give the other dd oflag=direct and bs=1M, so that it builds up no backlog of dirty \
             data",
        )
        .for_anyone()
        .when(|it| it.neighbour_is(Program::Dd) && it.is_writer()),
        Remedy::<Self>::new(
            Unchanged,
            "If those are the other program's RocksDB files, give it a rate_limiter for its \
             compactions",
        )
        .for_anyone()
        .when(|it| it.neighbour_file.as_ref().is_some_and(|path| path.ends_with(".sst"))),
        Remedy::new(
            Unchanged,
            "For PostgreSQL: each commit waits for pg_wal, so give that a device of its own. \
             Stop the server, move the directory, and leave a symbolic link",
        )
        .for_program(Program::Postgres)
        .on(FileRole::Log),
        Remedy::<Self>::POSTGRES_SHARED_BUFFERS.when(|it| it.harm.direction == Direction::Read),
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: each commit waits for the logs, so give them a device of \
             their own (innodb_log_group_home_dir, log_bin). Shut down cleanly, and move the \
             files there first",
        )
        .for_program(Program::MySql)
        .on(FileRole::Log),
        Remedy::<Self>::MYSQL_BUFFER_POOL.when(|it| it.harm.direction == Direction::Read),
        Remedy::new(
            Unchanged,
            "For Redis and Valkey: a slow flush of the append-only file holds up every client, \
             so keep its directory (dir) on a device of its own",
        )
        .for_program(Program::Redis)
        .on(FileRole::Log),
        Remedy::new(
            Unchanged,
            "For RocksDB: set wal_dir to an empty directory on another device. Flush and close the \
             database before the change",
        )
        .for_program(Program::RocksDb)
        .on(FileRole::Log),
        Remedy::<Self>::ROCKSDB_BLOCK_CACHE.when(|it| it.harm.direction == Direction::Read),
        Remedy::ETCD_OWN_DEVICE,
        Remedy::<Self>::step(Unchanged, |it| it.manager.demote_neighbour(&it.neighbour))
            .for_anyone(),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let devices = account.profile.host().devices.used();
        let worst =
            devices.filter_map(|device| on_device(account, device)).max_by_key(|it| it.1.ns);
        match worst {
            Some((figures, cost, device)) if account.is_felt(&cost, MIN_SHARE) => {
                Judgement::found(figures, cost, Basis::Measured)
                    .on_device(&device.info.name, device_time::culprits(device))
            }
            _ => {
                let neighbours =
                    account.profile.host().devices.used().flat_map(|it| it.neighbours.values());
                match neighbours.map(|it| it.bytes()).fold(0, u64::saturating_add) {
                    0 => Judgement::ruled_out(0, "no other process used the device"),
                    bytes => Judgement::ruled_out(
                        bytes,
                        format!(
                            "other processes read or wrote {}, with no clear harm",
                            Bytes(bytes)
                        ),
                    ),
                }
            }
        }
    }

    fn live_comparison(&self) -> Option<String> {
        let Harm { crowded_wait_seconds: crowded, normal_wait_seconds: normal, .. } = self.harm;
        let otherwise = match self.harm.compared_with {
            Baseline::QuietTime => format!("{normal} while it was quiet"),
            Baseline::QuickestCalls => format!("under {normal} in the quickest tenth of the calls"),
            Baseline::ModestSsd => return None,
        };
        Some(format!("a wait took {crowded} while the neighbour was busy, and {otherwise}"))
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let Neighbour { pid, process, cgroup } = &self.neighbour;
        let facts: Vec<String> =
            [pid.map(|pid| format!("pid {pid}")), cgroup.clone().filter(|it| it != "/")]
                .into_iter()
                .flatten()
                .collect();
        let facts =
            if facts.is_empty() { String::new() } else { format!(" ({})", facts.join(", ")) };
        let who = process.as_deref().unwrap_or("A process that could not be identified");
        let moved = [("read", self.neighbour_read_bytes), ("wrote", self.neighbour_write_bytes)];
        let most = moved.iter().map(|(_, bytes)| bytes.0).max().unwrap_or(0);
        let about = if self.is_estimate { "about " } else { "" };
        let moved: Vec<String> = (moved.iter().filter(|(_, bytes)| bytes.0 > most / 20))
            .map(|(verb, bytes)| format!("{verb} {about}{bytes}"))
            .collect();
        let file = self
            .neighbour_file
            .as_ref()
            .map_or(String::new(), |path| format!(", mostly in {path}"));
        let Harm { direction, crowded_wait_seconds, normal_wait_seconds, compared_with } =
            self.harm;
        let side = if direction == Direction::Read { "read" } else { "write or flush" };
        let normal = match compared_with {
            Baseline::QuietTime => format!("and {normal_wait_seconds} otherwise"),
            Baseline::QuickestCalls => {
                format!("though the quickest tenth took under {normal_wait_seconds}")
            }
            Baseline::ModestSsd => {
                format!(
                    "where an idle SSD takes {normal_wait_seconds}; there was no quiet time to compare with"
                )
            }
        };
        vec![
            format!(
                "{who}{facts} {}{file}. For {}, {} was {} busy, and other processes made {} of its traffic.",
                moved.join(" and "),
                self.crowded_seconds,
                self.device,
                self.busy_share,
                self.others_share,
            ),
            format!(
                "{} waited {crowded_wait_seconds} for each {side} in that time, {normal}.",
                subject.who
            ),
        ]
    }
}

impl NoisyNeighbour {
    fn neighbour_is(&self, program: Program) -> bool {
        self.neighbour.process.as_deref().and_then(Program::named) == Some(program)
    }

    /// A copy reads as much as it writes, and its writes do the greater harm.
    fn is_writer(&self) -> bool {
        self.neighbour_write_bytes.0 >= self.neighbour_read_bytes.0 / 2
    }

    /// A quarter of the neighbour's rate, rounded down to a power of two.
    fn cap(&self) -> IoCap<'_> {
        let (direction, bytes) = match self.is_writer() {
            true => (Direction::Write, self.neighbour_write_bytes),
            false => (Direction::Read, self.neighbour_read_bytes),
        };
        let rate = per_second(bytes.0, (self.crowded_seconds.0 * 1e9) as u64);
        let per_second = 1 << (rate / 4).max(64 * KIB).ilog2();
        IoCap {
            device: &self.device,
            device_id: self.device_id,
            direction,
            unit: LimitUnit::Bytes,
            per_second,
        }
    }
}

#[derive(Clone, Copy, Serialize)]
struct Harm {
    direction: Direction,
    /// The mean wait of a call, while the others were busy.
    crowded_wait_seconds: Seconds,
    normal_wait_seconds: Seconds,
    compared_with: Baseline,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Baseline {
    QuietTime,
    QuickestCalls,
    ModestSsd,
}

fn others_share(window: &Window) -> f64 {
    let others = window.others[0] + window.others[1];
    let all = window.all_requests();
    if others.count == 0 {
        // An estimate has no count of requests.
        return Share::of(others.bytes, all.bytes).0;
    }
    // Requests are counted before they are merged.
    let others = Tally { count: others.count.min(all.count), ..others };
    (modest_ns(others) / modest_ns(all).max(1.0)).min(1.0)
}

/// The windows in which others crowded the device, and the sum of those in which they did not.
///
/// A device that has taken a burst of writes into its cache is then busy flushing them, and completes
/// nothing. So a crowd lasts for as long as the device stays busy with little of our own work done.
fn split(windows: &[Window]) -> (Vec<&Window>, Window) {
    let (mut crowded, mut quiet, mut is_crowded) = (Vec::new(), Vec::new(), false);
    for window in windows {
        let has_others = others_share(window) >= CROWDED_SHARE;
        let is_stuck = window.all_waits().count <= 1 && window.all_requests().count <= 4;
        let was_crowded = is_crowded;
        is_crowded = window.busy_share() >= CROWDED_BUSY_SHARE
            && (has_others || (is_stuck && (was_crowded || window.has_others_waiting)));
        if is_crowded {
            crowded.push(window);
        } else if !was_crowded && !has_others {
            quiet.push(window);
        }
    }
    (crowded, quiet.into_iter().sum())
}

/// What the crowd added to the waits on one side, if it plainly added any.
fn harm(
    account: &Account<'_>,
    device: &Device,
    crowded: &Window,
    quiet: &Window,
    direction: Direction,
) -> Option<(f64, Harm)> {
    let (waits, calm) = (crowded.waits[direction as usize], quiet.waits[direction as usize]);
    let side = direction as usize;
    let own_bytes = crowded.requests[side].bytes.saturating_sub(crowded.others[side].bytes);
    let transfer_ns =
        modest_transfer_ns(own_bytes.min(waits.bytes.max(own_bytes / 2)) / waits.count.max(1));
    let (normal_ns, compared_with, at_most) = if calm.count >= MIN_QUIET_CALLS {
        // Calls that move more than the quiet ones did are expected to take longer.
        ((calm.mean_ns() as f64).max(transfer_ns / 4.0), Baseline::QuietTime, 1.0)
    } else if crowded.busy_share() >= SATURATED_SHARE {
        let quick_ns = account.profile.host().devices.quick_wait_ns(device, direction)? as f64;
        let quick_ns = quick_ns.max(transfer_ns / 4.0);
        let each_ns =
            if direction == Direction::Read { 2 * MODEST_REQUEST_NS } else { MODEST_FLUSH_NS };
        let modest_ns = each_ns as f64 + transfer_ns;
        match quick_ns < modest_ns && waits.count >= MIN_CALLS_FOR_A_TENTH {
            true => (quick_ns, Baseline::QuickestCalls, others_share(crowded)),
            false if crowded.mean_in_flight() < MIN_QUEUE => return None,
            false => (modest_ns, Baseline::ModestSsd, others_share(crowded)),
        }
    } else {
        return None;
    };
    let mean_ns = waits.mean_ns() as f64;
    let harm = Harm {
        direction,
        crowded_wait_seconds: Seconds(mean_ns / 1e9),
        normal_wait_seconds: Seconds(normal_ns / 1e9),
        compared_with,
    };
    (mean_ns >= normal_ns * MIN_SLOWDOWN)
        .then(|| (waits.ns as f64 * (1.0 - normal_ns / mean_ns).min(at_most), harm))
}

fn on_device<'a>(
    account: &Account<'a>,
    device: &'a Device,
) -> Option<(NoisyNeighbour, Cost<'a>, &'a Device)> {
    let windows = account.profile.host().devices.windows(device, 0, account.profile.elapsed_ns());
    let (crowded, quiet) = split(&windows);
    // Many quick calls just before a stall would hide it in the mean, so it is also judged alone.
    let stalled: Window = crowded.iter().copied().filter(|it| it.all_waits().count <= 1).sum();
    let stalled =
        Some(stalled).filter(|it| it.all_waits().ns / it.all_waits().count.max(1) >= STALL_NS);
    let harmful = |crowded: Window| {
        let harms = [Direction::Read, Direction::Write]
            .map(|side| harm(account, device, &crowded, &quiet, side));
        // A crowd is carried on through windows with few requests, and those may all be the program's.
        let is_others = others_share(&crowded) >= CROWDED_SHARE;
        (is_others && harms.iter().any(Option::is_some)).then_some((crowded, harms))
    };
    let (crowded, harms) = harmful(crowded.into_iter().sum()).or_else(|| harmful(stalled?))?;
    let (_, harm) = harms.into_iter().flatten().max_by(|a, b| a.0.total_cmp(&b.0))?;
    let neighbour = device_time::culprits(device).into_iter().next()?;
    let traffic = &device.neighbours[&neighbour];
    let figures = NoisyNeighbour {
        device: device.info.name.clone(),
        device_id: device.info.id,
        manager: CgroupManager::of(neighbour.cgroup.as_deref()),
        neighbour_file: traffic.path.clone(),
        neighbour_read_bytes: Bytes(traffic.traffic[0].bytes),
        neighbour_write_bytes: Bytes(traffic.traffic[1].bytes),
        is_estimate: traffic.is_estimate,
        neighbour,
        others_share: Share(others_share(&crowded)),
        busy_share: Share(crowded.busy_share()),
        crowded_seconds: Seconds::from_ns(crowded.ns),
        harm,
    };
    let excess_ns = harms.map(|harm| harm.map_or(0.0, |(ns, _)| ns));
    let all_ns = windows.iter().sum::<Window>().waits.map(|waits| waits.ns);
    // A call that writes out a whole filesystem makes others' write-back; it is not delayed by it.
    let is_victim =
        |cell: &crate::account::Cell<'_>| cell.wait.is_some_and(|it| it.call != CallKind::Unmount);
    let cost = device_time::waits_on(account, device, excess_ns, all_ns, |cell| {
        if is_victim(cell) { cell.left_by_surroundings() } else { 0.0 }
    });
    Some((figures, cost, device))
}
