//! The BPF tracer: programs in the kernel (`crates/watch/bpf`) write records to a ring, and this
//! module loads them and turns the records into events.

mod bursts;
mod call_sites;
mod calls;
mod decode;
pub(crate) mod files;
#[cfg(test)]
pub(crate) mod header_test;
pub(crate) mod kernel;
mod load;
pub(crate) mod misses;
pub(crate) mod neighbours;
mod perf;
mod priority;
pub(crate) mod record;
pub(crate) mod syscalls;
mod unreported;
pub(crate) mod waits;

pub use load::Scope;

use super::Source;
use crate::subtree::Subtree;
use aya::maps::{Array, MapData, RingBuf};
use decode::Decoder;
use iocause_core::evidence::{Facts, Tracer};
use iocause_core::{Event, EventSink, Evidence};
use load::Programs;
use neighbours::Neighbours;
use priority::RaisedPriority;
use record::{Control, Order};
use std::io;
use std::time::{Duration, Instant};

/// The ring holds over a tenth of a second of the fastest program's calls.
const DRAIN_INTERVAL: Duration = Duration::from_millis(5);
/// A program that outruns us must not keep the watch loop from its other duties.
const MAX_RECORDS_A_DRAIN: u64 = 1 << 19;
/// Asking for them takes a system call for each probe.
const MISSES_INTERVAL: Duration = Duration::from_millis(250);

pub struct BpfTracer {
    programs: Programs,
    records: RingBuf<MapData>,
    control: Array<MapData, Control>,
    decoder: Decoder,
    neighbours: Option<Neighbours>,
    evidence: Evidence,
    /// What this kernel cannot show, until it has been reported.
    blind_spots: Vec<Event>,
    reported_lost: u64,
    /// How often the kernel had skipped a probe, and when that was read.
    misses: (u64, Instant),
    /// Those from before anything was followed.
    early_misses: u64,
    priority: Option<RaisedPriority>,
    /// How long the command was followed before it was let go.
    held: Duration,
    /// When the last task ended, once the watch has. A watcher that is behind notices that late.
    ended_after: Option<Duration>,
    /// A cgroup is watched on after its last task has ended.
    is_open_ended: bool,
}

impl BpfTracer {
    /// Loads and attaches the programs. They follow nothing yet. The error says what to do.
    pub fn start(mut scope: Scope) -> io::Result<Self> {
        let syscalls = syscalls::SyscallTable::new();
        let (mut programs, mut blind_spots) = match Programs::attach(scope, &syscalls) {
            // An old verifier may accept the simpler half alone.
            Err(error) if scope == Scope::Everything && !kernel::wants_verifier_log() => {
                let Ok(programs) = Programs::attach(Scope::Calls, &syscalls) else {
                    return Err(error);
                };
                scope = Scope::Calls;
                (programs, vec![Event::NotVisible(format!("the stacks of waits, since {error}"))])
            }
            attached => (attached?, Vec::new()),
        };
        let mut facts = match scope {
            Scope::Everything => Evidence::BPF.facts | Facts::WAITS | Facts::NEIGHBOURS,
            Scope::Calls => Evidence::BPF.facts,
            Scope::DeviceOnly => {
                Facts::DEVICE_READ_BYTES | Facts::DEVICE_WRITE_BYTES | Facts::DEVICE_REQUESTS
            }
        };
        programs.missing().for_each(|missing| facts.remove(missing.facts));
        blind_spots.extend(programs.missing().filter_map(|it| it.notice()));
        blind_spots.dedup();
        let mut tracer = Self {
            records: programs.take_map("records")?,
            control: programs.take_map("control")?,
            neighbours: (scope == Scope::Everything)
                .then(|| Neighbours::new(&mut programs))
                .transpose()?,
            programs,
            decoder: Decoder::new(syscalls, facts.contains(Facts::WAITS)),
            evidence: Evidence { tracer: Tracer::Bpf, facts },
            blind_spots,
            reported_lost: 0,
            misses: (0, Instant::now()),
            early_misses: 0,
            priority: None,
            held: Duration::ZERO,
            ended_after: None,
            is_open_ended: false,
        };
        let owes_uring_notice = u32::from(!tracer.programs.traces_uring());
        let control = Control { owes_uring_notice, ..tracer.control()? };
        tracer.control.set(0, control, 0).map_err(io::Error::other)?;
        Ok(tracer)
    }

