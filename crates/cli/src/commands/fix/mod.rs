//! `iocause fix`: runs a program with the waste in its file I/O removed.

mod job;
mod list_file;

use crate::exit::{BAD_INPUT, CommandResult, FAILURE, Failure, OrExit, SUCCESS, WRAPPER_FAILURE};
use crate::output::{
    OutputArgs, SecretArgs, check_apart, check_distinct, check_not_named, check_not_open,
    print_stderr,
};
use anyhow::anyhow;
use iocause_core::text::shell_command;
use iocause_core::units::parse_duration;
use iocause_fix::result::FixResult;
use iocause_fix::{CallSource, Pattern, fix_process};
use iocause_sys::launch::Launch;
use job::{Job, failure};
use list_file::ListFile;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("subject").required(true),
    override_usage = "iocause fix [OPTIONS] -- CMD...\n       \
                      iocause fix [OPTIONS] --pid PID [--for 10s]",
    after_help = "\
The default and --learn are safe for any program. They only fill the cache, from outside the \
process, and hold no data, so killing iocause harms nothing. Only --defer-flushes delays a flush.

The contract of --defer-flushes:
  1. It is for data that can be made again, such as an install, an image build or a test database.
  2. A crash or a power cut before iocause has exited can lose or corrupt any file under PATH.
  3. Everything under PATH is durable once iocause has exited. If that fails, so does iocause.
The command is traced, so it cannot use a debugger itself, nor, without root, sudo.

The contract of --coalesce:
  1. One process writes the file at a time.
  2. Bytes not yet synced or closed can be lost if that process is killed.
  3. The program makes its calls on the file through glibc; other flushes miss held bytes.
Within it, the result is the same byte for byte. A write error that comes late is returned by the \
program's next write, fsync or close, and fails the command. So does a change by another writer while \
bytes are held.

Examples:
  iocause fix -- sqlite3 orders.db .restore\\ backup.db
  iocause fix --learn start.list -- java -jar app.jar
  iocause fix --defer-flushes root -- dpkg --root=root --unpack app.deb
  iocause fix --measure --prepare 'vmtouch -qe src' -- tar cf src.tar src
  iocause fix --coalesce disk.img -- dd if=new.img of=disk.img bs=1448 conv=notrunc"
)]
pub struct Args {
    /// Gather small writes to this file, directory or glob into whole blocks; see the contract below
    #[arg(long, value_name = "PATH", conflicts_with = "pid")]
    coalesce: Vec<PathBuf>,
    /// Save what the command waits to read in FILE; once that exists, fetch it all just ahead of time
    #[arg(long, value_name = "FILE", conflicts_with = "pid")]
    learn: Option<PathBuf>,
    /// Put off fsync under PATH until the command ends. A crash before then can corrupt those files
    #[arg(long, value_name = "PATH", conflicts_with = "pid")]
    defer_flushes: Vec<PathBuf>,
    /// Run the command many times, with and without the fix, and give the gain
    #[arg(long, conflicts_with = "pid")]
    measure: bool,
    /// Run this before each run of --measure, untimed, for instance to drop the files from the page cache
    #[arg(long, value_name = "SHELL_CMD", requires = "measure")]
    prepare: Option<OsString>,
    /// How many pairs of runs --measure makes
    #[arg(long, value_name = "N", default_value_t = 6, requires = "measure", value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: u32,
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
    let coalesced = patterns("--coalesce", &args.coalesce)?;
    let deferred = patterns("--defer-flushes", &args.defer_flushes)?;
    let list_file = args.learn.as_deref().map(ListFile::open).transpose().or_exit(BAD_INPUT)?;
    check_apart(&args.output.paths(), &args.learn, "the list to learn")?;
    check_apart(&args.output.paths(), &args.defer_flushes, "a file whose flushes are deferred")?;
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

    let launch = Launch::new(&args.command);
    let mut job = Job { launch, coalesced, deferred, list_file, following };
    let result = if args.measure { job.measure(args.rounds, args.prepare) } else { job.run() }?;
    let arguments = format!("-- {}", args.secrets.shown(&shell_command(&args.command)));
    let result = FixResult { arguments, ..result };
    print_stderr(&iocause_report::fix::text(&result, &here));
    output.save(&result).or_exit(WRAPPER_FAILURE)?;
    match result.exit_status.unwrap_or(SUCCESS) {
        SUCCESS if result.is_data_in_doubt() => Ok(WRAPPER_FAILURE),
        status => Ok(status),
    }
}

fn patterns(flag: &str, given: &[PathBuf]) -> Result<Vec<Pattern>, Failure> {
    Pattern::resolve_all(given).map_err(|error| anyhow!("{flag} {error}")).or_exit(BAD_INPUT)
}
