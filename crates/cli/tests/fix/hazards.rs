//! Runs the scenarios of `programs/hazards.c` with and without the shim, and compares.

use iocause_core::units::MIB;
use iocause_testkit::{Fixed, Place, compile_c, need_program, warm_file};
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Output;

struct Scenarios(Place);

impl Scenarios {
    fn new(source: &str) -> Option<Self> {
        (need_program("cc") && need_program("busybox")).then(|| {
            let place = Place::new();
            compile_c(place.dir(), "program", source, &["-w"]);
            Self(place)
        })
    }

    fn of_hazards() -> Option<Self> {
        Self::new(include_str!("programs/hazards.c"))
    }

    fn reset(&self) {
        ["data", "other"].iter().for_each(|name| warm_file(&self.0.path(name), MIB));
    }

    fn files(&self) -> [Vec<u8>; 2] {
        ["data", "other"].map(|name| fs::read(self.0.path(name)).unwrap())
    }

    fn plain(&self, arguments: &str) -> Output {
        self.reset();
        self.0.command("./program").args(arguments.split(' ')).output().unwrap()
    }

    fn coalesced(&self, arguments: &str) -> Fixed {
        self.reset();
        let options = "--coalesce data --coalesce other --coalesce moved";
        self.0.finish(&mut self.0.fix_command(&format!("{options} -- ./program {arguments}")))
    }

    fn assert_same(&self, arguments: &str) -> Fixed {
        let plain = self.plain(arguments);
        let status = plain.status.code().or(plain.status.signal().map(|signal| 128 + signal));
        assert_eq!(String::from_utf8_lossy(&plain.stderr), "", "{arguments} is broken");
        let expected = self.files();
        let fixed = self.coalesced(arguments);
        let context = format!("{arguments}: {}", fixed.report());
        assert_eq!(fixed.output.status.code(), status, "{context}");
        assert_eq!(fixed.printed(), String::from_utf8_lossy(&plain.stdout), "{context}");
        assert!(self.files() == expected, "the files differ after {context}");
        assert!(fixed.bytes("coalesce") > 0, "the shim did not engage in {context}");
        assert_eq!(fixed.json["lost_writes"], serde_json::json!([]), "{context}");
        fixed
    }
}

macro_rules! same_with_and_without {
    ($($test:ident: $scenarios:literal,)+) => {$(
        #[test]
        fn $test() {
            let Some(scenarios) = Scenarios::of_hazards() else { return };
            $scenarios.split_whitespace().for_each(|scenario| drop(scenarios.assert_same(scenario)));
        }
    )+};
}

same_with_and_without! {
    every_way_to_exit_keeps_the_bytes:
        "by_return by_exit by_underscore_exit by_quick_exit by_raw_exit in_atexit",
    a_process_that_dies_has_its_bytes_written_for_it: "by_abort by_crash by_sigkill",
    the_next_program_sees_the_bytes: "by_execv by_execl",
    children_see_the_bytes: "by_fork by_vfork by_posix_spawn by_system by_popen",
    the_kernels_cursor_stays_right: "shared_cursor append_flag past_the_end",
    a_reused_descriptor_gets_no_stray_bytes:
        "reuse_after_close reuse_after_close_range reuse_after_fclose reuse_after_dup2
         reuse_after_raw_close reuse_by_pwrite_after_raw_close",
    every_other_way_to_the_data_sees_the_bytes:
        "by_read by_writev by_mmap second_open by_fopen by_dprintf by_stdout by_aio by_libc_syscall
         by_sendfile by_copy_file_range by_splice by_message",
    truncated_bytes_do_not_come_back:
        "by_ftruncate by_truncate by_open_truncate by_punch",
    attributes_and_names_follow_the_bytes: "by_stat by_old_stat by_futimens by_rename",
    no_flush_is_delayed: "by_fsync by_fsync_elsewhere by_syncfs synchronous_writes",
    other_names_for_a_call_see_the_bytes: "by_alias by_numbered_calls by_libc_handle",
    locks_and_leases_are_kept: "locks_are_kept by_flock lease_is_kept",
    errors_are_the_kernels: "errno_is_kept bad_buffers",
    threads_can_share_a_file: "threads_apart threads_on_one_cursor threads_of_both_sizes",
    a_writing_thread_can_be_cancelled: "cancellation",
    signal_handlers_can_use_the_file: "signal_handlers jumps_out_of_handlers",
    the_bytes_of_a_quiet_process_are_written_for_it: "idle",
}

