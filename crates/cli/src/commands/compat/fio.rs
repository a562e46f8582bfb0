//! `iocause compat fio`.

use super::fio_reporter::Reporter;
use super::{check_finished, run_once};
use crate::exit::{BAD_INPUT, CommandResult, OrExit, SUCCESS};
use crate::output::{Destination, check_apart, print_note, print_stdout};
use anyhow::{Context as _, anyhow};
use iocause_compat::fio::input::arguments::{Arguments, Query};
use iocause_compat::fio::input::{self, JobSet, Reader};
use iocause_compat::fio::output;
use iocause_compat::fio::workload::{self, Context, Jobs, Placement};
use iocause_compat::host::ThisHost;
use iocause_core::text::show_name;
use iocause_runner::trial::Overwrite;
use iocause_workload::{EngineKind, Settings, Workload};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const HELP: &str = "\
Usage: iocause compat fio [FLAGS] [--JOB_OPTION=VALUE…] [JOB_FILE…]

Job options before the first --name are global. A JOB_FILE of '-' is standard input.

  --output=FILE          write the report there
  --output-format=LIST   any of normal, terse, json and json+, joined by commas
  --minimal              the same as --output-format=terse
  --section=NAME         run only this section of the job files; may be repeated
  --parse-only           check the jobs, and do no I/O
  --readonly             refuse a job that would write
  --warnings-fatal       refuse a job that there is a note about
  --status-interval=TIME also write the report so far, this often
  --idle-prof=WHOSE      add the idle time of the CPUs: system or percpu
  --eta=never            show no progress
  --allow-overwrite      let a job write to a block device that is not in use
  --cmdhelp, --enghelp   list the job options, or the engines
";

pub fn run(words: &[OsString], allow_overwrite: bool) -> CommandResult {
    let arguments = Arguments::parse(words, &ThisHost).or_exit(BAD_INPUT)?;
    if let Some(query) = arguments.query {
        print_stdout(&answer(query))?;
        return Ok(SUCCESS);
    }
    let reader = JobSet::of_arguments(&arguments, &ThisHost)
        .and_then(|jobs| jobs.read(&[]))
        .or_exit(BAD_INPUT)?;
    let global_settings = reader.global_settings.clone();
    let mut jobs = resolve(reader, &arguments).or_exit(BAD_INPUT)?;
    if arguments.parse_only {
        return Ok(SUCCESS);
    }
    let output = Destination::checked(arguments.output.as_deref().unwrap_or(Path::new("-")));
    let output = output.or_exit(BAD_INPUT)?;
    let logs: Vec<_> = output::log_names(&jobs.members).into_iter().map(PathBuf::from).collect();
    for log in &logs {
        Destination::checked(log).or_exit(BAD_INPUT)?;
    }
    let outputs: Vec<_> =
        logs.iter().map(|log| Some(log.as_path())).chain([arguments.output.as_deref()]).collect();
    check_apart(&[arguments.output.as_deref()], &logs, "one of the logs")?;
    check_apart(&outputs, &arguments.job_files, "a job file")?;
    check_apart(&outputs, ThisHost::inputs(), "a file that a job reads")?;
    let files = jobs.loaded.workload.files.iter().map(|file| file.place.path());
    check_apart(&outputs, files, "a file of a job")?;

    let may_write_devices = allow_overwrite || arguments.allow_overwrite;
    let overwrite = if may_write_devices { Overwrite::Allowed } else { Overwrite::RegularFiles };
    let workers = jobs.loaded.workload.phases.iter_mut().flat_map(|phase| &mut phase.workers);
    workers.for_each(|worker| worker.measuring.snapshot_interval = arguments.status_interval);
    let reporter = Reporter::new(&jobs, &arguments, &global_settings, &output);
    let trial = run_once(
        &jobs.loaded.workload,
        Path::new("."),
        overwrite,
        !arguments.hides_progress,
        &|milestone| reporter.reach(milestone),
    )?;
    let written = reporter.finish(&trial);
    // A file that failed its check is evidence, and stays.
    check_finished(&trial)?;
    for path in jobs.unlinked.iter().filter(|path| path.is_file()) {
        std::fs::remove_file(path).with_context(|| format!("cannot unlink {}", show_name(path)))?;
    }
    written?;
    Ok(SUCCESS)
}

fn answer(query: Query) -> String {
    let names: Vec<&str> = match query {
        Query::Help => return HELP.to_owned(),
        Query::Version => vec![output::VERSION],
        Query::Options => input::option_names().collect(),
        Query::Engines => EngineKind::NAMES.iter().map(|(name, _)| *name).collect(),
    };
    names.join("\n") + "\n"
}

fn resolve(reader: Reader, arguments: &Arguments) -> anyhow::Result<Jobs> {
    let context = Context { host: &ThisHost, placement: Placement::AsNamed };
    let jobs = workload::build(reader, Workload::new("fio", Settings::default()), context)?;
    jobs.loaded.runnable()?;
    arguments
        .check_plan(&jobs.loaded, !jobs.unlinked.is_empty())
        .map_err(|problem| anyhow!(problem))?;
    jobs.loaded.plan.notes.iter().for_each(|note| print_note(note));
    Ok(jobs)
}
