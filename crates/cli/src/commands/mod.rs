//! One module for each command.

mod lab;
mod receive;
mod send;

use crate::exit::CommandResult;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command in a throwaway filesystem, on real storage or an emulated disk (needs root)
    Lab(lab::Args),
    Send(send::Args),
    Receive(receive::Args),
}

impl Command {
    pub fn run(self) -> CommandResult {
        match self {
            Self::Lab(args) => lab::run(args),
            Self::Send(args) => send::run(args),
            Self::Receive(args) => receive::run(args),
        }
    }
}
