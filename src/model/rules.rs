//! What the operator has changed about how GPUs are judged: `--xid-class` and `--ignore-warnings`.

use super::{Set, Severity, Warning, Xid, XidReport};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HealthRules {
    pub xid_classes: BTreeMap<Xid, Severity>,
    pub ignored_warnings: Set<Warning>,
    /// Only `--drm-clients` does. Without it, not knowing them is no failure.
    pub lists_intel_processes: bool,
}

impl HealthRules {
    /// The operator's choice comes first, then a kernel line that calls the error fatal, then NVIDIA's catalogue.
    pub fn classify(&self, xid: Xid, is_fatal: bool) -> Severity {
        let usual = if is_fatal { Severity::Fault } else { xid.severity() };
        self.xid_classes.get(&xid).copied().unwrap_or(usual)
    }

    pub fn class_of(&self, report: &XidReport) -> Severity {
        self.classify(report.xid, false)
    }

    /// An application's error stays one when the operator makes it a fault: the same job still caused it.
    pub fn is_from_application(&self, xid: Xid) -> bool {
        xid.is_from_application() || self.classify(xid, false) == Severity::Application
    }
}
