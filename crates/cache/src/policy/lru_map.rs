//! A map that knows which of its entries has gone unused longest.
//!
//! The entries lie in an [`IndexMap`], and a doubly linked list of their indexes runs from the least
//! to the most recently used. A cache also needs entries that cannot be evicted, such as dirty
//! blocks, which the usual LRU crates lack: here a pinned entry is one that is not on the list.

use indexmap::{Equivalent, IndexMap};
use rustc_hash::FxBuildHasher;
use std::hash::Hash;

const NONE: u32 = u32::MAX;

/// With a capacity, [`Self::insert`] and [`Self::get_or_default`] evict by themselves. An owner that
/// has work to do at an eviction uses [`Self::find_or_insert`] and [`Self::oldest`] instead.
#[derive(Debug)]
pub struct LruMap<K, V> {
    nodes: IndexMap<K, Node<V>, FxBuildHasher>,
    capacity: usize,
    oldest: u32,
    newest: u32,
}

#[derive(Debug)]
struct Node<V> {
    value: V,
    older: u32,
    newer: u32,
}

/// Names an entry until the next removal, so that several steps cost one lookup.
#[derive(Debug, Clone, Copy)]
pub struct SlotIndex(u32);

/// A map with no bound of its own.
impl<K, V> Default for LruMap<K, V> {
    fn default() -> Self {
        Self { nodes: IndexMap::default(), capacity: usize::MAX, oldest: NONE, newest: NONE }
    }
}

impl<K, V> std::ops::Index<SlotIndex> for LruMap<K, V> {
    type Output = V;

    fn index(&self, place: SlotIndex) -> &V {
        &self.nodes[place.0 as usize].value
    }
}

impl<K, V> std::ops::IndexMut<SlotIndex> for LruMap<K, V> {
    fn index_mut(&mut self, place: SlotIndex) -> &mut V {
        &mut self.nodes[place.0 as usize].value
    }
}

impl<K: Eq + Hash, V> LruMap<K, V> {
    /// A map that keeps the `capacity` most recently used entries. It takes memory only as it fills.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = K>
    where
        K: Copy,
    {
        self.nodes.keys().copied()
    }

    pub fn find(&self, key: K) -> Option<SlotIndex> {
        self.nodes.get_index_of(&key).map(|index| SlotIndex(index as u32))
    }

    /// Looks at an entry without counting that as a use.
    pub fn peek(&self, key: K) -> Option<&V> {
        self.nodes.get(&key).map(|node| &node.value)
    }

    /// Makes the entry the newest.
    pub fn get<Q: Hash + Equivalent<K> + ?Sized>(&mut self, key: &Q) -> Option<&mut V> {
        let place = SlotIndex(self.nodes.get_index_of(key)? as u32);
        self.touch(place);
        Some(&mut self[place])
    }

    /// Makes the entry the newest.
    pub fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.make_room_for(&key);
        let place = self.find_or_insert(key, V::default);
        self.touch(place);
        &mut self[place]
    }

    /// Makes the entry the newest.
    pub fn insert(&mut self, key: K, value: V) {
        if let Some(old) = self.get(&key) {
            *old = value;
        } else {
            self.make_room_for(&key);
            let place = self.find_or_insert(key, || value);
            self.touch(place);
        }
    }

    fn make_room_for(&mut self, key: &K) {
        if self.len() >= self.capacity && !self.nodes.contains_key(key) {
            self.remove_at(self.oldest);
        }
    }

    /// Evicts nothing. A new entry is pinned, and so never the oldest, until it is touched.
    pub fn find_or_insert(&mut self, key: K, make: impl FnOnce() -> V) -> SlotIndex {
        let entry = self.nodes.entry(key);
        let place = SlotIndex(entry.index() as u32);
        entry.or_insert_with(|| Node { value: make(), older: NONE, newer: NONE });
        place
    }

    pub fn oldest(&self) -> Option<K>
    where
        K: Copy,
    {
        self.nodes.get_index(self.oldest as usize).map(|(key, _)| *key)
    }

    /// Makes an entry the newest.
    pub fn touch(&mut self, place: SlotIndex) {
        if self.newest != place.0 {
            self.pin(place);
            self.link(self.newest, place.0);
            self.link(place.0, NONE);
        }
    }

    pub fn pin(&mut self, place: SlotIndex) {
        if let Some((older, newer)) = self.neighbours(place.0) {
            self.link(older, newer);
            let node = &mut self.nodes[place.0 as usize];
            (node.older, node.newer) = (NONE, NONE);
        }
    }

    pub fn remove<Q: Hash + Equivalent<K> + ?Sized>(&mut self, key: &Q) -> Option<V> {
        self.remove_at(self.nodes.get_index_of(key)? as u32)
    }

    fn remove_at(&mut self, place: u32) -> Option<V> {
        self.nodes.get_index(place as usize)?;
        self.pin(SlotIndex(place));
        // The last node moves into the gap, and its neighbours must follow it.
        let neighbours = self.neighbours(self.nodes.len() as u32 - 1);
        let (_, removed) = self.nodes.swap_remove_index(place as usize)?;
        if let Some((older, newer)) = neighbours {
            self.link(older, place);
            self.link(place, newer);
        }
        Some(removed.value)
    }

    /// `None` for a pinned entry.
    fn neighbours(&self, place: u32) -> Option<(u32, u32)> {
        let node = &self.nodes[place as usize];
        (node.older != NONE || self.oldest == place).then_some((node.older, node.newer))
    }

    fn link(&mut self, older: u32, newer: u32) {
        match self.nodes.get_index_mut(older as usize) {
            Some((_, node)) => node.newer = newer,
            None => self.oldest = newer,
        }
        match self.nodes.get_index_mut(newer as usize) {
            Some((_, node)) => node.older = older,
            None => self.newest = older,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_full_map_forgets_only_the_least_recently_used() {
        let mut map = LruMap::new(4);
        for key in 0..100 {
            map.insert(key.to_string(), key);
            assert_eq!(map.get("0"), Some(&mut 0));
        }
        map.insert("99".to_owned(), 99);
        assert_eq!(*map.get_or_default("new".to_owned()), 0);
        let kept = ["0", "97", "98", "99", "new"].map(|key| map.get(key).is_some());
        assert_eq!((kept, map.len()), ([true, false, true, true, true], 4));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_a_list(steps in prop::collection::vec((0..3u8, 0..6u64), 0..60)) {
            let (mut map, mut order) = (LruMap::default(), Vec::new());
            for (step, key) in steps {
                order.retain(|other| *other != key);
                let place = map.find_or_insert(key, || key);
                match step {
                    0 => map.pin(place),
                    1 => prop_assert_eq!(map.remove(&key), Some(key)),
                    _ => {
                        map.touch(place);
                        order.push(key);
                    }
                }
                prop_assert_eq!(map.oldest(), order.first().copied());
            }
        }
    }
}