#[test]
fn bytes_really_are_held() {
    let Some(scenarios) = Scenarios::of_hazards() else { return };
    let plain = scenarios.plain("is_held").stdout;
    scenarios.reset();
    // iocause is stopped meanwhile, since it writes out what has been held for a second.
    let script = "kill -STOP $PPID; ./program is_held; status=$?; kill -CONT $PPID; exit $status";
    assert_ne!(scenarios.0.fix_script("--coalesce data", script).output.stdout, plain);
}

#[test]
fn signs_of_sharing_are_reported() {
    let Some(scenarios) = Scenarios::of_hazards() else { return };
    for (scenario, words) in [
        ("by_system", "started another process"),
        ("by_mmap", "mmap"),
        ("by_fopen", "stdio"),
        ("locks_are_kept", "locks"),
        ("second_open", "opened twice"),
        ("by_raw_truncate", "changed it while bytes were held"),
    ] {
        scenarios.coalesced(scenario).assert_skipped(words);
    }
}

#[test]
fn a_late_error_reaches_the_program_and_fails_the_command() {
    let Some(scenarios) = Scenarios::of_hazards() else { return };
    let [fixed, numbered] = ["error_reaches_calls", "error_reaches_numbered_calls"]
        .map(|name| scenarios.coalesced(name));
    assert_eq!(numbered.printed(), fixed.printed());
    let too_large = "File too large";
    let read_write_fsync_fsync_close = ["ok", too_large, too_large, "ok", too_large];
    assert_eq!(fixed.printed().lines().collect::<Vec<_>>(), read_write_fsync_fsync_close);
    for fixed in [fixed, scenarios.coalesced("error_at_exit")] {
        assert_eq!(fixed.output.status.code(), Some(125));
        assert_eq!(fixed.json["exit_status"], 0);
        assert_eq!(fixed.json["lost_writes"][0]["bytes"], 2000);
        assert!(fixed.report().contains("did not reach the file"), "{}", fixed.report());
    }
}

#[test]
fn bytes_that_may_have_replaced_another_writers_fail_the_command() {
    let Some(scenarios) = Scenarios::of_hazards() else { return };
    for scenario in ["overwritten_unseen", "by_raw_truncate"] {
        let fixed = scenarios.coalesced(scenario);
        assert_eq!(fixed.output.status.code(), Some(125), "{}", fixed.report());
        assert_eq!(fixed.json["exit_status"], 0);
        assert!(fixed.json["conflicts"][0].as_str().unwrap().ends_with("/data"));
    }
    // What was truncated away has not come back.
    assert_eq!(scenarios.files()[0], [b'a'; 50]);
}

#[test]
fn a_dead_writers_bytes_never_replace_newer_ones() {
    let Some(scenarios) = Scenarios::of_hazards() else { return };
    let fixed = scenarios.coalesced("changed_after_death");
    assert_eq!(fixed.json["lost_writes"][0]["bytes"], 2000, "{}", fixed.report());
    assert!(!scenarios.files()[0].contains(&b'a'));
}

#[test]
fn random_calls_give_the_same_results_and_bytes() {
    let Some(scenarios) = Scenarios::new(include_str!("programs/random_calls.c")) else { return };
    let seeds = std::env::var("IOCAUSE_TEST_SEEDS").map_or(25, |count| count.parse().unwrap());
    let gathered =
        (1..=seeds).map(|seed| scenarios.assert_same(&format!("{seed} 300")).bytes("coalesce"));
    assert!(gathered.sum::<u64>() > seeds * MIB);
}
