//! What running under MPI costs, and how rank 0 copes with many ranks.

use crate::pair::compare;
use iocause_core::document::Document;
use iocause_core::environment::Environment;
use iocause_core::latency::LatencyRecorder;
use iocause_core::units::{MIB, show_bytes};
use iocause_experiment::run::analyse;
use iocause_experiment::run_result::RunResult;
use iocause_report::Report;
use iocause_runner::mpi::{BATCH_RANKS, Merger, RankReport};
use iocause_testkit::{need_root, read_json, result, scratch, succeed};
use iocause_workload::trial::{Cpu, FirstDone, Flow, PhaseResult, RankResult, Trial, WorkerResult};
use std::process::Command;
use std::time::Instant;

const ROUNDS: usize = 15;
const MERGED_RANKS: u32 = 10_000;

pub fn ranks_against_workers() {
    if !need_root() {
        return;
    }
    let dir = scratch();
    let iops = |launcher: &str, workload: &str| {
        let program = env!("CARGO_BIN_EXE_iocause");
        let script = format!(
            "{launcher} {program} run --dir shared --rounds 1 --json result.json {workload}"
        );
        let mut cluster = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mpi/cluster"));
        succeed(cluster.arg(script).current_dir(dir.path()));
        read_json(&dir.path().join("result.json"))["cells"][0]["iops"]["mean"]
            .as_f64()
            .expect("IOPS")
    };
    for (workload, four_workers) in [
        ("write-read --set size=256m", "--set workers=4"),
        ("metadata --set files=20000", "--set workers=4"),
        ("-- --name=r --rw=randread --size=64m --direct=1 --time_based --runtime=1", "--numjobs=4"),
    ] {
        let ranked = format!("--mpi {workload}");
        compare(
            workload,
            "IOPS",
            ROUNDS,
            &mut [
                ("4 workers", &mut || iops("", &format!("{workload} {four_workers}"))),
                ("4 ranks, Open MPI", &mut || iops("open_mpi -n 4", &ranked)),
                ("4 ranks, MPICH", &mut || iops("mpich -n 4", &ranked)),
            ],
        );
    }
}

/// A report of three phases, whose latencies spread over four decades, as it would be sent.
fn sent_by(rank: u32) -> Vec<u8> {
    const CALLS: u64 = 5000;
    let mut recorder = LatencyRecorder::default();
    let lag = if rank / 64 == 7 { 3.0 } else { 1.0 + f64::from(rank % 13) / 100.0 };
    let ns = |call: u64| 1e4 * lag * 10f64.powf(4.0 * call as f64 / CALLS as f64);
    (0..CALLS).for_each(|call| recorder.record(ns(call) as u64));
    let flow =
        Flow { calls: CALLS, bytes: CALLS * MIB, latency: recorder.summary(), ..Flow::default() };
    let cpu = Some(Cpu { worker_seconds: lag, ..Cpu::default() });
    let mut worker = WorkerResult { cpu, ..WorkerResult::default() };
    (worker.work.read, worker.work.write) = (flow.clone(), flow);
    let first_done = Some(FirstDone { seconds: 1.0, requests: CALLS, bytes: CALLS * MIB });
    let phase =
        |name| PhaseResult { first_done, ..PhaseResult::new(name, 3.0, vec![worker.clone()]) };
    let trial = Trial::of_phases(["one", "two", "three"].map(phase).into());
    let host = format!("node{}", rank / 64);
    let result = RankResult {
        rank,
        host: host.clone(),
        seconds: 3.0 * lag,
        counts: trial.counts,
        requests: 6 * CALLS,
        cpu: trial.cpu,
        ..RankResult::default()
    };
    serde_json::to_vec(&RankReport { result, boot_id: host, trial }).expect("JSON")
}

/// All that rank 0 does with a trial's reports, short of receiving them.
pub fn merging() {
    let frame = result(scratch().path(), "run", "metadata --set files=1 --rounds 1");
    let mut run = serde_json::from_value::<Document<RunResult>>(frame).expect("a result").body;
    let (mut merger, mut seconds, mut sent_bytes) = (Merger::default(), 0.0, 0);
    for first in (0..MERGED_RANKS).step_by(BATCH_RANKS as usize) {
        let sent: Vec<_> = (first..MERGED_RANKS.min(first + BATCH_RANKS)).map(sent_by).collect();
        sent_bytes += sent.iter().map(Vec::len).sum::<usize>();
        let start = Instant::now();
        merger.add(
            sent.iter().map(|bytes| serde_json::from_slice(bytes).expect("a report")).collect(),
        );
        seconds += start.elapsed().as_secs_f64();
    }
    let start = Instant::now();
    run.cells[0].trials = vec![merger.finish()];
    analyse(&mut run);
    let json = serde_json::to_vec_pretty(&run).expect("JSON");
    let (text, page) = (run.text(&Environment::default()), run.html(&Environment::default()));
    seconds += start.elapsed().as_secs_f64();
    assert!(text.contains("All the ranks on node7 "), "{text}");
    let status = std::fs::read_to_string("/proc/self/status").expect("our status");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("a peak").trim();
    let [sent, json, page] = [sent_bytes, json.len(), page.len()].map(|len| show_bytes(len as u64));
    println!(
        "{MERGED_RANKS} ranks sent {sent}: {seconds:.2} s, {peak} at the peak; JSON {json}, page {page}"
    );
}
