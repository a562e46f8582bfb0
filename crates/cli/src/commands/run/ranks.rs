//! `iocause run --mpi`: the same run, on every rank of an MPI job.
//!
//! Only rank 0 prints, saves and fails. A launcher kills the job as soon as any rank exits with an
//! error, which could cut rank 0's message short.

use super::monitor::RunMonitor;
use super::{Args, Request, conclude, failure, open_output, plan};
use crate::exit::{BAD_INPUT, CommandResult, FAILURE, Failure, OrExit, SUCCESS};
use crate::output::print_stderr;
use anyhow::anyhow;
use iocause_core::text::{from_os, printable, shell_word};
use iocause_core::units::{parse_duration, show_count};
use iocause_experiment::builtins;
use iocause_experiment::executor::RanksExecutor;
use iocause_experiment::grid::{Point, Target};
use iocause_experiment::run::{Options, RunError};
use iocause_runner::mpi::{Job, Problem, check_space, launch_command};
use iocause_sys::interrupt;
use iocause_workload::plan::Loaded;
use rustix::process::Signal;
use std::time::Duration;

/// Shorter than the minute after which an NFS client retries, which would pass for progress.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LEAST_TIMEOUT: Duration = Duration::from_secs(1);

pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = parse_duration(text).map_err(|error| error.to_string())?;
    (timeout >= LEAST_TIMEOUT).then_some(timeout).ok_or("the least is 1s".to_owned())
}

pub fn run(args: &Args) -> CommandResult {
    // Open MPI gives each rank a terminal, even where its output goes to a file.
    anstream::ColorChoice::Never.write_global();
    let say = |problem: &str| print_stderr(&format!("iocause: {}\n", printable(problem)));
    let job = Job::join(args.rank_timeout.unwrap_or(DEFAULT_TIMEOUT), say)?;
    let is_leader = job.is_leader();
    take_part(job, args).or_else(|failure| if is_leader { Err(failure) } else { Ok(SUCCESS) })
}

fn take_part(mut job: Job, args: &Args) -> CommandResult {
    job.require_alike("the version of iocause", build()).map_err(refusal)?;
    job.require_alike("the arguments", arguments()).map_err(refusal)?;
    let request = agree(&job, Request::read(args, job.agree_on_rank()).and_then(on_real_storage))?;
    job.require_alike("the workload", outline(args, &request)).map_err(refusal)?;
    let options = request.options;
    if request.only_plans {
        job.leave();
        let show = |output| plan::show(for_all_ranks(request.cells, &options), &options, &output);
        return if job.is_leader() {
            args.output.open("plan", options.dir).and_then(show)
        } else {
            Ok(SUCCESS)
        };
    }
    if job.is_leader() {
        plan::print_notes(&request.cells);
    }
    let experiment = request.into_experiment();
    let output = job.is_leader().then(|| open_output(args, &experiment, options.dir));
    let output = agree(&job, output.transpose())?;
    interrupt::install();
    let executor = RanksExecutor { job: &job, cells: &experiment.cells };
    executor.check(&options).map_err(|error| failure(error.into()))?;
    let Some(mut output) = output else {
        executor.follow(&options);
        // After Ctrl-C, MPICH's launcher may lose rank 0's status, and would then report success.
        let ctrl_c = interrupt::check().err().filter(|it| it.signal == Signal::INT.as_raw());
        return Ok(ctrl_c.map_or(SUCCESS, |interrupted| interrupted.exit_status()));
    };
    let launcher = launch_command(job.hosts().len() as u32);
    output.environment.command = format!("{launcher} {}", output.environment.command);
    let options = Options { executor: &executor, ..options };
    let (result, outcome) = experiment.run(&options, &RunMonitor::new(&output));
    executor.dismiss();
    job.leave();
    conclude(result, outcome, &args.require, &output)
}

fn agree<T>(job: &Job, outcome: Result<T, Failure>) -> Result<T, Failure> {
    let problem = |failure: Failure| Problem {
        message: format!("{:#}", failure.error),
        is_bad_input: failure.status != FAILURE,
    };
    job.agree(outcome.map_err(problem)).map_err(refusal)
}

fn refusal(problem: Problem) -> Failure {
    failure(RunError::Trial(problem.into()))
}

fn on_real_storage(request: Request) -> Result<Request, Failure> {
    let is_private = |target: &Target| matches!(target, Target::Lab(_) | Target::Model(_));
    if request.cells.iter().any(|(point, _)| is_private(&point.target)) {
        let problem =
            anyhow!("ranks cannot share a lab or a model; with --mpi, use --on native or dir:PATH");
        return Err(problem).or_exit(BAD_INPUT);
    }
    Ok(request)
}

/// Rank 0's plans, with the space of the whole job.
fn for_all_ranks(mut cells: Vec<(Point, Loaded)>, options: &Options) -> Vec<(Point, Loaded)> {
    for (point, Loaded { workload, plan }) in &mut cells {
        match check_space(workload, &options.of_trial(point)) {
            Ok(bytes) => plan.space_bytes = bytes,
            Err(refusal) => plan.refusals.push(refusal.to_string()),
        }
        plan.notes.push(format!(
            "The jobs and files are those of rank 0, out of {}, and the space is that of all. New files \
             go in a scratch directory. Whether the hosts share it is checked only by a run.",
            workload.settings.rank.count
        ));
    }
    cells
}

/// Two builds of one version may not understand each other, and nearly always differ in size.
fn build() -> String {
    let size = std::fs::metadata("/proc/self/exe").map_or(0, |program| program.len());
    format!("{} (a program of {} bytes)", env!("CARGO_PKG_VERSION"), show_count(size))
}

fn arguments() -> String {
    std::env::args_os().skip(1).map(|word| shell_word(word) + "\n").collect()
}

/// All that the ranks must have alike to stay in step. A job file may differ from host to host.
fn outline(args: &Args, request: &Request) -> String {
    let mut lines = Vec::new();
    for (_, loaded) in &request.cells {
        lines.extend(loaded.workload.params.iter().map(|(key, value)| format!("{key}={value}")));
        for job in &loaded.plan.jobs {
            lines.push(format!(
                "the job {} in phase {} with {} workers",
                job.name, job.phase, job.workers
            ));
            let replayed_bytes = job.bytes_each.filter(|_| job.options.contains_key("read_iolog"));
            lines.extend(replayed_bytes.map(|bytes| format!("an iolog that moves {bytes} bytes")));
            let options = job.options.iter();
            lines.extend(
                options.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())),
            );
        }
        let existing = loaded.plan.files.iter().filter(|file| file.start.is_existing());
        lines.extend(existing.map(|file| format!("the existing file {}", file.path)));
    }
    let file = args.workload.as_ref().filter(|name| builtins::find(&from_os(name)).is_none());
    let file = file.and_then(|path| path.metadata().ok());
    lines.extend(file.map(|file| format!("a file of {} bytes", file.len())));
    lines.join("\n")
}
