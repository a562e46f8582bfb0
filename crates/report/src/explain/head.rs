//! The top of a report: what is wrong, who was watched, and how the time split.

use super::{DIM, Names, Tone, View, files, finding, waits};
use crate::table::{cut_end, cut_start};
use iocause_core::evidence::Tracer;
use iocause_core::text::printable;
use iocause_core::units::{show_plural, show_seconds, show_share};
use iocause_core::wait::WaitReason;
use iocause_diagnose::diagnosis::{Diagnosis, Stall, Verdict};
use iocause_diagnose::explanation::Explanation;
use iocause_diagnose::finding::Basis;
use iocause_diagnose::profile::TimeUse;
use unicode_width::UnicodeWidthStr;

const SHOWN_SHARE: f64 = 0.01;
/// With this much of the time in file I/O, a report that has no finding says where it went.
const UNCLAIMED_SHARE: f64 = 0.2;
const NAME_COLUMNS: usize = 48;
const MIN_SUBJECT_COLUMNS: usize = 20;

pub(super) fn text(explanation: &Explanation, view: &View) -> String {
    let diagnosis = &explanation.diagnosis;
    let ((tone, headline), verdict) = (headline(diagnosis, &view.names), diagnosis.verdict.name());
    let style = tone.style();
    let mut text = format!(
        "{style}{verdict}{style:#}{}",
        &view.paragraph(&format!("{verdict}: "), &headline)[verdict.len()..]
    );
    let circumstances = format!("({})", circumstances(explanation));
    let room = view.screen.columns.saturating_sub(circumstances.width() + 4);
    let room = view.either(room.max(MIN_SUBJECT_COLUMNS), usize::MAX);
    let subject = cut_end(&printable(&explanation.subject), room);
    text += &format!("  {subject}  {DIM}{circumstances}{DIM:#}\n");
    let shares: Vec<String> = (diagnosis.time.iter().filter(|time| time.share >= SHOWN_SHARE))
        .map(|time| format!("{} {}", time.spent_on.words(), show_share(time.share)))
        .collect();
    if !shares.is_empty() {
        text += &view.paragraph("  Time: ", &shares.join(", "));
    }
    text.extend(
        unclaimed(diagnosis, &view.names).map(|words| view.paragraph("  Most I/O: ", &words)),
    );
    if !diagnosis.missing.is_empty() {
        text += &view.paragraph("  Missing: ", &format!("{}.", diagnosis.missing.join("; ")));
    }
    text
}

/// The verdict, in plain words.
pub(crate) fn headline(diagnosis: &Diagnosis, names: &Names) -> (Tone, String) {
    if let [costliest, others @ ..] = &finding::groups(&diagnosis.findings)[..] {
        let mut words = costliest.first.cause.definition().summary.to_owned();
        if let [second, rest @ ..] = others {
            words += &format!("; also, {}", second.first.cause.definition().summary);
            if !rest.is_empty() {
                words += &format!(" (and {})", show_plural(rest.len() as u64, "more cause"));
            }
        }
        return match costliest.first.basis {
            Basis::Measured => (Tone::Problem, words),
            Basis::Predicted => (Tone::Doubt, words + " (predicted from the calls, not measured)"),
        };
    }
    let lock = file_lock(diagnosis, names).filter(|_| diagnosis.verdict == Verdict::NotFileIo);
    match (waits::felt_stalls(diagnosis).next(), lock) {
        (Some(stall), _) if stall.reason != WaitReason::FileLock => {
            return (Tone::Doubt, stalled(stall, diagnosis, names));
        }
        (_, Some(lock)) => return (Tone::Doubt, lock),
        (Some(stall), None) => return (Tone::Doubt, stalled(stall, diagnosis, names)),
        (None, None) => {}
    }
    let share = file_io_share(diagnosis);
    let took = format!("file I/O took {} of the time", show_share(share));
    match diagnosis.verdict {
        Verdict::NotFileIo => (Tone::Fine, where_else(diagnosis)),
        Verdict::Healthy => (Tone::Fine, format!("{took}, and no cause was found in it")),
        _ if share >= UNCLAIMED_SHARE => {
            (Tone::Doubt, format!("{took}, and evidence is missing to say why"))
        }
        _ => (Tone::Doubt, "nothing was found, but evidence is missing".to_owned()),
    }
}

