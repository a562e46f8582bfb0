//! The library from outside, against the real kernel.

mod budget;
mod interface;
mod kill;
