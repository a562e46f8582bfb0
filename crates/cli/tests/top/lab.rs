//! A lab that lasts as long as a test, and a monitor of it.

use iocause_testkit::{Job, Place, command, eventually, iocause, printed, run_json};
use rustix::process::Signal;
use serde_json::Value;
use std::process::Command;

pub struct Lab {
    keeper: Job,
    /// As this test sees it.
    inner_pid: String,
    pub device: String,
    pub place: Place,
}

impl Lab {
    /// Without root, the test is said to be skipped and there is no lab.
    pub fn start(spec: &str) -> Option<Self> {
        let place = Place::for_root()?;
        // The shell reads this file itself, and so gets its own id.
        let script = "chmod 777 .; read -r pid _ </proc/self/stat; echo $pid $(findmnt -no SOURCE .); exec cat";
        let mut keeper =
            Job::start(iocause(place.dir(), &format!("lab {spec} -- sh -ec")).arg(script));
        let line = keeper.line();
        let (pid, device) =
            line.split_once(" /dev/").unwrap_or_else(|| panic!("{line}{}", keeper.error_line()));
        Some(Self { inner_pid: pid.to_owned(), device: device.to_owned(), keeper, place })
    }

    /// A program that starts in the lab's root. It is outside the lab's processes, but sees its mount.
    pub fn command(&self, words: &str) -> Command {
        command(
            self.place.dir(),
            &format!("nsenter --target {} --mount --wd {words}", self.inner_pid),
        )
    }

    /// A way to its root from the test's own mount namespace.
    pub fn root_from_outside(&self) -> String {
        format!("/proc/{}/cwd", self.inner_pid)
    }

    pub fn shell(&self, script: &str) -> String {
        printed(self.command("sh -ec").arg(script))
    }

    /// Runs `script` over and over.
    pub fn repeat(&self, script: &str) -> Job {
        Job::start(self.command("sh -c").arg(format!("while :; do {script}; done >/dev/null 2>&1")))
    }

    /// A monitor of the lab's device that has begun to watch, and the line in which it said so.
    pub fn monitor(&self, arguments: &str) -> (Job, String) {
        let arguments = format!("monitor --device {} {arguments}", self.device);
        let mut job = Job::start(&mut iocause(self.place.dir(), &arguments));
        let line = job.error_line();
        assert!(line.starts_with("Watching"), "{line}");
        (job, line)
    }

    /// The report of all that is in a store, once that `is_enough`.
    #[track_caller]
    pub fn history(&self, store: &str, is_enough: impl Fn(&Value) -> bool) -> Value {
        let arguments = format!("top --store {store} --for 1h --json -");
        eventually("the store has enough", || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            let output = iocause(self.place.dir(), &arguments).output().unwrap();
            serde_json::from_slice(&output.stdout).is_ok_and(|report| is_enough(&report))
        });
        run_json(self.place.dir(), &format!("iocause {arguments}"))
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.keeper.finish();
    }
}

/// Asks a monitor to end, and returns its exit status.
pub fn stop(monitor: &mut Job) -> Option<i32> {
    monitor.signal(Signal::TERM);
    monitor.finish()
}

/// The bytes that the processes of a report wrote to files of this name.
pub fn written_bytes(report: &Value, name: &str) -> u64 {
    let processes = iocause_testkit::items(&report["processes"]).iter();
    let files = processes.flat_map(|process| iocause_testkit::items(&process["files"]));
    let named = files.filter(|file| file["path"].as_str().is_some_and(|path| path.ends_with(name)));
    named.map(|file| file["device_write_bytes"].as_u64().unwrap()).sum()
}
