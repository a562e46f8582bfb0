//! A grid of cells as heat maps, one for each measure, with its cliffs outlined.

use crate::html::chart::heat::Shades;
use crate::html::words::{NOT_MEASURED, capitalised, left_out, name};

use iocause_experiment::run_result::{Cell, Cliff, Factor, Measure, RunResult};
use maud::{Markup, html};
use std::collections::{BTreeMap, BTreeSet};

/// As many as a run can have.
const MAX_CELLS: usize = 1024;
/// Maps with more columns are not set side by side.
const MAX_NARROW_COLUMNS: usize = 5;
type Level = Option<usize>;

/// One factor runs across, and every combination of the others runs down.
struct Layout<'a> {
    result: &'a RunResult,
    across: usize,
    columns: BTreeSet<Level>,
    rows: BTreeMap<Vec<Level>, BTreeMap<Level, &'a Cell>>,
}

pub fn heat_maps(result: &RunResult) -> Markup {
    let Some(layout) = Layout::of(result) else { return html! {} };
    let is_narrow = layout.columns.len() + result.factors.len() - 1 <= MAX_NARROW_COLUMNS;
    let [reads, writes, requests, time] = result.basis.measures();
    html! {
        section #grid {
        h2 { "The grid" }
        div.pair[is_narrow] { @for measure in [time, reads, writes, requests] { (layout.map(measure)) } }
        (left_out(result.cells.len(), MAX_CELLS))
        p.caption {
            "Shades are logarithmic. Times are means; counts are typical of the trials."
            @if !result.summary.cliffs.is_empty() {
                " Outlined cells are the two sides of a cliff, where it is steepest."
            }
        }
    } }
}

impl<'a> Layout<'a> {
    fn of(result: &'a RunResult) -> Option<Self> {
        let factors = result.factors.iter().enumerate();
        let has_cliff = |key: &str| result.summary.cliffs.iter().any(|cliff| cliff.key == key);
        let (across, _) = factors.max_by_key(|(_, factor)| {
            (has_cliff(&factor.key), factor.key != Factor::TARGET_KEY, factor.values.len())
        })?;
        let mut layout = Self { result, across, columns: BTreeSet::new(), rows: BTreeMap::new() };
        for cell in result.cells.iter().take(MAX_CELLS) {
            let level = |factor: usize| cell.levels.get(factor).copied().flatten();
            let row = layout.down().map(level).collect();
            layout.columns.insert(level(across));
            layout.rows.entry(row).or_default().insert(level(across), cell);
        }
        // Only a damaged file has cells so scattered that the table would be mostly holes.
        (layout.columns.len() * layout.rows.len() <= 4 * MAX_CELLS).then_some(layout)
    }

    fn down(&self) -> impl Iterator<Item = usize> {
        (0..self.result.factors.len()).filter(|factor| *factor != self.across)
    }

    fn value(&self, factor: usize, level: Level) -> &str {
        level.and_then(|level| self.result.factors[factor].values.get(level)).map_or("–", |it| it)
    }

    fn figure(&self, measure: Measure, cell: &Cell) -> Option<f64> {
        match measure {
            Measure::Time => cell.seconds.map(|seconds| seconds.mean),
            _ => cell.typical(measure),
        }
    }

    fn is_at(&self, cliff: &Cliff, cell: &Cell) -> bool {
        self.result.factors.iter().enumerate().all(|(index, factor)| {
            let Some(level) = cell.levels.get(index).copied().flatten() else {
                return factor.key != cliff.key;
            };
            match factor.key == cliff.key {
                true => cliff.values.iter().any(|value| value == self.value(index, Some(level))),
                false => factor.setting(level).is_some_and(|given| cliff.given.contains(&given)),
            }
        })
    }

    fn heading(&self) -> Markup {
        let key = |factor: usize| name(&self.result.factors[factor].key);
        html! {
            tr {
                @for factor in self.down() { th rowspan="2" { (key(factor)) } }
                th.across colspan=(self.columns.len()) { (key(self.across)) }
            }
            tr { @for level in &self.columns {
                th.across { (name(self.value(self.across, *level))) }
            } }
        }
    }

    fn map(&self, measure: Measure) -> Markup {
        let cells = self.rows.values().flat_map(BTreeMap::values);
        let figures: Vec<Option<f64>> = cells.map(|cell| self.figure(measure, cell)).collect();
        let title = capitalised(measure.name());
        let show: &dyn Fn(f64) -> String = &|figure| measure.show(figure);
        let shades = Shades::of(figures.iter().flatten().copied());
        if figures.iter().all(|figure| *figure == figures[0]) {
            let same = figures.first().copied().flatten().map_or(NOT_MEASURED.to_owned(), show);
            return html! { figure.uniform { h4 { (title) } p.empty { (same) ", in every cell" } } };
        }
        let entry = |cell: &Cell| {
            let Some(figure) = self.figure(measure, cell) else {
                return html! { td.unknown { (NOT_MEASURED) } };
            };
            let mut cliffs = self.result.summary.cliffs.iter();
            let is_cliff = cliffs.any(|cliff| cliff.measure == measure && self.is_at(cliff, cell));
            html! { td.cliff[is_cliff] style=[shades.as_ref().map(|shades| shades.style(figure))] {
                (show(figure))
                @if let Some(provenance) = cell.provenance() { small { (provenance.name()) } }
            } }
        };
        html! { figure {
            div.titled { h4 { (title) } @if let Some(shades) = &shades { (shades.legend(show)) } }
            div.scrolls { table.heat {
                (self.heading())
                @for (levels, cells) in &self.rows { tr {
                    @for (factor, level) in self.down().zip(levels) {
                        th { (name(self.value(factor, *level))) }
                    }
                    @for level in &self.columns {
                        @match cells.get(level) { Some(cell) => (entry(cell)), None => td {} }
                    }
                } }
            } }
        } }
    }
}
