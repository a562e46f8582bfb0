//! What the tasks and the device did over time, in a fixed number of slices.

use iocause_core::event::{Activity, Call, Direction, Span, Traffic};
use serde::{Deserialize, Serialize};

const SLICES: usize = 512;
const FIRST_SLICE_SHIFT: u32 = 16;

/// Where elapsed time goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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
    const ALL: [TimeUse; 11] = [
        TimeUse::FileIo,
        TimeUse::Loading,
        TimeUse::Cpu,
        TimeUse::RunQueue,
        TimeUse::Pipe,
        TimeUse::Socket,
        TimeUse::Terminal,
        TimeUse::Timer,
        TimeUse::Lock,
        TimeUse::Child,
        TimeUse::Other,
    ];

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
    ns: [f64; TimeUse::ALL.len()],
    /// The time in file I/O summed over tasks, which exceeds its elapsed time when they overlap.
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
        let overlap = self.ns(TimeUse::FileIo) / self.file_io_task_ns.max(1.0);
        task_ns as f64 * overlap.min(1.0)
    }

    /// The uses that took any time, largest first.
    pub fn shares(&self) -> Vec<TimeShare> {
        let total_ns: f64 = self.ns.iter().sum();
        let mut shares: Vec<TimeShare> = (TimeUse::ALL.into_iter().zip(self.ns))
            .filter(|(_, ns)| *ns >= 1.0)
            .map(|(spent_on, ns)| TimeShare { spent_on, seconds: ns / 1e9, share: ns / total_ns })
            .collect();
        shares.sort_by(|a, b| b.share.total_cmp(&a.share));
        shares
    }
}

/// The device's work in one slice of time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct DevicePoint {
    pub start_seconds: f64,
    pub seconds: f64,
    pub read_bytes: u64,
    /// The part of `read_bytes` that writes caused.
    pub hidden_read_bytes: u64,
    pub write_bytes: u64,
}

/// The sums that a slice keeps: task time, then bytes.
#[derive(Clone, Copy)]
enum Sum {
    FileIo,
    Loading,
    Cpu,
    /// The part of `Cpu` that is also in `FileIo` or `Loading`.
    CpuInCalls,
    Unseen,
    RunQueue,
    Pipe,
    Socket,
    Terminal,
    FileLock,
    Timer,
    Futex,
    Child,
    ReadBytes,
    HiddenReadBytes,
    WriteBytes,
}

/// Time in which no task works goes to the first of these that some task waits for. A parent that
/// waits for its child, or an idle thread on its futex, is seldom the reason for a delay.
const WAITS_BY_BLAME: [(Sum, TimeUse); 7] = [
    (Sum::FileLock, TimeUse::Lock),
    (Sum::Pipe, TimeUse::Pipe),
    (Sum::Socket, TimeUse::Socket),
    (Sum::Terminal, TimeUse::Terminal),
    (Sum::Timer, TimeUse::Timer),
    (Sum::Futex, TimeUse::Lock),
    (Sum::Child, TimeUse::Child),
];

type Slice = [u64; Sum::WriteBytes as usize + 1];

#[derive(Debug)]
pub struct Timeline {
    slices: Vec<Slice>,
    /// A slice lasts two to this power of nanoseconds.
    shift: u32,
    end_ns: u64,
    file_io_task_ns: f64,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            slices: vec![Slice::default(); SLICES],
            shift: FIRST_SLICE_SHIFT,
            end_ns: 0,
            file_io_task_ns: 0.0,
        }
    }
}

impl Timeline {
    pub(super) fn end_ns(&self) -> u64 {
        self.end_ns
    }

    pub(super) fn record_call(&mut self, call: &Call, blocked_ns: u64, is_loading: bool) {
        let elapsed_ns = call.timing.map_or(0, |timing| timing.elapsed_ns);
        let sum = if is_loading { Sum::Loading } else { Sum::FileIo };
        self.spread(sum, call.start_ns, elapsed_ns);
        self.spread(Sum::CpuInCalls, call.start_ns, elapsed_ns.saturating_sub(blocked_ns));
    }

    pub(super) fn record_span(&mut self, span: &Span) {
        let sum = match span.activity {
            Activity::Cpu => Sum::Cpu,
            Activity::RunQueue => Sum::RunQueue,
            Activity::AsyncFileIo => Sum::FileIo,
            Activity::OtherDisk => Sum::Loading,
            Activity::Pipe => Sum::Pipe,
            Activity::Socket => Sum::Socket,
            Activity::Terminal => Sum::Terminal,
            Activity::FileLock => Sum::FileLock,
            Activity::Lock => Sum::Futex,
            Activity::Timer => Sum::Timer,
            Activity::Child => Sum::Child,
            Activity::Unseen => Sum::Unseen,
            Activity::Other => return,
        };
        self.spread(sum, span.start_ns, span.duration_ns);
    }

