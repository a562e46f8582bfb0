//! `CachedFile` as a stand-in for `File`.

use iocause_cache::{CachedFile, Options};
use iocause_testkit::scratch;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

#[test]
fn the_cursor_moves_as_a_files_does() {
    fn exercise(mut file: impl Read + Write + Seek) -> Vec<u8> {
        file.write_all(b"hello, world").unwrap();
        assert_eq!(file.seek(SeekFrom::End(5000)).unwrap(), 5012);
        assert_eq!(file.read(&mut [0; 4]).unwrap(), 0);
        file.write_all(b"end").unwrap();
        assert_eq!(
            file.seek(SeekFrom::Current(-9000)).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        assert_eq!(file.seek(SeekFrom::Current(-5008)).unwrap(), 7);
        let mut rest = Vec::new();
        file.read_to_end(&mut rest).unwrap();
        rest
    }
    let dir = scratch();
    let (plain, cached) = (dir.path().join("plain"), dir.path().join("cached"));
    let expected = exercise(File::create_new(&plain).unwrap());
    for direct in [false, true] {
        assert_eq!(exercise(Options::new().direct(direct).create(&cached).unwrap()), expected);
        assert_eq!(fs::read(&cached).unwrap(), fs::read(&plain).unwrap(), "a drop flushes");
    }
}

#[test]
fn a_file_that_cannot_be_cached_is_refused_at_once() {
    let dir = scratch();
    let path = dir.path().join("data");
    let write_only = File::create(&path);
    let appending = File::options().read(true).append(true).open(&path);
    for file in [write_only, appending, File::open(dir.path())] {
        assert_eq!(Options::new().wrap(file.unwrap()).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn a_write_that_could_never_land_is_refused_at_once() {
    let dir = scratch();
    let path = dir.path().join("data");
    let file = CachedFile::create(&path).unwrap();
    assert_eq!(file.write_at(b"far", i64::MAX as u64).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!((file.write_at(b"", 1 << 40).unwrap(), file.len()), (0, 0));
    let read_only = Options::new().wrap(File::open(&path).unwrap()).unwrap();
    assert_eq!(read_only.write_at(b"no", 0).unwrap_err().raw_os_error(), Some(libc::EBADF));
}

#[test]
fn a_synchronous_file_holds_nothing_back() {
    use std::os::unix::fs::OpenOptionsExt;
    let dir = scratch();
    let path = dir.path().join("data");
    let mut open = File::options();
    open.read(true).write(true).create(true).custom_flags(libc::O_DSYNC);
    let file = Options::new().wrap(open.open(&path).unwrap()).unwrap();
    file.write_all_at(b"now", 0).unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"now");
}
