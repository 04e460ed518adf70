//! Keeps the GPUs busy while the other parts run.

use crate::{Outcome, child::Child, document::Finding, options::Options};
use std::process::Command;

const READY: &str = "ready\n";

pub struct Load(Child);

impl Load {
    /// `arguments` are those of programs/cuda-load.c.
    pub fn start(options: &Options, arguments: &[&str]) -> Outcome<Self> {
        // The same order as NVML's, unless some GPUs are hidden from CUDA.
        let mut command = Command::new(options.bundle.join("cuda-load"));
        let mut child = Child::spawn(command.args(arguments).env("CUDA_DEVICE_ORDER", "PCI_BUS_ID"))?;
        child.wait_for(options.patience, |child| child.stdout().contains(READY).then_some(()))?;
        Ok(Self(child))
    }

    pub fn pid(&self) -> u32 {
        self.0.pid()
    }

    pub fn finding(&self) -> Finding {
        let details = self.0.stdout().replace(READY, "") + &self.0.stderr();
        let (busy, failed) = (details.matches(": busy").count(), details.matches(" failed: ").count());
        Finding { summary: format!("PID {}; devices loaded: {busy}, failures: {failed}", self.0.pid()), details }
    }
}
