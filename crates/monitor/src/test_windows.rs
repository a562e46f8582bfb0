//! Made-up windows for the tests of this crate.

use crate::history::{Entry, Watch};
use crate::moment::SECOND_NS;
use iocause_core::FileId;
use iocause_core::event::{Direction, FileKind, StackId};
use iocause_core::evidence::{Facts, Tracer};
use iocause_core::sums::{CallSum, Manner, TrafficSum, WaitSum};
use iocause_core::wait::CallKind;
use iocause_watch::machine::{ProcessInfo, ProcessWindow, Window, WindowFile, WindowStack};
use std::collections::BTreeMap;
use std::sync::Arc;

pub const START_UNIX_NS: u64 = 1_700_000_000 * SECOND_NS;

/// Each wait is a process's id and program, a file's id, and the milliseconds of one read of 4 KiB
/// that ends with the window.
pub fn window(second: u64, waits: &[(u32, &str, u32, u64)]) -> Window {
    let (mut processes, mut files) = (BTreeMap::<u32, ProcessWindow>::new(), BTreeMap::new());
    for &(id, program, file, ms) in waits {
        let entry = processes.entry(id).or_default();
        let (program, cgroup) = (program.to_owned(), Some(format!("/{program}")));
        entry.process =
            ProcessInfo { id, pid: Some(id), program, cgroup, ..ProcessInfo::default() };
        let (path, id, ns) = (format!("/data/{file}"), FileId(file), ms * 1_000_000);
        let kind = FileKind::Data;
        files.insert(
            id,
            WindowFile { id, path, kind, inode: None, size_bytes: None, block_bytes: None },
        );
        let (file, manner, stack) = (Some(id), Manner::default(), Some(StackId(1)));
        let wait = WaitSum {
            stack,
            count: 1,
            ns,
            longest_ns: ns,
            longest_end_ns: SECOND_NS,
            ..WaitSum::default()
        };
        entry.sums.calls.push(CallSum {
            file,
            call: CallKind::Read,
            manner,
            count: 1,
            bytes: 4096,
            waits: vec![wait],
        });
        entry.sums.traffic.push(TrafficSum {
            device: None,
            file,
            direction: Direction::Read,
            is_metadata: false,
            call: Some(CallKind::Read),
            manner,
            requests: 1,
            bytes: 4096,
            turns: 0,
            adjoining_bytes: 0,
        });
    }
    let frames = ["folio_wait_bit_common", "filemap_read"].map(str::to_owned).to_vec();
    Window {
        start_unix_ns: START_UNIX_NS + second * SECOND_NS,
        duration_ns: SECOND_NS,
        processes: processes.into_values().collect(),
        files: files.into_values().collect(),
        stacks: waits.first().map(|_| WindowStack { id: StackId(1), frames }).into_iter().collect(),
        ..Window::default()
    }
}

pub fn watch() -> Watch {
    Watch {
        started_unix_ns: START_UNIX_NS,
        tracer: Tracer::Waits,
        facts: (Facts::WAITS | Facts::DEVICE_REQUESTS).bits(),
        scope: None,
        missing: Vec::new(),
        environment: Default::default(),
    }
}

pub fn entry(window: Window) -> Entry {
    Entry { watch: Arc::new(watch()), window: Arc::new(window) }
}
