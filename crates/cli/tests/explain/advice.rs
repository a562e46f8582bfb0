//! Following the advice for a well-known program removes the finding.

use super::real_programs::{REFILL, cold_database_with_free_pages};
use iocause_core::units::MIB;
use iocause_testkit::{Explained, Place, evict, items, need_program, skip};

fn with(program: &str) -> Option<Place> {
    Place::for_root().filter(|_| need_program(program))
}

/// These programs flush some twenty times to start and stop, which on a busy disk is a storm too.
#[track_caller]
fn assert_storm_is_over(explained: &Explained) {
    assert_eq!(explained.json["exit_status"], 0, "{explained}");
    assert!(!explained.is_unchecked("sync-storm"), "{explained}");
    for storm in explained.list("findings").iter().filter(|it| it["cause"] == "sync-storm") {
        assert!(storm["figures"]["flushes"].as_u64().unwrap() < 50, "{explained}");
    }
}

#[test]
fn dd() {
    let Some(place) = with("dd") else { return };
    let advised = "bs=1M iflag=fullblock,count_bytes";
    for (cause, operands, words, cure) in [
        ("read-before-write", "bs=1000 count=4000", advised, "count=4000000"),
        ("tiny-io", "bs=1 count=50000", advised, "count=50000"),
        (
            "direct-io-misaligned",
            "bs=1000 count=4096 oflag=direct",
            advised,
            "count=4096000 oflag=direct",
        ),
        ("sync-storm", "bs=4k count=300 oflag=dsync", "conv=fsync", "bs=4k count=300"),
    ] {
        place.cold("data", 4 * MIB);
        let dd = "dd if=/dev/zero of=data conv=notrunc";
        place.explain(&format!("{dd} {operands}")).advises(cause, "data", words);
        place.cold("data", 4 * MIB);
        place.explain(&format!("{dd} {words} {cure}")).has_no_findings();
    }
}

#[test]
fn sqlite_page_size() {
    let Some(place) = with("sqlite3") else { return };
    cold_database_with_free_pages(&place);
    let cure = "PRAGMA page_size=4096; VACUUM";
    place.explain_words(&["sqlite3", "db", REFILL]).advises("read-before-write", "db", cure);
    place.shell(&format!("sqlite3 db '{cure}; PRAGMA secure_delete=off; DELETE FROM t'"));
    evict(&place.path("db"));
    place.explain_words(&["sqlite3", "db", REFILL]).has_no_findings();
}

#[test]
fn sqlite_is_known_by_its_files_in_any_program() {
    let Some(place) = with("python3") else { return };
    let insert = |start: &str, end: &str| {
        let code = format!(
            "import sqlite3\nd = sqlite3.connect('app.data', isolation_level=None)\n\
             d.executescript('CREATE TABLE IF NOT EXISTS t(a); {start}' + 'INSERT INTO t VALUES (1);' * 200 + '{end}')"
        );
        place.explain_words(&["/usr/bin/python3", "-c", &code])
    };
    let wal = "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;";
    let committed_singly = insert("", "");
    committed_singly.advises("sync-storm", "", "BEGIN and COMMIT");
    committed_singly.advises("sync-storm", "", wal);
    insert("BEGIN;", "COMMIT;").has_no_findings();
    insert(wal, "").has_no_findings();
}

#[test]
fn berkeley_db() {
    let Some(place) = Place::for_root() else { return };
    place.compile("berkeley", include_str!("programs/berkeley.c"), &["-ldb"]);
    let setting = "set_flags DB_TXN_WRITE_NOSYNC";
    place.explain("./berkeley commit").advises("sync-storm", "log.0", setting);
    place.shell(&format!("echo '{setting}' > DB_CONFIG"));
    place.explain("./berkeley commit").lacks("sync-storm");
    place.explain("./berkeley sync 1").advises(
        "sync-storm",
        "plain.db",
        "DB->sync once for each batch",
    );
    place.explain("./berkeley sync 100").lacks("sync-storm");
}

