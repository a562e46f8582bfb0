//! Sums any number of windows up as one overview, in bounded memory.

use crate::episodes::Episodes;
use crate::history::{Entry, History, Watch};
use crate::ledger::Ledger;
use crate::moment::{SECOND_NS, seconds};
use crate::overview::{Overview, Traffic};
use crate::sleeps::{Sleep, longest_start_unix_ns, path, sleeps};
use iocause_core::event::{Direction, Event, EventSink};
use iocause_core::evidence::{Evidence, Facts};
use iocause_core::sums::TrafficSum;
use iocause_core::surroundings::{DeviceInfo, DeviceLoad, Surroundings};
use iocause_core::time_series::TimeSeries;
use iocause_core::wait::WaitReason;
use iocause_diagnose::STALL_NS;
use iocause_diagnose::diagnosis::{DeviceRow, Stall, WaitAccount, WaitPoint, WaitStack, diagnose};
use iocause_diagnose::profile::{Profile, WaitTally};
use iocause_watch::machine::{ProcessInfo, Window};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use strum::EnumCount;

const MAX_STALLS: usize = 20;
const MAX_STACKS: usize = 200;
const MAX_POINTS: usize = 256;
const MAX_SENTENCES: usize = 32;
/// Two sightings of one wait put its start this close together.
const SAME_START_SECONDS: f64 = 0.005;

/// Enough time before a stall to show what the waits were like without it.
const QUIET_NS: u64 = 3 * SECOND_NS;
const MAX_LEAD_IN_NS: u64 = 10 * SECOND_NS;

/// The time before `first`, from just before the start of a stall that goes on in it. The requests
/// that cause a stall are often all made by then, so without them nobody would be blamed.
fn lead_in(first: &Window) -> Option<Range<u64>> {
    let sleeps = first.processes.iter().flat_map(|process| sleeps(first, process));
    let stalls = sleeps.filter(|sleep| sleep.sum.longest_ns >= STALL_NS);
    let starts = stalls.map(|sleep| longest_start_unix_ns(first, sleep.sum));
    let end_ns = first.start_unix_ns;
    let began_ns = starts.min().filter(|began_ns| *began_ns < end_ns)?;
    Some(began_ns.saturating_sub(QUIET_NS).max(end_ns.saturating_sub(MAX_LEAD_IN_NS))..end_ns)
}

pub struct Summary {
    watch: Option<Arc<Watch>>,
    /// What every watch so far could see.
    facts: Facts,
    span: Range<u64>,
    watched_ns: u64,
    lost_events: u64,
    missing: BTreeSet<String>,
    ledger: Ledger,
    episodes: Episodes,
    stalls: Vec<Stall>,
    stacks: BTreeMap<(WaitReason, Vec<String>), WaitTally>,
    timeline: TimeSeries<{ WaitReason::COUNT }>,
    /// It is told only of the devices.
    devices: Option<Profile>,
    device_waits_ns: BTreeMap<String, u64>,
}

impl Default for Summary {
    fn default() -> Self {
        Self {
            watch: None,
            facts: Facts::all(),
            span: 0..0,
            watched_ns: 0,
            lost_events: 0,
            missing: BTreeSet::new(),
            ledger: Ledger::default(),
            episodes: Episodes::default(),
            stalls: Vec::new(),
            stacks: BTreeMap::new(),
            timeline: TimeSeries::new(SECOND_NS.next_power_of_two(), MAX_POINTS),
            devices: None,
            device_waits_ns: BTreeMap::new(),
        }
    }
}

impl Summary {
    pub fn of(history: &mut dyn History, span: Range<u64>) -> Self {
        let (mut summary, mut earlier) = (Self::default(), None);
        let unread = history.read(span.clone(), &mut |entry| {
            if earlier.get_or_insert_with(|| lead_in(&entry.window)).is_none() {
                summary.add(entry);
            }
        });
        if let Some(earlier) = earlier.flatten() {
            history.read(earlier, &mut |entry| summary.episodes.add(entry));
            history.read(span, &mut |entry| summary.add(entry));
        }
        summary.missing.extend(unread.into_iter().take(MAX_SENTENCES));
        summary
    }

    /// That of the latest window.
    pub fn watch(&self) -> Option<&Watch> {
        self.watch.as_deref()
    }

    /// What could not be seen or read so far.
    pub fn missing(&self) -> impl Iterator<Item = &str> {
        self.missing.iter().map(String::as_str)
    }

