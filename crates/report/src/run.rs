//! The text of `iocause run`.

use crate::table::{Table, heading, paragraph};
use crate::{estimate, figures, ranks};
use iocause_core::environment::{Environment, Storage};
use iocause_core::text::printable;
use iocause_core::units::{show_bytes, show_plural, show_share};
use iocause_diagnose::Finding;
use iocause_experiment::requirement::Check;
use iocause_experiment::run_result::{Basis, Cell, Cliff, Effect, Measure, RunResult, Warning};
use iocause_workload::trial::{DeviceSource, Trial};
use std::collections::BTreeSet;

/// A list of cells is cut short after this many.
const MAX_NAMED_CELLS: usize = 4;
/// With more columns, a matrix would not fit a terminal.
const MAX_MATRIX_COLUMNS: usize = 8;

pub fn text(result: &RunResult, environment: &Environment) -> String {
    let slow = ranks::slow(result).into_iter().map(|line| paragraph("Ranks    ", &line));
    let slow =
        slow.chain(ranks::caveat(result).map(|line| paragraph("Note     ", &line))).collect();
    let tables = [figures::of_run(result).text(), ranks::finishes(result).text(), slow];
    let table = Vec::from_iter(tables.into_iter().filter(|it: &String| !it.is_empty())).join("\n");
    let (lead, rest) = match &result.cells[..] {
        [only] => (headline(only, result.basis) + &table, single(only, result.basis)),
        _ => (matrices(result).unwrap_or_else(|| list(result)), table),
    };
    let verdict = |check: &Check| {
        paragraph(if check.met { "Met      " } else { "NOT MET  " }, &figures::check(check, result))
    };
    let warnings: String =
        result.warnings.iter().map(|each| paragraph("Warning  ", &warning(each, result))).collect();
    let method = method(result) + estimate::key(&(lead.clone() + &rest));
    let sections = [
        introduction(result, environment),
        lead,
        rest,
        summary(result),
        warnings,
        result.requirements.iter().map(verdict).collect(),
        paragraph("Method   ", &method)
            + &format!("Repeat   {}\n", printable(&environment.command)),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

/// The keys that have the same value in every cell.
pub(crate) fn shared_settings(result: &RunResult) -> String {
    let params = result.cells.iter().take(1).flat_map(|cell| &cell.params);
    let shared = params
        .filter(|(key, value)| result.cells.iter().all(|cell| cell.params.get(*key) == Some(value)))
        .map(|(key, value)| format!("{key}={value}"));
    shared.collect::<Vec<_>>().join(" ")
}

/// What the cells ran on.
pub(crate) fn places(result: &RunResult, environment: &Environment) -> BTreeSet<String> {
    let place = |cell: &Cell, storage: &Storage| match &storage.directory {
        _ if cell.target.to_lowercase().starts_with("lab") => format!("a lab: {storage}"),
        Some(directory)
            if storage.directory != environment.storage.directory
                || cell.target != "native"
                || !cell.other_storage.is_empty() =>
        {
            format!("{directory}: {storage}")
        }
        _ => storage.to_string(),
    };
    let of_cell = |cell: &Cell| match &cell.storage {
        None => vec![format!("{}: modelled, not measured", cell.target)],
        Some(first) => {
            [first].into_iter().chain(&cell.other_storage).map(|it| place(cell, it)).collect()
        }
    };
    result.cells.iter().flat_map(of_cell).collect()
}

fn introduction(result: &RunResult, environment: &Environment) -> String {
    let (mut text, settings) = (heading(&result.workload), shared_settings(result));
    if !settings.is_empty() {
        text += &paragraph("  with ", &settings);
    }
    for place in places(result, environment) {
        text += &paragraph("  on   ", &place);
    }
    text.extend(ranks::crowd(result).map(|crowd| paragraph("  from ", &crowd)));
    text
}

pub(crate) fn median_trial(cell: &Cell, basis: Basis) -> Option<&Trial> {
    let mut trials: Vec<&Trial> = cell.whole_trials().collect();
    trials.sort_by(|a, b| basis.cost(a).total_cmp(&basis.cost(b)));
    trials.get(trials.len() / 2).copied().or(cell.trials.first())
}

/// Only one trial of a cell is diagnosed.
pub(crate) fn findings(cell: &Cell) -> &[Finding] {
    cell.trials.iter().find_map(|trial| trial.findings.as_deref()).unwrap_or(&[])
}

/// The time, or the rate where the time is set.
fn headline(cell: &Cell, basis: Basis) -> String {
    let figure = match basis {
        Basis::Time => cell.seconds.map(estimate::seconds),
        Basis::TimePerByte => figures::rates(cell),
    };
    let figure = figure.filter(|_| cell.whole_trials().count() > 1);
    figure.map(|figure| heading(&format!("{figure} on average."))).unwrap_or_default()
}

fn single(cell: &Cell, basis: Basis) -> String {
    let Some(middle) = median_trial(cell, basis) else { return String::new() };
    let title =
        if cell.whole_trials().count() > 1 { heading("The median trial:") } else { String::new() };
    title
        + &crate::trial::details(middle)
        + &crate::explain::findings(findings(cell), middle.seconds)
}

/// A figure that a table or a matrix shows for each cell.
struct Column {
    title: &'static str,
    entry: fn(&Cell) -> Option<String>,
    /// Whether it is against the first cell, which then has no entry.
    is_relative: bool,
}

fn columns(result: &RunResult) -> [Column; 8] {
    let against = match result.basis {
        Basis::Time => "against the first",
        Basis::TimePerByte => "for each byte, against the first",
    };
    let column =
        |title, entry: fn(&Cell) -> Option<String>| Column { title, entry, is_relative: false };
    [
        match result.basis {
            Basis::Time => column("time", |cell| cell.seconds.map(estimate::seconds)),
            Basis::TimePerByte => column("IOPS", |cell| {
                cell.rates()[0].filter(|_| !cell.has_several_phases()).map(estimate::per_second)
            }),
        },
        Column { is_relative: true, ..column(against, |cell| cell.ratio.map(estimate::change)) },
        column("throughput", throughput),
        column("device reads", |cell| shown(cell, Measure::DeviceReadBytes)),
        column("device writes", |cell| shown(cell, Measure::DeviceWriteBytes)),
        column("write requests", |cell| shown(cell, Measure::DeviceWriteRequests)),
        column("CPU", cpu_share),
        column("causes", causes),
    ]
}

fn shown(cell: &Cell, measure: Measure) -> Option<String> {
    cell.typical(measure).map(|figure| measure.show(figure))
}

fn throughput(cell: &Cell) -> Option<String> {
    let rate = cell.rates()[1].filter(|_| !cell.has_several_phases())?;
    Some(format!("{}/s", show_bytes(rate.mean as u64)))
}

fn cpu_share(cell: &Cell) -> Option<String> {
    let share = cell.median(|trial| trial.cpu.map(|cpu| cpu.busy_seconds() / cpu.worker_seconds));
    share.filter(|share| share.is_finite()).map(|share| show_share(share.min(1.0)))
}

fn causes(cell: &Cell) -> Option<String> {
    let names: Vec<&str> = cell.causes().into_iter().map(|cause| cause.name()).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

fn entry(result: &RunResult, column: &Column, index: usize) -> String {
    let is_own_baseline = index == 0 && column.is_relative;
    (column.entry)(&result.cells[index]).filter(|_| !is_own_baseline).unwrap_or_default()
}

/// Two tables, since one would be too wide: what each cell cost, and what the device did.
fn list(result: &RunResult) -> String {
    let columns = columns(result);
    let table = |columns: &[Column]| {
        let keys = result.factors.iter().map(|factor| factor.key.as_str());
        let mut table =
            Table::new(result.factors.len(), keys.chain(columns.iter().map(|column| column.title)));
        for (index, cell) in result.cells.iter().enumerate() {
            let values = (0..result.factors.len())
                .map(|factor| result.value(cell, factor).unwrap_or("-").to_owned());
            table.add(values.chain(columns.iter().map(|column| entry(result, column, index))));
        }
        table.text()
    };
    format!("{}\n{}", table(&columns[..3]), table(&columns[3..]))
}

/// One matrix for each figure, if the cells are a full grid of two factors.
fn matrices(result: &RunResult) -> Option<String> {
    let [down, across] = &result.factors[..] else { return None };
    let width = across.values.len();
    if result.cells.is_empty()
        || result.cells.len() != down.values.len() * width
        || !(1..=MAX_MATRIX_COLUMNS).contains(&width)
    {
        return None;
    }
    let [speed, against, _, reads, writes, requests, _, causes] = columns(result);

    let ratio = Column { entry: |cell| cell.ratio.map(estimate::brief_change), ..against };
    let matrix = |column: Column| {
        let entries: Vec<String> =
            (0..result.cells.len()).map(|index| entry(result, &column, index)).collect();
        if entries.iter().all(|entry| *entry == entries[0]) {
            let line = format!("{}: {} in every cell", column.title, entries[0]);
            return (!entries[0].is_empty()).then(|| heading(&line));
        }
        let corner = format!("{} \\ {}", down.key, across.key);
        let mut table = Table::new(1, [&corner].into_iter().chain(&across.values));
        for (value, row) in down.values.iter().zip(entries.chunks(width)) {
            let row = row.iter().map(|entry| if entry.is_empty() { "-" } else { entry });
            table.add([value.as_str()].into_iter().chain(row));
        }
        Some(heading(column.title) + &table.text())
    };
    // In a set time, the counts mostly repeat what the rates say.
    let counts = [reads, writes, requests].into_iter().filter(|_| result.basis == Basis::Time);
    let matrices = [speed, ratio].into_iter().chain(counts).chain([causes]).filter_map(matrix);
    Some(matrices.collect::<Vec<_>>().join("\n"))
}

fn summary(result: &RunResult) -> String {
    let lines: String = conclusions(result).iter().map(|line| paragraph("  - ", line)).collect();
    if lines.is_empty() { lines } else { heading("Summary") + &lines }
}

/// What sets the cells apart, in sentences.
pub(crate) fn conclusions(result: &RunResult) -> Vec<String> {
    let summary = &result.summary;
    let contrasts = summary.contrasts.iter().map(|contrast| {
        let scope = if contrast.within_effect { "In those cells, " } else { "On average, " };
        format!(
            "{scope}{} against {}: {}.",
            contrast.to,
            contrast.from,
            estimate::change(contrast.ratio)
        )
    });
    let mut effects = summary.effects.iter().map(effect);
    // The contrasts speak of the first effect's cells.
    effects
        .next()
        .into_iter()
        .chain(contrasts)
        .chain(effects)
        .chain(summary.cliffs.iter().map(cliff))
        .chain(figures::steady_state(result))
        .collect()
}

fn effect(effect: &Effect) -> String {
    let needs: Vec<String> = effect
        .needs
        .iter()
        .map(|need| {
            (0..need.values.len())
                .filter_map(|level| need.setting(level))
                .collect::<Vec<_>>()
                .join(" or ")
        })
        .collect();
    let needs = match &needs[..] {
        [] => "some of the targets".to_owned(),
        [one] => one.clone(),
        [first, second] => format!("both {first}, and {second}"),
        all => format!("all {} of these: {}", all.len(), all.join("; ")),
    };
    let what = match effect.measure {
        Measure::DeviceReadBytes => "Reading from the device",
        Measure::DeviceWriteBytes | Measure::DeviceWriteRequests => {
            "The extra writing to the device"
        }
        Measure::Time | Measure::TimePerMib => "The slowdown",
    };
    let [with, without] =
        [effect.least_with, effect.most_without].map(|figure| effect.measure.show(figure));
    format!(
        "{what} needs {needs} ({}: at least {with} there, at most {without} elsewhere).",
        effect.measure.name()
    )
}

fn cliff(cliff: &Cliff) -> String {
    let (Cliff { key, measure, values: [first, second], .. }, given) =
        (cliff, cliff.given.join(" "));
    let [from, to] = cliff.figures.map(|figure| measure.show(figure));
    let given = if given.is_empty() { given } else { format!(", with {given}") };
    format!(
        "There is a sharp step from {key}={first} to {second}: {} {from} against {to}{given}.",
        measure.name()
    )
}

pub(crate) fn warning(warning: &Warning, result: &RunResult) -> String {
    let cells = warning.cells.iter().filter_map(|index| result.cells.get(*index));
    let mut names: Vec<String> =
        cells.take(MAX_NAMED_CELLS).map(|cell| result.label(cell)).collect();
    if let Some(more @ 1..) = warning.cells.len().checked_sub(MAX_NAMED_CELLS) {
        names.push(format!("{} more", show_plural(more as u64, "cell")));
    }
    let place = match &names[..] {
        _ if result.cells.len() == 1 => String::new(),
        [] => String::new(),
        [only] => format!(" That is for {only}."),
        [first, ..] if warning.cells.len() == result.cells.len() => {
            format!(" That is for {first}, and likewise for every cell.")
        }
        [first, rest @ ..] => {
            format!(" That is for {first}, and likewise for {}.", rest.join("; "))
        }
    };
    format!("{}{place} {}", warning.text, warning.remedy)
}

pub(crate) fn method(result: &RunResult) -> String {
    let mut method = format!("{}.", result.method);
    if result.cells.len() > 1 && result.method.rounds > 1 {
        method += " Cells ran in a shuffled order, and ratios are paired by round.";
    }
    if result.method.rounds > 1 {
        method += " Intervals are 95%.";
    }
    let sources =
        || result.cells.iter().flat_map(|cell| &cell.trials).map(|trial| trial.device_source);
    let notes = [
        (
            DeviceSource::Diskstats,
            " Device writes are the whole device's, other programs' included.",
        ),
        (DeviceSource::TaskIo, " Of the device, only the bytes read can be seen here."),
    ];
    if result.cells.len() > 1 {
        method.extend(
            notes
                .iter()
                .filter(|(source, _)| sources().any(|used| used == Some(*source)))
                .map(|(_, note)| *note),
        );
    }
    method
}
