//! Sums a stream of events up in bounded memory. It is the only input to diagnosis.

mod attribution;
mod call_traffic;
mod coverage;
mod devices;
mod file;
mod files;
mod host;
mod offsets;
mod plots;
mod processes;
mod rewrites;
mod scan;
mod stream;
mod sums;
mod tally;
mod timeline;
mod turns;
mod waits;
mod wall_time;
mod work;

pub use coverage::BlockUse;
pub use devices::{Device, Window};
pub use file::FileProfile;
pub use offsets::{OffsetMap, Touch};
pub use plots::CallLatencies;
pub use processes::Processes;
pub use scan::Scan;
pub use tally::{Majority, Tally};
pub use timeline::{DevicePoint, Timeline};
pub use turns::{DeviceTurns, Turns};
pub use waits::{FileWait, LongWait, WaitTally};
pub use wall_time::{TimeShare, TimeUse, WallTime};
pub use work::Work;

use crate::wait_table::WaitClass;
use call_traffic::CallTraffic;
use files::Files;
use host::Host;
use iocause_cache::policy::LruMap;
use iocause_core::Counts;
use iocause_core::event::Process;
use iocause_core::event::{Direction, Stack, StackId, TaskId};
use iocause_core::evidence::{Evidence, Facts};
use iocause_core::op::FileId;
use iocause_core::wait::CallKind;
use plots::Plots;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use waits::{CallWaits, WaitHistory};

const REMEMBERED_TASKS: usize = 1 << 14;

#[derive(Debug)]
pub struct Profile {
    evidence: Evidence,
    elapsed_ns: Option<u64>,
    events: u64,
    lost_events: u64,
    process_count: u64,
    recent_pids: LruMap<u32, ()>,
    /// In words, each with the facts that it leaves a gap in.
    not_visible: BTreeMap<String, Facts>,
    files: Files,
    tasks: LruMap<TaskId, Task>,
    stacks: FxHashMap<StackId, Stack>,
    classes: FxHashMap<(StackId, CallKind), WaitClass>,
    calls_in_progress: FxHashMap<TaskId, CallWaits>,
    waits: WaitHistory,
    host: Host,
    timeline: Timeline,
    turns: Turns,
    metadata_reads: Tally,
    metadata_writes: Tally,
    kernel_cpu_ns: u64,
    plots: Option<Box<Plots>>,
}

#[derive(Debug, Default)]
struct Task {
    process: Option<Arc<Process>>,
    /// Traffic that waits for the call that caused it.
    caused: CallTraffic,
    /// The file that a copy in progress reads, and whether the device read any of it.
    copy_source: Option<(FileId, bool)>,
}

impl Profile {
    pub fn new(evidence: Evidence) -> Self {
        Self {
            evidence,
            elapsed_ns: None,
            events: 0,
            lost_events: 0,
            process_count: 0,
            recent_pids: LruMap::new(REMEMBERED_TASKS),
            not_visible: BTreeMap::new(),
            files: Files::default(),
            tasks: LruMap::new(REMEMBERED_TASKS),
            stacks: FxHashMap::default(),
            classes: FxHashMap::default(),
            calls_in_progress: FxHashMap::default(),
            waits: WaitHistory::default(),
            host: Host::default(),
            timeline: Timeline::default(),
            turns: Turns::default(),
            metadata_reads: Tally::default(),
            metadata_writes: Tally::default(),
            kernel_cpu_ns: 0,
            plots: None,
        }
    }

    /// As [`Self::new`], and also keeps latencies and offsets if the source reports single calls.
    pub fn with_plots(evidence: Evidence) -> Self {
        Self { plots: evidence.has(Facts::EVERY_CALL).then(Box::default), ..Self::new(evidence) }
    }

    pub fn latencies(&self) -> CallLatencies {
        self.plots.as_ref().map(|plots| plots.latencies()).unwrap_or_default()
    }

    /// Of the costliest files. A log without times has none.
    pub fn offset_maps(&self) -> Vec<OffsetMap> {
        let plots = self.plots.as_ref().filter(|_| self.elapsed_ns() > 0);
        let is_predicted = self.evidence.has(Facts::PREDICTED_TRAFFIC);
        plots.map(|plots| plots.maps(self.files(), is_predicted)).unwrap_or_default()
    }

    pub fn evidence(&self) -> Evidence {
        self.evidence
    }

    /// Until the stream has ended, the time of its latest event.
    pub fn elapsed_ns(&self) -> u64 {
        self.elapsed_ns.unwrap_or(self.timeline.end_ns())
    }

    pub fn process_count(&self) -> u64 {
        self.process_count
    }

    /// From a source of sums, the time on a CPU that may have been in file calls that it did not see.
    pub fn kernel_cpu_ns(&self) -> u64 {
        self.kernel_cpu_ns
    }

    pub fn lost_events(&self) -> u64 {
        self.lost_events
    }

    /// The share of all events that was lost.
    pub fn lost_share(&self) -> f64 {
        self.lost_events as f64 / self.events.saturating_add(self.lost_events).max(1) as f64
    }

    pub fn not_visible(&self) -> impl Iterator<Item = &str> {
        self.not_visible.keys().map(String::as_str)
    }

    /// What was not visible and could hide a cause, and the facts that each leaves a gap in.
    pub fn gaps(&self) -> impl Iterator<Item = (&str, Facts)> {
        let all = self.not_visible.iter().map(|(what, facts)| (what.as_str(), *facts));
        all.filter(|(_, facts)| !facts.is_empty())
    }

    fn unseen(&self) -> Facts {
        self.not_visible.values().copied().collect()
    }

    pub fn waits(&self) -> &WaitHistory {
        &self.waits
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Holds the waits that have no file, such as those of `sync`.
    pub fn no_file(&self) -> &FileProfile {
        self.files.no_file()
    }

    /// Every file, with the two above that stand for others.
    pub fn all_files(&self) -> impl Iterator<Item = &FileProfile> {
        self.files().chain([self.other_files(), self.no_file()])
    }

    /// The files that are kept singly, in no order.
    pub fn files(&self) -> impl Iterator<Item = &FileProfile> {
        self.files.iter()
    }

    /// The sum of the files that were too many to keep singly, and of traffic with no known file.
    pub fn other_files(&self) -> &FileProfile {
        self.files.others()
    }

    pub fn stack(&self, id: StackId) -> Option<&Stack> {
        self.stacks.get(&id)
    }

    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    pub fn turns(&self) -> &Turns {
        &self.turns
    }

    /// The filesystem's own blocks that the program's tasks read or wrote.
    pub fn metadata_traffic(&self, direction: Direction) -> Tally {
        match direction {
            Direction::Read => self.metadata_reads,
            Direction::Write => self.metadata_writes,
        }
    }

    /// The counts of all data files together, without the loading of programs.
    pub fn totals(&self) -> Counts {
        let mut sum = self.other_files().summary();
        for file in self.files().filter(|file| !file.is_loaded_code()) {
            sum.add_totals(file);
        }
        sum.counts(self.evidence)
    }
}
