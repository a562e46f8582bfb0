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
mod machine;
mod preemption;

use machine::Guest;
