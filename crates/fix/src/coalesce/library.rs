//! Puts the shim where the loader can find it and no other user can replace it.
//!
//! The command's processes load it by name at each exec. If it were removed while one of them lives,
//! another user could put a library of their own under that name. So unlike scratch space, it stays
//! when iocause is killed, and when the command leaves processes running.

use rustix::fs::StatVfsMountFlags;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));
const NAME: &str = "libiocause-shim.so";

pub(super) struct Library(TempDir);

impl Library {
    pub fn extract() -> io::Result<Self> {
        if SHIM.is_empty() {
            return Err(io::Error::other("it exists only for glibc on x86-64 and ARM64"));
        }
        let chosen = std::env::var_os("TMPDIR").map(PathBuf::from);
        let usual = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from);
        let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        (chosen.into_iter().chain(usual).chain(runtime))
            .filter_map(|parent| fs::canonicalize(parent).ok())
            .filter(|parent| is_loadable(parent) && parent.ancestors().all(is_safe))
            .find_map(|parent| Self::extract_in(&parent).ok())
            .ok_or_else(|| {
                io::Error::other(
                    "no temporary directory is writable, executable and safe from other users; \
                     set TMPDIR to one",
                )
            })
    }

    /// Anyone may read it, so that a command which changes user still starts without complaint.
    fn extract_in(parent: &Path) -> io::Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("iocause-shim-")
            .rand_bytes(12)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        let library = Self(directory);
        let mut file =
            File::options().write(true).create_new(true).mode(0o400).open(library.path())?;
        file.write_all(SHIM)?;
        file.set_permissions(Permissions::from_mode(0o444))?;
        fs::set_permissions(library.0.path(), Permissions::from_mode(0o711))?;
        Ok(library)
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join(NAME)
    }

    /// Leaves it in place, and returns its directory.
    pub fn keep(self) -> PathBuf {
        self.0.keep()
    }
}

fn is_loadable(directory: &Path) -> bool {
    // The loader splits LD_PRELOAD at spaces and colons, and expands what follows a dollar.
    let is_plain =
        !directory.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte));
    is_plain
        && rustix::fs::statvfs(directory)
            .is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// Whether only we and root can rename what we put in `directory`.
fn is_safe(directory: &Path) -> bool {
    const WRITABLE_BY_OTHERS: u32 = 0o022;
    fs::metadata(directory).is_ok_and(|found| {
        let is_guarded =
            found.mode() & WRITABLE_BY_OTHERS == 0 || found.mode() & libc::S_ISVTX != 0;
        is_guarded && [0, rustix::process::geteuid().as_raw()].contains(&found.uid())
    })
}
