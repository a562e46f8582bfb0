//! The forms of an overview: a report, and a screen that follows keys.

pub(crate) mod rows;
mod screen;
pub(crate) mod text;
pub(crate) mod words;

pub use screen::{Request, Shown, Viewer};
