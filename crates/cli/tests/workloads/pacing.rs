//! When workers start and stop. Only bounds that hold on any machine are asserted.

use super::builders::*;
use iocause_core::Op;
use iocause_core::op::{OpenFlags, SyncKind};
use iocause_testkit::scratch;
use iocause_workload::trial::Trial;
use iocause_workload::{
    EngineKind, FileSpec, Metric, Notice, OpStream, Rate, Start, SteadyState, Step, Tolerance,
    Worker,
};
use std::time::Duration;

const MOMENT: Duration = Duration::from_millis(100);

fn endless() -> Worker {
    let mut worker = Worker::of_steps("endless", BLOCK, || std::iter::repeat(Step::Do(read(0))));
    worker.engine = EngineKind::Null;
    worker
}

fn run(workers: Vec<Worker>) -> Trial {
    complete(&workload(FileSpec::scratch("data", Start::Absent), workers), scratch().path())
}

#[test]
fn a_rate_caps_the_calls_in_the_runtime_and_the_ramp_is_left_out() {
    for rate in [Rate::Calls(200), Rate::Bytes(200 * BLOCK)] {
        let mut worker = endless();
        (worker.pacing.read_rate, worker.pacing.runtime) = (Some(rate), Some(MOMENT));
        worker.pacing.ramp = 2 * MOMENT;
        let calls = run(vec![worker]).counts.read_calls.unwrap();
        assert!((1..=20).contains(&calls), "{calls}");
    }
}

#[test]
fn a_stream_may_finish_its_work_after_its_time_is_up() {
    struct Closing(Option<Op>, bool);
    impl OpStream for Closing {
        fn next(&mut self) -> Option<Step> {
            if self.1 { self.0.take() } else { Some(write(0)) }.map(Step::Do)
        }

        fn notify(&mut self, notice: Notice) -> bool {
            self.1 |= notice == Notice::TimeUp;
            true
        }
    }
    let sync = Op::Sync { file: FILE, kind: SyncKind::All };
    let mut worker = Worker::new("closing", BLOCK, move || Closing(Some(sync), false));
    (worker.engine, worker.pacing.runtime) = (EngineKind::Null, Some(MOMENT));
    worker.measuring.latency = false;
    let trial = run(vec![worker]);
    assert_eq!((trial.counts.sync_calls, trial.write_latency), (Some(1), None));
}

#[test]
fn workers_wait_for_marks_and_for_one_another() {
    let create = Op::Open { file: FILE, flags: OpenFlags::WRITE | OpenFlags::CREATE };
    let (pause, post) = (Step::Pause { ns: 50_000_000 }, Step::Post { mark: 7 });
    let steps = [pause, Step::Do(create), Step::Do(write(0)), post, pause, Step::Do(write(1))];
    let maker = Worker::of_steps("maker", BLOCK, move || steps.into_iter());
    let steps = [Step::Await { worker: 0, mark: 7 }, Step::Do(read(0))];
    let early = Worker::of_steps("early", BLOCK, move || steps.into_iter());
    let mut late = worker_of([read(1)]);
    late.pacing.after = vec![0];
    assert_eq!(run(vec![maker, early, late]).counts.read_bytes, Some(2 * BLOCK));
}

#[test]
fn one_worker_can_end_the_phase_for_all() {
    let mut brief = worker_of([write(0)]);
    (brief.engine, brief.pacing.ends_phase) = (EngineKind::Null, true);
    let mut delayed = endless();
    delayed.pacing.start_delay = Duration::from_secs(3600);
    let trial = run(vec![endless(), delayed, brief]);
    assert_eq!(trial.phases[0].workers[1].work.read.calls, 0);
    assert_eq!(trial.counts.write_calls, Some(1));
}

#[test]
fn a_steady_state_ends_an_endless_worker() {
    let mut worker = endless();
    worker.pacing.read_rate = Some(Rate::Calls(100));
    worker.measuring.sample_window = Some(MOMENT);
    worker.measuring.logs_each_io = true;
    let mut workload = workload(FileSpec::scratch("data", Start::Absent), vec![worker]);
    workload.phases[0].steady_states.push(SteadyState {
        workers: vec![0],
        metric: Metric::Calls,
        by_slope: false,
        tolerance: Tolerance::PercentOfMean(50.0),
        window_seconds: 2,
        ramp_seconds: 0,
    });
    let phase = complete(&workload, scratch().path()).phases.remove(0);
    assert!(phase.steady_states[0].attained);
    let (reads, log) = (&phase.workers[0].work.read, &phase.workers[0].log);
    assert_eq!(log.len() as u64, reads.calls);
    let last_end_ns = reads.samples.last().expect("a sample").end_ns;
    let logged = log.iter().filter(|io| io.end_ns <= last_end_ns).count() as u64;
    assert_eq!(reads.samples.iter().map(|sample| sample.calls).sum::<u64>(), logged);
}
