//! The page of `run`.

use super::chart::intervals::{self, Row};
use super::page::{Page, provenance_notices};
use super::section::{figures, finding, grid, ranks, sweep};
use super::trial;
use super::words::{left_out, list, name, prose, tag, warnings};
use crate::explain::{Names, Tone};
use crate::{estimate, run as text};
use iocause_core::environment::Environment;
use iocause_core::units::{show_bytes, show_plural, show_seconds};
use iocause_experiment::method::Stop;
use iocause_experiment::requirement::Check;
use iocause_experiment::run_result::{Basis, Cell, Provenance, RunResult};
use maud::{Markup, html};
use std::collections::BTreeSet;

const MAX_DETAILED_CELLS: usize = 16;
const MAX_CHECKS: usize = 64;

pub fn page(result: &RunResult, environment: &Environment) -> String {
    let cells = &result.cells;
    let causes: BTreeSet<_> = cells.iter().flat_map(Cell::causes).collect();
    let provenances: BTreeSet<_> = cells.iter().map(Cell::provenance).collect();
    let (verdict, tone) = match (result.method.stop, Vec::from_iter(provenances.clone()).as_slice())
    {
        (Stop::Failed, _) => ("failed", Some(Tone::Problem)),
        (Stop::Interrupted | Stop::Unfinished, _) => ("unfinished", Some(Tone::Doubt)),
        _ if result.requirements.iter().any(|check| !check.met) => ("not met", Some(Tone::Problem)),
        (_, [None]) => ("measured", None),
        (_, [Some(provenance)]) => (provenance.name(), Some(Tone::Doubt)),
        _ => ("mixed", Some(Tone::Doubt)),
    };
    let places = Vec::from_iter(text::places(result, environment)).join("; ");
    let verdict_of = |check: &Check| {
        format!(
            "{} {}",
            if check.met { "Met:" } else { "Not met:" },
            crate::figures::check(check, result)
        )
    };
    let mut conclusions: Vec<String> =
        result.requirements.iter().take(MAX_CHECKS).map(verdict_of).collect();
    conclusions.extend(text::conclusions(result));
    conclusions.extend(crate::ranks::slow(result));
    conclusions.extend(causes.iter().filter(|_| cells.len() > 1).map(|cause| {
        let count = cells.iter().filter(|cell| cell.causes().contains(cause)).count();
        format!("The cause {cause} was found in {count} of the {} cells.", cells.len())
    }));
    Page {
        kind: "run",
        verdict,
        tone,
        headline: &headline(result),
        subject: &format!("{} {}", result.workload, text::shared_settings(result)),
        lead: html! {
            p.aside { "On " (prose(&places)) ". " (text::method(result)) }
            (provenance_notices(&provenances))
            (list(&conclusions))
            (warnings(result.warnings.iter().map(|warning| text::warning(warning, result))))
        },
        body: match &cells[..] {
            [only] => single(result, only),
            _ => html! {
                (sweep::latency_against_iops(result))
                (grid::heat_maps(result))
                (table(result))
                (ranks::section(result))
                (ratios(result))
                (times(result))
                (each_cell(result))
            },
        },
        environment_note: None,
    }
    .render(environment)
}

