//! fio's normal, terse and JSON output, and its logs.

mod iolog;
mod json;
mod logs;
mod machine;
mod normal;
mod run;
mod summary;
mod terse;

pub use logs::{log_names, logs};
pub use machine::{Counters, MachineUse};
pub use run::{Run, VERSION};

use crate::fio::input::arguments::OutputFormat::{self, Json, JsonPlus, Normal, Terse};

type Render = fn(&Run, &[OutputFormat]) -> String;

/// The parts of a report in fio's order, each with the formats that ask for it.
const PARTS: [(&[OutputFormat], Render); 4] = [
    (
        &[Normal],
        |run, _| if run.is_first_report { normal::preamble(run.members) } else { String::new() },
    ),
    (&[Terse], |run, _| terse::terse(run)),
    (&[Json, JsonPlus], |run, formats| json::json(run, formats.contains(&JsonPlus))),
    (&[Normal], |run, _| normal::normal(run)),
];

/// What fio prints for `--output-format`.
pub fn report(run: &Run, formats: &[OutputFormat]) -> String {
    let parts = PARTS.iter().filter(|(askers, _)| askers.iter().any(|it| formats.contains(it)));
    parts.map(|(_, render)| render(run, formats)).collect()
}
