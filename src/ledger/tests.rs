//! Properties of the accounts, over seeded random histories.

mod accounts;
mod activity;
mod energy;
mod events;
mod identities;
pub mod node;
mod verdicts;

use super::*;
use crate::model::*;
use crate::support::{clock::MILLISECOND, text::Text};
use fastrand::Rng;
use std::collections::BTreeMap;

const GPUS: usize = 3;
const ROOT: CgroupId = CgroupId(1);

/// The parent of cgroup n is n / 4, and the root's is none.
fn add_ancestry(id: u64, host: &mut HostFacts) {
    let parent = (id > 1).then(|| (id / 4).max(1));
    let level = std::iter::successors(Some(id), |&id| (id > 1).then(|| (id / 4).max(1))).count() as u16 - 1;
    host.new_cgroups.insert(CgroupId(id), CgroupPlace { parent: parent.map(CgroupId), level, name: Text::new(b"n") });
    if let Some(parent) = parent {
        add_ancestry(parent, host);
    }
}

fn sometimes<T>(random: &mut Rng, value: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (random.u8(..8) != 0).then(|| value(random))
}

fn snapshot_at(taken_at_ns: u64) -> Snapshot {
    let mut snapshot =
        Snapshot { taken_at_ns, gpu_count: GPUS as u32, interval_ns: 100 * MILLISECOND, ..Default::default() };
    for (index, gpu) in snapshot.gpus.iter_mut().enumerate().take(GPUS) {
        gpu.identity.uuid = Text::new(&[b'a' + index as u8]);
        gpu.condition = Condition::Readable;
        gpu.processes_known = true;
    }
    snapshot
}

fn random_step(random: &mut Rng, now_ns: u64, energy_mj: &mut [u64; GPUS]) -> (Snapshot, HostFacts) {
    let (mut snapshot, mut host) = (snapshot_at(now_ns), HostFacts::default());
    for (gpu, energy_mj) in snapshot.gpus.iter_mut().zip(energy_mj) {
        *energy_mj += if random.u8(..5) == 0 { random.u64(..500_000) } else { 0 };
        gpu.metrics[Metric::Energy] = Some(*energy_mj);
        gpu.metrics[Metric::SmUtil] = sometimes(random, |random| random.u64(..=130).saturating_sub(30));
        gpu.pace = sometimes(random, |_| Pace::Normal).unwrap_or(Pace::Held);
        gpu.processes_known = random.u8(..10) != 0;
    }
    let partitioned = GpuIndex::new(2).unwrap();
    snapshot.gpus[2].metrics[Metric::MigEnabled] = Some(1);
    snapshot.gpus[2].metrics[Metric::SmUtil] = None;
    for instance in (0..3).map(InstanceId) {
        let (mem_total, sm_active) =
            (sometimes(random, |random| random.u64(1..9)), sometimes(random, |random| random.u8(..=100)));
        snapshot.partitions.push(Partition { gpu: partitioned, instance, mem_total, sm_active, ..Default::default() });
    }
    for pid in (1..30).map(Pid) {
        let cgroup = 4 + u64::from(pid.0) * 7 % 60;
        add_ancestry(cgroup, &mut host);
        host.owners.push((pid, Owner { started_at_ns: Some(1), cgroup: Some(CgroupId(cgroup)), ..Default::default() }));
        for gpu in GpuIndex::all().take(GPUS) {
            if snapshot.gpus[gpu.get()].processes_known && random.u32(..10) < pid.0 % 4 {
                snapshot.processes.push(Process {
                    pid,
                    gpu,
                    instance: (gpu == partitioned).then(|| InstanceId(random.u8(..4))),
                    memory: sometimes(random, |random| random.u64(..1000)),
                    load: sometimes(random, |random| Load {
                        sm: random.u8(..=130).saturating_sub(30),
                        ..Load::default()
                    }),
                    ..Process::default()
                });
            }
        }
    }
    (snapshot, host)
}

fn totals(account: &Account) -> [u64; 6] {
    [
        account.usage.held_ns,
        account.usage.busy_ns,
        account.usage.energy_uj.unwrap_or(0),
        account.peak_memory,
        account.usage.unjudged_ns,
        account.usage.unobserved_ns,
    ]
}

