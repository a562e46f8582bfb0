//! Why a recording cannot be read.

use super::codes::VERSION;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("it is not an iocause recording")]
    NotARecording,
    #[error(
        "it is a recording of version {0}, from a newer iocause; this one reads version {VERSION}, \
         so upgrade it"
    )]
    NewerVersion(u32),
    #[error("the recording is cut short before its first event")]
    CutInHeader,
    #[error("the recording is damaged near byte {offset}: {reason}")]
    Damaged { offset: u64, reason: &'static str },
    #[error(transparent)]
    Io(#[from] io::Error),
}
