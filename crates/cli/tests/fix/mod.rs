//! `iocause fix`, on real programs and real files.

mod advice;
mod command;
mod exercisers;
mod hazards;
mod overlay;
mod shim;

const SCAN: &str = include_str!("programs/scan.c");
