//! Runs the real binary.

use super::{Maps, Sandbox, eventually};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs;
use std::process::{Child, Command, Stdio};

/// The benchmarks are compiled with the path of the packages' binary.
pub const BRIDGE: &str = match option_env!("BRIDGE_BINARY") {
    Some(path) => path,
    None => env!("CARGO_BIN_EXE_gpu-ebpf-bridge"),
};

/// The arguments are split at spaces.
pub fn bridge(arguments: &str) -> Command {
    let mut command = Command::new(BRIDGE);
    command.args(arguments.split_whitespace()).env_clear().stdin(Stdio::null());
    command
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Finished {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes| String::from_utf8(bytes).expect("output is always UTF-8");
    Finished { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Killed when dropped.
pub struct Daemon {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Daemon {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_logging_to(command, tempfile::NamedTempFile::new().unwrap())
    }

    pub fn spawn_logging_to(command: &mut Command, log: tempfile::NamedTempFile) -> Self {
        Self { child: command.stderr(log.reopen().unwrap()).spawn().unwrap(), log }
    }

    /// Returns once it has published.
    pub fn start(sandbox: &Sandbox, arguments: &str) -> (Self, Maps) {
        let mut daemon = Self::spawn(&mut sandbox.bridge(arguments));
        let maps = daemon.wait_for_data(sandbox);
        (daemon, maps)
    }

    pub fn wait_for_data(&mut self, sandbox: &Sandbox) -> Maps {
        eventually("a first snapshot", || {
            assert!(self.is_running(), "the daemon ended");
            let meta = Maps::open(&sandbox.pins).first("gpu_meta");
            meta.is_some_and(|meta| meta["helper_pid"] == self.pid() && meta["last_update_boottime_ns"] != 0)
        });
        Maps::open(&sandbox.pins)
    }

    pub fn pid(&self) -> u64 {
        self.child.id().into()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the daemon's exit", || !self.is_running());
        self.child.wait().unwrap().code()
    }

    pub fn stop(&mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        self.exit_code()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.log().lines().filter(|line| line.contains(" WARN ")).map(String::from).collect()
    }

    pub fn wait_for_log(&self, part: &str) {
        eventually(part, || self.log().contains(part));
    }

    /// A number from each thread's /proc status, with the thread's name.
    pub fn thread_status(&self, field: &str) -> Vec<(String, u64)> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).into_iter().flatten().flatten();
        let parse = |status: String| {
            let value = |field: &str| {
                status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.split_whitespace().next())
            };
            Some((value("Name")?.to_owned(), value(field)?.parse().ok()?))
        };
        threads.filter_map(|thread| parse(fs::read_to_string(thread.path().join("status")).ok()?)).collect()
    }

    pub fn resident_kib(&self) -> u64 {
        let rollup = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid())).unwrap();
        rollup.lines().find_map(|line| line.strip_prefix("Rss:")?.split_whitespace().next()?.parse().ok()).unwrap()
    }

    /// Without the one that reads the node's files, which is always there.
    pub fn threads(&self) -> usize {
        self.thread_status("Pid").iter().filter(|(name, _)| name != "node-files").count()
    }

    /// A thread that has handed in its work takes a moment to end, on the real clock.
    pub fn wait_for_threads(&self, count: usize) {
        eventually(&format!("{count} threads"), || self.threads() == count);
    }

    pub fn open_fds(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().count()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
        if std::thread::panicking() {
            eprintln!("---- the daemon's log ----\n{}", self.log());
        }
    }
}
