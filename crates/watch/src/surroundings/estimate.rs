//! Estimates the neighbours' traffic from `/proc`, for a tracer that cannot see their requests.
//!
//! What a device moved goes first to the program, as far as its own reads and writes can explain
//! it. The rest goes to the processes whose counters grew and that have a file open there, each up
//! to its growth. What is still left has no name, and is reported only if it exceeds all that the
//! program could have caused through write-back and the journal.

use super::census::{Counters, ProcessTable};
use super::family::Family;
use super::filesystems::{self, Filesystems};
use super::outbox::Outbox;
use super::owners;
use super::pace::{self, Pace};
use iocause_core::event::{Direction, Via};
use iocause_core::surroundings::{DeviceId, DeviceLoad, Neighbour, NeighbourTraffic, Requests};
use iocause_core::text::from_os;
use iocause_core::{Event, Op};
use iocause_sys::mounts;
use iocause_sys::pressure::memory_bytes;
use iocause_sys::procfs::ProcDir;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const READ: usize = Direction::Read as usize;
const WRITE: usize = Direction::Write as usize;
/// What a flush or a change of metadata usually makes a filesystem write, and the most that it does.
const USUAL_COMMIT_BYTES: u64 = 16 << 10;
const LARGEST_COMMIT_BYTES: u64 = 512 << 10;
/// Nameless reads and writes below these rates may be a filesystem's own.
const MIN_NAMELESS_BYTES_PER_SECOND: [f64; 2] = [1e6, 16e6];
/// A process whose counters grew by less is not worth a look at its files.
const MIN_GROWTH_BYTES: u64 = 32 << 10;
/// The kernel writes dirty data back within about half a minute.
const WRITEBACK_TIME: Duration = Duration::from_secs(40);
const CENSUS_INTERVAL: Duration = Duration::from_millis(50);

/// What the tracer saw the program do.
#[derive(Clone, Copy, Default)]
struct OwnWork {
    device_read_bytes: u64,
    written_bytes: u64,
    commits: u64,
}

impl OwnWork {
    fn write_bytes(self, commit_bytes: u64) -> u64 {
        self.written_bytes.saturating_add(self.commits.saturating_mul(commit_bytes))
    }
}

/// One device since the last census. Arrays hold reads, then writes.
#[derive(Default)]
struct Ledger {
    moved_bytes: [u64; 2],
    /// The samples in which it was busy with more than the program's traffic, and by how much.
    crowded: Vec<(Range<u64>, [u64; 2])>,
    /// How much of the program's likely writes, and of its possible ones, it has been seen to do.
    likely_spent_bytes: u64,
    possible_spent_bytes: u64,
}

/// A process whose counters grew.
struct ActiveProcess {
    neighbour: Neighbour,
    /// What it asked for that no device has yet been seen to do.
    owed_bytes: [u64; 2],
    /// For each direction, the devices on which it had a file open, with one such file.
    files: [FxHashMap<DeviceId, PathBuf>; 2],
    grew: Instant,
}

pub struct Estimator {
    /// Running totals, and what they were at the last sample and at the last census.
    own: OwnWork,
    sampled: OwnWork,
    counted: OwnWork,
    /// Running total of what the watched processes made dirty.
    dirtied_bytes: u64,
    ledgers: FxHashMap<DeviceId, Ledger>,
    suspects: FxHashMap<u32, ActiveProcess>,
    census: ProcessTable,
    pace: Pace,
}

impl Estimator {
    pub fn new() -> Self {
        let (own, sampled, counted, ledgers, suspects, census) = Default::default();
        Self {
            own,
            sampled,
            counted,
            dirtied_bytes: 0,
            ledgers,
            suspects,
            census,
            pace: Pace::new(100),
        }
    }

