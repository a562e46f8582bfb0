//! What the formats ask of a result, and what a format for traces gives.

use crate::csv;
use crate::screen::Screen;
use iocause_core::EventSink;
use iocause_core::document::Document;
use iocause_core::environment::Environment;
use iocause_experiment::run_result::RunResult;
use serde::Serialize;
use std::io;

/// The body of a result.
pub trait Report: ToJson {
    /// Replaces each command line of the user's that it holds.
    fn edit_command_lines(&mut self, _edit: &dyn Fn(&str) -> String) {}

    /// For a terminal.
    fn text(&self, environment: &Environment) -> String;

    /// Only the results of `explain` and `top` have more to say than their text, or adapt to a width.
    fn text_on(&self, _: Screen, environment: &Environment) -> String {
        self.text(environment)
    }

    /// One page that needs no other file.
    fn html(&self, environment: &Environment) -> String;

    /// Only the result of `run` has rows and columns.
    fn grid(&self) -> Option<&RunResult> {
        None
    }

    fn csv(&self) -> Option<String> {
        self.grid().map(csv::grid)
    }
}

/// `Serialize`, in a form that a trait object can have.
pub trait ToJson {
    fn to_json(&self, kind: &str, environment: &Environment) -> serde_json::Result<String>;
}

impl<T: Serialize> ToJson for T {
    fn to_json(&self, kind: &str, environment: &Environment) -> serde_json::Result<String> {
        serde_json::to_string_pretty(&Document::new(kind, environment.clone(), self))
    }
}

pub trait TraceWriter: EventSink {
    /// Writes the rest, and gives the first error that there was.
    fn finish(self: Box<Self>) -> io::Result<()>;
}
