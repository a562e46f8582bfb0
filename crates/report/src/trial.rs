//! One trial in detail: its speed, its latencies, and what the CPU and the device did.

use crate::table::pad_end;
use iocause_core::Counts;
use iocause_core::latency::Latency;
use iocause_core::text::printable;
use iocause_core::units::{
    show_bytes, show_count, show_nanos, show_plural, show_seconds, show_share,
};
use iocause_workload::trial::{Bound, Cpu, DeviceSource, PhaseResult, Timeline, Trial};
use std::fmt::Write;
use unicode_width::UnicodeWidthStr;

const TIMELINE_COLUMNS: usize = 64;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// A job file may have a phase for each of hundreds of jobs. The JSON has them all.
const MAX_PHASE_ROWS: usize = 40;

/// Indented, labelled lines. The findings are left to the caller.
pub fn details(trial: &Trial) -> String {
    let latencies = [
        ("read", &trial.read_latency),
        ("write", &trial.write_latency),
        ("sync", &trial.sync_latency),
    ];
    let latencies =
        latencies.into_iter().filter_map(|(name, it)| Some(latency(name, it.as_ref()?)));
    let sections: [(&str, Vec<String>); 9] = [
        ("Time", vec![speed(trial)]),
        ("Asked", vec![asked(&trial.counts)]),
        ("Device", device(trial)),
        ("Timeline", trial.timeline.as_ref().map_or_else(Vec::new, timeline)),
        // Over several phases, they would describe none of them.
        ("Latency", latencies.filter(|_| trial.phases.len() < 2).collect()),
        ("CPU", trial.cpu.and_then(cpu).into_iter().collect()),
        ("Cache", cache(trial).into_iter().collect()),
        ("Phases", phases(&trial.phases)),
        ("Note", remarks(trial)),
    ];
    let mut text = String::new();
    for (label, lines) in sections {
        for (index, line) in lines.iter().enumerate() {
            let _ =
                writeln!(text, "  {:<9}{}", if index == 0 { label } else { "" }, line.trim_end());
        }
    }
    text
}

/// The headline of `iocause receive`.
pub(crate) fn received(trial: &Trial) -> String {
    format!("received and verified {}", show_bytes(trial.counts.write_bytes.unwrap_or(0)))
}

pub(crate) fn speed(trial: &Trial) -> String {
    let mut parts = vec![show_seconds(trial.seconds)];
    let calls =
        trial.counts.read_calls.unwrap_or(0).saturating_add(trial.counts.write_calls.unwrap_or(0));
    if let Some(bytes_per_second) =
        trial.bytes_per_second.filter(|_| calls > 0 && trial.phases.len() < 2)
    {
        parts.push(format!("{}/s", show_bytes(bytes_per_second as u64)));
        parts.push(format!("{} IOPS", show_count((calls as f64 / trial.seconds).round() as u64)));
    }
    parts.join(", ")
}

