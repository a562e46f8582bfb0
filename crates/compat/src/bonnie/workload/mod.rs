//! `bonnie`: the phases of classic Bonnie on one large file, then bonnie++'s on many small ones.

mod large_file;
mod small_files;
mod syncing;

use iocause_workload::{ParamError, Params, Workload, choose};
use large_file::{LargeFile, Pass};
use small_files::{Action, Order, SmallFiles};
use syncing::Syncing;

#[derive(Clone, Copy)]
enum Part {
    Large(Pass),
    Small(Order, Action),
}

const PARTS: [(&str, Part); 12] = [
    ("putc", Part::Large(Pass::Putc)),
    ("rewrite", Part::Large(Pass::Rewrite)),
    ("write", Part::Large(Pass::Write)),
    ("getc", Part::Large(Pass::Getc)),
    ("read", Part::Large(Pass::Read)),
    ("seek", Part::Large(Pass::Seek)),
    ("create", Part::Small(Order::Sequential, Action::Create)),
    ("stat", Part::Small(Order::Sequential, Action::Stat)),
    ("delete", Part::Small(Order::Sequential, Action::Delete)),
    ("random-create", Part::Small(Order::Random, Action::Create)),
    ("random-stat", Part::Small(Order::Random, Action::Stat)),
    ("random-delete", Part::Small(Order::Random, Action::Delete)),
];

pub fn define(params: &mut Params, workload: &mut Workload) -> Result<(), ParamError> {
    let parts = params.value("phases", "all", parse_parts)?;
    let syncings = [("none", Syncing::None), ("end", Syncing::End), ("each", Syncing::Each)];
    let syncing = params.choice("sync", "end", &syncings)?;
    let seed = workload.settings.seed.unwrap_or(0);
    let mut large_file = LargeFile::take(params, syncing, seed)?;
    let mut small_files = SmallFiles::take(params, syncing, seed)?;
    for (name, part) in parts {
        match part {
            Part::Large(pass) => large_file.add_phase(workload, name, pass),
            Part::Small(order, action) => small_files.add_phase(workload, name, order, action)?,
        }
    }
    Ok(())
}

fn parse_parts(text: &str) -> Result<Vec<(&'static str, Part)>, String> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(PARTS.to_vec());
    }
    let named = PARTS.map(|part| (part.0, part));
    text.split('+')
        .map(|name| {
            choose(name, &named).map_err(|problem| format!("{problem}, joined by +, or all"))
        })
        .collect()
}
