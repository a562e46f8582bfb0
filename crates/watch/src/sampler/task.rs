//! Samples one thread.

use super::Shared;
use super::cursors::Cursors;
use super::flows::SampledCall;
use super::flushes::FlushSightings;
use super::window::{Flows, Seen, Sleep, Window, WindowEnd};
use crate::inspect::descriptors::{Handles, Process, Resolver};
use crate::inspect::faults::Faults;
use crate::inspect::maps::path_mapped_at;
use crate::inspect::requests::{Request, Transfer};
use crate::inspect::sightings::{Share, Sighting, Sightings};
use crate::inspect::sleep_samples::SleepSamples;
use crate::inspect::waits::Waiting;
use crate::inspect::{wait_channel, waits};
use iocause_core::event::{Activity, Direction, TaskId};
use iocause_core::op::SyncKind;
use iocause_core::wait::{CallKind, WaitReason};
use iocause_core::{EventSink, Op};
use iocause_sys::procfs::{IoCounters, ProcDir, Scheduling, Stat, SystemCall, TaskState};
use std::fs::File;
use std::io;

/// Time that no sample explains is given to later samples, up to this much or a window's length.
const UNEXPLAINED_LIMIT_NS: u64 = 50_000_000;
/// The weight of earlier windows in the kernel's share of CPU time, which is counted in coarse
/// ticks.
const TICK_MEMORY: f64 = 0.9;

/// When a task began, which decides how much of its counters belongs to the watch.
#[derive(Debug, Clone, Copy)]
pub enum TaskOrigin {
    /// It was there when the watch began, and what it did before does not count.
    Present {
        at_ns: u64,
    },
    Born {
        after_ns: u64,
    },
}

/// What the threads of a process share while they are sampled.
pub struct ProcessContext<'a> {
    pub process: &'a mut Process,
    pub cursors: &'a mut Cursors,
    pub all: &'a mut Shared,
    pub sink: &'a mut dyn EventSink,
    /// A 32-bit program has other call numbers.
    pub is_native: bool,
}

#[derive(Debug, Clone, Copy, Default)]
struct Counters {
    scheduling: Scheduling,
    io: IoCounters,
    stat: Stat,
}

pub struct SampledTask {
    pub id: TaskId,
    pub handles: Handles,
    schedstat: File,
    io: File,
    stat: File,
    /// Yama keeps this from all but a process's ancestors.
    syscall: Option<File>,
    pub is_alive: bool,
    latest: Counters,
    at_window_start: Counters,
    window_start_ns: u64,
    /// The task's time up to here has been reported.
    accounted_ns: u64,
    asleep_in: Option<Sleep>,
    sleeps: SleepSamples<Seen>,
    /// The last sleep whose stack was read.
    last_sighted: Option<Seen>,
    seen: Window,
    flushes: FlushSightings,
    user_and_kernel_ticks: (f64, f64),
    last_slack: IoCounters,
    pub flows: Flows,
}

impl SampledTask {
    pub fn open(proc: &ProcDir, tid: u32, origin: TaskOrigin) -> io::Result<Self> {
        let directory = proc.task(tid)?;
        let (schedstat, io, stat) =
            (directory.open("schedstat")?, directory.open("io")?, directory.open("stat")?);
        let now = Counters {
            scheduling: Scheduling::read(&schedstat).unwrap_or_default(),
            io: IoCounters::read(&io).ok_or(io::ErrorKind::PermissionDenied)?,
            stat: Stat::read(&stat).unwrap_or_default(),
        };
        let (at_window_start, start_ns) = match origin {
            TaskOrigin::Present { at_ns } => (now, at_ns),
            TaskOrigin::Born { after_ns } => (Counters::default(), after_ns),
        };
        Ok(Self {
            id: TaskId(tid),
            syscall: directory.open("syscall").ok().filter(|file| TaskState::read(file).is_some()),
            handles: Handles::new(directory, tid),
            schedstat,
            io,
            stat,
            is_alive: true,
            latest: now,
            at_window_start,
            window_start_ns: start_ns,
            accounted_ns: start_ns,
            asleep_in: None,
            sleeps: SleepSamples::default(),
            last_sighted: None,
            seen: Window::default(),
            flushes: FlushSightings::default(),
            // Until the ticks say otherwise, the time may all be the kernel's.
            user_and_kernel_ticks: (0.0, 1.0),
            last_slack: IoCounters::default(),
            flows: Flows::default(),
        })
    }

