//! Where results go: the arguments that commands share, the JSON file, and the terminal.

use crate::exit::{BAD_INPUT, Failure, OrExit};
use anyhow::{Context, bail};
use iocause_core::document::Document;
use iocause_core::environment::Environment;
use iocause_core::text::from_os;
use serde::Serialize;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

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
            .with_context(|| format!("--dir {}", from_os(&self.dir)))
            .or_exit(BAD_INPUT)?;
        Ok(&self.dir)
    }
}

#[derive(Debug, Clone, clap::Args)]
pub struct OutputArgs {
    /// Save the result as JSON ('-' is standard output)
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl OutputArgs {
    pub fn json_path(&self) -> Option<&Path> {
        self.json.as_deref()
    }

    /// Checks that the result can be saved, and notes the machine and the storage under
    /// `directory`. Call it before any long work.
    pub fn open(&self, kind: &'static str, directory: &Path) -> Result<Output, Failure> {
        let json = self.json.as_deref().map(Destination::checked).transpose().or_exit(BAD_INPUT)?;
        Ok(Output { kind, json, environment: iocause_linux::environment::capture(directory) })
    }
}

/// One command's result, on its way out.
#[derive(Debug)]
pub struct Output {
    kind: &'static str,
    json: Option<Destination>,
    pub environment: Environment,
}

impl Output {
    /// Saves the result, whose fields follow `schema`, `kind` and `environment`.
    pub fn save(&self, body: &impl Serialize) -> anyhow::Result<()> {
        let Some(destination) = &self.json else { return Ok(()) };
        let document = Document::new(self.kind, self.environment.clone(), body);
        let mut json = serde_json::to_vec_pretty(&document)?;
        json.push(b'\n');
        destination.write(&json)
    }

    /// Whether a result may be saved again as it grows. A stream can take only the final one.
    pub fn saves_so_far(&self) -> bool {
        matches!(self.json, Some(Destination::File(_)))
    }

    /// Prints a report on standard output, or on standard error if the JSON goes there.
    pub fn print(&self, text: &str) -> anyhow::Result<()> {
        if matches!(self.json, Some(Destination::Stdout)) {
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

    fn classify(path: &Path) -> anyhow::Result<Self> {
        let is_under = |places: &[&str]| places.iter().any(|place| path.starts_with(place));
        if path == "-" || is_under(&["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"]) {
            return Ok(Self::Stdout);
        }
        if is_under(&["/dev/stderr", "/dev/fd", "/proc/self/fd"]) {
            fs::metadata(path)?;
            return Ok(Self::Stream(path.to_owned()));
        }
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
                draft_beside(&path)?;
                Ok(Self::File(path))
            }
        }
    }

    /// Opens it for a result that is written as it comes. An old file is replaced at once.
    pub fn start(&self) -> io::Result<File> {
        match self {
            Self::Stdout => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Self::Stream(path) => File::options().append(true).open(path),
            Self::File(path) => replace(path, &[]),
        }
    }

    pub fn write(&self, bytes: &[u8]) -> anyhow::Result<()> {
        match self {
            Self::Stdout => write_stream(io::stdout().lock(), bytes).context(STDOUT_FAILED),
            Self::Stream(path) => File::options()
                .append(true)
                .open(path)
                .and_then(|stream| write_stream(stream, bytes))
                .with_context(|| cannot_write(path)),
            Self::File(path) => replace(path, bytes).map(drop).with_context(|| cannot_write(path)),
        }
    }
}

const STDOUT_FAILED: &str = "cannot write to standard output";

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", from_os(path))
}

fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".iocause-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))
        .map_err(|error| error.kind().into())
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let draft = draft_beside(path)?;
    if let Some(old) = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().write_all(bytes)?;
    Ok(draft.persist(path)?)
}

/// A reader that has left, such as `head`, is no error.
fn write_stream(mut stream: impl Write, bytes: &[u8]) -> io::Result<()> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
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
