//! Remembers what a job wrote, so that it can be read back.

use std::collections::{BTreeMap, VecDeque};

/// One write, to the job's file at position `file`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Piece {
    pub file: u32,
    pub offset: u64,
    pub len: u32,
}

impl Piece {
    fn end(self, count: u64) -> u64 {
        self.offset + u64::from(self.len) * count
    }
}

/// Adjacent writes of one length are kept as one run, so a sequential job needs no memory.
#[derive(Debug, Default)]
pub struct Written {
    runs: VecDeque<(Piece, u64)>,
}

impl Written {
    /// Sets room aside before the clock starts. Untouched, it costs no memory.
    pub fn with_room_for(writes: u64) -> Self {
        const MOST_RESERVED: u64 = 1 << 22;
        Self { runs: VecDeque::with_capacity(writes.min(MOST_RESERVED) as usize) }
    }

    pub fn push(&mut self, piece: Piece) {
        match self.runs.back_mut() {
            Some((first, count)) if piece == (Piece { offset: first.end(*count), ..*first }) => {
                *count += 1;
            }
            _ => self.runs.push_back((piece, 1)),
        }
    }

    pub fn pop(&mut self) -> Option<Piece> {
        let (first, count) = self.runs.front_mut()?;
        let piece = *first;
        (first.offset, *count) = (piece.end(1), *count - 1);
        if *count == 0 {
            self.runs.pop_front();
        }
        Some(piece)
    }

    /// Sorts by file and offset, and forgets each write that a later one overlapped.
    pub fn keep_latest(&mut self) {
        if self.runs.len() < 2 {
            return;
        }
        let mut latest: BTreeMap<(u32, u64), Piece> = BTreeMap::new();
        while let Some(piece) = self.pop() {
            while let Some((&key, _)) = latest
                .range((piece.file, 0)..(piece.file, piece.end(1)))
                .next_back()
                .filter(|(_, older)| older.end(1) > piece.offset)
            {
                latest.remove(&key);
            }
            latest.insert((piece.file, piece.offset), piece);
        }
        latest.into_values().for_each(|piece| self.push(piece));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapped_writes_are_forgotten() {
        let piece = |(file, offset, len)| Piece { file, offset, len };
        let mut written = Written::default();
        for write in [(1, 4, 4), (0, 0, 4), (0, 4, 4), (0, 8, 4), (0, 12, 4), (0, 6, 3)] {
            written.push(piece(write));
        }
        written.keep_latest();
        let kept: Vec<Piece> = std::iter::from_fn(|| written.pop()).collect();
        assert_eq!(kept, [(0, 0, 4), (0, 6, 3), (0, 12, 4), (1, 4, 4)].map(piece));
    }
}
