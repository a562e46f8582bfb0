//! What a task is seen waiting for between its stops. Waits are sampled, since a stop costs more.

use super::meter::{Interval, Meter};
use crate::inspect::descriptors::{Handles, Resolver};
use crate::inspect::sightings::{STOPPED, Share, Sighting, Sightings};
use crate::inspect::sleep_samples::SleepSamples;
use crate::inspect::waits::{Waiting, waiting_for};
use iocause_core::FileId;
use iocause_core::event::Activity;
use iocause_core::wait::CallKind;
use iocause_sys::procfs::{Scheduling, TaskState};

#[derive(Debug, Default)]
pub struct WaitSamples {
    pub samples: SleepSamples<Waiting>,
    /// The task's counters at the last sample. They stay the same while it sleeps.
    scheduling: Scheduling,
    /// What its last sleep on something other than storage was for.
    last_activity: Option<Activity>,
}

/// Where a task is when it is sampled.
#[derive(Debug, Clone, Copy)]
pub enum WaitSite {
    /// In a call that is followed to its exit.
    Call(CallKind, Option<FileId>),
    BetweenCalls,
    /// A 32-bit program has other call numbers, so its waits cannot be named.
    ForeignProgram,
}

impl WaitSamples {
    pub fn sample(
        &mut self,
        place: WaitSite,
        meter: &Meter,
        resolver: &mut Resolver<'_>,
        sightings: &mut Sightings,
    ) {
        let Some(scheduling) = meter.scheduling() else { return };
        let now_ns = meter.resumed_at.elapsed().as_nanos() as u64;
        let has_run = std::mem::replace(&mut self.scheduling, scheduling) != scheduling;
        if has_run || self.samples.go_on(now_ns).is_none() {
            self.samples.end();
            let Some(waiting) = look(place, resolver, sightings) else { return };
            if let Waiting::Elsewhere(activity) = waiting {
                self.last_activity = Some(activity);
            }
            self.samples.begin(waiting, matches!(waiting, Waiting::Storage(_)), now_ns);
        }
        if let Some(Waiting::Storage(sighting)) = self.samples.current()
            && sightings.wants_holder(sighting)
        {
            sightings.find_holder(sighting, resolver);
        }
    }

    /// Divides the sleep of an interval between calls, which began with a call on `stream` if any.
    pub fn share_out(
        &mut self,
        interval: Interval,
        stream: Option<Activity>,
    ) -> Vec<Share<Waiting>> {
        if interval.asleep_ns == 0 {
            return Vec::new();
        }
        self.samples.end();
        if self.samples.is_empty() {
            // The sleep was too short to be seen.
            let device = (interval.read_bytes > 0).then_some(Activity::OtherDisk);
            let activity = device.or(stream).or(self.last_activity).unwrap_or(Activity::Other);
            self.samples.add(Waiting::Elsewhere(activity), 1);
        }
        self.samples.share_out(interval.asleep_ns, interval.sleeps)
    }
}

fn look(
    place: WaitSite,
    resolver: &mut Resolver<'_>,
    sightings: &mut Sightings,
) -> Option<Waiting> {
    let task = &resolver.task.directory;
    let function = task.wait_channel();
    let (call, file) = match place {
        WaitSite::Call(call, file) => (call, file),
        // A task that has come to its next stop is not asleep.
        _ if function == STOPPED => return None,
        _ => match (task_state(resolver.task), place) {
            (Some(TaskState::Running), _) => return None,
            (Some(TaskState::InFault), _) => (CallKind::Fault, None),
            (Some(TaskState::InCall(call)), WaitSite::BetweenCalls) => {
                return waiting_for(&call, resolver, sightings);
            }
            _ => return Some(Waiting::Elsewhere(Activity::Unseen)),
        },
    };
    let stack = sightings.stack(task, function, resolver.sink)?;
    Some(Waiting::Storage(Sighting::new(call, file, Some(stack))))
}

pub fn task_state(task: &Handles) -> Option<TaskState> {
    TaskState::read(&task.directory.open("syscall").ok()?)
}
