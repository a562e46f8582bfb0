//! A grid as CSV: a row for each cell, in seconds and bytes. What was not measured is empty.

use iocause_core::Estimate;
use iocause_core::latency::Latency;
use iocause_core::text::printable;
use iocause_experiment::figures::{Figures, LatencyFigures, Operation};
use iocause_experiment::run_result::{Basis, Cell, Factor, Measure, Provenance, RunResult};
use iocause_workload::trial::Trial;
use std::collections::HashSet;

type Figure = fn(&Trial) -> Option<u64>;

const COUNTS: [(&str, Figure); 6] = [
    ("read_calls", |trial| trial.counts.read_calls),
    ("read_bytes", |trial| trial.counts.read_bytes),
    ("write_calls", |trial| trial.counts.write_calls),
    ("write_bytes", |trial| trial.counts.write_bytes),
    ("sync_calls", |trial| trial.counts.sync_calls),
    ("device_read_requests", |trial| trial.counts.device_read_requests),
];

const MEASURES: [(&str, Measure); 3] = [
    ("device_read_bytes", Measure::DeviceReadBytes),
    ("device_write_requests", Measure::DeviceWriteRequests),
    ("device_write_bytes", Measure::DeviceWriteBytes),
];

pub(crate) fn begins(head: &[u8]) -> bool {
    head.starts_with(b"workload,target,")
}

pub(crate) fn grid(result: &RunResult) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write = |fields: Vec<&String>| writer.write_record(fields).expect("rows are alike");
    let phases = phase_columns(result);
    write(row(result, &phases, &Cell::default()).iter().map(|(name, _)| name).collect());
    for cell in &result.cells {
        write(row(result, &phases, cell).iter().map(|(_, value)| value).collect());
    }
    let bytes = writer.into_inner().expect("memory takes every write");
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The columns of one operation in one phase.
struct PhaseColumns {
    phase: usize,
    operation: Operation,
    prefix: String,
}

/// Those that any cell has figures for. With several phases, each column's name begins with one.
fn phase_columns(result: &RunResult) -> Vec<PhaseColumns> {
    let cells: Vec<_> = result.cells.iter().map(Cell::figures).collect();
    let count = cells.iter().map(|phases| phases.len()).max().unwrap_or(0);
    let (mut columns, mut names) = (Vec::new(), HashSet::new());
    for phase in 0..count {
        let figures = || cells.iter().filter_map(|phases| phases.get(phase));
        let name = figures().next().map_or("", |first| &first.name);
        let lead = match (count, names.insert(name)) {
            (1, _) => String::new(),
            (_, true) => format!("{name}."),
            (_, false) => format!("{name}.{}.", phase + 1),
        };
        let used = Operation::ALL
            .into_iter()
            .filter(|operation| figures().any(|it| it.of(*operation).is_some()));
        columns.extend(used.map(|operation| PhaseColumns {
            phase,
            operation,
            prefix: format!("{lead}{}", operation.name()),
        }));
    }
    columns
}

/// The name and the value of each column.
fn row(result: &RunResult, phases: &[PhaseColumns], cell: &Cell) -> Vec<(String, String)> {
    let mut row = Row::default();
    row.text("workload", &result.workload);
    row.text("target", &cell.target);
    for (index, factor) in result.factors.iter().enumerate() {
        if factor.key != Factor::TARGET_KEY {
            row.text(&factor.key, result.value(cell, index).unwrap_or_default());
        }
    }
    row.text("source", cell.provenance().map_or("measured", Provenance::name));
    row.number("trials", Some(cell.whole_trials().count() as f64));
    row.estimate("seconds", cell.seconds);
    row.estimate(if result.basis == Basis::Time { "ratio" } else { "ratio_per_byte" }, cell.ratio);
    row.number("bytes_per_second", cell.median(|trial| trial.bytes_per_second).map(f64::round));
    for (name, figure) in COUNTS {
        row.number(name, cell.median(|trial| Some(figure(trial)? as f64)));
    }
    for (name, measure) in MEASURES {
        row.number(name, cell.typical(measure));
    }
    let source = cell.whole_trials().find_map(|trial| trial.device_source);
    row.text("device_source", serde_json::json!(source).as_str().unwrap_or_default());
    row.latency("read", cell, |trial| &trial.read_latency);
    row.latency("write", cell, |trial| &trial.write_latency);
    row.latency("sync", cell, |trial| &trial.sync_latency);
    let causes: Vec<&str> = cell.causes().into_iter().map(|cause| cause.name()).collect();
    row.text("causes", &causes.join(" "));
    row.estimate("iops", cell.rates()[0]);
    let figures = cell.figures();
    for PhaseColumns { phase, operation, prefix } in phases {
        row.figures(prefix, figures.get(*phase).and_then(|phase| phase.of(*operation)));
    }

    row.0
}

#[derive(Default)]
struct Row(Vec<(String, String)>);

impl Row {
    fn text(&mut self, name: &str, value: &str) {
        self.0.push((inert(name), inert(value)));
    }

    fn number(&mut self, name: &str, value: Option<f64>) {
        self.0.push((inert(name), value.map(|value| value.to_string()).unwrap_or_default()));
    }

    fn estimate(&mut self, name: &str, estimate: Option<Estimate>) {
        self.number(name, estimate.map(|estimate| estimate.mean));
        self.number(&format!("{name}_low"), estimate.and_then(|estimate| estimate.low));
        self.number(&format!("{name}_high"), estimate.and_then(|estimate| estimate.high));
    }

    fn figures(&mut self, prefix: &str, figures: Option<Figures>) {
        let latency = |pick: fn(LatencyFigures) -> Estimate| figures?.latency.map(pick);
        for (name, estimate) in [
            ("iops", figures.map(|it| it.iops)),
            ("bytes_per_second", figures.and_then(|it| it.bytes_per_second)),
            ("latency_mean_ns", latency(|it| it.mean_ns)),
            ("latency_p50_ns", latency(|it| it.p50_ns)),
            ("latency_p90_ns", latency(|it| it.p90_ns)),
            ("latency_p99_ns", latency(|it| it.p99_ns)),
            ("latency_p999_ns", latency(|it| it.p999_ns)),
        ] {
            self.estimate(&format!("{prefix}_{name}"), estimate);
        }
    }

    fn latency(&mut self, name: &str, cell: &Cell, of: fn(&Trial) -> &Option<Latency>) {
        let median =
            |ns: fn(&Latency) -> u64| cell.median(|trial| Some(ns(of(trial).as_ref()?) as f64));
        self.number(&format!("{name}_p50_ns"), median(|latency| latency.p50_ns));
        self.number(&format!("{name}_p99_ns"), median(|latency| latency.p99_ns));
    }
}

/// Text that a spreadsheet will not take for a formula, whether it splits at commas or semicolons.
fn inert(text: &str) -> String {
    let guarded = |piece: &str| {
        let start =
            piece.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@']) && piece.parse::<f64>().is_err();
        format!("{}{piece}", if is_formula { "'" } else { "" })
    };
    printable(text).split(';').map(guarded).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_numbers_stay_numbers() {
        let fields = ["=1+1", " @SUM(A1)", "-2+3", "a;=B1", "\t=1", "-1", "a=b"];
        let expected = ["'=1+1", "' @SUM(A1)", "'-2+3", "a;'=B1", r"\t=1", "-1", "a=b"];
        assert_eq!(fields.map(inert), expected);
    }
}
