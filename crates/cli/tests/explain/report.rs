//! The command's output, its gates and its errors.

use crate::IOCAUSE;
use iocause_core::units::MIB;
use iocause_testkit::{Place, clean_command, need_program, scratch, succeed};

const STORM: [&str; 6] = ["dd", "if=/dev/zero", "of=data", "bs=4k", "count=200", "oflag=dsync"];

#[test]
fn the_demo_fits_a_screen_and_leaves_nothing() {
    let Some(place) = Place::for_root() else { return };
    let output = succeed(place.command(IOCAUSE).args(["explain", "--demo"]));
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("read-before-write") && text.contains("16 MiB of old data"), "{text}");
    assert!(text.contains("--verbose lists them") && !text.contains("Ruled out:"), "{text}");
    assert!(
        text.lines().count() <= 24 && text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );
    assert_eq!(std::fs::read_dir(place.dir()).unwrap().count(), 0);
}

#[test]
fn a_causes_page_is_printed_and_an_unknown_cause_is_refused() {
    let about = |name| iocause_testkit::iocause(".".as_ref(), &format!("explain --about {name}"));
    let page = iocause_testkit::printed(&mut about("Sync-Storm"));
    assert!(page.starts_with("sync-storm: ") && page.contains("fdatasync"), "{page}");
    assert!(iocause_testkit::refusal(&mut about("slowness")).contains("slow-device"));
}

#[test]
fn json_has_the_promised_fields() {
    let Some(place) = Place::for_root() else { return };
    let explained = place.explain_words(&STORM);
    let json = &explained.json;
    assert_eq!(
        (&json["schema"], &json["kind"], &json["tracer"]),
        (&1.into(), &"explain".into(), &"bpf".into())
    );
    assert!(json["environment"].is_object() && json["seconds"].as_f64().unwrap() > 0.0);
    let finding = explained.finding("sync-storm", "data").as_object().unwrap();
    assert!(finding["proof"].is_null() && finding["time_share"].as_f64().unwrap() > 0.0);
    assert_eq!(explained.file("data")["path"], place.path("data").to_str().unwrap());
    assert_eq!(
        explained.counts("data", ["write_calls", "device_write_requests", "read_bytes"]),
        [200, 200, 0]
    );
}

#[test]
fn fail_on_trips_only_for_the_causes_named() {
    let Some(place) = Place::for_root() else { return };
    let status = |causes: &str, command: &[&str]| {
        place
            .command(IOCAUSE)
            .args(["explain", "--fail-on", causes, "--"])
            .args(command)
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(status("tiny-io, Sync-Storm", &STORM), Some(3));
    assert_eq!(status("any", &STORM), Some(3));
    assert_eq!(status("all", &STORM), Some(3));
    assert_eq!(status("tiny-io", &STORM), Some(0));
    assert_eq!(status("any", &["true"]), Some(0));
    assert_eq!(status("any", &["sh", "-c", &format!("{}; exit 7", STORM.join(" "))]), Some(7));
    assert_eq!(status("no-such-cause", &["touch", "ran"]), Some(2));
    assert!(!place.path("ran").exists());
}

#[test]
fn colour_follows_the_terminal_and_no_color() {
    let Some(place) = Place::for_root().filter(|_| need_program("script")) else { return };
    let on_terminal = |no_color: &str| {
        let mut script = place.command("script");
        script.args(["-qec", &format!("'{IOCAUSE}' explain -- true"), "/dev/null"]);
        succeed(script.env("TERM", "xterm").env("NO_COLOR", no_color)).stdout
    };
    assert!(on_terminal("").contains(&0x1b));
    assert!(!on_terminal("1").contains(&0x1b));
    assert!(!place.explain("true").text.contains('\x1b'));
}

#[test]
fn a_hostile_file_name_stays_text() {
    let Some(place) = Place::for_root() else { return };
    let name = "a\x1b[31m\nb'";
    place.cold(name, 2 * MIB);
    let explained = place.explain_words(&[
        "dd",
        "if=/dev/zero",
        &format!("of={name}"),
        "bs=1000",
        "count=2000",
        "conv=notrunc",
    ]);
    explained.finding("read-before-write", name);
    assert!(
        !explained.text.contains('\x1b') && explained.text.contains(r"a\u{1b}[31m\nb'"),
        "{}",
        explained.text
    );
}

#[test]
fn without_btf_the_message_says_what_to_do() {
    let Some(place) = Place::for_root().filter(|_| need_program("unshare")) else { return };
    let script = format!(
        "mount -t tmpfs none /sys/kernel/btf; exec '{IOCAUSE}' explain --tracer bpf -- touch ran"
    );
    let output = place.command("unshare").args(["--mount", "sh", "-ec", &script]).output().unwrap();
    assert_eq!(output.status.code(), Some(125));
    assert!(String::from_utf8_lossy(&output.stderr).contains("CONFIG_DEBUG_INFO_BTF"));
    assert!(!place.path("ran").exists());
}

#[test]
fn the_committed_bpf_objects_are_what_their_source_builds() {
    if !need_program("clang-14") || !need_program("llvm-strip-14") {
        return;
    }
    let source = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../watch/bpf");
    let scratch = scratch();
    succeed(clean_command(source.join("build")).arg(scratch.path()));
    for name in ["tracer.o", "sums.o"] {
        let [fresh, committed] =
            [scratch.path(), &source].map(|it| std::fs::read(it.join(name)).unwrap());
        assert!(fresh == committed, "run crates/watch/bpf/build and commit {name}");
    }
}
