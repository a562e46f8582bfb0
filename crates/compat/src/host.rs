//! What reading a job file needs to know of the machine that it will run on.

use crate::script::MAX_SCRIPT_BYTES;
use iocause_workload::plan::Found;
use std::io::{self, Read};
use std::path::Path;

/// Answers questions, and changes nothing.
pub trait Host {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>>;

    fn variable(&self, name: &str) -> Option<String>;

    fn machine(&self) -> Machine;

    /// What is at `path`, if anything.
    fn find(&self, path: &Path) -> Option<Found>;

    /// A number that differs from run to run.
    fn entropy(&self) -> u64;

    /// A script, or enough of it to show that it is too long.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(path)?.take(MAX_SCRIPT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Machine {
    pub page_bytes: u64,
    pub memory_bytes: u64,
    pub cpus: u64,
}

/// A machine made of a list of files and their text. Variable `N` is 2.
#[cfg(test)]
pub(crate) struct FakeHost<'a>(pub &'a [(&'a str, &'a str)]);

#[cfg(test)]
impl FakeHost<'_> {
    fn text(&self, path: &Path) -> Option<&str> {
        self.0.iter().find(|(name, _)| path == Path::new(name)).map(|(_, text)| *text)
    }
}

#[cfg(test)]
impl Host for FakeHost<'_> {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(io::Cursor::new(self.text(path).ok_or(io::ErrorKind::NotFound)?.to_owned())))
    }

    fn variable(&self, name: &str) -> Option<String> {
        (name == "N").then(|| "2".to_owned())
    }

    fn machine(&self) -> Machine {
        Machine { page_bytes: 16_384, memory_bytes: 1 << 30, cpus: 3 }
    }

    fn find(&self, path: &Path) -> Option<Found> {
        self.text(path).map(|text| Found::File { size_bytes: text.len() as u64 })
    }

    fn entropy(&self) -> u64 {
        7
    }
}
