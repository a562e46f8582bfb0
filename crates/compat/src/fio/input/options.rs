//! Every option that iocause runs: its names, and what it sets.

use super::compound::{self, block_size};
use super::job::{Advice, Fallocate, Generator, Job, Method, OpenSync};
use super::value::{Parsed, Rejection, Value};
use iocause_workload::{EngineKind, MAX_FILES, MAX_WORKERS, Queue};
use std::time::Duration;

type Setter = fn(&mut Job, Value) -> Parsed<()>;

/// An option's names, space-separated with its own name first, and its setter.
type Row = (&'static str, Setter);

/// The option's own name, whichever of its names `key` is, and its setter.
pub fn find(key: &str) -> Option<(&'static str, Setter)> {
    let (names, setter) = rows().find(|(names, _)| names.split(' ').any(|name| name == key))?;
    Some((names.split(' ').next()?, *setter))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    rows().flat_map(|(names, _)| names.split(' '))
}

fn rows() -> impl Iterator<Item = &'static Row> {
    [FILES, ACCESS, AMOUNT, QUEUE, TIMING, PRIORITY, DATA, REPORT, SETTLED].into_iter().flatten()
}

fn set<T>(field: &mut T, value: Parsed<T>) -> Parsed<()> {
    value.map(|value| *field = value)
}

fn set_some<T>(field: &mut Option<T>, value: Parsed<T>) -> Parsed<()> {
    set(field, value.map(Some))
}

fn count(value: Value, least: u64, most: usize) -> Parsed<u32> {
    value.within(least, most as u64).map(|count| count as u32)
}

fn depth(value: Value, least: u64) -> Parsed<u32> {
    count(value, least, Queue::MAX_DEPTH as usize)
}

fn negated(value: Value) -> Parsed<bool> {
    value.flag().map(|flag| !flag)
}

const FILES: &[Row] = &[
    ("filename", |job, v| match v.text {
        "-" => Err(Rejection::Lacking),
        _ => set(&mut job.files.names, v.names()),
    }),
    ("directory", |job, v| set(&mut job.files.directories, v.names())),
    ("filename_format", |job, v| set(&mut job.files.name_format, v.name())),
    ("unique_filename", |job, v| set(&mut job.files.are_unique, v.flag())),
    ("nrfiles nr_files", |job, v| set_some(&mut job.files.count, count(v, 1, MAX_FILES))),
    ("openfiles", |job, v| {
        set(&mut job.files.max_open, count(v, 0, MAX_FILES).map(|n| (n > 0).then_some(n)))
    }),
    ("filesize", |job, v| {
        let range = v.range(Value::number);
        set(&mut job.files.size_range, range.map(|range| (range.0 > 0).then_some(range)))
    }),
    ("file_service_type", |job, v| compound::file_service(&mut job.files, v)),
    ("fallocate", |job, v| {
        let choices = [
            ("none", Fallocate::None),
            ("native", Fallocate::Native),
            ("posix", Fallocate::Native),
            ("keep", Fallocate::KeepSize),
            ("truncate", Fallocate::Truncate),
            ("0", Fallocate::None),
            ("1", Fallocate::Native),
        ];
        set(&mut job.files.fallocate, v.choice(&choices, ""))
    }),
    ("overwrite", |job, v| set(&mut job.files.overwrite, v.flag())),
    ("file_append", |job, v| set(&mut job.files.append, v.flag())),
    ("create_on_open", |job, v| set(&mut job.files.create_on_open, v.flag())),
    ("create_only", |job, v| set(&mut job.files.create_only, v.flag())),
    ("allow_file_create", |job, v| set(&mut job.files.may_create, v.flag())),
    ("unlink", |job, v| set(&mut job.files.unlink, v.flag())),
    ("unlink_each_loop", |job, v| set(&mut job.files.unlink_each_loop, v.flag())),
    ("direct", |job, v| set(&mut job.files.direct, v.flag())),
    ("buffered", |job, v| set(&mut job.files.direct, negated(v))),
    ("sync", |job, v| {
        let (none, all) = (OpenSync::None, OpenSync::All);
        let choices =
            [("none", none), ("sync", all), ("dsync", OpenSync::Data), ("0", none), ("1", all)];
        set(&mut job.files.sync, if v.text.is_empty() { Ok(all) } else { v.choice(&choices, "") })
    }),
    ("invalidate", |job, v| set(&mut job.files.invalidate, v.flag())),
    ("pre_read", |job, v| set(&mut job.files.pre_read, v.flag())),
    ("fadvise_hint", |job, v| {
        let choices = [
            ("0", Advice::None),
            ("1", Advice::ByPattern),
            ("random", Advice::Random),
            ("sequential", Advice::Sequential),
        ];
        let v = if v.text.is_empty() { v.part("1") } else { v };
        set(&mut job.files.advice, v.choice(&choices, "noreuse"))
    }),
];

