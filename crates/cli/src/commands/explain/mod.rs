//! `iocause explain`: says why a program's file I/O is slow.

mod about;
mod demo;
mod live;
mod observation;
mod prove;
mod record;
mod service;
mod trace;

use crate::exit::{
    BAD_INPUT, CommandResult, FAILURE, Failure, GATE_TRIPPED, OrExit, SUCCESS, WRAPPER_FAILURE,
};
use crate::output::{
    DirArgs, OutputArgs, SecretArgs, check_apart, check_distinct, check_not_named, check_not_open,
    print_stderr, print_stdout,
};
use demo::Demo;
use iocause_core::text::shell_command;
use iocause_core::units::parse_duration;
use iocause_diagnose::Cause;
use iocause_diagnose::diagnosis::diagnose;
use iocause_diagnose::explanation::Explanation;
use iocause_diagnose::gate::Gate;
use iocause_experiment::proof::Place;
use iocause_report::Screen;
use iocause_sys::launch::Launch;
use iocause_watch::{Target, TracerChoice};
use observation::{Observation, Subject};
use record::Recorder;
use service::Service;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;
use trace::Trace;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("subject").required(true),
    override_usage = "iocause explain [OPTIONS] -- CMD...\n       \
                      iocause explain [OPTIONS] --pid PID [--for 10s]\n       \
                      iocause explain [OPTIONS] --cgroup PATH | --unit NAME | --container ID [--for 10s]\n       \
                      iocause explain [OPTIONS] --trace FILE\n       \
                      iocause explain [OPTIONS] --demo\n       \
                      iocause explain --about CAUSE"
)]
pub struct Args {
    /// Explain a running process and its children, until it ends or Ctrl-C
    #[arg(long, group = "subject")]
    pid: Option<u32>,
    /// Explain every process in a cgroup and below it, as they come and go, until Ctrl-C
    #[arg(long, value_name = "PATH", group = "subject")]
    cgroup: Option<PathBuf>,
    /// The same for a systemd unit, such as postgresql or docker.service
    #[arg(long, value_name = "NAME", group = "subject")]
    unit: Option<String>,
    /// The same for a container, by the start of its id
    #[arg(long, value_name = "ID", group = "subject")]
    container: Option<String>,
    /// Stop watching a process, cgroup, unit or container after this long
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration, conflicts_with_all = ["command", "demo", "trace"])]
    duration: Option<Duration>,
    /// Explain a recording, an strace log (or the files of strace -ff) or a fio iolog; '-' is standard input
    #[arg(long, value_name = "FILE", num_args = 1.., group = "subject", conflicts_with = "tracer")]
    trace: Vec<PathBuf>,
    /// Explain the system's dd as it overwrites a scratch file that is not in the page cache
    #[arg(long, group = "subject")]
    demo: bool,
    /// Print the manual's page on one cause: its mechanism, its evidence and its cure
    #[arg(long, value_name = "CAUSE", group = "subject", exclusive = true)]
    about: Option<Cause>,
    /// auto, bpf, waits, ptrace or proc. bpf and waits need root; waits costs least, and sees only the system calls that wait
    #[arg(long, default_value = "auto")]
    tracer: TracerChoice,
    /// Save the calls and the device's traffic, but no file's contents, for --trace and for run
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Test each finding: replay the calls in scratch files, changing one thing at a time
    #[arg(long)]
    prove: bool,
    /// About how long --prove may take; it always runs three rounds
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_duration, requires = "prove")]
    budget: Duration,
    /// Exit with 3 if one of these causes is found. 'any' is the program's own causes, so that a
    /// busy machine fails no build; 'all' adds those around it, such as noisy-neighbour
    #[arg(long, value_name = "CAUSE,…|any|all")]
    fail_on: Vec<Gate>,
    /// Also show what was ruled out, the stacks, and the files and waits that took little time
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    dir: DirArgs,
    /// The command to run once, unchanged
    #[arg(trailing_var_arg = true, group = "subject", value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> CommandResult {
    if let Some(cause) = args.about {
        print_stdout(&about::text(cause)).or_exit(FAILURE)?;
        return Ok(SUCCESS);
    }
    let directory = args.dir.checked()?;
    let outputs = [&args.output.paths()[..], &[args.record.as_deref()]].concat();
    check_apart(&outputs, &args.trace, "the trace")?;
    check_not_named(&outputs, &args.command)?;
    check_not_open(&outputs, args.pid)?;
    let service =
        Service::find(args.cgroup.as_deref(), args.unit.as_deref(), args.container.as_deref())?;
    if let Some(service) = service.as_ref().filter(|_| outputs.iter().any(Option::is_some)) {
        service
            .subtree
            .pids()
            .into_iter()
            .try_for_each(|pid| check_not_open(&outputs, Some(pid)))?;
    }
    check_distinct(&outputs)?;
    let mut output =
        args.output.open("explain", directory).map_err(|failure| failure.before(&args.command))?;
    let trace = args.trace.split_first().map(|(first, more)| Trace::open(first, more));
    let trace = trace.transpose()?;
    if let Some(recorded) = trace.as_ref().and_then(Trace::environment) {
        output.environment = recorded;
    }
    output.environment.command = args.secrets.shown(&output.environment.command);
    let mut recorder = Recorder::new(args.record.as_deref(), args.prove, &output.environment)
        .or_exit(BAD_INPUT)
        .map_err(|failure| failure.before(&args.command))?;
    let mut explanation = match trace {
        Some(trace) => explain(trace.subject(), args.secrets, &mut recorder, |recorder| {
            trace.observe(recorder)
        })?,
        None => explain_live(&args, service, directory, &mut recorder)?,
    };

    // The report is still worth having if recording failed or the proof was interrupted.
    let own_failure = if args.command.is_empty() { FAILURE } else { WRAPPER_FAILURE };
    let proved = recorder.finish().or_exit(own_failure).and_then(|copy| {
        // A trace must not choose where anything is written, not even scratch files.
        let is_free = args.trace.is_empty() && directory == ".";
        let place = if is_free { Place::Preferably(directory) } else { Place::Exactly(directory) };
        copy.map_or(Ok(()), |copy| prove::prove(&mut explanation, &copy, place, args.budget))
    });
    let here = std::env::current_dir().unwrap_or_default();
    let text = |screen| iocause_report::explain::text_on(screen, &explanation, &here);
    let mut printed = Ok(());
    if args.command.is_empty() {
        printed = output.print(&text(Screen::of(io::stdout(), args.verbose)));
    } else {
        // The command's own output stays alone on standard output.
        print_stderr(&format!("\n{}", text(Screen::of(io::stderr(), args.verbose))));
    }
    output.save(&explanation).and(printed).or_exit(own_failure)?;
    proved?;
    status(&args, &explanation)
}

