//! Turns `--on`, `--set` and `--vary` into the cells of an experiment.

use crate::run_result::Factor;
use iocause_core::text::printable;
use iocause_core::units::show_count;
use iocause_model::{ModelSpec, ModelSpecError};
use iocause_runner::lab::spec::{LabSpec, LabSpecError};
use iocause_workload::{Workload, did_you_mean};
use std::path::{Path, PathBuf};

pub const MAX_CELLS: usize = 1024;
/// Every cell's files and workers are held in memory from the start.
const MAX_CELLS_TIMES_PARTS: usize = 4 << 20;

/// Marks a key as the lab's where the workload has one of the same name.
const LAB_PREFIX: &str = "lab.";

pub type Setting = (String, String);

#[derive(Debug, thiserror::Error)]
pub enum GridError {
    #[error("{flag} '{}': write {form}", printable(.text))]
    Malformed { flag: &'static str, text: String, form: &'static str },
    #[error("'{}' is given to --vary and again to --vary or --set; give it once", printable(.0))]
    RepeatedKey(String),
    #[error("--vary and --on make more than {MAX_CELLS} cells; split the grid")]
    TooLarge,
    #[error("{} cells of {} files and workers are more than {} in all; split the grid", show_count(*.0 as u64), show_count(*.1 as u64), show_count(MAX_CELLS_TIMES_PARTS as u64))]
    TooHeavy(usize, usize),
    #[error("--on '{}': a target is native, dir:PATH, lab:SPEC or model:POLICY{}", printable(.0), did_you_mean(.0, ["native", "lab"]))]
    UnknownTarget(String),
    #[error("'{}' is a key of a target that is not in use; add --on {}", printable(.0), .1)]
    NeedsTarget(String, &'static str),
    #[error(transparent)]
    Model(#[from] ModelSpecError),
    #[error(transparent)]
    Lab(#[from] LabSpecError),
}

/// Where a workload runs.
#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    Native,
    /// The filesystem of this directory.
    Dir(PathBuf),
    Lab(LabSpec),
    Model(ModelSpec),
}

#[derive(Debug, Clone)]
pub struct Grid {
    pub factors: Vec<Factor>,
    pub points: Vec<Point>,
}

/// One cell, before it has run.
#[derive(Debug, Clone)]
pub struct Point {
    /// As typed.
    pub target_name: String,
    pub target: Target,
    pub target_settings: Vec<Setting>,
    pub workload_settings: Vec<Setting>,
    /// As in [`crate::run_result::Cell`].
    pub levels: Vec<Option<usize>>,
}

impl Point {
    /// Where its scratch files go, unless a lab holds them. `dir` is `--dir`.
    pub fn directory<'a>(&'a self, dir: &'a Path) -> &'a Path {
        match &self.target {
            Target::Dir(own) => own,
            _ => dir,
        }
    }

    pub fn native() -> Self {
        Self {
            target_name: "native".to_owned(),
            target: Target::Native,
            target_settings: Vec::new(),
            workload_settings: Vec::new(),
            levels: Vec::new(),
        }
    }
}

/// The flags, as typed.
#[derive(Debug, Clone, Copy, Default)]
pub struct GridRequest<'a> {
    pub targets: &'a [String],
    pub set: &'a [String],
    pub vary: &'a [String],
    /// Whether `size` is a key of the workload, and so not of the lab.
    pub workload_has_size: bool,
}

impl Grid {
    /// The last `--vary` changes fastest, and the target slowest.
    pub fn new(request: GridRequest<'_>) -> Result<Self, GridError> {
        let fixed: Vec<Setting> =
            request.set.iter().map(|text| fixed(text)).collect::<Result<_, _>>()?;
        let varied: Vec<Factor> =
            request.vary.iter().map(|text| varied(text)).collect::<Result<_, _>>()?;
        let keys =
            || varied.iter().map(|factor| &factor.key).chain(fixed.iter().map(|(key, _)| key));
        if let Some(factor) =
            varied.iter().find(|factor| keys().filter(|key| **key == factor.key).count() > 1)
        {
            return Err(GridError::RepeatedKey(factor.key.clone()));
        }
        let mut names: Vec<String> =
            request.targets.iter().map(|name| name.trim().to_owned()).collect();
        if names.is_empty() {
            names.push("native".to_owned());
        }
        let router = Router { workload_has_size: request.workload_has_size };
        let kinds: Vec<Kind> =
            names.iter().map(|name| Ok(split_target(name)?.0)).collect::<Result<_, GridError>>()?;
        let is_orphan = |key: &&String| kinds.iter().all(|kind| router.owner(key, *kind).is_none());
        if let Some(key) = keys().find(is_orphan) {
            let target = if router.owner(key, Kind::Lab).is_some() { "lab" } else { "model:linux" };
            return Err(GridError::NeedsTarget(key.clone(), target));
        }

        let mut points = Vec::new();
        for (index, (name, kind)) in names.iter().zip(kinds).enumerate() {
            for levels in combinations(&varied, |key| router.owner(key, kind).is_some())? {
                let chosen = varied.iter().zip(&levels).filter_map(|(factor, level)| {
                    Some((factor.key.clone(), factor.values[(*level)?].clone()))
                });
                let mut point = router.point(name, fixed.iter().cloned().chain(chosen))?;
                point.levels =
                    (names.len() > 1).then_some(Some(index)).into_iter().chain(levels).collect();
                points.push(point);
            }
            if points.len() > MAX_CELLS {
                return Err(GridError::TooLarge);
            }
        }
        let targets =
            (names.len() > 1).then(|| Factor { key: Factor::TARGET_KEY.to_owned(), values: names });
        Ok(Self { factors: targets.into_iter().chain(varied).collect(), points })
    }

