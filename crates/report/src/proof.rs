//! A finding's proof, for a terminal.

use crate::estimate;
use crate::table::{HEADING, Table, wrap};
use iocause_core::units::show_bytes;
use iocause_diagnose::finding::{Arm, Durability, Proof};

const INDENT: &str = "        ";

pub(crate) fn text(proof: &Proof, columns: usize) -> String {
    let outcome = proof.outcome.to_string();
    let reason = proof.remarks.first().map_or("", String::as_str);
    let mut text = wrap(columns, "  Proof ", &format!("{outcome}. {reason}")).replacen(
        &outcome,
        &format!("{HEADING}{outcome}{HEADING:#}"),
        1,
    );
    if !proof.arms.is_empty() {
        let is_whole = proof.arms.iter().any(|arm| arm.io_speedup != Some(arm.speedup));
        let gain = if is_whole { "Whole program" } else { "File I/O" };
        let mut table =
            Table::new(2, ["Replay", gain, "Time saved", "I/O time", "Disk read", "Disk wrote"]);
        proof.arms.iter().enumerate().for_each(|(index, arm)| table.add(row(arm, index == 0)));
        text.extend(table.text().lines().map(|line| format!("  {line}\n")));
    }
    let risks = risks(&proof.arms);
    if proof.arms.len() > 1 {
        let but = if risks.is_empty() {
            String::new()
        } else {
            format!(", except: {}", risks.join("; "))
        };
        text += &wrap(columns, INDENT, &format!("Durability is unchanged{but}."));
    }
    text.extend(proof.remarks.iter().skip(1).map(|remark| wrap(columns, INDENT, remark)));
    text
}

/// Each effect on durability once, after the arms that have it.
fn risks(arms: &[Arm]) -> Vec<String> {
    let mut risky: Vec<&Arm> =
        arms.iter().filter(|arm| arm.durability != Durability::Unchanged).collect();
    risky.sort_by_key(|arm| arms.iter().position(|first| first.durability == arm.durability));
    let sentence = |alike: &[&Arm]| {
        let names: Vec<_> = alike.iter().map(|arm| format!("'{}'", arm.name)).collect();
        format!("with {}, {}", names.join(" or "), alike[0].durability)
    };
    risky.chunk_by(|a, b| a.durability == b.durability).map(sentence).collect()
}

/// Empty where the arm may have saved nothing.
pub(crate) fn time_saved(arm: &Arm) -> String {
    let bound = if arm.is_lower_bound { "at least " } else { "" };
    let saved = arm.time_saved_share.filter(|saved| saved.is_above(0.0));
    saved.map_or(String::new(), |saved| format!("{bound}{:.0}%", (saved.mean * 100.0).floor()))
}

fn row(arm: &Arm, is_baseline: bool) -> [String; 6] {
    let bytes = |bytes: Option<u64>| bytes.map(show_bytes).unwrap_or_default();
    [
        arm.name.clone(),
        if is_baseline { String::new() } else { estimate::brief_change(arm.speedup.inverse()) },
        if is_baseline { String::new() } else { time_saved(arm) },
        arm.seconds.map(estimate::seconds).unwrap_or_default(),
        bytes(arm.counts.device_read_bytes),
        bytes(arm.counts.device_write_bytes),
    ]
}
