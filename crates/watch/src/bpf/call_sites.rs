//! Where a read began, in the kernel and in the program.
//!
//! Most programs have no frame pointers, so the kernel's half copies the top of the stack and it is
//! unwound here. That waits for the end of the run, since it reads the program's files.

use super::record::{Record, split_frames};
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Symbolizer};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder};
use iocause_core::event::{Stack, StackId};
use iocause_core::{Event, EventSink, text};
use object::{Object, ObjectSection, ObjectSegment};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

const MAX_CAPTURES: usize = 64;
const MAX_PROGRAM_FRAMES: usize = 6;
const SHOWN_KERNEL_FRAMES: usize = 8;

type Unwinding = framehop::UnwinderNative<Vec<u8>, framehop::MayAllocateDuringUnwind>;

#[derive(Default)]
pub struct CallSites {
    captures: Vec<Capture>,
}

struct Capture {
    stack: Stack,
    /// The instruction, stack, frame and link registers.
    registers: [u64; 4],
    stack_bytes: Vec<u8>,
    code: Vec<Mapping>,
}

struct Mapping {
    addresses: Range<u64>,
    file_offset: u64,
    inode_number: u64,
    pid: u32,
    path: PathBuf,
}

impl CallSites {
    pub fn capture(
        &mut self,
        record: &Record,
        text: &[u8],
        pid: Option<u32>,
        sink: &mut dyn EventSink,
    ) {
        let Some((frames, text)) = split_frames(record, text) else { return };
        let Some((registers, stack_bytes)) = text.split_first_chunk::<32>() else { return };
        let kernel_frames = telling_frames(frames);
        let stack = Stack { id: StackId(record.extra), kernel_frames, program_frames: Vec::new() };
        sink.record(&Event::Stack(stack.clone()));
        // Loading programs causes most stacks, and no finding shows those.
        let is_fault = stack
            .kernel_frames
            .iter()
            .any(|frame| frame == "do_read_fault" || frame == "do_cow_fault");
        if let Some(pid) = pid.filter(|_| self.captures.len() < MAX_CAPTURES && !is_fault) {
            self.captures.push(Capture {
                stack,
                registers: std::array::from_fn(|index| word_at(registers, 8 * index).unwrap_or(0)),
                stack_bytes: stack_bytes.iter().take(record.len as usize).copied().collect(),
                code: code_of(pid),
            });
        }
    }

    /// Sends each stack again, with the program's frames where they can be named.
    pub fn finish(self, sink: &mut dyn EventSink) {
        let symbolizer =
            Symbolizer::builder().enable_code_info(false).enable_inlined_fns(false).build();
        for mut capture in self.captures {
            capture.stack.program_frames = capture.program_frames(&symbolizer);
            if !capture.stack.program_frames.is_empty() {
                sink.record(&Event::Stack(capture.stack));
            }
        }
    }
}

impl Capture {
    fn program_frames(&self, symbolizer: &Symbolizer) -> Vec<String> {
        let [instruction, stack, frame, link] = self.registers;
        #[cfg(target_arch = "x86_64")]
        let (mut registers, _) = (framehop::UnwindRegsNative::new(instruction, stack, frame), link);
        #[cfg(target_arch = "aarch64")]
        let mut registers = framehop::UnwindRegsNative::new(link, stack, frame);
        let mut read_stack = |address: u64| {
            let index = address.checked_sub(stack).and_then(|index| usize::try_from(index).ok());
            index.and_then(|index| word_at(&self.stack_bytes, index)).ok_or(())
        };
        let (mut unwinder, mut cache) = (Unwinding::new(), framehop::CacheNative::new());
        let mut address = framehop::FrameAddress::from_instruction_pointer(instruction);
        let (mut frames, mut added) = (Vec::new(), Vec::new());
        while frames.len() < MAX_PROGRAM_FRAMES {
            let lookup = address.address_for_lookup();
            let Some(mapping) =
                self.code.iter().find(|mapping| mapping.addresses.contains(&lookup))
            else {
                break;
            };
            frames.push(mapping.name_at(lookup, symbolizer));
            if !added.contains(&mapping.addresses) {
                added.push(mapping.addresses.clone());
                mapping.module().into_iter().for_each(|module| unwinder.add_module(module));
            }
            let caller =
                unwinder.unwind_frame(address, &mut registers, &mut cache, &mut read_stack);
            let Some(caller) =
                caller.ok().flatten().and_then(framehop::FrameAddress::from_return_address)
            else {
                break;
            };
            address = caller;
        }
        frames.retain(|frame| !frame.starts_with("__libc_start") && frame != "_start");
        frames
    }
}

