//! The report of `explain`, for a terminal.

use crate::table::{HEADING, Table, cut_end, cut_start, paragraph};
use anstyle::{AnsiColor, Style};
use iocause_core::Counts;
use iocause_core::event::FileKind;
use iocause_core::evidence::Tracer;
use iocause_core::text::{from_os, printable};
use iocause_core::units::{show_bytes, show_count, show_plural, show_seconds, show_share};
use iocause_diagnose::Scope;
use iocause_diagnose::diagnosis::{Diagnosis, FileRow, Verdict};
use iocause_diagnose::explanation::Explanation;
use iocause_diagnose::finding::{Advice, Basis, Finding};
use iocause_diagnose::profile::TimeUse;
use std::collections::BTreeMap;
use std::path::Path;

const PROBLEM: Style = AnsiColor::Red.on_default().bold();
const FINE: Style = AnsiColor::Green.on_default().bold();
const DOUBT: Style = AnsiColor::Yellow.on_default().bold();
const DIM: Style = Style::new().dimmed();

const LISTED_FILES: usize = 5;
const TELLING_SHARE: f64 = 0.02;
const NAME_COLUMNS: usize = 36;
const SUBJECT_COLUMNS: usize = 90;
const SHOWN_FRAMES: usize = 4;
const SHOWN_SHARE: f64 = 0.01;

/// Paths under `here` are shown relative to it.
pub fn text(explanation: &Explanation, here: &Path) -> String {
    let diagnosis = &explanation.diagnosis;
    let names = Names::under(here);
    let mut sections = vec![head(explanation)];
    sections.extend(diagnosis.findings.iter().enumerate().map(|(place, found)| {
        finding(found, &diagnosis.findings[..place], diagnosis.seconds, &names)
    }));
    sections.push(next_step(explanation));
    sections.push(files(diagnosis, &names));
    sections.push(foot(explanation));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

/// The findings of a workload, whose files are shown without their scratch directory.
pub(crate) fn findings(findings: &[Finding], seconds: f64) -> String {
    let shown = |(place, found): (usize, &Finding)| {
        format!("\n{}", finding(found, &findings[..place], Some(seconds), &Names::beside(found)))
    };
    findings.iter().enumerate().map(shown).collect()
}

pub(crate) struct Names {
    prefix: String,
}

impl Names {
    pub fn under(here: &Path) -> Self {
        Self { prefix: format!("{}/", from_os(here).trim_end_matches('/')) }
    }

    /// From the directory of the finding's first file.
    pub fn beside(finding: &Finding) -> Self {
        let directory = finding.files.first().and_then(|path| path.rsplit_once('/'));
        Self { prefix: format!("{}/", directory.unwrap_or_default().0) }
    }

    pub fn of<'a>(&self, path: &'a str) -> &'a str {
        match path.strip_prefix(&self.prefix).filter(|_| self.prefix != "/") {
            Some("") => "./",
            rest => rest.unwrap_or(path),
        }
    }
}

/// How a verdict should strike the reader.
#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Problem,
    Fine,
    Doubt,
}

/// The verdict, in words.
pub(crate) fn meaning(diagnosis: &Diagnosis) -> (Tone, String) {
    match diagnosis.verdict {
        Verdict::IoProblem
            if diagnosis.findings.iter().all(|found| found.basis == Basis::Predicted) =>
        {
            (Tone::Doubt, "predicted from the calls, not measured".to_owned())
        }
        Verdict::IoProblem => (
            Tone::Problem,
            format!("{} found", show_plural(diagnosis.findings.len() as u64, "cause")),
        ),
        Verdict::Healthy => (Tone::Fine, "its file I/O shows no waste".to_owned()),
        Verdict::NotFileIo => (Tone::Fine, where_else(diagnosis)),
        Verdict::Inconclusive => {
            (Tone::Doubt, "nothing was found, but evidence is missing".to_owned())
        }
    }
}

/// How long it took, how it was watched, and how it ended.
pub(crate) fn circumstances(explanation: &Explanation) -> String {
    let diagnosis = &explanation.diagnosis;
    let mut facts: Vec<String> = diagnosis.seconds.map(show_seconds).into_iter().collect();
    facts.push(match diagnosis.tracer {
        Tracer::Strace => "strace log".to_owned(),
        Tracer::Iolog => "fio iolog".to_owned(),
        tracer => format!("{} tracer", tracer.name()),
    });
    facts.extend(
        explanation
            .exit_status
            .filter(|status| *status != 0)
            .map(|status| format!("exit status {status}")),
    );
    facts.join(", ")
}

