//! fio jobs, PostMark and bonnie++, checked against the installed programs.

mod bonnie;
mod drop_in;
mod fio_differential;
mod fio_output;
mod fio_run;
mod fio_verify;
mod postmark;

/// `check` on each case, a few at a time, since fio spends most of a short run asleep.
fn failures<T: Sync>(cases: &[T], check: impl Fn(&T) -> Option<String> + Sync) -> Vec<String> {
    std::thread::scope(|scope| {
        let check = &check;
        let start =
            |part| scope.spawn(move || <[T]>::iter(part).filter_map(check).collect::<Vec<_>>());
        let threads: Vec<_> = cases.chunks(cases.len().div_ceil(4)).map(start).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}
