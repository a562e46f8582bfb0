//! Why a lab could not be made.

use iocause_core::text::printable;
use iocause_sys::scratch::ScratchError;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum LabError {
    #[error("the lab needs root, to attach a loop device and mount it; run it with sudo")]
    NeedsRoot,
    #[error("the lab needs {program}, which is in the package {package}")]
    MissingProgram { program: String, package: &'static str },
    #[error("{program} refused: {}", printable(.said))]
    Mkfs { program: String, said: String },
    #[error("{filesystem} does not take the mount option '{}'", printable(.option))]
    MountOption { filesystem: &'static str, option: String },
    #[error("the lab cannot {action}: {error}")]
    System { action: String, error: io::Error },
    #[error(transparent)]
    Scratch(#[from] ScratchError),
}

/// Says what was being done when a system call failed.
pub fn failed_to<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> LabError {
    move |error| LabError::System { action: action.into(), error: error.into() }
}
