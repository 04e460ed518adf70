//! Notices when NVML has used up something in this process, such as descriptors, so that no session here can work.
//!
//! Such a failure looks like any other. What tells it apart is that a new process does not have it.

use crate::backend::interface::{Absence, Unavailable};
use crate::support::problem::Problem;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Which of the fruitless sessions in a row are held against a new process: the third, and then about one a minute.
const FIRST_COMPARED: u32 = 3;
const COMPARED_EVERY: u32 = 12;

#[derive(Default)]
pub struct Exhaustion {
    /// The readers set it when they open a GPU.
    pub has_worked: Arc<AtomicBool>,
    fruitless_sessions: u32,
    /// What a new process showed. It counts only if the session after it fails too: the driver may just have come back.
    suspicion: Option<&'static str>,
    pub last_cause: Option<String>,
}

impl Exhaustion {
    /// Call it before each session.
    pub fn check(&mut self, library: &Path) -> Result<(), Unavailable> {
        if self.has_worked.swap(false, Ordering::Relaxed) {
            *self = Self { has_worked: self.has_worked.clone(), ..Self::default() };
        }
        if let Some(finding) = self.suspicion {
            let last_cause = self.last_cause.as_deref().unwrap_or("no GPU can be opened");
            let cause = format!("NVML can no longer work in this process, {finding} ({last_cause})");
            let problem = Problem::new(cause, "start the bridge again, as systemd and Kubernetes do by themselves");
            return Err(Unavailable { problem, absence: Absence::Exhausted });
        }
        if self.fruitless_sessions % COMPARED_EVERY == FIRST_COMPARED {
            self.suspicion = try_in_a_new_process(library);
        }
        self.fruitless_sessions = self.fruitless_sessions.wrapping_add(1);
        Ok(())
    }
}

fn try_in_a_new_process(library: &Path) -> Option<&'static str> {
    let mut probe = Command::new("/proc/self/exe");
    probe.args(["--mode=real", "--vendors=nvidia", "--probe=0s", "--nvml-library-path"]).arg(library);
    probe.env_clear().envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    match probe.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status() {
        Ok(status) => status.success().then_some("although it works in a new one"),
        Err(error) => (error.raw_os_error() == Some(libc::EMFILE)).then_some("which has run out of file descriptors"),
    }
}
