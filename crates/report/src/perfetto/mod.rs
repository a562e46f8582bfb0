//! A stream of events as a trace that Perfetto opens, written as it comes in bounded memory.
//!
//! Each task gets tracks of its file calls, its waits and its state. The program's traffic gets its
//! requests and running totals, and each disk its load.

mod lanes;
mod load;
mod names;
mod packets;

use crate::report::TraceWriter;
use iocause_core::event::{Call, Direction, Span, StackId, TaskId, TaskInfo, Traffic};
use iocause_core::evidence::Facts;
use iocause_core::file_table::{FileTable, LruMap};
use iocause_core::text::{printable, show_name};
use iocause_core::wait::Wait;
use iocause_core::{Event, EventSink, Evidence, FileId, Op};
use lanes::Lanes;
use load::Loads;
use packets::{Detail, Packets, Track};
use std::io::{self, Write};

const REMEMBERED_TASKS: usize = 1 << 13;
const REMEMBERED_STACKS: usize = 1 << 14;
const FIRST_TRACK: &str = "iocause";

pub(crate) fn begins(head: &[u8]) -> bool {
    let mut first_packet = Vec::new();
    Packets::new(&mut first_packet).track(FIRST_TRACK, None);
    head.starts_with(&first_packet)
}

pub struct PerfettoWriter<W> {
    packets: Packets<W>,
    paths: LruMap<FileId, String>,
    tasks: LruMap<TaskId, Task>,
    /// Kernel frames.
    stacks: LruMap<StackId, Vec<String>>,
    loads: Loads,
    evidence: Evidence,
    subject: String,
    watch: Track,
    device: Option<Track>,
    /// Reads, then writes. A direction with no traffic has no tracks, and so claims no zero.
    flows: [Option<Flow>; 2],
    latest_ns: u64,
}

#[derive(Default)]
struct Task {
    title: Option<String>,
    group: Option<Track>,
    calls: Lanes,
    waits: Lanes,
    states: Lanes,
    /// What the device has read into the cache for the call in progress, and of which file.
    cached_read: Option<(Option<FileId>, u64)>,
}

struct Flow {
    requests: Track,
    total: Track,
    total_bytes: u64,
    latest_ns: u64,
}

impl<W: Write> PerfettoWriter<W> {
    /// `subject` is what was watched. `out` should be buffered.
    pub fn new(out: W, subject: &str, evidence: Evidence) -> Self {
        let mut packets = Packets::new(out);
        Self {
            watch: packets.track(FIRST_TRACK, None),
            packets,
            paths: LruMap::new(FileTable::REMEMBERED_PATHS),
            tasks: LruMap::new(REMEMBERED_TASKS),
            stacks: LruMap::new(REMEMBERED_STACKS),
            loads: Loads::default(),
            evidence,
            subject: printable(subject),
            device: None,
            flows: [None, None],
            latest_ns: 0,
        }
    }

    fn path(&mut self, name: &str, file: Option<FileId>) -> Option<Detail> {
        Some(Detail::text(name, self.paths.get(&file?)?))
    }

    fn task_starts(&mut self, info: &TaskInfo) {
        let TaskInfo { id: TaskId(thread), pid, program } = info;
        let thread = if thread == pid { String::new() } else { format!(", thread {thread}") };
        let title = Some(format!("{} (pid {pid}{thread})", printable(program)));
        let task = self.tasks.get_or_default(info.id);
        if task.title != title {
            *task = Task { title, ..Task::default() };
        }
    }

    fn call(&mut self, call: &Call) {
        let new_name = if let Op::Rename { to, .. } = call.op { Some(to) } else { None };
        let paths = [self.path("file", Some(call.op.file())), self.path("to", new_name)];
        let mut details: Vec<Detail> =
            paths.into_iter().flatten().chain(names::figures(call)).collect();
        let mut name = names::call(call).to_owned();
        let cached_read = self.tasks.get_or_default(call.task).cached_read.take();
        let is_own = |(file, _): &(Option<FileId>, u64)| file.is_none_or(|it| it == call.op.file());
        if let Some((_, bytes)) = cached_read.filter(is_own) {
            details.push(Detail::number("device_read_bytes", bytes));
            if matches!(call.op, Op::Write { .. }) {
                name += " with hidden read";
            }
        }
        if !self.evidence.has(Facts::EVERY_CALL) {
            name += " (sampled)";
        }
        let elapsed_ns = call.timing.map(|timing| timing.elapsed_ns);
        self.place(call.task, Row::Calls, call.start_ns, elapsed_ns, &name, details);
    }

    fn span(&mut self, span: &Span) {
        let name = names::activity(span.activity);
        self.place(span.task, Row::States, span.start_ns, Some(span.duration_ns), name, Vec::new());
    }

