//! The errors that file calls give, by the names that strace prints.

/// These have the same numbers on every architecture, so a log from any machine can be read.
#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "UPPERCASE")]
enum Errno {
    Eperm = 1,
    Enoent,
    Esrch,
    Eintr,
    Eio,
    Enxio,
    E2big,
    Enoexec,
    Ebadf,
    Echild,
    Eagain,
    Enomem,
    Eacces,
    Efault,
    Enotblk,
    Ebusy,
    Eexist,
    Exdev,
    Enodev,
    Enotdir,
    Eisdir,
    Einval,
    Enfile,
    Emfile,
    Enotty,
    Etxtbsy,
    Efbig,
    Enospc,
    Espipe,
    Erofs,
    Emlink,
    Epipe,
}

pub const ENOENT: u16 = Errno::Enoent as u16;
pub const EBADF: u16 = Errno::Ebadf as u16;
pub const ESPIPE: u16 = Errno::Espipe as u16;

/// The number of the error, or 0 for one that is not listed.
pub fn by_name(name: &[u8]) -> u16 {
    let errno = str::from_utf8(name).ok().and_then(|name| name.parse::<Errno>().ok());
    errno.map_or(0, |errno| errno as u16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_the_kernels_numbers() {
        let numbers =
            ["EPERM", "E2BIG", "EPIPE", "EDOM"].map(|name| i32::from(by_name(name.as_bytes())));
        assert_eq!(numbers, [libc::EPERM, libc::E2BIG, libc::EPIPE, 0]);
    }
}
