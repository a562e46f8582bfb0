//! The advice that findings get, on streams made by hand.

use super::{Advice, Step};
use crate::Cause;
use crate::diagnosis::diagnose;
use crate::manager::{CgroupManager, IoCap};
use crate::profile::Profile;
use crate::programs::{self, FileRole, Program, Relation};
use iocause_core::event::*;
use iocause_core::evidence::Facts;
use iocause_core::op::{FileId, Op, OpenFlags, SyncKind};
use iocause_core::surroundings::*;
use iocause_core::units::MIB;
use iocause_core::{EventSink, Evidence};
use std::path::Path;

const MS: u64 = 1_000_000;
const FILE: FileId = FileId(0);
const TASK: TaskId = TaskId(1);
/// 259:3.
const DEVICE: DeviceId = DeviceId(259 << 8 | 3);
const CONTAINER: &str = "/docker/0123456789abcdef";
const POD: &str = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod12_ab.slice";

/// A run of `program` on a file of 1 MiB, that lasts a second.
fn run(program: &str, path: &str, events: impl IntoIterator<Item = Event>) -> Profile {
    let facts = Evidence::BPF.facts | Facts::SURROUNDINGS;
    let mut profile = Profile::new(Evidence { facts, ..Evidence::BPF });
    let file = FileInfo { size_bytes: Some(MIB), ..FileInfo::named(FILE, path.into()) };
    profile.record(&Event::Task(TaskInfo { id: TASK, pid: 1, program: program.to_owned() }));
    profile.record(&Event::File(file));
    events.into_iter().for_each(|event| profile.record(&event));
    profile.record(&Event::End { elapsed_ns: 1000 * MS });
    profile
}

/// The call that sleeps through the run's `n`th millisecond.
fn call(n: u64, op: Op) -> Event {
    let timing = Timing { elapsed_ns: MS, blocked_ns: Some(MS), throttled_ns: 0 };
    Event::Call(Call { timing: Some(timing), ..Call::new(TASK, n * MS, op) })
}

fn fetch(n: u64, offset: u64, bytes: u64) -> Event {
    Event::Traffic(Traffic {
        time_ns: n * MS,
        file: Some(FILE),
        direction: Direction::Read,
        offset: Some(offset),
        bytes,
        requests: Some(1),
        caller: Some(TASK),
        is_metadata: false,
        is_direct: false,
        stack: None,
    })
}

fn advice(profile: &Profile, cause: Cause) -> Vec<Advice> {
    let mut findings = diagnose(profile, None).findings.into_iter();
    findings.find(|finding| finding.cause == cause).expect("the finding").advice
}

fn words(profile: &Profile, cause: Cause) -> String {
    advice(profile, cause).into_iter().map(|advice| advice.text + "\n").collect()
}

