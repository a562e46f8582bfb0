//! The built-in workloads make the device do what the classic reports describe.

use super::builders::*;
use iocause_core::units::{KIB, MIB};
use iocause_diagnose::Cause;
use iocause_runner::trial;
use iocause_runner::trial::TrialOptions;
use iocause_testkit::{Place, assert_near, entries, need_root, scratch, succeed};
use iocause_workload::Params;
use iocause_workload::trial::{DeviceSource, Trial};

/// With device counts, and without the pass that finds causes.
fn measure(settings: &str) -> Trial {
    let mut words = settings.split_whitespace();
    let builtin = iocause_experiment::builtins::find(words.next().unwrap()).unwrap();
    let workload =
        builtin.build(Params::new(words.filter_map(|word| word.split_once('=')))).unwrap();
    let dir = scratch();
    let trial = trial::run(&workload, &TrialOptions::new(dir.path())).unwrap();
    assert_eq!((&trial.stopped, trial.device_source), (&None, Some(DeviceSource::Bpf)));
    assert_eq!(entries(dir.path()).len(), 0);
    trial
}

fn causes(trial: &Trial) -> Vec<Cause> {
    trial.findings.as_ref().expect("a diagnosis").iter().map(|finding| finding.cause).collect()
}

fn has_small_pages() -> bool {
    rustix::param::page_size() == 4096
}

#[test]
fn a_cold_overwrite_reads_the_blocks_that_its_writes_cut() {
    if !need_root() || !has_small_pages() {
        return;
    }
    for (write_size, read_mib) in [(1448, 32), (8191, 16), (65_535, 2), (4096, 0)] {
        let trial = measure(&format!("overwrite size=32m write_size={write_size}"));
        assert_near(trial.counts.device_read_bytes.unwrap(), read_mib * MIB, 0.02);
        assert_eq!(trial.counts.write_bytes, Some(32 * MIB));
        // Another program's sync may catch a block half written, which is then written again.
        assert_near(trial.counts.device_write_bytes.unwrap(), 32 * MIB, 0.1);
        let timeline = trial.timeline.unwrap();
        assert_eq!(Some(timeline.device_read_bytes.iter().sum()), trial.counts.device_read_bytes);
        assert_eq!(trial.cache.map(|check| (check.cached_bytes, check.as_asked)), Some((0, true)));
    }
}

#[test]
fn without_old_data_on_the_device_nothing_is_read() {
    if !need_root() {
        return;
    }
    for control in ["cache=warm", "file=truncated", "file=new"] {
        let trial = measure(&format!("overwrite size=4m write_size=1448 {control}"));
        assert_eq!(trial.counts.device_read_bytes, Some(0), "{control}");
    }
}

#[test]
fn many_writers_cover_every_file_once() {
    if !need_root() {
        return;
    }
    let trial = measure("overwrite files=2500 writers=64 size=1000 write_size=600 sync=none");
    assert_eq!(trial.phases[0].workers.len(), 64);
    assert_eq!((trial.counts.write_calls, trial.counts.write_bytes), (Some(5000), Some(2_500_000)));
    assert_eq!(trial.counts.device_read_requests, Some(2500));
}

#[test]
fn each_synchronous_update_reaches_the_device() {
    if !need_root() {
        return;
    }
    for sync in ["dsync", "fsync", "eager", "direct"] {
        let counts = measure(&format!("seek-update updates=100 sync={sync}")).counts;
        assert!(counts.device_write_bytes >= Some(100 * 8 * KIB), "{sync}: {counts:?}");
        assert_eq!(counts.sync_calls, Some(if sync == "fsync" { 100 } else { 0 }));
    }
    let counts = measure("seek-update").counts;
    assert_eq!((counts.read_calls, counts.write_calls), (Some(10_000), Some(10_000)));
    assert_eq!(counts.device_read_bytes, Some(0));
    assert!(counts.device_write_bytes < Some(MIB), "{counts:?}");
}

