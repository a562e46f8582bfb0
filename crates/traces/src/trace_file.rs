//! Opens a recording, a fio iolog, an strace log, or the many files of `strace -ff`.

use crate::iolog::IologError;
use crate::kind::{Format, HEAD_BYTES, NotATrace};
use crate::recording::{Ending, Header, RecordingError, RecordingReader};
use crate::strace::Style;
use crate::{iolog, strace};
use iocause_core::text::show_name;
use iocause_core::units::show_plural;
use iocause_core::{EventSink, Evidence};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", show_name(.path))]
pub struct TraceError {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    NotATrace(#[from] NotATrace),
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error(transparent)]
    Iolog(#[from] IologError),
    #[error("several files are read together only if one `strace -ff` made them, as NAME.PID")]
    NoFamily,
}

type Input = Box<dyn BufRead>;

enum Source {
    Recording(Box<RecordingReader<Input>>),
    Iolog(Input),
    Strace(Style, Input),
    Family(Style, Family),
}

pub struct TraceFile {
    path: PathBuf,
    source: Source,
}

impl TraceFile {
    /// `-` is standard input. The files of `strace -ff -o NAME` can be given all together, as
    /// `NAME`, or as one `NAME.PID`, which stands for that task and those that it started.
    pub fn open(path: &Path, more_paths: &[PathBuf]) -> Result<Self, TraceError> {
        match Source::open(path, more_paths) {
            Ok(source) => Ok(Self { path: path.to_owned(), source }),
            Err(problem) => Err(TraceError { path: path.to_owned(), problem }),
        }
    }

    pub fn evidence(&self) -> Evidence {
        match &self.source {
            Source::Recording(reader) => reader.header().evidence,
            Source::Iolog(_) => iolog::EVIDENCE,
            Source::Strace(style, _) | Source::Family(style, _) => style.evidence(),
        }
    }

    /// Only a recording has one.
    pub fn header(&self) -> Option<&Header> {
        if let Source::Recording(reader) = &self.source { Some(reader.header()) } else { None }
    }

    /// Gives `sink` every event. If the file was cut short, returns a sentence that says so.
    pub fn read(self, sink: &mut dyn EventSink) -> Result<Option<String>, TraceError> {
        self.source.read(sink).map_err(|problem| TraceError { path: self.path, problem })
    }
}

impl Source {
    fn open(path: &Path, more_paths: &[PathBuf]) -> Result<Self, Problem> {
        let family = Family::of(path, more_paths)?;
        let input: Box<dyn Read> = match &family {
            None if path == "-" => Box::new(io::stdin()),
            None => Box::new(File::open(path)?),
            Some(family) => Box::new(File::open(family.path_of(family.pids[0]))?),
        };
        let (mut input, mut head) = (BufReader::new(input), Vec::new());
        input.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        let format = Format::of(&head)?;
        let input = Box::new(Cursor::new(head).chain(input));
        Ok(match (format, family) {
            (Format::Strace(style), Some(family)) if !style.names_tasks() => {
                Self::Family(style, family)
            }
            _ if !more_paths.is_empty() => return Err(Problem::NoFamily),
            (_, Some(_)) if !path.exists() => {
                return Err(io::Error::from(rustix::io::Errno::NOENT).into());
            }
            (Format::Strace(style), _) => Self::Strace(style, input),
            (Format::Iolog, _) => Self::Iolog(input),
            (Format::Recording, _) => {
                Self::Recording(Box::new(RecordingReader::new(input as Input)?))
            }
        })
    }

    fn read(self, sink: &mut dyn EventSink) -> Result<Option<String>, Problem> {
        let is_cut = match self {
            Self::Recording(reader) => {
                let Ending::Cut { events } = reader.read(sink)? else { return Ok(None) };
                let events = show_plural(events, "event");
                return Ok(Some(format!(
                    "The recording is cut short; it was read up to the cut ({events})."
                )));
            }
            Self::Iolog(input) => iolog::read(input, sink)?,
            Self::Strace(style, input) => strace::read(&style, input, sink)?,
            Self::Family(style, family) => {
                let open = |pid| match File::open(family.path_of(pid)) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                    file => file.map(Some),
                };
                strace::read_family(&style, &family.pids, open, sink)?
            }
        };
        Ok(is_cut.then(|| "The log's last line is cut short, and was left out.".to_owned()))
    }
}

/// Files named `STEM.PID`.
struct Family {
    stem: PathBuf,
    /// Lowest first, and never empty.
    pids: Vec<u32>,
}

impl Family {
    fn of(path: &Path, more_paths: &[PathBuf]) -> Result<Option<Self>, Problem> {
        let pid_in = |stem: &Path, member: &Path| {
            let pid: u32 = member.extension()?.to_str()?.parse().ok()?;
            (stem.with_added_extension(pid.to_string()).file_name() == member.file_name())
                .then_some(pid)
        };
        let (stem, mut pids): (_, Vec<u32>) =
            if path.exists() || !more_paths.is_empty() || path == "-" {
                let stem = path.with_extension("");
                let members = more_paths.iter().map(PathBuf::as_path).chain([path]);
                let pid_of = |member: &Path| {
                    pid_in(&stem, member).filter(|_| member.parent() == path.parent())
                };
                let pids = members.map(pid_of).collect::<Option<_>>();
                (stem, pids.unwrap_or_default())
            } else {
                let entries = fs::read_dir(std::path::absolute(path)?.with_file_name(""))?;
                (
                    path.to_owned(),
                    entries.filter_map(|entry| pid_in(path, &entry.ok()?.path())).collect(),
                )
            };
        pids.sort_unstable();
        Ok((!pids.is_empty()).then_some(Self { stem, pids }))
    }

    fn path_of(&self, pid: u32) -> PathBuf {
        self.stem.with_added_extension(pid.to_string())
    }
}
