//! The work of creating, opening, listing and deleting files outweighs their data.

use super::inquiry::{Charge, Inquiry, Judgement, UNCHANGED, advice};
use crate::Cause;
use crate::profile::{FileProfile, Work};
use iocause_core::event::FileKind;
use iocause_core::evidence::Facts;
use iocause_core::units::{KIB, show_bytes, show_count, show_nanos, show_plural};

const MAX_BYTES_A_FILE: u64 = 64 * KIB;
const MIN_FILES: u64 = 500;
const GLARING_FILES: u64 = 2000;
const MIN_SHARE: f64 = 0.25;

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    if !inquiry.has(Facts::EVERY_CALL) {
        return Judgement::Unknown("opens");
    }
    // The first read or write of a file sets up its blocks and pages, so it too is a cost for each file.
    let works = &[
        Work::Open,
        Work::Housekeeping,
        Work::Layout,
        Work::ColdRead,
        Work::TinyRead,
        Work::TinyWrite,
        Work::Copy,
    ];
    let suspects = inquiry.suspects(works, is_small);
    let files =
        suspects.total(|file| if file.info.kind == FileKind::Directory { 0 } else { file.lives });
    let directories = suspects.total(|file| file.lives) - files;
    let basis = inquiry.basis_in_time(suspects.ns, MIN_SHARE, files >= GLARING_FILES);
    let Some(basis) = basis.filter(|_| files + directories >= MIN_FILES) else {
        return inquiry.acquit(show_plural(files, "small file"), &suspects);
    };
    let moved = suspects.sum(|file| file.reads + file.writes);
    let calls = works.iter().map(|work| suspects.work(*work).count).fold(0, u64::saturating_add);
    let what = match directories {
        0 | 1 => show_plural(files, "file"),
        _ => format!("{} and {} directories", show_plural(files, "file"), show_count(directories)),
    };
    let mut evidence = vec![format!(
        "{} made {} on {what}, and moved {} a file.",
        suspects.who(),
        show_plural(calls, "call"),
        show_bytes(moved.bytes / files.max(1)),
    )];
    if inquiry.trusts_times() {
        let handling = suspects.work(Work::Open) + suspects.work(Work::Housekeeping);
        let (handling, moving) = (show_nanos(handling.ns), show_nanos(moved.ns));
        evidence.push(format!("Creating, opening, listing, closing and deleting took {handling}; the data took {moving}."));
    }
    let cures = vec![advice(
        "Keep the data in fewer, larger files (an archive or a database), or touch only the files that are needed",
        UNCHANGED,
    )];
    inquiry.convict(&suspects, Charge::new(Cause::SmallFiles, basis, evidence, cures))
}

fn is_small(file: &FileProfile) -> bool {
    let moved_bytes = (file.reads + file.writes).bytes.max(file.device_reads.bytes);
    file.lives > 0 && moved_bytes / file.lives <= MAX_BYTES_A_FILE && !is_imported_module(file)
}

/// An interpreter that imports its library is being loaded, as any program is.
fn is_imported_module(file: &FileProfile) -> bool {
    let Some(process) = file.process.leader().filter(|_| !file.is_written()) else {
        return false;
    };
    let is_interpreter = ["python", "node", "ruby", "perl", "java"]
        .iter()
        .any(|name| process.program.starts_with(name));
    let extension = file.info.path.extension().and_then(|extension| extension.to_str());
    let is_module =
        matches!(extension, Some("py" | "pyc" | "js" | "mjs" | "cjs" | "rb" | "pm" | "class"));
    extension == Some("pyc") && file.reads.count > 0 || is_interpreter && is_module
}
