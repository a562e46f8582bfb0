//! Says what a sleeping task is waiting for.

use super::files::stream_activity;
use super::memory::Memory;
use super::requests::Request;
use iocause_core::event::Activity;
use iocause_sys::procfs::{ProcDir, SystemCall, value_of};

/// How many of the descriptors in a `poll` or the like are looked at.
const POLLED_LIMIT: usize = 8;

/// Counts sightings, to share out time in proportion to them.
#[derive(Debug, Clone)]
pub struct Tally<K>(Vec<(K, u32)>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq + Copy> Tally<K> {
    pub fn add(&mut self, key: K) {
        match self.0.iter_mut().find(|(known, _)| *known == key) {
            Some((_, count)) => *count += 1,
            None => self.0.push((key, 1)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Removes `key`, and returns its share of `total`.
    pub fn take_share(&mut self, key: K, total: u64) -> u64 {
        let share = self.clone().share_out(total).find(|(known, _)| *known == key);
        self.0.retain(|(known, _)| *known != key);
        share.map_or(0, |(_, share)| share)
    }

    /// Empties the tally, giving each key its share of `total`.
    pub fn share_out(&mut self, total: u64) -> impl Iterator<Item = (K, u64)> {
        let sightings: u128 = self.0.iter().map(|(_, count)| u128::from(*count)).sum();
        let share = move |count| (u128::from(total) * u128::from(count) / sightings) as u64;
        self.0.drain(..).map(move |(key, count)| (key, share(count)))
    }
}

/// What a task that sleeps in `call` waits for. A call on a file gives [`Activity::OtherDisk`].
pub fn waiting_for(task: &ProcDir, memory: Memory, call: &SystemCall) -> Activity {
    let [first, second, third, ..] = call.args;
    match modern_number(call.number) {
        libc::SYS_futex => Activity::Lock,
        libc::SYS_flock | libc::SYS_fcntl => Activity::FileLock,
        libc::SYS_semop | libc::SYS_semtimedop => Activity::FileLock,
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Activity::Timer,
        libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_clone | libc::SYS_clone3 => Activity::Child,
        // Shells and `timeout` wait for a child by waiting for its signal.
        libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait if has_children(task) => {
            Activity::Child
        }
        libc::SYS_accept | libc::SYS_accept4 | libc::SYS_connect => Activity::Socket,
        libc::SYS_recvfrom | libc::SYS_recvmsg | libc::SYS_recvmmsg => Activity::Socket,
        libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => Activity::Socket,
        libc::SYS_io_getevents | libc::SYS_io_submit | libc::SYS_io_uring_enter => Activity::Unseen,
        libc::SYS_execve | libc::SYS_execveat => Activity::OtherDisk,
        libc::SYS_ppoll => most_telling(task, polled(memory, first, second)),
        libc::SYS_pselect6 => most_telling(task, selected(memory, first, [second, third])),
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => most_telling(task, watched(task, first)),
        _ => waiting_in_file_call(task, call),
    }
}

fn waiting_in_file_call(task: &ProcDir, call: &SystemCall) -> Activity {
    let stream = match Request::decode(call) {
        Request::Transfer(transfer) => stream_activity(task, transfer.descriptor),
        Request::Copy { from, to, .. } => {
            stream_activity(task, from.descriptor).or_else(|| stream_activity(task, to.descriptor))
        }
        Request::Nothing | Request::Opaque(_) => Some(Activity::Other),
        _ => None,
    };
    stream.unwrap_or(Activity::OtherDisk)
}

/// The call that replaced `number`, whose first arguments are the same.
fn modern_number(number: libc::c_long) -> libc::c_long {
    #[cfg(target_arch = "x86_64")]
    let number = match number {
        libc::SYS_poll => libc::SYS_ppoll,
        libc::SYS_select => libc::SYS_pselect6,
        libc::SYS_epoll_wait => libc::SYS_epoll_pwait,
        libc::SYS_vfork => libc::SYS_clone,
        libc::SYS_pause => libc::SYS_rt_sigsuspend,
        other => other,
    };
    number
}

/// The same from the kernel function that the task sleeps in, for when its call may not be read.
pub fn waiting_in_function(function: &str) -> Activity {
    const NAMES: [(&[&str], Activity); 7] = [
        (&["pipe"], Activity::Pipe),
        (&["futex"], Activity::Lock),
        (&["semtimedop", "locks_", "setlk"], Activity::FileLock),
        (&["nanosleep"], Activity::Timer),
        (&["do_wait", "kernel_clone"], Activity::Child),
        (&["unix_", "sk_", "skb_", "sock_", "inet_", "tcp_"], Activity::Socket),
        (&["tty"], Activity::Terminal),
    ];
    let named = NAMES.iter().find(|(parts, _)| parts.iter().any(|part| function.contains(part)));
    named.map_or(Activity::Other, |(_, activity)| *activity)
}

/// Whether a task that sleeps in `function` is being paused for dirty write-back.
pub fn is_throttle(function: &str) -> bool {
    function.starts_with("balance_dirty_pages")
}

/// Whether flushes sleep in `function`. Reads sleep in some of these too.
pub fn is_flush_like(function: &str) -> bool {
    let parts =
        ["sync", "writeback", "submit_bio_wait", "commit", "xlog", "folio_wait", "page_bit"];
    parts.iter().any(|part| function.contains(part))
}

fn has_children(task: &ProcDir) -> bool {
    task.read("children").is_some_and(|children| !children.is_empty())
}

/// An idle event loop usually watches a pipe of its own among other things, which says nothing.
fn most_telling(task: &ProcDir, descriptors: Vec<i32>) -> Activity {
    if descriptors.is_empty() {
        return Activity::Timer;
    }
    let streams: Vec<Activity> = descriptors
        .into_iter()
        .take(POLLED_LIMIT)
        .filter_map(|fd| stream_activity(task, fd))
        .collect();
    [Activity::Socket, Activity::Terminal, Activity::Other, Activity::Pipe]
        .into_iter()
        .find(|activity| streams.contains(activity))
        .unwrap_or(Activity::Other)
}

fn polled(memory: Memory, address: u64, count: u64) -> Vec<i32> {
    let entries = memory.words(address, POLLED_LIMIT.min(count as u32 as usize));
    let descriptor =
        |entry: &u64| entry.to_ne_bytes().first_chunk().map(|fd| i32::from_ne_bytes(*fd));
    entries.iter().filter_map(descriptor).collect()
}

fn selected(memory: Memory, count: u64, set_addresses: [u64; 2]) -> Vec<i32> {
    let count = (count as i32).clamp(0, libc::FD_SETSIZE as i32);
    let sets = set_addresses.map(|address| memory.words(address, (count as usize).div_ceil(64)));
    let is_in = |set: &Vec<u64>, fd: i32| {
        set.get(fd as usize / 64).is_some_and(|word| word >> (fd % 64) & 1 == 1)
    };
    (0..count).filter(|fd| sets.iter().any(|set| is_in(set, *fd))).collect()
}

fn watched(task: &ProcDir, epoll: u64) -> Vec<i32> {
    let info = task.open(&format!("fdinfo/{}", epoll as i32)).ok();
    let targets = |text: &[u8]| {
        let lines = text.split(|byte| *byte == b'\n');
        Some(lines.filter_map(|line| value_of(line, b"tfd:", 10)).map(|fd| fd as i32).collect())
    };
    info.and_then(|info| iocause_sys::procfs::reread::<1024, _>(&info, targets)).unwrap_or_default()
}
