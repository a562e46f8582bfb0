//! Holds what is stored to about a kilobyte a second, however busy the machine is.
//!
//! Quiet seconds save up credit, which a busy spell then spends on full detail. Once it is gone, fewer
//! and fewer rows are kept singly. The lightest files are summed as "other files", and the lightest
//! processes by program and cgroup, so every total stays whole.

use super::shard::ids_in;
use crate::history::row_count;
use crate::ledger::{OTHER_PROCESSES, weight};
use iocause_core::FileId;
use iocause_core::sums::{CallSum, Sums, TrafficSum, WaitSum};
use iocause_diagnose::wait_reason;
use iocause_watch::machine::{ProcessInfo, ProcessWindow, Window, WindowFile};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::hash::BuildHasher;

/// With all the credit, a day is then under 95 MB.
const BYTES_A_SECOND: f64 = 1050.0;
const FIRST_CREDIT_BYTES: f64 = 128e3;
const MAX_CREDIT_BYTES: f64 = 2e6;
const MIN_ROWS: usize = 12;
const MAX_ROWS: usize = 1024;
/// In a small store, one window must not be a large part of the whole.
const STORE_BYTES_A_ROW: u64 = 2048;
/// A wait this long keeps its exact times, by which it is known again in the next window.
const EXACT_NS: u64 = 50_000_000;

pub(super) struct Budget {
    credit_bytes: f64,
    rows: usize,
    max_rows: usize,
}

