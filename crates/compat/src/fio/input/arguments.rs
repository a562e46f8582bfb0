//! fio's command line: its own flags, job files, and job options written as flags.

use super::syntax::{Section, Setting};
use crate::host::Host;
use crate::script::{Origin, ScriptError};
use iocause_core::text::from_os;
use iocause_core::units::parse_duration;
use iocause_workload::plan::Loaded;
use iocause_workload::{Place, choose, did_you_mean};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

const FLAGS: &str = "alloc-size allow-overwrite append-terse cmdhelp enghelp eta eta-interval \
    eta-newline help idle-prof max-jobs minimal output output-format parse-only readonly section \
    status-interval terse-version version warnings-fatal";
const LACKING_FLAGS: &str = "aux-path bandwidth-log client cpuclock-test crctest daemonize debug \
    inflate-log merge-blktrace-only remote-config server showcmd trigger \
    trigger-file trigger-remote trigger-timeout";
/// These take a value only after `=`. The others also take the next word.
const SWITCHES: &str = "allow-overwrite append-terse cmdhelp enghelp help minimal parse-only \
    readonly version warnings-fatal blocksize_unaligned bs_unaligned exitall exitall_on_error \
    fixedbufs group_reporting hipri new_group norandommap refill_buffers registerfiles \
    sqthread_poll stonewall thread time_based verify_only wait_for_previous write_bw_log \
    write_iops_log write_lat_log zero_buffers";

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum OutputFormat {
    Normal,
    #[strum(serialize = "terse", serialize = "minimal")]
    Terse,
    Json,
    /// JSON with histograms.
    #[strum(serialize = "json+")]
    JsonPlus,
}

/// Whose idle time to report.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Idleness {
    System,
    PerCpu,
}

/// Something to print in place of a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Query {
    Help,
    Version,
    Options,
    Engines,
}

#[derive(Debug, Clone, Default)]
pub struct Arguments {
    pub query: Option<Query>,
    pub job_files: Vec<PathBuf>,
    /// What the flags define. The first is a `[global]`, which also reaches the job files.
    pub sections: Vec<Section>,
    /// The only sections of the job files to run; empty for all.
    pub chosen_sections: Vec<String>,
    pub output: Option<PathBuf>,
    pub formats: Vec<OutputFormat>,
    pub hides_progress: bool,
    pub status_interval: Option<Duration>,
    pub idleness: Option<Idleness>,
    pub parse_only: bool,
    pub read_only: bool,
    pub warnings_fatal: bool,
    pub allow_overwrite: bool,
}

