//! What the running kernel offers to BPF programs, and why it may refuse them.

use aya::{Btf, Endianness, VerifierLogLevel};
use aya_obj::btf::BtfKind;
use rustix::thread::CapabilitySet;
use std::{fs, io};

/// arm64 gained the atomic instructions that the tracer uses later.
const OLDEST_RELEASE: (u32, u32) = if cfg!(target_arch = "aarch64") { (5, 18) } else { (5, 15) };

/// The kernel's types, less those that `IOCAUSE_BPF_WITHOUT` names.
pub fn types() -> io::Result<Btf> {
    let mut bytes = fs::read("/sys/kernel/btf/vmlinux").map_err(|_| {
        io::Error::other(
            "this kernel has no BTF in /sys/kernel/btf/vmlinux; use one built with CONFIG_DEBUG_INFO_BTF=y",
        )
    })?;
    let hidden = std::env::var("IOCAUSE_BPF_WITHOUT").unwrap_or_default();
    for name in hidden.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        for name in [format!("\0{name}\0"), format!("\0btf_trace_{name}\0")] {
            if let Some(at) = memchr::memmem::rfind(&bytes, name.as_bytes()) {
                bytes[at + 1] = b'?';
            }
        }
    }
    Btf::parse(&bytes, Endianness::default())
        .map_err(|error| io::Error::other(format!("this kernel's BTF cannot be read: {error}")))
}

pub fn has_tracepoint(types: &Btf, name: &str) -> bool {
    types.id_by_type_name_kind(&format!("btf_trace_{name}"), BtfKind::Typedef).is_ok()
}

/// Whether a task can lose its CPU inside a probe on system calls. The kernel then skips that probe
/// for every other task on the CPU, until the first has run again.
pub fn preempts_call_probes(types: &Btf) -> bool {
    // This function came with that change, in Linux 7.2.
    let can = types.id_by_type_name_kind("trace_call_bpf_faultable", BtfKind::Func).is_ok();
    let mode = || {
        let modes = fs::read_to_string("/sys/kernel/debug/sched/preempt").unwrap_or_default();
        chosen(&modes, ['(', ')']).or_else(|| boot_option("preempt"))
    };
    can && !matches!(mode().as_deref(), Some("none" | "voluntary"))
}

/// The word between `brackets`, in a list of choices.
fn chosen(choices: &str, [open, close]: [char; 2]) -> Option<String> {
    Some(choices.split_once(open)?.1.split_once(close)?.0.to_owned())
}

fn boot_option(name: &str) -> Option<String> {
    let options = fs::read_to_string("/proc/cmdline").ok()?;
    let value = |option: &str| Some(option.strip_prefix(name)?.strip_prefix('=')?.to_owned());
    options.split_whitespace().rev().find_map(value)
}

/// The milder lockdown, `integrity`, which Secure Boot turns on, still allows tracing.
fn is_locked_down() -> bool {
    let levels = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    let level = chosen(&levels, ['[', ']']).or_else(|| boot_option("lockdown"));
    level.as_deref() == Some("confidentiality")
}

/// The reasons for a refusal that can be known without trying.
pub fn check_permission() -> io::Result<()> {
    if is_locked_down() {
        return Err(io::Error::other(
            "the kernel is locked down (lockdown=confidentiality), which keeps BPF from reading its \
             memory, even for root; boot with lockdown=integrity to allow it",
        ));
    }
    let held = rustix::thread::capabilities(None)?.effective;
    if held.contains(CapabilitySet::SYS_ADMIN)
        || held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON)
    {
        return Ok(());
    }
    Err(io::Error::other("it needs root (or CAP_BPF and CAP_PERFMON); run iocause with sudo"))
}

pub fn wants_verifier_log() -> bool {
    std::env::var_os("IOCAUSE_BPF_LOG").is_some()
}

pub fn verifier_log_level() -> VerifierLogLevel {
    if wants_verifier_log() { VerifierLogLevel::default() } else { VerifierLogLevel::DISABLE }
}

pub fn refused(what: &str, error: &(dyn std::error::Error + 'static)) -> io::Error {
    let causes = std::iter::successors(Some(error), |error| error.source());
    if wants_verifier_log() {
        let all: Vec<String> = causes.map(ToString::to_string).collect();
        return io::Error::other(format!("the kernel refused {what}: {}", all.join(": ")));
    }
    let cause = causes.last().unwrap_or(error);
    let is_forbidden = cause
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.raw_os_error() == Some(libc::EPERM));
    let remedy = remedy(is_forbidden, &rustix::system::uname().release().to_string_lossy());
    io::Error::other(format!("the kernel refused {what}: {cause}; {remedy}"))
}

/// A release's number is no reason to refuse beforehand, since vendors carry newer features back.
fn remedy(is_forbidden: bool, release: &str) -> String {
    let mut numbers = release.split(|it: char| !it.is_ascii_digit()).map(str::parse::<u32>);
    let mut next = || numbers.next().and_then(Result::ok);
    let (major, minor) = OLDEST_RELEASE;
    if next().zip(next()).is_some_and(|this| this < OLDEST_RELEASE) {
        format!("it needs Linux {major}.{minor} or later, and this is {release}")
    } else if is_forbidden {
        "a container must be privileged, and no security policy may forbid BPF".to_owned()
    } else {
        "IOCAUSE_BPF_LOG=1 shows the details".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_old_release_is_blamed() {
        assert!(remedy(false, "5.10.0-35-amd64").ends_with("later, and this is 5.10.0-35-amd64"));
        assert!(remedy(true, "4.18.0-553.el8").contains("needs Linux 5."));
        assert!(remedy(true, "6.1.0").contains("privileged"));
        assert!(["6.1.0", "", "x"].iter().all(|it| remedy(false, it).contains("IOCAUSE_BPF_LOG")));
    }
}
