//! `iocause compat fio`.

use super::{check_finished, run_once};
use crate::exit::{BAD_INPUT, CommandResult, Failure, OrExit, SUCCESS};
use crate::output::{Destination, check_apart, print_note, print_stdout};
use anyhow::{Context as _, anyhow, ensure};
use iocause_compat::fio::input::arguments::{Arguments, OutputFormat, Query};
use iocause_compat::fio::input::{self, Reader};
use iocause_compat::fio::output::{self, Run};
use iocause_compat::fio::workload::{self, Context, Jobs, Placement};
use iocause_compat::host::{self, Host, ThisHost};
use iocause_core::text::show_name;
use iocause_runner::trial::Overwrite;
use iocause_workload::{EngineKind, Place, Settings, Workload};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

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
    let reader = read_jobs(&arguments).or_exit(BAD_INPUT)?;
    let global_settings = reader.global_settings.clone();
    let jobs = resolve(reader, &arguments).or_exit(BAD_INPUT)?;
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
    let files = jobs.loaded.workload.files.iter().map(|file| file.place.path());
    check_apart(&outputs, files, "a file of a job")?;

    let may_write_devices = allow_overwrite || arguments.allow_overwrite;
    let overwrite = if may_write_devices { Overwrite::Allowed } else { Overwrite::RegularFiles };
    let trial =
        run_once(&jobs.loaded.workload, Path::new("."), overwrite, !arguments.hides_progress)?;
    let ended = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let run = Run {
        members: &jobs.members,
        trial: &trial,
        global_settings: &global_settings,
        pid: std::process::id(),
        ended,
        ended_text: host::local_time(ended),
    };
    let written = write_results(&run, &arguments.formats, &output);
    // A file that failed its check is evidence, and stays.
    check_finished(&trial)?;
    for path in jobs.unlinked.iter().filter(|path| path.is_file()) {
        std::fs::remove_file(path).with_context(|| format!("cannot unlink {}", show_name(path)))?;
    }
    written.map(|()| SUCCESS)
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

fn read_jobs(arguments: &Arguments) -> anyhow::Result<Reader> {
    let mut reader = Reader::default();
    reader.add(&arguments.sections, &[])?;
    let chosen = &arguments.chosen_sections;
    for (index, path) in arguments.job_files.iter().enumerate() {
        let source = if path == "-" { Path::new("/dev/stdin") } else { path };
        let bytes = ThisHost.read(source).with_context(|| show_name(path))?;
        let mut sections = input::parse(path, &bytes, &ThisHost)?;
        sections.retain(|it| chosen.is_empty() || it.is_global() || chosen.contains(&it.name));
        sections.insert(0, arguments.sections[0].clone());
        let first = reader.jobs.len();
        reader.add(&sections, &[])?;
        // Job files run one after another.
        if let Some(job) = reader.jobs.get_mut(first).filter(|_| index > 0) {
            job.order.stonewall = true;
        }
    }
    if let Some(name) =
        chosen.iter().find(|name| reader.jobs.iter().all(|job| job.section != **name))
    {
        return Err(anyhow!("--section={name}: no job has that name"));
    }
    ensure!(
        !reader.jobs.is_empty(),
        "no job is defined: give a job file, or --name=NAME (see --help)"
    );
    Ok(reader)
}

fn resolve(reader: Reader, arguments: &Arguments) -> anyhow::Result<Jobs> {
    let context = Context { host: &ThisHost, placement: Placement::AsNamed };
    let jobs = workload::build(reader, Workload::new("fio", Settings::default()), context)?;
    let (workload, plan) = (jobs.loaded.runnable()?, &jobs.loaded.plan);
    plan.notes.iter().for_each(|note| print_note(note));
    ensure!(plan.notes.is_empty() || !arguments.warnings_fatal, "--warnings-fatal: stopping");
    let is_written = |place: &Place| matches!(place, Place::Named { is_written: true, .. });
    let changes_files = plan.space_bytes > 0
        || !jobs.unlinked.is_empty()
        || workload.files.iter().any(|file| is_written(&file.place));
    ensure!(
        !(arguments.read_only && changes_files),
        "--readonly: a job would write, make or remove a file"
    );
    Ok(jobs)
}

fn write_results(
    run: &Run,
    formats: &[OutputFormat],
    destination: &Destination,
) -> Result<(), Failure> {
    destination.write(output::report(run, formats).as_bytes())?;
    for (name, text) in output::logs(run) {
        Destination::checked(Path::new(&name))?.write(text.as_bytes())?;
    }
    Ok(())
}
