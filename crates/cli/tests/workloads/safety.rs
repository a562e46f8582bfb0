//! A run changes no file of the user's without leave.

use super::builders::*;
use iocause_core::op::OpenFlags;
use iocause_core::units::MIB;
use iocause_core::{FileId, Op};
use iocause_runner::lab::Lab;
use iocause_runner::trial;
use iocause_runner::trial::Overwrite;
use iocause_testkit::{clean_command, entries, need_program, need_root, scratch, succeed};
use iocause_workload::{FileSpec, OpStream, Start, Step, Worker, Workload};
use std::fs;
use std::path::{Path, PathBuf};

fn writing(path: &Path) -> Workload {
    let open = Op::Open { file: FILE, flags: OpenFlags::WRITE | OpenFlags::CREATE };
    workload(named(path, true), vec![worker_of([open, write(0)])])
}

#[track_caller]
fn refusal(workload: &Workload, dir: &Path, overwrite: Overwrite) -> String {
    trial::run(workload, &options(dir, overwrite)).expect_err("a refusal").to_string()
}

#[test]
fn an_existing_file_is_written_or_lengthened_only_with_leave() {
    let dir = scratch();
    let path = dir.path().join("precious");
    fs::write(&path, "keep").unwrap();
    let longer = FileSpec { start: Start::written(BLOCK), ..named(&path, false) };
    let lengthening = workload(longer, vec![worker_of([read(0)])]);
    for workload in [&writing(&path), &lengthening] {
        assert!(refusal(workload, dir.path(), Overwrite::Never).contains("--allow-overwrite"));
        assert_eq!(fs::read(&path).unwrap(), b"keep");
    }
    assert_eq!(complete(&lengthening, dir.path()).counts.read_bytes, Some(BLOCK));
    assert!(fs::read(&path).unwrap().starts_with(b"keep"));
    complete(&writing(&path), dir.path());
    assert!(!fs::read(&path).unwrap().starts_with(b"keep"));
}

#[test]
fn a_file_declared_as_only_read_cannot_be_changed_by_any_op() {
    let dir = scratch();
    let path = dir.path().join("precious");
    fs::write(&path, "keep").unwrap();
    for op in [
        write(0),
        Op::Open { file: FILE, flags: OpenFlags::READ | OpenFlags::TRUNCATE },
        Op::Truncate { file: FILE, len: 0 },
        Op::Unlink { file: FILE },
        Op::Rename { file: FILE, to: FileId(7) },
    ] {
        let trial = attempt(&workload(named(&path, false), vec![worker_of([op])]), dir.path());
        assert!(trial.stopped.is_some(), "{op:?}");
        assert_eq!(fs::read(&path).unwrap(), b"keep", "{op:?}");
    }
}

#[test]
fn a_named_file_that_the_run_made_is_removed_with_its_parents() {
    let dir = scratch();
    let trial =
        trial::run(&writing(&dir.path().join("a/b/new")), &options(dir.path(), Overwrite::Never));
    assert_eq!(trial.unwrap().counts.write_bytes, Some(BLOCK));
    assert_eq!(entries(dir.path()).len(), 0);
}

#[test]
fn no_name_leads_out_of_scratch_space() {
    struct Climbing(Option<Step>);
    impl OpStream for Climbing {
        fn next(&mut self) -> Option<Step> {
            self.0.take()
        }

        fn path(&self, _: FileId, path: &mut PathBuf) {
            path.push("../outside");
        }
    }
    let dir = scratch();
    let create = Op::Open { file: FileId(1), flags: OpenFlags::WRITE | OpenFlags::CREATE };
    let climber = Worker::new("climber", BLOCK, move || Climbing(Some(Step::Do(create))));
    let undeclared = workload(FileSpec::scratch("inside", Start::Absent), vec![climber]);
    assert_eq!(attempt(&undeclared, dir.path()).stopped.unwrap().errno, Some(libc::EPERM));
    let declared =
        workload(FileSpec::scratch("../outside", Start::written(1)), vec![worker_of([])]);
    assert!(refusal(&declared, dir.path(), Overwrite::Allowed).contains("outside the scratch"));

    let link = dir.path().join("link");
    std::os::unix::fs::symlink(dir.path().join("outside"), &link).unwrap();
    assert!(refusal(&writing(&link), dir.path(), Overwrite::Allowed).contains("link to nothing"));
    assert_eq!(entries(dir.path()).len(), 1);
}

#[test]
fn too_little_space_is_refused_before_any_writing() {
    let dir = scratch();
    let output = one_round(dir.path(), "overwrite size=900t").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("this needs 900 TiB"));
    assert!(!output.status.success() && entries(dir.path()).is_empty());
}

struct LoopDevice(PathBuf);

impl Drop for LoopDevice {
    fn drop(&mut self) {
        let _ = clean_command("losetup").arg("--detach").arg(&self.0).status();
    }
}

#[test]
fn a_block_device_needs_the_flag_and_a_mounted_one_is_never_written() {
    if !need_root() || !need_program("losetup") || !need_program("mkfs.ext4") {
        return;
    }
    let dir = scratch();
    let image = dir.path().join("image");
    fs::File::create(&image).unwrap().set_len(MIB).unwrap();
    let attached = succeed(clean_command("losetup").args(["--find", "--show"]).arg(&image));
    let device = LoopDevice(String::from_utf8(attached.stdout).unwrap().trim().into());
    let is_blank = || fs::read(&device.0).unwrap().iter().all(|byte| *byte == 0);
    assert!(
        refusal(&writing(&device.0), dir.path(), Overwrite::RegularFiles).contains("is a device")
    );
    assert!(is_blank());
    trial::run(&writing(&device.0), &options(dir.path(), Overwrite::Allowed)).unwrap();
    assert!(!is_blank());

    let lab = Lab::create(&"fs=ext4,size=32m".parse().unwrap(), dir.path()).unwrap();
    let sysfs = iocause_sys::environment::device_directory(lab.path()).unwrap();
    let mounted = Path::new("/dev").join(sysfs.file_name().unwrap());
    let checked = trial::check(&writing(&mounted), &options(dir.path(), Overwrite::Allowed));
    assert!(checked.unwrap_err().to_string().contains("is mounted"));
}

#[test]
fn an_existing_file_is_not_reached_through_a_folder_that_the_run_would_make() {
    let dir = scratch();
    let workload = writing(&dir.path().join("new/../precious"));
    fs::write(dir.path().join("precious"), "keep").unwrap();
    assert!(refusal(&workload, dir.path(), Overwrite::Never).contains("climbs out"));
}
