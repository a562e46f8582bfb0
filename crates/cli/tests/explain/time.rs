//! Where the time of a program goes when it is not file I/O.

use iocause_core::Event;
use iocause_core::event::Activity;
use iocause_sys::launch::Launch;
use iocause_testkit::{Explained, Place, need_program, need_root};
use iocause_watch::{Target, Watch};
use std::time::Duration;

/// A busy machine adds a wait for the CPU to any program, so that is left out.
#[track_caller]
fn assert_reason(explained: &Explained, reason: &str) {
    assert_eq!(explained.has_no_findings().json["verdict"], "not-file-io", "{}", explained.text);
    let largest =
        explained.list("time").iter().find(|time| time["spent_on"] != "run-queue").unwrap();
    assert_eq!(largest["spent_on"], reason, "{}", explained.text);
    let shares = explained.list("time").iter().map(|time| time["share"].as_f64().unwrap());
    assert!((shares.sum::<f64>() - 1.0).abs() < 1e-6);
}

#[test]
fn programs_that_compute_sleep_or_wait() {
    let Some(place) = Place::for_root() else { return };
    assert_reason(&place.explain_sh("i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done"), "cpu");
    assert_reason(&place.explain("sleep 0.5"), "timer");
    assert_reason(&place.explain_sh("sleep 0.5 | cat"), "pipe");
    assert_reason(&place.explain_sh("mkfifo fifo; (sleep 0.5; : > fifo) & cat fifo"), "pipe");
    assert_reason(
        &place.explain_sh("exec 9> lock; flock 9; sleep 0.6 & exec 9>&-; flock lock true"),
        "lock",
    );
}

#[test]
fn the_wait_to_be_let_go_is_not_the_commands() {
    const HOLD: Duration = Duration::from_secs(2);
    if !need_root() {
        return;
    }
    // The command waits on a socket from the start of the watch until it is run.
    let watch =
        Watch::start(&Target::Command(Launch::new(["true"])), "bpf".parse().unwrap()).unwrap();
    std::thread::sleep(HOLD);
    let mut spans = Vec::new();
    let mut sink = |event: &Event| {
        if let Event::Span(span) = event {
            spans.push((span.activity, Duration::from_nanos(span.duration_ns)));
        }
    };
    assert_eq!(watch.run(&mut sink, |_, _| {}).unwrap(), Some(0));
    let on_socket = spans.iter().filter(|span| span.0 == Activity::Socket).map(|span| span.1);
    assert!(!spans.is_empty() && on_socket.sum::<Duration>() < HOLD / 2, "{spans:?}");
}

#[test]
fn waits_behind_poll_and_futex_are_told_apart() {
    let Some(place) = Place::for_root().filter(|_| need_program("python3")) else { return };
    let start = "import os, select, socket, threading\n";
    let later = "threading.Timer(0.6, lambda: os.write(w, b'x')).start()\n";
    let sockets = "a, b = socket.socketpair(); r, w = a.fileno(), b.fileno()\n";
    for (code, reason) in [
        (format!("{sockets}{later}a.recv(1)"), "socket"),
        (
            format!("{sockets}{later}p = select.epoll(); p.register(r, select.EPOLLIN); p.poll()"),
            "socket",
        ),
        (format!("r, w = os.pipe()\n{later}select.select([r], [], [])"), "pipe"),
        (
            format!(
                "r, w = os.pipe()\n{later}p = select.poll(); p.register(r, select.POLLIN); p.poll()"
            ),
            "pipe",
        ),
        ("threading.Event().wait(0.6)".to_owned(), "timer"),
        // An idle thread is not the reason.
        (
            format!(
                "{sockets}threading.Thread(target=a.recv, args=[1], daemon=True).start(); select.select([], [], [], 0.6); os._exit(0)"
            ),
            "timer",
        ),
    ] {
        assert_reason(
            &place.explain_words(&["/usr/bin/python3", "-c", &format!("{start}{code}")]),
            reason,
        );
    }
}
