//! This process's link to the ledger.

use crate::flush::Flusher;
use crate::{Ledger, Reason, Record, SETTINGS_VARIABLE, Selection, sys};
use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

/// A copy of the selection, since programs overwrite their environment to rename themselves.
struct SelectionCopy(UnsafeCell<[u8; Selection::MAX_BYTES]>, AtomicUsize);

// SAFETY: it is written once, before `LEDGER` is set, and read only after.
unsafe impl Sync for SelectionCopy {}

static SELECTION: SelectionCopy =
    SelectionCopy(UnsafeCell::new([0; Selection::MAX_BYTES]), AtomicUsize::new(0));
static LEDGER: AtomicPtr<Ledger> = AtomicPtr::new(core::ptr::null_mut());
static STOP_REASON: AtomicU32 = AtomicU32::new(0);
static HAS_RECORD_LOCKS: AtomicBool = AtomicBool::new(false);

/// Exported by code that makes its own system calls.
const UNSEEN_CALLERS: [(&CStr, Reason); 2] =
    [(c"crosscall2", Reason::Go), (c"io_uring_submit", Reason::AsyncIo)];

#[derive(Clone, Copy)]
pub struct Process {
    pub ledger: &'static Ledger,
}

impl Process {
    /// `None` before start-up, and where the ledger is out of reach: every call then passes.
    pub fn current() -> Option<Self> {
        // SAFETY: the segment is never detached, and all that it holds may be shared.
        unsafe { LEDGER.load(Acquire).as_ref() }.map(|ledger| Self { ledger })
    }

    pub fn start() -> Option<()> {
        // SAFETY: the name is a C string, and so is the value, which is used before main can change it.
        let settings = unsafe {
            CStr::from_ptr(libc::getenv(SETTINGS_VARIABLE.as_ptr()).as_ref()?).to_bytes()
        };
        let mut fields = settings.splitn(3, |byte| *byte == b':');
        let ledger = attach(number(fields.next()?)?.try_into().ok()?, number(fields.next()?)?)?;
        let selection = fields.next()?;
        // SAFETY: nothing reads the copy until `LEDGER` is set.
        let copy = unsafe { &mut *SELECTION.0.get() };
        copy.get_mut(..selection.len())?.copy_from_slice(selection);
        SELECTION.1.store(selection.len(), Relaxed);
        LEDGER.store(core::ptr::from_ref(ledger).cast_mut(), Release);

        let process = Self { ledger };
        // Another thread of the program that this one replaced may have written during the exec.
        process.flush_own();
        for (symbol, reason) in UNSEEN_CALLERS {
            // SAFETY: the name is a C string.
            if !unsafe { libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()) }.is_null() {
                process.stop(reason);
            }
        }
        Some(())
    }

    pub fn selection(self) -> Selection<'static> {
        // SAFETY: the copy was finished before there was a `Process`.
        let copy = unsafe { &*SELECTION.0.get() };
        Selection(copy.get(..SELECTION.1.load(Relaxed)).unwrap_or_default())
    }

    pub fn flusher(self) -> Flusher<'static> {
        let has_record_locks = HAS_RECORD_LOCKS.load(Relaxed);
        Flusher { ledger: self.ledger, selection: self.selection(), has_record_locks }
    }

    pub fn stop_reason(self) -> Option<Reason> {
        Reason::from_code(STOP_REASON.load(SeqCst))
    }

    /// From now on this process holds nothing, for any file.
    pub fn stop(self, reason: Reason) {
        let _ = STOP_REASON.compare_exchange(0, reason.code(), SeqCst, SeqCst);
        self.flush_own();
    }

    /// A lock on one file often guards others, as a database's guards its log.
    pub fn note_record_lock(self) {
        self.stop(Reason::Locked);
        HAS_RECORD_LOCKS.store(true, Relaxed);
    }

    pub fn flush(self, record: &'static Record) {
        if self.ledger.run_of(record).is_some() {
            self.flusher().lock(record).flush();
        }
    }

    /// Holds nothing more for one file, in any process.
    pub fn stop_file(self, record: &'static Record, reason: Reason) {
        if !record.is_stopped() || self.ledger.run_of(record).is_some() {
            let locked = self.flusher().lock(record);
            record.stop(reason);
            locked.flush();
        }
    }

    pub fn flush_own(self) {
        if self.ledger.holds_anything() {
            let pid = sys::process_id();
            let own = self.ledger.held_ranges().filter(|held| held.pid == pid);
            own.for_each(|held| self.flush(held.record));
        }
    }

    /// For calls that flush a whole filesystem, which are no sign of sharing.
    pub fn flush_all(self) {
        self.flush_own();
        for held in self.ledger.held_ranges() {
            let _ = self.flusher().lock(held.record).try_flush();
        }
    }
}

fn number(digits: &[u8]) -> Option<u64> {
    core::str::from_utf8(digits).ok()?.parse().ok()
}

/// Segment ids are used again, so this takes only one that our own user made, with the right token.
fn attach(segment: i32, token: u64) -> Option<&'static Ledger> {
    let mut facts = MaybeUninit::<libc::shmid_ds>::zeroed();
    // SAFETY: `facts` is a structure of integers for shmctl to fill in. A segment of the ledger's
    // size is a valid ledger whatever it holds, and it stays attached if it is returned.
    unsafe {
        libc::shmctl(segment, libc::IPC_STAT, facts.as_mut_ptr());
        let facts = facts.assume_init();
        if facts.shm_segsz != size_of::<Ledger>() || facts.shm_perm.cuid != libc::geteuid() {
            return None;
        }
        let address = libc::shmat(segment, core::ptr::null(), 0);
        let ledger = (address as isize != -1).then(|| &*address.cast::<Ledger>())?;
        if ledger.token.load(Relaxed) != token {
            libc::shmdt(address);
            return None;
        }
        Some(ledger)
    }
}
