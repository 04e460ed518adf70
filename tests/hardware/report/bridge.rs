//! Runs the daemon, and reads its JSON.

use crate::{child::Child, options::Options};
use serde_json::Value;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

pub struct Bridge<'a> {
    pub options: &'a Options,
    pub pins: &'a Path,
}

impl Bridge<'_> {
    fn command(&self) -> Command {
        let mut command = Command::new(self.options.bundle.join("gpu-ebpf-bridge"));
        command.arg("--pin-dir").arg(self.pins);
        command
    }

    /// Never on mock data.
    pub fn daemon(&self) -> Command {
        let mut command = self.command();
        command.args(["--mode=real", "--vendors=all"]);
        if let Some(library) = &self.options.library {
            command.arg("--nvml-library-path").arg(library);
        }
        command
    }

    pub fn probe(&self, duration: Duration) -> Command {
        let mut command = self.daemon();
        command.arg(format!("--probe={}s", duration.as_secs()));
        command
    }

    /// What `--check` printed, as far as it came.
    pub fn check(&self) -> String {
        let mut child = match Child::spawn(self.daemon().args(["--check", "--timings"])) {
            Ok(child) => child,
            Err(problem) => return problem,
        };
        let patience = self.options.patience;
        let end = child.finish(patience).map_or(format!("No more came within {patience:?}."), |_| String::new());
        child.stdout() + &child.stderr() + &end
    }

    pub fn dump(&self) -> Option<Snapshot> {
        let mut child = Child::spawn(self.command().args(["--dump", "--format=json"])).ok()?;
        child.finish(self.options.patience).ok()?;
        Snapshot::parse(&child.stdout())
    }
}

pub struct Snapshot(pub Value);

impl Snapshot {
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok().map(Self)
    }

    pub fn records(&self, map: &str) -> &[Value] {
        self.0[map].as_array().map_or(&[], Vec::as_slice)
    }

    /// The record of that map that has the same value for `key` as `like` has. Null if there is none.
    pub fn related(&self, map: &str, key: &str, like: &Value) -> &Value {
        self.records(map).iter().find(|record| record[key] == like[key]).unwrap_or(&Value::Null)
    }

    pub fn has_readings(&self) -> bool {
        !self.records("gpu_device").is_empty()
    }

    /// Without what it says about processes, which are their owners' business.
    pub fn about_gpus(&self) -> String {
        let mut json = self.0.clone();
        if let Some(maps) = json.as_object_mut() {
            maps.retain(|name, _| name.starts_with("gpu_device") || name == "gpu_status");
        }
        format!("{json:#}")
    }
}
