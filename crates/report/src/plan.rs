//! The text of `iocause run --plan`.

use crate::table::{Table, heading, paragraph};
use iocause_core::text::printable;
use iocause_core::units::{show_bytes, show_count, show_plural, show_seconds};
use iocause_workload::plan::{FileStart, Plan, PlannedFile, PlannedJob};
use serde_json::{Map, Value};

/// The JSON lists them all.
const MOST_FILE_ROWS: usize = 24;

pub fn text(plan: &Plan, target: &str) -> String {
    let mut text = heading(&format!("Plan for {}, on {target}", plan.workload));
    if !plan.params.is_empty() {
        text += &paragraph("  keys: ", &pairs(&plan.params));
    }
    text += &format!("\n{}", jobs(&plan.jobs));
    for job in plan.jobs.iter().filter(|job| !job.options.is_empty()) {
        text += &paragraph("    ", &format!("{}: {}", job.name, pairs(&job.options)));
    }
    if !plan.files.is_empty() {
        text += &format!("\n{}", files(&plan.files));
    }
    text += &format!("\nSpace needed: {}\n", show_bytes(plan.space_bytes));
    text += &plan.notes.iter().map(|note| remark("Note: ", note)).collect::<String>();
    if plan.refusals.is_empty() {
        return text + "The run would go ahead. Nothing was done.\n";
    }
    text += &heading("The run would be refused:");
    text + &plan.refusals.iter().map(|refusal| remark("  ", refusal)).collect::<String>()
}

/// A remark's second line, if it has one, quotes the line that it is about.
fn remark(lead: &str, text: &str) -> String {
    let lines: Vec<String> = text.lines().map(printable).collect();
    format!("{lead}{}\n", lines.join("\n  "))
}

fn pairs(values: &Map<String, Value>) -> String {
    let pair = |(key, value): (&String, &Value)| format!("{key}={}", value.as_str().unwrap_or(""));
    values.iter().map(pair).collect::<Vec<_>>().join(" ")
}

fn jobs(jobs: &[PlannedJob]) -> String {
    let headings = ["phase", "job", "does", "engine", "depth", "workers", "I/O each", "time limit"];
    let mut table = Table::new(4, headings);
    for job in jobs {
        table.add([
            job.phase.to_string(),
            job.name.clone(),
            job.pattern.clone().unwrap_or_default(),
            job.engine.clone(),
            job.depth.to_string(),
            show_count(job.workers),
            job.bytes_each.filter(|bytes| *bytes > 0).map(show_bytes).unwrap_or_default(),
            job.runtime_seconds.map(show_seconds).unwrap_or_default(),
        ]);
    }
    table.text()
}

fn files(files: &[PlannedFile]) -> String {
    let is_crowded = files.len() > MOST_FILE_ROWS;
    let kind = |file: &PlannedFile| (file.in_scratch, file.start, file.size_bytes);
    let groups: Vec<_> =
        files.chunk_by(|one, next| is_crowded && kind(one) == kind(next)).collect();
    let mut table = Table::new(3, ["file", "where", "at the start", "size"]);
    for group in groups.iter().take(MOST_FILE_ROWS) {
        let first = &group[0];
        let name = match group {
            [_, .., last] => {
                format!("{} … {} ({})", first.path, last.path, show_count(group.len() as u64))
            }
            _ => first.path.clone(),
        };
        let place = if first.in_scratch { "scratch" } else { "as named" };
        table.add([&name, place, start(first.start), &show_bytes(first.size_bytes)]);
    }
    let unshown: usize = groups.iter().skip(MOST_FILE_ROWS).map(|group| group.len()).sum();
    match unshown {
        0 => table.text(),
        _ => format!("{}  and {}\n", table.text(), show_plural(unshown as u64, "more file")),
    }
}

fn start(start: FileStart) -> &'static str {
    match start {
        FileStart::Absent => "absent",
        FileStart::Directory => "a directory",
        FileStart::LaidOut => "filled with data",
        FileStart::Allocated => "allocated",
        FileStart::Empty => "without data",
        FileStart::ExistingRead => "exists; only read",
        FileStart::ExistingOverwritten => "exists; OVERWRITTEN",
    }
}
