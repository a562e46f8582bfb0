//! The BPF tracer's own events, for programs in a lab: waits, throttled requests and neighbours.

use crate::IOCAUSE;
use iocause_core::event::{Direction, Process, Traffic};
use iocause_core::surroundings::{NeighbourTraffic, Surroundings};
use iocause_core::units::MIB;
use iocause_core::wait::{CallKind, Wait};
use iocause_core::{Event, FileId};
use iocause_testkit::{Job, Place, eventually, need_program, skip};
use iocause_watch::Source;
use iocause_watch::bpf::{BpfTracer, Scope};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Defines `cold NAME MIB`.
const FUNCTIONS: &str = "cold() { dd if=/dev/urandom of=$1 bs=1M count=$2 conv=fsync; dd if=$1 iflag=nocache count=0; }";

struct Seen {
    events: Vec<Event>,
    /// The lab's.
    device: u64,
    /// What `$other` was when the watch began.
    other_pid: Option<u32>,
}

/// Runs `prepare` unwatched in a lab, and then `script`. The watch is of the shell, or of `$watched`.
/// The shell ends only after the watch has.
fn watch(place: &Place, spec: &str, prepare: &str, script: &str) -> Seen {
    let all = format!(
        "{FUNCTIONS}; exec 2>>{log}; {prepare}
        echo ${{watched:-$$}} $(stat -c %d .) $other; read go
        {script}
        echo done; read end || true",
        log = place.path("log").display(),
    );
    let mut job = Job::start(place.command(IOCAUSE).args(["lab", spec, "--", "sh", "-ec", &all]));
    let log = || std::fs::read_to_string(place.path("log")).unwrap_or_default();
    let numbers: Vec<u64> = job.line().split_whitespace().map(|it| it.parse().unwrap()).collect();
    assert!(numbers.len() >= 2, "{}{}", log(), job.error_line());
    let mut events = Vec::new();
    let mut sink = |event: &Event| events.push(event.clone());
    let mut tracer = BpfTracer::start(Scope::Everything).unwrap();
    tracer.follow(numbers[0] as u32).unwrap();
    writeln!(job.0.stdin.as_ref().unwrap()).unwrap();
    let last_line = std::thread::scope(|scope| {
        let reader = scope.spawn(|| job.line());
        while !reader.is_finished() {
            std::thread::sleep(Duration::from_millis(5));
            tracer.drain(&mut sink).unwrap();
        }
        reader.join().unwrap()
    });
    tracer.finish(&mut sink).unwrap();
    job.finish();
    assert_eq!(last_line, "done", "{}", log());
    Seen { events, device: numbers[1], other_pid: numbers.get(2).map(|pid| *pid as u32) }
}

impl Seen {
    fn is_named(&self, file: Option<FileId>, name: &str) -> bool {
        let is_it = |event: &Event| matches!(event, Event::File(it) if Some(it.id) == file && it.path.ends_with(name));
        self.events.iter().any(is_it)
    }

    fn waits(&self) -> impl Iterator<Item = &Wait> {
        self.events.iter().filter_map(|it| if let Event::Wait(it) = it { Some(it) } else { None })
    }

    fn waits_on(&self, name: &str, call: CallKind) -> Vec<&Wait> {
        self.waits().filter(|wait| wait.call == call && self.is_named(wait.file, name)).collect()
    }

    fn has_frame(&self, wait: &Wait, part: &str) -> bool {
        self.events.iter().any(|event| {
            matches!(event, Event::Stack(stack)
                if Some(stack.id) == wait.stack && stack.kernel_frames.iter().any(|it| it.contains(part)))
        })
    }

    fn traffic(&self, name: &str, direction: Direction) -> Vec<&Traffic> {
        let all = self.events.iter();
        let all = all.filter_map(|it| if let Event::Traffic(it) = it { Some(it) } else { None });
        all.filter(|it| it.direction == direction && self.is_named(it.file, name)).collect()
    }

    /// The bytes of a file's traffic that has a caller.
    fn called_bytes(&self, name: &str, direction: Direction) -> u64 {
        let called = self.traffic(name, direction).into_iter().filter(|it| it.caller.is_some());
        called.map(|it| it.bytes).sum()
    }

    fn surroundings(&self) -> impl Iterator<Item = &Surroundings> {
        let all = self.events.iter();
        all.filter_map(|it| if let Event::Surroundings(it) = it { Some(&**it) } else { None })
    }

