//! Other processes keep the device busy, and the program's waits grow when they do.

use super::prelude::*;
use crate::device_time::{self, MODEST_FLUSH_NS, MODEST_REQUEST_NS, modest_ns, modest_transfer_ns};
use crate::manager::Manager;
use crate::profile::{Device, Window};
use iocause_core::event::Direction;
use iocause_core::surroundings::Neighbour;
use iocause_core::wait::CallKind;

/// A window is crowded if others did this much of the device's work in it...
const CROWDED_SHARE: f64 = 0.4;
/// ...and the device was busy for this much of it.
const CROWDED_BUSY_SHARE: f64 = 0.3;
/// Fewer calls than this in quiet windows are no measure of what is normal.
const MIN_QUIET_CALLS: u64 = 8;
/// Waits that grow by less than this differ no more than two runs do.
const MIN_SLOWDOWN: f64 = 2.5;
/// With no quiet time to compare with, the device must have been nearly always busy.
const SATURATED_SHARE: f64 = 0.6;
const MIN_SHARE: f64 = 0.1;

#[derive(Serialize)]
pub struct NoisyNeighbour {
    device: String,
    neighbour: Neighbour,
    manager: Manager,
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

    const REMEDIES: &[Remedy<Self>] = &[Remedy::new(
        Unchanged,
        "Limit the other process's I/O, run it at another time, or move one of the two to another device",
    )];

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
                        format!("others moved {}, with no clear harm", Bytes(bytes)),
                    ),
                }
            }
        }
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
    let by_bytes = others.bytes as f64 / window.all_requests().bytes.max(1) as f64;
    // Requests are counted before they are merged, and an estimate does not count them at all.
    let others = Tally { count: others.count.min(window.all_requests().count), ..others };
    let by_work = modest_ns(others) / modest_ns(window.all_requests()).max(1.0);
    by_bytes.max(by_work).min(1.0)
}

/// The sums of the windows in which others crowded the device, and of those in which they did not.
///
/// A device that has taken a burst of writes into its cache is then busy flushing them, and completes
/// nothing. So a crowd lasts for as long as the device stays busy with little of our own work done.
fn split(windows: &[Window]) -> (Window, Window) {
    let (mut crowded, mut quiet, mut is_crowded) = (Vec::new(), Vec::new(), false);
    for window in windows {
        let has_others = others_share(window) >= CROWDED_SHARE;
        let is_stuck = window.all_waits().count <= 1 && window.all_requests().count <= 4;
        let was_crowded = is_crowded;
        is_crowded =
            window.busy_share() >= CROWDED_BUSY_SHARE && (has_others || (was_crowded && is_stuck));
        if is_crowded {
            crowded.push(window);
        } else if !was_crowded && !has_others {
            quiet.push(window);
        }
    }
    (crowded.into_iter().sum(), quiet.into_iter().sum())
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
        match quick_ns < modest_ns {
            true => (quick_ns, Baseline::QuickestCalls, others_share(crowded)),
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
    let harms = [Direction::Read, Direction::Write]
        .map(|side| harm(account, device, &crowded, &quiet, side));
    let (_, harm) = harms.into_iter().flatten().max_by(|a, b| a.0.total_cmp(&b.0))?;
    let neighbour = device_time::culprits(device).into_iter().next()?;
    let traffic = &device.neighbours[&neighbour];
    let figures = NoisyNeighbour {
        device: device.info.name.clone(),
        manager: Manager::of(neighbour.cgroup.as_deref()),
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
