//! `gpu-report`: tests the daemon beside it on this machine's GPUs, from outside. See docs/real-gpu.md.

mod amd_smi;
mod bridge;
mod child;
mod comparison;
mod document;
mod driver_facts;
mod freshness;
mod health;
mod job_cost;
mod kernels;
mod load;
mod nvidia_smi;
mod options;
mod readings;
#[path = "../../recording/mod.rs"]
mod recording;
mod scratch;
mod stalls;
mod statistics;
mod timing;

use amd_smi::AmdSmi;
use bridge::Bridge;
use comparison::VendorTool;
use document::Document;
use load::Load;
use nvidia_smi::NvidiaSmi;
use options::{Options, Part};
use scratch::Scratch;
use std::process::ExitCode;

/// The error is a sentence for the report.
type Outcome<T> = Result<T, String>;

fn main() -> ExitCode {
    let (problem, status) = match Options::parse() {
        Ok(options) => match report(&options) {
            Ok(agrees) => return ExitCode::from(u8::from(!agrees)),
            Err(problem) => (problem, 1),
        },
        Err(problem) => (format!("{problem}; see --help"), 2),
    };
    eprintln!("gpu-report: {problem}");
    ExitCode::from(status)
}

/// For the drivers that `--check` has found. Beside NVIDIA's GPUs, AMD's are compared only if there is a tool for them.
fn tools(check: &str, options: &Options) -> Outcome<Vec<Box<dyn VendorTool>>> {
    let kernel_drivers = check.lines().find(|line| line.starts_with("ok    driver") && line.contains(" in Linux "));
    let mut tools: Vec<Box<dyn VendorTool>> = Vec::new();
    if kernel_drivers.is_none() || check.contains("ok    library") {
        tools.push(Box::new(NvidiaSmi::new(options.patience)?));
    }
    if kernel_drivers.is_some_and(|line| line.contains("amdgpu")) {
        match AmdSmi::new(options.patience) {
            Ok(tool) => tools.push(Box::new(tool)),
            Err(problem) if tools.is_empty() => return Err(problem),
            Err(_) => {}
        }
    }
    if tools.is_empty() { Err("there is no tool to compare Intel's GPUs with".into()) } else { Ok(tools) }
}

/// Returns whether the bridge was compared with the vendor's tool, and agrees.
fn report(options: &Options) -> Outcome<bool> {
    let mut document = Document::create(&options.output)?;
    let scratch = Scratch::new()?;
    let bridge = Bridge { options, pins: &scratch.pins };

    let check = bridge.check();
    document.section("Machine", &check)?;

    let cost = options.wants(Part::Load).and_then(|()| job_cost::run(&bridge));
    document.part("Cost to a job", cost.as_ref().cloned())?;

    let load = options.wants(Part::Load).and_then(|()| Load::start(options, &[]));
    let comparison = tools(&check, options).and_then(|mut tools| comparison::run(&bridge, &mut tools));
    document.part("Comparison", comparison.as_ref().map(|comparison| comparison.finding()))?;

    document.part("Sample window", driver_facts::sample_window(options).as_ref().cloned())?;
    document.part("Recording", driver_facts::save_recording(options).as_ref().cloned())?;

    let timing = options.wants(Part::Timing).and_then(|()| timing::run(&bridge, &check, &scratch));
    document.part("NVML calls", timing.as_ref().cloned())?;

    let freshness = options.wants(Part::Freshness).and_then(|()| freshness::run(&bridge, &scratch));
    document.part("Freshness", freshness.as_ref().cloned())?;
    document.part("Load", load.as_ref().map(Load::finding))?;
    drop(load);

    let kernels = options.wants(Part::Load).and_then(|()| kernels::run(&bridge));
    document.part("Spinning and working", kernels.as_ref().cloned())?;

    let stalls = options.wants(Part::Load).and_then(|()| stalls::run(&bridge, &scratch));
    document.part("gpu-stalls", stalls.as_ref().cloned())?;

    if let Ok(comparison) = &comparison {
        document.appendix("Both sides in their own words", &comparison.evidence)?;
    }
    document.finish()?;
    Ok(comparison.is_ok_and(|comparison| comparison.agrees()))
}
