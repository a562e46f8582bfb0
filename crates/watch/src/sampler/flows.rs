//! Shares a task's read or write counters out among its files.
//!
//! The counters include pipes and sockets. A cursor that moved on by as much as they did is proof;
//! anything less is a guess, and a guess never makes a file's calls look small.

use super::cursors::{Cursor, DescriptorTable};
use crate::inspect::descriptors::OpenFile;
use iocause_core::event::{Direction, Via};
use iocause_sys::procfs::Transfers;

/// The smallest mean size that is given to calls on a guess.
const GUESSED_CALL_BYTES: u64 = 4096;

/// The reads or the writes of one task on one file, in one window.
#[derive(Debug, Clone, Copy)]
pub struct Flow {
    pub open: OpenFile,
    pub via: Via,
    pub offset: Option<u64>,
    pub moved: Transfers,
    /// The file was open all through the window, and no other descriptor can have had these calls.
    pub is_certain: bool,
}

/// A call that the task was seen in.
#[derive(Debug, Clone, Copy)]
pub struct SampledCall {
    pub open: OpenFile,
    pub via: Via,
    pub offset: u64,
    pub len: u64,
}

pub struct Observations<'a> {
    pub direction: Direction,
    pub total: Transfers,
    /// The task ran on while its cursors were read, so they can differ from `total` by this much.
    pub slack_bytes: u64,
    pub sampled_calls: &'a [SampledCall],
    /// The files that the task was seen flushing.
    pub flushed: &'a [OpenFile],
    /// The last window's flows.
    pub previous: &'a [Flow],
}

/// The movement that a flow explains is taken out of `table`, so that no other thread gets it too.
pub fn share_out(observations: &Observations<'_>, table: &mut DescriptorTable) -> Vec<Flow> {
    if observations.total.calls == 0 {
        return Vec::new();
    }
    let mut flows = follow_cursors(observations, table);
    let mut left_bytes =
        observations.total.bytes - flows.iter().map(|flow| flow.moved.bytes).sum::<u64>();
    if left_bytes > observations.slack_bytes || flows.is_empty() {
        let guesses = guess(observations, table, &flows);
        let bytes = left_bytes / guesses.len().max(1) as u64;
        left_bytes -= bytes * guesses.len() as u64;
        flows.extend(
            guesses.into_iter().map(|flow| Flow { moved: Transfers { calls: 0, bytes }, ..flow }),
        );
    }
    // Each byte that went elsewhere may have been a call of its own.
    let doubtful_calls = left_bytes.saturating_sub(observations.slack_bytes);
    for flow in &mut flows {
        let share = flow.moved.bytes as f64 / observations.total.bytes.max(1) as f64;
        let likely = (observations.total.calls as f64 * share).round() as u64;
        let least = likely.min(flow.moved.bytes.div_ceil(GUESSED_CALL_BYTES)).max(1);
        let proven = if flow.is_certain { likely.saturating_sub(doubtful_calls) } else { 0 };
        flow.moved.calls = proven.max(least);
    }
    flows
}

fn follow_cursors(observations: &Observations<'_>, table: &mut DescriptorTable) -> Vec<Flow> {
    let mut left_bytes = observations.total.bytes;
    let matches_direction = |cursor: &&mut Cursor| match observations.direction {
        Direction::Read => cursor.allows(Direction::Read) && !cursor.was_modified,
        // A time of change is as coarse as a clock tick.
        Direction::Write => cursor.was_modified || !cursor.allows(Direction::Read),
    };
    let follow = |cursor: &mut Cursor| {
        let from = cursor.previous_position.unwrap_or(0);
        let advance = cursor.open.position.checked_sub(from)?;
        // A longer move was a seek, or another task's doing.
        let bytes =
            (advance <= left_bytes + observations.slack_bytes).then(|| advance.min(left_bytes))?;
        left_bytes -= bytes;
        cursor.previous_position = cursor.previous_position.map(|_| cursor.open.position);
        let (open, moved) = (cursor.open, Transfers { calls: 0, bytes });
        (bytes > 0).then_some(Flow {
            open,
            via: Via::Cursor,
            offset: Some(from),
            moved,
            is_certain: true,
        })
    };
    table.cursors.iter_mut().filter(matches_direction).filter_map(follow).collect()
}

