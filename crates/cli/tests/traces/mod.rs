//! Recordings, strace logs and iologs: explained, replayed and proved.

mod logs;
mod programs;
mod proof;
mod recording;
mod replay;
