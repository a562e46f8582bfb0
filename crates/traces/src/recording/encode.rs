//! Packs events into bytes. `decode.rs` mirrors it, field for field.
//!
//! Nearly all events are calls, and a call is usually much like the one before: the same task, file
//! and flags, a little later, at the offset where that one ended. So both sides keep a [`Context`]
//! of the latest values, and only what differs from it is stored:
//!
//! - A byte of [`CallParts`] says which fields follow. The others are the last call's (task, file
//!   and mode) or have a default (it succeeded, moved all that it asked for, and was not timed).
//! - Times and offsets are differences, in zigzag form. A sequential offset is thus one zero byte.
//! - Every number is LEB128, seven bits to a byte, so that small ones are short.
//!
//! An untimed sequential read comes to about seven bytes. The context runs on from frame to frame,
//! so a recording can be read up to a cut, but only from its start.

use super::codes::{CallMode, CallParts, Coded, Context, op, tag};
use iocause_core::event::{Call, Direction, Event, FileInfo, Traffic};
use iocause_core::op::Op;
use iocause_core::wait::Wait;

/// Longer than any path that the kernel accepts.
const MAX_TEXT_BYTES: usize = 1 << 16;

#[derive(Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    context: Context,
}

impl Encoder {
    pub fn event(&mut self, event: &Event) {
        match event {
            Event::Call(call) => self.call(call),
            Event::Traffic(traffic) => self.traffic(traffic),
            Event::File(file) => self.file(file),
            Event::Task(task) => {
                self.bytes.push(tag::TASK);
                self.number(task.id.0);
                self.number(task.pid);
                self.text(task.program.as_bytes());
            }
            Event::Stack(stack) => {
                self.bytes.push(tag::STACK);
                self.number(stack.id.0);
                for frames in [&stack.kernel_frames, &stack.program_frames] {
                    self.number(frames.len() as u64);
                    frames.iter().for_each(|frame| self.text(frame.as_bytes()));
                }
            }
            Event::Span(span) => {
                self.bytes.extend([tag::SPAN, span.activity.code()]);
                self.number(span.task.0);
                self.time(span.start_ns);
                self.number(span.duration_ns);
            }
            Event::Wait(wait) => self.wait(wait),
            Event::CopyUp { task, bytes } => {
                self.bytes.push(tag::COPY_UP);
                self.number(task.0);
                self.number(*bytes);
            }
            // These are few and have many fields, so they are not worth packing.
            Event::Surroundings(event) => {
                let json = serde_json::to_vec(event).expect("it has only numbers and text");
                self.bytes.push(tag::SURROUNDINGS);
                self.number(json.len() as u64);
                self.bytes.extend(json);
            }
            Event::Sums { task, during_ns, sums } => {
                self.bytes.push(tag::SUMS);
                let json =
                    serde_json::to_vec(&(task.0, during_ns, sums)).expect("it has only numbers");
                self.number(json.len() as u64);
                self.bytes.extend(json);
            }
            Event::Unseen { facts, what } => {
                self.bytes.push(tag::UNSEEN);
                self.number(facts.bits());
                self.text(what.as_bytes());
            }
            Event::Mapped { file, offset, len } => {
                self.bytes.push(tag::MAPPED);
                self.number(file.0);
                self.range(*offset, *len);
            }
            Event::NotVisible(words) => {
                self.bytes.push(tag::NOT_VISIBLE);
                self.text(words.as_bytes());
            }
            Event::Lost(count) => {
                self.bytes.push(tag::LOST);
                self.number(*count);
            }
            Event::End { elapsed_ns } => {
                self.bytes.push(tag::END);
                self.number(*elapsed_ns);
            }
        }
    }

    fn file(&mut self, file: &FileInfo) {
        self.bytes.extend([tag::FILE, file.kind.code()]);
        self.number(file.id.0);
        self.text(file.path.as_os_str().as_encoded_bytes());
        self.optional_numbers([
            file.inode.map(|inode| inode.device),
            file.inode.map(|inode| inode.number),
            file.size_bytes,
            file.allocated_bytes,
            file.cached_bytes,
            file.block_bytes.map(u64::from),
        ]);
    }

    fn wait(&mut self, wait: &Wait) {
        self.bytes.extend([tag::WAIT, wait.call.code(), wait.is_in_call.into()]);
        self.number(wait.task.0);
        self.time(wait.start_ns);
        self.number(wait.duration_ns);
        self.optional_numbers([
            (wait.count != 1).then_some(wait.count.into()),
            wait.file.map(|file| file.0.into()),
            wait.stack.map(|stack| stack.0.into()),
            wait.holder.as_ref().map(|holder| holder.pid.into()),
        ]);
        wait.holder.as_ref().inspect(|holder| self.text(holder.program.as_bytes()));
    }

