//! Follows a log line by line: whose each line is, when it was, and which tasks are alive.

use super::arguments::{self, Arguments};
use super::calls::{CallParser, LogState};
use super::files::Files;
use super::stitch::{self, Pending, Piece};
use super::style::{FilterDetector, Style};
use super::syntax::{self, Prefix, Return, SECOND_NS, Stamp};
use super::tasks::{Resources, Task, shared};
use crate::lines::Line;
use crate::syscalls::Syscall;
use iocause_core::event::{Event, EventSink, TaskId, TaskInfo};
use iocause_core::text::from_os;
use iocause_core::units::show_plural;
use rustc_hash::FxHashMap;

/// A filtered log may show no exits. Past this many tasks, the idler half is forgotten.
const MAX_TASKS: usize = 1 << 14;
const MAX_EARLY_BYTES: usize = 4 << 20;
/// Printing a report takes this many writes on descriptors that a log never explains.
const HARMLESS_UNPLACED_CALLS: u64 = 100;
const DAY_NS: u64 = 24 * 3600 * SECOND_NS;

#[derive(Default)]
struct Clock {
    first_ns: Option<u64>,
    days: u64,
    now_ns: u64,
}

impl Clock {
    fn show(&mut self, stamp: Stamp) {
        let (Stamp::OfDay(ns) | Stamp::Date(ns) | Stamp::Step(ns)) = stamp;
        let first_ns = *self.first_ns.get_or_insert(ns);
        let since_first = |days: u64| ns.saturating_add(days.saturating_mul(DAY_NS));
        self.now_ns = match stamp {
            Stamp::Step(_) => self.now_ns.saturating_add(ns),
            Stamp::Date(_) => ns.saturating_sub(first_ns),
            Stamp::OfDay(_) => {
                let previous_ns = first_ns.saturating_add(self.now_ns);
                self.days +=
                    u64::from(since_first(self.days) < previous_ns.saturating_sub(DAY_NS / 2));
                since_first(self.days).saturating_sub(first_ns)
            }
        };
    }
}

fn is_tagged(line: &[u8]) -> bool {
    memchr::memmem::find(line, stitch::TAG).is_some()
}

pub struct Reader<'s> {
    state: LogState<'s>,
    style: Style,
    clock: Clock,
    end_ns: u64,
    /// By the id on their lines. The first task is under 0 for as long as its lines have none.
    tasks: FxHashMap<u32, Task>,
    /// What a task whose birth the log does not show is taken to be a thread of.
    first_task: Task,
    unfinished: FxHashMap<u32, Pending>,
    broken: Option<(u32, Pending)>,
    /// Whether the line of the broken call had a tag.
    was_tagged: bool,
    /// A child can run before its parent's `clone` returns, which is what says whose child it is.
    early: Vec<(u32, Pending)>,
    early_bytes: usize,
    has_seen_pids: bool,
    has_read_a_call: bool,
    filter_detector: FilterDetector,
    children: u64,
    /// The child that the last line made.
    pub new_child: Option<u32>,
    pub is_cut: bool,
}

impl<'s> Reader<'s> {
    pub fn new(style: &Style, sink: &'s mut dyn EventSink) -> Self {
        let resources = Resources::new(style.first_directory.clone().unwrap_or_default());
        let (resources, program) = (shared(resources), "the program".to_owned());
        Self {
            state: LogState {
                sink,
                files: Files::new(),
                delay_ns: style.delay_ns.filter(|_| style.is_timed()),
                unplaced_calls: 0,
                unreadable_calls: 0,
                held_runs: 0,
                has_mapped_data: false,
                has_used_ring: false,
                has_raw_flags: false,
            },
            style: style.clone(),
            clock: Clock::default(),
            end_ns: 0,
            tasks: FxHashMap::default(),
            first_task: Task { id: TaskId(0), pid: 0, program, resources, free_ns: 0 },
            unfinished: FxHashMap::default(),
            broken: None,
            was_tagged: false,
            early: Vec::new(),
            early_bytes: 0,
            has_seen_pids: false,
            has_read_a_call: false,
            filter_detector: FilterDetector::default(),
            children: 0,
            new_child: None,
            is_cut: false,
        }
    }

