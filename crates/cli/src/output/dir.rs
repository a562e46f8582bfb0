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
        let is_directory = |file: fs::Metadata| {
            if file.is_dir() { Ok(()) } else { Err(io::ErrorKind::NotADirectory.into()) }
        };
        fs::metadata(&self.dir)
            .and_then(is_directory)
            .and_then(|()| links::check(&self.dir).map_err(io::Error::other))
            .with_context(|| format!("--dir {}", show_name(&self.dir)))
            .or_exit(BAD_INPUT)?;
        Ok(&self.dir)
    }
}