impl Budget {
    pub fn new(store_bytes: u64) -> Self {
        let max_rows =
            (store_bytes / STORE_BYTES_A_ROW).clamp(MIN_ROWS as u64, MAX_ROWS as u64) as usize;
        Self { credit_bytes: FIRST_CREDIT_BYTES, rows: max_rows, max_rows }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn spend(&mut self, bytes: u64, window: &Window) {
        let earned_bytes = window.duration_ns as f64 / 1e9 * BYTES_A_SECOND;
        self.credit_bytes = (self.credit_bytes + earned_bytes - bytes as f64)
            .clamp(-MAX_CREDIT_BYTES, MAX_CREDIT_BYTES);
        let rows = match (self.credit_bytes < 0.0, bytes as f64 > earned_bytes) {
            (true, true) => self.rows.min(row_count(window)) * 2 / 3,
            (true, false) => self.rows,
            (false, _) => self.rows + self.rows / 8 + 1,
        };
        self.rows = rows.clamp(MIN_ROWS, self.max_rows);
    }
}

/// `window` with about `rows` sums of calls and of traffic, and with times to three digits.
pub(super) fn trimmed(window: &Window, rows: usize) -> Window {
    let mut trimmed = window.clone();
    if row_count(window) > rows {
        let mut processes = fold_processes(trimmed.processes, rows / 4);
        fold_files(&mut processes, rows / 2);
        processes.iter_mut().for_each(|it| merge_like_rows(&mut it.sums, window));
        let (files, stacks) = ids_in(processes.iter().map(|it| &it.sums));
        trimmed.files.retain(|file| files.contains(&file.id));
        trimmed.stacks.retain(|stack| stacks.contains(&stack.id));
        trimmed.processes = processes;
    }
    trimmed.processes.iter_mut().for_each(|it| round_times(&mut it.sums));
    trimmed
}

fn call_weight(call: &CallSum) -> u64 {
    call.waits.iter().map(|wait| wait.ns.max(wait.longest_ns)).fold(0, u64::saturating_add)
}

fn file_weights(sums: &Sums) -> impl Iterator<Item = (Option<FileId>, u64)> {
    let calls = sums.calls.iter().map(|call| (call.file, call_weight(call)));
    calls.chain(sums.traffic.iter().map(|it| (it.file, weight(0, it.bytes))))
}

fn fold_processes(mut processes: Vec<ProcessWindow>, singles: usize) -> Vec<ProcessWindow> {
    let weight =
        |it: &ProcessWindow| file_weights(&it.sums).map(|it| it.1).fold(0, u64::saturating_add);
    processes.sort_by_cached_key(|it| (it.process.is_single(), Reverse(weight(it))));
    let kept = processes.partition_point(|it| !it.process.is_single()) + singles;
    let rest = processes.split_off(kept.min(processes.len()));
    for ProcessWindow { process, sums, .. } in rest {
        // A watch counts its ids up from 0, so it leaves the upper half free.
        let id =
            (FxBuildHasher.hash_one((&process.program, &process.cgroup)) as u32 >> 2) | 1 << 31;
        let has_room =
            processes.len() < kept + singles || processes.iter().any(|it| it.process.id == id);
        let process = match has_room {
            true => ProcessInfo { id, pid: None, ..process },
            false => ProcessInfo {
                id: ProcessInfo::OTHER,
                program: OTHER_PROCESSES.to_owned(),
                ..ProcessInfo::default()
            },
        };
        let Some(known) = processes.iter_mut().find(|it| it.process.id == process.id) else {
            processes.push(ProcessWindow { process, sums, is_neighbour: false });
            continue;
        };
        known.sums.calls.extend(sums.calls);
        known.sums.traffic.extend(sums.traffic);
        known.sums.time.extend(sums.time);
        known.sums.kernel_cpu_ns += sums.kernel_cpu_ns;
    }
    processes
}

/// Keeps the heaviest pairs of a process and a file.
fn fold_files(processes: &mut [ProcessWindow], pairs: usize) {
    let mut weights = FxHashMap::<(u32, FileId), u64>::default();
    for ProcessWindow { process, sums, .. } in &*processes {
        for (file, weight) in file_weights(sums).filter_map(|(file, weight)| Some((file?, weight)))
        {
            let sum = weights.entry((process.id, file)).or_default();
            *sum = sum.saturating_add(weight);
        }
    }
    let mut weights: Vec<_> = weights.into_iter().collect();
    weights.sort_by_key(|(pair, weight)| (Reverse(*weight), *pair));
    let kept: FxHashSet<_> = weights.into_iter().take(pairs).map(|(pair, _)| pair).collect();
    for ProcessWindow { process, sums, .. } in processes {
        let calls = sums.calls.iter_mut().map(|it| &mut it.file);
        for file in calls.chain(sums.traffic.iter_mut().map(|it| &mut it.file)).flatten() {
            if !kept.contains(&(process.id, *file)) {
                *file = WindowFile::OTHER;
            }
        }
    }
}

/// Adds each of `rows` to the first that has the same key.
fn merge_by<T, K: std::hash::Hash + Eq>(
    rows: &mut Vec<T>,
    key: impl Fn(&T) -> K,
    add: impl Fn(&mut T, T),
) {
    let mut places = FxHashMap::default();
    for row in std::mem::take(rows) {
        match *places.entry(key(&row)).or_insert(rows.len()) {
            place if place == rows.len() => rows.push(row),
            place => add(&mut rows[place], row),
        }
    }
}

fn merge_like_rows(sums: &mut Sums, window: &Window) {
    let add_call = |sum: &mut CallSum, more: CallSum| {
        (sum.count, sum.bytes) = (sum.count + more.count, sum.bytes.saturating_add(more.bytes));
        sum.waits.extend(more.waits);
    };
    merge_by(&mut sums.calls, |it| (it.file, it.call, it.manner), add_call);
    let add_wait = |sum: &mut WaitSum, more: WaitSum| {
        let longest = if more.longest_ns > sum.longest_ns { more } else { *sum };
        let (count, ns) = (sum.count + more.count, sum.ns + more.ns);
        *sum = WaitSum {
            stack: sum.stack,
            count,
            ns,
            unfinished: sum.unfinished + more.unfinished,
            ..longest
        };
    };
    for CallSum { call, waits, .. } in &mut sums.calls {
        // The stack with most of a reason's time stands for it.
        merge_by(waits, |it| it.stack, add_wait);
        waits.sort_by_key(|wait| Reverse(wait.ns));
        merge_by(waits, |it| wait_reason(window.frames(it.stack), *call), add_wait);
    }
    let add_traffic = |sum: &mut TrafficSum, more: TrafficSum| {
        (sum.requests, sum.bytes) = (sum.requests + more.requests, sum.bytes + more.bytes);
        (sum.turns, sum.adjoining_bytes) =
            (sum.turns + more.turns, sum.adjoining_bytes + more.adjoining_bytes);
    };
    let kind =
        |it: &TrafficSum| (it.device, it.file, it.direction, it.is_metadata, it.call, it.manner);
    merge_by(&mut sums.traffic, kind, add_traffic);
    merge_by(&mut sums.time, |it| it.0, |sum, more| sum.1 += more.1);
}

/// The last digits of a time are noise, and most of its size.
fn round_times(sums: &mut Sums) {
    fn round(ns: &mut u64) {
        let step = 10u64.pow(ns.checked_ilog10().unwrap_or(0).saturating_sub(2));
        *ns = ns.saturating_add(step / 2) / step * step;
    }
    for wait in sums.calls.iter_mut().flat_map(|call| &mut call.waits) {
        round(&mut wait.ns);
        if wait.longest_ns < EXACT_NS {
            round(&mut wait.longest_ns);
            round(&mut wait.longest_end_ns);
        }
    }
    sums.time.iter_mut().map(|(_, ns)| ns).chain([&mut sums.kernel_cpu_ns]).for_each(round);
}
