//! What the log says about Xids.

use crate::ledger::is_application_fault;
use crate::model::{MAX_GPUS, Snapshot, Xid};
use crate::support::change_log::ChangeLog;
use log::{Level, log};

/// The two kinds are kept apart, so that a storm of application faults cannot hide a sick GPU.
#[derive(Default)]
pub struct XidLog([[Kind; 2]; MAX_GPUS]);

#[derive(Default)]
struct Kind {
    count: u64,
    last: Xid,
    log: ChangeLog<u64>,
}

impl XidLog {
    pub fn report(&mut self, snapshot: &Snapshot) {
        for report in &snapshot.xids {
            let kind = &mut self.0[report.gpu.get()][usize::from(is_application_fault(report.xid))];
            kind.count += report.count;
            kind.last = report.xid;
        }
        let meanings = [(Level::Warn, "a fault of the GPU or its driver"), (Level::Info, "an application's fault")];
        for (index, kinds) in self.0.iter_mut().enumerate() {
            for (Kind { count, last, log }, (level, meaning)) in kinds.iter_mut().zip(meanings) {
                if log.should_log(count) {
                    log!(
                        level,
                        "GPU {index} raised Xid {last}, {meaning} ({count} of that kind so far); dmesg has details"
                    );
                }
            }
        }
    }
}
