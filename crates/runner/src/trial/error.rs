//! Why a trial could not start.

use iocause_core::text::{printable, show_name};
use iocause_sys::interrupt::Interrupted;
use iocause_sys::scratch::ScratchError;
use std::io;
use std::path::{Path, PathBuf};

/// A trial that starts and then fails is no error: its result says that it `stopped`.
#[derive(Debug, thiserror::Error)]
pub enum TrialError {
    /// The run would be unsafe, or the workload is beyond a limit.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Scratch(#[from] ScratchError),
    #[error("cannot prepare {}: {error}", show_name(.path))]
    Prepare { path: PathBuf, error: io::Error },
    /// The files could not be put in the state that the `cache` key asks for.
    #[error("{0}")]
    CacheState(String),
    #[error("{}: {problem}", printable(.name))]
    Worker { name: String, problem: String },
    /// Under MPI, what went wrong on one rank or on all.
    #[error("{message}")]
    OnRank { message: String, is_bad_input: bool },
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

impl TrialError {
    /// Whether the user asked for something that cannot be done, and nothing was tried.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::OnRank { is_bad_input: true, .. })
    }

    pub(crate) fn preparing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Prepare { path: path.to_owned(), error }
    }
}
