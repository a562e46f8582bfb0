//! Makes the lab's filesystem, and mounts it where no other process can see it.

use super::error::{LabError, failed_to};
use super::spec::{Filesystem, LabSpec};
use iocause_core::text::{from_bytes, from_os};
use iocause_core::units::show_bytes;
use rustix::fs::CWD;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, UnmountFlags,
    fsconfig_create, fsconfig_set_flag, fsconfig_set_string, fsmount, fsopen,
};
use rustix::thread::UnshareFlags;
use std::cell::Cell;
use std::fs::{self, Permissions};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn find_mkfs(filesystem: Filesystem) -> Result<PathBuf, LabError> {
    let program = format!("mkfs.{}", filesystem.name());
    let package = match filesystem {
        Filesystem::Ext4 => "e2fsprogs",
        Filesystem::Xfs => "xfsprogs",
        Filesystem::Btrfs => "btrfs-progs",
    };
    let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/sbin:/sbin:/usr/bin".into());
    // Many systems leave sbin off the PATH that a user brings to `su`.
    let beside = std::env::split_paths(&path)
        .filter(|directory| directory == "/usr/bin" || directory == "/bin")
        .map(|directory| directory.with_file_name("sbin"));
    std::env::split_paths(&path)
        .chain(beside)
        .filter(|directory| directory.is_absolute())
        .map(|directory| directory.join(&program))
        .find(|candidate| candidate.is_file())
        .ok_or(LabError::MissingProgram { program, package })
}

pub fn make(spec: &LabSpec, device: &Path) -> Result<(), LabError> {
    let block = spec.block_bytes;
    let arguments = match spec.filesystem {
        // Lazy initialisation would write to the device in the middle of a measurement.
        Filesystem::Ext4 => format!("-q -F -b {block} -E lazy_itable_init=0,lazy_journal_init=0"),
        Filesystem::Xfs => format!("-q -f -b size={block}"),
        Filesystem::Btrfs => format!("-q -f -s {block}"),
    };
    let program = find_mkfs(spec.filesystem)?;
    let output = Command::new(&program)
        .args(arguments.split(' '))
        .arg(device)
        .output()
        .map_err(failed_to(format!("run {}", from_os(&program))))?;
    if output.status.success() {
        return Ok(());
    }
    let said = from_bytes(&output.stderr);
    let said = said.lines().find(|line| !line.trim().is_empty()).map(str::to_owned);
    let said = said.unwrap_or_else(|| output.status.to_string());
    Err(LabError::Mkfs { program: from_os(program), said })
}

pub struct Mount(PathBuf);

impl Mount {
    pub fn new(spec: &LabSpec, device: &Path, point: &Path) -> Result<Self, LabError> {
        let detached = mount_detached(spec, device)?;
        enter_private_namespace().map_err(failed_to("make a mount namespace"))?;
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
        rustix::mount::move_mount(detached, "", CWD, point, flags).map_err(failed_to("mount"))?;
        // As /tmp is, for a command that gives up root. A read-only mount refuses, and needs none.
        let _ = fs::set_permissions(point, Permissions::from_mode(0o1777));
        Ok(Self(point.to_owned()))
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        unmount_all(&self.0);
    }
}

/// Takes away all that is mounted on `point` or below it, so that removing it touches nothing else.
pub fn unmount_all(point: &Path) {
    while rustix::mount::unmount(point, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW).is_ok() {}
}

fn mount_detached(spec: &LabSpec, device: &Path) -> Result<OwnedFd, LabError> {
    let filesystem = spec.filesystem.name();
    let context = fsopen(filesystem, FsOpenFlags::FSOPEN_CLOEXEC)
        .and_then(|context| fsconfig_set_string(&context, "source", device).map(|()| context))
        .map_err(failed_to(format!("use {filesystem} on this kernel")))?;
    let mut attributes = MountAttrFlags::empty();
    for option in &spec.mount_options {
        if let Some(attribute) = mount_attribute(option) {
            attributes |= attribute;
            continue;
        }
        let taken = match option.split_once('=') {
            Some((name, value)) => fsconfig_set_string(&context, name, value),
            None => fsconfig_set_flag(&context, option),
        };
        taken.map_err(|_| LabError::MountOption { filesystem, option: option.clone() })?;
    }
    let block = show_bytes(spec.block_bytes);
    let action = format!("mount {filesystem} with {block} blocks and these options (see dmesg)");
    fsconfig_create(&context)
        .and_then(|()| fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes))
        .map_err(failed_to(action))
}

/// The options that belong to a mount and not to its filesystem.
fn mount_attribute(option: &str) -> Option<MountAttrFlags> {
    Some(match option {
        "noatime" => MountAttrFlags::MOUNT_ATTR_NOATIME,
        "relatime" => MountAttrFlags::MOUNT_ATTR_RELATIME,
        "strictatime" => MountAttrFlags::MOUNT_ATTR_STRICTATIME,
        "nodiratime" => MountAttrFlags::MOUNT_ATTR_NODIRATIME,
        "nodev" => MountAttrFlags::MOUNT_ATTR_NODEV,
        "noexec" => MountAttrFlags::MOUNT_ATTR_NOEXEC,
        "nosuid" => MountAttrFlags::MOUNT_ATTR_NOSUID,
        _ => return None,
    })
}

fn enter_private_namespace() -> rustix::io::Result<()> {
    thread_local!(static HAS_ENTERED: Cell<bool> = const { Cell::new(false) });
    if !HAS_ENTERED.get() {
        // SAFETY: only unsharing the table of descriptors could invalidate another thread's.
        unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
        // The machine's mounts and unmounts still reach us, and ours do not reach it.
        let one_way = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
        rustix::mount::mount_change("/", one_way)?;
        HAS_ENTERED.set(true);
    }
    Ok(())
}