fn has(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

impl Arguments {
    pub fn parse(words: &[OsString], host: &dyn Host) -> Result<Self, ScriptError> {
        let mut arguments = Self { formats: vec![OutputFormat::Normal], ..Self::default() };
        arguments.open_section("global", Origin::argument("the command line"));
        let mut words = words.iter().peekable();
        while let Some(word) = words.next() {
            let text = from_os(word);
            let Some(flag) = text.strip_prefix('-').filter(|flag| !flag.is_empty()) else {
                arguments.job_files.push(word.into());
                continue;
            };
            if flag == "-" {
                arguments.job_files.extend(words.by_ref().map(PathBuf::from));
                break;
            }
            let origin = Origin::argument(&text);
            let flag = flag.strip_prefix('-').unwrap_or(flag);
            let (name, value) = flag.split_once('=').map_or((flag, None), |(a, b)| (a, Some(b)));
            let name = full_name(&name.to_lowercase()).map_err(|problem| origin.error(problem))?;
            let is_value = |next: &&OsString| match has(SWITCHES, name) {
                true => *next == "0" || *next == "1",
                false => !next.as_encoded_bytes().starts_with(b"--"),
            };
            let next = words.next_if(|next| value.is_none() && is_value(next));
            if next.unwrap_or(word).to_str().is_none() {
                return Err(origin.error("a value must be UTF-8 text"));
            }
            arguments.take(name, value.map(str::to_owned).or(next.map(from_os)), origin, host)?;
        }
        Ok(arguments)
    }

    /// Holds jobs to `--readonly` and `--warnings-fatal`. `unlinks` is whether files go afterwards.
    pub fn check_plan(
        &self,
        Loaded { workload, plan }: &Loaded,
        unlinks: bool,
    ) -> Result<(), String> {
        if let Some(note) = plan.notes.first().filter(|_| self.warnings_fatal) {
            return Err(format!("--warnings-fatal: {note}"));
        }
        let is_written = |place: &Place| matches!(place, Place::Named { is_written: true, .. });
        let changes_files = plan.space_bytes > 0
            || unlinks
            || workload.files.iter().any(|file| is_written(&file.place));
        if self.read_only && changes_files {
            return Err("--readonly: a job would write, make or remove a file".to_owned());
        }
        Ok(())
    }

    fn open_section(&mut self, name: &str, origin: Origin) {
        self.sections.push(Section { name: name.to_owned(), origin, settings: Vec::new() });
    }

    fn take(
        &mut self,
        name: &str,
        value: Option<String>,
        origin: Origin,
        host: &dyn Host,
    ) -> Result<(), ScriptError> {
        if has(FLAGS, name) || has(LACKING_FLAGS, name) {
            let value = value.unwrap_or_default();
            return self.take_flag(name, value).map_err(|problem| origin.error(problem));
        }
        let text = value.map_or(name.to_owned(), |value| format!("{name}={value}"));
        let setting = Setting::parse(&text, origin.clone(), host)?;
        if name == "name" {
            self.open_section(setting.value.as_deref().unwrap_or_default(), origin);
        }
        let section = self.sections.last_mut().expect("the first section is always there");
        if !(name == "name" && section.is_global()) {
            section.settings.push(setting);
        }
        Ok(())
    }

    fn take_flag(&mut self, name: &str, value: String) -> Result<(), String> {
        if value.is_empty() && has(FLAGS, name) && !has(SWITCHES, name) {
            return Err("it needs a value".to_owned());
        }
        match name {
            "help" => self.query = Some(Query::Help),
            "version" => self.query = Some(Query::Version),
            "cmdhelp" => self.query = Some(Query::Options),
            "enghelp" => self.query = Some(Query::Engines),
            "section" => self.chosen_sections.push(value),
            "output" => self.output = Some(value.into()),
            "output-format" => {
                self.formats = value.split(',').map(format).collect::<Result<_, _>>()?
            }
            "minimal" => self.formats = vec![OutputFormat::Terse],
            "append-terse" => self.formats.push(OutputFormat::Terse),
            "terse-version" if value == "3" => {}
            "terse-version" => return Err("iocause writes only version 3".to_owned()),
            "eta" => self.hides_progress = value == "never",
            "status-interval" => self.status_interval = Some(status_interval(&value)?),
            "idle-prof" => {
                self.idleness = Some(choose(
                    &value,
                    &[("system", Idleness::System), ("percpu", Idleness::PerCpu)],
                )?)
            }
            "parse-only" => self.parse_only = true,
            "readonly" => self.read_only = true,
            "warnings-fatal" => self.warnings_fatal = true,
            "allow-overwrite" => self.allow_overwrite = true,
            // These tune fio's own allocator and progress line, and touch no result.
            "alloc-size" | "max-jobs" | "eta-interval" | "eta-newline" => {}
            _ => return Err(format!("iocause does not support fio's --{name}")),
        }
        Ok(())
    }
}

/// As in fio, any unambiguous start of a name will do.
fn full_name(typed: &str) -> Result<&'static str, String> {
    let all = || FLAGS.split(' ').chain(LACKING_FLAGS.split(' ')).chain(super::known_names());
    let typed = match typed {
        "h" => "help",
        "v" => "version",
        "o" => "output",
        typed => typed,
    };
    let begun: Vec<&str> = all().filter(|name| name.starts_with(typed)).collect();
    match (begun.iter().find(|name| **name == typed), begun.as_slice()) {
        (Some(name), _) | (None, [name]) => Ok(name),
        _ => Err(format!("unknown option '{typed}'{}", did_you_mean(typed, all()))),
    }
}

fn status_interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text).map_err(|error| error.to_string())?;
    (interval >= Duration::from_millis(100))
        .then_some(interval)
        .ok_or_else(|| "the least is 100ms".to_owned())
}

fn format(name: &str) -> Result<OutputFormat, String> {
    name.trim().parse().map_err(|_| format!("'{name}' is not normal, terse, json or json+"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::FakeHost;

    fn parse(line: &str) -> Result<Arguments, ScriptError> {
        Arguments::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>(), &FakeHost(&[]))
    }

    #[test]
    fn flags_take_all_of_getopts_forms() {
        let parsed =
            parse("-direct 1 --time_base a.fio --name=x --bs 4k --output-format json").unwrap();
        let keys = |at: usize| parsed.sections[at].settings.iter().map(|set| set.key.as_str());
        assert!(keys(0).eq(["direct", "time_based"]) && keys(1).eq(["name", "bs"]));
        assert_eq!(parsed.job_files, [PathBuf::from("a.fio")]);
        assert_eq!(parsed.formats, [OutputFormat::Json]);
    }

    #[test]
    fn mistakes_and_what_is_lacking_are_named() {
        let error = |line| parse(line).unwrap_err().to_string();
        assert_eq!(
            error("--ouptut=x"),
            "--ouptut=x: unknown option 'ouptut' (did you mean 'output'?)"
        );
        assert!(error("--server").contains("does not support"));
    }
}
