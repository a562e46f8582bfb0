//! The lines of a job file: sections, settings, comments, includes and variables.

use crate::host::Host;
use crate::script::{Origin, ScriptError, count_bytes, lines, read_named};
use iocause_core::text::from_os;
use iocause_core::units::MIB;
use std::path::Path;

const MAX_INCLUDE_DEPTH: usize = 16;

/// `key=value`, or a bare `key`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setting {
    pub key: String,
    pub value: Option<String>,
    pub origin: Origin,
    pub(super) quirks: Quirks,
}

/// How a value was written, where that changes what must be said about it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Quirks {
    pub space_before_value: bool,
    pub uses_keyword: bool,
    pub is_not_utf8: bool,
    pub unset_variables: Vec<String>,
}

impl Setting {
    /// Reads `key=value` and expands the variables in the value.
    pub fn parse(text: &str, origin: Origin, host: &dyn Host) -> Result<Self, ScriptError> {
        let mut quirks = Quirks::default();
        let (key, value) = match text.split_once('=') {
            None => (text, None),
            Some((key, value)) => {
                quirks.space_before_value = value.starts_with(char::is_whitespace);
                let value = expand(value.trim(), host, &mut quirks);
                (key, Some(value.map_err(|problem| origin.error(problem))?))
            }
        };
        Ok(Self { key: key.trim().to_lowercase(), value, origin, quirks })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Section {
    pub name: String,
    pub origin: Origin,
    pub settings: Vec<Setting>,
}

impl Section {
    pub fn is_global(&self) -> bool {
        self.name.eq_ignore_ascii_case("global")
    }
}

/// Whether a file begins with a section, after any comments.
pub fn looks_like_job(bytes: &[u8]) -> bool {
    let first = lines(bytes).find(|line| !uncommented(&line.text).is_empty());
    first.is_some_and(|line| line.text.starts_with('[') && uncommented(&line.text).ends_with(']'))
}

fn uncommented(line: &str) -> &str {
    line.split([';', '#']).next().unwrap_or_default().trim()
}

/// The sections of the job file at `path`, whose contents are `bytes`.
pub fn parse(path: &Path, bytes: &[u8], host: &dyn Host) -> Result<Vec<Section>, ScriptError> {
    let mut reader = Reader { host, sections: Vec::new(), bytes_read: 0 };
    reader.read(path, bytes, 0)?;
    Ok(reader.sections)
}

struct Reader<'a> {
    host: &'a dyn Host,
    sections: Vec<Section>,
    bytes_read: usize,
}

impl Reader<'_> {
    fn read(&mut self, path: &Path, bytes: &[u8], depth: usize) -> Result<(), ScriptError> {
        let source = from_os(path);
        count_bytes(&mut self.bytes_read, &source, bytes)?;
        for line in lines(bytes) {
            let origin = Origin::line(&source, line.number, &line.text);
            let text = uncommented(&line.text);
            if text.is_empty() {
                continue;
            }
            line.check_length().map_err(|problem| origin.error(problem))?;
            if text.starts_with('[') {
                self.open_section(text, origin, depth)?;
            } else if let Some(name) = include_target(text) {
                self.include(path, name, &origin, depth)?;
            } else {
                let mut setting = Setting::parse(text, origin, self.host)?;
                setting.quirks.is_not_utf8 =
                    !line.is_utf8 && text.contains(char::REPLACEMENT_CHARACTER);
                let Some(section) = self.sections.last_mut() else {
                    return Err(setting.origin.error("this comes before any [job] or [global]"));
                };
                section.settings.push(setting);
            }
        }
        Ok(())
    }

    fn open_section(
        &mut self,
        text: &str,
        origin: Origin,
        depth: usize,
    ) -> Result<(), ScriptError> {
        if depth > 0 {
            return Err(origin.error("an included file may hold options only, not sections"));
        }
        let name = text[1..].strip_suffix(']').map(str::trim).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| origin.error("a section starts with a line like [name]"))?;
        self.sections.push(Section { name: name.to_owned(), origin, settings: Vec::new() });
        Ok(())
    }

    fn include(
        &mut self,
        parent: &Path,
        name: &str,
        origin: &Origin,
        depth: usize,
    ) -> Result<(), ScriptError> {
        if depth >= MAX_INCLUDE_DEPTH {
            let problem = format!("includes nest over {MAX_INCLUDE_DEPTH} deep: is there a loop?");
            return Err(origin.error(problem));
        }
        let name = expand(name, self.host, &mut Quirks::default());
        let name = name.map_err(|problem| origin.error(problem))?;
        let found = read_named(self.host, parent, &name);
        let (path, bytes) = found.map_err(|problem| origin.error(problem))?;
        self.read(&path, &bytes, depth + 1)
    }
}

fn include_target(text: &str) -> Option<&str> {
    let (word, rest) = text.split_once(char::is_whitespace)?;
    word.eq_ignore_ascii_case("include").then(|| rest.trim())
}

/// Replaces `${NAME}` and fio's three keywords. An unset variable is empty, as in fio.
fn expand(value: &str, host: &dyn Host, quirks: &mut Quirks) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = value;
    while let Some((before, after)) = rest.split_once("${") {
        let (name, after) = after.split_once('}').ok_or("a '${' has no closing '}'")?;
        expanded.push_str(before);
        match host.variable(name) {
            Some(value) => expanded.push_str(&value),
            None => quirks.unset_variables.push(name.to_owned()),
        }
        rest = after;
    }
    expanded.push_str(rest);
    if expanded.contains('$') {
        let machine = host.machine();
        for (keyword, number) in [
            ("$pagesize", machine.page_bytes),
            ("$mb_memory", machine.memory_bytes / MIB),
            ("$ncpus", machine.cpus),
        ] {
            quirks.uses_keyword |= expanded.contains(keyword);
            expanded = expanded.replace(keyword, &number.to_string());
        }
    }
    Ok(expanded.trim().to_owned())
}
