//! Writes one line of JSON for each workload that has ended.
//!
//! A bill stays in the ledger, and so outlasts the daemon, until its line is known to have been written.

use crate::model::{Ending, FinalBill};
use crate::support::{clock, log_queue, logging};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use serde_json::json;
use std::collections::VecDeque;
use std::time::Duration;

/// At the default interval this stays below journald's limit of 10,000 lines in 30 s.
const LINES_A_TICK: usize = 16;
/// If the line is written by then, this tick's checkpoint says so, and a daemon that is killed later cannot repeat it.
const TICK_PATIENCE: Duration = Duration::from_millis(5);
const STOP_PATIENCE: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct BillLog {
    /// How many bills are on their way, and what tells that they have arrived.
    in_flight: Option<(usize, Receiver<()>)>,
}

impl BillLog {
    /// Returns whether any was written.
    pub fn write_some(&mut self, bills: &mut VecDeque<FinalBill>, is_mock: bool) -> bool {
        let before = bills.len();
        let patience = if self.in_flight.is_some() { Duration::ZERO } else { TICK_PATIENCE };
        self.write(bills, is_mock, LINES_A_TICK, patience);
        bills.len() < before
    }

    pub fn write_all(&mut self, bills: &mut VecDeque<FinalBill>, is_mock: bool) {
        self.confirm(bills, STOP_PATIENCE);
        self.write(bills, is_mock, usize::MAX, STOP_PATIENCE);
    }

    fn write(&mut self, bills: &mut VecDeque<FinalBill>, is_mock: bool, most: usize, patience: Duration) {
        if self.in_flight.is_none() && !bills.is_empty() {
            let text: String = bills.iter().take(most).map(|bill| line(bill, is_mock)).collect();
            self.in_flight = Some((bills.len().min(most), log_queue::write_with_receipt(text.into_bytes())));
        }
        self.confirm(bills, patience);
    }

    fn confirm(&mut self, bills: &mut VecDeque<FinalBill>, patience: Duration) {
        let Some((count, receipt)) = &self.in_flight else { return };
        match receipt.recv_timeout(patience) {
            Ok(()) => drop(bills.drain(..bills.len().min(*count))),
            Err(RecvTimeoutError::Timeout) => return,
            Err(RecvTimeoutError::Disconnected) => {}
        }
        self.in_flight = None;
    }
}

fn line(ended: &FinalBill, is_mock: bool) -> String {
    let name = &ended.name;
    let object = json!({
        "event": "workload-ended",
        "run": ended.run,
        "kind": name.kind.word(),
        "name": name.name(),
        "id": name.id,
        "job_number": name.job_number,
        "team": name.team(),
        "user": name.user,
        "account": name.account,
        "namespace": name.pod.as_ref().map(|(namespace, _)| namespace),
        "first_seen": clock::rfc3339_seconds(ended.first_seen_wall_ns).to_string(),
        "last_seen": clock::rfc3339_seconds(ended.last_seen_wall_ns).to_string(),
        "ending": match ended.ending {
            Ending::Removed => "removed",
            Ending::Reboot => "reboot",
            Ending::Forgotten => "forgotten",
        },
        "lacks_beginning": ended.lacks_beginning,
        "lacks_end": ended.lacks_end,
        "estimated": ended.is_estimated,
        "mock": is_mock,
        "bill": ended.bill.to_json(),
    });
    logging::data_line(&object.to_string())
}
