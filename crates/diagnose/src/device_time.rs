//! What the causes that lie around a program share: a yardstick for devices, and the waits on one.

use crate::account::{Account, Cell, Cost};
use crate::profile::{Device, Tally};
use iocause_core::surroundings::Neighbour;
use iocause_core::units::MIB;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The yardstick is a modest SSD. Any local flash beats it, and a disk or a volume seldom does.
pub(crate) const MODEST_REQUEST_NS: u64 = 250_000;
pub(crate) const MODEST_FLUSH_NS: u64 = 2_000_000;
const MODEST_BYTES_PER_SECOND: u64 = 250 * MIB;
const MAX_CULPRITS: usize = 5;

pub(crate) fn modest_transfer_ns(bytes: u64) -> f64 {
    bytes as f64 * 1e9 / MODEST_BYTES_PER_SECOND as f64
}

/// What the yardstick needs for these requests, one at a time. It weighs requests against bytes.
pub(crate) fn modest_ns(requests: Tally) -> f64 {
    requests.count as f64 * MODEST_REQUEST_NS as f64 + modest_transfer_ns(requests.bytes)
}

/// A part of the program's waits for `device`: `excess_ns` of the `all_ns` that it waited there for
/// reads and for writes, spread evenly over the cells that `is_wanted`.
pub(crate) fn waits_on<'a>(
    account: &Account<'a>,
    device: &Device,
    excess_ns: [f64; 2],
    all_ns: [u64; 2],
    weight_of: impl Fn(&Cell<'a>) -> f64,
) -> Cost<'a> {
    let devices = &account.profile.host().devices;
    let mut is_on_device = FxHashMap::default();
    for file in account.profile.all_files() {
        is_on_device.entry(file.filesystem()).or_insert_with(|| {
            devices.under(file.filesystem()).is_some_and(|it| it.info.id == device.info.id)
        });
    }
    account.cells(|cell| match cell.wait.and_then(|wait| wait.device_direction()) {
        Some(side) if is_on_device[&cell.file.filesystem()] => {
            (excess_ns[side as usize] / all_ns[side as usize].max(1) as f64).min(weight_of(cell))
        }
        _ => 0.0,
    })
}

/// The neighbours that did a tenth or more of the worst one's work on `device`, and a
/// telling part of all of it. The worst comes first.
pub(crate) fn culprits(device: &Device) -> Vec<Neighbour> {
    let work = device
        .neighbours
        .iter()
        .map(|(who, it)| (modest_ns(it.traffic[0] + it.traffic[1]) as u64, who));
    let mut work: Vec<(u64, &Neighbour)> = work.collect();
    work.sort_by_key(|(ns, _)| Reverse(*ns));
    let least_ns =
        work.first().map_or(0, |(ns, _)| ns / 10).max(modest_ns(device.all_requests()) as u64 / 50);
    work.into_iter()
        .take(MAX_CULPRITS)
        .filter(|(ns, _)| *ns > least_ns)
        .map(|(_, who)| who.clone())
        .collect()
}
