//! The output formats of iocause.
//!
//! This crate is internal to iocause: its items may change in any release.

pub mod compare;
mod csv;
mod estimate;
pub mod explain;
pub mod fix;
mod html;
pub mod perfetto;
pub mod plan;
mod proof;
mod result;
pub mod run;
pub mod survey;
mod table;
pub mod trial;

pub use result::{Report, SavedResult};
pub use table::{cut_end, cut_start};

/// Whether `head` is the start of a page, a grid or a trace that this crate wrote.
pub fn wrote(head: &[u8]) -> bool {
    html::begins(head) || csv::begins(head) || perfetto::begins(head)
}
