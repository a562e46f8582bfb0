//! `iocause fix`, on real programs and real files.

mod advice;
mod command;
mod exercisers;
mod hazards;
mod shim;
mod support;
