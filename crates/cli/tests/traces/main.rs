//! Recordings, strace logs and iologs: explained, replayed and proved.

mod logs;
mod proof;
mod recording;
mod replay;
mod support;
