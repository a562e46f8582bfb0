//! A kernel and a disk on virtual time, for asking what a workload would do somewhere else.
//!
//! [`simulate`] runs a workload's workers against a machine, which turns each op into calls on a
//! modelled kernel, through the library's own policy where the library is asked for. The kernel
//! keeps a buffer cache over a device that charges the lab's disk costs. [`Predictor`] puts the
//! same machine behind a log that has calls but no device traffic.
//!
//! This crate is internal to iocause: its items may change in any release.

#![forbid(unsafe_code)]

mod device;
mod kernel;
mod library;
mod machine;
mod predictor;
mod runner;
mod simulation;
mod spec;

pub use predictor::Predictor;
pub use simulation::simulate;
pub use spec::{ModelSpec, ModelSpecError, Policy};
