//! The files that cost something, each with its time, latency and rate.

use super::{Names, TELLING_SHARE, View, telling_seconds, waits};
use crate::table::Table;
use iocause_core::Counts;
use iocause_core::event::FileKind;
use iocause_core::evidence::Tracer;
use iocause_core::units::{show_bytes, show_count, show_plural, show_seconds};
use iocause_diagnose::Scope;
use iocause_diagnose::diagnosis::{Diagnosis, FileRow};

const LISTED_FILES: usize = 4;
const VERBOSE_FILES: usize = 20;
/// Of the cost of all files.
const OWN_ROW_SHARE: f64 = 0.1;
/// If the listed files have less of the cost than this, a row sums up all files.
const COVERED_SHARE: f64 = 0.8;
/// A runtime's many files cost a little together too, so a sum needs this many times what a file does.
const SUM_ROW_FACTOR: f64 = 5.0;

/// What was done to one file, or to many.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    /// Summed over tasks.
    pub seconds: Option<f64>,
    calls: Option<u64>,
    longest_seconds: Option<f64>,
    counts: Counts,
    run_seconds: Option<f64>,
}

/// The `waits` tracer times only the calls that sleep, while its bytes are those of all calls.
fn seconds_for_rates(diagnosis: &Diagnosis) -> Option<f64> {
    diagnosis.seconds.filter(|_| diagnosis.tracer != Tracer::Waits)
}

impl Usage {
    pub fn of(file: &FileRow, diagnosis: &Diagnosis) -> Self {
        Self {
            seconds: file.seconds,
            calls: file.calls,
            longest_seconds: file.longest_call_seconds,
            counts: file.estimated.unwrap_or(file.counts),
            run_seconds: seconds_for_rates(diagnosis),
        }
    }

    fn of_all(files: &[&FileRow], diagnosis: &Diagnosis) -> Self {
        let each = || files.iter().map(|file| Self::of(file, diagnosis));
        let sum = |of: fn(Self) -> Option<u64>| each().filter_map(of).reduce(u64::saturating_add);
        Self {
            seconds: each().filter_map(|it| it.seconds).reduce(|a, b| a + b),
            calls: sum(|it| it.calls),
            longest_seconds: each().filter_map(|it| it.longest_seconds).reduce(f64::max),
            counts: Counts {
                read_calls: sum(|it| it.counts.read_calls),
                read_bytes: sum(|it| it.counts.read_bytes),
                write_calls: sum(|it| it.counts.write_calls),
                write_bytes: sum(|it| it.counts.write_bytes),
                sync_calls: sum(|it| it.counts.sync_calls),
                device_read_requests: sum(|it| it.counts.device_read_requests),
                device_read_bytes: sum(|it| it.counts.device_read_bytes),
                device_write_requests: sum(|it| it.counts.device_write_requests),
                device_write_bytes: sum(|it| it.counts.device_write_bytes),
            },
            run_seconds: seconds_for_rates(diagnosis),
        }
    }

    fn mean_seconds(self) -> Option<f64> {
        Some(self.seconds? / self.calls.filter(|calls| *calls > 0)? as f64)
    }

    /// The bytes read and written. A mapped file has no calls, so its bytes are the device's.
    fn bytes(self) -> [u64; 2] {
        let counts = self.counts;
        let asked = [counts.read_bytes, counts.write_bytes].map(Option::unwrap_or_default);
        let moved = [counts.device_read_bytes, counts.device_write_bytes];
        if asked == [0, 0] { moved.map(Option::unwrap_or_default) } else { asked }
    }

    /// Over the time in calls, which for tasks that overlap is no longer than the run.
    fn rate(self) -> Option<String> {
        let seconds = self.seconds?.min(self.run_seconds?);
        let bytes = self.bytes().map(|bytes| bytes as f64).iter().sum::<f64>();
        (seconds > 0.0 && bytes > 0.0)
            .then(|| format!("{}/s", show_bytes((bytes / seconds) as u64)))
    }

    /// Its time if calls were timed, and else its bytes.
    fn cost(self) -> f64 {
        self.seconds.unwrap_or(moved_bytes(self.counts))
    }

