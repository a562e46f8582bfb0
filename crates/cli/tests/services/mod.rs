//! Watching whole services and machines: `explain --cgroup` and its kin, the `waits` tracer, and the
//! windows that it gives. Each test watches only a cgroup or a device that it made.

mod cgroups;
mod rig;
mod waits_tracer;
mod windows;
