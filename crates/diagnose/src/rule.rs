//! What a cause must declare, and how a finding is made from that.

use crate::account::{Account, Basis, Cost};
use crate::figures::Count;
use crate::process::Process;
use crate::proof::ProofPlan;
use crate::remedy::Remedy;
use iocause_core::event::StackId;
use iocause_core::evidence::{Evidence, Facts};
use iocause_core::units::show_plural;
use serde::Serialize;

/// A cause. The type that implements this holds a finding's figures, and is `figures{}` in JSON.
pub(crate) trait Rule: Serialize + Sized + 'static {
    const DEFINITION: Definition;
    const REMEDIES: &[Remedy<Self>];
    /// Those that another cause has too.
    const SHARED_REMEDIES: &[Remedy<Self>] = &[];

    /// Looks for the cause's pattern, and for a cost: a share of the time, or wasted device traffic.
    /// It is called only where the evidence that the cause needs is there.
    fn judge<'a>(account: &Account<'a>) -> Judgement<'a, Self>;

    /// The figures, in sentences.
    fn describe(&self, subject: &Subject) -> Vec<String>;
}

#[derive(Debug, Clone, Copy)]
pub struct Definition {
    pub name: &'static str,
    pub scope: Scope,
    pub(crate) needs: Needs,
    pub proof: ProofPlan,
}

/// What a cause blames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The files that a finding lists.
    Files,
    /// A great many files, of which a finding lists a sample.
    Tree,
}

/// The evidence without which a cause is neither found nor ruled out.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Needs {
    measured: Facts,
    /// Device traffic, for which a model's prediction will do.
    traffic: Facts,
    pub words: &'static str,
}

impl Needs {
    pub const NOTHING: Self = Self::measured(Facts::empty(), "nothing");

    pub const fn measured(facts: Facts, words: &'static str) -> Self {
        Self { measured: facts, traffic: Facts::empty(), words }
    }

    pub const fn traffic(facts: Facts, words: &'static str) -> Self {
        Self { measured: Facts::empty(), traffic: facts, words }
    }

    pub const fn and(self, facts: Facts) -> Self {
        Self { measured: self.measured.union(facts), ..self }
    }

    pub fn are_met_by(self, evidence: Evidence) -> bool {
        evidence.has(self.measured)
            && (evidence.has(self.traffic) || evidence.has(Facts::PREDICTED_TRAFFIC))
    }
}

pub(crate) enum Judgement<'a, F> {
    Found(Found<'a, F>),
    RuledOut(Absence),
}

pub(crate) struct Found<'a, F> {
    pub figures: F,
    pub cost: Cost<'a>,
    pub basis: Basis,
    /// Where the wasteful requests began.
    pub stack: Option<StackId>,
}

/// The figure that rules a cause out.
pub(crate) struct Absence {
    pub words: String,
    /// Some of the pattern was there, but too little or too cheap.
    pub was_seen: bool,
    /// What the pattern cost, as a share of the time.
    pub time_share: Option<f64>,
}

impl<'a, F> Judgement<'a, F> {
    pub fn found(figures: F, cost: Cost<'a>, basis: Basis) -> Self {
        Self::Found(Found { figures, cost, basis, stack: None })
    }

    /// Ruled out, with `amount` of the pattern seen, which `words` tell.
    pub fn ruled_out(amount: u64, words: impl Into<String>) -> Self {
        Self::RuledOut(Absence { words: words.into(), was_seen: amount > 0, time_share: None })
    }

    /// Ruled out, since there were only `count` of `noun`.
    pub fn too_few(count: u64, noun: &str) -> Self {
        Self::ruled_out(count, show_plural(count, noun))
    }

    /// Adds how cheap a pattern was to the reason for ruling it out.
    pub fn costing(mut self, account: &Account<'_>, cost: &Cost<'_>) -> Self {
        if let Self::RuledOut(absence) = &mut self {
            absence.time_share = account.trusts_times().then(|| account.share_of(cost));
        }
        self
    }

    pub fn with_stack(mut self, stack: Option<&StackId>) -> Self {
        if let Self::Found(found) = &mut self {
            found.stack = stack.copied();
        }
        self
    }
}

/// Whom and what a finding is about, for its sentences.
pub(crate) struct Subject {
    /// `sqlite3 (pid 4711)`: the process that spent most on the costliest file.
    pub who: String,
    /// `the file`, or `32 files`.
    pub what: String,
    pub basis: Basis,
}

impl Subject {
    pub fn new(cost: &Cost<'_>, basis: Basis) -> Self {
        let who = match cost.files.first().and_then(|file| file.process.leader()).map(AsRef::as_ref)
        {
            Some(Process { program, pid }) if program.is_empty() => format!("Process {pid}"),
            Some(Process { program, pid }) => format!("{program} (pid {pid})"),
            None => "The program".to_owned(),
        };
        let what = match cost.total(|file| file.lives.max(1)) {
            1 => "the file".to_owned(),
            count => show_plural(count, "file"),
        };
        Self { who, what, basis }
    }

    /// `The disk read`, or `From a cold start the disk would read` for a prediction.
    pub fn disk_did(&self, past: &str, infinitive: &str) -> String {
        match self.basis {
            Basis::Measured => format!("The disk {past}"),
            Basis::Predicted => format!("From a cold start the disk would {infinitive}"),
        }
    }
}

/// `, in 3,786 requests`, where requests were counted.
pub(crate) fn in_requests(requests: Option<Count>) -> String {
    requests.map(|count| format!(", in {}", count.of("request"))).unwrap_or_default()
}
