//! Options that cannot go together, and those that will not do what they seem to.

use super::context::Placement;
use super::task::Task;
use super::visits::BlockMap;
use super::{contents, header};
use crate::fio::input::job::{Distribution, Extent, Generator, Method, READ, Trim, WRITE};
use crate::fio::input::{Job, Remarks};
use iocause_core::units::show_bytes;
use iocause_workload::{EngineKind, Ring};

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
    let moves_no_data =
        job.access.trim == Some(Trim::Only) || job.queue.engine.file_action().is_some();
    if job.access.trim.is_some() {
        let has_own_value =
            |name: &&str| job.setting(name).is_some_and(|set| set.value.matches(',').count() > 1);
        if let Some(option) = ["bs", "bsrange", "bssplit", "blockalign", "rate", "rate_iops"]
            .into_iter()
            .find(has_own_value)
        {
            refuse(option, "iocause sizes and paces trims as it does writes, so give one value");
        }
    }
    if moves_no_data && job.verify.method.is_some() {
        refuse("verify", "this job writes no data to verify");
    }
    if moves_no_data && !job.queue.latency_target.is_zero() {
        refuse("latency_target", "this job has no queue whose depth could be tried");
    }
    if job.queue.engine.file_action().is_some() && job.access.iolog.is_some() {
        refuse("read_iolog", "this engine neither reads nor writes");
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
    let flush = &job.flush;
    let flush_every =
        [flush.fsync_every, flush.fdatasync_every].into_iter().filter(|n| *n > 0).min();
    if let Some(most) = flush_every.filter(|most| *most < job.queue.depth.into())
        && engine.queues()
        && job.writes()
    {
        note(
            "iodepth",
            &format!(
                "each flush waits for the writes before it, so at most {most} will be in flight; fio differs, and queues the flush among them"
            ),
        );
    }
    if job.queue.depth > 1 && engine.queues_only_direct() && !job.files.direct {
        note(
            "iodepth",
            &format!(
                "without direct=1, {} finishes each I/O as it is submitted, so the depth is 1",
                engine.name()
            ),
        );
    }
    let polls_device = job.queue.ring.polls_device && engine != EngineKind::Pvsync2;
    if !engine.is_ring() && (Ring { polls_device, ..job.queue.ring }) != Ring::default() {
        note(
            "ioengine",
            "fixedbufs, registerfiles and sqthread_poll apply only to io_uring, and hipri also to pvsync2",
        );
    }
    if job.queue.depth > 1 && engine == EngineKind::Posixaio && cfg!(target_env = "gnu") {
        note(
            "iodepth",
            "glibc makes a job's requests to one file in turn, so with posixaio the device gets one at a time from each",
        );
    }
    if job.queue.depth > 1 && engine.queues() && job.access.trim.is_some() {
        note("iodepth", "a trim is a blocking call, so the depth is 1");
    }
    if job.report.has_logs() && (job.access.trim.is_some() || engine.file_action().is_some()) {
        note("rw", "the logs of latency, bandwidth and IOPS hold only reads and writes");
    }
    if job.amount.steady.is_some() && job.amount.steady_window.as_secs() == 0 {
        note("steadystate", "it is not judged without a steadystate_duration of 1s or more");
    }
    if job.verify.method.is_some()
        && job.writes()
        && !job.amount.runtime.is_zero()
        && job.verify.backlog == 0
    {
        note("verify", "as in fio, a pass that runtime cuts short is not read back");
    }
    if placement != Placement::AsNamed && (job.report.has_logs() || job.report.iolog.is_some()) {
        let logs = ["write_iolog", "write_lat_log", "write_bw_log", "write_iops_log"];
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