    /// `owner` is the task whose own file, from `-ff`, the line is in.
    pub fn line(&mut self, line: &Line, owner: Option<u32>) {
        let line = Line { text: &syntax::without_colors(line.text), ..*line };
        let (mut prefix, mut piece) = stitch::classify(line.text);
        // Among tagged lines, one without a tag goes on from the last, whatever it looks like.
        let is_continuation = self.broken.is_some() && self.was_tagged && !is_tagged(line.text);
        if piece == Piece::Other || is_continuation {
            if self.continue_broken(line.text) {
                return;
            }
            (prefix, piece) = stitch::classify_after_output(line.text);
        }
        if !line.has_newline && self.looks_cut(&piece) {
            self.is_cut = true;
            return;
        }
        if piece == Piece::Other {
            return;
        }
        prefix.stamp.into_iter().for_each(|stamp| self.clock.show(stamp));
        let now_ns = self.clock.now_ns;
        self.end_ns = self.end_ns.max(now_ns);
        let key = self.identify(Prefix { pid: owner.or(prefix.pid), ..prefix }, &piece);
        self.filter_detector.note(&piece);
        self.has_read_a_call |= matches!(piece, Piece::Ignored);
        self.abandon_broken();
        self.was_tagged =
            matches!(piece, Piece::Broken(..) | Piece::Resumed(_)) && is_tagged(line.text);
        match piece {
            Piece::Whole(syscall, text, returned) => {
                self.whole(key, syscall, now_ns, text, returned)
            }
            Piece::Unfinished(syscall, text) => {
                self.suspend(key, Pending::new(syscall, now_ns, text))
            }
            Piece::Broken(syscall, text) => {
                self.broken = Some((key, Pending::new(syscall, now_ns, text)));
            }
            Piece::Resumed(rest) => {
                self.broken = self.unfinished.remove(&key).map(|pending| (key, pending));
                if !self.continue_broken(rest) {
                    self.broken.iter_mut().for_each(|(_, pending)| pending.text.extend(rest));
                }
            }
            Piece::Superseded(thread) => {
                let exec = self.unfinished.remove(&thread);
                self.unfinished.extend(exec.map(|exec| (key, exec)));
                self.tasks.remove(&thread);
            }
            Piece::Exited | Piece::Killed => self.exited(key),
            Piece::Ignored | Piece::Signal | Piece::Other => {}
        }
    }

    /// Whether a last line may have lost its end. `= 40` may be what is left of `= 4096`.
    fn looks_cut(&self, piece: &Piece) -> bool {
        match piece {
            Piece::Whole(_, _, returned) if self.style.delay_ns.is_some() => {
                returned.duration_ns.is_none() && returned.result.is_some()
            }
            Piece::Whole(Syscall::Transfer(..), text, returned) => {
                let mut rest = Arguments(text);
                let mut lengths = [rest.pop(), rest.pop()].into_iter().flatten();
                lengths.clone().all(|len| len != returned.text)
                    && lengths.any(|len| len.starts_with(returned.text))
            }
            Piece::Broken(..) | Piece::Other => true,
            _ => false,
        }
    }

    /// Takes `rest` as the end of the broken call, if it can be that.
    fn continue_broken(&mut self, rest: &[u8]) -> bool {
        let start = stitch::strip_unfinished(rest);
        let can_end = |_: &mut _| start.is_some() || syntax::split_return(rest).is_some();
        let Some((key, mut pending)) = self.broken.take_if(can_end) else { return false };
        pending.text.extend_from_slice(start.unwrap_or(rest));
        match start {
            Some(_) => {
                self.suspend(key, Pending::new(pending.syscall, pending.start_ns, &pending.text))
            }
            None => self.complete(key, &pending),
        }
        true
    }

    /// A broken call that has what looks like a result was whole, in a form that is not known.
    fn abandon_broken(&mut self) {
        let had_result = self.broken.take().is_some_and(|(_, pending)| {
            pending
                .text
                .split(|byte| *byte == b')')
                .skip(1)
                .any(|rest| rest.trim_ascii_start().starts_with(b"="))
        });
        self.state.unreadable_calls += u64::from(had_result);
    }

    fn suspend(&mut self, key: u32, pending: Pending) {
        if self.unfinished.len() >= MAX_TASKS {
            self.unfinished.clear();
        }
        self.unfinished.insert(key, pending);
    }

    fn complete(&mut self, key: u32, pending: &Pending) {
        if let Some((text, returned)) = syntax::split_return(&pending.text) {
            self.whole(key, pending.syscall, pending.start_ns, text, returned);
        }
    }

    /// On standard error, strace puts ids on lines only while it follows several tasks.
    fn identify(&mut self, prefix: Prefix, piece: &Piece) -> u32 {
        let Some(pid) = prefix.pid else {
            return if self.has_seen_pids { self.oldest_task() } else { 0 };
        };
        self.has_seen_pids = true;
        if self.tasks.contains_key(&0) && !self.tasks.contains_key(&pid) {
            let is_resumed =
                matches!(piece, Piece::Resumed(_)) && !self.unfinished.contains_key(&pid);
            let may_be_it = is_resumed || !self.unfinished.contains_key(&0);
            if self.style.first_pid.map_or(may_be_it, |first| first == pid) {
                let (task, pending) = (self.tasks.remove(&0), self.unfinished.remove(&0));
                self.tasks.extend(task.map(|task| (pid, task)));
                self.unfinished.extend(pending.map(|pending| (pid, pending)));
            }
        }
        pid
    }

    fn oldest_task(&self) -> u32 {
        self.tasks.keys().copied().min().unwrap_or(0)
    }

    fn is_cloning(&self) -> bool {
        self.unfinished.values().any(|pending| pending.syscall == Syscall::Clone)
    }