    fn neighbours(&self) -> impl Iterator<Item = &NeighbourTraffic> {
        self.surroundings().filter_map(|event| match event {
            Surroundings::Neighbour(it) if it.device.0 == self.device => Some(it),
            _ => None,
        })
    }
}

/// A new child of our own blkio cgroup.
struct Cgroup(PathBuf);

impl Cgroup {
    fn new(place: &Place) -> Option<Self> {
        let own = std::fs::read_to_string("/proc/self/cgroup").unwrap();
        let Some((_, own)) = own.lines().find_map(|line| line.split_once(":blkio:/")) else {
            skip("it needs the blkio controller of cgroup v1");
            return None;
        };
        let name = place.dir().file_name().unwrap();
        let path = Path::new("/sys/fs/cgroup/blkio").join(own).join(name);
        std::fs::create_dir(&path).unwrap();
        Some(Self(path))
    }

    /// Shell code that caps the lab's device for the shell itself.
    fn cap_and_join(&self) -> String {
        format!(
            "for way in read write; do
                echo $(cat /sys/class/block/$(basename $(findmnt -nvo SOURCE .))/dev) 32000000 \
                    > {0}/blkio.throttle.${{way}}_bps_device
            done; echo $$ > {0}/cgroup.procs",
            self.0.display()
        )
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        eventually("the cgroup is removed", || std::fs::remove_dir(&self.0).is_ok());
    }
}

#[test]
fn the_waits_in_calls_add_up_to_their_blocked_time() {
    let Some(place) = Place::for_root() else { return };
    let script = "cat data > copy; sync copy; mv copy data; rm data";
    let seen = watch(&place, "disk=ssd", "cold data 4", script);
    let (mut waited_ns, mut checked) = (std::collections::HashMap::new(), 0);
    for event in &seen.events {
        match event {
            Event::Wait(wait) if wait.is_in_call => {
                assert!(wait.stack.is_some() && wait.file.is_some(), "{wait:?}");
                *waited_ns.entry(wait.task).or_default() += wait.duration_ns;
            }
            Event::Call(call) if call.timing.is_some() => {
                let waited_ns = waited_ns.remove(&call.task).unwrap_or(0);
                assert_eq!(call.timing.unwrap().blocked_ns, Some(waited_ns), "{call:?}");
                checked += u32::from(waited_ns > 0);
            }
            _ => {}
        }
    }
    assert!(checked >= 2 && waited_ns.is_empty(), "{checked} {waited_ns:?}");
}

#[test]
fn a_lock_names_its_file_and_its_holder() {
    let Some(place) = Place::for_root() else { return };
    let place = place.with_program("locker", include_str!("programs/locker.c"));
    let locker = place.path("locker").display().to_string();
    for kind in ["flock", "posix", "ofd"] {
        let prepare =
            format!("mkfifo held; {locker} {kind} hold > held & other=$!; read line < held");
        let script = format!(
            "{locker} {kind} & waiter=$!
            until grep -q 'lock\\|setlk' /proc/$waiter/wchan && grep -q ') S ' /proc/$waiter/stat
            do kill -0 $waiter; sleep 0.01; done; kill $other; wait $waiter"
        );
        let seen = watch(&place, "fs=ext4", &prepare, &script);
        let holder = Process { program: "locker".to_owned(), pid: seen.other_pid.unwrap() };
        let waits = seen.waits_on("lock", CallKind::Lock);
        assert_eq!(waits.first().and_then(|it| it.holder.as_ref()), Some(&holder), "{kind}");
    }
}

#[test]
fn an_unmount_waits_on_its_mount_point() {
    let Some(place) = Place::for_root() else { return };
    let prepare = "mkdir l u w merged; mount -t overlay -o lowerdir=l,upperdir=u,workdir=w o merged
        dd if=/dev/zero of=merged/data bs=1M count=8";
    let seen = watch(&place, "disk=ssd", prepare, "umount merged");
    let waits = seen.waits_on("merged", CallKind::Unmount);
    assert!(waits.iter().any(|wait| seen.has_frame(wait, "sync_filesystem")), "{waits:?}");
    assert!(waits.iter().all(|wait| !wait.is_in_call));
}

