//! Tells from a program's file whether the shim can see its writes.

use iocause_core::text::from_os;
use iocause_sys::launch::locate;
use object::elf::{ELF_NOTE_GO, FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{NativeEndian, ReadCache};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Obstacle {
    Go,
    Static,
    Setuid,
    /// Built for another word size or another C library.
    Foreign,
}

impl Obstacle {
    /// The loader of such a program would complain about the shim, or give up.
    pub fn forbids_preloading(self) -> bool {
        self == Self::Foreign
    }

    pub fn describe(self, program: &OsStr) -> String {
        let why = match self {
            Self::Go => "is written in Go, which makes its system calls without libc",
            Self::Static => "is a static binary, so nothing can be preloaded into it",
            Self::Setuid => "is setuid or setgid, so the loader ignores preloaded libraries",
            Self::Foreign => "is not a 64-bit glibc program",
        };
        format!("{} {why}", from_os(program))
    }
}

pub(super) fn obstacle(program: &OsStr) -> Option<Obstacle> {
    let path = locate(program)?;
    let about = path.metadata().ok().filter(|about| about.is_file())?;
    let sets_user =
        about.mode() & libc::S_ISUID != 0 && about.uid() != rustix::process::getuid().as_raw();
    let sets_group =
        about.mode() & libc::S_ISGID != 0 && about.gid() != rustix::process::getgid().as_raw();
    if sets_user || sets_group {
        return Some(Obstacle::Setuid);
    }
    let (file, mut magic) = (File::open(path).ok()?, [0; 4]);
    file.read_exact_at(&mut magic, 0).ok().filter(|()| magic == object::elf::ELFMAG)?;
    elf_obstacle(&ReadCache::new(file)).unwrap_or(Some(Obstacle::Foreign))
}

fn elf_obstacle(data: &ReadCache<File>) -> object::Result<Option<Obstacle>> {
    let header = FileHeader64::<NativeEndian>::parse(data)?;
    let endian = header.endian()?;
    let segments = header.program_headers(endian, data)?;
    let loader = segments.iter().find(|segment| segment.p_type(endian) == PT_INTERP);
    let loader = loader.map(|segment| segment.interpreter(endian, data)).transpose()?.flatten();
    if loader.is_some_and(|path| memchr::memmem::find(path, b"ld-musl").is_some()) {
        return Ok(Some(Obstacle::Foreign));
    }
    for segment in segments {
        let Ok(Some(mut notes)) = segment.notes(endian, data) else { continue };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == ELF_NOTE_GO {
                return Ok(Some(Obstacle::Go));
            }
        }
    }
    Ok(loader.is_none().then_some(Obstacle::Static))
}
