//! Watches a command, a process or a cgroup as it runs.

use super::observation::Observation;
use super::record::{Recorded, Recorder};
use crate::exit::Failure;
use crate::output::print_stderr;
use crate::status_line::StatusLine;
use iocause_core::Counts;
use iocause_core::evidence::{Facts, Tracer};
use iocause_core::text::printable;
use iocause_core::units::{show_bytes, show_plural};
use iocause_diagnose::profile::Profile;
use iocause_sys::procfs::ProcDir;
use iocause_watch::{Target, TracerChoice, Watch, WatchError};
use std::time::Duration;

pub fn observe(
    target: &Target,
    tracer: TracerChoice,
    recorder: &mut Recorder,
) -> Result<Observation, Failure> {
    let failed =
        |error: WatchError| Failure { status: error.exit_status(target), error: error.into() };
    let watch = Watch::start(target, tracer).map_err(failed)?;
    let remarks = watch.passed_over().iter().map(ToString::to_string).collect();
    recorder.expect(watch.evidence());
    let mut recorded = Recorded { sink: Profile::with_plots(watch.evidence()), recorder };
    let status = announce(target, watch.evidence().tracer);
    let has_calls = !watch.evidence().has(Facts::SUMS);
    let tick = |recorded: &mut Recorded<Profile>, elapsed| {
        recorded.recorder.flush();
        if let Some(status) = &status {
            status.show_on_terminal(|| totals_line(elapsed, recorded.sink.totals(), has_calls));
        }
    };
    let exit_status = watch.run(&mut recorded, tick).map_err(failed)?;
    Ok(Observation { profile: recorded.sink, exit_status, remarks })
}

/// `postgres (pid 4711)`.
pub fn name_process(pid: u32) -> String {
    match ProcDir::root().and_then(|root| root.process(pid)).map(|process| process.program()) {
        Ok(program) if !program.is_empty() => format!("{program} (pid {pid})"),
        _ => format!("process {pid}"),
    }
}

/// A command has the terminal to itself, so it gets no status line.
fn announce(target: &Target, tracer: Tracer) -> Option<StatusLine> {
    let (what, duration) = match target {
        Target::Command(_) => return None,
        Target::Process { pid, duration } => (format!("process {pid}"), duration),
        Target::Cgroup { subtree, duration } => {
            (format!("cgroup {}", printable(&subtree.path)), duration)
        }
    };
    let until = match duration {
        Some(duration) => format!("for {duration:?}"),
        None => "until it ends".to_owned(),
    };
    let tracer = tracer.name();
    print_stderr(&format!("Watching {what} with {tracer} {until}. Ctrl-C gives the report now.\n"));
    Some(StatusLine::new())
}

fn totals_line(elapsed: Duration, totals: Counts, has_calls: bool) -> String {
    let totals = if has_calls { totals } else { totals.without_calls() };
    let calls = |calls: Option<u64>, noun, bytes: Option<u64>| {
        Some(format!("{} ({})", show_plural(calls?, noun), show_bytes(bytes?)))
    };
    let parts = [
        Some(format!("{} s", elapsed.as_secs())),
        calls(totals.read_calls, "read", totals.read_bytes),
        calls(totals.write_calls, "write", totals.write_bytes),
        totals.sync_calls.map(|count| show_plural(count, "flush")),
        totals.device_read_bytes.map(|bytes| format!("disk read {}", show_bytes(bytes))),
        totals.device_write_bytes.map(|bytes| format!("wrote {}", show_bytes(bytes))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("  ")
}
