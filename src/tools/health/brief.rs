//! `--gpu-health --format=brief`: one line, for programs that drain nodes.

use super::assessment::{Assessment, JudgedGpu};
use super::node::{NodeVerdict, Reason};
use crate::model::{Fault, Member, Warning};
use crate::support::text;
use crate::tools::text::verdict::{Finding, Weight};
use std::num::NonZeroUsize;

/// node-problem-detector keeps this many bytes of a plugin's output.
const LONGEST_LINE: usize = 80;

pub fn brief(assessment: &Assessment, verdict: &NodeVerdict<'_>) -> String {
    match verdict {
        NodeVerdict::Fit(count) => {
            let warned = assessment.gpus.iter().find_map(|gpu| Some((gpu, gpu.findings.first()?)));
            let warning = warned.map(|(gpu, finding)| format!("; {} {}", gpu.title, finding.advice.cause));
            line(&(all_fit(assessment, *count) + &warning.unwrap_or_default()), "")
        }
        NodeVerdict::Unfit(reason @ Reason::Gpu { gpu, finding, others }) => {
            let mock = if assessment.is_mock { "MOCK " } else { "" };
            let others = if *others > 0 { format!("; {others} more unfit") } else { String::new() };
            // The index may be another card's by the time that someone reads this.
            let has_address = gpu.index.is_some() && !gpu.info.pci_address.is_empty();
            let address = if has_address { format!(" [{}]", gpu.info.pci_address) } else { String::new() };
            line(&format!("{mock}{}", cause(reason)), &(xid_behind(gpu, finding) + &address + &others))
        }
        NodeVerdict::Unfit(reason) => line(&cause(reason), ""),
        NodeVerdict::Unknown(reason) => line(&format!("{}{}", Weight::Doubt.mark(), cause(reason)), ""),
    }
}

/// "8 GPUs are fit".
pub fn all_fit(assessment: &Assessment, count: NonZeroUsize) -> String {
    let mock = if assessment.is_mock { " (MOCK data)" } else { "" };
    format!("{} fit{mock}", text::counted(count.get(), "GPU is", "GPUs are"))
}

fn cause(reason: &Reason<'_>) -> String {
    match reason {
        Reason::Gpu { gpu, finding, .. } => format!("{} {}", gpu.title, finding.advice.cause),
        // A cause goes from the general to the particular, and only its end has room.
        Reason::BrokenDriver(problem) => {
            format!("the GPU driver is broken: {}", problem.cause.rsplit(": ").next().unwrap_or_default())
        }
        // What comes before the semicolon is the data's age, which would make the line change at every call.
        Reason::Stale(problem) => problem.cause.split_once("; ").map_or(problem.cause.as_str(), |(_, why)| why).into(),
        Reason::Other(cause) => (*cause).into(),
    }
}

/// Empty if there is none, or the cause names it already.
fn xid_behind(gpu: &JudgedGpu, finding: &Finding) -> String {
    let verdict = &gpu.verdict;
    let faulting = verdict.faults.contains(Fault::Xid).then_some(verdict.fault_xid);
    let warning = verdict.warnings.contains(Warning::Xid).then_some(verdict.warning_xid);
    let xid = faulting.or(warning).filter(|xid| xid.0 != 0 && finding.name != Fault::Xid.name());
    xid.map(|xid| format!(" (Xid {xid})")).unwrap_or_default()
}

/// Cuts `start` where the two would not fit.
fn line(start: &str, end: &str) -> String {
    let mut start = text::printable(start.as_bytes());
    if start.len() + end.len() > LONGEST_LINE {
        while start.len() + "...".len() + end.len() > LONGEST_LINE && start.pop().is_some() {}
        start += "...";
    }
    format!("{start}{end}\n")
}
