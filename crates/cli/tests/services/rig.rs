//! A cgroup and a disk of a test's own.

use iocause_testkit::{Place, clean_command, comes_true, need_root, printed, skip};
use std::fs;
use std::path::{Path, PathBuf};

/// A new child of this process's cgroup, with whatever is made below it.
pub struct Group(pub PathBuf);

impl Group {
    /// In the hierarchy of version 1 that has `controller`, or for `""` in that of version 2.
    pub fn new(controller: &str, place: &Place) -> Option<Self> {
        let is_it = |mount: &iocause_sys::mounts::Mount| match controller {
            "" => mount.filesystem == "cgroup2",
            _ => {
                mount.filesystem == "cgroup" && mount.options.split(',').any(|it| it == controller)
            }
        };
        let Some(mount) =
            iocause_sys::mounts::all().into_iter().find(is_it).filter(|_| need_root())
        else {
            skip(&format!("it needs the cgroup hierarchy '{controller}'"));
            return None;
        };
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own =
            own.lines().find_map(|line| line.split_once(&format!(":{controller}:/"))).unwrap().1;
        let name = format!("iocause-test{}", place.dir().file_name().unwrap().display());
        let directory = mount.point.join(own).join(name);
        fs::create_dir(&directory).unwrap();
        Some(Self(directory))
    }

    /// The words with which a shell enters a cgroup below this one, which is made if need be.
    pub fn enter(&self, below: &str) -> String {
        fs::create_dir_all(self.0.join(below)).unwrap();
        format!("echo $$ >'{}/cgroup.procs';", self.0.join(below).display())
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = comes_true(|| remove(&self.0));
    }
}

fn remove(directory: &Path) -> bool {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter(|entry| entry.path().is_dir()).for_each(|entry| _ = remove(&entry.path()));
    fs::remove_dir(directory).is_ok() || !directory.exists()
}

/// A loop device with ext4 on it, mounted at `disk` in a place.
pub struct Disk {
    pub node: String,
    point: PathBuf,
}

impl Disk {
    pub fn new(place: &Place) -> Self {
        place.shell("truncate -s 256m image; mkfs.ext4 -q -b 4096 -N 40000 image; mkdir disk; mount -o loop,noinit_itable image disk");
        let node = printed(place.command("findmnt").args(["-no", "SOURCE", "disk"]));
        Self { node: node.trim().to_owned(), point: place.path("disk") }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = clean_command("fsfreeze").arg("-u").arg(&self.point).output();
        let _ = clean_command("umount").arg("-l").arg(&self.point).output();
    }
}
