//! `iocause survey`: measures this storage's ceilings, and tries the classic cases on it.

use crate::exit::{CommandResult, SUCCESS};
use crate::output::{DirArgs, OutputArgs};
use crate::status_line::StatusLine;
use iocause_core::units::parse_duration;
use iocause_experiment::executor::LocalExecutor;
use iocause_experiment::survey;
use iocause_sys::interrupt;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Args {
    /// About how long to take. The cases are sized to fit
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    budget: Duration,
    #[command(flatten)]
    dir: DirArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> CommandResult {
    let dir = args.dir.checked()?;
    let output = args.output.open("survey", dir)?;
    interrupt::install();
    let status = StatusLine::new();
    let (survey, outcome) =
        survey::run(&LocalExecutor, dir, args.budget, &|doing| status.show(doing));
    drop(status);
    if !survey.cases.is_empty() || !survey.ceilings.is_empty() {
        let saved = output.save(&survey);
        output.print(&iocause_report::survey::text(&survey, &output.environment))?;
        saved?;
    }
    outcome.map(|()| SUCCESS).map_err(super::run::failure)
}
