//! The default mode: what it reads ahead, and what it leaves alone.

use super::{SCAN, own_bytes};
use crate::IOCAUSE;
use iocause_core::units::MIB;
use iocause_testkit::{
    Fixed, Place, eventually, evict, need_program, need_root, succeed, warm_file,
};
use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::Stdio;

const BYTES: u64 = 32 * MIB;

fn place_with_cold_data(bytes: u64) -> Place {
    let place = Place::favoured();
    place.cold("data", bytes);
    place
}

fn scan(options: &str, arguments: &str) -> Fixed {
    place_with_cold_data(BYTES)
        .with_program("scan", SCAN)
        .fix(&format!("{options} -- ./scan data {arguments}"))
}

/// Most of what `./scan` needed was read for it, and little else.
#[track_caller]
fn assert_spared(fixed: &Fixed, needed_bytes: u64) {
    let own_bytes = own_bytes(fixed);
    assert!(own_bytes < needed_bytes / 2, "it read {own_bytes} itself: {}", fixed.report());
    let all_bytes = own_bytes + fixed.bytes("read-ahead");
    assert!(all_bytes <= needed_bytes + needed_bytes / 20, "{all_bytes}: {}", fixed.report());
}

fn scans_are_read_ahead(options: &str) {
    assert_spared(&scan(options, "write 1448 1448"), BYTES);
    assert_spared(&scan(options, "write 512 -512"), BYTES);
    assert_spared(&scan(options, "read 8192 -8192"), BYTES);
    let place = place_with_cold_data(16 * BYTES).with_program("scan", SCAN);
    for arguments in ["read 4096 65536", "read 4096 -65536", "write 65535 65535"] {
        evict(&place.path("data"));
        assert_spared(&place.fix(&format!("{options} -- ./scan data {arguments}")), BYTES);
    }
}

#[test]
fn sampling_finds_scans() {
    scans_are_read_ahead("--tracer proc");
}

#[test]
fn bpf_finds_scans() {
    if need_root() {
        scans_are_read_ahead("--tracer bpf");
    }
}

#[test]
fn a_long_overwrite_by_a_child_is_read_ahead_and_flushed_behind() {
    let place = place_with_cold_data(2 * BYTES);
    let dd = "dd if=/dev/zero of=data bs=1448 count=46000 conv=notrunc,fsync status=none";
    let fixed = place.fix_script("", &format!("({dd}); true"));
    fixed.assert_did("read-ahead", BYTES);
    fixed.assert_did("flush-behind", 8 * MIB);
    assert_eq!(
        fixed.json["actions"][0]["path"],
        fs::canonicalize(place.path("data")).unwrap().to_str().unwrap()
    );
    succeed(place.command("cmp").args(["-n", "66608000", "data", "/dev/zero"]));
}

#[test]
fn a_go_program_is_helped_though_it_cannot_be_coalesced() {
    if !need_program("go") {
        return;
    }
    let place = place_with_cold_data(BYTES);
    fs::write(place.path("writer.go"), include_str!("programs/writer.go")).unwrap();
    place.shell("go build writer.go");
    let fixed = place.fix("--coalesce data -- ./writer data");
    fixed.assert_did("read-ahead", BYTES / 2);
    fixed.assert_skipped("written in Go");
}

#[test]
fn an_ordinary_user_is_helped_with_pwrite() {
    if !need_root() {
        return;
    }
    let place = place_with_cold_data(BYTES).with_program("scan", SCAN);
    let fixed = place.finish(&mut place.fix_command_as_nobody("-- ./scan data write 1448 1448"));
    assert_spared(&fixed.succeeded(), BYTES);
}

