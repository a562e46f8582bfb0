//! A trace as the workload of `iocause run`.

use crate::plan::{LoadError, Loaded};
use crate::replay::{Collector, Keys, Pace, Script, Selection};
use crate::{Params, Workload};
use iocause_core::evidence::Facts;
use iocause_core::text::{from_os, show_name};
use iocause_core::units::show_count;
use iocause_traces::kind::NotATrace;
use iocause_traces::trace_file::{Problem, TraceError, TraceFile};
use std::cell::RefCell;
use std::io::ErrorKind;
use std::path::Path;

pub struct ReplaySource<'a> {
    path: &'a Path,
    /// The script last read, and its limit on calls. The cells of a grid nearly always share it.
    last_read: RefCell<Option<(u64, Script)>>,
}

impl<'a> ReplaySource<'a> {
    /// `None` if `path` may be a workload of another kind.
    pub fn open(path: &'a Path) -> Result<Option<Self>, LoadError> {
        // Looking into a pipe would use up what is in it.
        if path == "-" || path.metadata().is_ok_and(|found| !found.is_file()) {
            return Ok(None);
        }
        match TraceFile::open(path, &[]) {
            Ok(_) => Ok(Some(Self { path, last_read: RefCell::default() })),
            Err(error) => match &error.problem {
                Problem::NotATrace(NotATrace::Unknown | NotATrace::Empty | NotATrace::Utf16) => {
                    Ok(None)
                }
                Problem::Io(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
                _ => Err(refused(error)),
            },
        }
    }

    pub fn load(&self, params: Params) -> Result<Loaded, LoadError> {
        let name = from_os(self.path);
        let Keys { settings, pace, max_calls, params } = Keys::take(&name, params)?;
        let script = match self.last_read.take() {
            Some((limit, script)) if limit == max_calls => script,
            _ => self.read(max_calls)?,
        };
        if pace == Pace::Recorded && script.entries.iter().all(|entry| entry.start_ns == 0) {
            return Err(LoadError::Refused(format!(
                "{name}: it has no times, so it has no recorded pace"
            )));
        }
        let mut loaded = Loaded::new(Workload { settings, params, ..script.workload(&name, pace) });
        loaded.plan.notes.clone_from(&script.remarks);
        self.last_read.replace(Some((max_calls, script)));
        Ok(loaded)
    }

    fn read(&self, max_calls: u64) -> Result<Script, LoadError> {
        let unfit =
            |problem: &str| LoadError::Refused(format!("{}: {problem}", show_name(self.path)));
        let trace = TraceFile::open(self.path, &[]).map_err(refused)?;
        if !trace.evidence().has(Facts::EVERY_CALL) {
            return Err(unfit(
                "the sampler made it, and saw too few calls to replay them; record with --tracer ptrace or bpf",
            ));
        }
        let mut collector =
            Collector::new(trace.evidence(), Selection { calls: 0..max_calls, device: None });
        let cut = trace.read(&mut collector).map_err(refused)?;
        let all_calls = collector.calls();
        let mut script = collector.finish();
        if script.entries.is_empty() {
            return Err(unfit("it holds no call on a file"));
        }
        script.remarks.extend(cut);
        script.remarks.extend((all_calls > max_calls).then(|| {
            let (first, all) = (show_count(max_calls), show_count(all_calls));
            format!(
                "Only the first {first} of {all} calls are replayed; the key 'calls' sets how many."
            )
        }));
        Ok(script)
    }
}

fn refused(error: TraceError) -> LoadError {
    LoadError::Refused(error.to_string())
}
