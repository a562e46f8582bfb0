//! A process's cgroups, of version 1 or 2: their limits on I/O and on memory, and their counters.

use crate::block_devices::parse_id;
use crate::mounts::Mount;
use crate::pressure::{keyed, refault_pages};
use crate::procfs::numbers;
use iocause_core::event::Direction::{self, Read, Write};
use iocause_core::surroundings::LimitUnit::{self, Bytes, Requests};
use iocause_core::surroundings::{DeviceId, IoLimit};
use iocause_core::text::{from_bytes, from_os};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// The names of one kind of cap, and of the counter of its use.
struct CapNames {
    direction: Direction,
    unit: LimitUnit,
    v1_file: &'static str,
    v2_key: &'static str,
    v2_counter: &'static str,
}

#[rustfmt::skip]
const CAPS: [CapNames; 4] = [
    CapNames { direction: Read, unit: Bytes, v1_file: "blkio.throttle.read_bps_device", v2_key: "rbps=", v2_counter: "rbytes=" },
    CapNames { direction: Write, unit: Bytes, v1_file: "blkio.throttle.write_bps_device", v2_key: "wbps=", v2_counter: "wbytes=" },
    CapNames { direction: Read, unit: Requests, v1_file: "blkio.throttle.read_iops_device", v2_key: "riops=", v2_counter: "rios=" },
    CapNames { direction: Write, unit: Requests, v1_file: "blkio.throttle.write_iops_device", v2_key: "wiops=", v2_counter: "wios=" },
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Controller {
    Io,
    Memory,
}

/// The text of a process's `cgroup` file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Membership(pub Vec<u8>);

impl Membership {
    /// The path in the hierarchy of version 1 that has `controller`; for `""`, in that of version 2.
    fn path(&self, controller: &str) -> Option<&Path> {
        self.0.split(|byte| *byte == b'\n').find_map(|line| {
            let mut fields = line.splitn(3, |byte| *byte == b':').skip(1);
            let (mut names, path) = (fields.next()?.split(|byte| *byte == b','), fields.next()?);
            names
                .any(|name| name == controller.as_bytes())
                .then(|| Path::new(OsStr::from_bytes(path)))
        })
    }

    /// The path that says most about whose process it is.
    pub fn most_telling(&self) -> Option<String> {
        let paths = ["name=systemd", "blkio", ""].into_iter().filter_map(|name| self.path(name));
        paths.max_by_key(|path| path.components().count()).map(from_os)
    }

    /// The cgroups whose limits bind the process, its own first. `None` if they are not mounted.
    pub fn cgroups(&self, controller: Controller, mounts: &[Mount]) -> Option<Vec<Cgroup>> {
        let v1_name = if controller == Controller::Io { "blkio" } else { "memory" };
        let is_v1 = self.path(v1_name).is_some();
        let Some(path) = self.path(v1_name).or(self.path("")) else { return Some(Vec::new()) };
        let is_hierarchy = |mount: &&Mount| match is_v1 {
            true => {
                mount.filesystem == "cgroup" && mount.options.split(',').any(|it| it == v1_name)
            }
            false => mount.filesystem == "cgroup2",
        };
        let holds_path = |mount: &&Mount| {
            let rest = path.strip_prefix(&mount.root);
            rest.is_ok_and(|rest| rest.components().all(|part| part != Component::ParentDir))
        };
        let hierarchies = mounts.iter().filter(is_hierarchy).filter(holds_path);
        let mount = hierarchies.min_by_key(|mount| mount.root.components().count())?;
        let levels = path.ancestors().map_while(|level| {
            let directory = mount.point.join(level.strip_prefix(&mount.root).ok()?);
            Some(Cgroup { path: from_os(level), directory, is_v1 })
        });
        // In version 1, a cap on I/O does not reach the cgroups below it.
        Some(
            levels
                .take(if is_v1 && controller == Controller::Io { 1 } else { usize::MAX })
                .collect(),
        )
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cgroup {
    /// From the root of the hierarchy.
    pub path: String,
    directory: PathBuf,
    is_v1: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemoryLimit {
    pub file: String,
    pub bytes: u64,
}

impl Cgroup {
    fn read(&self, name: &str) -> Option<Vec<u8>> {
        std::fs::read(self.directory.join(name)).ok()
    }

    pub fn io_limits(&self) -> Vec<IoLimit> {
        let v2_text = if self.is_v1 { None } else { self.read("io.max") };
        let mut limits = Vec::new();
        for cap in &CAPS {
            let (file, key, text) = match self.is_v1 {
                true => (cap.v1_file, "", self.read(cap.v1_file)),
                false => ("io.max", cap.v2_key, v2_text.clone()),
            };
            let text = from_bytes(&text.unwrap_or_default());
            let set = by_device(&text, key).filter(|(_, per_second)| *per_second > 0);
            limits.extend(set.map(|(device, per_second)| IoLimit {
                cgroup: self.path.clone(),
                file: from_os(self.directory.join(file)),
                device,
                direction: cap.direction,
                unit: cap.unit,
                per_second,
            }));
        }
        limits
    }

    /// All that the cgroup has ever asked of the limit's device, in the limit's direction and unit.
    pub fn io_used(&self, limit: &IoLimit) -> Option<u64> {
        let cap =
            CAPS.iter().find(|it| (it.direction, it.unit) == (limit.direction, limit.unit))?;
        let v1_key = if limit.direction == Read { "Read " } else { "Write " };
        let (file, key) = match (self.is_v1, limit.unit) {
            (true, Bytes) => ("blkio.throttle.io_service_bytes", v1_key),
            (true, Requests) => ("blkio.throttle.io_serviced", v1_key),
            (false, _) => ("io.stat", cap.v2_counter),
        };
        let text = from_bytes(&self.read(file)?);
        let used = by_device(&text, key).find(|(device, _)| *device == limit.device);
        Some(used.map_or(0, |(_, used)| used))
    }

    /// Version 1 writes "no limit" as a huge number.
    pub fn memory_limit(&self) -> Option<MemoryLimit> {
        let files: &[&str] =
            if self.is_v1 { &["memory.limit_in_bytes"] } else { &["memory.max", "memory.high"] };
        let limits = files.iter().filter_map(|name| {
            let bytes = numbers(&self.read(name)?).next().filter(|bytes| *bytes < 1 << 62)?;
            Some(MemoryLimit { file: from_os(self.directory.join(name)), bytes })
        });
        limits.min_by_key(|limit| limit.bytes)
    }

    /// What can still be used under the limit, counting cache that has not been used lately.
    pub fn free_memory_bytes(&self) -> Option<u64> {
        let (usage, idle) = match self.is_v1 {
            true => ("memory.usage_in_bytes", "total_inactive_file"),
            false => ("memory.current", "inactive_file"),
        };
        let (limit_bytes, used_bytes) =
            (self.memory_limit()?.bytes, numbers(&self.read(usage)?).next()?);
        let idle_bytes = self.read("memory.stat").and_then(|stat| keyed(&stat, idle)).unwrap_or(0);
        Some(limit_bytes.saturating_sub(used_bytes.saturating_sub(idle_bytes)))
    }

    /// A count that rises whenever the cgroup meets its own memory limit.
    pub fn memory_shortages(&self) -> Option<u64> {
        if self.is_v1 {
            // Where swap is limited too, as Docker does it, that limit is tried first.
            let count = |name| numbers(&self.read(name)?).next();
            let with_swap = count("memory.memsw.failcnt").unwrap_or(0);
            return Some(count("memory.failcnt")?.saturating_add(with_swap));
        }
        let events = self.read("memory.events.local").or_else(|| self.read("memory.events"))?;
        Some(keyed(&events, "high")?.saturating_add(keyed(&events, "max")?))
    }

    /// File pages that came back after they were reclaimed, here and below.
    pub fn refault_pages(&self) -> Option<u64> {
        refault_pages(&self.read("memory.stat")?)
    }
}

/// From lines that begin with a device's number, the number that follows `key`.
fn by_device<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = (DeviceId, u64)> {
    let label = format!(" {key}");
    text.lines().filter_map(move |line| {
        let (before, after) = line.split_once(&label)?;
        // `io.stat` puts a device with no counters on the same line as the next one.
        let device = before.split(' ').filter_map(parse_id).next_back()?;
        Some((device, after.split(' ').next()?.parse().ok()?))
    })
}

#[cfg(test)]
mod tests;
