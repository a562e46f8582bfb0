//! The verdict where no cause was found. An all-clear must be earned: it needs all of the program to
//! have been seen, and its waits to be of kinds that sound I/O has.

use crate::account::STALL_NS;
use crate::device_time::{culprits, modest_transfer_ns};
use crate::profile::{FileProfile, FileWait, Profile, TimeUse, WallTime, Window, Work};
use iocause_core::event::{Direction, FileKind};
use iocause_core::evidence::{Facts, Tracer};
use iocause_core::units::{MIB, show_bytes, show_nanos};
use iocause_core::wait::WaitReason;
use serde::{Deserialize, Serialize};

/// With less of its time in file I/O than this, a program is slow for some other reason.
const FILE_IO_SHARE: f64 = 0.25;
/// With more of the events lost than this, a cause could have been missed.
const TOLERABLE_LOST_SHARE: f64 = 0.01;
/// More than the read-ahead that a scan leaves unused when it stops.
const UNEXPLAINED_BYTES: u64 = 16 * MIB;
const UNCALLED_BYTES: u64 = MIB;
/// A shorter run gives a sampler too few sightings to rule anything out.
const LEAST_SAMPLED_NS: f64 = 50e6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    IoProblem,
    Healthy,
    NotFileIo,
    Inconclusive,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Something that was not seen. No cause that needs one of `facts` can be ruled out.
pub(super) struct Gap {
    pub facts: Facts,
    pub missing: String,
}

/// The run, less its wait for a CPU.
fn own_ns(profile: &Profile, wall: &WallTime) -> f64 {
    profile.elapsed_ns() as f64 - wall.ns(TimeUse::RunQueue)
}

pub(super) fn gaps(profile: &Profile, wall: &WallTime) -> Vec<Gap> {
    let everything = [
        is_largely_unseen(profile, wall).then(|| "the calls that took much of the time".to_owned()),
        is_partial_log(profile).then(|| "what the log does not show".to_owned()),
        (profile.lost_share() > TOLERABLE_LOST_SHARE)
            .then(|| "the events that were lost".to_owned()),
        busy_server(profile, wall),
    ];
    let everything =
        everything.into_iter().flatten().map(|missing| Gap { facts: Facts::all(), missing });
    let reported = profile.gaps().map(|(what, facts)| Gap { facts, missing: what.to_owned() });
    let reads = uncalled_reads(profile)
        .map(|missing| Gap { facts: Facts::DEVICE_READ_BYTES | Facts::DEVICE_REQUESTS, missing });
    everything
        .chain(reported)
        .chain(reads)
        .chain(unseen_write_back(profile))
        .chain(unowned_traffic(profile))
        .collect()
}

