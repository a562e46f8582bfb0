//! The output formats of iocause.
//!
//! This crate is internal to iocause: its items may change in any release.

pub mod compare;
mod csv;
mod estimate;
pub mod explain;
pub mod fix;
mod html;
pub mod peers;
pub mod perfetto;
pub mod plan;
mod proof;
mod result;
pub mod run;
pub mod survey;
mod table;
pub mod trial;

pub use result::{Report, SavedResult};
