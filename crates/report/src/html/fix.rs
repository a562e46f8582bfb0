//! The page of `fix`.

use super::chart::bars::{self, Bar};
use super::page::{Page, emulation_notice};
use super::words::{command, left_out, list, warnings};
use crate::explain::{Names, Tone};
use crate::fix as text;
use crate::result::directory;
use iocause_core::environment::Environment;
use iocause_core::units::show_bytes;
use iocause_fix::result::{ActionKind, FixResult};
use maud::{Markup, html};

const MAX_ACTIONS: usize = 24;

pub fn page(result: &FixResult, environment: &Environment) -> String {
    let names = Names::under(directory(environment));
    let (verdict, tone) = match (!result.is_data_in_doubt(), text::has_nothing_to_show(result)) {
        (false, _) => ("failed", Some(Tone::Problem)),
        (true, false) => ("done", Some(Tone::Fine)),
        (true, true) => ("unchanged", None),
    };
    let losses = (result.lost_writes.iter())
        .map(|lost| format!("{}: {}.", names.of(&lost.path), text::loss(lost)));
    let failures = (result.failed_flushes.iter())
        .map(|failed| format!("{}: {}.", names.of(&failed.path), text::failure(failed)));
    let list_use = result.list.iter().map(|it| text::list_use(it, names.of(&it.path)));
    let remarks: Vec<String> =
        list_use.chain(result.remarks.clone()).chain(text::gain(result)).collect();
    let skipped: Vec<String> = (result.skipped.iter())
        .map(|skipped| format!("{}: {}", names.of(&skipped.path), skipped.reason))
        .collect();
    Page {
        kind: "fix",
        verdict,
        tone,
        headline: text::headline(result).trim_start_matches("iocause fix: "),
        subject: result.arguments.trim_start_matches("-- "),
        lead: html! {
            @if let Some(status @ 1..) = result.exit_status {
                p.aside { "The command ended with status " (status) "." }
            }
            (emulation_notice(environment))
            (warnings(losses.chain(failures)))
            (list(&remarks))
        },
        body: html! {
            section #actions {
                h2 { "What was done" }
                @if text::has_nothing_to_show(result) {
                    p { "Nothing. " (text::SCOPE) }
                    (command(&format!("iocause explain {}", result.arguments)))
                } @else {
                    (actions(result, &names))
                    @if result.measurement.is_none() {
                        p.caption { "The program ran once, so the time saved was not measured." }
                    }
                }
            }
            @if !skipped.is_empty() { section #skipped { h2 { "Skipped" } (list(&skipped)) } }
        },
        environment_note: None,
    }
    .render(environment)
}

fn actions(result: &FixResult, names: &Names) -> Markup {
    let kinds = [
        (ActionKind::ReadAhead, "read", "read from the device before the program needed it"),
        (ActionKind::FlushBehind, "write", "handed to write-back early"),
        (ActionKind::Coalesce, "both", "small writes gathered into whole blocks"),
        (ActionKind::Prefetch, "read", "fetched by a list, or ahead of a tree walk"),
        (ActionKind::DeferFlush, "write", "flushed once, at the end"),
    ];
    let shown = &result.actions[..result.actions.len().min(MAX_ACTIONS)];
    let full_bytes = shown.iter().map(|action| action.bytes).max().unwrap_or(0);
    let bars_of = |kind: ActionKind, class: &'static str| -> Vec<Bar> {
        let actions = shown.iter().filter(|action| action.action == kind);
        let bars = actions.map(|action| Bar {
            label: names.of(&action.path),
            class,
            amount: Some((action.bytes as f64, show_bytes(action.bytes) + &text::detail(action))),
        });
        bars.collect()
    };
    html! {
        @for (kind, class, meaning) in kinds {
            @let bars = bars_of(kind, class);
            @if !bars.is_empty() { figure.paths {
                h4 { (kind.name()) " " span.aside { (meaning) } }
                (bars::draw(&bars, full_bytes as f64))
            } }
        }
        (left_out(result.actions.len(), MAX_ACTIONS))
    }
}
