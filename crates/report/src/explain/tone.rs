//! The colour of a verdict.

use anstyle::{AnsiColor, Style};

/// How a verdict should strike the reader.
#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Problem,
    Fine,
    Doubt,
}

impl Tone {
    pub(crate) fn style(self) -> Style {
        let colour = match self {
            Tone::Problem => AnsiColor::Red,
            Tone::Fine => AnsiColor::Green,
            Tone::Doubt => AnsiColor::Yellow,
        };
        colour.on_default().bold()
    }
}
