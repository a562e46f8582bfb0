//! Samples the use of each cap on I/O that binds a watched process.

use super::devices::Devices;
use super::outbox::Outbox;
use iocause_core::surroundings::{IoLimit, IoLimitUse, Surroundings};
use iocause_sys::cgroups::Cgroup;
use std::collections::BTreeMap;
use std::ops::Range;

/// Limits are read again this often, since they can be set while the program runs.
pub const REREAD_NS: u64 = 500_000_000;
/// A cgroup in which no watched process was found for this long has been left.
pub const FORGET_NS: u64 = 10_000_000_000;
pub const MAX_CGROUPS: usize = 256;

struct Cap {
    limit: IoLimit,
    used: u64,
    is_reported: bool,
}

#[derive(Default)]
struct Covered {
    seen_ns: u64,
    read_ns: Option<u64>,
    caps: Vec<Cap>,
}

#[derive(Default)]
pub struct IoLimits(BTreeMap<Cgroup, Covered>);

impl IoLimits {
    /// A watched process is bound by these cgroups now.
    pub fn cover(&mut self, cgroups: Vec<Cgroup>, now_ns: u64) {
        for cgroup in cgroups {
            if self.0.len() < MAX_CGROUPS || self.0.contains_key(&cgroup) {
                self.0.entry(cgroup).or_default().seen_ns = now_ns;
            }
        }
    }

    pub fn sample(&mut self, during_ns: &Range<u64>, devices: &Devices, outbox: &mut Outbox) {
        let now_ns = during_ns.end;
        self.0.retain(|_, covered| now_ns < covered.seen_ns + FORGET_NS);
        for (cgroup, covered) in &mut self.0 {
            for cap in &mut covered.caps {
                let Some(used_ever) = cgroup.io_used(&cap.limit) else { continue };
                let used = used_ever.saturating_sub(std::mem::replace(&mut cap.used, used_ever));
                if !std::mem::replace(&mut cap.is_reported, true) || used > 0 {
                    // The program's waits are known by the volume, and not by the disks under it.
                    let device = devices.used_through(cap.limit.device);
                    let (limit, during_ns) =
                        (IoLimit { device, ..cap.limit.clone() }, during_ns.clone());
                    outbox.push(Surroundings::IoLimit(IoLimitUse { limit, during_ns, used }));
                }
            }
            if covered.read_ns.is_none_or(|read_ns| now_ns >= read_ns + REREAD_NS) {
                covered.read_ns = Some(now_ns);
                covered.read_limits(cgroup);
            }
        }
    }
}

impl Covered {
    fn read_limits(&mut self, cgroup: &Cgroup) {
        let limits = cgroup.io_limits();
        self.caps.retain(|cap| limits.contains(&cap.limit));
        for limit in limits {
            if self.caps.iter().all(|cap| cap.limit != limit)
                && let Some(used) = cgroup.io_used(&limit)
            {
                self.caps.push(Cap { limit, used, is_reported: false });
            }
        }
    }
}
