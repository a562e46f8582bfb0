//! What each device did for everyone.

use super::{View, names, telling_seconds};
use iocause_core::text::printable;
use iocause_core::units::{show_seconds, show_share};
use iocause_diagnose::diagnosis::{DeviceCounts, DeviceRow, Diagnosis, NeighbourRow};

const LISTED_DEVICES: usize = 3;
/// Others with less of a device's bytes than this are not worth naming.
const NAMED_SHARE: f64 = 0.1;

/// Those that the program waited for, or that a finding is about.
fn telling(diagnosis: &Diagnosis) -> impl Iterator<Item = &DeviceRow> {
    diagnosis.devices.iter().filter(|device| {
        device.waited_seconds >= telling_seconds(diagnosis)
            || diagnosis.findings.iter().any(|found| found.device.as_ref() == Some(&device.name))
    })
}

pub(super) fn text(diagnosis: &Diagnosis, view: &View) -> String {
    let devices: Vec<&DeviceRow> = match view.screen.is_verbose {
        true => diagnosis.devices.iter().collect(),
        false => telling(diagnosis).take(LISTED_DEVICES).collect(),
    };
    let line = |device: &DeviceRow| {
        let others = others(device, view.either(1, usize::MAX));
        let parts = [Some(load(device)), latencies(device), others].into_iter().flatten();
        let lead = format!("Disk {}: ", printable(&device.name));
        view.paragraph(&lead, &parts.collect::<Vec<_>>().join("; "))
    };
    let mut text: String = devices.into_iter().map(line).collect();
    if let Some(pressure) = diagnosis.pressure.filter(|_| view.screen.is_verbose) {
        let [io, memory] = [pressure.io_share, pressure.memory_share].map(show_share);
        let words = format!(
            "some task was stalled on I/O for {io} of the time, and on memory for {memory}"
        );
        text += &view.paragraph("Machine: ", &words);
    }
    text
}

pub(crate) fn load(device: &DeviceRow) -> String {
    format!("{} busy, queue depth {:.1}", show_share(device.busy_share), device.mean_in_flight)
}

/// The mean of each kind of request that there was.
pub(crate) fn latencies(device: &DeviceRow) -> Option<String> {
    let kinds = [
        ("read", device.read_latency),
        ("write", device.write_latency),
        ("flush", device.flush_latency),
    ];
    // The counters give time in whole milliseconds, so a few quick requests have none.
    let means = kinds.into_iter().filter_map(|(kind, latency)| {
        let mean_ns = latency.map(|it| it.mean_ns).filter(|ns| *ns > 0.0)?;
        Some(format!("{kind} {}", show_seconds(mean_ns / 1e9)))
    });
    Some(means.collect::<Vec<_>>().join(", ")).filter(|words| !words.is_empty())
}

/// Other processes' share of the bytes, and up to `named` of them. `None` if it is small or unknown.
pub(crate) fn others(device: &DeviceRow, named: usize) -> Option<String> {
    let bytes = |it: DeviceCounts| it.device_read_bytes as f64 + it.device_write_bytes as f64;
    let share = |row: &NeighbourRow| bytes(row.counts) / bytes(device.counts).max(1.0);
    let rows = device.neighbours.as_ref()?;
    let all = rows.iter().map(share).sum::<f64>().min(1.0);
    let about = if rows.iter().any(|row| row.is_estimate) { "about " } else { "" };
    let who: Vec<String> =
        (rows.iter().take_while(|row| share(row) >= share(&rows[0]) * NAMED_SHARE))
            .take(named)
            .map(neighbour)
            .collect();
    (all >= NAMED_SHARE).then(|| {
        format!(
            "other processes made {about}{} of its traffic, led by {}",
            show_share(all),
            who.join(", ")
        )
    })
}

pub(crate) fn neighbour(row: &NeighbourRow) -> String {
    names::process(row.neighbour.process.as_deref(), row.neighbour.pid)
        .or_else(|| row.neighbour.cgroup.clone())
        .unwrap_or_else(|| "an unknown process".to_owned())
}
