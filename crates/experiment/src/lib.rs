//! Rounds, comparisons, proofs and the survey of iocause.
//!
//! This crate is internal to iocause: its items may change in any release.

pub mod builtins;
pub mod compare;
pub mod comparison;
pub mod grid;
pub mod method;
pub mod proof;
pub mod rounds;
pub mod run;
pub mod run_result;
pub mod source;
mod summary;
pub mod survey;
mod warnings;
