//! `--gpu-health --format=brief`: one line and one of three answers, for programs that drain nodes.

use super::assessment::{Assessment, JudgedGpu};
use crate::model::{Fault, Health, Member, Warning};
use crate::support::text;
use crate::tools::text::verdict::Finding;

/// node-problem-detector keeps this many bytes of a plugin's output.
const LONGEST_LINE: usize = 80;

/// The numbers are the exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Fit = 0,
    Unfit = 1,
    CannotTell = 3,
}

/// The worst comes first. A GPU that is only slow or unread is not among them: that may be the bridge's doing.
fn rank(finding: &Finding) -> Option<usize> {
    let worst_first = [Fault::Missing, Fault::Lost, Fault::RecoveryAction, Fault::ResetRequired, Fault::Xid];
    match finding.name {
        _ if !finding.makes_unfit => None,
        "slow" | "unread" => None,
        name => Some(worst_first.iter().position(|fault| fault.name() == name).unwrap_or(worst_first.len())),
    }
}

pub fn brief(assessment: &Assessment) -> (Answer, String) {
    // Without a bridge, a faulted GPU may have been reset since. A lost one does not come back by itself.
    let known = assessment.gpus.iter().filter(|gpu| assessment.is_watched || gpu.verdict.health == Health::Lost);
    let unfit: Vec<(usize, &JudgedGpu, &Finding)> = known
        .filter_map(|gpu| {
            let ranked = gpu.findings.iter().filter_map(|finding| Some((rank(finding)?, gpu, finding)));
            ranked.min_by_key(|(rank, ..)| *rank)
        })
        .collect();

    if let Some((_, gpu, finding)) = unfit.iter().min_by_key(|(rank, ..)| *rank) {
        let mock = if assessment.is_mock { "MOCK " } else { "" };
        let others = if unfit.len() > 1 { format!("; {} more unfit", unfit.len() - 1) } else { String::new() };
        let cause = format!("{mock}GPU {} {}", gpu.index, finding.advice.cause);
        (Answer::Unfit, line(&cause, &(xid_behind(gpu, finding) + &others)))
    } else if let Some(shortfall) = &assessment.shortfall {
        (Answer::Unfit, line(&shortfall.cause, ""))
    } else if let Some(stale) = &assessment.stale {
        // What comes before the semicolon is the data's age, which would make the line change at every call.
        let why = stale.cause.split_once("; ").map_or(stale.cause.as_str(), |(_, why)| why);
        (Answer::CannotTell, line(&format!("cannot tell: {why}"), ""))
    } else if let Some(cause) = first_cause(assessment, |finding| finding.makes_unfit) {
        (Answer::CannotTell, line(&format!("cannot tell: {cause}"), ""))
    } else {
        let warning = first_cause(assessment, |_| true).map(|cause| format!("; {cause}")).unwrap_or_default();
        (Answer::Fit, line(&(assessment.all_fit() + &warning), ""))
    }
}

fn first_cause(assessment: &Assessment, is_wanted: fn(&Finding) -> bool) -> Option<String> {
    assessment.gpus.iter().find_map(|gpu| {
        let finding = gpu.findings.iter().find(|finding| is_wanted(finding))?;
        Some(format!("GPU {} {}", gpu.index, finding.advice.cause))
    })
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
