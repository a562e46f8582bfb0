//! The kernel reads ahead, or around a fault, and the program never uses what was read.

use super::inquiry::{Charge, Inquiry, Judgement, NOTICEABLE_SHARE, UNCHANGED, advice};
use super::repeated_writeback::block_use;
use crate::Cause;
use crate::profile::{FileProfile, Work};
use iocause_core::evidence::Facts;
use iocause_core::units::{MIB, show_bytes, show_plural};

/// A scan that stops early leaves one window unused, which is no fault.
const MIN_FETCHES_OF_A_FILE: u64 = 8;
const MIN_UNUSED_SHARE: f64 = 0.5;
const WASTEFUL_BYTES: u64 = 4 * MIB;
const PLAINLY_WASTEFUL_BYTES: u64 = 16 * MIB;

pub fn judge(inquiry: &mut Inquiry<'_>) -> Judgement {
    // A count of bytes does not say which blocks were read.
    if !inquiry.has_traffic(Facts::DEVICE_REQUESTS) || !inquiry.has(Facts::EVERY_CALL) {
        return Judgement::Unknown("the blocks that the device read");
    }
    let sees_mappings = inquiry.has(Facts::FAULTS);
    let mut suspects = inquiry.suspects(&[Work::ColdRead], |file| {
        let blocks = file.block_use();
        (sees_mappings || file.read_faults == 0)
            && file.work(Work::ColdRead).count >= MIN_FETCHES_OF_A_FILE * file.lives.max(1)
            && blocks.unused_bytes as f64 > blocks.fetched_bytes as f64 * MIN_UNUSED_SHARE
            && !is_part_of_a_runtime(file)
    });
    let blocks = block_use(suspects.files.iter().copied());
    suspects.keep_share(blocks.unused_bytes as f64 / blocks.fetched_bytes.max(1) as f64);
    let has_cost = blocks.unused_bytes >= PLAINLY_WASTEFUL_BYTES
        || inquiry.takes(suspects.ns, NOTICEABLE_SHARE);
    if blocks.unused_bytes < WASTEFUL_BYTES || !has_cost {
        let unused_bytes = block_use(inquiry.data_files()).unused_bytes;
        return Judgement::RuledOut(format!("{} unused", show_bytes(unused_bytes)));
    }
    let is_mapped = suspects.total(|file| file.read_faults) > suspects.sum(|file| file.reads).count;
    let evidence = vec![
        format!(
            "{} read scattered parts of {}, in {} that needed the device.",
            suspects.who(),
            suspects.what(),
            show_plural(
                suspects.work(Work::ColdRead).count,
                if is_mapped { "page fault" } else { "read" }
            ),
        ),
        format!(
            "{} {} around them. At least {} of that was never used.",
            inquiry.disk_did("read", "read"),
            show_bytes(blocks.fetched_bytes),
            show_bytes(blocks.unused_bytes),
        ),
    ];
    let cure = if is_mapped {
        "Turn read-ahead off for the mapping: madvise(MADV_RANDOM)"
    } else {
        "Turn read-ahead off for the file: posix_fadvise(POSIX_FADV_RANDOM)"
    };
    let cures = vec![advice(cure, UNCHANGED)];
    let charge = Charge::new(Cause::WastedReadahead, inquiry.basis_in_traffic(), evidence, cures);
    inquiry.convict(&suspects, charge)
}

/// Runtimes map class archives, locales and the like, and use a little of each. That is loading.
fn is_part_of_a_runtime(file: &FileProfile) -> bool {
    let path = &file.info.path;
    !file.is_written()
        && (["/usr", "/lib", "/lib64"].iter().any(|root| path.starts_with(root))
            || path.ends_with("lib/modules"))
}
