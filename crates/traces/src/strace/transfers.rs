//! The calls that move data, and the cursor that they move.

use super::arguments::{self, Arguments};
use super::calls::{CallParser, advance};
use super::errno::ESPIPE;
use super::tasks::{OpenFile, Run, Target};
use iocause_core::event::{Activity, Call, Direction, Event, Via};
use iocause_core::op::{Op, OpenFlags, SyncKind};

/// How many [`Run`]s may wait, over all descriptors.
const MAX_HELD_RUNS: usize = 1 << 18;
/// The kernel moves no more in one call.
const MAX_MOVED_BYTES: u64 = 1 << 31;

/// One read or write.
#[derive(Clone, Copy)]
struct Transfer {
    direction: Direction,
    via: Via,
    /// `None` for the cursor.
    offset: Option<u64>,
    len: u64,
    flags: OpenFlags,
    result: Result<u64, u16>,
}

impl CallParser<'_, '_> {
    pub fn transfer(&mut self, direction: Direction, via: Via) -> Option<()> {
        let whole = self.arguments;
        let (number, open_file) = self.next_open_file()?;
        let open_file = &mut *open_file.borrow_mut();
        if let Target::Stream(activity) = open_file.target {
            return self.wait(activity);
        }
        let result = self.returned.result?;
        let (offset, asked, flags) = match via {
            Via::Cursor | Via::Positional => {
                let mut rest = whole;
                let is_positional = via == Via::Positional;
                let offset =
                    if is_positional { Some(arguments::number(rest.pop()?)?) } else { None };
                (offset, rest.pop().and_then(arguments::number), OpenFlags::empty())
            }
            _ => {
                let asked = vector_bytes(self.arguments.next()?);
                let offset = self.arguments.nth(1).and_then(arguments::number);
                (offset, asked, arguments::open_flags(self.arguments.0).0)
            }
        };
        // What the program prints can run into the length of its own write: `…, 3` and `42\n`.
        let len = match (direction, result) {
            (Direction::Write, Ok(moved_bytes)) => moved_bytes,
            _ => asked.unwrap_or(0).max(result.unwrap_or(0)),
        };
        let call =
            self.moved(number, open_file, Transfer { direction, via, offset, len, flags, result })?;
        self.state.sink.record(&Event::Call(call));
        Some(())
    }

    pub fn copy(&mut self, via: Via) -> Option<()> {
        let offset = |argument: &[u8]| arguments::number(argument.strip_prefix(b"[")?);
        let (from, to) = if via == Via::Sendfile {
            let to = (self.next_open_file()?, None);
            ((self.next_open_file()?, offset(self.arguments.next()?)), to)
        } else {
            let from = (self.next_open_file()?, offset(self.arguments.next()?));
            (from, (self.next_open_file()?, offset(self.arguments.next()?)))
        };
        // Programs ask for the most that there could be, so only what was moved says anything.
        let (result, flags) = (self.returned.result?, OpenFlags::empty());
        let len = result.unwrap_or(0);
        let [read, write] = [(Direction::Read, from), (Direction::Write, to)].map(
            |(direction, ((number, open_file), offset))| {
                let transfer = Transfer { direction, via, offset, len, flags, result };
                self.moved(number, &mut open_file.borrow_mut(), transfer)
            },
        );
        let read =
            read.map(|read| Call { timing: read.timing.filter(|_| write.is_none()), ..read });
        read.into_iter().chain(write).for_each(|call| self.state.sink.record(&Event::Call(call)));
        Some(())
    }

    /// Takes each request that was accepted to have been carried out in full.
    pub fn submit_aio(&mut self) -> Option<()> {
        let accepted = self.returned.value()?;
        let requests = Arguments::of_list(self.arguments.nth(2)?)?;
        let mut shown = 0;
        for request in requests.take(accepted.try_into().ok()?).filter(|text| *text != b"...") {
            shown += 1;
            if let Some(call) = self.aio_request(request) {
                let timing = call.timing.filter(|_| shown == 1);
                self.state.sink.record(&Event::Call(Call { timing, ..call }));
            }
        }
        if shown < accepted {
            self.state.sink.record(&Event::Lost((accepted - shown).min(u32::MAX.into())));
        }
        Some(())
    }

