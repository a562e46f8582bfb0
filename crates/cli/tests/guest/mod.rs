//! What this machine's kernel may lack, on Debian's kernels in an emulator.
//!
//! A test gives [`Guest::run`] a bash script and then reads what it left. All share one boot, and run
//! in it one at a time. Counts are exact there, and times are not.
//!
//! Those without `#[ignore]` are the short set, which `scripts/test` runs on Linux 6.1 and which must
//! stay within three minutes. `scripts/test-kernels` runs all of them on each kernel. For one test:
//! `IOCAUSE_GUEST=6.12 cargo test --test all guest::NAME -- --include-ignored`.

mod basics;
mod cgroups;
mod filesystems;
mod machine;
mod mirrors;
mod older_tracepoints;
mod preemption;
mod services;
mod volumes;

use iocause_testkit::Explained;
use machine::Guest;
use std::collections::BTreeSet;

/// The reasons of a run's waits. Every kernel stack among them must fit a row of the wait table.
#[track_caller]
fn reasons(explained: &Explained) -> BTreeSet<&str> {
    let stacks = explained.list("wait_stacks");
    let is_unknown =
        |it: &&serde_json::Value| it["reason"] == "unknown" && it["kernel_stack"][0].is_string();
    let unknown: Vec<_> = stacks.iter().filter(is_unknown).map(ToString::to_string).collect();
    assert!(unknown.is_empty(), "{}\n{explained}", unknown.join("\n"));
    stacks.iter().map(|stack| stack["reason"].as_str().unwrap()).collect()
}
