//! Every kind of result, and the forms that it can take.

use crate::html;
use iocause_core::document::{DocumentError, Envelope};
use iocause_core::environment::Environment;
use iocause_diagnose::explanation::Explanation;
use iocause_experiment::comparison::Comparison;
use iocause_experiment::run_result::RunResult;
use iocause_experiment::survey::result::Survey;
use iocause_fix::result::FixResult;
use iocause_workload::plan::Plans;
use iocause_workload::trial::Trial;
use serde::de::DeserializeOwned;
use std::path::Path;

/// The body of a result.
pub trait Report {
    /// For a terminal.
    fn text(&self, environment: &Environment) -> String;

    /// One page that needs no other file.
    fn html(&self, environment: &Environment) -> String;

    /// Only a grid has rows and columns.
    fn csv(&self) -> Option<String> {
        None
    }
}

/// A result that was read back from its JSON.
pub struct SavedResult {
    pub kind: String,
    pub environment: Environment,
    pub body: Box<dyn Report>,
}

impl SavedResult {
    pub fn parse(json: &[u8]) -> Result<Self, DocumentError> {
        fn body<T: Report + DeserializeOwned + 'static>(
            envelope: &Envelope,
        ) -> Result<Box<dyn Report>, DocumentError> {
            Ok(Box::new(envelope.read::<T>()?))
        }
        let envelope = Envelope::open(json)?;
        let body = match envelope.kind.as_str() {
            "explain" => body::<Explanation>(&envelope)?,
            "fix" => body::<FixResult>(&envelope)?,
            "run" => body::<RunResult>(&envelope)?,
            "survey" => body::<Survey>(&envelope)?,
            "compare" => body::<Comparison>(&envelope)?,
            "plan" => body::<Plans>(&envelope)?,
            "receive" => body::<Trial>(&envelope)?,
            _ => return Err(DocumentError::UnknownKind(envelope.kind)),
        };
        Ok(Self { environment: envelope.environment()?, kind: envelope.kind, body })
    }
}

/// Paths are shown from here.
pub(crate) fn directory(environment: &Environment) -> &Path {
    Path::new(environment.storage.directory.as_deref().unwrap_or("/"))
}

impl Report for Explanation {
    fn text(&self, environment: &Environment) -> String {
        crate::explain::text(self, directory(environment))
    }

    fn html(&self, environment: &Environment) -> String {
        html::explain::page(self, environment)
    }
}

impl Report for FixResult {
    fn text(&self, environment: &Environment) -> String {
        crate::fix::text(self, directory(environment))
    }

    fn html(&self, environment: &Environment) -> String {
        html::fix::page(self, environment)
    }
}

impl Report for RunResult {
    fn text(&self, environment: &Environment) -> String {
        crate::run::text(self, environment)
    }

    fn html(&self, environment: &Environment) -> String {
        html::run::page(self, environment)
    }

    fn csv(&self) -> Option<String> {
        Some(crate::csv::grid(self))
    }
}

impl Report for Survey {
    fn text(&self, environment: &Environment) -> String {
        crate::survey::text(self, environment)
    }

    fn html(&self, environment: &Environment) -> String {
        html::survey::page(self, environment)
    }
}

impl Report for Comparison {
    fn text(&self, _: &Environment) -> String {
        crate::compare::text(self)
    }

    fn html(&self, environment: &Environment) -> String {
        html::compare::page(self, environment)
    }
}

impl Report for Plans {
    fn text(&self, _: &Environment) -> String {
        let texts = self.cells.iter().map(|cell| crate::plan::text(&cell.plan, &cell.target));
        texts.collect::<Vec<_>>().join("\n")
    }

    fn html(&self, environment: &Environment) -> String {
        html::plan::page(self, environment)
    }
}

/// What `iocause receive` saves.
impl Report for Trial {
    fn text(&self, _: &Environment) -> String {
        format!("{}\n{}", crate::trial::received(self), crate::trial::details(self))
    }

    fn html(&self, environment: &Environment) -> String {
        html::trial::receive_page(self, environment)
    }
}
