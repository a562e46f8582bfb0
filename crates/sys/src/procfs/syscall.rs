//! The system call that a task is in now.

use super::parse::{number, reread, words};
use std::fs::File;

/// What a task's `syscall` file says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskState {
    Running,
    /// Asleep outside any call, which means in a page fault.
    InFault,
    InCall(SystemCall),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SystemCall {
    pub number: libc::c_long,
    pub args: [u64; 6],
}

impl TaskState {
    pub fn read(file: &File) -> Option<Self> {
        reread::<256, _>(file, Self::parse)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let mut fields = words(text);
        let call_number = match fields.next()? {
            b"running" => return Some(Self::Running),
            b"-1" => return Some(Self::InFault),
            digits => number(digits, 10)?.try_into().ok()?,
        };
        let mut args = [0; 6];
        for arg in &mut args {
            *arg = number(fields.next()?.strip_prefix(b"0x")?, 16)?;
        }
        Some(Self::InCall(SystemCall { number: call_number, args }))
    }
}
