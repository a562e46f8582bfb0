//! A set of numbers, kept as its stretches.

use std::collections::BTreeMap;
use std::ops::Range;

/// Maps the start of each stretch to its end. No two stretches touch.
#[derive(Debug, Clone, Default)]
pub struct RangeSet(BTreeMap<u64, u64>);

impl RangeSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The stretch that holds `number`.
    pub fn around(&self, number: u64) -> Option<Range<u64>> {
        let (start, end) = self.0.range(..=number).next_back()?;
        (number < *end).then_some(*start..*end)
    }

    /// The parts of `range` that are in the set, in order.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let from = self.around(range.start).map_or(range.start, |stretch| stretch.start);
        self.0
            .range(from..range.end.max(from))
            .map(move |(start, end)| range.start.max(*start)..range.end.min(*end))
            .filter(|part| !part.is_empty())
    }

    /// Returns how many of the numbers were new.
    pub fn insert(&mut self, range: Range<u64>) -> u64 {
        if range.is_empty() {
            return 0;
        }
        let (mut merged, mut old) = (range.clone(), 0);
        while let Some((&start, end)) = self.0.range_mut(..=range.end).next_back()
            && *end >= range.start
        {
            old += (*end).min(range.end) - start.max(range.start);
            merged.end = merged.end.max(*end);
            if start <= range.start {
                merged.start = start;
                break;
            }
            self.0.remove(&start);
        }
        self.0.insert(merged.start, merged.end);
        range.end - range.start - old
    }

    /// Returns the parts of `range` that were in the set, in order.
    pub fn remove(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        let parts: Vec<_> = self.within(range).collect();
        for part in &parts {
            let Some(whole) = self.around(part.start) else { continue };
            self.0.remove(&whole.start);
            let rests = [(whole.start, part.start), (part.end, whole.end)];
            self.0.extend(rests.into_iter().filter(|(start, end)| start < end));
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