fn head(explanation: &Explanation) -> String {
    let diagnosis = &explanation.diagnosis;
    let (tone, meaning) = meaning(diagnosis);
    let style = match tone {
        Tone::Problem => PROBLEM,
        Tone::Fine => FINE,
        Tone::Doubt => DOUBT,
    };
    let mut text = format!("{style}{}{style:#}: {meaning}\n", diagnosis.verdict.name());
    text += &format!(
        "  {}  {DIM}({}){DIM:#}\n",
        cut_end(&printable(&explanation.subject), SUBJECT_COLUMNS),
        circumstances(explanation)
    );
    let shares: Vec<String> = (diagnosis.time.iter().filter(|time| time.share >= SHOWN_SHARE))
        .map(|time| format!("{} {}", time.spent_on.words(), show_share(time.share)))
        .collect();
    if !shares.is_empty() {
        text += &paragraph("  Time: ", &shares.join(", "));
    }
    text
}

fn where_else(diagnosis: &Diagnosis) -> String {
    let is_elsewhere = |spent_on: TimeUse| !matches!(spent_on, TimeUse::FileIo | TimeUse::Loading);
    let Some(time) = diagnosis.time.iter().find(|time| is_elsewhere(time.spent_on)) else {
        return "little of the time is file I/O".to_owned();
    };
    let reason = match time.spent_on {
        TimeUse::Cpu => "computing on the CPU",
        TimeUse::RunQueue => "waiting in the run queue of a busy CPU",
        TimeUse::Pipe => "waiting for a pipe",
        TimeUse::Socket => "waiting for a socket",
        TimeUse::Terminal => "waiting for a terminal or another character device",
        TimeUse::Timer => "sleeping on a timer",
        TimeUse::Lock => "waiting for a lock",
        TimeUse::Child => "waiting for a child",
        TimeUse::FileIo | TimeUse::Loading | TimeUse::Other => {
            "waiting for something that is no file"
        }
    };
    format!("{} of the time went to {reason}", show_share(time.share))
}

pub(crate) fn cost(finding: &Finding, seconds: Option<f64>) -> String {
    match (finding.basis, finding.time_share, seconds) {
        (Basis::Predicted, ..) => "predicted".to_owned(),
        (_, Some(share), Some(seconds)) if share > 0.0 => {
            format!("{} of {}", show_share(share), show_seconds(seconds))
        }
        (_, Some(_), _) => "no time of its own".to_owned(),
        _ => "time not measured".to_owned(),
    }
}

pub(crate) fn culprits(finding: &Finding, names: &Names) -> String {
    match finding.files.as_slice() {
        [] => String::new(),
        [only] => names.of(only).to_owned(),
        [first, second] => format!("{} and {}", names.of(first), names.of(second)),
        [first, ..] if finding.cause.definition().scope == Scope::Files => {
            format!("{} and others", names.of(first))
        }
        all => format!("files under {}", names.of(&usual_directory(all))),
    }
}

/// The deepest directory that holds most of `paths`, with a slash at its end.
fn usual_directory(paths: &[String]) -> String {
    let mut sorted: Vec<&str> = paths.iter().map(String::as_str).collect();
    sorted.sort_unstable();
    // Whatever most paths begin with, the middle one does too.
    let middle = sorted[sorted.len() / 2];
    let holds_most = |directory: &&str| {
        sorted.iter().filter(|path| path.starts_with(directory)).count() * 4 >= sorted.len() * 3
    };
    let mut directories = middle.rmatch_indices('/').map(|(at, _)| &middle[..=at]);
    directories.find(holds_most).unwrap_or("./").to_owned()
}

fn finding(finding: &Finding, earlier: &[Finding], seconds: Option<f64>, names: &Names) -> String {
    let (cost, files) = (cost(finding, seconds), culprits(finding, names));
    let mut text = format!(
        "{PROBLEM}{}{PROBLEM:#}   {HEADING}{cost}{HEADING:#}   {}\n",
        finding.cause,
        printable(&files)
    );
    text.extend(finding.evidence.iter().map(|sentence| paragraph("  ", sentence)));
    for (label, frames) in [("kernel ", &finding.kernel_stack), ("program", &finding.call_site)] {
        if !frames.is_empty() {
            let frames = frames[..frames.len().min(SHOWN_FRAMES)].join(" ← ");
            text += &format!(
                "{DIM}{}{DIM:#}\n",
                paragraph(&format!("    {label} "), &frames).trim_end()
            );
        }
    }
    if let Some(same) = earlier.iter().find(|other| other.advice == finding.advice) {
        text += &format!("  Fix   As for {}\n", same.cause);
    } else {
        for (index, advice) in finding.advice.iter().enumerate() {
            text += &cure(if index == 0 { "  Fix   " } else { "        " }, advice);
        }
    }
    text.extend(finding.proof.as_ref().map(crate::proof::text));
    text
}

