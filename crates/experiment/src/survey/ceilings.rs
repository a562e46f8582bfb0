//! The most that the storage gives: IOPS, bandwidth and flushes. Each load is a fio command line.

use super::Surveyor;
use super::result::{Ceiling, FlushTest};
use crate::figures::Operation;
use crate::grid::Point;
use crate::rounds::Length;
use crate::run::RunError;
use crate::run_result::Cell;
use crate::source::Source;
use iocause_compat::fio::input::JobSet;
use iocause_compat::fio::input::arguments::Arguments;
use iocause_compat::host::ThisHost;
use iocause_core::text::shell_word;
use iocause_core::units::{GIB, MIB, show_bytes};
use iocause_runner::trial::{Observe, TrialError};
use iocause_sys::scratch;
use std::ffi::OsString;
use std::time::Duration;

const ROUNDS: u32 = 3;
/// The budget is cut into this many runtimes: seven loads in each round, with room for lay-outs.
const SLICES: u32 = 36;
const LEAST_RUNTIME: Duration = Duration::from_millis(50);
const LEAST_FILE_BYTES: u64 = 8 * MIB;
/// More would only queue on a device that four cannot fill.
const MOST_JOBS: usize = 4;

const ETCD_JOB: &str = "--rw=write --ioengine=sync --fdatasync=1 --size=22m --bs=2300";
const ETCD_LIMIT_NS: u64 = 10_000_000;
/// With fewer, the 99th percentile is only the slowest one seen.
const LEAST_FLUSHES: u64 = 100;

struct Load {
    name: &'static str,
    operation: Operation,
    is_random: bool,
    depth: u32,
}

/// The writes come last, so that no read waits behind the device's work on them.
const LOADS: [Load; 5] = [
    Load { name: "single-read", operation: Operation::Read, is_random: true, depth: 1 },
    Load { name: "random-read", operation: Operation::Read, is_random: true, depth: 32 },
    Load { name: "sequential-read", operation: Operation::Read, is_random: false, depth: 8 },
    Load { name: "random-write", operation: Operation::Write, is_random: true, depth: 32 },
    Load { name: "sequential-write", operation: Operation::Write, is_random: false, depth: 8 },
];

impl Load {
    fn jobs(&self) -> usize {
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        if self.is_random && self.depth > 1 { cpus.min(MOST_JOBS) } else { 1 }
    }

    fn options(&self, file_bytes: u64, runtime: Duration) -> String {
        let (prefix, block) = if self.is_random { ("rand", "4k") } else { ("", "1m") };
        format!(
            "--name={} --filename_format=data --size={}m --ioengine=libaio --direct=1 --rw={prefix}{} --bs={block} --iodepth={} --numjobs={} --time_based --runtime={}ms",
            self.name,
            file_bytes / MIB,
            self.operation.name(),
            self.depth,
            self.jobs(),
            runtime.as_millis()
        )
    }

    fn description(&self, file_bytes: u64) -> String {
        let block = if self.is_random { "4 KiB" } else { "1 MiB" };
        format!(
            "{block} direct, queue depth {}, over {}",
            self.depth as usize * self.jobs(),
            show_bytes(file_bytes)
        )
    }
}

