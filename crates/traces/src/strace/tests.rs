use super::*;
use iocause_core::event::{Activity, Event};
use iocause_core::op::Op;
use proptest::prelude::*;
use std::collections::HashMap;

fn events(log: &str) -> Vec<Event> {
    let mut events = Vec::new();
    let style = Style::of(log.as_bytes()).unwrap_or_default();
    read(&style, log.as_bytes(), &mut |event: &Event| events.push(event.clone())).unwrap();
    events
}

/// Each read, write and flush, as `TASK w PATH OFFSET+BYTES`.
fn transfers(events: &[Event]) -> Vec<String> {
    let mut paths = HashMap::new();
    let describe = |event: &Event| match event {
        Event::File(file) => paths.insert(file.id, file.path.clone()).and(None),
        Event::Call(call) => {
            let (task, path) = (call.task.0, paths[&call.op.file()].display());
            let (bytes, guess) = (call.result.ok()?, if call.offset_guessed { "?" } else { "" });
            match call.op {
                Op::Read { offset, .. } => Some(format!("{task} r {path} {offset}{guess}+{bytes}")),
                Op::Write { offset, .. } => {
                    Some(format!("{task} w {path} {offset}{guess}+{bytes}"))
                }
                Op::Sync { .. } => Some(format!("{task} sync {path}")),
                _ => None,
            }
        }
        _ => None,
    };
    events.iter().filter_map(describe).collect()
}

#[track_caller]
fn check(log: &str, expected: &[&str]) {
    assert_eq!(transfers(&events(log)), expected);
}

#[test]
fn duplicates_and_children_share_a_cursor_but_not_a_table() {
    let log = r#"1 chdir("/d") = 0
        1 openat(AT_FDCWD, "x/../f", O_WRONLY|O_CREAT, 0666) = 3
        1 openat(AT_FDCWD, "g", O_WRONLY|O_CLOEXEC) = 4
        1 dup2(3, 1) = 1
        1 write(1, "a", 1) = 1
        1 vfork( <unfinished ...>
        2 close(3) = 0
        2 execve("/bin/x", ["x"], 0x1 /* 1 vars */) = 0
        1 <... vfork resumed>) = 2
        2 write(1, "bc", 2) = 2
        2 write(4, "z", 1) = -1 EBADF (Bad file descriptor)
        1 write(3, "d", 1) = 1"#;
    check(log, &["1 w /d/f 0+1", "2 w /d/f 1+2", "1 w /d/f 3+1"]);
}

