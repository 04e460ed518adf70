//! A pretend GPU machine for the bundle: the simulator, and stand-ins for libcuda and nvidia-smi.

use crate::support::*;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Machine {
    pub driver: Simulator,
    pub sandbox: Sandbox,
}

impl Machine {
    pub fn new(scenario: &str) -> Self {
        let sandbox = Sandbox::new();
        sysfs::hide_real_cards();
        let driver = sandbox.simulator(scenario);
        for folder in ["bundle", "answers", "tmp"] {
            fs::create_dir(sandbox.path(folder)).unwrap();
        }
        for program in bundled_programs() {
            install(&program, &sandbox.path("bundle"));
        }
        install(&built("cuda-stand-in.so"), &sandbox.path("driver/libcuda.so.1"));
        install(&Path::new(CHECKOUT).join("tests/hardware/programs/nvidia-smi.sh"), &sandbox.path("nvidia-smi"));
        Self { driver, sandbox }
    }

    /// programs/nvidia-smi.sh has the names.
    pub fn answer(&self, name: &str, text: &str) {
        fs::write(self.sandbox.path("answers").join(name), text).unwrap();
    }

    /// A tool that prints the file named after its first argument, less the dashes.
    pub fn install_tool(&self, name: &str) {
        let script = self.sandbox.path("script");
        fs::write(&script, format!("#!/bin/sh\nexec cat {}/\"${{1#--}}\"\n", self.sandbox.path("answers").display()))
            .unwrap();
        install(&script, &self.sandbox.path(name));
    }

    pub fn gpu_report(&self, arguments: &str) -> Command {
        let mut command = Command::new(self.sandbox.path("bundle/gpu-report"));
        command.args(arguments.split_whitespace()).current_dir(self.sandbox.path("")).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", self.sandbox.path("").display()));
        command.env("LD_LIBRARY_PATH", self.sandbox.path("driver"));
        command.env("CUDA_LOG", self.sandbox.path("cuda-log")).env("TMPDIR", self.sandbox.path("tmp"));
        command
    }

    pub fn report(&self, command: &mut Command) -> Report {
        let finished = run(command);
        assert_eq!(finished.stderr, "");
        let text = fs::read_to_string(self.sandbox.path("gpu-report.txt")).unwrap();
        Report { code: finished.code, stdout: finished.stdout, text }
    }

    pub fn comparison(&self) -> Report {
        self.report(&mut self.gpu_report("--skip=load,timing,freshness"))
    }
}

/// Those of the folder $GPU_BUNDLE, or else this build's.
fn bundled_programs() -> [PathBuf; 5] {
    if let Some(bundle) = std::env::var_os("GPU_BUNDLE") {
        return ["gpu-ebpf-bridge", "gpu-stalls", "gpu-report", "cuda-load", "nvml-timer.so"]
            .map(|name| Path::new(&bundle).join(name));
    }
    [BRIDGE.into(), STALLS.into(), built("gpu-report"), built("cuda-load"), built("nvml-timer.so")]
}

/// In another process, so that no thread of this one can still hold the copy open when it runs.
fn install(from: &Path, to: &Path) {
    assert_eq!(run(Command::new("install").arg(from).arg(to)).stderr, "");
}

pub struct Report {
    pub code: Option<i32>,
    pub stdout: String,
    pub text: String,
}

impl Report {
    pub fn section(&self, title: &str) -> &str {
        let (_, rest) = self.text.split_once(&format!("== {title} ==\n")).expect(&self.text);
        rest.split("\n== ").next().unwrap()
    }

    /// The words after `name` in the row that begins with it.
    pub fn row(&self, title: &str, name: &str) -> Vec<&str> {
        let row = self.section(title).lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        row.expect(&self.text).split_whitespace().collect()
    }

    /// By subject, such as "GPU 0 temp_c".
    pub fn verdicts(&self) -> BTreeMap<&str, &str> {
        let rows = self.section("Comparison").lines().filter_map(|line| {
            let (verdict, rest) = line.split_once("  ")?;
            Some((rest.trim_start().split("  ").next()?, verdict))
        });
        rows.filter(|(subject, _)| subject.starts_with("GPU ")).collect()
    }

    pub fn subjects(&self, verdict: &str) -> Vec<&str> {
        self.verdicts().into_iter().filter(|row| row.1 == verdict).map(|(subject, _)| subject).collect()
    }
}
