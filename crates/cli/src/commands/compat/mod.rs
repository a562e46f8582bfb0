//! `iocause compat`: stands in for fio, PostMark or bonnie++, with their flags and their output.

mod bonnie;
mod fio;
mod fio_reporter;
mod postmark;

use crate::exit::{BAD_INPUT, CommandResult, FAILURE, Failure};
use crate::status_line::StatusLine;

use iocause_runner::trial::{self, Milestone, Observe, Overwrite, Progress, TrialOptions};
use iocause_sys::interrupt;
use iocause_workload::Workload;
use iocause_workload::trial::Trial;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// Let a fio job write to a block device that is not in use
    #[arg(long)]
    allow_overwrite: bool,
    #[command(subcommand)]
    peer: Peer,
}

#[derive(clap::Subcommand)]
enum Peer {
    /// Take fio's flags and job files, and write its output and logs
    #[command(disable_help_flag = true)]
    Fio {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<OsString>,
    },
    /// Take PostMark's commands, from a file and then standard input, and print its reports
    Postmark {
        /// A file of commands [default: .pmrc, if there is one]
        config: Option<PathBuf>,
    },
    /// Take bonnie++'s flags, and print its table and its CSV
    #[command(name = "bonnie++", alias = "bonnie")]
    Bonnie(bonnie::Args),
}

/// The command line, with `compat PEER` put in if iocause was started through a link of that name.
pub fn with_peer_of_link(mut words: Vec<OsString>) -> Vec<OsString> {
    let name = words.first().and_then(|program| Path::new(program).file_name());
    if let Some(peer) =
        ["fio", "postmark", "bonnie++"].into_iter().find(|peer| name == Some(peer.as_ref()))
    {
        words.splice(..1, ["iocause", "compat", peer].map(OsString::from));
    }
    words
}

pub fn run(args: Args) -> CommandResult {
    match args.peer {
        Peer::Fio { words } => fio::run(&words, args.allow_overwrite),
        Peer::Postmark { config } => postmark::run(config.as_deref()),
        Peer::Bonnie(args) => bonnie::run(args),
    }
}

/// Runs a workload once, with no tracer, as a peer would.
fn run_once(
    workload: &Workload,
    dir: &Path,
    overwrite: Overwrite,
    shows_progress: bool,
    at_milestone: &dyn Fn(Milestone),
) -> Result<Trial, Failure> {
    interrupt::install();
    let status = shows_progress.then(StatusLine::new);
    let progress = |progress: &Progress| {
        progress.milestone.into_iter().for_each(at_milestone);
        status.iter().for_each(|status| status.show(&progress.to_string()));
    };
    let options =
        TrialOptions { dir, overwrite, observe: Observe::Nothing, progress: Some(&progress) };
    trial::run(workload, &options).map_err(|error| {
        failure(if error.is_bad_input() { BAD_INPUT } else { FAILURE }, error.into())
    })
}

/// Fails if the trial ended early.
fn check_finished(trial: &Trial) -> Result<(), Failure> {
    trial.stopped.clone().map_or(Ok(()), |stop| Err(failure(FAILURE, stop.into())))
}

/// A signal's status wins over `status`.
fn failure(status: u8, error: anyhow::Error) -> Failure {
    Failure { status: interrupt::check().map_or_else(|it| it.exit_status(), |()| status), error }
}
