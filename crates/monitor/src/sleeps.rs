//! The waits of a window, each with its reason and its file.

use iocause_core::FileId;
use iocause_core::event::FileKind;
use iocause_core::sums::WaitSum;
use iocause_core::wait::WaitReason;
use iocause_diagnose::{STALL_NS, wait_reason};
use iocause_watch::machine::{ProcessInfo, ProcessWindow, Window, WindowFile};

pub(crate) const OTHER_FILES: &str = "(other files)";

pub(crate) struct Sleep<'a> {
    pub file: Option<FileId>,
    pub reason: WaitReason,
    pub sum: &'a WaitSum,
}

pub(crate) fn sleeps<'a>(
    window: &'a Window,
    process: &'a ProcessWindow,
) -> impl Iterator<Item = Sleep<'a>> {
    process.sums.calls.iter().flat_map(move |call| {
        let kind =
            call.file.and_then(|id| window.file(id)).map_or(FileKind::Data, |file| file.kind);
        call.waits.iter().map(move |sum| Sleep {
            file: call.file,
            reason: kind.wait_reason(wait_reason(window.frames(sum.stack), call.call)),
            sum,
        })
    })
}

pub(crate) fn path(window: &Window, file: Option<FileId>) -> Option<&str> {
    match file? {
        WindowFile::OTHER => Some(OTHER_FILES),
        id => window.file(id).map(|file| file.path.as_str()),
    }
}

pub(crate) fn container(process: &ProcessInfo) -> Option<String> {
    process.container.as_ref().map(|container| container.short_id().to_owned())
}

/// When the longest wait of `sum` began, which may be in an earlier window.
pub(crate) fn longest_start_unix_ns(window: &Window, sum: &WaitSum) -> u64 {
    window.start_unix_ns.saturating_add(sum.longest_end_ns).saturating_sub(sum.longest_ns)
}

pub(crate) fn latest_stall_unix_ns(window: &Window) -> Option<u64> {
    let sums = window.processes.iter().flat_map(|it| &it.sums.calls).flat_map(|call| &call.waits);
    sums.filter(|sum| sum.longest_ns >= STALL_NS)
        .map(|sum| longest_start_unix_ns(window, sum))
        .max()
}
