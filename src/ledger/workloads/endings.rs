//! Closes the bill of each workload that has ended, once.

use crate::ledger::account::Account;
use crate::model::{Ending, FinalBill, run_id};
use crate::support::clock::Offset;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// More than a whole node's workloads. Only a log that nobody reads lets so many wait.
const MOST_UNLOGGED: usize = 8192;

#[derive(Default, Serialize, Deserialize)]
pub struct FinalBills {
    /// The oldest first. Whoever has written one to the log removes it.
    pub unlogged: VecDeque<FinalBill>,
    /// Of the boot in which the open bills began.
    pub(in crate::ledger) clock_offset_ns: i64,
}

impl FinalBills {
    /// Returns false if that cgroup is no workload, or its bill is closed already.
    pub(in crate::ledger) fn close(&mut self, account: &mut Account, ending: Ending) -> bool {
        let Some(workload) = account.workload.as_mut().filter(|workload| !workload.has_ended) else { return false };
        workload.end(ending);
        if self.unlogged.len() < MOST_UNLOGGED {
            let offset = Offset(self.clock_offset_ns);
            self.unlogged.push_back(FinalBill {
                name: workload.name.clone(),
                run: run_id(account.id, workload.first_seen_ns),
                ending,
                first_seen_wall_ns: offset.to_wall(workload.first_seen_ns),
                last_seen_wall_ns: offset.to_wall(workload.last_seen_ns),
                lacks_beginning: account.lacks_beginning || workload.bill_lacks_beginning,
                lacks_end: workload.lacks_end(),
                is_estimated: account.is_estimated,
                bill: workload.bill,
            });
        }
        true
    }
}
