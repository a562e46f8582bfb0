//! The table of output formats. Every command's flags for them are made from it.

use crate::report::{Report, TraceWriter};
use crate::{csv, html, json, perfetto};
use iocause_core::Evidence;
use iocause_core::environment::Environment;
use iocause_experiment::run_result::RunResult;
use std::io::{self, Write};

pub const FORMATS: &[Format] = &[
    Format {
        flag: "json",
        save_help: Some("Save the result as JSON ('-' is standard output)"),
        export_help: None,
        is_saved_early: true,
        begins: json::begins,
        renderer: Renderer::Result(json::document),
    },
    Format {
        flag: "html",
        save_help: Some("Save the result as one self-contained page with pictures"),
        export_help: Some(
            "Write one self-contained page with pictures, in place of the text ('-' is standard output)",
        ),
        is_saved_early: false,
        begins: html::begins,
        renderer: Renderer::Result(|_, environment, body| Ok(body.html(environment))),
    },
    Format {
        flag: "csv",
        save_help: Some("Save the result as CSV, with a row for each combination"),
        export_help: Some(
            "Write the result of `run` as CSV, with a row for each combination, in place of the text",
        ),
        is_saved_early: false,
        begins: csv::begins,
        renderer: Renderer::Grid(csv::grid),
    },
    Format {
        flag: "perfetto",
        save_help: None,
        export_help: Some(
            "Write a recording, an strace log or a fio iolog as a trace that Perfetto opens",
        ),
        is_saved_early: false,
        begins: perfetto::begins,
        renderer: Renderer::Trace(|out, subject, evidence| {
            Box::new(perfetto::PerfettoWriter::new(out, subject, evidence))
        }),
    },
];

#[derive(Debug)]
pub struct Format {
    /// Without its dashes. Its value is a file.
    pub flag: &'static str,
    /// The flag's help in the commands that make a result. With `None`, they lack the flag.
    pub save_help: Option<&'static str>,
    /// The same for `iocause report`.
    pub export_help: Option<&'static str>,
    /// Whether `run` saves it after each trial too, so that a kill loses little.
    pub is_saved_early: bool,
    /// Whether a file that starts with these bytes is ours, and so may be replaced.
    begins: fn(&[u8]) -> bool,
    pub renderer: Renderer,
}

/// What a format is made from, and how.
#[derive(Debug, Clone, Copy)]
pub enum Renderer {
    /// Any result, given its kind.
    Result(fn(&str, &Environment, &dyn Report) -> io::Result<String>),
    /// Only the result of `run`.
    Grid(fn(&RunResult) -> String),
    /// Events, given what was watched. They may be too many to hold, so it writes as they come.
    Trace(StartTrace),
}

pub type StartTrace = for<'a> fn(&'a mut dyn Write, &str, Evidence) -> Box<dyn TraceWriter + 'a>;

impl Format {
    /// `None` if the format cannot be made from this kind of result.
    pub fn render(
        &self,
        kind: &str,
        environment: &Environment,
        body: &dyn Report,
    ) -> Option<io::Result<String>> {
        match self.renderer {
            Renderer::Result(render) => Some(render(kind, environment, body)),
            Renderer::Grid(render) => body.grid().map(render).map(Ok),
            Renderer::Trace(_) => None,
        }
    }
}

/// Whether `head` is the start of a file in one of our formats.
pub fn wrote(head: &[u8]) -> bool {
    FORMATS.iter().any(|format| (format.begins)(head))
}
