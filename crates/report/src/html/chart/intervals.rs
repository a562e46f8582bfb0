//! Estimates, one to a row, with their intervals on a shared logarithmic axis.

use super::percent;
use super::scale::Scale;
use crate::estimate;
use crate::html::words::{NOT_MEASURED, left_out, name, tag};
use iocause_core::Estimate;
use maud::{Markup, html};

pub const TIME_CAPTION: &str =
    "A dot is the mean, and a bar its 95% interval. The axis is logarithmic.";
pub const RATIO_CAPTION: &str = "A dot is the ratio of the times, and a bar its 95% interval. \
    It is coloured only where the whole interval lies on one side. The axis is logarithmic.";

/// A side of the axis that is narrower than this is only its margin, and is not named.
const SIDE_PERCENT: f64 = 12.0;
const MAX_ROWS: usize = 64;
const MAX_SAMPLES: usize = 40;
/// An interval widens the axis by at most this factor, so that one poor estimate hides no other.
const MAX_REACH: f64 = 4.0;

#[derive(Default)]
pub struct Row<'a> {
    pub label: String,
    /// Such as `modelled`.
    pub tag: Option<&'a str>,
    pub estimate: Option<Estimate>,
    /// The trials behind it.
    pub samples: Vec<f64>,
    /// The others are ratios to this one.
    pub is_baseline: bool,
}

/// Ratios of times, where more than 1 is slower.
pub fn ratios(rows: &[Row]) -> Markup {
    let (low, high) = extent(rows, Some(1.0));
    let describe = |row: &Row, ratio: Estimate| match ratio {
        _ if row.is_baseline => ("plain", "the baseline".to_owned()),
        _ if ratio.is_above(1.0) => ("slower", estimate::change(ratio)),
        _ if ratio.is_below(1.0) => ("faster", estimate::change(ratio)),
        _ => ("plain", estimate::change(ratio)),
    };
    draw(rows, &Scale::ratio(low, high), Some(1.0), describe)
}

pub fn times(rows: &[Row]) -> Markup {
    let (low, high) = extent(rows, None);
    draw(rows, &Scale::seconds(low, high), None, |_, seconds| {
        ("accent", estimate::seconds(seconds))
    })
}

fn extent(rows: &[Row], reference: Option<f64>) -> (f64, f64) {
    let rows = || rows.iter().take(MAX_ROWS);
    let estimates = || rows().filter_map(|row| row.estimate);
    let samples = rows().flat_map(|row| row.samples.iter().take(MAX_SAMPLES).copied());
    let points = estimates().map(|estimate| estimate.mean).chain(samples).chain(reference);
    let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
    let (low, high) =
        points.filter(|value| *value > 0.0).fold((f64::MAX, f64::MIN_POSITIVE), widen);
    let bounds = estimates().flat_map(|estimate| [estimate.low, estimate.high]).flatten();
    let bounds = bounds.map(|bound| bound.max(low / MAX_REACH).min(high * MAX_REACH));
    let (low, high) = bounds.fold((low, high), widen);
    let margin = (high / low).powf(0.06).max(1.03);
    (low / margin, high * margin)
}

fn draw(
    rows: &[Row],
    scale: &Scale,
    reference: Option<f64>,
    describe: impl Fn(&Row, Estimate) -> (&'static str, String),
) -> Markup {
    let at = |value: f64| percent(scale.position(value));
    html! {
        @if rows.iter().any(|row| row.estimate.is_some()) { div.intervals {
            @for row in rows.iter().take(MAX_ROWS) { div.row {
                span.label { (name(&row.label)) (tag(row.tag)) }
                @let described = row.estimate.map(|estimate| (estimate, describe(row, estimate)));
                svg aria-hidden="true" {
                    @for (value, _) in &scale.ticks {
                        @let class = if Some(*value) == reference { "axis" } else { "grid" };
                        line.(class) x1=(at(*value)) x2=(at(*value)) y1="0" y2="100%" {}
                    }
                    @for sample in row.samples.iter().take(MAX_SAMPLES) {
                        line.sample x1=(at(*sample)) x2=(at(*sample)) y1="22%" y2="78%" {}
                    }
                    @if let Some((estimate, (class, _))) = &described {
                        g.(class) { (mark(*estimate, scale)) }
                    }
                }
                @match described {
                    Some((_, (_, words))) => span.figure { (words) },
                    None => span.figure.unknown { (NOT_MEASURED) },
                }
            } }
            div.row.ticks { svg aria-hidden="true" {
                @for (value, label) in &scale.ticks {
                    text x=(at(*value)) y="13" text-anchor="middle" { (label) }
                }
                @if let Some(same) = reference.map(|value| scale.position(value)) {
                    @if same > SIDE_PERCENT { text x="0" y="29" { "← faster" } }
                    @if same < 100.0 - SIDE_PERCENT {
                        text x="100%" y="29" text-anchor="end" { "slower →" }
                    }
                }
            } }
        } (left_out(rows.len(), MAX_ROWS)) }
    }
}

/// A dot, and its interval. An arrow ends an interval that runs off the axis.
fn mark(estimate: Estimate, scale: &Scale) -> Markup {
    let at = |value: f64| percent(scale.position(value));
    html! {
        @if let Some((low, high)) = estimate.low.zip(estimate.high) {
            line.interval x1=(at(low)) x2=(at(high)) y1="50%" y2="50%" {}
            @for (bound, arrow) in [(low, "M-2 0l8-5v10z"), (high, "M2 0l-8-5v10z")] {
                @if !scale.holds(bound) { svg x=(at(bound)) y="50%" { path d=(arrow) {} } }
            }
        }
        circle cx=(at(estimate.mean)) cy="50%" r="4.5" {}
    }
}
