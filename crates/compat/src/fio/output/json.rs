//! `--output-format=json` and `json+`.

use super::machine::{Disk, MachineUse};
use super::run::{Run, VERSION};
use super::summary::{self, BATCH_NAMES, CLASS_TOPS, DEPTH_NAMES, LATENCY_NAMES, Side, Summary};
use crate::fio::input::job::{Report, Steadiness};
use iocause_core::latency::Latency;
use iocause_workload::SteadyStateResult;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Map, Value, json};
use std::io::{self, Write};

/// `with_bins` adds each histogram, as `json+` does.
pub fn json(run: &Run, with_bins: bool) -> String {
    let jobs = summary::summaries(run).into_iter().map(|summary| job(&summary, with_bins));
    let mut document = json!({
        "fio version": VERSION,
        "iocause version": env!("CARGO_PKG_VERSION"),
        "timestamp": run.ended.as_secs(),
        "timestamp_ms": run.ended.as_millis() as u64,
        "time": run.ended_text,
    });
    if !run.global_settings.is_empty() {
        document["global options"] = options(run.global_settings);
    }
    document["jobs"] = jobs.collect();
    let MachineUse { disks, idle } = &run.machine;
    if !disks.is_empty() {
        document["disk_util"] = disks.iter().map(disk).collect();
    }
    if !idle.is_empty() {
        let name =
            |cpu: &str| if cpu == "cpu" { "system".to_owned() } else { cpu.replace("cpu", "cpu-") };
        document["cpu_idleness"] = object(idle.iter().map(|(cpu, percent)| (name(cpu), *percent)));
    }
    let mut text = Vec::new();
    let mut serializer = Serializer::with_formatter(&mut text, Spaced(PrettyFormatter::new()));
    document.serialize(&mut serializer).expect("JSON values serialize into memory");
    String::from_utf8_lossy(&text).into_owned() + "\n"
}

/// fio puts a space before each colon, and scripts that use `grep` and `awk` count on it.
struct Spaced(PrettyFormatter<'static>);

macro_rules! as_pretty {
    ($($method:ident($($argument:ident: $type:ty)?),)*) => {$(
        fn $method<W: ?Sized + Write>(&mut self, out: &mut W $(, $argument: $type)?) -> io::Result<()> {
            self.0.$method(out $(, $argument)?)
        }
    )*};
}

impl serde_json::ser::Formatter for Spaced {
    as_pretty! {
        begin_array(), end_array(), begin_array_value(first: bool), end_array_value(),
        begin_object(), end_object(), begin_object_key(first: bool), end_object_value(),
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b" : ")
    }

    fn write_f64<W: ?Sized + Write>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
        write!(out, "{value:.6}")
    }
}

fn options(settings: &[(String, String)]) -> Value {
    object(settings.iter().map(|(key, value)| (key, value.as_str())))
}

fn object(pairs: impl IntoIterator<Item = (impl ToString, impl Into<Value>)>) -> Value {
    let entries = pairs.into_iter().map(|(key, value)| (key.to_string(), value.into()));
    Value::Object(entries.collect::<Map<_, _>>())
}

fn disk(disk: &Disk) -> Value {
    let counts = Disk::COUNT_NAMES.into_iter().zip(disk.counts.map(Value::from));
    object(
        [("name", json!(disk.name))]
            .into_iter()
            .chain(counts)
            .chain([("util", json!(disk.busy_percent))]),
    )
}

