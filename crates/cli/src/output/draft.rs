//! A file that gets its name only once it is whole.

use super::guard::check_replaceable;
use iocause_sys::interrupt;
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::TempPath;

const NEW_FILE_MODE: u32 = 0o666;
const PREFIX: &str = ".iocause-";

pub struct Draft<'a> {
    pub file: File,
    path: &'a Path,
    /// `None` where the filesystem allows a file with no name, which not even a kill leaves behind.
    temporary_name: Option<TempPath>,
}

impl<'a> Draft<'a> {
    /// An empty file that can replace `path`, with the same permissions.
    pub fn beside(path: &'a Path) -> io::Result<Self> {
        let (file, temporary_name) = match unnamed(directory_of(path)) {
            Some(file) => (file, None),
            None => {
                let (file, name) = tempfile::Builder::new()
                    .prefix(PREFIX)
                    .permissions(Permissions::from_mode(NEW_FILE_MODE))
                    .tempfile_in(directory_of(path))
                    .map_err(|error| error.kind())?
                    .into_parts();
                (file, Some(name))
            }
        };
        if let Some(old) = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file) {
            // Whoever made the old file must not get a set-user-ID file of ours by it.
            file.set_permissions(Permissions::from_mode(old.permissions().mode() & NEW_FILE_MODE))?;
        }
        Ok(Self { file, path, temporary_name })
    }

    /// Replaces the old file in one step.
    pub fn publish(self) -> io::Result<File> {
        self.publish_if(|path| check_replaceable(path).map_err(io::Error::other))
    }

    /// As [`Self::publish`], with another check of what may be replaced.
    pub fn publish_if(self, check: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<File> {
        // Without this a crash could keep the name and lose the data, and NFS would report a full
        // disk only at the close.
        self.file.sync_all()?;
        // The watched command may have put its own data there since the first check.
        check(self.path)?;
        interrupt::deferred(|| self.take_name())
    }

    fn take_name(self) -> io::Result<File> {
        // A link cannot replace a name, so the file has a temporary one for an instant.
        let link = |name: &Path| {
            Ok(rustix::fs::linkat(CWD, handle(&self.file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
        };
        let name = match self.temporary_name {
            Some(name) => name,
            None => tempfile::Builder::new()
                .prefix(PREFIX)
                .make_in(directory_of(self.path), link)?
                .into_temp_path(),
        };
        name.persist(self.path)?;
        Ok(self.file)
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn unnamed(directory: &Path) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(directory, flags, Mode::from(NEW_FILE_MODE)).ok()?);
    Path::new(&handle(&file)).exists().then_some(file)
}

fn handle(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
