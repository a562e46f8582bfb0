//! The report of `explain`, for a terminal.
//!
//! The first screen is for someone on call: what is wrong, what to do, and where the time went. A row
//! earns its place there by what it cost against the whole run. The page shares its words and its
//! choice of rows with these modules.

pub(crate) mod devices;
pub(crate) mod files;
pub(crate) mod finding;
pub(crate) mod foot;
pub(crate) mod head;
mod names;
mod tone;
pub(crate) mod waits;

pub(crate) use names::{Names, process as process_name};
pub(crate) use tone::Tone;

use crate::screen::Screen;
use crate::table::wrap;
use anstyle::Style;
use iocause_diagnose::diagnosis::{Diagnosis, WaitAccount};
use iocause_diagnose::explanation::Explanation;
use iocause_diagnose::finding::Finding;
use iocause_diagnose::profile::TimeUse;
use std::borrow::Borrow;
use std::path::Path;

const DIM: Style = Style::new().dimmed();
const SHOWN_FRAMES: usize = 4;
/// What took less of the run than this gets no row on the first screen...
const TELLING_SHARE: f64 = 0.02;
/// ...nor does what took less time than this, however short the run was.
const TELLING_SECONDS: f64 = 0.002;

/// The first screen, at full width. Paths under `here` are shown relative to it.
pub fn text(explanation: &Explanation, here: &Path) -> String {
    text_on(Screen::default(), explanation, here)
}

pub fn text_on(screen: Screen, explanation: &Explanation, here: &Path) -> String {
    let (diagnosis, view) = (&explanation.diagnosis, View { screen, names: Names::under(here) });
    let groups = finding::groups(&diagnosis.findings);
    let mut sections = vec![head::text(explanation, &view)];
    sections.extend(
        (0..groups.len()).map(|place| finding::text(&groups, place, diagnosis.seconds, &view)),
    );
    sections.extend([
        waits::text(diagnosis, &view),
        waits::stalls_text(&diagnosis.account, &view),
        files::text(diagnosis, &view),
        devices::text(diagnosis, &view) + &foot::text(explanation, &view),
    ]);
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

/// The findings of a workload, whose files are shown without their scratch directory.
pub(crate) fn findings(findings: &[Finding], seconds: f64) -> String {
    let (groups, screen) = (finding::groups(findings), Screen::default());
    let shown = |place: usize| {
        let view = View { screen, names: Names::beside(groups[place].first) };
        format!("\n{}", finding::text(&groups, place, Some(seconds), &view))
    };
    (0..groups.len()).map(shown).collect()
}

/// What a finding rests on, and what to do about it.
pub(crate) fn evidence_and_cures(found: &Finding, screen: Screen) -> String {
    let view = View::of_machine(screen);
    finding::evidence(found, &view) + &finding::cures(&found.advice, &view)
}

pub(crate) fn stalls(account: &WaitAccount, screen: Screen) -> String {
    waits::stalls_text(account, &View::of_machine(screen))
}

struct View {
    screen: Screen,
    names: Names,
}

impl View {
    /// With every path whole.
    fn of_machine(screen: Screen) -> Self {
        Self { screen, names: Names::under(Path::new("/")) }
    }

    fn paragraph(&self, lead: &str, text: &str) -> String {
        wrap(self.screen.columns, lead, text)
    }

    fn aside(&self, lead: &str, text: &str) -> String {
        format!("{DIM}{}{DIM:#}\n", self.paragraph(lead, text).trim_end())
    }

    /// Nothing if there are no frames.
    fn stack(&self, lead: &str, frames: &[impl Borrow<str>], shown: usize) -> String {
        match frames.is_empty() {
            true => String::new(),
            false => self.aside(lead, &frames[..frames.len().min(shown)].join(" ← ")),
        }
    }

    fn either<T>(&self, brief: T, verbose: T) -> T {
        if self.screen.is_verbose { verbose } else { brief }
    }
}

/// The least time that is worth a row. The wait for a CPU is left out of the run, so that a busy
/// machine empties no table.
pub(crate) fn telling_seconds(diagnosis: &Diagnosis) -> f64 {
    let queued = diagnosis.time.iter().find(|time| time.spent_on == TimeUse::RunQueue);
    let own_seconds = diagnosis.seconds.unwrap_or(0.0) - queued.map_or(0.0, |time| time.seconds);
    (own_seconds * TELLING_SHARE).max(TELLING_SECONDS)
}
