//! The file that `--learn` names: it is read before the command runs, and replaced only by a list.

use crate::output::Draft;
use anyhow::{Context, bail};
use iocause_core::text::{from_os, show_name};
use iocause_fix::result::FixResult;
use iocause_fix::{ListError, PrefetchList};
use iocause_sys::links;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub struct ListFile {
    /// With its links followed, so that a link to a list stays one.
    path: PathBuf,
    /// What the file held when it was checked, until that is taken.
    checked: Option<PrefetchList>,
    is_new: bool,
}

impl ListFile {
    pub fn open(given: &Path) -> anyhow::Result<Self> {
        Self::check(given).with_context(|| format!("--learn {}", show_name(given)))
    }

    fn check(given: &Path) -> anyhow::Result<Self> {
        links::check(given)?;
        if given == "-" || given.as_os_str().as_encoded_bytes().ends_with(b"/") {
            bail!("the list must be a regular file");
        }
        let path = match fs::canonicalize(given) {
            Err(_) if given.is_symlink() => bail!("it is a link that leads nowhere"),
            resolved => resolved.or_else(|_| std::path::absolute(given))?,
        };
        let list = read(&path)?;
        if list.is_none() {
            Draft::beside(&path).context("cannot make the list")?;
        }
        Ok(Self { path, is_new: list.is_none(), checked: Some(list.unwrap_or_default()) })
    }

    /// Whether there is nothing to fetch by yet.
    pub fn is_empty(&self) -> bool {
        self.checked.as_ref().is_some_and(PrefetchList::is_empty)
    }

    pub fn load(&mut self) -> anyhow::Result<PrefetchList> {
        let again = || read(&self.path).map(Option::unwrap_or_default);
        let list = self.checked.take().map_or_else(again, Ok);
        list.with_context(|| format!("--learn {}", show_name(&self.path)))
    }

    /// The command has done its work by now, so a list that cannot be saved does not fail it.
    pub fn save(&mut self, next: Option<PrefetchList>, result: &mut FixResult) {
        let next = next.or_else(|| self.is_new.then(PrefetchList::default));
        let saved = next.map(|next| self.replace(&next).map(|()| next.len() as u64)).transpose();
        if let Err(error) = &saved {
            result.remarks.push(format!("The new list could not be saved: {error}."));
        }
        let usage = result.list.get_or_insert_default();
        (usage.path, usage.saved_entries) = (from_os(&self.path), saved.ok().flatten());
        self.is_new &= usage.saved_entries.is_none();
    }

    fn replace(&self, list: &PrefetchList) -> io::Result<()> {
        let mut draft = Draft::beside(&self.path)?;
        draft.file.write_all(&list.to_bytes())?;
        // The command may have put its own data there since the first check.
        let is_ours =
            |path: &Path| head(path, PrefetchList::MAGIC.len()).map(drop).map_err(io::Error::other);
        draft.publish_if(is_ours).map(drop)
    }
}

fn read(path: &Path) -> anyhow::Result<Option<PrefetchList>> {
    let bytes = head(path, PrefetchList::MAX_BYTES + 1)?;
    Ok(bytes.map(|bytes| PrefetchList::parse(&bytes)).transpose()?)
}

/// The first bytes of a file that begins as a list does. `None` if there is no file, or an empty one,
/// as `mktemp` makes.
fn head(path: &Path, len: usize) -> anyhow::Result<Option<Vec<u8>>> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(file) if !file.is_file() => bail!("it is not a regular file"),
        Ok(file) if file.len() == 0 => return Ok(None),
        Err(error) => return Err(error.into()),
        Ok(_) => {}
    }
    let mut file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(path)?;
    let mut bytes = Vec::new();
    (&mut file).take(PrefetchList::MAGIC.len() as u64).read_to_end(&mut bytes)?;
    if bytes != PrefetchList::MAGIC {
        bail!(ListError::Foreign);
    }
    file.take((len - bytes.len()) as u64).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}
