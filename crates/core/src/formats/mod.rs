//! The files that iocause reads and writes. Every parser is a pure function of bytes.

pub mod iolog;
mod lines;
pub mod recording;
pub mod strace;
pub mod trace;
