//! When an emulated disk finishes each request: it passes the caps, the drive and then the latency.

use iocause_core::disk::{Disk, DiskCosts};
use iocause_core::units::{show_bytes, show_count, show_nanos};
use std::fmt;
use std::num::NonZeroU64;

/// The costs of an emulated disk. The default costs nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Volume {
    /// It serves one request at a time.
    pub drive: Option<DiskCosts>,
    /// Paid by every request, while other requests pay theirs.
    pub latency_ns: u64,
    /// The caps are on reads and writes together.
    pub requests_per_second: Option<NonZeroU64>,
    pub bytes_per_second: Option<NonZeroU64>,
}

impl fmt::Display for Volume {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.drive.map(|drive| drive.to_string()),
            (self.latency_ns > 0).then(|| format!("latency {}", show_nanos(self.latency_ns))),
            self.requests_per_second.map(|cap| format!("at most {} IOPS", show_count(cap.get()))),
            self.bytes_per_second.map(|cap| format!("at most {}/s", show_bytes(cap.get()))),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        if parts.is_empty() {
            out.write_str("no added cost")
        } else {
            out.write_str(&parts.join(", "))
        }
    }
}

/// Requests finish in the order in which they came.
pub(super) struct Schedule {
    volume: Volume,
    drive: Option<Disk>,
    drive_idle_ns: u64,
    /// When each cap last let a request through.
    passed_ns: [u64; 2],
}

impl Schedule {
    pub fn new(volume: Volume) -> Self {
        Self { volume, drive: volume.drive.map(Disk::new), drive_idle_ns: 0, passed_ns: [0; 2] }
    }

    /// Takes a request that comes at `now_ns`, and returns when it is done.
    pub fn submit(&mut self, now_ns: u64, offset: u64, bytes: u64) -> u64 {
        let caps = [(self.volume.requests_per_second, 1), (self.volume.bytes_per_second, bytes)];
        let mut start_ns = self.drive_idle_ns;
        for (passed_ns, (cap, amount)) in self.passed_ns.iter_mut().zip(caps) {
            // An idle volume saves up for one request, and no more.
            let cost_ns =
                cap.map_or(0, |cap| amount.saturating_mul(1_000_000_000).div_ceil(cap.get()));
            *passed_ns = now_ns.max(*passed_ns + cost_ns);
            start_ns = start_ns.max(*passed_ns);
        }
        self.drive_idle_ns = start_ns + self.drive.as_mut().map_or(0, |it| it.serve(offset, bytes));
        self.drive_idle_ns + self.volume.latency_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::spec::LabSpec;

    /// How many requests are done in the first second, with `depth` of them always in flight.
    fn done_in_a_second(spec: &str, depth: usize, bytes: u64) -> u64 {
        let mut schedule = Schedule::new(spec.parse::<LabSpec>().unwrap().emulated_disk.unwrap());
        let mut free_ns = vec![0; depth];
        let is_in_time = |index: &u64| {
            let slot = &mut free_ns[*index as usize % depth];
            *slot = schedule.submit(*slot, index * bytes, bytes);
            *slot <= 1_000_000_000
        };
        (0..).take_while(is_in_time).count() as u64
    }

    #[test]
    fn latency_overlaps_and_a_drive_does_not() {
        assert_eq!([1, 8].map(|depth| done_in_a_second("latency=2ms", depth, 4096)), [500, 4000]);
        assert_eq!([1, 8].map(|depth| done_in_a_second("disk=ssd", depth, 0)), [10_000; 2]);
    }

    #[test]
    fn the_tighter_cap_is_a_ceiling_at_any_depth() {
        let spec = "iops=250,bandwidth=20m";
        for depth in [1, 32] {
            assert_eq!(done_in_a_second(spec, depth, 4096), 250);
            assert_eq!(done_in_a_second(spec, depth, 1 << 20), 20);
        }
        assert_eq!(done_in_a_second("iops=250,latency=10ms", 1, 4096), 99);
        assert_eq!(done_in_a_second("disk=hdd,iops=250", 4, 1 << 20), 34);
    }
}
