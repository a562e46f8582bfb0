//! The files that iocause reads and writes. Every parser is a pure function of bytes.

pub mod fio;
pub mod iolog;
pub(crate) mod lines;
pub mod postmark;
pub mod recording;
pub mod script;
pub mod strace;
pub mod trace;
