//! One self-contained page for each kind of result.
//!
//! [`chart`] draws figures and knows nothing of I/O. [`section`] turns parts of a result into
//! figures, and the modules here put the sections of one kind of result on a [`page::Page`].
//! Every list is cut short and every text clipped, so a page stays small whatever it is given.

mod chart;
pub mod compare;
pub mod explain;
pub mod fix;
mod page;
pub mod plan;
pub mod run;
mod section;
pub mod survey;
pub mod top;
pub mod trial;
mod words;

pub(crate) use page::begins;
