//! Every kind of result, and the forms that it can take.

use crate::html;
use crate::report::Report;
use crate::screen::Screen;
use iocause_core::document::{DocumentError, Envelope};
use iocause_core::environment::Environment;
use iocause_diagnose::explanation::Explanation;
use iocause_experiment::comparison::Comparison;
use iocause_experiment::run_result::RunResult;
use iocause_experiment::survey::result::Survey;
use iocause_fix::result::FixResult;
use iocause_monitor::overview::Overview;
use iocause_workload::plan::Plans;
use iocause_workload::trial::Trial;
use serde::de::DeserializeOwned;
use std::path::Path;

type ReadBody = fn(&Envelope) -> Result<Box<dyn Report>, DocumentError>;

/// Each value of `kind` in a saved result, with the type of its body.
const KINDS: &[(&str, ReadBody)] = &[
    ("explain", read::<Explanation>),
    ("top", read::<Overview>),
    ("fix", read::<FixResult>),
    ("run", read::<RunResult>),
    ("survey", read::<Survey>),
    ("compare", read::<Comparison>),
    ("plan", read::<Plans>),
    ("receive", read::<Trial>),
];

fn read<T: Report + DeserializeOwned + 'static>(
    envelope: &Envelope,
) -> Result<Box<dyn Report>, DocumentError> {
    Ok(Box::new(envelope.read::<T>()?))
}

/// A result that was read back from its JSON.
pub struct SavedResult {
    pub kind: String,
    pub environment: Environment,
    pub body: Box<dyn Report>,
}

impl SavedResult {
    pub fn parse(json: &[u8]) -> Result<Self, DocumentError> {
        let envelope = Envelope::open(json)?;
        let Some((_, read)) = KINDS.iter().find(|(kind, _)| *kind == envelope.kind) else {
            return Err(DocumentError::UnknownKind(envelope.kind));
        };
        let body = read(&envelope)?;
        Ok(Self { environment: envelope.environment()?, kind: envelope.kind, body })
    }
}

/// Paths are shown from here.
pub(crate) fn directory(environment: &Environment) -> &Path {
    Path::new(environment.storage.directory.as_deref().unwrap_or("/"))
}

impl Report for Explanation {
    fn edit_command_lines(&mut self, edit: &dyn Fn(&str) -> String) {
        let subject = edit(&self.subject);
        for advice in self.diagnosis.findings.iter_mut().flat_map(|finding| &mut finding.advice) {
            for text in advice.command.iter_mut().chain([&mut advice.text]) {
                *text = text.replace(&self.subject, &subject);
            }
        }
        (self.subject, self.arguments) = (subject, edit(&self.arguments));
    }

    fn text(&self, environment: &Environment) -> String {
        self.text_on(Screen::default(), environment)
    }

    fn text_on(&self, screen: Screen, environment: &Environment) -> String {
        crate::explain::text_on(screen, self, directory(environment))
    }

    fn html(&self, environment: &Environment) -> String {
        html::explain::page(self, environment)
    }
}

impl Report for Overview {
    fn text(&self, environment: &Environment) -> String {
        self.text_on(Screen::default(), environment)
    }

    fn text_on(&self, screen: Screen, _: &Environment) -> String {
        crate::top::text::report(self, screen)
    }

    fn html(&self, environment: &Environment) -> String {
        html::top::page(self, environment)
    }
}

impl Report for FixResult {
    fn edit_command_lines(&mut self, edit: &dyn Fn(&str) -> String) {
        self.arguments = edit(&self.arguments);
    }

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

    fn grid(&self) -> Option<&RunResult> {
        Some(self)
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
