//! Rounds, comparisons, proofs and the survey of iocause.
//!
//! A [`grid`] of workloads, a [`survey`] and a [`proof`] all run their trials in [`rounds`], through
//! an [`executor`]. What they found is in [`run_result`], and [`compare`] sets saved ones side by side.
//!
//! This crate is internal to iocause: its items may change in any release.

pub mod builtins;
pub mod compare;
pub mod comparison;
pub mod executor;
pub mod figures;
pub mod grid;
pub mod method;
pub mod proof;
pub mod requirement;
pub mod rounds;
pub mod run;
pub mod run_result;
pub mod slow_ranks;
pub mod source;
mod summary;
pub mod survey;
mod warnings;
