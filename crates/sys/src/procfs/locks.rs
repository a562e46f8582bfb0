//! The file locks that are held and waited for.

/// A lock that a process waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AwaitedLock {
    pub inode_number: u64,
    /// `None` for a lock that belongs to an open file, or to a process in another PID namespace.
    pub holder_pid: Option<u32>,
}

impl AwaitedLock {
    /// Finds in the text of `/proc/locks` what `pid` waits for, on that inode if one is given.
    /// Each lock's line is followed by those of its waiters, which have an arrow.
    pub fn find(locks: &str, pid: u32, inode_number: Option<u64>) -> Option<Self> {
        let mut holder_pid = None;
        locks.lines().find_map(|line| {
            let words: Vec<&str> = line.split_ascii_whitespace().collect();
            let file = words.iter().position(|word| word.matches(':').count() == 2)?;
            let owner = words[..file].last()?.parse().ok().filter(|pid| *pid != 0);
            if words.get(1) != Some(&"->") {
                holder_pid = owner;
                return None;
            }
            let number = words[file].rsplit(':').next()?.parse().ok()?;
            let is_ours = match inode_number {
                Some(wanted) => wanted == number && owner.is_none_or(|owner| owner == pid),
                None => owner == Some(pid),
            };
            is_ours.then_some(Self { inode_number: number, holder_pid })
        })
    }
}

/// The numbers of the inodes that have a lease or a delegation, from the text of `/proc/locks`.
pub fn leased_inodes(locks: &[u8]) -> Vec<u64> {
    let inode = |line: &str| {
        let device_and_inode = line.split(' ').find(|word| word.matches(':').count() == 2)?;
        device_and_inode.rsplit(':').next()?.parse().ok()
    };
    let is_lease = |line: &&str| line.contains("LEASE") || line.contains("DELEG");
    String::from_utf8_lossy(locks).lines().filter(is_lease).filter_map(inode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_is_paired_with_the_lock_above_it() {
        let locks = "1: POSIX  ADVISORY  WRITE 10 fe:00:77 0 EOF
2: FLOCK  ADVISORY  WRITE 11 fe:00:78 0 EOF
2: -> FLOCK  ADVISORY  WRITE 12 fe:00:78 0 EOF
2:  -> FLOCK  ADVISORY  WRITE 13 fe:00:78 0 EOF
3: OFDLCK ADVISORY  WRITE -1 fe:00:79 0 EOF
3: -> OFDLCK ADVISORY  WRITE -1 fe:00:79 0 EOF
";
        let lock = |inode_number, holder_pid| Some(AwaitedLock { inode_number, holder_pid });
        assert_eq!(AwaitedLock::find(locks, 13, None), lock(78, Some(11)));
        assert_eq!(AwaitedLock::find(locks, 14, Some(79)), lock(79, None));
        assert_eq!(AwaitedLock::find(locks, 10, None), None);
        assert_eq!(AwaitedLock::find(locks, 12, Some(77)), None);
    }
}
