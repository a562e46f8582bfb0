//! The program behaves as it does unwatched: streams, terminal, signals and exit status.

use iocause_testkit::{
    Job, Place, compile_c, eventually, need_program, need_root, said, stderr, succeed, tracers,
};
use rustix::process::{Signal, WaitOptions, waitpid};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

#[test]
fn streams_and_exit_status_are_the_commands() {
    let place = Place::new();
    for tracer in tracers() {
        let mut job = Job::start(place.explain_command(tracer).args([
            "--",
            "sh",
            "-c",
            "cat; echo own >&2; exit 42",
        ]));
        job.0.stdin.take().unwrap().write_all(b"in\n").unwrap();
        assert_eq!([job.line(), job.error_line(), job.line()], ["in", "own", ""], "{tracer}");
        assert_eq!(job.finish(), Some(42), "{tracer}");
        let killed = place
            .explain_command(tracer)
            .args(["--", "sh", "-c", "kill -SEGV $$"])
            .output()
            .unwrap();
        assert_eq!(killed.status.code(), Some(128 + libc::SIGSEGV), "{tracer}");
        assert_eq!(place.explained().json["tracer"], tracer);
    }
}

/// Starts the command with odd dispositions, a mask, a closed input and an extra descriptor.
fn with_odd_inheritance(command: &mut Command) -> &mut Command {
    let prepare = || {
        // SAFETY: these calls are async-signal-safe, and the set is valid.
        unsafe {
            for signal in [libc::SIGPIPE, libc::SIGHUP, libc::SIGCHLD] {
                libc::signal(signal, libc::SIG_IGN);
            }
            let mut blocked = std::mem::zeroed();
            libc::sigaddset(&mut blocked, libc::SIGUSR2);
            libc::sigprocmask(libc::SIG_BLOCK, &blocked, std::ptr::null_mut());
            libc::dup2(2, 33);
            libc::close(0);
        }
        Ok(())
    };
    // SAFETY: as above.
    unsafe { command.pre_exec(prepare) }
}

#[test]
fn the_command_inherits_what_it_would_unwatched() {
    let probes: [&[&str]; 4] = [
        &["grep", "-E", "^(SigIgn|SigBlk|Umask)", "/proc/self/status"],
        &["ls", "/proc/self/fd"],
        &["cat", "/proc/self/limits"],
        &["env"],
    ];
    let preparations: [fn(&mut Command) -> &mut Command; 2] =
        [|command| command, with_odd_inheritance];
    let place = Place::new();
    for (tracer, prepare) in
        tracers().into_iter().flat_map(|tracer| preparations.map(|it| (tracer, it)))
    {
        for probe in probes {
            let alone = succeed(prepare(place.for_tracer(tracer, probe[0]).args(&probe[1..])));
            let watched = succeed(prepare(place.explain_command(tracer).arg("--").args(probe)));
            assert!(watched.stdout == alone.stdout, "{probe:?} differs under {tracer}");
        }
    }
}

fn start_signal_printer(place: &Place, tracer: &str) -> (Job, String) {
    let mut job = Job::start(place.explain_command(tracer).args(["--", "./signals"]));
    let pid = job.line();
    (job, pid)
}

fn with_signal_printer() -> Place {
    let place = Place::new();
    compile_c(place.dir(), "signals", include_str!("programs/signals.c"), &[]);
    place
}

#[test]
fn each_signal_arrives_once() {
    let place = with_signal_printer();
    for tracer in tracers() {
        let (mut job, _) = start_signal_printer(&place, tracer);
        for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT, Signal::USR1] {
            for send in [Job::signal, Job::signal_group] {
                send(&job, signal);
                assert_eq!(job.line().parse(), Ok(signal.as_raw()), "{tracer}");
                // A doubled signal would be passed on before this one.
                job.signal(Signal::WINCH);
                assert_eq!(job.line().parse(), Ok(libc::SIGWINCH), "{tracer}");
            }
        }
        assert_eq!(job.finish(), Some(7), "{tracer}");
    }
}

#[test]
fn a_stopped_job_is_seen_stopped_and_goes_on() {
    let place = with_signal_printer();
    for tracer in tracers() {
        for send in [Job::signal_group, Job::signal] {
            let (mut job, pid) = start_signal_printer(&place, tracer);
            send(&job, Signal::TSTP);
            let (_, status) = waitpid(Some(job.pid()), WaitOptions::UNTRACED).unwrap().unwrap();
            assert_eq!(status.stopping_signal(), Some(libc::SIGTSTP), "{tracer}");
            let state = || std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            assert!(state().contains("stop"), "{tracer}: {}", state());
            send(&job, Signal::CONT);
            eventually("the command goes on", || state().contains("sleeping"));
            assert_eq!(job.finish(), Some(7), "{tracer}");
        }
    }
}

/// Runs its arguments on a terminal, types a line and then Ctrl-C, and prints all that was shown.
const TYPIST: &str = r#"
import os, pty, signal, sys
# A cue that never comes fails the test, and closing the terminal ends the command.
signal.alarm(60)
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
shown = b""
def show_until(text):
    global shown
    while text is None or text not in shown:
        try: more = os.read(terminal, 4096)
        except OSError: return
        shown += more
os.write(terminal, b"typed\n")
show_until(os.environ["CUE"].encode())
os.write(terminal, b"\x03")
show_until(None)
sys.stdout.buffer.write(shown)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"#;