#[test]
fn git() {
    let Some(place) = with("git") else { return };
    let add = |setting: &str| {
        place.shell(&format!(
            "rm -rf .git; git init -q; git config core.fsync loose-object; {setting}"
        ));
        place.explain("git add files")
    };
    place.shell("mkdir files; seq 1000 | split -l 1 -a 3 - files/");
    let batch = "git config core.fsyncMethod batch";
    add("").advises("sync-storm", "objects", batch);
    add(batch).lacks("sync-storm");

    place.shell("git -c user.name=test -c user.email=test@localhost commit -qm files");
    let read = "git cat-file --batch-all-objects --batch";
    place.shell("find .git/objects -type f -exec dd if={} iflag=nocache count=0 status=none ';'");
    place.explain(read).advises("small-files", "objects", "git gc");
    place.shell("git gc -q");
    place.explain(read).has_no_findings();
}

#[test]
fn rsync() {
    let Some(place) = with("rsync") else { return };
    place.shell("mkdir files; seq 300 | split -l 1 -a 3 - files/");
    place.explain("rsync -r --fsync files/ first").advises("sync-storm", "first", "drop --fsync");
    place.explain_sh("rsync -r files/ second && sync -f second").lacks("sync-storm");
}

/// A new cluster named `cluster`, and what comes before `/PROGRAM` to run one of PostgreSQL's.
fn with_postgresql() -> Option<(Place, String)> {
    let place = with("setpriv")?;
    let Some(bin) = iocause_testkit::postgres_directory() else {
        skip("it needs PostgreSQL");
        return None;
    };
    let tool = format!("setpriv --reuid=65534 --regid=65534 --clear-groups {}", bin.display());
    place.shell(&format!("{tool}/initdb --no-sync -U postgres -D cluster"));
    Some((place, tool))
}

#[test]
fn postgresql() {
    let Some((place, tool)) = with_postgresql() else { return };
    place.shell("(echo 'CREATE TABLE IF NOT EXISTS t(a int)'; yes 'INSERT INTO t VALUES (1)' | head -n 1000) > inserts");
    let insert = |options: &str| {
        place.explain_sh(&format!(
            "{tool}/postgres --single {options} -D cluster postgres < inserts"
        ))
    };
    insert("").advises("sync-storm", "pg_wal", "synchronous_commit = off");
    assert_storm_is_over(&insert("-c synchronous_commit=off"));
}

#[test]
fn postgresql_names_the_table_of_a_file() {
    let Some((place, tool)) = with_postgresql() else { return };
    let single = format!("{tool}/postgres --single -c fsync=off -D cluster");
    place.shell(&format!("echo 'CREATE DATABASE \"my shop\"' | {single} postgres"));
    // A table that has been written anew no longer has its own number as its file's.
    let table = "CREATE TABLE orders AS SELECT n, repeat('x', 900) AS note FROM generate_series(0, 39999) n\nVACUUM FULL orders\n";
    let lookups =
        (0..1000).map(|n| format!("SELECT n FROM orders WHERE ctid = '({},1)'\n", n * n % 4999));
    std::fs::write(place.path("table"), table).unwrap();
    std::fs::write(place.path("lookups"), lookups.collect::<String>()).unwrap();
    place.shell(&format!("{single} 'my shop' < table"));
    let large = place.shell("find cluster/base -type f -size +8M");
    evict(&place.path(large.trim()));

    let explained = place.explain_sh(&format!("{single} 'my shop' < lookups > /dev/null"));
    explained.advises("random-reads", large.trim(), "shared_buffers");
    let advice = items(&explained.finding("random-reads", large.trim())["advice"]);
    let command = advice.iter().find_map(|advice| advice["command"].as_str()).unwrap();
    let control = format!("{tool}/pg_ctl -s -D cluster");
    let answer = place.shell(&format!(
        "export PGHOST=\"$PWD/cluster\" PGUSER=postgres; trap '{control} stop -m immediate' EXIT
         {control} -l cluster/log -o \"-h '' -k $PGHOST\" start && {command}"
    ));
    let words = answer.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("my shop | orders (1 row)"), "{answer}");
}

