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
    /// Show who waits for storage, on which files, why, and who keeps it busy: now, or in the past
    Top(top::Args),
    /// Keep the history that top shows, and serve it as metrics
    Monitor(monitor::Args),
    /// Run a program with the waste in its file I/O removed, or help one that is running
    Fix(fix::Args),
    /// Run a workload in rounds, varying what you like, and report what the device did
    Run(run::Args),
    /// Measure this storage's ceilings, and say which classic problems it has
    Survey(survey::Args),
    /// Set saved results side by side, with intervals
    Compare(compare::Args),
    /// Show a saved result again, as text or as a page with pictures; export grids and recordings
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
