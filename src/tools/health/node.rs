//! The verdict on the whole node. Every format of `--gpu-health`, and the metrics, take it from here.

use super::assessment::{Assessment, JudgedGpu};
use crate::model::{Fault, Health, Member};
use crate::support::problem::Problem;
use crate::tools::text::verdict::{Finding, Weight};
use std::num::NonZeroUsize;

/// It has no default: "fit" takes GPUs that were examined, and each other answer takes a reason.
pub enum NodeVerdict<'a> {
    Fit(NonZeroUsize),
    Unfit(Reason<'a>),
    Unknown(Reason<'a>),
}

pub enum Reason<'a> {
    /// `others` is how many more GPUs are unfit.
    Gpu {
        gpu: &'a JudgedGpu,
        finding: &'a Finding,
        others: usize,
    },
    BrokenDriver(&'a Problem),
    Stale(&'a Problem),
    Other(&'a str),
}

impl<'a> NodeVerdict<'a> {
    pub const NAMES: [&'static str; 3] = ["fit", "unfit", "unknown"];

    pub fn of(assessment: &'a Assessment) -> Self {
        if let Some(reason) = why_unfit(assessment) {
            return Self::Unfit(reason);
        }
        match (why_unknown(assessment), NonZeroUsize::new(assessment.gpus.len())) {
            (Some(reason), _) => Self::Unknown(reason),
            (None, None) => Self::Unknown(Reason::Other("the bridge has read no GPU")),
            (None, Some(examined)) => Self::Fit(examined),
        }
    }

    pub fn name(&self) -> &'static str {
        let [fit, unfit, unknown] = Self::NAMES;
        match self {
            Self::Fit(_) => fit,
            Self::Unfit(_) => unfit,
            Self::Unknown(_) => unknown,
        }
    }
}

fn why_unfit(assessment: &Assessment) -> Option<Reason<'_>> {
    // Without a bridge, a faulted GPU may have been reset since. A lost one does not come back by itself.
    let known = assessment.gpus.iter().filter(|gpu| assessment.is_watched || gpu.verdict.health == Health::Lost);
    // A broken driver says more than the cards that it fails to count.
    let known = known.filter(|gpu| gpu.index.is_some() || assessment.broken_driver.is_none());
    let unfit: Vec<(&JudgedGpu, &Finding)> = known.filter_map(|gpu| Some((gpu, worst_fault(gpu)?))).collect();
    let worst = unfit.iter().min_by_key(|(_, finding)| rank(finding));
    let of_a_gpu = worst.map(|&(gpu, finding)| Reason::Gpu { gpu, finding, others: unfit.len() - 1 });
    let too_few = assessment.shortfall.as_ref().map(|problem| Reason::Other(&problem.cause));
    of_a_gpu.or(assessment.broken_driver.as_ref().map(Reason::BrokenDriver)).or(too_few)
}

fn worst_fault(gpu: &JudgedGpu) -> Option<&Finding> {
    gpu.findings.iter().filter(|finding| finding.weight == Weight::Unfit).min_by_key(|finding| rank(finding))
}

fn rank(finding: &Finding) -> usize {
    let worst_first = [Fault::Missing, Fault::Lost, Fault::RecoveryAction, Fault::ResetRequired, Fault::Xid];
    worst_first.iter().position(|fault| fault.name() == finding.name).unwrap_or(worst_first.len())
}

fn why_unknown(assessment: &Assessment) -> Option<Reason<'_>> {
    let doubted = assessment.gpus.iter().find(|gpu| !gpu.is_fit());
    let of_a_gpu = doubted.and_then(|gpu| Some(Reason::Gpu { gpu, finding: gpu.findings.first()?, others: 0 }));
    let unread = assessment.unread.first().map(|problem| Reason::Other(&problem.cause));
    assessment.stale.as_ref().map(Reason::Stale).or(of_a_gpu).or(unread)
}