#[test]
fn a_running_process_is_helped() {
    let place = place_with_cold_data(2 * BYTES).with_program("scan", SCAN);
    let mut scan = place.command("./scan");
    scan.args(["data", "write", "1448", "1448", "wait"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut scan = scan.spawn().unwrap();
    let mut fix = place.fix_command(&format!("--pid {}", scan.id()));
    let fix = fix.stdout(Stdio::piped()).spawn().unwrap();
    let watched = format!("/proc/{}/io", scan.id());
    eventually("fix watches the process", || {
        let open = fs::read_dir(format!("/proc/{}/fd", fix.id())).unwrap().flatten();
        open.flat_map(|entry| fs::read_link(entry.path())).any(|path| path == *watched)
    });
    drop(scan.stdin.take());
    assert!(scan.wait_with_output().unwrap().status.success());
    let fixed = place.result_of(fix.wait_with_output().unwrap()).succeeded();
    fixed.assert_did("read-ahead", BYTES);
    assert!(fixed.printed().contains("read-ahead") && fixed.json["exit_status"].is_null());
}

#[test]
fn a_network_fed_overwrite_is_helped_in_both_modes() {
    let payload = succeed(Place::new().command(IOCAUSE).args(["send", "32m", "1"])).stdout;
    for (options, action) in [("", "read-ahead"), ("--coalesce data", "coalesce")] {
        let place = place_with_cold_data(BYTES);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let socket = OwnedFd::from(listener.accept().unwrap().0);
        let receive =
            (place.fix_command(options).args(["--", IOCAUSE, "receive", "data", "32m", "1"]))
                .stdin(socket.try_clone().unwrap())
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap();
        // A first short read shifts all that follow off the block boundaries.
        let (first, rest) = payload.split_at(1448);
        sender.write_all(first).unwrap();
        eventually("the first bytes are read", || rustix::io::ioctl_fionread(&socket) == Ok(0));
        drop(socket);
        sender.write_all(rest).unwrap();
        drop(sender);
        place
            .result_of(receive.wait_with_output().unwrap())
            .succeeded()
            .assert_did(action, BYTES / 4);
        assert!(fs::read(place.path("data")).unwrap() == payload);
    }
}

#[test]
fn healthy_work_is_left_alone() {
    let place = place_with_cold_data(BYTES).with_program("scan", SCAN);
    for arguments in ["write 4096 4096", "write 1048576 1048576", "read 1000 1000"] {
        evict(&place.path("data"));
        place.fix(&format!("-- ./scan data {arguments}")).assert_did_nothing();
    }
    place
        .fix("-- dd if=/dev/zero of=log bs=1448 count=20000 oflag=append conv=notrunc")
        .assert_did_nothing();
    warm_file(&place.path("data"), BYTES);
    place.fix("-- ./scan data write 1448 1448").assert_did_nothing();
}

#[test]
fn random_work_gets_next_to_no_read_ahead() {
    let place = place_with_cold_data(4 * BYTES).with_program("scan", SCAN);
    for arguments in ["read 4096 0", "write 512 0"] {
        evict(&place.path("data"));
        let fixed = place.fix(&format!("-- ./scan data {arguments}"));
        assert!(fixed.bytes("read-ahead") <= own_bytes(&fixed) / 20, "{}", fixed.report());
    }
}

#[test]
fn direct_io_is_skipped_with_a_reason() {
    let fixed = scan("", "read 8192 -8192 direct");
    fixed.assert_did_nothing();
    fixed.assert_skipped("direct I/O");
}

#[test]
fn a_sync_storm_is_left_to_the_program() {
    let place = Place::favoured().with_program("scan", SCAN);
    warm_file(&place.path("data"), 2_000_000);
    let fixed = place.fix("-- ./scan data write 200 200 sync");
    fixed.assert_did_nothing();
    fixed.assert_skipped("Only the program can cure");
}

#[test]
fn unwritten_extents_are_not_cached() {
    let place = place_with_cold_data(BYTES).with_program("scan", SCAN);
    let file = File::options().write(true).open(place.path("data")).unwrap();
    rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), BYTES, BYTES / 8).unwrap();
    let fixed = place.fix("-- ./scan data write 1448 1448 written");
    fixed.assert_did("read-ahead", BYTES / 2);
    let data = rustix::fs::seek(&file, rustix::fs::SeekFrom::Data(BYTES));
    assert_eq!(data, Err(rustix::io::Errno::NXIO));
}

#[test]
fn locks_and_leases_are_undisturbed() {
    scan("", "write 1448 1448 locks").assert_did("read-ahead", BYTES / 2);
    let leased = scan("", "write 1448 4344 lease");
    leased.assert_did_nothing();
    leased.assert_skipped("lease");
    let place = place_with_cold_data(BYTES).with_program("scan", SCAN);
    for options in ["--learn list", "--learn list", "--defer-flushes ."] {
        for arguments in ["write 512 0 locks", "write 1448 4344 lease"] {
            evict(&place.path("data"));
            place.fix(&format!("{options} -- ./scan data {arguments}"));
        }
    }
}

#[test]
fn advice_never_waits_for_write_back_or_borrows_a_descriptor() {
    if !need_program("strace") {
        return;
    }
    let place = place_with_cold_data(2 * BYTES).with_program("scan", SCAN);
    let calls = "trace=sync_file_range,fsync,fdatasync,pidfd_getfd,readahead";
    place.shell(&format!(
        "strace -o calls -e {calls} '{IOCAUSE}' fix -- ./scan data write 1448 1448"
    ));
    let calls = fs::read_to_string(place.path("calls")).unwrap();
    let made: Vec<&str> = calls.lines().filter(|line| line.contains(" = ")).collect();
    assert!(!made.is_empty());
    assert!(made.iter().all(|line| line.contains(", SYNC_FILE_RANGE_WRITE)")), "{calls}");
}

#[test]
fn killing_iocause_harms_nothing() {
    let place = place_with_cold_data(BYTES);
    let dd = "dd if=/dev/zero of=data bs=1448 count=23000 conv=notrunc,fsync status=none";
    let script = format!("{dd} & sleep 0.05; kill -KILL $PPID; wait $! && echo finished");
    for options in ["", "--learn list", "--defer-flushes ."] {
        place.cold("data", BYTES);
        let output = place.fix_command(options).args(["--", "sh", "-c", &script]).output().unwrap();
        assert_eq!(output.stdout, b"finished\n", "{options}");
        succeed(place.command("cmp").args(["-n", "33304000", "data", "/dev/zero"]));
    }
}
