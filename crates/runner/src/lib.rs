//! Runs a workload on the real kernel.
//!
//! A [`trial`] lays the files out and gives each worker's ops to an engine. A [`lab`] is a throwaway
//! filesystem to run it in, and [`mpi`] runs one trial from many hosts at once.
//!
//! This crate is internal to iocause: its items may change in any release.

mod engine;
pub mod lab;
pub mod mpi;
pub mod trial;
