//! Unpacks what `encode.rs` packed.

use super::codes::{CallMode, CallParts, Coded, Context, op, tag};
use iocause_core::event::Process;
use iocause_core::event::{
    Call, Direction, Event, EventSink, FileInfo, Inode, Span, Stack, StackId, TaskId, TaskInfo,
    Timing, Traffic,
};
use iocause_core::evidence::Facts;
use iocause_core::op::{FileId, Op, OpenFlags};
use iocause_core::wait::Wait;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

#[derive(Debug)]
pub struct Malformed;

type Decoded<T> = Result<T, Malformed>;

#[derive(Default)]
pub struct Decoder {
    context: Context,
    pub events: u64,
    pub latest_ns: u64,
    pub has_ended: bool,
}

impl Decoder {
    /// Gives `sink` each event in `bytes`, up to the first malformed one.
    pub fn events(&mut self, bytes: &[u8], sink: &mut dyn EventSink) -> Decoded<()> {
        let mut input = Input { bytes, context: &mut self.context };
        while !input.bytes.is_empty() {
            let event = input.event()?;
            let lasted_ns = match &event {
                Event::Call(Call { timing: Some(timing), count: 1, .. }) => timing.elapsed_ns,
                Event::Span(span) => span.duration_ns,
                Event::Wait(wait) if wait.count == 1 => wait.duration_ns,
                _ => 0,
            };
            self.latest_ns = self.latest_ns.max(input.context.time_ns.saturating_add(lasted_ns));
            self.has_ended |= matches!(event, Event::End { .. });
            self.events += 1;
            sink.record(&event);
        }
        Ok(())
    }
}

struct Input<'a> {
    bytes: &'a [u8],
    context: &'a mut Context,
}

fn narrow<T: TryFrom<u64>>(value: Option<u64>) -> Decoded<Option<T>> {
    value.map(T::try_from).transpose().map_err(|_| Malformed)
}

