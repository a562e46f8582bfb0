//! Finds the whole block devices under the program's files, from mount tables alone.

use super::family::Family;
use iocause_core::event::{FileInfo, FileKind};
use iocause_core::surroundings::DeviceId;
use iocause_core::text::from_os;
use iocause_sys::block_devices;
use iocause_sys::mounts::{self, Mount};
use iocause_sys::procfs::ProcDir;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fs::File;
use std::path::{Path, PathBuf};

/// The kernel stacks filesystems no deeper.
const MAX_OVERLAY_DEPTH: u32 = 2;
/// A file's event does not say whose it is, so the tables of the latest processes are tried.
const TRIED_PROCESSES: usize = 8;

/// A filesystem that the program uses.
pub struct UsedFilesystem {
    /// As the stream's inodes give it.
    pub filesystem: u64,
    pub devices: Vec<DeviceId>,
    /// What to call it, if it holds data that must lie on some device.
    pub name: Option<String>,
}

/// The mounts of one namespace.
#[derive(Default)]
struct Table(FxHashMap<PathBuf, Mount>);

impl Table {
    fn of(proc: &ProcDir, process: &str) -> Self {
        let text = proc.read(&format!("{process}/mountinfo")).unwrap_or_default();
        Self(mounts::parse_table(&text).into_iter().map(|it| (it.point.clone(), it)).collect())
    }

    fn holding(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|point| self.0.get(point))
    }

    /// Files of a btrfs subvolume, or of an overlay on several filesystems, have a number that no
    /// mount has.
    fn find(&self, filesystem: u64, path: &Path) -> Option<&Mount> {
        self.0.values().find(|mount| mount.device == filesystem).or_else(|| {
            self.holding(path).filter(|mount| matches!(&*mount.filesystem, "btrfs" | "overlay"))
        })
    }
}

pub struct Filesystems {
    own: Table,
    /// It can be polled for changes to our table.
    own_file: Option<File>,
    /// The first process's table at the start. It still has what was unmounted before we heard of it.
    first: Table,
    /// Each filesystem, and whether it was met through data.
    seen: FxHashSet<(u64, bool)>,
    seen_nodes: FxHashSet<PathBuf>,
    unresolved: Vec<(u64, PathBuf, FileKind)>,
}

impl Filesystems {
    pub fn new(proc: &ProcDir, root: u32) -> Self {
        Self {
            own_file: proc.open("self/mountinfo").ok(),
            own: Table::of(proc, "self"),
            first: Table::of(proc, &root.to_string()),
            seen: FxHashSet::default(),
            seen_nodes: FxHashSet::default(),
            unresolved: Vec::new(),
        }
    }

    pub fn note(&mut self, file: &FileInfo) {
        if matches!(file.kind, FileKind::Memory | FileKind::Remote) {
            return;
        }
        let (filesystem, kind) = match file.inode {
            Some(inode) => (inode.device, file.kind),
            None => {
                let mounts = [&self.own, &self.first].map(|table| table.holding(&file.path));
                let deepest =
                    mounts.into_iter().flatten().max_by_key(|it| it.point.as_os_str().len());
                let Some(mount) = deepest else { return };
                // Like a directory, a mere name may well have no device behind it.
                (mount.device, FileKind::Directory)
            }
        };
        let is_new = match kind {
            FileKind::BlockDevice => self.seen_nodes.insert(file.path.clone()),
            _ => self.seen.insert((filesystem, is_data(kind))),
        };
        if is_new {
            self.unresolved.push((filesystem, file.path.clone(), kind));
        }
    }

