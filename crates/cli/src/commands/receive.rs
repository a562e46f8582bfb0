//! `iocause receive`: the receiving half of `net-receive`, as a program of its own.

use super::send::Amount;
use crate::exit::{BAD_INPUT, CommandResult, FAILURE, OrExit, SUCCESS};
use crate::output::{OutputArgs, check_apart};
use anyhow::anyhow;
use iocause_core::op::OpenFlags;
use iocause_core::text::show_name;
use iocause_core::units::parse_size;
use iocause_report::Report;
use iocause_runner::trial::{self, Overwrite, TrialOptions};
use iocause_sys::interrupt;
use iocause_workload::builtin::{Payload, receiver};
use iocause_workload::{
    CacheState, Feed, FeedKind, FileSpec, MAX_IO_BYTES, Phase, Place, Settings, Start, Workload,
};
use std::fs::{self, File};
use std::io::{IsTerminal, Read, stdin};
use std::path::{Path, PathBuf};

/// Verify what `iocause send` sends to standard input, write it over FILE in place, and sync
///
/// Each read of the input becomes one write, however short it is. FILE is overwritten without
/// --allow-overwrite only if it is empty, exactly SIZE long, or was left by an earlier receive.
#[derive(clap::Args)]
pub struct Args {
    /// Made if it does not exist, and kept
    file: PathBuf,
    #[command(flatten)]
    amount: Amount,
    /// The most that one read asks for
    #[arg(long, value_name = "SIZE", default_value = "8k", value_parser = parse_buffer)]
    buffer: u64,
    /// Put FILE in this state first [default: leave it as it is]
    #[arg(long, value_name = "STATE", value_enum)]
    cache: Option<Cache>,
    /// Write to any existing file, or to a block device that is not in use
    #[arg(long)]
    allow_overwrite: bool,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Cache {
    Cold,
    Warm,
}

impl From<Cache> for CacheState {
    fn from(cache: Cache) -> Self {
        match cache {
            Cache::Cold => Self::Cold,
            Cache::Warm => Self::Warm,
        }
    }
}

fn parse_buffer(text: &str) -> Result<u64, String> {
    match parse_size(text).map_err(|error| error.to_string())? {
        bytes @ 1..=MAX_IO_BYTES => Ok(bytes),
        _ => Err("give a size from 1 byte to 1 GiB".to_owned()),
    }
}

pub fn run(args: Args) -> CommandResult {
    let total_bytes = args.amount.total_bytes()?;
    if stdin().is_terminal() {
        return Err(anyhow!("receive reads standard input: pipe `iocause send` to it"))
            .or_exit(BAD_INPUT);
    }
    let directory = args.file.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."));
    if !directory.is_dir() {
        return Err(anyhow!("{} is not a directory", show_name(directory))).or_exit(BAD_INPUT);
    }
    let overwrite = match args.allow_overwrite {
        true => Overwrite::Allowed,
        false if is_meant_for_this(&args.file, args.amount.size) => Overwrite::RegularFiles,
        false => Overwrite::Never,
    };
    check_apart(&args.output.paths(), [&args.file], "the file to receive")?;
    let output = args.output.open("receive", directory)?;
    interrupt::install();
    let options = TrialOptions { overwrite, ..TrialOptions::new(directory) };
    let outcome = trial::run(&workload(&args, total_bytes), &options);
    let is_bad_input = outcome.as_ref().is_err_and(|error| error.is_bad_input());
    let failure_status =
        interrupt::check().map_or_else(|signal| signal.exit_status(), |()| FAILURE);
    let trial = outcome.or_exit(if is_bad_input { BAD_INPUT } else { failure_status })?;

    output.save(&trial)?;
    let name = show_name(&args.file);
    output.print(&format!("{name}: {}", trial.text(&output.environment)))?;
    trial.stopped.map_or(Ok(SUCCESS), Err).or_exit(failure_status)
}

fn workload(args: &Args, total_bytes: u64) -> Workload {
    let settings = Settings { cache: args.cache.map(CacheState::from), ..Settings::default() };
    let mut workload = Workload::new("receive", settings);
    let file = workload.add_file(FileSpec {
        place: Place::Named { path: args.file.clone(), is_written: true, keep: true },
        start: Start::Absent,
        cache: CacheState::Untouched,
        grows_to_bytes: args.amount.size,
    });
    let feed = Feed { kind: FeedKind::Stdin, total_bytes, bytes_per_second: u64::MAX };
    let flags = OpenFlags::WRITE | OpenFlags::CREATE;
    let worker = receiver(file, flags, args.amount.size, args.buffer, feed);
    workload.phases.push(Phase::new("receive", vec![worker]));
    workload
}

/// Overwriting is this command's purpose, but a mistyped name should not cost anyone a file.
fn is_meant_for_this(path: &Path, size_bytes: u64) -> bool {
    let begins_with_payload = || {
        let mut start = [0; 16];
        let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
        read.is_ok() && Payload::default().verify(&start).is_ok()
    };
    fs::metadata(path).is_ok_and(|found| {
        found.is_file() && ([0, size_bytes].contains(&found.len()) || begins_with_payload())
    })
}
