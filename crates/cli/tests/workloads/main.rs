//! Workloads on the real kernel: the engines, the trial runner, the built-ins, `send` and `receive`.

mod engines;
mod layer;
mod pacing;
mod support;