    #[inline]
    pub fn note(&mut self, event: &Event) {
        match event {
            Event::Traffic(traffic) if traffic.direction == Direction::Read => {
                self.own.device_read_bytes += traffic.bytes;
            }
            Event::CopyUp { bytes, .. } => self.own.written_bytes += bytes,
            Event::Call(call) => match call.op {
                Op::Write { len, .. } => {
                    let bytes = if call.via == Via::Fault { len } else { call.result.unwrap_or(0) };
                    self.own.written_bytes += bytes;
                    self.own.commits +=
                        u64::from(call.count) * u64::from(call.flags.is_synchronous());
                }
                Op::Sync { .. }
                | Op::Truncate { .. }
                | Op::Allocate { .. }
                | Op::SetAttributes { .. }
                | Op::Unlink { .. }
                | Op::Rename { .. }
                | Op::MakeDirectory { .. }
                | Op::RemoveDirectory { .. } => self.own.commits += u64::from(call.count),
                _ => {}
            },
            _ => {}
        }
    }

    pub fn add_loads(&mut self, loads: &[DeviceLoad], outbox: &Outbox) {
        let earlier = std::mem::replace(&mut self.sampled, self.own);
        let own_read_bytes = self.own.device_read_bytes - earlier.device_read_bytes;
        let likely_bytes = self.own.write_bytes(USUAL_COMMIT_BYTES);
        for load in loads {
            let ledger = self.ledgers.entry(load.device).or_default();
            let own_write_bytes =
                spend(&mut ledger.likely_spent_bytes, likely_bytes, load.writes.bytes);
            let excess_bytes = [
                load.reads.bytes.saturating_sub(own_read_bytes),
                load.writes.bytes - own_write_bytes,
            ];
            ledger.moved_bytes[READ] += load.reads.bytes;
            ledger.moved_bytes[WRITE] += excess_bytes[WRITE];
            let is_busy = load.in_flight > 0 || load.busy_ns * 10 >= length_ns(&load.during_ns);
            let is_crowded =
                excess_bytes.iter().sum::<u64>() * 4 > load.reads.bytes + load.writes.bytes;
            if is_busy && is_crowded && outbox.is_announced(load.device) {
                ledger.crowded.push((load.during_ns.clone(), excess_bytes));
            }
        }
    }

    /// Takes a census, if a device was crowded and one is due, and shares the traffic out.
    pub fn settle(
        &mut self,
        is_last: bool,
        proc: &ProcDir,
        family: &Family,
        filesystems: &Filesystems,
    ) -> Vec<NeighbourTraffic> {
        let mut traffic = Vec::new();
        let is_due = if is_last { !self.census.is_first() } else { self.pace.is_due() };
        if is_due && self.ledgers.values().any(|ledger| !ledger.crowded.is_empty()) {
            let is_first = self.census.is_first();
            let cost = pace::cost_of(|| traffic = self.take_census(proc, family, filesystems));
            // The first only gives counters to compare with, so the second follows soon.
            self.pace.rest(if is_first { cost / 8 } else { cost }, CENSUS_INTERVAL);
        }
        traffic
    }

