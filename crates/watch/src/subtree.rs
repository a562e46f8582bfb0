//! Finds a cgroup by its path, its systemd unit or its container, and lists the processes under it.

use iocause_core::container::Container;
use iocause_core::text::{from_bytes, from_os, printable, show_name};
use iocause_sys::cgroups::Membership;
use iocause_sys::mounts::{self, Mount};
use iocause_sys::procfs::numbers;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_CGROUPS: usize = 1 << 16;
const NAMED_MATCHES: usize = 4;
const UNIT_KINDS: [&str; 6] = [".service", ".scope", ".slice", ".socket", ".mount", ".swap"];

#[derive(Debug, thiserror::Error)]
pub enum SubtreeError {
    #[error("no cgroup filesystem is mounted here; a container needs the host's /sys/fs/cgroup")]
    NotMounted,
    #[error("no cgroup has the path {}; /proc/PID/cgroup gives that of a process", show_name(.0))]
    NoPath(PathBuf),
    #[error("no running unit is named '{}'; `systemctl list-units` lists them", printable(.0))]
    NoUnit(String),
    #[error(
        "no running container has an id that begins with '{}'; give the id and not the name, as \
         `docker ps`, `podman ps` or `crictl ps` shows it", printable(.0)
    )]
    NoContainer(String),
    #[error("'{}' matches several cgroups: {}; choose one with --cgroup", printable(.0), printable(.1))]
    Several(String, String),
}

/// A cgroup and all that lie below it, in one hierarchy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Subtree {
    /// From the root of the hierarchy.
    pub path: String,
    /// The hierarchy's number in `/proc/PID/cgroup`, which is 0 for version 2.
    pub hierarchy: u32,
    /// The kernel's id of the cgroup, which is the inode number of its directory.
    pub id: u64,
    directory: PathBuf,
}

struct Hierarchy {
    id: u32,
    mount: Mount,
}

impl Subtree {
    /// `path` is a directory of a cgroup filesystem, or a path as `/proc/PID/cgroup` gives it.
    pub fn at(path: &Path) -> Result<Self, SubtreeError> {
        let hierarchies = hierarchies()?;
        let real = fs::canonicalize(path).unwrap_or_default();
        let mounted = hierarchies.iter().find_map(|it| it.subtree(real.clone()));
        let from_root = Path::new("/").join(path);
        let below = |it: &Hierarchy| {
            let directory = it.mount.point.join(from_root.strip_prefix(&it.mount.root).ok()?);
            it.subtree(fs::canonicalize(directory).ok()?)
        };
        let found = mounted.or_else(|| best(hierarchies.iter().filter_map(below).collect()));
        found.filter(|_| path != "").ok_or_else(|| SubtreeError::NoPath(path.to_owned()))
    }

    /// A name without a kind is that of a service, as for `systemctl`.
    pub fn of_unit(name: &str) -> Result<Self, SubtreeError> {
        let name = name.trim();
        let has_kind = UNIT_KINDS.iter().any(|kind| name.to_ascii_lowercase().ends_with(kind));
        let unit = if has_kind { name.to_owned() } else { format!("{name}.service") };
        let is_it =
            |path: &str| path.rsplit('/').next().is_some_and(|it| it.eq_ignore_ascii_case(&unit));
        // Debian's postgresql.service runs nothing itself, and its instances share a slice.
        let instances =
            format!("/system-{}.slice", unit.trim_end_matches(".service").replace('-', r"\x2d"));
        let found = match search(name, is_it)? {
            None => search(name, |path| path.ends_with(&instances))?,
            found => found,
        };
        found.ok_or(SubtreeError::NoUnit(unit))
    }

    /// `id` may be cut short, and may begin with its runtime, as Kubernetes shows it: `containerd://3f4e…`.
    pub fn of_container(id: &str) -> Result<Self, SubtreeError> {
        let id = id.trim().rsplit("://").next().unwrap_or_default();
        let start = id.to_ascii_lowercase();
        let is_it = |path: &str| {
            Container::of(path).is_some_and(|it| {
                match it.short_id() == it.id && it.id.len() != 12 {
                    true => it.id.eq_ignore_ascii_case(id),
                    false => !start.is_empty() && it.id.starts_with(&start),
                }
            })
        };
        search(id, is_it)?.ok_or_else(|| SubtreeError::NoContainer(id.to_owned()))
    }

    /// Whether it is still the cgroup that was found. A service that restarts gets a new one.
    pub fn exists(&self) -> bool {
        fs::metadata(&self.directory).is_ok_and(|it| it.ino() == self.id)
    }

