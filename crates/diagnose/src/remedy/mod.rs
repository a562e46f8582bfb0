//! What can be done about a cause, and the choice among those things for one finding.

mod shared;

use crate::durability::Durability;
use crate::programs::{FileRole, Program};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// A finding gets only the first few remedies that fit, so a cause declares its best first.
const MAX_ADVICE: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advice {
    pub text: String,
    /// A command to paste, with which `text` ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    pub durability: Durability,
}

/// Something to do, perhaps by pasting a command.
#[derive(Debug)]
pub(crate) struct Step {
    pub words: String,
    /// Quoted for a shell.
    pub command: Option<String>,
}

impl Step {
    pub fn say(words: impl Into<String>) -> Self {
        Self { words: words.into(), command: None }
    }

    pub fn run(words: impl Into<String>, command: String) -> Self {
        Self { words: words.into(), command: Some(command) }
    }
}

/// Advice that applies to some findings of a cause, whose figures are `F`.
pub(crate) struct Remedy<F> {
    text: Text<F>,
    durability: Durability,
    audience: Audience,
    role: Option<FileRole>,
    condition: fn(&F) -> bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Audience {
    /// Whoever can change how the program works, where it has no remedy of its own.
    Author,
    UserOf(Program),
    Anyone,
}

enum Text<F> {
    Fixed(&'static str),
    FromFigures(fn(&F) -> String),
    Step(fn(&F) -> Option<Step>),
    /// A step that depends on the costliest file.
    ForFile(fn(&Path) -> Option<Step>),
    /// The command that repeats the run under `iocause fix`.
    RunUnderFix,
}

impl<F> Remedy<F> {
    /// Running the same thing under `iocause fix`.
    pub const FIX: Self = Self::with_text(Durability::Unchanged, Text::RunUnderFix).for_anyone();

    pub const fn new(durability: Durability, text: &'static str) -> Self {
        Self::with_text(durability, Text::Fixed(text))
    }

    pub const fn worded(durability: Durability, text: fn(&F) -> String) -> Self {
        Self::with_text(durability, Text::FromFigures(text))
    }

    pub const fn step(durability: Durability, step: fn(&F) -> Option<Step>) -> Self {
        Self::with_text(durability, Text::Step(step))
    }

    const fn with_text(durability: Durability, text: Text<F>) -> Self {
        Self { text, durability, audience: Audience::Author, role: None, condition: |_| true }
    }

    /// Only for this program, where it takes the place of the remedies for a program's author.
    pub const fn for_program(mut self, program: Program) -> Self {
        self.audience = Audience::UserOf(program);
        self
    }

    /// It needs no change to the program and is safe for a database, so it is given beside a
    /// program's own remedies.
    pub const fn for_anyone(mut self) -> Self {
        self.audience = Audience::Anyone;
        self
    }

    /// Only where the costliest file has this role in its program.
    pub const fn on(mut self, role: FileRole) -> Self {
        self.role = Some(role);
        self
    }

    pub const fn when(mut self, condition: fn(&F) -> bool) -> Self {
        self.condition = condition;
        self
    }
}

/// The remedies that fit a finding, in words. `path` is its costliest file, which `owner` owns.
/// `fix_arguments` would follow `iocause fix`.
pub(crate) fn advice<'a, F: 'a>(
    remedies: impl Iterator<Item = &'a Remedy<F>>,
    figures: &F,
    path: Option<&Path>,
    owner: Option<(Program, FileRole)>,
    fix_arguments: Option<&str>,
) -> Vec<Advice> {
    let (program, role) = owner.unzip();
    let fits = |remedy: &&Remedy<F>| {
        !matches!(remedy.audience, Audience::UserOf(other) if Some(other) != program)
            && (remedy.role.is_none() || remedy.role == role)
            && (remedy.condition)(figures)
    };
    let word = |remedy: &'a Remedy<F>| {
        let step = match remedy.text {
            Text::Fixed(text) => Step::say(text),
            Text::FromFigures(text) => Step::say(text(figures)),
            Text::Step(step) => step(figures)?,
            Text::ForFile(step) => step(path?)?,
            Text::RunUnderFix => {
                Step::run("Or change nothing", format!("iocause fix {}", fix_arguments?))
            }
        };
        Some((remedy.audience, step, remedy.durability.clone()))
    };
    let mut steps: Vec<_> = remedies.filter(fits).filter_map(word).collect();
    let has_own = steps.iter().any(|(audience, ..)| matches!(audience, Audience::UserOf(_)));
    let guards_its_files = program.is_some_and(Program::guards_its_files);
    if has_own || guards_its_files {
        steps.retain(|(audience, ..)| *audience != Audience::Author);
    }
    if steps.is_empty() && guards_its_files {
        let words = "This program manages its own files, so change nothing in them by hand. Look \
                     for a setting in its manual, or show this finding to its maintainers";
        steps.push((Audience::Anyone, Step::say(words), Durability::Unchanged));
    }
    let advice = |(_, Step { words, command }, durability)| Advice {
        text: command.as_ref().map_or(words.clone(), |command| format!("{words}: {command}")),
        command,
        durability,
    };
    steps.into_iter().take(MAX_ADVICE).map(advice).collect()
}

#[cfg(test)]
mod tests;
