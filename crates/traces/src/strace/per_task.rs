//! The files of `strace -ff`, one for each task, read as one log.
//!
//! With `-tt` or `-ttt` the lines are merged by time. Without, a child's whole file is read where
//! its parent made it, which is the true order whenever the parent waits for it.

use super::reader::Reader;
use super::style::Style;
use super::syntax::{self, Stamp};
use crate::lines::{Line, Lines};
use iocause_core::event::EventSink;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io::{self, Read};

/// A task's file, and its next line.
struct TaskLog<R> {
    pid: u32,
    lines: Lines<R>,
    text: Vec<u8>,
    has_newline: bool,
    time_ns: u64,
}

impl<R: Read> TaskLog<R> {
    fn start(pid: u32, input: R) -> io::Result<Option<Self>> {
        Self { pid, lines: Lines::new(input), text: Vec::new(), has_newline: true, time_ns: 0 }
            .advance()
    }

    fn advance(mut self) -> io::Result<Option<Self>> {
        let Some(line) = self.lines.next_line()? else { return Ok(None) };
        line.text.clone_into(&mut self.text);
        self.has_newline = line.has_newline;
        if let Some(Stamp::OfDay(ns) | Stamp::Date(ns)) =
            syntax::split_prefix(&syntax::without_colors(&self.text)).0.stamp
        {
            self.time_ns = ns;
        }
        Ok(Some(self))
    }
}

/// Reads the files of `pids`, and of the tasks that they start. `open` gives a task's file, or
/// `None` if it has none. Returns whether a file's last line was cut short.
pub fn read_family<R: Read>(
    style: &Style,
    pids: &[u32],
    mut open: impl FnMut(u32) -> io::Result<Option<R>>,
    sink: &mut dyn EventSink,
) -> io::Result<bool> {
    let mut start = |pid| open(pid)?.map_or(Ok(None), |input| TaskLog::start(pid, input));
    let order = |log: &TaskLog<R>| if style.has_fine_stamps { log.time_ns } else { 0 };
    // A file stays closed until it is due, since a build leaves tens of thousands.
    let mut unopened = BinaryHeap::new();
    for &pid in pids {
        unopened.extend(start(pid)?.map(|log| Reverse((order(&log), pid))));
    }
    let (mut reader, mut seen) = (Reader::new(style, sink), FxHashSet::default());
    // Of two lines with one time, the one whose file was opened later is first.
    let mut live: BTreeMap<(u64, Reverse<usize>), TaskLog<R>> = BTreeMap::new();
    loop {
        let next_ns = live.first_key_value().map_or(u64::MAX, |((ns, _), _)| *ns);
        let is_due =
            unopened.peek().is_some_and(|Reverse((ns, _))| *ns < next_ns || live.is_empty());
        let due = || is_due.then(|| unopened.pop()).flatten().map(|Reverse((_, pid))| pid);
        if let Some(pid) = reader.new_child.take().or_else(due) {
            if seen.insert(pid) {
                live.extend(start(pid)?.map(|new| ((order(&new), Reverse(seen.len())), new)));
            }
            continue;
        }
        let Some(((_, rank), log)) = live.pop_first() else { break };
        let line = Line { text: &log.text, number: 0, has_newline: log.has_newline };
        reader.line(&line, Some(log.pid));
        live.extend(log.advance()?.map(|log| ((order(&log), rank), log)));
    }
    let is_cut = reader.is_cut;
    reader.finish();
    Ok(is_cut)
}