/// The files that the calls which moved no cursor were likeliest on.
fn guess(observations: &Observations<'_>, table: &DescriptorTable, followed: &[Flow]) -> Vec<Flow> {
    let is_among = |flows: &[Flow], open: &OpenFile| {
        flows.iter().any(|flow| flow.open.file.id == open.file.id)
    };
    let lasting = || {
        table
            .cursors
            .iter()
            .filter(|it| it.previous_position.is_some() && it.allows(observations.direction))
    };
    let is_lasting = |open: &OpenFile| lasting().any(|cursor| cursor.open.file.id == open.file.id);
    let is_alone = !table.has_streams(observations.direction);
    let flow = |open, is_certain| Flow {
        open,
        via: Via::Positional,
        offset: None,
        moved: Transfers::default(),
        is_certain,
    };
    let mean_bytes = observations.total.bytes / observations.total.calls;

    let seen = observations.sampled_calls.iter().filter(|sampled| is_lasting(&sampled.open));
    let seen =
        seen.filter(|sampled| sampled.via != Via::Cursor || !is_among(followed, &sampled.open));
    let seen = seen.map(|sampled| Flow {
        via: sampled.via,
        offset: Some(sampled.offset),
        ..flow(sampled.open, is_alone || sampled.len / 2 <= mean_bytes)
    });
    let flushed = observations.flushed.iter().filter(|open| !is_among(followed, open));
    let flushed = flushed.map(|open| flow(*open, is_alone && is_lasting(open)));
    let changed = lasting().filter(|cursor| match observations.direction {
        Direction::Read => cursor.previous_position != Some(cursor.open.position),
        Direction::Write => cursor.was_modified && !is_among(followed, &cursor.open),
    });
    let changed = changed.map(|cursor| flow(cursor.open, is_alone));
    // A file that was closed during the window is taken to have been used as before until then.
    let closed =
        observations.previous.iter().filter(|flow| flow.is_certain && flow.moved.calls > 1);
    let closed = closed.filter(|flow| !is_lasting(&flow.open)).map(|flow| Flow {
        offset: flow.offset.map(|offset| offset + flow.moved.bytes),
        is_certain: flow.moved.bytes / flow.moved.calls / 2 <= mean_bytes,
        ..*flow
    });
    let is_only_source =
        observations.direction == Direction::Read && is_alone && lasting().count() == 1;
    let only = lasting().filter(|cursor| is_only_source && cursor.open.position == 0);
    let only = only.map(|cursor| flow(cursor.open, true));

    let best_first: [Vec<Flow>; 5] =
        [seen.collect(), flushed.collect(), changed.collect(), closed.collect(), only.collect()];
    best_first.into_iter().find(|flows| !flows.is_empty()).unwrap_or_default()
}

/// The flows that the next window may take to continue: those that were there a window earlier too.
pub fn lasting(flows: &[Flow], table: &DescriptorTable) -> Vec<Flow> {
    let was_open_throughout = |flow: &&Flow| {
        let is_same = |cursor: &&Cursor| cursor.open.file.id == flow.open.file.id;
        table.cursors.iter().find(is_same).is_some_and(|cursor| cursor.previous_position.is_some())
    };
    flows.iter().filter(was_open_throughout).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inspect::files::KnownFile;
    use iocause_core::FileId;
    use iocause_core::event::{FileKind, Inode};
    use iocause_core::op::OpenFlags;

    fn written(previous_position: Option<u64>, position: u64) -> Cursor {
        let file = KnownFile {
            id: FileId(0),
            kind: FileKind::Data,
            inode: Inode { device: 1, number: 1 },
            block_bytes: 4096,
            stored_bytes: 0,
            mount_flags: OpenFlags::empty(),
        };
        let open =
            OpenFile { descriptor: 3, file, flags: OpenFlags::WRITE, position, has_lease: false };
        Cursor { open, previous_position, was_modified: true }
    }

    fn shared(cursor: Cursor, stream_access: OpenFlags, calls: u64, bytes: u64) -> Vec<(u64, u64)> {
        let (direction, total) = (Direction::Write, Transfers { calls, bytes });
        let observations = Observations {
            direction,
            total,
            slack_bytes: 8,
            sampled_calls: &[],
            flushed: &[],
            previous: &[],
        };
        let flows =
            share_out(&observations, &mut DescriptorTable { cursors: vec![cursor], stream_access });
        flows.iter().map(|flow| (flow.moved.calls, flow.moved.bytes)).collect()
    }

    #[test]
    fn a_cursor_that_keeps_pace_gets_every_call() {
        assert_eq!(shared(written(Some(100), 5103), OpenFlags::WRITE, 5000, 5000), [(5000, 5000)]);
    }

    #[test]
    fn tiny_writes_to_a_pipe_are_not_given_to_a_file() {
        let (file_bytes, pipe_calls) = (1 << 20, 10_000);
        let cursor = written(Some(0), file_bytes);
        let flows = shared(cursor, OpenFlags::WRITE, pipe_calls + 1, file_bytes + pipe_calls);
        assert_eq!(flows, [(file_bytes / GUESSED_CALL_BYTES, file_bytes)]);
    }

    #[test]
    fn one_of_many_small_files_gets_only_its_own_bytes() {
        assert_eq!(shared(written(None, 100), OpenFlags::empty(), 500, 50_000), [(1, 100)]);
    }
}
