//! The I/O that a planner asks for.

use crate::policy::BlockSize;
use std::ops::Range;

/// One block's worth of the owner's memory. Frames are numbered from 0 in order of first use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame(pub u32);

/// Part of a block, and the frame that it moves to or from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Piece {
    pub index: u64,
    pub frame: Frame,
    pub bytes: Range<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobKind {
    /// Read into frames that nothing else uses. Bytes past `stored_bytes` are zeros.
    Fetch { stored_bytes: u64 },
    /// Write from frames that nothing changes.
    WriteBack(Push),
}

/// How far a buffered backing file should push a write-back toward the device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Push {
    Leave,
    Start,
    /// Wait for the device, so that the next read does not compete for it.
    Finish,
}

/// I/O to do, and then to give back to [`Planner::finish`](super::Planner::finish).
#[derive(Debug)]
#[must_use]
pub struct Job {
    pub kind: JobKind,
    /// In file order, and never empty.
    pub(super) pieces: Vec<Piece>,
    pub(super) block: BlockSize,
    pub(super) is_queued_work: bool,
}

impl Job {
    /// Each contiguous stretch of the file, with its pieces.
    pub fn runs(&self) -> impl Iterator<Item = (Range<u64>, &[Piece])> {
        let adjoin = |left: &Piece, right: &Piece| self.span(left).end == self.span(right).start;
        self.pieces.chunk_by(adjoin).map(|run| (self.hull(run), run))
    }

    /// What a buffered backing file should be told to start reading first. It would otherwise
    /// read each run, or each partial block, only as it came to it: one wait after another.
    pub fn advice(&self) -> impl Iterator<Item = Range<u64>> {
        let is_fetch = matches!(self.kind, JobKind::Fetch { .. });
        let is_scattered = self.runs().nth(1).is_some();
        let runs = self.runs().filter(move |_| is_scattered).map(|(range, _)| range);
        runs.filter(move |run| is_fetch || self.block.cuts(run))
            .flat_map(move |run| {
                let last_byte = run.end - 1;
                let edge = |byte| self.block.round_down(byte)..self.block.round_up(byte + 1);
                let (first, last) = (edge(run.start), edge(last_byte));
                if is_fetch || first == last {
                    return [Some(first.start..last.end), None];
                }
                [(first.start != run.start).then_some(first), (last.end != run.end).then_some(last)]
            })
            .flatten()
    }

    /// Whether the job was a guess, so that its failure is not the failure of whoever ran it.
    pub fn is_queued_work(&self) -> bool {
        self.is_queued_work
    }

    pub fn bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.bytes.len() as u64).sum()
    }

    /// From the first byte moved to the last.
    pub fn extent(&self) -> Range<u64> {
        self.hull(&self.pieces)
    }

    fn hull(&self, pieces: &[Piece]) -> Range<u64> {
        self.span(&pieces[0]).start..self.span(&pieces[pieces.len() - 1]).end
    }

    fn span(&self, piece: &Piece) -> Range<u64> {
        let base = self.block.offset(piece.index);
        base + u64::from(piece.bytes.start)..base + u64::from(piece.bytes.end)
    }
}

/// What must happen before a request can go on. Afterwards, ask again.
#[derive(Debug)]
pub enum Stall {
    Run(Job),
    /// A job that is running must finish.
    Wait,
}

/// The owner's frames, for the few changes that a planner makes to their contents.
pub trait Memory {
    /// A frame is about to be used for the first time.
    fn grow(&mut self);
    fn zero(&mut self, frame: Frame, bytes: Range<u32>);
    fn copy(&mut self, from: Frame, to: Frame, bytes: Range<u32>);
}

/// No contents, for a model.
impl Memory for () {
    fn grow(&mut self) {}
    fn zero(&mut self, _: Frame, _: Range<u32>) {}
    fn copy(&mut self, _: Frame, _: Frame, _: Range<u32>) {}
}
