//! What is no fault, but changes how a run should be read.

use crate::profile::{FileProfile, Profile};
use iocause_core::event::{Direction, FileKind};
use iocause_core::text;
use iocause_core::units::{MIB, show_bytes};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

const LARGE_READ_BYTES: u64 = 8 * MIB;
const LARGE_WRITE_BYTES: u64 = MIB;
const MAX_LISTED_FILES: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum NoteKind {
    ServedFromCache,
    NeverReachedDevice,
    FilesystemWrites,
}

impl NoteKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub note: NoteKind,
    pub bytes: u64,
    /// Largest first.
    pub files: Vec<String>,
    pub text: String,
}

pub(super) fn notes(profile: &Profile) -> Vec<Note> {
    let all = [served_from_cache, never_reached_device, filesystem_writes];
    all.into_iter().filter_map(|note| note(profile)).collect()
}

fn served_from_cache(profile: &Profile) -> Option<Note> {
    let (bytes, files) = gather(profile, |file| {
        let device_bytes = file.counts(profile.evidence()).device_read_bytes?;
        (device_bytes <= file.reads.bytes / 10).then(|| file.reads.bytes - device_bytes)
    });
    let text = format!(
        "{} was read from memory, not from the device. A cold run may be slower.",
        show_bytes(bytes)
    );
    (bytes >= LARGE_READ_BYTES).then_some(Note {
        note: NoteKind::ServedFromCache,
        bytes,
        files,
        text,
    })
}

fn never_reached_device(profile: &Profile) -> Option<Note> {
    let mut has_deleted = false;
    let mut has_dirty = false;
    let (bytes, files) = gather(profile, |file| {
        let device_bytes = file.counts(profile.evidence()).device_write_bytes?;
        let unflushed_bytes = file.writes.bytes.saturating_sub(file.flushed_bytes);
        let unwritten_bytes = file.block_use().unwritten_bytes.min(unflushed_bytes);
        // Traffic without offsets marks no block, so the totals must agree too.
        let is_unwritten =
            unwritten_bytes > 0 && device_bytes < file.writes.bytes - unwritten_bytes / 2;
        has_deleted |= is_unwritten && file.is_deleted;
        has_dirty |= is_unwritten && !file.is_deleted;
        is_unwritten.then_some(unwritten_bytes)
    });
    let fate = match (has_dirty, has_deleted) {
        (true, true) => "was deleted or was still only in memory at the end",
        (false, true) => "was deleted before it reached the device",
        _ => "was still only in memory at the end",
    };
    let text = format!(
        "{} of written data {fate}. The time to write it out is not in this run.",
        show_bytes(bytes)
    );
    (bytes >= LARGE_WRITE_BYTES).then_some(Note {
        note: NoteKind::NeverReachedDevice,
        bytes,
        files,
        text,
    })
}

/// The counts of files leave these writes out, and so can be a small part of what the device did.
fn filesystem_writes(profile: &Profile) -> Option<Note> {
    let bytes = profile.metadata_traffic(Direction::Write).bytes;
    let data_bytes = profile.totals().device_write_bytes?;
    let text = format!(
        "Beside {} of file data, the filesystem wrote at least {} of its own: metadata, logs and \
         extra copies.",
        show_bytes(data_bytes),
        show_bytes(bytes)
    );
    let note = Note { note: NoteKind::FilesystemWrites, bytes, files: Vec::new(), text };
    (bytes >= LARGE_WRITE_BYTES.max(data_bytes / 2)).then_some(note)
}

/// The sum of `bytes_of` over the data files that have any, and the names of the largest.
fn gather(
    profile: &Profile,
    mut bytes_of: impl FnMut(&FileProfile) -> Option<u64>,
) -> (u64, Vec<String>) {
    let is_data =
        |file: &&FileProfile| !file.is_loaded_code() && file.info.kind != FileKind::Directory;
    let mut found: Vec<(u64, &FileProfile)> =
        (profile.files().chain([profile.other_files()]).filter(is_data))
            .filter_map(|file| Some((bytes_of(file).filter(|bytes| *bytes > 0)?, file)))
            .collect();
    found.sort_by_key(|(bytes, file)| (Reverse(*bytes), file.info.id));
    let names = found.iter().take(MAX_LISTED_FILES).map(|(_, file)| text::from_os(&file.info.path));
    (found.iter().map(|(bytes, _)| *bytes).fold(0, u64::saturating_add), names.collect())
}
