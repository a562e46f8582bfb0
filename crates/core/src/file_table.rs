//! Gives each path a [`FileId`], in bounded memory.

use crate::event::{Event, EventSink, FileInfo};
use crate::op::FileId;
use std::path::{Component, Path, PathBuf};

pub use iocause_cache::policy::LruMap;

/// The paths that a tracer has announced. One that was forgotten is announced again under a new id.
#[derive(Debug)]
pub struct FileTable {
    ids: LruMap<PathBuf, FileId>,
    next_id: u32,
}

impl Default for FileTable {
    fn default() -> Self {
        Self { ids: LruMap::new(Self::REMEMBERED_PATHS / 2), next_id: 0 }
    }
}

impl FileTable {
    /// A consumer that remembers this many recently used ids can resolve all that a table gives out.
    /// The table itself keeps half as many, since a consumer does not see every use of a path.
    pub const REMEMBERED_PATHS: usize = 1 << 16;

    /// The id of `path`, and whether it is new and so still needs its [`FileInfo`] sent.
    pub fn id(&mut self, path: &Path) -> (FileId, bool) {
        if let Some(id) = self.ids.get(path) {
            return (*id, false);
        }
        let id = FileId(self.next_id);
        self.next_id = self.next_id.wrapping_add(1);
        self.ids.insert(path.to_owned(), id);
        (id, true)
    }

    /// The id of a path of which only the name is known, announced to `sink` if it is new.
    pub fn announce(&mut self, path: &Path, sink: &mut dyn EventSink) -> FileId {
        let (id, is_new) = self.id(path);
        if is_new {
            sink.record(&Event::File(FileInfo::named(id, path.to_owned())));
        }
        id
    }
}

/// `name` as seen from `directory`, with `.` and `..` resolved by text alone.
pub fn join_lexically(directory: &Path, name: &Path) -> PathBuf {
    let mut joined = if name.is_absolute() { PathBuf::new() } else { directory.to_owned() };
    for part in name.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if joined.file_name().is_some() => drop(joined.pop()),
            Component::ParentDir if joined.has_root() => {}
            other => joined.push(other),
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_resolve() {
        let join = |directory, name| join_lexically(Path::new(directory), Path::new(name));
        assert_eq!(join("/a/b", "../c/./d"), Path::new("/a/c/d"));
        assert_eq!(join("/a", "/../x"), Path::new("/x"));
        assert_eq!(join("", "../x"), Path::new("../x"));
    }
}
