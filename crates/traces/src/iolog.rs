//! fio's iologs, versions 2 and 3.
//!
//! A line is `FILE add|open|close` or `FILE ACTION OFFSET LENGTH`. Version 3 puts a time in
//! microseconds first; version 2 has the action `wait`, whose offset is a pause in microseconds.

use super::lines::Lines;
use iocause_core::event::{Call, Event, EventSink, TaskId, TaskInfo};
use iocause_core::evidence::{Evidence, Facts, Tracer};
use iocause_core::file_table::FileTable;
use iocause_core::op::{Op, OpenFlags, SyncKind};
use iocause_core::text::{from_bytes, printable};
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub const EVIDENCE: Evidence = Evidence { tracer: Tracer::Iolog, facts: Facts::EVERY_CALL };

/// An iolog names no thread.
const TASK: TaskId = TaskId(0);
/// `FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE`, which is what a trim does to a file.
const PUNCH_HOLE: u8 = 3;
const ACTIONS: &str =
    "add, open, close, read, write, sync, datasync, sync_file_range, trim or wait";

#[derive(Debug, thiserror::Error)]
pub enum IologError {
    #[error("line {line}: {problem}")]
    Line { line: u64, problem: String },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The version that an iolog's first line names.
pub(crate) fn version_in(line: &[u8]) -> Option<u32> {
    let (rest, last) = split_last_word(line);
    if !last.eq_ignore_ascii_case(b"iolog") {
        return None;
    }
    let (rest, version) = split_last_word(rest);
    let (first, second) = split_last_word(rest);
    let is_title = first.eq_ignore_ascii_case(b"fio") && second.eq_ignore_ascii_case(b"version");
    std::str::from_utf8(version).ok()?.parse().ok().filter(|_| is_title)
}

/// Gives `sink` the log's calls. Returns whether its last line was cut short and so left out.
pub fn read(input: impl Read, sink: &mut dyn EventSink) -> Result<bool, IologError> {
    sink.record(&Event::Task(TaskInfo { id: TASK, pid: 0, program: "fio".to_owned() }));
    let (mut lines, mut log, mut is_cut) = (Lines::new(input), Iolog::default(), false);
    while let Some(line) = lines.next_line()? {
        match log.line(line.text, sink) {
            Ok(()) => {}
            Err(_) if !line.has_newline && line.number > 1 => is_cut = true,
            Err(problem) => return Err(IologError::Line { line: line.number, problem }),
        }
    }
    sink.record(&Event::End { elapsed_ns: log.now_ns });
    Ok(is_cut)
}

#[derive(Default)]
struct Iolog {
    version: Option<u32>,
    files: FileTable,
    /// fio appends to an existing log, and each run's times start again from 0.
    run_start_ns: u64,
    now_ns: u64,
}

impl Iolog {
    fn line(&mut self, text: &[u8], sink: &mut dyn EventSink) -> Result<(), String> {
        match (version_in(text), self.version) {
            _ if text.is_empty() => Ok(()),
            (Some(version @ (2 | 3)), _) => {
                (self.version, self.run_start_ns) = (Some(version), self.now_ns);
                Ok(())
            }
            (Some(other), _) => Err(format!("an iolog of version {other}; only 2 and 3 are known")),
            (None, None) => Err("an iolog starts with 'fio version 2 iolog', or 3".to_owned()),
            (None, Some(2)) => self.action(text, sink),
            (None, Some(_)) => {
                let len = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
                let time_ns = number(&text[..len], "a time in microseconds")?.saturating_mul(1000);
                self.action_at(time_ns, text[len..].trim_ascii_start(), sink)
            }
        }
    }

    fn action_at(&mut self, ns: u64, text: &[u8], sink: &mut dyn EventSink) -> Result<(), String> {
        self.now_ns = self.now_ns.max(self.run_start_ns.saturating_add(ns));
        self.action(text, sink)
    }

