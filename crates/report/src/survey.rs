//! The text of `iocause survey`.

use crate::estimate;
use crate::figures::{self, Rows};
use crate::table::{heading, paragraph};
use iocause_core::environment::{Environment, Storage};
use iocause_core::text::printable;
use iocause_core::units::{show_bytes, show_nanos, show_plural};
use iocause_experiment::run_result::{Warning, WarningKind};
use iocause_experiment::survey::result::{Case, Survey};

pub fn text(survey: &Survey, environment: &Environment) -> String {
    let storage = &environment.storage;
    let place = storage.directory.as_deref().unwrap_or("this directory");
    let mut text = heading(&format!("{place} has {}", tally(survey)));
    text += &paragraph("  ", &format!("It is {storage}."));
    text += &paragraph("  ", &safe_size(survey, storage));
    let rows = ceilings(survey);
    if !survey.ceilings.is_empty() {
        text += &format!("\n{}{}", heading("Ceilings"), rows.text());
        text += &paragraph("  ", &format!("Intervals are 95%.{}", estimate::key(&rows.text())));
    }
    text.extend(ceiling_notes(survey).iter().map(|note| paragraph("  ", note)));
    text.extend(survey.cases.iter().map(|each| format!("\n{}", case(each))));
    text.extend(warnings(survey).iter().map(|each| format!("\n{}", paragraph("Warning  ", each))));
    text
}

pub(crate) fn ceilings(survey: &Survey) -> Rows {
    let heading = ["load"].into_iter().chain(figures::TITLES).map(str::to_owned).collect();
    let rows = survey.ceilings.iter().filter_map(|ceiling| {
        Some([ceiling.name.clone()].into_iter().chain(figures::entries(ceiling.figures?)).collect())
    });
    Rows { name_columns: 1, rows: [heading].into_iter().chain(rows).collect(), left_out: 0 }
}

/// What each load was, or why it was not measured, and then etcd's verdict.
pub(crate) fn ceiling_notes(survey: &Survey) -> Vec<String> {
    let mut notes: Vec<(Vec<&str>, String)> = Vec::new();
    for ceiling in &survey.ceilings {
        let note = ceiling
            .reason
            .as_ref()
            .map_or(ceiling.load.clone(), |reason| format!("not measured; {reason}"));
        match notes.iter_mut().find(|(_, said)| *said == note) {
            Some((names, _)) => names.push(&ceiling.name),
            None => notes.push((vec![&ceiling.name], note)),
        }
    }
    let etcd = survey.etcd.iter().map(|test| {
        let verdict = match test.passes {
            Some(true) => "It passes etcd's flush test",
            Some(false) => "It FAILS etcd's flush test",
            None => "The flushes were too few or too varied to decide etcd's test",
        };
        format!(
            "{verdict}: over {}, p99 is {}, and must be under {}.",
            show_plural(test.flushes, "flush"),
            estimate::nanos(test.p99_ns),
            show_nanos(test.limit_ns)
        )
    });
    notes
        .into_iter()
        .map(|(names, note)| format!("{}: {note}.", names.join(", ")))
        .chain(etcd)
        .collect()
}

pub(crate) fn tally(survey: &Survey) -> String {
    let present = survey.cases.iter().filter(|case| case.present == Some(true)).count();
    let tried = survey.cases.iter().filter(|case| case.method.is_some() || case.present.is_some());
    format!("{present} of the {} classic problems tried", tried.count())
}

pub(crate) fn safe_size(survey: &Survey, storage: &Storage) -> String {
    match survey.safe_write_bytes {
        _ if storage.is_in_memory() => "It is in memory, so any write size is safe.".to_owned(),
        Some(bytes) => format!(
            "The safe write size is {}: a write of a multiple of it, at an aligned offset, needs no read first.",
            show_bytes(bytes)
        ),
        None => "No safe write size was found.".to_owned(),
    }
}

fn case(case: &Case) -> String {
    let verdict = match case.present {
        Some(true) => "PRESENT",
        Some(false) => "absent",
        None => "unknown",
    };
    let mut text = heading(&format!("{verdict:<8} {}: {}", case.name, case.problem));
    text += &paragraph("         ", &case.evidence);
    if case.present == Some(true) {
        if let Some(slowdown) = case.slowdown {
            text += &paragraph("  Cost   ", &estimate::change(slowdown));
        }
        text += &paragraph("  Fix    ", &case.advice);
        if let Some(gain) = case.fix_gain {
            let gain = estimate::change(gain.inverse());
            text += &paragraph("         ", &format!("Through iocause's cache library: {gain}"));
        }
        text += &format!("  Again  {}\n", printable(&case.command));
    }
    text
}

/// Only what others did to the machine: a survey is short by design, and its controls are cached.
pub(crate) fn warnings(survey: &Survey) -> Vec<String> {
    let first = |kind| {
        let mut warnings = survey.cases.iter().flat_map(|case| &case.warnings);
        warnings.find(|warning| warning.warning == kind)
    };
    let line = |warning: &Warning| format!("{} {}", warning.text, warning.remedy);
    [WarningKind::OtherTraffic, WarningKind::CacheState]
        .into_iter()
        .filter_map(first)
        .map(line)
        .collect()
}
