//! Rounds, comparisons, proofs and the survey of iocause.

pub mod rounds;
