//! Measures what a task did between two of its stops, by the kernel's counters for that task.

use crate::inspect::faults::Faults;
use iocause_sys::procfs::{IoCounters, ProcDir, Scheduling, Stat, Transfers, reread, value_of};
use std::fs::File;
use std::ops::RangeInclusive;
use std::time::Instant;

/// Less CPU time than this, with no sleep, leaves no room for a page fault that reads.
const BRIEF_NS: u64 = 50_000;

/// From a resumption to the next stop.
#[derive(Debug, Clone, Copy, Default)]
pub struct Interval {
    /// This includes the cost of one stop.
    pub cpu_ns: u64,
    pub queued_ns: u64,
    pub asleep_ns: u64,
    pub sleeps: u64,
    pub read_bytes: u64,
    pub dirtied_bytes: u64,
    pub reads: Transfers,
    pub writes: Transfers,
}

pub struct Meter {
    schedstat: Option<File>,
    io_file: Option<File>,
    status: Option<File>,
    scheduling: Scheduling,
    io: IoCounters,
    stat: Stat,
    /// The voluntary switches that the task has made if it has not slept since we last looked.
    expected_switches: Option<u64>,
    /// About the median length of the sleeps that could be timed well.
    median_sleep_ns: u64,
    pub resumed_at: Instant,
    /// A program can close its `/proc` files to its own user, as `ssh-agent` does.
    pub is_refused: bool,
    /// `io` was not read at the last stop.
    is_stale: bool,
}

impl Meter {
    /// For a task that is stopped.
    pub fn new(task: &ProcDir) -> Self {
        let (schedstat, io_file) = (task.open("schedstat").ok(), task.open("io").ok());
        let mut meter = Self {
            scheduling: schedstat.as_ref().and_then(Scheduling::read).unwrap_or_default(),
            io: io_file.as_ref().and_then(IoCounters::read).unwrap_or_default(),
            status: task.open("status").ok(),
            stat: Stat::default(),
            expected_switches: None,
            median_sleep_ns: 0,
            resumed_at: Instant::now(),
            is_refused: io_file.is_none(),
            is_stale: false,
            schedstat,
            io_file,
        };
        meter.expected_switches = meter.voluntary_switches();
        meter
    }

    pub fn scheduling(&self) -> Option<Scheduling> {
        Scheduling::read(self.schedstat.as_ref()?)
    }

    /// Ends the interval of a task that stopped at some moment in `stopped`. After a brief interval
    /// the I/O counters are read only if the caller `needs_io`.
    pub fn lap(&mut self, stopped: &RangeInclusive<Instant>, needs_io: bool) -> Interval {
        let scheduling = self.scheduling().unwrap_or(self.scheduling);
        let spent = scheduling.since(std::mem::replace(&mut self.scheduling, scheduling));
        self.is_stale = !needs_io && spent.slices == 1 && spent.cpu_ns < BRIEF_NS;
        let io = if self.is_stale { self.io } else { self.read_io() };
        let moved = io.since(std::mem::replace(&mut self.io, io));
        // The stop itself is a switch, and the first slice and its wait are those of our resumption.
        self.expected_switches = self.expected_switches.map(|switches| switches + 1);
        let mut interval = Interval {
            cpu_ns: spent.cpu_ns,
            queued_ns: spent.queued_ns - spent.queued_ns / spent.slices.max(1),
            asleep_ns: 0,
            sleeps: 0,
            read_bytes: moved.device_read_bytes,
            dirtied_bytes: moved.dirtied_bytes,
            reads: moved.reads,
            writes: moved.writes,
        };
        if spent.slices != 1 {
            interval.sleeps = self.count_sleeps().max(u64::from(spent.slices == 0));
            interval.asleep_ns = self.time_asleep(stopped, spent, interval.sleeps);
        }
        interval
    }

    /// Makes the next interval's counts of calls and bytes exact, and says whether they will be.
    pub fn settle(&mut self) -> bool {
        if std::mem::take(&mut self.is_stale) {
            let IoCounters { reads, writes, .. } = self.read_io();
            self.io = IoCounters { reads, writes, ..self.io };
        }
        !self.is_refused
    }

    /// Keeps what has been dirtied so far out of the next interval.
    pub fn settle_dirtied(&mut self) {
        if self.is_stale {
            self.io.dirtied_bytes = self.read_io().dirtied_bytes;
        }
    }

    fn read_io(&mut self) -> IoCounters {
        let io = self.io_file.as_ref().and_then(IoCounters::read);
        self.is_refused = io.is_none();
        io.unwrap_or(self.io)
    }

    fn voluntary_switches(&self) -> Option<u64> {
        reread::<8192, _>(self.status.as_ref()?, |text| {
            value_of(text, b"\nvoluntary_ctxt_switches:", 10)
        })
    }

    fn count_sleeps(&mut self) -> u64 {
        let switches = self.voluntary_switches();
        let expected = std::mem::replace(&mut self.expected_switches, switches);
        switches.zip(expected).map_or(1, |(switches, expected)| switches.saturating_sub(expected))
    }

    fn time_asleep(
        &mut self,
        stopped: &RangeInclusive<Instant>,
        spent: Scheduling,
        sleeps: u64,
    ) -> u64 {
        if sleeps == 0 {
            return 0;
        }
        let [least_ns, most_ns] = [stopped.start(), stopped.end()].map(|instant| {
            let wall_ns = instant.saturating_duration_since(self.resumed_at).as_nanos() as u64;
            wall_ns.saturating_sub(spent.cpu_ns + spent.queued_ns)
        });
        // On a busy machine we may have been off the CPU when the task stopped.
        if least_ns < most_ns / 4 {
            return self.median_sleep_ns.saturating_mul(sleeps).clamp(least_ns, most_ns);
        }
        // A median, roughly, so that one long wait for a pipe does not become the usual one.
        self.median_sleep_ns = match self.median_sleep_ns {
            median_ns if least_ns / sleeps > median_ns => median_ns + median_ns / 8 + 1000,
            median_ns => median_ns - median_ns / 8,
        };
        least_ns
    }

    pub fn skip_faults(&mut self, task: &ProcDir) {
        self.stat = Stat::of(task).unwrap_or(self.stat);
    }

    /// The page faults since this was last asked.
    pub fn faults(&mut self, task: &ProcDir, interval: Interval) -> Faults {
        let stat = Stat::of(task).unwrap_or(self.stat);
        let before = std::mem::replace(&mut self.stat, stat);
        Faults::between(before, stat, interval.read_bytes, interval.dirtied_bytes)
    }
}
