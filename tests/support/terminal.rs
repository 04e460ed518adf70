use super::{BRIDGE, Sandbox, eventually, run};
use std::process::Command;

/// A tmux server of the test's own.
pub struct Terminal(std::path::PathBuf);

impl Terminal {
    /// Runs a shell script in 80 columns and 24 rows. In it, `$watch` watches the sandbox.
    pub fn open(sandbox: &Sandbox, script: &str) -> Self {
        let terminal = Self(sandbox.path("tmux"));
        let script = format!("watch='{BRIDGE} --watch --pin-dir={}'; {script}; exec cat", sandbox.pins.display());
        terminal.tmux(&["-u", "-f/dev/null", "new-session", "-d", "-x80", "-y24", "sh", "-c", &script]);
        terminal
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        run(Command::new("tmux").arg("-S").arg(&self.0).args(arguments).env("LC_ALL", "C.UTF-8").env_remove("NO_COLOR"))
            .stdout
    }

    /// With colours.
    pub fn screen_with(&self, part: &str) -> String {
        let mut screen = String::new();
        eventually(part, || {
            screen = self.tmux(&["capture-pane", "-pe"]);
            screen.contains(part)
        });
        screen
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- the screen ----\n{}", self.tmux(&["capture-pane", "-p"]));
        }
        self.tmux(&["kill-server"]);
    }
}
