//! Says what a task that sleeps in a call waits for. The table of system calls holds the rules, and
//! this finds the descriptors that they ask about.

use super::descriptors::Resolver;
use super::files::stream_activity;
use super::memory::Memory;
use super::requests::Request;
use super::sightings::{Sighting, Sightings};
use iocause_core::FileId;
use iocause_core::event::Activity;
use iocause_core::wait::{CallKind, WaitReason};
use iocause_sys::procfs::{ProcDir, SystemCall, value_of};
use iocause_traces::syscalls::{self, Poll, Syscall, Tracers, Wait};

/// How many of the descriptors in a `poll` or the like are looked at.
const POLLED_LIMIT: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    /// On a file, its lock or its device.
    Storage(Sighting),
    Elsewhere(Activity),
}

/// What a task that was asleep in `call` waits for. `None` if it has woken.
pub fn waiting_for(
    call: &SystemCall,
    resolver: &mut Resolver<'_>,
    sightings: &mut Sightings,
) -> Option<Waiting> {
    let task = &resolver.task.directory;
    let activity = activity_in(task, resolver.task.memory, call);
    let kind = match call.number {
        libc::SYS_flock | libc::SYS_fcntl => Some(CallKind::Lock),
        libc::SYS_umount2 | libc::SYS_mount => Some(CallKind::Unmount),
        libc::SYS_execve | libc::SYS_execveat => Some(CallKind::Exec),
        _ => None,
    };
    let is_listed = syscalls::by_number(call.number, Tracers::PROC).is_some();
    if kind.is_none() && is_listed && activity != Activity::OtherDisk {
        return Some(Waiting::Elsewhere(activity));
    }
    let stack = sightings.stack(task, task.wait_channel(), resolver.sink);
    Some(Waiting::Storage(match kind {
        Some(CallKind::Lock) => {
            let file = resolver.open_file(call.args[0] as i32).map(|open| open.file);
            let sighting = Sighting::new(CallKind::Lock, file.map(|file| file.id), stack);
            Sighting { locked_inode: file.map(|file| file.inode.number), ..sighting }
        }
        Some(kind) => Sighting::new(kind, None, Some(stack?)),
        None if is_listed => {
            let stack = stack?;
            let (kind, file) = operand(call, resolver);
            Sighting::new(kind, file, Some(stack))
        }
        // Only its stack can show that such a call as `link` or `exit` waits for storage.
        None => match sightings.reason(stack, CallKind::Other) {
            WaitReason::Unknown | WaitReason::Kernel => return Some(Waiting::Elsewhere(activity)),
            _ => Sighting::new(CallKind::Other, None, stack),
        },
    }))
}

/// The kind of a call on a file, and that file. A descriptor that is being closed is gone already.
fn operand(call: &SystemCall, resolver: &mut Resolver<'_>) -> (CallKind, Option<FileId>) {
    let mut open = |descriptor| resolver.open_file(descriptor).map(|open| open.file.id);
    let any = FileId(0);
    match Request::decode(call) {
        Request::Transfer(it) => (it.direction.op(any, 0, 0).into(), open(it.descriptor)),
        Request::Copy { to, .. } => (CallKind::Write, open(to.descriptor)),
        Request::OnDescriptor(descriptor, make) => (make(any, &call.args).into(), open(descriptor)),
        Request::Map { descriptor, .. } => (CallKind::Fault, open(descriptor)),
        Request::Open { name, .. } => (CallKind::Open, resolver.named(name)),
        Request::OnName(name, make) => (make(any, &call.args).into(), resolver.named(name)),
        Request::Rename(from, _) => (CallKind::Rename, resolver.named(from)),
        Request::Close(_) => (CallKind::Close, None),
        Request::FlushMapping { .. } | Request::FlushEverything => (CallKind::Flush, None),
        Request::Opaque(_) | Request::Nothing => (CallKind::Other, None),
    }
}

