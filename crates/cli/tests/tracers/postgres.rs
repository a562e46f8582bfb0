//! A real PostgreSQL server under pgbench, on a socket in the scratch directory.

use iocause_testkit::{Job, Place, eventually, postgres_directory, skip, succeed, tracers};
use rustix::process::Signal;
use std::process::{Command, Stdio};

#[test]
fn log_flushes_are_found_and_the_server_is_unharmed() {
    let Some(programs) = postgres_directory() else {
        skip("it needs PostgreSQL");
        return;
    };
    let place = Place::favoured();
    let tool = |name: &str| -> Command {
        let mut tool = place.unprivileged(programs.join(name));
        tool.env_clear()
            .env("PGHOST", place.dir())
            .env("PGUSER", "test")
            .env("PGDATABASE", "postgres");
        tool
    };
    succeed(tool("initdb").args(["--no-sync", "--auth=trust", "--username=test", "cluster"]));
    let mut server = Job::start(
        tool("postgres").args(["-D", "cluster", "-c", "listen_addresses=", "-k"]).arg(place.dir()),
    );
    eventually("the server is up", || {
        tool("pg_isready").stdout(Stdio::null()).status().unwrap().success()
    });
    succeed(tool("pgbench").args(["--initialize", "--quiet"]));
    let ask = |query: &str| succeed(tool("psql").args(["-XAtc", query])).stdout;
    ask("CHECKPOINT");
    let started = ask("SELECT pg_postmaster_start_time()");

    // Most commits need no trip to the client, so flushing fills the time however slow pgbench is.
    ask("CREATE TABLE ticks(n int)");
    let commits =
        "DO $$ BEGIN FOR n IN 1..100 LOOP INSERT INTO ticks VALUES (n); COMMIT; END LOOP; END $$";
    std::fs::write(place.path("commits.sql"), commits).unwrap();
    let options = "--no-vacuum --client=2 --time=300 --builtin=tpcb-like --file=commits.sql";
    let mut load = Job::start(tool("pgbench").args(options.split(' ')));
    eventually("the load has begun", || ask("SELECT count(*) > 0 FROM pgbench_history") == b"t\n");
    for tracer in tracers().into_iter().filter(|tracer| *tracer != "ptrace") {
        let pid = server.0.id().to_string();
        succeed(place.explain_command(tracer).args(["--for", "3s", "--pid", &pid]));
        let report = place.explained();
        let files = report.files_blamed_for("sync-storm");
        assert!(
            !files.is_empty() && files.iter().all(|file| file.contains("/pg_wal/0")),
            "{report}"
        );
    }

    assert!(load.0.try_wait().unwrap().is_none(), "pgbench gave up");
    drop(load);
    assert_eq!(ask("SELECT pg_postmaster_start_time()"), started);
    let balanced = "SELECT (SELECT sum(delta) FROM pgbench_history) = (SELECT sum(abalance) FROM pgbench_accounts)";
    assert_eq!(ask(balanced), b"t\n");
    server.signal(Signal::INT);
    assert_eq!(server.finish(), Some(0));
}
