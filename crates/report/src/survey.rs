//! The text of `iocause survey`.

use crate::estimate;
use crate::table::{heading, paragraph};
use iocause_core::environment::{Environment, Storage};
use iocause_core::text::printable;
use iocause_core::units::show_bytes;
use iocause_experiment::run_result::{Warning, WarningKind};
use iocause_experiment::survey::result::{Case, Survey};

pub fn text(survey: &Survey, environment: &Environment) -> String {
    let storage = &environment.storage;
    let place = storage.directory.as_deref().unwrap_or("this directory");
    let mut text = heading(&format!("{place} has {}", tally(survey)));
    text += &paragraph("  ", &format!("It is {storage}."));
    text += &paragraph("  ", &safe_size(survey, storage));
    text.extend(survey.cases.iter().map(|each| format!("\n{}", case(each))));
    text.extend(warnings(survey).iter().map(|each| format!("\n{}", paragraph("Warning  ", each))));
    text
}

pub(crate) fn tally(survey: &Survey) -> String {
    let present = survey.cases.iter().filter(|case| case.present == Some(true)).count();
    format!("{present} of the {} classic problems tried", survey.cases.len())
}

pub(crate) fn safe_size(survey: &Survey, storage: &Storage) -> String {
    match survey.safe_write_bytes {
        _ if storage.is_in_memory() => "It is in memory, so any write size is safe.".to_owned(),
        Some(bytes) => format!(
            "The safe write size is {}: aligned multiples of it are written without a read.",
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