#[test]
fn redis() {
    let Some(place) = with("redis-server") else { return };
    let serve = |setting: &str| {
        place.explain_sh(&format!(
            "redis-server --port 0 --unixsocket socket --save '' --appendonly yes --appendfsync always &
             timeout 20 sh -c 'until test -S socket; do sleep 0.01; done'
             (echo '{setting}'; yes 'INCR n' | head -n 2000; echo SHUTDOWN) | redis-cli -s socket > /dev/null
             wait $!"
        ))
    };
    let setting = "CONFIG SET appendfsync everysec";
    serve("PING").advises("sync-storm", ".aof", setting);
    assert_storm_is_over(&serve(setting));
}

#[test]
fn rocksdb() {
    let Some(place) = with("db_bench") else { return };
    let fill = |options: &str| {
        place.explain(&format!(
            "db_bench --db=db --benchmarks=fillseq --num=2000 --compression_type=none {options}"
        ))
    };
    fill("--sync=1").advises("sync-storm", ".log", "WriteBatch");
    assert_storm_is_over(&fill("--sync=1 --batch_size=1000"));
    assert_storm_is_over(&fill("--sync=0"));
}

#[test]
fn dpkg() {
    let Some(place) = with("dpkg-deb") else { return };
    place.shell(
        "mkdir -p -m 755 package/DEBIAN package/files; seq 1000 | split -l 1 -a 3 - package/files/
         printf 'Package: files\\nVersion: 1\\nArchitecture: all\\nMaintainer: none\\nDescription: files\\n' > package/DEBIAN/control
         dpkg-deb --build package files.deb",
    );
    // Images for containers often set the option in /etc/dpkg, so each run says what it wants.
    let install = |root: &str, option: &str| {
        place.shell(&format!("mkdir -p {root}/var/lib/dpkg; touch {root}/var/lib/dpkg/status"));
        place.explain_sh(&format!(
            "PATH=$PATH:/usr/sbin:/sbin dpkg --root=\"$PWD/{root}\" --log=/dev/null {option} -i files.deb"
        ))
    };
    install("first", "--refuse-unsafe-io").advises("sync-storm", "first", "--force-unsafe-io");
    assert_storm_is_over(&install("second", "--force-unsafe-io"));
}

#[test]
fn python() {
    let Some(place) = with("python3") else { return };
    let lookups = "[m[n * n * 8192 % len(m)] for n in range(100)]";
    let map = "import mmap; f = open('data', 'r+b'); m = mmap.mmap(f.fileno(), 0)";
    for (cause, words, bad, good) in [
        (
            "tiny-io",
            "default buffering",
            "f = open('out', 'wb', buffering=0)\nfor _ in range(50000): f.write(b'x')",
            "f = open('out', 'wb')\nfor _ in range(50000): f.write(b'x')",
        ),
        (
            "reopen-churn",
            "out of the loop",
            "for _ in range(5000):\n with open('out', 'ab') as f: f.write(b'x')",
            "with open('out', 'ab') as f:\n for _ in range(5000): f.write(b'x')",
        ),
        (
            "wasted-readahead",
            "mmap.MADV_RANDOM",
            &format!("{map}; {lookups}"),
            &format!("{map}; m.madvise(mmap.MADV_RANDOM); {lookups}"),
        ),
    ] {
        place.cold("data", 96 * MIB);
        place.explain_words(&["/usr/bin/python3", "-c", bad]).advises(cause, "", words);
        evict(&place.path("data"));
        place.explain_words(&["/usr/bin/python3", "-c", good]).has_no_findings();
    }
}

#[test]
fn tar() {
    let Some(place) = with("tar") else { return };
    place.shell(
        "mkdir files; seq 5000 | split -l 1 -a 3 - files/; tar cf files.tar files; rm -r files",
    );
    let extracted = place.explain("tar xf files.tar");
    assert_eq!(extracted.causes(), ["small-files"], "{}", extracted.text);
    extracted.advises("small-files", "files", "--to-stdout");
    place.explain("tar xf files.tar --to-stdout").has_no_findings();
    place.explain("tar xf files.tar files/aaa files/aab").has_no_findings();
}
