//! The whole set of files that a finding blames, so that a proof changes no others.

use crate::profile::{FileProfile, Profile};
use rustc_hash::FxHashSet;

#[derive(Debug, Clone, Default)]
pub struct BlamedFiles {
    paths: FxHashSet<String>,
    /// A profile sums up its cheapest files and forgets their names. If that sum is blamed, so is
    /// every path but those that the profile still knows.
    is_all_but_paths: bool,
}

impl BlamedFiles {
    pub(crate) fn new(profile: &Profile, blamed: &[&FileProfile]) -> Self {
        let is_all_but_paths = blamed.iter().any(|it| !it.is_single() && it.name().is_some());
        let ids: FxHashSet<_> = blamed.iter().map(|file| file.info.id).collect();
        let named = profile.files().filter(|file| ids.contains(&file.info.id) != is_all_but_paths);
        Self { paths: named.filter_map(FileProfile::name).collect(), is_all_but_paths }
    }

    pub(crate) fn contains(&self, path: &str) -> bool {
        self.paths.contains(path) != self.is_all_but_paths
    }
}

/// A finding equals its saved copy, which has none of this.
impl PartialEq for BlamedFiles {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
