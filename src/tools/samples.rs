//! Maps made up for the tests of what the tools show.

use super::view::View;
use super::workloads::{Identity, NodeFiles, identify};
use crate::model::WorkloadName;
use crate::schema::{
    CgroupTotals, FORMAT, Meta, Records, SOURCE_NVML, STATE_PUBLISHING, Status, WORKLOAD_KIND_NUMBERS, WorkloadRecord,
    number_of,
};
use crate::support::{clock::SECOND, text::Text};

pub const NOW_NS: u64 = 1_000_000 * SECOND;
pub const POD_UID: &str = "0f3a9c52-7d14-4b6e-9a21-5c8e7b40d913";
pub const CONTAINER_ID: &str = "4e1f0c9ab7d2365880aa17c3de94f6b20b5d7c1e9f3a48d6c2e07b19a5f4d38c";

/// Fresh, and without GPUs.
pub fn view() -> View {
    let records = Records {
        meta: Meta { helper_pid: 7, last_update_boottime_ns: NOW_NS, ..Meta::default() },
        status: Status {
            helper_pid: 7,
            state: STATE_PUBLISHING,
            source: SOURCE_NVML,
            format: FORMAT,
            ..Status::default()
        },
        ..Records::default()
    };
    View { now_ns: NOW_NS, ..View::of(records) }
}

/// Fills in POD, POD_ (with underscores) and ID.
pub fn expand(path: &str) -> String {
    path.replace("POD_", &POD_UID.replace('-', "_")).replace("POD", POD_UID).replace("ID", CONTAINER_ID)
}

/// Adds a cgroup with its ancestors and its workload, and lets `change` at each cgroup. Returns its id.
pub fn charge(view: &mut View, path: &str, change: impl Fn(&mut CgroupTotals)) -> u64 {
    let names: Vec<String> = expand(path).trim_end_matches('/').split('/').map(String::from).collect();
    let Identity { workload, position, .. } = identify(&names, &NodeFiles::default());
    let (Records { cgroup_tree: tree, workloads, .. }, mut parent_id) = (&mut view.records, 0);
    for (level, name) in (0..).zip(&names) {
        let name = Text::new(name.as_bytes());
        let known = tree.iter().position(|(_, cgroup)| cgroup.parent_id == parent_id && cgroup.name == name);
        let place = known.unwrap_or_else(|| {
            let cgroup_id = tree.len() as u64 + 1;
            tree.push((cgroup_id, CgroupTotals { cgroup_id, parent_id, level, name, ..Default::default() }));
            tree.len() - 1
        });
        change(&mut tree[place].1);
        parent_id = tree[place].0;
        if usize::from(level) == position {
            workloads.retain(|(id, _)| *id != parent_id);
            workloads.push((parent_id, record_of(&workload, &tree[place].1)));
            workloads.sort_by_key(|(id, _)| *id);
        }
    }
    parent_id
}

fn record_of(name: &WorkloadName, cgroup: &CgroupTotals) -> WorkloadRecord {
    WorkloadRecord {
        cgroup_id: cgroup.cgroup_id,
        kind: number_of(WORKLOAD_KIND_NUMBERS, name.kind),
        id: Text::new(name.id.as_bytes()),
        held_ns: cgroup.held_ns,
        busy_ns: cgroup.busy_ns,
        unjudged_ns: cgroup.unjudged_ns,
        ..WorkloadRecord::default()
    }
}

/// One process on GPU 0, with times in seconds.
pub fn held(held: u64, busy: u64, unjudged: u64) -> impl Fn(&mut CgroupTotals) {
    move |cgroup| {
        cgroup.process_count += 1;
        cgroup.device_mask |= 1;
        cgroup.held_ns += held * SECOND;
        cgroup.busy_ns += busy * SECOND;
        cgroup.unjudged_ns += unjudged * SECOND;
    }
}
