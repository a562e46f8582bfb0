//! `iocause run`: runs a workload, or a grid of them, in rounds.

mod monitor;
mod pasted;
mod plan;
mod ranks;

use crate::exit::{BAD_INPUT, CommandResult, FAILURE, Failure, GATE_TRIPPED, OrExit, SUCCESS};
use crate::output::{
    DirArgs, FormatSet, Output, OutputArgs, check_apart, check_directory, print_note,
};
use anyhow::anyhow;
use iocause_compat::fio::input::arguments::Arguments;
use iocause_compat::host::ThisHost;
use iocause_core::text::printable;
use iocause_core::units::parse_duration;
use iocause_experiment::builtins;
use iocause_experiment::executor::LocalExecutor;
use iocause_experiment::grid::{Grid, GridRequest, Point, Target};
use iocause_experiment::requirement::Requirement;
use iocause_experiment::rounds::Length;
use iocause_experiment::run::{Experiment, Options, RunError, storage_of};
use iocause_experiment::run_result::{Factor, RunResult};
use iocause_experiment::source::Source;
use iocause_report::format::{Format, Renderer};
use iocause_runner::mpi::launched_processes;
use iocause_runner::trial::{Observe, Overwrite};
use iocause_sys::interrupt;
use iocause_workload::builtin::Builtin;
use iocause_workload::plan::Loaded;
use iocause_workload::{Place, Rank};
use monitor::RunMonitor;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

const DEFAULT_BUDGET: Duration = Duration::from_secs(30);
/// A pasted job often outlasts the default budget, and one round would give it no interval.
const LEAST_PASTED_ROUNDS: u32 = 3;

#[derive(clap::Args)]
#[command(after_help = after_help())]
pub struct Args {
    /// A built-in name, a fio job file, a PostMark config or a recording
    #[arg(required_unless_present = "fio_args", conflicts_with = "fio_args")]
    workload: Option<PathBuf>,
    /// A fio command line, in place of WORKLOAD
    #[arg(last = true, value_name = "FIO_ARGS")]
    fio_args: Vec<OsString>,
    /// Set a parameter of the workload or of the target; --plan lists them
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Run with each value of a key; with several keys, run every combination
    #[arg(long, value_name = "KEY=A,B,…")]
    vary: Vec<String>,
    /// Where to run: native, dir:PATH, lab:SPEC or model:POLICY; several are compared
    #[arg(long, value_name = "TARGET")]
    on: Vec<String>,
    /// Run every combination this many times [default: until the confidence intervals are within 5%, or --budget ends]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    rounds: Option<u32>,
    /// Start no round that would end after this time [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with = "rounds")]
    budget: Option<Duration>,
    /// Exit with status 3 unless a figure keeps this bound, such as 'sync.p99<10ms' or 'read.iops>5000'
    #[arg(long, value_name = "FIGURE<LIMIT")]
    require: Vec<Requirement>,
    /// Print the jobs, the files and the space needed, and do no I/O
    #[arg(long)]
    plan: bool,
    /// Let the workload write to an existing file or block device that it names
    #[arg(long)]
    allow_overwrite: bool,
    /// Run on every rank of an MPI job, under mpirun or srun; --dir must be shared by all hosts
    #[arg(long)]
    mpi: bool,
    /// With --mpi, end the job if a rank hangs for this long [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = ranks::parse_timeout, requires = "mpi")]
    rank_timeout: Option<Duration>,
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
         sudo iocause run overwrite --on lab:fs=xfs --vary block=4k,32k\n  \
         iocause run --vary iodepth=1,8,32 -- --name=r --size=1g --rw=randread --ioengine=libaio --direct=1\n  \
         mpirun -n 64 iocause run write-read --mpi --dir /shared"
    )
}

pub fn run(args: Args) -> CommandResult {
    if args.mpi {
        return ranks::run(&args);
    }
    if let Some(count @ 2..) = launched_processes() {
        print_note(&format!("this is one of {count} processes; give --mpi to make them one job"));
    }
    let request = Request::read(&args, Rank::default())?;
    let options = request.options;
    if request.only_plans {
        return plan::show(request.cells, &options, &args.output.open("plan", options.dir)?);
    }
    plan::print_notes(&request.cells);
    let experiment = request.into_experiment();
    let output = open_output(&args, &experiment, options.dir)?;
    interrupt::install();
    let (result, outcome) = experiment.run(&options, &RunMonitor::new(&output));
    conclude(result, outcome, &args.require, &output)
}

/// What the arguments ask for, read and checked.
struct Request<'a> {
    name: String,
    factors: Vec<Factor>,
    cells: Vec<(Point, Loaded)>,
    options: Options<'a>,
    only_plans: bool,
}

