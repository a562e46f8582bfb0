//! PostMark's command language, and the settings that it changes.

use crate::host::Host;
use crate::script;
use crate::script::{Origin, ScriptError};
use iocause_core::text::from_os;
use iocause_core::units::{GIB, parse_size, show_count};
use iocause_workload::did_you_mean;
use std::path::Path;

const MAX_NUMBER: u64 = 20_000_000;
const MAX_TRANSACTIONS: u64 = 200_000_000;
const MAX_SUBDIRECTORIES: u64 = 1_000_000;
const MAX_LOCATIONS: usize = 1000;
const MAX_WEIGHT: u64 = 1_000_000;
const MAX_LOAD_DEPTH: usize = 16;

const COMMANDS: [&str; 6] = ["set", "run", "show", "load", "help", "quit"];
pub const KEYS: [&str; 12] = [
    "size",
    "number",
    "seed",
    "transactions",
    "location",
    "subdirectories",
    "read",
    "write",
    "buffering",
    "bias_read",
    "bias_create",
    "report",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Config {
    pub low_bytes: u32,
    pub high_bytes: u32,
    pub number: u32,
    pub seed: u32,
    pub transactions: u32,
    /// Directories, each with its weight.
    pub locations: Vec<(String, u32)>,
    pub subdirectories: u32,
    pub read_bytes: u32,
    pub write_bytes: u32,
    pub is_buffered: bool,
    /// Out of 10; `None` turns that half of each transaction off.
    pub read_bias: Option<u32>,
    pub create_bias: Option<u32>,
    pub is_terse: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            low_bytes: 500,
            high_bytes: 10_000,
            number: 500,
            seed: 42,
            transactions: 500,
            locations: Vec::new(),
            subdirectories: 0,
            read_bytes: 512,
            write_bytes: 512,
            is_buffered: true,
            read_bias: Some(5),
            create_bias: Some(5),
            is_terse: false,
        }
    }
}

impl Config {
    /// `key` is one of [`KEYS`]. After an error nothing has changed.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let word = value.split_whitespace().next().unwrap_or_default();
        match key {
            "size" => {
                let mut bounds = value.split([' ', '\t', '-', ':']).filter(|part| !part.is_empty());
                let low = number(bounds.next().filter(|_| !value.starts_with('-')), 1, GIB)?;
                let high = bounds.next().filter(|part| !part.starts_with('#'));
                let high = high.map_or(Ok(low), |high| number(Some(high), 0, GIB))?;
                (self.low_bytes, self.high_bytes) = (low, high.max(low));
            }
            "number" => self.number = number(Some(word), 1, MAX_NUMBER)?,
            "seed" => self.seed = number(Some(word), 1, i32::MAX as u64)?,
            "transactions" => self.transactions = number(Some(word), 1, MAX_TRANSACTIONS)?,
            "location" => self.set_location(value)?,
            "subdirectories" => self.subdirectories = number(Some(word), 0, MAX_SUBDIRECTORIES)?,
            "read" => self.read_bytes = number(Some(word), 1, GIB)?,
            "write" => self.write_bytes = number(Some(word), 1, GIB)?,
            "buffering" => self.is_buffered = is_first(word, "true", "false")?,
            "bias_read" => self.read_bias = bias(word)?,
            "bias_create" => self.create_bias = bias(word)?,
            _ => self.is_terse = is_first(word, "terse", "verbose")?,
        }
        Ok(())
    }

    /// The value of one of [`KEYS`], as it would be typed.
    pub fn get(&self, key: &str) -> String {
        let bias = |bias: Option<u32>| bias.map_or(-1, i64::from).to_string();
        match key {
            "size" => format!("{} {}", self.low_bytes, self.high_bytes),
            "number" => self.number.to_string(),
            "seed" => self.seed.to_string(),
            "transactions" => self.transactions.to_string(),
            "location" => {
                let weighted =
                    self.locations.iter().map(|(name, weight)| format!("+{name} {weight}"));
                weighted.collect::<Vec<_>>().join(" ")
            }
            "subdirectories" => self.subdirectories.to_string(),
            "read" => self.read_bytes.to_string(),
            "write" => self.write_bytes.to_string(),
            "buffering" => self.is_buffered.to_string(),
            "bias_read" => bias(self.read_bias),
            "bias_create" => bias(self.create_bias),
            _ => if self.is_terse { "terse" } else { "verbose" }.to_owned(),
        }
    }

    fn set_location(&mut self, value: &str) -> Result<(), String> {
        if value.trim_start_matches(['+', '-']).is_empty() {
            return Err("give a directory".to_owned());
        }
        if let Some(name) = value.strip_prefix('-') {
            let index = self.locations.iter().position(|(known, _)| known == name);
            self.locations.remove(index.ok_or_else(|| format!("'{name}' is not a location"))?);
        } else if let Some(added) = value.strip_prefix('+') {
            let (name, weight) = match added.rsplit_once([' ', '\t']) {
                Some((name, weight)) => (name.trim_end(), number(Some(weight), 1, MAX_WEIGHT)?),
                None => (added, 1),
            };
            if self.locations.len() >= MAX_LOCATIONS {
                return Err(format!("the most locations is {MAX_LOCATIONS}"));
            }
            self.locations.push((name.to_owned(), weight));
        } else {
            self.locations = vec![(value.to_owned(), 1)];
        }
        Ok(())
    }
}

