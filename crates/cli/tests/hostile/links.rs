//! Nothing that another user plants, or that a trace names, leads a write outside scratch space.

use iocause_testkit::{
    NOBODY, assert_fails, comes_true, entries, iocause, need_root, scratch, succeed,
};
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tempfile::TempDir;

/// A directory that holds one file, and must stay as it is.
struct Precious(TempDir);

impl Precious {
    const DATA: [u8; 4096] = [7; 4096];

    fn new() -> Self {
        let precious = Self(scratch());
        fs::write(precious.file(), Self::DATA).unwrap();
        precious
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("file")
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert_eq!(entries(self.0.path()), ["file"]);
        assert!(fs::read(self.file()).unwrap() == Self::DATA);
    }
}

fn plant(link: &Path, target: &Path) {
    symlink(target, link).unwrap();
    lchown(link, Some(NOBODY), None).unwrap();
}

#[test]
fn another_users_link_is_refused() {
    if !need_root() {
        return;
    }
    let (shared, precious) = (scratch(), Precious::new());
    let dir = shared.path();
    plant(&dir.join("a.0.0"), &precious.file());
    plant(&dir.join("folder"), precious.0.path());
    symlink("a.0.0", dir.join("ours")).unwrap();
    fs::write(dir.join("job.fio"), "[a]\nrw=write\nsize=8k\nfilename=a.0.0").unwrap();
    fs::write(dir.join("config"), "set location folder\nrun\n").unwrap();
    for (arguments, status) in [
        ("compat fio --name=a --rw=write --size=8k", 2),
        ("compat fio --name=a --rw=read --size=8k", 2),
        ("compat fio --name=a --rw=write --size=8k --filename=ours", 2),
        ("compat fio --name=a --rw=write --size=8k --filename=folder/file", 2),
        ("compat postmark config", 2),
        ("run job.fio --allow-overwrite", 2),
        ("receive a.0.0 4k 1", 2),
        ("run overwrite --set size=8k --dir folder", 2),
        ("explain --demo --dir folder", 2),
        ("run overwrite --plan --json folder/file", 2),
    ] {
        assert_fails(&mut iocause(dir, arguments), status, "another user's link");
        precious.assert_untouched();
    }
}

#[test]
fn the_users_own_link_is_followed() {
    let (dir, elsewhere) = (scratch(), Precious::new());
    symlink(elsewhere.file(), dir.path().join("a.0.0")).unwrap();
    succeed(&mut iocause(dir.path(), "compat fio --name=a --rw=write --size=8k"));
    assert_eq!(elsewhere.file().metadata().unwrap().len(), 8192);
}

#[test]
fn a_link_planted_during_a_run_is_not_followed() {
    let (dir, precious) = (scratch(), Precious::new());
    let jobs = "compat fio --rw=write --size=4k --name=first --name=second --create_on_open=1 --startdelay=2";
    let mut run =
        iocause(dir.path(), jobs).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    assert!(comes_true(|| dir.path().join("first.0.0").exists()));
    // On a very slow machine the job may come first, and then there is no link to follow.
    let is_planted = symlink(precious.file(), dir.path().join("second.0.0")).is_ok();
    assert_eq!(run.wait().unwrap().success(), !is_planted);
    precious.assert_untouched();
}

#[test]
fn a_scratch_directory_swapped_for_a_link_is_not_followed() {
    let (dir, precious) = (scratch(), Precious::new());
    fs::write(dir.path().join("job.fio"), "[a]\nfilename=first:file\nfilesize=128m\nnumber_ios=1")
        .unwrap();
    let mut command = iocause(dir.path(), "run job.fio --rounds 1");
    let mut run = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let laying_out = || {
        let mut paths = entries(dir.path()).into_iter().map(|name| dir.path().join(name));
        paths.find(|path| path.join("first").exists())
    };
    assert!(comes_true(|| {
        laying_out().is_some_and(|ours| {
            fs::rename(&ours, dir.path().join("moved")).is_ok()
                && symlink(precious.0.path(), ours).is_ok()
        })
    }));
    run.wait().unwrap();
    precious.assert_untouched();
}

