//! How long calls took, and which of them took the time.

use crate::html::chart::legend;
use crate::html::chart::plot::Plot;
use crate::html::chart::scale::{Scale, Unit};
use iocause_core::latency::{Histogram, Latency};
use iocause_core::units::{show_count, show_nanos};
use maud::{Markup, html};

const HEIGHT_PX: u32 = 76;
/// Enough for any time that 64 bits of nanoseconds hold.
const MAX_BINS: usize = 200;
/// The bin of 100 ns. Quicker calls are drawn in it, as no tracer tells them apart.
const FIRST_BIN: usize = 20;

/// Each kind of call is its title, its colour's class and its times. `None` if none was timed.
pub fn draw(kinds: &[(&str, &str, &Option<Latency>)]) -> Option<Markup> {
    let timed: Vec<(&str, &str, &Latency)> = (kinds.iter())
        .filter_map(|(title, class, latency)| Some((*title, *class, latency.as_ref()?)))
        .collect();
    let least_ns = timed.iter().map(|(.., latency)| latency.min_ns).min()? as f64;
    let most_ns = timed.iter().map(|(.., latency)| latency.max_ns).max()? as f64;
    let floor_ns = Histogram::start_ns(FIRST_BIN);
    let x = Scale::seconds(least_ns.max(floor_ns) / 2e9, most_ns.max(floor_ns) * 2e-9);
    Some(html! {
        div.pair { @for (title, class, latency) in timed { div {
            h4 { (title) " " span.aside { (show_count(latency.count)) " timed" } }
            @if let Some(histogram) = &latency.histogram {
                (distribution(histogram, &x, title, class))
            }
            (percentiles(latency))
        } } }
        (legend(&[("plain asked", "filled: share of the calls"), ("outline", "share of their time")]))
        @if least_ns < floor_ns { p.caption { "Calls too quick to time are drawn at 100 ns." } }
    })
}

fn percentiles(latency: &Latency) -> Markup {
    let figures = [("median", latency.p50_ns), ("p99", latency.p99_ns), ("max", latency.max_ns)];
    html! { p.percentiles { @for (name, ns) in figures {
        span { (name) " " b { @if ns == 0 { "too quick to time" } @else { (show_nanos(ns)) } } } " "
    } } }
}

fn distribution(histogram: &Histogram, x: &Scale, title: &str, class: &str) -> Markup {
    let first_bin = usize::from(histogram.first_bin);
    let edge = |bin: usize| Histogram::start_ns(first_bin.max(FIRST_BIN) + bin) / 1e9;
    let all = histogram.counts.iter().take(MAX_BINS).map(|count| *count as f64);
    let joined = FIRST_BIN.saturating_sub(first_bin) + 1;
    let counts = || [all.clone().take(joined).sum()].into_iter().chain(all.clone().skip(joined));
    let shares = |amounts: Vec<f64>| -> Vec<f64> {
        let total: f64 = amounts.iter().sum();
        amounts.into_iter().map(|amount| amount / total * 100.0).collect()
    };
    let calls = shares(counts().collect());
    let time = shares(counts().enumerate().map(|(bin, count)| count * edge(bin)).collect());
    let peak = calls.iter().chain(&time).copied().fold(1.0, f64::max);
    let plot = Plot {
        x,
        y: &Scale::up_to(peak.min(100.0), Unit::Percent),
        height_px: HEIGHT_PX,
        description: &format!("{title}: how their times are distributed"),
    };
    let columns = |class: &str, shares: Vec<f64>| {
        let bins = shares.into_iter().enumerate();
        plot.columns(class, bins.map(|(bin, share)| (edge(bin), edge(bin + 1), share)))
    };
    plot.draw(html! { (columns(&format!("{class} asked"), calls)) (columns("outline", time)) })
}
