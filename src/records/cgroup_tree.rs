//! The records of gpu_cgroup_tree.

use crate::ledger::{Account, CgroupTree};
use crate::model::Numbering;
use crate::schema::{
    ACTIVITY_NUMBERS, CGROUP_ESTIMATED, CGROUP_LACKS_BEGINNING, CGROUP_VALID_ENERGY, CgroupTotals, HASH_ENTRIES,
    PID_VALID_BUSY_PCT, PID_VALID_MEMORY, bit_if, number_of,
};
use std::cmp::Reverse;

/// Returns how many did not fit.
pub fn fill(records: &mut Vec<(u64, CgroupTotals)>, tree: &CgroupTree, numbering: &Numbering) -> u32 {
    records.clear();
    records.extend(tree.accounts().iter().map(|account| (account.id.0, totals(account, numbering))));
    let excess = records.len().saturating_sub(HASH_ENTRIES);
    if excess > 0 {
        // The ledger has made all the room that it can. Ancestors hold the totals of those that are left out.
        records.sort_by_key(|(id, totals)| (totals.level, Reverse(totals.peak_gpu_memory), *id));
        records.truncate(HASH_ENTRIES);
        records.sort_by_key(|(id, _)| *id);
    }
    excess as u32
}

fn totals(account: &Account, numbering: &Numbering) -> CgroupTotals {
    CgroupTotals {
        cgroup_id: account.id.0,
        parent_id: account.place.parent.unwrap_or_default().0,
        used_gpu_memory_total: account.current.memory,
        peak_gpu_memory: account.peak_memory,
        held_ns: account.usage.held_ns,
        busy_ns: account.usage.busy_ns,
        unjudged_ns: account.usage.unjudged_ns,
        unobserved_ns: account.usage.unobserved_ns,
        energy_mj: account.usage.energy_uj.unwrap_or(0) / 1000,
        idle_since_boottime_ns: account.current.watch.idle_since_ns.unwrap_or(0),
        empty_since_boottime_ns: account.empty_since_ns.unwrap_or(0),
        removed_boottime_ns: account.removed_at_ns.unwrap_or(0),
        process_count: account.current.process_count,
        device_mask: numbering.mask(account.current.gpus),
        valid_fields: valid_fields(account),
        caused_xid_count: account.caused_errors,
        last_caused_xid: account.last_caused.0,
        busy_pct: account.current.busy_pct.unwrap_or(0).into(),
        activity: number_of(ACTIVITY_NUMBERS, account.current.watch.activity),
        level: account.place.level,
        name: account.place.name,
        ..CgroupTotals::default()
    }
}

pub fn valid_fields(account: &Account) -> u32 {
    bit_if(account.current.memory_is_complete, PID_VALID_MEMORY)
        | bit_if(account.usage.energy_uj.is_some(), CGROUP_VALID_ENERGY)
        | bit_if(account.is_estimated, CGROUP_ESTIMATED)
        | bit_if(account.lacks_beginning, CGROUP_LACKS_BEGINNING)
        | bit_if(account.current.busy_pct.is_some(), PID_VALID_BUSY_PCT)
}
