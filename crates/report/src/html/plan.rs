//! The page of `run --plan`. Nothing was measured, so there is nothing to draw.

use super::page::Page;
use super::words::{left_out, prose};
use crate::explain::Tone;
use iocause_core::environment::Environment;
use iocause_workload::plan::Plans;
use maud::html;

const MAX_CELLS: usize = 16;
const MAX_LINES: usize = 200;

pub fn page(plans: &Plans, environment: &Environment) -> String {
    let is_refused = plans.cells.iter().any(|cell| !cell.plan.refusals.is_empty());
    Page {
        kind: "run --plan",
        verdict: if is_refused { "refused" } else { "plan" },
        tone: is_refused.then_some(Tone::Problem),
        headline: if is_refused { "the run would be refused" } else { "the run would go ahead" },
        subject: plans.cells.first().map_or("", |cell| &cell.plan.workload),
        lead: html! { p.aside { "No I/O was done." } },
        body: html! {
            @for cell in plans.cells.iter().take(MAX_CELLS) {
                @let styled = crate::plan::text(&cell.plan, &cell.target);
                @let text = anstream::adapter::strip_str(&styled).to_string();
                section {
                    pre.scrolls { @for line in text.lines().take(MAX_LINES) { (prose(line)) br; } }
                    (left_out(text.lines().count(), MAX_LINES))
                }
            }
            (left_out(plans.cells.len(), MAX_CELLS))
        },
        environment_note: None,
    }
    .render(environment)
}
