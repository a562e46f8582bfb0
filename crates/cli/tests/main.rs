//! The tests that go through the built binary, or through several crates. They are one program, so
//! that it is linked once. `cargo test --test all explain::` runs one folder.

mod experiment;
mod explain;
mod fix;
mod fixtures;
mod guest;
mod hostile;
mod install;
mod library;
mod mpi;
mod peers;
mod pictures;
mod services;
mod top;
mod tracers;
mod traces;
mod workloads;

const IOCAUSE: &str = env!("CARGO_BIN_EXE_iocause");
