//! Where in the kernel a task is seen asleep on a file or on storage.

use super::descriptors::Resolver;
use super::files::status_of;
use iocause_core::event::{Process, Stack, StackId, TaskId};
use iocause_core::wait::{CallKind, Wait, WaitReason};
use iocause_core::{Event, EventSink, FileId, text};
use iocause_sys::procfs::{AwaitedLock, ProcDir};
use rustc_hash::FxHashMap;
use std::time::{Duration, Instant};

const STACKS_LIMIT: usize = 1 << 12;
const HOLDERS_LIMIT: usize = 1 << 10;
/// The wait channel of a task that has come to a stop for its tracer.
pub const STOPPED: &str = "ptrace_stop";
/// Reading `/proc/locks` takes an RCU grace period, and briefly holds up every lock on the machine.
const PAUSE_PER_LOCKS_COST: u32 = 50;
const LEAST_LOCKS_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sighting {
    pub call: CallKind,
    pub file: Option<FileId>,
    pub stack: Option<StackId>,
    /// The inode of the lock that is waited for, and then the pid of its holder.
    pub locked_inode: Option<u64>,
    pub holder_pid: Option<u32>,
}

impl Sighting {
    pub fn new(call: CallKind, file: Option<FileId>, stack: Option<StackId>) -> Self {
        Self { call, file, stack, locked_inode: None, holder_pid: None }
    }
}

/// Some of a task's time asleep.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Share<K> {
    pub of: K,
    pub ns: u64,
    /// As [`Wait::count`].
    pub count: u32,
}

impl<K> Share<K> {
    pub fn with<L>(&self, of: L) -> Share<L> {
        Share { of, ns: self.ns, count: self.count }
    }
}

/// The stacks and the holders of locks that sightings refer to.
#[derive(Default)]
pub struct Sightings {
    ids: FxHashMap<Vec<String>, StackId>,
    frames: Vec<Vec<String>>,
    reasons: FxHashMap<(Option<StackId>, CallKind), WaitReason>,
    /// Only root may read a whole stack.
    are_stacks_refused: bool,
    holders: FxHashMap<u32, String>,
    next_look_at_locks: Option<Instant>,
}

impl Sightings {
    /// The stack of a task whose wait channel is `function`. `None` if it is not asleep there.
    pub fn stack(
        &mut self,
        task: &ProcDir,
        function: String,
        sink: &mut dyn EventSink,
    ) -> Option<StackId> {
        if matches!(function.as_str(), "" | "0" | STOPPED) {
            return None;
        }
        let whole = (!self.are_stacks_refused).then(|| task.kernel_stack());
        self.are_stacks_refused |= matches!(&whole, Some(Err(error)) if error.kind() == std::io::ErrorKind::PermissionDenied);
        // The task may have woken between the two reads.
        let whole = whole.and_then(Result::ok).filter(|frames| frames.first() == Some(&function));
        let frames = whole.filter(|_| self.frames.len() < STACKS_LIMIT).unwrap_or(vec![function]);
        Some(*self.ids.entry(frames).or_insert_with_key(|frames| {
            let id = StackId(self.frames.len() as u32);
            self.frames.push(frames.clone());
            let (kernel_frames, program_frames) = (frames.clone(), Vec::new());
            sink.record(&Event::Stack(Stack { id, kernel_frames, program_frames }));
            id
        }))
    }

    pub fn reason(&mut self, stack: Option<StackId>, call: CallKind) -> WaitReason {
        *self.reasons.entry((stack, call)).or_insert_with(|| {
            let frames = stack.map_or(&[][..], |id| &self.frames[id.0 as usize]);
            iocause_diagnose::wait_reason(frames, call)
        })
    }

    /// Whether `sighting` is of a file lock, and this is the time to look for its holder.
    pub fn wants_holder(&self, sighting: &Sighting) -> bool {
        sighting.call == CallKind::Lock
            && sighting.holder_pid.is_none()
            && self.next_look_at_locks.is_none_or(|due| due <= Instant::now())
    }

    /// Adds the lock's holder, and its file if the call could not be read.
    pub fn find_holder(&mut self, sighting: &mut Sighting, resolver: &mut Resolver<'_>) {
        let (task, start) = (&resolver.task.directory, Instant::now());
        let locks = text::from_bytes(&task.read("../../../locks").unwrap_or_default());
        self.next_look_at_locks =
            Some(start + LEAST_LOCKS_PAUSE.max(start.elapsed() * PAUSE_PER_LOCKS_COST));
        let find = |pid| AwaitedLock::find(&locks, pid, sighting.locked_inode);
        let Some(lock) = task.process_id().and_then(find) else { return };
        // An `flock` outlives the process that took it, if a descriptor was passed on.
        if let Some(pid) = lock.holder_pid
            && let Some(name) = task.read(&format!("../../../{pid}/comm"))
        {
            if self.holders.len() == HOLDERS_LIMIT {
                self.holders.clear();
            }
            self.holders.insert(pid, text::from_bytes(name.trim_ascii_end()));
            sighting.holder_pid = Some(pid);
        }
        if sighting.file.is_none() {
            let is_locked = |descriptor: &u32| {
                status_of(task, &format!("fd/{descriptor}"))
                    .is_some_and(|status| status.stx_ino == lock.inode_number)
            };
            let descriptor = task.numbered("fd").into_iter().find(is_locked);
            let open = descriptor.and_then(|descriptor| resolver.open_file(descriptor as i32));
            sighting.file = open.map(|open| open.file.id);
        }
    }

    /// A wait that stands alone. Data that is waited for in a fault on no data file is code.
    pub fn lone_wait(&mut self, task: TaskId, start_ns: u64, share: Share<Sighting>) -> Wait {
        let Sighting { mut call, file, stack, holder_pid, .. } = share.of;
        let is_read = |reason| matches!(reason, WaitReason::DataRead | WaitReason::MetadataRead);
        if call == CallKind::Fault && file.is_none() && is_read(self.reason(stack, call)) {
            call = CallKind::Exec;
        }
        let holder = |pid| Some(Process { program: self.holders.get(&pid)?.clone(), pid });
        Wait {
            task,
            start_ns,
            duration_ns: share.ns,
            count: share.count,
            call,
            is_in_call: false,
            file,
            stack,
            holder: holder_pid.and_then(holder),
        }
    }
}

/// Reports waits of `task`'s next call, end to end from `start_ns`.
pub fn report_waits_in_call(
    (task, mut start_ns): (TaskId, u64),
    call: CallKind,
    shares: &[Share<Option<StackId>>],
    sink: &mut dyn EventSink,
) {
    for &Share { of: stack, ns: duration_ns, count } in shares.iter().filter(|share| share.ns > 0) {
        sink.record(&Event::Wait(Wait {
            task,
            start_ns,
            duration_ns,
            count,
            call,
            is_in_call: true,
            file: None,
            stack,
            holder: None,
        }));
        start_ns += duration_ns;
    }
}

/// The kind of call by which to read a write's wait channel, which alone does not tell a read of
/// old data from a flush.
pub fn kind_of_write(is_synchronous: bool, has_read_device: bool) -> CallKind {
    if is_synchronous && !has_read_device { CallKind::Flush } else { CallKind::Write }
}
