//! A stream of events as a workload.
//!
//! A [`Collector`] turns events into a [`Script`]: the calls in order, and scratch files that start
//! as the program's did. A script is a [`Workload`] as it stands, or after a proof's arm has
//! changed one thing in it. No path in a trace is ever opened: each only suggests a scratch name.

mod collector;
mod faults;
mod history;
mod naming;
mod part;
mod schedule;
pub mod source;

pub use collector::{Collector, Selection, is_refused, with_files};
pub use naming::harmless_name;
pub use part::{Limits, Part, PartChooser, RoundBudget};

use crate::{FileSpec, ParamError, Params, Settings, Workload};
use iocause_core::event::TaskId;
use iocause_core::op::{FileId, Op, OpenFlags};

/// A call to make again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub task: TaskId,
    pub start_ns: u64,
    /// Its file is a position in [`Script::files`].
    pub op: Op,
    /// The descriptor's flags that change how data moves.
    pub flags: OpenFlags,
    /// It was a page fault, and is made again through a mapping.
    pub is_mapped: bool,
}

impl Entry {
    /// The same task, time and flags, for another op.
    pub fn doing(self, op: Op) -> Self {
        Self { op, ..self }
    }

    /// Clears `flags`, on the descriptor and in an open.
    pub fn without(mut self, flags: OpenFlags) -> Self {
        self.flags -= flags;
        if let Op::Open { flags: opened, .. } = &mut self.op {
            *opened -= flags;
        }
        self
    }
}

/// The flags that an [`Entry`] keeps.
const IO_MODE_FLAGS: OpenFlags =
    OpenFlags::DIRECT.union(OpenFlags::SYNC).union(OpenFlags::DATA_SYNC);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScriptFile {
    /// The program's name for it, as findings show it.
    pub path: String,
    pub spec: FileSpec,
    pub block_bytes: u64,
    /// The directory that it is in, if the script uses that too.
    pub parent: Option<FileId>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Script {
    pub files: Vec<ScriptFile>,
    pub entries: Vec<Entry>,
    /// Sentences on how a replay differs from what was recorded.
    pub remarks: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Full,
    /// No call starts earlier than it did.
    Recorded,
}

/// The keys of `iocause run` for a trace.
#[derive(Debug, Clone)]
pub struct Keys {
    pub settings: Settings,
    pub pace: Pace,
    pub max_calls: u64,
    /// Every key with the value in force.
    pub params: Vec<(String, String)>,
}

impl Keys {
    /// A call takes about 80 bytes of memory.
    const MOST_CALLS: u64 = 64 << 20;

    pub fn take(name: &str, mut params: Params) -> Result<Self, ParamError> {
        let paces = [("full", Pace::Full), ("recorded", Pace::Recorded)];
        let pace = params.choice("pace", "full", &paces)?;
        let max_calls = params.size("calls", "4m", 1..=Self::MOST_CALLS)?;
        let settings = Settings::take(&mut params)?;
        Ok(Self { settings, pace, max_calls, params: params.finish(name)? })
    }
}

impl Script {
    pub fn workload(&self, name: &str, pace: Pace) -> Workload {
        let mut workload = Workload::new(name, Settings::default());
        workload.files = self.files.iter().map(|file| file.spec.clone()).collect();
        let mut growth = vec![(0u64, 0u64); self.files.len()];
        for entry in &self.entries {
            if let Op::Write { file, offset, len } | Op::Allocate { file, offset, len, .. } =
                entry.op
            {
                let (end, added_bytes) = &mut growth[file.0 as usize];
                *end = offset.saturating_add(len).max(*end);
                *added_bytes = added_bytes.saturating_add(len);
            }
        }
        for (file, (end, added_bytes)) in workload.files.iter_mut().zip(growth) {
            file.grows_to_bytes = end.min(file.start.space_bytes().saturating_add(added_bytes));
        }
        workload.phases.push(schedule::phase(self, pace));
        workload
    }

    pub fn file(&self, id: FileId) -> &ScriptFile {
        &self.files[id.0 as usize]
    }
}

#[cfg(test)]
mod tests;
