//! A kernel stack, parted into how the task slept and who made it sleep.

/// Names of kernel functions, parted by white space and without their leading underscores.
/// A `*` at either end of one stands for any text.
pub(super) type Names = &'static str;

/// What a task sleeps on, as far as the kernel's general routines tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Primitive {
    /// A wait queue or a completion. It may be a lock too, since /proc leaves out a lock's frames.
    Plain,
    Lock,
    /// A per-CPU semaphore, which readers pass freely until someone closes it.
    Gate,
    /// A page's lock, which is also held while the page is read.
    Page,
    /// A page that is being written out.
    Writeback,
    /// A buffer head, in either direction.
    Buffer,
    /// One request to a device.
    Request,
}

/// The outermost of these that is not `Plain` counts.
const PRIMITIVES: &[(Primitive, Names)] = &[
    (
        Primitive::Plain,
        "bpf_prog_* bpf_trace_* traceiter_* 0x* schedule schedule_timeout* schedule_hrtimeout*
        schedule_preempt_disabled io_schedule* bit_wait* wait_on_bit* out_of_line_wait_on_bit*
        wait_for_completion* wait_for_common* do_wait_for_common wait_woken msleep*
        down down_common down_killable down_interruptible",
    ),
    (
        Primitive::Lock,
        "mutex_lock* rwsem_down_* down_read* down_write* rt_mutex_* rwbase_* inode_lock*",
    ),
    (Primitive::Gate, "percpu_rwsem_wait percpu_down_read*"),
    (
        Primitive::Page,
        "folio_wait_bit* wait_on_page_bit* folio_lock* lock_page* folio_wait_locked*
        folio_put_wait_locked put_and_wait_on_page_locked wait_on_page_locked*",
    ),
    (Primitive::Writeback, "folio_wait_writeback* wait_on_page_writeback*"),
    (Primitive::Buffer, "wait_on_buffer lock_buffer"),
    (Primitive::Request, "*_bio_wait bio_await* bio_submit_or_kill blk_wait_io bdev_rw_virt"),
];

pub(super) struct SleepStack<'a> {
    pub primitive: Primitive,
    /// The frames outside the primitive's, innermost first.
    callers: Vec<&'a str>,
}

impl<'a> SleepStack<'a> {
    pub fn new(frames: &'a [String]) -> Self {
        let mut names = frames.iter().map(|frame| function_name(frame)).peekable();
        let mut primitive = Primitive::Plain;
        let row_of = |name: &&str| PRIMITIVES.iter().find(|(_, names)| is_among(name, names));
        while let Some(&(found, _)) = names.peek().and_then(row_of) {
            if found != Primitive::Plain {
                primitive = found;
            }
            names.next();
        }
        Self { primitive, callers: names.collect() }
    }

    pub fn has(&self, names: Names) -> bool {
        self.callers.iter().any(|name| is_among(name, names))
    }

    /// Whether one of `names` itself went to sleep, and not something that it called.
    pub fn sleeps_in(&self, names: Names) -> bool {
        self.callers.first().is_some_and(|name| is_among(name, names))
    }

    pub fn has_outer_callers(&self) -> bool {
        self.callers.len() > 1
    }

    pub fn has_callers(&self) -> bool {
        !self.callers.is_empty()
    }
}

/// Drops an offset, a module and a compiler's suffix such as `.isra.0`. Leading underscores go too,
/// since inlining decides whether a function or its inner half is seen.
fn function_name(frame: &str) -> &str {
    frame.trim().split(['.', '+', ' ', '\t']).next().unwrap_or_default().trim_start_matches('_')
}

fn is_among(name: &str, names: Names) -> bool {
    names.split_ascii_whitespace().any(|pattern| {
        match (pattern.strip_suffix('*'), pattern.strip_prefix('*')) {
            (Some(start), _) => name.starts_with(start),
            (_, Some(end)) => name.ends_with(end),
            _ => name == pattern,
        }
    })
}
