//! A copy of the source to install from, and a way to run what was installed without any source.

use iocause_testkit::{clean_command, succeed};
use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

const OPT_LEVEL: &str = "CARGO_PROFILE_RELEASE_OPT_LEVEL";

fn original() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// Holds the copy, Cargo's clones of it, and all that is built from them.
fn workshop() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("install")
}

/// A git repository of the working tree, removed when dropped. Every copy has the same path, times
/// and commit, so that Cargo builds it once.
pub struct Checkout {
    _turn: MutexGuard<'static, ()>,
}

impl Checkout {
    pub fn copy() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let checkout = Self { _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) };
        checkout.remove();
        fs::create_dir_all(checkout.path()).unwrap();
        let script = r#"
            tar -c -C "$0" --format=posix --exclude=./target --exclude=.git --exclude-caches-all . | tar -x
            export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_DATE='2020-01-01T00:00:00Z'
            git init -q; git add -A; git -c user.name=test -c user.email=test commit -qm copy
            # Cargo would reuse what it built from an earlier commit at the same URL.
            if ! git rev-parse HEAD | cmp -s - ../commit; then
                rm -rf ../target/*/.fingerprint/iocause* ../home/git
                git rev-parse HEAD >../commit
            fi
            mkdir -p ../home
            for name in registry config.toml; do
                [ ! -e "$1/$name" ] || ln -sfT "$1/$name" "../home/$name"
            done"#;
        let home = env::var_os("CARGO_HOME").map(PathBuf::from);
        let home = home.unwrap_or_else(|| env::home_dir().unwrap().join(".cargo"));
        succeed(checkout.command("bash").args(["-ec", script]).args([original(), home]));
        checkout
    }

    pub fn path(&self) -> PathBuf {
        workshop().join("checkout")
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.path().display())
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = clean_command(program);
        command.current_dir(self.path());
        command.env("CARGO_HOME", workshop().join("home"));
        command.env("CARGO_TARGET_DIR", workshop().join("target"));
        command.env(OPT_LEVEL, env::var_os(OPT_LEVEL).unwrap_or("0".into()));
        command
    }

    fn remove(&self) {
        // It is absent unless an earlier run was killed.
        let _ = fs::remove_dir_all(self.path());
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        self.remove();
    }
}

/// Runs `program` in a mount namespace where empty folders cover all source and all builds.
pub fn with_source_hidden(program: &Path) -> Command {
    let script = r#"mount -t tmpfs none "$0"; mount -t tmpfs none "$1"; shift; exec "$@""#;
    let mut command = clean_command("unshare");
    command.args(["--mount", "sh", "-ec", script]).args([workshop(), original()]).arg(program);
    command.env_clear().env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin");
    command
}
