//! Latency against IOPS, as the load on the storage is raised.

use crate::html::chart::legend;
use crate::html::chart::plot::{Plot, Point};
use crate::html::chart::scale::{Scale, Unit};
use crate::html::words::name;
use iocause_core::Estimate;
use iocause_core::text::printable;
use iocause_core::units::parse_size;
use iocause_experiment::figures::{LatencyFigures, Operation};
use iocause_experiment::run_result::RunResult;
use maud::{Markup, html};

/// The keys that raise the load. The first that is varied runs along each curve.
const LOAD_KEYS: [&str; 3] = ["iodepth", "numjobs", "rate_iops"];
const COLOURS: [&str; 5] = ["first", "second", "third", "fourth", "fifth"];
const MAX_PLOTS: usize = 8;
const HEIGHT_PX: u32 = 240;

/// The cells that differ only in their load.
struct Curve<'a> {
    label: String,
    steps: Vec<Step<'a>>,
}

struct Step<'a> {
    load: &'a str,
    iops: Estimate,
    latency: LatencyFigures,
}

pub fn latency_against_iops(result: &RunResult) -> Markup {
    let position = |key: &&str| result.factors.iter().position(|factor| factor.key == *key);
    let Some(factor) = LOAD_KEYS.iter().find_map(position) else { return html! {} };
    let Some(first) = result.cells.first() else { return html! {} };
    let mut plots = Vec::new();
    for (index, phase) in first.figures().iter().enumerate() {
        for (operation, _) in phase.operations() {
            let title = format!("{}: {}", phase.name, operation.name());
            plots.extend(plot(&title, &curves(result, factor, index, operation)));
        }
    }
    html! {
        @if !plots.is_empty() {
            section #sweep {
                h2 { "Latency against IOPS" }
                @for plot in plots.iter().take(MAX_PLOTS) { (plot) }
                p.caption {
                    "Each dot is one value of " (name(&result.factors[factor].key)) ", and its level "
                    "stroke the 95% interval of the IOPS. The strong line is the median latency, and "
                    "the pale one p99, on a logarithmic axis. Where a line turns upwards, more load "
                    "adds only waiting. The first five curves are drawn."
                }
            }
        }
    }
}

fn curves(result: &RunResult, factor: usize, phase: usize, operation: Operation) -> Vec<Curve<'_>> {
    let mut curves: Vec<Curve> = Vec::new();
    for cell in &result.cells {
        let figures = cell.figures().get(phase).and_then(|phase| phase.of(operation));
        let step = || {
            Some(Step {
                load: result.value(cell, factor)?,
                iops: figures?.iops,
                latency: figures?.latency?,
            })
        };
        let Some(step) = step() else { continue };
        let others = result
            .factors
            .iter()
            .zip(&cell.levels)
            .enumerate()
            .filter(|(index, _)| *index != factor);
        let label = printable(
            &others
                .filter_map(|(_, (other, level))| other.setting((*level)?))
                .collect::<Vec<_>>()
                .join(" "),
        );
        match curves.iter_mut().find(|curve| curve.label == label) {
            Some(curve) => curve.steps.push(step),
            None => curves.push(Curve { label, steps: vec![step] }),
        }
    }
    curves.truncate(COLOURS.len());
    curves.iter_mut().for_each(|curve| curve.steps.sort_by_key(|step| parse_size(step.load).ok()));
    curves
}

fn plot(title: &str, curves: &[Curve]) -> Option<Markup> {
    let steps = || curves.iter().flat_map(|curve| &curve.steps);
    let most_iops = steps().map(|step| step.iops.mean).reduce(f64::max)?;
    let least_ns = steps().map(|step| step.latency.p50_ns.mean).reduce(f64::min)?.max(1.0);
    let most_ns = steps().map(|step| step.latency.p99_ns.mean).fold(least_ns, f64::max);
    let (x, y) = (
        &Scale::up_to(most_iops, Unit::Iops),
        &Scale::seconds(least_ns / 1.3e9, most_ns * 1.3 / 1e9),
    );
    let plot = Plot { x, y, height_px: HEIGHT_PX, description: "Latency against IOPS" };
    let line = |curve: &Curve, is_median: bool| {
        let points = curve.steps.iter().map(|step| Point {
            x: if is_median { step.iops } else { Estimate::exact(step.iops.mean) },
            y: if is_median { step.latency.p50_ns } else { step.latency.p99_ns }.mean / 1e9,
            label: if is_median { step.load } else { "" },
        });
        plot.curve(&points.collect::<Vec<_>>())
    };
    let names: Vec<(&str, &str)> =
        COLOURS.into_iter().zip(curves.iter().map(|curve| curve.label.as_str())).collect();
    Some(html! {
        figure {
            h3 { (name(title)) }
            (plot.draw_over(html! {}, html! {
                @for (colour, curve) in COLOURS.iter().zip(curves) {
                    g.asked.(colour) { (line(curve, false)) }
                    g.(colour) { (line(curve, true)) }
                }
            }))
            @if curves.len() > 1 { (legend(&names)) }
        }
    })
}
