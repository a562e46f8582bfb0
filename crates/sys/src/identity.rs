//! Becomes another user for good, as bonnie++'s `-u` and `-g` ask.

use std::ffi::CString;
use std::io;

/// `user` and `group` are names or numbers. Call it before any thread is started.
pub fn become_user(user: Option<&str>, group: Option<&str>) -> io::Result<()> {
    let account = user.map(find_user).transpose()?;
    let gid = group.map(find_group).transpose()?.or(account.and_then(|(_, gid)| gid));
    let succeeded = |status| if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    if let Some(gid) = gid {
        if rustix::process::geteuid().is_root() {
            // SAFETY: the list is one valid group id.
            succeeded(unsafe { libc::setgroups(1, &gid) })?;
        }
        // SAFETY: the call takes no pointer.
        succeeded(unsafe { libc::setgid(gid) })?;
    }
    // SAFETY: the call takes no pointer.
    account.map_or(Ok(()), |(uid, _)| succeeded(unsafe { libc::setuid(uid) }))
}

fn find_user(name: &str) -> io::Result<(libc::uid_t, Option<libc::gid_t>)> {
    /// `nogroup`, which bonnie++ gives to a user that has only a number.
    const NO_GROUP: libc::gid_t = 65_534;
    if let Ok(uid) = name.parse() {
        return Ok((uid, rustix::process::geteuid().is_root().then_some(NO_GROUP)));
    }
    let text = CString::new(name)?;
    // SAFETY: the name is a C string, and the entry is read before any other call can replace it.
    let entry = unsafe { libc::getpwnam(text.as_ptr()).as_ref() };
    let ids = entry.map(|entry| (entry.pw_uid, Some(entry.pw_gid)));
    ids.ok_or_else(|| io::Error::other(format!("no user is named '{name}'")))
}

fn find_group(name: &str) -> io::Result<libc::gid_t> {
    let text = CString::new(name)?;
    // SAFETY: as in `find_user`.
    let named = || unsafe { libc::getgrnam(text.as_ptr()).as_ref() }.map(|entry| entry.gr_gid);
    let gid = name.parse().ok().or_else(named);
    gid.ok_or_else(|| io::Error::other(format!("no group is named '{name}'")))
}
