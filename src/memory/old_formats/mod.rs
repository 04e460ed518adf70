//! Turns the maps of formats 1 to 3 into today's ledger. Nothing else knows of those formats.
//!
//! Format 2 added the cgroup tree and the events, and format 3 the workloads and gpu_checkpoint.

mod accounts;
mod first_and_second;
mod gpus;
mod processes;
mod third;

pub use third::checkpoint_length;

use super::{Checkpoint, Leftovers, Stamp};
use crate::ledger::Ledger;
use crate::model::LogProgress;
use crate::schema::{KERNEL_LOG_NUMBERS, SOURCE_MOCK, STATE_NUMBERS, Status, name_of};
use third::OldCheckpoint;

/// None unless an earlier release was the last to write the maps.
pub fn migrate(left: &Leftovers) -> Option<Checkpoint> {
    let Leftovers { records, newest_event, .. } = left;
    let format = format_of(&records.status);
    let old = match format {
        4.. => return None,
        // Each snapshot began with its checkpoint, so the daemon can have ended before it wrote anything else.
        3 | 0 => OldCheckpoint::decode(&left.old_checkpoint)?,
        _ if records.has_status() => first_and_second::infer_checkpoint(records, newest_event, format),
        _ => return None,
    };
    let mut ledger = Ledger::default();
    let ids = gpus::restore(&old, &mut ledger.cards);
    ledger.processes = processes::restore(&old, records, &ids);
    ledger.cgroups = accounts::restore(records, &mut ledger.cards);
    ledger.state = name_of(STATE_NUMBERS, old.status.state);
    ledger.stepped_at_ns = unless_zero(old.stepped_at_ns);
    ledger.log_progress = LogProgress {
        state: name_of(KERNEL_LOG_NUMBERS, old.status.kernel_log_state).unwrap_or_default(),
        next_sequence: old.status.kernel_log_sequence,
        lost: old.status.kernel_log_lost,
    };
    let stamp = Stamp { is_mock: old.status.source == SOURCE_MOCK, last_event_written: old.last_event_written };
    Some(Checkpoint { ledger, stamp, events: old.events })
}

/// 0 if no status was ever written. Only format 3 began to say its number.
fn format_of(status: &Status) -> u32 {
    match *status {
        Status { format: format @ 3.., .. } => format,
        Status { stretch_pct: 1.., .. } => 2,
        Status { helper_pid: 1.., .. } => 1,
        _ => 0,
    }
}

fn unless_zero(value: u64) -> Option<u64> {
    Some(value).filter(|&value| value != 0)
}
