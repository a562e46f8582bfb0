//! `--trace`: explains a recording, an strace log or a fio iolog.

use super::observation::{Observation, Subject};
use super::record::{Recorded, Recorder};
use crate::exit::{BAD_INPUT, Failure, OrExit};
use iocause_core::environment::Environment;
use iocause_core::text::shell_command;
use iocause_diagnose::profile::Profile;
use iocause_model::Predictor;
use iocause_traces::trace_file::TraceFile;
use std::path::{Path, PathBuf};

/// Naming more files than this would bury the report.
const LISTED_PATHS: usize = 3;

pub struct Trace {
    file: TraceFile,
    /// Its files, quoted for a shell.
    names: String,
}

impl Trace {
    pub fn open(first: &Path, more: &[PathBuf]) -> Result<Self, Failure> {
        let paths = || more.iter().map(PathBuf::as_path).chain([first]);
        let file = TraceFile::open(first, more).or_exit(BAD_INPUT)?;
        let names = match more.len() < LISTED_PATHS {
            true => shell_command(paths()),
            false => shell_command([first.with_extension("")]),
        };
        Ok(Self { file, names })
    }

    pub fn subject(&self) -> Subject {
        let header = self.file.header();
        Subject {
            words: header.map_or(&self.names, |header| &header.command).clone(),
            arguments: format!("--trace {}", self.names),
            fix_arguments: header.and_then(|header| header.fix_arguments.clone()),
        }
    }

    /// Where the recording was made.
    pub fn environment(&self) -> Option<Environment> {
        serde_json::from_value(self.file.header()?.environment.clone()).ok()
    }

    pub fn observe(self, recorder: &mut Recorder) -> Result<Observation, Failure> {
        let evidence = self.file.evidence();
        recorder.expect(evidence);
        let is_predicted = Predictor::suits(evidence);
        let mut profile = Profile::with_plots(if is_predicted {
            Predictor::evidence(evidence)
        } else {
            evidence
        });
        let cut = if is_predicted {
            self.file.read(&mut Recorded { sink: Predictor::new(&mut profile), recorder })
        } else {
            let mut recorded = Recorded { sink: profile, recorder };
            let cut = self.file.read(&mut recorded);
            profile = recorded.sink;
            cut
        };
        let prediction = "A log holds calls and no device traffic, so any cause is predicted, for \
                          files that start uncached. To measure it, run the program under iocause explain.";
        let remarks =
            cut.or_exit(BAD_INPUT)?.into_iter().chain(is_predicted.then(|| prediction.to_owned()));
        Ok(Observation { profile, exit_status: None, remarks: remarks.collect() })
    }
}
