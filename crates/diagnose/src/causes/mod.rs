//! The causes, one file each. A file declares all there is to its cause, as a [`Rule`].

mod cache_thrash;
mod cold_start;
mod direct_io_misaligned;
mod dirty_throttling;
mod hidden_flush;
mod inode_contention;
mod io_limit;
mod journal_stall;
mod metadata_churn;
mod missed_readahead;
mod noisy_neighbour;
mod overlay_copy_up;
mod random_reads;
mod read_before_write;
mod read_write_interference;
mod remote_round_trips;
mod reopen_churn;
mod repeated_writeback;
mod slow_delete;
mod slow_device;
mod small_files;
mod sync_storm;
mod tiny_io;
mod wasted_readahead;
mod whole_file_rewrite;

use crate::account::Account;
use crate::rule::{Definition, Rule};
use crate::ruling::{self, Ruling};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::str::FromStr;

/// What the file of a cause imports.
mod prelude {
    pub(super) use crate::account::{Account, Basis, Claim, Cost, NOTICEABLE_SHARE};
    pub(super) use crate::durability::Durability::*;
    pub(super) use crate::figures::*;
    pub(super) use crate::profile::{FileProfile, Tally, Work};
    pub(super) use crate::programs::{FileRole, Program};
    pub(super) use crate::proof::{Change, ProofPlan, Symptom};
    pub(super) use crate::remedy::Remedy;
    pub(super) use crate::rule::{Definition, Judgement, Needs, Rule, Scope, Subject, in_requests};
    pub(super) use iocause_core::evidence::Facts;
    pub(super) use iocause_core::units::{KIB, MIB};
    pub(super) use iocause_core::wait::WaitReason;
    pub(super) use serde::Serialize;
}

macro_rules! causes {
    ($($file:ident::$rule:ident,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Cause { $($rule,)* }

        impl Cause {
            pub const ALL: [Self; [$(Self::$rule,)*].len()] = [$(Self::$rule,)*];

            pub fn definition(self) -> Definition {
                match self { $(Self::$rule => $file::$rule::DEFINITION,)* }
            }

            pub(crate) fn apply(self, account: &mut Account<'_>, fix_arguments: Option<&str>) -> Ruling {
                match self { $(Self::$rule => ruling::apply::<$file::$rule>(account, fix_arguments),)* }
            }
        }
    };
}

// In the order in which they may claim time: what lies around the program first, and then the more
// specific mechanism before the less.
causes! {
    io_limit::IoLimit,
    noisy_neighbour::NoisyNeighbour,
    cache_thrash::CacheThrash,
    remote_round_trips::RemoteRoundTrips,

    // These make requests that need not be made at all. On a slow device they are still the thing to cure.
    overlay_copy_up::OverlayCopyUp,
    read_before_write::ReadBeforeWrite,
    inode_contention::InodeContention,
    missed_readahead::MissedReadahead,
    wasted_readahead::WastedReadahead,
    read_write_interference::ReadWriteInterference,

    // Any device is slower than memory, so a paused writer is no evidence against it.
    dirty_throttling::DirtyThrottling,
    slow_device::SlowDevice,
    journal_stall::JournalStall,
    direct_io_misaligned::DirectIoMisaligned,
    whole_file_rewrite::WholeFileRewrite,
    hidden_flush::HiddenFlush,
    slow_delete::SlowDelete,
    sync_storm::SyncStorm,
    repeated_writeback::RepeatedWriteback,
    cold_start::ColdStart,
    random_reads::RandomReads,
    reopen_churn::ReopenChurn,
    metadata_churn::MetadataChurn,
    tiny_io::TinyIo,
    small_files::SmallFiles,
}

impl Cause {
    pub fn name(self) -> &'static str {
        self.definition().name
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "no cause is named '{}'; the causes are {}",
    iocause_core::text::printable(.0),
    Cause::ALL.map(Cause::name).join(", ")
)]
pub struct UnknownCause(String);

impl FromStr for Cause {
    type Err = UnknownCause;

    fn from_str(text: &str) -> Result<Self, UnknownCause> {
        Cause::ALL
            .into_iter()
            .find(|cause| cause.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| UnknownCause(text.to_owned()))
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Cause {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
