//! Random numbers, seeded as fio 3.33 seeds them, so that a job makes the same choices in both.
//!
//! fio gives each kind of [`Choice`] a generator of its own, so that drawing a block size never
//! shifts the offsets that follow. To match it, three things must be the same, bit for bit:
//!
//! 1. The seed. It is made from the job's base seed, the clone's number and the choice's position
//!    in fio's array of seeds. With `randrepeat`, the offsets have a fixed seed in place of that.
//! 2. The state. Each word is a step of a linear congruential generator mixed with the seed, and is
//!    raised if it is so small that only dropped bits would be set. Six outputs are then thrown away.
//! 3. The range. An output becomes a fraction of 1, which is multiplied by the count and rounded
//!    down. A remainder would be as uniform, but would pick other blocks.
//!
//! Each word is a linear feedback shift register that is advanced many bits at once, and the output
//! is all the words combined by exclusive or.

use crate::fio::input::job::{Access, Generator};

/// L'Ecuyer's combined Tausworthe generators, taus88 and lfsr258.
#[derive(Debug, Clone)]
pub enum Tausworthe {
    Narrow([u32; 3]),
    Wide([u64; 5]),
}

/// For each word of state: its two feedback shifts, the low bits that it drops, and its step.
const NARROW_TAPS: [[u32; 4]; 3] = [[13, 19, 1, 12], [2, 25, 3, 4], [3, 11, 4, 17]];
const WIDE_TAPS: [[u32; 4]; 5] =
    [[1, 53, 1, 10], [24, 50, 9, 5], [3, 23, 12, 29], [5, 24, 17, 23], [3, 33, 23, 8]];

macro_rules! advance {
    ($state:expr, $taps:expr) => {
        $state.iter_mut().zip($taps).fold(0, |output, (word, [up, down, dropped, step])| {
            *word = (*word >> dropped << dropped << step) ^ (((*word << up) ^ *word) >> down);
            output ^ *word
        })
    };
}

impl Tausworthe {
    fn new(seed: u64, is_wide: bool) -> Self {
        let (factor, mask) =
            if is_wide { (6_906_969_069, u64::MAX) } else { (69_069, 0xffff_ffff) };
        let mut word = 53u64;
        let words = [1, 7, 15, 33, 49].map(|least| {
            word = (word.wrapping_mul(factor) ^ seed) & mask;
            word += if word < least { least } else { 0 };
            word
        });
        let narrow = [words[0] as u32, words[1] as u32, words[2] as u32];
        let mut generator =
            if is_wide { Tausworthe::Wide(words) } else { Tausworthe::Narrow(narrow) };
        for _ in 0..6 {
            generator.fraction();
        }
        generator
    }

    /// From 0 up to 1.
    #[inline(always)]
    pub fn fraction(&mut self) -> f64 {
        match self {
            Tausworthe::Narrow(state) => f64::from(advance!(state, NARROW_TAPS)) / 2f64.powi(32),
            Tausworthe::Wide(state) => advance!(state, WIDE_TAPS) as f64 / 2f64.powi(64),
        }
    }

    /// From 0 to `count - 1`.
    #[inline(always)]
    pub fn below(&mut self, count: u64) -> u64 {
        /// Up to here fio's floating-point product is exact, so the quicker integer one equals it.
        const EXACT_COUNT: u64 = 1 << 21;
        match self {
            Tausworthe::Narrow(state) if count <= EXACT_COUNT => {
                (u64::from(advance!(state, NARROW_TAPS)) * count) >> 32
            }
            _ => ((count as f64 * self.fraction()) as u64).min(count.saturating_sub(1)),
        }
    }
}

/// What a generator decides. The number is the position of its seed.
#[derive(Debug, Clone, Copy)]
pub enum Choice {
    ReadSize = 0,
    WriteSize = 1,
    Direction = 4,
    File = 5,
    Block = 6,
    FileSize = 7,
    Contents = 9,
    IsRandom = 10,
    StartDelay = 13,
    Zone = 16,
}

/// The seeds of one clone of one job.
#[derive(Debug, Clone, Copy)]
pub struct Seeds {
    base: u64,
    /// Clones count from 1, across all jobs.
    number: u64,
    is_wide: bool,
    all_repeat: bool,
    /// Whether each pass starts its choices afresh.
    pub repeat: bool,
}

impl Seeds {
    const DEFAULT: u64 = 0x89;
    const REPEATABLE: u64 = 0xb189_9bed;
    const STRIDE: u64 = 0x9e37_0001;

    pub fn new(access: &Access, number: usize, entropy: u64) -> Self {
        Self {
            base: access.seed.unwrap_or(if access.repeats { Self::DEFAULT } else { entropy }),
            number: number as u64,
            is_wide: access.generator == Generator::Tausworthe64,
            all_repeat: access.all_repeat,
            repeat: access.repeats && access.seed.is_none(),
        }
    }

    /// 32 bits cannot reach every block of a file that has more than 2³².
    pub fn widen_for(&mut self, blocks: u64) {
        self.is_wide |= blocks > u64::from(u32::MAX);
    }

    pub fn seed(&self, choice: Choice) -> u64 {
        let position = choice as u64;
        match choice {
            Choice::Block if self.repeat => Self::REPEATABLE * self.number,
            _ if self.all_repeat => Self::REPEATABLE * self.number + position,
            _ => {
                let spread = self.base.wrapping_mul(Self::STRIDE.wrapping_pow(4 + choice as u32));
                spread.wrapping_mul(self.number).wrapping_add(position)
            }
        }
    }

    pub fn generator(&self, choice: Choice) -> Tausworthe {
        use Choice::{Block, File, FileSize, ReadSize, StartDelay, WriteSize};
        let may_widen =
            matches!(choice, ReadSize | WriteSize | File | Block | FileSize | StartDelay);
        Tausworthe::new(self.seed(choice), self.is_wide && may_widen)
    }
}