fn job(summary: &Summary, with_bins: bool) -> Value {
    let (job, report) = (summary.job, &summary.job.report);
    let [read, write, trim] = summary.sides.each_ref().map(|own| side(own, report, with_bins));
    let [user, system] = summary.cpu_percents();
    let [submit, complete] = summary.batch_percents().map(|percents| {
        object((0..BATCH_NAMES.len()).map(|at| (BATCH_NAMES[at], percents.map(|all| all[at]))))
    });
    let classes = summary.latency_percents();
    let names = || CLASS_TOPS.iter().map(u64::to_string);
    let slow_names = names().chain(["2000".to_owned(), ">=2000".to_owned()]);
    let longest_seconds = summary.sides.iter().map(|side| side.seconds).fold(0.0, f64::max);
    let mut value = json!({
        "jobname": job.name(),
        "groupid": summary.group,
        "error": summary.error,
        "eta": 0,
        "elapsed": longest_seconds as u64 + 1,
        "job options": options(&job.own_settings),
        "read": read,
        "write": write,
        "trim": trim,
        "sync": {
            "total_ios": summary.sync.calls,
            "lat_ns": latency(summary.sync.latency.as_ref(), Some(&report.percentiles), with_bins),
        },
        "job_runtime": (summary.job_seconds * 1e3).round() as u64,
        "usr_cpu": user,
        "sys_cpu": system,
        "ctx": summary.cpu.context_switches,
        "majf": summary.cpu.major_faults,
        "minf": summary.cpu.minor_faults,
        "iodepth_level": object(DEPTH_NAMES.into_iter().zip(summary.depth_percents)),
        "iodepth_submit": submit,
        "iodepth_complete": complete,
        "latency_ns": object(names().zip(classes[..10].iter().copied())),
        "latency_us": object(names().zip(classes[10..20].iter().copied())),
        "latency_ms": object(slow_names.zip(classes[20..].iter().copied())),
        "latency_depth": summary.latency_depth,
        "latency_target": job.queue.latency_target.as_nanos() as u64,
        "latency_percentile": job.queue.latency_percent,
        "latency_window": job.queue.latency_window.as_micros() as u64,
    });
    if let Some(description) = &report.description {
        value["desc"] = description.as_str().into();
    }
    if let Some((goal, result)) = job.amount.steady.zip(summary.steady_state) {
        value["steadystate"] = steady_state(goal, job.amount.steady_window.as_secs(), result);
    }
    value
}

fn side(side: &Side, report: &Report, with_bins: bool) -> Value {
    let mut value = json!({
        "io_bytes": side.bytes,
        "io_kbytes": side.bytes / 1024,
        "bw_bytes": side.rate(side.bytes) as u64,
        "bw": side.rate(side.bytes) as u64 / 1024,
        "iops": side.rate(side.calls),
        "runtime": side.milliseconds(),
        "total_ios": side.calls,
        "short_ios": side.short_calls,
        "drop_ios": 0,
    });
    for (at, name) in LATENCY_NAMES.into_iter().enumerate() {
        let ranks = report.shows_percentiles[at].then_some(&report.percentiles);
        value[format!("{name}_ns")] = latency(side.latencies[at].as_ref(), ranks, with_bins);
    }
    let (bandwidth, calls) = (side.kib_per_second, side.calls_per_second);
    let samples = [
        ("bw_min", json!(bandwidth.min as u64)),
        ("bw_max", json!(bandwidth.max as u64)),
        ("bw_agg", json!(side.group_percent)),
        ("bw_mean", json!(bandwidth.mean)),
        ("bw_dev", json!(bandwidth.deviation)),
        ("bw_samples", json!(bandwidth.count)),
        ("iops_min", json!(calls.min as u64)),
        ("iops_max", json!(calls.max as u64)),
        ("iops_mean", json!(calls.mean)),
        ("iops_stddev", json!(calls.deviation)),
        ("iops_samples", json!(calls.count)),
    ];
    samples.into_iter().for_each(|(key, figure)| value[key] = figure);
    value
}

fn latency(measured: Option<&Latency>, ranks: Option<&Vec<f64>>, with_bins: bool) -> Value {
    let none = Latency::default();
    let latency = measured.unwrap_or(&none);
    let mut value = json!({
        "min": latency.min_ns,
        "max": latency.max_ns,
        "mean": latency.mean_ns,
        "stddev": latency.stddev_ns,
        "N": latency.count,
    });
    if let Some(ranks) = ranks.filter(|_| measured.is_some()) {
        let percentile = |rank: &f64| (format!("{rank:.6}"), latency.percentile_ns(*rank));
        value["percentile"] = object(ranks.iter().map(percentile));
        if with_bins {
            value["bins"] = object(latency.buckets.iter().copied());
        }
    }
    value
}

fn steady_state(goal: Steadiness, window_seconds: u64, result: &SteadyStateResult) -> Value {
    let unit = if goal.is_percent { "%" } else { "" };
    let metric = if goal.of_bytes { "bw" } else { "iops" };
    let measure = if goal.of_slope { "_slope" } else { "" };
    json!({
        "ss": format!("{metric}{measure}:{:.6}{unit}", goal.limit),
        "duration": window_seconds,
        "attained": u8::from(result.attained),
        "criterion": format!("{:.6}{unit}", result.criterion),
        "max_deviation": result.max_deviation,
        "slope": result.slope,
        "data": {
            "bw_mean": summary::mean(&result.bytes),
            "iops_mean": summary::mean(&result.calls),
            "iops": result.calls,
            "bw": result.bytes,
        },
    })
}
