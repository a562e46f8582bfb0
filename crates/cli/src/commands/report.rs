//! `iocause report`: shows a saved result again, or exports it or a recording.

use crate::exit::{BAD_INPUT, CommandResult, OrExit, SUCCESS};
use crate::output::{
    Destination, check_apart, check_distinct, print_note, print_stdout, read_result,
};
use anyhow::{Context, anyhow};
use iocause_core::text::show_name;
use iocause_report::SavedResult;
use iocause_report::perfetto::PerfettoWriter;
use iocause_traces::trace_file::TraceFile;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  iocause report result.json
  iocause report result.json --html result.html
  iocause report grid.json --csv grid.csv
  iocause report app.rec --perfetto app.pftrace")]
pub struct Args {
    /// A result that any command saved with --json, or a recording for --perfetto ('-' is standard input)
    #[arg(value_name = "RESULT")]
    input: PathBuf,
    /// Write one self-contained page with pictures, in place of the text ('-' is standard output)
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the grid of a `run` as CSV, a row for each cell, in place of the text
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write a recording, an strace log or a fio iolog as a trace that Perfetto opens
    #[arg(long, value_name = "FILE", conflicts_with_all = ["html", "csv"])]
    perfetto: Option<PathBuf>,
}

pub fn run(args: Args) -> CommandResult {
    let outputs = [args.html.as_deref(), args.csv.as_deref(), args.perfetto.as_deref()];
    check_apart(&outputs, [&args.input], "the input")?;
    check_distinct(&outputs)?;
    let [html, csv, perfetto] = outputs.map(Destination::optional);
    if let Some(destination) = perfetto? {
        return export_trace(&args.input, &destination);
    }
    let (html, csv) = (html?, csv?);
    let name = show_name(&args.input);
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

fn export_trace(input: &Path, destination: &Destination) -> CommandResult {
    let trace = TraceFile::open(input, &[]).or_exit(BAD_INPUT)?;
    let subject = trace.header().map_or_else(|| show_name(input), |header| header.command.clone());
    let mut writing = destination.begin()?;
    let mut writer =
        PerfettoWriter::new(BufWriter::new(writing.file()), &subject, trace.evidence());
    let cut = trace.read(&mut writer).or_exit(BAD_INPUT)?;
    let written = writer.finish();
    writing.finish(written)?;
    cut.inspect(|remark| print_note(remark));
    Ok(SUCCESS)
}
