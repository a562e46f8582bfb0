//! The page of `survey`.

use super::chart::intervals::{self, Row};
use super::page::{Page, emulation_notice, tone_class};
use super::run::time_row;
use super::section::figures;
use super::words::{capitalised, command, list, name, prose, warnings};
use crate::explain::Tone;
use crate::{estimate, survey as text};
use iocause_core::environment::Environment;
use iocause_core::units::show_plural;
use iocause_experiment::survey::result::{Case, Survey};
use maud::{Markup, html};

const MAX_CASES: usize = 32;
const ARMS: [&str; 3] = ["the case", "its control", "through the cache library"];

pub fn page(survey: &Survey, environment: &Environment) -> String {
    let storage = &environment.storage;
    let has = |present| survey.cases.iter().any(|case| case.present == present);
    let (verdict, tone) = match (has(Some(true)), has(None)) {
        _ if survey.etcd.as_ref().is_some_and(|test| test.passes == Some(false)) => {
            ("problems", Tone::Problem)
        }
        (true, _) => ("problems", Tone::Problem),
        (false, true) => ("inconclusive", Tone::Doubt),
        (false, false) => ("none found", Tone::Fine),
    };
    let row = |case: &Case| Row {
        label: format!("{} ({})", case.name, presence(case).0),
        estimate: case.slowdown,
        ..Row::default()
    };
    Page {
        kind: "survey",
        verdict,
        tone: Some(tone),
        headline: &format!("this storage has {}", text::tally(survey)),
        subject: storage.directory.as_deref().unwrap_or_default(),
        lead: html! {
            p { "It is " (prose(&storage.to_string())) ". " (text::safe_size(survey, storage)) }
            (emulation_notice(environment))
            (warnings(text::warnings(survey)))
        },
        body: html! {
            (figures::section("Ceilings", &text::ceilings(survey), list(&text::ceiling_notes(survey))))
            section #ratios {
                h2 { "Each case against its control" }
                (intervals::ratios(&survey.cases.iter().map(row).collect::<Vec<_>>()))
                p.caption { (intervals::RATIO_CAPTION) }
            }
            @for each in survey.cases.iter().take(MAX_CASES) { (case(each)) }
        },
        environment_note: None,
    }
    .render(environment)
}

fn presence(case: &Case) -> (&'static str, Tone) {
    match case.present {
        Some(true) => ("present", Tone::Problem),
        Some(false) => ("absent", Tone::Fine),
        None => ("unknown", Tone::Doubt),
    }
}

fn case(case: &Case) -> Markup {
    let (word, tone) = presence(case);
    let arms = ARMS.into_iter().zip(&case.cells);
    let rows: Vec<Row> = arms.map(|(label, cell)| time_row(label.to_owned(), cell)).collect();
    html! { article.finding.(tone_class(Some(tone))) {
        h3 { span.verdict { (word) } " " (name(&case.name)) ": " (prose(&case.problem)) }
        p { (prose(&case.evidence)) }
        (intervals::times(&rows))
        @if case.present == Some(true) { dl {
            dt { "Fix" } dd { (prose(&case.advice)) }
            @if let Some(gain) = case.fix_gain {
                dt { "Cache library" }
                dd { (capitalised(&estimate::change(gain.inverse()))) }
            }
        } }
        (command(&case.command))
        @if let Some(method) = case.method { p.caption {
            (show_plural(method.rounds.into(), "round")) ". " (intervals::TIME_CAPTION)
        } }
    } }
}