#[test]
fn a_copy_up_and_its_traffic_belong_to_the_path_in_the_call() {
    let Some(place) = Place::for_root() else { return };
    let prepare = "mkdir l u w m; for name in opened changed linked cut; do cold l/$name 2; done
        mount -t overlay -o lowerdir=l,upperdir=u,workdir=w,metacopy=off o m; cold m/upper 1";
    let script = ": >> m/opened; chmod 600 m/changed; ln m/linked m/link; truncate -s 100 m/cut
        truncate -s 100 m/upper; chmod 600 m/upper";
    let seen = watch(&place, "fs=ext4", prepare, script);
    let mut copies = seen.events.iter().enumerate().filter_map(|(at, event)| {
        let Event::CopyUp { task, bytes } = event else { return None };
        let file = seen.events[at..].iter().find_map(|event| match event {
            Event::Call(call) if call.task == *task => Some(call.op.file()),
            _ => None,
        });
        Some((file, *bytes))
    });
    for name in ["m/opened", "m/changed", "m/linked", "m/cut"] {
        let (file, bytes) = copies.next().expect(name);
        assert!(seen.is_named(file, name) && bytes == 2 * MIB, "{name}: {bytes}");
        assert_eq!(seen.called_bytes(name, Direction::Read), 2 * MIB, "{name}");
        assert_eq!(seen.called_bytes(name, Direction::Write), 2 * MIB, "{name}");
    }
    assert_eq!(copies.next(), None);
}

#[test]
fn asynchronous_waits_belong_to_their_requests() {
    let Some(place) = Place::for_root().filter(|_| need_program("fio")) else { return };
    for engine in ["io_uring", "libaio"] {
        let fio = format!("fio --name=job --ioengine={engine} --size=256k --direct=1 --thread");
        let script = format!(
            "{fio} --filename=read --rw=randread >&2
            {fio} --filename=written --rw=randwrite >&2"
        );
        let seen = watch(&place, "disk=ssd,latency=2ms", "cold read 1; cold written 1", &script);
        // Each of the 64 requests is waited for, unless it ends before the task has gone to sleep.
        assert!(seen.waits_on("read", CallKind::Read).len() >= 16, "{engine}");
        assert!(seen.waits_on("written", CallKind::Write).len() >= 16, "{engine}");
        assert!(seen.waits_on("read", CallKind::Write).is_empty(), "{engine}");
    }
}

#[test]
fn a_worker_of_io_uring_waits_on_the_file_that_it_flushes() {
    let Some(place) = Place::for_root().filter(|_| need_program("fio")) else { return };
    let script = "fio --name=job --ioengine=io_uring --filename=data --size=64k --rw=write \
        --fsync=1 --thread >&2";
    let seen = watch(&place, "disk=ssd,latency=2ms", "cold data 1", script);
    let by_workers: Vec<_> = seen.waits().filter(|it| seen.has_frame(it, "io_wq_worker")).collect();
    assert!(by_workers.iter().any(|wait| wait.call == CallKind::Flush));
    let is_on_data = |wait: &&&Wait| seen.is_named(wait.file, "data");
    let flushing = by_workers.iter().filter(|wait| seen.has_frame(wait, "io_fsync"));
    assert_eq!(flushing.clone().filter(is_on_data).count(), flushing.count());
}

#[test]
fn a_call_that_is_stuck_for_the_whole_watch_is_one_wait() {
    let Some(place) = Place::for_root().filter(|_| need_program("fsfreeze")) else { return };
    for (stuck, call) in
        [("dd if=/dev/zero count=1 >&3", CallKind::Write), ("tee data < /dev/null", CallKind::Open)]
    {
        let prepare = format!(
            "exec 3> data; trap 'fsfreeze -u .; wait' EXIT; fsfreeze -f .
            {stuck} & watched=$!
            until grep -q percpu_rwsem /proc/$watched/wchan; do kill -0 $watched; sleep 0.01; done"
        );
        let seen = watch(&place, "fs=ext4", &prepare, "sleep 0.1");
        let waits = seen.waits_on("data", call);
        assert_eq!((waits.len(), seen.waits().count()), (1, 1), "{:?}", seen.waits().next());
        assert!(!waits[0].is_in_call && seen.has_frame(waits[0], "write"), "{waits:?}");
    }
}