    /// Reads from the right, since a file's name may hold spaces.
    fn action(&mut self, text: &[u8], sink: &mut dyn EventSink) -> Result<(), String> {
        let (mut name, mut action) = split_last_word(text);
        let mut range = None;
        if !action.first().is_some_and(u8::is_ascii_alphabetic) {
            let (rest, offset) = split_last_word(name);
            range = Some((number(offset, "an offset in bytes")?, number(action, "a length")?));
            (name, action) = split_last_word(rest);
        }
        if name.is_empty() {
            return Err(format!("expected a file's name, then {ACTIONS}"));
        }
        let file = self.files.announce(Path::new(OsStr::from_bytes(name)), sink);
        let op = match (action.to_ascii_lowercase().as_slice(), range) {
            (b"add", None) => return Ok(()),
            (b"open", None) => Op::Open { file, flags: OpenFlags::READ | OpenFlags::WRITE },
            (b"close", None) => Op::Close { file },
            (b"read", Some((offset, len))) => Op::Read { file, offset, len },
            (b"write", Some((offset, len))) => Op::Write { file, offset, len },
            (b"trim", Some((offset, len))) => Op::Allocate { file, offset, len, mode: PUNCH_HOLE },
            (b"sync", _) => Op::Sync { file, kind: SyncKind::All },
            (b"datasync", _) => Op::Sync { file, kind: SyncKind::Data },
            (b"sync_file_range", _) => Op::Writeback { file, offset: 0, len: 0, wait: false },
            (b"wait", Some((pause_us, _))) => {
                self.now_ns = self.now_ns.saturating_add(pause_us.saturating_mul(1000));
                return Ok(());
            }
            (b"read" | b"write" | b"trim" | b"wait", None) => {
                return Err(format!("'{}' needs an offset and a length", quote(action)));
            }
            (b"add" | b"open" | b"close", _) => {
                return Err(format!("'{}' takes no offset or length", quote(action)));
            }
            _ => return Err(format!("'{}' is not one of {ACTIONS}", quote(action))),
        };
        sink.record(&Event::Call(Call::new(TASK, self.now_ns, op)));
        Ok(())
    }
}

fn split_last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let start = text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1);
    (text[..start].trim_ascii_end(), &text[start..])
}

/// No offset or length of a file is above `i64::MAX`, so two of these can be added.
fn number(word: &[u8], expected: &str) -> Result<u64, String> {
    let value = std::str::from_utf8(word).ok().and_then(|word| word.parse::<i64>().ok());
    value
        .and_then(|value| value.try_into().ok())
        .ok_or_else(|| format!("'{}' is not {expected}", quote(word)))
}

fn quote(word: &[u8]) -> String {
    printable(&from_bytes(&word[..word.len().min(40)]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use iocause_core::FileId;

    fn calls(log: &str) -> Result<(Vec<(u64, Op)>, bool), IologError> {
        let mut calls = Vec::new();
        let is_cut = read(log.as_bytes(), &mut |event: &Event| {
            if let Event::Call(call) = event {
                calls.push((call.start_ns, call.op));
            }
        })?;
        Ok((calls, is_cut))
    }

    #[test]
    fn both_versions_give_the_same_calls() {
        let two = "fio version 2 iolog\n/a b add\n/a b write 5 7\n/a b wait 30 0\n/a b sync 0 0\n";
        let three =
            "\u{feff}FIO version 3 iolog\r\n0 /a b add\r\n0\t/a b  Write 5 7 \r\n\r\n30 /a b sync";
        let file = FileId(0);
        let expected = vec![
            (0, Op::Write { file, offset: 5, len: 7 }),
            (30_000, Op::Sync { file, kind: SyncKind::All }),
        ];
        assert_eq!(calls(two).unwrap(), (expected.clone(), false));
        assert_eq!(calls(three).unwrap(), (expected, false));
    }

    #[test]
    fn a_bad_line_is_named_unless_it_is_a_cut() {
        let error = |log| calls(log).unwrap_err().to_string();
        assert!(error("fio version 2 iolog\nf wrote 0 1\n").starts_with("line 2: 'wrote' is not"));
        assert!(error("fio version 2 iolog\nf read -1 1\n").contains("'-1' is not an offset"));
        assert!(error("fio version 3 iolog\nf read 0 1\n").contains("a time"));
        assert!(error("fio version 4 iolog\n").contains("version 4"));
        let (calls, is_cut) = calls("fio version 2 iolog\nf read 0 1\nf read 40").unwrap();
        assert_eq!((calls.len(), is_cut), (1, true));
    }
}