    /// Windows come in order. One from before the clock was set back is placed after the last.
    pub fn add(&mut self, entry: Entry) {
        let (window, evidence) = (&*entry.window, entry.watch.evidence());
        if self.watch.replace(entry.watch.clone()).is_none() {
            self.span = window.start_unix_ns..window.start_unix_ns;
        }
        let start_ns = window.start_unix_ns.max(self.span.end) - self.span.start;
        self.span.end = (self.span.start + start_ns).saturating_add(window.duration_ns);
        self.facts &= evidence.facts;
        self.lost_events = self.lost_events.saturating_add(window.lost);
        let room = MAX_SENTENCES.saturating_sub(self.missing.len());
        self.missing.extend(entry.watch.missing.iter().take(room).cloned());
        for process in &window.processes {
            for sleep in sleeps(window, process) {
                self.add_sleep(window, &process.process, &sleep, start_ns);
            }
            let files = self.ledger.of(&process.process);
            for sum in &process.sums.traffic {
                files.of(path(window, sum.file)).traffic += traffic(sum, evidence.facts);
            }
        }
        self.add_devices(window, evidence, start_ns);
        self.watched_ns = self.watched_ns.saturating_add(window.duration_ns);
        self.episodes.add(entry);
    }

    fn add_sleep(&mut self, window: &Window, process: &ProcessInfo, sleep: &Sleep, start_ns: u64) {
        let Sleep { file, reason, sum } = *sleep;
        let tally = WaitTally { count: sum.count, ns: sum.ns, longest_ns: sum.longest_ns };
        *self.ledger.of(process).of(path(window, file)).waits.entry(reason).or_default() += tally;
        let during_ns = start_ns..start_ns.saturating_add(window.duration_ns);
        self.timeline.spread(reason as usize, during_ns, sum.ns);
        let mut stack = (reason, window.frames(sum.stack).to_vec());
        if self.stacks.len() >= MAX_STACKS && !self.stacks.contains_key(&stack) {
            stack.1.clear();
        }
        *self.stacks.entry(stack).or_default() += tally;

        let filesystem = file.and_then(|id| window.file(id)?.inode).map(|(device, _)| device);
        let is_under =
            |info: &&DeviceInfo| filesystem.is_some_and(|id| info.filesystems.contains(&id));
        if let Some(info) = window.devices.iter().map(|device| &device.info).find(is_under) {
            let waited_ns = self.device_waits_ns.entry(info.name.clone()).or_default();
            *waited_ns = waited_ns.saturating_add(sum.ns);
        }
        let shortest = self.stalls.get(MAX_STALLS - 1).map_or(0.0, |stall| stall.seconds);
        if seconds(sum.longest_ns) > shortest {
            let started = seconds(longest_start_unix_ns(window, sum));
            self.add_stall(Stall {
                started_unix_seconds: Some(started),
                start_seconds: (started - seconds(self.span.start)).max(0.0),
                seconds: seconds(sum.longest_ns),
                reason,
                path: path(window, file).map(str::to_owned),
                pid: process.pid,
                process: Some(process.program.clone()),
            });
        }
    }

    /// A wait that outlasts a window is seen again in the next, longer.
    fn add_stall(&mut self, stall: Stall) {
        let start = |it: &Stall| it.started_unix_seconds.unwrap_or(0.0);
        let is_same = |known: &Stall| {
            (known.pid, known.reason) == (stall.pid, stall.reason)
                && known.path == stall.path
                && (start(known) - start(&stall)).abs() < SAME_START_SECONDS
        };
        match self.stalls.iter_mut().find(|known| is_same(known)) {
            Some(known) => known.seconds = known.seconds.max(stall.seconds),
            None => self.stalls.push(stall),
        }
        self.stalls.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        self.stalls.truncate(MAX_STALLS);
    }

    fn add_devices(&mut self, window: &Window, evidence: Evidence, start_ns: u64) {
        let evidence = Evidence { facts: Facts::DEVICE_LOAD, ..evidence };
        let profile = self.devices.get_or_insert_with(|| Profile::new(evidence));
        let mut tell = |event| profile.record(&Event::Surroundings(Box::new(event)));
        for device in &window.devices {
            // A profile lists only the devices that hold a filesystem, and here each one counts.
            let id = device.info.id;
            tell(Surroundings::Device(DeviceInfo {
                filesystems: vec![id.0],
                ..device.info.clone()
            }));
            if let Some(load) = &device.load {
                let during_ns = start_ns..start_ns.saturating_add(window.duration_ns);
                tell(Surroundings::DeviceLoad(DeviceLoad { during_ns, ..load.clone() }));
            }
            for (direction, buckets) in
                [Direction::Read, Direction::Write].into_iter().zip(&device.latencies)
            {
                tell(Surroundings::DeviceLatency {
                    device: id,
                    direction,
                    buckets: buckets.clone(),
                });
            }
        }
    }

    fn device_rows(&mut self) -> Vec<DeviceRow> {
        let Some(mut profile) = self.devices.take() else { return Vec::new() };
        let elapsed_ns = self.span.end - self.span.start;
        profile.record(&Event::End { elapsed_ns });
        let mut rows = diagnose(&profile, None).devices;
        for row in &mut rows {
            row.waited_seconds = seconds(self.device_waits_ns.get(&row.name).copied().unwrap_or(0));
            row.busy_share = (row.busy_share * elapsed_ns as f64 / self.watched_ns as f64).min(1.0);
        }
        rows.sort_by(|a, b| {
            b.waited_seconds
                .total_cmp(&a.waited_seconds)
                .then(b.busy_share.total_cmp(&a.busy_share))
        });
        rows
    }