    /// `1.20 s in 512 calls of 2.34 ms; 512 MiB read, at 427 MiB/s`.
    pub fn words(self) -> String {
        let time = self.seconds.map(|seconds| match self.calls.zip(self.mean_seconds()) {
            Some((calls, mean)) => format!(
                "{} in {}, {} each",
                show_seconds(seconds),
                show_plural(calls, "call"),
                show_seconds(mean)
            ),
            None => show_seconds(seconds),
        });
        let moved = self.bytes().into_iter().zip(["read", "written"]).filter(|it| it.0 > 0);
        let moved: Vec<_> =
            moved.map(|(bytes, verb)| format!("{} {verb}", show_bytes(bytes))).collect();
        let rate = self.rate().map_or(String::new(), |rate| format!(" at {rate}"));
        let moved = (!moved.is_empty()).then(|| moved.join(" and ") + &rate);
        [time, moved].into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

/// The files, other than programs, that were read, written or flushed.
pub(crate) fn used_files(diagnosis: &Diagnosis) -> Vec<&FileRow> {
    let has_moved_data = |file: &&FileRow| {
        let counts = file.estimated.unwrap_or(file.counts);
        let amounts = [
            counts.read_calls,
            counts.write_calls,
            counts.sync_calls,
            counts.device_read_bytes,
            counts.device_write_bytes,
        ];
        file.kind != FileKind::Code && amounts.into_iter().flatten().any(|amount| amount > 0)
    };
    diagnosis.files.iter().filter(has_moved_data).collect()
}

/// The files that cost something against the whole run, or that a finding is about. Costliest first.
pub(crate) fn telling_files(diagnosis: &Diagnosis) -> Vec<&FileRow> {
    let all_bytes = moved_bytes(diagnosis.estimated_totals.unwrap_or(diagnosis.totals));
    let least_seconds = telling_seconds(diagnosis);
    let is_telling = |file: &&FileRow| {
        let usage = Usage::of(file, diagnosis);
        let is_costly = match file.seconds {
            Some(seconds) => seconds >= least_seconds,
            None => file.kind != FileKind::Code && usage.cost() > all_bytes * TELLING_SHARE,
        };
        is_costly
            || is_blamed(file, diagnosis)
            || file.longest_call_seconds >= Some(waits::STALL_SECONDS)
    };
    costliest_first(diagnosis.files.iter().filter(is_telling).collect(), diagnosis)
}

fn is_blamed(file: &FileRow, diagnosis: &Diagnosis) -> bool {
    diagnosis.findings.iter().any(|found| {
        found.cause.definition().scope == Scope::Files && found.files == [file.path.as_str()]
    })
}

fn costliest_first<'a>(mut files: Vec<&'a FileRow>, diagnosis: &Diagnosis) -> Vec<&'a FileRow> {
    let cost = |file: &FileRow| Usage::of(file, diagnosis).cost();
    files.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    files
}

/// The one or two files that have most of the cost, or else all of them together.
pub(super) fn costliest(diagnosis: &Diagnosis, names: &Names) -> Option<(String, Usage)> {
    let files = costliest_first(diagnosis.files.iter().collect(), diagnosis);
    let all = Usage::of_all(&files, diagnosis);
    let few = (1..=files.len().min(2)).map(|count| &files[..count]).find_map(|few| {
        let usage = Usage::of_all(few, diagnosis);
        let few: Vec<&str> = few.iter().map(|file| names.of(&file.path)).collect();
        (usage.cost() >= all.cost() * COVERED_SHARE).then(|| (few.join(" and "), usage))
    });
    few.or((!files.is_empty()).then(|| (show_plural(files.len() as u64, "file"), all)))
}

pub(super) fn text(diagnosis: &Diagnosis, view: &View) -> String {
    let all: Vec<&FileRow> = diagnosis.files.iter().collect();
    let sum = Usage::of_all(&all, diagnosis);
    let mut listed = match view.screen.is_verbose {
        true => costliest_first(all.clone(), diagnosis),
        false => telling_files(diagnosis),
    };
    // The unluckiest few among thousands say nothing that their sum does not.
    let least_cost = sum.cost() * view.either(OWN_ROW_SHARE, 0.0);
    listed.retain(|file| {
        Usage::of(file, diagnosis).cost() >= least_cost || is_blamed(file, diagnosis)
    });
    listed.truncate(view.either(LISTED_FILES, VERBOSE_FILES));
    let row = |file: &&FileRow| (view.names.of(&file.path).to_owned(), Usage::of(file, diagnosis));
    let mut rows: Vec<(String, Usage)> = listed.iter().map(row).collect();
    let rest = sum.cost() - Usage::of_all(&listed, diagnosis).cost();
    let is_much = rest > sum.cost() * (1.0 - COVERED_SHARE)
        && (sum.seconds.is_none() || rest >= telling_seconds(diagnosis) * SUM_ROW_FACTOR);
    if all.len() > listed.len() && (is_much || view.screen.is_verbose) {
        rows.push((format!("all {}", show_plural(all.len() as u64, "file")), sum));
    }
    if rows.is_empty() {
        return String::new();
    }
    let title = if diagnosis.estimated_totals.is_some() { "File (estimates)" } else { "File" };
    let mut text = times(title, &rows, view);
    if view.screen.is_verbose {
        text += &format!("\n{}", requests(title, &rows, view));
    }
    text
}