#[test]
fn programs_and_the_roles_of_their_files_are_recognised() {
    use {FileRole::*, Program::*};
    for (program, path, expected) in [
        ("redis-server", "/r/appendonlydir/appendonly.aof.1.incr.aof", Some((Redis, Log))),
        ("valkey-server", "/r/temp-71.rdb", Some((Redis, Snapshot))),
        ("redis-server", "/r/temp-rewriteaof-bg-71.aof", Some((Redis, Snapshot))),
        ("redis-server", "/r/redis.log", Some((Redis, Other))),
        ("mysqld", "/m/#innodb_redo/#ib_redo9", Some((MySql, Log))),
        ("mariadbd", "/m/host-bin.000012", Some((MySql, Log))),
        ("mariadbd", "/m/shop/orders.ibd", Some((MySql, Data))),
        ("mariadbd", "/tmp/#sql-temptable-1.MAD", Some((MySql, Temporary))),
        ("java", "/state/000123.sst", Some((RocksDb, Data))),
        ("app", "/state/000004.log", Some((RocksDb, Log))),
        ("app", "/state/MANIFEST-000005", Some((RocksDb, Data))),
        ("java", "/kafka/00000000000000000000.log", Some((Jvm, Data))),
        ("app", "/logs/20240101.log", None),
        ("tar", "/state/000123.sst", Some((Tar, Data))),
        ("etcd", "/fast/0000000000000000-0000000000000000.wal", Some((Etcd, Log))),
        ("k3s-server", "/e/member/snap/db", Some((Etcd, Data))),
        ("unattended-upgr", "/var/lib/dpkg/status", Some((Dpkg, Data))),
        ("postgres", "/p/pg_wal/000000010000000000000001", Some((Postgres, Log))),
        ("postgres", "/p/base/pgsql_tmp/pgsql_tmp71.0", Some((Postgres, Temporary))),
        ("postgres", "/p/base/5/16404.2", Some((Postgres, Data))),
        ("postgres", "/p/global/pg_control", Some((Postgres, Other))),
        ("clickhouse-serv", "/c/data.bin", Some((OtherDatabase, Data))),
    ] {
        let profile = run(program, path, [call(0, Op::Read { file: FILE, offset: 0, len: 1 })]);
        let file = profile.files().next().unwrap();
        assert_eq!(programs::owner(&profile, file), expected, "{program} on {path}");
    }
}

#[test]
fn every_file_of_a_relation_leads_to_its_name() {
    let command = |path| Relation::at(Path::new(path)).map(|it| it.naming_command());
    let plain = command("/p/base/5/16404").unwrap();
    assert!(plain.contains("oid = 5'") && plain.contains("(oid) = 16404'"), "{plain}");
    for path in [
        "/p/base/5/16404.2",
        "/p/base/5/16404_fsm",
        "/p/base/5/t3_16404",
        "/p/pg_tblspc/16390/PG_15_202209061/5/16404_vm.1",
        "/mnt/fast/PG_15_202209061/5/16404",
    ] {
        assert_eq!(command(path).as_ref(), Some(&plain), "{path}");
    }
    assert!(command("/p/global/1262").unwrap().starts_with("psql -d postgres -c"));
    for path in ["/p/base/5/PG_VERSION", "/p/pg_xact/0000", "/5/16404", ""] {
        assert_eq!(command(path), None, "{path}");
    }
}

#[test]
fn a_database_gets_its_own_settings_and_never_advice_for_an_author() {
    let storm = |program, path| {
        let flush = |n| call(n, Op::Sync { file: FILE, kind: SyncKind::Data });
        words(&run(program, path, (0..1000).map(flush)), Cause::SyncStorm)
    };
    let for_author = "Flush once for each batch";
    assert!(storm("app", "/data").contains(for_author));
    for (program, path, setting) in [
        ("redis-server", "/r/appendonly.aof", "appendfsync everysec"),
        ("redis-server", "/r/nodes.conf", "change nothing in them by hand"),
        ("mysqld", "/m/ib_logfile0", "innodb_flush_log_at_trx_commit = 2"),
        ("app", "/state/000004.log", "WriteBatch"),
        ("etcd", "/e/member/wal/0-0.wal", "--wal-dir"),
        ("dpkg", "/usr/bin/x.dpkg-new", "--force-unsafe-io"),
        ("postgres", "/p/pg_wal/1", "commit_delay"),
        ("postgres", "/p/base/5/16404", "pg_relation_filenode(oid) = 16404"),
        ("mongod", "/m/journal/log", "many changes in each transaction"),
    ] {
        let words = storm(program, path);
        assert!(words.contains(setting) && !words.contains(for_author), "{program}: {words}");
    }
}

