//! `--require`: a bound on a figure, which every cell and phase that has the figure must keep.

use crate::figures::{Operation, PhaseSamples};
use crate::run_result::{Cell, RunResult};
use iocause_core::Estimate;
use iocause_core::latency::Latency;
use iocause_core::text::printable;
use iocause_core::units::{parse_duration, parse_size};
use iocause_workload::{Workload, choose};
use serde::{Deserialize, Serialize};
use std::str::FromStr;

#[derive(Debug, Clone, PartialEq)]
pub struct Requirement {
    text: String,
    phase: Option<String>,
    figure: Figure,
    is_upper_bound: bool,
    allows_equal: bool,
    /// In the figure's [`Unit`].
    limit: f64,
}

/// Without an operation, a rate is of all the phase's requests.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Figure {
    Time,
    Iops(Option<Operation>),
    Bandwidth(Option<Operation>),
    Latency(Operation, Statistic),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Statistic {
    Mean,
    Max,
    Percentile(f64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Iops,
    BytesPerSecond,
}

/// One requirement, held against one phase of one cell.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// As typed.
    pub requirement: String,
    /// A position in `cells`.
    pub cell: usize,
    /// `None` if the cell has only one, or the figure is of the whole trial.
    pub phase: Option<String>,
    /// `None` if the cell did not measure it.
    pub figure: Option<Estimate>,
    pub unit: Unit,
    pub limit: f64,
    /// By the mean. What was not measured is not met.
    pub met: bool,
}

impl Check {
    /// Whether another run could well have ended the other way.
    pub fn is_close(&self) -> bool {
        self.figure.is_some_and(|figure| {
            figure.low.is_some() && !figure.is_above(self.limit) && !figure.is_below(self.limit)
        })
    }
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let at = text.rfind(['<', '>']).ok_or("write FIGURE<LIMIT or FIGURE>LIMIT, in quotes, such as 'sync.p99<10ms' or 'read.iops>5000'")?;
        let (subject, limit) = (&text[..at], &text[at + 1..]);
        let (phase, figure) = match subject.rsplit_once(':') {
            Some((phase, figure)) => (Some(phase.trim().to_owned()), figure),
            None => (None, subject),
        };
        let figure = Figure::parse(&figure.trim().to_lowercase())?;
        Ok(Self {
            text: text.trim().to_owned(),
            phase,
            figure,
            is_upper_bound: text[at..].starts_with('<'),
            allows_equal: limit.starts_with('='),
            limit: figure
                .unit()
                .parse(&limit.strip_prefix('=').unwrap_or(limit).trim().to_lowercase())?,
        })
    }
}

impl Figure {
    fn parse(text: &str) -> Result<Self, String> {
        let (operation, name) = match text
            .split_once('.')
            .filter(|(first, _)| !first.ends_with(|it: char| it.is_ascii_digit()))
        {
            Some((operation, name)) => {
                (Some(choose(operation, &Operation::ALL.map(|it| (it.name(), it)))?), name.trim())
            }
            None => (None, text),
        };
        let percent = name.strip_prefix('p').and_then(|digits| digits.parse().ok());
        let statistic = match (name, percent) {
            ("time", _) if operation.is_none() => return Ok(Self::Time),
            ("iops", _) => return Ok(Self::Iops(operation)),
            ("bw" | "bandwidth", _) => return Ok(Self::Bandwidth(operation)),
            ("mean", _) => Statistic::Mean,
            ("max", _) => Statistic::Max,
            // As the JSON names it.
            ("p999", _) => Statistic::Percentile(99.9),
            (_, Some(percent)) if percent > 0.0 && percent <= 100.0 => {
                Statistic::Percentile(percent)
            }
            _ => {
                return Err(format!(
                    "'{}' is not a figure; give time, iops or bw, or an operation with iops, bw, mean, max or a percentile, such as read.p99.9",
                    printable(text)
                ));
            }
        };
        let operation = operation
            .ok_or_else(|| format!("say whose latency it is, as in read.{name} or sync.{name}"))?;
        Ok(Self::Latency(operation, statistic))
    }

    fn unit(self) -> Unit {
        match self {
            Self::Time | Self::Latency(..) => Unit::Seconds,
            Self::Iops(_) => Unit::Iops,
            Self::Bandwidth(_) => Unit::BytesPerSecond,
        }
    }

    fn of(self, cell: &Cell, phase: &PhaseSamples) -> Option<Estimate> {
        match self {
            Self::Time => phase.seconds(),
            Self::Iops(None) => phase.rate(|phase| phase.requests().0 as f64),
            Self::Bandwidth(None) => phase.rate(|phase| phase.requests().1 as f64),
            Self::Iops(Some(operation)) => phase.rate_of(operation, |flow| flow.calls),
            Self::Bandwidth(Some(operation)) => phase.rate_of(operation, |flow| flow.bytes),
            Self::Latency(operation, statistic) => {
                let ns = |latency: &Latency| match statistic {
                    Statistic::Mean => latency.mean_ns,
                    Statistic::Max => latency.max_ns as f64,
                    Statistic::Percentile(percent) => latency.percentile_ns(percent) as f64,
                };
                cell.estimate(
                    &phase
                        .latencies(operation)
                        .iter()
                        .map(|latency| ns(latency) / 1e9)
                        .collect::<Vec<_>>(),
                )
            }
        }
    }
}

