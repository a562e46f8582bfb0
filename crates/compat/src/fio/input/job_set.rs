//! All the jobs of one fio command: those of its flags, and those of its job files.

use super::arguments::Arguments;
use super::{Reader, Section, Setting, parse};
use crate::host::Host;
use crate::script::{Origin, ScriptError};
use iocause_core::text::from_os;
use std::path::Path;

#[derive(Debug, Clone)]
pub struct JobSet {
    from_flags: Vec<Section>,
    files: Vec<Vec<Section>>,
}

impl JobSet {
    pub fn of_file(name: &str, sections: Vec<Section>) -> Result<Self, ScriptError> {
        if sections.iter().all(Section::is_global) {
            // A mistake in a setting is the more useful thing to be told.
            Reader::default().add(&sections, &[])?;
            return Err(Origin::argument(name).error("it has no job; add a line such as [job]"));
        }
        Ok(Self { from_flags: Vec::new(), files: vec![sections] })
    }

    pub fn of_arguments(arguments: &Arguments, host: &dyn Host) -> Result<Self, ScriptError> {
        let chosen = &arguments.chosen_sections;
        let mut files = Vec::new();
        for path in &arguments.job_files {
            let source = if path == "-" { Path::new("/dev/stdin") } else { path };
            let bytes = host
                .read(source)
                .map_err(|error| Origin::argument(&from_os(path)).error(error.to_string()))?;
            let mut sections = parse(path, &bytes, host)?;
            sections.retain(|it| chosen.is_empty() || it.is_global() || chosen.contains(&it.name));
            sections.insert(0, arguments.sections[0].clone());
            files.push(sections);
        }
        let set = Self { from_flags: arguments.sections.clone(), files };
        if let Some(name) = chosen.iter().find(|name| set.job_names().all(|job| job != **name)) {
            return Err(
                Origin::argument(&format!("--section={name}")).error("no job has that name")
            );
        }
        if set.job_names().next().is_none() {
            set.read(&[])?;
            return Err(Origin::argument("fio")
                .error("no job is defined: give a job file, or --name=NAME (see --help)"));
        }
        Ok(set)
    }

    fn job_names(&self) -> impl Iterator<Item = &str> {
        let sections = self.from_flags.iter().chain(self.files.iter().flatten());
        sections.filter(|section| !section.is_global()).map(|section| section.name.as_str())
    }

    /// `overrides` beat whatever the jobs say.
    pub fn read(&self, overrides: &[Setting]) -> Result<Reader, ScriptError> {
        let mut reader = Reader::default();
        reader.add(&self.from_flags, overrides)?;
        for (index, sections) in self.files.iter().enumerate() {
            let first = reader.jobs.len();
            reader.add(sections, overrides)?;
            // Job files run one after another.
            if let Some(job) = reader.jobs.get_mut(first).filter(|_| index > 0) {
                job.order.stonewall = true;
            }
        }
        Ok(reader)
    }
}