#[test]
fn only_a_socket_gives_the_short_reads_that_cut_blocks() {
    if !need_root() || !has_small_pages() {
        return;
    }
    let tcp = measure("net-receive size=4m clients=2 passes=2 rate=40m").counts;
    assert_eq!(tcp.write_bytes, Some(16 * MIB));
    assert!(tcp.write_calls > Some(2048) && tcp.device_read_bytes > Some(0), "{tcp:?}");
    let pipe = measure("net-receive size=4m clients=2 passes=2 feed=pipe").counts;
    assert_eq!((pipe.write_bytes, pipe.device_read_bytes), (Some(16 * MIB), Some(0)));
}

#[test]
fn bonnie_reads_from_the_device_in_each_phase_that_reads() {
    if !need_root() {
        return;
    }
    let trial = measure("bonnie size=2m seeks=100 files=60 file_min=100 directories=7");
    let phase = |name: &str| trial.phases.iter().find(|phase| phase.name == name).expect(name);
    assert_eq!(trial.phases.len(), 12);
    for name in ["rewrite", "getc", "read"] {
        assert_eq!(phase(name).counts.device_read_bytes, Some(2 * MIB), "{name}");
    }
    for name in ["putc", "rewrite", "write"] {
        assert_eq!(phase(name).counts.write_bytes, Some(2 * MIB), "{name}");
    }
    assert_eq!(
        (phase("seek").counts.read_calls, phase("seek").counts.write_calls),
        (Some(100), Some(9))
    );
    assert_eq!(phase("random-stat").counts.read_bytes, Some(6000));
    assert_eq!(phase("random-delete").workers[0].work.other.calls, 60);
}

#[test]
fn any_one_phase_of_bonnie_finds_what_it_needs() {
    let dir = scratch();
    for name in ["rewrite", "getc", "seek", "stat", "random-delete", "putc+read"] {
        let keys =
            [("phases", name), ("size", "1m"), ("char_size", "4k"), ("files", "9"), ("seeks", "9")];
        let workload =
            iocause_experiment::builtins::find("bonnie").unwrap().build(Params::new(keys)).unwrap();
        let work = complete(&workload, dir.path()).phases.pop().unwrap().workers.remove(0).work;
        assert!(work.read.short_calls == 0 && work.read.calls + work.other.calls > 2, "{name}");
    }
}

#[test]
fn a_trial_names_its_cause_and_a_control_has_none() {
    if !need_root() {
        return;
    }
    let dir = scratch();
    let cut = run_once(dir.path(), "overwrite size=16m write_size=1448");
    assert_eq!(causes(&cut).first(), Some(&Cause::ReadBeforeWrite));
    assert_eq!(cut.findings.unwrap()[0].files, ["overwrite.0"]);
    assert_eq!(causes(&run_once(dir.path(), "overwrite size=16m write_size=1m")), []);
}

#[test]
fn an_ordinary_user_gets_a_named_source_and_the_cause() {
    let place = Place::new();
    let mut command = place.unprivileged_iocause(
        "run overwrite --set size=16m --set write_size=1448 --rounds 1 --json -",
    );
    let trial = first_trial(&succeed(&mut command).stdout);
    assert!(matches!(trial.device_source, Some(DeviceSource::Diskstats | DeviceSource::TaskIo)));
    assert_near(trial.counts.device_read_bytes.unwrap(), 16 * MIB, 0.05);
    assert_eq!(causes(&trial).first(), Some(&Cause::ReadBeforeWrite));
}

#[test]
fn a_bad_key_or_value_is_bad_input_that_names_it() {
    let dir = scratch();
    for (settings, expected) in [
        ("overwrite writesize=1", "did you mean 'write_size'"),
        ("overwrite write_size=0", "write_size=0: the least is 1"),
        ("overwrite writers=3", "set files=3 or more"),
        ("seek-update blocks=1t stride=1t", "more than 1 PiB"),
        ("net-receive cache=hot", "cache=hot: give one of cold, warm"),
        ("bonnie phases=read+rewrit", "did you mean 'rewrite'"),
        ("bonnie phases=delete+stat", "by stat, its files have been deleted"),
    ] {
        let output = one_round(dir.path(), settings).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(expected), "{settings}: {said}");
    }
}