const ACCESS: &[Row] = &[
    ("rw readwrite", |job, v| compound::access_pattern(&mut job.access, v)),
    ("rw_sequencer", |job, v| {
        let choices = [("sequential", false), ("identical", true)];
        set(&mut job.access.repeats_offset, v.choice(&choices, ""))
    }),
    ("rwmixread", |job, v| set(&mut job.access.read_percent, v.bare_percent())),
    ("rwmixwrite", |job, v| set(&mut job.access.read_percent, v.bare_percent().map(|p| 100 - p))),
    ("percentage_random", |job, v| {
        v.per_direction(&mut job.access.random_percent, Value::bare_percent)
    }),
    ("bs blocksize", |job, v| v.per_direction(&mut job.access.block_bytes, block_size)),
    ("bsrange blocksize_range", |job, v| {
        v.per_direction(&mut job.access.block_range, |v| v.range(block_size).map(Some))
    }),
    ("bssplit", |job, v| v.per_direction(&mut job.access.block_split, compound::block_split)),
    ("bs_unaligned blocksize_unaligned", |job, v| set(&mut job.access.any_block_size, v.flag())),
    ("blockalign ba", |job, v| {
        v.per_direction(&mut job.access.align_bytes, |v| block_size(v).map(Some))
    }),
    ("offset fileoffset", |job, v| set(&mut job.access.offset, v.extent())),
    ("offset_increment", |job, v| set(&mut job.access.offset_increment, v.extent())),
    ("offset_align", |job, v| match v.number()? {
        0 => set(&mut job.access.offset_align_bytes, Ok(None)),
        _ => set_some(&mut job.access.offset_align_bytes, block_size(v)),
    }),
    ("norandommap", |job, v| set(&mut job.access.no_random_map, v.flag())),
    ("random_generator", |job, v| {
        let choices = [
            ("tausworthe", Generator::Tausworthe),
            ("tausworthe64", Generator::Tausworthe64),
            ("lfsr", Generator::Lfsr),
        ];
        set(&mut job.access.generator, v.choice(&choices, ""))
    }),
    ("random_distribution", |job, v| set(&mut job.access.distribution, compound::distribution(v))),
    ("randrepeat", |job, v| set(&mut job.access.repeats, v.flag())),
    ("allrandrepeat", |job, v| set(&mut job.access.all_repeat, v.flag())),
    ("randseed", |job, v| set_some(&mut job.access.seed, v.text.parse().or_else(|_| v.number()))),
    ("read_iolog", |job, v| set_some(&mut job.access.iolog, v.name())),
    ("replay_no_stall", |job, v| set(&mut job.access.iolog_ignores_time, v.flag())),
    ("replay_redirect", |job, v| set_some(&mut job.access.iolog_redirect, v.name())),
];

