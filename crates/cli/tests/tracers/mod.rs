//! Every tracer against real programs: the calls it sees, the causes it finds, and what it leaves alone.

mod attach;
mod behaviour;
mod bpf_events;
mod causes;
mod known_calls;
mod load;
mod old_kernels;
mod postgres;
mod ptrace;
mod stacked;
mod surroundings;
mod waits;
