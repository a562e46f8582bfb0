//! Arguments, exit statuses and the report.

use super::MODES;
use crate::IOCAUSE;
use iocause_core::units::MIB;
use iocause_testkit::{Place, succeed, warm_file};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

#[test]
fn the_commands_streams_and_status_are_its_own() {
    let place = Place::new();
    for options in MODES {
        for (script, status) in [("echo out; exit 7", 7), ("echo out; kill -TERM $$", 143)] {
            let fixed = place.finish(place.fix_command(options).args(["--", "sh", "-c", script]));
            assert_eq!((fixed.output.status.code(), &*fixed.printed()), (Some(status), "out\n"));
            assert_eq!((&fixed.json["kind"], &fixed.json["schema"]), (&"fix".into(), &1.into()));
            assert!(fixed.report().contains("iocause explain -- sh -c"), "{}", fixed.report());
        }
    }
}

#[test]
fn only_coalescing_touches_the_environment_and_no_mode_leaks_a_descriptor() {
    let place = Place::new();
    let script = "env; ulimit -n; ls /proc/self/fd; grep ^Sig[BI] /proc/self/status";
    let plain = succeed(place.command("sh").args(["-c", script])).stdout;
    for options in ["", "--learn list", "--defer-flushes ."] {
        assert_eq!(place.fix_script(options, script).output.stdout, plain, "{options}");
    }
    assert_eq!(place.fix_script("--measure --rounds 2", script).output.stdout, plain.repeat(4));
}

#[test]
fn bad_requests_are_refused_with_a_reason() {
    let place = Place::new();
    for (arguments, status, words) in [
        ("", 2, "required"),
        ("-- no-such-program", 127, "not found"),
        ("--pid 4194304", 2, "no running process"),
        ("--pid 4194304 --coalesce x", 2, "cannot be used with"),
        ("--pid 4194304 --defer-flushes x", 2, "cannot be used with"),
        ("--pid 4194304 --learn x", 2, "cannot be used with"),
        ("--pid 4194304 --measure", 2, "cannot be used with"),
        ("--prepare true -- true", 2, "--measure"),
        ("--rounds 3 -- true", 2, "--measure"),
        ("--measure --rounds 0 -- true", 2, "1..=1000"),
        ("--defer-flushes /dev/null -- true", 2, "--defer-flushes /dev/null"),
        ("--defer-flushes . -- no-such-program", 127, "not found"),
        ("--for 1s -- true", 2, "cannot be used with"),
        ("--pid 4194304 --for soon", 2, "not a time"),
        ("--coalesce /dev/null -- true", 2, "not a regular file"),
    ] {
        let output = place.fix_command(arguments).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{arguments}: {said}");
        assert!(said.contains(words), "{arguments}: {said}");
    }
}

#[test]
fn a_time_limit_ends_the_help_and_not_the_process() {
    let place = Place::new();
    let mut sleeper = place.command("sleep").arg("600").spawn().unwrap();
    let output = place.fix_command(&format!("--pid {} --for 50ms", sleeper.id())).output().unwrap();
    let is_running = sleeper.try_wait().unwrap().is_none();
    sleeper.kill().unwrap();
    sleeper.wait().unwrap();
    assert!(is_running);
    place.result_of(output).succeeded().assert_did_nothing();
}

#[test]
fn help_states_the_contract() {
    let help = succeed(Place::new().command(IOCAUSE).args(["fix", "--help"])).stdout;
    let help = String::from_utf8(help).unwrap();
    assert!(help.contains("One process writes the file at a time"), "{help}");
    assert!(help.contains("can lose or corrupt any file under PATH"), "{help}");
    assert!(help.contains("can be lost if that process is killed"), "{help}");
}

#[test]
fn odd_names_stay_text() {
    let place = Place::new();
    let name = OsStr::from_bytes(b"a\x1b[31m\n\xff*[x].db");
    warm_file(&place.dir().join(name), MIB);
    let mut command = place.fix_command("--coalesce");
    let script = r#"dd if=/dev/zero of="$0" bs=100 count=100 conv=notrunc status=none"#;
    let fixed =
        place.finish(command.arg(name).args(["--", "sh", "-c", script]).arg(name)).succeeded();
    fixed.assert_did("coalesce", 10_000);
    assert!(fixed.report().contains(r"a\u{1b}[31m\n\xff*[x].db"), "{}", fixed.report());
}
