//! Exit statuses, and the one place where errors are printed.

use crate::output::Protected;
use iocause_core::text::printable;
use std::io::Write;
use std::process::ExitCode;

pub const SUCCESS: u8 = 0;
pub const FAILURE: u8 = 1;
pub const BAD_INPUT: u8 = 2;
pub const GATE_TRIPPED: u8 = 3;
/// iocause itself failed while it ran a command, whose statuses are otherwise ours.
pub const WRAPPER_FAILURE: u8 = 125;

/// The exit status of a command that did its job, or why it could not.
pub type CommandResult = Result<u8, Failure>;

/// An error and the exit status that it gives. `?` gives [`FAILURE`].
#[derive(Debug)]
pub struct Failure {
    pub status: u8,
    pub error: anyhow::Error,
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { status: FAILURE, error: error.into() }
    }
}

impl Failure {
    /// For a failure before `command`, whose statuses are otherwise ours. It may be empty.
    /// A protected file is refused as bad input all the same.
    pub fn before(self, command: &[std::ffi::OsString]) -> Self {
        let is_kept = command.is_empty() || self.error.is::<Protected>();
        if is_kept { self } else { Self { status: WRAPPER_FAILURE, ..self } }
    }
}

pub trait OrExit<T> {
    /// Gives the error another exit status than [`FAILURE`].
    fn or_exit(self, status: u8) -> Result<T, Failure>;
}

impl<T, E: Into<anyhow::Error>> OrExit<T> for Result<T, E> {
    fn or_exit(self, status: u8) -> Result<T, Failure> {
        self.map_err(|error| Failure { status, error: error.into() })
    }
}

pub fn finish(result: CommandResult) -> ExitCode {
    ExitCode::from(result.unwrap_or_else(|failure| {
        let lines: Vec<String> = format!("{:#}", failure.error).lines().map(printable).collect();
        // With standard error closed there is nobody left to tell.
        let _ = writeln!(std::io::stderr(), "iocause: {}", lines.join("\n"));
        failure.status
    }))
}
