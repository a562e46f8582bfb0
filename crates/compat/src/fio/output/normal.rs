//! fio's output for people.

use super::machine::{Disk, MachineUse};
use super::run::{Run, VERSION};
use super::summary::{self, BATCH_NAMES, CLASS_TOPS, DEPTH_NAMES, LATENCY_NAMES, Side, Summary};
use crate::fio::input::job::{READ, TRIM, WRITE};
use crate::fio::workload::Member;
use iocause_core::latency::Latency;
use iocause_core::text::printable;

/// What fio prints before it starts.
pub fn preamble(members: &[Member]) -> String {
    let mut text = String::new();
    for Member { job, group, .. } in members.iter().filter(|member| member.clone == 0) {
        let digits = job.report.significant_figures;

        let [read, write] = [READ, WRITE].map(|direction| {
            let (least, most) = job.access.block_bounds(direction);
            format!("{}-{}", binary(digits, least as f64), binary(digits, most as f64))
        });
        text += &format!(
            "{}: (g={group}): rw={}, bs=(R) {read}, (W) {write}, (T) {write}, ioengine={}, iodepth={}\n",
            printable(job.name()),
            job.access.pattern_name(),
            job.queue.engine.name(),
            job.queue.depth,
        );
        text += if job.order.clones > 1 { "...\n" } else { "" };
    }
    let plural = if members.len() == 1 { "" } else { "s" };
    format!("{text}{VERSION}\nStarting {} thread{plural}\n", members.len())
}

pub fn normal(run: &Run) -> String {
    let summaries = summary::summaries(run);
    let mut text = String::from("\n");
    text.extend(summaries.iter().map(|summary| job(summary, run)));
    text.extend(summaries.chunk_by(|one, next| one.group == next.group).map(group));
    text + &machine(&run.machine)
}

fn machine(MachineUse { disks, idle }: &MachineUse) -> String {
    let mut text = String::from(if disks.is_empty() { "" } else { "\nDisk stats (read/write):\n" });
    for Disk { name, counts, busy_percent } in disks {
        let [reads, writes, read_merges, write_merges, read_ticks, write_ticks, in_queue] = counts;
        text += &format!(
            "  {}: ios={reads}/{writes}, merge={read_merges}/{write_merges}, ticks={read_ticks}/{write_ticks}, in_queue={in_queue}, util={busy_percent:.2}%\n",
            printable(name)
        );
    }
    let percents: Vec<String> = idle
        .iter()
        .map(|(_, percent)| percent.map_or("not measured".to_owned(), |it| format!("{it:.2}%")))
        .collect();
    if let [system, each @ ..] = &percents[..] {
        text += &format!("\nCPU idleness:\n  system: {system}\n");
        if !each.is_empty() {
            text += &format!("  percpu: {}\n", each.join(", "));
        }
    }
    text
}

fn job(summary: &Summary, run: &Run) -> String {
    let (job, report) = (summary.job, &summary.job.report);
    let digits = report.significant_figures;
    let mut lines = vec![format!(
        "{}: (groupid={}, jobs={}): err={:2}: pid={}: {}",
        printable(job.name()),
        summary.group,
        summary.job_count,
        summary.error,
        run.pid,
        run.ended_text
    )];
    lines.extend(
        report.description.iter().map(|text| format!("  Description  : [{}]", printable(text))),
    );
    for direction in [READ, WRITE, TRIM].into_iter().filter(|at| summary.sides[*at].calls > 0) {
        lines.extend(side(summary, direction));
    }
    lines.extend(latency_classes(summary));
    if let Some(sync) = &summary.sync.latency {
        lines.push("  fsync/fdatasync/sync_file_range:".to_owned());
        lines.push(latency("sync", sync));
        lines.extend(percentiles("sync", sync, &report.percentiles));
    }
    lines.extend(usage(summary));
    if let Some((goal, result)) = job.amount.steady.zip(summary.steady_state) {
        lines.push(format!(
            "  steadystate  : attained={}, bw={}, iops={}, {} {}={:.3}{}",
            if result.attained { "yes" } else { "no" },
            both_rates(digits, summary::mean(&result.bytes) as f64),
            decimal(digits, summary::mean(&result.calls) as f64),
            if goal.of_bytes { "bw" } else { "iops" },
            if goal.of_slope { "slope" } else { "mean dev" },
            result.criterion,
            if goal.is_percent { "%" } else { "" },
        ));
    }
    lines.join("\n") + "\n"
}

