//! Shares out a measured time in proportion to how often each state was sampled.

#[derive(Debug, Clone)]
pub struct SampleCounts<K>(Vec<(K, u32)>);

impl<K> Default for SampleCounts<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq + Copy> SampleCounts<K> {
    pub fn add(&mut self, key: K) {
        match self.0.iter_mut().find(|(known, _)| *known == key) {
            Some((_, count)) => *count += 1,
            None => self.0.push((key, 1)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Removes `key`, and returns its share of `total`.
    pub fn take_share(&mut self, key: K, total: u64) -> u64 {
        let share = self.clone().share_out(total).find(|(known, _)| *known == key);
        self.0.retain(|(known, _)| *known != key);
        share.map_or(0, |(_, share)| share)
    }

    /// Empties the counts, giving each key its share of `total`.
    pub fn share_out(&mut self, total: u64) -> impl Iterator<Item = (K, u64)> {
        let samples: u128 = self.0.iter().map(|(_, count)| u128::from(*count)).sum();
        let share = move |count| (u128::from(total) * u128::from(count) / samples) as u64;
        self.0.drain(..).map(move |(key, count)| (key, share(count)))
    }
}