#[test]
fn truncation_is_advised_only_for_a_file_that_is_replaced_whole() {
    let pass = |blocks: Vec<u64>, last: Option<Op>| {
        let halves = blocks.into_iter().zip(0..).flat_map(|(block, n)| {
            let write = |n, offset| call(n, Op::Write { file: FILE, offset, len: 2048 });
            let offset = block * 4096;
            [fetch(2 * n, offset, 4096), write(2 * n, offset), write(2 * n + 1, offset + 2048)]
        });
        halves.chain(last.map(|op| call(999, op))).collect::<Vec<_>>()
    };
    let advises_it = |program, events| {
        words(&run(program, "/data", events), Cause::ReadBeforeWrite).contains("truncate")
    };
    let all = || (0..256).collect::<Vec<_>>();
    assert!(advises_it("app", pass(all(), None)));
    assert!(!advises_it("mysqld", pass(all(), None)));
    assert!(!advises_it("app", pass((0..255).collect(), None)));
    assert!(!advises_it("app", pass((1..256).collect(), None)));
    assert!(!advises_it("app", pass((0..256).map(|n| n * 7 % 256).collect(), None)));
    assert!(!advises_it("app", pass(all(), Some(Op::Read { file: FILE, offset: 0, len: 1 }))));
}

#[test]
fn a_programs_own_advice_comes_beside_the_command_for_its_limit() {
    let memory = Surroundings::Memory(MemoryUse {
        cgroup: Some("/system.slice/db.service".into()),
        file: Some("/sys/fs/cgroup/system.slice/db.service/memory.max".into()),
        limit_bytes: 64 * MIB,
        was_short: true,
        refault_bytes: 900 * MIB,
    });
    let reread = |n| [fetch(n, 0, MIB), call(n, Op::Read { file: FILE, offset: 0, len: MIB })];
    let events = (0..1000).flat_map(reread).chain([Event::Surroundings(memory.into())]);
    let advice = advice(&run("postgres", "/p/base/5/16404", events), Cause::CacheThrash);
    let [limit, own, name] = &advice[..] else { panic!("{advice:?}") };
    let command = "systemctl set-property db.service MemoryMax=128M";
    assert_eq!(limit.command.as_deref(), Some(command));
    assert!(limit.text.ends_with(command));
    assert!(own.text.contains("shared_buffers") && name.text.contains("16404"));
}

#[test]
fn a_limits_command_has_the_findings_device_and_direction() {
    let limit = IoLimit {
        cgroup: "/db".into(),
        file: "/sys/fs/cgroup/db/io.max".into(),
        device: DEVICE,
        direction: Direction::Read,
        unit: LimitUnit::Requests,
        per_second: 1000,
    };
    let info =
        DeviceInfo { id: DEVICE, name: "nvme0n1".into(), filesystems: vec![7], is_spinning: false };
    let inode = Some(Inode { device: 7, number: 1 });
    let start = [
        Event::Surroundings(Surroundings::Device(info).into()),
        Event::File(FileInfo { inode, ..FileInfo::named(FILE, "/data".into()) }),
    ];
    let reads = (0..1000).flat_map(|n| {
        let read = Op::Read { file: FILE, offset: n * 4096, len: 4096 };
        let Event::Call(read) = call(n, read) else { unreachable!() };
        let usage = IoLimitUse { limit: limit.clone(), during_ns: n * MS..(n + 1) * MS, used: 1 };
        [
            Event::Call(Call { flags: OpenFlags::DIRECT, ..read }),
            Event::Surroundings(Surroundings::IoLimit(usage).into()),
        ]
    });
    let advice = advice(&run("app", "/data", start.into_iter().chain(reads)), Cause::IoLimit);
    assert_eq!(
        advice[0].command.as_deref(),
        Some("echo '259:3 riops=4000' > /sys/fs/cgroup/db/io.max")
    );
}

fn cap(direction: Direction, unit: LimitUnit) -> IoCap<'static> {
    IoCap { device: "nvme0n1", device_id: DEVICE, direction, unit, per_second: 4096 }
}

fn command(step: Option<Step>) -> String {
    step.and_then(|step| step.command).unwrap_or_default()
}

