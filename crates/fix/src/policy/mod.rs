//! What `iocause fix` does about a stream of calls.
//!
//! The [`Advisor`] turns calls into advice for the kernel. [`Trails`] rebuilds those calls from the
//! few that a sampler catches. The [`Coalescer`] says which writes the shim would make.

mod advisor;
mod coalescer;
mod trails;
mod usage;

pub use advisor::Advisor;
pub use coalescer::Coalescer;
pub use trails::{Sighting, Trails};
