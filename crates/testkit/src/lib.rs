//! What iocause's tests and benchmarks share: real files on a real disk, and loud skips.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use tempfile::TempDir;

/// A directory that any user may write to, removed when dropped. `/tmp` is often in memory, so it is
/// under `/var/tmp`, or under `IOCAUSE_TEST_DIR`.
pub fn scratch() -> TempDir {
    let parent = std::env::var_os("IOCAUSE_TEST_DIR").unwrap_or_else(|| "/var/tmp".into());
    let dir = tempfile::Builder::new().prefix("iocause-test-").tempdir_in(parent).expect("scratch");
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o777)).expect("open up scratch");
    dir
}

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

/// Makes a file of written data that is on the disk and in the cache, and that any user may write.
pub fn warm_file(path: &Path, size_bytes: u64) {
    let mut file = File::create(path).expect("create a test file");
    let chunk = vec![0xa5; 1 << 20];
    for offset in (0..size_bytes).step_by(chunk.len()) {
        let len = (size_bytes - offset).min(chunk.len() as u64) as usize;
        file.write_all(&chunk[..len]).expect("fill a test file");
    }
    file.set_permissions(fs::Permissions::from_mode(0o666)).expect("open up a test file");
    file.sync_all().expect("flush a test file");
}

/// Keeps a file in the cache until this process ends, even where the host reclaims idle memory.
pub fn pin(path: &Path) {
    use rustix::mm::{MapFlags, ProtFlags, mlock, mmap};
    let file = File::open(path).expect("open a file to pin");
    let len = file.metadata().expect("a file's size").len() as usize;
    // SAFETY: the mapping is new, and is never dereferenced.
    unsafe {
        let start = mmap(std::ptr::null_mut(), len, ProtFlags::READ, MapFlags::SHARED, &file, 0);
        // An ordinary user may not lock this much, and takes the risk.
        let _ = mlock(start.expect("map a file to pin"), len);
    }
}

/// Makes a file of written data, none of which is in the cache.
pub fn cold_file(path: &Path, size_bytes: u64) {
    warm_file(path, size_bytes);
    evict(path);
}

/// Drops a file from the page cache.
pub fn evict(path: &Path) {
    let file = File::open(path).expect("open a file to evict");
    file.sync_all().expect("flush a file to evict");
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).expect("evict a file");
}

/// Runs a command that must succeed.
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} ended with {}:\n{said}", output.status);
    output
}

/// Builds C source into the program `dir/name`.
pub fn compile_c(dir: &Path, name: &str, source: &str, flags: &[&str]) -> PathBuf {
    let (program, source_path) = (dir.join(name), dir.join(format!("{name}.c")));
    fs::write(&source_path, source).expect("write C source");
    succeed(
        Command::new("cc")
            .args(["-O1", "-D_GNU_SOURCE", "-pthread", "-o"])
            .args([&program, &source_path])
            .args(flags),
    );
    program
}

pub fn read_json(path: &Path) -> serde_json::Value {
    let bytes = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_slice(&bytes).expect("valid JSON")
}

/// Asserts that `actual` is within `tolerance`, a share, of `expected`.
#[track_caller]
pub fn assert_near(actual: u64, expected: u64, tolerance: f64) {
    let is_near = actual.abs_diff(expected) as f64 <= expected as f64 * tolerance;
    assert!(is_near, "{actual} is not within {tolerance} of {expected}");
}
