//! The output formats of iocause.

pub mod compare;
mod csv;
mod estimate;
pub mod explain;
pub mod fix;
mod html;
pub mod peers;
pub mod plan;
mod proof;
mod result;
pub mod run;
pub mod survey;
mod table;
pub mod trial;

pub use result::{Report, SavedResult};
