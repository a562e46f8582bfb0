//! A command with its fix, to be run once, or many times for `--measure`.

use super::list_file::ListFile;
use crate::exit::{BAD_INPUT, Failure, OrExit, SUCCESS, WRAPPER_FAILURE};
use crate::output::print_stderr;
use iocause_core::units::show_plural;
use iocause_fix::measure::{Schedule, Subject, measure};
use iocause_fix::result::FixResult;
use iocause_fix::{CallSource, FixError, Modes, Pattern, fix_command};
use iocause_sys::launch::Launch;
use rustix::fs::{FileType, SeekFrom};
use std::ffi::OsString;

pub struct Job {
    pub launch: Launch,
    pub coalesced: Vec<Pattern>,
    pub deferred: Vec<Pattern>,
    pub list_file: Option<ListFile>,
    pub following: CallSource,
}

impl Job {
    pub fn run(&mut self) -> Result<FixResult, Failure> {
        let list = self.list_file.as_mut().map(ListFile::load).transpose().or_exit(BAD_INPUT)?;
        let (coalesced, deferred) = (&self.coalesced[..], &self.deferred[..]);
        let modes = Modes { coalesced, deferred, list, following: self.following };
        let mut fixed =
            fix_command(self.launch.clone(), modes).map_err(|it| failure(it, WRAPPER_FAILURE))?;
        if let Some(file) = &mut self.list_file {
            file.save(fixed.next_list, &mut fixed.result);
        }
        Ok(fixed.result)
    }

    pub fn measure(
        &mut self,
        rounds: u32,
        prepare: Option<OsString>,
    ) -> Result<FixResult, Failure> {
        let schedule = Schedule {
            rounds,
            must_learn: self.list_file.as_ref().is_some_and(ListFile::is_empty),
        };
        print_stderr(&announcement(schedule, prepare.is_some()));
        let prepare = prepare.map(|script| Launch::new(["/bin/sh".into(), "-c".into(), script]));
        let input_offset = rustix::fs::tell(rustix::stdio::stdin()).ok();
        measure(&mut Repeated { job: self, prepare, input_offset }, schedule)
    }
}

fn announcement(schedule: Schedule, is_prepared: bool) -> String {
    let input =
        rustix::fs::fstat(rustix::stdio::stdin()).map(|it| FileType::from_raw_mode(it.st_mode));
    let notes = [
        (
            !is_prepared,
            "Without --prepare, each run finds the files and the cache as the last one left them.\n",
        ),
        (
            input == Ok(FileType::Fifo),
            "Its input is a pipe, so only one run can read what comes through that.\n",
        ),
    ];
    let notes: String = notes
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, note)| format!("  {note}"))
        .collect();
    format!(
        "iocause fix: the command will run {}, with all its effects: {}{} with and without the fix.\n{notes}",
        show_plural(schedule.runs(), "time"),
        if schedule.must_learn { "once to learn, and then " } else { "" },
        show_plural(schedule.rounds.into(), "pair"),
    )
}

struct Repeated<'a> {
    job: &'a mut Job,
    prepare: Option<Launch>,
    /// Where standard input began, if it is a file. Each run reads it from there.
    input_offset: Option<u64>,
}

impl Subject for Repeated<'_> {
    type Error = Failure;

    fn prepare(&mut self) -> Result<u8, Failure> {
        let status = self.prepare.as_ref().map_or(Ok(SUCCESS), run_to_end)?;
        if let Some(offset) = self.input_offset {
            let _ = rustix::fs::seek(rustix::stdio::stdin(), SeekFrom::Start(offset));
        }
        Ok(status)
    }

    fn run_plain(&mut self) -> Result<u8, Failure> {
        run_to_end(&self.job.launch)
    }

    fn run_fixed(&mut self) -> Result<FixResult, Failure> {
        self.job.run()
    }
}

fn run_to_end(launch: &Launch) -> Result<u8, Failure> {
    launch.run().map_err(|error| failure(error.into(), WRAPPER_FAILURE))
}

pub fn failure(error: FixError, otherwise: u8) -> Failure {
    let status = match &error {
        FixError::Launch(error) => error.exit_status(),
        FixError::NoSuchProcess(_) | FixError::Defer(_) => BAD_INPUT,
        _ => otherwise,
    };
    Failure { status, error: error.into() }
}
