//! Names with markup, escape codes, newlines and bytes that are not UTF-8 stay text.

use iocause_testkit::{
    clean_command, cold_file, iocause, need_program, need_root, read_json, said, scratch, succeed,
};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;

const NAME: &[u8] =
    b"=<b>\x1b[2J\x1b]0;t\x07\r\nFORGED \xc2\x9b\xe2\x80\xae'\"$(touch run)`touch run`\\ !\xff";
const NAME_IN_JSON: &str =
    "=<b>\x1b[2J\x1b]0;t\x07\r\nFORGED \u{9b}\u{202e}'\"$(touch run)`touch run`\\ !\\xff";
/// Nothing in it needs an escape, and it is long enough to tempt a report to break the line.
const WORDY_NAME: &[u8] =
    b"it's a  long name; with $(touch run) and *, that goes on and on and on \
    and on, well past the end of any line of a report";

/// `arguments` with `name` in place of each `@`. Colour is on, as on a terminal.
fn with_name(dir: &Path, arguments: &str, name: &[u8]) -> Command {
    let mut command = iocause(dir, "");
    command.args(words(arguments, name)).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR");
    command
}

fn words(arguments: &str, name: &[u8]) -> Vec<OsString> {
    let word = |word: &str| word.split('@').map(str::as_bytes).collect::<Vec<_>>().join(name);
    arguments.split(' ').map(word).map(OsString::from_vec).collect()
}

#[track_caller]
fn assert_stays_text(command: &mut Command) -> String {
    let text = said(&command.output().unwrap());
    let codes = ["\x1b[2J", "\x1b]", "\x07", "\r", "\nFORGED", "\u{9b}", "\u{202e}", "panicked"];
    assert!(!codes.iter().any(|code| text.contains(code)), "{command:?} said {text:?}");
    text
}

#[test]
fn errors_show_a_name_as_text() {
    let dir = scratch();
    let commands = [
        "@",
        "explain --@",
        "explain --trace @",
        "explain --tracer=@ --demo",
        "explain --fail-on=@ --demo",
        "explain --demo --dir ./@",
        "explain --demo --json ./@/a",
        "explain --demo --record ./@/a",
        "explain -- ./@",
        "fix -- @",
        "fix --pid=@",
        "run ./@",
        "run overwrite --set size=@",
        "run overwrite --set a@=1",
        "run overwrite --vary a@",
        "run overwrite --on model:@",
        "run overwrite --on lab:@",
        "compare ./@ ./@",
        "report ./@",
        "survey --dir ./@",
        "lab fs=@ -- true",
        "receive ./@/a 1k 1",
        "send a@ 1",
        "compat fio ./@",
        "compat fio --name=a --size=@",
        "compat fio --name=a --size=4k --directory=./@",
        "compat postmark ./@",
        "compat bonnie++ -u root -s 1 -r 0 -d ./@",
    ];
    // Where an argument must be text, one that is not UTF-8 is refused before it is shown.
    for name in [NAME, &NAME[..NAME.len() - 1]] {
        for arguments in commands {
            let text = assert_stays_text(&mut with_name(dir.path(), arguments, name));
            assert!(text.contains("iocause") || text.contains("error"), "{arguments}: {text}");
        }
    }
}

#[test]
fn reports_and_json_show_a_name_as_text() {
    if !(need_root() && need_program("strace")) {
        return;
    }
    let parent = scratch();
    let (dir, name) = (parent.path().join(OsStr::from_bytes(NAME)), OsStr::from_bytes(NAME));
    fs::create_dir(&dir).unwrap();
    let program = Path::new("bin").join(OsStr::from_bytes(b"\x1b[2J\nFORGED"));
    fs::create_dir(dir.join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/dd", dir.join(&program)).unwrap();
    let dd = format!(
        "{} if=/dev/zero of=./@ bs=1000 count=4000 conv=notrunc status=none",
        program.display()
    );
    succeed(clean_command("strace").args(words(&format!("-o @.log {dd}"), NAME)).current_dir(&dir));
    fs::write(dir.join(name).with_extension("fio"), "[\x1b[2J\x07]\nsize=64k\nfilename=\x1b]0;")
        .unwrap();

    for arguments in [
        &format!("explain --json out --tracer bpf --record ./@.rec -- {dd}"),
        &format!("explain --json out --tracer ptrace -- {dd}"),
        &format!("fix --json out --coalesce ./@ -- {dd}"),
        "explain --json out --trace ./@.rec",
        "explain --json out --trace ./@.log",
        "run --json out ./@.rec --plan",
        "run --json out ./@.fio --plan",
        "run --json out ./@.fio --rounds 2",
        "compare --json out ./@.json ./@.json",
    ] {
        cold_file(&dir.join(name), 4 << 20);
        let text = assert_stays_text(&mut with_name(&dir, arguments, NAME));
        let json =
            fs::read_to_string(dir.join("out")).unwrap_or_else(|_| panic!("{arguments}: {text}"));
        let expected = serde_json::to_string(NAME_IN_JSON).unwrap();
        let same_json = read_json(&dir.join("out")).to_string();
        assert!(same_json.contains(expected.trim_matches('"')), "{arguments}: {json}");
        assert_stays_text(&mut with_name(&dir, "report out", NAME));
        fs::rename(dir.join("out"), dir.join(name).with_extension("json")).unwrap();
    }
    let text = assert_stays_text(&mut with_name(&dir, "compat fio ./@.fio", NAME));
    assert!(text.contains("IOPS"), "{text}");
}

#[test]
fn a_suggested_command_gives_a_shell_the_same_words() {
    let dd = "dd if=/dev/zero of=@ bs=1000 count=8000 conv=notrunc status=none";
    for name in [NAME, WORDY_NAME] {
        let dir = scratch();
        cold_file(&dir.path().join(OsStr::from_bytes(name)), 8 << 20);
        let mut explain = iocause(dir.path(), "explain --json out --");
        let report = said(&succeed(explain.args(words(dd, name))));
        let suggested = report.lines().filter(|line| line.contains(" -- dd "));
        let mut commands: Vec<&str> =
            suggested.map(|line| &line[line.find("iocause ").unwrap()..]).collect();
        assert!(commands.len() >= 2, "{report}");
        let result = read_json(&dir.path().join("out"));
        commands.push(result["environment"]["command"].as_str().unwrap());

        let expected: Vec<u8> = words(dd, name)
            .into_iter()
            .flat_map(|word| [word.into_vec(), vec![0]].concat())
            .collect();
        for command in commands {
            let script = format!("iocause() {{ printf '%s\\0' \"$@\"; }}; {command}");
            let given =
                succeed(clean_command("bash").args(["-c", &script]).current_dir(dir.path()));
            assert!(given.stdout.ends_with(&expected), "{command}\n{report}");
        }
        assert!(!dir.path().join("run").exists());
    }
}