fn side(summary: &Summary, direction: usize) -> Vec<String> {
    let (side, report) = (&summary.sides[direction], &summary.job.report);
    let digits = report.significant_figures;
    let (name, ending) =
        [("read", ""), ("write", "; 0 zone resets"), ("trim", "; 0 zone resets")][direction];
    let mut lines = vec![format!(
        "  {name}: IOPS={}, BW={}({}/{}msec){ending}",
        decimal(digits, side.rate(side.calls)),
        both_rates(digits, side.rate(side.bytes)),
        binary(digits, side.bytes as f64),
        side.milliseconds(),
    )];
    let measured = || (0..3).filter_map(|at| Some((at, side.latencies[at].as_ref()?)));
    lines.extend(measured().map(|(at, times)| latency(LATENCY_NAMES[at], times)));
    for (at, times) in measured().filter(|(at, _)| report.shows_percentiles[*at]) {
        lines.extend(percentiles(LATENCY_NAMES[at], times, &report.percentiles));
    }
    let (bandwidth, calls) = (side.kib_per_second, side.calls_per_second);
    if bandwidth.count > 0 {
        lines.push(format!(
            "   bw (  KiB/s): min={:5.0}, max={:5.0}, per={:.2}%, avg={:.2}, stdev={:5.2}, samples={}",
            bandwidth.min, bandwidth.max, side.group_percent, bandwidth.mean, bandwidth.deviation, bandwidth.count
        ));
        lines.push(format!(
            "   iops        : min={:5.0}, max={:5.0}, avg={:5.2}, stdev={:5.2}, samples={}",
            calls.min, calls.max, calls.mean, calls.deviation, calls.count
        ));
    }
    lines
}

/// The largest unit that leaves both ends of a range a few digits.
fn time_unit(least_ns: u64, most_ns: u64) -> (&'static str, u64) {
    let fits = |(_, scale): &(&str, u64)| least_ns > 2 * scale && most_ns >= 100 * scale;
    [("msec", 1_000_000), ("usec", 1000)].into_iter().find(fits).unwrap_or(("nsec", 1))
}

fn latency(name: &str, times: &Latency) -> String {
    let (unit, scale) = time_unit(times.min_ns, times.max_ns);
    let [min, max] = [times.min_ns, times.max_ns].map(|ns| {
        let count = ns / scale;
        if count < 1_000_000 { count.to_string() } else { format!("{}k", count / 1000) }
    });
    let [mean, deviation] = [times.mean_ns, times.stddev_ns].map(|ns| ns / scale as f64);
    format!("    {name:>4} ({unit}): min={min}, max={max}, avg={mean:5.2}, stdev={deviation:5.2}")
}

fn percentiles(name: &str, times: &Latency, ranks: &[f64]) -> Vec<String> {
    let values: Vec<u64> = ranks.iter().map(|rank| times.percentile_ns(*rank)).collect();
    let (Some(least), Some(most)) = (values.first(), values.last()) else { return Vec::new() };
    let (unit, scale) = time_unit(*least, *most);
    let width = (most / scale).to_string().len().max(5);
    let decimals = ranks.iter().filter_map(|rank| Some(rank.to_string().split_once('.')?.1.len()));
    let decimals = decimals.max().unwrap_or(0).max(2);
    let entry = |(rank, ns): (&f64, &u64)| {
        format!(" {rank:>0$.decimals$}th=[{1:width$}]", decimals + 3, ns.div_ceil(scale))
    };
    let entries: Vec<String> = ranks.iter().zip(&values).map(entry).collect();
    let rows = rows(&entries, (73 / (entries[0].len() + 1)).max(1), "     |");
    [format!("    {name} percentiles ({unit}):")].into_iter().chain(rows).collect()
}

fn rows(entries: &[String], per_row: usize, lead: &str) -> Vec<String> {
    let row = |row: &[String]| format!("{lead}{}", row.join(","));
    let joined = entries.chunks(per_row).map(row).collect::<Vec<_>>().join(",\n");
    joined.lines().map(str::to_owned).collect()
}

fn latency_classes(summary: &Summary) -> Vec<String> {
    let percents = summary.latency_percents();
    let names = || CLASS_TOPS.iter().map(u64::to_string).chain(["2000".into(), ">=2000".into()]);
    let mut lines = Vec::new();
    for (unit, classes) in [("nsec", 0..10), ("usec", 10..20), ("msec", 20..32)] {
        let used = names().zip(&percents[classes]).filter(|(_, percent)| **percent > 0.0);
        let entries: Vec<_> =
            used.map(|(top, percent)| format!("{top}={:.2}%", percent.max(0.01))).collect();
        lines.extend(entries.chunks(5).map(|row| format!("  lat ({unit})   : {}", row.join(", "))));
    }
    lines
}

