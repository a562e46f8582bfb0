//! Gathers a program's small writes into whole blocks, from inside its process.
//!
//! This crate is built twice. With `--cfg preload` it is the library that `iocause fix --coalesce`
//! preloads, whose `hooks` stand in front of libc. Without, iocause links it to read the [`Ledger`].
//!
//! Held bytes live in the ledger, which all the command's processes and iocause share. So whoever is
//! about to look at a file can write them out first, and iocause can do so for a process that died.
//!
//! The code runs in signal handlers, after `fork`, and before and after `main`. It therefore never
//! allocates, keeps no descriptor, starts no thread, and takes a lock only with signals blocked.
//!
//! This crate is internal to iocause: its items may change in any release.

#![cfg_attr(not(test), no_std)]
// Each of the two builds uses only its own half of the shared code; clippy sees both at once.
#![cfg_attr(not(clippy), allow(dead_code, unused_imports))]

mod arch;
mod flush;
#[cfg(all(any(preload, clippy), any(target_arch = "x86_64", target_arch = "aarch64")))]
mod hooks;
mod ledger;
mod lock;
mod policy;
mod reason;
mod run;
mod selection;
mod sys;

pub use ledger::{FileStats, HeldRange, Ledger, PATH_BYTES, Record};
pub use reason::Reason;
pub use selection::Selection;

/// Tells the shim what to do: `SEGMENT:TOKEN:SELECTION`, the first two in decimal.
pub const SETTINGS_VARIABLE: &core::ffi::CStr = c"IOCAUSE_COALESCE";

#[cfg(preload)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: abort has no preconditions.
    unsafe { libc::abort() }
}