    pub fn has_run(&self) -> bool {
        self.latest.scheduling != self.at_window_start.scheduling
    }

    pub fn is_zombie(&self) -> bool {
        self.latest.stat.is_dead()
    }

    /// Brings the counters up to date.
    pub fn refresh(&mut self) {
        let Some(scheduling) = Scheduling::read(&self.schedstat) else {
            self.is_alive = false;
            return self.sleeps.end();
        };
        if std::mem::replace(&mut self.latest.scheduling, scheduling) != scheduling {
            self.asleep_in = None;
            self.sleeps.end();
        }
        if self.asleep_in.is_none() {
            self.latest.io = IoCounters::read(&self.io).unwrap_or(self.latest.io);
        }
    }

    pub fn sample(&mut self, now_ns: u64, context: &mut ProcessContext<'_>) {
        // A task that has not run is in the same sleep, so an idle thread costs one read.
        self.refresh();
        let goes_on = self.sleeps.go_on(now_ns).is_some();
        if self.asleep_in.is_none() && self.is_alive {
            let seen = self.find_sleep(context);
            self.asleep_in = seen.map(|seen| seen.sleep);
            match seen {
                Some(_) if goes_on => {}
                Some(seen) => self.sleeps.begin(seen, seen.sighting.is_some(), now_ns),
                None => self.sleeps.end(),
            }
        }
        self.count_flush();
        if let Some(Seen { sighting: Some(sighting), .. }) = self.sleeps.current()
            && context.all.sightings.wants_holder(sighting)
        {
            with_resolver(&mut self.handles, context, |resolver, sightings| {
                sightings.find_holder(sighting, resolver)
            });
        }
    }

    fn count_flush(&mut self) {
        match self.asleep_in {
            Some(Sleep::Flush(..) | Sleep::Device { is_flush_like: true }) => {
                self.flushes.note_flush(self.latest.io.writes.calls);
            }
            Some(Sleep::Device { .. }) | None => {}
            Some(_) => self.flushes.note_other_sleep(),
        }
    }

    fn find_sleep(&mut self, context: &mut ProcessContext<'_>) -> Option<Seen> {
        let call =
            match self.syscall.as_ref().filter(|_| context.is_native).and_then(TaskState::read) {
                Some(TaskState::Running) => return None,
                Some(TaskState::InCall(call)) => call,
                Some(TaskState::InFault) => return self.sleep_in_fault(context),
                None => return self.sleep_by_wait_channel(context),
            };
        if waits::is_asynchronous_io(&call) {
            context
                .all
                .blind_spots
                .insert("I/O through libaio or io_uring, which only the bpf tracer sees");
        }
        let Some(mut sleep) = self.sleep_in_file_call(&call, context) else {
            let waiting = with_resolver(&mut self.handles, context, |resolver, sightings| {
                waits::waiting_for(&call, resolver, sightings)
            });
            return Some(match waiting? {
                Waiting::Elsewhere(activity) => Seen::elsewhere(activity),
                Waiting::Storage(sighting) => {
                    Seen { sleep: Sleep::Alone, sighting: Some(sighting) }
                }
            });
        };
        let (task, sightings) = (&self.handles.directory, &mut context.all.sightings);
        let stack = sightings.stack(task, task.wait_channel(), context.sink);
        let (kind, file) = match sleep {
            Sleep::Transfer(Direction::Read, file) => (CallKind::Read, Some(file)),
            Sleep::Transfer(Direction::Write, file) => (CallKind::Write, Some(file)),
            Sleep::Flush(file, _) => (CallKind::Flush, Some(file)),
            _ => (CallKind::Other, None),
        };
        if kind == CallKind::Write && sightings.reason(stack, kind) == WaitReason::DirtyLimit {
            sleep = Sleep::Throttled(file);
        }
        let sighting = stack.map(|_| Sighting::new(kind, file, stack));
        if sighting.is_some() {
            self.last_sighted = Some(Seen { sleep, sighting });
        }
        // A sleep that ended before its stack was read is taken to be like the last in such a call.
        self.last_sighted.filter(|last| last.sleep == sleep).or(Some(Seen { sleep, sighting }))
    }

