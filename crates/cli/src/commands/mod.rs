//! One module for each command.

mod compare;
mod compat;
mod explain;
mod fix;
mod generate;
mod lab;
mod machine;
mod monitor;

mod receive;
mod report;
mod run;
mod send;
mod survey;
mod top;

pub use compat::with_peer_of_link;

use crate::exit::CommandResult;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say why a program's file I/O is slow: which file, which mechanism, what to change
    Explain(explain::Args),
    /// Show which processes wait for the disks, why, and which keep them busy, now or in the past
    Top(top::Args),
    /// Record what top shows, for later, and serve it as Prometheus metrics
    Monitor(monitor::Args),
    /// Speed up a program's file I/O without changing it, by prefetching or by batching its writes
    Fix(fix::Args),
    /// Benchmark storage with a fio job or a built-in workload, repeated to give confidence intervals
    Run(run::Args),
    /// Measure this storage's IOPS, throughput and fsync latency, and test it for common problems
    Survey(survey::Args),
    /// Compare saved results of run, with confidence intervals
    Compare(compare::Args),
    /// Show a saved result again, as text or as a page with pictures; export it as CSV, or a recording for Perfetto
    Report(report::Args),
    /// Run a command in a throwaway filesystem, on real storage or an emulated disk (needs root)
    Lab(lab::Args),
    /// Stand in for fio, PostMark or bonnie++, with its flags and its output
    Compat(compat::Args),
    Send(send::Args),
    Receive(receive::Args),
    /// Print the man page, or a shell's completions
    Generate(generate::Args),
}

impl Command {
    pub fn run(self) -> CommandResult {
        match self {
            Self::Explain(args) => explain::run(args),
            Self::Top(args) => top::run(args),
            Self::Monitor(args) => monitor::run(args),
            Self::Fix(args) => fix::run(args),
            Self::Run(args) => run::run(args),
            Self::Survey(args) => survey::run(args),
            Self::Compare(args) => compare::run(args),
            Self::Report(args) => report::run(args),
            Self::Lab(args) => lab::run(args),
            Self::Compat(args) => compat::run(args),
            Self::Send(args) => send::run(args),
            Self::Receive(args) => receive::run(args),
            Self::Generate(args) => generate::run(args),
        }
    }
}
