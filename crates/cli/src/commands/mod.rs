//! One module for each command.

mod lab;

use crate::exit::CommandResult;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command in a throwaway filesystem, on real storage or an emulated disk (needs root)
    Lab(lab::Args),
}

impl Command {
    pub fn run(self) -> CommandResult {
        match self {
            Self::Lab(args) => lab::run(args),
        }
    }
}