    /// `None` if it was given no time.
    pub fn finish(mut self) -> Option<Overview> {
        let watch = self.watch.take().filter(|_| self.watched_ns > 0)?;
        let devices = self.device_rows();
        let (findings, left_out) = self.episodes.finish();
        let (processes, waits) = self.ledger.finish(no_traffic(self.facts));
        let mut idle = Profile::new(Evidence { tracer: watch.tracer, facts: self.facts });
        idle.record(&Event::End { elapsed_ns: SECOND_NS });
        Some(Overview {
            tracer: watch.tracer,
            scope: watch.scope.clone(),
            started_unix_seconds: seconds(self.span.start),
            seconds: seconds(self.span.end - self.span.start),
            watched_seconds: seconds(self.watched_ns),
            lost_events: self.lost_events,
            missing: self.missing.into_iter().chain(left_out).collect(),
            not_checked: diagnose(&idle, None).not_checked,
            findings,
            account: WaitAccount {
                blocked_seconds: Some(waits.iter().fold(0.0, |sum, wait| sum + wait.seconds)),
                waits,
                stalls: self.stalls,
                wait_timeline: WaitPoint::all_of(&self.timeline),
                wait_stacks: WaitStack::ranked(self.stacks),
            },
            devices,
            processes,
        })
    }
}

/// Zero for each figure that these facts give.
fn no_traffic(facts: Facts) -> Traffic {
    let zero = |needed| facts.contains(needed).then_some(0);
    Traffic {
        device_read_requests: zero(Facts::DEVICE_REQUESTS),
        device_read_bytes: Some(0),
        device_write_requests: zero(Facts::DEVICE_REQUESTS),
        device_write_bytes: Some(0),
        is_estimate: !facts.contains(Facts::DEVICE_REQUESTS),
    }
}

fn traffic(sum: &TrafficSum, facts: Facts) -> Traffic {
    let none = no_traffic(facts);
    let (requests, bytes) = (none.device_read_requests.map(|_| sum.requests), Some(sum.bytes));
    match sum.direction {
        Direction::Read => {
            Traffic { device_read_requests: requests, device_read_bytes: bytes, ..none }
        }
        Direction::Write => {
            Traffic { device_write_requests: requests, device_write_bytes: bytes, ..none }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_windows::{entry, window};

    #[test]
    fn a_stall_that_is_under_way_is_judged_from_before_its_start() {
        let lead_in_ms = |stalled_ms| {
            lead_in(&window(60, &[(1, "db", 1, stalled_ms)]))
                .map(|it| (it.end - it.start) / 1_000_000)
        };
        assert_eq!(
            [900, 1200, 3500, 40_000].map(lead_in_ms),
            [None, Some(3200), Some(5500), Some(10_000)]
        );
    }

    fn overview(windows: impl IntoIterator<Item = Window>) -> Overview {
        let mut summary = Summary::default();
        windows.into_iter().for_each(|window| summary.add(entry(window)));
        summary.finish().unwrap()
    }

    #[test]
    fn what_is_too_small_to_list_is_summed_and_not_dropped() {
        let many = |second: u32| {
            let ids = second * 500 + 1..=second * 500 + 500;
            let names: Vec<String> = ids.clone().map(|id| format!("p{}", id % 400)).collect();
            let waits =
                ids.zip(&names).flat_map(|(id, name)| [(id, &**name, id, 1), (9999, "tar", id, 1)]);
            window(second.into(), &waits.collect::<Vec<_>>())
        };
        let Overview { processes, account, .. } = overview((0..6).map(many));
        assert!(
            processes.len() < 400 && processes[0].files.len() < 130 && account.waits.len() < 130
        );
        let count = |waits: &[iocause_diagnose::diagnosis::WaitRow]| {
            waits.iter().map(|it| it.count).sum::<u64>()
        };
        assert_eq!(count(&account.waits), 6000);
        assert_eq!(processes.iter().map(|it| count(&it.waits)).sum::<u64>(), 6000);
        assert_eq!(processes.iter().map(|it| it.traffic.bytes()).sum::<u64>(), 6000 * 4096);
        assert!(processes.iter().any(|it| it.process == "(other)"));
    }

    #[test]
    fn a_wait_across_windows_is_one_stall_and_a_gap_is_not_watched_time() {
        let asleep = |second: u64| {
            let mut window = window(second, &[(1, "db", 1, 1000)]);
            window.processes[0].sums.calls[0].waits[0].longest_ns = (second + 1) * SECOND_NS;
            window
        };
        let overview = overview([asleep(0), asleep(1), asleep(2), window(9, &[])]);
        assert_eq!(overview.account.stalls.iter().map(|it| it.seconds).collect::<Vec<_>>(), [3.0]);
        assert_eq!((overview.seconds, overview.watched_seconds), (10.0, 4.0));
    }
}
