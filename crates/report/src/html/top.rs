//! The page of `top`: the report of an incident.

use super::page::Page;
use super::section::{finding, load, waits};
use super::words::{left_out, list, name, prose};
use crate::explain::Names;
use crate::explain::waits::CLOCK;
use crate::top::rows::{Choice, Grouping};
use crate::top::words::{self, Cells};
use iocause_core::environment::Environment;
use iocause_diagnose::Cause;
use iocause_monitor::moment;
use iocause_monitor::overview::{Episode, Overview};
use maud::{Markup, html};
use std::path::Path;

const MAX_FINDINGS: usize = 12;
const MAX_ROWS: usize = 20;
const PATH_COLUMNS: usize = 140;

pub fn page(overview: &Overview, environment: &Environment) -> String {
    let (tone, verdict, headline) = words::headline(overview);
    let (zone, gaps) = (moment::show(overview.started_unix_seconds, "%Z"), words::gaps(overview));
    let names = || Names::under(Path::new("/"));
    let subject = format!("{}, {} {zone}", words::scope(overview), words::period(overview));
    let unchecked = overview.not_checked.iter().take(Cause::ALL.len());
    let unchecked: Vec<String> =
        unchecked.map(|it| format!("{} needs {}", it.cause, it.missing)).collect();
    Page {
        kind: "top",
        verdict,
        tone: Some(tone),
        headline: &headline,
        subject: &subject,
        lead: html! {
            p.aside { (overview.tracer.name()) " tracer. The plots count time from the start." }
            @if !gaps.is_empty() { p.warning { strong { "Missing: " } (prose(&gaps.join(" "))) } }
        },
        body: html! {
            @for episode in overview.findings.iter().take(MAX_FINDINGS) { (one(episode, names)) }
            (left_out(overview.findings.len(), MAX_FINDINGS))
            (table("Who waited", Grouping::Process, overview))
            @if overview.processes.iter().any(|it| it.cgroup != overview.processes[0].cgroup) {
                (table("By container or cgroup", Grouping::Container, overview))
            }
            (waits::of_machine(&overview.account, overview.seconds, &names()))
            (load::of_machine(&overview.devices))
            @if !unchecked.is_empty() { section #limits { h2 { "Not checked" } (list(&unchecked)) } }
        },
        environment_note: None,
    }
    .render(environment)
}

fn one(episode: &Episode, names: impl Fn() -> Names) -> Markup {
    let at = moment::show(episode.period_started_unix_seconds, CLOCK);
    html! { section {
        h2 { (name(&words::victim(episode))) " " span.aside { "at " (at) } }
        p {
            @if let Some(symptom) = words::symptom(episode, PATH_COLUMNS) { (symptom) ". " }
            (words::recurrence(episode).unwrap_or_default())
        }
        (finding::all(std::slice::from_ref(&episode.finding), Some(episode.period_seconds), |_| names()))
    } }
}

fn table(title: &str, grouping: Grouping, overview: &Overview) -> Markup {
    let rows = Choice { grouping, ..Choice::default() }.rows(overview);
    html! { @if !rows.is_empty() { section {
        h2 { (title) " " span.aside { "100% is one thread asleep all the time" } }
        div.scrolls { table.figures {
            tr {
                th { (grouping) } th { "Waiting" } th.words { "Mostly for" } th { "Read/s" } th { "Write/s" }
            }
            @for row in rows.iter().take(MAX_ROWS) { tr {
                @let cells = Cells::of(row, grouping, overview.watched_seconds);
                td.words.path { (name(&cells.name)) " " span.aside { (cells.pid) } }
                td { (cells.waiting) }
                td.words.path { (cells.reason) " " code { (name(&cells.leader)) } }
                td { (cells.read) }
                td { (cells.written) }
            } }
        } }
        (left_out(rows.len(), MAX_ROWS))
    } } }
}
