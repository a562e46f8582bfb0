//! Takes in sums of waits and traffic, where there are no calls.
//!
//! A file's reads and writes are then only those that slept, and each kind of work has only its sleep.
//! Nothing says when in their stretch things happened, so each amount is spread evenly over it.

use super::Profile;
use super::coverage::BlockUse;
use super::file::FileProfile;
use super::scan::Scan;
use super::tally::Tally;
use super::waits::{ClassedWait, WaitTally};
use super::work::{MAX_MISSED_READ_BYTES, MAX_SCATTERED_READ_BYTES, Work, work_of_lone_wait};
use crate::wait_table::WaitClass;
use iocause_core::event::{Activity, Direction, TaskId, Via};
use iocause_core::sums::{CallSum, Manner, ReadOrder, Sums, TrafficSum, WaitSum};
use iocause_core::wait::{CallKind, Wait, WaitReason};
use std::ops::Range;

/// No machine makes more in one stretch. A damaged recording may say so, and counts are added plainly.
const MAX_COUNT: u64 = 1 << 32;

impl Profile {
    pub(super) fn record_sums(&mut self, task: TaskId, during_ns: &Range<u64>, sums: &Sums) {
        for traffic in &sums.traffic {
            self.record_traffic_sum(task, during_ns, traffic);
        }
        for calls in &sums.calls {
            self.record_call_sum(task, during_ns, calls);
        }
        for (activity, ns) in &sums.time {
            self.timeline.record_time(*activity, during_ns, *ns);
        }
        self.kernel_cpu_ns = self.kernel_cpu_ns.saturating_add(sums.kernel_cpu_ns);
    }

    fn record_traffic_sum(&mut self, task: TaskId, during_ns: &Range<u64>, traffic: &TrafficSum) {
        let TrafficSum { direction, bytes, .. } = *traffic;
        let requests = traffic.requests.min(MAX_COUNT);
        self.events += requests;
        match (traffic.is_metadata, direction) {
            (true, Direction::Read) => return self.metadata_reads.record(requests, bytes, 0),
            (true, Direction::Write) => return self.metadata_writes.record(requests, bytes, 0),
            (false, _) => {}
        }
        let file = match traffic.file {
            Some(id) => self.files.get(id),
            None => self.files.others_mut(),
        };
        let is_hidden = file.record_traffic_sum(&TrafficSum { requests, ..*traffic });
        if let Some(process) = &self.tasks.get_or_default(task).process {
            file.processes.add(process, requests.max(1));
        }
        if !file.is_loaded_code() {
            self.timeline.record_bytes(direction, is_hidden, during_ns, bytes);
            self.turns.record_sum(file.filesystem(), direction, bytes, traffic.turns.min(requests));
        }
        self.files.keep_bounded();
    }

    fn record_call_sum(&mut self, task: TaskId, during_ns: &Range<u64>, calls: &CallSum) {
        let classed = |sum: &WaitSum| {
            let end_ns = during_ns.start.saturating_add(sum.longest_end_ns);
            let longest = Wait {
                task,
                start_ns: end_ns.saturating_sub(sum.longest_ns),
                duration_ns: sum.longest_ns,
                count: 1,
                call: calls.call,
                is_in_call: false,
                file: calls.file,
                stack: sum.stack,
                holder: None,
            };
            ClassedWait {
                class: self.classify(&longest),
                tally: WaitTally {
                    count: sum.count.min(MAX_COUNT),
                    ns: sum.ns,
                    longest_ns: sum.longest_ns,
                },
                start_ns: during_ns.start,
                end_ns: Some(during_ns.end),
                longest,
            }
        };
        let waits: Vec<ClassedWait> = calls.waits.iter().map(classed).collect();
        let mut made = Tally { count: calls.count.min(MAX_COUNT), bytes: calls.bytes, ns: 0 };
        self.events += made.count;
        let file = self.files.get_or_none(calls.file);
        let works: Vec<_> = waits.iter().map(|wait| file.work_of_sum(calls, wait.class)).collect();
        file.record_call_sum(calls, made, &waits, &works);
        let is_code = file.is_loaded_code();
        if let Some(process) = &self.tasks.get_or_default(task).process {
            file.processes.add(process, calls.waited_ns());
        }
        for (wait, work) in waits.iter().zip(&works) {
            let activity = match work {
                None if wait.class.reason == WaitReason::FileLock => Activity::FileLock,
                None => Activity::Other,
                Some(work) if is_code || *work == Work::Loading => Activity::OtherDisk,
                Some(_) => Activity::AsyncFileIo,
            };
            self.timeline.record_time(activity, during_ns, wait.tally.ns);
        }
        // The calls count once, with the kind of work that took longest.
        let mut by_work: Vec<(Option<Work>, Vec<ClassedWait>)> = Vec::new();
        for (wait, work) in waits.into_iter().zip(works) {
            match by_work.iter_mut().find(|(known, _)| *known == work) {
                Some((_, waits)) => waits.push(wait),
                None => by_work.push((work, vec![wait])),
            }
        }
        by_work.sort_by_key(|(_, waits)| {
            std::cmp::Reverse(waits.iter().map(|it| it.tally).sum::<WaitTally>().ns)
        });
        for (work, waits) in by_work {
            self.charge(task, calls.file, calls.call, &waits, std::mem::take(&mut made), |_| work);
        }
        self.files.keep_bounded();
    }
}

fn scan_of(manner: Manner) -> Option<Scan> {
    match manner.order? {
        ReadOrder::Forward => Some(Scan::Forward),
        ReadOrder::Backward => Some(Scan::Backward),
        ReadOrder::Strided => Some(Scan::Strided),
        ReadOrder::Scattered => None,
    }
}

