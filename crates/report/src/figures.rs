//! IOPS, bandwidth and latency as rows of words, which the text and the page both show.

use crate::estimate;
use crate::table::Table;
use iocause_core::units::show_plural;
use iocause_experiment::figures::{Figures, LatencyFigures, PhaseFigures};
use iocause_experiment::requirement::{Check, Unit};
use iocause_experiment::run_result::{Cell, RunResult};

/// The CSV and the JSON have them all.
const MAX_ROWS: usize = 200;
pub(crate) const TITLES: [&str; 5] = ["IOPS", "bandwidth", "p50", "p99", "p99.9"];

/// The first row is the heading. An entry is empty where there is no such figure.
pub(crate) struct Rows {
    /// How many columns, from the left, are names.
    pub name_columns: usize,
    pub rows: Vec<Vec<String>>,
    pub left_out: usize,
}

impl Rows {
    /// Each row is led by the values that set its cell apart. Of `titles`, the first `names` are names.
    pub fn of_cells<'a>(
        result: &RunResult,
        titles: &[&str],
        names: usize,
        body: impl IntoIterator<Item = (&'a Cell, Vec<String>)>,
    ) -> Self {
        let keys = result.factors.iter().map(|factor| factor.key.as_str());
        let mut rows = vec![keys.chain(titles.iter().copied()).map(str::to_owned).collect()];
        rows.extend(body.into_iter().map(|(cell, entries)| {
            let value = |factor| result.value(cell, factor).unwrap_or("-").to_owned();
            (0..result.factors.len()).map(value).chain(entries).collect()
        }));
        let left_out = rows.len().saturating_sub(MAX_ROWS + 1);
        rows.truncate(MAX_ROWS + 1);
        Self { name_columns: result.factors.len() + names, rows, left_out }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() < 2
    }

    pub fn text(&self) -> String {
        if self.is_empty() {
            return String::new();
        }
        let mut table = Table::new(self.name_columns, &self.rows[0]);
        self.rows[1..].iter().for_each(|row| table.add(row));
        let more = (self.left_out > 0)
            .then(|| format!("  and {} more, which --csv gives\n", self.left_out));
        table.text() + &more.unwrap_or_default()
    }
}

/// Under [`TITLES`].
pub(crate) fn entries(figures: Figures) -> [String; 5] {
    let latency = |pick: fn(LatencyFigures) -> _| {
        figures.latency.map(pick).map(estimate::nanos).unwrap_or_default()
    };
    [
        estimate::per_second(figures.iops),
        figures.bytes_per_second.map(estimate::bandwidth).unwrap_or_default(),
        latency(|it| it.p50_ns),
        latency(|it| it.p99_ns),
        latency(|it| it.p999_ns),
    ]
}

/// A row for each cell, phase and operation.
pub(crate) fn of_run(result: &RunResult) -> Rows {
    let mut rows = Vec::new();
    for cell in &result.cells {
        for phase in cell.figures().iter() {
            let name = if cell.has_several_phases() { &phase.name } else { "" };
            rows.extend(phase.operations().map(|(operation, figures)| {
                let names = [name, operation.name()].map(str::to_owned);
                (cell, names.into_iter().chain(entries(figures)).collect())
            }));
        }
    }
    Rows::of_cells(result, &[&["phase", "op"][..], &TITLES].concat(), 2, rows)
}

/// `9,296 ±3% IOPS and 36.3 MiB/s ±3%`. Over several phases it would describe none of them.
pub(crate) fn rates(cell: &Cell) -> Option<String> {
    let [iops, bytes_per_second] = cell.rates();
    let iops = estimate::per_second(iops.filter(|_| !cell.has_several_phases())?);
    let iops = iops
        .split_once(' ')
        .map_or(format!("{iops} IOPS"), |(mean, interval)| format!("{mean} IOPS {interval}"));
    Some(
        bytes_per_second
            .map_or(iops.clone(), |rate| format!("{iops} and {}", estimate::bandwidth(rate))),
    )
}

/// Says so if every trial that looked for a steady state found it. Any other gives a warning.
pub(crate) fn steady_state(result: &RunResult) -> Option<String> {
    let of_cell = |cell: &Cell| {
        cell.figures()
            .iter()
            .filter_map(|phase: &PhaseFigures| phase.steady_state)
            .collect::<Vec<_>>()
    };
    let all: Vec<_> = result.cells.iter().flat_map(of_cell).collect();
    let trials = all.first()?.trials as u64;
    all.iter().all(|steady| steady.reached == steady.trials).then(|| {
        format!("The steady state was reached in {} of {}.", trials, show_plural(trials, "trial"))
    })
}

/// `sync.p99<10ms: it is 2.31 ms ±4%.`
pub(crate) fn check(check: &Check, result: &RunResult) -> String {
    let label = result.cells.get(check.cell).map(|cell| result.label(cell)).unwrap_or_default();
    let place = format!("{label} {}", check.phase.as_deref().unwrap_or_default());
    let place =
        if place.trim().is_empty() { String::new() } else { format!(" for {}", place.trim()) };
    let Some(figure) = check.figure else {
        return format!("{}{place}: the workload did not measure it.", check.requirement);
    };
    let shown = match check.unit {
        Unit::Seconds => estimate::seconds(figure),
        Unit::Iops => estimate::per_second(figure),
        Unit::BytesPerSecond => estimate::bandwidth(figure),
    };
    let doubt = if check.is_close() {
        " The interval includes the limit, so another run may differ."
    } else {
        ""
    };
    format!("{}{place}: it is {shown}.{doubt}", check.requirement)
}
