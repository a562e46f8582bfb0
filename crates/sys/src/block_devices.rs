//! Block devices: their counters in `/proc/diskstats`, and how `/sys` says that they are related.

use crate::procfs::numbers;
use iocause_core::surroundings::{DeviceId, Requests};
use iocause_core::text::{from_bytes, from_os};
use rustix::fs::{major, makedev, minor};
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

const SECTOR_BYTES: u64 = 512;

/// A line of `/proc/diskstats`. The kernel prints times as 32 bits of milliseconds, which wrap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DiskCounters {
    reads: Completions,
    writes: Completions,
    discards: Completions,
    flushes: Completions,
    busy_ms: u32,
    pub in_flight: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Completions {
    count: u64,
    sectors: u64,
    ms: u32,
}

impl Completions {
    fn since(self, earlier: Self) -> Requests {
        Requests {
            count: self.count.saturating_sub(earlier.count),
            bytes: self.sectors.saturating_sub(earlier.sectors).saturating_mul(SECTOR_BYTES),
            ns: growth_ns(self.ms, earlier.ms),
        }
    }
}

/// A small step back is a device that was made anew, and not a wrap.
fn growth_ns(now_ms: u32, earlier_ms: u32) -> u64 {
    u64::try_from(now_ms.wrapping_sub(earlier_ms).cast_signed()).unwrap_or(0) * 1_000_000
}

impl DiskCounters {
    /// The growth of reads, writes, flushes and discards.
    pub fn requests_since(&self, earlier: &Self) -> [Requests; 4] {
        [
            self.reads.since(earlier.reads),
            self.writes.since(earlier.writes),
            self.flushes.since(earlier.flushes),
            self.discards.since(earlier.discards),
        ]
    }

    pub fn busy_ns_since(&self, earlier: &Self) -> u64 {
        growth_ns(self.busy_ms, earlier.busy_ms)
    }
}

/// Each device's number, name and counters. Partitions are among them.
pub fn parse_diskstats(text: &[u8]) -> impl Iterator<Item = (DeviceId, &str, DiskCounters)> {
    text.split(|byte| *byte == b'\n').filter_map(|line| {
        let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace();
        let id = DeviceId(makedev(words.next()?.parse().ok()?, words.next()?.parse().ok()?));
        let name = words.next()?;
        // Discards came with Linux 4.18, and flushes with 5.5.
        let (mut fields, mut len) = ([0u64; 17], 0);
        for (field, word) in fields.iter_mut().zip(words) {
            *field = word.parse().ok()?;
            len += 1;
        }
        let at = |first: usize| Completions {
            count: fields[first],
            sectors: fields[first + 2],
            ms: fields[first + 3] as u32,
        };
        let counters = DiskCounters {
            reads: at(0),
            writes: at(4),
            discards: at(11),
            flushes: Completions { count: fields[15], sectors: 0, ms: fields[16] as u32 },
            in_flight: fields[8] as u32,
            busy_ms: fields[9] as u32,
        };
        (len >= 11).then_some((id, name, counters))
    })
}

/// A number such as `8:16`.
pub fn parse_id(text: &str) -> Option<DeviceId> {
    let (major, minor) = text.trim().split_once(':')?;
    Some(DeviceId(makedev(major.parse().ok()?, minor.parse().ok()?)))
}

fn directory_of(id: DeviceId) -> PathBuf {
    format!("/sys/dev/block/{}:{}", major(id.0), minor(id.0)).into()
}

fn id_in(directory: &Path) -> Option<DeviceId> {
    parse_id(&from_bytes(&fs::read(directory.join("dev")).ok()?))
}

fn ids_under(directory: &Path) -> Vec<DeviceId> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| id_in(&entry.path())).map(whole).collect()
}

/// Its name in `/dev`.
pub fn name_of(id: DeviceId) -> Option<String> {
    fs::read_link(directory_of(id)).ok()?.file_name().map(from_os)
}

/// The device of which `id` is a partition, or else `id`.
pub fn whole(id: DeviceId) -> DeviceId {
    let directory = directory_of(id);
    let is_partition = directory.join("partition").exists();
    is_partition.then(|| id_in(&directory.join(".."))).flatten().unwrap_or(id)
}

