//! `explain --trace` on what the real strace and the real fio write.

use super::programs::*;
use iocause_testkit::{
    call_counts, causes, command, compile_c, file, finding, iocause, need_program, read_json,
    refusal, result, run, scratch, succeed, warm_file,
};
use std::fs;

#[test]
fn every_form_of_log_gives_the_programs_counts() {
    if !need_program("strace") {
        return;
    }
    let dir = scratch();
    let dir = dir.path();
    compile_c(dir, "busy", BUSY_SOURCE, &["-w"]);
    let forms = [
        "",
        "-t",
        "-tt -T",
        "-ttt -y",
        "-r -s 0",
        "-s 9999 -x",
        "-xx -yy -T",
        "-v -i -n -Y",
        "-qq -X verbose",
        "-C -e trace=%file,%desc,%process",
    ];
    // Older versions of strace lack these.
    let help = succeed(&mut command(dir, "strace -h")).stdout;
    let help = String::from_utf8_lossy(&help);
    let newer = [("--arg-names", "-N -y"), ("--color", "--color=always -ttt -T -y")];
    let newer =
        newer.into_iter().filter_map(|(option, form)| help.contains(option).then_some(form));
    for (index, form) in forms.into_iter().chain(newer).enumerate() {
        let on_stderr = succeed(&mut command(dir, &format!("strace -f {form} ./busy"))).stderr;
        fs::write(dir.join("mixed"), on_stderr).unwrap();
        run(dir, &format!("strace -f -o clean {form} ./busy"));
        run(dir, &format!("strace -ff -o each{index} {} ./busy", form.replace("-C", "")));
        for log in ["mixed", "clean", &format!("each{index}")] {
            let result = result(dir, "explain", &format!("--trace {log}"));
            assert_eq!(call_counts(file(&result, BUSY_FILE)), BUSY_COUNTS, "{log} of {form}");
            assert_eq!((result["tracer"].as_str(), causes(&result)), (Some("strace"), vec![]));
            assert!(!result["not_visible"].to_string().contains("cannot read"), "{log} of {form}");
        }
    }
}

#[test]
fn a_log_gives_predictions_and_never_measurements() {
    if !need_program("strace") {
        return;
    }
    let dir = scratch();
    let dir = dir.path();
    warm_file(&dir.join("data"), 4 << 20);
    let tiny = "dd if=data of=/dev/null bs=1 count=21000";
    let flushed = "dd if=/dev/zero of=journal bs=4096 count=120 oflag=dsync";
    for (program, cause) in
        [(OVERWRITE, "read-before-write"), (tiny, "tiny-io"), (flushed, "sync-storm")]
    {
        run(dir, &format!("strace -ttt -T -o log {program}"));
        let result = result(dir, "explain", "--trace log");
        assert_eq!(causes(&result), [cause]);
        let found = finding(&result, cause);
        assert!(found["basis"] == "predicted" && found["time_share"].is_null(), "{found:#}");
        assert!(result["totals"]["device_read_bytes"].is_null());
    }
    for innocent in [OVERWRITE.replace("notrunc,", ""), OVERWRITE.replace("bs=1000", "bs=4096")] {
        run(dir, &format!("strace -o log {innocent}"));
        assert_eq!(causes(&result(dir, "explain", "--trace log")), [""; 0], "{innocent}");
    }
}

#[test]
fn a_filtered_log_rules_nothing_out() {
    if !need_program("strace") {
        return;
    }
    let dir = scratch();
    let dir = dir.path();
    let flushed = "dd if=/dev/zero of=data bs=4096 count=5 oflag=dsync";
    for (form, is_whole) in [("", true), ("-qq -e trace=%file", false), ("-e trace=close", false)] {
        run(dir, &format!("strace -o log {form} {flushed}"));
        let result = result(dir, "explain", "--trace log");
        assert_eq!(result["ruled_out"].to_string().contains("sync-storm"), is_whole, "{result:#}");
        assert_eq!(result["not_visible"].to_string().contains("leave out"), !is_whole, "{form}");
    }
}