    /// The processes in it and below it now, that our PID namespace shows.
    pub fn pids(&self) -> Vec<u32> {
        let mut pids = Vec::new();
        walk(&self.directory, |directory| {
            let text = fs::read(directory.join("cgroup.procs")).unwrap_or_default();
            pids.extend(
                numbers(&text).filter_map(|pid| u32::try_from(pid).ok()).filter(|pid| *pid != 0),
            );
            true
        });
        pids
    }
}

impl Hierarchy {
    fn subtree(&self, directory: PathBuf) -> Option<Subtree> {
        let below = directory.strip_prefix(&self.mount.point).ok()?;
        let path = from_os(self.mount.root.join(below).components().collect::<PathBuf>());
        let status = fs::metadata(&directory)
            .ok()
            .filter(|it| it.is_dir() && it.dev() == self.mount.device)?;
        Some(Subtree { path, hierarchy: self.id, id: status.ino(), directory })
    }
}

/// Those that are mounted: version 2, systemd's, the one for I/O, and then the rest.
fn hierarchies() -> Result<Vec<Hierarchy>, SubtreeError> {
    let mounts = mounts::all();
    let mut listed = hierarchies_in(&Membership(fs::read("/proc/self/cgroup").unwrap_or_default()));
    listed.sort_by_key(|(_, names)| ["", "name=systemd", "blkio"].map(|first| names != first));
    let mut found = Vec::new();
    for (id, names) in listed {
        let is_it = |mount: &&Mount| match names.split(',').next().unwrap_or_default() {
            "" => mount.filesystem == "cgroup2",
            name => mount.filesystem == "cgroup" && mount.options.split(',').any(|it| it == name),
        };
        found.extend(
            mounts.iter().filter(is_it).map(|mount| Hierarchy { id, mount: mount.clone() }),
        );
    }
    if found.is_empty() { Err(SubtreeError::NotMounted) } else { Ok(found) }
}

/// Of one cgroup's likenesses in several hierarchies, the first that holds a process.
fn best(mut found: Vec<Subtree>) -> Option<Subtree> {
    let at = found.iter().position(|it| !it.pids().is_empty()).unwrap_or(0);
    (!found.is_empty()).then(|| found.swap_remove(at))
}

/// The outermost cgroup whose path `is_it`.
fn search(name: &str, is_it: impl Fn(&str) -> bool) -> Result<Option<Subtree>, SubtreeError> {
    let mut found = Vec::new();
    for hierarchy in hierarchies()? {
        let mut matches = Vec::new();
        walk(&hierarchy.mount.point, |directory| {
            let subtree = hierarchy.subtree(directory.to_owned()).filter(|it| is_it(&it.path));
            subtree.map(|subtree| matches.push(subtree)).is_none()
        });
        // The machine's own unit comes before one of that name in a container or a user's session.
        let is_machines = |it: &Subtree| {
            let mut above = it.path.rsplit('/').skip(1);
            Container::of(&it.path).is_none()
                && above.all(|it| it.is_empty() || it.ends_with(".slice"))
        };
        if matches.iter().any(is_machines) {
            matches.retain(is_machines);
        }
        if matches.len() > 1 {
            let mut paths: Vec<&str> = matches.iter().map(|it| &*it.path).collect();
            paths.sort_unstable();
            paths.truncate(NAMED_MATCHES);
            return Err(SubtreeError::Several(name.to_owned(), paths.join(", ")));
        }
        found.extend(matches);
    }
    Ok(best(found))
}

/// Visits `top`, and goes below each directory for which `visit` says so.
fn walk(top: &Path, mut visit: impl FnMut(&Path) -> bool) {
    let mut pending = vec![top.to_owned()];
    for _ in 0..MAX_CGROUPS {
        let Some(directory) = pending.pop() else { return };
        if visit(&directory) {
            let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
            let below = entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
            pending.extend(below.map(|it| it.path()));
        }
    }
}

/// Each hierarchy's id, and its controllers as a `cgroup` file lists them. Version 2 has the id 0, and none.
pub(crate) fn hierarchies_in(membership: &Membership) -> Vec<(u32, String)> {
    lines_of(membership).into_iter().map(|(id, names, _)| (id, names)).collect()
}

/// The path in the hierarchy that has the controller with this name in version 1.
pub(crate) fn path_for(membership: &Membership, controller: &str) -> Option<String> {
    let lines = lines_of(membership);
    let having = |name| lines.iter().find(|(_, names, _)| names.split(',').any(|it| it == name));
    having(controller).or(having("")).map(|(.., path)| path.clone())
}

fn lines_of(membership: &Membership) -> Vec<(u32, String, String)> {
    let parse = |line: &str| {
        let mut fields = line.splitn(3, ':');
        Some((fields.next()?.parse().ok()?, fields.next()?.to_owned(), fields.next()?.to_owned()))
    };
    from_bytes(&membership.0).lines().filter_map(parse).collect()
}
