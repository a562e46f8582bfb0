//! What a test needs of the machine, and how it says that it is skipped.

use std::io::Write;
use std::path::{Path, PathBuf};

/// Says that a test is skipped, and fails it in CI. Returns `false`, for `if !need_…() { return }`.
pub fn skip(reason: &str) -> bool {
    assert!(std::env::var_os("CI").is_none(), "a test may not skip in CI: {reason}");
    say_skipped(reason)
}

fn say_skipped(reason: &str) -> bool {
    // Written directly, because the test harness hides what `eprintln!` prints.
    let name = std::thread::current().name().unwrap_or("test").to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED {name}: {reason}");
    false
}

pub fn need_root() -> bool {
    rustix::process::geteuid().is_root() || skip("it needs root")
}

/// Whether `program` is on the `PATH`.
pub fn need_program(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|dir| dir.join(program).is_file())
        || skip(&format!("it needs {program}"))
}

/// A folder of other people's material, which is not part of the project and may be absent even in CI.
pub fn outside_material(name: &str) -> Option<PathBuf> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(name);
    (dir.is_dir() || say_skipped(&format!("../shared/{name} is absent"))).then_some(dir)
}

/// The tracers that this user can run.
pub fn tracers() -> Vec<&'static str> {
    if need_root() { vec!["bpf", "ptrace", "proc"] } else { vec!["ptrace", "proc"] }
}

/// Debian keeps PostgreSQL's programs off the `PATH`.
pub fn postgres_directory() -> Option<PathBuf> {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let search = std::env::var_os("PATH").unwrap_or_default();
    let mut directories =
        versions.map(|version| version.path().join("bin")).chain(std::env::split_paths(&search));
    directories
        .find(|directory| ["initdb", "pgbench"].iter().all(|name| directory.join(name).is_file()))
}