#[test]
fn a_result_replaces_what_was_planted_at_its_name() {
    if !need_root() {
        return;
    }
    let (shared, precious) = (scratch(), Precious::new());
    let result = shared.path().join("a_bw.1.log");
    for arguments in [
        "run overwrite --plan --json a_bw.1.log",
        "explain --record a_bw.1.log -- true",
        "compat fio --name=a --size=4k --output=a_bw.1.log",
        "compat fio --name=a --size=4k --write_bw_log",
    ] {
        plant(&result, &precious.file());
        succeed(&mut iocause(shared.path(), arguments));
        precious.assert_untouched();
        assert!(!result.is_symlink(), "{arguments}");

        chown(&result, Some(NOBODY), None).unwrap();
        fs::set_permissions(&result, fs::Permissions::from_mode(0o6777)).unwrap();
        succeed(&mut iocause(shared.path(), arguments));
        assert_eq!(result.metadata().unwrap().mode() & 0o7111, 0, "{arguments}");
        fs::remove_file(&result).unwrap();
    }
}

#[test]
fn a_trace_cannot_name_a_path_outside() {
    let (dir, precious) = (scratch(), Precious::new());
    let climbing = Path::new("..").join(precious.0.path().file_name().unwrap());
    let (mut iolog, mut strace) = ("fio version 2 iolog\n".to_owned(), String::new());
    for folder in [precious.0.path(), &climbing] {
        for path in ["file", "new", "deep/new"].map(|name| folder.join(name).display().to_string())
        {
            iolog += &format!("{path} add\n{path} open\n{path} write 0 100\n{path} close\n");
            strace += &format!(
                "open(\"{path}\", O_RDWR|O_CREAT|O_TRUNC, 0600) = 3\nwrite(3, \"x\", 1) = 1\nclose(3) = 0\n\
                 rename(\"{path}\", \"{path}2\") = 0\nmkdir(\"{path}\", 0777) = 0\nunlink(\"{path}2\") = 0\n"
            );
        }
    }
    for (name, text) in [("iolog", &*iolog), ("strace", &strace), ("job", "[a]\nread_iolog=iolog")]
    {
        fs::write(dir.path().join(name), text).unwrap();
    }
    let changed = || precious.0.path().metadata().unwrap().modified().unwrap();
    let before = changed();
    for arguments in [
        "run iolog --rounds 1 --allow-overwrite",
        "run strace --rounds 1 --allow-overwrite",
        "run job --rounds 1 --allow-overwrite",
        "explain --trace strace --record recording --prove --budget 1s",
        "run recording --rounds 1 --allow-overwrite",
    ] {
        succeed(&mut iocause(dir.path(), arguments));
        precious.assert_untouched();
        assert_eq!(changed(), before, "{arguments} made a file outside");
    }
    assert_eq!(entries(dir.path()), ["iolog", "job", "recording", "strace"]);
}

#[test]
fn a_result_does_not_replace_a_file_that_the_command_works_on() {
    let dir = scratch();
    fs::write(dir.path().join("data"), [7; 4096]).unwrap();
    fs::write(dir.path().join("job.fio"), "[a]\nfilename=data\nrw=read\n").unwrap();
    for line in [
        "run job.fio --json data",
        "receive data 4k 1 --json data",
        "fix --coalesce data --json data -- true",
    ] {
        assert_fails(&mut iocause(dir.path(), line), 2, "will not be overwritten");
    }
    assert_eq!(fs::read(dir.path().join("data")).unwrap(), [7; 4096]);
    assert_fails(&mut iocause(dir.path(), "explain --json absent/a -- true"), 125, "cannot write");
}