#[test]
fn reads_that_a_mapping_asks_for_have_a_caller() {
    let Some(place) = Place::for_root() else { return };
    let place = place.with_program("mapper", include_str!("programs/mapper.c"));
    let ways = ["populate", "willneed", "lock", "buffer"];
    let for_each = |body: &str| format!("for way in {}; do {body}; done", ways.join(" "));
    let script = for_each(&format!("{} $way", place.path("mapper").display()));
    let seen = watch(&place, "readahead=1m", &for_each("cold $way 1"), &script);
    assert_eq!(ways.map(|way| seen.called_bytes(way, Direction::Read)), [MIB; 4]);
}

#[test]
fn requests_that_a_limit_holds_back_are_the_programs() {
    let Some(place) = Place::for_root() else { return };
    let Some(cgroup) = Cgroup::new(&place) else { return };
    let prepare = format!("cold cached 8; cold direct 8; {}", cgroup.cap_and_join());
    let script = "cat cached > /dev/null; dd if=direct of=copy bs=4M iflag=direct oflag=direct
        dd if=/dev/zero of=flushed bs=1M count=8 conv=fsync";
    let seen = watch(&place, "fs=ext4", &prepare, script);
    use Direction::{Read, Write};
    for (name, direction) in
        [("cached", Read), ("direct", Read), ("copy", Write), ("flushed", Write)]
    {
        let mut traffic = seen.traffic(name, direction);
        traffic.sort_by_key(|it| it.offset);
        let end = traffic.iter().fold(0, |end, it| {
            assert_eq!(it.offset, Some(end), "{name}");
            end + it.bytes
        });
        assert_eq!(end, 8 * MIB, "{name}");
        // Write-back may begin before the call that waits for it.
        assert!(name == "flushed" || seen.called_bytes(name, direction) == end, "{name}");
    }
    assert_eq!(seen.neighbours().next(), None);
}

#[test]
fn write_back_belongs_to_whoever_dirtied_it() {
    let Some(place) = Place::for_root() else { return };
    let prepare = "cold scanned 2; mkfifo start ended; exec 3> kept
        (read go < start; exec dd if=scanned of=theirs bs=1M 4> ended) 3>&- & other=$!
        dd if=/dev/zero of=earlier bs=1M count=3; dd if=/dev/zero bs=1M count=5 >&3";
    let script = "echo > start; cat ended; dd if=/dev/zero of=ours bs=1M count=7; sync -f .";
    let seen = watch(&place, "fs=ext4", prepare, script);
    let sum = |pid: Option<u32>| {
        let own = seen.neighbours().filter(|it| it.neighbour.pid == pid);
        own.fold([0, 0], |[read, written], it| [read + it.reads.bytes, written + it.writes.bytes])
    };
    assert_eq!(sum(seen.other_pid), [2 * MIB; 2]);
    // Another test's `sync` may have written this out before the watch began.
    assert!(sum(None)[1] <= 3 * MIB);
    for traffic in seen.neighbours().filter(|it| it.writes.bytes > 0) {
        let path = traffic.path.as_deref().unwrap_or_default();
        match traffic.neighbour.process.as_deref() {
            Some("dd") => {
                assert!(path.ends_with("/theirs") || path.ends_with("/scanned"), "{path}")
            }
            None => assert!(path.ends_with("/earlier"), "{path}"),
            Some(_) => panic!("{traffic:?}"),
        }
    }
    let ours: u64 = seen.traffic("ours", Direction::Write).iter().map(|it| it.bytes).sum();
    assert_eq!(ours, 7 * MIB);
}

#[test]
fn each_request_has_a_latency() {
    let Some(place) = Place::for_root() else { return };
    let script = "dd if=data of=/dev/null bs=4k count=50 iflag=direct";
    let seen = watch(&place, "disk=ssd,latency=2ms", "cold data 1", script);
    let buckets = seen.surroundings().flat_map(|event| match event {
        Surroundings::DeviceLatency { device, direction: Direction::Read, buckets }
            if device.0 == seen.device =>
        {
            &buckets[..]
        }
        _ => &[],
    });
    // The bucket that holds 2 ms has its middle a little below.
    let slow_enough = buckets.filter(|(ns, _)| (1_900_000..60_000_000_000).contains(ns));
    assert_eq!(slow_enough.map(|(_, count)| count).sum::<u64>(), 50);
}
