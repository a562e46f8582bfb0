//! The real screen, driven by keys, on a saved store.

use super::saved_store;
use super::tmux::Tmux;
use iocause_testkit::{eventually, run};
use std::path::Path;

fn open(tmux: &Tmux) -> String {
    tmux.enter(&format!("clear; iocause top --store {}", saved_store().display()));
    tmux.wait_for(&["iocause top  latest", "q quit"])
}

/// The line under the main table's heading.
fn first_row(screen: &str) -> &str {
    screen.lines().skip_while(|line| !line.contains("Waited for")).nth(1).unwrap_or_default()
}

#[test]
fn keys_sort_filter_group_open_and_move_through_time() {
    let Some(tmux) = Tmux::start() else { return };
    let title = tmux.ask("#{pane_title}");
    let latest = open(&tmux);
    assert!(
        latest.contains("late") && latest.lines().last().unwrap().ends_with("? help"),
        "{latest}"
    );

    tmux.press("N");
    tmux.wait_for(&["history", "Stall", "touch", "frozen"]);
    tmux.press("n");
    tmux.wait_for(&["There is no later stall"]);
    tmux.press("Home Right Right Right Right Right Right");
    tmux.wait_for(&["noisy-neighbour", "db/log"]);

    tmux.press("s s");
    tmux.wait_until(|screen| screen.contains("Write/s▼") && first_row(screen).contains("head"));
    tmux.press("Enter");
    tmux.wait_for(&["head (pid", r"\u{1b}]2;title\u{7}\u{1b}[2J\n", "Esc back"]);
    assert_eq!(tmux.ask("#{pane_title}"), title);
    tmux.press("Enter / D B / Enter");
    tmux.wait_until(|screen| screen.contains("/DB/") && first_row(screen).contains(" dd "));
    tmux.press("/ Enter g g");
    tmux.wait_until(|screen| {
        screen.contains("Directory") && first_row(screen).contains("/backup/ ")
    });
    tmux.press("f");
    tmux.wait_for(&["noisy-neighbour", "Fix", "Esc back"]);
    tmux.press("?");
    tmux.wait_for(&["Jump to the next stall"]);

    tmux.press("? End");
    for (columns, lines) in [(20, 5), (1, 1), (200, 60)] {
        tmux.resize(columns, lines);
        tmux.wait_until(|screen| {
            // A single line is given to the keys.
            screen.starts_with(if lines == 1 { 'q' } else { 'i' })
                && screen.lines().count() == usize::from(lines)
        });
    }
    tmux.wait_for(&["latest", "q quit"]);
}

#[test]
fn the_terminal_is_given_back_however_the_screen_ends() {
    let Some(tmux) = Tmux::start() else { return };
    let shell = tmux.ask("#{pane_pid}");
    let child = || std::fs::read_to_string(format!("/proc/{shell}/task/{shell}/children")).unwrap();
    let signal = |name: &str| drop(run(Path::new("/"), &format!("kill -{name} {}", child())));
    // A shell that edits lines mends the terminal by itself, so the modes are read before it can.
    let command = format!("iocause top --store {}", saved_store().display());
    for (ending, status) in
        [("q", 0), ("C-c", 0), ("TERM", 143), ("INT", 130), ("HUP", 129), ("QUIT", 131)]
    {
        tmux.enter(&format!(r#"clear; m=$(stty -g); {command}; echo "{ending} $?" $([ $m = $(stty -g) ] && echo same)"#));
        tmux.wait_for(&["q quit"]);
        if status == 0 {
            tmux.press(ending)
        } else {
            signal(ending)
        }
        tmux.wait_for(&[&format!("{ending} {status} same\nready>")]);
        assert_eq!(tmux.ask("#{alternate_on} #{cursor_flag}"), "0 1", "{ending}");
    }

    open(&tmux);
    tmux.press("C-z");
    tmux.wait_for(&["Stopped"]);
    assert_eq!(tmux.ask("#{alternate_on}"), "0");
    tmux.enter("fg");
    tmux.wait_for(&["q quit"]);
    let stat = format!("/proc/{}/stat", child().trim());
    drop(tmux);
    eventually("it ends with its terminal", || {
        std::fs::read_to_string(&stat).map_or(true, |it| it.contains(") Z"))
    });
}
