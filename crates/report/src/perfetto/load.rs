//! Each device's load, as counters.

use super::packets::{Packets, Track};
use iocause_core::surroundings::{DeviceId, DeviceLoad, Surroundings};
use iocause_core::text::printable;
use std::collections::BTreeMap;
use std::io::Write;

const MAX_DEVICES: usize = 256;
const COUNTERS: [&str; 5] =
    ["busy %", "requests in flight", "requests/s", "bytes read/s", "bytes written/s"];

#[derive(Default)]
pub struct Loads {
    names: BTreeMap<DeviceId, String>,
    /// Made at a device's first sample, so that no track is empty.
    counters: BTreeMap<DeviceId, [Track; COUNTERS.len()]>,
}

impl Loads {
    pub fn record(&mut self, surroundings: &Surroundings, packets: &mut Packets<impl Write>) {
        match surroundings {
            Surroundings::Device(info) if self.names.len() < MAX_DEVICES => {
                self.names.insert(info.id, printable(&info.name));
            }
            Surroundings::DeviceLoad(load) => self.sample(load, packets),
            _ => {}
        }
    }

    fn sample(&mut self, load: &DeviceLoad, packets: &mut Packets<impl Write>) {
        let DeviceLoad { during_ns, reads, writes, .. } = load;
        let Some(name) = self.names.get(&load.device).filter(|_| !during_ns.is_empty()) else {
            return;
        };
        let [busy, in_flight, requests, read, written] =
            *self.counters.entry(load.device).or_insert_with(|| {
                let disk = packets.track(&format!("disk {name}"), None);
                COUNTERS.map(|counter| packets.counter(counter, disk))
            });
        let per_second =
            |amount: u64| amount as f64 * 1e9 / (during_ns.end - during_ns.start) as f64;
        // A counter holds its value until the next, so a rate is set where its interval begins.
        for (track, rate) in [
            (busy, (per_second(load.busy_ns) / 1e7).min(100.0)),
            (requests, per_second(reads.count.saturating_add(writes.count))),
            (read, per_second(reads.bytes)),
            (written, per_second(writes.bytes)),
        ] {
            packets.count(track, during_ns.start, rate.round() as u64);
        }
        packets.count(in_flight, during_ns.end, load.in_flight.into());
    }
}
