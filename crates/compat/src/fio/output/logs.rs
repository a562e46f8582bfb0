//! fio's latency, bandwidth and IOPS logs: a line for each I/O, or for each `log_avg_msec`.

use super::run::Run;
use crate::fio::workload::Member;
use iocause_core::event::Direction;
use iocause_workload::trial::{Sample, WorkerResult};
use std::collections::BTreeMap;
use std::fmt::Write;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Submission,
    Completion,
    Total,
    Bandwidth,
    Calls,
}

/// The logs of the member at `index`, each with its file's name.
fn wanted(index: usize, member: &Member) -> impl Iterator<Item = (String, Kind)> {
    let (job, report) = (&member.job, &member.job.report);
    let latency = |at: usize| report.latency_log.as_ref().filter(|_| report.measures_latency[at]);
    let kinds = [
        (latency(0), "slat", Kind::Submission),
        (latency(1), "clat", Kind::Completion),
        (latency(2), "lat", Kind::Total),
        (report.bandwidth_log.as_ref(), "bw", Kind::Bandwidth),
        (report.iops_log.as_ref(), "iops", Kind::Calls),
    ];
    let number = if report.logs_per_job { format!(".{}", index + 1) } else { String::new() };
    kinds.into_iter().filter_map(move |(start, word, kind)| {
        let start = start.map(|start| if start.is_empty() { job.name() } else { start })?;
        Some((format!("{start}_{word}{number}.log"), kind))
    })
}

pub fn log_names(members: &[Member]) -> Vec<String> {
    let all = members.iter().enumerate().flat_map(|(index, member)| wanted(index, member));
    all.map(|(name, _)| name)
        .chain(members.iter().filter_map(|member| member.job.report.iolog.clone()))
        .collect()
}

/// The text of each log, by its file's name.
pub fn logs(run: &Run) -> BTreeMap<String, String> {
    let mut logs = BTreeMap::<String, String>::new();
    for (index, member) in run.members.iter().enumerate() {
        let Some(result) = run.result(member) else { continue };
        let report = &member.job.report;
        if let Some(name) = &report.iolog {
            *logs.entry(name.clone()).or_default() += &super::iolog::iolog(&result.ops, run.files);
        }
        let start_ms = if report.logs_unix_time { start_ms(run, member, result) } else { 0 };
        let entries = entries(result, !report.log_window.is_zero());
        for (name, kind) in wanted(index, member) {
            let text = logs.entry(name).or_default();
            let has_values = kind != Kind::Submission || member.job.queue.engine.queues();
            for Entry { sample, direction, len, offset } in entries.iter().filter(|_| has_values) {
                let (ms, value) =
                    (start_ms + sample.end_ns / 1_000_000, value(kind, sample, *len > 0));
                let _ = write!(text, "{ms}, {value}, {direction}, {len}, ");
                let _ = if report.logs_offset {
                    writeln!(text, "{offset}, 0")
                } else {
                    writeln!(text, "0")
                };
            }
        }
    }
    logs
}

/// Worked back from the end of the run, as if the job ended with its phase.
fn start_ms(run: &Run, member: &Member, result: &WorkerResult) -> u64 {
    let later_seconds: f64 = run.trial.phases[member.phase + 1..].iter().map(|it| it.seconds).sum();
    ((run.ended.as_secs_f64() - later_seconds - result.seconds) * 1e3) as u64
}

/// One I/O, or a window of them, which has no length and no offset.
struct Entry {
    sample: Sample,
    direction: u8,
    len: u32,
    offset: u64,
}

fn entries(result: &WorkerResult, is_averaged: bool) -> Vec<Entry> {
    if is_averaged {
        let flows = [&result.work.read, &result.work.write].into_iter().zip(0..);
        let windows = flows.flat_map(|(flow, direction)| {
            flow.samples.iter().map(move |&sample| Entry { sample, direction, len: 0, offset: 0 })
        });
        let mut entries: Vec<Entry> = windows.collect();
        entries.sort_by_key(|entry| entry.sample.end_ns);
        return entries;
    }
    let entries = result.log.iter().map(|io| Entry {
        sample: Sample {
            end_ns: io.end_ns,
            duration_ns: io.latency_ns - io.submit_latency_ns.min(io.latency_ns),
            calls: 1,
            bytes: io.len.into(),
            latency_sum_ns: io.latency_ns,
            submit_latency_sum_ns: io.submit_latency_ns,
        },
        direction: u8::from(io.direction == Direction::Write),
        len: io.len,
        offset: io.offset,
    });
    entries.collect()
}

fn value(kind: Kind, sample: &Sample, is_single: bool) -> u64 {
    let per_second = |amount: f64| (amount * 1e9 / sample.duration_ns.max(1) as f64).round() as u64;
    let completion_sum_ns = sample.latency_sum_ns.saturating_sub(sample.submit_latency_sum_ns);
    match kind {
        Kind::Submission => sample.submit_latency_sum_ns / sample.calls.max(1),
        Kind::Completion => completion_sum_ns / sample.calls.max(1),
        Kind::Total => sample.latency_sum_ns / sample.calls.max(1),
        Kind::Bandwidth => per_second(sample.bytes as f64 / 1024.0),
        Kind::Calls if is_single => 1,
        Kind::Calls => per_second(sample.calls as f64),
    }
}
