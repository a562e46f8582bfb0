//! The keys that every workload takes.

use super::{CacheState, ParamError, Params, Rank};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Settings {
    /// `None` leaves each file in the state that its workload gives it.
    pub cache: Option<CacheState>,
    /// Start write-back behind a sequential writer, in windows of this size; 0 for never.
    pub flush_behind_bytes: u64,
    /// `None` leaves the workload its own default.
    pub seed: Option<u64>,
    pub layer: Layer,
    pub rank: Rank,
}

/// What stands between a workload and the kernel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Layer {
    #[default]
    None,
    /// The library, over a buffered file.
    Cached,
    /// The library, over `O_DIRECT`.
    CachedDirect,
}

impl Settings {
    /// Takes `cache`, `flush_behind`, `seed` and `layer`.
    pub fn take(params: &mut Params) -> Result<Self, ParamError> {
        let states = [("cold", CacheState::Cold), ("warm", CacheState::Warm)];
        let layers = [
            ("none", Layer::None),
            ("cached", Layer::Cached),
            ("cached-direct", Layer::CachedDirect),
        ];
        Ok(Self {
            cache: params.optional("cache", |text| super::params::choose(text, &states))?,
            flush_behind_bytes: params.size("flush_behind", "0", 0..=u64::MAX)?,
            seed: params.optional("seed", |text| {
                text.parse().map_err(|_| "give a whole number".to_owned())
            })?,
            layer: params.choice("layer", "none", &layers)?,
            rank: params.rank,
        })
    }
}
