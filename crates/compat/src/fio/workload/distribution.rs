//! Random offsets that favour some blocks over others.

use super::random::Tausworthe;
use super::visits::Permutation;
use crate::fio::input::job::{Extent, Skew, Zone};
use rand::Rng;
use rand_distr::{StandardNormal, Zipf};

/// One of `blocks` blocks. Without a `center`, `key` scatters the popular ones over the file.
pub fn skewed(shape: Skew, center: Option<f64>, blocks: u64, key: u64, rng: &mut impl Rng) -> u64 {
    let count = blocks as f64;
    let rank = match shape {
        Skew::Zipf { theta } => Zipf::new(count, theta).map_or(0.0, |zipf| rng.sample(zipf) - 1.0),
        Skew::Pareto { power } => count * rng.random::<f64>().powf(power.ln() / (1.0 - power).ln()),
        Skew::Normal { deviation_percent } => {
            let share =
                if deviation_percent > 0.0 { deviation_percent / 100.0 } else { 1.0 / 12.0 };
            count * share * rng.sample::<f64, _>(StandardNormal)
        }
    };
    let block = ((rank + count * center.unwrap_or(0.0)).rem_euclid(count) as u64).min(blocks - 1);
    if center.is_some() { block } else { Permutation::new(blocks, key).at(block) }
}

/// Draws a zone, and gives its first block and its length in blocks.
pub fn zone(
    zones: &[Zone],
    blocks: u64,
    block_bytes: u64,
    generator: &mut Tausworthe,
) -> (u64, u64) {
    let mut roll = generator.below(100);
    let mut before = 0;
    for zone in zones {
        let (Extent::Bytes(size) | Extent::Percent(size)) = zone.size;
        if roll < zone.access_percent {
            let share = |percent: u64| (u128::from(blocks) * u128::from(percent) / 100) as u64;
            return match zone.size {
                Extent::Percent(_) => (share(before), share(size)),
                Extent::Bytes(_) => {
                    (before / block_bytes, (before + size) / block_bytes - before / block_bytes)
                }
            };
        }
        roll -= zone.access_percent;
        before += size;
    }
    (0, blocks)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::SeedableRng;
    use rand_xoshiro::Xoshiro256PlusPlus;

    /// The share of the draws that go to the `top` most popular of 1,000 blocks.
    fn top_share(shape: Skew, top: usize) -> f64 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut hits = [0u32; 1000];
        (0..50_000).for_each(|_| hits[skewed(shape, None, 1000, 9, &mut rng) as usize] += 1);
        hits.sort_unstable();
        f64::from(hits.iter().rev().take(top).sum::<u32>()) / 50_000.0
    }

    #[test]
    fn each_shape_has_its_skew() {
        let harmonic: f64 = (1..=1000).map(|rank| f64::from(rank).powf(-1.2)).sum();
        assert!((top_share(Skew::Zipf { theta: 1.2 }, 1) - 1.0 / harmonic).abs() < 0.01);
        assert!((top_share(Skew::Pareto { power: 0.2 }, 200) - 0.8).abs() < 0.02);
        assert!((top_share(Skew::Normal { deviation_percent: 5.0 }, 100) - 0.68).abs() < 0.02);
    }
}
