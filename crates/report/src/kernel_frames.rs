//! The frames of a sleeping task's kernel stack that say something about it.

/// The tracer, the scheduler, the general ways to sleep, and the entry to the kernel.
const COMMON: &[&str] = &[
    "bpf_prog_",
    "bpf_trace_",
    "traceiter_",
    "schedule",
    "io_schedule",
    "bit_wait",
    "wait_on_bit",
    "out_of_line_wait_on_bit",
    "wait_for_common",
    "wait_for_completion",
    "entry_SYSCALL",
    "do_syscall_",
    "x64_sys_call",
    "el0",
    "do_el0_",
    "invoke_syscall",
    "asm_exc_",
];

/// In their order.
pub(crate) fn telling(frames: &[String]) -> Vec<&str> {
    let is_common =
        |frame: &str| COMMON.iter().any(|it| frame.trim_start_matches('_').starts_with(it));
    frames.iter().map(String::as_str).filter(|frame| !is_common(frame)).collect()
}
