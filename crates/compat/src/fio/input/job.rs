//! The options of one job, typed, with fio's defaults. A pair of values is for reads, then writes.

use crate::script::Origin;
use iocause_workload::{EngineKind, Ring};
use std::time::Duration;

pub const READ: usize = 0;
pub const WRITE: usize = 1;
/// Only reports have a third direction. A trim is chosen and sized as a write is.
pub const TRIM: usize = 2;

#[derive(Debug, Clone, Default)]
pub struct Job {
    /// The section's name, which `$jobname` stands for.
    pub section: String,
    pub origin: Origin,
    /// The settings in the job's own section, as fio reports them.
    pub own_settings: Vec<(String, String)>,
    pub settings: Vec<InForce>,
    pub files: Files,
    pub access: Access,
    pub amount: Amount,
    pub queue: Queue,
    pub flush: Flush,
    pub pace: Pace,
    pub order: Order,
    pub priority: Priority,
    pub data: Data,
    pub verify: Verify,
    pub report: Report,
}

impl Job {
    pub fn name(&self) -> &str {
        self.report.name.as_deref().unwrap_or(&self.section)
    }

    /// Whether it changes its files' data. `verify_only` goes through the motions of writing.
    pub fn writes(&self) -> bool {
        self.access.writes && !self.verify.only
    }

    pub fn setting(&self, option: &str) -> Option<&InForce> {
        self.settings.iter().find(|set| set.name == option)
    }

    /// Where `option` was set, or else where the job begins.
    pub fn origin_of(&self, option: &str) -> &Origin {
        self.setting(option).map_or(&self.origin, |set| &set.origin)
    }
}

/// The last value given to an option.
#[derive(Debug, Clone)]
pub struct InForce {
    /// The option's own name, and never an alias.
    pub name: &'static str,
    pub value: String,
    pub origin: Origin,
}

