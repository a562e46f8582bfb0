//! Says why I/O was slow.
//!
//! A [`profile`] sums a stream of events up in bounded memory. Each cause judges that profile and may
//! give a [`Finding`], and [`diagnosis`] draws the verdict.
//!
//! This crate is internal to iocause: its items may change in any release.

#![forbid(unsafe_code)]

pub mod causes;
pub mod diagnosis;
pub mod explanation;
pub mod finding;
pub mod profile;

pub use finding::{Cause, Finding};
