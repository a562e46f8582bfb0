//! Chooses the direction, offset and length of each I/O.

use super::distribution;
use super::random::{Choice, Tausworthe};
use super::sizing::Region;
use super::task::Task;
use super::visits::{BlockMap, Permutation};
use crate::fio::input::job::{Distribution, Generator, READ, WRITE};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use std::sync::Arc;

#[derive(Debug, Clone, Copy)]
pub struct Request {
    pub offset: u64,
    pub len: u64,
    /// The file was used up, and a timed job began it again.
    pub wrapped: bool,
}

/// How far a job has come in one file.
pub struct Cursor {
    pub region: Region,
    /// Where the last I/O in each direction began and ended.
    last: [(u64, u64); 2],
    /// How many places a random I/O can begin at.
    blocks: [u64; 2],
    visits: Visits,
    is_fresh: bool,
    wrapped: bool,
}

enum Visits {
    Unchecked,
    Mapped(BlockMap),
    Permuted(Permutation),
}

impl Cursor {
    pub fn new(task: &Task, region: Region) -> Self {
        let access = &task.job.access;
        let usable_bytes = region.len.min(region.file_bytes);
        let blocks = [READ, WRITE].map(|direction| {
            let (least, align) =
                (access.block_bounds(direction).0, access.alignment_bytes(direction));
            usable_bytes.saturating_sub(least.saturating_sub(align)) / align
        });
        let visits = if access.is_random && access.generator == Generator::Lfsr {
            let count = blocks[if access.reads { READ } else { WRITE }];
            Visits::Permuted(Permutation::new(count, task.seeds.seed(Choice::Block)))
        } else if access.visits_once() {
            Visits::Mapped(BlockMap::new(usable_bytes / access.overall_block_bounds().0))
        } else {
            Visits::Unchecked
        };
        let last = [(region.start, region.start); 2];
        Self { region, last, blocks, visits, is_fresh: true, wrapped: false }
    }

    pub fn rewind(&mut self) {
        if std::mem::replace(&mut self.is_fresh, true) {
            return;
        }
        self.last = [(self.region.start, self.region.start); 2];
        match &mut self.visits {
            Visits::Unchecked => {}
            Visits::Mapped(map) => map.clear(),
            Visits::Permuted(order) => order.restart(),
        }
    }
}

struct Generators {
    direction: Tausworthe,
    block: Tausworthe,
    zone: Tausworthe,
    size: [Tausworthe; 2],
    is_random: [Tausworthe; 2],
    skew: Xoshiro256PlusPlus,
}

impl Generators {
    fn new(task: &Task) -> Self {
        let generator = |choice| task.seeds.generator(choice);
        // A later job that reads to verify must draw the sizes that the writer drew.
        let write_size = task.job.verify.method.map_or(Choice::WriteSize, |_| Choice::ReadSize);
        Self {
            direction: generator(Choice::Direction),
            block: generator(Choice::Block),
            zone: generator(Choice::Zone),
            size: [Choice::ReadSize, write_size].map(generator),
            is_random: [Choice::IsRandom; 2].map(generator),
            skew: Xoshiro256PlusPlus::seed_from_u64(task.seeds.seed(Choice::Block)),
        }
    }
}

pub struct Requests {
    task: Arc<Task>,
    generators: Generators,
    bounds: [(u64, u64); 2],
    alignments: [u64; 2],
    /// The I/Os left until the next random offset is drawn.
    run_left: u64,
    direction: usize,
    /// A mixed job keeps its direction until it has issued this many that way.
    hold_until: u64,
    /// The direction that a mixed job avoids, since its rate is used up.
    held_back: Option<usize>,
}