/// Declares a struct with a default beside each field.
macro_rules! with_defaults {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty = $default:expr,)* }) => {
        $(#[$about])*
        #[derive(Debug, Clone, PartialEq)]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Bytes(u64),
    /// Of the file's size.
    Percent(u64),
}

with_defaults! {
    /// Which files a job uses, and how it makes and opens them.
    Files {
        names: Vec<String> = Vec::new(),
        directories: Vec<String> = Vec::new(),
        name_format: String = "$jobname.$jobnum.$filenum".to_owned(),
        /// Under MPI, whether each rank has files of its own. If not, the ranks are further clones.
        are_unique: bool = true,
        count: Option<u32> = None,
        max_open: Option<u32> = None,
        size_range: Option<(u64, u64)> = None,
        service: FileServiceType = FileServiceType::RoundRobin,
        /// The I/Os made on one file before the next is chosen.
        service_run: u64 = 1,
        fallocate: Fallocate = Fallocate::Native,
        overwrite: bool = false,
        append: bool = false,
        create_on_open: bool = false,
        create_only: bool = false,
        may_create: bool = true,
        unlink: bool = false,
        unlink_each_loop: bool = false,
        direct: bool = false,
        sync: OpenSync = OpenSync::None,
        invalidate: bool = true,
        pre_read: bool = false,
        advice: Advice = Advice::ByPattern,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileServiceType {
    RoundRobin,
    Sequential,
    Random,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fallocate {
    None,
    Native,
    KeepSize,
    Truncate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OpenSync {
    None,
    Data,
    All,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Advice {
    None,
    ByPattern,
    Random,
    Sequential,
}

with_defaults! {
    /// Where each I/O goes, which way, and how long it is.
    Access {
        reads: bool = true,
        writes: bool = false,
        /// What is done in place of each write.
        trim: Option<Trim> = None,
        is_random: bool = false,
        /// Bytes skipped after each sequential I/O.
        skip_bytes: i64 = 0,
        /// The I/Os made for each random offset drawn.
        run_length: u64 = 1,
        /// Whether such a run repeats its offset instead of going on from it.
        repeats_offset: bool = false,
        read_percent: u64 = 50,
        random_percent: [u64; 2] = [100; 2],
        block_bytes: [u64; 2] = [4096; 2],
        block_range: [Option<(u64, u64)>; 2] = [None; 2],
        /// Sizes, each with its percentage.
        block_split: [Vec<(u64, u64)>; 2] = [Vec::new(), Vec::new()],
        any_block_size: bool = false,
        align_bytes: [Option<u64>; 2] = [None; 2],
        offset: Extent = Extent::Bytes(0),
        offset_increment: Extent = Extent::Bytes(0),
        offset_align_bytes: Option<u64> = None,
        no_random_map: bool = false,
        generator: Generator = Generator::Tausworthe,
        distribution: Distribution = Distribution::Uniform,
        repeats: bool = true,
        all_repeat: bool = false,
        seed: Option<u64> = None,
        iolog: Option<String> = None,
        iolog_ignores_time: bool = false,
        iolog_redirect: Option<String> = None,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trim {
    Only,
    ThenWrite,
}

impl Access {
    /// The value of `rw`, without its modifier.
    pub fn pattern_name(&self) -> &'static str {
        match (self.is_random, self.reads, self.writes) {
            (false, ..) if self.trim == Some(Trim::Only) => "trim",
            (false, ..) if self.trim.is_some() => "trimwrite",
            (true, ..) if self.trim == Some(Trim::Only) => "randtrim",
            (true, ..) if self.trim.is_some() => "randtrimwrite",
            (false, true, true) => "rw",
            (false, true, false) => "read",
            (false, false, _) => "write",
            (true, true, true) => "randrw",
            (true, true, false) => "randread",
            (true, false, _) => "randwrite",
        }
    }

    /// The least and the most bytes in one I/O.
    pub fn block_bounds(&self, direction: usize) -> (u64, u64) {
        let split = self.block_split[direction].iter().map(|(bytes, _)| *bytes);
        let fixed = (self.block_bytes[direction], self.block_bytes[direction]);
        split.clone().min().zip(split.max()).or(self.block_range[direction]).unwrap_or(fixed)
    }

    /// The bounds over both directions, which is how fio sizes files, maps and buffers.
    pub fn overall_block_bounds(&self) -> (u64, u64) {
        let (read, write) = (self.block_bounds(READ), self.block_bounds(WRITE));
        (read.0.min(write.0), read.1.max(write.1))
    }

    pub fn alignment_bytes(&self, direction: usize) -> u64 {
        self.align_bytes[direction].unwrap_or(self.block_bounds(direction).0)
    }

    /// Whether random I/O visits each block once.
    pub fn visits_once(&self) -> bool {
        let is_aligned = |at| self.alignment_bytes(at) == self.block_bounds(at).0;
        self.is_random
            && !self.no_random_map
            && self.distribution == Distribution::Uniform
            && is_aligned(READ)
            && is_aligned(WRITE)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generator {
    Tausworthe,
    Tausworthe64,
    /// A permutation that needs no map.
    Lfsr,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Distribution {
    Uniform,
    /// `center` is where the most popular block lies, from 0 to 1; without it they are scattered.
    Skewed {
        shape: Skew,
        center: Option<f64>,
    },
    Zoned([Vec<Zone>; 2]),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Skew {
    Zipf { theta: f64 },
    Pareto { power: f64 },
    Normal { deviation_percent: f64 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Zone {
    pub access_percent: u64,
    pub size: Extent,
}

with_defaults! {
    /// When a job ends.
    Amount {
        size: Extent = Extent::Bytes(0),
        io_size: Extent = Extent::Bytes(0),
        number_ios: u64 = 0,
        loops: u64 = 1,
        runtime: Duration = Duration::ZERO,
        time_based: bool = false,
        ramp: Duration = Duration::ZERO,
        steady: Option<Steadiness> = None,
        steady_window: Duration = Duration::ZERO,
        steady_ramp: Duration = Duration::ZERO,
    }
}

/// How little a job's speed may change over a window for it to count as steady.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Steadiness {
    pub of_bytes: bool,
    /// The slope of the samples is bounded, and not their distance from the mean.
    pub of_slope: bool,
    pub limit: f64,
    pub is_percent: bool,
}

with_defaults! {
    /// How I/O is handed to the kernel.
    Queue {
        engine: EngineKind = EngineKind::Psync,
        depth: u32 = 1,
        /// 0 means the whole depth.
        submit_batch: u32 = 1,
        complete_min: u32 = 1,
        complete_max: Option<u32> = None,
        low: Option<u32> = None,
        ring: Ring = Ring::default(),
        /// 0 for none.
        latency_target: Duration = Duration::ZERO,
        latency_window: Duration = Duration::ZERO,
        latency_percent: f64 = 100.0,
        latency_run: bool = false,
    }
}

with_defaults! {
    Flush {
        /// Writes between flushes; 0 for none.
        fsync_every: u64 = 0,
        fdatasync_every: u64 = 0,
        at_end: bool = false,
        on_close: bool = false,
    }
}

with_defaults! {
    /// A rate of 0 is no limit.
    Pace {
        bytes_per_second: [u64; 2] = [0; 2],
        ios_per_second: [u64; 2] = [0; 2],
        is_poisson: bool = false,
        think: Duration = Duration::ZERO,
        think_every: u64 = 1,
        flow_weight: u64 = 0,
        flow_id: u64 = 0,
        flow_sleep: Duration = Duration::ZERO,
    }
}

with_defaults! {
    /// How a job stands to the others.
    Order {
        clones: u32 = 1,
        start_delay: (Duration, Duration) = (Duration::ZERO, Duration::ZERO),
        stonewall: bool = false,
        new_group: bool = false,
        wait_for: Option<String> = None,
        exit_all: bool = false,
    }
}

with_defaults! {
    /// Where a job runs, and what it goes before.
    Priority {
        cpus: Vec<usize> = Vec::new(),
        /// Each clone takes one of the CPUs.
        splits_cpus: bool = false,
        nice: i32 = 0,
        io_class: Option<u8> = None,
        io_level: Option<u8> = None,
    }
}

with_defaults! {
    /// What writes contain.
    Data {
        zeros: bool = false,
        refill: bool = false,
        scramble: bool = true,
        pattern: Pattern = Pattern::default(),
        compress_percent: u64 = 0,
        compress_chunk_bytes: u64 = 512,
    }
}

/// Bytes that repeat through a block.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pattern {
    pub bytes: Vec<u8>,
    /// Where `%o` puts the block's offset, as eight bytes.
    pub offset_slots: Vec<usize>,
}

with_defaults! {
    Verify {
        method: Option<Method> = None,
        pattern: Pattern = Pattern::default(),
        interval_bytes: Option<u64> = None,
        reads_back: bool = true,
        /// Read back after this many writes, and not only after the pass; 0 for never.
        backlog: u64 = 0,
        backlog_batch: u64 = 0,
        only: bool = false,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// A header with the block's place, and no checksum.
    Header,
    /// The pattern alone, without a header.
    Pattern,
    /// What `verify_pattern` gives when no method is named.
    PatternAfterHeader,
    /// Blocks are read back, but not checked.
    Null,
    Md5,
    Crc64,
    Crc32,
    Crc32c,
    Crc16,
    Crc7,
    Sha1,
    Sha256,
    Sha512,
    Xxhash,
}

with_defaults! {
    Report {
        name: Option<String> = None,
        description: Option<String> = None,
        by_group: bool = false,
        percentiles: Vec<f64> = vec![
            1.0, 5.0, 10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 80.0, 90.0, 95.0, 99.0, 99.5, 99.9,
            99.95, 99.99,
        ],
        /// For submission, completion and total latency.
        shows_percentiles: [bool; 3] = [false, true, false],
        measures_latency: [bool; 3] = [true; 3],

        /// The start of each log's name; empty for the job's name.
        latency_log: Option<String> = None,
        bandwidth_log: Option<String> = None,
        iops_log: Option<String> = None,
        log_window: Duration = Duration::ZERO,
        logs_offset: bool = false,
        logs_unix_time: bool = false,
        logs_per_job: bool = true,
        iolog: Option<String> = None,
        iops_window: Duration = Duration::from_millis(500),
        bandwidth_window: Duration = Duration::from_millis(500),
        significant_figures: u32 = 4,
        shows_disks: bool = true,
        uses_kernel_clock: bool = false,
    }
}

impl Report {
    /// The length of the runner's samples. Several of them make up each of the two windows.
    pub fn sample_window(&self) -> Duration {
        if self.has_logs() && !self.log_window.is_zero() {
            return self.log_window;
        }
        let (mut divisor, mut rest) =
            (self.iops_window.as_millis(), self.bandwidth_window.as_millis());
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        Duration::from_millis(divisor as u64)
    }

    pub fn has_logs(&self) -> bool {
        self.latency_log.is_some() || self.bandwidth_log.is_some() || self.iops_log.is_some()
    }
}