    fn sleep_in_fault(&mut self, context: &mut ProcessContext<'_>) -> Option<Seen> {
        let (task, sightings) = (&self.handles.directory, &mut context.all.sightings);
        let stack = sightings.stack(task, task.wait_channel(), context.sink);
        let is_remote = sightings.reason(stack, CallKind::Fault) == WaitReason::Remote;
        let stat = Stat::read(&self.stat)?;
        // A task's end must not stand for the sleeps before it that no sample saw.
        if stat.is_exiting && !self.at_window_start.stat.is_exiting {
            return None;
        }
        Some(if is_remote || matches!(stat.state, b'D' | b'R') {
            let sighting = stack.map(|_| Sighting::new(CallKind::Fault, None, stack));
            Seen { sleep: Sleep::Fault, sighting }
        } else {
            Seen::elsewhere(Activity::Other)
        })
    }

    fn sleep_by_wait_channel(&mut self, context: &mut ProcessContext<'_>) -> Option<Seen> {
        use WaitReason::*;
        let state = Some(Stat::read(&self.stat)?.state).filter(|state| *state != b'R')?;
        let waiting = with_resolver(&mut self.handles, context, |resolver, sightings| {
            wait_channel::waiting_in_function(state == b'D', resolver, sightings)
        });
        let sighting = match waiting {
            Waiting::Elsewhere(activity) => return Some(Seen::elsewhere(activity)),
            Waiting::Storage(sighting) => sighting,
        };
        let sleep = match context.all.sightings.reason(sighting.stack, CallKind::Flush) {
            DirtyLimit => Sleep::Throttled(None),
            FileLock | Remote | Frozen => Sleep::Alone,
            DataWrite | MetadataWrite | Journal | DeviceFlush => {
                Sleep::Device { is_flush_like: true }
            }
            _ => Sleep::Device { is_flush_like: false },
        };
        Some(Seen { sleep, sighting: Some(sighting) })
    }

    fn sleep_in_file_call(
        &mut self,
        call: &SystemCall,
        context: &mut ProcessContext<'_>,
    ) -> Option<Sleep> {
        let (file, kind) = match Request::decode(call) {
            Request::Transfer(transfer) => return self.sleep_in_transfer(transfer, context),
            Request::Copy { via, from, to } => {
                with_resolver(&mut self.handles, context, |resolver, _| {
                    resolver.open_file(from.descriptor)
                })?;
                return self.sleep_in_transfer(Transfer::of_copy(to, via), context);
            }
            Request::OnDescriptor(descriptor, make) => {
                let open = with_resolver(&mut self.handles, context, |resolver, _| {
                    resolver.open_file(descriptor)
                })?;
                let Op::Sync { file, kind } = make(open.file.id, &call.args) else { return None };
                self.seen.flushed.retain(|known| known.file.id != file);
                self.seen.flushed.push(context.cursors.as_first_seen(open));
                (file, kind)
            }
            Request::FlushMapping { address } => {
                let path = path_mapped_at(&self.handles.directory, address)?;
                (context.all.files.of_name(&path, context.sink)?, SyncKind::Data)
            }
            _ => return None,
        };
        Some(Sleep::Flush(file, kind))
    }

    fn sleep_in_transfer(
        &mut self,
        transfer: Transfer,
        context: &mut ProcessContext<'_>,
    ) -> Option<Sleep> {
        let mut open = with_resolver(&mut self.handles, context, |resolver, _| {
            resolver.open_file(transfer.descriptor)
        })?;
        open = context.cursors.as_first_seen(open);
        open.flags |= transfer.flags;
        let (file, direction) = (open.file.id, transfer.direction);
        let sampled_calls = match direction {
            Direction::Read => &mut self.seen.sampled_reads,
            Direction::Write => &mut self.seen.sampled_writes,
        };
        let (offset, len) =
            (transfer.offset.unwrap_or(open.position), transfer.len.bytes(self.handles.memory));
        sampled_calls.retain(|known| known.open.file.id != file);
        sampled_calls.push(SampledCall { open, via: transfer.via, offset, len });
        Some(Sleep::Transfer(direction, file))
    }

