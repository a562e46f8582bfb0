//! `--minimal`: version 3 of fio's one line for each job, whose fields are known by position.

use super::run::{Run, VERSION};
use super::summary::{self, Side, Summary};
use crate::fio::input::job::TRIM;
use iocause_core::latency::Latency;
use iocause_core::text::printable;

const PERCENTILE_FIELDS: usize = 20;

pub fn terse(run: &Run) -> String {
    summary::summaries(run).iter().map(|summary| line(summary, run).join(";") + "\n").collect()
}

fn line(summary: &Summary, run: &Run) -> Vec<String> {
    let field = |text: &str| printable(text).replace(';', ",");
    let mut fields = vec!["3".to_owned(), VERSION.to_owned(), field(summary.job.name())];
    fields.extend([summary.group.to_string(), summary.error.to_string()]);
    fields.extend(summary.sides[..TRIM].iter().flat_map(|own| side(own, summary)));
    fields.extend(summary.cpu_percents().map(|percent| format!("{percent:.6}%")));
    let cpu = summary.cpu;
    fields
        .extend([cpu.context_switches, cpu.major_faults, cpu.minor_faults].map(|n| n.to_string()));
    fields.extend(summary.depth_percents.map(|percent| format!("{percent:.1}%")));
    // This format has no classes under a microsecond.
    let mut classes = summary.latency_percents();
    classes[10] += classes[..10].iter().sum::<f64>();
    fields.extend(classes[10..].iter().map(|percent| format!("{percent:.2}%")));
    for disk in &run.machine.disks {
        fields.push(field(&disk.name));
        fields.extend(disk.counts.map(|count| count.to_string()));
        fields.push(format!("{:.2}%", disk.busy_percent));
    }
    fields.extend(summary.job.report.description.as_deref().map(field));
    fields
}

fn side(side: &Side, summary: &Summary) -> Vec<String> {
    let rates = [side.rate(side.bytes) as u64 / 1024, side.rate(side.calls) as u64];
    let totals = [side.bytes / 1024, rates[0], rates[1], side.milliseconds()];
    let mut fields = totals.map(|total| total.to_string()).to_vec();
    let [submission, completion, total] = side.latencies.each_ref().map(Option::as_ref);
    fields.extend([submission, completion].into_iter().flat_map(microseconds));
    let report = &summary.job.report;
    let ranked = if report.shows_percentiles[2] { total } else { completion };
    fields.extend((0..PERCENTILE_FIELDS).map(|at| match report.percentiles.get(at) {
        Some(rank) => {
            format!("{rank:.6}%={}", ranked.map_or(0, |times| times.percentile_ns(*rank) / 1000))
        }
        None => "0%=0".to_owned(),
    }));
    fields.extend(microseconds(total));
    let bandwidth = side.kib_per_second;
    fields.extend([bandwidth.min, bandwidth.max].map(|rate| format!("{rate:.0}")));
    fields.push(format!("{:.6}%", side.group_percent));
    fields.extend([bandwidth.mean, bandwidth.deviation].map(|rate| format!("{rate:.6}")));
    fields
}

fn microseconds(times: Option<&Latency>) -> [String; 4] {
    let none = Latency::default();
    let Latency { min_ns, max_ns, mean_ns, stddev_ns, .. } = times.unwrap_or(&none);
    let real = |ns: &f64| format!("{:.6}", ns / 1e3);
    [(min_ns / 1000).to_string(), (max_ns / 1000).to_string(), real(mean_ns), real(stddev_ns)]
}
