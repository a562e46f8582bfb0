//! `write_iolog`: a job's calls, in version 3 of fio's format.

use iocause_core::op::{Op, SyncKind};
use iocause_core::text::from_os;
use iocause_workload::FileSpec;
use std::collections::HashSet;
use std::fmt::Write;

const FIRST_LINE: &str = "fio version 3 iolog\n";

pub fn iolog(ops: &[(u64, Op)], files: &[FileSpec]) -> String {
    let (mut text, mut added) = (FIRST_LINE.to_owned(), HashSet::new());
    for &(ns, op) in ops {
        let action = match op {
            Op::Open { .. } => "open".to_owned(),
            Op::Close { .. } => "close".to_owned(),
            Op::Read { offset, len, .. } => format!("read {offset} {len}"),
            Op::Write { offset, len, .. } => format!("write {offset} {len}"),
            Op::Allocate { offset, len, .. } => format!("trim {offset} {len}"),
            Op::Sync { kind: SyncKind::Data, .. } => "datasync 0 0".to_owned(),
            Op::Sync { .. } => "sync 0 0".to_owned(),
            _ => continue,
        };
        let (us, name) = (ns / 1000, from_os(files[op.file().0 as usize].place.path()));
        if added.insert(op.file()) {
            let _ = writeln!(text, "{us} {name} add");
        }
        let _ = writeln!(text, "{us} {name} {action}");
    }
    text
}
