//! Samples the load of every block device, since the program may turn to any of them later.

use super::outbox::Outbox;
use iocause_core::surroundings::{DeviceId, DeviceInfo, DeviceLoad, Surroundings};
use iocause_sys::block_devices::{self, DiskCounters, parse_diskstats};
use iocause_sys::procfs::ProcDir;
use std::collections::BTreeMap;
use std::ops::Range;

struct Device {
    info: DeviceInfo,
    is_whole: Option<bool>,
    counters: DiskCounters,
    busy_ns: u64,
    /// The devices that it is built on, once it has been announced.
    beneath: Vec<DeviceId>,
}

#[derive(Default)]
pub struct Devices(BTreeMap<DeviceId, Device>);

impl Devices {
    /// What each whole device did since the last call, if it did anything.
    pub fn sample(&mut self, proc: &ProcDir, during_ns: &Range<u64>) -> Vec<DeviceLoad> {
        let is_baseline = during_ns.end == 0;
        let mut loads = Vec::new();
        for (id, name, now) in parse_diskstats(&proc.read("diskstats").unwrap_or_default()) {
            let device = self.0.entry(id).or_insert_with(|| Device::new(id, name.to_owned()));
            let earlier = std::mem::replace(&mut device.counters, now);
            if is_baseline
                || (now == earlier && now.in_flight == 0)
                || !*device.is_whole.get_or_insert_with(|| block_devices::whole(id) == id)
            {
                continue;
            }
            let [reads, writes, flushes, discards] = now.requests_since(&earlier);
            let busy_ns = now.busy_ns_since(&earlier);
            device.busy_ns = device.busy_ns.saturating_add(busy_ns);
            loads.push(DeviceLoad {
                device: id,
                during_ns: during_ns.clone(),
                reads,
                writes,
                flushes,
                discards,
                busy_ns,
                in_flight: now.in_flight,
            });
        }
        loads
    }

    /// Says that `filesystem` lies on a device, and returns whether that device's load can be seen.
    pub fn announce(&mut self, id: DeviceId, filesystem: u64, outbox: &mut Outbox) -> bool {
        let Some(name) =
            block_devices::name_of(id).or(self.0.get(&id).map(|it| it.info.name.clone()))
        else {
            return false;
        };
        // One that was made since the last sample has counted from zero.
        let device = self.0.entry(id).or_insert_with(|| Device::new(id, name));
        if !device.info.filesystems.contains(&filesystem) {
            device.info.filesystems.push(filesystem);
            device.info.is_spinning = block_devices::is_spinning(id);
            device.beneath = block_devices::beneath(id);
            outbox.push(Surroundings::Device(device.info.clone()));
        }
        block_devices::has_counters(id)
    }

    /// Announces those that the program did not use, but that were busy for so long.
    pub fn announce_busy(&self, min_busy_ns: u64, outbox: &mut Outbox) {
        for (id, device) in &self.0 {
            let is_used = outbox.is_announced(*id) || self.used_through(*id) != *id;
            if device.busy_ns > min_busy_ns && !is_used {
                outbox.push(Surroundings::Device(device.info.clone()));
            }
        }
    }

    /// The announced volume through which the program uses `id`, or else `id`.
    pub fn used_through(&self, id: DeviceId) -> DeviceId {
        let is_used = self.0.get(&id).is_some_and(|device| !device.info.filesystems.is_empty());
        let volume = self.0.values().find(|volume| !is_used && volume.beneath.contains(&id));
        volume.map_or(id, |volume| volume.info.id)
    }
}

impl Device {
    fn new(id: DeviceId, name: String) -> Self {
        Self {
            info: DeviceInfo { id, name, filesystems: Vec::new(), is_spinning: false },
            is_whole: None,
            counters: DiskCounters::default(),
            busy_ns: 0,
            beneath: Vec::new(),
        }
    }
}
