//! The output formats of iocause.
//!
//! Each kind of result is a [`Report`], which has a text for the terminal and a page. The files that
//! a result or a trace can be saved as are the rows of [`format::FORMATS`].
//!
//! This crate is internal to iocause: its items may change in any release.

pub mod compare;
mod csv;
mod estimate;
pub mod explain;
mod figures;
pub mod fix;
pub mod format;
mod html;
mod json;
mod kernel_frames;
mod perfetto;
pub mod plan;
mod proof;
mod ranks;
mod report;
mod result;
pub mod run;
mod screen;
pub mod survey;
mod table;
pub mod top;
mod trial;

pub use format::wrote;
pub use report::Report;
pub use result::SavedResult;
pub use screen::Screen;
pub use table::{cut_end, cut_start};