#[test]
fn each_manager_raises_an_io_limit_in_its_own_way() {
    let raise = |cgroup, file| {
        CgroupManager::of(Some(cgroup))
            .raise_io_limit(file, &cap(Direction::Read, LimitUnit::Requests))
    };
    let (v1, v2) = ("/c/blkio.throttle.read_iops_device", "/c/io.max");
    let (to_v1, to_v2) =
        (format!("echo '259:3 4096' > {v1}"), format!("echo '259:3 riops=4096' > {v2}"));
    assert_eq!(
        command(raise(r"/system.slice/a\x2db.service", v2)),
        r"systemctl set-property 'a\x2db.service' 'IOReadIOPSMax=/dev/nvme0n1 4096'"
    );
    assert_eq!(command(raise("/system.slice/db.service", v1)), to_v1);
    assert_eq!(command(raise("/user.slice/user@1000.service/app.slice/db.service", v2)), to_v2);
    assert_eq!(command(raise(POD, v2)), to_v2);
    assert_eq!(command(raise(CONTAINER, v1)), to_v1);
    assert!(raise(CONTAINER, v2).unwrap().words.contains("--device-read-iops /dev/nvme0n1:4096"));
    assert_eq!(
        command(raise("/x", "/c/$(id) it's/io.max")),
        r"echo '259:3 riops=4096' > '/c/$(id) it'\''s/io.max'"
    );
    assert!(raise("/x", "/home/notes.txt").is_none());
}

#[test]
fn each_manager_raises_a_memory_limit_in_its_own_way() {
    let raise = |cgroup, file| CgroupManager::of(Some(cgroup)).raise_memory_limit(file, 512);
    assert_eq!(
        command(raise("/db.slice", "/c/memory.high")),
        "systemctl set-property db.slice MemoryHigh=512M"
    );
    assert_eq!(
        command(raise("/system.slice/docker-0123456789abcdef.scope", "/c/memory.max")),
        "docker update --memory 512M --memory-swap 512M 0123456789ab"
    );
    assert_eq!(
        command(raise("/x", "/c/memory.limit_in_bytes")),
        "echo 512M > /c/memory.limit_in_bytes"
    );
    for pod in [POD, "/kubepods/burstable/pod12-ab/0123"] {
        assert!(raise(pod, "/c/memory.max").unwrap().words.contains("--limits=memory=512Mi"));
        assert!(command(raise(pod, "/c/memory.max")).ends_with("| grep -e 12-ab"));
    }
    assert!(raise("/x", "/home/notes.txt").is_none());
}

#[test]
fn a_neighbour_is_capped_only_in_a_cgroup_of_its_own() {
    let commands = |cgroup: &str| {
        let neighbour = Neighbour { pid: Some(71), process: None, cgroup: Some(cgroup.into()) };
        let (manager, cap) =
            (CgroupManager::of(Some(cgroup)), cap(Direction::Write, LimitUnit::Bytes));
        [Some(manager.cap_neighbour(&neighbour, &cap)), manager.demote_neighbour(&neighbour)]
            .map(command)
    };
    assert_eq!(
        commands("/system.slice/backup.service"),
        [
            "systemctl set-property --runtime backup.service 'IOWriteBandwidthMax=/dev/nvme0n1 4096'",
            "systemctl set-property --runtime backup.service IOWeight=10"
        ]
    );
    assert_eq!(
        commands(CONTAINER),
        [
            &format!("echo '259:3 wbps=4096' > /sys/fs/cgroup{CONTAINER}/io.max"),
            "docker update --blkio-weight 10 0123456789ab"
        ]
    );
    for shared in ["/", "/user.slice/user-1000.slice/session-3.scope"] {
        let start_anew = "systemd-run --scope -p 'IOWriteBandwidthMax=/dev/nvme0n1 4096' COMMAND";
        assert_eq!(commands(shared), [start_anew, "ionice -c 3 -p 71"]);
    }
}