    fn whole(&mut self, key: u32, syscall: Syscall, start_ns: u64, text: &[u8], returned: Return) {
        self.has_read_a_call = true;
        let Some(task) = self.tasks.get_mut(&key) else {
            if key != 0 && self.is_cloning() && self.early_bytes < MAX_EARLY_BYTES {
                let duration = returned.duration_ns.map(|ns| format!(" <{:.9}>", ns as f64 / 1e9));
                let text = [text, b") = ", returned.text, duration.unwrap_or_default().as_bytes()]
                    .concat();
                self.early_bytes += text.len();
                return self.early.push((key, Pending { syscall, start_ns, text }));
            }
            let id = if key == 0 { self.style.first_pid.unwrap_or(0) } else { key };
            if self.first_task.pid == 0 {
                self.first_task.pid = id;
            }
            self.admit(key, self.first_task.child(id, true, true));
            return self.whole(key, syscall, start_ns, text, returned);
        };
        // `-t` shows whole seconds, but a task still makes one call at a time.
        let start_ns = start_ns.max(task.free_ns);
        if self.state.delay_ns.is_some() {
            task.free_ns = start_ns.saturating_add(returned.duration_ns.unwrap_or(0));
        } else {
            task.free_ns = start_ns;
        }
        self.end_ns = self.end_ns.max(task.free_ns);
        let arguments = Arguments(text);
        match syscall {
            Syscall::Clone => self.cloned(key, text, returned),
            Syscall::Exec if returned.value().is_some() => {
                let program = { arguments }.find_map(arguments::path).unwrap_or_default();
                let resources = shared(task.resources.borrow().after_exec());
                let program = from_os(program.file_name().unwrap_or_default());
                let pid = if task.id == TaskId(0) { task.pid } else { task.id.0 };
                let task = Task { program, pid, resources, ..task.clone() };
                if pid == self.first_task.pid {
                    self.first_task = task.clone();
                }
                self.admit(key, task);
            }
            Syscall::Exit => self.exited(key),
            _ => CallParser { state: &mut self.state, task, start_ns, arguments, returned }
                .read(syscall),
        }
    }

    fn cloned(&mut self, key: u32, text: &[u8], returned: Return) {
        let id = returned.value().and_then(|id| u32::try_from(id).ok()).filter(|id| *id != 0);
        if let Some((id, parent)) = id.zip(self.tasks.get(&key)) {
            let has = |flag| arguments::mentions(text, flag);
            self.admit(id, parent.child(id, has("CLONE_THREAD"), has("CLONE_FILES")));
            self.children += 1;
            self.new_child = Some(id);
        }
        self.release_early();
    }

    /// Reads the calls that waited for a `clone`. Those that must still wait are held again.
    fn release_early(&mut self) {
        self.early_bytes = 0;
        for (key, pending) in std::mem::take(&mut self.early) {
            self.complete(key, &pending);
        }
    }

    fn admit(&mut self, key: u32, task: Task) {
        if self.tasks.len() >= MAX_TASKS {
            let mut by_age: Vec<_> =
                self.tasks.iter().map(|(key, task)| (task.free_ns, *key)).collect();
            by_age.sort_unstable();
            by_age[..MAX_TASKS / 2].iter().for_each(|(_, key)| drop(self.tasks.remove(key)));
        }
        let info = TaskInfo { id: task.id, pid: task.pid, program: task.program.clone() };
        self.state.sink.record(&Event::Task(info));
        self.tasks.insert(key, task);
    }

    fn exited(&mut self, key: u32) {
        self.tasks.remove(&key);
        self.unfinished.remove(&key);
    }

    pub fn finish(mut self) {
        self.unfinished.clear();
        self.release_early();
        self.abandon_broken();
        let LogState { sink, unplaced_calls, unreadable_calls, .. } = self.state;
        let unreadable = format!(
            "{} that the log shows in a form which iocause cannot read (strace -f -ttt -T -y, with \
             no other option, gives one that it can)",
            show_plural(unreadable_calls, "call")
        );
        let unplaced = format!(
            "{} to read or write descriptors that were open before the log began and may be pipes \
             or sockets (strace -y names them)",
            show_plural(unplaced_calls, "call")
        );
        let unfollowed =
            "the threads and processes that the program started (strace -f follows them)";
        for (applies, words) in [
            (
                !self.has_read_a_call,
                "the program's calls (no line of the log could be read as one)",
            ),
            (unreadable_calls > 0, unreadable.as_str()),
            (unplaced_calls > HARMLESS_UNPLACED_CALLS, unplaced.as_str()),
            (self.children > 0 && !self.has_seen_pids, unfollowed),
            (
                self.filter_detector.is_filtered(),
                "any calls that strace was told to leave out (-e or -P)",
            ),
            (self.state.has_mapped_data, "reads and writes through mapped files"),
            (self.state.has_used_ring, "I/O through io_uring"),
            (self.state.has_raw_flags, "how files were opened (the log has raw numbers for flags)"),
        ] {
            if applies {
                sink.record(&Event::NotVisible(words.to_owned()));
            }
        }
        sink.record(&Event::End { elapsed_ns: self.end_ns });
    }
}