impl Requests {
    pub fn new(task: Arc<Task>) -> Self {
        let access = &task.job.access;
        Self {
            generators: Generators::new(&task),
            bounds: [READ, WRITE].map(|direction| access.block_bounds(direction)),
            alignments: [READ, WRITE].map(|direction| access.alignment_bytes(direction)),
            run_left: 1,
            direction: if access.reads { READ } else { WRITE },
            hold_until: 0,
            held_back: None,
            task,
        }
    }

    pub fn begin_pass(&mut self) {
        self.hold_until = 0;
        if self.task.seeds.repeat {
            self.generators = Generators::new(&self.task);
        }
    }

    /// Returns whether the job has another direction to take. So, as in fio, rates beat the mix.
    pub fn hold_back(&mut self, direction: Option<usize>) -> bool {
        let access = &self.task.job.access;
        let is_mixed = access.reads && access.writes && (1..100).contains(&access.read_percent);
        self.held_back = direction.filter(|_| is_mixed);
        self.held_back.is_some()
    }

    /// `issued` counts the I/Os so far in each direction.
    #[inline]
    pub fn direction(&mut self, issued: [u64; 2]) -> usize {
        let access = &self.task.job.access;
        if access.reads && access.writes && issued[self.direction] >= self.hold_until {
            let reads = self.generators.direction.below(100) < access.read_percent;
            let (drawn, percent) = if reads {
                (READ, access.read_percent)
            } else {
                (WRITE, 100 - access.read_percent)
            };
            if drawn != self.direction {
                self.hold_until = issued[self.direction] * percent / 100;
            }
            self.direction = drawn;
        }
        if self.held_back == Some(self.direction) {
            self.direction ^= 1;
        }
        self.direction
    }

    /// `None` once the file is used up.
    #[inline]
    pub fn next(&mut self, cursor: &mut Cursor, direction: usize) -> Option<Request> {
        let Region { start, len: region_len, file_bytes, .. } = cursor.region;
        cursor.is_fresh = false;
        let (position, is_drawn) = self.position(cursor, direction)?;
        let room = region_len.checked_sub(position).filter(|room| *room > 0)?;
        let (offset, mut len) = (start + position, self.length(direction, room)?);
        if offset + len > file_bytes {
            return None;
        }
        if let (Visits::Mapped(map), true) = (&mut cursor.visits, is_drawn) {
            let unit = self.bounds[direction].0;
            let count = if len == unit { 1 } else { len.div_ceil(unit) };
            len = len.min(map.take(position / unit, count).max(1) * unit);
        }
        cursor.last[direction] = (offset, offset + len);
        cursor.is_fresh = false;
        Some(Request { offset, len, wrapped: std::mem::take(&mut cursor.wrapped) })
    }

    /// The direction, offset and length for a [`Task::is_plain`] job. `None`, with no choice used
    /// up, where [`Requests::next`] has more to decide.
    #[inline]
    pub fn next_plain(&mut self, cursor: &mut Cursor) -> Option<(usize, u64, u64)> {
        let direction = self.direction & 1;
        let (blocks, len) = (cursor.blocks[direction], self.bounds[direction].0);
        if cursor.region.start + cursor.region.len > cursor.region.file_bytes {
            return None;
        }
        let block = match &mut cursor.visits {
            Visits::Unchecked => self.generators.block.below(blocks),
            Visits::Mapped(map) if map.blocks() == blocks && !map.is_full() => {
                map.take_from(self.generators.block.below(blocks))?
            }
            _ => return None,
        };
        Some((direction, cursor.region.start + block * len, len))
    }

    /// The position within the region, and whether it was drawn in its turn.
    #[inline]
    fn position(&mut self, cursor: &mut Cursor, direction: usize) -> Option<(u64, bool)> {
        let access = &self.task.job.access;
        if !access.is_random {
            return Some((self.sequential(cursor, direction)?, false));
        }
        self.run_left -= 1;
        if self.run_left == 0 {
            self.run_left = access.run_length;
            let percent = access.random_percent[direction];
            if percent == 100 || self.generators.is_random[direction].below(100) < percent {
                return Some((self.random(cursor, direction)?, true));
            }
        } else if access.repeats_offset {
            return Some((cursor.last[direction].0 - cursor.region.start, false));
        }
        let position = self.sequential(cursor, direction);
        Some((position.or_else(|| self.random(cursor, direction))?, false))
    }

