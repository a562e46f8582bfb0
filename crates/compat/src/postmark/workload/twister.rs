//! The Mersenne Twister, MT19937, with the seeding of 1999 that PostMark uses.

const WORDS: usize = 624;
const REACH: usize = 397;

#[derive(Debug, Clone)]
pub struct MersenneTwister {
    state: [u32; WORDS],
    used: usize,
}

impl MersenneTwister {
    pub fn new(mut seed: u32) -> Self {
        let mut top_half = || {
            let half = seed >> 16;
            seed = seed.wrapping_mul(69_069).wrapping_add(1);
            half
        };
        Self { state: std::array::from_fn(|_| top_half() << 16 | top_half()), used: WORDS }
    }

    /// Throws away `count` outputs.
    pub fn skip(&mut self, count: u64) {
        let position = self.used as u64 + count;
        (0..position / WORDS as u64).for_each(|_| self.twist());
        self.used = (position % WORDS as u64) as usize;
    }

    /// The next output modulo `bound`. A bound of 0 draws nothing.
    pub fn below(&mut self, bound: u32) -> u32 {
        if bound == 0 {
            return 0;
        }
        if self.used == WORDS {
            self.twist();
            self.used = 0;
        }
        let mut word = self.state[self.used];
        self.used += 1;
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        (word ^ (word >> 18)) % bound
    }

    fn twist(&mut self) {
        for at in 0..WORDS {
            let joined = self.state[at] & 0x8000_0000 | self.state[(at + 1) % WORDS] & 0x7fff_ffff;
            self.state[at] =
                self.state[(at + REACH) % WORDS] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        }
    }
}
