//! The page of `compare`.

use super::chart::intervals::{self, Row};
use super::page::{Page, provenance_notices};
use super::words::{left_out, list, name, warnings};
use crate::estimate;
use crate::explain::Tone;
use iocause_core::environment::{Difference, Environment};
use iocause_core::units::show_plural;
use iocause_experiment::comparison::{Comparison, Pair, Side};
use iocause_experiment::run_result::{Basis, Provenance};
use maud::{Markup, html};

const MAX_DIFFERENCES: usize = 64;
const MAX_RESULTS: usize = 16;

pub fn page(comparison: &Comparison, environment: &Environment) -> String {
    let pairs = &comparison.pairs;
    let count = |is: fn(&Pair) -> bool| pairs.iter().filter(|pair| is(pair)).count();
    let slower = count(|pair| pair.ratio.is_above(1.0));
    let faster = count(|pair| pair.ratio.is_below(1.0));
    let (verdict, tone) = match (slower, faster) {
        (0, 0) if count(|pair| pair.ratio.low.is_none()) > 0 => ("inconclusive", Some(Tone::Doubt)),
        (0, 0) => ("no difference shown", None),
        (_, 0) => ("slower", Some(Tone::Problem)),
        (0, _) => ("faster", Some(Tone::Fine)),
        _ => ("mixed", Some(Tone::Doubt)),
    };
    let headline = match &pairs[..] {
        [only] => estimate::change(only.ratio),
        _ if slower + faster == 0 => {
            format!("none of the {} pairs differs measurably", pairs.len())
        }
        _ => format!(
            "of {}, {slower} measurably slower and {faster} faster",
            show_plural(pairs.len() as u64, "pair")
        ),
    };
    let sides = pairs.iter().flat_map(|pair| [&pair.baseline, &pair.other]);
    let provenances = sides.map(|side| side.provenance).collect();
    let first = comparison.results.first().map_or("", String::as_str);
    let later = comparison.results.get(1..).unwrap_or_default().join(", ");
    let differences = [
        ("The workloads differ", &comparison.workload_differences),
        ("The environments differ", &comparison.environment_differences),
    ];
    Page {
        kind: "compare",
        verdict,
        tone,
        headline: &headline,
        subject: &format!("{later} against {first}"),
        lead: html! {
            (provenance_notices(&provenances))
            (warnings(crate::compare::warning(comparison)))
        },
        body: html! {
            (ratios(comparison))
            (times(comparison))
            @if !comparison.unmatched.is_empty() {
                section { h2 { "Cells with no match" } (list(&comparison.unmatched)) }
            }
            @for (title, differences) in differences { @if !differences.is_empty() {
                section { h2 { (title) } (table(differences, &comparison.results)) }
            } }
            @if comparison.environment_differences.is_empty() {
                p.caption { "The environments are the same in all that was recorded." }
            }
        },
        environment_note: Some(
            "This is where the results were compared, not where they were made.",
        ),
    }
    .render(environment)
}

fn label(comparison: &Comparison, pair: &Pair, result: usize) -> String {
    let file = comparison.results.get(result).map_or("", |name| name);
    if pair.cell.is_empty() { file.to_owned() } else { format!("{} · {file}", pair.cell) }
}

fn ratios(comparison: &Comparison) -> Markup {
    let name = |pair: &Pair| match comparison.results.len() == 2 && !pair.cell.is_empty() {
        true => pair.cell.clone(),
        false => label(comparison, pair, pair.result),
    };
    let rows = comparison.pairs.iter().map(|pair| Row {
        label: name(pair) + if pair.basis == Basis::Time { "" } else { ", for each byte" },
        tag: pair.other.provenance.or(pair.baseline.provenance).map(Provenance::name),
        estimate: Some(pair.ratio),
        ..Row::default()
    });
    html! { section #ratios {
        h2 { "Against the first result" }
        (intervals::ratios(&rows.collect::<Vec<_>>()))
        p.caption { (intervals::RATIO_CAPTION) }
    } }
}

fn times(comparison: &Comparison) -> Markup {
    let mut pairs: Vec<&Pair> =
        comparison.pairs.iter().filter(|pair| pair.basis == Basis::Time).collect();
    pairs.sort_by_key(|pair| &pair.cell);
    let mut sides: Vec<(String, &Side)> = Vec::new();
    for group in pairs.chunk_by(|a, b| a.cell == b.cell) {
        sides.push((label(comparison, group[0], 0), &group[0].baseline));
        sides.extend(group.iter().map(|pair| (label(comparison, pair, pair.result), &pair.other)));
    }
    let rows = sides.iter().map(|(label, side)| Row {
        label: label.clone(),
        tag: side.provenance.map(Provenance::name),
        estimate: Some(side.seconds),
        ..Row::default()
    });
    html! { @if !sides.is_empty() { section #times {
        h2 { "Times" }
        (intervals::times(&rows.collect::<Vec<_>>()))
        p.caption { (intervals::TIME_CAPTION) }
    } } }
}

fn table(differences: &[Difference], results: &[String]) -> Markup {
    html! {
        div.scrolls { table {
            tr {
                th {}
                @for result in results.iter().take(MAX_RESULTS) { th.words { (name(result)) } }
            }
            @for difference in differences.iter().take(MAX_DIFFERENCES) { tr {
                th { (name(&difference.field)) }
                @for value in difference.values.iter().take(MAX_RESULTS) {
                    td.words { (name(value.as_deref().unwrap_or("–"))) }
                }
            } }
        } }
        (left_out(differences.len(), MAX_DIFFERENCES))
        (left_out(results.len(), MAX_RESULTS))
    }
}
