//! What a cause must declare, and how a finding is made from that.

use crate::account::{Account, Basis, Claim, Cost};
use crate::figures::Count;
use crate::profile::Processes;
use crate::proof::ProofPlan;
use crate::remedy::Remedy;
use iocause_core::event::Process;
use iocause_core::event::StackId;
use iocause_core::evidence::{Evidence, Facts};
use iocause_core::surroundings::Neighbour;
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

    /// For a cause that no replay can rebuild: how the run itself went with it and without.
    fn live_comparison(&self) -> Option<String> {
        None
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Definition {
    pub name: &'static str,
    /// What is wrong, as a report's headline.
    pub summary: &'static str,
    pub scope: Scope,
    pub(crate) needs: Needs,
    pub(crate) claim: Claim,
    /// `None` where a replay cannot test the cause.
    pub proof: Option<ProofPlan>,
}

/// What a cause blames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The files that a finding lists.
    Files,
    /// A great many files, of which a finding lists a sample.
    Tree,
    /// Nothing in the program, but what lies around it. A finding lists the files that suffer.
    Surroundings,
}

/// The evidence without which a cause is neither found nor ruled out.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Needs {
    measured: Facts,
    /// Device traffic, for which a model's prediction will do.
    traffic: Facts,
    pub words: &'static str,
    /// What takes the place of those facts in a source of sums.
    in_sums: Option<Facts>,
    /// Sums can show the cause, but cannot rule it out: it need not make a call sleep.
    hides_from_sums: bool,
}

impl Needs {
    pub const fn measured(facts: Facts, words: &'static str) -> Self {
        Self {
            measured: facts,
            traffic: Facts::empty(),
            words,
            in_sums: None,
            hides_from_sums: false,
        }
    }

    pub const fn traffic(facts: Facts, words: &'static str) -> Self {
        Self { traffic: facts, ..Self::measured(Facts::empty(), words) }
    }

    pub const fn and(self, facts: Facts) -> Self {
        Self { measured: self.measured.union(facts), ..self }
    }

    pub const fn in_sums(self, facts: Facts) -> Self {
        Self { in_sums: Some(facts), ..self }
    }

    pub const fn partly_in_sums(self, facts: Facts) -> Self {
        Self { hides_from_sums: true, ..self.in_sums(facts) }
    }

    /// The evidence that it would take to rule the cause out, if `evidence` cannot.
    pub fn to_rule_out(self, evidence: Evidence) -> Option<&'static str> {
        (self.hides_from_sums && evidence.has(Facts::SUMS)).then_some("every system call")
    }

    pub fn facts(self) -> Facts {
        self.measured | self.traffic
    }

    pub fn are_met_by(self, evidence: Evidence) -> bool {
        if let Some(facts) = self.in_sums.filter(|_| evidence.has(Facts::SUMS)) {
            return evidence.has(facts);
        }
        evidence.has(self.measured)
            && (evidence.has(self.traffic) || evidence.has(Facts::PREDICTED_TRAFFIC))
    }
}

pub(crate) enum Judgement<'a, F> {
    Found(Found<'a, F>),
    RuledOut(RuledOutBy),
}

pub(crate) struct Found<'a, F> {
    pub figures: F,
    pub cost: Cost<'a>,
    pub basis: Basis,
    /// Where the wasteful requests began.
    pub stack: Option<StackId>,
    pub device: Option<String>,
    /// Other processes that are to blame, the worst first.
    pub culprits: Vec<Neighbour>,
}

/// The figure that rules a cause out.
pub(crate) struct RuledOutBy {
    pub words: String,
    /// Some of the pattern was there, but too little or too cheap.
    pub was_seen: bool,
    /// What the pattern cost, as a share of the time.
    pub time_share: Option<f64>,
}

impl<'a, F> Judgement<'a, F> {
    pub fn found(figures: F, cost: Cost<'a>, basis: Basis) -> Self {
        Self::Found(Found { figures, cost, basis, stack: None, device: None, culprits: Vec::new() })
    }

    /// Ruled out, with `amount` of the pattern seen, which `words` tell.
    pub fn ruled_out(amount: u64, words: impl Into<String>) -> Self {
        Self::RuledOut(RuledOutBy { words: words.into(), was_seen: amount > 0, time_share: None })
    }

    /// Ruled out, since there were only `count` of `noun` that did `what`.
    pub fn too_few(count: u64, noun: &str, what: &str) -> Self {
        let counted = if count == 0 { format!("no {noun}") } else { show_plural(count, noun) };
        Self::ruled_out(count, format!("{counted} {what}"))
    }

    /// Adds how cheap a pattern was to the reason for ruling it out.
    pub fn costing(mut self, account: &Account<'_>, cost: &Cost<'_>) -> Self {
        if let Self::RuledOut(absence) = &mut self {
            absence.time_share = account.trusts_times().then(|| account.share_of_run(cost.ns));
        }
        self
    }

    pub fn on_device(mut self, name: &str, culprits: Vec<Neighbour>) -> Self {
        if let Self::Found(found) = &mut self {
            (found.device, found.culprits) = (Some(name.to_owned()), culprits);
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
    /// `sqlite3 (pid 4711)`, or `4 dd processes`.
    pub who: String,
    /// `the file`, or `32 files`.
    pub what: String,
    pub basis: Basis,
}

impl Subject {
    pub fn new(cost: &Cost<'_>, processes: &Processes, basis: Basis) -> Self {
        let ranked = processes.ranked();
        let more = if processes.has_more() { "over " } else { "" };
        let who = match ranked[..] {
            [] => "The program".to_owned(),
            [only] if more.is_empty() => name(only),
            [first, ..]
                if !first.program.is_empty()
                    && ranked.iter().all(|it| it.program == first.program) =>
            {
                let more = if more.is_empty() { "" } else { "Over " };
                format!("{more}{} {} processes", ranked.len(), first.program)
            }
            [first, ref rest @ ..] => {
                format!(
                    "{} and {more}{}",
                    name(first),
                    show_plural(rest.len() as u64, "other process")
                )
            }
        };
        let what = match cost.file_count() {
            0 | 1 => "the file".to_owned(),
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

/// `sqlite3 (pid 4711)`.
pub(crate) fn name(Process { program, pid }: &Process) -> String {
    if program.is_empty() { format!("Process {pid}") } else { format!("{program} (pid {pid})") }
}

/// `, in 3,786 requests`, where requests were counted.
pub(crate) fn in_requests(requests: Option<Count>) -> String {
    requests.map(|count| format!(", in {}", count.of("request"))).unwrap_or_default()
}