fn asked(counts: &Counts) -> String {
    let moved = |verb: &str, bytes: Option<u64>, calls: Option<u64>| {
        let calls = calls.filter(|calls| *calls > 0)?;
        Some(format!("{verb} {} in {}", show_bytes(bytes?), show_plural(calls, "call")))
    };
    let parts = [
        moved("read", counts.read_bytes, counts.read_calls),
        moved("wrote", counts.write_bytes, counts.write_calls),
        counts.sync_calls.filter(|calls| *calls > 0).map(|calls| show_plural(calls, "flush")),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() { "no reads or writes".to_owned() } else { parts.join("; ") }
}

pub(crate) fn device(trial: &Trial) -> Vec<String> {
    let Some(source) = trial.device_source else { return vec!["not measured".to_owned()] };
    let moved = |verb: &str, bytes: Option<u64>, requests: Option<u64>| match (bytes?, requests) {
        (0, _) => Some(format!("{verb} nothing")),
        (bytes, None) => Some(format!("{verb} {}", show_bytes(bytes))),
        (bytes, Some(requests)) => {
            Some(format!("{verb} {} in {}", show_bytes(bytes), show_plural(requests, "request")))
        }
    };
    let counts = &trial.counts;
    let parts = [
        moved("read", counts.device_read_bytes, counts.device_read_requests),
        moved("wrote", counts.device_write_bytes, counts.device_write_requests),
    ];
    let figures = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
    let caveat = match source {
        DeviceSource::Bpf => return vec![format!("{figures} (exact, by BPF)")],
        DeviceSource::Model => return vec![format!("{figures} (modelled)")],
        DeviceSource::Diskstats => {
            "(from /proc/diskstats: requests and writes include metadata and other programs)"
        }
        DeviceSource::TaskIo => {
            "(no block device was found, so its requests and writes are unknown)"
        }
    };
    vec![figures, caveat.to_owned()]
}

fn timeline(timeline: &Timeline) -> Vec<String> {
    let steps = timeline.device_read_bytes.len().div_ceil(TIMELINE_COLUMNS).max(1);
    let columns = |series: &[u64]| -> Vec<u64> {
        series
            .chunks(steps)
            .map(|chunk| chunk.iter().copied().fold(0, u64::saturating_add))
            .collect()
    };
    let rows = [
        ("read", columns(&timeline.device_read_bytes)),
        ("write", columns(&timeline.device_write_bytes)),
    ];
    let Some(peak) = rows.iter().flat_map(|(_, row)| row).copied().max().filter(|peak| *peak > 0)
    else {
        return Vec::new();
    };
    let bar = |bytes: &u64| BARS[(*bytes as f64 / peak as f64 * 8.0).ceil() as usize];
    let column_seconds = timeline.step_seconds * steps as f64;
    let scale = format!(
        "      a column is {}; a full one is {}/s",
        show_seconds(column_seconds),
        show_bytes((peak as f64 / column_seconds) as u64)
    );
    let row = |(name, row): &(&str, Vec<u64>)| {
        format!("{name:<5}|{}|", row.iter().map(bar).collect::<String>())
    };
    rows.iter().map(row).chain([scale]).collect()
}

fn latency(name: &str, latency: &Latency) -> String {
    let Latency { p50_ns, p90_ns, p99_ns, p999_ns, max_ns, .. } = *latency;
    let [p50, p90, p99, p999, max] = [p50_ns, p90_ns, p99_ns, p999_ns, max_ns].map(show_nanos);
    format!("{name:<5} p50 {p50:<8} p90 {p90:<8} p99 {p99:<8} p99.9 {p999:<8} max {max}")
}

fn cpu(cpu: Cpu) -> Option<String> {
    let verdict = match cpu.bound()? {
        Bound::Io => "I/O-bound",
        Bound::Cpu => "CPU-bound",
        Bound::Pace => "held back by a rate limit, a pause or its sender",
    };
    let shown = time_shares(cpu).into_iter().filter(|time| time.share >= 0.005);
    let shown: Vec<_> =
        shown.map(|time| format!("{} {}", show_share(time.share), time.label)).collect();
    Some(format!("{verdict}: {}", shown.join(", ")))
}

/// One use of the workers' time.
pub(crate) struct TimeShare {
    pub share: f64,
    pub label: &'static str,
    pub is_io: bool,
}

pub(crate) fn time_shares(cpu: Cpu) -> [TimeShare; 5] {
    let uses = [
        (cpu.user_seconds, "user", false),
        (cpu.system_seconds, "kernel", false),
        (cpu.io_wait_seconds(), "waiting for I/O", true),
        (cpu.run_queue_seconds.unwrap_or(0.0), "waiting for a CPU", false),
        (cpu.paced_seconds, "paced", false),
    ];
    // The uses are measured apart and can overlap a little, so they are shares of their own sum.
    let total: f64 = uses.iter().map(|(seconds, ..)| seconds).sum();
    uses.map(|(seconds, label, is_io)| TimeShare { share: seconds / total, label, is_io })
}

pub(crate) fn cache(trial: &Trial) -> Option<String> {
    let check = trial.cache?;
    let state = match check.cached_bytes {
        0 => "cold: none".to_owned(),
        bytes if bytes == check.data_bytes => "warm: all".to_owned(),
        bytes => show_bytes(bytes),
    };
    Some(format!("{state} of {} was cached at the start (verified)", show_bytes(check.data_bytes)))
}

fn phases(phases: &[PhaseResult]) -> Vec<String> {
    if phases.len() < 2 {
        return Vec::new();
    }
    let shown = &phases[..phases.len().min(MAX_PHASE_ROWS)];
    let width = shown.iter().map(|phase| printable(&phase.name).width()).max().unwrap_or(0);
    let line = |[name, time, rate, read, written, bound]: [String; 6]| {
        let name = pad_end(&name, width);
        format!("{name}  {time:>8}  {rate:>15}  {read:>11}  {written:>12}  {bound}")
    };
    let heading = ["", "time", "speed", "device read", "device wrote", "bound"].map(str::to_owned);
    let more =
        (phases.len() > shown.len()).then(|| format!("and {} more", phases.len() - shown.len()));
    [heading].into_iter().chain(shown.iter().map(phase_row)).map(line).chain(more).collect()
}

pub(crate) fn phase_row(phase: &PhaseResult) -> [String; 6] {
    let counts = &phase.counts;
    let per_second = |count: u64| (count as f64 / phase.seconds.max(1e-9)) as u64;
    let rate = match phase.requests().1 {
        0 => {
            let calls = phase
                .workers
                .iter()
                .map(|worker| match worker.work.file.calls {
                    0 => worker.work.other.calls,
                    calls => calls,
                })
                .fold(0, u64::saturating_add);
            format!("{} calls/s", show_count(per_second(calls)))
        }
        bytes => format!("{}/s", show_bytes(per_second(bytes))),
    };
    let cpu = phase.workers.iter().filter_map(|worker| worker.cpu).reduce(|sum, cpu| sum + cpu);
    let bound = match cpu.and_then(Cpu::bound) {
        Some(Bound::Io) => "I/O",
        Some(Bound::Cpu) => "CPU",
        Some(Bound::Pace) => "pace",
        None => "-",
    };
    let bytes = |bytes: Option<u64>| bytes.map_or("-".to_owned(), show_bytes);
    let (read, written) = (bytes(counts.device_read_bytes), bytes(counts.device_write_bytes));
    [printable(&phase.name), show_seconds(phase.seconds), rate, read, written, bound.to_owned()]
}

pub(crate) fn remarks(trial: &Trial) -> Vec<String> {
    let stop = trial.stopped.iter().map(|stop| format!("These figures are partial: {stop}."));
    stop.chain(trial.remarks.iter().cloned()).map(|remark| printable(&remark)).collect()
}
