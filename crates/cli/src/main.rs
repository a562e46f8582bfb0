//! The `iocause` command.

mod commands;
mod exit;
mod output;
mod saved_result;
mod status_line;

use clap::Parser;
use iocause_core::text::show_name;
use std::process::ExitCode;

/// Says why a program's file I/O is slow, proves it, and fixes it.
#[derive(Parser)]
#[command(name = "iocause", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    iocause_sys::interrupt::survive_file_size_limit();
    let words = commands::with_peer_of_link(std::env::args_os().collect());
    let cli = Cli::try_parse_from(&words).unwrap_or_else(|error| {
        // clap repeats a bad argument as it is, so it is given them again with no control codes.
        let shown = words.iter().map(show_name);
        Cli::try_parse_from(shown).err().unwrap_or(error).exit()
    });
    exit::finish(cli.command.run())
}
