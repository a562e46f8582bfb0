//! What a task is seen waiting for between its stops. Waits are sampled, since a stop costs more.

use super::meter::{Interval, Meter};
use crate::inspect::descriptors::Handles;
use crate::inspect::sample_counts::SampleCounts;
use crate::inspect::wait_channel::is_throttle;
use crate::inspect::waits::waiting_for;
use iocause_core::event::Activity;
use iocause_sys::procfs::{Scheduling, TaskState};

#[derive(Debug, Default)]
pub struct WaitSamples {
    /// Outside the calls that are followed to their exit.
    pub waits: SampleCounts<Activity>,
    /// Whether each wait for a device was a pause for write-back.
    pub throttles: SampleCounts<bool>,
    /// The kind of stream that this interval began with a call on.
    pub stream: Option<Activity>,
    last: Option<(Scheduling, Activity)>,
}

impl WaitSamples {
    pub fn sample_in_call(&mut self, task: &Handles) {
        match task.directory.wait_channel().as_str() {
            "0" | STOPPED => {}
            function => self.throttles.add(is_throttle(function)),
        }
    }

    /// A 32-bit program has other call numbers, so its waits cannot be named.
    pub fn sample_between_calls(&mut self, task: &Handles, meter: &Meter, is_native: bool) {
        let Some(scheduling) = meter.scheduling() else { return };
        let activity = match self.last {
            Some((then, activity)) if then == scheduling => activity,
            _ => match task_state(task) {
                Some(TaskState::Running) => return,
                Some(_) if task.directory.wait_channel() == STOPPED => return,
                Some(TaskState::InFault) => Activity::OtherDisk,
                Some(TaskState::InCall(call)) if is_native => {
                    waiting_for(&task.directory, task.memory, &call)
                }
                _ => Activity::Unseen,
            },
        };
        self.last = Some((scheduling, activity));
        self.waits.add(activity);
        if activity == Activity::OtherDisk {
            self.sample_in_call(task);
        }
    }

    /// Names a sleep that was too short to be seen.
    pub fn infer(&mut self, interval: Interval) {
        if self.waits.is_empty() && interval.asleep_ns > 0 {
            let device = (interval.read_bytes > 0).then_some(Activity::OtherDisk);
            let last = self.last.map(|(_, activity)| activity);
            self.waits.add(device.or(self.stream).or(last).unwrap_or(Activity::Other));
        }
    }

    pub fn end_interval(&mut self) {
        self.waits.clear();
        self.throttles.clear();
        self.stream = None;
    }
}

/// The wait channel of a task that has come to its next stop.
const STOPPED: &str = "ptrace_stop";

pub fn task_state(task: &Handles) -> Option<TaskState> {
    TaskState::read(&task.directory.open("syscall").ok()?)
}