    fn aio_request(&mut self, request: &[u8]) -> Option<Call> {
        let number = |name| arguments::field(request, name).and_then(arguments::number);
        let descriptor = arguments::descriptor(arguments::field(request, "aio_fildes=")?)?;
        let open_file = self.open_file(descriptor)?;
        let open_file = &mut *open_file.borrow_mut();
        let command = Arguments(arguments::field(request, "IOCB_CMD_")?).next()?;
        let direction = match command {
            b"PREAD" | b"PREADV" => Direction::Read,
            b"PWRITE" | b"PWRITEV" => Direction::Write,
            b"FSYNC" | b"FDSYNC" => {
                let kind = if command == b"FSYNC" { SyncKind::All } else { SyncKind::Data };
                let file = self.file_of(descriptor.number, open_file)?;
                return self.call(&file, |file| Op::Sync { file, kind });
            }
            _ => return None,
        };
        let len = number("aio_nbytes=").or_else(|| vector_bytes(request))?;
        let (offset, flags) = (Some(number("aio_offset=")?), OpenFlags::empty());
        let transfer = Transfer { direction, via: Via::Aio, offset, len, flags, result: Ok(len) };
        self.moved(descriptor.number, open_file, transfer)
    }

    pub fn seek(&mut self) -> Option<()> {
        let (number, open_file) = self.next_open_file()?;
        let open_file = &mut *open_file.borrow_mut();
        if self.returned.result? == Err(ESPIPE) {
            self.state.settle_as_stream(open_file, Activity::Pipe);
        }
        let (step, third) = (self.arguments.next()?, self.arguments.next()?);
        // `_llseek` stores the position instead of returning it.
        let stored = third.strip_prefix(b"[").and_then(arguments::number);
        let position = advance(stored.or(self.returned.value())?, 0);
        // Seeking in /dev/null succeeds too, and always ends at 0.
        if position > 0 || number > 2 || matches!(open_file.target, Target::File(_)) {
            let file = self.file_of(number, open_file)?;
            let whence = self.arguments.next().unwrap_or(third);
            if step == b"0" && whence.len() > 1 && arguments::mentions(whence, "SEEK_END") {
                self.state.files.learn_size(&file, position, self.state.sink);
            }
        }
        (open_file.cursor, open_file.is_cursor_guessed) = (position, false);
        Some(())
    }

    /// Moves the cursor and the end of the file, and gives the call to report.
    fn moved(&mut self, number: u32, open_file: &mut OpenFile, transfer: Transfer) -> Option<Call> {
        let Transfer { direction, via, offset, len, .. } = transfer;
        let result = transfer.result.map(|moved_bytes| moved_bytes.min(MAX_MOVED_BYTES));
        let (len, moved_bytes) = (len.min(MAX_MOVED_BYTES), result.unwrap_or(0));
        if let Target::Unknown(runs) = &mut open_file.target
            && offset.is_none()
            && via != Via::CopyFileRange
        {
            result.ok()?;
            self.hold(runs, Run { direction, len, moved_bytes, calls: 1 });
            return None;
        }
        let file = self.file_of(number, open_file)?;
        let flags = open_file.flags | transfer.flags;
        let (start, offset_guessed) = match offset {
            _ if direction == Direction::Write && flags.contains(OpenFlags::APPEND) => {
                (file.size_bytes.get(), !file.is_size_exact.get())
            }
            Some(offset) => (offset, false),
            None => (open_file.cursor, open_file.is_cursor_guessed),
        };
        let end = advance(start, moved_bytes);
        if offset.is_none() {
            (open_file.cursor, open_file.is_cursor_guessed) = (end, offset_guessed);
        }
        file.last_offset.set(end);
        if direction == Direction::Write {
            file.extend_to(end);
        } else if (1..len).contains(&moved_bytes) && !offset_guessed {
            self.state.files.learn_size(&file, end, self.state.sink);
        }
        let call = self.call(&file, |file| direction.op(file, start, len))?;
        Some(Call { via, flags, result, offset_guessed, ..call })
    }

    fn hold(&mut self, runs: &mut Vec<Run>, run: Run) {
        self.state.unplaced_calls += 1;
        let shape = |run: &Run| (run.direction, run.len, run.moved_bytes);
        match runs.last_mut() {
            Some(last) if shape(last) == shape(&run) && last.calls < u32::MAX => last.calls += 1,
            _ if self.state.held_runs < MAX_HELD_RUNS => {
                self.state.held_runs += 1;
                runs.push(run);
            }
            _ => {}
        }
    }
}

/// The lengths in a list of buffers, added up. strace shows only the first 32 unless told.
fn vector_bytes(text: &[u8]) -> Option<u64> {
    const FIELD: &[u8] = b", iov_len=";
    let lengths = memchr::memmem::find_iter(text, FIELD).map(|start| &text[start + FIELD.len()..]);
    lengths.filter_map(arguments::number).reduce(u64::saturating_add)
}
