//! Exact device counts for the workload's own files, from BPF probes on the block layer alone.

use super::device_totals::{DeviceIo, DeviceTotals};
use super::kernel_counters::KernelCounters;
use super::observer::{Observer, with_device_counts};
use super::worker_state::POLL_INTERVAL;
use super::workspace::Workspace;
use iocause_core::event::{Direction, FileInfo, FileKind, Traffic};
use iocause_core::evidence::Facts;
use iocause_core::{Counts, Event, EventSink, FileId};
use iocause_watch::Source;
use iocause_watch::bpf::{BpfTracer, Scope};
use iocause_workload::trial::{DeviceSource, Trial};
use rustc_hash::FxHashSet;
use std::time::{Duration, Instant};

/// What the probe adds to each request, as a profile shows it, and the most that it may add to a
/// phase on the clock. So few requests as `LEAST_JUDGED` say nothing of their rate.
const REQUEST_COST: Duration = Duration::from_micros(1);
const MOST_COST_SHARE: f64 = 0.03;
const LEAST_JUDGED: u32 = 1000;

/// Whether a pass's time is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Timed,
    Untimed,
}

pub struct BpfCounters<'a> {
    /// `None` once it has given way, so as not to slow what is timed.
    tracer: Option<BpfTracer>,
    may_give_way: bool,
    phase_start: Instant,
    tally: Tally<'a>,
    /// They show other programs' traffic, and stand in if the tracer misses some of ours.
    counters: Option<KernelCounters>,
    counted_phases: Vec<Counts>,
}

struct Tally<'a> {
    workspace: &'a Workspace<'a>,
    /// What the tracer's times count from.
    origin: Instant,
    /// Files of this process that are not the workload's, such as its own code and its output.
    other_files: FxHashSet<FileId>,
    totals: DeviceTotals,
    metadata_bytes: u64,
    phase_requests: u32,
    is_incomplete: bool,
}

impl<'a> BpfCounters<'a> {
    /// `None` where BPF may not be used, or no local device carries the files.
    pub fn start(workspace: &'a Workspace, pass: Pass) -> Option<Self> {
        if workspace.is_remote() {
            return None;
        }
        let workers = || workspace.workload.phases.iter().flat_map(|phase| &phase.workers);
        // The block layer alone cannot tell which file a ring's direct request is for.
        let needs_calls = workers().any(|worker| worker.engine.is_ring());
        let is_timed = pass == Pass::Timed;
        let scope = if needs_calls && !is_timed { Scope::Calls } else { Scope::DeviceOnly };
        let mut tracer = BpfTracer::start(scope).ok()?;
        let needed = Facts::DEVICE_READ_BYTES | Facts::DEVICE_WRITE_BYTES | Facts::DEVICE_REQUESTS;
        if !tracer.evidence().has(needed) {
            return None;
        }
        tracer.follow(std::process::id()).ok()?;
        let tally = Tally {
            workspace,
            origin: Instant::now(),
            other_files: FxHashSet::default(),
            totals: DeviceTotals::new(DeviceSource::Bpf),
            metadata_bytes: 0,
            phase_requests: 0,
            is_incomplete: false,
        };
        let counters = KernelCounters::of(workspace);
        Some(Self {
            tracer: (!(needs_calls && is_timed)).then_some(tracer),
            // What a sender gives cannot be had in the same pieces twice.
            may_give_way: is_timed && counters.is_some() && workers().all(|it| it.feed.is_none()),
            phase_start: Instant::now(),
            tally,
            counters,
            counted_phases: Vec::new(),
        })
    }

    fn drain(&mut self) {
        let Some(tracer) = &mut self.tracer else { return };
        self.tally.is_incomplete |= tracer.drain(&mut self.tally).is_err();
    }

    fn give_way_if_costly(&mut self) {
        let requests = self.tally.phase_requests;
        let share = (REQUEST_COST * requests).div_duration_f64(self.phase_start.elapsed());
        if self.may_give_way && requests >= LEAST_JUDGED && share > MOST_COST_SHARE {
            self.tracer = None;
        }
    }
}

impl Observer for BpfCounters<'_> {
    fn begin(&mut self) {
        self.drain();
        self.tally.totals.begin_phase();
        (self.phase_start, self.tally.phase_requests) = (Instant::now(), 0);
        self.counters.iter_mut().for_each(Observer::begin);
    }

    fn interval(&self) -> Duration {
        self.tracer.as_ref().map_or(POLL_INTERVAL, BpfTracer::interval)
    }

    fn poll(&mut self) {
        self.drain();
        self.give_way_if_costly();
        self.counters.iter_mut().for_each(Observer::poll);
    }

    fn end(&mut self) -> Counts {
        self.counted_phases.push(self.counters.as_mut().map(Observer::end).unwrap_or_default());
        self.drain();
        self.tally.totals.end_phase()
    }

    fn gave_way(&self) -> bool {
        self.tracer.is_none()
    }

    fn conclude(&mut self, trial: &mut Trial) {
        self.counters.iter_mut().for_each(|counters| counters.conclude(trial));
        if self.tally.is_incomplete || self.gave_way() {
            for (phase, counted) in trial.phases.iter_mut().zip(&self.counted_phases) {
                phase.counts = with_device_counts(phase.counts, *counted);
            }
            let remark = "BPF missed some traffic, so the device counts come from /proc/diskstats.";
            return trial.remarks.extend((!self.gave_way()).then(|| remark.to_owned()));
        }
        self.tally.totals.conclude(trial);
        let less_metadata = |bytes: u64| bytes.saturating_sub(self.tally.metadata_bytes);
        trial.whole_device_bytes = trial.whole_device_bytes.map(less_metadata);
    }
}

impl Tally<'_> {
    fn add(&mut self, traffic: &Traffic) {
        self.phase_requests = self.phase_requests.saturating_add(1);
        if traffic.is_metadata {
            self.metadata_bytes += if self.totals.is_in_phase() { traffic.bytes } else { 0 };
            return;
        }
        if traffic.file.is_some_and(|file| self.other_files.contains(&file)) {
            return;
        }
        let (requests, bytes) = (traffic.requests.unwrap_or(1).into(), traffic.bytes);
        let moved = match traffic.direction {
            Direction::Read => {
                DeviceIo { read_requests: requests, read_bytes: bytes, ..DeviceIo::default() }
            }
            Direction::Write => {
                DeviceIo { write_requests: requests, write_bytes: bytes, ..DeviceIo::default() }
            }
        };
        let when = self.origin + Duration::from_nanos(traffic.time_ns);
        self.totals.add(when..=when, moved);
    }
}

impl EventSink for Tally<'_> {
    fn record(&mut self, event: &Event) {
        match event {
            Event::Traffic(traffic) => self.add(traffic),
            Event::File(info) if self.workspace.owns(info) => {
                self.is_incomplete |= info.kind == FileKind::Compressed;
            }
            Event::File(FileInfo { id, .. }) => drop(self.other_files.insert(*id)),
            Event::Lost(_) => self.is_incomplete = true,
            _ => {}
        }
    }
}
