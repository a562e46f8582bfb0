//! The plans of `iocause run`: shown for `--plan`, and their notes before a run.

use crate::exit::{CommandResult, SUCCESS};
use crate::output::{Output, print_note};
use iocause_experiment::grid::Point;
use iocause_experiment::run::{Experiment, Options};
use iocause_report::Report;
use iocause_workload::plan::{Loaded, PlannedCell, Plans};
use std::collections::HashSet;

pub fn show(cells: Vec<(Point, Loaded)>, options: &Options, output: &Output) -> CommandResult {
    let mut plans = Plans::default();
    for (point, Loaded { workload, mut plan }) in cells {
        let refusal = Experiment::check_cell(&point, &workload, options).err();
        plan.refusals.extend(refusal.map(|refusal| refusal.to_string()));
        plan.refusals.dedup();
        let target_settings = point.target_settings.into_iter();
        plan.params.extend(target_settings.map(|(key, value)| (key, value.into())));
        plans.cells.push(PlannedCell { target: point.target_name, plan });
    }
    let printed = output.print(&plans.text(&output.environment));
    output.save(&plans).and(printed)?;
    Ok(SUCCESS)
}

/// Prints each note once.
pub fn print_notes(cells: &[(Point, Loaded)]) {
    let mut said = HashSet::new();
    let notes = cells.iter().flat_map(|(_, loaded)| &loaded.plan.notes);
    notes.filter(|note| said.insert(*note)).for_each(|note| print_note(note));
}
