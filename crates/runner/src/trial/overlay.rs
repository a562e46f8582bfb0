//! Write-back on overlayfs, where `sync_file_range` finds no pages and still succeeds.

use iocause_core::op::{AccessHint, Op};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Default)]
pub struct OverlayWriteback {
    has_overlay: bool,
    /// The `flush_behind` key asks for an effect. A replay asks for a call, whatever that does.
    is_effect_wanted: bool,
    was_replaced: AtomicBool,
    was_in_vain: AtomicBool,
}

impl OverlayWriteback {
    pub fn new(storage_paths: &[&Path], is_flushing_behind: bool) -> Self {
        let is_overlay = |path: &&Path| {
            rustix::fs::statfs(*path).is_ok_and(|it| it.f_type == libc::OVERLAYFS_SUPER_MAGIC)
        };
        let has_overlay = storage_paths.iter().any(is_overlay);
        Self { has_overlay, is_effect_wanted: is_flushing_behind, ..Self::default() }
    }

    /// The op to carry out for `op`. Advice does reach the file in the layer beneath, and this
    /// advice starts the write-back of what is dirty.
    pub fn translate(&self, op: Op) -> Op {
        match op {
            Op::Writeback { file, offset, len, wait } if self.has_overlay => {
                if self.is_effect_wanted && !wait {
                    self.was_replaced.store(true, Relaxed);
                    return Op::Advise { file, offset, len, hint: AccessHint::DontNeed };
                }
                self.was_in_vain.store(true, Relaxed);
                op
            }
            _ => op,
        }
    }

    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let consequences = [
            (
                &self.was_replaced,
                "flush_behind used POSIX_FADV_DONTNEED, which may also drop cached data",
            ),
            (&self.was_in_vain, "this run's calls of it wrote nothing; put the files on a volume"),
        ];
        let happened = consequences.into_iter().filter(|(flag, _)| flag.load(Relaxed));
        happened.map(|(_, words)| format!("sync_file_range does nothing on overlayfs, so {words}."))
    }
}
