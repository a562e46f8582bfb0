//! `iocause send` and `iocause receive`, through a pipe and through a real sshd on loopback.

use crate::IOCAUSE;
use iocause_core::text::shell_command;
use iocause_core::units::MIB;
use iocause_testkit::{
    assert_fails, clean_command, cold_file, iocause, need_program, read_json, scratch, succeed,
};
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Output, Stdio};

fn sent(size: &str, passes: &str) -> Vec<u8> {
    succeed(clean_command(IOCAUSE).args(["send", size, passes])).stdout
}

fn receive(dir: &Path, input: &[u8], arguments: &str) -> Command {
    fs::write(dir.join("input"), input).unwrap();
    let mut command = iocause(dir, &format!("receive {arguments}"));
    command.stdin(File::open(dir.join("input")).unwrap());
    command
}

#[test]
fn the_stream_is_the_same_in_every_version() {
    let stream = sent("300k", "2");
    assert_eq!(stream.len(), 614_400);
    assert_eq!(stream[..4], [32, 195, 226, 235]);
    assert_eq!(stream[262_139..262_143], stream[..4]);
}

#[test]
fn a_wrong_short_or_long_stream_is_caught_and_never_stored() {
    let dir = scratch();
    let good = sent("100k", "1");
    let mut corrupt = good.clone();
    corrupt[50_000] ^= 1;
    assert_fails(&mut receive(dir.path(), &corrupt, "out 100k 1"), 1, "byte 50,000 of the input");
    let stored = fs::read(dir.path().join("out")).unwrap();
    assert!(stored.len() <= 50_000 && good.starts_with(&stored));
    assert_fails(
        &mut receive(dir.path(), &good, "out 100k 2"),
        1,
        "stopped after 102,400 of 204,800",
    );
    assert_fails(&mut receive(dir.path(), &good, "out 50k 1"), 1, "more than the expected 51,200");
}

#[test]
fn a_file_of_some_other_kind_is_not_overwritten_by_mistake() {
    let dir = scratch();
    let (path, stream) = (dir.path().join("notes"), sent("8k", "1"));
    fs::write(&path, "a year of careful notes").unwrap();
    assert_fails(&mut receive(dir.path(), &stream, "notes 8k 1"), 2, "--allow-overwrite");
    assert_eq!(fs::read(&path).unwrap(), b"a year of careful notes");
    succeed(&mut receive(dir.path(), &stream, "notes 8k 1 --allow-overwrite"));
    assert!(fs::read(&path).unwrap() == stream);
}

#[test]
fn a_stream_crosses_ssh_and_overwrites_a_cold_file() {
    if !["ssh", "ssh-keygen", "sshd"].into_iter().all(need_program) {
        return;
    }
    let dir = scratch();
    let at = |name: &str| dir.path().join(name).to_str().unwrap().to_owned();
    for key in ["host", "user"] {
        succeed(clean_command("ssh-keygen").args([
            "-q",
            "-t",
            "ed25519",
            "-N",
            "",
            "-f",
            &at(key),
        ]));
    }
    cold_file(Path::new(&at("stored")), 4 * MIB);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let host_key = fs::read_to_string(at("host.pub")).unwrap();
    fs::write(at("known"), format!("[127.0.0.1]:{port} {host_key}")).unwrap();

    let mut sender =
        clean_command(IOCAUSE).args(["send", "4m", "3"]).stdout(Stdio::piped()).spawn().unwrap();
    let remote = [IOCAUSE, "receive", &at("stored"), "4m", "3", "--json", &at("result.json")];
    let client = clean_command("ssh")
        .args(["-F", "none", "-p", &port.to_string(), "-i", &at("user")])
        .args(["-oBatchMode=yes", "-oIdentitiesOnly=yes", "-oIdentityAgent=none"])
        .arg(format!("-oUserKnownHostsFile={}", at("known")))
        .args(["127.0.0.1", &shell_command(remote)])
        .stdin(sender.stdout.take().unwrap())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let server = serve_one(listener.accept().unwrap().0, &at("host"), &at("user.pub"));

    let output = client.wait_with_output().unwrap();
    let said = [output.stderr, server.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
    assert!(sender.wait().unwrap().success());
    assert!(String::from_utf8_lossy(&output.stdout).contains("received and verified 12 MiB"));
    assert_eq!(read_json(Path::new(&at("result.json")))["write_bytes"], 12 * MIB);
    assert!(fs::read(at("stored")).unwrap() == sent("4m", "3")[8 * MIB as usize..]);
}

/// Runs sshd on one connection, as inetd would, so that it ends by itself and holds no port.
fn serve_one(connection: TcpStream, host_key: &str, authorized_keys: &str) -> Output {
    let program = iocause_sys::launch::locate("sshd".as_ref()).unwrap();
    let mut sshd = clean_command(&program);
    if rustix::process::geteuid().is_root() && !Path::new("/run/sshd").exists() {
        // As root it needs the directory that its service would have made, so it gets a private one.
        let script = r#"mount -t tmpfs -o mode=755 run /run && mkdir /run/sshd && exec "$@""#;
        sshd = clean_command("unshare");
        sshd.args(["--mount", "sh", "-c", script, "sh"]).arg(program);
    }
    sshd.args(["-i", "-e", "-f", "/dev/null", "-h", host_key]);
    sshd.arg(format!("-oAuthorizedKeysFile={authorized_keys}"));
    sshd.args([
        "-oStrictModes=no",
        "-oPasswordAuthentication=no",
        "-oKbdInteractiveAuthentication=no",
    ]);
    sshd.stdin(OwnedFd::from(connection.try_clone().unwrap())).stdout(OwnedFd::from(connection));
    sshd.output().unwrap()
}
