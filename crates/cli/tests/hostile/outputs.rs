//! An output replaces an earlier result, and never a program or someone's data.

use super::strace_log;
use iocause_testkit::{
    assert_fails, clean_command, entries, iocause, need_program, read_json, scratch, succeed,
};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

#[test]
fn no_command_replaces_a_program_or_a_binary_file() {
    let dir = scratch();
    let dir = dir.path();
    fs::write(dir.join("log"), strace_log(1, 1)).unwrap();
    fs::write(dir.join("config"), "set number 1\nset transactions 1\nrun victim\n").unwrap();
    succeed(&mut iocause(dir, "run overwrite --set size=8k --rounds 2 --json a.json"));
    let victims: [(&[u8], u32, &str); 6] = [
        (b"SQLite format 3\0rows", 0o644, "a binary file"),
        (b"SQLite format 3\0CHECK (x IN (0, 1, 2, 3, 4, 5))", 0o644, "a binary file"),
        (&[0xa5; 512], 0o644, "a binary file"),
        (b"\x7fELF\x02\x01", 0o644, "a program"),
        (b"#!/bin/sh\n", 0o644, "a program"),
        (b"echo hello\n", 0o755, "a program"),
    ];
    for (bytes, mode, what) in victims {
        fs::write(dir.join("victim"), bytes).unwrap();
        fs::set_permissions(dir.join("victim"), fs::Permissions::from_mode(mode)).unwrap();
        for arguments in [
            "explain --record victim -- touch ran",
            "explain --json victim -- touch ran",
            "explain --trace log --html victim",
            "fix --json victim -- touch ran",
            "run overwrite --csv victim",
            "run overwrite --plan --json victim",
            "survey --html victim",
            "compare a.json a.json --json victim",
            "report a.json --html victim",
            "report log --perfetto victim",
            "receive new 4k 1 --json victim",
            "compat fio --name=a --size=8k --output=victim",
            "compat postmark config",
        ] {
            assert_fails(&mut iocause(dir, arguments), 2, &format!("victim is {what}"));
            assert_eq!(fs::read(dir.join("victim")).unwrap(), bytes, "{arguments}");
            assert_eq!(entries(dir), ["a.json", "config", "log", "victim"], "{arguments}");
        }
    }
}

#[test]
fn a_file_that_the_command_names_is_kept_however_it_is_named() {
    let dir = scratch();
    let dir = dir.path();
    for name in ["notes", "my notes"] {
        fs::write(dir.join(name), "text").unwrap();
    }
    symlink("notes", dir.join("link")).unwrap();
    let url = format!("file://{}/notes?mode=ro", dir.display());
    let cases: [(&str, &[&str]); 11] = [
        ("notes", &["cat", "./notes"]),
        ("notes", &["cat", "link"]),
        ("link", &["cat", "link"]),
        ("notes", &["dd", "if=notes"]),
        ("notes", &["grep", "-fnotes"]),
        ("notes", &["sh", "-c", "wc<notes;true"]),
        ("notes", &["python3", "-c", "open('notes')"]),
        ("notes", &["echo", &url]),
        ("my notes", &["sh", "-c", "cat \"my notes\""]),
        ("my notes", &["dd", "if=my notes"]),
        ("copy", &["cp", "notes", "./copy"]),
    ];
    for (output, command) in cases {
        for flag in ["explain --record", "explain --json", "fix --html"] {
            let mut run = iocause(dir, flag);
            assert_fails(run.args([output, "--"]).args(command), 2, "that the command names");
            assert_eq!(fs::read_to_string(dir.join(output)).unwrap_or("text".into()), "text");
        }
    }
    let input = fs::File::open(dir.join("notes")).unwrap();
    assert_fails(iocause(dir, "explain --json notes -- cat").stdin(input), 2, "command's input");
    let input = fs::File::open(dir.join("notes")).unwrap();
    assert_fails(iocause(dir, "report - --html notes").stdin(input), 2, "the input");
    let _open = fs::File::open(dir.join("notes")).unwrap();
    let attach = format!("explain --pid {} --for 1s --json notes", std::process::id());
    assert_fails(&mut iocause(dir, &attach), 2, "has open");
    fs::write(dir.join("job"), "[a]\nsize=8k\nfilename=notes").unwrap();
    assert_fails(&mut iocause(dir, "compat fio job --output=job"), 2, "a job file");
    assert_fails(&mut iocause(dir, "compat fio job --output=notes"), 2, "a file of a job");
    assert_eq!(entries(dir), ["job", "link", "my notes", "notes"]);
}

#[test]
fn a_database_survives_even_if_it_is_made_during_the_run() {
    if !need_program("sqlite3") {
        return;
    }
    let dir = scratch();
    let dir = dir.path();
    fs::write(dir.join("make"), "sqlite3 app.db 'create table t(a); insert into t values(7)'")
        .unwrap();
    assert_fails(&mut iocause(dir, "explain --json app.db -- sh make"), 125, "a binary file");
    assert_fails(
        &mut iocause(dir, "explain --record app.db -- sqlite3 app.db .tables"),
        2,
        "app.db",
    );
    let rows =
        succeed(clean_command("sqlite3").args(["app.db", "select a from t"]).current_dir(dir));
    assert_eq!(rows.stdout, b"7\n");
}

#[test]
fn every_earlier_output_is_replaced_even_where_all_files_are_executable() {
    let dir = scratch();
    let dir = dir.path();
    for arguments in [
        "explain --record rec --json json --html html -- true",
        "report rec --perfetto perfetto",
        "run overwrite --set size=8k --rounds 1 --csv csv",
    ] {
        succeed(&mut iocause(dir, arguments));
    }
    for name in entries(dir) {
        fs::set_permissions(dir.join(&name), fs::Permissions::from_mode(0o777)).unwrap();
        succeed(iocause(dir, "run overwrite --plan --json").arg(&name));
        assert_eq!(read_json(&dir.join(name))["kind"], "plan");
    }
    assert_eq!(entries(dir).len(), 5);
}

#[test]
fn no_output_replaces_a_file_that_a_job_includes_or_replays() {
    let dir = iocause_testkit::scratch();
    let files = [
        ("job.fio", "[a]\ninclude part.fio\n"),
        ("part.fio", "read_iolog=calls.log\n"),
        ("calls.log", "fio version 2 iolog\nf add\nf open\nf write 0 512\nf close\n"),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(dir.path().join(name), text).unwrap());
    for (name, text) in &files[1..] {
        for command in ["run job.fio --json ", "compat fio job.fio --output="] {
            let mut run = iocause_testkit::iocause(dir.path(), &format!("{command}{name}"));
            assert!(iocause_testkit::refusal(&mut run).contains(" reads"));
            assert_eq!(std::fs::read_to_string(dir.path().join(name)).unwrap(), *text);
        }
    }
}
