/// Returns a negated errno on failure.
///
/// # Safety
/// The arguments must be valid for the call.
#[inline]
pub unsafe fn system_call(number: libc::c_long, [a, b, c, d]: [usize; 4]) -> isize {
    let result;
    // SAFETY: this is the kernel's calling convention; the caller vouches for the arguments.
    unsafe {
        core::arch::asm!(
            "svc 0",
            in("x8") number,
            inlateout("x0") a => result,
            in("x1") b, in("x2") c, in("x3") d,
            options(nostack),
        );
    }
    result
}

#[cfg(any(preload, clippy))]
macro_rules! enter_hook {
    ($hook:path) => {
        core::arch::naked_asm!(
            "adrp x9, {hook}",
            "add x9, x9, :lo12:{hook}",
            "b {trampoline}",
            hook = sym $hook,
            trampoline = sym $crate::arch::trampoline,
        )
    };
}
#[cfg(any(preload, clippy))]
pub(crate) use enter_hook;

/// Entered with the hook in `x9`. The unwind notes let a cancelled thread run its destructors.
#[cfg(any(preload, clippy))]
#[unsafe(naked)]
pub unsafe extern "C" fn trampoline() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-224]!",
        ".cfi_def_cfa_offset 224",
        ".cfi_offset x29, -224",
        ".cfi_offset x30, -216",
        "mov x29, sp",
        "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]",
        "stp x6, x7, [sp, #64]; stp x8, x9, [sp, #80]",
        "stp q0, q1, [sp, #96]; stp q2, q3, [sp, #128]",
        "stp q4, q5, [sp, #160]; stp q6, q7, [sp, #192]",
        "ldrb w10, [x9]",
        "cbz w10, 2f",
        "bl pthread_testcancel",
        "2:",
        "ldr x0, [sp, #88]; add x1, sp, #16",
        "bl {dispatch}",
        "mov x16, x0",
        "ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x5, [sp, #48]",
        "ldp x6, x7, [sp, #64]; ldr x8, [sp, #80]",
        "ldp q0, q1, [sp, #96]; ldp q2, q3, [sp, #128]",
        "ldp q4, q5, [sp, #160]; ldp q6, q7, [sp, #192]",
        "ldp x29, x30, [sp], #224",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "br x16",
        ".cfi_endproc",
        dispatch = sym crate::hooks::dispatch,
    )
}