/// The device that a path such as `/dev/sda1` names. A container may lack the node, and yet have `/sys`.
pub fn named(path: &Path) -> Option<DeviceId> {
    match fs::metadata(path) {
        Ok(node) => node.file_type().is_block_device().then(|| DeviceId(node.rdev())),
        Err(_) => id_in(&Path::new("/sys/class/block").join(path.strip_prefix("/dev").ok()?)),
    }
}

/// The whole devices of the btrfs filesystem that has `member` among them.
pub fn btrfs_members(member: DeviceId) -> Vec<DeviceId> {
    let filesystems = fs::read_dir("/sys/fs/btrfs").into_iter().flatten().flatten();
    let mut lists = filesystems.map(|entry| entry.path().join("devices"));
    let list = name_of(member).and_then(|name| lists.find(|list| list.join(&name).exists()));
    list.map_or_else(|| vec![whole(member)], |list| ids_under(&list))
}

/// Whether a device is known to spin. Virtual disks and cloud volumes often set `rotational` too, so
/// a SCSI or SATA disk must also state its speed. A loop device has only the flag, which a lab sets.
pub fn is_spinning(id: DeviceId) -> bool {
    let directory = directory_of(id);
    let lower = ids_under(&directory.join("slaves"));
    if !lower.is_empty() {
        return lower.into_iter().all(is_spinning);
    }
    let read = |name| fs::read(directory.join(name)).unwrap_or_default();
    // In the page of Block Device Characteristics, 0 is "not reported" and 1 is solid state.
    let has_speed = matches!(
        read("device/vpd_pgb1")[..],
        [_, _, _, _, high, low, ..] if u16::from_be_bytes([high, low]) > 0x400
    );
    read("queue/rotational").starts_with(b"1") && (has_speed || directory.join("loop").exists())
}

/// The whole devices that a volume of LVM, dm-crypt or RAID is built on, at any depth.
pub fn beneath(id: DeviceId) -> Vec<DeviceId> {
    let lower = ids_under(&directory_of(id).join("slaves"));
    lower.into_iter().flat_map(|lower| beneath(lower).into_iter().chain([lower])).collect()
}

/// Whether the kernel counts the device's requests, which `queue/iostats` can turn off.
pub fn has_counters(id: DeviceId) -> bool {
    let directory = directory_of(id);
    let read = |name| fs::read(directory.join(name)).unwrap_or_default();
    // Drivers that keep the counters themselves, such as zram's, leave the switch off.
    read("queue/iostats").trim_ascii() != b"0" || numbers(&read("stat")).any(|count| count > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(line: &str) -> DiskCounters {
        parse_diskstats(line.as_bytes()).next().unwrap().2
    }

    #[test]
    fn growth_is_in_bytes_and_nanoseconds_and_survives_a_wrap() {
        let before = only(" 254 0 vda 10 1 80 5 20 2 160 4294967295 0 100 9 1 0 8 1 3 2");
        let after = only(" 254 0 vda 12 1 96 8 21 2 168 1 4 107 9 2 0 24 2 7 8");
        let grown = after.requests_since(&before).map(|it| (it.count, it.bytes, it.ns / 1_000_000));
        assert_eq!(grown, [(2, 8192, 3), (1, 4096, 2), (4, 0, 6), (1, 8192, 1)]);
        assert_eq!((after.busy_ns_since(&before), after.in_flight), (7_000_000, 4));
        assert_eq!(before.requests_since(&after), [Requests::default(); 4]);
    }

    #[test]
    fn old_lines_are_read_and_odd_ones_are_left_out() {
        let text = b"8 0 sda 1 0 8 1 0 0 0 0 0 1 1\n8 1 cut 1 2\n\xff\n8 x y\n\n\
                     8 2 big 99999999999999999999 0 8 1 0 0 0 0 0 1 1";
        let names: Vec<_> = parse_diskstats(text).map(|(id, name, _)| (id, name)).collect();
        assert_eq!(names, [(parse_id("8:0\n").unwrap(), "sda")]);
    }
}
