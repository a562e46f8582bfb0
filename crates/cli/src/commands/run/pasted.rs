//! `iocause run -- FIO_ARGS`: a fio command line as a workload.

use crate::output::print_note;
use anyhow::ensure;
use iocause_compat::fio::input::JobSet;
use iocause_compat::fio::input::arguments::{Arguments, OutputFormat};
use iocause_compat::host::ThisHost;
use iocause_core::text::shell_command;
use iocause_experiment::source::Source;
use iocause_workload::Rank;
use std::ffi::OsString;
use std::path::Path;

/// `words` may begin with `sudo` and `fio`, as they were copied.
pub fn read(mut words: &[OsString], rank: Rank) -> anyhow::Result<(Source<'static>, Arguments)> {
    for program in ["sudo", "fio"] {
        if words.first().is_some_and(|word| Path::new(word).ends_with(program)) {
            words = &words[1..];
        }
    }
    let arguments = Arguments::parse(words, &ThisHost)?;
    ensure!(arguments.query.is_none(), "for fio's help and version, use `iocause compat fio`");
    let adds_to_report = arguments.status_interval.is_some() || arguments.idleness.is_some();
    let changes_report = arguments.output.is_some() || arguments.formats != [OutputFormat::Normal];
    if (adds_to_report || changes_report) && rank.index == 0 {
        print_note(
            "fio's report is written by `iocause compat fio`; to save this one, give --json, --csv or --html before the --",
        );
    }
    let name = shell_command(std::iter::once("fio".into()).chain(words.iter().cloned()));
    Ok((Source::of_fio_jobs(name, JobSet::of_arguments(&arguments, &ThisHost)?), arguments))
}
