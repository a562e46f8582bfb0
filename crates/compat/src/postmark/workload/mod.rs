//! PostMark, call for call: as the `postmark` built-in, and from its config files.

mod sequence;
mod stream;
mod transfer;
mod twister;

pub use sequence::Tally;

use crate::host::Host;
use crate::postmark::input;
use crate::postmark::input::{Command, Config, KEYS, SHELL_REFUSAL};
use crate::script::Origin;
use iocause_core::op::FileId;
use iocause_core::text::{from_os, printable};
use iocause_core::units::show_count;
use iocause_workload::plan::{Found, LoadError, Loaded};
use iocause_workload::{
    CacheState, EngineKind, FileSpec, ParamError, Params, Phase, Place, Settings, Start, Worker,
    Workload,
};
use sequence::Sequence;
use std::path::Path;
use std::sync::Arc;
use stream::PostmarkStream;

const MAX_RUNS: usize = 1000;

/// Adds one run as a phase. Its worker's two laps are the start and the end of the transactions.
pub fn add_run(workload: &mut Workload, name: &str, config: &Config) -> Tally {
    let config = Arc::new(config.clone());
    let tally = Sequence::new(config.clone()).into_tally();
    let total_weight: u64 = config.locations.iter().map(|(_, weight)| u64::from(*weight)).sum();
    let locations: Vec<FileId> = (config.locations.iter())
        .map(|(path, weight)| {
            let share_bytes = tally.peak_space_bytes / total_weight * u64::from(*weight);
            location(workload, path, share_bytes)
        })
        .collect();
    if locations.is_empty() {
        workload.undeclared_bytes = workload.undeclared_bytes.max(tally.peak_space_bytes);
    }
    let block_bytes = config.read_bytes.max(config.write_bytes).min(config.high_bytes);
    let max_io_bytes = u64::from(block_bytes).max(transfer::BUFFER_BYTES);
    let stream = move || PostmarkStream::new(config.clone(), locations.clone());
    let mut worker = Worker::new(name, max_io_bytes, stream);
    worker.engine = EngineKind::Sync;
    worker.expected_bytes = Some(tally.read_bytes + tally.written_bytes);
    workload.phases.push(Phase::new(name, vec![worker]));
    tally
}

/// Runs come one after another, so those with the same location share its space.
fn location(workload: &mut Workload, path: &str, space_bytes: u64) -> FileId {
    let known = workload.files.iter().position(|file| file.place.path() == Path::new(path));
    let id = known.map(|index| FileId(index as u32)).unwrap_or_else(|| {
        workload.add_file(FileSpec {
            place: Place::Named { path: path.into(), is_written: true, keep: true },
            start: Start::Directory,
            cache: CacheState::Untouched,
            grows_to_bytes: 0,
        })
    });
    let file = &mut workload.files[id.0 as usize];
    file.grows_to_bytes = file.grows_to_bytes.max(space_bytes);
    id
}

/// The keys that were given, checked.
fn take_overrides(
    params: &mut Params,
    settings: &Settings,
) -> Result<Vec<(&'static str, String)>, ParamError> {
    let aliases = [("bias read", "bias_read"), ("bias create", "bias_create")];
    let mut overrides = Vec::new();
    let keys = KEYS.into_iter().filter(|key| *key != "seed").map(|key| (key, key));
    for (typed, key) in keys.chain(aliases) {
        let check =
            |value: &str| set_all(&mut Config::default(), key, value).map(|()| value.to_owned());
        overrides.extend(params.optional(typed, check)?.map(|value| (key, value)));
    }
    if let Some(value) = settings.seed.map(|seed| seed.to_string()) {
        let bad =
            |problem| ParamError::BadValue { key: "seed".into(), value: value.clone(), problem };
        Config::default().set("seed", &value).map_err(bad)?;
        overrides.push(("seed", value));
    }
    Ok(overrides)
}

/// As [`Config::set`], but one value gives all the locations, as in `+a 2 +b 1`.
fn set_all(config: &mut Config, key: &str, value: &str) -> Result<(), String> {
    if key != "location" || !value.starts_with('+') {
        return config.set(key, value);
    }
    config.locations.clear();
    value[1..].split(" +").try_for_each(|one| config.set(key, &format!("+{}", one.trim())))
}