fn cure(lead: &str, advice: &Advice) -> String {
    let durability = format!("durability: {}", advice.durability);
    // A command stays on one line, so that it can be pasted.
    let words = match advice.command.is_some() {
        true => format!("{lead}{}\n", printable(&advice.text)),
        false => paragraph(lead, &advice.text),
    };
    format!("{words}{DIM}{}{DIM:#}\n", paragraph("          ", &durability).trim_end())
}

fn next_step(explanation: &Explanation) -> String {
    let findings = &explanation.diagnosis.findings;
    if findings.is_empty() || findings.iter().any(|finding| finding.proof.is_some()) {
        return String::new();
    }
    format!(
        "{HEADING}Prove{HEADING:#}   iocause explain --prove {}\n",
        printable(&explanation.arguments)
    )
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

fn files(diagnosis: &Diagnosis, names: &Names) -> String {
    let used = used_files(diagnosis);
    let totals = diagnosis.estimated_totals.unwrap_or(diagnosis.totals);
    let all_seconds: f64 = used.iter().filter_map(|file| file.seconds).sum();
    // What a runtime reads as it starts, or a few among thousands, would otherwise fill the table.
    let is_telling = |file: &&&FileRow| {
        file.seconds.is_some_and(|seconds| seconds >= all_seconds * TELLING_SHARE)
            || moved_bytes(file.estimated.unwrap_or(file.counts))
                >= moved_bytes(totals) * TELLING_SHARE
    };
    let mut rows: Vec<(String, Counts)> = (used.iter().filter(is_telling).take(LISTED_FILES))
        .map(|file| {
            (cut_start(names.of(&file.path), NAME_COLUMNS), file.estimated.unwrap_or(file.counts))
        })
        .collect();
    let listed_bytes: f64 = rows.iter().map(|(_, counts)| moved_bytes(*counts)).sum();
    if used.len() > rows.len() && listed_bytes < moved_bytes(totals) * (1.0 - TELLING_SHARE) {
        rows.push((format!("all {} files", show_count(used.len() as u64)), totals));
    }
    if rows.is_empty() {
        return String::new();
    }
    let mut table = Table::new(
        1,
        [
            if diagnosis.estimated_totals.is_some() {
                "File (estimates)"
            } else {
                "File (bytes/requests)"
            },
            "Asked to read",
            "Device read",
            "Asked to write",
            "Device wrote",
            "Flushes",
        ],
    );
    for (name, counts) in rows {
        table.add([
            name,
            amount(counts.read_bytes, counts.read_calls),
            amount(counts.device_read_bytes, counts.device_read_requests),
            amount(counts.write_bytes, counts.write_calls),
            amount(counts.device_write_bytes, counts.device_write_requests),
            counts.sync_calls.filter(|count| *count > 0).map(show_count).unwrap_or_default(),
        ]);
    }
    table.text()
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

fn foot(explanation: &Explanation) -> String {
    let diagnosis = &explanation.diagnosis;
    let mut text = String::new();
    for note in &diagnosis.notes {
        text += &paragraph("Note: ", &format!("{}. {}", note.note.name(), note.text));
    }
    text.extend(explanation.remarks.iter().map(|remark| paragraph("Note: ", remark)));
    if diagnosis.lost_events > 0 {
        let lost = show_plural(diagnosis.lost_events, "event");
        text += &paragraph(
            "Lost: ",
            &format!("{lost} came too fast to keep, so the counts are too low."),
        );
    }
    if !diagnosis.ruled_out.is_empty() {
        // A reason is worth its space only where some of the pattern was seen.
        let causes: Vec<String> = (diagnosis.ruled_out.iter())
            .map(|out| {
                if out.is_absent {
                    out.cause.to_string()
                } else {
                    format!("{} ({})", out.cause, out.reason)
                }
            })
            .collect();
        text += &format!(
            "{DIM}{}{DIM:#}\n",
            paragraph("Ruled out: ", &format!("{}.", causes.join(", "))).trim_end()
        );
    }
    let mut by_missing: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for unchecked in &diagnosis.not_checked {
        by_missing.entry(&unchecked.missing).or_default().push(unchecked.cause.name());
    }
    if !by_missing.is_empty() {
        let groups: Vec<String> = by_missing
            .iter()
            .map(|(missing, causes)| format!("{} (needs {missing})", causes.join(", ")))
            .collect();
        text += &paragraph("Not checked: ", &format!("{}.", groups.join("; ")));
    }
    match diagnosis.not_visible.as_slice() {
        [] if diagnosis.tracer != Tracer::Bpf => text,
        [] => text + &format!("{DIM}Not visible: nothing.{DIM:#}\n"),
        hidden => text + &paragraph("Not visible: ", &format!("{}.", hidden.join("; "))),
    }
}