    pub(super) fn record_traffic(&mut self, traffic: &Traffic) {
        let sum = match traffic.direction {
            Direction::Read => Sum::ReadBytes,
            Direction::Write => Sum::WriteBytes,
        };
        self.add(sum, traffic.time_ns, traffic.bytes);
    }

    pub(super) fn record_hidden_read(&mut self, time_ns: u64, bytes: u64) {
        self.add(Sum::HiddenReadBytes, time_ns, bytes);
    }

    fn add(&mut self, sum: Sum, time_ns: u64, amount: u64) {
        self.reach(time_ns);
        let total = &mut self.slices[(time_ns >> self.shift) as usize][sum as usize];
        *total = total.saturating_add(amount);
    }

    fn spread(&mut self, sum: Sum, mut start_ns: u64, duration_ns: u64) {
        if matches!(sum, Sum::FileIo) {
            self.file_io_task_ns += duration_ns as f64;
        }
        let end_ns = start_ns.saturating_add(duration_ns);
        self.reach(end_ns);
        while start_ns < end_ns {
            let slice_end_ns = (start_ns | ((1 << self.shift) - 1)).saturating_add(1);
            let piece_ns = slice_end_ns.min(end_ns) - start_ns;
            self.add(sum, start_ns, piece_ns);
            start_ns += piece_ns;
        }
    }

    /// Joins neighbouring slices until `time_ns` fits.
    fn reach(&mut self, time_ns: u64) {
        self.end_ns = self.end_ns.max(time_ns);
        while time_ns >> self.shift >= SLICES as u64 {
            self.slices = self.slices.chunks(2).map(join).collect();
            self.slices.resize(SLICES, Slice::default());
            self.shift += 1;
        }
    }

    /// Divides `elapsed_ns` among its uses. Tasks that work at the same time share that time.
    pub fn wall_time(&self, elapsed_ns: u64) -> WallTime {
        let mut wall = WallTime { file_io_task_ns: self.file_io_task_ns, ..WallTime::default() };
        let mut remaining_ns = elapsed_ns;
        // A call's CPU time is placed at its start, so some belongs to the slices that follow.
        let mut cpu_owed_ns = 0.0;
        for slice in &self.slices {
            let width_ns = remaining_ns.min(1 << self.shift);
            remaining_ns -= width_ns;
            let ns = |sum: Sum| slice[sum as usize] as f64;
            let own_cpu_ns = ns(Sum::Cpu) - ns(Sum::CpuInCalls) - cpu_owed_ns;
            cpu_owed_ns = (-own_cpu_ns).clamp(0.0, ns(Sum::CpuInCalls) + cpu_owed_ns);
            let work = [
                (TimeUse::FileIo, ns(Sum::FileIo)),
                (TimeUse::Loading, ns(Sum::Loading)),
                (TimeUse::Cpu, own_cpu_ns.max(0.0)),
                // Many threads that queue behind each other must not drown out what they do.
                (TimeUse::RunQueue, ns(Sum::RunQueue).min(width_ns as f64)),
                (TimeUse::Other, ns(Sum::Unseen)),
            ];
            let work_ns: f64 = work.iter().map(|(_, ns)| ns).sum();
            let scale = (width_ns as f64 / work_ns.max(1.0)).min(1.0);
            for (spent_on, ns) in work {
                wall.ns[spent_on as usize] += ns * scale;
            }
            wall.unseen_ns += ns(Sum::Unseen) * scale;
            let mut idle_ns = (width_ns as f64 - work_ns).max(0.0);
            for (sum, spent_on) in WAITS_BY_BLAME {
                let blamed_ns = ns(sum).min(idle_ns);
                wall.ns[spent_on as usize] += blamed_ns;
                idle_ns -= blamed_ns;
            }
            wall.ns[TimeUse::Other as usize] += idle_ns;
        }
        wall.ns[TimeUse::Other as usize] += remaining_ns as f64;
        wall
    }

    /// The device's reads and writes in at most `max_points` equal slices.
    pub fn device_points(&self, max_points: usize) -> Vec<DevicePoint> {
        let used = &self.slices[..=(self.end_ns >> self.shift) as usize];
        let group_len = used.len().div_ceil(max_points.max(1));
        let seconds = group_len as f64 * (1u64 << self.shift) as f64 / 1e9;
        let point = |(index, slice): (usize, Slice)| DevicePoint {
            start_seconds: index as f64 * seconds,
            seconds,
            read_bytes: slice[Sum::ReadBytes as usize],
            hidden_read_bytes: slice[Sum::HiddenReadBytes as usize]
                .min(slice[Sum::ReadBytes as usize]),
            write_bytes: slice[Sum::WriteBytes as usize],
        };
        used.chunks(group_len).map(join).enumerate().map(point).collect()
    }
}

fn join(slices: &[Slice]) -> Slice {
    std::array::from_fn(|sum| slices.iter().map(|slice| slice[sum]).fold(0, u64::saturating_add))
}
