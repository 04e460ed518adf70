//! A GPU's verdict in words.

use crate::model::{Member, Verdict, Warning};
use crate::schema::*;
use crate::support::{clock::Offset, problem::Problem};

pub struct Finding {
    pub name: &'static str,
    /// Its cause goes on from "GPU 1 ".
    pub advice: Problem,
    /// Otherwise it is only a warning.
    pub makes_unfit: bool,
}

pub fn findings(verdict: &Verdict, offset: Offset) -> Vec<Finding> {
    let faults = verdict.faults.iter().map(|fault| Finding {
        name: fault.name(),
        advice: fault.advice(verdict),
        makes_unfit: true,
    });
    let warnings = verdict.warnings.iter().map(|warning| Finding {
        name: warning.name(),
        advice: warning.advice(verdict, offset),
        makes_unfit: warning == Warning::ProcessesUnknown,
    });
    faults.chain(warnings).collect()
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
