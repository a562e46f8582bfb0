//! The account of waits: over time, by file, the longest ones, and by kernel stack.

use crate::explain::waits::{self, DATE_AND_CLOCK, Line, by_reason, holders, label};
use crate::explain::{Names, telling_seconds};
use crate::html::chart::flame::{self, Stack};
use crate::html::chart::legend;
use crate::html::chart::plot::Plot;
use crate::html::chart::scale::{Scale, Unit};
use crate::html::words::{name, prose};
use crate::kernel_frames::telling;
use iocause_core::units::{show_count, show_seconds};
use iocause_core::wait::WaitReason;
use iocause_diagnose::diagnosis::{Diagnosis, Stall, WaitAccount, WaitPoint, WaitStack};
use maud::{Markup, html};

/// For the reasons with the most time, in their order. The rest are grey.
const COLOURS: [&str; 5] = ["first", "second", "third", "fourth", "fifth"];
const OTHER_COLOUR: &str = "plain";
const MAX_POINTS: usize = 512;
const MAX_STALLS: usize = 10;
const MAX_FRAMES: usize = 6;
const HEIGHT_PX: u32 = 120;
/// A line with less of the blocked time than this gets no row.
const TELLING_SHARE: f64 = 0.005;

/// Nothing where the source has no waits.
pub fn all(diagnosis: &Diagnosis, names: &Names) -> Markup {
    let least_drawn_seconds = telling_seconds(diagnosis);
    sections(
        "What it waited for",
        &diagnosis.account,
        diagnosis.seconds,
        least_drawn_seconds,
        names,
    )
}

pub fn of_machine(account: &WaitAccount, seconds: f64, names: &Names) -> Markup {
    sections("What they waited for", account, Some(seconds), waits::LONG_SECONDS, names)
}

fn sections(
    title: &str,
    account: &WaitAccount,
    seconds: Option<f64>,
    least_drawn_seconds: f64,
    names: &Names,
) -> Markup {
    let Some(blocked_seconds) = account.blocked_seconds.filter(|seconds| *seconds > 0.0) else {
        return html! {};
    };
    let ranked: Vec<WaitReason> = by_reason(account).into_iter().map(|(it, _)| it).collect();
    let least_seconds = blocked_seconds * TELLING_SHARE;
    let mut lines = waits::lines(account, names);
    lines.retain(|line| line.seconds >= least_seconds || line.is_stalled());
    let is_long = |stall: &&Stall| stall.seconds >= waits::LONG_SECONDS;
    let stalls: Vec<&Stall> = account.stalls.iter().filter(is_long).take(MAX_STALLS).collect();
    // A few short waits are no part of the story, and a picture would make them look it.
    let is_much = blocked_seconds >= least_drawn_seconds || !stalls.is_empty();
    html! {
        section #waits {
            h2 { (title) " " span.aside { (show_seconds(blocked_seconds)) ", summed over tasks" } }
            @if is_much { (over_time(&account.wait_timeline, &ranked, seconds)) }
            (table(&lines, &ranked))
        }
        @if !stalls.is_empty() { section #stalls { h2 { "The longest waits" } (stall_table(&stalls, names)) } }
        @if let Some(graph) = flame_graph(&account.wait_stacks, &ranked).filter(|_| is_much) {
            section #stacks {
                h2 { "Where in the kernel it waited" }
                (graph)
                p.caption {
                    "Under each reason are the kernel's functions, from the system call down. Width is "
                    "time asleep. Point at a box for its name and time."
                }
            }
        }
    }
}

fn colour(reason: WaitReason, ranked: &[WaitReason]) -> &'static str {
    ranked.iter().zip(COLOURS).find(|(it, _)| **it == reason).map_or(OTHER_COLOUR, |(_, it)| it)
}

