//! What the operator has changed about how GPUs are judged: `--xid-class` and `--ignore-warnings`.

use super::{Set, Severity, Warning, Xid, XidDetails};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HealthRules {
    pub xid_classes: BTreeMap<Xid, Severity>,
    pub ignored_warnings: Set<Warning>,
    /// Only `--drm-clients` does. Without it, not knowing them is no failure.
    pub lists_intel_processes: bool,
    /// If not, an NVIDIA GPU that only the kernel log knows of is not missed.
    pub reads_nvidia: bool,
    /// Someone who tries the mock on purpose also wants its verdicts.
    pub wants_mock: bool,
}

impl HealthRules {
    /// The operator's choice comes first, then a kernel line that calls the error fatal, then NVIDIA's catalogue.
    pub fn classify(&self, xid: Xid, details: &XidDetails) -> Severity {
        let usual = if details.is_fatal && !xid.is_from_switch() { Severity::Fault } else { xid.severity() };
        self.xid_classes.get(&xid).copied().unwrap_or(usual)
    }

    /// An application's error stays one when the operator makes it a fault: the same job still caused it.
    pub fn is_from_application(&self, xid: Xid) -> bool {
        xid.is_from_application() || self.xid_classes.get(&xid) == Some(&Severity::Application)
    }

    /// Whether the process that a line names is to blame. For other errors it is whoever was calling the driver.
    pub fn blames_process(&self, xid: Xid, details: &XidDetails) -> bool {
        // The line for a hang of an AMD or Intel GPU names the owner of the work that hung.
        let is_its_doing = |xid: Xid| self.is_from_application(xid) && !xid.is_clean_up();
        xid == Xid::RESET || [Some(xid), details.caused_by].into_iter().flatten().all(is_its_doing)
    }
}

#[test]
fn a_clean_up_blames_nobody_whatever_its_class_and_cause() {
    for (xid, class) in [45, 174].into_iter().flat_map(|xid| Severity::ALL.map(|class| (Xid(xid), class))) {
        let rules = HealthRules { xid_classes: [(xid, class)].into(), ..HealthRules::default() };
        for caused_by in [None, Some(Xid(31)), Some(Xid(48))] {
            assert!(!rules.blames_process(xid, &XidDetails { caused_by, ..XidDetails::default() }));
        }
        assert!(rules.blames_process(Xid(31), &XidDetails::default()));
    }
}
