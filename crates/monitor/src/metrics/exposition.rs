//! The text that a scrape gets.
//!
//! OpenMetrics and Prometheus's older format differ, for what is written here, only in whether a
//! counter's `_total` is part of its family's name. Each one's checker refuses the other's choice.

use iocause_core::text::printable;
use std::fmt::{Display, Write};

const MAX_LABEL_LETTERS: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    OpenMetrics,
    Prometheus,
}

impl Syntax {
    /// For the value of an `Accept` header, in lower case.
    pub fn accepted(types: &str) -> Self {
        if types.contains("openmetrics-text") { Self::OpenMetrics } else { Self::Prometheus }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
            Self::Prometheus => "text/plain; version=0.0.4; charset=utf-8",
        }
    }
}

/// A user's text as a label's value. Series are keyed by this, so no two can look alike.
pub(super) fn label(text: &str) -> String {
    let text = printable(text);
    let cut = text.char_indices().nth_back(MAX_LABEL_LETTERS - 1).map_or(0, |(at, _)| at);
    text[cut..].replace('\\', r"\\").replace('"', "\\\"")
}

pub(super) struct Exposition {
    syntax: Syntax,
    family: String,
    text: String,
}

impl Exposition {
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, family: String::new(), text: String::new() }
    }

    /// Begins a family. A name that ends in `_total` is a counter's, and any other a gauge's.
    pub fn family(&mut self, name: &str, help: &str) {
        self.begin(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
    }

    pub fn histogram(&mut self, name: &str, help: &str) {
        self.begin(name, "histogram", help);
    }

    fn begin(&mut self, name: &str, kind: &str, help: &str) {
        self.family = format!("iocause_{name}");
        let name = match self.syntax {
            Syntax::OpenMetrics => self.family.trim_end_matches("_total"),
            Syntax::Prometheus => &self.family,
        };
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    /// The labels' values have been through [`label`].
    pub fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.part("", labels, value);
    }

    /// A sample whose name is the family's with `suffix`.
    pub fn part(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let pairs: Vec<String> =
            labels.iter().map(|(name, value)| format!("{name}=\"{value}\"")).collect();
        let set = if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
        let _ = writeln!(self.text, "{}{suffix}{set} {value}", self.family);
    }

    pub fn finish(self) -> String {
        self.text + "# EOF\n"
    }
}
