//! An overview as text: the report of `top --for`, and the pages that the screen opens.

use super::rows::{Choice, Grouping, Row};
use super::words::{self, Cells};
use crate::explain::waits::{holders, label};
use crate::explain::{self, Tone};
use crate::screen::Screen;
use crate::table::{HEADING, Table, cut_end, heading, wrap};
use iocause_core::text::printable;
use iocause_core::units::{show_bytes, show_count, show_plural, show_seconds};
use iocause_monitor::overview::{Episode, Overview, ProcessRow};
use unicode_width::UnicodeWidthStr;

const LISTED_DEVICES: usize = 8;
const LISTED_PROCESSES: usize = 12;
const LISTED_FINDINGS: usize = 5;
const LISTED_DETAILS: usize = 40;

pub(crate) fn report(overview: &Overview, screen: Screen) -> String {
    let limit = |brief| if screen.is_verbose { usize::MAX } else { brief };
    let (tone, verdict, headline) = words::headline(overview);
    let (style, headline) =
        (tone.style(), wrap(screen.columns, &format!("{verdict}: "), &headline));
    let circumstances = [words::scope(overview), &words::period(overview), overview.tracer.name()];
    let head = format!("{style}{verdict}{style:#}{}", &headline[verdict.len()..])
        + &wrap(screen.columns, "  ", &(circumstances.join(", ") + " tracer"));
    joined([
        head,
        devices(overview, limit(LISTED_DEVICES)),
        processes(overview, limit(LISTED_PROCESSES), screen.columns),
        findings(overview, limit(LISTED_FINDINGS), screen),
    ])
}

/// The findings and the stalls, and what could not be seen.
pub(super) fn findings(overview: &Overview, limit: usize, screen: Screen) -> String {
    let listed = overview.findings.iter().take(limit).map(|it| episode(it, overview, screen));
    let mut foot = words::missing(overview, screen.columns);
    foot.extend(words::not_checked(overview).map(|words| wrap(screen.columns, "", &words)));
    joined(listed.chain([
        more(overview.findings.len(), limit, "finding"),
        explain::stalls(&overview.account, screen),
        foot,
    ]))
}

fn joined(sections: impl IntoIterator<Item = String>) -> String {
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn more(all: usize, listed: usize, noun: &str) -> String {
    match all.saturating_sub(listed) {
        0 => String::new(),
        rest => format!("  and {}\n", show_plural(rest as u64, &format!("more {noun}"))),
    }
}

fn devices(overview: &Overview, limit: usize) -> String {
    if overview.devices.is_empty() {
        return "  No device had any request.\n".to_owned();
    }
    let mut table = Table::new(1, words::DEVICE_HEADING);
    for device in overview.devices.iter().take(limit) {
        table.add(words::device_cells(device, overview.watched_seconds));
    }
    table.text() + &more(overview.devices.len(), limit, "device")
}

fn processes(overview: &Overview, limit: usize, columns: usize) -> String {
    let rows = Choice::default().rows(overview);
    if rows.is_empty() {
        return String::new();
    }
    let mut table =
        Table::new(4, ["PID", "Process", "Waited for", "On", "Waiting", "Read/s", "Write/s"]);
    for row in rows.iter().take(limit) {
        let it = Cells::of(row, Grouping::Process, overview.watched_seconds);
        table.add([it.pid, it.name, it.reason, it.leader, it.waiting, it.read, it.written]);
    }
    table.fit(columns, "On", &[]).text() + &more(rows.len(), limit, "process")
}

/// Its first line says what, how much and to whom.
pub(super) fn episode(episode: &Episode, overview: &Overview, screen: Screen) -> String {
    let (cause, style) = (episode.finding.cause, Tone::Problem.style());
    let cost = words::cost(episode, overview);
    let room = screen.columns.saturating_sub(cause.name().len() + cost.width() + 6);
    let victim = cut_end(&printable(&words::victim(episode)), room);
    let mut text = format!("{style}{cause}{style:#}   {HEADING}{cost}{HEADING:#}   {victim}\n");
    text.extend(
        words::symptom(episode, screen.columns.saturating_sub(2)).map(|it| format!("  {it}\n")),
    );
    text.extend(words::recurrence(episode).map(|words| wrap(screen.columns, "  ", &words)));
    text + &explain::evidence_and_cures(&episode.finding, screen)
}

/// All that is known of one row.
pub(super) fn details(
    row: &Row,
    grouping: Grouping,
    overview: &Overview,
    screen: Screen,
) -> String {
    let mut members: Vec<&ProcessRow> =
        row.waits.iter().map(|it| it.0).chain(row.files.iter().map(|it| it.0)).collect();
    members.dedup_by(|a, b| std::ptr::eq(*a, *b));
    let process = members.first().filter(|_| grouping == Grouping::Process);
    let mut head = heading(&process.map_or(row.key.name.clone(), |process| words::name(process)));
    for process in members.first().filter(|_| grouping.is_of_processes()).iter() {
        for (lead, name) in [("  Container ", &process.container), ("  Cgroup ", &process.cgroup)] {
            head.extend(name.as_ref().map(|name| wrap(screen.columns, lead, name)));
        }
    }
    let who = |it: &ProcessRow| if process.is_some() { String::new() } else { words::name(it) };
    let path = |path: &Option<String>| path.clone().unwrap_or_else(|| "(no file)".to_owned());

    let mut waits = Table::new(3, ["Process", "Waited for", "On", "Time", "Waits", "Longest"]);
    let mut locks = String::new();
    for (process, wait) in row.waits.iter().take(LISTED_DETAILS) {
        let longest = wait.longest_seconds.map(show_seconds).unwrap_or_default();
        let (seconds, count) = (show_seconds(wait.seconds), show_count(wait.count));
        waits.add([who(process), label(wait.reason), path(&wait.path), seconds, count, longest]);
        let held =
            |who| wrap(screen.columns, "  ", &format!("{} was locked by {who}", path(&wait.path)));
        locks.extend(holders(wait).map(held));
    }
    let mut files = Table::new(2, ["Process", "File", "Disk read", "Disk wrote"]);
    let moved: Vec<_> = row.files.iter().filter(|(_, file)| file.traffic.bytes() > 0).collect();
    for (process, file) in moved.iter().take(LISTED_DETAILS) {
        let about = if file.traffic.is_estimate { "~" } else { "" };
        let bytes =
            |it: Option<u64>| it.map_or("-".to_owned(), |it| format!("{about}{}", show_bytes(it)));
        let [read, written] =
            [file.traffic.device_read_bytes, file.traffic.device_write_bytes].map(bytes);
        files.add([who(process), path(&file.path), read, written]);
    }
    let table = |table: Table, len: usize, cut, noun| match len {
        0 => String::new(),
        _ => {
            table.fit(screen.columns, cut, &["Waits", "Longest"]).text()
                + &more(len, LISTED_DETAILS, noun)
        }
    };
    let is_about_row = |episode: &&Episode| {
        let victims = episode.finding.processes.iter().map(|it| Some(it.pid));
        let mut pids = victims.chain(episode.finding.culprits.iter().map(|it| it.pid));
        pids.any(|pid| pid.is_some() && members.iter().any(|member| member.pid == pid))
    };
    let findings =
        overview.findings.iter().filter(is_about_row).map(|it| episode(it, overview, screen));
    let tables = [
        table(waits, row.waits.len(), "On", "wait"),
        locks,
        table(files, moved.len(), "File", "file"),
    ];
    joined([head].into_iter().chain(tables).chain(findings))
}
