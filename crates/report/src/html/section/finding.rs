//! A finding: its evidence, its cure and its proof.

use crate::estimate;
use crate::explain::finding::{Group, cost, further_cost, groups, subject};
use crate::explain::{Names, Tone};
use crate::html::chart::intervals::{self, Row};
use crate::html::page::tone_class;
use crate::html::words::{NOT_MEASURED, list, name, prose};
use iocause_core::Estimate;
use iocause_core::units::show_bytes;
use iocause_diagnose::finding::{Advice, Arm, Basis, Durability, Finding, Proof, ProofOutcome};
use maud::{Markup, html};

const MAX_ITEMS: usize = 8;
const MAX_FRAMES: usize = 4;

/// `seconds` is the time of which each finding has a share.
pub fn all(
    findings: &[Finding],
    seconds: Option<f64>,
    names: impl Fn(&Finding) -> Names,
) -> Markup {
    html! { @for group in groups(findings) { (one(&group, seconds, &names(group.first))) } }
}

fn one(group: &Group, seconds: Option<f64>, names: &Names) -> Markup {
    let finding = group.first;
    let is_predicted = finding.basis == Basis::Predicted;
    let tone = if is_predicted { Tone::Doubt } else { Tone::Problem };
    html! { article.finding.(tone_class(Some(tone))) {
        h3 {
            span.cause { (finding.cause.name()) } " "
            span.tag[is_predicted] { (cost(finding, seconds)) } " "
            code { (name(&subject(finding, names))) }
        }
        (details(finding, finding.advice.iter().collect()))
        @for (place, folded) in group.folded.iter().enumerate() { div.folded {
            h4 { "Also " span.cause { (folded.cause.name()) } ", " (further_cost(folded)) }
            (details(folded, group.new_advice(place)))
        } }
    } }
}

fn details(finding: &Finding, advice: Vec<&Advice>) -> Markup {
    let stacks = [("Kernel", &finding.kernel_stack), ("Program", &finding.call_site)];
    html! {
        p { @for sentence in finding.evidence.iter().take(MAX_ITEMS) { (prose(sentence)) " " } }
        dl {
            @for advice in advice.iter().take(MAX_ITEMS) {
                dt { "Fix" }
                dd {
                    (prose(&advice.text))
                    span.aside { " Durability: " (prose(&advice.durability.to_string())) "." }
                }
            }
            @for (title, frames) in stacks { @if !frames.is_empty() {
                dt { (title) }
                dd.stack { code { (prose(&frames[..frames.len().min(MAX_FRAMES)].join(" ← "))) } }
            } }
        }
        @if let Some(proof) = &finding.proof { (proven(proof)) }
    }
}

fn proven(proof: &Proof) -> Markup {
    let tone = match proof.outcome {
        ProofOutcome::Confirmed => Tone::Fine,
        ProofOutcome::Refuted => Tone::Problem,
        ProofOutcome::Inconclusive => Tone::Doubt,
    };
    let arms = &proof.arms[..proof.arms.len().min(MAX_ITEMS)];
    let is_whole = arms.iter().any(|arm| arm.io_speedup != Some(arm.speedup));
    let gains = |title: &str, speedup: fn(&Arm) -> Option<Estimate>| {
        let row = |(index, arm): (usize, &Arm)| Row {
            label: arm.name.clone(),
            estimate: speedup(arm).map(|speedup| speedup.inverse()),
            is_baseline: index == 0,
            ..Row::default()
        };
        let rows: Vec<Row> = arms.iter().enumerate().map(row).collect();
        html! { h4 { (title) } (intervals::ratios(&rows)) }
    };
    html! { div.proof.(tone_class(Some(tone))) {
        p {
            strong { "Proof " } span.verdict { (proof.outcome) } " "
            (prose(proof.remarks.first().map_or("", String::as_str)))
        }
        @if !arms.is_empty() {
            @if arms.iter().all(|arm| arm.io_speedup.is_some()) {
                (gains("The replayed calls, with one thing changed", |arm| arm.io_speedup))
            }
            @if is_whole {
                (gains("The whole program, its other time unchanged", |arm| Some(arm.speedup)))
            }
            p.caption { (intervals::RATIO_CAPTION) }
            (table(arms))
        }
        div.caption { (list(proof.remarks.get(1..).unwrap_or_default())) }
    } }
}

fn table(arms: &[Arm]) -> Markup {
    let bytes = |bytes: Option<u64>| bytes.map_or(NOT_MEASURED.to_owned(), show_bytes);
    html! { div.scrolls { table {
        tr {
            @for title in ["Replay", "Time saved", "I/O time", "Device read", "Device wrote"] { th { (title) } }
        }
        @for arm in arms { tr {
            th {
                (name(&arm.name))
                @if arm.durability != Durability::Unchanged {
                    span.aside { " Durability: " (prose(&arm.durability.to_string())) "." }
                }
            }
            td { (crate::proof::time_saved(arm)) }
            td { (arm.seconds.map_or(NOT_MEASURED.to_owned(), estimate::seconds)) }
            td { (bytes(arm.counts.device_read_bytes)) }
            td { (bytes(arm.counts.device_write_bytes)) }
        } }
    } } }
}
