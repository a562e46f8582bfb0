//! Sums over time, in bounded memory, for a run whose length is not known in advance.

use std::ops::Range;

/// Equal slices of time from zero, each with `COLUMNS` saturating sums.
///
/// When a time lies past the last slice that is allowed, neighbouring slices are joined in pairs and
/// the width doubles. No amount is lost, and a long run always fills at least half of the slices.
/// Time is counted in ticks, whose length the owner chooses.
#[derive(Debug, Clone)]
pub struct TimeSeries<const COLUMNS: usize> {
    slices: Vec<[u64; COLUMNS]>,
    max_slices: usize,
    /// A slice lasts two to this power of ticks.
    shift: u32,
}

impl<const COLUMNS: usize> TimeSeries<COLUMNS> {
    /// `slice_ticks` is the first width, and a power of two.
    pub fn new(slice_ticks: u64, max_slices: usize) -> Self {
        assert!(slice_ticks.is_power_of_two() && max_slices >= 2);
        Self { slices: Vec::new(), max_slices, shift: slice_ticks.ilog2() }
    }

    pub fn slice_ticks(&self) -> u64 {
        1 << self.shift
    }

    /// The slices up to the latest time that was given.
    pub fn slices(&self) -> &[[u64; COLUMNS]] {
        &self.slices
    }

    /// The sums of each `group_len` slices in a row.
    pub fn joined(&self, group_len: usize) -> impl Iterator<Item = [u64; COLUMNS]> {
        self.slices.chunks(group_len).map(|group| {
            std::array::from_fn(|column| {
                group.iter().map(|slice| slice[column]).fold(0, u64::saturating_add)
            })
        })
    }

    pub fn add(&mut self, column: usize, time: u64, amount: u64) {
        self.extend_to(time);
        let sum = &mut self.slices[(time >> self.shift) as usize][column];
        *sum = sum.saturating_add(amount);
    }

    /// Shares `amount` among the slices of `times`, by how much of each it covers.
    pub fn spread(&mut self, column: usize, times: Range<u64>, mut amount: u64) {
        let Range { mut start, end } = times;
        self.extend_to(end);
        loop {
            let edge = (start | (self.slice_ticks() - 1)).saturating_add(1);
            if edge >= end {
                return self.add(column, start.min(end), amount);
            }
            let part = u128::from(amount) * u128::from(edge - start) / u128::from(end - start);
            self.add(column, start, part as u64);
            (start, amount) = (edge, amount - part as u64);
        }
    }

    fn extend_to(&mut self, time: u64) {
        while time >> self.shift >= self.max_slices as u64 {
            self.slices = self.joined(2).collect();
            self.shift += 1;
        }
        let len = (time >> self.shift) as usize + 1;
        if len > self.slices.len() {
            self.slices.resize(len, [0; COLUMNS]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_stretch_is_shared_among_its_slices_and_these_join_in_pairs() {
        let mut series = TimeSeries::<1>::new(8, 4);
        series.spread(0, 4..20, 400);
        assert_eq!(series.slices(), [[100], [200], [100]]);
        series.add(0, 32, 7);
        assert_eq!((series.slices(), series.slice_ticks()), (&[[300], [100], [7]][..], 16));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn nothing_is_lost_and_the_length_is_bounded(
            stretches in prop::collection::vec((any::<(u64, u64)>(), 0..64u32, 0..1u64 << 40), 1..30),
        ) {
            let mut series = TimeSeries::<1>::new(1, 16);
            for ((start, end), shift, amount) in &stretches {
                series.spread(0, start >> shift..end >> shift, *amount);
            }
            let total: u64 = stretches.iter().map(|(.., amount)| amount).sum();
            prop_assert_eq!(series.slices().as_flattened().iter().sum::<u64>(), total);
            prop_assert!(series.slices().len() <= 16);
        }
    }
}
