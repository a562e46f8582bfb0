//! The end of a report: notes, how far the evidence goes, and what to run next.

use super::{View, finding};
use crate::table::HEADING;
use iocause_core::evidence::Tracer;
use iocause_core::text::printable;
use iocause_core::units::show_plural;
use iocause_diagnose::diagnosis::Diagnosis;
use iocause_diagnose::explanation::Explanation;
use std::collections::BTreeMap;

/// Of the causes that were not checked.
const NAMED_CAUSES: usize = 3;

pub(super) fn text(explanation: &Explanation, view: &View) -> String {
    let diagnosis = &explanation.diagnosis;
    let notes = diagnosis.notes.iter().map(|note| match view.screen.is_verbose {
        true => format!("{}. {}", note.note.name(), note.text),
        false => note.text.clone(),
    });
    let notes = notes.chain(explanation.remarks.iter().cloned());
    let mut text: String = notes.map(|note| view.paragraph("Note: ", &note)).collect();
    if diagnosis.lost_events > 0 {
        let lost = show_plural(diagnosis.lost_events, "event");
        let words = format!("{lost} came too fast to keep, so the counts are too low.");
        text += &view.paragraph("Lost: ", &words);
    }
    text.extend(not_checked(diagnosis, view).map(|words| view.paragraph("Not checked: ", &words)));
    text += &not_visible(diagnosis, view);
    text.extend(root_would_add(diagnosis.tracer).map(|words| view.paragraph("", words)));
    text += &ruled_out(diagnosis, view);
    if finding::can_be_proved(&diagnosis.findings) {
        let arguments = printable(&explanation.arguments);
        text += &format!("{HEADING}Prove{HEADING:#}   iocause explain --prove {arguments}\n");
    }
    text
}

pub(crate) fn root_would_add(tracer: Tracer) -> Option<&'static str> {
    match tracer {
        Tracer::Ptrace => {
            Some("Run as root to see each wait's stack, the disk's requests, and who made them.")
        }
        Tracer::Waits => {
            Some("--tracer bpf also sees the system calls that do not wait, at a higher cost.")
        }
        Tracer::Proc => Some(
            "Run as root to see every system call and wait, the disk's requests, and who made them.",
        ),
        _ => None,
    }
}

fn not_checked(diagnosis: &Diagnosis, view: &View) -> Option<String> {
    let unchecked = &diagnosis.not_checked;
    if unchecked.len() > NAMED_CAUSES && !view.screen.is_verbose {
        let named: Vec<_> =
            unchecked[..NAMED_CAUSES - 1].iter().map(|it| it.cause.name()).collect();
        let more = show_plural((unchecked.len() - named.len()) as u64, "more cause");
        return Some(format!("{} and {more}; --verbose says why.", named.join(", ")));
    }
    let mut by_missing: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for it in unchecked {
        by_missing.entry(&it.missing).or_default().push(it.cause.name());
    }
    let groups: Vec<String> = (by_missing.iter())
        .map(|(missing, causes)| format!("{} (needs {missing})", causes.join(", ")))
        .collect();
    (!groups.is_empty()).then(|| format!("{}.", groups.join("; ")))
}

fn not_visible(diagnosis: &Diagnosis, view: &View) -> String {
    // What is missing for a verdict is at the top already.
    let is_new =
        |what: &&str| view.screen.is_verbose || !diagnosis.missing.iter().any(|it| it == what);
    let hidden: Vec<&str> =
        diagnosis.not_visible.iter().map(String::as_str).filter(is_new).collect();
    match hidden[..] {
        [] if diagnosis.tracer == Tracer::Bpf && view.screen.is_verbose => {
            view.aside("Not visible: ", "nothing.")
        }
        [] => String::new(),
        _ => view.paragraph("Not visible: ", &format!("{}.", hidden.join("; "))),
    }
}

fn ruled_out(diagnosis: &Diagnosis, view: &View) -> String {
    let count = diagnosis.ruled_out.len() as u64;
    if count == 0 {
        return String::new();
    }
    if !view.screen.is_verbose {
        let noun = if diagnosis.findings.is_empty() { "cause" } else { "other cause" };
        let (were, them) = if count == 1 { ("was", "it") } else { ("were", "them") };
        let causes = show_plural(count, noun);
        return view.aside("", &format!("{causes} {were} checked; --verbose lists {them}."));
    }
    let lines = (diagnosis.ruled_out.iter())
        .map(|out| view.paragraph(&format!("  {:25}", out.cause), &out.reason));
    format!("Ruled out:\n{}", lines.collect::<String>())
}
