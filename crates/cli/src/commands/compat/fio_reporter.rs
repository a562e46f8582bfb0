//! Writes fio's report and its logs: at the end, and on the way with `--status-interval`.

use crate::output::Destination;
use anyhow::Context;
use iocause_compat::fio::input::arguments::Arguments;
use iocause_compat::fio::output::{self, Counters, Run};
use iocause_compat::fio::workload::Jobs;
use iocause_compat::host;
use iocause_core::text::show_name;
use iocause_experiment::run::storage_of;
use iocause_runner::trial::Milestone;
use iocause_workload::trial::Trial;
use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

pub struct Reporter<'a> {
    jobs: &'a Jobs,
    arguments: &'a Arguments,
    global_settings: &'a [(String, String)],
    destination: &'a Destination,
    /// When the clock started.
    counters: OnceCell<Counters>,
    has_reported: Cell<bool>,
    /// A file that is to hold several reports is opened once, and then added to.
    growing_file: OnceCell<File>,
}

impl<'a> Reporter<'a> {
    pub fn new(
        jobs: &'a Jobs,
        arguments: &'a Arguments,
        global_settings: &'a [(String, String)],
        destination: &'a Destination,
    ) -> Self {
        let (counters, has_reported, growing_file) = Default::default();
        Self { jobs, arguments, global_settings, destination, counters, has_reported, growing_file }
    }

    pub fn reach(&self, milestone: Milestone) {
        match milestone {
            Milestone::ClockStarts => drop(self.counters.set(self.read_counters())),
            // The last report will fail in the same way, and says so without ending the run.
            Milestone::Snapshot(phases) => {
                drop(self.write_report(&self.run(&Trial::of_phases(phases.to_vec()))))
            }
        }
    }

    pub fn finish(&self, trial: &Trial) -> anyhow::Result<()> {
        let run = self.run(trial);
        self.write_report(&run)?;
        output::logs(&run).into_iter().try_for_each(|(name, text)| {
            Destination::checked(Path::new(&name))?.write(text.as_bytes())
        })
    }

    fn read_counters(&self) -> Counters {
        let workload = &self.jobs.loaded.workload;
        let shows_disks = workload.touches_files()
            && self.jobs.members.iter().any(|member| member.job.report.shows_disks);
        let storage = if shows_disks { storage_of(workload, Path::new(".")) } else { Vec::new() };
        let devices =
            storage.iter().filter_map(|storage| Some(storage.device.as_ref()?.name.as_str()));
        Counters::read(devices, self.arguments.idleness)
    }

    fn run<'r>(&'r self, trial: &'r Trial) -> Run<'r> {
        let ended = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Run {
            members: &self.jobs.members,
            trial,
            files: &self.jobs.loaded.workload.files,
            machine: self.counters.get().map(Counters::growth).unwrap_or_default(),
            is_first_report: !self.has_reported.replace(true),
            global_settings: self.global_settings,
            pid: std::process::id(),
            ended,
            ended_text: host::local_time(ended),
        }
    }

    fn write_report(&self, run: &Run) -> anyhow::Result<()> {
        let text = output::report(run, &self.arguments.formats);
        let (Destination::File(path), Some(_)) = (self.destination, self.arguments.status_interval)
        else {
            return self.destination.write(text.as_bytes());
        };
        let append = || {
            let mut file = match self.growing_file.get() {
                Some(file) => file,
                None => {
                    let file = self.destination.start()?;
                    self.growing_file.get_or_init(|| file)
                }
            };
            file.write_all(text.as_bytes())
        };
        append().with_context(|| format!("cannot write {}", show_name(path)))
    }
}
