//! Notes when the program's cgroups, or the whole machine, run short of memory.

use super::io_limits::{FORGET_NS, MAX_CGROUPS, REREAD_NS};
use super::outbox::Outbox;
use iocause_core::surroundings::{MemoryUse, Surroundings};
use iocause_sys::cgroups::{Cgroup, MemoryLimit};
use iocause_sys::pressure::{Reclaim, memory_bytes};
use iocause_sys::procfs::ProcDir;
use std::collections::BTreeMap;

/// A cgroup's counters go with it when its container ends, so they are not left until the end.
const CGROUP_INTERVAL_NS: u64 = 100_000_000;
const MACHINE_INTERVAL_NS: u64 = 1_000_000_000;

struct Limited {
    limit: MemoryLimit,
    shortages: u64,
    refault_pages: u64,
    is_reported: bool,
}

#[derive(Default)]
struct Covered {
    seen_ns: u64,
    read_ns: Option<u64>,
    limited: Option<Limited>,
}

pub struct Memory {
    machine_bytes: Option<u64>,
    /// The machine's counters, and when they were read.
    reclaim: Option<(Reclaim, u64)>,
    cgroups: BTreeMap<Cgroup, Covered>,
    sampled_ns: u64,
}

impl Memory {
    pub fn new(proc: &ProcDir) -> Self {
        let machine_bytes = memory_bytes(proc, &["MemTotal:"]);
        Self { machine_bytes, reclaim: None, cgroups: BTreeMap::new(), sampled_ns: 0 }
    }

    /// A watched process is bound by these cgroups now.
    pub fn cover(&mut self, cgroups: Vec<Cgroup>, now_ns: u64) {
        for cgroup in cgroups {
            if self.cgroups.len() < MAX_CGROUPS || self.cgroups.contains_key(&cgroup) {
                let covered = self.cgroups.entry(cgroup.clone()).or_default();
                covered.seen_ns = now_ns;
                if covered.read_ns.is_none_or(|read_ns| now_ns >= read_ns + REREAD_NS) {
                    covered.read_ns = Some(now_ns);
                    covered.read_limit(&cgroup);
                }
            }
        }
    }

    pub fn sample(&mut self, proc: &ProcDir, now_ns: u64, is_last: bool, outbox: &mut Outbox) {
        if is_last || now_ns >= self.sampled_ns + CGROUP_INTERVAL_NS {
            self.sampled_ns = now_ns;
            self.sample_cgroups(is_last, outbox);
            self.cgroups.retain(|_, covered| now_ns < covered.seen_ns + FORGET_NS);
        }
        if is_last || self.reclaim.is_none_or(|(_, at_ns)| now_ns >= at_ns + MACHINE_INTERVAL_NS) {
            self.sample_machine(proc, now_ns, is_last, outbox);
        }
    }

    /// The tightest limit is always told of. A wider one is shared with others, and may be met first.
    fn sample_cgroups(&mut self, is_last: bool, outbox: &mut Outbox) {
        let limits = self.cgroups.values().filter_map(|covered| covered.limited.as_ref());
        let tightest_bytes = limits.map(|limited| limited.limit.bytes).min();
        for (cgroup, covered) in &mut self.cgroups {
            let Some(limited) = &mut covered.limited else { continue };
            let was_short = growth(&mut limited.shortages, cgroup.memory_shortages()) > 0;
            let is_tightest = Some(limited.limit.bytes) == tightest_bytes;
            if was_short || if limited.is_reported { is_last } else { is_tightest } {
                limited.is_reported = true;
                outbox.push(Surroundings::Memory(MemoryUse {
                    cgroup: Some(cgroup.path.clone()),
                    file: Some(limited.limit.file.clone()),
                    limit_bytes: limited.limit.bytes,
                    was_short,
                    refault_bytes: in_bytes(growth(
                        &mut limited.refault_pages,
                        cgroup.refault_pages(),
                    )),
                }));
            }
        }
    }

    fn sample_machine(&mut self, proc: &ProcDir, now_ns: u64, is_last: bool, outbox: &mut Outbox) {
        let Some((limit_bytes, now)) = self.machine_bytes.zip(Reclaim::read(proc)) else { return };
        let Some((earlier, _)) = self.reclaim.replace((now, now_ns)) else { return };
        let was_short = now.was_short_since(&earlier);
        let refault_bytes = in_bytes(now.refault_pages.saturating_sub(earlier.refault_pages));
        if is_last || was_short || refault_bytes > 0 {
            let usage =
                MemoryUse { cgroup: None, file: None, limit_bytes, was_short, refault_bytes };
            outbox.push(Surroundings::Memory(usage));
        }
    }
}

impl Covered {
    fn read_limit(&mut self, cgroup: &Cgroup) {
        match (cgroup.memory_limit(), &mut self.limited) {
            (Some(limit), Some(limited)) => limited.limit = limit,
            (Some(limit), None) => {
                self.limited = cgroup.memory_shortages().map(|shortages| Limited {
                    limit,
                    shortages,
                    refault_pages: cgroup.refault_pages().unwrap_or(0),
                    is_reported: false,
                });
            }
            (None, _) => self.limited = None,
        }
    }
}

fn growth(known: &mut u64, now: Option<u64>) -> u64 {
    now.map_or(0, |now| now.saturating_sub(std::mem::replace(known, now)))
}

fn in_bytes(pages: u64) -> u64 {
    pages.saturating_mul(rustix::param::page_size() as u64)
}
