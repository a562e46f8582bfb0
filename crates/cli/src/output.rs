//! Where results go: the arguments that commands share, the saved files, and the terminal.

use crate::draft::Draft;
use crate::exit::{BAD_INPUT, Failure, OrExit};
use anyhow::{Context, anyhow, bail, ensure};
use iocause_core::document::Document;
use iocause_core::environment::Environment;
use iocause_core::text::show_name;
use iocause_core::units::{MIB, show_bytes};
use iocause_linux::links;
use iocause_report::Report;
use serde::Serialize;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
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
        let environment = iocause_linux::environment::capture(directory);
        Ok(Output { kind, json: json?, html: html?, csv: csv?, environment })
    }
}

/// Refuses outputs that would replace one another, or one of `inputs`, which are `what`.
pub fn check_apart(
    outputs: &[Option<&Path>],
    inputs: &[impl AsRef<Path>],
    what: &str,
) -> Result<(), Failure> {
    let identity = |path: &Path| {
        path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
    };
    let is_input = |output: &&&Path| {
        identity(output)
            .is_some_and(|output| inputs.iter().any(|path| identity(path.as_ref()) == Some(output)))
    };
    match outputs.iter().flatten().find(is_input) {
        Some(output) => {
            Err(anyhow!("{} is {what}, and will not be overwritten", show_name(output)))
                .or_exit(BAD_INPUT)
        }
        None => check_distinct(outputs),
    }
}

fn check_distinct(outputs: &[Option<&Path>]) -> Result<(), Failure> {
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

    pub fn optional(path: Option<&Path>) -> Result<Option<Self>, Failure> {
        path.map(Self::checked).transpose().or_exit(BAD_INPUT)
    }

    fn classify(path: &Path) -> anyhow::Result<Self> {
        let is_under = |places: &[&str]| places.iter().any(|place| path.starts_with(place));
        if path == "-" || is_under(&["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"]) {
            return Ok(Self::Stdout);
        }
        if is_under(&["/dev/stderr", "/dev/fd", "/proc/self/fd"]) {
            fs::metadata(path)?;
            return Ok(Self::Stream(path.to_owned()));
        }
        links::check(path.parent().unwrap_or(path))?;
        let names_directory = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        match fs::symlink_metadata(path).map(|file| file.file_type()) {
            Ok(kind) if kind.is_fifo() || kind.is_char_device() => {
                Ok(Self::Stream(path.to_owned()))
            }
            Ok(kind) if kind.is_dir() => bail!("it is a directory"),
            Ok(kind) if !kind.is_file() && !kind.is_symlink() => bail!("it is not a regular file"),
            Err(error) if error.kind() != io::ErrorKind::NotFound || names_directory => {
                bail!(error)
            }
            _ => {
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

const STDOUT_FAILED: &str = "cannot write to standard output";

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", show_name(path))
}

/// A reader that has left, such as `head`, is no error.
fn unless_reader_left(written: io::Result<()>) -> io::Result<()> {
    written.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}

fn write_stream(mut stream: impl Write, bytes: &[u8]) -> io::Result<()> {
    unless_reader_left(stream.write_all(bytes).and_then(|()| stream.flush()))
}

/// Prints text as it is, keeping its colours only where they are wanted.
pub fn print_stdout(text: &str) -> anyhow::Result<()> {
    write_stream(anstream::stdout().lock(), text.as_bytes()).context(STDOUT_FAILED)
}

/// As [`print_stdout`], on standard error.
pub fn print_stderr(text: &str) {
    // With standard error broken there is nobody left to tell.
    let _ = write_stream(anstream::stderr().lock(), text.as_bytes());
}

/// Says something on standard error that is not a failure.
pub fn print_note(note: &str) {
    let lines: Vec<String> = note.lines().map(iocause_core::text::printable).collect();
    print_stderr(&format!("iocause: note: {}\n", lines.join("\n")));
}
