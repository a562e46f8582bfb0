//! How often one device turns from writing to reading.

use iocause_core::event::{Direction, Traffic};

const MAX_DEVICES: usize = 16;

#[derive(Debug, Clone, Copy)]
pub struct DeviceTurns {
    /// `None` where the source does not know its files' devices.
    pub device: Option<u64>,
    /// How many times a read followed a write.
    pub turns: u64,
    pub read_bytes: u64,
    pub write_bytes: u64,
    last: Direction,
}

#[derive(Debug, Default)]
pub struct Turns {
    devices: Vec<DeviceTurns>,
}

impl Turns {
    pub(super) fn record(&mut self, device: Option<u64>, traffic: &Traffic) {
        if self.devices.len() < MAX_DEVICES
            && !self.devices.iter().any(|seen| seen.device == device)
        {
            let last = traffic.direction;
            self.devices.push(DeviceTurns {
                device,
                turns: 0,
                read_bytes: 0,
                write_bytes: 0,
                last,
            });
        }
        let Some(seen) = self.devices.iter_mut().find(|seen| seen.device == device) else {
            return;
        };
        match traffic.direction {
            Direction::Read => {
                seen.turns += u64::from(seen.last == Direction::Write);
                seen.read_bytes = seen.read_bytes.saturating_add(traffic.bytes);
            }
            Direction::Write => seen.write_bytes = seen.write_bytes.saturating_add(traffic.bytes),
        }
        seen.last = traffic.direction;
    }

    /// The device that turned most often.
    pub fn busiest(&self) -> Option<DeviceTurns> {
        self.devices.iter().copied().max_by_key(|seen| seen.turns)
    }
}
