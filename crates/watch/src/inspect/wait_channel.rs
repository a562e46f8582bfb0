//! Says what a task waits for from the kernel function that it sleeps in (`wchan`), for when its
//! call may not be read.

use super::descriptors::Resolver;
use super::sightings::{Sighting, Sightings};
use super::waits::Waiting;
use iocause_core::event::Activity;
use iocause_core::wait::{CallKind, WaitReason};

/// Waits on files and storage are in the table of reasons instead.
const ACTIVITIES: [(&[&str], Activity); 7] = [
    (&["pipe"], Activity::Pipe),
    (&["futex"], Activity::Lock),
    (&["semtimedop"], Activity::FileLock),
    (&["nanosleep"], Activity::Timer),
    (&["do_wait", "kernel_clone"], Activity::Child),
    (&["unix_", "sk_", "skb_", "sock_", "inet_", "tcp_"], Activity::Socket),
    (&["tty"], Activity::Terminal),
];

/// A sleep that `is_uninterruptible` is on storage unless it is known not to be. Those on a server
/// or a file lock can be interrupted.
pub fn waiting_in_function(
    is_uninterruptible: bool,
    resolver: &mut Resolver<'_>,
    sightings: &mut Sightings,
) -> Waiting {
    let task = &resolver.task.directory;
    let function = task.wait_channel();
    let is_named = |parts: &[&str]| parts.iter().any(|part| function.contains(part));
    let activity = ACTIVITIES.iter().find(|(parts, _)| is_named(parts)).map(|(_, it)| *it);
    let stack = sightings.stack(task, function, resolver.sink);
    let storage = |call| Waiting::Storage(Sighting::new(call, None, stack));
    match sightings.reason(stack, CallKind::Other) {
        WaitReason::FileLock => storage(CallKind::Lock),
        WaitReason::Unknown if is_uninterruptible && activity != Some(Activity::Child) => {
            storage(CallKind::Other)
        }
        WaitReason::Unknown | WaitReason::Kernel => {
            Waiting::Elsewhere(activity.unwrap_or(Activity::Other))
        }
        _ => storage(CallKind::Other),
    }
}
