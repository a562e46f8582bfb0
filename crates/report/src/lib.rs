//! The output formats of iocause.

pub mod trial;
