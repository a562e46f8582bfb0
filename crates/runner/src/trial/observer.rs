//! What every source of device counts does while a phase runs.

use super::worker_state::POLL_INTERVAL;
use iocause_core::Counts;
use iocause_workload::trial::Trial;
use std::time::Duration;

/// Watches the device while phases run.
pub trait Observer {
    /// A phase's clock starts.
    fn begin(&mut self);

    /// How long it may go without a [`Observer::poll`].
    fn interval(&self) -> Duration {
        POLL_INTERVAL
    }

    fn poll(&mut self);

    /// The phase is over. Returns its device counts.
    fn end(&mut self) -> Counts;

    /// Whether it left off exact counts because they would have slowed the workers.
    fn gave_way(&self) -> bool {
        false
    }

    /// Adds what it saw of all the phases.
    fn conclude(&mut self, _trial: &mut Trial) {}
}

/// `calls` with the device's side taken from `device`.
pub fn with_device_counts(calls: Counts, device: Counts) -> Counts {
    Counts {
        device_read_requests: device.device_read_requests,
        device_read_bytes: device.device_read_bytes,
        device_write_requests: device.device_write_requests,
        device_write_bytes: device.device_write_bytes,
        ..calls
    }
}