const AMOUNT: &[Row] = &[
    ("size", |job, v| set(&mut job.amount.size, v.extent())),
    ("io_size io_limit", |job, v| set(&mut job.amount.io_size, v.extent())),
    ("number_ios", |job, v| set(&mut job.amount.number_ios, v.number())),
    ("loops", |job, v| set(&mut job.amount.loops, v.number().map(|loops| loops.max(1)))),
    ("runtime timeout", |job, v| set(&mut job.amount.runtime, v.seconds())),
    ("time_based", |job, v| set(&mut job.amount.time_based, v.flag())),
    ("ramp_time", |job, v| set(&mut job.amount.ramp, v.seconds())),
    ("steadystate ss", |job, v| set_some(&mut job.amount.steady, compound::steadiness(v))),
    ("steadystate_duration ss_dur", |job, v| set(&mut job.amount.steady_window, v.seconds())),
    ("steadystate_ramp_time ss_ramp", |job, v| set(&mut job.amount.steady_ramp, v.seconds())),
];

const OTHER_ENGINES: &str = "cpuio net netsplice ftruncate \
    dircreate dirstat dirdelete exec falloc e4defrag splice gfapi gfapi_async mtd sg \
    io_uring_cmd nbd rdma rados rbd pmemblk dev-dax libpmem http libhdfs libiscsi libzbc nfs dfs \
    xnvme libblkio libcufile windowsaio solarisaio";

const QUEUE: &[Row] = &[
    ("ioengine", |job, v| {
        let v = if v.text == "aio" { v.part("libaio") } else { v };
        set(&mut job.queue.engine, v.choice(&EngineKind::NAMES, OTHER_ENGINES))
    }),
    ("iodepth", |job, v| set(&mut job.queue.depth, depth(v, 1))),
    ("iodepth_batch_submit iodepth_batch", |job, v| set(&mut job.queue.submit_batch, depth(v, 0))),
    ("iodepth_batch_complete_min iodepth_batch_complete", |job, v| {
        set(&mut job.queue.complete_min, depth(v, 0))
    }),
    ("iodepth_batch_complete_max", |job, v| set_some(&mut job.queue.complete_max, depth(v, 0))),
    ("iodepth_low", |job, v| set_some(&mut job.queue.low, depth(v, 0))),
    ("fixedbufs", |job, v| set(&mut job.queue.ring.fixed_buffers, v.flag())),
    ("registerfiles", |job, v| set(&mut job.queue.ring.registered_files, v.flag())),
    ("sqthread_poll", |job, v| set(&mut job.queue.ring.kernel_submits, v.flag())),
    ("hipri", |job, v| set(&mut job.queue.ring.polls_device, v.flag())),
    ("latency_target", |job, v| set(&mut job.queue.latency_target, v.microseconds())),
    ("latency_window", |job, v| set(&mut job.queue.latency_window, v.microseconds())),
    ("latency_percentile", |job, v| match v.real()? {
        percent @ 0.0..=100.0 => set(&mut job.queue.latency_percent, Ok(percent)),
        _ => v.expected("between 0 and 100"),
    }),
    ("latency_run", |job, v| set(&mut job.queue.latency_run, v.flag())),
    ("fsync", |job, v| set(&mut job.flush.fsync_every, v.number())),
    ("fdatasync", |job, v| set(&mut job.flush.fdatasync_every, v.number())),
    ("end_fsync", |job, v| set(&mut job.flush.at_end, v.flag())),
    ("fsync_on_close", |job, v| set(&mut job.flush.on_close, v.flag())),
];

const TIMING: &[Row] = &[
    ("rate", |job, v| v.per_direction(&mut job.pace.bytes_per_second, Value::number)),
    ("rate_iops", |job, v| v.per_direction(&mut job.pace.ios_per_second, Value::number)),
    ("rate_process", |job, v| {
        set(&mut job.pace.is_poisson, v.choice(&[("linear", false), ("poisson", true)], ""))
    }),
    ("thinktime", |job, v| set(&mut job.pace.think, v.microseconds())),
    ("thinktime_blocks", |job, v| set(&mut job.pace.think_every, v.number().map(|n| n.max(1)))),
    ("flow", |job, v| match v.signed()? {
        // Older releases of fio balanced weights of opposite signs.
        ..0 => Err(Rejection::Lacking),
        _ => set(&mut job.pace.flow_weight, v.within(0, u32::MAX.into())),
    }),
    ("flow_id", |job, v| set(&mut job.pace.flow_id, v.number())),
    ("flow_sleep", |job, v| set(&mut job.pace.flow_sleep, v.microseconds())),
    ("numjobs", |job, v| set(&mut job.order.clones, count(v, 1, MAX_WORKERS))),
    ("startdelay", |job, v| set(&mut job.order.start_delay, v.range(Value::seconds))),
    ("stonewall wait_for_previous", |job, v| set(&mut job.order.stonewall, v.flag())),
    ("new_group", |job, v| set(&mut job.order.new_group, v.flag())),
    ("wait_for", |job, v| set_some(&mut job.order.wait_for, v.name())),
    ("exitall", |job, v| set(&mut job.order.exit_all, v.flag())),
];