fn times(title: &str, rows: &[(String, Usage)], view: &View) -> String {
    let mut table = Table::new(
        1,
        [
            title,
            "Time",
            "Calls",
            "Each",
            "Longest",
            "Rate",
            "Read",
            "Disk read",
            "Wrote",
            "Disk wrote",
        ],
    );
    // Beside an amount, a zero is news: the disk read what nobody asked for, or wrote nothing yet.
    let has = |of: fn(&Counts) -> [Option<u64>; 2]| {
        rows.iter().flat_map(|(_, usage)| of(&usage.counts)).any(|bytes| bytes > Some(0))
    };
    let has_reads = has(|it| [it.read_bytes, it.device_read_bytes]);
    let has_writes = has(|it| [it.write_bytes, it.device_write_bytes]);
    let bytes = |bytes: Option<u64>, is_shown: bool| amount(bytes.filter(|_| is_shown), None);
    let time = |seconds: Option<f64>| seconds.map(show_seconds).unwrap_or_default();
    for (name, usage) in rows {
        table.add([
            name.clone(),
            time(usage.seconds),
            usage.calls.map(show_count).unwrap_or_default(),
            time(usage.mean_seconds()),
            // The longest call of a copy is known only for the file that it writes.
            time(usage.longest_seconds.filter(|longest| Some(*longest) >= usage.mean_seconds())),
            usage.rate().unwrap_or_default(),
            bytes(usage.counts.read_bytes, has_reads),
            bytes(usage.counts.device_read_bytes, has_reads),
            bytes(usage.counts.write_bytes, has_writes),
            bytes(usage.counts.device_write_bytes, has_writes),
        ]);
    }
    table.fit(view.screen.columns, title, &["Longest", "Calls", "Disk wrote", "Disk read"]).text()
}

/// On a narrower screen, the table of requests has shorter headings.
const FULL_HEADINGS_COLUMNS: usize = 90;

fn requests(title: &str, rows: &[(String, Usage)], view: &View) -> String {
    let [disk_read, disk_wrote] = match view.screen.columns < FULL_HEADINGS_COLUMNS {
        true => ["Disk read", "Disk wrote"],
        false => ["Disk read/requests", "Disk wrote/requests"],
    };
    let mut table =
        Table::new(1, [title, "Read/calls", disk_read, "Wrote/calls", disk_wrote, "Flushes"]);
    for (name, Usage { counts, .. }) in rows {
        table.add([
            name.clone(),
            amount(counts.read_bytes, counts.read_calls),
            amount(counts.device_read_bytes, counts.device_read_requests),
            amount(counts.write_bytes, counts.write_calls),
            amount(counts.device_write_bytes, counts.device_write_requests),
            counts.sync_calls.filter(|count| *count > 0).map(show_count).unwrap_or_default(),
        ]);
    }
    table.fit(view.screen.columns, title, &[]).text()
}

fn moved_bytes(counts: Counts) -> f64 {
    let amounts = [
        counts.read_bytes,
        counts.write_bytes,
        counts.device_read_bytes,
        counts.device_write_bytes,
    ];
    amounts.into_iter().flatten().map(|bytes| bytes as f64).sum()
}

/// Empty where nothing was measured.
fn amount(bytes: Option<u64>, requests: Option<u64>) -> String {
    match (bytes, requests) {
        (None, _) => String::new(),
        (Some(0), None | Some(0)) => "0".to_owned(),
        (Some(bytes), None) => show_bytes(bytes),
        (Some(bytes), Some(requests)) => format!("{}/{}", show_bytes(bytes), show_count(requests)),
    }
}