/// The verdict, or else the evidence that it would take to give one.
pub(super) fn without_findings(
    profile: &Profile,
    wall: &WallTime,
    gaps: &[Gap],
) -> Result<Verdict, Vec<String>> {
    let (evidence, own_ns) = (profile.evidence(), own_ns(profile, wall));
    let lacks = |missing: &str| Err(vec![missing.to_owned()]);
    if !gaps.is_empty() {
        return Err(gaps.iter().map(|gap| gap.missing.clone()).collect());
    }
    if !evidence.has(Facts::CALL_TIMES) {
        return lacks("the times of the calls");
    }
    if has_unexplained_reads(profile) {
        return lacks("what became of data that the device read and no call asked for");
    }
    let file_io_ns = wall.ns(TimeUse::FileIo) + wall.ns(TimeUse::Loading);
    let waited_ns = |is_wanted: &dyn Fn(&FileWait) -> bool| {
        profile.all_files().map(|file| file.waited(is_wanted).ns).fold(0, u64::saturating_add)
    };
    if waited_ns(&|it| it.reason == WaitReason::Swap) as f64 >= own_ns * FILE_IO_SHARE {
        return lacks("a cause for its waits for swap, which mean that memory is short");
    }
    let stalled: Vec<&FileProfile> =
        profile.all_files().filter(|it| stall_ns(it) >= STALL_NS).collect();
    if let Some(file) = stalled.iter().find(|file| !is_explained_by_size(file)) {
        return lacks(&format!("a cause for a stall of {}", show_nanos(stall_ns(file))));
    }
    // Sums lack the calls that did not sleep, which may be all of the time in the kernel.
    let in_kernel_ns = (profile.kernel_cpu_ns() as f64).min(wall.ns(TimeUse::Cpu));
    if file_io_ns + in_kernel_ns < own_ns * FILE_IO_SHARE && stalled.is_empty() {
        // Without spans, the rest of the time could be page faults or anything else.
        let is_accounted_for = evidence.has(Facts::SPANS) || wall.ns(TimeUse::Other) < own_ns / 2.0;
        return if is_accounted_for {
            Ok(Verdict::NotFileIo)
        } else {
            lacks("where the time between calls went")
        };
    }
    if evidence.has(Facts::SUMS) {
        return lacks("the system calls that did not wait");
    }
    if !evidence.has(Facts::EVERY_CALL | Facts::DEVICE_READ_BYTES)
        || evidence.has(Facts::PREDICTED_TRAFFIC)
    {
        return lacks("every call, and the device's traffic for it");
    }
    let is_much = |task_ns: u64| wall.of_file_io(task_ns) >= file_io_ns * FILE_IO_SHARE;
    let remote = profile.files().filter(|file| file.info.kind == FileKind::Remote);
    if is_much(remote.map(FileProfile::spent_ns).fold(0, u64::saturating_add) / 2) {
        return lacks("the traffic of a remote filesystem");
    }
    if !evidence.has(Facts::DEVICE_WRITE_BYTES)
        && is_much(waited_ns(&|it| it.device_direction() == Some(Direction::Write)))
    {
        return lacks("the device's writes, for which it waited");
    }
    use WaitReason::*;
    for reason in [Frozen, MemoryReclaim, InodeLock, Remote, DirtyLimit, Kernel, Unknown] {
        if evidence.has(Facts::WAITS)
            && is_much(waited_ns(&|it| it.reason == reason && it.work.is_some()))
        {
            return lacks(&format!("a cause for its {reason} waits"));
        }
    }
    Ok(Verdict::Healthy)
}

/// Whether so much time went to calls that the tracer cannot name that any cause could hide there.
fn is_largely_unseen(profile: &Profile, wall: &WallTime) -> bool {
    let own_ns = own_ns(profile, wall);
    if profile.evidence().facts.intersects(Facts::EVERY_CALL | Facts::SUMS) {
        return wall.unseen_ns > own_ns * FILE_IO_SHARE;
    }
    // To a sampler, a wait for a child is the time of one that came and went between samples.
    own_ns < LEAST_SAMPLED_NS || wall.unseen_ns + wall.ns(TimeUse::Child) > own_ns * FILE_IO_SHARE
}

/// A log has no account of time to show that what it lacks is small.
fn is_partial_log(profile: &Profile) -> bool {
    profile.evidence().tracer == Tracer::Strace && profile.not_visible().next().is_some()
}

/// A client that waits on a socket or a pipe while another process keeps a device busy may well be
/// waiting for that process.
fn busy_server(profile: &Profile, wall: &WallTime) -> Option<String> {
    let (devices, elapsed_ns) = (&profile.host().devices, profile.elapsed_ns());
    let waited_ns = wall.ns(TimeUse::Socket) + wall.ns(TimeUse::Pipe);
    let mut candidates = devices.iter().filter(|_| waited_ns >= own_ns(profile, wall) / 2.0);
    let device = candidates.find(|device| {
        let all: Window = devices.windows(device, elapsed_ns, elapsed_ns).iter().sum();
        all.busy_share() >= FILE_IO_SHARE
            && (all.others[0] + all.others[1]).bytes >= all.all_requests().bytes / 4
    })?;
    let server = culprits(device).into_iter().next()?;
    let who = server.pid.map_or("another process".to_owned(), |pid| {
        format!("{} (pid {pid})", server.process.as_deref().unwrap_or("process"))
    });
    Some(format!(
        "the file I/O of {who}, which kept {} busy while this program waited for another process",
        device.info.name
    ))
}

