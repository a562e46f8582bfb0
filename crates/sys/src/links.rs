//! Tells a symbolic link that another user planted from one that this user means to follow.
//!
//! The kernel's `fs.protected_symlinks` does the same, but it may be off, and it guards only the
//! last part of a path, and only in a sticky directory.

use iocause_core::text::show_name;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The kernel gives up on a path after this many.
const MAX_LINKS: u32 = 40;

#[derive(Debug, thiserror::Error)]
#[error(
    "{} is another user's link in a shared directory, so it is not followed; name its target if you mean that",
    show_name(.0)
)]
pub struct PlantedLink(PathBuf);

/// Fails if the way to `path` leads through a link that lies in a directory which others may write
/// to, and that belongs to neither this user, root, nor the directory's owner.
pub fn check(path: &Path) -> Result<(), PlantedLink> {
    check_within(path, &mut { MAX_LINKS })
}

fn check_within(path: &Path, links_left: &mut u32) -> Result<(), PlantedLink> {
    const WRITABLE_BY_OTHERS: u32 = 0o022;
    let mut so_far = PathBuf::from(".");
    for part in path.components() {
        let parent = so_far.clone();
        so_far.push(part);
        let Ok(found) = fs::symlink_metadata(&so_far) else { break };
        if !found.is_symlink() || *links_left == 0 {
            continue;
        }
        *links_left -= 1;
        let is_planted = fs::metadata(&parent).is_ok_and(|directory| {
            let trusted = [0, rustix::process::geteuid().as_raw(), directory.uid()];
            directory.mode() & WRITABLE_BY_OTHERS != 0 && !trusted.contains(&found.uid())
        });
        if is_planted {
            return Err(PlantedLink(so_far.strip_prefix(".").unwrap_or(&so_far).to_owned()));
        }
        if let Ok(target) = fs::read_link(&so_far) {
            check_within(&parent.join(target), links_left)?;
        }
    }
    Ok(())
}
