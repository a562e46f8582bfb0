//! Turns what one task was seen doing in a window into estimated calls, traffic and spans.
//!
//! The kernel's counters give exact totals for the window, but name no file: CPU time, calls,
//! bytes, and bytes read from devices. Samples name files, but are few. So each estimate is a
//! measured total, divided in the proportions that were sampled:
//!
//! 1. Calls and bytes go to files as [`Flow`]s, by how far each cursor moved (see `flows.rs`).
//! 2. The time that was neither on a CPU nor queued for one is sleep. Each place where the task was
//!    seen asleep gets its share of it, and a file's share becomes its calls' blocked time.
//! 3. The kernel's CPU time is spread over the calls and the pages that they copied, up to
//!    [`MOST_NS_A_STEP`] for each. What is left is reported as unseen, and is given to no file.
//! 4. Device reads go to page faults if a mapped file grew. Otherwise writes get as much as they
//!    can have needed for partly covered blocks, and the likeliest reader gets the rest.
//! 5. Flushes are in no counter, so their number is inferred from the samples and the task's
//!    switches.
//!
//! Each file and direction then gives one [`Call`], whose `count` says how many it stands for. Its
//! waits come before it, and a sleep on storage that belongs to no such call is a wait by itself.

use super::cursors::DescriptorTable;
use super::flows::{self, Flow, Observations, SampledCall};
use super::flushes::SeenFlushes;
use crate::inspect::descriptors::OpenFile;
use crate::inspect::report_device_read;
use crate::inspect::sightings::{Share, Sighting, Sightings, kind_of_write, report_waits_in_call};
use iocause_core::event::{Activity, Call, Direction, Span, TaskId, Timing, Via};
use iocause_core::op::{OpenFlags, SyncKind};
use iocause_core::wait::{CallKind, WaitReason};
use iocause_core::{Event, EventSink, FileId, Op};
use iocause_sys::procfs::{IoCounters, Scheduling};

/// A flush sleeps for its data, its journal and the device's cache.
const SLEEPS_A_FLUSH: u64 = 3;
/// Kernel time beyond this for each call and each page copied was spent on something else.
const MOST_NS_A_STEP: u64 = 2000;
const STEP_BYTES: u64 = 4096;
/// More sleeps in a window than a reader with read-ahead has.
const MANY_SLEEPS: u64 = 32;

/// Where a task was seen asleep. `None` is a file that only the counters can name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sleep {
    Transfer(Direction, FileId),
    Throttled(Option<FileId>),
    Flush(FileId, SyncKind),
    Fault,
    /// On a device, in a call that may not be read.
    Device {
        is_flush_like: bool,
    },
    /// On storage, in a call that no counter counts.
    Alone,
    Wait(Activity),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Seen {
    pub sleep: Sleep,
    /// `None` for a sleep that is not on storage, or that ended before its stack was read.
    pub sighting: Option<Sighting>,
}

