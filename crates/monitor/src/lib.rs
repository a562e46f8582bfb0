//! The whole machine over time.
//!
//! A watch yields a window about every second. A [`history::History`] keeps them, in memory or in a
//! [`store`]. A [`Summary`] turns any run of windows into an [`overview::Overview`], with findings
//! from the ordinary causes, so a moment reads the same live and from the store. [`metrics`] counts
//! the same windows for Prometheus.
//!
//! This crate is internal to iocause: its items may change in any release.

#![forbid(unsafe_code)]

mod episodes;
pub mod history;
mod ledger;
pub mod metrics;
pub mod moment;
pub mod overview;
mod sleeps;
pub mod store;
mod subjects;
mod summary;
#[cfg(test)]
mod test_windows;

pub use summary::Summary;
