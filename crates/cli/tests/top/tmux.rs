//! A real terminal of 80 columns and 24 lines, in a tmux server of the test's own.

use iocause_testkit::{Place, comes_true, need_program, printed};
use std::process::Command;

pub struct Tmux(Place);

impl Tmux {
    /// With a shell at its prompt, which has iocause on its `PATH`.
    pub fn start() -> Option<Self> {
        let tmux = need_program("tmux").then(|| Self(Place::new()))?;
        tmux.0.reachable_iocause();
        let shell = "PATH=$PWD:$PATH PS1='ready> ' TZ=UTC HISTFILE= exec bash --norc --noprofile";
        printed(tmux.command("-u -f /dev/null new-session -d -x 80 -y 24").arg(shell));
        tmux.wait_for(&["ready>"]);
        Some(tmux)
    }

    fn command(&self, words: &str) -> Command {
        let mut command = self.0.command("tmux");
        command
            .env_remove("TMUX")
            .env("SHELL", "/bin/sh")
            .args(["-S", "socket"])
            .args(words.split(' '));
        command
    }

    pub fn enter(&self, line: &str) {
        printed(self.command("send-keys -l").arg(line));
        self.press("Enter");
    }

    /// `keys` are tmux's names for them, with spaces between.
    pub fn press(&self, keys: &str) {
        printed(&mut self.command(&format!("send-keys -- {keys}")));
    }

    pub fn resize(&self, columns: u16, lines: u16) {
        printed(&mut self.command(&format!("resize-window -x {columns} -y {lines}")));
    }

    /// The value of one of tmux's formats.
    pub fn ask(&self, format: &str) -> String {
        printed(self.command("display-message -p").arg(format)).trim().to_owned()
    }

    /// Returns the screen, once it `is_wanted`.
    #[track_caller]
    pub fn wait_until(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        let mut screen = String::new();
        let came = comes_true(|| {
            std::thread::sleep(std::time::Duration::from_millis(40));
            screen = printed(&mut self.command("capture-pane -p"));
            is_wanted(&screen)
        });
        assert!(came, "the screen stayed:\n{screen}");
        screen
    }

    #[track_caller]
    pub fn wait_for(&self, texts: &[&str]) -> String {
        self.wait_until(|screen| texts.iter().all(|text| screen.contains(text)))
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ = self.command("kill-server").output();
    }
}
