//! What lay around the program: its devices, the memory that it had, and the time of day.

use super::devices::Devices;
use iocause_core::surroundings::{MemoryUse, Pressure, Surroundings};

const MAX_MEMORY_LIMITS: usize = 16;

#[derive(Debug, Default)]
pub struct Host {
    pub devices: Devices,
    /// The time of day at which the run began.
    pub start_unix_ns: Option<u64>,
    /// The sums for each limit.
    pub memory: Vec<MemoryUse>,
    pub pressure: Option<Pressure>,
}

impl Host {
    pub(super) fn record(&mut self, event: &Surroundings) -> Option<()> {
        let devices = &mut self.devices;
        match event {
            Surroundings::Clock { unix_ns } => self.start_unix_ns = Some(*unix_ns),
            Surroundings::Device(info) => devices.describe(info),
            Surroundings::DeviceLoad(load) => devices.get_mut(load.device)?.record_load(load),
            Surroundings::DeviceLatency { device, direction, buckets } => {
                devices.get_mut(*device)?.record_latencies(*direction, buckets)
            }
            Surroundings::Neighbour(traffic) => {
                devices.get_mut(traffic.device)?.record_neighbour(traffic)
            }
            Surroundings::IoLimit(usage) => {
                devices.get_mut(usage.limit.device)?.record_limit(usage)
            }
            Surroundings::Memory(usage) => self.record_memory(usage),
            Surroundings::Pressure(pressure) => {
                let sum = self.pressure.get_or_insert_default();
                sum.during_ns.end = pressure.during_ns.end;
                sum.io_ns = sum.io_ns.saturating_add(pressure.io_ns);
                sum.memory_ns = sum.memory_ns.saturating_add(pressure.memory_ns);
            }
        }
        Some(())
    }

    fn record_memory(&mut self, usage: &MemoryUse) {
        if let Some(sum) = self.memory.iter_mut().find(|sum| sum.cgroup == usage.cgroup) {
            *sum = MemoryUse {
                was_short: sum.was_short || usage.was_short,
                refault_bytes: sum.refault_bytes.saturating_add(usage.refault_bytes),
                ..usage.clone()
            };
        } else if self.memory.len() < MAX_MEMORY_LIMITS {
            self.memory.push(usage.clone());
        }
    }
}