impl FileProfile {
    /// Returns whether these are reads of old data for a write.
    fn record_traffic_sum(&mut self, traffic: &TrafficSum) -> bool {
        let TrafficSum { requests, bytes, manner, .. } = *traffic;
        let adjoining_bytes = traffic.adjoining_bytes.min(bytes);
        self.is_asynchronous |= manner.is_asynchronous;
        if traffic.direction == Direction::Write {
            self.device_writes.record(requests, bytes, 0);
            // The tracer remembers only a file's last few writes, so more of them may have been repeats.
            self.past_use += BlockUse {
                written_back_bytes: bytes,
                distinct_written_back_bytes: bytes - adjoining_bytes,
                ..Default::default()
            };
            if matches!(traffic.call, Some(CallKind::Close | CallKind::Rename | CallKind::Unmount))
            {
                self.work[Work::HiddenFlush as usize].record(0, bytes, 0);
            }
            return false;
        }
        self.device_reads.record(requests, bytes, 0);
        self.sequential_reads +=
            (requests as f64 * adjoining_bytes as f64 / bytes.max(1) as f64) as u64;
        let is_hidden =
            manner.is_store || (traffic.call == Some(CallKind::Write) && !manner.is_direct);
        if is_hidden {
            self.work[Work::HiddenRead as usize].record(requests, bytes, 0);
            self.hidden_read_requests += requests;
            self.hidden_appends += if manner.is_append { requests } else { 0 };
            self.hidden_via.vote(&if manner.is_store { Via::Fault } else { Via::Cursor }, requests);
            self.hidden_scan.vote(&scan_of(manner), requests);
        }
        is_hidden
    }

    fn work_of_sum(&self, calls: &CallSum, class: WaitClass) -> Option<Work> {
        let CallSum { call, manner, .. } = *calls;
        let work = work_of_lone_wait(class, call)?;
        // A write also waits for a read when it faults on its buffer, but that read is of another file.
        let reads_old_data =
            (call == CallKind::Write || manner.is_store) && self.hidden_read_requests > 0;
        let is_small = calls.bytes / calls.count.max(1) <= MAX_MISSED_READ_BYTES;
        Some(match (call, class.reason) {
            _ if work != Work::Other => work,
            (_, WaitReason::DirtyLimit) => Work::Throttled,
            (_, WaitReason::DataRead) if reads_old_data && !manner.is_direct => Work::HiddenRead,
            (CallKind::Write, _) if manner.is_synchronous => Work::Flush,
            (CallKind::Read | CallKind::Write, _) if manner.is_direct => Work::Direct,
            _ if manner.is_asynchronous => Work::Other,
            (CallKind::Read | CallKind::Fault, _) if scan_of(manner).is_some() && is_small => {
                Work::MissedRead
            }
            (CallKind::Read, _) | (CallKind::Fault, WaitReason::DataRead) => Work::ColdRead,
            (CallKind::Write, _) => Work::Copy,
            (CallKind::Open, _) => Work::Open,
            (CallKind::Stat, _) => Work::Lookup,
            (CallKind::List, _) => Work::List,
            _ => Work::Other,
        })
    }

    /// `works` has the kind of work of each of `waits`.
    fn record_call_sum(
        &mut self,
        calls: &CallSum,
        made: Tally,
        waits: &[ClassedWait],
        works: &[Option<Work>],
    ) {
        let (CallSum { call, manner, .. }, Tally { count, bytes, .. }) = (calls, made);
        match call {
            CallKind::Read => self.reads.record(count, bytes, 0),
            CallKind::Write => {
                self.writes.record(count, bytes, 0);
                self.write_size.vote(&made.mean_bytes(), count);
            }
            CallKind::Flush => self.sync_calls += count,
            CallKind::Fault if manner.is_store => self.write_faults += count,
            CallKind::Fault => self.read_faults += count,
            _ => {}
        }
        // A synchronous write is a flush even if these of its sleeps were for something else.
        let mut counted = vec![Work::HiddenRead];
        if *call == CallKind::Write && manner.is_synchronous {
            self.work[Work::Flush as usize].record(count, bytes, 0);
            counted.push(Work::Flush);
        }
        let is_scattered = manner.order == Some(ReadOrder::Scattered)
            && *call != CallKind::Write
            && !manner.is_asynchronous
            && made.mean_bytes() <= MAX_SCATTERED_READ_BYTES;
        for (wait, work) in
            waits.iter().zip(works).filter_map(|(wait, work)| Some((wait, (*work)?)))
        {
            let made = if counted.contains(&work) { Tally::default() } else { made };
            let WaitTally { ns, longest_ns, .. } = wait.tally;
            counted.push(work);
            // The bytes of these two are those that the kernel moved unasked.
            let is_unasked = matches!(work, Work::HiddenFlush | Work::CopyUp);
            self.work[work as usize].record(
                made.count,
                if is_unasked { 0 } else { made.bytes },
                ns,
            );
            self.longest_call_ns = self.longest_call_ns.max(longest_ns);
            let stacks = match work {
                Work::HiddenRead => &mut self.hidden_stack,
                Work::MissedRead => {
                    scan_of(*manner).inspect(|scan| self.missed_scan.vote(scan, made.count));
                    &mut self.missed_stack
                }
                Work::ColdRead | Work::Direct if is_scattered => {
                    self.scattered_reads.record(made.count, made.bytes, ns);
                    &mut self.scattered_stack
                }
                _ => continue,
            };
            wait.longest.stack.inspect(|stack| stacks.vote(stack, wait.tally.count));
        }
    }
}
