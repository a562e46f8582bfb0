//! `iocause fix`: runs a program with the waste in its file I/O removed.

use crate::exit::{BAD_INPUT, CommandResult, FAILURE, Failure, OrExit, SUCCESS, WRAPPER_FAILURE};
use crate::output::{
    OutputArgs, SecretArgs, check_apart, check_distinct, check_not_named, check_not_open,
    print_stderr,
};
use iocause_core::text::shell_command;
use iocause_core::units::parse_duration;
use iocause_fix::result::FixResult;
use iocause_fix::{CallSource, FixError, Pattern, fix_command, fix_process};
use iocause_sys::launch::Launch;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("subject").required(true),
    override_usage = "iocause fix [OPTIONS] [--coalesce PATH]... -- CMD...\n       \
                      iocause fix [OPTIONS] --pid PID [--for 10s]",
    after_help = "\
The default is safe for any program. It only gives the kernel advice, from outside the process, and \
holds no data, so killing iocause harms nothing. No mode drops or delays a flush.

The contract of --coalesce:
  1. One process writes the file at a time.
  2. Bytes not yet synced or closed can be lost if that process is killed.
  3. The program makes its calls on the file through glibc; a flush made otherwise misses held bytes.
Within it, the result is the same byte for byte. A write error that comes late is returned by the \
program's next write, fsync or close, and fails the command. So does a change by another writer while \
bytes are held.

Examples:
  iocause fix -- sqlite3 orders.db .restore\\ backup.db
  iocause fix --coalesce disk.img -- dd if=new.img of=disk.img bs=1448 conv=notrunc"
)]
pub struct Args {
    /// Gather small writes to this file, directory or glob into whole blocks; see the contract below
    #[arg(long, value_name = "PATH", conflicts_with = "pid")]
    coalesce: Vec<PathBuf>,
    /// Help a running process and its children, until it ends or Ctrl-C
    #[arg(long, group = "subject")]
    pid: Option<u32>,
    /// Stop helping --pid after this long
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration, conflicts_with = "command")]
    duration: Option<Duration>,
    /// How to follow the program's calls
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    tracer: Tracer,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    output: OutputArgs,
    /// The command to run
    #[arg(trailing_var_arg = true, group = "subject", value_name = "CMD")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Tracer {
    /// Sample /proc; as root, turn to BPF while the program still waits
    #[default]
    Auto,
    /// See every call from the start (needs root)
    Bpf,
    /// Only sample /proc
    Proc,
}

pub fn run(args: Args) -> CommandResult {
    let following = match args.tracer {
        Tracer::Auto => CallSource::Auto,
        Tracer::Bpf => CallSource::Bpf,
        Tracer::Proc => CallSource::Proc,
    };
    let patterns = Pattern::resolve_all(&args.coalesce).or_exit(BAD_INPUT)?;
    check_apart(&args.output.paths(), &args.coalesce, "a file to coalesce")?;
    check_not_named(&args.output.paths(), &args.command)?;
    check_not_open(&args.output.paths(), args.pid)?;
    check_distinct(&args.output.paths())?;
    let output = args.output.open("fix", Path::new("."));
    let mut output = output.map_err(|failure| failure.before(&args.command))?;
    output.environment.command = args.secrets.shown(&output.environment.command);
    let here = std::env::current_dir().unwrap_or_default();
    if let Some(pid) = args.pid {
        let result = fix_process(pid, args.duration, following).map_err(|e| failure(e, FAILURE))?;
        let result = FixResult { arguments: format!("--pid {pid}"), ..result };
        let printed = output.print(&iocause_report::fix::text(&result, &here));
        output.save(&result).and(printed)?;
        return Ok(SUCCESS);
    }

    let result = fix_command(Launch::new(&args.command), &patterns, following)
        .map_err(|error| failure(error, WRAPPER_FAILURE))?;
    let arguments = format!("-- {}", args.secrets.shown(&shell_command(&args.command)));
    let result = FixResult { arguments, ..result };
    print_stderr(&iocause_report::fix::text(&result, &here));
    output.save(&result).or_exit(WRAPPER_FAILURE)?;
    match result.exit_status.unwrap_or(SUCCESS) {
        SUCCESS if result.is_data_in_doubt() => Ok(WRAPPER_FAILURE),
        status => Ok(status),
    }
}

fn failure(error: FixError, otherwise: u8) -> Failure {
    let status = match &error {
        FixError::Launch(error) => error.exit_status(),
        FixError::NoSuchProcess(_) => BAD_INPUT,
        _ => otherwise,
    };
    Failure { status, error: error.into() }
}
