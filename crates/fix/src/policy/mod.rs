//! What `iocause fix` does about a stream of calls.
//!
//! The [`Advisor`] turns calls into advice for the kernel. The [`CallInterpolator`] rebuilds those
//! calls from the few that a sampler catches. The [`Coalescer`] says which writes the shim would make.

mod advisor;
mod backoff;
mod coalescer;
mod interpolator;

pub use advisor::Advisor;
pub use coalescer::Coalescer;
pub(crate) use interpolator::{CallInterpolator, CallSample};