fn over_time(points: &[WaitPoint], ranked: &[WaitReason], run_seconds: Option<f64>) -> Markup {
    let points = &points[..points.len().min(MAX_POINTS)];
    let end = |point: &WaitPoint| point.start_seconds + point.seconds;
    let height = |point: &WaitPoint, reasons: &[WaitReason]| {
        let waited = reasons.iter().filter_map(|reason| point.waited_seconds.get(reason));
        waited.sum::<f64>() / point.seconds * 100.0
    };
    let peak = points.iter().map(|point| height(point, ranked)).fold(0.0, f64::max);
    let Some(last) = points.last().filter(|_| peak > 0.0) else { return html! {} };
    let plot = Plot {
        x: &Scale::linear(0.0, run_seconds.unwrap_or(end(last)), Unit::Seconds),
        y: &Scale::up_to(peak, Unit::Percent),
        height_px: HEIGHT_PX,
        description: "The time asleep on files and storage, over time and by reason",
    };
    // Each layer is the sum of those under it too, and the tallest is drawn first.
    let mut layers: Vec<(&str, String, &[WaitReason])> = (ranked.iter().zip(COLOURS).zip(1..))
        .map(|((reason, class), count)| (class, label(*reason), &ranked[..count]))
        .collect();
    if ranked.len() > layers.len() {
        layers.push((OTHER_COLOUR, "other reasons".to_owned(), ranked));
    }
    let entries: Vec<(&str, &str)> = layers.iter().map(|it| (it.0, it.1.as_str())).collect();
    html! {
        (legend(&entries))
        (plot.draw(html! { @for (class, _, reasons) in layers.iter().rev() {
            (plot.columns(class, points.iter().map(|it| (it.start_seconds, end(it), height(it, reasons)))))
        } }))
        p.caption { "100% is one task asleep for a whole step of " (show_seconds(last.seconds)) "." }
    }
}

fn table(lines: &[Line], ranked: &[WaitReason]) -> Markup {
    html! { div.scrolls { table.figures {
        tr {
            th { "Waited for" } th.words { "On" }
            @for title in ["Time", "Waits", "Longest"] { th { (title) } }
        }
        @for line in lines { tr {
            th { i.swatch.(colour(line.row.reason, ranked)) {} (label(line.row.reason)) }
            td.words.path {
                code { (name(&line.on)) }
                @if let Some(who) = holders(line.row) { div.aside { "held by " (prose(&who)) } }
                @let frames = telling(&line.row.kernel_stack);
                @if !frames.is_empty() {
                    div.aside { "in " (prose(&frames[..frames.len().min(MAX_FRAMES)].join(" ← "))) }
                }
            }
            td { (show_seconds(line.seconds)) }
            td { (show_count(line.count)) }
            td { (line.longest()) }
        } }
    } } }
}

fn stall_table(stalls: &[&Stall], names: &Names) -> Markup {
    html! { div.scrolls { table.figures {
        tr { th { "Began" } th { "Time" } th.words { "Who waited, and for what" } }
        @for stall in stalls { tr {
            th { (waits::started(stall, DATE_AND_CLOCK)) }
            td { (show_seconds(stall.seconds)) }
            td.words.path {
                @let who = waits::stalled_process(stall);
                @if !who.is_empty() { (name(&who)) ": " }
                (label(stall.reason))
                @if let Some(path) = &stall.path { " on " code { (name(names.of(path))) } }
            }
        } }
    } } }
}

fn flame_graph(stacks: &[WaitStack], ranked: &[WaitReason]) -> Option<Markup> {
    // A `wchan` is one frame, which says no more than the table does.
    stacks.iter().find(|stack| stack.kernel_stack.len() > 1)?;
    let reasons: Vec<String> = stacks.iter().map(|stack| label(stack.reason)).collect();
    let stacks: Vec<Stack> = (stacks.iter().zip(&reasons))
        .map(|(stack, reason)| Stack {
            frames: [reason.as_str()]
                .into_iter()
                .chain(telling(&stack.kernel_stack).into_iter().rev())
                .collect(),
            seconds: stack.seconds,
            class: colour(stack.reason, ranked),
        })
        .collect();
    flame::draw(&stacks, "A flame graph of the kernel stacks in which the program slept")
}