    /// Refuses `cells` cells like this one, before the rest are loaded.
    pub fn check_weight(cells: usize, workload: &Workload) -> Result<(), GridError> {
        let workers: usize = workload.phases.iter().map(|phase| phase.workers.len()).sum();
        let parts = workload.files.len() + workers;
        if cells * parts > MAX_CELLS_TIMES_PARTS {
            Err(GridError::TooHeavy(cells, parts))
        } else {
            Ok(())
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Native,
    Dir,
    Lab,
    Model,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Owner {
    Workload,
    Target,
}

/// Decides whether a key belongs to the workload or to the target.
struct Router {
    workload_has_size: bool,
}

impl Router {
    /// `None` for a key of some other kind of target.
    fn owner(&self, key: &str, kind: Kind) -> Option<Owner> {
        let is_shadowed = key == "size" && self.workload_has_size;
        let is_of_lab =
            key.starts_with(LAB_PREFIX) || (LabSpec::KEYS.contains(&key) && !is_shadowed);
        let is_of_model = ModelSpec::KEYS.contains(&key);
        match kind {
            _ if !is_of_lab && !is_of_model => Some(Owner::Workload),
            Kind::Lab if is_of_lab => Some(Owner::Target),
            Kind::Model if is_of_model => Some(Owner::Target),
            _ => None,
        }
    }

    fn point(
        &self,
        name: &str,
        settings: impl Iterator<Item = Setting>,
    ) -> Result<Point, GridError> {
        let (kind, spec) = split_target(name)?;
        let (target_settings, workload_settings): (Vec<Setting>, _) = settings
            .filter(|(key, _)| self.owner(key, kind).is_some())
            .partition(|(key, _)| self.owner(key, kind) == Some(Owner::Target));
        let spec = target_settings.iter().fold(spec.to_owned(), |spec, (key, value)| {
            format!("{spec},{}={value}", key.trim_start_matches(LAB_PREFIX))
        });
        let target = match kind {
            Kind::Native => Target::Native,
            Kind::Dir => Target::Dir(spec.into()),
            Kind::Lab => Target::Lab(spec.parse()?),
            Kind::Model => Target::Model(spec.parse()?),
        };
        let target_name = name.to_owned();
        Ok(Point { target_name, target, target_settings, workload_settings, levels: Vec::new() })
    }
}

fn split_target(name: &str) -> Result<(Kind, &str), GridError> {
    let (kind, spec) = name.split_once(':').unwrap_or((name, ""));
    match kind.trim().to_lowercase().as_str() {
        "native" if spec.is_empty() => Ok((Kind::Native, spec)),
        "dir" if !spec.trim().is_empty() => Ok((Kind::Dir, spec.trim())),
        "lab" => Ok((Kind::Lab, spec)),
        "model" => Ok((Kind::Model, spec)),
        _ => Err(GridError::UnknownTarget(name.to_owned())),
    }
}

fn combinations(
    factors: &[Factor],
    applies: impl Fn(&str) -> bool,
) -> Result<Vec<Vec<Option<usize>>>, GridError> {
    let mut combinations = vec![Vec::new()];
    for factor in factors {
        let levels: Vec<Option<usize>> = if applies(&factor.key) {
            (0..factor.values.len()).map(Some).collect()
        } else {
            vec![None]
        };
        if combinations.len() * levels.len() > MAX_CELLS {
            return Err(GridError::TooLarge);
        }
        combinations = combinations
            .iter()
            .flat_map(|earlier| levels.iter().map(|level| [earlier, &[*level][..]].concat()))
            .collect();
    }
    Ok(combinations)
}

fn split_setting(text: &str) -> Option<Setting> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
    Some((key.trim().to_lowercase(), value.trim().to_owned()))
}

fn fixed(text: &str) -> Result<Setting, GridError> {
    split_setting(text).ok_or_else(|| GridError::Malformed {
        flag: "--set",
        text: text.to_owned(),
        form: "KEY=VALUE",
    })
}

fn varied(text: &str) -> Result<Factor, GridError> {
    let factor = split_setting(text).map(|(key, values)| Factor {
        key,
        values: values.split(',').map(|value| value.trim().to_owned()).collect(),
    });
    factor.filter(|factor| factor.values.iter().all(|value| !value.is_empty())).ok_or_else(|| {
        GridError::Malformed { flag: "--vary", text: text.to_owned(), form: "KEY=A,B,…" }
    })
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn grid(targets: &str, set: &str, vary: &str) -> Result<Grid, GridError> {
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        let (targets, set, vary) = (&words(targets), &words(set), &words(vary));
        Grid::new(GridRequest { targets, set, vary, workload_has_size: true })
    }

    #[test]
    fn a_labs_key_multiplies_only_the_labs_cells() {
        let grid = grid("native lab:fs=xfs", "size=8m lab.size=2g", "Block=4k,32k cache=cold,warm")
            .unwrap();
        let keys: Vec<&str> = grid.factors.iter().map(|factor| factor.key.as_str()).collect();
        assert_eq!(keys, ["on", "block", "cache"]);
        assert_eq!(grid.points.len(), 2 + 4);
        assert_eq!(grid.points[1].levels, [Some(0), None, Some(1)]);

        let last = &grid.points[5];
        assert_eq!(last.target, Target::Lab("fs=xfs,block=32k,size=2g".parse().unwrap()));
        let settings =
            [("size", "8m"), ("cache", "warm")].map(|(key, value)| (key.into(), value.into()));
        assert_eq!(last.workload_settings, settings);
    }

    #[test]
    fn mistakes_are_named() {
        let problem = |targets, set, vary| grid(targets, set, vary).unwrap_err().to_string();
        assert_eq!(problem("", "size", ""), "--set 'size': write KEY=VALUE");
        assert!(problem("", "", "size=1,,2").contains("KEY=A,B"));
        assert!(problem("", "size=1", "size=2,3").contains("give it once"));
        assert!(problem("", "", "fs=ext4,xfs").contains("add --on lab"));
        assert!(problem("natve", "", "").contains("did you mean 'native'"));
        assert!(problem("lab", "", "fs=ext4,zfs").contains("'fs=zfs'"));
        let wide: Vec<String> = (0..64).map(|key| format!("k{key}=1,2")).collect();
        assert!(problem("", "", &wide.join(" ")).contains("1024 cells"));
    }
}
