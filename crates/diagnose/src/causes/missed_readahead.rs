//! A scan that could be foreseen waits for the device at every read.

use super::inquiry::{Charge, Inquiry, Judgement, NOTICEABLE_SHARE, UNCHANGED, advice};
use crate::Cause;
use crate::finding::Basis;
use crate::profile::{Scan, Work};
use iocause_core::evidence::Facts;
use iocause_core::units::{show_bytes, show_nanos, show_plural};

const MIN_WAITS: u64 = 64;
const MIN_WAITS_OF_A_FILE: u64 = 16;
const GLARING_WAITS: u64 = 500;

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    if !inquiry.has_traffic(Facts::DEVICE_READ_BYTES) || !inquiry.has(Facts::EVERY_CALL) {
        return Judgement::Unknown("the device reads of each call");
    }
    let suspects = inquiry.suspects(&[Work::MissedRead], |file| {
        let waits = file.work(Work::MissedRead).count;
        waits >= MIN_WAITS_OF_A_FILE && waits >= file.work(Work::ColdRead).count / 4
    });
    let waits = suspects.work(Work::MissedRead);
    let basis = inquiry.basis_in_traffic();
    let has_cost = match basis {
        Basis::Measured => inquiry.takes(suspects.ns, NOTICEABLE_SHARE),
        Basis::Predicted => waits.count >= GLARING_WAITS,
    };
    if waits.count < MIN_WAITS || !has_cost {
        return Judgement::RuledOut(show_plural(
            inquiry.total(Work::MissedRead).count,
            "foreseeable wait",
        ));
    }
    let worst = suspects.files[0];
    let scan = worst.missed_scan.leader().copied().unwrap_or(Scan::Strided);
    let manner = match scan {
        Scan::Forward => "from start to end",
        Scan::Backward => "backward",
        Scan::Strided => "at a fixed stride",
    };
    let outcome = match basis {
        Basis::Measured => format!("waited for the device, {} each", show_nanos(waits.mean_ns())),
        Basis::Predicted => "would wait for the device from a cold start".to_owned(),
    };
    let evidence = vec![
        format!(
            "{} read {} {manner}, {} at a time.",
            suspects.who(),
            suspects.what(),
            show_bytes(waits.mean_bytes())
        ),
        format!(
            "The kernel did not read ahead, so {} {outcome}.",
            show_plural(waits.count, "read")
        ),
    ];
    let cure = match scan {
        Scan::Forward => {
            "Read-ahead is off: drop POSIX_FADV_RANDOM or MADV_RANDOM, or raise the device's read_ahead_kb"
        }
        Scan::Backward | Scan::Strided => {
            "Announce the next megabyte of reads with posix_fadvise(POSIX_FADV_WILLNEED), or read larger pieces"
        }
    };
    let is_by_calls = worst.reads.count > worst.read_faults;
    let charge = Charge {
        fix: inquiry.fix_advice().filter(|_| is_by_calls && scan != Scan::Forward),
        stack: worst.missed_stack.leader().copied(),
        ..Charge::new(Cause::MissedReadahead, basis, evidence, vec![advice(cure, UNCHANGED)])
    };
    inquiry.convict(&suspects, charge)
}