impl Seen {
    pub fn elsewhere(activity: Activity) -> Self {
        Self { sleep: Sleep::Wait(activity), sighting: None }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct WindowEnd {
    pub now_ns: u64,
    pub is_last: bool,
}

#[derive(Debug, Default)]
pub struct Window {
    pub task: TaskId,
    pub start_ns: u64,
    pub spent: Scheduling,
    pub kernel_ns: u64,
    pub moved: IoCounters,
    /// The bytes read and written while the cursors were being read, at both ends of the window.
    pub slack_bytes: [u64; 2],
    pub sleeps: Vec<Share<Seen>>,
    pub sampled_reads: Vec<SampledCall>,
    pub sampled_writes: Vec<SampledCall>,
    pub flushed: Vec<OpenFile>,
    pub flushes: SeenFlushes,
    /// The page faults that read a mapped data file.
    pub faults: Option<Call>,
    pub has_major_faults: bool,
}

/// The flows of a window, which the next one builds on.
#[derive(Debug, Default)]
pub struct Flows {
    reads: Vec<Flow>,
    writes: Vec<Flow>,
}

/// A call in the making.
struct EstimatedCall {
    call: Call,
    device_read_bytes: u64,
    sleeps: Vec<Share<Seen>>,
}

impl Window {
    /// Returns the number of calls that no file was found for.
    pub fn report(
        mut self,
        table: &mut DescriptorTable,
        previous: &mut Flows,
        sightings: &mut Sightings,
        sink: &mut dyn EventSink,
    ) -> u64 {
        let reads = flows::share_out(&self.observations(Direction::Read, &previous.reads), table);
        let writes =
            flows::share_out(&self.observations(Direction::Write, &previous.writes), table);
        self.name_unread_calls(&reads, &writes);
        let mut estimates = self.transfers(Direction::Read, &reads);
        estimates.extend(self.transfers(Direction::Write, &writes));
        self.share_device_reads(&mut estimates, &writes);
        estimates.extend(self.flushes());
        self.emit(estimates, sightings, sink);
        let placed: u64 = reads.iter().chain(&writes).map(|flow| flow.moved.calls).sum();
        *previous =
            Flows { reads: flows::lasting(&reads, table), writes: flows::lasting(&writes, table) };
        (self.moved.reads.calls + self.moved.writes.calls).saturating_sub(placed)
    }

    fn observations<'a>(&'a self, direction: Direction, previous: &'a [Flow]) -> Observations<'a> {
        let (total, slack, sampled_calls, flushed) = match direction {
            Direction::Read => {
                (self.moved.reads, self.slack_bytes[0], &self.sampled_reads, &[][..])
            }
            Direction::Write => {
                (self.moved.writes, self.slack_bytes[1], &self.sampled_writes, &self.flushed[..])
            }
        };
        // The call under way has moved the cursor but not yet the counters, or the other way round.
        let slack_bytes = slack + 2 * total.bytes / total.calls.max(1);
        Observations { direction, total, slack_bytes, sampled_calls, flushed, previous }
    }

    /// Where calls may not be read, gives waits for a device to the call that the counters point
    /// to.
    fn name_unread_calls(&mut self, reads: &[Flow], writes: &[Flow]) {
        let largest =
            |flows: &[Flow]| flows.iter().max_by_key(|flow| flow.moved.bytes).map(|flow| flow.open);
        let (read, written) = (largest(reads), largest(writes));
        let has_read_device = self.moved.device_read_bytes > 0;
        let waits_itself =
            |open: OpenFile| open.flags.is_synchronous() || open.flags.contains(OpenFlags::DIRECT);
        for sleep in self.sleeps.iter_mut().map(|share| &mut share.of.sleep) {
            *sleep = match (*sleep, read, written) {
                (Sleep::Throttled(None), _, Some(open)) => Sleep::Throttled(Some(open.file.id)),
                (Sleep::Device { .. }, _, _) if self.has_major_faults => Sleep::Fault,
                (Sleep::Device { .. }, _, Some(open)) if waits_itself(open) => {
                    Sleep::Transfer(Direction::Write, open.file.id)
                }
                (Sleep::Device { .. }, Some(open), _) if has_read_device => {
                    Sleep::Transfer(Direction::Read, open.file.id)
                }
                (Sleep::Device { .. }, _, Some(open)) if has_read_device => {
                    Sleep::Transfer(Direction::Write, open.file.id)
                }
                (Sleep::Device { is_flush_like: true }, _, Some(open)) => {
                    Sleep::Flush(open.file.id, SyncKind::All)
                }
                (sleep, _, _) => sleep,
            };
        }
    }

    fn take_sleeps(&mut self, wanted: Sleep) -> Vec<Share<Seen>> {
        self.sleeps.extract_if(.., |share| share.of.sleep == wanted).collect()
    }

    fn transfers(&mut self, direction: Direction, flows: &[Flow]) -> Vec<EstimatedCall> {
        let sampled_calls = match direction {
            Direction::Read => self.sampled_reads.clone(),
            Direction::Write => self.sampled_writes.clone(),
        };
        // A call that was seen but not counted is still under way, and so far has only a time.
        let uncounted = sampled_calls
            .iter()
            .filter(|it| flows.iter().all(|flow| flow.open.file.id != it.open.file.id));
        let uncounted = uncounted.map(|&SampledCall { open, via, offset, .. }| Flow {
            open,
            via,
            offset: Some(offset),
            moved: Default::default(),
            is_certain: false,
        });
        flows.iter().copied().chain(uncounted).map(|flow| self.transfer(direction, flow)).collect()
    }

    fn transfer(&mut self, direction: Direction, flow: Flow) -> EstimatedCall {
        let file = flow.open.file.id;
        let mut sleeps = match direction {
            Direction::Read => Vec::new(),
            Direction::Write => self.take_sleeps(Sleep::Throttled(Some(file))),
        };
        let throttled_ns = total_ns(&sleeps);
        sleeps.extend(self.take_sleeps(Sleep::Transfer(direction, file)));
        let blocked_ns = total_ns(&sleeps);
        let IoCounters { reads, writes, .. } = self.moved;
        let all_steps = reads.calls + writes.calls + (reads.bytes + writes.bytes) / STEP_BYTES;
        let step_ns = (self.kernel_ns / all_steps.max(1)).min(MOST_NS_A_STEP);
        let cpu_ns = step_ns * (flow.moved.calls + flow.moved.bytes / STEP_BYTES);
        let len = flow.moved.bytes / flow.moved.calls.max(1);
        let op = direction.op(file, flow.offset.unwrap_or(0), len);
        let call = Call {
            via: flow.via,
            flags: flow.open.flags,
            result: Ok(flow.moved.bytes),
            timing: Some(Timing {
                elapsed_ns: cpu_ns + blocked_ns,
                blocked_ns: Some(blocked_ns),
                throttled_ns,
            }),
            count: flow.moved.calls.try_into().unwrap_or(u32::MAX),
            offset_guessed: flow.via != Via::Cursor || flow.offset.is_none(),
            ..Call::new(self.task, 0, op)
        };
        EstimatedCall { call, device_read_bytes: 0, sleeps }
    }

    /// What no fault, write or read can have asked for is code or the filesystem's own blocks.
    fn share_device_reads(&mut self, estimates: &mut Vec<EstimatedCall>, writes: &[Flow]) {
        let mut left_bytes = self.moved.device_read_bytes;
        let has_waited = |estimate: &EstimatedCall| {
            estimate.call.timing.is_some_and(|it| it.blocked_ns > Some(it.throttled_ns))
        };
        if let Some(faults) = self.faults.take() {
            let sleeps = self.take_sleeps(Sleep::Fault);
            let blocked_ns = total_ns(&sleeps);
            let timing =
                Timing { elapsed_ns: blocked_ns, blocked_ns: Some(blocked_ns), throttled_ns: 0 };
            let call = Call { timing: Some(timing), ..faults };
            return estimates.push(EstimatedCall { call, device_read_bytes: left_bytes, sleeps });
        }
        if self.has_major_faults && !estimates.iter().any(has_waited) {
            return;
        }
        let first_write = estimates.partition_point(|it| matches!(it.call.op, Op::Read { .. }));
        let (reads, written) = estimates.split_at_mut(first_write);
        // Read-ahead fetches for a reader without a wait. A write that waits and is no flush is reading.
        let has_reader = !reads.is_empty();
        for (estimate, flow) in written.iter_mut().zip(writes) {
            if !has_reader || (has_waited(estimate) && !flow.open.flags.is_synchronous()) {
                estimate.device_read_bytes = left_bytes.min(self.most_read_by(flow));
                left_bytes -= estimate.device_read_bytes;
            }
        }
        let reader =
            reads.iter_mut().max_by_key(|it| (has_waited(it), it.call.result.unwrap_or(0)));
        if let Some(reader) = reader {
            reader.device_read_bytes = left_bytes;
        }
    }

    /// The most old data that a flow's writes can have needed.
    fn most_read_by(&self, flow: &Flow) -> u64 {
        let file = flow.open.file;
        if flow.open.flags.intersects(OpenFlags::DIRECT | OpenFlags::APPEND) {
            return 0;
        }
        let sampled = self.sampled_writes.iter().find(|sampled| sampled.open.file.id == file.id);
        let mean_bytes = flow.moved.bytes / flow.moved.calls.max(1);
        let (offset, len) =
            sampled.map_or((flow.offset.unwrap_or(0), mean_bytes), |it| (it.offset, it.len));
        // Such a write sleeps for each block or two. Far more than that for each sleep is read-ahead.
        let most_bytes = (flow.moved.calls + 1).min(self.spent.slices) * 2 * file.block_bytes;
        let is_read_ahead =
            self.moved.device_read_bytes > most_bytes && self.spent.slices < MANY_SLEEPS;
        if is_read_ahead || file.most_read_by_write(offset, len) == 0 { 0 } else { most_bytes }
    }

    /// Flushes are in no counter. There were at least as many as were seen. If the samples
    /// missed some, there was likely one for each write or for each few sleeps, whichever is fewer.
    fn flushes(&mut self) -> Vec<EstimatedCall> {
        let all_ns = total_ns(&self.sleeps);
        let mut flushes = Vec::new();
        while let Some(sleep) = self
            .sleeps
            .iter()
            .map(|share| share.of.sleep)
            .find(|sleep| matches!(sleep, Sleep::Flush(..)))
        {
            flushes.push((sleep, self.take_sleeps(sleep)));
        }
        let flush_ns: u64 = flushes.iter().map(|(_, sleeps)| total_ns(sleeps)).sum();
        let sleeps = self.spent.slices as f64 * flush_ns as f64 / all_ns.max(1) as f64;
        let likely = (sleeps as u64 / SLEEPS_A_FLUSH).min(self.moved.writes.calls);
        let SeenFlushes { distinct, has_missed_some } = self.flushes;
        let count = if has_missed_some { likely.max(distinct) } else { distinct };
        let estimate = |(sleep, sleeps): (Sleep, Vec<Share<Seen>>)| {
            let ns = total_ns(&sleeps);
            let Sleep::Flush(file, kind) = sleep else { return None };
            let call = Call {
                timing: Some(Timing { elapsed_ns: ns, blocked_ns: Some(ns), throttled_ns: 0 }),
                count: (count as f64 * ns as f64 / flush_ns.max(1) as f64).round() as u32,
                ..Call::new(self.task, 0, Op::Sync { file, kind })
            };
            Some(EstimatedCall { call, device_read_bytes: 0, sleeps })
        };
        flushes.into_iter().filter_map(estimate).collect()
    }

    /// The order of things within a window is unknown, so they are laid end to end.
    fn emit(
        &self,
        estimates: Vec<EstimatedCall>,
        sightings: &mut Sightings,
        sink: &mut dyn EventSink,
    ) {
        let mut now_ns = self.start_ns;
        let span = |now_ns: &mut u64, activity, duration_ns, sink: &mut dyn EventSink| {
            if duration_ns > 0 {
                sink.record(&Event::Span(Span {
                    task: self.task,
                    start_ns: *now_ns,
                    duration_ns,
                    activity,
                }));
                *now_ns += duration_ns;
            }
        };
        let mut own_cpu_ns = self.spent.cpu_ns;
        for estimate in estimates {
            estimate.report_waits(now_ns, sightings, sink);
            let (call, device_read_bytes) =
                (Call { start_ns: now_ns, ..estimate.call }, estimate.device_read_bytes);
            report_device_read(&call, device_read_bytes, sink);
            sink.record(&Event::Call(call));
            let timing = call.timing.unwrap_or_default();
            let blocked_ns = timing.blocked_ns.unwrap_or(0);
            own_cpu_ns = own_cpu_ns.saturating_sub(timing.elapsed_ns - blocked_ns);
            span(&mut now_ns, Activity::Cpu, timing.elapsed_ns - blocked_ns, sink);
            now_ns += blocked_ns;
        }
        // The kernel may have been opening and listing files, for all that we can tell.
        let user_ns = self.spent.cpu_ns.saturating_sub(self.kernel_ns).min(own_cpu_ns);
        span(&mut now_ns, Activity::Cpu, user_ns, sink);
        span(&mut now_ns, Activity::Unseen, own_cpu_ns - user_ns, sink);
        span(&mut now_ns, Activity::RunQueue, self.spent.queued_ns, sink);
        for share in &self.sleeps {
            match (share.of.sleep, share.of.sighting) {
                (_, Some(sighting)) => {
                    let wait = sightings.lone_wait(self.task, now_ns, share.with(sighting));
                    sink.record(&Event::Wait(wait));
                    now_ns += share.ns;
                }
                (Sleep::Wait(activity), _) => span(&mut now_ns, activity, share.ns, sink),
                _ => span(&mut now_ns, Activity::Unseen, share.ns, sink),
            }
        }
    }
}

impl EstimatedCall {
    fn report_waits(&self, start_ns: u64, sightings: &mut Sightings, sink: &mut dyn EventSink) {
        let (call, has_read_device) = (&self.call, self.device_read_bytes > 0);
        let kind = match call.op {
            _ if call.via == Via::Fault => CallKind::Fault,
            Op::Write { .. } => kind_of_write(call.flags.is_synchronous(), has_read_device),
            op => op.into(),
        };
        let waits = self.sleeps.iter().map(|it| it.with(it.of.sighting.and_then(|it| it.stack)));
        // Reads from the device say more than a wait channel that names nothing, but the profile
        // would take what it fills in for one call to be one sleep.
        let is_left_out = |wait: &Share<_>| has_read_device && call.count != 1 && wait.count != 1;
        let waits: Vec<_> = waits
            .filter(|wait| {
                !is_left_out(wait) || sightings.reason(wait.of, kind) != WaitReason::Unknown
            })
            .collect();
        report_waits_in_call((call.task, start_ns), kind, &waits, sink);
    }
}

fn total_ns(sleeps: &[Share<Seen>]) -> u64 {
    sleeps.iter().map(|share| share.ns).sum()
}
