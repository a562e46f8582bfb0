//! One trial in pictures, and the page of `receive`, whose result is one trial.

use super::chart::bars::{self, Bar};
use super::page::{Page, emulation_notice};
use super::section::{device, latency, traffic};
use super::words::{capitalised, left_out, list, name, prose};
use crate::explain::Tone;
use crate::trial as text;
use iocause_core::environment::Environment;
use iocause_core::units::show_share;
use iocause_workload::trial::{PhaseResult, Trial};
use maud::{Markup, html};

const MAX_PHASES: usize = 40;

pub fn receive_page(trial: &Trial, environment: &Environment) -> String {
    let (verdict, tone, headline) = match &trial.stopped {
        Some(stop) => ("stopped", Tone::Problem, stop.to_string()),
        None => ("received", Tone::Fine, text::received(trial)),
    };
    Page {
        kind: "receive",
        verdict,
        tone: Some(tone),
        headline: &headline,
        subject: "",
        lead: html! { p.aside { (text::speed(trial)) } (emulation_notice(environment)) },
        body: section("The transfer", trial),
        environment_note: None,
    }
    .render(environment)
}

pub fn section(title: &str, trial: &Trial) -> Markup {
    html! { section #trial { h2 { (title) } (details(trial)) } }
}

pub fn details(trial: &Trial) -> Markup {
    let counts = &trial.counts;
    let latencies = latency::draw(&[
        ("Reads", "read", &trial.read_latency),
        ("Writes", "write", &trial.write_latency),
        ("Flushes", "both", &trial.sync_latency),
    ]);
    let cache = text::cache(trial).map(|state| format!("Cache: {state}."));
    let notes: Vec<String> = cache.into_iter().chain(text::remarks(trial)).collect();
    html! {
        div.pair.uneven {
            figure {
                h3 { "Asked for, and what the device did" }
                (traffic::draw(counts, None, traffic::peak_bytes(counts)))
                figcaption { "Device: " (prose(&text::device(trial).join(" "))) "." }
            }
            (time(trial))
        }
        @if let Some(timeline) = &trial.timeline {
            figure {
                h3 { "The device over time" }
                (device::over_time(&device::points_of(timeline), counts))
            }
        }
        @if let Some(latencies) = latencies { figure { h3 { "How long calls took" } (latencies) } }
        @if trial.phases.len() > 1 { (phases(&trial.phases)) }
        div.caption { (list(&notes)) }
    }
}

fn time(trial: &Trial) -> Markup {
    let Some(cpu) = trial.cpu else { return html! {} };
    let shares = text::time_shares(cpu).into_iter().filter(|time| time.share > 0.0);
    let bar = |text::TimeShare { share, label, is_io }| Bar {
        label,
        class: if is_io { "accent" } else { "plain asked" },
        amount: Some((share, show_share(share))),
    };
    let bars: Vec<Bar> = shares.map(bar).collect();
    html! { figure { h3 { "Where the workers' time went" } (bars::draw(&bars, 1.0)) } }
}

fn phases(phases: &[PhaseResult]) -> Markup {
    let titles = ["phase", "time", "speed", "device read", "device wrote", "bound by"];
    html! {
        h3 { "Phases" }
        div.scrolls { table {
            tr { @for title in titles { th { (capitalised(title)) } } }
            @for phase in phases.iter().take(MAX_PHASES) { tr {
                @let [title, figures @ ..] = text::phase_row(phase);
                th { (name(&title)) } @for figure in figures { td { (figure) } }
            } }
        } }
        (left_out(phases.len(), MAX_PHASES))
    }
}
