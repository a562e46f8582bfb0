//! The screen of `top`. It holds what the user has chosen, and draws whichever overview it is given.

mod draw;
mod state;

pub use draw::Shown;
pub use state::{Request, Viewer};
