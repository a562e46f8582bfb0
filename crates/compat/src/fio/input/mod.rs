//! fio's job files and options.
//!
//! [`parse`] turns text into sections, and a [`Reader`] turns sections into typed [`Job`]s. What
//! those jobs do is in [`crate::fio::workload`].

pub mod arguments;
mod arithmetic;
mod compound;
pub(crate) mod job;
mod job_set;
mod lacking;
mod options;
mod syntax;
mod value;

pub use job::Job;
pub use job_set::JobSet;
pub use syntax::{Section, Setting, looks_like_job, parse};

use crate::script::ScriptError;
use iocause_workload::{MAX_WORKERS, did_you_mean};
use rustc_hash::FxHashSet;
use std::cell::RefCell;
use value::{Rejection, Value};

/// Every name of every option that iocause runs.
pub fn option_names() -> impl Iterator<Item = &'static str> {
    options::names()
}

/// Every option name that fio is known to have.
pub fn known_names() -> impl Iterator<Item = &'static str> {
    options::names().chain(lacking::names())
}

/// What must be said about jobs that are well formed. Each is said once.
#[derive(Debug, Clone, Default)]
pub struct Remarks {
    /// Why they cannot run.
    pub refusals: Vec<String>,
    pub notes: Vec<String>,
    said: FxHashSet<String>,
}

impl Remarks {
    pub fn refuse(&mut self, reason: impl ToString) {
        self.refusals.extend(Some(reason.to_string()).filter(|new| self.said.insert(new.clone())));
    }

    pub fn note(&mut self, note: impl ToString) {
        self.notes.extend(Some(note.to_string()).filter(|new| self.said.insert(new.clone())));
    }
}

/// Collects jobs from sections.
#[derive(Debug, Clone, Default)]
pub struct Reader {
    pub jobs: Vec<Job>,
    /// The settings of every `[global]`, as fio reports them.
    pub global_settings: Vec<(String, String)>,
    pub remarks: Remarks,
}

/// A job that is being filled in.
#[derive(Clone, Default)]
struct Draft {
    job: Job,
    is_decimal_base: bool,
    /// Whether the settings in hand are keys of `iocause run`.
    is_overriding: bool,
}

impl Reader {
    /// Adds one file's jobs. A `[global]` reaches the later jobs of that file, and `overrides`
    /// beat whatever the file says.
    pub fn add(&mut self, sections: &[Section], overrides: &[Setting]) -> Result<(), ScriptError> {
        let mut global = Draft::default();
        for section in sections {
            if section.is_global() {
                self.apply_all(&mut global, &section.settings)?;
                // fio takes a name here, and still calls each job after its section.
                global.job.report.name = None;
                global.job.settings.retain(|set| set.name != "name");
                self.global_settings.extend(as_reported(&section.settings));
                continue;
            }
            if self.jobs.len() >= MAX_WORKERS {
                return Err(section.origin.error(format!("the most jobs is {MAX_WORKERS}")));
            }
            let mut draft = global.clone();
            self.apply_all(&mut draft, &section.settings)?;
            // In a file, a range or a split beats `bs` wherever it stands.
            if overrides.iter().any(|setting| matches!(&*setting.key, "bs" | "blocksize")) {
                let access = &mut draft.job.access;
                (access.block_range, access.block_split) = Default::default();
                draft.job.settings.retain(|set| !matches!(set.name, "bsrange" | "bssplit"));
            }
            draft.is_overriding = true;
            self.apply_all(&mut draft, overrides)?;
            self.jobs.push(Job {
                section: section.name.clone(),
                origin: section.origin.clone(),
                own_settings: as_reported(&section.settings).collect(),
                ..draft.job
            });
        }
        Ok(())
    }

    fn apply_all(&mut self, draft: &mut Draft, settings: &[Setting]) -> Result<(), ScriptError> {
        if let Some(base) = settings.iter().rfind(|setting| setting.key == "kb_base") {
            draft.is_decimal_base = base.value.as_deref() == Some("1000");
        }
        settings.iter().try_for_each(|setting| self.apply(draft, setting))
    }

    fn apply(&mut self, draft: &mut Draft, setting: &Setting) -> Result<(), ScriptError> {
        let Setting { key, origin, quirks, .. } = setting;
        let Some((name, setter)) = options::find(key) else {
            if lacking::is_default(key, setting.value.as_deref().unwrap_or_default()) {
                return Ok(());
            }

            let reason = lacking::reason(key).ok_or_else(|| {
                origin.error(format!("unknown option '{key}'{}", did_you_mean(key, known_names())))
            })?;
            self.remarks.refuse(origin.error(reason));
            return Ok(());
        };
        let text = setting.value.as_deref().unwrap_or_default();
        let differences = RefCell::default();
        let is_decimal_base = draft.is_decimal_base;
        let outcome = setter(
            &mut draft.job,
            Value { text, quirks, is_decimal_base, differences: &differences },
        );
        if let Some(variable) = quirks.unset_variables.first() {
            let problem = format!("{key}: the environment variable {variable} is not set");
            if text.is_empty() || outcome.is_err() {
                return Err(origin.error(problem));
            }
            self.remarks.note(origin.error(format!("{problem}, so it is empty")));
        }
        match outcome {
            Ok(()) => {}
            Err(Rejection::Invalid(problem)) => {
                return Err(origin.error(format!("{key}: {problem}")));
            }
            Err(Rejection::Lacking) => {
                let reason = format!("iocause does not support fio's '{key}={}'", or_one(text));
                self.remarks.refuse(origin.error(reason));
            }
        }
        for difference in differences.into_inner() {
            self.remarks.note(origin.error(format!("{key}: {difference}")));
        }
        let replaces_names = draft.job.setting(name).is_some_and(|earlier| earlier.value != text);
        if name == "filename" && replaces_names && !draft.is_overriding {
            let note =
                "this replaces the earlier filename; fio differs, and uses the files of both";
            self.remarks.note(origin.error(note));
        }
        draft.job.settings.retain(|earlier| earlier.name != name);
        let (value, origin) = (or_one(text).to_owned(), origin.clone());
        draft.job.settings.push(job::InForce { name, value, origin });
        Ok(())
    }
}

fn or_one(text: &str) -> &str {
    if text.is_empty() { "1" } else { text }
}

/// As fio's JSON lists them: under the option's own name, and only if they have a value.
fn as_reported(settings: &[Setting]) -> impl Iterator<Item = (String, String)> {
    settings.iter().filter_map(|setting| {
        let name = match options::find(&setting.key).map_or(&*setting.key, |(name, _)| name) {
            // For these two, fio's manual leads with the alias.
            "blockalign" => "ba",
            "iodepth_batch_submit" => "iodepth_batch",
            name => name,
        };
        Some((name.to_owned(), setting.value.clone()?))
    })
}

#[cfg(test)]
mod tests;
