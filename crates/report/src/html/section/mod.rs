//! The parts of a result that are drawn alike wherever they occur.

pub mod device;
pub mod environment;
pub mod figures;
pub mod finding;
pub mod grid;
pub mod latency;
pub mod load;
pub mod offsets;
pub mod ranks;
pub mod sweep;
pub mod traffic;
pub mod waits;
