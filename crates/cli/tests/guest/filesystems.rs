//! NFS on the guest's own loopback, and filesystems that the tracers do not know.

use super::{Guest, reasons};
use iocause_testkit::Explained;

/// Exports a slow disk with a file `data`, and enters it through NFS.
fn nfs(options: &str) -> String {
    format!(
        "format /dev/vdc; cold 8
        mkdir -p /var/lib/nfs /mnt/client; touch /etc/exports /var/lib/nfs/etab /var/lib/nfs/rmtab
        mountpoint -q /proc/fs/nfsd || {{ modprobe nfsd; mount -t nfsd nfsd /proc/fs/nfsd; }}
        exportfs -o rw,fsid=0,no_root_squash,no_subtree_check 127.0.0.1:/mnt/disk
        rm -rf /var/run; ln -s /run /var/run; mkdir -p /run/rpcbind
        grep -q _rpc /etc/passwd || echo _rpc:x:100:65534::/:/bin/false >>/etc/passwd
        rpcbind -f & until rpcinfo -p >/dev/null 2>&1; do kill -0 $!; sleep 0.1; done
        rpc.mountd
        rpc.nfsd --grace-time 10 --lease-time 10 2
        mount -t nfs -o {options} /mnt/client
        cd /mnt/client\n"
    )
}

const WORK: &str = "sh -ec 'load stat 300; dd if=data of=copy bs=1M conv=fsync
    dd if=copy of=direct bs=1M count=2 iflag=direct oflag=direct; dd if=/dev/zero of=closed bs=1M count=2'";

fn check_remote(explained: &Explained) {
    assert!(explained.causes().contains(&"remote-round-trips"), "{explained}");
    assert!(reasons(explained).contains("remote"), "{explained}");
    assert_eq!(explained.counts("data", ["read_bytes", "write_bytes"]), [8 << 20, 0]);
    assert!(explained.file("data")["device_read_bytes"].is_null(), "{explained}");
    assert_eq!(explained.notes(), [""; 0], "{explained}");
}

#[test]
fn calls_wait_for_an_nfs_server() {
    let Some(guest) = Guest::new() else { return };
    let mount = nfs("vers=3,nolock,actimeo=0 127.0.0.1:/mnt/disk");
    let guest = guest.with_load().run(&format!("{mount}explain nfs --tracer bpf -- {WORK}"));
    let explained = guest.explained("nfs");
    check_remote(&explained);
    let rows =
        explained.finding("remote-round-trips", "")["figures"]["by_call"].as_array().unwrap();
    assert!(rows.iter().any(|row| row["call"] == "stat"), "{explained}");
}

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn version_4_is_remote_to_both_exact_tracers() {
    let Some(guest) = Guest::new() else { return };
    let mount = nfs("vers=4.2,actimeo=0 127.0.0.1:/");
    let guest = guest.with_load().run(&format!(
        "{mount}touch first # This waits out the server's period of grace.
        for tracer in bpf ptrace; do
            dd if=data iflag=nocache count=0 status=none
            explain $tracer --tracer $tracer -- {WORK}
        done"
    ));
    check_remote(&guest.explained("bpf"));
    let sampled = guest.explained("ptrace");
    assert!(sampled.causes().contains(&"remote-round-trips"), "{sampled}");
}
