//! A map that knows which of its entries has gone unused longest.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hash, Hasher};

const NONE: u32 = u32::MAX;

/// An entry is pinned, and so never the oldest, from when it is made until it is touched.
#[derive(Debug)]
pub struct LruMap<K, V> {
    places: HashMap<K, u32, BuildHasherDefault<FoldHasher>>,
    nodes: Vec<Node<K, V>>,
    oldest: u32,
    newest: u32,
}

#[derive(Debug)]
struct Node<K, V> {
    key: K,
    value: V,
    older: u32,
    newer: u32,
}

/// Names an entry until the next removal, so that several steps cost one lookup.
#[derive(Debug, Clone, Copy)]
pub struct Place(u32);

impl<K, V> Default for LruMap<K, V> {
    fn default() -> Self {
        Self { places: HashMap::default(), nodes: Vec::new(), oldest: NONE, newest: NONE }
    }
}

impl<K, V> std::ops::Index<Place> for LruMap<K, V> {
    type Output = V;

    fn index(&self, place: Place) -> &V {
        &self.nodes[place.0 as usize].value
    }
}

impl<K, V> std::ops::IndexMut<Place> for LruMap<K, V> {
    fn index_mut(&mut self, place: Place) -> &mut V {
        &mut self.nodes[place.0 as usize].value
    }
}

impl<K: Copy + Eq + Hash, V> LruMap<K, V> {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = K> {
        self.nodes.iter().map(|node| node.key)
    }

    pub fn find(&self, key: K) -> Option<Place> {
        self.places.get(&key).copied().map(Place)
    }

    pub fn get(&self, key: K) -> Option<&V> {
        self.find(key).map(|place| &self[place])
    }

    pub fn find_or_insert(&mut self, key: K, make: impl FnOnce() -> V) -> Place {
        Place(*self.places.entry(key).or_insert_with(|| {
            self.nodes.push(Node { key, value: make(), older: NONE, newer: NONE });
            self.nodes.len() as u32 - 1
        }))
    }

    pub fn oldest(&self) -> Option<K> {
        self.nodes.get(self.oldest as usize).map(|node| node.key)
    }

    /// Makes an entry the newest.
    pub fn touch(&mut self, place: Place) {
        if self.newest != place.0 {
            self.pin(place);
            self.link(self.newest, place.0);
            self.link(place.0, NONE);
        }
    }

    pub fn pin(&mut self, place: Place) {
        if let Some((older, newer)) = self.neighbours(place.0) {
            self.link(older, newer);
            let node = &mut self.nodes[place.0 as usize];
            (node.older, node.newer) = (NONE, NONE);
        }
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        let place = self.places.remove(&key)?;
        self.pin(Place(place));
        // The last node moves into the gap, and its neighbours must follow it.
        let last = self.nodes.len() as u32 - 1;
        let neighbours = self.neighbours(last);
        let removed = self.nodes.swap_remove(place as usize);
        if place != last {
            self.places.insert(self.nodes[place as usize].key, place);
            if let Some((older, newer)) = neighbours {
                self.link(older, place);
                self.link(place, newer);
            }
        }
        Some(removed.value)
    }

    /// `None` for a pinned entry.
    fn neighbours(&self, place: u32) -> Option<(u32, u32)> {
        let node = &self.nodes[place as usize];
        (node.older != NONE || self.oldest == place).then_some((node.older, node.newer))
    }

    fn link(&mut self, older: u32, newer: u32) {
        *self.nodes.get_mut(older as usize).map_or(&mut self.oldest, |node| &mut node.newer) =
            newer;
        *self.nodes.get_mut(newer as usize).map_or(&mut self.newest, |node| &mut node.older) =
            older;
    }
}

/// For keys made of small integers, where the standard hasher would cost more than a cached read.
#[derive(Debug, Default)]
struct FoldHasher(u64);

impl Hasher for FoldHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.write_u64((*byte).into()));
    }

    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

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
                    1 => prop_assert_eq!(map.remove(key), Some(key)),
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
