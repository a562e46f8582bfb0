//! The words and cells that the text, the screen and the page of `top` share.

use super::rows::{Grouping, Row};
use crate::explain::waits::{CLOCK, STALL_SECONDS, label};
use crate::explain::{Tone, finding, process_name};
use crate::table::{cut_start, wrap};
use iocause_core::units::{show_count, show_plural, show_seconds, show_share, three_digits};
use iocause_diagnose::diagnosis::{DeviceLatency, DeviceRow, Stall};
use iocause_monitor::moment;
use iocause_monitor::overview::{Episode, Overview, ProcessRow};
use unicode_width::UnicodeWidthStr;

/// A process that waits for this much of the time is not called fine, though no cause is found.
const TELLING_SHARE: f64 = 0.1;
/// Windows meet only nearly, so less missing time than this is no gap.
const GAP_SECONDS: f64 = 1.5;

pub(crate) const DEVICE_HEADING: [&str; 9] =
    ["Device", "Busy", "Queue", "IOPS", "Read/s", "Write/s", "Read in", "Write in", "Flush in"];

/// A verdict of a word or two, and the reason for it.
pub(crate) fn headline(overview: &Overview) -> (Tone, &'static str, String) {
    if let Some(first) = overview.findings.first() {
        let summary = first.finding.cause.definition().summary;
        return (Tone::Problem, "io-problem", format!("{}: {summary}", victim(first)));
    }
    let longest = overview.processes.first();
    let share = longest.map_or(0.0, |it| it.waited_seconds / overview.watched_seconds);
    let words = match (stalls(overview).next(), longest) {
        (Some(stall), _) => {
            let who = process_name(stall.process.as_deref(), stall.pid);
            format!(
                "{} stalled for {}",
                who.unwrap_or("a process".into()),
                show_seconds(stall.seconds)
            )
        }
        (_, Some(process)) if share >= TELLING_SHARE => {
            format!("{} waited for {} of the time", name(process), show_share(share))
        }
        _ if overview.missing.is_empty() && overview.lost_events == 0 => {
            return (Tone::Fine, "quiet", "no process waited much for storage".to_owned());
        }
        _ => {
            return (
                Tone::Doubt,
                "inconclusive",
                "little waiting was seen, but not all was visible".into(),
            );
        }
    };
    (Tone::Doubt, "waiting", words + ", and no cause was found")
}

/// `2026-03-14 03:00:12 to 03:00:17`.
pub(crate) fn period(overview: &Overview) -> String {
    let (start, end) =
        (overview.started_unix_seconds, overview.started_unix_seconds + overview.seconds);
    let [first_day, last_day] = [start, end].map(|time| moment::show(time, "%Y-%m-%d "));
    let last_day = if last_day == first_day { "" } else { &last_day };
    format!("{first_day}{} to {last_day}{}", moment::show(start, CLOCK), moment::show(end, CLOCK))
}

pub(crate) fn scope(overview: &Overview) -> &str {
    overview.scope.as_deref().unwrap_or("whole machine")
}

/// All that limits what the overview shows, in sentences.
pub(crate) fn gaps(overview: &Overview) -> Vec<String> {
    let unwatched_seconds = overview.seconds - overview.watched_seconds;
    let unwatched = (unwatched_seconds >= GAP_SECONDS).then(|| {
        format!("Nothing was recorded for {} of this time.", show_seconds(unwatched_seconds))
    });
    let lost = (overview.lost_events > 0)
        .then(|| format!("{} could not be counted.", show_plural(overview.lost_events, "event")));
    overview.missing.iter().cloned().chain(unwatched).chain(lost).collect()
}

/// The same as a paragraph, which is empty if there is nothing to say.
pub(crate) fn missing(overview: &Overview, columns: usize) -> String {
    let words = gaps(overview).join(" ");
    if words.is_empty() { words } else { wrap(columns, "Missing: ", &words) }
}

/// What it would take to find the other causes, if there are any.
pub(crate) fn not_checked(overview: &Overview) -> Option<String> {
    let count = overview.not_checked.len() as u64;
    (count > 0).then(|| {
        format!(
            "{} not checked; iocause explain --pid PID sees more.",
            match count {
                1 => "1 cause was".to_owned(),
                _ => format!("{count} causes were"),
            }
        )
    })
}

/// The single waits that a person would feel, longest first.
pub(crate) fn stalls(overview: &Overview) -> impl Iterator<Item = &Stall> {
    overview.account.stalls.iter().filter(|stall| stall.seconds >= STALL_SECONDS)
}

pub(crate) fn name(process: &ProcessRow) -> String {
    process_name(Some(&process.process), process.pid).unwrap_or_default()
}

/// `postgres (pid 4711) and others`.
pub(crate) fn victim(episode: &Episode) -> String {
    let processes = &episode.finding.processes;
    let first = processes.first().and_then(|it| process_name(Some(&it.program), Some(it.pid)));
    let more = if processes.len() > 1 { " and others" } else { "" };
    let place = episode.container.as_ref().map_or(String::new(), |name| format!(" in {name}"));
    format!("{}{more}{place}", first.as_deref().unwrap_or("A process"))
}

/// `81% of 5.00 s`, with the time of day where the overview is longer than that.
pub(crate) fn cost(episode: &Episode, overview: &Overview) -> String {
    let cost = finding::cost(&episode.finding, Some(episode.period_seconds));
    match overview.seconds - episode.period_seconds < GAP_SECONDS {
        true => cost,
        false => format!("{cost} at {}", moment::show(episode.period_started_unix_seconds, CLOCK)),
    }
}

