//! `iocause report`: shows a saved result again.

use crate::exit::{BAD_INPUT, CommandResult, OrExit, SUCCESS};
use crate::output::{Destination, check_apart, print_stdout, read_result};
use anyhow::{Context, anyhow};
use iocause_core::text::{from_os, printable};
use iocause_report::SavedResult;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  iocause report result.json
  iocause report result.json --html result.html
  iocause report grid.json --csv grid.csv")]
pub struct Args {
    /// A result that any command saved with --json ('-' is standard input)
    #[arg(value_name = "RESULT")]
    input: PathBuf,
    /// Write one self-contained page with pictures, in place of the text ('-' is standard output)
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the grid of a `run` as CSV, a row for each cell, in place of the text
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
}

pub fn run(args: Args) -> CommandResult {
    let outputs = [args.html.as_deref(), args.csv.as_deref()];
    check_apart(&outputs, &[&args.input], "the input")?;
    let [html, csv] = outputs.map(Destination::optional);
    let (html, csv) = (html?, csv?);
    let name = printable(&from_os(&args.input));
    let saved = read_result(&args.input).and_then(|json| Ok(SavedResult::parse(&json)?));
    let SavedResult { kind, environment, body } =
        saved.with_context(|| name.clone()).or_exit(BAD_INPUT)?;
    if html.is_none() && csv.is_none() {
        print_stdout(&body.text(&environment))?;
    }
    if let Some(destination) = csv {
        let no_grid = || anyhow!("{name}: it is a result of '{kind}', and only 'run' gives a grid");
        destination.write(body.csv().ok_or_else(no_grid).or_exit(BAD_INPUT)?.as_bytes())?;
    }
    if let Some(destination) = html {
        destination.write(body.html(&environment).as_bytes())?;
    }
    Ok(SUCCESS)
}
