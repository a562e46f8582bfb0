//! Where results go: the arguments that commands share, the saved files, and the terminal.

mod destination;
mod dir;
mod draft;
mod flags;
mod guard;
mod print;
mod secrets;

pub use destination::Destination;
pub use dir::{DirArgs, check_directory};
pub use draft::Draft;
pub use flags::{FormatSet, OutputArgs};
pub use guard::Protected;
pub use print::{print_note, print_stderr, print_stdout};
pub use secrets::SecretArgs;

use crate::exit::{BAD_INPUT, Failure, OrExit};
use anyhow::anyhow;
use iocause_core::environment::Environment;
use iocause_core::text::show_name;
use iocause_report::Report;
use iocause_report::format::Format;
use iocause_sys::environment;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

impl<S> OutputArgs<S> {
    /// Checks that each file can be written, and that no two are the same.
    pub fn destinations(&self) -> Result<Vec<(&'static Format, Destination)>, Failure> {
        check_distinct(&self.paths())?;
        let checked =
            self.chosen.iter().map(|(format, path)| Ok((*format, Destination::checked(path)?)));
        checked.collect::<anyhow::Result<_>>().or_exit(BAD_INPUT)
    }

    /// Checks that the result can be saved, and notes the machine and the storage under
    /// `directory`. Call it before any long work.
    pub fn open(&self, kind: &'static str, directory: &Path) -> Result<Output, Failure> {
        let destinations = self.destinations()?;
        Ok(Output { kind, destinations, environment: environment::capture(directory) })
    }
}

/// Refuses an output that would replace one of `inputs`, which are `what`.
pub fn check_apart(
    outputs: &[Option<&Path>],
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    what: &'static str,
) -> Result<(), Failure> {
    guard::check_apart(&named(outputs), inputs, what).or_exit(BAD_INPUT)
}

/// Refuses an output that would replace a file that `command` names.
pub fn check_not_named(outputs: &[Option<&Path>], command: &[OsString]) -> Result<(), Failure> {
    guard::check_not_named(&named(outputs), command).or_exit(BAD_INPUT)
}

/// Refuses an output that would replace a file that the process `pid` has open.
pub fn check_not_open(outputs: &[Option<&Path>], pid: Option<u32>) -> Result<(), Failure> {
    let descriptors = pid.and_then(|pid| std::fs::read_dir(format!("/proc/{pid}/fd")).ok());
    let paths = descriptors.into_iter().flatten().flatten().map(|entry| entry.path());
    check_apart(outputs, paths, "a file that the process has open")
}

fn named<'a>(outputs: &[Option<&'a Path>]) -> Vec<&'a Path> {
    outputs.iter().flatten().copied().collect()
}

/// Refuses outputs that would replace one another.
pub fn check_distinct(outputs: &[Option<&Path>]) -> Result<(), Failure> {
    let place = |path: &Path| match Destination::checked(path).ok()? {
        Destination::Stdout => Some(PathBuf::from("-")),
        Destination::Stream(_) => None,
        Destination::File(path) => {
            Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
        }
    };
    let mut places = Vec::new();
    for (path, place) in outputs.iter().flatten().filter_map(|path| Some((path, place(path)?))) {
        if places.contains(&place) {
            return Err(anyhow!("two outputs cannot both go to {}", show_name(path)))
                .or_exit(BAD_INPUT);
        }
        places.push(place);
    }
    Ok(())
}

/// One command's result, on its way out.
#[derive(Debug)]
pub struct Output {
    kind: &'static str,
    destinations: Vec<(&'static Format, Destination)>,
    pub environment: Environment,
}

impl Output {
    /// Saves the result in each form that was asked for. If one fails, the rest are still saved.
    pub fn save(&self, body: &dyn Report) -> anyhow::Result<()> {
        let saved: Vec<_> =
            self.destinations.iter().map(|(format, to)| self.write(format, to, body)).collect();
        saved.into_iter().collect()
    }

    /// Whether [`Self::save_so_far`] has anything to do.
    pub fn saves_so_far(&self) -> bool {
        self.early_destinations().next().is_some()
    }

    /// Saves a result that is still growing.
    pub fn save_so_far(&self, body: &dyn Report) -> anyhow::Result<()> {
        self.early_destinations().try_for_each(|(format, to)| self.write(format, to, body))
    }

    /// A stream can take only the final result.
    fn early_destinations(&self) -> impl Iterator<Item = &(&'static Format, Destination)> {
        let all = self.destinations.iter();
        all.filter(|(format, to)| format.is_saved_early && matches!(to, Destination::File(_)))
    }

    fn write(&self, format: &Format, to: &Destination, body: &dyn Report) -> anyhow::Result<()> {
        let rendered = format.render(self.kind, &self.environment, body);
        rendered.map_or(Ok(()), |text| to.write(text?.as_bytes()))
    }

    /// Prints a report on standard output, or on standard error if a saved form goes there.
    pub fn print(&self, text: &str) -> anyhow::Result<()> {
        if self.destinations.iter().any(|(_, to)| matches!(to, Destination::Stdout)) {
            print_stderr(text);
            return Ok(());
        }
        print_stdout(text)
    }
}
