//! Where in a file the program and the device were, and when, in a grid of fixed size.
//!
//! Unlike a timeline, the grid need not start at zero on either axis: it covers only the times and
//! offsets that were used, grows in both directions, and holds marks instead of sums.

use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use strum::EnumCount;

const FIRST_ROW_SHIFT: u32 = 6;
const FIRST_COLUMN_SHIFT: u32 = 10;

/// What can happen at a place in a file. Its number is its bit in an [`OffsetMap`]'s digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumCount)]
pub enum Touch {
    Read,
    Write,
    DeviceRead,
    /// A device read that a write caused.
    HiddenRead,
    DeviceWrite,
}

/// One file's offsets against time. It covers only the stretch of each that was used.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OffsetMap {
    pub path: String,
    /// Some of the file's calls are missing: their offsets were unknown, or the files too many.
    pub is_partial: bool,
    /// The device's marks come from a model.
    pub is_predicted: bool,
    pub start_seconds: f64,
    pub column_seconds: f64,
    pub start_offset: u64,
    pub row_bytes: u64,
    /// Lowest offsets first. Each column is a digit in base 32, whose bits are [`Touch`]es.
    pub rows: Vec<String>,
}

impl OffsetMap {
    pub const MAX_ROWS: usize = u128::BITS as usize;
    pub const MAX_COLUMNS: usize = 256;

    pub fn has(digit: u8, touch: Touch) -> bool {
        char::from(digit).to_digit(32).is_some_and(|bits| bits >> touch as u32 & 1 == 1)
    }
}

/// A stretch of equal steps, which double in length to stay few.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Axis {
    /// A step is two to this power.
    shift: u32,
    first: u64,
    last: u64,
}

impl Axis {
    fn at(place: u64, shift: u32) -> Self {
        Self { shift, first: place >> shift, last: place >> shift }
    }

    fn reaching(self, from: u64, to: u64, max_steps: usize) -> Self {
        let Self { mut shift, first, last } = self;
        let (mut first, mut last) = (first.min(from >> shift), last.max(to >> shift));
        while last - first >= max_steps as u64 {
            (shift, first, last) = (shift + 1, first / 2, last / 2);
        }
        Self { shift, first, last }
    }

    fn steps(self) -> RangeInclusive<u64> {
        self.first..=self.last
    }
}

/// For each kind of touch, a bit for each row. Rows wrap around, so the window can grow either way.
type Column = [u128; Touch::COUNT];

fn bit(row: u64) -> u32 {
    (row % u64::from(u128::BITS)) as u32
}

#[derive(Debug)]
pub(super) struct OffsetGrid {
    times: Axis,
    offsets: Axis,
    columns: VecDeque<Column>,
}

impl OffsetGrid {
    pub fn new(time_ns: u64, offset: u64) -> Self {
        Self {
            times: Axis::at(time_ns, FIRST_COLUMN_SHIFT),
            offsets: Axis::at(offset, FIRST_ROW_SHIFT),
            columns: VecDeque::from([Column::default()]),
        }
    }

    /// `len` is not 0.
    pub fn mark(&mut self, touch: Touch, time_ns: u64, offset: u64, len: u64) {
        let end = offset.saturating_add(len - 1);
        self.reach_time(time_ns);
        self.reach_offsets(offset, end);
        let (first, last) = (offset >> self.offsets.shift, end >> self.offsets.shift);
        let rows = (u128::MAX >> (u128::BITS - 1 - (last - first) as u32)).rotate_left(bit(first));
        let column = (time_ns >> self.times.shift) - self.times.first;
        self.columns[column as usize][touch as usize] |= rows;
    }

    fn reach_time(&mut self, time_ns: u64) {
        let (old, new) =
            (self.times, self.times.reaching(time_ns, time_ns, OffsetMap::MAX_COLUMNS));
        if new == old {
            return;
        }
        self.times = new;
        let len = (new.last - new.first) as usize + 1;
        if (new.shift, new.first) == (old.shift, old.first) {
            return self.columns.resize(len, Column::default());
        }
        let mut joined = VecDeque::from(vec![Column::default(); len]);
        for (step, column) in old.steps().zip(&self.columns) {
            let into = &mut joined[((step >> (new.shift - old.shift)) - new.first) as usize];
            into.iter_mut().zip(column).for_each(|(sum, rows)| *sum |= rows);
        }
        self.columns = joined;
    }

    fn reach_offsets(&mut self, from: u64, to: u64) {
        let (old, new) = (self.offsets, self.offsets.reaching(from, to, OffsetMap::MAX_ROWS));
        self.offsets = new;
        if new.shift == old.shift {
            return;
        }
        for rows in self.columns.iter_mut().flatten().filter(|rows| **rows != 0) {
            let marked = old.steps().filter(|row| *rows >> bit(*row) & 1 == 1);
            *rows = marked.fold(0, |sum, row| sum | 1 << bit(row >> (new.shift - old.shift)));
        }
    }

    pub fn map(&self, path: String, is_partial: bool, is_predicted: bool) -> OffsetMap {
        let digit = |column: &Column, row: u64| {
            let bits = (0..).zip(column).map(|(touch, rows)| (rows >> bit(row) & 1) << touch);
            char::from_digit(bits.sum::<u128>() as u32, 32).expect("five bits make a digit")
        };
        let row = |row| self.columns.iter().map(|column| digit(column, row)).collect();
        OffsetMap {
            path,
            is_partial,
            is_predicted,
            start_seconds: (self.times.first << self.times.shift) as f64 / 1e9,
            column_seconds: (1u64 << self.times.shift) as f64 / 1e9,
            start_offset: self.offsets.first << self.offsets.shift,
            row_bytes: 1 << self.offsets.shift,
            rows: self.offsets.steps().map(row).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    fn any_size() -> impl Strategy<Value = u64> {
        (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn just_the_cells_that_were_touched_are_marked(
            base in any_size(),
            touches in prop::collection::vec((any_size(), any_size(), 1..1u64 << 30), 1..12),
        ) {
            let touches: Vec<_> =
                touches.into_iter().map(|(ns, at, len)| (ns, base.saturating_add(at), len)).collect();
            let mut grid = OffsetGrid::new(touches[0].0, touches[0].1);
            touches.iter().for_each(|&(ns, at, len)| grid.mark(Touch::HiddenRead, ns, at, len));
            let map = grid.map(String::new(), false, false);

            let row = |offset: u64| (offset - map.start_offset) / map.row_bytes;
            let expected: BTreeSet<(u64, u64)> = touches.iter().flat_map(|&(ns, at, len)| {
                let column = (ns >> grid.times.shift) - grid.times.first;
                (row(at)..=row(at.saturating_add(len - 1))).map(move |row| (row, column))
            }).collect();
            let marked: BTreeSet<(u64, u64)> = (0..).zip(&map.rows).flat_map(|(row, digits)| {
                let columns = (0..).zip(digits.bytes());
                columns.filter(|(_, digit)| OffsetMap::has(*digit, Touch::HiddenRead))
                    .map(move |(column, _)| (row, column))
            }).collect();
            prop_assert_eq!(marked, expected);
            prop_assert!(map.rows.len() <= OffsetMap::MAX_ROWS);
            prop_assert!(map.rows[0].len() <= OffsetMap::MAX_COLUMNS);
        }
    }
}