    fn take_census(
        &mut self,
        proc: &ProcDir,
        family: &Family,
        filesystems: &Filesystems,
    ) -> Vec<NeighbourTraffic> {
        let is_first = self.census.is_first();
        let growth = self.census.take(proc, family);
        let earlier = std::mem::replace(&mut self.counted, self.own);
        if is_first {
            // What the program made dirty earlier, even before the watch, may be written at any time.
            let unwritten_bytes = memory_bytes(proc, &["Dirty:", "Writeback:"]).unwrap_or(u64::MAX);
            self.dirtied_bytes = growth.watched.dirtied_bytes.min(unwritten_bytes);
            // Its windows wait for the next census, which shows who is at work.
            self.ledgers.values_mut().for_each(|ledger| ledger.moved_bytes = [0; 2]);
            return Vec::new();
        }
        self.dirtied_bytes = self.dirtied_bytes.saturating_add(growth.watched.dirtied_bytes);
        self.suspects.retain(|_, suspect| suspect.grew.elapsed() < WRITEBACK_TIME);
        // A read is counted when it is asked for, so only a few can still be on their way.
        self.suspects.values_mut().for_each(|suspect| suspect.owed_bytes[READ] /= 2);
        for (pid, counters) in growth.others {
            self.suspect(pid, counters, proc, filesystems);
        }
        let own_read_bytes = (self.own.device_read_bytes - earlier.device_read_bytes)
            .max(growth.watched.device_read_bytes);
        // Mirrors and journals of data write everything twice.
        let possible_bytes =
            self.own.write_bytes(LARGEST_COMMIT_BYTES).max(self.dirtied_bytes).saturating_mul(2);
        let mut ledgers: Vec<_> = self.ledgers.iter_mut().collect();
        // A process with files on several devices is first taken to have used the busiest.
        ledgers
            .sort_by_key(|(_, ledger)| std::cmp::Reverse(ledger.moved_bytes.iter().sum::<u64>()));
        let mut traffic = Vec::new();
        for (device, ledger) in ledgers {
            let (moved_bytes, crowded) =
                (std::mem::take(&mut ledger.moved_bytes), std::mem::take(&mut ledger.crowded));
            let crowded_seconds =
                crowded.iter().map(|it| length_ns(&it.0)).sum::<u64>() as f64 / 1e9;
            for side in [READ, WRITE] {
                let own_bytes = if side == READ { own_read_bytes } else { 0 };
                let excess_bytes = moved_bytes[side].saturating_sub(own_bytes);
                let mut shares = claim(&mut self.suspects, *device, side, excess_bytes);
                let named_bytes: u64 = shares.iter().map(|share| share.bytes).sum();
                let left_bytes = excess_bytes - named_bytes;
                let doubtful_bytes = match side {
                    READ => own_bytes.min(left_bytes),
                    _ => spend(&mut ledger.possible_spent_bytes, possible_bytes, left_bytes),
                };
                let bytes = left_bytes - doubtful_bytes;
                if !growth.is_watched_unknown
                    && bytes > named_bytes.max(doubtful_bytes)
                    && bytes as f64 >= MIN_NAMELESS_BYTES_PER_SECOND[side] * crowded_seconds
                {
                    shares.push(Share { neighbour: Neighbour::default(), path: None, bytes });
                }
                traffic.extend(spread(&shares, *device, side, &crowded));
            }
        }
        traffic
    }

    fn suspect(&mut self, pid: u32, grown: Counters, proc: &ProcDir, filesystems: &Filesystems) {
        let asked_bytes = [grown.device_read_bytes, grown.device_write_bytes()];
        if asked_bytes.iter().all(|bytes| *bytes < MIN_GROWTH_BYTES) {
            return;
        }
        let neighbour = owners::describe(proc, pid);
        let Some(process) = proc.process(pid).ok().filter(|_| !super::helpers::is_ours(&neighbour))
        else {
            return;
        };
        let suspect = self.suspects.entry(pid).or_insert_with(|| ActiveProcess {
            neighbour: Neighbour::default(),
            owed_bytes: [0; 2],
            files: Default::default(),
            grew: Instant::now(),
        });
        (suspect.neighbour, suspect.grew) = (neighbour, Instant::now());
        for side in [READ, WRITE] {
            suspect.owed_bytes[side] = suspect.owed_bytes[side].saturating_add(asked_bytes[side]);
        }
        // One that opens and closes its files may be caught with none, and keeps those that it had.
        for (known, open) in suspect.files.iter_mut().zip(open_files(&process, filesystems)) {
            known.extend(open);
        }
    }
}

