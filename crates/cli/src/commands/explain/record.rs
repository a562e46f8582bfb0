//! Keeps the events of a watch: in the file that `--record` names, and for `--prove` to replay.

use crate::output::Destination;
use anyhow::{Context, bail};
use iocause_core::environment::Environment;
use iocause_core::text::show_name;
use iocause_core::{Event, EventSink, Evidence};
use iocause_traces::recording::{Header, RecordingWriter};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Changes no file before the first event, so a command that cannot start spares an old recording.
pub struct Recorder {
    saved: Option<(PathBuf, Destination)>,
    /// It has no name, so it is gone however iocause ends.
    copy_for_proof: Option<File>,
    command: String,
    fix_arguments: Option<String>,
    environment: serde_json::Value,
    /// Set from [`Self::expect`] until the first event.
    awaited: Option<Evidence>,
    writer: io::Result<Option<RecordingWriter<Copies>>>,
}

impl Recorder {
    /// Checks that the events can be kept, and changes no file yet.
    pub fn new(
        path: Option<&Path>,
        is_proving: bool,
        environment: &Environment,
    ) -> anyhow::Result<Self> {
        let saved = path
            .map(|path| Destination::checked(path).map(|place| (path.to_owned(), place)))
            .transpose()?;
        if matches!(saved, Some((_, Destination::Stdout))) {
            bail!("--record needs a file or a pipe of its own, not standard output");
        }
        let copy_for_proof = is_proving.then(tempfile::tempfile).transpose();
        Ok(Self {
            saved,
            copy_for_proof: copy_for_proof
                .context("--prove cannot keep the calls in a temporary file; set TMPDIR")?,
            command: String::new(),
            fix_arguments: None,
            environment: serde_json::to_value(environment)?,
            awaited: None,
            writer: Ok(None),
        })
    }

    pub fn describe(&mut self, command: &str, fix_arguments: Option<&str>) {
        (self.command, self.fix_arguments) = (command.to_owned(), fix_arguments.map(str::to_owned));
    }

    pub fn expect(&mut self, evidence: Evidence) {
        self.awaited = Some(evidence);
    }

    /// `None` if there is nothing to keep the events for, or they cannot be kept.
    fn writer(&mut self) -> Option<&mut RecordingWriter<Copies>> {
        if let Some(evidence) = self.awaited.take() {
            self.writer = self.start(evidence);
        }
        self.writer.as_mut().ok()?.as_mut()
    }

    fn start(&mut self, evidence: Evidence) -> io::Result<Option<RecordingWriter<Copies>>> {
        let saved = self.saved.as_ref().map(|(_, destination)| destination.start());
        let copy = self.copy_for_proof.as_ref().map(File::try_clone);
        let files = saved.into_iter().chain(copy).collect::<io::Result<Vec<File>>>()?;
        let header = Header {
            evidence,
            command: self.command.clone(),
            fix_arguments: self.fix_arguments.clone(),
            environment: self.environment.take(),
        };
        (!files.is_empty()).then(|| RecordingWriter::new(Copies(files), &header)).transpose()
    }

    /// Bounds what is lost if iocause is killed while the program is quiet.
    pub fn flush(&mut self) {
        self.writer().into_iter().for_each(RecordingWriter::flush);
    }

    /// Ends the recording, and gives the copy for a proof.
    pub fn finish(self) -> anyhow::Result<Option<File>> {
        let failure = self.cannot_write();
        let finish = |writer: Option<_>| writer.map(RecordingWriter::finish).transpose();
        self.writer.and_then(finish).context(failure)?;
        Ok(self.copy_for_proof)
    }

    fn cannot_write(&self) -> String {
        match &self.saved {
            Some((path, _)) => format!("cannot write the recording {}", show_name(path)),
            None => "--prove cannot keep the calls in a temporary file; set TMPDIR".to_owned(),
        }
    }
}

/// Gives each event to a sink and to a recorder.
pub struct Recorded<'a, S> {
    pub sink: S,
    pub recorder: &'a mut Recorder,
}

impl<S: EventSink> EventSink for Recorded<'_, S> {
    fn record(&mut self, event: &Event) {
        self.sink.record(event);
        if let Some(writer) = self.recorder.writer() {
            writer.record(event);
        }
    }
}

struct Copies(Vec<File>);

impl Write for Copies {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.iter_mut().try_for_each(|file| file.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
