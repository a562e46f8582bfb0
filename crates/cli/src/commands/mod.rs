//! One module for each command.

use crate::exit::CommandResult;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> CommandResult {
        match self {}
    }
}