fn explain_live(
    args: &Args,
    service: Option<Service>,
    directory: &Path,
    recorder: &mut Recorder,
) -> Result<Explanation, Failure> {
    let demo = args.demo.then(|| Demo::prepare(directory)).transpose()?;
    let can_be_fixed = demo.is_none() && service.is_none();
    let (words, arguments, target) = match (&demo, args.pid, service) {
        (.., Some(Service { words, arguments, subtree })) => {
            (words, arguments, Target::Cgroup { subtree, duration: args.duration })
        }
        (Some(demo), ..) => (Demo::SUBJECT.to_owned(), "--demo".to_owned(), demo.target()),
        (None, Some(pid), None) => (
            live::name_process(pid),
            format!("--pid {pid}"),
            Target::Process { pid, duration: args.duration },
        ),
        (None, None, None) => {
            let line = shell_command(&args.command);
            (line.clone(), format!("-- {line}"), Target::Command(Launch::new(&args.command)))
        }
    };
    let subject =
        Subject { words, fix_arguments: can_be_fixed.then(|| arguments.clone()), arguments };
    explain(subject, args.secrets, recorder, |recorder| {
        live::observe(&target, args.tracer, recorder)
    })
}

fn explain(
    subject: Subject,
    secrets: SecretArgs,
    recorder: &mut Recorder,
    observe: impl FnOnce(&mut Recorder) -> Result<Observation, Failure>,
) -> Result<Explanation, Failure> {
    let (words, arguments) = (secrets.shown(&subject.words), secrets.shown(&subject.arguments));
    let fix_arguments = subject.fix_arguments.map(|line| secrets.shown(&line));
    recorder.describe(&words, fix_arguments.as_deref());
    let Observation { profile, exit_status, remarks } = observe(recorder)?;
    let diagnosis = diagnose(&profile, fix_arguments.as_deref());
    Ok(Explanation { subject: words, arguments, exit_status, remarks, diagnosis })
}

/// A command's own failure comes before a gate, so that CI shows the graver of the two.
fn status(args: &Args, explanation: &Explanation) -> CommandResult {
    match explanation.exit_status {
        Some(status) if status != SUCCESS && status < 128 && args.demo => {
            Err(Failure::from(anyhow::anyhow!("dd failed with status {status}")))
        }
        Some(status) if status != SUCCESS => Ok(status),
        _ => match Gate::first_tripped(&args.fail_on, &explanation.diagnosis.findings) {
            Some(cause) => {
                print_stderr(&format!("iocause: --fail-on: found {cause}\n"));
                Ok(GATE_TRIPPED)
            }
            None => Ok(SUCCESS),
        },
    }
}