impl<'a> Request<'a> {
    fn read(args: &'a Args, rank: Rank) -> Result<Self, Failure> {
        check_apart(&args.output.paths(), &args.workload, "the workload")?;
        let dir = args.dir.checked()?;
        let (source, fio) = match &args.workload {
            Some(path) => (Source::open(path).or_exit(BAD_INPUT)?, Arguments::default()),
            None => pasted::read(&args.fio_args, rank).or_exit(BAD_INPUT)?,
        };
        check_apart(&args.output.paths(), &fio.job_files, "a job file")?;
        let may_overwrite = args.allow_overwrite || fio.allow_overwrite;
        let options = Options {
            executor: &LocalExecutor,
            dir,
            length: length(args),
            overwrite: if may_overwrite { Overwrite::Allowed } else { Overwrite::Never },
            observe: Observe::Causes,
        };
        let request = GridRequest {
            targets: &args.on,
            set: &args.set,
            vary: &args.vary,
            workload_has_size: source.has_size_key(),
        };
        let grid = Grid::new(request).or_exit(BAD_INPUT)?;
        let cells = load_cells(args, &source, grid.points, dir, rank)?;
        check_apart(&args.output.paths(), ThisHost::inputs(), "a file that the workload reads")?;
        let only_plans = args.plan || fio.parse_only;
        for (_, loaded) in &cells {
            fio.check_plan(loaded, false).map_err(|problem| anyhow!(problem)).or_exit(BAD_INPUT)?;
            if !only_plans {
                loaded.runnable().or_exit(BAD_INPUT)?;
            }
        }
        Ok(Self {
            name: source.name().to_owned(),
            factors: grid.factors,
            cells,
            options,
            only_plans,
        })
    }

    fn into_experiment(self) -> Experiment {
        let cells = self.cells.into_iter().map(|(point, loaded)| (point, loaded.workload));
        Experiment { name: self.name, factors: self.factors, cells: cells.collect() }
    }
}

fn open_output(args: &Args, experiment: &Experiment, dir: &Path) -> Result<Output, Failure> {
    let mut output = args.output.open("run", dir)?;
    if let Some((point @ Point { target: Target::Native | Target::Dir(_), .. }, workload)) =
        experiment.cells.first()
    {
        output.environment.storage = storage_of(workload, point.directory(dir)).swap_remove(0);
    }
    Ok(output)
}

fn length(args: &Args) -> Length {
    let least_rounds =
        if args.workload.is_none() && args.budget.is_none() { LEAST_PASTED_ROUNDS } else { 1 };
    let budget = args.budget.unwrap_or(DEFAULT_BUDGET);
    args.rounds.map_or(Length::UntilTight { budget, least_rounds }, Length::Rounds)
}

fn load_cells(
    args: &Args,
    source: &Source,
    points: Vec<Point>,
    dir: &Path,
    rank: Rank,
) -> Result<Vec<(Point, Loaded)>, Failure> {
    let (mut cells, cell_count) = (Vec::new(), points.len());
    for point in points {
        if let Target::Dir(own) = &point.target {
            check_directory(own, "--on dir:")?;
        }
        let loaded =
            source.load(&point.workload_settings, point.directory(dir), rank).or_exit(BAD_INPUT)?;
        Grid::check_weight(cell_count, &loaded.workload).or_exit(BAD_INPUT)?;
        let named =
            loaded.workload.files.iter().filter(|file| matches!(file.place, Place::Named { .. }));
        check_apart(
            &args.output.paths(),
            named.map(|file| file.place.path()),
            "a file of the workload",
        )?;
        for requirement in &args.require {
            requirement
                .check_phase(&loaded.workload)
                .map_err(|problem| anyhow!(problem))
                .or_exit(BAD_INPUT)?;
        }
        cells.push((point, loaded));
    }
    Ok(cells)
}

fn conclude(
    mut result: RunResult,
    outcome: Result<(), RunError>,
    requirements: &[Requirement],
    output: &Output,
) -> CommandResult {
    result.requirements = requirements.iter().flat_map(|each| each.checks(&result)).collect();
    // A run that was refused must not replace an earlier result with an empty one.
    if result.cells.iter().any(|cell| !cell.trials.is_empty()) {
        let saved = output.save(&result);
        output.print(&iocause_report::run::text(&result, &output.environment))?;
        saved?;
    }
    outcome.map_err(failure)?;
    gate(&result)
}

fn gate(result: &RunResult) -> CommandResult {
    let mut unmet: Vec<&str> = result
        .requirements
        .iter()
        .filter(|check| !check.met)
        .map(|check| check.requirement.as_str())
        .collect();
    unmet.dedup();
    if unmet.is_empty() {
        return Ok(SUCCESS);
    }
    Err(Failure {
        status: GATE_TRIPPED,
        error: anyhow!("not met: {}", printable(&unmet.join("; "))),
    })
}

pub fn failure(error: RunError) -> Failure {
    let status = match &error {
        RunError::Interrupted(interrupted) => interrupted.exit_status(),
        _ if error.is_bad_input() => BAD_INPUT,
        _ => FAILURE,
    };
    Failure { status, error: error.into() }
}
