//! The file that `--learn` keeps: what a program waited for, in order.
//!
//! Numbers are little-endian. After [`PrefetchList::MAGIC`] come a `u32` version, `u32` counts of
//! files and of entries, the files, the entries, and a CRC-32 of all that goes before it.
//!
//! | Record | Fields |
//! |---|---|
//! | A file | `u64` inode number, `u64` size, `i64` modification time in ns, `u16` length, path |
//! | An entry | `u32` index of its file, `u8` kind; for data, a `u64` offset and a `u32` length |

use super::need::{MAX_RANGE_BYTES, Need, Stamp};
use iocause_core::units::{show_bytes, show_count};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

const VERSION: u32 = 1;
const INODE: u8 = 0;
const LISTING: u8 = 1;
const DATA: u8 = 2;
const HEADER_BYTES: usize = PrefetchList::MAGIC.len() + 12;
const CHECKSUM_BYTES: usize = 4;
const FILE_BYTES: usize = 26;
const LARGEST_ENTRY_BYTES: usize = 17;
const MAX_PATH_BYTES: usize = libc::PATH_MAX as usize - 1;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ListError {
    #[error(
        "it is not a list that `iocause fix --learn` wrote, and is left as it is; name another file"
    )]
    Foreign,
    #[error(
        "the list has version {0}, and this iocause reads only version {VERSION}; upgrade, or name another file"
    )]
    Version(u32),
    #[error(
        "the list is over the limit of {} and {} entries; remove it to learn afresh",
        show_bytes(PrefetchList::MAX_BYTES as u64),
        show_count(PrefetchList::MAX_ENTRIES as u64)
    )]
    TooLarge,
    #[error("the list is damaged at byte {offset}: {what}; remove it to learn afresh")]
    Damaged { offset: usize, what: &'static str },
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PrefetchList {
    pub(super) files: Vec<ListedFile>,
    pub(super) entries: Vec<Entry>,
    path_bytes: usize,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct ListedFile {
    pub path: Arc<Path>,
    /// All zeros where none of its data is listed.
    pub stamp: Stamp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Entry {
    pub file: u32,
    pub need: Need,
}

impl PrefetchList {
    pub const MAGIC: &[u8; 16] = b"iocause-learned\0";
    pub const MAX_BYTES: usize = 64 << 20;
    pub const MAX_ENTRIES: usize = 1 << 20;

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether a file of any name, with one entry, would still be within the limits.
    pub(super) fn has_room(&self) -> bool {
        let records =
            (self.files.len() + 1) * FILE_BYTES + (self.entries.len() + 1) * LARGEST_ENTRY_BYTES;
        let bytes = HEADER_BYTES + records + self.path_bytes + MAX_PATH_BYTES + CHECKSUM_BYTES;
        self.entries.len().max(self.files.len()) < Self::MAX_ENTRIES && bytes <= Self::MAX_BYTES
    }

    /// Returns its index, unless its path is one that a list cannot hold.
    pub(super) fn add_file(&mut self, file: ListedFile) -> Option<u32> {
        let path = file.path.as_os_str().as_bytes();
        is_valid(path).then_some(())?;
        self.path_bytes += path.len();
        self.files.push(file);
        Some(self.files.len() as u32 - 1)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Self::MAGIC.to_vec();
        for number in [VERSION, self.files.len() as u32, self.entries.len() as u32] {
            bytes.extend(number.to_le_bytes());
        }
        for ListedFile { path, stamp } in &self.files {
            bytes.extend(stamp.inode_number.to_le_bytes());
            bytes.extend(stamp.size_bytes.to_le_bytes());
            bytes.extend(stamp.modified_ns.to_le_bytes());
            bytes.extend((path.as_os_str().len() as u16).to_le_bytes());
            bytes.extend(path.as_os_str().as_bytes());
        }
        for Entry { file, need } in &self.entries {
            bytes.extend(file.to_le_bytes());
            match need {
                Need::Inode => bytes.push(INODE),
                Need::Listing => bytes.push(LISTING),
                Need::Data(range) => {
                    bytes.push(DATA);
                    bytes.extend(range.start.to_le_bytes());
                    bytes.extend(((range.end - range.start) as u32).to_le_bytes());
                }
            }
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, ListError> {
        if !bytes.starts_with(Self::MAGIC) {
            return Err(ListError::Foreign);
        }
        let mut reader = Reader { bytes, offset: Self::MAGIC.len() };
        match reader.u32()? {
            VERSION => {}
            other => return Err(ListError::Version(other)),
        }
        if bytes.len() > Self::MAX_BYTES {
            return Err(ListError::TooLarge);
        }
        let (files, entries) = (reader.u32()?, reader.u32()?);
        if files.max(entries) as usize > Self::MAX_ENTRIES {
            return Err(ListError::TooLarge);
        }
        let mut list = Self::default();
        for _ in 0..files {
            let file = reader.file()?;
            list.add_file(file).ok_or(reader.damage("a path is not a plain, absolute one"))?;
        }
        for _ in 0..entries {
            list.entries.push(reader.entry(files)?);
        }
        let checksum = crc32fast::hash(&bytes[..reader.offset]);
        if reader.u32()? != checksum {
            return Err(reader.damage("the checksum does not match"));
        }
        if reader.offset < bytes.len() {
            return Err(reader.damage("there are bytes after its end"));
        }
        Ok(list)
    }
}

fn is_valid(path: &[u8]) -> bool {
    path.starts_with(b"/") && path.len() <= MAX_PATH_BYTES && !path.contains(&0)
}

struct Reader<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Reader<'a> {
    fn damage(&self, what: &'static str) -> ListError {
        ListError::Damaged { offset: self.offset, what }
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8], ListError> {
        let taken = self.bytes[self.offset..].get(..len).ok_or(self.damage("it ends early"))?;
        self.offset += len;
        Ok(taken)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], ListError> {
        Ok(self.take(N)?.try_into().expect("as many bytes as were asked for"))
    }

    fn u32(&mut self) -> Result<u32, ListError> {
        self.array().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64, ListError> {
        self.array().map(u64::from_le_bytes)
    }

    fn file(&mut self) -> Result<ListedFile, ListError> {
        let (inode_number, size_bytes) = (self.u64()?, self.u64()?);
        let stamp = Stamp { inode_number, size_bytes, modified_ns: self.u64()?.cast_signed() };
        let len = u16::from_le_bytes(self.array()?);
        Ok(ListedFile { path: Path::new(OsStr::from_bytes(self.take(len.into())?)).into(), stamp })
    }

    fn entry(&mut self, files: u32) -> Result<Entry, ListError> {
        let file = self.u32()?;
        if file >= files {
            return Err(self.damage("an entry names no file"));
        }
        let need = match self.array()? {
            [INODE] => Need::Inode,
            [LISTING] => Need::Listing,
            [DATA] => {
                let (offset, len) = (self.u64()?, u64::from(self.u32()?));
                if !(1..=MAX_RANGE_BYTES).contains(&len) || offset > i64::MAX as u64 - len {
                    return Err(self.damage("a range is empty or too large"));
                }
                Need::Data(offset..offset + len)
            }
            _ => return Err(self.damage("an entry is of no known kind")),
        };
        Ok(Entry { file, need })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What version 1 wrote. It must always be read.
    const FIXTURE: &[u8] = include_bytes!("../../fixtures/version-1.list");

    fn example() -> PrefetchList {
        let mut list = PrefetchList::default();
        let stamp = Stamp { inode_number: 12, size_bytes: 1 << 40, modified_ns: -1 };
        for (path, stamp) in [(&b"/srv/db"[..], Stamp::default()), (b"/srv/db/heap\n\xff", stamp)] {
            list.add_file(ListedFile { path: Path::new(OsStr::from_bytes(path)).into(), stamp });
        }
        let far = 1 << 39;
        let needs = [(0, Need::Listing), (1, Need::Inode), (1, Need::Data(far..far + 8192))];
        list.entries.extend(needs.map(|(file, need)| Entry { file, need }));
        list
    }

    #[test]
    fn version_1_is_read_and_written() {
        assert_eq!(PrefetchList::parse(FIXTURE), Ok(example()));
        assert_eq!(example().to_bytes(), FIXTURE);
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_refused() {
        for place in 0..FIXTURE.len() {
            assert!(PrefetchList::parse(&FIXTURE[..place]).is_err());
            for bit in 0..8 {
                let mut bytes = FIXTURE.to_vec();
                bytes[place] ^= 1 << bit;
                assert!(PrefetchList::parse(&bytes).is_err(), "byte {place}, bit {bit}");
            }
        }
        assert!(PrefetchList::parse(&[FIXTURE, b"\n"].concat()).is_err());
    }

    #[test]
    fn a_list_that_was_filled_to_the_brim_can_be_read() {
        let mut list = PrefetchList::default();
        let path: Arc<Path> = Path::new(&"/long".repeat(800)).into();
        while list.has_room() {
            let file = list.add_file(ListedFile { path: path.clone(), stamp: Stamp::default() });
            list.entries.push(Entry { file: file.unwrap(), need: Need::Data(0..1) });
        }
        assert_eq!(PrefetchList::parse(&list.to_bytes()).unwrap().entries, list.entries);
    }
}
