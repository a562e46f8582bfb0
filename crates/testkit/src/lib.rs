//! The harness of iocause's tests and benchmarks: real programs and files on a real disk, and loud skips.
//!
//! Start every process with [`clean_command`], or with something built on it: [`iocause`], [`command`]
//! or a [`Place`]. A test then gives the same result however the suite was started.

mod explained;
mod files;
mod fixed;
mod job;
mod json;
mod needs;
mod place;
mod process;
mod turn;

pub use explained::Explained;
pub use files::*;
pub use fixed::Fixed;
pub use job::*;
pub use json::*;
pub use needs::*;
pub use place::Place;
pub use process::*;
pub use turn::run_alone;

/// Asserts that `actual` is within `tolerance`, a share, of `expected`.
#[track_caller]
pub fn assert_near(actual: u64, expected: u64, tolerance: f64) {
    let is_near = actual.abs_diff(expected) as f64 <= expected as f64 * tolerance;
    assert!(is_near, "{actual} is not within {tolerance} of {expected}");
}