fn file_io_share(diagnosis: &Diagnosis) -> f64 {
    diagnosis.time.iter().filter(|time| is_file_io(time.spent_on)).map(|time| time.share).sum()
}

fn is_file_io(spent_on: TimeUse) -> bool {
    matches!(spent_on, TimeUse::FileIo | TimeUse::Loading)
}

/// ` on data/wal`, or nothing for a wait that has no file.
fn on(path: Option<&str>, names: &Names) -> String {
    path.map_or(String::new(), |path| format!(" on {}", cut_start(names.of(path), NAME_COLUMNS)))
}

fn stalled(stall: &Stall, diagnosis: &Diagnosis, names: &Names) -> String {
    let row = diagnosis.account.waits.iter().find(|row| waits::is_of(stall, row));
    format!(
        "it stalled for {} at {}, waiting for {}{}{}",
        show_seconds(stall.seconds),
        waits::started(stall, waits::CLOCK),
        stall.reason.awaited(),
        on(stall.path.as_deref(), names),
        row.and_then(waits::holders).map_or(String::new(), |who| format!(", held by {who}")),
    )
}

/// If the largest use of the time is mostly the wait for one file's lock.
fn file_lock(diagnosis: &Diagnosis, names: &Names) -> Option<String> {
    let time = diagnosis.time.iter().find(|time| !is_file_io(time.spent_on))?;
    let row = diagnosis.account.waits.iter().find(|row| row.reason == WaitReason::FileLock)?;
    (time.spent_on == TimeUse::Lock && row.seconds >= time.seconds / 2.0).then(|| {
        format!(
            "it waited {} for a lock{}{}",
            show_seconds(row.seconds),
            on(row.path.as_deref(), names),
            waits::holders(row).map_or(String::new(), |who| format!(", held by {who}")),
        )
    })
}

/// Where the time in file I/O went, if it is much and no cause claims it.
pub(crate) fn unclaimed(diagnosis: &Diagnosis, names: &Names) -> Option<String> {
    if !diagnosis.findings.is_empty() || file_io_share(diagnosis) < UNCLAIMED_SHARE {
        return None;
    }
    let (name, usage) = files::costliest(diagnosis, names)?;
    let mut reasons = waits::by_reason(&diagnosis.account)
        .into_iter()
        .filter(|(it, _)| *it != WaitReason::FileLock);
    let asleep = match (reasons.next(), diagnosis.account.blocked_seconds, usage.seconds) {
        (Some((reason, seconds)), _, Some(all)) if seconds >= all / 4.0 => {
            format!(" It waited longest for {}.", reason.awaited())
        }
        (_, Some(blocked), Some(all)) if blocked < all / 4.0 => {
            " Little of that time was spent asleep.".to_owned()
        }
        _ => String::new(),
    };
    Some(format!("{}: {}.{asleep}", cut_start(&name, NAME_COLUMNS), usage.words()))
}

/// How long it took, how it was watched, and how it ended.
pub(crate) fn circumstances(explanation: &Explanation) -> String {
    let diagnosis = &explanation.diagnosis;
    let mut facts: Vec<String> = diagnosis.seconds.map(show_seconds).into_iter().collect();
    let processes = diagnosis.process_count.filter(|count| *count > 1);
    facts.extend(processes.map(|count| iocause_core::units::show_plural(count, "process")));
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

fn where_else(diagnosis: &Diagnosis) -> String {
    let Some(time) = diagnosis.time.iter().find(|time| !is_file_io(time.spent_on)) else {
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