impl Surveyor<'_> {
    pub(super) fn ceilings(&self, budget: Duration) -> Result<Vec<Ceiling>, RunError> {
        let runtime = (budget / SLICES).max(LEAST_RUNTIME);
        let (mut file_bytes, mut cell) = (LEAST_FILE_BYTES, Err(super::OUT_OF_TIME.to_owned()));
        if !self.is_late() {
            cell = self.run_fio(&LOADS[4].options(file_bytes, runtime), 1)?;
        }
        if let Ok(probe) = &cell {
            // Laying the file out then takes about as long as one load.
            let speed = probe.bytes_per_second.map_or(0.0, |rate| rate.mean);
            let most_bytes = (scratch::free_bytes(self.dir).unwrap_or(u64::MAX) / 8).min(GIB);
            let wanted_bytes = ((speed * runtime.as_secs_f64()) as u64).min(most_bytes);
            file_bytes = 1 << wanted_bytes.max(LEAST_FILE_BYTES).ilog2();
            cell = self.run_fio(
                &format!(
                    "--stonewall {}",
                    LOADS.map(|load| load.options(file_bytes, runtime)).join(" ")
                ),
                ROUNDS,
            )?;
        }
        let ceiling = |(index, load): (usize, &Load)| Ceiling {
            name: load.name.to_owned(),
            load: load.description(file_bytes),
            figures: cell.as_ref().ok().and_then(|cell| cell.phases.get(index)?.of(load.operation)),
            reason: cell.as_ref().err().cloned(),
            command: self.command(&load.options(file_bytes, runtime)),
        };
        Ok(LOADS.iter().enumerate().map(ceiling).collect())
    }

    /// etcd's job, cut short where the storage is too slow to finish it.
    pub(super) fn flush_ceiling(
        &self,
        budget: Duration,
    ) -> Result<(Ceiling, Option<FlushTest>), RunError> {
        let runtime = (2 * budget / SLICES).max(LEAST_RUNTIME);
        let cell = self.run_fio(
            &format!("--name=flush {ETCD_JOB} --runtime={}ms", runtime.as_millis()),
            ROUNDS,
        )?;
        let figures = cell.as_ref().ok().and_then(|cell| cell.phases.first()?.sync);
        let test =
            cell.as_ref().ok().zip(figures.and_then(|it| it.latency)).map(|(cell, latency)| {
                let flushes = cell.whole_trials().filter_map(|trial| trial.counts.sync_calls).sum();
                let p99s = cell
                    .whole_trials()
                    .filter_map(|trial| Some(trial.sync_latency.as_ref()?.p99_ns));
                let passes = verdict(&p99s.collect::<Vec<_>>(), latency.p50_ns.mean, flushes);
                FlushTest { passes, p99_ns: latency.p99_ns, limit_ns: ETCD_LIMIT_NS, flushes }
            });
        let ceiling = Ceiling {
            name: "flush".to_owned(),
            load: "fdatasync after each 2,300 B append".to_owned(),
            figures,
            reason: cell.err(),
            command: self.command(&format!("--name=flush {ETCD_JOB}")),
        };
        Ok((ceiling, test))
    }

    fn command(&self, options: &str) -> String {
        format!("iocause run --dir {} -- {options}", shell_word(self.dir))
    }

    /// The inner error is why this storage cannot take the load, as for want of direct I/O.
    fn run_fio(&self, options: &str, rounds: u32) -> Result<Result<Cell, String>, RunError> {
        let words: Vec<OsString> = options.split(' ').map(OsString::from).collect();
        let jobs =
            Arguments::parse(&words, &ThisHost).and_then(|it| JobSet::of_arguments(&it, &ThisHost));
        let source =
            Source::of_fio_jobs("ceilings".to_owned(), jobs.expect("the options are ours"));
        let workload =
            source.load(&[], self.dir, Default::default()).expect("the options are ours").workload;
        match self.run_cells(
            "ceilings",
            vec![(Point::native(), workload)],
            Length::Rounds(rounds),
            Observe::Nothing,
        ) {
            Ok(mut result) => Ok(Ok(result.cells.remove(0))),
            Err(
                error @ (RunError::Stopped(_)
                | RunError::Trial(TrialError::Worker { .. } | TrialError::Scratch(_))),
            ) => Ok(Err(error.to_string())),
            Err(error) => Err(error),
        }
    }
}

/// `p99s_ns` has one for each trial, and they must agree.
fn verdict(p99s_ns: &[u64], median_ns: f64, flushes: u64) -> Option<bool> {
    let under = p99s_ns.iter().filter(|ns| **ns < ETCD_LIMIT_NS).count();
    match under {
        _ if median_ns >= ETCD_LIMIT_NS as f64 => Some(false),
        _ if flushes < LEAST_FLUSHES => None,
        0 => Some(false),
        _ => (under == p99s_ns.len()).then_some(true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etcds_test_is_decided_only_by_enough_flushes_in_trials_that_agree() {
        let (fast, slow) = (1_000_000, 20_000_000);
        assert_eq!(verdict(&[fast, fast], 1e5, 500), Some(true));
        assert_eq!(verdict(&[slow, slow], 1e5, 500), Some(false));
        assert_eq!(verdict(&[fast, slow], 1e5, 500), None);
        assert_eq!(verdict(&[fast, fast], 1e5, 50), None);
        assert_eq!(verdict(&[slow, slow], 2e7, 5), Some(false));
    }
}