const PRIORITY: &[Row] = &[
    ("cpus_allowed", |job, v| set(&mut job.priority.cpus, compound::cpu_list(v))),
    ("cpumask", |job, v| {
        let mask = v.number()?;
        set(&mut job.priority.cpus, Ok((0..64).filter(|cpu| mask >> cpu & 1 == 1).collect()))
    }),
    ("cpus_allowed_policy", |job, v| {
        set(&mut job.priority.splits_cpus, v.choice(&[("shared", false), ("split", true)], ""))
    }),
    ("nice", |job, v| match v.signed()? {
        nice @ -20..=19 => set(&mut job.priority.nice, Ok(nice as i32)),
        _ => v.expected("between -20 and 19"),
    }),
    ("prio", |job, v| {
        set_some(&mut job.priority.io_level, v.within(0, 7).map(|level| level as u8))
    }),
    ("prioclass", |job, v| {
        set_some(&mut job.priority.io_class, v.within(0, 3).map(|class| class as u8))
    }),
];

const METHODS: [(&str, Option<Method>); 15] = [
    ("0", None),
    ("md5", Some(Method::Md5)),
    ("crc64", Some(Method::Crc64)),
    ("crc32", Some(Method::Crc32)),
    ("crc32c", Some(Method::Crc32c)),
    ("crc32c-intel", Some(Method::Crc32c)),
    ("crc16", Some(Method::Crc16)),
    ("crc7", Some(Method::Crc7)),
    ("sha1", Some(Method::Sha1)),
    ("sha256", Some(Method::Sha256)),
    ("sha512", Some(Method::Sha512)),
    ("xxhash", Some(Method::Xxhash)),
    ("meta", Some(Method::Header)),
    ("pattern", Some(Method::Pattern)),
    ("null", Some(Method::Null)),
];

const DATA: &[Row] = &[
    ("zero_buffers", |job, v| set(&mut job.data.zeros, v.flag())),
    ("refill_buffers", |job, v| set(&mut job.data.refill, v.flag())),
    ("scramble_buffers", |job, v| set(&mut job.data.scramble, v.flag())),
    ("buffer_pattern", |job, v| set(&mut job.data.pattern, compound::pattern(v))),
    ("buffer_compress_percentage", |job, v| set(&mut job.data.compress_percent, v.bare_percent())),
    ("buffer_compress_chunk", |job, v| set(&mut job.data.compress_chunk_bytes, v.number())),
    ("verify", |job, v| {
        set(&mut job.verify.method, v.choice(&METHODS, "sha3-224 sha3-256 sha3-384 sha3-512"))
    }),
    ("verify_pattern", |job, v| {
        job.verify.method.get_or_insert(Method::PatternAfterHeader);
        set(&mut job.verify.pattern, compound::pattern(v))
    }),
    ("verify_interval", |job, v| set_some(&mut job.verify.interval_bytes, block_size(v))),
    ("verify_backlog", |job, v| set(&mut job.verify.backlog, v.number())),
    ("verify_backlog_batch", |job, v| set(&mut job.verify.backlog_batch, v.number())),
    ("do_verify", |job, v| set(&mut job.verify.reads_back, v.flag())),
    ("verify_only", |job, v| set(&mut job.verify.only, v.flag())),
];

fn log_name(value: Value) -> Parsed<String> {
    if value.text.is_empty() { Ok(String::new()) } else { value.name() }
}

fn window(value: Value) -> Parsed<Duration> {
    value.within(1, u32::MAX.into()).map(Duration::from_millis)
}

