//! A kernel that can preempt a task anywhere, as those of desktops and of some clouds do.

use super::Guest;

#[test]
#[ignore = "scripts/test-kernels runs it"]
fn no_call_goes_uncounted_under_full_preemption() {
    let Some(guest) = Guest::new() else { return };
    // Readers that wake from the disk preempt the writers, inside their calls too.
    let guest = guest.run(
        "preempt full; format /dev/vda; cold 2
        explain preempted --tracer bpf -- sh -c 'for n in 1 2 3; do
            dd if=data of=/dev/null bs=4k count=500 iflag=direct &
            nice dd if=/dev/zero of=small$n bs=16 count=3000 &
        done; wait'",
    );
    let preempted = guest.explained("preempted");
    assert_eq!(preempted.json["lost_events"], 0, "{preempted}");
    let reads = preempted.counts("data", ["read_calls", "device_read_requests"]);
    assert_eq!(reads, [1500; 2], "{preempted}");
    let writes = ["small1", "small2", "small3"].map(|name| preempted.count(name, "write_calls"));
    assert_eq!(writes, [3000; 3], "{preempted}");
}
