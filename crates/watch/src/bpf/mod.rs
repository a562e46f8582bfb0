//! The BPF tracer: programs in the kernel (`crates/watch/bpf`) write records to a ring, and this
//! module loads them and turns the records into events.

mod call_sites;
mod calls;
mod decode;
mod files;
#[cfg(test)]
mod header_test;
mod load;
mod neighbours;
mod record;
mod syscalls;
mod unreported;
mod waits;

pub use load::Scope;

use super::Source;
use aya::maps::{Array, MapData, RingBuf};
use decode::Decoder;
use iocause_core::evidence::{Facts, Tracer};
use iocause_core::{Event, EventSink, Evidence};
use load::Programs;
use neighbours::Neighbours;
use record::{Control, Order};
use std::io;
use std::time::Duration;

/// The ring holds over a tenth of a second of the fastest program's calls.
const DRAIN_INTERVAL: Duration = Duration::from_millis(5);
/// A program that outruns us must not keep the watch loop from its other duties.
const MAX_RECORDS_A_DRAIN: usize = 1 << 19;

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
    /// How long the command was followed before it was let go.
    held: Duration,
    /// When the last task ended, once the watch has. A watcher that is behind notices that late.
    ended_after: Option<Duration>,
}

impl BpfTracer {
    /// Loads and attaches the programs. They follow nothing yet. The error says what to do.
    pub fn start(scope: Scope) -> io::Result<Self> {
        let syscalls = syscalls::SyscallTable::new();
        let mut programs = Programs::attach(scope, &syscalls)?;
        let mut facts = match scope {
            Scope::Everything => Evidence::BPF.facts | Facts::WAITS | Facts::NEIGHBOURS,
            Scope::Calls => Evidence::BPF.facts,
            Scope::DeviceOnly => {
                Facts::DEVICE_READ_BYTES | Facts::DEVICE_WRITE_BYTES | Facts::DEVICE_REQUESTS
            }
        };
        programs.missing().for_each(|missing| facts.remove(missing.facts));
        let mut blind_spots: Vec<Event> = programs.missing().filter_map(|it| it.notice()).collect();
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
            held: Duration::ZERO,
            ended_after: None,
        };
        let owes_uring_notice = u32::from(!tracer.programs.traces_uring());
        let control = Control { owes_uring_notice, ..tracer.control()? };
        tracer.control.set(0, control, 0).map_err(io::Error::other)?;
        Ok(tracer)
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
        if self.decoder.start_clock() {
            self.neighbours.iter_mut().for_each(Neighbours::start);
        }
        match self.visit_tasks(Order::Follow, pid)? {
            0 => Err(io::Error::other(format!("process {pid} has ended"))),
            _ => Ok(()),
        }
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
        for _ in 0..MAX_RECORDS_A_DRAIN {
            let Some(bytes) = self.records.next() else { break };
            self.decoder.decode(&bytes, sink);
        }
        if let Some(neighbours) = &mut self.neighbours {
            neighbours.drain(self.decoder.clock_ns(), &mut self.decoder.neighbour_paths, sink);
        }
        let lost = self.control()?.lost;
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
        self.drain(sink)?;
        self.visit_tasks(Order::Finish, 0)?;
        self.drain(sink)?;
        if let Some(neighbours) = &mut self.neighbours {
            neighbours.finish(self.decoder.clock_ns(), &mut self.decoder.neighbour_paths, sink);
        }
        self.decoder.finish(sink);
        let is_whole = self.reported_lost == 0 && self.decoder.last_run_end_ns > 0;
        self.ended_after = is_whole.then(|| Duration::from_nanos(self.decoder.last_run_end_ns));
        Ok(())
    }
}
