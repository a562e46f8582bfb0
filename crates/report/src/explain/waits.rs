//! What was waited for, and the longest single waits.

use super::{Names, SHOWN_FRAMES, View, names, telling_seconds};
use crate::kernel_frames::telling;
use crate::table::Table;
use iocause_core::units::{show_count, show_seconds};
use iocause_core::wait::WaitReason;
use iocause_diagnose::STALL_NS;
use iocause_diagnose::diagnosis::{Diagnosis, Stall, WaitAccount, WaitRow};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use std::collections::BTreeMap;

pub(crate) const STALL_SECONDS: f64 = STALL_NS as f64 / 1e9;
/// A wait this long can be found in a program's own log, so its time of day is worth giving.
pub(crate) const LONG_SECONDS: f64 = 0.1;
pub(crate) const CLOCK: &str = "%H:%M:%S";
/// For a reader who may be in another place, on another day.
pub(crate) const DATE_AND_CLOCK: &str = "%Y-%m-%d %H:%M:%S%.3f %Z";
const LISTED_WAITS: usize = 4;
const VERBOSE_WAITS: usize = 20;
const LISTED_STALLS: usize = 3;
const VERBOSE_STALLS: usize = 10;
const LISTED_HOLDERS: usize = 2;
/// A file with this much of a reason's time gets a line of its own...
const OWN_LINE_SHARE: f64 = 0.15;
/// ...if such files together have this much of it, and are no more than this many.
const COVERED_SHARE: f64 = 0.6;
const MAX_OWN_LINES: usize = 2;
/// From this many on, files are named by their directory.
const MANY_FILES: usize = 8;

/// For a table.
pub(crate) fn label(reason: WaitReason) -> String {
    reason.to_string().replace('-', " ")
}

/// The local time of day in `format`, or else the time into the watch.
pub(crate) fn started(stall: &Stall, format: &str) -> String {
    let since_epoch =
        stall.started_unix_seconds.and_then(|it| SignedDuration::try_from_secs_f64(it).ok());
    match since_epoch.and_then(|it| Timestamp::from_duration(it).ok()) {
        Some(time) => time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string(),
        None => format!("+{}", show_seconds(stall.start_seconds)),
    }
}

/// The single waits that a person would feel, longest first.
pub(super) fn felt_stalls(diagnosis: &Diagnosis) -> impl Iterator<Item = &Stall> {
    diagnosis.account.stalls.iter().filter(|stall| stall.seconds >= STALL_SECONDS)
}

pub(super) fn is_of(stall: &Stall, row: &WaitRow) -> bool {
    stall.reason == row.reason && stall.path == row.path
}

pub(crate) fn stalled_process(stall: &Stall) -> String {
    names::process(stall.process.as_deref(), stall.pid).unwrap_or_default()
}

pub(crate) fn holders(row: &WaitRow) -> Option<String> {
    let named = row.holders.iter().filter_map(|it| names::process(Some(&it.program), Some(it.pid)));
    let named: Vec<String> = named.take(LISTED_HOLDERS).collect();
    let more = if row.holders.len() > LISTED_HOLDERS { " and others" } else { "" };
    (!named.is_empty()).then(|| named.join(", ") + more)
}

/// Seconds, longest first.
pub(crate) fn by_reason(account: &WaitAccount) -> Vec<(WaitReason, f64)> {
    let mut sums = BTreeMap::<WaitReason, f64>::new();
    account.waits.iter().for_each(|row| *sums.entry(row.reason).or_default() += row.seconds);
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums
}

/// The waits for one reason, on one file or summed over several.
pub(crate) struct Line<'a> {
    /// The longest of the rows that it stands for.
    pub row: &'a WaitRow,
    pub on: String,
    pub seconds: f64,
    pub count: u64,
    longest_seconds: Option<f64>,
    stall: Option<&'a Stall>,
}

impl<'a> Line<'a> {
    fn of(rows: &[&'a WaitRow], on: String, account: &'a WaitAccount) -> Self {
        let longest_seconds = rows.iter().filter_map(|row| row.longest_seconds).reduce(f64::max);
        let is_longest = |stall: &&Stall| {
            stall.reason == rows[0].reason && Some(stall.seconds) == longest_seconds
        };
        Self {
            row: rows[0],
            on,
            seconds: rows.iter().map(|row| row.seconds).sum(),
            count: rows.iter().map(|row| row.count).fold(0, u64::saturating_add),
            longest_seconds,
            stall: account.stalls.iter().find(is_longest),
        }
    }

    /// `810 ms at 03:00:12`.
    pub fn longest(&self) -> String {
        let at = self.stall.filter(|stall| stall.seconds >= LONG_SECONDS);
        let at = at.map_or(String::new(), |stall| format!(" at {}", started(stall, CLOCK)));
        self.longest_seconds.map_or(String::new(), |seconds| show_seconds(seconds) + &at)
    }

    pub fn is_stalled(&self) -> bool {
        self.longest_seconds >= Some(STALL_SECONDS)
    }
}

/// The whole account, longest first. For each reason, the few files that have most of its time get
/// a line each, and the rest share one.
pub(crate) fn lines<'a>(account: &'a WaitAccount, names: &Names) -> Vec<Line<'a>> {
    let mut lines = Vec::new();
    for (reason, seconds) in by_reason(account) {
        let rows = account.waits.iter().filter(|row| row.reason == reason);
        let is_large = |row: &&WaitRow| row.seconds >= seconds * OWN_LINE_SHARE && !is_sum(row);
        let (mut large, mut rest): (Vec<_>, Vec<_>) = rows.clone().partition(is_large);
        let large_seconds: f64 = large.iter().map(|row| row.seconds).sum();
        if large_seconds < seconds * COVERED_SHARE || large.len() > MAX_OWN_LINES {
            (large, rest) = (Vec::new(), rows.collect());
        }
        lines.extend(large.iter().map(|row| Line::of(&[row], place(&[row], names), account)));
        if !rest.is_empty() {
            let is_named = large.is_empty() || rest.len() == 1;
            let on = if is_named { place(&rest, names) } else { "other files".to_owned() };
            lines.push(Line::of(&rest, on, account));
        }
    }
    lines.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    lines
}