impl Unit {
    fn parse(self, text: &str) -> Result<f64, String> {
        match self {
            // fio would take a bare 10 for microseconds, and our other flags for seconds.
            Self::Seconds if text.parse::<f64>().is_ok() => {
                Err(format!("give the time a unit, such as {text}ms"))
            }
            Self::Seconds => parse_duration(text)
                .map(|time| time.as_secs_f64())
                .map_err(|error| error.to_string()),
            Self::BytesPerSecond => parse_size(text.trim_end_matches("/s"))
                .map(|bytes| bytes as f64)
                .map_err(|error| error.to_string()),
            Self::Iops => {
                let mut scales = [("k", 1e3), ("m", 1e6), ("", 1.0)].into_iter();
                let count = scales.find_map(|(unit, scale)| {
                    Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale)
                });
                count.filter(|count| count.is_finite() && *count >= 0.0).ok_or_else(|| {
                    format!("'{}' is not a count, such as 5000 or 20k", printable(text))
                })
            }
        }
    }
}

impl Requirement {
    fn covers(&self, phase: &str) -> bool {
        self.phase.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(phase))
    }

    /// Refuses the name of a phase that `workload` lacks, before any time is spent.
    pub fn check_phase(&self, workload: &Workload) -> Result<(), String> {
        let names: Vec<&str> = workload.phases.iter().map(|phase| phase.name.as_str()).collect();
        if names.iter().any(|name| self.covers(name)) {
            return Ok(());
        }
        Err(printable(&format!(
            "--require '{}': there is no such phase; the phases are {}",
            self.text,
            names.join(", ")
        )))
    }

    pub fn checks(&self, result: &RunResult) -> Vec<Check> {
        let check = |cell, (phase, figure): (Option<String>, Option<Estimate>)| Check {
            requirement: self.text.clone(),
            cell,
            phase,
            figure,
            unit: self.figure.unit(),
            limit: self.limit,
            met: figure.is_some_and(|figure| self.allows(figure.mean)),
        };
        let cells = result.cells.iter().enumerate();
        cells
            .flat_map(|(index, cell)| {
                self.figures(cell).into_iter().map(move |found| check(index, found))
            })
            .collect()
    }

    fn allows(&self, value: f64) -> bool {
        if value == self.limit {
            self.allows_equal
        } else {
            (value < self.limit) == self.is_upper_bound
        }
    }

    /// Never empty, so that a gate on what was not measured trips.
    fn figures(&self, cell: &Cell) -> Vec<(Option<String>, Option<Estimate>)> {
        if self.figure == Figure::Time && self.phase.is_none() {
            return vec![(None, cell.seconds)];
        }
        let has_several = PhaseSamples::each(cell).count() > 1;
        let found: Vec<_> = PhaseSamples::each(cell)
            .filter(|phase| self.covers(phase.name()))
            .map(|phase| {
                (has_several.then(|| phase.name().to_owned()), self.figure.of(cell, &phase))
            })
            .filter(|(_, figure)| figure.is_some())
            .collect();
        if found.is_empty() { vec![(self.phase.clone(), None)] } else { found }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> (Option<String>, Figure, f64) {
        let Requirement { phase, figure, limit, .. } = text.parse().unwrap();
        (phase, figure, limit)
    }

    #[test]
    fn spaces_and_letter_case_change_nothing() {
        let flush = Figure::Latency(Operation::Sync, Statistic::Percentile(99.9));
        for text in ["sync.p99.9<10ms", " Sync.P99.9 <= 10 MS ", "sync.p999<10000us"] {
            assert_eq!(read(text), (None, flush, 0.01), "{text}");
        }
        assert_eq!(read("a:b : iops>2.5k"), (Some("a:b".into()), Figure::Iops(None), 2500.0));
        assert_eq!(
            read("read.bw>1 MiB/s"),
            (None, Figure::Bandwidth(Some(Operation::Read)), 1_048_576.0)
        );
    }

    #[test]
    fn mistakes_are_named() {
        for (text, problem) in [
            ("sync.p99", "in quotes"),
            ("snyc.p99<1ms", "did you mean 'sync'"),
            ("p99.9<1ms", "read.p99.9"),
            ("read.p101<1ms", "not a figure"),
            ("read.p99<10", "10ms"),
            ("iops>-1", "not a count"),
            ("bw>", "not a size"),
        ] {
            let said = text.parse::<Requirement>().unwrap_err();
            assert!(said.contains(problem), "{text}: {said}");
        }
    }

    #[test]
    fn only_an_equals_sign_allows_the_limit_itself() {
        let allowed = |text: &str| {
            [4.0, 5.0, 6.0].map(|value| text.parse::<Requirement>().unwrap().allows(value))
        };
        assert_eq!(allowed("iops<5"), [true, false, false]);
        assert_eq!(allowed("iops>=5"), [false, true, true]);
    }
}
