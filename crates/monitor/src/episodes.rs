//! Findings for a run of windows, from the ordinary causes.
//!
//! A cause needs a share of the time, so a bad minute would be lost in a good hour. A long run is
//! therefore judged a period at a time, and what is found again and again is listed once.

use crate::history::Entry;
use crate::moment::{SECOND_NS, seconds};
use crate::overview::Episode;
use crate::sleeps::container;
use crate::subjects::{Subject, subjects};
use iocause_core::Evidence;
use iocause_diagnose::diagnosis::diagnose;
use iocause_diagnose::profile::Profile;
use iocause_diagnose::{Cause, Finding};
use iocause_watch::machine::{Window, replay};
use std::collections::BTreeMap;

/// The last period of a run takes in what is left over, and so is up to twice as long.
pub(crate) const PERIOD_NS: u64 = 10 * SECOND_NS;
/// A longer time without a window ends a period.
const MAX_GAP_NS: u64 = SECOND_NS;
const MAX_SUBJECTS: usize = 24;
const MAX_EPISODES: usize = 200;

/// Judges the subjects that waited longest in one period. Returns also how many more there were.
pub(crate) fn judge(period: &[Entry]) -> (Vec<Episode>, usize) {
    let Some(first) = period.first() else { return Default::default() };
    let windows: Vec<&Window> = period.iter().map(|entry| &*entry.window).collect();
    let subjects = subjects(&windows);
    let judged = subjects.iter().take(MAX_SUBJECTS);
    let episodes =
        judged.flat_map(|subject| episodes_of(subject, &windows, first.watch.evidence()));
    (episodes.collect(), subjects.len().saturating_sub(MAX_SUBJECTS))
}

fn episodes_of(subject: &Subject, windows: &[&Window], evidence: Evidence) -> Vec<Episode> {
    let mut profile = Profile::new(evidence);
    replay(windows.iter().copied(), |process| subject.ids.contains(&process.id), &mut profile);
    let fix_arguments = subject.leader.pid.map(|pid| format!("--pid {pid}"));
    let diagnosis = diagnose(&profile, fix_arguments.as_deref());
    let (start, period_seconds) =
        (seconds(windows[0].start_unix_ns), seconds(profile.elapsed_ns()));
    let episode = |finding: Finding| Episode {
        cgroup: subject.leader.cgroup.clone(),
        container: container(subject.leader),
        reason: (diagnosis.account.waits.iter())
            .find(|wait| wait.path.as_ref() == finding.files.first())
            .map(|wait| wait.reason),
        period_started_unix_seconds: start,
        period_seconds,
        first_unix_seconds: start,
        last_unix_seconds: start + period_seconds,
        cost_seconds: finding.time_share.unwrap_or(0.0) * period_seconds,
        finding,
    };
    diagnosis.findings.iter().cloned().map(episode).collect()
}

/// The cause, the victim's program and cgroup, and the culprit's program.
type Story = (Cause, Option<String>, Option<String>, Option<String>);

#[derive(Default)]
pub(crate) struct Episodes {
    waiting: Vec<Entry>,
    /// Several subjects can have one story in a period. The number is a rank among them.
    found: BTreeMap<(Story, usize), Episode>,
    most_unjudged: usize,
    dropped: usize,
}

impl Episodes {
    pub fn add(&mut self, entry: Entry) {
        let is_break = self.waiting.last().is_some_and(|last| {
            last.watch.started_unix_ns != entry.watch.started_unix_ns
                || last.span().end.abs_diff(entry.span().start) > MAX_GAP_NS
        });
        if is_break {
            self.judge_first(self.waiting.len());
        }
        let (start_ns, end_ns) =
            (self.waiting.first().unwrap_or(&entry).span().start, entry.span().end);
        self.waiting.push(entry);
        if end_ns.saturating_sub(start_ns) > 2 * PERIOD_NS {
            let len = self
                .waiting
                .partition_point(|it| it.span().start.saturating_sub(start_ns) < PERIOD_NS);
            self.judge_first(len.max(1));
        }
    }

    fn judge_first(&mut self, len: usize) {
        let (episodes, unjudged) = judge(&self.waiting[..len]);
        self.waiting.drain(..len);
        self.most_unjudged = self.most_unjudged.max(unjudged);
        let mut ranks = BTreeMap::<Story, usize>::new();
        for episode in episodes {
            let Finding { cause, processes, culprits, .. } = &episode.finding;
            let victim = processes.first().map(|it| it.program.clone());
            let culprit = culprits.first().and_then(|it| it.process.clone());
            let story = (*cause, victim, episode.cgroup.clone(), culprit);
            let rank = *ranks.entry(story.clone()).and_modify(|rank| *rank += 1).or_default();
            let earlier = self.found.remove(&(story.clone(), rank));
            self.found.insert((story, rank), joined(earlier, episode));
        }
        while self.found.len() > MAX_EPISODES {
            let cheapest =
                self.found.iter().min_by(|a, b| a.1.cost_seconds.total_cmp(&b.1.cost_seconds));
            let Some(key) = cheapest.map(|(key, _)| key.clone()) else { break };
            self.found.remove(&key);
            self.dropped += 1;
        }
    }

    /// The findings in their order, and in sentences what was left out.
    pub fn finish(mut self) -> (Vec<Episode>, Vec<String>) {
        self.judge_first(self.waiting.len());
        let mut episodes: Vec<Episode> = self.found.into_values().collect();
        // A hog waits too, and often longest. The question on call is whom it harms.
        let culprits = episodes.iter().flat_map(|it| &it.finding.culprits);
        let blamed: Vec<u32> = culprits.filter_map(|culprit| culprit.pid).collect();
        let rank = |it: &Episode| {
            let is_blamed =
                it.finding.processes.iter().any(|process| blamed.contains(&process.pid));
            (it.finding.culprits.is_empty(), is_blamed, it.finding.overlaps.is_some())
        };
        episodes
            .sort_by(|a, b| rank(a).cmp(&rank(b)).then(b.cost_seconds.total_cmp(&a.cost_seconds)));
        let unjudged = (self.most_unjudged > 0).then(|| {
            format!("Only the {MAX_SUBJECTS} programs that waited longest were judged, and {} were not.", self.most_unjudged)
        });
        let dropped = (self.dropped > 0)
            .then(|| format!("The {} cheapest findings are left out.", self.dropped));
        (episodes, unjudged.into_iter().chain(dropped).collect())
    }
}

fn joined(earlier: Option<Episode>, later: Episode) -> Episode {
    let Some(earlier) = earlier else { return later };
    let (first_unix_seconds, last_unix_seconds) =
        (earlier.first_unix_seconds, later.last_unix_seconds);
    let cost_seconds = earlier.cost_seconds + later.cost_seconds;
    let worst = if later.finding.time_share > earlier.finding.time_share { later } else { earlier };
    Episode { first_unix_seconds, last_unix_seconds, cost_seconds, ..worst }
}
