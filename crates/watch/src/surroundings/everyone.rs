//! Samples what lies around every process at once, a window at a time.

use super::clock::StreamClock;
use super::devices::Devices;
use super::io_limits::IoLimits;
use super::memory::Memory;
use super::outbox::Outbox;
use crate::window::{DeviceWindow, Window};
use iocause_core::Event;
use iocause_core::event::FileKind;
use iocause_core::evidence::Facts;
use iocause_core::file_table::LruMap;
use iocause_core::surroundings::{
    DeviceId, DeviceInfo, IoLimitUse, MemoryUse, Pressure, Surroundings,
};
use iocause_sys::block_devices;
use iocause_sys::cgroups::{Controller, Membership};
use iocause_sys::mounts::{self, Mount};
use iocause_sys::pressure::Stalls;
use iocause_sys::procfs::ProcDir;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

const REMEMBERED_FILESYSTEMS: usize = 1024;
const REMEMBERED_DEVICES: usize = 1024;
/// A device's name and kind are looked up again this often, since its number may go to another.
const DESCRIPTION_NS: u64 = 10_000_000_000;

pub struct Everyone {
    pub facts: Facts,
    origin: Instant,
    /// Empty for all.
    watched: Vec<DeviceId>,
    devices: Devices,
    /// With the time at which each was looked up.
    descriptions: LruMap<DeviceId, (DeviceInfo, u64)>,
    /// The disk that each filesystem's requests last went to.
    disks: LruMap<u64, DeviceId>,
    cgroup_mounts: Vec<Mount>,
    /// When each set of cgroups was last met.
    memberships: LruMap<Membership, u64>,
    io_limits: IoLimits,
    memory: Memory,
    stalls: Option<Stalls>,
    outbox: Outbox,
}

impl Everyone {
    /// Reads every counter once.
    pub fn new(proc: &ProcDir, watched: Vec<DeviceId>) -> Self {
        let mut cgroup_mounts = mounts::all();
        cgroup_mounts.retain(|mount| mount.filesystem.starts_with("cgroup"));
        let own = Membership(proc.read("self/cgroup").unwrap_or_default());
        let is_mounted = |controller| own.cgroups(controller, &cgroup_mounts).is_some();
        let mut facts = Facts::empty();
        facts.set(Facts::DEVICE_LOAD, proc.read("diskstats").is_some_and(|text| !text.is_empty()));
        facts.set(Facts::LIMITS, is_mounted(Controller::Io) && is_mounted(Controller::Memory));
        let mut everyone = Self {
            facts,
            origin: Instant::now(),
            watched,
            devices: Devices::default(),
            descriptions: LruMap::new(REMEMBERED_DEVICES),
            disks: LruMap::new(REMEMBERED_FILESYSTEMS),
            cgroup_mounts,
            memberships: LruMap::new(super::io_limits::MAX_CGROUPS),
            io_limits: IoLimits::default(),
            memory: Memory::new(proc),
            stalls: Stalls::read(proc),
            outbox: Outbox::new(StreamClock::new(false)),
        };
        everyone.devices.sample(proc, &(0..0));
        everyone.memory.sample(proc, 0, false, &mut everyone.outbox);
        everyone
    }

