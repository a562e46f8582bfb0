//! A private directory for files that iocause makes, removed however iocause ends.

use iocause_core::text::show_name;
use iocause_core::units::show_bytes;
use rustix::fs::{Mode, OFlags};
use std::fs::{self, File, Permissions};
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;

const PREFIX: &str = "iocause-";

#[derive(Debug, thiserror::Error)]
pub enum ScratchError {
    #[error("cannot make a scratch directory in {}: {error}; choose another with --dir", show_name(.parent))]
    Create { parent: PathBuf, error: io::Error },
    #[error(
        "this needs {} in {}, which has {} free; choose another place with --dir, or a smaller size",
        show_bytes(*.needed_bytes), show_name(.directory), show_bytes(*.free_bytes)
    )]
    NoSpace { directory: PathBuf, needed_bytes: u64, free_bytes: u64 },
}

/// Only its owner can enter it and its name is random, so nobody can plant a link in it.
#[derive(Debug)]
pub struct Scratch {
    // Fields drop in order: the clean-up process leaves only when the directory is gone.
    /// `None` where another process made it, and removes it.
    _made: Option<TempDir>,
    path: PathBuf,
    handle: File,
    _cleanup: Option<CleanupProcess>,
}

impl Scratch {
    /// Makes one under `parent`, if `needed_bytes` are free there.
    pub fn create(parent: &Path, needed_bytes: u64) -> Result<Self, ScratchError> {
        let failed = |error| ScratchError::Create { parent: parent.to_owned(), error };
        // Resolved once, so that a link which is changed later cannot redirect the clean-up.
        let resolved = fs::canonicalize(parent).map_err(failed)?;
        require_space(&resolved, needed_bytes)?;
        let directory = tempfile::Builder::new()
            .prefix(PREFIX)
            .rand_bytes(8)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&resolved)
            .map_err(|error| failed(error.kind().into()))?;
        let joined = Self::open(directory.path().to_owned()).map_err(failed)?;
        Ok(Self { _made: Some(directory), ..joined })
    }

    /// Uses the one that another process made under `parent`. This process removes it only if it
    /// is killed.
    pub fn join(parent: &Path, name: &str) -> io::Result<Self> {
        if !name.starts_with(PREFIX) || name.contains('/') {
            return Err(io::Error::other("that is not a scratch directory's name"));
        }
        Self::open(fs::canonicalize(parent)?.join(name))
    }

    fn open(path: PathBuf) -> io::Result<Self> {
        let handle = open_own(&path)?;
        Ok(Self { _made: None, _cleanup: CleanupProcess::watch(&path).ok(), path, handle })
    }

    /// Absolute, and free of links.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Leads to the directory even if its name is swapped for a link, in this process and its forks.
    pub fn pinned_path(&self) -> PathBuf {
        let pinned = PathBuf::from(format!("/proc/self/fd/{}", self.handle.as_raw_fd()));
        if pinned.exists() { pinned } else { self.path().to_owned() }
    }

    pub fn handle(&self) -> &File {
        &self.handle
    }

    /// Makes a new file, open to read and write. `name` is relative and may not climb out.
    pub fn create_file(&self, name: impl AsRef<Path>) -> io::Result<File> {
        let name = name.as_ref();
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("{} is outside scratch space", show_name(name))));
        }
        File::create_new(self.pinned_path().join(name))
    }
}

fn open_own(directory: &Path) -> io::Result<File> {
    let handle = File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_DIRECTORY)
        .open(directory)?;
    // Some filesystems give all files one owner, so another owner alone proves nothing.
    let owner = handle.metadata()?.uid();
    if owner != 0 && rustix::process::geteuid().is_root() && gives_files_to_root(&handle) {
        return Err(io::Error::other("it was swapped for another user's"));
    }
    Ok(handle)
}

fn gives_files_to_root(directory: &File) -> bool {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let probe =
        rustix::fs::openat(directory, ".", flags, Mode::empty()).and_then(rustix::fs::fstat);
    probe.is_ok_and(|file| file.st_uid == 0)
}

/// The bytes that an ordinary user may still write under `directory`, where the filesystem says.
pub fn free_bytes(directory: &Path) -> Option<u64> {
    let figures = rustix::fs::statvfs(directory).ok()?;
    // ramfs and some FUSE filesystems report no size at all.
    (figures.f_blocks > 0).then(|| figures.f_bavail.saturating_mul(figures.f_frsize))
}

pub fn require_space(directory: &Path, needed_bytes: u64) -> Result<(), ScratchError> {
    match free_bytes(directory) {
        Some(free_bytes) if free_bytes < needed_bytes => {
            Err(ScratchError::NoSpace { directory: directory.to_owned(), needed_bytes, free_bytes })
        }
        _ => Ok(()),
    }
}

/// A sleeping shell that removes a directory if this process dies without unwinding, as by SIGKILL.
#[derive(Debug)]
struct CleanupProcess {
    cancel: PipeWriter,
    /// Kept open so that cancelling a shell that was killed raises no SIGPIPE.
    _reader: PipeReader,
}

impl CleanupProcess {
    fn watch(directory: &Path) -> io::Result<Self> {
        let (reader, cancel) = io::pipe()?;
        // The subshell is orphaned at once, so that no `wait` for our own children meets it.
        let script = r#"exec 3<&0; (read -r _ <&3 || exec rm -rf -- "$1") &"#;
        Command::new("/bin/sh")
            .args(["-c", script, "janitor"])
            .arg(directory)
            .env_clear()
            .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
            .current_dir("/")
            .stdin(reader.try_clone()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .status()?;
        Ok(Self { cancel, _reader: reader })
    }
}

impl Drop for CleanupProcess {
    fn drop(&mut self) {
        // If this fails, the shell only tries to remove what is already gone.
        let _ = self.cancel.write_all(b"\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_in_its_place_redirects_nothing() {
        let parent = iocause_testkit::scratch();
        let scratch = Scratch::create(parent.path(), 0).unwrap();
        fs::rename(scratch.path(), parent.path().join("moved")).unwrap();
        std::os::unix::fs::symlink(parent.path(), scratch.path()).unwrap();
        scratch.create_file("data").unwrap();
        assert!(parent.path().join("moved/data").exists() && !parent.path().join("data").exists());
    }

    #[test]
    fn it_is_private_and_its_removal_follows_no_link() {
        let parent = iocause_testkit::scratch();
        let precious = parent.path().join("precious");
        fs::create_dir(&precious).unwrap();
        fs::write(precious.join("data"), "keep").unwrap();

        let scratch = Scratch::create(parent.path(), 0).unwrap();
        let path = scratch.path().to_owned();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o700);
        std::os::unix::fs::symlink(&precious, path.join("link")).unwrap();
        assert!(scratch.create_file("link").is_err());
        assert!(scratch.create_file("../outside").is_err());
        scratch.create_file("inside").unwrap();
        drop(scratch);

        assert!(!path.exists());
        assert_eq!(fs::read(precious.join("data")).unwrap(), b"keep");
    }

    #[test]
    fn too_little_space_is_refused_before_anything_is_made() {
        let parent = iocause_testkit::scratch();
        let error = Scratch::create(parent.path(), u64::MAX).unwrap_err();
        assert!(matches!(error, ScratchError::NoSpace { .. }), "{error}");
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
    }
}
