//! `iocause compare`: sets saved results side by side.

use crate::exit::{BAD_INPUT, CommandResult, Failure, GATE_TRIPPED, OrExit, SUCCESS};
use crate::output::{OutputArgs, check_apart};
use crate::saved_result::read_result;
use anyhow::{Context, anyhow};
use iocause_core::text::{from_os, printable};
use iocause_core::units::parse_percent;
use iocause_experiment::compare::{Saved, compare};
use iocause_experiment::comparison::{Comparison, Pair};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// Results saved by `run --json`. Each later one is compared with the first
    #[arg(required = true, num_args = 2.., value_name = "RESULT")]
    results: Vec<PathBuf>,
    /// Exit with status 3 if a later result is measurably slower, and by more than this, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_if_slower: Option<f64>,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> CommandResult {
    check_apart(&args.output.paths(), &args.results, "one of the results")?;
    let output = args.output.open("compare", Path::new("."))?;
    let load = |path: &PathBuf| load(path).with_context(|| printable(&from_os(path)));
    let saved: Vec<Saved> =
        args.results.iter().map(load).collect::<Result<_, _>>().or_exit(BAD_INPUT)?;
    let comparison = compare(&saved[0], &saved[1..]).or_exit(BAD_INPUT)?;
    output.save(&comparison)?;
    output.print(&iocause_report::compare::text(&comparison))?;
    args.fail_if_slower.map_or(Ok(SUCCESS), |percent| gate(&comparison, percent))
}

fn load(path: &Path) -> anyhow::Result<Saved> {
    Ok(Saved::parse(&from_os(path), &read_result(path)?)?)
}

fn gate(comparison: &Comparison, percent: f64) -> CommandResult {
    let name = |pair: &Pair| {
        format!("{} {}", comparison.results[pair.result], pair.cell).trim_end().to_owned()
    };
    let slower: Vec<String> = comparison
        .pairs
        .iter()
        .filter(|pair| pair.is_slower_by(percent / 100.0))
        .map(name)
        .collect();
    if slower.is_empty() {
        return Ok(SUCCESS);
    }
    let error = anyhow!("more than {percent}% slower: {}", printable(&slower.join("; ")));
    Err(Failure { status: GATE_TRIPPED, error })
}
