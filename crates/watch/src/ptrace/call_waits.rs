//! Gives stacks to a call's time asleep.
//!
//! Most sleeps are too short to be sampled. A call that was not seen asleep takes the stacks seen
//! in recent like calls in turn, which keeps their proportions.

use super::calls::Pending;
use super::meter::Interval;
use crate::inspect::sightings::{Share, Sighting, Sightings};
use crate::inspect::sleep_samples::SleepSamples;
use crate::inspect::waits::Waiting;
use iocause_core::FileId;
use iocause_core::event::{Activity, StackId};
use iocause_core::wait::{CallKind, WaitReason};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// How many sightings in calls of one kind are kept for later ones.
const RECENT_LIMIT: usize = 64;

pub const FAULTS: CallKey = CallKey { kind: CallKind::Fault, has_read_device: true };

/// What makes calls alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallKey {
    pub kind: CallKind,
    has_read_device: bool,
}

impl CallKey {
    pub fn of(pending: &Pending, interval: Interval) -> Self {
        let has_read_device = interval.read_bytes > 0;
        Self { kind: pending.kind(has_read_device), has_read_device }
    }
}

#[derive(Default)]
pub struct RecentSightings {
    by_likeness: FxHashMap<CallKey, VecDeque<(Option<FileId>, StackId)>>,
    turn: usize,
}

impl RecentSightings {
    /// Keeps the brief sleeps that were seen in a call that has ended. A long one is always seen.
    pub fn remember(
        &mut self,
        like: CallKey,
        file: Option<FileId>,
        samples: &mut SleepSamples<Waiting>,
    ) {
        samples.end();
        for waiting in samples.brief_places() {
            if let Waiting::Storage(Sighting { stack: Some(stack), call, .. }) = waiting
                && (call == CallKind::Fault) == (like == FAULTS)
            {
                let recent = self.by_likeness.entry(like).or_default();
                recent.truncate(RECENT_LIMIT - 1);
                recent.push_front((file, stack));
            }
        }
    }

    /// Finds stacks for the `waits` that have none, and drops those that the profile can name better.
    pub fn complete(
        &mut self,
        waits: &mut Vec<Share<Option<StackId>>>,
        like: CallKey,
        file: Option<FileId>,
        sightings: &mut Sightings,
    ) {
        for wait in waits.iter_mut().filter(|wait| wait.of.is_none()) {
            wait.of = self.next(like, file, sightings);
        }
        // A transfer's reads from the device say more than a wait channel that names nothing.
        let is_transfer = matches!(like.kind, CallKind::Read | CallKind::Write | CallKind::Fault);
        if is_transfer && like.has_read_device {
            waits.retain(|wait| sightings.reason(wait.of, like.kind) != WaitReason::Unknown);
        }
    }

    /// A sighting on another file serves only for what any file on a device is waited for.
    pub fn next(
        &mut self,
        like: CallKey,
        file: Option<FileId>,
        sightings: &mut Sightings,
    ) -> Option<StackId> {
        use WaitReason::*;
        let recent = self.by_likeness.get(&like)?;
        let is_file_known = recent.iter().any(|(seen_on, _)| *seen_on == file);
        let serves = |(seen_on, stack): &&(Option<FileId>, StackId)| {
            match sightings.reason(Some(*stack), like.kind) {
                // These last long enough to be seen.
                DirtyLimit | Frozen | FileLock => false,
                _ if is_file_known => *seen_on == file,
                DataRead | MetadataRead | DataWrite | MetadataWrite | DeviceFlush | Journal
                | Discard => true,
                _ => false,
            }
        };
        let stacks: Vec<StackId> = recent.iter().filter(serves).map(|(_, stack)| *stack).collect();
        self.turn = self.turn.wrapping_add(1);
        stacks.get(self.turn.checked_rem(stacks.len())?).copied()
    }
}

/// Takes out the sleeps that were seen in a wanted kind of call, and those on a device that no
/// sample saw, which have no stack.
pub fn take_storage_in(
    shares: &mut Vec<Share<Waiting>>,
    is_wanted: impl Fn(CallKind) -> bool,
) -> Vec<Share<Option<StackId>>> {
    let stack_of = |share: &Share<Waiting>| match share.of {
        Waiting::Storage(sighting) if is_wanted(sighting.call) => Some(share.with(sighting.stack)),
        Waiting::Elsewhere(Activity::OtherDisk) => Some(share.with(None)),
        _ => None,
    };
    let taken = shares.iter().filter_map(stack_of).collect();
    shares.retain(|share| stack_of(share).is_none());
    taken
}
