//! `gpu-report`: tests the daemon beside it on this machine's GPUs, from outside. See docs/real-gpu.md.

mod bridge;
mod child;
mod comparison;
mod document;
mod freshness;
mod load;
mod nvidia_smi;
mod options;
mod readings;
mod scratch;
mod statistics;
mod timing;

use bridge::Bridge;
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

/// Returns whether the bridge was compared with the vendor's tool, and agrees.
fn report(options: &Options) -> Outcome<bool> {
    let mut document = Document::create(&options.output)?;
    let scratch = Scratch::new()?;
    let bridge = Bridge { options, pins: &scratch.pins };

    let check = bridge.check();
    document.section("Machine", &check)?;

    let load = options.wants(Part::Load).and_then(|()| Load::start(options));
    let comparison = NvidiaSmi::new(options.patience).and_then(|mut tool| comparison::run(&bridge, &mut tool));
    document.part("Comparison", comparison.as_ref().map(|comparison| comparison.finding()))?;

    let timing = options.wants(Part::Timing).and_then(|()| timing::run(&bridge, &check, &scratch));
    document.part("NVML calls", timing.as_ref().cloned())?;

    let freshness = options.wants(Part::Freshness).and_then(|()| freshness::run(&bridge, &scratch));
    document.part("Freshness", freshness.as_ref().cloned())?;
    document.part("Load", load.as_ref().map(Load::finding))?;
    drop(load);

    if let Ok(comparison) = &comparison {
        document.appendix("Both sides in their own words", &comparison.evidence)?;
    }
    document.finish()?;
    Ok(comparison.is_ok_and(|comparison| comparison.agrees()))
}
