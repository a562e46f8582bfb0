//! Sums a stream of events up in bounded memory. It is the only input to diagnosis.

mod attribution;
mod call_traffic;
mod coverage;
mod file;
mod files;
mod offsets;
mod plots;
mod scan;
mod tally;
mod timeline;
mod turns;
mod wall_time;
mod work;

pub use coverage::BlockUse;
pub use file::FileProfile;
pub use offsets::{OffsetMap, Touch};
pub use plots::CallLatencies;
pub use scan::Scan;
pub use tally::{Majority, Tally};
pub use timeline::{DevicePoint, Timeline};
pub use turns::{DeviceTurns, Turns};
pub use wall_time::{TimeShare, TimeUse, WallTime};
pub use work::Work;

use crate::finding::Process;
use call_traffic::CallTraffic;
use files::Files;
use iocause_cache::policy::LruMap;
use iocause_core::event::{Call, Direction, Event, EventSink, Stack, StackId, TaskId, Traffic};
use iocause_core::evidence::{Evidence, Facts};
use iocause_core::{Counts, Op};
use plots::Plots;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::Arc;

const REMEMBERED_TASKS: usize = 1 << 14;
const MAX_STACKS: usize = 1 << 11;
const MAX_NOT_VISIBLE: usize = 32;

#[derive(Debug)]
pub struct Profile {
    evidence: Evidence,
    elapsed_ns: Option<u64>,
    events: u64,
    lost_events: u64,
    not_visible: BTreeSet<String>,
    files: Files,
    tasks: LruMap<TaskId, Task>,
    stacks: FxHashMap<StackId, Stack>,
    timeline: Timeline,
    turns: Turns,
    metadata_reads: Tally,
    metadata_writes: Tally,
    plots: Option<Box<Plots>>,
}

#[derive(Debug, Default)]
struct Task {
    process: Option<Arc<Process>>,
    /// Traffic that waits for the call that caused it.
    caused: CallTraffic,
}

impl Profile {
    pub fn new(evidence: Evidence) -> Self {
        Self {
            evidence,
            elapsed_ns: None,
            events: 0,
            lost_events: 0,
            not_visible: BTreeSet::new(),
            files: Files::default(),
            tasks: LruMap::new(REMEMBERED_TASKS),
            stacks: FxHashMap::default(),
            timeline: Timeline::default(),
            turns: Turns::default(),
            metadata_reads: Tally::default(),
            metadata_writes: Tally::default(),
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

    pub fn lost_events(&self) -> u64 {
        self.lost_events
    }

    /// The share of all events that was lost.
    pub fn lost_share(&self) -> f64 {
        self.lost_events as f64 / self.events.saturating_add(self.lost_events).max(1) as f64
    }

    pub fn not_visible(&self) -> impl Iterator<Item = &str> {
        self.not_visible.iter().map(String::as_str)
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

    fn record_call(&mut self, call: &Call) {
        let task = self.tasks.get_or_default(call.task);
        let file = self.files.get(call.op.file());
        let blocked_ns = file.record_call(call, &task.caused, task.process.as_ref());
        let is_loading = file.is_loaded_code();
        self.timeline.record_call(call, blocked_ns, is_loading);
        if let Some(plots) = self.plots.as_mut().filter(|_| !is_loading) {
            plots.record_call(call, &task.caused);
        }
        if !task.caused.is_empty() {
            if matches!(call.op, Op::Write { .. }) {
                self.timeline.record_hidden_read(call.start_ns, task.caused.cached_reads.bytes);
            }
            task.caused.clear();
        }
        match call.op {
            Op::Rename { file, to } if call.result.is_ok() => self.files.rename(file, to),
            _ => self.files.keep_bounded(),
        }
    }

    fn record_traffic(&mut self, traffic: &Traffic) {
        if traffic.is_metadata {
            let tally = match traffic.direction {
                Direction::Read => &mut self.metadata_reads,
                Direction::Write => &mut self.metadata_writes,
            };
            return tally.record(traffic.requests.unwrap_or(0).into(), traffic.bytes, 0);
        }
        if let Some(caller) = traffic.caller {
            self.tasks.get_or_default(caller).caused.add(traffic);
        }
        let file = match traffic.file {
            Some(id) => self.files.get(id),
            None => self.files.others_mut(),
        };
        file.record_traffic(traffic);
        if !file.is_loaded_code() {
            self.timeline.record_traffic(traffic);
            self.plots.iter_mut().for_each(|plots| plots.record_traffic(traffic));
            if !self.evidence.has(Facts::PREDICTED_TRAFFIC) {
                self.turns.record(file.info.inode.map(|inode| inode.device), traffic);
            }
        }
        self.files.keep_bounded();
    }
}

impl EventSink for Profile {
    fn record(&mut self, event: &Event) {
        self.events += 1;
        match event {
            Event::Call(call) => self.record_call(call),
            Event::Traffic(traffic) => self.record_traffic(traffic),
            Event::Span(span) => self.timeline.record_span(span),
            Event::File(info) => self.files.describe(info),
            Event::Mapped { file, offset, len } => {
                self.files.get(*file).record_mapped(*offset, *len);
                self.files.keep_bounded();
            }
            Event::Task(info) => {
                let process = Process { program: info.program.clone(), pid: info.pid };
                self.tasks.get_or_default(info.id).process = Some(Arc::new(process));
            }
            Event::Stack(stack) => {
                if self.stacks.len() < MAX_STACKS || self.stacks.contains_key(&stack.id) {
                    self.stacks.insert(stack.id, stack.clone());
                }
            }
            Event::NotVisible(what) => {
                if self.not_visible.len() < MAX_NOT_VISIBLE {
                    self.not_visible.insert(what.clone());
                }
            }
            Event::Lost(count) => self.lost_events = self.lost_events.saturating_add(*count),
            Event::End { elapsed_ns } => self.elapsed_ns = Some(*elapsed_ns),
        }
    }
}
