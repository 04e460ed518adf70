//! A GPU's verdict in words.

use crate::model::{Member, Verdict, Warning};
use crate::schema::{HEALTH_FAULTED, HEALTH_LOST, HEALTH_NO_DEVICE, HEALTH_OK, HEALTH_RESET_REQUIRED};
use crate::support::{clock::Offset, problem::Problem};

pub struct Finding {
    pub name: &'static str,
    /// Its cause goes on from "GPU 1 ".
    pub advice: Problem,
    pub weight: Weight,
}

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Unfit,
    /// Nothing is known against the GPU, but nothing shows that it is fit either.
    Doubt,
    Warning,
}

impl Weight {
    /// What a line about such a finding begins with.
    pub fn mark(self) -> &'static str {
        match self {
            Self::Unfit => "",
            Self::Doubt => "cannot tell: ",
            Self::Warning => "warning: ",
        }
    }
}

/// The worst comes first.
pub fn findings(verdict: &Verdict, offset: Offset) -> Vec<Finding> {
    let finding = |name, advice, weight| Finding { name, advice, weight };
    let faults = verdict.faults.iter().map(|fault| finding(fault.name(), fault.advice(verdict), Weight::Unfit));
    let doubts = verdict.doubts.iter().map(|doubt| finding(doubt.name(), doubt.general_advice(), Weight::Doubt));
    let warnings = verdict.warnings.iter().map(|warning| {
        let weight = if warning == Warning::ProcessesUnknown { Weight::Unfit } else { Weight::Warning };
        finding(warning.name(), warning.advice(verdict, offset), weight)
    });
    let mut findings: Vec<Finding> = faults.chain(doubts).chain(warnings).collect();
    findings.sort_by_key(|finding| finding.weight);
    findings
}

pub fn health_name(health: u32) -> &'static str {
    match health {
        HEALTH_NO_DEVICE => "none",
        HEALTH_OK => "ok",
        HEALTH_FAULTED => "faulted",
        HEALTH_LOST => "lost",
        HEALTH_RESET_REQUIRED => "reset-required",
        _ => "unknown",
    }
}
