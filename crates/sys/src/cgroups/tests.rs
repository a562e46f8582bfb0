use super::*;
use crate::mounts::parse_table;

const DISK: &str = "254:0";

/// A hierarchy that is mounted from `root` down, with these files in it.
fn mounted(kind: &str, root: &str, files: &[(&str, &str)]) -> (tempfile::TempDir, Vec<Mount>) {
    let point = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = point.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let line = format!("1 2 0:3 {root} {} rw - {kind}", point.path().display());
    (point, parse_table(line.as_bytes()))
}

fn cgroups(membership: &str, controller: Controller, mounts: &[Mount]) -> Option<Vec<Cgroup>> {
    Membership(membership.into()).cgroups(controller, mounts)
}

fn caps(cgroups: &[Cgroup]) -> Vec<(String, Direction, LimitUnit, u64, Option<u64>)> {
    let limits = cgroups.iter().flat_map(|it| it.io_limits().into_iter().map(move |cap| (it, cap)));
    let of_disk = limits.filter(|(_, cap)| Some(cap.device) == parse_id(DISK));
    of_disk
        .map(|(it, cap)| {
            (cap.cgroup.clone(), cap.direction, cap.unit, cap.per_second, it.io_used(&cap))
        })
        .collect()
}

#[test]
fn limits_of_version_2_come_from_every_level() {
    let files = [
        ("a/io.max", "254:0 rbps=max wbps=1048576 riops=50 wiops=max\n"),
        ("a/io.stat", "7:0 254:0 rbytes=614400 wbytes=8192 rios=150 wios=2 dbytes=0 dios=0\n"),
        ("a/memory.max", "max\n"),
        ("a/memory.high", "25165824\n"),
        ("a/memory.events.local", "low 0\nhigh 7\nmax 2\noom 0\noom_kill 0\n"),
        ("a/memory.stat", "workingset_refault_anon 3\nworkingset_refault_file 36864\n"),
        ("a/b/io.max", ""),
    ];
    let (_point, mounts) = mounted("cgroup2 cgroup2 rw", "/", &files);
    let levels = cgroups("0::/a/b\n", Controller::Io, &mounts).unwrap();
    assert_eq!(
        caps(&levels),
        [
            ("/a".into(), Write, Bytes, 1 << 20, Some(8192)),
            ("/a".into(), Read, Requests, 50, Some(150))
        ]
    );
    let limit = levels[1].memory_limit().unwrap();
    assert!(limit.bytes == 24 << 20 && limit.file.ends_with("/a/memory.high"));
    assert_eq!((levels[1].memory_shortages(), levels[1].refault_pages()), (Some(9), Some(36864)));
}

#[test]
fn a_cap_of_version_1_binds_only_its_own_cgroup() {
    let files = [
        ("blkio.throttle.read_iops_device", "254:0 300\n"),
        (
            "blkio.throttle.io_serviced",
            "254:0 Read 600\n254:0 Write 4\n254:0 Total 604\nTotal 604\n",
        ),
        ("memory.limit_in_bytes", "9223372036854771712\n"),
    ];
    let (_point, mounts) = mounted("cgroup cgroup rw,blkio", "/docker/x", &files);
    let own = cgroups("7:blkio:/docker/x\n0::/\n", Controller::Io, &mounts).unwrap();
    assert_eq!(caps(&own), [("/docker/x".into(), Read, Requests, 300, Some(600))]);
    assert_eq!(own[0].memory_limit(), None);
    assert_eq!(caps(&cgroups("7:blkio:/docker/x/y\n", Controller::Io, &mounts).unwrap()), []);
    assert_eq!(cgroups("7:blkio:/other\n", Controller::Io, &mounts), None);
}

#[test]
fn odd_text_gives_no_limit() {
    let odd = "254:0\n254:0 riops=\n: riops=1\n254:0 riops=-1 rbps=99999999999999999999\n\0é";
    let files = [("io.max", odd), ("memory.max", "-"), ("memory.events", "high\nmax x")];
    let (_point, mounts) = mounted("cgroup2 cgroup2 rw", "/", &files);
    let root = &cgroups("\n:\n0::/", Controller::Io, &mounts).unwrap()[0];
    assert_eq!(
        (root.io_limits(), root.memory_limit(), root.memory_shortages()),
        (vec![], None, None)
    );
    assert_eq!(cgroups("0::/../outside\n", Controller::Io, &mounts), None);
}

#[test]
fn the_deepest_path_is_the_most_telling() {
    let text = "9:name=systemd:/system.slice/a:b.service\n7:blkio:/system.slice\n0::/\n";
    assert_eq!(Membership(text.into()).most_telling().unwrap(), "/system.slice/a:b.service");
}
