//! `KEY=VALUE` parameters, with errors that say how to mend them.

use crate::Rank;
use iocause_core::text::printable;
use iocause_core::units::{parse_size, show_count};
use std::ops::RangeInclusive;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ParamError {
    #[error("{key}={}: {problem}", printable(.value))]
    BadValue { key: String, value: String, problem: String },
    #[error("{workload} has no key '{}'{hint}; its keys are {keys}", printable(.key))]
    UnknownKey { workload: String, key: String, hint: String, keys: String },
    /// Values that cannot go together.
    #[error("{0}")]
    Conflict(String),
}

/// What the user set. A workload takes each key that it knows, and what is left is a mistake.
#[derive(Debug, Clone, Default)]
pub struct Params {
    given: Vec<(String, String)>,
    known: Vec<&'static str>,
    resolved: Vec<(String, String)>,
    pub(crate) rank: Rank,
}

impl Params {
    /// Of two values for one key, the later wins.
    pub fn new<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        let tidy = |(key, value): (K, V)| {
            (key.as_ref().trim().to_lowercase(), value.as_ref().trim().to_owned())
        };
        Self { given: pairs.into_iter().map(tidy).collect(), ..Self::default() }
    }

    /// The workload is to be this rank's part of the whole.
    pub fn for_rank(self, rank: Rank) -> Self {
        Self { rank, ..self }
    }

    /// A key with no default. `parse` says what is wrong with a bad value.
    pub fn optional<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ParamError> {
        self.take(key).map(|value| self.resolve(key, value, parse)).transpose()
    }

    pub fn value<T>(
        &mut self,
        key: &'static str,
        default: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T, ParamError> {
        let value = self.take(key).unwrap_or_else(|| default.to_owned());
        self.resolve(key, value, parse)
    }

    /// A size or a count; both take `k`, `m` and `g`.
    pub fn size(
        &mut self,
        key: &'static str,
        default: &str,
        range: RangeInclusive<u64>,
    ) -> Result<u64, ParamError> {
        self.value(key, default, |text| match parse_size(text) {
            Ok(size) if size < *range.start() => Err(format!("the least is {}", range.start())),
            Ok(size) if size > *range.end() => {
                Err(format!("the most is {}", show_count(*range.end())))
            }
            Ok(size) => Ok(size),
            Err(_) => Err("give a whole number, such as 1448, 4k, 1.5m or 2g".to_owned()),
        })
    }

    pub fn choice<T: Clone>(
        &mut self,
        key: &'static str,
        default: &str,
        choices: &[(&str, T)],
    ) -> Result<T, ParamError> {
        self.value(key, default, |text| choose(text, choices))
    }

    pub fn flag(&mut self, key: &'static str, default: &str) -> Result<bool, ParamError> {
        self.value(key, default, parse_flag)
    }

    /// Notes a default that the workload worked out for itself.
    pub fn record(&mut self, key: &str, value: String) {
        self.resolved.push((key.to_owned(), value));
    }

    /// Takes every pair that is left, in order, for a workload that checks its own keys.
    pub fn take_rest(&mut self) -> Vec<(String, String)> {
        self.resolved.extend(self.given.iter().cloned());
        std::mem::take(&mut self.given)
    }

    /// Refuses any key that was not taken, and gives each value in force.
    pub fn finish(self, workload: &str) -> Result<Vec<(String, String)>, ParamError> {
        match self.given.into_iter().next() {
            None => Ok(self.resolved),
            Some((key, _)) => Err(ParamError::UnknownKey {
                workload: printable(workload),
                hint: did_you_mean(&key, self.known.iter().copied()),
                keys: self.known.join(", "),
                key,
            }),
        }
    }

    fn take(&mut self, key: &'static str) -> Option<String> {
        self.known.push(key);
        self.given.extract_if(.., |(given, _)| given == key).last().map(|(_, value)| value)
    }

    fn resolve<T>(
        &mut self,
        key: &str,
        value: String,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T, ParamError> {
        let parsed = parse(&value);
        self.resolved.push((key.to_owned(), value.clone()));
        parsed.map_err(|problem| ParamError::BadValue { key: key.to_owned(), value, problem })
    }
}

pub fn parse_flag(text: &str) -> Result<bool, String> {
    choose(text, &[("0", false), ("1", true)])
}

pub fn choose<T: Clone>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    found.map(|(_, choice)| choice.clone()).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        format!("give one of {}{}", names.join(", "), did_you_mean(text, names.iter().copied()))
    })
}

/// ` (did you mean 'size'?)` if one of `names` is close to `typed`, and otherwise nothing.
pub fn did_you_mean<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let typed = typed.to_lowercase();
    let most_edits = (typed.len() / 3).clamp(1, 3);
    names
        .into_iter()
        .filter(|name| name.len().abs_diff(typed.len()) <= most_edits)
        .map(|name| (strsim::damerau_levenshtein(&typed, name), name))
        .filter(|(edits, _)| *edits <= most_edits)
        .min_by_key(|(edits, _)| *edits)
        .map_or_else(String::new, |(_, name)| format!(" (did you mean '{name}'?)"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_value_wins_and_defaults_are_recorded() {
        let mut params = Params::new([("size", "1"), (" SIZE ", " 4K ")]);
        assert_eq!(params.size("size", "8", 1..=u64::MAX), Ok(4096));
        assert_eq!(params.size("files", "2", 1..=9), Ok(2));
        let pair = |key: &str, value: &str| (key.to_owned(), value.to_owned());
        assert_eq!(params.finish("w"), Ok(vec![pair("size", "4K"), pair("files", "2")]));
    }

    #[test]
    fn mistakes_say_how_to_mend_them() {
        let mut params = Params::new([("feed", "tpc"), ("files", "10"), ("fiels", "1")]);
        let feed = params.choice("feed", "tcp", &[("tcp", 0), ("pipe", 1)]).unwrap_err();
        assert_eq!(feed.to_string(), "feed=tpc: give one of tcp, pipe (did you mean 'tcp'?)");
        let files = params.size("files", "1", 1..=9).unwrap_err();
        assert_eq!(files.to_string(), "files=10: the most is 9");
        assert_eq!(
            params.finish("w").unwrap_err().to_string(),
            "w has no key 'fiels' (did you mean 'files'?); its keys are feed, files"
        );
    }
}
