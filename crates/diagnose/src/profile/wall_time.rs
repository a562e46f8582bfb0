//! Divides a run's elapsed time among its uses.
//!
//! The timeline holds task time, which is not elapsed time: eight threads that each wait a second
//! for the disk, together, delay the program by one second. So each slice's width is given out by
//! itself, in two rounds.
//!
//! 1. Work comes first: file I/O, loading, CPU, the run queue, and time that the tracer did not see.
//!    If these add up to more than the slice, tasks overlapped, and all are scaled down alike.
//! 2. What is left of the slice, no task worked in. It goes to the kinds of wait in the order of
//!    [`WAITS_BY_BLAME`], each up to the time that tasks spent in it, and the rest to "other".
//!
//! The uses therefore add up to the elapsed time, and a thread that sleeps beside a busy one gets
//! none of it. The order within a slice is unknown, so work that overlapped in a slice which also had
//! idle time counts as if it had not. That error shrinks with the slices, which are at most 1/256 of
//! a long run.

use super::timeline::{Column, Slice, Timeline};
use serde::{Deserialize, Serialize};
use strum::{EnumCount, EnumIter, IntoEnumIterator};

/// Where elapsed time goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, EnumCount, EnumIter)]
#[serde(rename_all = "kebab-case")]
pub enum TimeUse {
    FileIo,
    /// Reading executables and libraries.
    Loading,
    Cpu,
    RunQueue,
    Pipe,
    Socket,
    Terminal,
    Timer,
    Lock,
    Child,
    /// Other sleep, and time that the tracer did not see.
    Other,
}

impl TimeUse {
    pub fn words(self) -> &'static str {
        match self {
            TimeUse::FileIo => "file I/O",
            TimeUse::Loading => "loading the program",
            TimeUse::Cpu => "CPU",
            TimeUse::RunQueue => "run queue",
            TimeUse::Pipe => "pipe",
            TimeUse::Socket => "socket",
            TimeUse::Terminal => "terminal",
            TimeUse::Timer => "timer",
            TimeUse::Lock => "lock",
            TimeUse::Child => "child",
            TimeUse::Other => "other",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TimeShare {
    pub spent_on: TimeUse,
    pub seconds: f64,
    pub share: f64,
}

/// Elapsed time, divided among its uses.
#[derive(Debug, Clone, Default)]
pub struct WallTime {
    ns: [f64; TimeUse::COUNT],
    /// The time in file I/O and loading summed over tasks, which exceeds its elapsed time when they overlap.
    file_io_task_ns: f64,
    /// The part of [`TimeUse::Other`] that may have been file I/O.
    pub unseen_ns: f64,
}

impl WallTime {
    pub fn ns(&self, spent_on: TimeUse) -> f64 {
        self.ns[spent_on as usize]
    }

    /// The elapsed time that stands for `task_ns` of file I/O.
    pub fn of_file_io(&self, task_ns: u64) -> f64 {
        let overlap =
            (self.ns(TimeUse::FileIo) + self.ns(TimeUse::Loading)) / self.file_io_task_ns.max(1.0);
        task_ns as f64 * overlap.min(1.0)
    }

    /// The uses that took any time, largest first.
    pub fn shares(&self) -> Vec<TimeShare> {
        let total_ns: f64 = self.ns.iter().sum();
        let mut shares: Vec<TimeShare> = (TimeUse::iter().zip(self.ns))
            .filter(|(_, ns)| *ns >= 1.0)
            .map(|(spent_on, ns)| TimeShare { spent_on, seconds: ns / 1e9, share: ns / total_ns })
            .collect();
        shares.sort_by(|a, b| b.share.total_cmp(&a.share));
        shares
    }

    /// Returns the part of the slice in which no task worked.
    fn add_work(&mut self, slice: &Slice, cpu_ns: f64, width_ns: f64) -> f64 {
        let ns = |column: Column| slice[column as usize] as f64;
        let work = [
            (TimeUse::FileIo, ns(Column::FileIo)),
            (TimeUse::Loading, ns(Column::Loading)),
            (TimeUse::Cpu, cpu_ns),
            // Many threads that queue behind each other must not drown out what they do.
            (TimeUse::RunQueue, ns(Column::RunQueue).min(width_ns)),
            (TimeUse::Other, ns(Column::Unseen)),
        ];
        let work_ns: f64 = work.iter().map(|(_, ns)| ns).sum();
        let scale = (width_ns / work_ns.max(1.0)).min(1.0);
        for (spent_on, ns) in work {
            self.ns[spent_on as usize] += ns * scale;
        }
        self.unseen_ns += ns(Column::Unseen) * scale;
        (width_ns - work_ns).max(0.0)
    }

    fn add_waits(&mut self, slice: &Slice, mut idle_ns: f64) {
        for &(column, spent_on) in WAITS_BY_BLAME {
            let blamed_ns = (slice[column as usize] as f64).min(idle_ns);
            self.ns[spent_on as usize] += blamed_ns;
            idle_ns -= blamed_ns;
        }
        self.ns[TimeUse::Other as usize] += idle_ns;
    }
}

/// Time in which no task works goes to the first of these that some task waits for. A parent that
/// waits for its child, or an idle thread on its futex, is seldom the reason for a delay.
const WAITS_BY_BLAME: &[(Column, TimeUse)] = &[
    (Column::FileLock, TimeUse::Lock),
    (Column::Pipe, TimeUse::Pipe),
    (Column::Socket, TimeUse::Socket),
    (Column::Terminal, TimeUse::Terminal),
    (Column::Timer, TimeUse::Timer),
    (Column::Futex, TimeUse::Lock),
    (Column::Child, TimeUse::Child),
];

impl Timeline {
    /// Divides `elapsed_ns` among its uses. Tasks that work at the same time share that time.
    pub fn wall_time(&self, elapsed_ns: u64) -> WallTime {
        let mut wall = WallTime { file_io_task_ns: self.file_io_task_ns, ..WallTime::default() };
        let (mut remaining_ns, mut cpu_owed_ns) = (elapsed_ns, 0.0);
        for slice in self.series.slices() {
            let width_ns = remaining_ns.min(self.series.slice_ticks());
            remaining_ns -= width_ns;
            let cpu_ns = cpu_outside_calls(slice, &mut cpu_owed_ns);
            let idle_ns = wall.add_work(slice, cpu_ns, width_ns as f64);
            wall.add_waits(slice, idle_ns);
        }
        wall.ns[TimeUse::Other as usize] += remaining_ns as f64;
        wall
    }
}

/// CPU time within a file call counts as file I/O, and must not count twice. A call's CPU time is
/// placed at its start, so what a slice cannot cover is owed by the slices that follow.
fn cpu_outside_calls(slice: &Slice, owed_ns: &mut f64) -> f64 {
    let in_calls_ns = slice[Column::CpuInCalls as usize] as f64 + *owed_ns;
    let cpu_ns = slice[Column::Cpu as usize] as f64;
    *owed_ns = (in_calls_ns - cpu_ns).max(0.0);
    (cpu_ns - in_calls_ns).max(0.0)
}