    fn traffic(&mut self, traffic: &Traffic) {
        let switches = u8::from(traffic.direction == Direction::Write)
            | u8::from(traffic.is_metadata) << 1
            | u8::from(traffic.is_direct) << 2;
        self.bytes.extend([tag::TRAFFIC, switches]);
        self.time(traffic.time_ns);
        self.number(traffic.bytes);
        self.optional_numbers([
            traffic.file.map(|file| file.0.into()),
            traffic.offset,
            traffic.requests.map(u64::from),
            traffic.caller.map(|task| task.0.into()),
            traffic.stack.map(|stack| stack.0.into()),
        ]);
    }

    fn call(&mut self, call: &Call) {
        let Call { task, via, count, offset_guessed, .. } = *call;
        let mode = CallMode { via, flags: call.flags.bits(), count, offset_guessed };
        let default_result = Call::new(task, 0, call.op).result;
        let (file, timing) = (call.op.file().0, call.timing);
        // The tag and the list of parts are known once the parts are written.
        let start = self.bytes.len();
        self.bytes.extend([0, 0]);
        self.time(call.start_ns);

        let mut parts = CallParts::empty();
        if Some(mode) != self.context.mode {
            parts |= CallParts::MODE;
            self.bytes.extend([via.code(), offset_guessed.into()]);
            self.number(mode.flags);
            self.number(count);
        }
        for (part, value) in [
            (CallParts::TASK, (task.0 != self.context.task).then_some(task.0.into())),
            (CallParts::FILE, (file != self.context.file).then_some(file.into())),
            (CallParts::MOVED, call.result.ok().filter(|_| call.result != default_result)),
            (CallParts::ERRNO, call.result.err().map(u64::from)),
            (CallParts::ELAPSED, timing.map(|timing| timing.elapsed_ns)),
            (CallParts::BLOCKED, timing.and_then(|timing| timing.blocked_ns)),
            (CallParts::THROTTLED, timing.map(|timing| timing.throttled_ns).filter(|ns| *ns > 0)),
        ] {
            if let Some(value) = value {
                parts |= part;
                self.number(value);
            }
        }
        self.bytes[start] = tag::CALL + self.op(call.op);
        self.bytes[start + 1] = parts.bits();
        self.context = Context { task: task.0, file, mode: Some(mode), ..self.context };
    }

    /// Writes what an op holds beside its file, and returns its code.
    fn op(&mut self, op: Op) -> u8 {
        let (code, range, detail) = match op {
            Op::Open { flags, .. } => (op::OPEN, None, Some(flags.bits().into())),
            Op::Close { .. } => (op::CLOSE, None, None),
            Op::Read { offset, len, .. } => (op::READ, Some((offset, len)), None),
            Op::Write { offset, len, .. } => (op::WRITE, Some((offset, len)), None),
            Op::Sync { kind, .. } => (op::SYNC, None, Some(kind.code().into())),
            Op::Writeback { offset, len, wait, .. } => {
                (op::WRITEBACK, Some((offset, len)), Some(wait.into()))
            }
            Op::Advise { offset, len, hint, .. } => {
                (op::ADVISE, Some((offset, len)), Some(hint.code().into()))
            }
            Op::Truncate { len, .. } => (op::TRUNCATE, None, Some(len)),
            Op::Allocate { offset, len, mode, .. } => {
                (op::ALLOCATE, Some((offset, len)), Some(mode.into()))
            }
            Op::Stat { .. } => (op::STAT, None, None),
            Op::SetAttributes { .. } => (op::SET_ATTRIBUTES, None, None),
            Op::Unlink { .. } => (op::UNLINK, None, None),
            Op::Rename { to, .. } => (op::RENAME, None, Some(to.0.into())),
            Op::MakeDirectory { .. } => (op::MAKE_DIRECTORY, None, None),
            Op::RemoveDirectory { .. } => (op::REMOVE_DIRECTORY, None, None),
            Op::ListDirectory { .. } => (op::LIST_DIRECTORY, None, None),
        };
        if let Some((offset, len)) = range {
            self.range(offset, len);
        }
        if let Some(detail) = detail {
            self.number(detail);
        }
        code
    }

    fn range(&mut self, offset: u64, len: u64) {
        self.difference(offset, self.context.offset);
        self.number(len);
        self.context.offset = offset.wrapping_add(len);
    }

    fn time(&mut self, time_ns: u64) {
        self.difference(time_ns, self.context.time_ns);
        self.context.time_ns = time_ns;
    }

    /// The sign goes in the lowest bit, so that a small step back is short too.
    fn difference(&mut self, value: u64, base: u64) {
        let step = value.wrapping_sub(base).cast_signed();
        self.number(((step << 1) ^ (step >> 63)).cast_unsigned());
    }

    fn optional_numbers<const N: usize>(&mut self, values: [Option<u64>; N]) {
        let present = values.iter().rfold(0, |bits, value| bits << 1 | u8::from(value.is_some()));
        self.bytes.push(present);
        values.into_iter().flatten().for_each(|value| self.number(value));
    }

    fn text(&mut self, text: &[u8]) {
        let text = &text[..text.len().min(MAX_TEXT_BYTES)];
        self.number(text.len() as u64);
        self.bytes.extend_from_slice(text);
    }

    /// LEB128.
    fn number(&mut self, value: impl Into<u64>) {
        let mut value = value.into();
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }
}