fn number(word: Option<&str>, least: u64, most: u64) -> Result<u32, String> {
    let number = word.and_then(|word| parse_size(word).ok());
    let number = number.filter(|number| (least..=most).contains(number));
    number
        .map(|number| number as u32)
        .ok_or_else(|| format!("give a whole number from {least} to {}", show_count(most)))
}

fn bias(word: &str) -> Result<Option<u32>, String> {
    if word == "-1" {
        return Ok(None);
    }
    number(Some(word), 0, 10).map(Some).map_err(|problem| format!("{problem}, or -1 for never"))
}

fn is_first(word: &str, first: &str, second: &str) -> Result<bool, String> {
    let position = [first, second].iter().position(|choice| choice.eq_ignore_ascii_case(word));
    position.map(|position| position == 0).ok_or_else(|| format!("give {first} or {second}"))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    Set {
        key: &'static str,
        value: String,
    },
    /// Each of these two may name a file for its output.
    Run(Option<String>),
    Show(Option<String>),
    Load(String),
    Help,
    Quit,
    /// `!`, which PostMark hands to a shell and iocause refuses.
    Shell,
}

pub const SHELL_REFUSAL: &str = "'!' is refused: iocause never runs a shell command for PostMark";

impl Command {
    /// `None` for a blank line or a comment.
    pub fn parse(line: &str) -> Result<Option<Self>, String> {
        let (word, rest) = first_word(line);
        let argument = Some(rest.to_owned()).filter(|rest| !rest.is_empty());
        Ok(Some(match word.as_str() {
            _ if word.is_empty() || word.starts_with('#') => return Ok(None),
            _ if word.starts_with('!') => Command::Shell,
            "set" => return Self::parse_set(rest).map(Some),
            "run" => Command::Run(argument),
            "show" => Command::Show(argument),
            "load" => Command::Load(argument.ok_or("load needs a file's name")?),
            "help" | "?" => Command::Help,
            "quit" | "exit" => Command::Quit,
            _ => return Err(format!("'{word}' is no command{}", did_you_mean(&word, COMMANDS))),
        }))
    }

    fn parse_set(text: &str) -> Result<Self, String> {
        let (mut name, mut value) = first_key(text);
        if name == "bias" {
            let kind;
            (kind, value) = first_key(value);
            name = format!("bias_{kind}");
        }
        match KEYS.into_iter().find(|key| *key == name) {
            Some(key) => Ok(Command::Set { key, value: value.to_owned() }),
            None if name.is_empty() => {
                Err("set needs a setting and its value; try help".to_owned())
            }
            None => {
                let hint = did_you_mean(&name, KEYS);
                Err(format!("there is no setting '{name}'{hint}").replace("bias_", "bias "))
            }
        }
    }

