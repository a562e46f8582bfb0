//! The memory budget, as the kernel counts it.

use iocause_cache::Options;
use std::os::unix::fs::FileExt;
use std::process::Command;

const BUDGET_BYTES: u64 = 16 << 20;

fn anonymous_bytes() -> u64 {
    let summary = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let figure = summary.lines().find_map(|line| line.strip_prefix("Anonymous:")).unwrap();
    figure.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

#[test]
fn the_worst_case_fits_the_budget() {
    // Other tests' memory would be counted too, so this one runs again in a process of its own.
    if std::env::var_os("IOCAUSE_TEST_ALONE").is_none() {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        alone.args(["--exact", "budget::the_worst_case_fits_the_budget"]);
        iocause_testkit::succeed(alone.env("IOCAUSE_TEST_ALONE", "1"));
        return;
    }
    let dir = iocause_testkit::scratch();
    let file = Options::new()
        .memory_budget(BUDGET_BYTES as usize)
        .create(dir.path().join("data"))
        .unwrap();
    file.set_len(4 * BUDGET_BYTES).unwrap();
    let (before, mut peak) = (anonymous_bytes(), 0);
    let block = file.block_size() as u64;
    let blocks = file.len() / block;
    for n in 0..blocks {
        // Two bytes with a gap between them make a block need its bitmap.
        let start = n * 4099 % blocks * block;
        file.write_all_at(b"a", start).and(file.write_all_at(b"b", start + 100)).unwrap();
        if n % 64 == 0 {
            peak = peak.max(anonymous_bytes().saturating_sub(before));
        }
    }
    assert!((BUDGET_BYTES / 2..=BUDGET_BYTES).contains(&peak), "{peak}");
}
