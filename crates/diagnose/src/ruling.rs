//! Applies one cause's rule to the account, and puts the result into words.

use crate::account::{Account, Basis, Claimant};
use crate::blamed::BlamedFiles;
use crate::profile::Processes;
use crate::programs;
use crate::remedy::{self, Advice};
use crate::rule::{Found, Judgement, Rule, RuledOutBy, Scope, Subject};
use iocause_core::event::Process;
use iocause_core::evidence::Facts;
use iocause_core::surroundings::Neighbour;
use serde_json::{Map, Value};

const MAX_LISTED_FILES: usize = 100;
const MAX_LISTED_PROCESSES: usize = 8;

pub(crate) enum Ruling {
    Found(Box<Details>),
    RuledOut(RuledOutBy),
    /// With the evidence that is missing.
    NotChecked(&'static str),
}

/// All of a finding but its cause and its proof.
pub(crate) struct Details {
    pub files: Vec<String>,
    pub blamed: BlamedFiles,
    pub processes: Vec<Process>,
    pub time_share: Option<f64>,
    pub overlaps: Option<&'static str>,
    pub device: Option<String>,
    pub culprits: Vec<Neighbour>,
    pub basis: Basis,
    pub figures: Map<String, Value>,
    pub evidence: Vec<String>,
    pub live_comparison: Option<String>,
    pub kernel_stack: Vec<String>,
    pub call_site: Vec<String>,
    pub advice: Vec<Advice>,
}

/// A cause that is found claims its time. `fix_arguments` would follow `iocause fix`.
pub(crate) fn apply<R: Rule>(account: &mut Account<'_>, fix_arguments: Option<&str>) -> Ruling {
    let (profile, needs) = (account.profile, R::DEFINITION.needs);
    if !needs.are_met_by(profile.evidence()) {
        return Ruling::NotChecked(needs.words);
    }
    let Found { figures, cost, basis, stack, device, culprits } = match R::judge(account) {
        Judgement::Found(found) => found,
        Judgement::RuledOut(absence) => {
            let missing = needs.to_rule_out(profile.evidence());
            return missing.map_or(Ruling::RuledOut(absence), Ruling::NotChecked);
        }
    };
    let (name, claim) = (R::DEFINITION.name, R::DEFINITION.claim);
    let is_around_program = R::DEFINITION.scope == Scope::Surroundings;
    let award = account.claim(&cost, Claimant { name, claim, is_around_program });
    let is_timed = account.has(Facts::CALL_TIMES) && basis == Basis::Measured;
    let stack = stack.and_then(|id| profile.stack(id));
    let mut processes = Processes::default();
    cost.files.iter().for_each(|file| processes.merge(&file.processes));
    let owner = cost.files.first().and_then(|file| programs::owner(profile, file));
    let listed = cost.files.iter().take(MAX_LISTED_FILES);
    let Ok(Value::Object(numbers)) = serde_json::to_value(&figures) else {
        unreachable!("a cause's figures are a struct")
    };
    Ruling::Found(Box::new(Details {
        files: listed.filter_map(|file| file.name()).collect(),
        blamed: BlamedFiles::new(profile, &cost.files),
        processes: processes.ranked().into_iter().take(MAX_LISTED_PROCESSES).cloned().collect(),
        time_share: is_timed.then_some(award.time_share),
        overlaps: award.overlaps,
        device,
        culprits,
        basis,
        figures: numbers,
        evidence: figures.describe(&Subject::new(&cost, &processes, basis)),
        live_comparison: figures.live_comparison(),
        kernel_stack: stack.map(|stack| stack.kernel_frames.clone()).unwrap_or_default(),
        call_site: stack.map(|stack| stack.program_frames.clone()).unwrap_or_default(),
        advice: remedy::advice(
            R::SHARED_REMEDIES.iter().chain(R::REMEDIES),
            &figures,
            cost.files.first().map(|file| &*file.info.path),
            owner,
            fix_arguments,
        ),
    }))
}
