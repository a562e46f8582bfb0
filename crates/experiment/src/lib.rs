//! Rounds, comparisons, proofs and the survey of iocause.

pub mod compare;
pub mod grid;
pub mod proof;
pub mod rounds;
pub mod run;
mod summary;
pub mod survey;
mod warnings;
