//! What a watch records of the devices, limits and neighbours around a program, and the lab's caps.

use crate::IOCAUSE;
use iocause_core::Event;
use iocause_core::evidence::Facts;
use iocause_core::surroundings::{DeviceId, NeighbourTraffic, Surroundings};
use iocause_testkit::{Place, iocause, need_program, printed, succeed, tracers};
use iocause_traces::recording::RecordingReader;
use std::fs;

const MIB: u64 = 1 << 20;

/// Runs a script in a lab. In it, `watch CMD` records a command and `$disk` is the lab's device.
fn in_lab(place: &Place, spec: &str, tracer: &str, script: &str) -> String {
    let start = format!(
        "out=$OLDPWD; rm -f $out/rec
         disk=/sys/block/$(basename $(findmnt -no SOURCE .)); cat $disk/dev > $out/dev
         watch() {{ {IOCAUSE} explain --tracer {tracer} --record $out/rec -- \"$@\" >&2; }}"
    );
    printed(
        iocause(place.dir(), &format!("lab {spec} -- sh -ec")).arg(format!("{start}; {script}")),
    )
}

fn recorded(place: &Place) -> Vec<Event> {
    let (bytes, mut events) = (fs::read(place.path("rec")).unwrap(), Vec::new());
    let reader = RecordingReader::new(&bytes[..]).unwrap();
    reader.read(&mut |event: &Event| events.push(event.clone())).unwrap();
    events
}

/// The lab's device, and all that was recorded of the surroundings.
fn surroundings(place: &Place) -> (DeviceId, Vec<Surroundings>) {
    let device =
        iocause_sys::block_devices::parse_id(&fs::read_to_string(place.path("dev")).unwrap());
    let all = recorded(place).into_iter().filter_map(|event| match event {
        Event::Surroundings(it) => Some(*it),
        _ => None,
    });
    (device.unwrap(), all.collect())
}

fn neighbours(place: &Place) -> Vec<NeighbourTraffic> {
    let (device, all) = surroundings(place);
    let here = all.into_iter().filter_map(|event| match event {
        Surroundings::Neighbour(traffic) if traffic.device == device => Some(traffic),
        _ => None,
    });
    here.collect()
}

#[test]
fn the_device_under_btrfs_and_an_overlay_is_found_and_its_load_adds_up() {
    let Some(place) = Place::for_root().filter(|_| need_program("mkfs.btrfs")) else { return };
    let overlay = "mkdir l u w m; dd if=/dev/zero of=l/f bs=1M count=4 oflag=direct status=none; sync -f .
        watch unshare -m sh -c \"mount -t overlay -o lowerdir=$PWD/l,upperdir=$PWD/u,workdir=$PWD/w o m
        dd if=m/f of=/dev/null bs=32k iflag=direct; sleep 0.1\"";
    let subvolume =
        "btrfs -q subvolume create s; dd if=/dev/zero of=s/f bs=1M count=4 oflag=direct status=none
        sync -f .; watch dd if=s/f of=/dev/null bs=32k iflag=direct";
    for tracer in tracers() {
        for (spec, script) in
            [("latency=2ms,size=32m", overlay), ("latency=2ms,fs=btrfs,size=128m", subvolume)]
        {
            in_lab(&place, spec, tracer, script);
            let (device, all) = surroundings(&place);
            assert!(matches!(all[0], Surroundings::Clock { .. }));
            let read_bytes = all.iter().map(|event| match event {
                Surroundings::DeviceLoad(load) if load.device == device => load.reads.bytes,
                _ => 0,
            });
            let read_bytes: u64 = read_bytes.sum();
            assert!((4 * MIB..5 * MIB).contains(&read_bytes), "{tracer} {spec}: {read_bytes}");
        }
    }
}

#[test]
fn a_neighbour_is_named_and_the_programs_own_traffic_is_not() {
    let Some(place) = Place::for_root() else { return };
    let own = "dd if=/dev/zero of=own bs=64k count=100 oflag=dsync";
    for tracer in ["ptrace", "proc"] {
        in_lab(&place, "latency=2ms,size=64m", tracer, &format!("watch {own}"));
        assert_eq!(neighbours(&place), [], "{tracer}");
        let script = format!(
            "dd if=/dev/zero of=hog bs=256k count=3000 oflag=direct status=none & echo $!; watch {own}"
        );
        let pid = in_lab(&place, "latency=2ms,bandwidth=40m", tracer, &script).trim().parse().ok();
        let traffic = neighbours(&place);
        let named: Vec<_> = traffic.iter().filter(|it| it.neighbour.pid.is_some()).collect();
        assert!(named.iter().all(|it| it.neighbour.pid == pid && it.is_estimate), "{named:?}");
        assert!(named.iter().map(|it| it.writes.bytes).sum::<u64>() > MIB, "{tracer}: {traffic:?}");
    }
}

#[test]
fn a_cap_that_the_program_comes_under_in_mid_run_is_recorded_with_its_use() {
    let Some(place) = Place::for_root() else { return };
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap();
    let own = membership.lines().find_map(|line| line.split_once(":blkio:"));
    let Some(own) = own.map(|(_, path)| format!("/sys/fs/cgroup/blkio{path}")) else {
        // In version 2, a cgroup that holds processes can have no child with limits.
        return eprintln!("SKIPPED: it needs the blkio controller of cgroup v1");
    };
    let script = format!(
        "dd if=/dev/zero of=f bs=1M count=1 oflag=direct status=none
         group={own}/iocause-test-$$; mkdir $group; trap \"rmdir $group\" EXIT
         echo $(cat $disk/dev) 100 > $group/blkio.throttle.read_iops_device
         watch sh -c \"echo \\$\\$ > $group/cgroup.procs; dd if=f of=/dev/null bs=4k count=150 iflag=direct\""
    );
    for tracer in tracers() {
        in_lab(&place, "size=32m", tracer, &script);
        let (device, all) = surroundings(&place);
        let used = all.iter().map(|event| match event {
            Surroundings::IoLimit(it)
                if (it.limit.device, it.limit.per_second) == (device, 100) =>
            {
                it.used
            }
            _ => 0,
        });
        let used: u64 = used.sum();
        assert!((50..=160).contains(&used), "{tracer}: {used}");
    }
}

#[test]
fn a_daemon_that_is_left_running_is_unseen_work() {
    for tracer in tracers() {
        for (script, is_left) in [("(sleep 3 >&- 2>&- &)", true), ("sleep 0.05 & wait", false)] {
            let place = Place::new();
            let arguments = format!("explain --tracer {tracer} --record rec -- sh -c");
            succeed(iocause(place.dir(), &arguments).arg(script));
            let is_told = recorded(&place).iter().any(|event| {
                matches!(event, Event::Unseen { facts, what }
                    if *facts == Facts::all() && what.contains("left running"))
            });
            assert_eq!(is_told, is_left, "{tracer}: {script}");
        }
    }
}

#[test]
fn no_number_of_readers_gets_past_the_labs_caps() {
    let Some(place) = Place::for_root() else { return };
    // Eight readers make 64 requests of 64 KiB between them, or 8 each in a row.
    let script = "dd if=/dev/zero of=f bs=1M count=1 oflag=direct status=none; start=$(date +%s%N)
        for i in 1 2 3 4 5 6 7 8; do dd if=f of=/dev/null bs=64k count=8 iflag=direct status=none & done
        wait; echo $((($(date +%s%N) - start) / 1000000))";
    for (spec, least_ms) in
        [("iops=100", 630), ("bandwidth=8m,disk=ssd", 490), ("latency=50ms", 400)]
    {
        let ms: u64 =
            in_lab(&place, &format!("{spec},size=32m"), "auto", script).trim().parse().unwrap();
        assert!(ms >= least_ms, "{spec}: {ms} ms");
    }
}