    /// Call this just after the process's cursors were read, and [`Self::refresh`] just before.
    pub fn close_window(&mut self, end: WindowEnd, context: &mut ProcessContext<'_>) -> Window {
        let mut slack = IoCounters::default();
        if self.has_run() {
            slack = IoCounters::read(&self.io).unwrap_or_default().since(self.latest.io);
            self.latest.stat = Stat::read(&self.stat).unwrap_or(self.latest.stat);
        }
        let (before, now) =
            (std::mem::replace(&mut self.at_window_start, self.latest), self.latest);
        let (spent, moved) = (now.scheduling.since(before.scheduling), now.io.since(before.io));
        let faults =
            Faults::between(before.stat, now.stat, moved.device_read_bytes, moved.dirtied_bytes);
        let seen = std::mem::take(&mut self.seen);
        // The next window needs its own sample of a call that is still under way.
        self.asleep_in.take_if(|sleep| !matches!(sleep, Sleep::Wait(_)));
        let start_ns = self.accounted_ns;
        let sleeps = self.share_sleep(end, spent);
        // A flush whose sleep is held back for a later window is counted in that one.
        let is_flush = |sleep: Sleep| matches!(sleep, Sleep::Flush(..) | Sleep::Device { .. });
        let flushes = self.flushes.end_window(!sleeps.iter().any(|it| is_flush(it.of.sleep)));
        let last_slack = std::mem::replace(&mut self.last_slack, slack);
        Window {
            task: self.id,
            start_ns,
            spent,
            kernel_ns: (spent.cpu_ns as f64 * self.kernel_share(before.stat, now.stat)) as u64,
            moved,
            slack_bytes: [
                slack.reads.bytes + last_slack.reads.bytes,
                slack.writes.bytes + last_slack.writes.bytes,
            ],
            sleeps,
            faults: (faults.major > 0)
                .then(|| {
                    context.process.attribute_faults(
                        &self.handles.directory,
                        self.id,
                        faults,
                        &mut context.all.files,
                        context.sink,
                    )
                })
                .flatten(),
            has_major_faults: faults.major > 0,
            flushes,
            ..seen
        }
    }

    fn kernel_share(&mut self, before: Stat, now: Stat) -> f64 {
        let (user, kernel) = &mut self.user_and_kernel_ticks;
        if (now.user_ticks, now.system_ticks) != (before.user_ticks, before.system_ticks) {
            *user = *user * TICK_MEMORY + now.user_ticks.saturating_sub(before.user_ticks) as f64;
            *kernel =
                *kernel * TICK_MEMORY + now.system_ticks.saturating_sub(before.system_ticks) as f64;
        }
        *kernel / (*user + *kernel)
    }

    /// The time that was neither on a CPU nor waiting for one was sleep, wherever it was seen.
    fn share_sleep(&mut self, end: WindowEnd, spent: Scheduling) -> Vec<Share<Seen>> {
        let WindowEnd { now_ns, is_last } = end;
        let window_ns = now_ns - std::mem::replace(&mut self.window_start_ns, now_ns).min(now_ns);
        let oldest_ns = now_ns.saturating_sub(UNEXPLAINED_LIMIT_NS.max(window_ns));
        self.accounted_ns += spent.cpu_ns + spent.queued_ns;
        if is_last {
            self.sleeps.end();
        }
        let until_ns = match self.sleeps.pause(now_ns) {
            Some(long_sleep_start_ns) => long_sleep_start_ns,
            None if self.sleeps.is_empty() && !(is_last && self.is_alive) => oldest_ns,
            None => now_ns,
        };
        if self.sleeps.is_empty() {
            self.sleeps.add(Seen::elsewhere(Activity::Unseen), 1);
        }
        let asleep_ns = until_ns.saturating_sub(self.accounted_ns);
        self.accounted_ns += asleep_ns;
        // A sleep that a window's edge cuts is in no count, so one switch may be two sleeps.
        self.sleeps.share_out(asleep_ns, spent.slices + u64::from(spent.slices == 1))
    }
}

fn with_resolver<T>(
    task: &mut Handles,
    context: &mut ProcessContext<'_>,
    resolve: impl FnOnce(&mut Resolver<'_>, &mut Sightings) -> T,
) -> T {
    let ProcessContext { process, all, sink, .. } = context;
    let (files, sink) = (&mut all.files, &mut **sink);
    resolve(&mut Resolver { task, process, files, sink, stream: &mut None }, &mut all.sightings)
}
