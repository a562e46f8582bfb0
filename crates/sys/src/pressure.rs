//! How hard the whole machine is pressed: `/proc/pressure`, `/proc/vmstat` and `/proc/meminfo`.

use crate::procfs::{ProcDir, numbers, value_of};

/// For how long some task has been stalled since boot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stalls {
    pub io_ns: u64,
    pub memory_ns: u64,
}

impl Stalls {
    pub fn read(proc: &ProcDir) -> Option<Self> {
        let of = |name| stalled_ns(&proc.read(name)?);
        Some(Self { io_ns: of("pressure/io")?, memory_ns: of("pressure/memory")? })
    }
}

/// The first line is that of `some`.
fn stalled_ns(text: &[u8]) -> Option<u64> {
    value_of(text, b"total=", 10)?.checked_mul(1000)
}

/// The machine's reclaim since boot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Reclaim {
    kswapd_pages: u64,
    direct_pages: u64,
    allocation_stalls: u64,
    pub refault_pages: u64,
}

impl Reclaim {
    pub fn read(proc: &ProcDir) -> Option<Self> {
        Some(Self::parse(&proc.read("vmstat")?))
    }

    fn parse(text: &[u8]) -> Self {
        // Some counters are split by zone, with the zone's name as a suffix.
        let sum = |prefix: &[u8]| {
            let lines = text.split(|byte| *byte == b'\n').filter(|line| line.starts_with(prefix));
            lines.flat_map(numbers).fold(0, u64::saturating_add)
        };
        Self {
            kswapd_pages: sum(b"pgsteal_kswapd"),
            direct_pages: sum(b"pgsteal_direct"),
            allocation_stalls: sum(b"allocstall"),
            refault_pages: refault_pages(text).unwrap_or(0),
        }
    }

    /// Whether memory ran out. Reclaim for a cgroup's limit, or of idle pages, stalls no allocation
    /// and does not wake `kswapd`.
    pub fn was_short_since(&self, earlier: &Self) -> bool {
        self.kswapd_pages > earlier.kswapd_pages
            || (self.direct_pages > earlier.direct_pages
                && self.allocation_stalls > earlier.allocation_stalls)
    }
}

/// The number on the line that begins with the word `key`.
pub(crate) fn keyed(text: &[u8], key: &str) -> Option<u64> {
    let mut lines = text.split(|byte| *byte == b'\n');
    lines.find_map(|line| numbers(line.strip_prefix(key.as_bytes())?.strip_prefix(b" ")?).next())
}

/// The names are those of cgroup v1, of today's kernels, and of those before 5.9.
pub(crate) fn refault_pages(text: &[u8]) -> Option<u64> {
    ["total_workingset_refault_file", "workingset_refault_file", "workingset_refault"]
        .into_iter()
        .find_map(|key| keyed(text, key))
}

/// The sum of these fields of `/proc/meminfo`, each named with its colon.
pub fn memory_bytes(proc: &ProcDir, fields: &[&str]) -> Option<u64> {
    let text = proc.read("meminfo")?;
    fields.iter().try_fold(0u64, |sum, key| sum.checked_add(keyed(&text, key)?.checked_mul(1024)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stall_is_that_of_some_task() {
        let text = b"some avg10=1.50 avg60=0.31 avg300=0.06 total=215031\n\
                     full avg10=1.20 avg60=0.25 avg300=0.05 total=170400\n";
        assert_eq!(stalled_ns(text), Some(215_031_000));
        for odd in ["", "total=", "total=-1", "total=18446744073709551615"] {
            assert_eq!(stalled_ns(odd.as_bytes()), None);
        }
    }

    #[test]
    fn only_reclaim_for_want_of_memory_is_a_shortage() {
        let is_short =
            |text: &str| Reclaim::parse(text.as_bytes()).was_short_since(&Reclaim::default());
        assert!(is_short("pgsteal_kswapd 5\n"));
        assert!(is_short("allocstall_dma 0\nallocstall_normal 1\npgsteal_direct 32\n"));
        assert!(!is_short("pgsteal_proactive 900\npgsteal_file 900\npgsteal_kswapd 0\n"));
        assert!(!is_short("pgsteal_direct 32\nallocstall_normal 0\npgsteal_kswapd x"));
    }
}