/// When a finding held, if that was for longer than its worst period.
pub(crate) fn recurrence(episode: &Episode) -> Option<String> {
    let (first, last) = (episode.first_unix_seconds, episode.last_unix_seconds);
    (last - first - episode.period_seconds >= GAP_SECONDS).then(|| {
        let [first, last] = [first, last].map(|time| moment::show(time, CLOCK));
        format!("It cost {} between {first} and {last}.", show_seconds(episode.cost_seconds))
    })
}

/// `Waited for device flush on /srv/wal`, in `columns`.
pub(crate) fn symptom(episode: &Episode, columns: usize) -> Option<String> {
    let lead = format!("Waited for {}", label(episode.reason?));
    let room = columns.saturating_sub(lead.width() + " on ".len());
    let on =
        |path: &String| format!(" on {}", short_path(&iocause_core::text::printable(path), room));
    Some(lead + &episode.finding.files.first().map(on).unwrap_or_default())
}

/// The end of a path. Where a long name would crowd its folder out, the name is cut, since the
/// folder often says more: `pg_wal/…00000000A3`.
pub(crate) fn short_path(path: &str, columns: usize) -> String {
    const MIN_NAME_COLUMNS: usize = 10;
    let mut parts = path.rsplit('/');
    match (parts.next(), parts.next()) {
        (Some(name), Some(folder))
            if name.width() >= columns && folder.width() + MIN_NAME_COLUMNS < columns =>
        {
            format!("{folder}/{}", cut_start(name, columns - folder.width() - 1))
        }
        _ => cut_start(path, columns),
    }
}

/// Bytes a second in at most six columns, as `48.0M`. `-` was not measured, and `~` marks an estimate.
pub(crate) fn rate(bytes: Option<u64>, is_estimate: bool, seconds: f64) -> String {
    let Some(bytes) = bytes else { return "-".to_owned() };
    let (mut amount, mut units) = (bytes as f64 / seconds, &["", "K", "M", "G", "T"][..]);
    while amount >= 999.5 && units.len() > 1 {
        (amount, units) = (amount / 1024.0, &units[1..]);
    }
    let mark = if is_estimate && bytes > 0 { "~" } else { "" };
    match units[0] {
        "" => format!("{mark}{:.0}", amount.ceil()),
        unit => format!("{mark}{}{unit}", three_digits(amount)),
    }
}

/// Under [`DEVICE_HEADING`].
pub(crate) fn device_cells(device: &DeviceRow, seconds: f64) -> [String; 9] {
    let counts = device.counts;
    let requests = [counts.device_read_requests, counts.device_write_requests];
    // The counters give time in whole milliseconds, so a few quick requests have none.
    let mean = |latency: Option<DeviceLatency>| match latency.filter(|it| it.mean_ns > 0.0) {
        Some(latency) => show_seconds(latency.mean_ns / 1e9),
        None => "-".to_owned(),
    };
    [
        device.name.clone(),
        show_share(device.busy_share),
        format!("{:.1}", device.mean_in_flight),
        show_count(
            (requests.iter().flatten().map(|it| *it as f64).sum::<f64>() / seconds).ceil() as u64
        ),
        rate(Some(counts.device_read_bytes), false, seconds),
        rate(Some(counts.device_write_bytes), false, seconds),
        mean(device.read_latency),
        mean(device.write_latency),
        mean(device.flush_latency),
    ]
}

/// One row of the main table.
pub(crate) struct Cells {
    pub pid: String,
    pub name: String,
    /// 100% is one thread asleep all the time.
    pub waiting: String,
    pub reason: String,
    /// The leading file of a row of processes, or the leading process of a row of files.
    pub leader: String,
    pub read: String,
    pub written: String,
}

impl Cells {
    pub fn of(row: &Row, grouping: Grouping, seconds: f64) -> Self {
        let leader = row.leader().map(|(process, path)| match grouping.is_of_processes() {
            true => path.unwrap_or_default().to_owned(),
            false => process.process.clone(),
        });
        Self {
            pid: row.key.pid.map_or(String::new(), |pid| pid.to_string()),
            name: row.key.name.clone(),
            waiting: show_share(row.waited_seconds / seconds),
            reason: row.reason().map(label).unwrap_or_default(),
            leader: leader.unwrap_or_default(),
            read: rate(row.traffic.device_read_bytes, row.traffic.is_estimate, seconds),
            written: rate(row.traffic.device_write_bytes, row.traffic.is_estimate, seconds),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_leaves_room_for_its_folder() {
        let path = "/srv/data/pg_wal/0000000100000000000000A3";
        assert_eq!(short_path(path, 20), "pg_wal/…0000000000A3");
        assert_eq!(short_path(path, 33), "…/pg_wal/0000000100000000000000A3");
        assert_eq!(short_path(path, 4), "…0A3");
    }

    #[test]
    fn a_rate_fits_six_columns_and_tells_none_from_unknown() {
        let rates =
            [None, Some(0), Some(1), Some(1999), Some(200 << 20)].map(|it| rate(it, true, 2.0));
        assert_eq!(rates, ["-", "0", "~1", "~0.98K", "~100M"]);
    }
}