#[test]
fn a_log_that_cannot_be_read_says_so_and_rules_nothing_out() {
    if !need_program("strace") {
        return;
    }
    let dir = scratch();
    let dir = dir.path();
    run(dir, "strace -o log -e raw=all dd if=/dev/zero of=data count=5 oflag=dsync");
    let result = result(dir, "explain", "--trace log");
    assert!(result["not_visible"].to_string().contains("cannot read"), "{result:#}");
    assert!(!result["ruled_out"].to_string().contains("sync-storm"), "{result:#}");
}

#[test]
fn a_log_may_start_late_and_end_early() {
    if !need_program("strace") {
        return;
    }
    let dir = scratch();
    let dir = dir.path();
    run(dir, &format!("strace -y -o log {OVERWRITE}"));
    let log = fs::read_to_string(dir.join("log")).unwrap();
    let writes: Vec<usize> = log.match_indices("\nwrite(1<").map(|(start, _)| start).collect();
    fs::write(dir.join("middle"), &log[writes[999] + 30..writes[2000] + 50]).unwrap();
    let mut explain = command(dir, "iocause explain --json result.json --trace -");
    succeed(explain.stdin(fs::File::open(dir.join("middle")).unwrap()));
    let result = read_json(&dir.join("result.json"));
    assert_eq!(call_counts(file(&result, "data")), [0, 0, 1000, 1_000_000, 0]);
    assert!(result["remarks"].to_string().contains("cut short"));
}

#[test]
fn an_iolog_gives_the_counts_that_fio_reports() {
    if !need_program("fio") {
        return;
    }
    let dir = scratch();
    let dir = dir.path();
    run(
        dir,
        "fio --name=j --filename=data --size=1m --bs=1k --rw=randrw --write_iolog=three --output-format=json --output=fio.json",
    );
    let job = &read_json(&dir.join("fio.json"))["jobs"][0];
    let three = fs::read_to_string(dir.join("three")).unwrap();
    let untimed =
        three.lines().skip(1).map(|line| format!("{}\r\n", line.split_once(' ').unwrap().1));
    fs::write(dir.join("two"), format!("fio version 2 iolog\r\n{}", untimed.collect::<String>()))
        .unwrap();
    let expected = [
        ("read", "total_ios"),
        ("read", "io_bytes"),
        ("write", "total_ios"),
        ("write", "io_bytes"),
    ];
    let expected = expected.map(|(direction, name)| job[direction][name].as_u64().unwrap());
    for log in ["two", "three"] {
        let explained = result(dir, "explain", &format!("--trace {log}"));
        assert_eq!(call_counts(file(&explained, "data"))[..4], expected);
        let replayed = result(dir, "run", &format!("{log} --rounds 1"));
        assert_eq!(call_counts(&replayed["cells"][0]["trials"][0])[..4], expected);
    }
}

#[test]
fn a_file_of_the_wrong_kind_is_named_for_what_it_is() {
    let dir = scratch();
    let dir = dir.path();
    for (contents, words) in [
        (&b""[..], "empty"),
        (b"[global]\nrw=read\n", "not a recording"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"{\"schema\": 1}", "JSON"),
        (b"% time     seconds  usecs/call     calls    errors syscall\n", "strace -c"),
        (b"fio version 2 iolog\nf add\nf read 1\n", "line 3"),
    ] {
        fs::write(dir.join("input"), contents).unwrap();
        let said = refusal(&mut iocause(dir, "explain --trace input"));
        assert!(said.contains("input: ") && said.contains(words), "{said}");
    }
    assert!(refusal(&mut iocause(dir, "explain --trace absent")).contains("absent: No such file"));
    assert!(refusal(&mut iocause(dir, "explain --trace .")).contains("directory"));
}
