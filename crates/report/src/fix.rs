//! What `iocause fix` did to each file, and what it skipped.

use crate::estimate::change;
use crate::table::{heading, paragraph};
use iocause_core::stats::median;
use iocause_core::text::{from_os, printable};
use iocause_core::units::{show_bytes, show_count, show_plural, show_seconds, show_share};
use iocause_fix::result::{Action, ActionKind, FailedFlush, FixResult, ListUse, LostWrite};
use std::path::Path;

/// The JSON holds them all.
const MOST_LINES_OF_A_KIND: usize = 12;

pub(crate) const SCOPE: &str = "By default, fix reads ahead of small overwrites, backward and \
    strided scans and tree walks, where the files are not cached. For other cold reads there is \
    --learn, and for flushes --defer-flushes. To see where the time goes:";

/// Paths are shown from `here`.
pub fn text(result: &FixResult, here: &Path) -> String {
    let here = format!("{}/", from_os(here));
    let short = |path: &str| printable(path.strip_prefix(&here).unwrap_or(path));
    let mut text = heading(&headline(result));
    text.extend(gain(result).iter().map(|sentence| paragraph("  ", sentence)));
    text += &some_of(&result.actions, |action| {
        let (name, bytes) = (action.action.name(), show_bytes(action.bytes));
        format!("  {name:<12} {bytes:>9}  {}{}\n", short(&action.path), detail(action))
    });
    text += &some_of(&result.skipped, |skipped| {
        format!("  skipped  {}\n{}", short(&skipped.path), paragraph("    ", &skipped.reason))
    });
    text += &some_of(&result.lost_writes, |lost| {
        format!("  LOST  {}\n{}", short(&lost.path), paragraph("    ", &loss(lost)))
    });
    text += &some_of(&result.failed_flushes, |failed| {
        format!("  NOT DURABLE  {}\n{}", short(&failed.path), paragraph("    ", &failure(failed)))
    });
    text.extend(
        result.list.iter().map(|list| paragraph("  ", &list_use(list, &short(&list.path)))),
    );
    text.extend(result.remarks.iter().map(|remark| paragraph("  ", remark)));
    if has_nothing_to_show(result) {
        text += &paragraph("  ", SCOPE);
        text += &format!("    iocause explain {}\n", printable(&result.arguments));
    }
    text
}

/// A list that was just saved is something, though nothing has been fetched by it yet.
pub(crate) fn has_nothing_to_show(result: &FixResult) -> bool {
    let has_learned = result.list.as_ref().is_some_and(|list| list.saved_entries > Some(0));
    result.actions.is_empty() && !has_learned && result.failed_flushes.is_empty()
}

pub(crate) fn headline(result: &FixResult) -> String {
    let mut paths: Vec<&str> = result.actions.iter().map(|action| &*action.path).collect();
    paths.sort_unstable();
    paths.dedup();
    let time = show_seconds(result.seconds);
    match paths.len() as u64 {
        _ if !result.lost_writes.is_empty() => format!("iocause fix: a write failed, in {time}"),
        _ if !result.failed_flushes.is_empty() => {
            format!("iocause fix: the final flush failed, in {time}")
        }
        _ if result.is_data_in_doubt() => {
            format!("iocause fix: another writer's bytes may have been replaced, in {time}")
        }
        _ if result.measurement.is_some() => match result.speedup {
            Some(speedup) => format!("iocause fix: {} with the fix", change(speedup.inverse())),
            None => "iocause fix: nothing was measured".to_owned(),
        },
        0 if !has_nothing_to_show(result) => format!("iocause fix: learned a list, in {time}"),
        0 => format!("iocause fix: changed nothing, in {time}"),
        _ if result.actions.iter().all(|action| action.flushes.is_some()) => {
            format!("iocause fix: deferred flushes and made them durable, in {time}")
        }
        files => format!("iocause fix: acted on {}, in {time}", show_plural(files, "file")),
    }
}

pub(crate) fn detail(action: &Action) -> String {
    match (action.action, action.writes_taken, action.writes_made) {
        (ActionKind::Coalesce, Some(taken), Some(made)) => {
            format!(" ({} became {})", show_plural(taken, "write"), show_count(made))
        }
        _ => action
            .flushes
            .map_or(String::new(), |count| format!(" ({})", show_plural(count, "flush"))),
    }
}

/// What `--measure` found, in sentences.
pub(crate) fn gain(result: &FixResult) -> Vec<String> {
    let Some(times) = &result.measurement else { return Vec::new() };
    let mut sentences = Vec::new();
    if let Some((plain, fixed)) = median(&times.plain_seconds).zip(median(&times.fixed_seconds)) {
        let saved = |speedup: f64| show_share(1.0 - speedup.recip());
        let sure = result.speedup.filter(|it| it.is_above(1.0));
        let saving = sure.and_then(|it| {
            Some(format!(
                " That saves {} of the time ({} to {}).",
                saved(it.mean),
                saved(it.low?),
                saved(it.high?)
            ))
        });
        sentences.push(format!(
            "In {}, the median was {} without the fix and {} with it.{} Intervals are 95%.",
            show_plural(times.plain_seconds.len() as u64, "pair"),
            show_seconds(plain),
            show_seconds(fixed),
            saving.unwrap_or_default()
        ));
    }
    sentences.extend(
        times.stopped_by.iter().map(|why| format!("The measurement stopped early, because {why}.")),
    );
    if !result.actions.is_empty() {
        sentences.push("This is what the last run with the fix did:".to_owned());
    }
    sentences
}

pub(crate) fn list_use(list: &ListUse, name: &str) -> String {
    let (all, reached) = (show_count(list.entries), show_count(list.reached_entries));
    let used = match list.reached_entries {
        _ if list.entries == 0 => String::new(),
        _ if list.went_another_way => {
            format!(
                "The program went another way, so fetching stopped after {reached} of {all} entries. "
            )
        }
        0 => format!("None of the list's {all} entries was fetched. "),
        _ => format!("The list was followed for {reached} of its {all} entries. "),
    };
    let saved = match list.saved_entries {
        Some(0) => format!(
            "The program was not seen to wait for a read, so {name} is empty. A cold run will fill it."
        ),
        Some(count) => format!(
            "{name} now lists {} for the next run to fetch ahead.",
            show_plural(count, "thing")
        ),
        None => format!("{name} stays as it was."),
    };
    used + &saved
}

pub(crate) fn failure(failed: &FailedFlush) -> String {
    format!("files under it may be lost or corrupt, and should be made again: {}", failed.error)
}

pub(crate) fn loss(lost: &LostWrite) -> String {
    format!(
        "up to {} that the program was told were written did not reach the file: {}",
        show_bytes(lost.bytes),
        lost.error
    )
}

fn some_of<T>(items: &[T], line: impl Fn(&T) -> String) -> String {
    let mut text: String = items.iter().take(MOST_LINES_OF_A_KIND).map(line).collect();
    if let Some(more @ 1..) = items.len().checked_sub(MOST_LINES_OF_A_KIND) {
        text += &format!("  and {} more, which --json lists\n", show_count(more as u64));
    }
    text
}