/// For reads and for writes, the file on each device in which the process has come furthest.
fn open_files(process: &ProcDir, filesystems: &Filesystems) -> [FxHashMap<DeviceId, PathBuf>; 2] {
    let mounts = mounts::parse_table(&process.read("mountinfo").unwrap_or_default());
    let mut open: Vec<_> = owners::open_paths(process)
        .filter_map(|(number, path)| {
            Some((number, owners::descriptor_info(process, number)?, path))
        })
        .collect();
    // Standard streams are often logs, and are the last choice.
    open.sort_by_key(|(number, info, _)| (*number > 2, info.position, *number));
    let mut by_filesystem = FxHashMap::default();
    let mut files: [FxHashMap<_, _>; 2] = Default::default();
    for (_, info, path) in open {
        let holders = mounts.iter().filter(|mount| path.starts_with(&mount.point));
        let Some(mount) = holders.max_by_key(|mount| mount.point.as_os_str().len()) else {
            continue;
        };
        let devices = match &*mount.filesystem {
            "devtmpfs" => &filesystems::device_at(&path),
            _ => {
                &*by_filesystem.entry(mount.device).or_insert_with(|| filesystems.devices_of(mount))
            }
        };
        let is_readable = info.flag_bits & libc::O_ACCMODE != libc::O_WRONLY;
        for (side, _) in
            [is_readable, owners::is_writable(info)].iter().enumerate().filter(|it| *it.1)
        {
            files[side].extend(devices.iter().map(|device| (*device, path.clone())));
        }
    }
    files
}

/// Takes up to `wanted_bytes` from what is left of `total_bytes`, and returns what it took.
fn spend(spent_bytes: &mut u64, total_bytes: u64, wanted_bytes: u64) -> u64 {
    let taken_bytes = total_bytes.saturating_sub(*spent_bytes).min(wanted_bytes);
    *spent_bytes += taken_bytes;
    taken_bytes
}

fn length_ns(during_ns: &Range<u64>) -> u64 {
    during_ns.end - during_ns.start
}

/// `amount` times `part / whole`, and never more than `amount`.
fn scale(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part.min(whole)) / u128::from(whole.max(1))) as u64
}

struct Share {
    neighbour: Neighbour,
    path: Option<String>,
    bytes: u64,
}

/// Gives `bytes` of a device's traffic to the suspects, in proportion to what each is owed.
fn claim(
    suspects: &mut FxHashMap<u32, ActiveProcess>,
    device: DeviceId,
    side: usize,
    bytes: u64,
) -> Vec<Share> {
    let here: Vec<_> =
        suspects.values_mut().filter(|it| it.files[side].contains_key(&device)).collect();
    let owed_bytes = here.iter().map(|it| it.owed_bytes[side]).fold(0, u64::saturating_add);
    let shares = here.into_iter().map(|suspect| {
        let bytes = scale(suspect.owed_bytes[side], bytes, owed_bytes);
        suspect.owed_bytes[side] -= bytes;
        let path = suspect.files[side].get(&device).map(from_os);
        Share { neighbour: suspect.neighbour.clone(), path, bytes }
    });
    shares.filter(|share| share.bytes > 0).collect()
}

/// Places the shares in the crowded samples, and gives none more than it had to spare.
fn spread(
    shares: &[Share],
    device: DeviceId,
    side: usize,
    crowded: &[(Range<u64>, [u64; 2])],
) -> Vec<NeighbourTraffic> {
    let room_bytes: u64 = crowded.iter().map(|(_, excess_bytes)| excess_bytes[side]).sum();
    let whole_bytes = room_bytes.max(shares.iter().map(|share| share.bytes).sum());
    let mut traffic = Vec::new();
    for (during_ns, excess_bytes) in crowded {
        for share in shares {
            let mut sides = [Requests::default(); 2];
            sides[side].bytes = scale(share.bytes, excess_bytes[side], whole_bytes);
            traffic.extend((sides[side].bytes > 0).then(|| NeighbourTraffic {
                device,
                during_ns: during_ns.clone(),
                neighbour: share.neighbour.clone(),
                path: share.path.clone(),
                reads: sides[READ],
                writes: sides[WRITE],
                is_estimate: true,
            }));
        }
    }
    traffic
}