#[test]
fn totals_never_fall_and_no_part_exceeds_its_whole() {
    for seed in 0..20 {
        let (mut random, mut ledger) = (Rng::with_seed(seed), Ledger::default());
        let (mut now_ns, mut energy_mj, mut observed_ns, mut gpus_busy_ns) = (1, [0; GPUS], 0, 0);
        let mut before: BTreeMap<CgroupId, Account> = BTreeMap::new();
        for _ in 0..200 {
            let length_ns = random.u64(..330 * MILLISECOND);
            now_ns += length_ns;
            let (snapshot, host) = random_step(&mut random, now_ns, &mut energy_mj);
            ledger.step(&snapshot, &host);
            if length_ns <= 300 * MILLISECOND {
                observed_ns += length_ns;
                gpus_busy_ns += snapshot.gpus[..GPUS]
                    .iter()
                    .map(|gpu| gpu.metrics[Metric::SmUtil].unwrap_or(100) * length_ns / 100)
                    .sum::<u64>();
            }
            let now: BTreeMap<_, _> =
                ledger.cgroups.accounts().iter().map(|account| (account.id, account.clone())).collect();
            for (id, account) in &now {
                let earlier = before.get(id).map(totals).unwrap_or_default();
                assert!(totals(account).iter().zip(earlier).all(|(now, earlier)| *now >= earlier), "seed {seed}");
                assert!(account.usage.busy_ns + account.usage.unjudged_ns <= account.usage.held_ns, "seed {seed}");
                let children = || now.values().filter(|child| child.place.parent == Some(*id));
                assert!(
                    children().all(|child| child.usage.held_ns <= account.usage.held_ns
                        && child.peak_memory <= account.peak_memory)
                );
                for part in [
                    |account: &Account| account.usage.busy_ns,
                    |account: &Account| account.usage.energy_uj.unwrap_or(0),
                    |account: &Account| account.current.memory,
                ] {
                    assert!(children().map(part).sum::<u64>() <= part(account), "seed {seed}");
                }
            }
            let all = &now[&ROOT];
            assert!(all.usage.held_ns <= GPUS as u64 * observed_ns && all.usage.busy_ns <= gpus_busy_ns, "seed {seed}");
            assert!(all.usage.energy_uj.unwrap_or(0) <= energy_mj.iter().sum::<u64>() * 1000, "seed {seed}");
            before = now;
        }
        assert!(totals(&before[&ROOT]).iter().all(|&total| total > 0), "seed {seed} exercised every total");
    }
}

#[test]
fn when_the_tree_is_full_the_removed_go_first_and_the_living_never() {
    let (mut ledger, mut now_ns) = (Ledger::default(), 0);
    let mut step = |cgroups: std::ops::Range<u64>, removed: &[u64]| {
        now_ns += 100 * MILLISECOND;
        let (mut snapshot, mut host) = (snapshot_at(now_ns), HostFacts::default());
        host.removed_cgroups.extend(removed.iter().copied().map(CgroupId));
        host.new_cgroups.insert(ROOT, CgroupPlace::default());
        for (pid, id) in cgroups.map(|id| (Pid(id as u32), CgroupId(id))) {
            host.new_cgroups.insert(id, CgroupPlace { parent: Some(ROOT), level: 1, ..Default::default() });
            host.owners.push((pid, Owner { cgroup: Some(id), ..Default::default() }));
            snapshot.processes.push(Process { pid, ..Default::default() });
        }
        ledger.step(&snapshot, &host);
        let ids: Vec<u64> = ledger.cgroups.accounts().iter().map(|account| account.id.0).collect();
        (ids, ledger.cgroups.evicted)
    };
    step(10..20, &[]);
    step(20..30, &[]);
    step(100..100, &[25, 26]);
    let (ids, evicted) = step(100..100 + 4096 - 1 - 17, &[]);
    assert_eq!(
        (&ids[..18], ids.len(), evicted),
        (&[1, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 27, 28, 29][..], 4096, 3)
    );
    let (ids, evicted) = step(100..5100, &[]);
    assert_eq!((ids.len(), ids[1], evicted), (5001, 100, 20));
}
