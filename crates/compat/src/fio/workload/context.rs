//! Where a job is to run.

use crate::host::Host;
use std::path::Path;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub host: &'a dyn Host,
    pub placement: Placement<'a>,
}

/// Where files with relative names go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placement<'a> {
    /// In scratch space under `dir`, unless they exist already. Nothing is left behind.
    Scratch { dir: &'a Path },
    /// Where the peer would put them.
    AsNamed,
}
