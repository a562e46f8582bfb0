//! What an ordinary user can learn about a process from outside. The ptrace tracer and the sampler
//! share it, and what is public here is what `fix` and the runner use too.

pub(crate) mod copy_up;
pub(crate) mod descriptors;
pub(crate) mod faults;
pub mod files;
pub(crate) mod maps;
pub mod memory;
mod paths;
pub mod requests;
pub(crate) mod sightings;
pub(crate) mod sleep_samples;
pub(crate) mod wait_channel;
pub(crate) mod waits;

use iocause_core::event::{Call, Direction, TaskId, TaskInfo, Traffic};
use iocause_core::evidence::Facts;
use iocause_core::op::OpenFlags;
use iocause_core::{Event, EventSink};

/// Reports that `call`, which comes next, made the device read `bytes` of its file.
pub fn report_device_read(call: &Call, bytes: u64, sink: &mut dyn EventSink) {
    if bytes > 0 {
        sink.record(&Event::Traffic(Traffic {
            time_ns: call.start_ns,
            file: Some(call.op.file()),
            direction: Direction::Read,
            offset: None,
            bytes,
            requests: None,
            caller: Some(call.task),
            is_metadata: false,
            is_direct: call.flags.contains(OpenFlags::DIRECT),
            stack: None,
        }));
    }
}

pub fn report_task(id: TaskId, pid: u32, program: &str, sink: &mut dyn EventSink) {
    sink.record(&Event::Task(TaskInfo { id, pid, program: program.to_owned() }));
}

/// Reports calls that cannot be seen, so that no cause is ruled out which they could have.
pub(crate) fn report_unseen(what: String, sink: &mut dyn EventSink) {
    let facts = Facts::all().difference(Facts::SURROUNDINGS | Facts::PREDICTED_TRAFFIC);
    sink.record(&Event::Unseen { facts, what });
}

/// The CPU time of this thread, by which a sampler keeps its own cost down.
pub fn cpu_time() -> std::time::Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
