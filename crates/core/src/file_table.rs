//! Gives each path a [`FileId`], in bounded memory.

use crate::event::{Event, EventSink, FileInfo};
use crate::op::FileId;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::path::{Component, Path, PathBuf};

/// A map that forgets what has gone unused longest, holding at most twice `generation_len` entries.
#[derive(Debug)]
pub struct RecentMap<K, V> {
    young: FxHashMap<K, V>,
    old: FxHashMap<K, V>,
    generation_len: usize,
}

impl<K: Hash + Eq, V> RecentMap<K, V> {
    pub fn new(generation_len: usize) -> Self {
        Self { young: FxHashMap::default(), old: FxHashMap::default(), generation_len }
    }

    pub fn get<Q>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: std::borrow::Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        if !self.old.is_empty()
            && let Some((key, value)) = self.old.remove_entry(key)
        {
            self.insert(key, value);
        }
        self.young.get_mut(key)
    }

    pub fn get_or_default(&mut self, key: K) -> &mut V
    where
        K: Copy,
        V: Default,
    {
        if self.get(&key).is_none() {
            self.insert(key, V::default());
        }
        self.young.entry(key).or_default()
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.old.remove(&key);
        if self.young.len() >= self.generation_len {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, value);
    }

    pub fn remove<Q>(&mut self, key: &Q) -> Option<V>
    where
        K: std::borrow::Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.young.remove(key).or_else(|| self.old.remove(key))
    }
}

/// The paths that a tracer has announced. One that was forgotten is announced again under a new id.
#[derive(Debug)]
pub struct FileTable {
    ids: RecentMap<PathBuf, FileId>,
    next_id: u32,
}

impl Default for FileTable {
    fn default() -> Self {
        Self { ids: RecentMap::new(Self::REMEMBERED_PATHS), next_id: 0 }
    }
}

impl FileTable {
    /// A consumer that remembers this many recently used ids can resolve all that a table gives out.
    pub const REMEMBERED_PATHS: usize = 1 << 15;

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
    fn entries_in_use_outlive_the_bound() {
        let mut map = RecentMap::new(4);
        for key in 0..100 {
            map.insert(key, key);
            assert_eq!(map.get(&0), Some(&mut 0));
        }
        assert!(map.young.len() + map.old.len() <= 8);
        assert_eq!(map.get(&1), None);
    }

    #[test]
    fn dots_resolve() {
        let join = |directory, name| join_lexically(Path::new(directory), Path::new(name));
        assert_eq!(join("/a/b", "../c/./d"), Path::new("/a/c/d"));
        assert_eq!(join("/a", "/../x"), Path::new("/x"));
        assert_eq!(join("", "../x"), Path::new("../x"));
    }
}
