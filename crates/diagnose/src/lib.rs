//! Says why I/O was slow.
//!
//! A [`profile`] sums a stream of events up in bounded memory. Each cause judges that profile and may
//! give a [`Finding`], and [`diagnosis`] draws the verdict.
//!
//! This crate is internal to iocause: its items may change in any release.

#![forbid(unsafe_code)]

mod account;
mod blamed;
mod causes;
mod device_time;
pub mod diagnosis;
mod durability;
pub mod explanation;
mod figures;
pub mod finding;
pub mod gate;
mod loading;
mod manager;
pub mod profile;
mod programs;
pub mod proof;
mod remedy;
mod rule;
mod ruling;
mod wait_table;

pub use account::STALL_NS;
pub use causes::{Cause, UnknownCause};
pub use finding::Finding;
pub use rule::Scope;
pub use wait_table::wait_reason;
