//! `iocause explain`: says why a program's file I/O is slow.

mod demo;
mod gate;
mod live;
mod progress;

use crate::exit::{CommandResult, Failure, GATE_TRIPPED, OrExit, SUCCESS, WRAPPER_FAILURE};
use crate::output::{DirArgs, OutputArgs, print_stderr};
use demo::Demo;
use gate::Gate;
use iocause_core::diagnosis::diagnose;
use iocause_core::explanation::Explanation;
use iocause_core::profile::Profile;
use iocause_core::text::shell_command;
use iocause_core::units::parse_duration;
use iocause_linux::launch::Launch;
use iocause_linux::watch::{Target, TracerChoice};
use std::ffi::OsString;
use std::time::Duration;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("subject").required(true),
    override_usage = "iocause explain [OPTIONS] -- CMD...\n       \
                      iocause explain [OPTIONS] --pid PID [--for 10s]\n       \
                      iocause explain [OPTIONS] --demo"
)]
pub struct Args {
    /// Explain a running process and its children, until it ends or Ctrl-C
    #[arg(long, group = "subject")]
    pid: Option<u32>,
    /// Stop watching --pid after this long
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration, conflicts_with_all = ["command", "demo"])]
    duration: Option<Duration>,
    /// Explain the system's dd as it overwrites a cold scratch file
    #[arg(long, group = "subject")]
    demo: bool,
    /// auto, bpf (needs root), ptrace or proc
    #[arg(long, default_value = "auto")]
    tracer: TracerChoice,
    /// Exit with 3 if one of these causes is found
    #[arg(long, value_name = "CAUSE,…|any")]
    fail_on: Vec<Gate>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    dir: DirArgs,
    /// The command to run once, unchanged
    #[arg(trailing_var_arg = true, group = "subject", value_name = "CMD")]
    command: Vec<OsString>,
}

/// What a source of events yields.
struct Observation {
    profile: Profile,
    exit_status: Option<u8>,
    remarks: Vec<String>,
}

pub fn run(args: Args) -> CommandResult {
    let directory = args.dir.checked()?;
    let output = args.output.open("explain", directory)?;
    let demo = args.demo.then(|| Demo::prepare(directory)).transpose()?;
    let (subject, arguments, target) = match (&demo, args.pid) {
        (Some(demo), _) => (Demo::SUBJECT.to_owned(), "--demo".to_owned(), demo.target()),
        (None, Some(pid)) => (
            format!("process {pid}"),
            format!("--pid {pid}"),
            Target::Process { pid, duration: args.duration },
        ),
        (None, None) => {
            let line = shell_command(&args.command);
            (line.clone(), format!("-- {line}"), Target::Command(Launch::new(&args.command)))
        }
    };
    let Observation { profile, exit_status, remarks } = live::observe(&target, args.tracer)?;
    let diagnosis = diagnose(&profile, Some(arguments.as_str()).filter(|_| !args.demo));
    let explanation = Explanation { subject, arguments, exit_status, remarks, diagnosis };

    let here = std::env::current_dir().unwrap_or_default();
    let text = iocause_report::explain::text(&explanation, &here);
    if args.command.is_empty() {
        output.print(&text)?;
        output.save(&explanation)?;
    } else {
        // The command's own output stays alone on standard output.
        print_stderr(&format!("\n{text}"));
        output.save(&explanation).or_exit(WRAPPER_FAILURE)?;
    }
    status(&args, &explanation)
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
