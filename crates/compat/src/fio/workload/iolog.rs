//! `read_iolog`: a job whose I/O comes from a log.

use crate::fio::input::Job;
use crate::host::Host;
use iocause_core::event::Event;
use iocause_core::op::Op;
use iocause_traces::iolog;
use iocause_workload::{MAX_FILES, MAX_IO_BYTES};
use std::path::{Path, PathBuf};

/// At 40 bytes each, this is 2 GB.
const MAX_CALLS: usize = 50_000_000;

/// An iolog in memory. Its file ids are positions in `files`.
#[derive(Debug, Default)]
pub struct Log {
    pub files: Vec<LoggedFile>,
    /// Each with its time in nanoseconds.
    pub calls: Vec<(u64, Op)>,
    pub max_io_bytes: u64,
    pub total_bytes: u64,
}

#[derive(Debug, Default)]
pub struct LoggedFile {
    pub path: PathBuf,
    pub read_end: u64,
    pub write_end: u64,
}

impl Log {
    pub fn read(name: &str, job: &Job, host: &dyn Host) -> Result<Self, String> {
        let failed = |error: &dyn std::fmt::Display| format!("read_iolog: {name}: {error}");
        let input = host.open(Path::new(name)).map_err(|error| failed(&error))?;
        let (mut log, mut problem) = (Log::default(), None);
        let is_cut = iolog::read(input, &mut |event: &Event| {
            problem = problem.or_else(|| log.add(event, job).err());
        });
        match (is_cut.map_err(|error| failed(&error))?, problem) {
            (_, Some(problem)) => Err(failed(&problem)),
            (true, None) => Err(failed(&"its last line is cut short")),
            (false, None) => Ok(log),
        }
    }

    fn add(&mut self, event: &Event, job: &Job) -> Result<(), &'static str> {
        if self.calls.len() >= MAX_CALLS || self.files.len() >= MAX_FILES {
            return Err("it is too long; `iocause run LOG` replays the start of a longer one");
        }
        match event {
            Event::File(file) => {
                let path =
                    job.access.iolog_redirect.as_ref().map_or(file.path.clone(), PathBuf::from);
                self.files.push(LoggedFile { path, ..LoggedFile::default() });
            }
            Event::Call(call) => {
                let file = &mut self.files[call.op.file().0 as usize];
                let (end, offset, len) = match call.op {
                    Op::Read { offset, len, .. } => (&mut file.read_end, offset, len),
                    Op::Write { offset, len, .. } | Op::Allocate { offset, len, .. } => {
                        (&mut file.write_end, offset, len)
                    }
                    _ => (&mut 0, 0, 0),
                };
                if len > MAX_IO_BYTES {
                    return Err("it has an I/O of over 1 GiB");
                }
                *end = (offset + len).max(*end);
                self.max_io_bytes = self.max_io_bytes.max(len);
                self.total_bytes += len;
                self.calls.push((call.start_ns, call.op));
            }
            _ => {}
        }
        Ok(())
    }
}
