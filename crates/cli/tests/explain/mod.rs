//! `iocause explain` with the BPF tracer, on the real kernel and real programs.

mod advice;
mod calls;
mod causes;
mod filesystems;
mod real_programs;
mod report;
mod scenarios;
mod time;
mod wait_account;
