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
        let last = self.devices.iter().find(|seen| seen.device == device).map(|seen| seen.last);
        let is_turn = last == Some(Direction::Write) && traffic.direction == Direction::Read;
        self.record_sum(device, traffic.direction, traffic.bytes, is_turn.into());
    }

    pub(super) fn record_sum(
        &mut self,
        device: Option<u64>,
        direction: Direction,
        bytes: u64,
        turns: u64,
    ) {
        if self.devices.len() < MAX_DEVICES
            && !self.devices.iter().any(|seen| seen.device == device)
        {
            self.devices.push(DeviceTurns {
                device,
                turns: 0,
                read_bytes: 0,
                write_bytes: 0,
                last: direction,
            });
        }
        let Some(seen) = self.devices.iter_mut().find(|seen| seen.device == device) else {
            return;
        };
        let sum =
            if direction == Direction::Read { &mut seen.read_bytes } else { &mut seen.write_bytes };
        *sum = sum.saturating_add(bytes);
        seen.turns += turns;
        seen.last = direction;
    }

    /// The device that turned most often.
    pub fn busiest(&self) -> Option<DeviceTurns> {
        self.devices.iter().copied().max_by_key(|seen| seen.turns)
    }
}
