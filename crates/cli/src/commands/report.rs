//! `iocause report`: shows a saved result again, or exports it or a recording.

use crate::exit::{BAD_INPUT, CommandResult, OrExit, SUCCESS};
use crate::output::{
    Destination, FormatSet, OutputArgs, SecretArgs, check_apart, print_note, print_stdout,
};
use crate::saved_result::read_result;
use anyhow::{Context, anyhow};
use iocause_core::text::show_name;
use iocause_report::format::{FORMATS, Format, Renderer, StartTrace};
use iocause_report::{SavedResult, Screen};
use iocause_traces::trace_file::TraceFile;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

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
    /// For a result of explain, also show what was ruled out, the stacks, and the files and waits that took little time
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    output: OutputArgs<Exports>,
}

struct Exports;

impl FormatSet for Exports {
    fn help(format: &Format) -> Option<&'static str> {
        format.export_help
    }

    /// A trace is read once, and is no result, so its format goes alone.
    fn restrict(flag: clap::Arg, format: &Format) -> clap::Arg {
        let others = FORMATS.iter().filter(|it| it.export_help.is_some() && it.flag != format.flag);
        match format.renderer {
            Renderer::Trace(_) => flag.conflicts_with_all(others.map(|other| other.flag)),
            Renderer::Result(_) | Renderer::Grid(_) => flag,
        }
    }
}

pub fn run(args: Args) -> CommandResult {
    check_apart(&args.output.paths(), [&args.input], "the input")?;
    let destinations = args.output.destinations()?;
    if let [(Format { renderer: Renderer::Trace(start), .. }, destination)] = &destinations[..] {
        return export_trace(&args, *start, destination);
    }
    let name = show_name(&args.input);
    let saved = read_result(&args.input).and_then(|json| Ok(SavedResult::parse(&json)?));
    let SavedResult { kind, mut environment, mut body } =
        saved.with_context(|| name.clone()).or_exit(BAD_INPUT)?;
    environment.command = args.secrets.shown(&environment.command);
    body.edit_command_lines(&|line| args.secrets.shown(line));
    if destinations.is_empty() {
        print_stdout(&body.text_on(Screen::of(io::stdout(), args.verbose), &environment))?;
    }
    // Every format is made before any is written, so that a refusal changes no file.
    let texts = destinations.iter().map(|(format, _)| format.render(&kind, &environment, &*body));
    let no_grid = || anyhow!("{name}: it is a result of '{kind}', and only 'run' gives a grid");
    let texts = texts.collect::<Option<Vec<_>>>().ok_or_else(no_grid).or_exit(BAD_INPUT)?;
    for ((_, destination), text) in destinations.iter().zip(texts) {
        destination.write(text?.as_bytes())?;
    }
    Ok(SUCCESS)
}

fn export_trace(args: &Args, start: StartTrace, destination: &Destination) -> CommandResult {
    let input = &args.input;
    let trace = TraceFile::open(input, &[]).or_exit(BAD_INPUT)?;
    let subject = trace
        .header()
        .map_or_else(|| show_name(input), |header| args.secrets.shown(&header.command));
    let mut writing = destination.begin()?;
    let mut out = BufWriter::new(writing.file());
    let mut writer = start(&mut out, &subject, trace.evidence());
    let cut = trace.read(&mut *writer).or_exit(BAD_INPUT)?;
    let written = writer.finish().and_then(|()| out.flush());
    drop(out);
    writing.finish(written)?;
    cut.inspect(|remark| print_note(remark));
    Ok(SUCCESS)
}
