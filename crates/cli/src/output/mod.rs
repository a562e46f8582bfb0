//! Where results go: the arguments that commands share, the saved files, and the terminal.

mod destination;
mod draft;
mod guard;
mod print;

pub use destination::Destination;
pub use guard::Protected;
pub use print::{print_note, print_stderr, print_stdout};

use crate::exit::{BAD_INPUT, Failure, OrExit};
use anyhow::{Context, anyhow, ensure};
use iocause_core::document::Document;
use iocause_core::environment::Environment;
use iocause_core::text::show_name;
use iocause_core::units::{MIB, show_bytes};
use iocause_report::Report;
use iocause_sys::links;
use iocause_traces::recording;
use serde::Serialize;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

const MAX_RESULT_BYTES: u64 = 512 * MIB;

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

#[derive(Debug, Clone, clap::Args)]
pub struct OutputArgs {
    /// Save the result as JSON ('-' is standard output)
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Save the result as one self-contained page with pictures
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Only `run` has this option.
    #[arg(skip)]
    pub csv: Option<PathBuf>,
}

impl OutputArgs {
    pub fn paths(&self) -> [Option<&Path>; 3] {
        [&self.json, &self.html, &self.csv].map(Option::as_deref)
    }

    /// Checks that the result can be saved, and notes the machine and the storage under
    /// `directory`. Call it before any long work.
    pub fn open(&self, kind: &'static str, directory: &Path) -> Result<Output, Failure> {
        check_distinct(&self.paths())?;
        let [json, html, csv] = self.paths().map(Destination::optional);
        let environment = iocause_sys::environment::capture(directory);
        Ok(Output { kind, json: json?, html: html?, csv: csv?, environment })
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

/// The bytes of a saved result. `-` is standard input.
pub fn read_result(path: &Path) -> anyhow::Result<Vec<u8>> {
    let too_large = || anyhow!("it is larger than {}", show_bytes(MAX_RESULT_BYTES));
    let file = match path == "-" {
        true => io::stdin().as_fd().try_clone_to_owned()?.into(),
        false => File::open(path)?,
    };
    ensure!(file.metadata()?.len() <= MAX_RESULT_BYTES, too_large());
    let mut json = Vec::new();
    file.take(MAX_RESULT_BYTES + 1).read_to_end(&mut json)?;
    ensure!(json.len() as u64 <= MAX_RESULT_BYTES, too_large());
    ensure!(
        !json.starts_with(recording::MAGIC),
        "it is a recording and not a result; give it to `iocause explain --trace`, or export it \
         with `iocause report --perfetto`"
    );
    Ok(json)
}

/// One command's result, on its way out.
#[derive(Debug)]
pub struct Output {
    kind: &'static str,
    json: Option<Destination>,
    html: Option<Destination>,
    csv: Option<Destination>,
    pub environment: Environment,
}

impl Output {
    /// Saves the result in each form that was asked for. If one fails, the rest are still saved.
    pub fn save(&self, body: &(impl Serialize + Report)) -> anyhow::Result<()> {
        let json = self.save_json(body);
        let html = self.html.as_ref().map(|to| to.write(body.html(&self.environment).as_bytes()));
        let csv = self.csv.as_ref().and_then(|to| Some(to.write(body.csv()?.as_bytes())));
        [Some(json), html, csv].into_iter().flatten().collect()
    }

    /// The result's fields follow `schema`, `kind` and `environment`.
    pub fn save_json(&self, body: &impl Serialize) -> anyhow::Result<()> {
        let Some(destination) = &self.json else { return Ok(()) };
        let document = Document::new(self.kind, self.environment.clone(), body);
        let mut json = serde_json::to_vec_pretty(&document)?;
        json.push(b'\n');
        destination.write(&json)
    }

    /// Whether the JSON may be saved again as it grows. A stream can take only the final one.
    pub fn saves_so_far(&self) -> bool {
        matches!(self.json, Some(Destination::File(_)))
    }

    /// Prints a report on standard output, or on standard error if a saved form goes there.
    pub fn print(&self, text: &str) -> anyhow::Result<()> {
        let saved = [&self.json, &self.html, &self.csv];
        if saved.iter().any(|to| matches!(to, Some(Destination::Stdout))) {
            print_stderr(text);
            return Ok(());
        }
        print_stdout(text)
    }
}
