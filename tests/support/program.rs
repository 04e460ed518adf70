//! Talks to the C programs of tests/programs and bpf/examples, a line at a time.

use super::{Sandbox, built};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

pub fn bpf_compiler() -> Command {
    let mut clang = Command::new("clang");
    clang.args(["-target", "bpf", "-O2", "-g", "-Wall", "-Werror", concat!("-I", env!("CARGO_MANIFEST_DIR"), "/bpf")]);
    clang.arg(format!("-idirafter/usr/include/{}-linux-gnu", std::env::consts::ARCH));
    clang
}

/// Killed when dropped.
pub struct Program {
    child: Child,
    lines: Receiver<String>,
}

impl Program {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines }
    }

    fn greeted(command: &mut Command, greeting: &str) -> Self {
        let program = Self::spawn(command);
        assert_eq!(program.line(), greeting);
        program
    }

    /// Loads a BPF object with libbpf, pinning by name in the sandbox.
    pub fn consumer(sandbox: &Sandbox, object: &str) -> Self {
        Self::greeted(
            Command::new(built("consumer")).arg(built(&format!("{object}.bpf.o"))).arg(&sandbox.pins),
            "loaded",
        )
    }

    pub fn workload(arguments: &str) -> Self {
        Self::greeted(Command::new(built("workload")).args(arguments.split(' ')), "started")
    }

    /// Attaches an example to that process alone.
    pub fn example(sandbox: &Sandbox, name: &str, pid: u64, place: &[&str]) -> Self {
        let mut command = Command::new(built("run"));
        command.arg("-d").arg(&sandbox.pins).args(["-p", &pid.to_string()]).arg(built(&format!("{name}.bpf.o")));
        Self::greeted(command.args(place), "attached")
    }

    pub fn pid(&self) -> u64 {
        self.child.id().into()
    }

    #[track_caller]
    pub fn line(&self) -> String {
        self.line_within(Duration::from_secs(20)).expect("the program printed nothing more")
    }

    pub fn line_within(&self, patience: Duration) -> Option<String> {
        self.lines.recv_timeout(patience).ok()
    }

    /// Runs one of a consumer's BPF programs in the kernel.
    pub fn ask(&mut self, request: &str) -> Vec<u64> {
        writeln!(self.child.stdin.as_ref().unwrap(), "{request}").unwrap();
        self.line().split_whitespace().map(|number| number.parse().unwrap()).collect()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }
}
