//! The ranks of an MPI job side by side, and its hosts.

use super::figures::table;
use crate::figures::Rows;
use crate::html::chart::legend;
use crate::html::chart::plot::{Plot, Point};
use crate::html::chart::scale::{Scale, Unit};
use crate::html::words::{left_out, name};
use crate::ranks;
use iocause_core::Estimate;
use iocause_core::units::{show_count, show_seconds, show_share, three_digits};
use iocause_experiment::run_result::RunResult;
use iocause_experiment::slow_ranks::{Spent, Standing, low_median};
use maud::{Markup, html};
use std::collections::BTreeMap;

const MAX_CELLS: usize = 8;
/// With more ranks, a column stands for several, and is as high as the slowest of them.
const MAX_COLUMNS: usize = 1024;
/// Up to this many columns are drawn apart, and beyond it a slow one may be too thin to see.
const WIDE_COLUMNS: usize = 64;
const MAX_DOTS: usize = 64;
const MAX_HOSTS: usize = 12;
const HEIGHT_PX: u32 = 150;

pub fn section(result: &RunResult) -> Markup {
    let Some(crowd) = ranks::crowd(result) else { return html! {} };
    html! { section #ranks {
        h2 { (crowd) }
        (table(&ranks::finishes(result)))
        p.caption {
            "A rate is that of all ranks together, in bytes or in operations a second. "
            (ranks::caveat(result).unwrap_or_default())
        }
        @for cell in result.cells.iter().take(MAX_CELLS) {
            @let standings = Standing::of_each(cell);
            @if standings.iter().any(|it| it.seconds_a_request() > 0.0) { figure {
                h3 { "Each rank's time for a request " (name(&result.label(cell))) }
                (side_by_side(&standings))
                (hosts(&standings))
            } }
        }
        (left_out(result.cells.len(), MAX_CELLS))
    } }
}

fn side_by_side(standings: &[Standing]) -> Markup {
    let (count, width) = (standings.len(), standings.len().div_ceil(MAX_COLUMNS));
    let highest =
        |group: &[Standing]| group.iter().map(Standing::seconds_a_request).fold(0.0, f64::max);
    let mut x = Scale::linear(-0.5, count as f64 - 0.5, Unit::Iops);
    x.ticks.retain(|(rank, _)| rank.fract() == 0.0);
    x.ticks.iter_mut().for_each(|(rank, label)| *label = show_count(*rank as u64));
    let y = Scale::up_to(highest(standings), Unit::Seconds);
    let plot =
        Plot { x: &x, y: &y, height_px: HEIGHT_PX, description: "Each rank's time for a request" };
    let gap = if count <= WIDE_COLUMNS { 0.1 } else { 0.0 };
    let columns = |are_slow: bool| {
        standings.chunks(width).enumerate().flat_map(move |(index, group)| {
            let start = (index * width) as f64 - 0.5;
            let end = start + group.len() as f64;
            let is_drawn = group.iter().any(Standing::is_slow) == are_slow;
            let column = (start + gap, end - gap, if is_drawn { highest(group) } else { 0.0 });
            [column].into_iter().chain((gap > 0.0).then_some((end - gap, end + gap, 0.0)))
        })
    };
    let slow = standings.iter().enumerate().filter(|(_, it)| it.is_slow() && count > WIDE_COLUMNS);
    let dot = |(rank, standing): (usize, &Standing)| {
        let x = Estimate::exact(rank as f64);
        plot.curve(&[Point { x, y: standing.seconds_a_request(), label: "" }])
    };
    html! {
        @if standings.iter().any(Standing::is_slow) { (legend(&[("hidden", "slow"), ("plain", "others")])) }
        (plot.draw_over(
            html! { (plot.columns("plain", columns(false))) (plot.columns("hidden", columns(true))) },
            html! { g.hidden { @for each in slow.take(MAX_DOTS) { (dot(each)) } } },
        ))
        p.caption {
            "Ranks are in order from the left, each with its median over the trials."
            @if width > 1 { " A column is the slowest of " (width) " ranks." }
        }
    }
}

/// The slowest first.
fn hosts(standings: &[Standing]) -> Markup {
    let mut by_host = BTreeMap::<&str, Vec<&Standing>>::new();
    standings.iter().for_each(|it| by_host.entry(it.host()).or_default().push(it));
    let worst = |ranks: &[&Standing]| ranks.iter().map(|it| it.ratio).fold(0.0, f64::max);
    let mut hosts = Vec::from_iter(by_host);
    hosts.sort_by(|a, b| worst(&b.1).total_cmp(&worst(&a.1)));
    let row = |(host, ranks): &(&str, Vec<&Standing>)| {
        let share = |on| show_share(low_median(ranks.iter().map(|it| it.share(on))));
        vec![
            (*host).to_owned(),
            show_count(ranks.len() as u64),
            show_seconds(low_median(ranks.iter().map(|it| it.seconds_a_request()))),
            format!("{}×", three_digits(worst(ranks))),
            share(Spent::Io),
            share(Spent::RunQueue),
            share(Spent::Cpu),
        ]
    };
    let titles = [
        "host",
        "ranks",
        "a request",
        "slowest against median",
        "I/O wait",
        "CPU wait",
        "on a CPU",
    ];
    let rows =
        [titles.map(str::to_owned).into()].into_iter().chain(hosts.iter().take(MAX_HOSTS).map(row));
    html! {
        (table(&Rows { name_columns: 1, rows: rows.collect(), left_out: 0 }))
        (left_out(hosts.len(), MAX_HOSTS))
    }
}