    #[inline]
    fn sequential(&self, cursor: &mut Cursor, direction: usize) -> Option<u64> {
        let job = &self.task.job;
        let Region { start, len, file_bytes, .. } = cursor.region;
        let end = &mut cursor.last[direction].1;
        if job.amount.time_based && *end >= start + len {
            (*end, cursor.wrapped) = (start, true);
        }
        if *end >= file_bytes {
            return None;
        }
        let (skip, top) = (job.access.skip_bytes, len.min(file_bytes));
        if skip < 0 && start > 0 && *end == start {
            *end = top;
        }
        let position = end.checked_sub(start)?;
        if position == 0 || skip == 0 {
            return Some(position);
        }
        // A skip past either end of the file comes round to the other end.
        match position.checked_add_signed(skip).filter(|next| *next < file_bytes) {
            None if skip > 0 => Some(start),
            None => top.checked_add_signed(skip),
            next => next,
        }
    }

    #[inline]
    fn random(&mut self, cursor: &mut Cursor, direction: usize) -> Option<u64> {
        let block = match self.block(cursor, direction) {
            None if self.task.job.amount.time_based => {
                cursor.rewind();
                cursor.wrapped = true;
                self.block(cursor, direction)
            }
            block => block,
        };
        block?.checked_mul(self.alignments[direction])
    }

    #[inline]
    fn block(&mut self, cursor: &mut Cursor, direction: usize) -> Option<u64> {
        let blocks = Some(cursor.blocks[direction]).filter(|blocks| *blocks > 0)?;
        let generators = &mut self.generators;
        match (&self.task.job.access.distribution, &mut cursor.visits) {
            (Distribution::Uniform, Visits::Unchecked) => Some(generators.block.below(blocks)),
            (Distribution::Uniform, Visits::Mapped(map)) => {
                map.free_from(generators.block.below(blocks))
            }
            (Distribution::Uniform, Visits::Permuted(order)) => order.next(),
            (&Distribution::Skewed { shape, center }, _) => {
                let key = self.task.seeds.seed(Choice::Zone);
                Some(distribution::skewed(shape, center, blocks, key, &mut generators.skew))
            }
            (Distribution::Zoned(zones), _) => {
                let (zones, align) = (&zones[direction], self.alignments[direction]);
                let (first, count) = distribution::zone(zones, blocks, align, &mut generators.zone);
                Some(first + generators.block.below(count))
            }
        }
    }

    /// A length of at most `room`, unless all lengths are the same.
    #[inline]
    fn length(&mut self, direction: usize, room: u64) -> Option<u64> {
        /// A split can give the one size that fits no share at all.
        const MOST_DRAWS: usize = 1 << 20;
        let (least, most) = self.bounds[direction];
        if least == most {
            return Some(least);
        }
        if least > room {
            return None;
        }
        (0..MOST_DRAWS).map(|_| self.draw_length(direction, room)).find(|len| *len <= room)
    }

    fn draw_length(&mut self, direction: usize, room: u64) -> u64 {
        let access = &self.task.job.access;
        let (least, most) = self.bounds[direction];
        let fraction = self.generators.size[direction].fraction();
        let mut len = least + (most as f64 * fraction) as u64;
        let mut total_percent = 0;
        for &(bytes, percent) in access.block_split[direction].iter().filter(|part| part.1 > 0) {
            (len, total_percent) = (bytes, total_percent + percent);
            if fraction * 100.0 <= total_percent as f64 && bytes <= room {
                break;
            }
        }
        if access.any_block_size { len } else { len - len % least }.min(most)
    }
}
