//! The mount table, as the calling thread sees it.

use iocause_core::text::from_bytes;
use rustix::fs::{AtFlags, CWD, StatxFlags};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq)]
pub struct Mount {
    id: u64,
    pub device: u64,
    /// The directory of the filesystem that is mounted.
    pub root: PathBuf,
    pub point: PathBuf,
    pub filesystem: String,
    pub source: String,
    /// The mount's own, then its filesystem's.
    pub options: String,
}

pub fn all() -> Vec<Mount> {
    parse_table(&std::fs::read("/proc/thread-self/mountinfo").unwrap_or_default())
}

/// The mounts in the text of any process's `mountinfo`.
pub fn parse_table(table: &[u8]) -> Vec<Mount> {
    table.split(|byte| *byte == b'\n').filter_map(Mount::parse).collect()
}

impl Mount {
    pub fn holding(path: &Path) -> Option<Self> {
        let file = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID).ok()?;
        // Kernels before 5.8 give no mount id.
        let has_id = file.stx_mask & StatxFlags::MNT_ID.bits() != 0;
        let device = rustix::fs::makedev(file.stx_dev_major, file.stx_dev_minor);
        all()
            .into_iter()
            .find(|mount| if has_id { mount.id == file.stx_mnt_id } else { mount.device == device })
    }

    /// The directories that an overlay is made of, as its maker named them, the upper one first.
    pub fn layers(&self) -> Vec<PathBuf> {
        let named = |key| self.options.split(',').filter_map(move |it| it.strip_prefix(key));
        let lower = named("lowerdir=").flat_map(|list| list.split(':'));
        let layers = named("upperdir=").chain(lower).chain(named("lowerdir+="));
        layers.filter(|layer| !layer.is_empty()).map(|layer| unescape(layer.as_bytes())).collect()
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<&[u8]> = line.split(|byte| *byte == b' ').collect();
        let dash = fields.iter().position(|field| *field == b"-")?;
        let text = |index: usize| fields.get(index).map(|field| from_bytes(field));
        let (device, own_options, shared_options) = (text(2)?, text(5)?, text(dash + 3)?);
        let (major, minor) = device.split_once(':')?;
        let mut options: Vec<&str> = own_options.split(',').collect();
        options.extend(shared_options.split(',').filter(|option| !matches!(*option, "rw" | "ro")));
        Some(Self {
            id: text(0)?.parse().ok()?,
            device: rustix::fs::makedev(major.parse().ok()?, minor.parse().ok()?),
            root: unescape(fields[3]),
            point: unescape(fields[4]),
            filesystem: text(dash + 1)?,
            source: text(dash + 2)?,
            options: options.join(","),
        })
    }
}

/// The table writes spaces, newlines and backslashes as three octal digits after a backslash.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.extend(u8::from_str_radix(&from_bytes(digits), 8));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_joins_its_own_options_with_its_filesystems() {
        let line = b"36 35 98:0 / /mnt\\040a rw,noatime master:1 - ext4 /dev/sda1 rw,sync";
        let mount = Mount::parse(line).unwrap();
        assert_eq!((&*mount.filesystem, &*mount.source), ("ext4", "/dev/sda1"));
        assert_eq!(mount.options, "rw,noatime,sync");
        assert_eq!(mount.point, Path::new("/mnt a"));
    }

    #[test]
    fn an_overlay_lists_its_layers_and_odd_lines_are_left_out() {
        let table = b"- - -\n1 2 3\n\xff\n\
            9 1 0:50 / /m rw - overlay overlay rw,lowerdir=/a:/b\\040c,upperdir=/u,workdir=/w\n";
        let [overlay] = &parse_table(table)[..] else { panic!() };
        assert_eq!(overlay.layers(), ["/u", "/a", "/b c"].map(PathBuf::from));
    }
}