/// The files that were too many to list are summed up under a name in brackets.
fn is_sum(row: &WaitRow) -> bool {
    row.path.as_ref().is_some_and(|path| path.starts_with('('))
}

fn place(rows: &[&WaitRow], names: &Names) -> String {
    let paths: Vec<&str> = rows.iter().filter_map(|row| row.path.as_deref()).collect();
    match paths[..] {
        [] => String::new(),
        [only] if rows.len() == 1 => names.of(only).to_owned(),
        [first, ..] if paths.len() < MANY_FILES => format!("{} and others", names.of(first)),
        _ => names.of_many(&paths),
    }
}

fn brief_lines<'a>(diagnosis: &'a Diagnosis, names: &Names) -> Vec<Line<'a>> {
    let least_seconds = telling_seconds(diagnosis);
    let lines = lines(&diagnosis.account, names).into_iter().enumerate();
    // What has no name is never hidden behind what has.
    let is_listed = |(rank, line): &(usize, Line)| {
        (line.seconds >= least_seconds || line.is_stalled())
            && (*rank < LISTED_WAITS || line.row.reason == WaitReason::Unknown)
    };
    lines.filter(is_listed).map(|(_, line)| line).collect()
}

/// The longest rows as they are, and the rest summed by reason.
fn verbose_lines<'a>(account: &'a WaitAccount, names: &Names) -> Vec<Line<'a>> {
    let rows = &account.waits;
    let (listed, rest) = rows.split_at(rows.len().min(VERBOSE_WAITS));
    let mut rest: Vec<&WaitRow> = rest.iter().collect();
    rest.sort_by_key(|row| row.reason);
    let sums = rest.chunk_by(|a, b| a.reason == b.reason);
    (listed.iter().map(|row| Line::of(&[row], place(&[row], names), account)))
        .chain(sums.map(|rows| Line::of(rows, "other files".to_owned(), account)))
        .collect()
}

pub(super) fn text(diagnosis: &Diagnosis, view: &View) -> String {
    let lines = match view.screen.is_verbose {
        true => verbose_lines(&diagnosis.account, &view.names),
        false => brief_lines(diagnosis, &view.names),
    };
    if lines.is_empty() {
        return String::new();
    }
    let mut table = Table::new(2, ["Waited for", "On", "Time", "Waits", "Longest"]);
    for line in &lines {
        table.add([
            label(line.row.reason),
            line.on.clone(),
            show_seconds(line.seconds),
            show_count(line.count),
            line.longest(),
        ]);
    }
    let remark = |line: &Line| {
        let held = holders(line.row).map(|who| view.paragraph("    held by ", &who));
        let frames = view.either(SHOWN_FRAMES, usize::MAX);
        held.unwrap_or_default() + &view.stack("    in ", &telling(&line.row.kernel_stack), frames)
    };
    let remarks = [String::new()].into_iter().chain(lines.iter().map(remark));
    let table = table.fit(view.screen.columns, "On", &[]).text();
    table.lines().zip(remarks).map(|(row, remark)| format!("{row}\n{remark}")).collect()
}

pub(super) fn stalls_text(account: &WaitAccount, view: &View) -> String {
    let least_seconds = view.either(STALL_SECONDS, 0.0);
    let stalls = account.stalls.iter().filter(|stall| stall.seconds >= least_seconds);
    let stalls: Vec<&Stall> = stalls.take(view.either(LISTED_STALLS, VERBOSE_STALLS)).collect();
    if stalls.is_empty() {
        return String::new();
    }
    let title = view.either("Stalled at", "Longest waits");
    let mut table = Table::new(4, [title, "Process", "Waited for", "On", "Time"]);
    for stall in stalls {
        table.add([
            started(stall, "%H:%M:%S%.3f"),
            stalled_process(stall),
            label(stall.reason),
            stall.path.as_deref().map_or("", |path| view.names.of(path)).to_owned(),
            show_seconds(stall.seconds),
        ]);
    }
    table.fit(view.screen.columns, "On", &[]).text()
}
