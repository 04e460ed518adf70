//! What the log says about one device index. It outlives sessions, so that a fault which ends them stays quiet too.

use super::error::Error;
use super::slot::Slot;
use super::xid;
use crate::support::change_log::ChangeLog;
use log::{Level, info, log, warn};

#[derive(Default)]
pub struct Journal {
    unreadable: ChangeLog<bool>,
    reading_error: ChangeLog<Option<Error>>,
    /// Apart, so that a storm of application faults cannot hide a sick GPU.
    application_xids: XidLog,
    other_xids: XidLog,
}

#[derive(Default)]
struct XidLog {
    count: u64,
    last: u32,
    log: ChangeLog<u64>,
}

impl Journal {
    pub fn count_xid(&mut self, xid: u32) {
        let xids = if xid::is_application_fault(xid) { &mut self.application_xids } else { &mut self.other_xids };
        (xids.count, xids.last) = (xids.count + 1, xid);
    }

    pub fn report(&mut self, slot: &Slot) {
        let index = slot.index;
        if self.unreadable.should_log(&slot.error.is_some()) {
            match slot.error {
                Some(error) => warn!("{}", error.problem(&format!("GPU {index} cannot be read"))),
                None => info!("GPU {index} is readable again"),
            }
        }
        if let Some(error) = slot.gpu.as_ref().map(|gpu| gpu.lasting_error())
            && self.reading_error.should_log(&error)
        {
            match error {
                Some(error) => warn!("{}", error.problem(&format!("GPU {index} is missing a reading"))),
                None => info!("GPU {index} gives all its readings again"),
            }
        }
        for (xids, level, meaning) in [
            (&mut self.application_xids, Level::Info, "an application's fault"),
            (&mut self.other_xids, Level::Warn, "a fault of the GPU or its driver"),
        ] {
            if xids.log.should_log(&xids.count) {
                let XidLog { count, last, .. } = xids;
                log!(
                    level,
                    "GPU {index} raised Xid {last}, {meaning} ({count} of that kind so far); dmesg has details"
                );
            }
        }
    }
}
