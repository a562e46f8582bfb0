//! Workloads on the real kernel: the engines, the trial runner, the built-ins, `send` and `receive`.

mod allocation;
mod builders;
mod classics;
mod engines;
mod failures;
mod layer;
mod network;
mod pacing;
mod safety;
