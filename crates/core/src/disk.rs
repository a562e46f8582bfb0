//! What a request costs on an emulated disk. The lab's disk and the model both charge these costs.

use crate::text::printable;
use crate::units::{GIB, MIB, show_bytes, show_nanos};
use std::fmt;
use std::str::FromStr;

/// A move this long or longer costs the whole of [`DiskCosts::seek_ns`].
const LONG_SEEK_BYTES: u64 = GIB;
/// The share of a long seek that even the shortest one costs, while the head settles.
const SETTLE_SHARE: f64 = 0.125;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DiskCosts {
    /// Paid by every request.
    pub latency_ns: u64,
    /// A long move of the head. Shorter ones cost less, by the square root of their length.
    pub seek_ns: u64,
    /// One turn of the platter. A request that needs a seek waits for half of it.
    pub rotation_ns: u64,
    pub bytes_per_second: u64,
}

impl DiskCosts {
    /// A 7,200 rpm disk as fast as those of the classic reports.
    pub const HDD: Self = Self {
        latency_ns: 0,
        seek_ns: 8_000_000,
        rotation_ns: 8_333_333,
        bytes_per_second: 35 * MIB,
    };

    /// A SATA flash drive, which serves one request at a time.
    pub const SSD: Self =
        Self { latency_ns: 100_000, seek_ns: 0, rotation_ns: 0, bytes_per_second: 500 * MIB };

    pub fn transfer_ns(&self, bytes: u64) -> u64 {
        let nanos = u128::from(bytes) * 1_000_000_000 / u128::from(self.bytes_per_second.max(1));
        u64::try_from(nanos).unwrap_or(u64::MAX)
    }

    fn positioning_ns(&self, from: u64, to: u64) -> u64 {
        let length = (from.abs_diff(to) as f64 / LONG_SEEK_BYTES as f64).min(1.0);
        let seek_ns = self.seek_ns as f64 * (SETTLE_SHARE + (1.0 - SETTLE_SHARE) * length.sqrt());
        let jump_ns = (seek_ns as u64).saturating_add(self.rotation_ns / 2);
        // A short gap ahead passes under the head sooner than a seek would end.
        to.checked_sub(from).map_or(jump_ns, |gap| self.transfer_ns(gap).min(jump_ns))
    }
}

impl fmt::Display for DiskCosts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/s", show_bytes(self.bytes_per_second))?;
        [("seek", self.seek_ns), ("rotation", self.rotation_ns), ("latency", self.latency_ns)]
            .into_iter()
            .filter(|(_, nanos)| *nanos > 0)
            .try_for_each(|(name, nanos)| write!(out, ", {name} {}", show_nanos(nanos)))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("no disk is named '{}'; the emulated disks are hdd and ssd", printable(.0))]
pub struct UnknownDisk(String);

impl FromStr for DiskCosts {
    type Err = UnknownDisk;

    fn from_str(name: &str) -> Result<Self, UnknownDisk> {
        match name.trim().to_lowercase().as_str() {
            "hdd" => Ok(Self::HDD),
            "ssd" => Ok(Self::SSD),
            _ => Err(UnknownDisk(name.to_owned())),
        }
    }
}

/// A disk with one head, which stays where its last request ended.
#[derive(Debug, Clone)]
pub struct Disk {
    costs: DiskCosts,
    head_offset: u64,
}

impl Disk {
    pub fn new(costs: DiskCosts) -> Self {
        Self { costs, head_offset: 0 }
    }

    /// Serves a read or a write, and returns the nanoseconds that it takes.
    pub fn serve(&mut self, offset: u64, bytes: u64) -> u64 {
        let positioning_ns = self.costs.positioning_ns(self.head_offset, offset);
        self.head_offset = offset.saturating_add(bytes);
        positioning_ns
            .saturating_add(self.costs.latency_ns)
            .saturating_add(self.costs.transfer_ns(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::KIB;

    fn rewrite_ns(costs: DiskCosts, window_bytes: u64) -> u64 {
        let mut disk = Disk::new(costs);
        (0..32 * MIB / window_bytes)
            .map(|index| index * window_bytes)
            .map(|offset| disk.serve(offset, window_bytes) + disk.serve(offset, window_bytes))
            .sum()
    }

    #[test]
    fn a_sequential_scan_pays_only_for_transfer() {
        let mut disk = Disk::new(DiskCosts::HDD);
        let total_ns: u64 = (0..35).map(|index| disk.serve(index * MIB, MIB)).sum();
        assert!(total_ns.abs_diff(1_000_000_000) < 100, "{total_ns}");
    }

    #[test]
    fn small_windows_cost_a_spinning_disk_far_more_than_flash() {
        let penalty =
            |costs| rewrite_ns(costs, 64 * KIB) as f64 / rewrite_ns(costs, 4 * MIB) as f64;
        assert!(penalty(DiskCosts::HDD) > 2.0);
        assert!(penalty(DiskCosts::SSD) < 2.0);
    }

    #[test]
    fn longer_moves_cost_more_up_to_a_long_seek() {
        let costs = DiskCosts::HDD;
        let moves = [4 * KIB, MIB, 100 * MIB, GIB].map(|to| costs.positioning_ns(0, to));
        assert!(moves.is_sorted_by(|shorter, longer| shorter < longer), "{moves:?}");
        assert_eq!(costs.positioning_ns(u64::MAX, 0), costs.seek_ns + costs.rotation_ns / 2);
    }
}
