//! The `iocause` command.

mod commands;
mod draft;
mod exit;
mod output;
mod status_line;

use clap::Parser;
use std::process::ExitCode;

/// Says why a program's file I/O is slow, proves it, and fixes it.
#[derive(Parser)]
#[command(name = "iocause", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    exit::finish(Cli::parse().command.run())
}