    fn wait(&mut self, wait: &Wait) {
        let file = self.path("file", wait.file);
        let frames = wait.stack.and_then(|id| self.stacks.get(&id)).map_or(&[][..], |it| it);
        let name = names::wait(wait, frames);
        let details = file.into_iter().chain(names::wait_details(wait, frames)).collect();
        self.place(wait.task, Row::Waits, wait.start_ns, Some(wait.duration_ns), &name, details);
    }

    /// What has no duration is an instant.
    fn place(
        &mut self,
        id: TaskId,
        row: Row,
        start_ns: u64,
        duration_ns: Option<u64>,
        name: &str,
        details: Vec<Detail>,
    ) {
        let (task, packets) = (self.tasks.get_or_default(id), &mut self.packets);
        let group = *task.group.get_or_insert_with(|| {
            packets.track(task.title.get_or_insert_with(|| format!("task {}", id.0)), None)
        });
        let (lanes, title) = match row {
            Row::Calls => (&mut task.calls, "file calls"),
            Row::Waits => (&mut task.waits, "waits"),
            Row::States => (&mut task.states, "state"),
        };
        let times = [start_ns, start_ns.saturating_add(duration_ns.unwrap_or(0))];
        match lanes.take(times, title, group, packets) {
            (track, true) if duration_ns.is_some() => packets.slice(track, times, name, details),
            (track, _) => packets.instant(track, start_ns, name, details),
        }
        self.latest_ns = self.latest_ns.max(times[1]);
    }

    fn traffic(&mut self, traffic: &Traffic) {
        let is_read = traffic.direction == Direction::Read;
        let is_cached_read = is_read && !traffic.is_direct && !traffic.is_metadata;
        if let Some(caller) = traffic.caller.filter(|_| is_cached_read) {
            let so_far = &mut self.tasks.get_or_default(caller).cached_read;
            let earlier = so_far.filter(|(file, _)| *file == traffic.file).map_or(0, |it| it.1);
            *so_far = Some((traffic.file, earlier.saturating_add(traffic.bytes)));
        }
        let figures = [
            ("offset", traffic.offset),
            ("bytes", Some(traffic.bytes)),
            ("requests", traffic.requests.map(u64::from)),
            ("caused_by_task", traffic.caller.map(|task| task.0.into())),
        ];
        let figures = figures.into_iter().filter_map(|(name, it)| Some(Detail::number(name, it?)));
        let details = self.path("file", traffic.file).into_iter().chain(figures).collect();

        let packets = &mut self.packets;
        let is_predicted = self.evidence.has(Facts::PREDICTED_TRAFFIC);
        let title = if is_predicted { "device (predicted)" } else { "device" };
        let device = *self.device.get_or_insert_with(|| packets.track(title, None));
        let (verb, done) = if is_read { ("read", "read") } else { ("write", "written") };
        let flow = self.flows[usize::from(!is_read)].get_or_insert_with(|| Flow {
            requests: packets.track(&format!("{verb}s"), Some(device)),
            total: packets.byte_counter(&format!("file data {done} so far"), device),
            total_bytes: 0,
            latest_ns: 0,
        });
        let source = if traffic.is_metadata { "metadata" } else { "device" };
        packets.instant(flow.requests, traffic.time_ns, &format!("{source} {verb}"), details);
        if !traffic.is_metadata {
            // Events of different tasks can be slightly out of order, but a total never falls.
            flow.latest_ns = flow.latest_ns.max(traffic.time_ns);
            flow.total_bytes = flow.total_bytes.saturating_add(traffic.bytes);
            packets.count(flow.total, flow.latest_ns, flow.total_bytes);
        }
    }

    fn remark(&mut self, name: &str, detail: Detail) {
        self.packets.instant(self.watch, self.latest_ns, name, vec![detail]);
    }
}

#[derive(Clone, Copy)]
enum Row {
    Calls,
    Waits,
    States,
}

impl<W: Write> TraceWriter for PerfettoWriter<W> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.packets.finish()
    }
}

impl<W: Write> EventSink for PerfettoWriter<W> {
    fn record(&mut self, event: &Event) {
        match event {
            Event::File(info) => self.paths.insert(info.id, show_name(&info.path)),
            Event::Task(info) => self.task_starts(info),
            Event::Call(call) => self.call(call),
            Event::Span(span) => self.span(span),
            Event::Traffic(traffic) => self.traffic(traffic),
            Event::Lost(count) => self.remark("events lost", Detail::number("count", *count)),
            Event::Stack(stack) => self.stacks.insert(stack.id, stack.kernel_frames.clone()),
            Event::Wait(wait) => self.wait(wait),
            Event::Surroundings(it) => self.loads.record(it, &mut self.packets),
            Event::NotVisible(what) | Event::Unseen { what, .. } => {
                self.remark("not visible", Detail::text("what", &printable(what)))
            }
            Event::End { elapsed_ns } => {
                let details = vec![Detail::text("tracer", self.evidence.tracer.name())];
                self.packets.slice(self.watch, [0, *elapsed_ns], &self.subject, details);
            }
            Event::CopyUp { .. } | Event::Sums { .. } | Event::Mapped { .. } => {}
        }
    }
}
