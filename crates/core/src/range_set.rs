//! A set of numbers, kept as its stretches.

use std::ops::Range;

/// A [`rangemap::RangeSet`] that accepts empty ranges, and says what each change did.
#[derive(Debug, Clone, Default)]
pub struct RangeSet(rangemap::RangeSet<u64>);

impl RangeSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The stretch that holds `number`.
    pub fn around(&self, number: u64) -> Option<Range<u64>> {
        self.0.get(&number).cloned()
    }

    /// The parts of `range` that are in the set, in order.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.0
            .overlapping(range.clone())
            .map(move |stretch| range.start.max(stretch.start)..range.end.min(stretch.end))
            .filter(|part| !part.is_empty())
    }

    /// The parts of `range` that are not in the set, in order.
    pub fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        if range.is_empty() { Vec::new() } else { self.0.gaps(&range).collect() }
    }

    /// Returns how many of the numbers were new.
    pub fn insert(&mut self, range: Range<u64>) -> u64 {
        let old: u64 = self.within(range.clone()).map(|part| part.end - part.start).sum();
        let new = range.end.saturating_sub(range.start) - old;
        if new > 0 {
            self.0.insert(range);
        }
        new
    }

    /// Returns the parts of `range` that were in the set, in order.
    pub fn remove(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        let parts: Vec<_> = self.within(range.clone()).collect();
        if !parts.is_empty() {
            self.0.remove(range);
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::collections::BTreeSet;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_a_plain_set(steps in prop::collection::vec((any::<bool>(), 0..40u64, 0..12u64), 0..30)) {
            let (mut set, mut plain) = (RangeSet::default(), BTreeSet::new());
            for (inserts, start, len) in steps {
                let range = start..start + len;
                if inserts {
                    let new = range.clone().filter(|number| plain.insert(*number)).count();
                    prop_assert_eq!(set.insert(range), new as u64);
                } else {
                    let old: Vec<_> = range.clone().filter(|number| plain.remove(number)).collect();
                    prop_assert_eq!(set.remove(range).into_iter().flatten().collect::<Vec<_>>(), old);
                }
                let stretches: Vec<_> = set.within(0..u64::MAX).collect();
                prop_assert!(stretches.windows(2).all(|pair| pair[0].end < pair[1].start));
                prop_assert!(stretches.into_iter().flatten().eq(plain.iter().copied()));
            }
        }
    }
}