impl Mapping {
    /// A path that still leads to the file that was mapped.
    fn reachable_path(&self) -> Option<PathBuf> {
        let relative = self.path.strip_prefix("/").ok()?;
        let in_its_root = PathBuf::from(format!("/proc/{}/root", self.pid)).join(relative);
        let is_same = |path: &PathBuf| {
            fs::metadata(path).is_ok_and(|file| file.is_file() && file.ino() == self.inode_number)
        };
        [self.path.clone(), in_its_root].into_iter().find(is_same)
    }

    /// A function's name, or the file and offset that a debugger or `addr2line` would take.
    fn name_at(&self, address: u64, symbolizer: &Symbolizer) -> String {
        let offset = address - self.addresses.start + self.file_offset;
        let function = self.reachable_path().and_then(|path| {
            let found = symbolizer
                .symbolize_single(&Source::Elf(Elf::new(path)), Input::FileOffset(offset))
                .ok()?;
            // Without a size, the nearest symbol may be any distance away.
            Some(
                found
                    .into_sym()
                    .filter(|symbol| symbol.size.is_some_and(|size| size > 0))?
                    .name
                    .into_owned(),
            )
        });
        function.unwrap_or_else(|| {
            format!("{}+{offset:#x}", text::from_os(self.path.file_name().unwrap_or_default()))
        })
    }

    fn module(&self) -> Option<Module<Vec<u8>>> {
        let reader = object::ReadCache::new(File::open(self.reachable_path()?).ok()?);
        let elf = object::read::elf::ElfFile64::<object::Endianness, _>::parse(&reader).ok()?;
        let mapped_end = self.file_offset + (self.addresses.end - self.addresses.start);
        let code = elf.segments().find(|segment| {
            let is_executable = matches!(segment.flags(), object::SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_X != 0);
            is_executable && segment.file_range().0 < mapped_end
        })?;
        let file_start = self.addresses.start.wrapping_sub(self.file_offset);
        let bias = file_start.wrapping_add(code.file_range().0).wrapping_sub(code.address());
        let range = |name: &str| {
            elf.section_by_name(name)
                .map(|section| section.address()..section.address().saturating_add(section.size()))
        };
        let data = |name: &str| Some(elf.section_by_name(name)?.data().ok()?.to_vec());
        let sections = ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            ..Default::default()
        };
        Some(Module::new(String::new(), self.addresses.clone(), bias, sections))
    }
}

fn word_at(bytes: &[u8], index: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.get(index..)?.first_chunk()?))
}

/// The executable mappings of a process, or none if it has ended.
fn code_of(pid: u32) -> Vec<Mapping> {
    let parse = |line: &[u8]| -> Option<Mapping> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let (addresses, permissions, offset, _, inode) =
            (next()?, next()?, next()?, next()?, next()?);
        let (start, end) = addresses.split_once('-').filter(|_| permissions.contains('x'))?;
        let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
        let path = OsStr::from_bytes(fields.next()?.trim_ascii_start()).into();
        Some(Mapping {
            addresses: hex(start)?..hex(end)?,
            file_offset: hex(offset)?,
            inode_number: inode.parse().ok()?,
            pid,
            path,
        })
    };
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.split(|byte| *byte == b'\n')
        .filter_map(parse)
        .filter(|mapping| mapping.inode_number != 0)
        .collect()
}

/// Leaves out the tracer and the block layer above, and the system call's entry below.
fn telling_frames(frames: impl Iterator<Item = String>) -> Vec<String> {
    let is_plumbing = |frame: &String| {
        ["bpf_", "traceiter", "submit_b", "blk_", "0x"].iter().any(|part| frame.contains(part))
    };
    let is_entry = |frame: &String| {
        ["ksys_", "_sys_", "do_syscall", "exc_page_fault", "el0_"]
            .iter()
            .any(|part| frame.contains(part))
    };
    frames
        .skip_while(is_plumbing)
        .take_while(|frame| !is_entry(frame))
        .take(SHOWN_KERNEL_FRAMES)
        .collect()
}
