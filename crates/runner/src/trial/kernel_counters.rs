//! Device traffic without a tracer, from the counters that the kernel shows to everyone.
//!
//! The bytes read are this process's own. Its count of bytes written is of pages dirtied, which can
//! be hundreds of times what is written, so writes and requests come from the device's counters.

use super::device_totals::{DeviceIo, DeviceTotals};
use super::observer::Observer;
use super::usage::process_read_bytes;
use super::workspace::Workspace;
use iocause_core::Counts;
use iocause_sys::environment::device_directory;
use iocause_workload::trial::{DeviceSource, Trial};
use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Instant;

/// The unit of `/sys/block/*/stat`, whatever the device's own sector.
const SECTOR_BYTES: u64 = 512;

pub struct KernelCounters {
    statistics: Vec<File>,
    pub counts_own_reads: bool,
    latest: [DeviceIo; 2],
    polled: Instant,
    whole_device_bytes: u64,
    totals: DeviceTotals,
}

impl KernelCounters {
    /// `None` if the kernel has no counter that applies.
    pub fn of(workspace: &Workspace) -> Option<Self> {
        let devices: Option<BTreeSet<_>> =
            workspace.storage_paths().into_iter().map(device_directory).collect();
        let open = |device: std::path::PathBuf| File::open(device.join("stat")).ok();
        let statistics: Option<Vec<_>> =
            devices.and_then(|all| all.into_iter().map(open).collect());
        let statistics = statistics.unwrap_or_default();
        let counts_own_reads = std::path::Path::new("/proc/self/io").exists();
        let source = match (statistics.is_empty(), counts_own_reads) {
            (false, _) => DeviceSource::Diskstats,
            (true, true) => DeviceSource::TaskIo,
            (true, false) => return None,
        };
        let totals = DeviceTotals::new(source);
        Some(Self {
            statistics,
            counts_own_reads,
            latest: Default::default(),
            polled: Instant::now(),
            whole_device_bytes: 0,
            totals,
        })
    }

    /// The devices' own totals, and the same with our reads in place of theirs.
    fn read(&self) -> [DeviceIo; 2] {
        let devices = self.statistics.iter().filter_map(read_statistics);
        let whole =
            devices.fold(DeviceIo::default(), |sum, one| sum.combine(one, u64::wrapping_add));
        let read_bytes =
            if self.counts_own_reads { process_read_bytes() } else { whole.read_bytes };
        [whole, DeviceIo { read_bytes, ..whole }]
    }
}

fn read_statistics(file: &File) -> Option<DeviceIo> {
    let mut line = [0; 512];
    let len = file.read_at(&mut line, 0).ok()?;
    let mut fields = str::from_utf8(&line[..len]).ok()?.split_whitespace();
    let mut after_skipping = |skipped| fields.nth(skipped)?.parse::<u64>().ok();
    Some(DeviceIo {
        read_requests: after_skipping(0)?,
        read_bytes: after_skipping(1)? * SECTOR_BYTES,
        write_requests: after_skipping(1)?,
        write_bytes: after_skipping(1)? * SECTOR_BYTES,
    })
}

impl Observer for KernelCounters {
    fn begin(&mut self) {
        self.latest = self.read();
        self.totals.begin_phase();
    }

    fn poll(&mut self) {
        let now = self.read();
        let [whole, ours] = [0, 1].map(|at| now[at].combine(self.latest[at], u64::saturating_sub));
        self.whole_device_bytes += whole.read_bytes + whole.write_bytes;
        let since = std::mem::replace(&mut self.polled, Instant::now());
        self.totals.add(since..=self.polled, ours);
        self.latest = now;
    }

    fn end(&mut self) -> Counts {
        self.poll();
        self.totals.end_phase()
    }

    fn conclude(&mut self, trial: &mut Trial) {
        self.totals.conclude(trial);
        trial.whole_device_bytes = (!self.statistics.is_empty()).then_some(self.whole_device_bytes);
    }
}
