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
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

#[cfg(any(preload, clippy))]
macro_rules! enter_hook {
    ($hook:path) => {
        core::arch::naked_asm!(
            "lea r11, [rip + {hook}]",
            "jmp {trampoline}",
            hook = sym $hook,
            trampoline = sym $crate::arch::trampoline,
        )
    };
}
#[cfg(any(preload, clippy))]
pub(crate) use enter_hook;

/// Entered with the hook in `r11`. The unwind notes let a cancelled thread run its destructors.
#[cfg(any(preload, clippy))]
#[unsafe(naked)]
pub unsafe extern "C" fn trampoline() {
    core::arch::naked_asm!(
        ".cfi_startproc",
        "sub rsp, 200",
        ".cfi_adjust_cfa_offset 200",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx",
        "mov [rsp + 32], r8; mov [rsp + 40], r9; mov [rsp + 48], rax; mov [rsp + 56], r11",
        "movups [rsp + 64], xmm0; movups [rsp + 80], xmm1; movups [rsp + 96], xmm2",
        "movups [rsp + 112], xmm3; movups [rsp + 128], xmm4; movups [rsp + 144], xmm5",
        "movups [rsp + 160], xmm6; movups [rsp + 176], xmm7",
        "cmp byte ptr [r11], 0",
        "je 2f",
        "call qword ptr [rip + pthread_testcancel@GOTPCREL]",
        "2:",
        "mov rdi, [rsp + 56]; mov rsi, rsp",
        "call {dispatch}",
        "mov r11, rax",
        "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]; mov rcx, [rsp + 24]",
        "mov r8, [rsp + 32]; mov r9, [rsp + 40]; mov rax, [rsp + 48]",
        "movups xmm0, [rsp + 64]; movups xmm1, [rsp + 80]; movups xmm2, [rsp + 96]",
        "movups xmm3, [rsp + 112]; movups xmm4, [rsp + 128]; movups xmm5, [rsp + 144]",
        "movups xmm6, [rsp + 160]; movups xmm7, [rsp + 176]",
        "add rsp, 200",
        ".cfi_adjust_cfa_offset -200",
        "jmp r11",
        ".cfi_endproc",
        dispatch = sym crate::hooks::dispatch,
    )
}
