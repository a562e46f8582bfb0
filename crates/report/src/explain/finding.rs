//! Findings, with those that share a mechanism as one.

use super::{Names, SHOWN_FRAMES, Tone, View};
use crate::table::{HEADING, cut_start};
use iocause_core::text::printable;
use iocause_core::units::{show_seconds, show_share};
use iocause_diagnose::Scope;
use iocause_diagnose::finding::{Advice, Basis, Finding};
use unicode_width::UnicodeWidthStr;

const FIX: &str = "  Fix   ";
const INDENT: &str = "        ";
const SHOWN_SHARE: f64 = 0.01;

/// A finding, and those that are true of the same time.
pub(crate) struct Group<'a> {
    pub first: &'a Finding,
    pub folded: Vec<&'a Finding>,
}

impl<'a> Group<'a> {
    fn members(&self) -> impl Iterator<Item = &'a Finding> {
        [self.first].into_iter().chain(self.folded.iter().copied())
    }

    /// What the folded finding at `place` advises, and none before it does.
    pub fn new_advice(&self, place: usize) -> Vec<&'a Advice> {
        let is_given = |advice: &Advice| {
            self.members().take(place + 1).any(|earlier| earlier.advice.contains(advice))
        };
        self.folded[place].advice.iter().filter(|advice| !is_given(advice)).collect()
    }
}

/// In the order of the findings that lead them.
pub(crate) fn groups(findings: &[Finding]) -> Vec<Group<'_>> {
    // A damaged result can repeat a cause without end, or have findings that overlap in a ring.
    let findings = &findings[..findings.len().min(iocause_diagnose::Cause::ALL.len())];
    let holder = |place: &usize| {
        findings.iter().position(|other| Some(other.cause) == findings[*place].overlaps)
    };
    let leader = |place: usize| {
        let chain = std::iter::successors(Some(place), holder).take(findings.len());
        chain.last().filter(|last| holder(last).is_none()).unwrap_or(place)
    };
    let places = || 0..findings.len();
    let group = |first: usize| {
        let folded = places().filter(|place| *place != first && leader(*place) == first);
        Group { first: &findings[first], folded: folded.map(|place| &findings[place]).collect() }
    };
    places().filter(|place| leader(*place) == *place).map(group).collect()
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

/// What a folded finding costs.
pub(crate) fn further_cost(finding: &Finding) -> String {
    match finding.time_share.filter(|share| *share >= SHOWN_SHARE) {
        Some(share) => format!("in the same time, and {} more", show_share(share)),
        None => "in the same time".to_owned(),
    }
}

/// The device or the files at issue.
pub(crate) fn subject(finding: &Finding, names: &Names) -> String {
    match (&finding.device, finding.files.as_slice()) {
        (Some(device), _) => device.clone(),
        (_, []) => String::new(),
        (_, [only]) => names.of(only).to_owned(),
        (_, [first, second]) => format!("{} and {}", names.of(first), names.of(second)),
        (_, [first, ..]) if finding.cause.definition().scope != Scope::Tree => {
            format!("{} and others", names.of(first))
        }
        (_, all) => names.of_many(&all.iter().map(String::as_str).collect::<Vec<_>>()),
    }
}

/// Whether `--prove` has something to test that it has not yet.
pub(crate) fn can_be_proved(findings: &[Finding]) -> bool {
    findings.iter().any(|found| found.cause.definition().proof.is_some())
        && findings.iter().all(|found| found.proof.is_none())
}

pub(super) fn text(groups: &[Group], place: usize, seconds: Option<f64>, view: &View) -> String {
    let (group, style) = (&groups[place], Tone::Problem.style());
    let Finding { cause, advice, .. } = group.first;
    let cost = cost(group.first, seconds);
    let room = view.screen.columns.saturating_sub(cause.name().len() + cost.width() + 6);
    let subject = printable(&subject(group.first, &view.names));
    let subject = cut_start(&subject, view.either(room, usize::MAX));
    let mut text = format!("{style}{cause}{style:#}   {HEADING}{cost}{HEADING:#}   {subject}\n");
    text += &evidence(group.first, view);
    match groups[..place].iter().find(|it| it.first.advice == *advice && !advice.is_empty()) {
        Some(same) => text += &format!("{FIX}As for {}\n", same.first.cause),
        None => text += &cures(advice, view),
    }
    text += &proof(group.first, view);
    for (place, folded) in group.folded.iter().enumerate() {
        text +=
            &format!("  {HEADING}Also {}{HEADING:#}, {}:\n", folded.cause, further_cost(folded));
        text += &evidence(folded, view);
        text += &cures(group.new_advice(place), view);
        text += &proof(folded, view);
    }
    text
}

pub(super) fn evidence(finding: &Finding, view: &View) -> String {
    let mut text = match finding.evidence.is_empty() {
        true => String::new(),
        false => view.paragraph("  ", &finding.evidence.join(" ")),
    };
    if view.screen.is_verbose {
        text += &view.stack("    kernel  ", &finding.kernel_stack, SHOWN_FRAMES);
        text += &view.stack("    program ", &finding.call_site, SHOWN_FRAMES);
    }
    text
}

fn proof(finding: &Finding, view: &View) -> String {
    finding.proof.iter().map(|proof| crate::proof::text(proof, view.screen.columns)).collect()
}

pub(super) fn cures<'a>(advice: impl IntoIterator<Item = &'a Advice>, view: &View) -> String {
    let leads = [FIX].into_iter().chain(std::iter::repeat(INDENT));
    leads.zip(advice).map(|(lead, advice)| cure(lead, advice, view)).collect()
}

fn cure(lead: &str, Advice { text, command, durability }: &Advice, view: &View) -> String {
    let split = command.as_ref().and_then(|command| Some((text.strip_suffix(command)?, command)));
    let Some((words, command)) = split else {
        return view.paragraph(lead, &format!("{text} (durability: {durability})"));
    };
    let words = format!("{} (durability: {durability}):", words.trim_end_matches([':', ' ']));
    let (words, command) = (view.paragraph(lead, &words), printable(command));
    // A command stays on one line, so that it can be pasted.
    match words.lines().last().map_or(0, str::width) + 1 + command.width() <= view.screen.columns {
        true => format!("{} {command}\n", words.trim_end()),
        false => format!("{words}{INDENT}  {command}\n"),
    }
}
