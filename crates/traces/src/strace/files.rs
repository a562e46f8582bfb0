//! What the log has shown of each file.

use crate::syscalls::is_block_device;
use iocause_core::event::{Event, EventSink, FileInfo, FileKind};
use iocause_core::file_table::{FileTable, LruMap};
use iocause_core::op::FileId;
use std::cell::{Cell, Ref, RefCell};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;

#[derive(Debug)]
pub struct File {
    /// It changes with a rename, which descriptors follow.
    path: RefCell<PathBuf>,
    /// Its id, and the newest id that the table had given out when that was looked up.
    id: Cell<Option<(FileId, FileId)>>,
    kind: Cell<FileKind>,
    /// The size when first touched. It can be learned until the program changes the file.
    first_size_bytes: Cell<Option<u64>>,
    is_changed: Cell<bool>,
    /// Its size now, or the least that it can be.
    pub size_bytes: Cell<u64>,
    pub is_size_exact: Cell<bool>,
    /// Where the last read or write ended: the best guess for a cursor that was never shown.
    pub last_offset: Cell<u64>,
    pub is_absent: Cell<bool>,
}

impl File {
    pub fn path(&self) -> Ref<'_, PathBuf> {
        self.path.borrow()
    }

    pub fn resize(&self, size_bytes: u64) {
        self.is_changed.set(true);
        self.size_bytes.set(size_bytes);
        self.is_size_exact.set(true);
    }

    pub fn extend_to(&self, end: u64) {
        self.is_changed.set(true);
        self.size_bytes.set(self.size_bytes.get().max(end));
    }

    pub fn is_data(&self) -> bool {
        self.kind.get() == FileKind::Data
    }
}

/// Announces each file before its first use, and again when more is known of it.
pub struct Files {
    table: FileTable,
    newest_id: FileId,
    by_path: LruMap<Vec<u8>, Rc<File>>,
}

impl Files {
    pub fn new() -> Self {
        let by_path = LruMap::new(FileTable::REMEMBERED_PATHS / 2);
        Self { table: FileTable::default(), newest_id: FileId(0), by_path }
    }

    pub fn named(&mut self, path: PathBuf) -> Rc<File> {
        let name = path.as_os_str().as_bytes();
        if let Some(file) = self.by_path.get(name) {
            return Rc::clone(file);
        }
        let name = name.to_vec();
        let file = Rc::new(File {
            kind: kind_by_name(&name).into(),
            path: path.into(),
            id: None.into(),
            first_size_bytes: None.into(),
            is_changed: false.into(),
            size_bytes: 0.into(),
            is_size_exact: false.into(),
            last_offset: 0.into(),
            is_absent: false.into(),
        });
        self.by_path.insert(name, Rc::clone(&file));
        file
    }

    pub fn id(&mut self, file: &File, sink: &mut dyn EventSink) -> FileId {
        // The table forgets nothing until it learns something, which spares hashing the path.
        if let Some((id, newest_then)) = file.id.get()
            && newest_then == self.newest_id
        {
            return id;
        }
        let (id, is_new) = self.table.id(&file.path());
        if is_new {
            self.newest_id = id;
            announce(id, file, sink);
        }
        file.id.set(Some((id, self.newest_id)));
        id
    }

    pub fn rename(&mut self, file: &Rc<File>, new_path: PathBuf) {
        let new_name = new_path.as_os_str().as_bytes().to_vec();
        let old_path = file.path.replace(new_path);
        self.by_path.remove(old_path.as_os_str().as_bytes());
        self.named(old_path).is_absent.set(true);
        self.by_path.insert(new_name, Rc::clone(file));
        file.id.set(None);
        file.first_size_bytes.set(None);
        file.is_changed.set(true);
    }

    pub fn learn_size(&mut self, file: &File, size_bytes: u64, sink: &mut dyn EventSink) {
        file.size_bytes.set(size_bytes);
        file.is_size_exact.set(true);
        if !file.is_changed.get() && file.first_size_bytes.get().is_none() {
            file.first_size_bytes.set(Some(size_bytes));
            self.announce_again(file, sink);
        }
    }

    pub fn learn_kind(&mut self, file: &File, kind: FileKind, sink: &mut dyn EventSink) {
        if file.kind.replace(kind) != kind {
            self.announce_again(file, sink);
        }
    }

    fn announce_again(&mut self, file: &File, sink: &mut dyn EventSink) {
        if file.id.get().is_some() {
            announce(self.id(file, sink), file, sink);
        }
    }
}

fn announce(id: FileId, file: &File, sink: &mut dyn EventSink) {
    sink.record(&Event::File(FileInfo {
        kind: file.kind.get(),
        size_bytes: file.first_size_bytes.get(),
        ..FileInfo::named(id, file.path().clone())
    }));
}

fn kind_by_name(name: &[u8]) -> FileKind {
    let last = name.rsplit(|byte| *byte == b'/').next().unwrap_or(name);
    let versionless = last.iter().rposition(|byte| !matches!(byte, b'0'..=b'9' | b'.'));
    if name.starts_with(b"/dev/shm/") {
        FileKind::Memory
    } else if name.strip_prefix(b"/dev/").is_some_and(is_block_device) {
        FileKind::BlockDevice
    } else if versionless.is_some_and(|end| last[..=end].ends_with(b".so")) {
        FileKind::Code
    } else {
        FileKind::Data
    }
}
