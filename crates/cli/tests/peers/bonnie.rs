//! `compat bonnie++`, against the installed program and its CSV reader.

use iocause_testkit::{command, listing, need_program, need_root, refusal, run, scratch, succeed};
use std::fs::{self, File};

const OURS: &str = "iocause compat bonnie++";

#[test]
fn the_csv_has_bonnies_fields_and_its_reader_takes_it() {
    if !need_program("bonnie++") || !need_program("bon_csv2txt") {
        return;
    }
    let scratch = scratch();
    let dir = scratch.path();
    let user = rustix::process::geteuid().as_raw();
    let user = if user == 0 { "-u root" } else { "" };
    for flags in ["-s 8 -r 4 -n 1:100:10:2 -f", "-s 0 -n 1:3000:0:1:1024"] {
        let [theirs, ours] = ["bonnie++", OURS].map(|program| {
            let row = run(dir, &format!("{program} -q {user} -m box -z 5 {flags}"));
            fs::write(dir.join("row"), &row).unwrap();
            let table =
                succeed(command(dir, "bon_csv2txt").stdin(File::open(dir.join("row")).unwrap()));
            assert!(String::from_utf8_lossy(&table.stdout).contains("\nbox "), "{program}");
            // Settings must be equal, and figures must be in the same places.
            let field = |(at, field): (usize, &str)| match at {
                // bonnie++ leaves the small files' chunk size out, even where it is not the default.
                24 => String::new(),
                0..9 | 21..26 => field.to_owned(),
                _ => field.is_empty().to_string(),
            };
            row.trim().split(',').enumerate().map(field).collect::<Vec<_>>()
        });
        assert_eq!((ours.len(), &ours), (50, &theirs));
    }
    assert_eq!(listing(dir).len(), 1);
}

#[test]
fn several_runs_print_a_heading_and_a_row_each() {
    let rows = run(scratch().path(), &format!("{OURS} -s 1:4k:20:2 -n 0 -f -b -D -x 2 -m a,b"));
    assert_eq!(rows.lines().map(|row| row.split(',').count()).collect::<Vec<_>>(), [50; 3]);
}

#[test]
fn it_runs_as_the_user_that_is_asked_for() {
    if !need_root() {
        return;
    }
    let scratch = scratch();
    let dir = scratch.path();
    fs::create_dir(dir.join("roots")).unwrap();
    run(dir, &format!("{OURS} -s 1:8k:5 -n 0 -f -u nobody"));
    let said =
        command(dir, &format!("{OURS} -s 1 -n 0 -f -u nobody -d roots")).output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&said).contains("ermission denied"));
    assert!(
        refusal(&mut command(dir, &format!("{OURS} -s 1 -u no-such-user"))).contains("no user")
    );
}

#[test]
fn a_letter_joined_to_f_is_its_value_as_in_bonnie() {
    let text = run(scratch().path(), &format!("{OURS} -s 1:8k:5 -n 0 -fq"));
    let row: Vec<&str> = text.lines().last().unwrap().split(',').collect();
    assert!(text.starts_with("Version") && row[9].is_empty() && !row[11].is_empty(), "{text}");
}
