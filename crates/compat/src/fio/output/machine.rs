//! What the disks and the CPUs did while the jobs ran, for any program, from the kernel's counters.

use crate::fio::input::arguments::Idleness;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

#[derive(Debug, Clone, Default)]
pub struct MachineUse {
    pub(super) disks: Vec<Disk>,
    /// The whole system as `cpu`, then each CPU as `cpuN`, with its idle time in percent.
    pub(super) idle: Vec<(String, Option<f64>)>,
}

#[derive(Debug, Clone)]
pub(super) struct Disk {
    pub name: String,
    /// Under [`Disk::COUNT_NAMES`].
    pub counts: [u64; 7],
    pub busy_percent: f64,
}

impl Disk {
    pub const COUNT_NAMES: [&str; 7] = [
        "read_ios",
        "write_ios",
        "read_merges",
        "write_merges",
        "read_ticks",
        "write_ticks",
        "in_queue",
    ];
    /// Where each is in a disk's `stat`.
    const COUNT_FIELDS: [usize; 7] = [0, 4, 1, 5, 3, 7, 10];
    const BUSY_FIELD: usize = 9;
}

/// The counters at one moment.
pub struct Counters {
    taken: Instant,
    disks: Vec<(PathBuf, Vec<u64>)>,
    idleness: Option<Idleness>,
    cpus: Vec<(String, Vec<u64>)>,
}

impl Counters {
    /// `devices` are names such as `sda1`. As in fio, a partition stands for its whole disk.
    pub fn read<'a>(
        devices: impl IntoIterator<Item = &'a str>,
        idleness: Option<Idleness>,
    ) -> Self {
        let disk = |name: &str| {
            let mut directory = fs::canonicalize(Path::new("/sys/class/block").join(name)).ok()?;
            if directory.join("partition").exists() {
                directory.pop();
            }
            Some(directory)
        };
        let disks: BTreeSet<PathBuf> = devices.into_iter().filter_map(disk).collect();
        let disks = disks.into_iter().filter_map(|disk| Some((disk.clone(), disk_fields(&disk)?)));
        Self { taken: Instant::now(), disks: disks.collect(), idleness, cpus: cpu_fields(idleness) }
    }

    pub fn growth(&self) -> MachineUse {
        let elapsed_ms = self.taken.elapsed().as_secs_f64() * 1e3;
        let disk = |(directory, before): &(PathBuf, Vec<u64>)| {
            let grown = growth(&disk_fields(directory)?, before);
            Some(Disk {
                name: directory.file_name()?.to_string_lossy().into_owned(),
                counts: Disk::COUNT_FIELDS.map(|field| grown[field]),
                busy_percent: (100.0 * grown[Disk::BUSY_FIELD] as f64 / elapsed_ms).min(100.0),
            })
        };
        let idle = cpu_fields(self.idleness).into_iter().map(|(name, now)| {
            let before = self.cpus.iter().find(|(known, _)| *known == name);
            let percent = before.and_then(|(_, before)| idle_percent(&growth(&now, before)));
            (name, percent)
        });
        MachineUse { disks: self.disks.iter().filter_map(disk).collect(), idle: idle.collect() }
    }
}

fn numbers(text: &str) -> Vec<u64> {
    text.split_whitespace().map_while(|word| word.parse().ok()).collect()
}

fn growth(now: &[u64], before: &[u64]) -> Vec<u64> {
    now.iter().zip(before).map(|(now, before)| now.saturating_sub(*before)).collect()
}

fn disk_fields(directory: &Path) -> Option<Vec<u64>> {
    Some(numbers(&fs::read_to_string(directory.join("stat")).ok()?))
        .filter(|fields| fields.len() > 10)
}

fn cpu_fields(idleness: Option<Idleness>) -> Vec<(String, Vec<u64>)> {
    let wanted = match idleness {
        None => return Vec::new(),
        Some(Idleness::System) => 1,
        Some(Idleness::PerCpu) => usize::MAX,
    };
    let text = fs::read_to_string("/proc/stat").unwrap_or_default();
    let lines = text
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(name, _)| name.starts_with("cpu"));
    lines.take(wanted).map(|(name, rest)| (name.to_owned(), numbers(rest))).collect()
}

/// A CPU that waits for I/O is free for other work. `None` for a run shorter than one tick.
fn idle_percent(ticks: &[u64]) -> Option<f64> {
    let &[user, nice, system, idle, io_wait, irq, soft_irq, stolen, ..] = ticks else {
        return None;
    };
    let total = user + nice + system + idle + io_wait + irq + soft_irq + stolen;
    (total > 0).then(|| 100.0 * (idle + io_wait) as f64 / total as f64)
}
