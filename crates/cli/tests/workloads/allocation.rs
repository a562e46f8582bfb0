//! The timed loop allocates nothing for a read or a write.

use super::builders::*;
use iocause_testkit::scratch;
use iocause_workload::{EngineKind, FileSpec, Queue, Start, Step, Worker};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the ones needed.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(start, layout) }
    }
}

#[test]
fn no_engine_allocates_once_its_file_is_open() {
    const STEPS: u64 = 2000;
    for (_, engine) in EngineKind::NAMES {
        let counts = Arc::new(Mutex::new(Vec::with_capacity(2)));
        let noted = counts.clone();
        let mut worker = Worker::of_steps("worker", BLOCK, move || {
            let noted = noted.clone();
            (0..=STEPS).map(move |index| {
                if index == 1 || index == STEPS {
                    noted.lock().unwrap().push(ALLOCATIONS.get());
                }
                Step::Do(if index % 3 == 0 { write(index % 16) } else { read(index % 16) })
            })
        });
        (worker.engine, worker.queue) = (engine, Queue::of_depth(8));
        worker.measuring.sample_window = Some(Duration::from_millis(1));
        let file = FileSpec::scratch("data", Start::written(16 * BLOCK));
        complete(&workload(file, vec![worker]), scratch().path());
        let counts = counts.lock().unwrap();
        assert!(counts[0] > 0 && counts[1] == counts[0], "{engine:?}: {counts:?}");
    }
}