/// Whether the device read far more than was seen to be asked for, and there is no telling if the
/// rest was used through a mapping or wasted.
fn has_unexplained_reads(profile: &Profile) -> bool {
    let evidence = profile.evidence();
    let unexplained_bytes = |file: &FileProfile| {
        let faulted_bytes = file.read_faults.saturating_mul(file.block_bytes());
        let asked_bytes = (file.reads + file.writes).bytes.saturating_add(faulted_bytes);
        file.device_reads.bytes.saturating_sub(asked_bytes.saturating_mul(2))
    };
    !evidence.facts.intersects(Facts::DEVICE_REQUESTS | Facts::PREDICTED_TRAFFIC)
        && profile.files().any(|file| unexplained_bytes(file) >= UNEXPLAINED_BYTES)
}

/// Device reads of data that began in no call or fault that was seen.
fn uncalled_reads(profile: &Profile) -> Option<String> {
    let data =
        || profile.all_files().filter(|file| !file.is_loaded_code() && !file.is_asynchronous);
    let bytes = data().map(|file| file.uncalled_read_bytes).fold(0, u64::saturating_add);
    let all_bytes = data().map(|file| file.device_reads.bytes).fold(0, u64::saturating_add);
    (bytes >= UNCALLED_BYTES.max(all_bytes / 2))
        .then(|| format!("the calls or faults behind {} that the device read", show_bytes(bytes)))
}

/// Flushed data for which a tracer of device writes saw none.
fn unseen_write_back(profile: &Profile) -> Option<Gap> {
    let unseen = profile.files().filter(|file| file.has_unseen_write_back());
    let bytes = unseen.map(|file| file.flushed_bytes).fold(0, u64::saturating_add);
    (bytes >= MIB && profile.evidence().has(Facts::DEVICE_WRITE_BYTES)).then(|| Gap {
        facts: Facts::DEVICE_WRITE_BYTES,
        missing: format!("the device's writes for {} that was flushed", show_bytes(bytes)),
    })
}

/// The longest that one call on a file, or one wait outside a call, slept on storage.
fn stall_ns(file: &FileProfile) -> u64 {
    let waits = file.waited(|it| it.work.is_some());
    waits.longest_ns.max(file.longest_call_ns.min(waits.ns))
}

/// Moving a gigabyte takes a while on any device, and is no stall.
fn is_explained_by_size(file: &FileProfile) -> bool {
    const SLOWDOWN: f64 = 3.0;
    let bytes =
        (file.reads + file.writes).bytes.max((file.device_reads + file.device_writes).bytes);
    let (calls, stall_ns) = (file.work(Work::Flush).count.max(1), stall_ns(file));
    let is_flush = file.waited(|it| it.work == Some(Work::Flush)).ns >= stall_ns / 2;
    let bytes = bytes / if is_flush { calls } else { (file.reads + file.writes).count.max(1) };
    modest_transfer_ns(bytes) * SLOWDOWN >= stall_ns as f64
}

/// Without root, another user's process is unreadable, and the program's own write-back is unseen.
/// A busy device that moved far more than both can account for may have a neighbour.
fn unowned_traffic(profile: &Profile) -> Option<Gap> {
    /// What a flush can make a filesystem write of its own.
    const FLUSH_BYTES: u64 = 256 << 10;
    let own = |file: &FileProfile| {
        let flushed_bytes = file.work(Work::Flush).count.saturating_mul(FLUSH_BYTES);
        (file.device_reads + file.writes).bytes.saturating_mul(2).saturating_add(flushed_bytes)
    };
    let own_bytes = profile.all_files().map(own).fold(4 * MIB, u64::saturating_add);
    let (devices, elapsed_ns) = (&profile.host().devices, profile.elapsed_ns());
    let device = devices.used().filter(|_| !profile.evidence().has(Facts::DEVICE_REQUESTS)).find(
        |device| {
            let all: Window = devices.windows(device, elapsed_ns, elapsed_ns).iter().sum();
            let known_bytes = own_bytes.saturating_add((all.others[0] + all.others[1]).bytes);
            let has_waited = all.all_waits().ns as f64 >= elapsed_ns as f64 * FILE_IO_SHARE;
            has_waited && all.busy_share() >= 0.5 && all.all_requests().bytes / 2 > known_bytes
        },
    )?;
    Some(Gap {
        facts: Facts::NEIGHBOURS,
        missing: format!("who made most of the traffic on {}", device.info.name),
    })
}