fn overridden(mut config: Config, overrides: &[(&str, String)]) -> Result<Config, ParamError> {
    for (key, value) in overrides {
        set_all(&mut config, key, value).map_err(ParamError::Conflict)?;
    }
    Ok(config)
}

/// Says so if the files run out before the transactions do.
pub fn shortfall(config: &Config, tally: &Tally) -> Option<String> {
    let [done, asked] = [tally.transactions, config.transactions].map(|n| show_count(n.into()));
    (tally.transactions < config.transactions).then(|| {
        format!(
            "the files run out after {done} of {asked} transactions; raise number or bias create"
        )
    })
}

/// The `postmark` built-in.
pub(super) fn define(params: &mut Params, workload: &mut Workload) -> Result<(), ParamError> {
    let overrides = take_overrides(params, &workload.settings)?;
    let config = overridden(Config::default(), &overrides)?;
    let defaults = KEYS.into_iter().filter(|key| overrides.iter().all(|(given, _)| given != key));
    for key in defaults.filter(|key| *key != "location") {
        params.record(key, config.get(key));
    }
    let tally = add_run(workload, "postmark", &config);
    shortfall(&config, &tally).map_or(Ok(()), |problem| Err(ParamError::Conflict(problem)))
}

/// A config file for `iocause run`. Each `run` in it is a phase, and one is implied if it has none.
pub fn load(
    path: &Path,
    bytes: &[u8],
    mut params: Params,
    host: &dyn Host,
) -> Result<Loaded, LoadError> {
    let mut workload = Workload::new(from_os(path), Settings::take(&mut params)?);
    let overrides = take_overrides(&mut params, &workload.settings)?;
    workload.params = params.finish(&workload.name)?;
    let (mut config, mut runs) = (Config::default(), Vec::new());
    let (mut refusals, mut notes) = (Vec::new(), Vec::new());
    for (origin, command) in input::statements(path, bytes, host)? {
        let command = command.map_err(|problem| origin.error(problem))?;
        notes.extend(command.difference().map(|note| origin.error(note).to_string()));
        match command {
            Command::Set { key, value } => {
                config.set(key, &value).map_err(|problem| origin.error(problem))?;
            }
            Command::Run(_) if runs.len() >= MAX_RUNS => {
                return Err(origin.error(format!("the most runs is {MAX_RUNS}")).into());
            }
            Command::Run(report) => {
                let unwritten = "only `iocause compat postmark` writes this report";
                notes.extend(report.map(|_| origin.error(unwritten).to_string()));
                runs.push((origin, config.clone()));
            }
            Command::Shell => refusals.push(origin.error(SHELL_REFUSAL).to_string()),
            Command::Quit => break,
            Command::Show(_) | Command::Help | Command::Load(_) => {}
        }
    }
    if runs.is_empty() {
        runs.push((Origin::argument(&workload.name), config));
    }
    let mut patterns = Vec::new();
    for (index, (origin, config)) in runs.into_iter().enumerate() {
        let config = overridden(config, &overrides)?;
        let tally = add_run(&mut workload, &format!("run {}", index + 1), &config);
        notes.extend(shortfall(&config, &tally).map(|note| origin.error(note).to_string()));
        patterns.push(config);
    }
    refusals.extend(missing_locations(&workload, host));
    let mut loaded = Loaded::new(workload);
    for (job, config) in loaded.plan.jobs.iter_mut().zip(patterns) {
        job.options =
            KEYS.into_iter().map(|key| (key.to_owned(), config.get(key).into())).collect();
    }
    (loaded.plan.refusals, loaded.plan.notes) = (refusals, notes);
    Ok(loaded)
}

/// A refusal for each location that is not a directory.
pub fn missing_locations(workload: &Workload, host: &dyn Host) -> Vec<String> {
    let paths = workload.files.iter().map(|file| file.place.path());
    let missing = paths.filter(|path| host.find(path) != Some(Found::Directory));
    missing
        .map(|path| format!("location {} is not a directory", printable(&from_os(path))))
        .collect()
}