fn usage(summary: &Summary) -> Vec<String> {
    let shares = |names: [&str; 7], percents: [f64; 7]| {
        let share = |at: usize| format!("{}={:.1}%", names[at], percents[at]);
        (0..names.len()).map(share).collect::<Vec<_>>().join(", ")
    };
    let ([user, system], cpu, [read, write, trim]) =
        (summary.cpu_percents(), summary.cpu, &summary.sides);
    let mut lines = vec![
        format!(
            "  cpu          : usr={user:.2}%, sys={system:.2}%, ctx={}, majf={}, minf={}",
            cpu.context_switches, cpu.major_faults, cpu.minor_faults
        ),
        format!("  IO depths    : {}", shares(DEPTH_NAMES, summary.depth_percents)),
    ];
    for (name, percents) in ["submit", "complete"].into_iter().zip(summary.batch_percents()) {
        lines.extend(percents.map(|all| format!("     {name:<10}: {}", shares(BATCH_NAMES, all))));
    }
    lines.push(format!(
        "     issued rwts: total={},{},{},{} short={},0,0,0 dropped=0,0,0,0",
        read.calls, write.calls, trim.calls, summary.sync.calls, read.short_calls
    ));
    let queue = &summary.job.queue;
    lines.push(format!(
        "     latency   : target={}, window={}, percentile={:.2}%, depth={}",
        queue.latency_target.as_nanos(),
        queue.latency_window.as_micros(),
        queue.latency_percent,
        summary.latency_depth
    ));
    lines
}

fn group(group: &[Summary]) -> String {
    let digits = group[0].job.report.significant_figures;
    let mut text = format!("\nRun status group {} (all jobs):\n", group[0].group);
    for (direction, name) in [(READ, "READ"), (WRITE, "WRITE"), (TRIM, "TRIM")] {
        let sides = group.iter().map(|job| &job.sides[direction]).filter(|side| side.calls > 0);
        let rates = sides.clone().map(|side| side.rate(side.bytes));
        let Some(slowest) = rates.clone().reduce(f64::min) else { continue };
        let (fastest, whole) = (rates.fold(0.0, f64::max), summary::group_side(group, direction));
        let times = sides.map(Side::milliseconds);
        text += &format!(
            "{name:>7}: bw={}, {}/s-{}/s ({}B/s-{}B/s), io={} ({}B), run={}-{}msec\n",
            both_rates(digits, whole.rate(whole.bytes)),
            binary(digits, slowest),
            binary(digits, fastest),
            decimal(digits, slowest),
            decimal(digits, fastest),
            binary(digits, whole.bytes as f64),
            decimal(digits, whole.bytes as f64),
            times.clone().min().unwrap_or(0),
            times.max().unwrap_or(0),
        );
    }
    text
}

fn both_rates(digits: u32, bytes_per_second: f64) -> String {
    format!("{}/s ({}B/s)", binary(digits, bytes_per_second), decimal(digits, bytes_per_second))
}

fn binary(digits: u32, bytes: f64) -> String {
    scaled(digits, bytes, 1024.0, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

fn decimal(digits: u32, count: f64) -> String {
    scaled(digits, count, 1000.0, ["", "k", "M", "G", "T", "P"])
}

/// A number in `digits` characters at most, with the smallest unit that allows it.
fn scaled(digits: u32, mut value: f64, base: f64, units: [&str; 6]) -> String {
    let mut power = 0;
    while value >= 10f64.powi(digits as i32) - 0.5 && power + 1 < units.len() {
        (value, power) = (value / base, power + 1);
    }
    let fits = |decimals: &usize| format!("{value:.0$}", *decimals).len() <= digits as usize;
    let decimals = (1..digits as usize).rev().find(fits).filter(|_| power > 0).unwrap_or(0);
    format!("{value:.decimals$}{}", units[power])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_take_four_characters() {
        assert_eq!(
            [4096.0, 1_048_576.0, 38_600_000.0].map(|it| binary(4, it)),
            ["4096B", "1024KiB", "36.8MiB"]
        );
        assert_eq!(
            [9428.0, 12_340.0, 819_200.0].map(|it| decimal(4, it)),
            ["9428", "12.3k", "819k"]
        );
    }
}
