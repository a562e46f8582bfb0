//! The frame of every page: the verdict first, the environment and the command last.

use super::section::environment;
use super::words::{capitalised, command, name, prose};
use crate::explain::Tone;
use iocause_core::environment::Environment;
use iocause_core::text::printable;
use iocause_experiment::run_result::Provenance;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::collections::BTreeSet;

const STYLE: &str = include_str!("style.css");
/// The page loads nothing and runs nothing, and tells the browser to hold it to that.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub struct Page<'a> {
    /// The command that made the result.
    pub kind: &'static str,
    /// A word or two, in the colour of `tone`.
    pub verdict: &'a str,
    pub tone: Option<Tone>,
    pub headline: &'a str,
    /// What was explained, run or compared.
    pub subject: &'a str,
    /// What must be read together with the headline.
    pub lead: Markup,
    pub body: Markup,
    /// Where the environment is not that of the measurement, says whose it is.
    pub environment_note: Option<&'static str>,
}

pub fn begins(head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head);
    head.starts_with(DOCTYPE.0) && head.contains(POLICY) && head.contains(" · iocause ")
}

impl Page<'_> {
    pub fn render(self, environment: &Environment) -> String {
        let title =
            html! { title { (self.verdict) ": " (name(self.subject)) " · iocause " (self.kind) } };
        let content = html! {
            header.(tone_class(self.tone)) {
                p.kind { "iocause " (self.kind) }
                h1 { span.verdict { (self.verdict) } " " (prose(&capitalised(self.headline))) }
                @if !self.subject.is_empty() { p.subject { code { (prose(self.subject)) } } }
                (self.lead)
            }
            (self.body)
            (environment::section(environment, self.environment_note))
            section #repeat { h2 { "To repeat it" } (command(&environment.command)) }
        };
        // Our own markup has no control characters, so one pass shows all of the user's as text.
        let [title, content] = [title, content].map(|markup| PreEscaped(printable(&markup.0)));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    (title)
                    style { (PreEscaped(STYLE)) }
                }
                body { main { (content) } }
            }
        };
        page.into_string() + "\n"
    }
}

pub fn tone_class(tone: Option<Tone>) -> &'static str {
    match tone {
        Some(Tone::Problem) => "problem",
        Some(Tone::Fine) => "fine",
        Some(Tone::Doubt) => "doubt",
        None => "neutral",
    }
}

/// Says which figures are not those of real storage, given where each cell's came from.
pub fn provenance_notices(provenances: &BTreeSet<Option<Provenance>>) -> Markup {
    let which = if provenances.len() == 1 { "These figures" } else { "Figures with this mark" };
    let meanings = [
        (Provenance::Modelled, "come from a model. No I/O was done for them."),
        (Provenance::Emulated, "were measured on an emulated disk, whose delays are made up."),
    ];
    html! { @for (provenance, meaning) in meanings { @if provenances.contains(&Some(provenance)) {
        p.notice { span.tag { (provenance.name()) } " " (which) " " (meaning) }
    } } }
}

/// The notice for a result whose directory is on the lab's disk.
pub fn emulation_notice(environment: &Environment) -> Markup {
    let provenance = environment.storage.emulated_disk.as_ref().map(|_| Provenance::Emulated);
    provenance_notices(&BTreeSet::from([provenance]))
}
