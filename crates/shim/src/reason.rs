//! Why a file's writes were not held.

macro_rules! reasons {
    ($($name:ident => $text:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Reason {
            $($name,)*
        }

        impl Reason {
            const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn text(self) -> &'static str {
                match self {
                    $(Self::$name => $text,)*
                }
            }
        }
    };
}

reasons! {
    Shared => "it is shared with another process, or was opened twice",
    Forked => "its writer started another process while it was open",
    Locked => "the program takes file locks, a sign of sharing",
    Mapped => "it was mapped with mmap",
    Stdio => "it is used through stdio, whose calls the shim cannot see",
    AsyncIo => "the program uses asynchronous I/O, which the shim cannot see",
    Go => "the program is written in Go, whose calls the shim cannot see",
    DirectBinding => "the program loads libc by name, or binds a library straight to it, \
        so it can make calls that the shim cannot see",
    Changed => "a writer that the shim cannot see changed it while bytes were held; \
        if both wrote the same bytes, the older ones may have won",
    WriteFailed => "a write to it failed",
    SizeLimit => "it is larger than the process's limit on file size",
    Synchronous => "its writes are synchronous, and a flush is never delayed",
    Direct => "it is open for direct I/O",
    Appending => "its writes add to its end, where there is nothing to read first",
    WholeBlocks => "its writes are large or cover whole blocks already",
    Scattered => "its writes do not follow one another, or each is followed by a flush, \
        a read, a pause or a message",
    OtherNames => "it is deleted, or has several hard links",
    NotStorage => "it is not on a filesystem that stores data",
    TooManyAtOnce => "more than 64 files were being gathered at once",
    Ending => "its writer outlived the command, or was exiting",
}

impl Reason {
    /// Never 0, which stands for no reason.
    pub(crate) fn code(self) -> u32 {
        self as u32 + 1
    }

    pub(crate) fn from_code(code: u32) -> Option<Self> {
        Self::ALL.get(code.checked_sub(1)? as usize).copied()
    }
}