impl Input<'_> {
    fn event(&mut self) -> Decoded<Event> {
        Ok(match self.byte()? {
            tag @ tag::CALL.. => Event::Call(self.call(tag - tag::CALL)?),
            tag::TRAFFIC => Event::Traffic(self.traffic()?),
            tag::FILE => Event::File(self.file()?),
            tag::TASK => Event::Task(TaskInfo {
                id: TaskId(self.number()?),
                pid: self.number()?,
                program: self.string()?,
            }),
            tag::STACK => Event::Stack(Stack {
                id: StackId(self.number()?),
                kernel_frames: self.strings()?,
                program_frames: self.strings()?,
            }),
            tag::SPAN => Event::Span(Span {
                activity: self.coded()?,
                task: TaskId(self.number()?),
                start_ns: self.time()?,
                duration_ns: self.number()?,
            }),
            tag::WAIT => Event::Wait(self.wait()?),
            tag::COPY_UP => Event::CopyUp { task: TaskId(self.number()?), bytes: self.number()? },
            tag::SURROUNDINGS => {
                Event::Surroundings(serde_json::from_slice(self.text()?).map_err(|_| Malformed)?)
            }
            tag::SUMS => {
                let (task, during_ns, sums) =
                    serde_json::from_slice(self.text()?).map_err(|_| Malformed)?;
                Event::Sums { task: TaskId(task), during_ns, sums }
            }
            tag::UNSEEN => Event::Unseen {
                facts: Facts::from_bits_truncate(self.number()?),
                what: self.string()?,
            },
            tag::MAPPED => {
                let (file, (offset, len)) = (FileId(self.number()?), self.range()?);
                Event::Mapped { file, offset, len }
            }
            tag::NOT_VISIBLE => Event::NotVisible(self.string()?),
            tag::LOST => Event::Lost(self.number()?),
            tag::END => Event::End { elapsed_ns: self.number()? },
            _ => return Err(Malformed),
        })
    }

    fn file(&mut self) -> Decoded<FileInfo> {
        let (kind, id) = (self.coded()?, FileId(self.number()?));
        let path = OsStr::from_bytes(self.text()?).into();
        let [device, number, size_bytes, allocated_bytes, cached_bytes, block_bytes] =
            self.optional_numbers()?;
        let inode = device.zip(number).map(|(device, number)| Inode { device, number });
        let block_bytes = narrow(block_bytes)?;
        Ok(FileInfo {
            id,
            path,
            kind,
            inode,
            size_bytes,
            allocated_bytes,
            cached_bytes,
            block_bytes,
        })
    }

    fn wait(&mut self) -> Decoded<Wait> {
        let (call, is_in_call, task) = (self.coded()?, self.byte()? != 0, TaskId(self.number()?));
        let (start_ns, duration_ns) = (self.time()?, self.number()?);
        let [count, file, stack, holder] = self.optional_numbers()?;
        let holder = narrow(holder)?.map(|pid| Ok(Process { pid, program: self.string()? }));
        Ok(Wait {
            task,
            start_ns,
            duration_ns,
            count: narrow(count)?.unwrap_or(1),
            call,
            is_in_call,
            file: narrow(file)?.map(FileId),
            stack: narrow(stack)?.map(StackId),
            holder: holder.transpose()?,
        })
    }

    fn traffic(&mut self) -> Decoded<Traffic> {
        let (switches, time_ns, bytes) = (self.byte()?, self.time()?, self.number()?);
        let [file, offset, requests, caller, stack] = self.optional_numbers()?;
        Ok(Traffic {
            time_ns,
            file: narrow(file)?.map(FileId),
            direction: if switches & 1 == 0 { Direction::Read } else { Direction::Write },
            offset,
            bytes,
            requests: narrow(requests)?,
            caller: narrow(caller)?.map(TaskId),
            is_metadata: switches & 2 != 0,
            is_direct: switches & 4 != 0,
            stack: narrow(stack)?.map(StackId),
        })
    }

    fn call(&mut self, code: u8) -> Decoded<Call> {
        let (parts, start_ns) = (CallParts::from_bits_retain(self.byte()?), self.time()?);
        if parts.contains(CallParts::MODE) {
            self.context.mode = Some(CallMode {
                via: self.coded()?,
                offset_guessed: self.byte()? != 0,
                flags: self.number()?,
                count: self.number()?,
            });
        }
        let CallMode { via, flags, count, offset_guessed } = self.context.mode.ok_or(Malformed)?;
        let mut part = |part| parts.contains(part).then(|| self.number::<u64>()).transpose();
        let (task, file) = (narrow(part(CallParts::TASK)?)?, narrow(part(CallParts::FILE)?)?);
        let (moved_bytes, errno) = (part(CallParts::MOVED)?, narrow(part(CallParts::ERRNO)?)?);
        let (elapsed_ns, blocked_ns) = (part(CallParts::ELAPSED)?, part(CallParts::BLOCKED)?);
        let throttled_ns = part(CallParts::THROTTLED)?.unwrap_or(0);
        self.context.task = task.unwrap_or(self.context.task);
        self.context.file = file.unwrap_or(self.context.file);

        let op = self.op(code, FileId(self.context.file))?;
        let usual = Call::new(TaskId(self.context.task), start_ns, op);
        Ok(Call {
            via,
            flags: OpenFlags::from_bits_truncate(flags),
            result: errno.map(Err).or(moved_bytes.map(Ok)).unwrap_or(usual.result),
            timing: elapsed_ns.map(|elapsed_ns| Timing { elapsed_ns, blocked_ns, throttled_ns }),
            count,
            offset_guessed,
            ..usual
        })
    }

    fn op(&mut self, code: u8, file: FileId) -> Decoded<Op> {
        let (offset, len) = match code {
            op::READ | op::WRITE | op::WRITEBACK | op::ADVISE | op::ALLOCATE => self.range()?,
            _ => (0, 0),
        };
        Ok(match code {
            op::OPEN => Op::Open { file, flags: OpenFlags::from_bits_truncate(self.number()?) },
            op::CLOSE => Op::Close { file },
            op::READ => Op::Read { file, offset, len },
            op::WRITE => Op::Write { file, offset, len },
            op::SYNC => Op::Sync { file, kind: self.coded()? },
            op::WRITEBACK => Op::Writeback { file, offset, len, wait: self.byte()? != 0 },
            op::ADVISE => Op::Advise { file, offset, len, hint: self.coded()? },
            op::TRUNCATE => Op::Truncate { file, len: self.number()? },
            op::ALLOCATE => Op::Allocate { file, offset, len, mode: self.number()? },
            op::STAT => Op::Stat { file },
            op::SET_ATTRIBUTES => Op::SetAttributes { file },
            op::UNLINK => Op::Unlink { file },
            op::RENAME => Op::Rename { file, to: FileId(self.number()?) },
            op::MAKE_DIRECTORY => Op::MakeDirectory { file },
            op::REMOVE_DIRECTORY => Op::RemoveDirectory { file },
            op::LIST_DIRECTORY => Op::ListDirectory { file },
            _ => return Err(Malformed),
        })
    }

    fn range(&mut self) -> Decoded<(u64, u64)> {
        let (offset, len) = (self.context.offset.wrapping_add(self.step()?), self.number()?);
        self.context.offset = offset.wrapping_add(len);
        Ok((offset, len))
    }

    fn time(&mut self) -> Decoded<u64> {
        self.context.time_ns = self.context.time_ns.wrapping_add(self.step()?);
        Ok(self.context.time_ns)
    }

    fn step(&mut self) -> Decoded<u64> {
        let stored: u64 = self.number()?;
        Ok((stored >> 1) ^ (stored & 1).wrapping_neg())
    }

    fn optional_numbers<const N: usize>(&mut self) -> Decoded<[Option<u64>; N]> {
        let (present, mut values) = (self.byte()?, [None; N]);
        for (index, value) in values.iter_mut().enumerate() {
            *value = (present >> index & 1 != 0).then(|| self.number()).transpose()?;
        }
        Ok(values)
    }

    fn strings(&mut self) -> Decoded<Vec<String>> {
        (0..self.number::<u16>()?).map(|_| self.string()).collect()
    }

    fn string(&mut self) -> Decoded<String> {
        self.text().map(iocause_core::text::from_bytes)
    }

    fn text(&mut self) -> Decoded<&[u8]> {
        let len: usize = self.number()?;
        self.bytes.split_off(..len).ok_or(Malformed)
    }

    fn coded<T: Coded>(&mut self) -> Decoded<T> {
        T::from_code(self.byte()?).ok_or(Malformed)
    }

    fn number<T: TryFrom<u64>>(&mut self) -> Decoded<T> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return T::try_from(value).map_err(|_| Malformed);
            }
        }
        Err(Malformed)
    }

    fn byte(&mut self) -> Decoded<u8> {
        self.bytes.split_off_first().copied().ok_or(Malformed)
    }
}
