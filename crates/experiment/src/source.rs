//! Finds what the argument of `iocause run` names: a built-in, or a file by its contents.

use crate::builtins;
use iocause_compat::fio::input::JobSet;
use iocause_compat::fio::workload::{Context, Placement};
use iocause_compat::host::{Host, ThisHost};
use iocause_compat::script::Origin;
use iocause_compat::{fio, postmark};
use iocause_core::text::from_os;
use iocause_workload::builtin::Builtin;
use iocause_workload::plan::{LoadError, Loaded};
use iocause_workload::replay::source::ReplaySource;
use iocause_workload::{ParamError, Params, Rank, did_you_mean};
use std::io::ErrorKind;
use std::path::Path;

pub struct Source<'a> {
    name: String,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Builtin(&'static Builtin),
    Fio(JobSet),
    Postmark(&'a Path, Vec<u8>),
    Replay(ReplaySource<'a>),
}

impl<'a> Source<'a> {
    /// A built-in's name wins over a file of that name.
    pub fn open(path: &'a Path) -> Result<Self, LoadError> {
        let kind = match builtins::find(&from_os(path)) {
            Some(builtin) => Kind::Builtin(builtin),
            None => Kind::of_file(path)?,
        };
        Ok(Self { name: from_os(path), kind })
    }

    pub fn of_fio_jobs(name: String, jobs: JobSet) -> Self {
        Self { name, kind: Kind::Fio(jobs) }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether `size` is one of the workload's keys. If it is not, a lab may take it.
    pub fn has_size_key(&self) -> bool {
        let Kind::Builtin(builtin) = &self.kind else { return true };
        let built = builtin.build(Params::new([("size", "1")]));
        !matches!(built, Err(ParamError::UnknownKey { .. }))
    }

    /// The workload with these keys set. It only looks at the files that the workload names.
    /// Scratch files will go under `dir`.
    pub fn load(
        &self,
        settings: &[(String, String)],
        dir: &Path,
        rank: Rank,
    ) -> Result<Loaded, LoadError> {
        let params = Params::new(settings.iter().cloned()).for_rank(rank);
        match &self.kind {
            Kind::Builtin(builtin) => Ok(Loaded::new(builtin.build(params)?)),
            Kind::Fio(jobs) => {
                let placement = Placement::Scratch { dir };
                let context = Context { host: &ThisHost, placement };
                fio::workload::load(&self.name, jobs, params, context)
            }
            Kind::Postmark(path, bytes) => postmark::workload::load(path, bytes, params, &ThisHost),
            Kind::Replay(trace) => trace.load(params),
        }
    }
}

impl<'a> Kind<'a> {
    fn of_file(path: &'a Path) -> Result<Self, LoadError> {
        if let Some(trace) = ReplaySource::open(path)? {
            return Ok(Self::Replay(trace));
        }
        let name = from_os(path);
        let error = |problem: String| LoadError::from(Origin::argument(&name).error(problem));
        let bytes = ThisHost.read(path).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => {
                let names: Vec<&str> = builtins::ALL.iter().map(|builtin| builtin.name).collect();
                let (hint, all) = (did_you_mean(&name, names.clone()), names.join(", "));
                error(format!("no such file or built-in workload{hint}; the built-ins are {all}"))
            }
            _ => error(cause.to_string()),
        })?;
        if bytes.is_empty() {
            return Err(error("it is empty".to_owned()));
        }
        if postmark::input::looks_like_config(&bytes) {
            return Ok(Self::Postmark(path, bytes));
        }
        if fio::input::looks_like_job(&bytes)
            || path.extension().is_some_and(|ending| ending == "fio")
        {
            return Ok(Self::Fio(JobSet::of_file(
                &name,
                fio::input::parse(path, &bytes, &ThisHost)?,
            )?));
        }
        Err(error(
            "it is not a fio job file, a PostMark config, a recording, an strace log or an iolog"
                .to_owned(),
        ))
    }
}
