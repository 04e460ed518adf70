//! What the readers of one session's cards have in common.

use super::clients::Holders;
use super::files::Directory;
use super::history::History;
use super::kfd::Kfd;
use crate::backend::failure::Failure;
use crate::support::lock;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

pub struct Shared {
    pub sys: Directory,
    pub nodes: PathBuf,
    pub interval_ns: u64,
    pub history: Arc<History>,
    pub kfd: Mutex<Kfd>,
    pub wants_clients: bool,
    /// With `--drm-clients`, in the host's PID namespace.
    pub holders: Option<Arc<Holders>>,
    /// Whether the kernel's events are heard.
    pub watching: Result<(), Failure>,
}

impl Shared {
    pub fn fresh_kfd(&self) -> MutexGuard<'_, Kfd> {
        let mut kfd = lock(&self.kfd);
        kfd.refresh(&self.sys, self.interval_ns);
        kfd
    }

    pub fn render_node(&self, minor: u32) -> PathBuf {
        self.nodes.join(format!("renderD{minor}"))
    }
}
