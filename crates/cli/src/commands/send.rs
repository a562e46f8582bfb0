//! `iocause send`: the sending half of `net-receive`, as a program of its own.

use crate::exit::{BAD_INPUT, CommandResult, Failure, OrExit, SUCCESS};
use anyhow::{Context, anyhow};
use iocause_core::units::parse_size;
use iocause_workload::builtin::MAX_FILE_BYTES;
use std::fs::File;
use std::io::{IsTerminal, stdout};
use std::os::fd::AsFd;

/// Write a fixed stream of data to standard output, for `iocause receive` to verify and store
///
/// Across machines: iocause send 32m 4 | ssh HOST iocause receive FILE 32m 4
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    amount: Amount,
}

#[derive(clap::Args)]
pub struct Amount {
    /// The bytes in one pass, such as 32m
    #[arg(value_parser = parse_pass_size)]
    pub size: u64,
    /// How many times the file is written from start to end
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pub passes: u64,
}

impl Amount {
    pub fn total_bytes(&self) -> Result<u64, Failure> {
        self.size.checked_mul(self.passes).context("SIZE × PASSES is too large").or_exit(BAD_INPUT)
    }
}

fn parse_pass_size(text: &str) -> Result<u64, String> {
    match parse_size(text).map_err(|error| error.to_string())? {
        bytes @ 1..=MAX_FILE_BYTES => Ok(bytes),
        _ => Err("give a size from 1 byte to 1 PiB".to_owned()),
    }
}

pub fn run(args: Args) -> CommandResult {
    let total_bytes = args.amount.total_bytes()?;
    if stdout().is_terminal() {
        return Err(anyhow!("send writes binary data: pipe it to `iocause receive`"))
            .or_exit(BAD_INPUT);
    }
    // `Stdout` would cut the stream at its newlines, and a pipe's reads would then be ragged.
    let sink = File::from(stdout().as_fd().try_clone_to_owned()?);
    iocause_runner::trial::send(sink, total_bytes).context("cannot send everything")?;
    Ok(SUCCESS)
}