    /// Lets the calling thread, which must be the one that drains, go before the program until the end.
    /// It must start no process meanwhile.
    pub fn with_priority(self) -> Self {
        Self { priority: RaisedPriority::new(), ..self }
    }

    /// Returns whether the ring was emptied.
    fn decode_some(&mut self, sink: &mut dyn EventSink) -> bool {
        let limit = self.decoder.decoded + MAX_RECORDS_A_DRAIN;
        while self.decoder.decoded < limit {
            let Some(bytes) = self.records.next() else { return true };
            self.decoder.decode(&bytes, sink);
        }
        false
    }

    fn start_clock(&mut self) {
        if self.decoder.start_clock() {
            self.early_misses = self.programs.misses();
            self.neighbours.iter_mut().for_each(Neighbours::start);
        }
    }

    fn read_misses(&mut self) {
        self.misses = (self.programs.misses().saturating_sub(self.early_misses), Instant::now());
    }

    /// Has the kernel carry `order` out on every task, and returns how many it applied to.
    fn visit_tasks(&mut self, order: Order, pid: u32) -> io::Result<u32> {
        let control = Control { order: order as u32, pid, matches: 0, ..self.control()? };
        self.control.set(0, control, 0).map_err(io::Error::other)?;
        self.programs.visit_tasks()?;
        Ok(self.control()?.matches)
    }

    fn control(&self) -> io::Result<Control> {
        self.control.get(&0, 0).map_err(io::Error::other)
    }
}

impl Source for BpfTracer {
    fn evidence(&self) -> Evidence {
        self.evidence
    }

    fn follow(&mut self, pid: u32) -> io::Result<()> {
        self.start_clock();
        match self.visit_tasks(Order::Follow, pid)? {
            0 => Err(io::Error::other(format!("process {pid} has ended"))),
            _ => Ok(()),
        }
    }

    fn follow_cgroup(&mut self, subtree: &Subtree) -> io::Result<()> {
        self.start_clock();
        self.is_open_ended = true;
        let control =
            Control { cgroup: subtree.id, hierarchy: subtree.hierarchy.into(), ..self.control()? };
        self.control.set(0, control, 0).map_err(io::Error::other)
    }

    fn command_begins(&mut self) {
        self.neighbours.iter_mut().for_each(Neighbours::start);
        self.held = self.decoder.restart_clock();
    }

    fn untraced_time(&self, watched: Duration) -> Duration {
        watched.saturating_sub(self.held).min(self.ended_after.unwrap_or(Duration::MAX))
    }

    fn drain(&mut self, sink: &mut dyn EventSink) -> io::Result<()> {
        self.blind_spots.drain(..).for_each(|notice| sink.record(&notice));
        self.decode_some(sink);
        if let Some(neighbours) = &mut self.neighbours {
            neighbours.drain(self.decoder.clock_ns(), &mut self.decoder.neighbour_paths, sink);
        }
        if self.misses.1.elapsed() >= MISSES_INTERVAL {
            self.read_misses();
        }
        let lost = self.control()?.lost + self.misses.0;
        if lost > self.reported_lost {
            sink.record(&Event::Lost(lost - self.reported_lost));
            self.reported_lost = lost;
        }
        Ok(())
    }

    fn interval(&self) -> Duration {
        DRAIN_INTERVAL
    }

    fn finish(&mut self, sink: &mut dyn EventSink) -> io::Result<()> {
        self.programs.detach();
        self.priority = None;
        self.read_misses();
        while !self.decode_some(sink) {}
        self.visit_tasks(Order::Finish, 0)?;
        while !self.decode_some(sink) {}
        self.drain(sink)?;
        if let Some(neighbours) = &mut self.neighbours {
            neighbours.finish(self.decoder.clock_ns(), &mut self.decoder.neighbour_paths, sink);
        }
        self.decoder.finish(sink);
        let is_whole = self.reported_lost == 0 && self.decoder.last_run_end_ns > 0;
        self.ended_after = (is_whole && !self.is_open_ended)
            .then(|| Duration::from_nanos(self.decoder.last_run_end_ns));
        Ok(())
    }
}
