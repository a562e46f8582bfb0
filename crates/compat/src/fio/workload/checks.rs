//! Options that cannot go together, and those that will not do what they seem to.

use super::context::Placement;
use super::task::Task;
use super::visits::BlockMap;
use super::{contents, header};
use crate::fio::input::job::{Distribution, Extent, Generator, Method, READ, WRITE};
use crate::fio::input::{Job, Remarks};
use iocause_core::units::show_bytes;
use iocause_workload::Ring;

pub fn check_job(job: &Job, placement: Placement, remarks: &mut Remarks) {
    let mut refuse = |option, problem: &str| remarks.refuse(job.origin_of(option).error(problem));
    let pace = &job.pace;
    if [READ, WRITE]
        .iter()
        .any(|at| pace.bytes_per_second[*at] * pace.ios_per_second[*at].min(1) > 0)
    {
        refuse("rate_iops", "give rate or rate_iops, not both");
    }
    if let Some(method) = job.verify.method {
        let interval =
            contents::interval_bytes(&job.access.block_bounds(WRITE), job.verify.interval_bytes);
        if job.access.writes && interval < header::len(method) {
            refuse("verify", &format!("a block of {interval} bytes has no room for its header"));
        }
        if method == Method::Pattern && job.verify.pattern.bytes.is_empty() {
            refuse("verify", "verify=pattern needs a verify_pattern");
        }
        if job.access.iolog.is_some() {
            refuse("verify", "iocause does not support verify together with read_iolog");
        }
    }
    if job.access.iolog.is_some() && (job.amount.time_based || job.amount.loops > 1) {
        refuse("read_iolog", "iocause replays a log once, so without time_based or loops");
    }
    if job.amount.steady.is_some() && job.amount.steady_window.as_secs() > 1 << 20 {
        refuse("steadystate_duration", "the longest window is 12 days");
    }
    note_surprises(job, placement, remarks);
}

fn note_surprises(job: &Job, placement: Placement, remarks: &mut Remarks) {
    let mut note = |option, text: &str| remarks.note(job.origin_of(option).error(text));
    let engine = job.queue.engine;
    if job.queue.depth > 1 && !engine.queues() && engine.touches_files() {
        note("iodepth", &format!("{} makes one call at a time, so the depth is 1", engine.name()));
    }
    if !engine.is_ring() && job.queue.ring != Ring::default() {
        note(
            "ioengine",
            "fixedbufs, registerfiles, sqthread_poll and hipri apply only to io_uring",
        );
    }
    if job.amount.steady.is_some() && job.amount.steady_window.as_secs() == 0 {
        note("steadystate", "it is not judged without a steadystate_duration of 1s or more");
    }
    if job.verify.method.is_some() && job.writes() && !job.amount.runtime.is_zero() {
        note("verify", "as in fio, a pass that runtime cuts short is not read back");
    }
    if placement != Placement::AsNamed && job.report.has_logs() {
        let logs = ["write_lat_log", "write_bw_log", "write_iops_log"];
        let option = logs.into_iter().find(|name| job.setting(name).is_some()).unwrap_or_default();
        note(option, "logs are written by `iocause compat fio`, and not by `iocause run`");
    }
}

/// Why a clone's sizes leave it unable to run.
pub fn size_problem(task: &Task) -> Option<String> {
    let (access, name) = (&task.job.access, task.job.name());
    let least_bytes = access.overall_block_bounds().0;
    let largest_bytes = task.regions.iter().map(|region| region.len).max().unwrap_or(0);
    if task.size_bytes == 0 {
        return Some(if task.regions.iter().any(|region| region.start > 0) {
            format!("job '{name}' has an offset at or past the end of its file")
        } else {
            format!("job '{name}' needs a size, since its file is missing or empty; set size")
        });
    }
    if largest_bytes < least_bytes {
        let [size, block] = [largest_bytes, least_bytes].map(show_bytes);
        return Some(format!("job '{name}' has blocks of {block}, but only {size} in a file"));
    }
    let is_mapped = access.visits_once() && access.generator != Generator::Lfsr;
    let blocks = task.regions.iter().fold(0u64, |sum, at| sum.saturating_add(at.len / least_bytes));
    if is_mapped && blocks > BlockMap::MAX_BLOCKS {
        return Some(format!(
            "job '{name}' has too many blocks to map; set norandommap or random_generator=lfsr"
        ));
    }
    let Distribution::Zoned(both) = &access.distribution else { return None };
    let bytes = |size| if let Extent::Bytes(bytes) = size { bytes } else { 0 };
    let zoned_bytes =
        both.iter().map(|zones| zones.iter().map(|zone| bytes(zone.size)).sum()).max();
    (zoned_bytes > Some(largest_bytes))
        .then(|| format!("job '{name}' has zones past its file's end"))
}
