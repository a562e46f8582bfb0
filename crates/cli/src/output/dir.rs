//! `--dir`.

use crate::exit::{BAD_INPUT, Failure, OrExit};
use anyhow::Context;
use iocause_core::text::show_name;
use iocause_sys::links;
use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Debug, Clone, clap::Args)]
pub struct DirArgs {
    /// Where scratch files go
    #[arg(long, value_name = "DIR", default_value = ".")]
    dir: PathBuf,
}

impl DirArgs {
    /// The directory, once it is known to be one.
    pub fn checked(&self) -> Result<&Path, Failure> {
        check_directory(&self.dir, "--dir ")?;
        Ok(&self.dir)
    }
}

/// `flag` is what the user typed before `dir`.
pub fn check_directory(dir: &Path, flag: &str) -> Result<(), Failure> {
    let is_directory = |file: fs::Metadata| {
        if file.is_dir() { Ok(()) } else { Err(io::ErrorKind::NotADirectory.into()) }
    };
    fs::metadata(dir)
        .and_then(is_directory)
        .and_then(|()| links::check(dir).map_err(io::Error::other))
        .with_context(|| format!("{flag}{}", show_name(dir)))
        .or_exit(BAD_INPUT)
}