fn headline(result: &RunResult) -> String {
    let is_by_time = result.basis == Basis::Time;
    if let ([first, ..], Basis::TimePerByte) = (&result.cells[..], result.basis) {
        if first.has_several_phases() {
            return format!(
                "it ran {} for a set time",
                show_plural(first.trials[0].phases.len() as u64, "phase")
            );
        }
        if let Some(rates) = crate::figures::rates(first).filter(|_| result.cells.len() == 1) {
            return format!("it gave {rates}");
        }
    }
    let figure = |cell: &Cell| match is_by_time {
        true => cell.seconds.map(|seconds| seconds.mean),
        false => cell.rates()[1].map(|rate| rate.mean),
    };
    let figures = || result.cells.iter().filter_map(figure);
    let Some((least, most)) = figures().reduce(f64::min).zip(figures().reduce(f64::max)) else {
        return "no trial ran to its end".to_owned();
    };
    let rate = |bytes: f64| format!("{}/s", show_bytes(bytes as u64));
    let cells = show_plural(result.cells.len() as u64, "cell");
    match (&result.cells[..], is_by_time) {
        ([Cell { seconds: Some(seconds), .. }], true) => {
            format!("it took {}", estimate::seconds(*seconds))
        }
        ([_], _) => format!("it moved {}", rate(most)),
        (_, true) => format!("{cells} took from {} to {}", show_seconds(least), show_seconds(most)),
        (_, false) => format!("{cells} moved from {} to {}", rate(least), rate(most)),
    }
}

fn table(result: &RunResult) -> Markup {
    figures::section("IOPS, bandwidth and latency", &crate::figures::of_run(result), html! {})
}

fn single(result: &RunResult, cell: &Cell) -> Markup {
    let has_rounds = cell.trials.len() > 1;
    let title = if has_rounds { "The median trial" } else { "The trial" };
    html! {
        (findings(cell, result.basis))
        (table(result))
        (ranks::section(result))
        @if has_rounds { (times(result)) }
        @if let Some(middle) = text::median_trial(cell, result.basis) { (trial::section(title, middle)) }
    }
}

fn findings(cell: &Cell, basis: Basis) -> Markup {
    let seconds = text::median_trial(cell, basis).map(|trial| trial.seconds);
    finding::all(text::findings(cell), seconds, Names::beside)
}

fn label(result: &RunResult, cell: &Cell) -> String {
    Some(result.label(cell))
        .filter(|label| !label.is_empty())
        .unwrap_or_else(|| cell.target.clone())
}

/// A cell's time, with its trials.
pub fn time_row(label: String, cell: &Cell) -> Row<'static> {
    let samples = cell.costs(Basis::Time);
    Row {
        label,
        tag: cell.provenance().map(Provenance::name),
        estimate: cell.seconds,
        samples,
        is_baseline: false,
    }
}

fn times(result: &RunResult) -> Markup {
    let rows: Vec<Row> =
        result.cells.iter().map(|cell| time_row(label(result, cell), cell)).collect();
    html! { @if result.basis == Basis::Time { section #times {
        h2 { "Time, trial by trial" }
        (intervals::times(&rows))
        p.caption { (intervals::TIME_CAPTION) " Each thin stroke is one trial." }
    } } }
}

fn ratios(result: &RunResult) -> Markup {
    let row = |(index, cell): (usize, &Cell)| Row {
        label: label(result, cell),
        tag: cell.provenance().map(Provenance::name),
        estimate: cell.ratio,
        is_baseline: index == 0,
        ..Row::default()
    };
    let rows: Vec<Row> = result.cells.iter().enumerate().map(row).collect();
    html! { section #ratios {
        h2 { "Against the first cell" @if result.basis == Basis::TimePerByte { ", for each byte" } }
        (intervals::ratios(&rows))
        p.caption { (intervals::RATIO_CAPTION) }
    } }
}

fn each_cell(result: &RunResult) -> Markup {
    html! { section #cells {
        h2 { "The median trial of each cell" }
        @for cell in result.cells.iter().take(MAX_DETAILED_CELLS) {
            @if let Some(middle) = text::median_trial(cell, result.basis) { details {
                summary {
                    (name(&label(result, cell))) (tag(cell.provenance().map(Provenance::name))) " "
                    span.aside { (crate::trial::speed(middle)) }
                    @for cause in cell.causes() { " " span.cause.problem { (cause.name()) } }
                }
                (findings(cell, result.basis))
                (trial::details(middle))
            } }
        }
        (left_out(result.cells.len(), MAX_DETAILED_CELLS))
    } }
}
