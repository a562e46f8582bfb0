//! One thread of a workload: its steps, and how they are issued, paced and measured.

mod engine;

pub use engine::{EngineKind, FileAction};

use super::{OpStream, Step, Steps};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub struct Worker {
    pub name: String,
    /// The longest read or write in its stream, which sizes its buffers.
    pub max_io_bytes: u64,
    /// The bytes that it is expected to read and write, for showing progress.
    pub expected_bytes: Option<u64>,
    pub engine: EngineKind,
    pub queue: Queue,
    pub ring: Ring,
    pub pacing: Pacing,
    pub scheduling: Scheduling,
    pub latency_target: Option<LatencyTarget>,
    pub measuring: Measuring,
    pub feed: Option<Feed>,
    /// Count a failed op and go on, as a replay must. A full or failing device still ends the run.
    pub tolerates_errors: bool,
    make_stream: Arc<dyn Fn() -> Box<dyn OpStream> + Send + Sync>,
}

impl Worker {
    /// A worker on `pread` and `pwrite`, at full speed. `make_stream` is called before each run,
    /// off the clock, and must give the same steps each time.
    pub fn new<S: OpStream + 'static>(
        name: impl Into<String>,
        max_io_bytes: u64,
        make_stream: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            max_io_bytes,
            expected_bytes: None,
            engine: EngineKind::Psync,
            queue: Queue::default(),
            ring: Ring::default(),
            pacing: Pacing::default(),
            scheduling: Scheduling::default(),
            latency_target: None,
            measuring: Measuring::default(),
            feed: None,
            tolerates_errors: false,
            make_stream: Arc::new(move || Box::new(make_stream())),
        }
    }

    /// As [`Worker::new`], for a stream that is only an iterator.
    pub fn of_steps<I: Iterator<Item = Step> + Send + 'static>(
        name: impl Into<String>,
        max_io_bytes: u64,
        make_steps: impl Fn() -> I + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, max_io_bytes, move || Steps(make_steps()))
    }

    /// The most requests that it has in flight.
    pub fn depth(&self) -> u32 {
        if self.engine.queues() { self.queue.depth.max(1) } else { 1 }
    }

    /// Its own steps. To run it, use [`Workload::stream`](super::Workload::stream).
    pub fn stream(&self) -> Box<dyn OpStream> {
        (self.make_stream)()
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = out.debug_struct("Worker");
        shown.field("name", &self.name).field("engine", &self.engine).finish_non_exhaustive()
    }
}

/// How many requests are kept in flight. Engines that do not queue ignore it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Queue {
    pub depth: u32,
    /// Requests are submitted once this many are queued, or the queue is full.
    pub submit_batch: u32,
    /// The fewest completions that a full queue waits for; 0 polls.
    pub complete_min: u32,
    /// The most completions that are taken at once.
    pub complete_max: u32,
    /// A full queue drains to this depth before it fills again.
    pub low_water: u32,
}

impl Queue {
    pub const MAX_DEPTH: u32 = 32_768;

    /// Submits each request at once, and replaces each as it completes.
    pub fn of_depth(depth: u32) -> Self {
        Self { depth, submit_batch: 1, complete_min: 1, complete_max: depth, low_water: depth }
    }
}

impl Default for Queue {
    fn default() -> Self {
        Self::of_depth(1)
    }
}

/// The options of the `io_uring` engine.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Ring {
    pub fixed_buffers: bool,
    pub registered_files: bool,
    /// A kernel thread polls for requests.
    pub kernel_submits: bool,
    /// Completions are polled for. It needs direct I/O, and a device with polled queues.
    pub polls_device: bool,
}

/// When a worker starts and stops, and how fast it goes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pacing {
    /// Earlier workers of the phase, by position, that must end before this one starts.
    pub after: Vec<usize>,
    pub start_delay: Duration,
    /// Work at the start that is left out of the worker's results.
    pub ramp: Duration,
    /// Counted from the end of the ramp.
    pub runtime: Option<Duration>,
    /// When its runtime is over, it goes on until it has made as many requests as the furthest of
    /// its group had by then, on any rank. A group is named by the position of its first worker.
    pub catch_up_group: Option<usize>,
    /// When this worker ends, every other worker of the phase has its time up.
    pub ends_phase: bool,
    pub read_rate: Option<Rate>,
    pub write_rate: Option<Rate>,
    /// Arrivals at those rates are a Poisson process, and not evenly spaced.
    pub is_poisson: bool,
    pub share: Option<Share>,
}

/// The workers of one group make their requests in proportion to their weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Share {
    pub group: u64,
    pub weight: u64,
    /// How long to sleep while ahead of the others; 0 only yields the CPU.
    pub sleep: Duration,
}

/// What a worker's thread asks of the kernel's schedulers. The default asks nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Scheduling {
    pub cpus: Vec<usize>,
    /// Added to the thread's own.
    pub nice: i32,
    /// A class and a level, as `ioprio_set` takes them.
    pub io_priority: Option<(u8, u8)>,
}

/// Looks for the deepest queue at which requests are quick enough.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LatencyTarget {
    pub latency: Duration,
    /// The share of requests that must be within `latency`.
    pub percent: f64,
    /// How long each depth is tried.
    pub window: Duration,
    /// Go on adjusting the depth. If not, the worker measures one more window and ends.
    pub keeps_running: bool,
}

/// A cap, for each second.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rate {
    Bytes(u64),
    Calls(u64),
}

/// What is recorded, beyond counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Measuring {
    pub latency: bool,
    /// The length of each throughput sample.
    pub sample_window: Option<Duration>,
    /// Keep a record of each read and write, at 40 bytes apiece.
    pub logs_each_io: bool,
    /// Keep each op, with the time at which it was made.
    pub logs_ops: bool,
    /// Time by `clock_gettime`, even where the CPU's cycle counter would do.
    pub uses_kernel_clock: bool,
    /// How often to give out the results so far.
    pub snapshot_interval: Option<Duration>,
}

impl Default for Measuring {
    fn default() -> Self {
        Self {
            latency: true,
            sample_window: None,
            logs_each_io: false,
            logs_ops: false,
            uses_kernel_clock: false,
            snapshot_interval: None,
        }
    }
}

/// A sender that gives a worker the bytes of a [`Payload`](super::builtin::Payload).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Feed {
    pub kind: FeedKind,
    pub total_bytes: u64,
    /// How fast a TCP sender sends.
    pub bytes_per_second: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FeedKind {
    /// A connection on loopback, in segments of Ethernet's size.
    Tcp,
    Pipe,
    /// This process's standard input, whose sender is another program.
    Stdin,
}

impl Feed {
    /// What a 1,500-byte Ethernet frame leaves after the IP and TCP headers and timestamps.
    pub const SEGMENT_BYTES: u64 = 1448;
}
