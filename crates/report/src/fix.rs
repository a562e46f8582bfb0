//! What `iocause fix` did to each file, and what it skipped.

use crate::table::{heading, paragraph};
use iocause_core::text::{from_os, printable};
use iocause_core::units::{show_bytes, show_count, show_plural, show_seconds};
use iocause_fix::result::{Action, ActionKind, FixResult, LostWrite};
use std::path::Path;

/// The JSON holds them all.
const MOST_LINES_OF_A_KIND: usize = 12;

pub(crate) const SCOPE: &str = "fix reads ahead of small overwrites, and of backward and strided \
    scans, in files that are not cached. Other causes need a change in the program. To see where \
    the time goes:";

/// Paths are shown from `here`.
pub fn text(result: &FixResult, here: &Path) -> String {
    let here = format!("{}/", from_os(here));
    let short = |path: &str| printable(path.strip_prefix(&here).unwrap_or(path));
    let mut text = heading(&headline(result));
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
    text.extend(result.remarks.iter().map(|remark| paragraph("  ", remark)));
    if result.actions.is_empty() {
        text += &paragraph("  ", SCOPE);
        text += &format!("    iocause explain {}\n", printable(&result.arguments));
    }
    text
}

pub(crate) fn headline(result: &FixResult) -> String {
    let mut paths: Vec<&str> = result.actions.iter().map(|action| &*action.path).collect();
    paths.sort_unstable();
    paths.dedup();
    let time = show_seconds(result.seconds);
    match paths.len() as u64 {
        _ if !result.lost_writes.is_empty() => format!("iocause fix: a write failed, in {time}"),
        _ if result.is_data_in_doubt() => {
            format!("iocause fix: another writer's bytes may have been replaced, in {time}")
        }
        0 => format!("iocause fix: changed nothing, in {time}"),
        files => format!("iocause fix: acted on {}, in {time}", show_plural(files, "file")),
    }
}

pub(crate) fn detail(action: &Action) -> String {
    match (action.action, action.writes_taken, action.writes_made) {
        (ActionKind::Coalesce, Some(taken), Some(made)) => {
            format!(" ({} became {})", show_plural(taken, "write"), show_count(made))
        }
        _ => String::new(),
    }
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
