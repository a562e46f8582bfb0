//! Scratch directories, and files in a known state.

use crate::{clean_command, succeed};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// A directory that any user may write to, removed when dropped. `/tmp` is often in memory, so it is
/// under `/var/tmp`, or under `IOCAUSE_TEST_DIR`.
pub fn scratch() -> TempDir {
    crate::turn::share();
    // What a test makes there must be readable by the ordinary user that some commands run as.
    rustix::process::umask(crate::process::UMASK);
    let parent = std::env::var_os("IOCAUSE_TEST_DIR").unwrap_or_else(|| "/var/tmp".into());
    let dir = tempfile::Builder::new().prefix("iocause-test-").tempdir_in(parent).expect("scratch");
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o777)).expect("open up scratch");
    dir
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

/// Builds C source into the program `dir/name`.
pub fn compile_c(dir: &Path, name: &str, source: &str, flags: &[&str]) -> PathBuf {
    let (program, source_path) = (dir.join(name), dir.join(format!("{name}.c")));
    fs::write(&source_path, source).expect("write C source");
    succeed(
        clean_command("cc")
            .args(["-O1", "-D_GNU_SOURCE", "-pthread", "-o"])
            .args([&program, &source_path])
            .args(flags),
    );
    program
}

/// The names in `dir`, in order.
pub fn entries(dir: &Path) -> Vec<String> {
    let names = dir.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<String> = names.map(|name| name.to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

/// Every file under `dir`, with its size, in order.
pub fn listing(dir: &Path) -> Vec<(String, u64)> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let (name, about) = (entry.file_name().into_string().unwrap(), entry.metadata().unwrap());
        if about.is_dir() {
            let inner = listing(&entry.path()).into_iter();
            files.extend(inner.map(|(inner, size)| (format!("{name}/{inner}"), size)));
        }
        files.push((name, if about.is_dir() { 0 } else { about.len() }));
    }
    files.sort();
    files
}