/// `command` on a terminal, where Ctrl-C is typed once `cue` has been shown.
pub fn interrupted_on_terminal(
    place: &Place,
    tracer: &str,
    command: &Command,
    cue: &str,
) -> (Option<i32>, String) {
    let mut typist = place.for_tracer(tracer, "python3");
    typist.args(["-c", TYPIST]).arg(command.get_program()).args(command.get_args());
    let output = typist.env("CUE", cue).env("TERM", "xterm").output().unwrap();
    (output.status.code(), said(&output))
}

#[test]
fn ctrl_c_on_a_terminal_still_gives_a_report() {
    if !need_program("python3") {
        return;
    }
    let script = r#"test -t 0 -a -t 1 && read line </dev/tty && echo "got $line" | tee log && exec sleep 60"#;
    for tracer in tracers() {
        let place = Place::new();
        let mut explain = place.explain_command(tracer);
        explain.args(["--", "sh", "-c", script]);
        let (status, shown) = interrupted_on_terminal(&place, tracer, &explain, "got typed");
        assert_eq!(status, Some(128 + libc::SIGINT), "{tracer}: {shown}");
        assert!(shown.contains("got typed") && shown.contains(tracer), "{shown}");
        assert_eq!(place.explained().json["exit_status"], 128 + libc::SIGINT);
    }
}

#[test]
fn a_command_that_cannot_run_gets_advice() {
    let place = Place::new();
    for (name, text, mode) in [("plain", "true", 0o644), ("orphan", "#!/no/such/shell\n", 0o755)] {
        succeed(place.command("sh").args(["-c", r#"printf %s "$1" > "$0""#, name, text]));
        std::fs::set_permissions(place.path(name), PermissionsExt::from_mode(mode)).unwrap();
    }
    let cases = [
        ("no-such-command", 127, "check the spelling"),
        ("ls -l", 127, "sh -c 'ls -l'"),
        ("plain", 127, "write ./plain"),
        ("./orphan", 127, "interpreter"),
        ("./plain", 126, "chmod +x ./plain"),
        ("/", 126, "is a directory"),
    ];
    for tracer in tracers() {
        for (program, status, advice) in cases {
            let output = place.explain_command(tracer).args(["--", program]).output().unwrap();
            assert_eq!(output.status.code(), Some(status), "{program} under {tracer}");
            assert!(stderr(&output).contains(advice), "{}", stderr(&output));
            assert!(!place.path("report.json").exists());
        }
    }
}

#[test]
fn without_privileges_bpf_is_refused_and_auto_falls_back() {
    let place = Place::new();
    let explain = |tracer| {
        let arguments =
            ["explain", "--json", "report.json", "--tracer", tracer, "--", "touch", "ran"];
        place.unprivileged(place.reachable_iocause()).args(arguments).output().unwrap()
    };
    let refused = explain("bpf");
    assert_eq!(refused.status.code(), Some(125));
    assert!(stderr(&refused).contains("sudo"), "{}", stderr(&refused));
    assert!(!place.path("ran").exists());

    let fallen_back = explain("auto");
    assert!(fallen_back.status.success() && place.path("ran").exists());
    assert!(stderr(&fallen_back).contains("bpf tracer"), "{}", stderr(&fallen_back));
    assert_eq!(place.explained().json["tracer"], "ptrace");
}

#[test]
fn a_kernel_without_btf_is_named_as_the_reason() {
    if !need_root() {
        return;
    }
    let place = Place::new();
    let explain = |tracer| {
        // The empty directory is mounted in a namespace of this test's own.
        let script = r#"mount -t tmpfs none /sys/kernel/btf && exec "$0" explain --json report.json --tracer "$1" -- true"#;
        place
            .command("unshare")
            .args(["--mount", "sh", "-c", script])
            .arg(place.reachable_iocause())
            .arg(tracer)
            .output()
            .unwrap()
    };
    let refused = explain("bpf");
    assert_eq!(refused.status.code(), Some(125));
    assert!(stderr(&refused).contains("BTF"), "{}", stderr(&refused));
    assert!(explain("auto").status.success());
    assert_eq!(place.explained().json["tracer"], "ptrace");
}

#[test]
fn the_command_outlives_a_killed_iocause() {
    for tracer in tracers() {
        let place = Place::new();
        let script = "echo ready; read go; cat /etc/passwd > copy && echo copied";
        let mut job = Job::start(place.explain_command(tracer).args(["--", "sh", "-c", script]));
        assert_eq!(job.line(), "ready");
        let input = job.0.stdin.take();
        job.signal(Signal::KILL);
        assert_eq!(job.finish(), None);
        drop(input);
        assert_eq!(job.line(), "copied", "{tracer}");
    }
}

#[test]
fn a_daemon_outlives_the_command() {
    for tracer in tracers() {
        let place = Place::new();
        let script = "exec 3<&0; (read go <&3; cat /etc/passwd > copy && echo copied) &";
        let mut job = Job::start(place.explain_command(tracer).args(["--", "sh", "-c", script]));
        let input = job.0.stdin.take();
        assert_eq!(job.finish(), Some(0), "{tracer}");
        drop(input);
        assert_eq!([job.line(), job.line()], ["copied", ""], "{tracer}");
    }
}