    fn now_ns(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    /// Some process that waits or moves data is in these cgroups. The counters of those that are new
    /// are read at once, so that their first window counts.
    pub fn cover<M: AsRef<Membership>>(&mut self, memberships: impl Iterator<Item = M>) {
        let (now_ns, mut has_new) = (self.now_ns(), false);
        for membership in memberships {
            let membership = membership.as_ref();
            let met_ns = self.memberships.get(membership).copied();
            has_new |= met_ns.is_none_or(|met_ns| now_ns >= met_ns + super::io_limits::FORGET_NS);
            self.memberships.insert(membership.clone(), now_ns);
            let cgroups = |controller| {
                membership.cgroups(controller, &self.cgroup_mounts).unwrap_or_default()
            };
            self.io_limits.cover(cgroups(Controller::Io), now_ns);
            self.memory.cover(cgroups(Controller::Memory), now_ns);
        }
        if has_new {
            self.io_limits.sample(&(now_ns..now_ns), &self.devices, &mut self.outbox);
        }
    }

    /// Adds its devices, limits and pressure to a window that has just ended.
    pub fn complete(&mut self, window: &mut Window, proc: &ProcDir) {
        let (now_ns, during_ns) = (self.now_ns(), 0..window.duration_ns);
        self.complete_devices(window, proc, now_ns);
        self.io_limits.sample(&(now_ns..now_ns), &self.devices, &mut self.outbox);
        self.memory.sample(proc, now_ns, true, &mut self.outbox);
        self.outbox.send(&mut |event: &Event| {
            let Event::Surroundings(event) = event else { return };
            match &**event {
                Surroundings::IoLimit(usage) => add_limit(window, usage),
                Surroundings::Memory(usage @ MemoryUse { was_short: true, .. }) => {
                    window.memory.push(usage.clone())
                }
                _ => {}
            }
        });
        let earlier = self.stalls;
        self.stalls = earlier.and_then(|_| Stalls::read(proc));
        window.pressure = earlier.zip(self.stalls).map(|(earlier, now)| Pressure {
            during_ns,
            io_ns: now.io_ns.saturating_sub(earlier.io_ns),
            memory_ns: now.memory_ns.saturating_sub(earlier.memory_ns),
        });
    }

    fn complete_devices(&mut self, window: &mut Window, proc: &ProcDir, now_ns: u64) {
        let mut devices: BTreeMap<_, _> =
            window.devices.drain(..).map(|it| (it.info.id, it)).collect();
        for load in self.devices.sample(proc, &(0..window.duration_ns.max(1))) {
            let id = load.device;
            devices.entry(id).or_insert_with(|| DeviceWindow::idle(id)).load = Some(load);
        }
        for (disk, filesystem) in self.filesystems_in(window) {
            let device = devices.entry(disk).or_insert_with(|| DeviceWindow::idle(disk));
            device.info.filesystems.extend(filesystem);
        }
        devices.retain(|id, _| self.watched.is_empty() || self.watched.contains(id));
        for DeviceWindow { info, .. } in devices.values_mut() {
            let filesystems = std::mem::take(&mut info.filesystems);
            *info = DeviceInfo { filesystems, ..self.describe(info.id, now_ns) };
        }
        window.devices = devices.into_values().collect();
    }

    /// The disks that a window's sums are on, with each of its filesystems that they hold.
    fn filesystems_in(&mut self, window: &Window) -> BTreeSet<(DeviceId, Option<u64>)> {
        let mut found = BTreeSet::new();
        for traffic in window.processes.iter().flat_map(|process| &process.sums.traffic) {
            let filesystem = traffic.file.and_then(|id| Some(window.file(id)?.inode?.0));
            found.extend(traffic.device.map(|disk| (disk, filesystem)));
        }
        for (disk, filesystem) in &found {
            filesystem.inspect(|filesystem| self.disks.insert(*filesystem, *disk));
        }
        let local = window
            .files
            .iter()
            .filter(|it| !matches!(it.kind, FileKind::Memory | FileKind::Remote));
        for filesystem in local.filter_map(|file| Some(file.inode?.0)).collect::<BTreeSet<u64>>() {
            // btrfs and overlayfs have numbers of no device, and only their requests show their disks.
            let disk = self.disks.get(&filesystem).copied().or_else(|| {
                (rustix::fs::major(filesystem) != 0)
                    .then(|| block_devices::whole(DeviceId(filesystem)))
            });
            if let Some(disk) = disk {
                self.disks.insert(filesystem, disk);
                found.insert((disk, Some(filesystem)));
            }
        }
        found
    }

    fn describe(&mut self, id: DeviceId, now_ns: u64) -> DeviceInfo {
        if let Some((info, _)) =
            self.descriptions.get(&id).filter(|(_, at_ns)| now_ns < at_ns + DESCRIPTION_NS)
        {
            return info.clone();
        }
        // This lets the use of the limits on it through.
        self.devices.announce(id, id.0, &mut self.outbox);
        let number = || format!("{}:{}", rustix::fs::major(id.0), rustix::fs::minor(id.0));
        let info = DeviceInfo {
            name: block_devices::name_of(id).unwrap_or_else(number),
            is_spinning: block_devices::is_spinning(id),
            ..DeviceWindow::idle(id).info
        };
        self.descriptions.insert(id, (info.clone(), now_ns));
        info
    }
}

fn add_limit(window: &mut Window, usage: &IoLimitUse) {
    match window.io_limits.iter_mut().find(|known| known.limit == usage.limit) {
        Some(known) => known.used = known.used.saturating_add(usage.used),
        None => {
            window.io_limits.push(IoLimitUse { during_ns: 0..window.duration_ns, ..usage.clone() })
        }
    }
}
