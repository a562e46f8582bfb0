//! Rounds, comparisons, proofs and the survey of iocause.
//!
//! This crate is internal to iocause: its items may change in any release.

pub mod compare;
pub mod grid;
pub mod proof;
pub mod rounds;
pub mod run;
mod summary;
pub mod survey;
mod warnings;