    /// The filesystems that were noted since the last call.
    pub fn resolve(&mut self, proc: &ProcDir, family: &Family) -> Vec<UsedFilesystem> {
        let unresolved = std::mem::take(&mut self.unresolved);
        let earlier = self.has_own_table_changed().then(|| {
            // The number of a filesystem that was unmounted goes to the next one.
            self.seen.clear();
            std::mem::replace(&mut self.own, Table::of(proc, "self"))
        });
        let found = unresolved.into_iter().map(|(filesystem, path, kind)| {
            let devices = if kind == FileKind::BlockDevice {
                device_at(&path)
            } else {
                let pids = family.latest().take(TRIED_PROCESSES);
                self.devices_under(filesystem, &path, proc, pids, earlier.as_ref())
            };
            let is_stored =
                is_data(kind) && !["/proc", "/sys"].iter().any(|it| path.starts_with(it));
            UsedFilesystem { filesystem, devices, name: is_stored.then(|| from_os(&path)) }
        });
        found.collect()
    }

    fn has_own_table_changed(&self) -> bool {
        self.own_file.as_ref().is_some_and(|file| {
            poll(&mut [PollFd::new(file, PollFlags::PRI)], Some(&Timespec::default())) == Ok(1)
        })
    }

    /// The devices under a file that a process outside the watch has open.
    pub fn devices_of(&self, mount: &Mount) -> Vec<DeviceId> {
        self.devices_of_mount(mount, &self.own, 0)
    }

    fn devices_under(
        &self,
        filesystem: u64,
        path: &Path,
        proc: &ProcDir,
        pids: impl Iterator<Item = u32>,
        earlier: Option<&Table>,
    ) -> Vec<DeviceId> {
        if rustix::fs::major(filesystem) != 0 {
            return vec![block_devices::whole(DeviceId(filesystem))];
        }
        let own_namespace = proc.link("self/ns/mnt");
        let mut namespaces = FxHashSet::from_iter([None, own_namespace]);
        let is_new = |pid: &u32| namespaces.insert(proc.link(&format!("{pid}/ns/mnt")));
        let theirs: Vec<_> =
            pids.filter(is_new).map(|pid| Table::of(proc, &pid.to_string())).collect();
        let tables = theirs.iter().chain([&self.own]).chain(earlier).chain([&self.first]);
        let candidates = tables.filter_map(|table| Some((table.find(filesystem, path)?, table)));
        let best = candidates.min_by_key(|(mount, _)| mount.device != filesystem);
        best.map_or(Vec::new(), |(mount, table)| self.devices_of_mount(mount, table, 0))
    }

    fn devices_of_mount(&self, mount: &Mount, table: &Table, depth: u32) -> Vec<DeviceId> {
        let source = || {
            let source = Path::new(&mount.source);
            source.starts_with("/dev").then(|| block_devices::named(source)).flatten()
        };
        let mut devices: Vec<DeviceId> = match &*mount.filesystem {
            _ if rustix::fs::major(mount.device) != 0 => {
                vec![block_devices::whole(DeviceId(mount.device))]
            }
            "btrfs" => source().map_or(Vec::new(), block_devices::btrfs_members),
            "overlay" if depth < MAX_OVERLAY_DEPTH => {
                // A container's layers are named as its host sees them. Relative names, which
                // Docker gives to many layers, are taken to lie beside the mount point.
                let beside = mount.point.parent().unwrap_or(&mount.point);
                let layers = mount.layers();
                let has_absolute = layers.iter().any(|layer| layer.is_absolute());
                let layers = layers.iter().filter(|layer| layer.is_absolute() || !has_absolute);
                let mut under: Vec<&Mount> = (layers.map(|layer| beside.join(layer)))
                    .filter_map(|layer| {
                        let holders = [table, &self.own].map(|table| table.holding(&layer));
                        holders.into_iter().flatten().find(|it| it.device != mount.device)
                    })
                    .collect();
                under.dedup_by_key(|mount| mount.device);
                under.iter().flat_map(|it| self.devices_of_mount(it, table, depth + 1)).collect()
            }
            _ => source().map(block_devices::whole).into_iter().collect(),
        };
        devices.sort_unstable();
        devices.dedup();
        devices
    }
}

fn is_data(kind: FileKind) -> bool {
    !matches!(kind, FileKind::Directory | FileKind::Code)
}

/// The whole device that a node in `/dev` stands for, if it stands for one.
pub fn device_at(node: &Path) -> Vec<DeviceId> {
    block_devices::named(node).map(block_devices::whole).into_iter().collect()
}
