//! One file is opened and closed over and over.

use super::inquiry::{Charge, Inquiry, Judgement, NOTICEABLE_SHARE, UNCHANGED, advice};
use crate::Cause;
use crate::profile::{FileProfile, Work};
use iocause_core::event::FileKind;
use iocause_core::evidence::Facts;
use iocause_core::units::{show_bytes, show_nanos, show_plural};

const MIN_OPENS_OF_A_FILE: u64 = 50;
const MIN_OPENS: u64 = 200;
const GLARING_OPENS: u64 = 2000;

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    if !inquiry.has(Facts::EVERY_CALL) {
        return Judgement::Unknown("opens");
    }
    let suspects = inquiry.suspects(&[Work::Open, Work::Housekeeping], |file| {
        opens_a_life(file) >= MIN_OPENS_OF_A_FILE
    });
    let opens = suspects.total(|file| file.opens);
    let basis = inquiry.basis_in_time(suspects.ns, NOTICEABLE_SHARE, opens >= GLARING_OPENS);
    let Some(basis) = basis.filter(|_| opens >= MIN_OPENS) else {
        let most_opens = inquiry.data_files().map(opens_a_life).max().unwrap_or(0);
        return inquiry
            .acquit(format!("at most {} a file", show_plural(most_opens, "open")), &suspects);
    };
    let moved = suspects.sum(|file| file.reads + file.writes);
    let mut evidence = vec![format!(
        "{} opened {} {}, to move {} each time.",
        suspects.who(),
        suspects.what(),
        show_plural(opens, "time"),
        show_bytes(moved.bytes / opens),
    )];
    if inquiry.trusts_times() {
        let (reopening, moving) = (show_nanos(suspects.ns), show_nanos(moved.ns));
        evidence.push(format!(
            "Opening and closing took {reopening}; reading and writing took {moving}."
        ));
    }
    let cures = vec![advice("Open the file once and keep it open", UNCHANGED)];
    inquiry.convict(&suspects, Charge::new(Cause::ReopenChurn, basis, evidence, cures))
}

/// A file that is deleted and made again is a new file each time.
fn opens_a_life(file: &FileProfile) -> u64 {
    if file.info.kind == FileKind::Directory { 0 } else { file.opens / file.lives.max(1) }
}
