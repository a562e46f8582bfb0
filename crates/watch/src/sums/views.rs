//! Places a file in the mounts that its process sees, where the kernel knew only its inode or its name.

use iocause_core::file_table::LruMap;
use iocause_sys::mounts::{self, Mount};
use iocause_sys::procfs::ProcDir;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const REMEMBERED_VIEWS: usize = 256;
/// A table is read again no sooner than this when it lacks a filesystem, and no later than that.
const YOUNGEST_REREAD: Duration = Duration::from_millis(200);
const OLDEST_TABLE: Duration = Duration::from_secs(5);

/// The mounts of one namespace from one root, with only what places a file.
struct View {
    /// The last process that was seen to have it, or `self`.
    process: String,
    mounts: Vec<Place>,
    read_at: Option<Instant>,
}

struct Place {
    filesystem: u64,
    root: PathBuf,
    point: PathBuf,
    /// Of an overlay, as the host names them.
    layers: Vec<PathBuf>,
}

pub struct Views {
    own_id: u32,
    own: View,
    others: LruMap<u32, View>,
}

impl View {
    fn of(process: String) -> Self {
        Self { process, mounts: Vec::new(), read_at: None }
    }

    /// The table of a process that has ended is kept as it was.
    fn refresh(&mut self, proc: &ProcDir, filesystem: Option<u64>) {
        let lacks_it =
            filesystem.is_some_and(|id| self.mounts.iter().all(|it| it.filesystem != id));
        let max_age = if lacks_it { YOUNGEST_REREAD } else { OLDEST_TABLE };
        if self.read_at.is_some_and(|at| at.elapsed() < max_age) {
            return;
        }
        self.read_at = Some(Instant::now());
        let text = proc.read(&format!("{}/mountinfo", self.process)).unwrap_or_default();
        let place = |mount: Mount| Place {
            layers: mount.layers(),
            filesystem: mount.device,
            root: mount.root,
            point: mount.point,
        };
        if !text.is_empty() {
            self.mounts = mounts::parse_table(&text).into_iter().map(place).collect();
        }
    }

    /// `path` is from the root of the filesystem. The mount that shows least beside it is the likeliest.
    fn mounted(&self, filesystem: u64, path: &Path) -> Option<PathBuf> {
        let showing = self
            .mounts
            .iter()
            .filter(|it| it.filesystem == filesystem && path.starts_with(&it.root));
        let mount = showing
            .min_by_key(|it| path.strip_prefix(&it.root).map_or(0, |rest| rest.iter().count()))?;
        Some(joined(&mount.point, path.strip_prefix(&mount.root).ok()?))
    }

    /// The place of a file of the host that lies in a layer of one of these overlays.
    fn overlaid(&self, on_host: &Path) -> Option<(u64, PathBuf)> {
        self.mounts.iter().find_map(|mount| {
            let rest = mount.layers.iter().find_map(|layer| on_host.strip_prefix(layer).ok())?;
            Some((mount.filesystem, self.mounted(mount.filesystem, &Path::new("/").join(rest))?))
        })
    }
}

/// A file that is mounted by itself has nothing after its mount point, not even a slash.
fn joined(point: &Path, rest: &Path) -> PathBuf {
    point.iter().chain(rest).collect()
}

impl Views {
    pub fn new(own_id: u32) -> Self {
        Self { own_id, own: View::of("self".to_owned()), others: LruMap::new(REMEMBERED_VIEWS) }
    }

    /// Files of no known process are placed as we see them.
    pub fn known(&self, view: u32) -> u32 {
        if view == 0 { self.own_id } else { view }
    }

    /// A new view is read at once, since its process may be gone by the time that its data is written.
    pub fn note(&mut self, proc: &ProcDir, id: u32, pid: u32) {
        match self.others.get(&id) {
            _ if id == self.own_id => {}
            Some(view) => view.process = pid.to_string(),
            None => {
                let mut view = View::of(pid.to_string());
                view.refresh(proc, None);
                self.others.insert(id, view);
            }
        }
    }

    /// Where a view shows a file, given its path from the root of its filesystem. Failing that, where we do.
    pub fn place(&mut self, proc: &ProcDir, id: u32, filesystem: u64, path: PathBuf) -> PathBuf {
        self.own.refresh(proc, Some(filesystem));
        let on_host = self.own.mounted(filesystem, &path);
        let view = match self.others.get(&id) {
            Some(view) => {
                view.refresh(proc, Some(filesystem));
                &*view
            }
            None => &self.own,
        };
        let overlaid = on_host.as_ref().and_then(|path| view.overlaid(path)).map(|(_, path)| path);
        overlaid.or_else(|| view.mounted(filesystem, &path)).or(on_host).unwrap_or(path)
    }

    /// The filesystem that a path lies on, judged by its text alone.
    pub fn filesystem_at(&mut self, proc: &ProcDir, id: u32, path: &Path) -> Option<u64> {
        let view = if id == self.own_id { &mut self.own } else { self.others.get(&id)? };
        view.refresh(proc, None);
        let holding = view.mounts.iter().filter(|mount| path.starts_with(&mount.point));
        holding.max_by_key(|mount| mount.point.as_os_str().len()).map(|mount| mount.filesystem)
    }
}
