//! What went on around a watched program: its devices, its neighbours and its limits.
//!
//! A recording stores these as JSON, so a field's name never changes, and a new one has a default.

use crate::op::Direction;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A whole block device, as `st_rdev` encodes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceId(pub u64);

/// Every amount is the growth over `during_ns`, on the stream's clock.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Surroundings {
    /// The time of day at which the stream's clock read zero.
    Clock {
        unix_ns: u64,
    },
    /// It comes before all else about its device. A later one replaces it.
    Device(DeviceInfo),
    DeviceLoad(DeviceLoad),
    /// How long requests took, whoever made them: the middle of each bucket in nanoseconds, and its
    /// count. Later ones add to earlier ones.
    DeviceLatency {
        device: DeviceId,
        direction: Direction,
        buckets: Vec<(u64, u64)>,
    },
    Neighbour(NeighbourTraffic),
    IoLimit(IoLimitUse),
    Memory(MemoryUse),
    Pressure(Pressure),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub id: DeviceId,
    /// As in `/dev`, such as `nvme0n1`.
    pub name: String,
    /// The `device` of each of the stream's inodes that lies on it. Empty for a device that the
    /// program did not use, but that was busy while it waited for another process.
    pub filesystems: Vec<u64>,
    /// It is known to be a spinning disk, or built only on such disks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_spinning: bool,
}

/// Requests that completed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    pub count: u64,
    pub bytes: u64,
    /// The sum of their latencies.
    pub ns: u64,
}

/// What a device did for everyone, from its own counters.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceLoad {
    pub device: DeviceId,
    pub during_ns: Range<u64>,
    pub reads: Requests,
    pub writes: Requests,
    pub flushes: Requests,
    pub discards: Requests,
    /// How long it had at least one request.
    pub busy_ns: u64,
    /// Requests in flight at the end.
    pub in_flight: u32,
}

/// A process outside the watch. Write-back belongs to whoever dirtied the data.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Neighbour {
    /// `None` where it could not be told, as for data that was dirtied before the watch.
    pub pid: Option<u32>,
    pub process: Option<String>,
    /// Its path from the root of the hierarchy.
    pub cgroup: Option<String>,
}

/// Never the program's own traffic, iocause's, or the filesystem's journal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NeighbourTraffic {
    pub device: DeviceId,
    pub during_ns: Range<u64>,
    pub neighbour: Neighbour,
    /// The file that most of it went to.
    pub path: Option<String>,
    /// Their latencies are 0, and so are their counts in an estimate.
    pub reads: Requests,
    pub writes: Requests,
    /// It comes from the process's counters, held to what the device did, and not from requests.
    pub is_estimate: bool,
}

/// A cgroup's cap on one device.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IoLimit {
    /// The program's cgroup or one above it, from the root of the hierarchy.
    pub cgroup: String,
    /// The file that sets it, such as `/sys/fs/cgroup/db.slice/io.max`.
    pub file: String,
    pub device: DeviceId,
    pub direction: Direction,
    pub unit: LimitUnit,
    pub per_second: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LimitUnit {
    Requests,
    Bytes,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IoLimitUse {
    pub limit: IoLimit,
    pub during_ns: Range<u64>,
    /// What the whole cgroup asked of the device, in the limit's unit.
    pub used: u64,
}

/// The tightest memory limit over the program, or the whole machine's memory.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemoryUse {
    /// `None` for the machine.
    pub cgroup: Option<String>,
    /// The file that sets the limit.
    pub file: Option<String>,
    pub limit_bytes: u64,
    /// The kernel had to reclaim memory, since the last such event, to stay within the limit.
    pub was_short: bool,
    /// File data that came back into the page cache after it had been reclaimed, since the last one.
    pub refault_bytes: u64,
}

/// How long some task of the machine was stalled, from `/proc/pressure`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pressure {
    pub during_ns: Range<u64>,
    pub io_ns: u64,
    pub memory_ns: u64,
}