/// Whether `call` hands over or waits for requests of libaio or io_uring.
pub fn is_asynchronous_io(call: &SystemCall) -> bool {
    let wait = syscalls::by_number(call.number, Tracers::PROC).map(Syscall::wait);
    wait == Some(Wait::For(Activity::AsyncFileIo))
}

/// A call on a file gives [`Activity::OtherDisk`].
fn activity_in(task: &ProcDir, memory: Memory, call: &SystemCall) -> Activity {
    let [first, second, third, ..] = call.args;
    let wait = syscalls::by_number(call.number, Tracers::PROC).map(Syscall::wait);
    match wait.unwrap_or(Wait::For(Activity::Other)) {
        // From outside, there is no telling whether the requests are on files.
        Wait::For(Activity::AsyncFileIo) => Activity::Unseen,
        Wait::For(activity) => activity,
        // Shells and `timeout` wait for a child by waiting for its signal.
        Wait::Signal if has_children(task) => Activity::Child,
        Wait::Signal => Activity::Other,
        Wait::Polled(Poll::Array) => most_specific(task, polled(memory, first, second)),
        Wait::Polled(Poll::Sets) => most_specific(task, selected(memory, first, [second, third])),
        Wait::Polled(Poll::Epoll) => most_specific(task, watched(task, first)),
        Wait::Operand => waiting_in_file_call(task, call),
    }
}

fn waiting_in_file_call(task: &ProcDir, call: &SystemCall) -> Activity {
    let stream = match Request::decode(call) {
        Request::Transfer(transfer) => stream_activity(task, transfer.descriptor),
        Request::Copy { from, to, .. } => {
            stream_activity(task, from.descriptor).or_else(|| stream_activity(task, to.descriptor))
        }
        Request::Nothing | Request::Opaque(_) => Some(Activity::Other),
        _ => None,
    };
    stream.unwrap_or(Activity::OtherDisk)
}

fn has_children(task: &ProcDir) -> bool {
    task.read("children").is_some_and(|children| !children.is_empty())
}

/// An idle event loop usually watches a pipe of its own among other things, which says nothing.
fn most_specific(task: &ProcDir, descriptors: Vec<i32>) -> Activity {
    if descriptors.is_empty() {
        return Activity::Timer;
    }
    let streams: Vec<Activity> = descriptors
        .into_iter()
        .take(POLLED_LIMIT)
        .filter_map(|fd| stream_activity(task, fd))
        .collect();
    [Activity::Socket, Activity::Terminal, Activity::Other, Activity::Pipe]
        .into_iter()
        .find(|activity| streams.contains(activity))
        .unwrap_or(Activity::Other)
}

fn polled(memory: Memory, address: u64, count: u64) -> Vec<i32> {
    let entries = memory.words(address, POLLED_LIMIT.min(count as u32 as usize));
    let descriptor =
        |entry: &u64| entry.to_ne_bytes().first_chunk().map(|fd| i32::from_ne_bytes(*fd));
    entries.iter().filter_map(descriptor).collect()
}

fn selected(memory: Memory, count: u64, set_addresses: [u64; 2]) -> Vec<i32> {
    let count = (count as i32).clamp(0, libc::FD_SETSIZE as i32);
    let sets = set_addresses.map(|address| memory.words(address, (count as usize).div_ceil(64)));
    let is_in = |set: &Vec<u64>, fd: i32| {
        set.get(fd as usize / 64).is_some_and(|word| word >> (fd % 64) & 1 == 1)
    };
    (0..count).filter(|fd| sets.iter().any(|set| is_in(set, *fd))).collect()
}

fn watched(task: &ProcDir, epoll: u64) -> Vec<i32> {
    let info = task.open(&format!("fdinfo/{}", epoll as i32)).ok();
    let targets = |text: &[u8]| {
        let lines = text.split(|byte| *byte == b'\n');
        Some(lines.filter_map(|line| value_of(line, b"tfd:", 10)).map(|fd| fd as i32).collect())
    };
    info.and_then(|info| iocause_sys::procfs::reread::<1024, _>(&info, targets)).unwrap_or_default()
}