const REPORT: &[Row] = &[
    ("name", |job, v| set_some(&mut job.report.name, v.name())),
    ("description", |job, v| set_some(&mut job.report.description, Ok(v.text.to_owned()))),
    ("group_reporting", |job, v| set(&mut job.report.by_group, v.flag())),
    ("percentile_list", |job, v| set(&mut job.report.percentiles, compound::percentile_list(v))),
    ("slat_percentiles", |job, v| set(&mut job.report.shows_percentiles[0], v.flag())),
    ("clat_percentiles", |job, v| set(&mut job.report.shows_percentiles[1], v.flag())),
    ("lat_percentiles", |job, v| set(&mut job.report.shows_percentiles[2], v.flag())),
    ("disable_slat", |job, v| set(&mut job.report.measures_latency[0], negated(v))),
    ("disable_clat", |job, v| set(&mut job.report.measures_latency[1], negated(v))),
    ("disable_lat", |job, v| set(&mut job.report.measures_latency[2], negated(v))),
    ("gtod_reduce", |job, v| {
        set(&mut job.report.measures_latency, negated(v).map(|measures| [measures; 3]))
    }),
    ("write_lat_log", |job, v| set_some(&mut job.report.latency_log, log_name(v))),
    ("write_bw_log", |job, v| set_some(&mut job.report.bandwidth_log, log_name(v))),
    ("write_iops_log", |job, v| set_some(&mut job.report.iops_log, log_name(v))),
    ("log_avg_msec", |job, v| {
        set(&mut job.report.log_window, v.within(0, u32::MAX.into()).map(Duration::from_millis))
    }),
    ("log_offset", |job, v| set(&mut job.report.logs_offset, v.flag())),
    ("log_unix_epoch", |job, v| set(&mut job.report.logs_unix_time, v.flag())),
    ("write_iolog", |job, v| set_some(&mut job.report.iolog, v.name())),
    ("iopsavgtime", |job, v| set(&mut job.report.iops_window, window(v))),
    ("bwavgtime", |job, v| set(&mut job.report.bandwidth_window, window(v))),
    ("significant_figures", |job, v| set(&mut job.report.significant_figures, count(v, 1, 10))),
    ("disk_util", |job, v| set(&mut job.report.shows_disks, v.flag())),
    ("clocksource", |job, v| {
        set(
            &mut job.report.uses_kernel_clock,
            v.choice(&[("cpu", false), ("clock_gettime", true), ("gettimeofday", true)], ""),
        )
    }),
    ("per_job_logs", |job, v| set(&mut job.report.logs_per_job, v.flag())),
];

fn either_way(_: &mut Job, value: Value) -> Parsed<()> {
    value.flag().map(drop)
}

fn only_off(_: &mut Job, value: Value) -> Parsed<()> {
    match value.text.to_lowercase().as_str() {
        "0" | "none" => Ok(()),
        _ => Err(Rejection::Lacking),
    }
}

/// Options that set nothing, since iocause already does what each accepted value asks.
const SETTLED: &[Row] = &[
    // `Reader` looks for it first, since it changes how every size is read.
    ("kb_base", |_, v| v.choice(&[("1024", ()), ("1000", ())], "")),
    // Files are always laid out before the clock starts, so the order cannot be seen.
    ("create_serialize", either_way),
    // fio still samples the throughput for its report.
    ("disable_bw_measurement disable_bw", either_way),
    // Jobs are always threads.
    ("thread threads", either_way),
    // The first failure ends every job.
    ("verify_fatal", either_way),
    ("exitall_on_error", either_way),
    // The state is only for `verify_state_load`, which is refused.
    ("verify_state_save", either_way),
    ("create_fsync", |_, v| v.choice(&[("1", ())], "0")),
    ("io_submit_mode", |_, v| v.choice(&[("inline", ())], "offload")),
    ("allow_mounted_write", only_off),
    ("continue_on_error", only_off),
    ("unified_rw_reporting", only_off),
    ("verify_dump", only_off),
    ("zonemode", only_off),
];
