//! The bytes that a sender sends, which a receiver can check wherever its reads are cut.

use rand::{RngCore, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::sync::LazyLock;

/// A prime, so that losing or repeating any number of whole blocks short of it shows.
const PERIOD_BYTES: usize = 262_139;

/// Two periods, so that any window of up to one is a slice. Senders and receivers of different
/// versions must agree on these bytes.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut period = vec![0; PERIOD_BYTES];
    Xoshiro256PlusPlus::seed_from_u64(1448).fill_bytes(&mut period);
    period.repeat(2)
});

/// A position in an endless, fixed stream of noise.
#[derive(Debug, Clone)]
pub struct Payload {
    noise: &'static [u8],
    position: u64,
}

impl Default for Payload {
    fn default() -> Self {
        Self { noise: &NOISE, position: 0 }
    }
}

impl Payload {
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next `max_len` bytes, or fewer if that is very many.
    pub fn take(&mut self, max_len: u64) -> &'static [u8] {
        let start = (self.position % PERIOD_BYTES as u64) as usize;
        let len = max_len.min(PERIOD_BYTES as u64);
        self.position += len;
        &self.noise[start..start + len as usize]
    }

    /// Checks that `data` comes next. The error is the position of the first wrong byte.
    pub fn verify(&mut self, data: &[u8]) -> Result<(), u64> {
        for part in data.chunks(PERIOD_BYTES) {
            let (start, expected) = (self.position, self.take(part.len() as u64));
            if part != expected {
                let alike = part.iter().zip(expected).take_while(|(got, wanted)| got == wanted);
                return Err(start + alike.count() as u64);
            }
        }
        Ok(())
    }
}
