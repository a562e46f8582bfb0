//! Tasks queue for the kernel's lock on one file or directory.

use super::prelude::*;
use iocause_core::wait::CallKind;
use std::collections::BTreeMap;

const MIN_SHARE: f64 = 0.1;
const MIN_COST_NS: u64 = 20_000_000;
/// A lone writer meets the kernel's write-back at a lock now and then. That is no queue.
const MIN_WAITS: u64 = 4;

#[derive(Serialize)]
pub struct InodeContention {
    waits: Count,
    wait_seconds: Seconds,
    longest_seconds: Seconds,
    /// The kind of call that waited most.
    call: CallKind,
}

impl Rule for InodeContention {
    const DEFINITION: Definition = Definition {
        name: "inode-contention",
        summary: "its tasks queue for one file or directory",
        scope: Scope::Files,
        needs: Needs::measured(Facts::WAITS, "the reasons for waits"),
        claim: Claim::Shared,
        proof: Some(ProofPlan::new(Symptom::Calls, &[Change::OwnFiles]).excusing(
            "A replay can only give each writer a file of its own, and that gained nothing here.",
        )),
    };

    const REMEDIES: &[Remedy<Self>] = &[
        Remedy::new(
            Unchanged,
            "For MySQL and MariaDB: keep innodb_file_per_table on, and set innodb_flush_method = \
             O_DIRECT, under which writes to one file can run side by side",
        )
        .for_program(Program::MySql)
        .on(FileRole::Data),
        Remedy::<Self>::new(
            Unchanged,
            "Give each writer its own file, or let one thread do the writing. Aligned direct \
             writes to space that is already allocated can also run side by side",
        )
        .when(|it| it.is_on_data()),
        Remedy::<Self>::new(
            Unchanged,
            "Spread the files over several directories, such as one for each worker",
        )
        .when(|it| !it.is_on_data()),
    ];

    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self> {
        let cost = account.waits(|wait| wait.reason == WaitReason::InodeLock);
        let is_queue = cost.waits.count >= MIN_WAITS || cost.waits.longest_ns >= crate::STALL_NS;
        if !is_queue || cost.ns < MIN_COST_NS || !account.is_felt(&cost, MIN_SHARE) {
            return Judgement::too_few(cost.waits.count, "wait", "arose from the lock on an inode")
                .costing(account, &cost);
        }
        let waits = || {
            cost.files
                .iter()
                .flat_map(|file| &file.waits)
                .filter(|it| it.reason == WaitReason::InodeLock)
        };
        let mut by_call = BTreeMap::new();
        waits().for_each(|wait| *by_call.entry(wait.call).or_insert(0) += wait.tally.ns / 1000);
        let stack = waits().max_by_key(|wait| wait.tally.ns).and_then(|wait| wait.stack);
        let figures = Self {
            waits: Count(cost.waits.count),
            wait_seconds: Seconds::from_ns(cost.waits.ns),
            longest_seconds: Seconds::from_ns(cost.waits.longest_ns),
            call: by_call
                .into_iter()
                .max_by_key(|(_, us)| *us)
                .map_or(CallKind::Other, |(call, _)| call),
        };
        Judgement::found(figures, cost, Basis::Measured).with_stack(stack.as_ref())
    }

    fn describe(&self, subject: &Subject) -> Vec<String> {
        let rule = match self.is_on_data() {
            true => "The kernel lets one task at a time write to a file.",
            false => "The kernel lets one task at a time create, rename or delete in a directory.",
        };
        vec![
            format!(
                "{} queued {} for the lock on a file or directory, mostly in {} calls. The tasks waited {} together.",
                subject.who,
                self.waits.of("time"),
                self.call,
                self.wait_seconds,
            ),
            rule.to_owned(),
        ]
    }
}

impl InodeContention {
    fn is_on_data(&self) -> bool {
        matches!(self.call, CallKind::Read | CallKind::Write | CallKind::Flush | CallKind::Fault)
    }
}
