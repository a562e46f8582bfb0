//! The output formats of iocause.

pub mod compare;
mod estimate;
pub mod explain;
pub mod peers;
pub mod fix;
pub mod plan;
pub mod run;
pub mod survey;
mod table;
pub mod trial;
