//! Calls that no tracer reports, but in which a task may wait for a file.

use super::record::{ABSENT, Layout, MAY_COPY_UP, Shape, shaped};
use iocause_core::wait::CallKind::{self, Close, Exec, Lock, Other, Stat, Unmount};
use libc::c_long;

/// The libc crate lacks this one on some architectures, though all give it the same number.
const FCHMODAT2: c_long = 452;

pub fn calls() -> Vec<(c_long, CallKind, Layout)> {
    let unnamed = shaped(Shape::Unreported);
    let descriptor = Layout { descriptor_at: 0, ..unnamed };
    let at = |descriptor_at, path_at| Layout { descriptor_at, path_at, ..unnamed };
    let path = |path_at| at(ABSENT, path_at);
    let changing = |layout| Layout { bits: MAY_COPY_UP, ..layout };
    vec![
        (libc::SYS_flock, Lock, Layout { bits: 1, descriptor_at: 0, ..shaped(Shape::Locks) }),
        // Reported only where it asks for a file to be read.
        (libc::SYS_madvise, Other, Layout { offset_at: 0, len_at: 1, ..shaped(Shape::Madvise) }),
        (libc::SYS_umount2, Unmount, path(0)),
        (libc::SYS_mount, Unmount, path(1)),
        (libc::SYS_fsconfig, Unmount, unnamed),
        (libc::SYS_execve, Exec, path(0)),
        (libc::SYS_execveat, Exec, at(0, 1)),
        (libc::SYS_exit, Close, unnamed),
        (libc::SYS_exit_group, Close, unnamed),
        (libc::SYS_dup3, Close, unnamed),
        (libc::SYS_close_range, Close, unnamed),
        (libc::SYS_ioctl, Other, descriptor),
        (libc::SYS_lseek, Other, descriptor),
        (libc::SYS_fchdir, Stat, descriptor),
        (libc::SYS_fstatfs, Stat, descriptor),
        (libc::SYS_fgetxattr, Stat, descriptor),
        (libc::SYS_flistxattr, Stat, descriptor),
        (libc::SYS_fsetxattr, Other, descriptor),
        (libc::SYS_fremovexattr, Other, descriptor),
        (libc::SYS_chdir, Stat, path(0)),
        (libc::SYS_statfs, Stat, path(0)),
        (libc::SYS_getxattr, Stat, path(0)),
        (libc::SYS_lgetxattr, Stat, path(0)),
        (libc::SYS_listxattr, Stat, path(0)),
        (libc::SYS_llistxattr, Stat, path(0)),
        (libc::SYS_setxattr, Other, changing(path(0))),
        (libc::SYS_lsetxattr, Other, changing(path(0))),
        (libc::SYS_removexattr, Other, changing(path(0))),
        (libc::SYS_lremovexattr, Other, changing(path(0))),
        (libc::SYS_linkat, Other, changing(at(0, 1))),
        (FCHMODAT2, Other, changing(at(0, 1))),
        (libc::SYS_symlinkat, Other, at(1, 2)),
        (libc::SYS_mknodat, Other, at(0, 1)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_dup2, Close, unnamed),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_link, Other, changing(path(0))),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_symlink, Other, path(1)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_mknod, Other, path(0)),
    ]
}