#[test]
fn output_in_the_middle_of_calls_loses_none() {
    let log = r#"set_tid_address(0x7f) = 7
        open("/log", O_WRONLY|O_TRUNC) = 2
        write(2, "42\n", 342
        ) = 3
        a traceback(line 2
        clone(flags=CLONE_FILES|CLONE_THREADstrace: Process 8 attached
        , tls=0) = 8
        [pid     8] write(2, "f(x)\n", 5f(x)
         <unfinished ...>
        50%[pid     7] fsync(2) = 0
        [pid     8] <... write resumed>) = 5
        [pid     8] +++ exited with 0 +++
        donewrite(2, "a", 1a) = 1
    "#;
    check(log, &["7 w /log 0+3", "7 sync /log", "8 w /log 3+5", "7 w /log 8+1"]);
}

#[test]
fn output_that_looks_like_a_call_hides_none() {
    let log = r#"[pid 7] open("/f", O_WRONLY) = 3
        12 done([pid 7] write(3, "a", 1 <unfinished ...>
        12 done([pid 7] <... write resumed>) = 1
        [pid 7] pwrite64(3, "b", 1, 5a line
        12 done( <unfinished ...>
        [pid 7] <... pwrite64 resumed>a line
        12 done() = 1
    "#;
    check(log, &["7 w /f 0+1", "7 w /f 5+1"]);
}

#[test]
fn a_descriptor_from_before_the_log_counts_once_it_proves_a_file() {
    let log = r#""...", 9) = 9
        <... read resumed>"x", 1) = 1
        write(5, "ab", 2) = 2
        write(6, "ab", 2) = 2
        write(5, "ab", 2) = 2
        fsync(5) = 0"#;
    let name = "(descriptor 5)";
    check(
        log,
        &[&format!("0 w {name} 0?+2"), &format!("0 w {name} 2?+2"), &format!("0 sync {name}")],
    );
    let unplaced = events(&"write(6, \"ab\", 2) = 2\n".repeat(500));
    assert!(matches!(&unplaced[1], Event::NotVisible(words) if words.starts_with("500 calls")));
}

#[test]
fn names_from_y_follow_a_filtered_log() {
    let log = r#"write(3</a>, "x", 1) = 1
        write(3</b>, "x", 1) = 1
        write(3<TCP:[1.2.3.4:5->6.7.8.9:10]>, "x", 1) = 1
        write(3</dev/null<char 1:3>>, "x", 1) = 1
        write(3</a>(deleted), "x", 1) = 1"#;
    check(log, &["0 w /a 0?+1", "0 w /b 0?+1", "0 w /a 1?+1"]);
}

#[test]
fn names_of_arguments_make_no_difference() {
    // The two forms of `sendfile` are those of strace 6.16 and 7.2.
    let log = r#"1 openat(dirfd=AT_FDCWD</w>, pathname="d", flags=O_RDWR|O_CREAT, mode=0777) = 3</w/d>
        1 write(fd=3</w/d>, buf="a, b=c", count=6) = 6
        1 pwrite64(fd=3</w/d>, buf="xx", count=2, offset=9) = 2
        1 pwritev2(fd=3</w/d>, iov=[{iov_base="a", iov_len=1}], iovcnt=1, offset=3, flags=RWF_DSYNC) = 1
        1 lseek(fd=3</w/d>, offset=1, whence=SEEK_SET) = 1
        1 read(fd=3</w/d>,  <unfinished ...>
        1 <... read resumed>buf=", b", count=3) = 3
        1 creat(pathname="e", mode=0600) = 5</w/e>
        1 sendfile(out_fd=5</w/e>, in_fd=3</w/d>, offset=[2] => offset=[7], count=5) = 5
        1 sendfile(out_fd=5</w/e>, in_fd=3</w/d>, offset=[2 => 7], count=5) = 5
        1 fsync(fd=3</w/d>) = 0"#;
    let expected = [
        "1 w /w/d 0+6",
        "1 w /w/d 9+2",
        "1 w /w/d 3+1",
        "1 r /w/d 1+3",
        "1 r /w/d 2+5",
        "1 w /w/e 0+5",
        "1 r /w/d 2+5",
        "1 w /w/e 5+5",
        "1 sync /w/d",
    ];
    check(log, &expected);
    assert!(!events(log).iter().any(|event| matches!(event, Event::NotVisible(_))));
}

#[test]
fn calls_in_an_unknown_form_are_counted() {
    for line in [
        r#"write(fd: 3, buf: "a", count: 1) = 1"#,
        r#"pwrite64(3</f>, "a", 1, offset: 5) = 1"#,
        r#"write(3</f>, "a", 1) = ok:1"#,
        "openat(0xffffff9c, 0x7ffc1000, 0x241, 0x1b6) = 0x3",
    ] {
        let events = events(&format!("{line}\n").repeat(3));
        let is_told = |event: &Event| matches!(event, Event::NotVisible(words) if words.starts_with("3 calls that the log"));
        assert!(events.iter().any(is_told), "{line}: {events:?}");
    }
}

#[test]
fn a_log_with_no_readable_call_says_so() {
    let events = events("write[3, 1] -> 1\n+++ killed by SIGKILL +++\n");
    assert!(matches!(&events[0], Event::NotVisible(words) if words.contains("no line")));
}

#[test]
fn colors_make_no_difference() {
    let log = "^[33mfsync^[0m(^[35m1^[0m^[0m)^[0m   ^[0m=^[0m^[0m ^[32m0^[0m^[0m\n";
    check(&log.replace('^', "\x1b"), &["0 sync (descriptor 1)"]);
}

#[test]
fn appends_go_to_the_end_that_stat_showed() {
    let log = r#"open("/f", O_WRONLY|O_APPEND) = 3
        write(3, "a", 1) = 1
        fstat(3, {st_mode=S_IFREG|0644, st_size=101, ...}) = 0
        pwrite64(3, "a", 1, 7) = 1"#;
    check(log, &["0 w /f 0?+1", "0 w /f 101+1"]);
}

#[test]
fn a_cut_result_is_not_believed() {
    let log = "open(\"/f\", O_RDONLY) = 3\nread(3, \"\"..., 4096) = 4096";
    check(log, &["0 r /f 0+4096"]);
    (1..12).for_each(|lost| check(&log[..log.len() - lost], &[]));
}

#[test]
fn the_delay_is_taken_out_of_times_and_midnight_is_passed() {
    let mut log = "23:59:59.5 open(\"/f\", O_RDONLY) = 3 <0.000020>\n".repeat(8);
    log += "23:59:59.6 read(3, \"a\", 1) = 1 <0.000031>\n23:59:59.7 fsync(3) = 0 <0.005020>\n";
    log += "00:00:00.5 nanosleep({tv_sec=1}, NULL) = 0 <1.000020>\n";
    let [.., Event::Call(read), Event::Call(sync), Event::Span(sleep), end] = &events(&log)[..]
    else {
        panic!("{:?}", events(&log));
    };
    assert_eq!([read, sync].map(|call| call.timing.unwrap().elapsed_ns), [0, 5_000_000]);
    assert_eq!((sleep.activity, sleep.duration_ns), (Activity::Timer, 1_000_000_000));
    assert_eq!(end, &Event::End { elapsed_ns: 2_000_020_000 });
}

#[test]
fn a_family_is_merged_by_time_or_else_by_birth() {
    let files = [
        ["1 open(\"/f\", O_WRONLY) = 3", "2 fork() = 11", "4 write(3, \"a\", 1) = 1"],
        ["3 write(3, \"ab\", 2) = 2", "5 write(3, \"abc\", 3) = 3", "6 +++ exited with 0 +++"],
    ];
    for (is_timed, expected) in [
        (true, ["11 w /f 0+2", "10 w /f 2+1", "11 w /f 3+3"]),
        (false, ["11 w /f 0+2", "11 w /f 2+3", "10 w /f 5+1"]),
    ] {
        let line = |text: &str| {
            if is_timed { format!("10:00:00.00000{text}\n") } else { format!("{}\n", &text[2..]) }
        };
        let logs = files.map(|lines| lines.map(line).concat());
        let (style, mut events) = (Style::of(logs[0].as_bytes()).unwrap(), Vec::new());
        let open = |pid| Ok(logs.get(pid as usize - 10).map(String::as_bytes));
        read_family(&style, &[11, 10], open, &mut |event: &Event| events.push(event.clone()))
            .unwrap();
        assert_eq!(transfers(&events), expected);
    }
}

const FRAGMENTS: [&str; 36] = [
    "\n",
    "\n",
    "\n1 ",
    "\n[pid 2] ",
    "\n99:99:99.1 ",
    "\nopenat(",
    "\nwritev(",
    "\npwrite64(",
    "\nclone(",
    "\nlseek(",
    "\nsendfile(",
    "\nfstat(",
    "\nrename(",
    "\ndup2(",
    "\npoll(",
    "\nfallocate(3, 0, ",
    "\nwrite(3",
    "<... x resumed>",
    " <unfinished ...>",
    "3",
    "3, ",
    "</f>",
    "<",
    ">",
    "\"",
    "\"/f\", ",
    "\\",
    ", ",
    "[",
    "]",
    ") = ",
    ") = 3",
    "9223372036854775807",
    "18446744073709551615",
    " <0.1>",
    "O_APPEND",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: proptest::test_runner::RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn any_jumble_gives_a_well_formed_stream(parts in prop::collection::vec(prop::sample::select(&FRAGMENTS[..]), 0..80)) {
        let events = events(&parts.concat());
        // This looks up the file of every call, so each must have been announced.
        transfers(&events);
        let has_ended = matches!(events.last(), Some(Event::End { .. }));
        prop_assert!(has_ended);
    }
}
