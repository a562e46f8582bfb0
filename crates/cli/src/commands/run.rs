//! `iocause run`: runs a workload, or a grid of them, in rounds.

use super::plan;
use crate::exit::{BAD_INPUT, CommandResult, FAILURE, Failure, OrExit, SUCCESS};
use crate::output::{DirArgs, FormatSet, Output, OutputArgs, check_apart, print_stderr};
use crate::status_line::StatusLine;
use iocause_core::text::{from_os, printable};
use iocause_core::units::{parse_duration, show_share};
use iocause_experiment::builtins;
use iocause_experiment::executor::LocalExecutor;
use iocause_experiment::grid::{Grid, GridRequest};
use iocause_experiment::rounds::Length;
use iocause_experiment::run::{Experiment, Listener, Options, RunError, analyse};
use iocause_experiment::run_result::RunResult;
use iocause_experiment::source::Source;
use iocause_report::format::{Format, Renderer};
use iocause_runner::trial::{Overwrite, Progress};
use iocause_sys::interrupt;
use iocause_workload::Place;
use iocause_workload::builtin::Builtin;
use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
#[command(after_help = after_help())]
pub struct Args {
    /// A built-in name, a fio job file, a PostMark config or a recording
    workload: PathBuf,
    /// Set a key of the workload or of the target
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Run with each value of a key; several make a grid
    #[arg(long, value_name = "KEY=A,B,…")]
    vary: Vec<String>,
    /// Where to run: native, lab:SPEC or model:POLICY; several are compared
    #[arg(long, value_name = "TARGET")]
    on: Vec<String>,
    /// Run every cell this many times [default: until the intervals are tight or --budget ends]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    rounds: Option<u32>,
    /// Start no round that would end after this time
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration, conflicts_with = "rounds")]
    budget: Duration,
    /// Print the jobs, the files and the space needed, and do no I/O
    #[arg(long)]
    plan: bool,
    /// Let the workload write to an existing file or block device that it names
    #[arg(long)]
    allow_overwrite: bool,
    #[command(flatten)]
    dir: DirArgs,
    #[command(flatten)]
    output: OutputArgs<RunFormats>,
}

struct RunFormats;

impl FormatSet for RunFormats {
    fn help(format: &Format) -> Option<&'static str> {
        format.save_help
    }

    fn restrict(flag: clap::Arg, format: &Format) -> clap::Arg {
        let needs_grid = matches!(format.renderer, Renderer::Grid(_));
        if needs_grid { flag.conflicts_with("plan") } else { flag }
    }
}

fn after_help() -> String {
    let line = |builtin: &Builtin| format!("  {:<12} {}\n", builtin.name, builtin.summary);
    let builtins: String = builtins::ALL.iter().map(line).collect();
    format!(
        "Built-in workloads (--plan shows their keys):\n{builtins}\nExamples:\n  \
         iocause run overwrite --vary write_size=1448,4096 --vary cache=cold,warm\n  \
         sudo iocause run overwrite --on lab:fs=xfs --vary block=4k,32k"
    )
}

pub fn run(args: Args) -> CommandResult {
    check_apart(&args.output.paths(), [&args.workload], "the workload")?;
    let options = Options {
        executor: &LocalExecutor,
        dir: args.dir.checked()?,
        length: args
            .rounds
            .map_or(Length::UntilTight { budget: args.budget, least_rounds: 1 }, Length::Rounds),
        overwrite: if args.allow_overwrite { Overwrite::Allowed } else { Overwrite::Never },
        diagnoses: true,
    };
    let source = Source::open(&args.workload, options.dir).or_exit(BAD_INPUT)?;
    let request = GridRequest {
        targets: &args.on,
        set: &args.set,
        vary: &args.vary,
        workload_has_size: source.has_size_key(),
    };
    let grid = Grid::new(request).or_exit(BAD_INPUT)?;
    let (mut cells, cell_count) = (Vec::new(), grid.points.len());
    for point in grid.points {
        let loaded = source.load(&point.workload_settings).or_exit(BAD_INPUT)?;
        Grid::check_weight(cell_count, &loaded.workload).or_exit(BAD_INPUT)?;
        let named =
            loaded.workload.files.iter().filter(|file| matches!(file.place, Place::Named { .. }));
        let named = named.map(|file| file.place.path());
        check_apart(&args.output.paths(), named, "a file of the workload")?;
        cells.push((point, loaded));
    }
    if args.plan {
        return plan::show(cells, &options, &args.output.open("plan", options.dir)?);
    }
    let cells = plan::accept(cells)?;
    let experiment = Experiment { name: from_os(&args.workload), factors: grid.factors, cells };
    measure(&experiment, &options, &args.output.open("run", options.dir)?)
}

fn measure(experiment: &Experiment, options: &Options, output: &Output) -> CommandResult {
    interrupt::install();
    let (result, outcome) = experiment.run(options, &RunMonitor::new(output));
    // A run that was refused must not replace an earlier result with an empty one.
    if result.cells.iter().any(|cell| !cell.trials.is_empty()) {
        let saved = output.save(&result);
        output.print(&iocause_report::run::text(&result, &output.environment))?;
        saved?;
    }
    outcome.map(|()| SUCCESS).map_err(failure)
}

pub fn failure(error: RunError) -> Failure {
    let status = match &error {
        RunError::Interrupted(interrupted) => interrupted.exit_status(),
        _ if error.is_bad_input() => BAD_INPUT,
        _ => FAILURE,
    };
    Failure { status, error: error.into() }
}

/// Shows progress, and saves the result as it grows.
struct RunMonitor<'a> {
    output: &'a Output,
    status: StatusLine,
    trial_name: RefCell<String>,
    /// `None` once saving has failed.
    next_save: Cell<Option<Instant>>,
}

impl<'a> RunMonitor<'a> {
    fn new(output: &'a Output) -> Self {
        let next_save = Cell::new(output.saves_so_far().then(Instant::now));
        Self { output, status: StatusLine::new(), trial_name: RefCell::default(), next_save }
    }
}

impl Listener for RunMonitor<'_> {
    fn trial_starts(&self, result: &RunResult, cell: usize) {
        let name =
            format!("round {} {}", result.method.rounds + 1, result.label(&result.cells[cell]));
        self.status.show(&name);
        self.trial_name.replace(name.trim_end().to_owned());
    }

    fn trial_advances(&self, progress: &Progress) {
        let done = progress
            .share_done
            .map_or_else(|| format!("{} s", progress.elapsed.as_secs()), show_share);
        self.status.show(&format!("{}: {} {done}", self.trial_name.borrow(), progress.activity));
    }

    fn trial_ended(&self, result: &mut RunResult) {
        /// A result this quick to save is saved after every trial. A larger one could take longer
        /// than its trials do, so saving it gets a fifth of the time.
        const CHEAP: Duration = Duration::from_millis(50);
        let start = Instant::now();
        if self.next_save.get().is_none_or(|due| start < due) {
            return;
        }
        analyse(result);
        let saved = self.output.save_so_far(result);
        let pause = if start.elapsed() < CHEAP { Duration::ZERO } else { start.elapsed() * 5 };
        self.next_save.set(saved.is_ok().then(|| start + pause));
        if let Err(error) = saved {
            print_stderr(&format!(
                "iocause: {}; trying again at the end\n",
                printable(&format!("{error:#}"))
            ));
        }
    }
}