    /// Says so where PostMark, which stops at the first letter, would read another number.
    pub fn difference(&self) -> Option<String> {
        let Command::Set { key, value } = self else { return None };
        let has_unit = |word: &&str| word.parse::<i64>().is_err() && parse_size(word).is_ok();
        let word = value.split_whitespace().find(has_unit).filter(|_| *key != "location")?;
        Some(format!("'{word}' is read as meant; PostMark differs, and takes only its digits"))
    }
}

fn first_word(text: &str) -> (String, &str) {
    let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (word.to_lowercase(), rest.trim())
}

/// PostMark takes `=` in place of the space after a setting's name.
fn first_key(text: &str) -> (String, &str) {
    let text = text.trim();
    let (key, rest) =
        text.split_at(text.find(|it: char| it == '=' || it.is_whitespace()).unwrap_or(text.len()));
    let rest = rest.trim_start();
    (key.to_lowercase(), rest.strip_prefix('=').unwrap_or(rest).trim_start())
}

/// Whether a file's first command is one of PostMark's.
pub fn looks_like_config(bytes: &[u8]) -> bool {
    let first =
        script::lines(bytes).find(|line| !line.text.is_empty() && !line.text.starts_with('#'));
    first.is_some_and(|line| {
        line.text.starts_with('!') || COMMANDS.contains(&first_word(&line.text).0.as_str())
    })
}

/// A line's command, or what is wrong with it.
pub type Statement = (Origin, Result<Command, String>);

/// The statements of a config file, with each `load` replaced by those of its file.
pub fn statements(
    path: &Path,
    bytes: &[u8],
    host: &dyn Host,
) -> Result<Vec<Statement>, ScriptError> {
    let mut loader = Loader { host, statements: Vec::new(), bytes_read: 0 };
    loader.add(path, bytes, 0)?;
    Ok(loader.statements)
}

struct Loader<'a> {
    host: &'a dyn Host,
    statements: Vec<Statement>,
    bytes_read: usize,
}

impl Loader<'_> {
    fn add(&mut self, path: &Path, bytes: &[u8], depth: usize) -> Result<(), ScriptError> {
        let name = from_os(path);
        script::count_bytes(&mut self.bytes_read, &name, bytes)?;
        for line in script::lines(bytes) {
            let origin = Origin::line(&name, line.number, &line.text);
            let Some(command) = line.check_length().and(Command::parse(&line.text)).transpose()
            else {
                continue;
            };
            match command {
                Ok(Command::Load(_)) if depth >= MAX_LOAD_DEPTH => {
                    let problem =
                        format!("loads nest over {MAX_LOAD_DEPTH} deep: is there a loop?");
                    return Err(origin.error(problem));
                }
                Ok(Command::Load(other)) => match script::read_named(self.host, path, &other) {
                    Ok((path, bytes)) => self.add(&path, &bytes, depth + 1)?,
                    Err(problem) => self.statements.push((origin, Err(problem))),
                },
                command => self.statements.push((origin, command)),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(config: &mut Config, line: &str) -> Result<(), String> {
        match Command::parse(line)? {
            Some(Command::Set { key, value }) => config.set(key, &value),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn settings_take_postmarks_forms() {
        let mut config = Config::default();
        let lines =
            ["set size 700", " SET  Bias read -1", "set location +a b 2", "set location +c"];
        lines.into_iter().try_for_each(|line| apply(&mut config, line)).unwrap();
        assert_eq!(["size", "bias_read"].map(|key| config.get(key)), ["700 700", "-1"]);
        assert_eq!(config.locations, [("a b".to_owned(), 2), ("c".to_owned(), 1)]);
        apply(&mut config, "set location -a b").unwrap();
        assert_eq!(config.get("location"), "+c 1");
    }

    #[test]
    fn a_mistake_changes_nothing() {
        let mut config = Config::default();
        for line in ["set size 9 x", "set size -5", "set number 0", "set bias read 11", "set read"]
        {
            assert!(apply(&mut config, line).is_err(), "{line}");
        }
        assert_eq!(config, Config::default());
        assert!(apply(&mut config, "set nubmer 1").unwrap_err().contains("mean 'number'"));
    }
}
