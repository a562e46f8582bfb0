//! The output formats of iocause.

pub mod compare;
mod estimate;
pub mod explain;
pub mod fix;
pub mod peers;
pub mod plan;
mod proof;
pub mod run;
pub mod survey;
mod table;
pub mod trial;
