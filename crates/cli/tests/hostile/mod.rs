//! Bad input and bad luck, through the real binary. `docs/limits.md` makes the promises tested here.

mod endings;
mod limits;
mod links;
mod names;
mod outputs;
mod secrets;
mod untidy;

/// An strace log of `calls` small writes, spread over `files` files.
fn strace_log(files: usize, calls: usize) -> String {
    let mut log = String::new();
    for file in 0..files {
        log += &format!("openat(AT_FDCWD, \"/data/f{file}\", O_RDWR) = 3\n");
        for call in 0..calls / files {
            log += &format!("pwrite64(3, \"x\"..., 100, {}) = 100\n", call * 8192);
        }
        log += "close(3) = 0\n";
    }
    log
}
