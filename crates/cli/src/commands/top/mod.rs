//! `iocause top`: who waits for storage, on which files, why, and who keeps it busy.

mod cursor;
mod session;
mod terminal;

use super::machine::{ScopeArgs, parse_positive_duration};
use crate::exit::{BAD_INPUT, CommandResult, Failure, OrExit, SUCCESS};
use crate::output::{Output, OutputArgs, print_stderr};
use anyhow::{Context, anyhow};
use cursor::Cursor;
use iocause_core::environment::Environment;
use iocause_core::secrets::masked;
use iocause_monitor::history::History;
use iocause_monitor::store::StoreReader;
use iocause_monitor::{Summary, moment};
use iocause_report::{Report, Screen};
use session::Source;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How long one report watches, unless it is told.
const DEFAULT_DURATION: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "\
On a terminal it shows a screen, whose keys ? lists. With --for, --json or --html, or
with no terminal, it prints one report.

Examples:
  sudo iocause top
  sudo iocause top --device nvme0n1 --for 10s
  sudo iocause top --store /var/lib/iocause --at 03:00
  sudo iocause top --store /var/lib/iocause --at 02:55 --for 15m --html incident.html")]
pub struct Args {
    /// Print one report that covers this much time, starting now or at --at, or ending with --store
    #[arg(long = "for", value_name = "TIME", value_parser = parse_positive_duration)]
    duration: Option<Duration>,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Show the history that iocause monitor keeps there
    #[arg(long, value_name = "DIR", conflicts_with_all = ["device", "cgroup"])]
    store: Option<PathBuf>,
    /// The moment to show: 03:00, an ISO 8601 time, @UNIX_SECONDS or '10m ago'
    #[arg(long, value_name = "TIME", requires = "store", value_parser = moment::parse)]
    at: Option<u64>,
    /// In a report, list every process and finding, and the kernel's stacks
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> CommandResult {
    let has_terminal = io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    let is_screen = has_terminal && args.duration.is_none() && args.output.chosen.is_empty();
    let output = args.output.open("top", Path::new("."))?;
    let summary = match &args.store {
        Some(path) => {
            let mut store = StoreReader::open(path).or_exit(BAD_INPUT)?;
            if is_screen {
                stored(&mut store, &args)?;
                return session::run(Source::Stored(store), Cursor::at(args.at));
            }
            stored(&mut store, &args)?
        }
        None if is_screen => {
            return session::run(Source::live(args.scope.start(None)?)?, Cursor::at(None));
        }
        None => watched(&args)?,
    };
    report(summary, output, args.verbose)
}

fn watched(args: &Args) -> Result<Summary, Failure> {
    let duration = args.duration.unwrap_or(DEFAULT_DURATION);
    let (collector, mut summary) = (args.scope.start(Some(duration))?, Summary::default());
    let tracer = collector.watch.tracer.name();
    print_stderr(&format!(
        "Watching with {tracer} for {duration:?}. Ctrl-C gives the report now.\n"
    ));
    for entry in collector {
        summary.add(entry.context("the watch failed")?);
    }
    Ok(summary)
}

fn stored(store: &mut StoreReader, args: &Args) -> Result<Summary, Failure> {
    let extent = store.extent().unwrap_or_default();
    let span =
        match (args.at, args.duration.map(|it| u64::try_from(it.as_nanos()).unwrap_or(u64::MAX))) {
            (Some(at), Some(ns)) => at..at.saturating_add(ns),
            (None, Some(ns)) => extent.end.saturating_sub(ns)..extent.end,
            (at, None) => Cursor::at(at).span(&extent),
        };
    let summary = Summary::of(store, span.clone());
    if summary.watch().is_none() {
        let why = cursor::nothing_in(&span, &extent, &summary);
        return Err(anyhow!(why)).or_exit(BAD_INPUT);
    }
    Ok(summary)
}

fn report(summary: Summary, mut output: Output, is_verbose: bool) -> CommandResult {
    if let Some(watch) = summary.watch() {
        let command = masked(&output.environment.command);
        output.environment = Environment { command, ..watch.environment.clone() };
    }
    let overview = summary.finish().context("the watch ended before it had seen anything")?;
    output.environment.started_unix_seconds = Some(overview.started_unix_seconds as u64);
    let printed =
        output.print(&overview.text_on(Screen::of(io::stdout(), is_verbose), &output.environment));
    output.save(&overview).and(printed)?;
    Ok(SUCCESS)
}
