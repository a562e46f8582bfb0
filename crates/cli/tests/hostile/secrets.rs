//! A password on the command line reaches no output, unless that is asked for.

use iocause_testkit::{iocause, said, scratch, succeed};
use std::path::Path;

const COMMAND: &str =
    "-- env PGPASSWORD=s3cr3t true --password=s3cr3t postgres://me:s3cr3t@host/db";

fn holds_secret(dir: &Path, name: &str) -> bool {
    std::fs::read(dir.join(name)).unwrap().windows(6).any(|bytes| bytes == b"s3cr3t")
}

#[test]
fn every_output_is_masked_and_the_command_still_gets_its_password() {
    let dir = scratch();
    let dir = dir.path();
    for (flag, is_kept) in [("", false), ("--keep-secrets", true)] {
        let explain = format!("explain {flag} --json a --html b --record c {COMMAND}");
        assert_eq!(said(&succeed(&mut iocause(dir, &explain))).contains("s3cr3t"), is_kept);
        succeed(&mut iocause(dir, &format!("fix {flag} --json d --html e {COMMAND}")));
        assert_eq!(["a", "b", "c", "d", "e"].map(|name| holds_secret(dir, name)), [is_kept; 5]);
    }
    // What was saved with its secrets does not pass them on.
    for arguments in [
        "report a --html out",
        "report d --html out",
        "report c --perfetto out",
        "explain --trace c --json out",
        "explain --trace c --record out",
    ] {
        succeed(&mut iocause(dir, arguments));
        assert!(!holds_secret(dir, "out"), "{arguments}");
    }
    let seen = succeed(&mut iocause(dir, "explain -- env PGPASSWORD=s3cr3t printenv PGPASSWORD"));
    assert_eq!(seen.stdout, b"s3cr3t\n");
}
