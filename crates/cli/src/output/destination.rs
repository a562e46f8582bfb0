//! A place that the user named for a result, and how it is written without harm.

use super::draft::Draft;
use super::guard::check_replaceable;
use super::print::{STDOUT_FAILED, unless_reader_left};
use anyhow::{Context, bail};
use iocause_core::text::show_name;
use iocause_sys::links;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// A place that the user named for a result.
#[derive(Debug)]
pub enum Destination {
    Stdout,
    /// A pipe, a terminal or an inherited descriptor, which cannot be replaced.
    Stream(PathBuf),
    /// Replaced in one step, so a reader sees the old result or the new. A link is not followed.
    File(PathBuf),
}

impl Destination {
    pub fn checked(path: &Path) -> anyhow::Result<Self> {
        Self::classify(path).with_context(|| cannot_write(path))
    }

    fn classify(path: &Path) -> anyhow::Result<Self> {
        let is_under = |places: &[&str]| places.iter().any(|place| path.starts_with(place));
        if path == "-" || is_under(&["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"]) {
            return Ok(Self::Stdout);
        }
        if is_under(&["/dev/stderr", "/dev/fd", "/proc/self/fd"]) {
            if fs::metadata(path)?.is_file() && !is_under(&["/dev/stderr", "/dev/fd/2"]) {
                check_replaceable(&fs::canonicalize(path).unwrap_or_default())?;
            }
            return Ok(Self::Stream(path.to_owned()));
        }
        links::check(path.parent().unwrap_or(path))?;
        let names_directory = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        match fs::symlink_metadata(path).map(|file| file.file_type()) {
            Ok(kind) if kind.is_fifo() || kind.is_char_device() => {
                Ok(Self::Stream(path.to_owned()))
            }
            Ok(kind) if kind.is_symlink() && is_under(&["/dev"]) && !is_under(&["/dev/shm"]) => {
                bail!("it is a link to a device or a stream")
            }
            Ok(kind) if kind.is_dir() => bail!("it is a directory"),
            Ok(kind) if !kind.is_file() && !kind.is_symlink() => bail!("it is not a regular file"),
            Err(error) if error.kind() != io::ErrorKind::NotFound || names_directory => {
                bail!(error)
            }
            _ => {
                check_replaceable(path)?;
                let path = std::path::absolute(path)?;
                Draft::beside(&path)?;
                Ok(Self::File(path))
            }
        }
    }

    /// Opens it for a result that is written as it comes. An old file is replaced at once.
    pub fn start(&self) -> io::Result<File> {
        match self {
            Self::Stdout => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Self::Stream(path) => File::options().append(true).open(path),
            Self::File(path) => Draft::beside(path)?.publish(),
        }
    }

    pub fn write(&self, bytes: &[u8]) -> anyhow::Result<()> {
        let mut writing = self.begin()?;
        let written = writing.file().write_all(bytes);
        writing.finish(written)
    }

    /// Opens it for a long result. An old file stays until [`Writing::finish`].
    pub fn begin(&self) -> anyhow::Result<Writing<'_>> {
        let target = match self {
            Self::File(path) => Draft::beside(path).map(Target::Draft),
            _ => self.start().map(Target::Stream),
        };
        Ok(Writing { destination: self, target: target.with_context(|| self.failure())? })
    }

    fn failure(&self) -> String {
        match self {
            Self::Stdout => STDOUT_FAILED.to_owned(),
            Self::Stream(path) | Self::File(path) => cannot_write(path),
        }
    }
}

/// A result that is being written. If it is dropped, no file is changed.
pub struct Writing<'a> {
    destination: &'a Destination,
    target: Target<'a>,
}

enum Target<'a> {
    Draft(Draft<'a>),
    Stream(File),
}

impl Writing<'_> {
    pub fn file(&mut self) -> &mut File {
        match &mut self.target {
            Target::Draft(draft) => &mut draft.file,
            Target::Stream(file) => file,
        }
    }

    /// `written` is how the writing went.
    pub fn finish(self, written: io::Result<()>) -> anyhow::Result<()> {
        let outcome = match self.target {
            Target::Draft(draft) => written.and_then(|()| draft.publish().map(drop)),
            Target::Stream(_) => unless_reader_left(written),
        };
        outcome.with_context(|| self.destination.failure())
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", show_name(path))
}
