//! Properties of the step from snapshot to records, against a model written the slow and obvious way.

mod validity;

use super::*;
use crate::model::*;
use crate::schema::{EVENT_XID, HEALTH_FAULTED, HEALTH_OK, MOST_ENTRIES, PidMetrics};
use crate::support::{clock::Offset, sorted, text::Text};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

const OFFSET: i64 = 1_700_000_000_000_000_000;

type Input = (Snapshot, Vec<(Pid, Owner)>);

/// The ledger and the builder, as the daemon runs them.
#[derive(Default)]
struct Steps {
    ledger: Ledger,
    builder: Builder,
}

impl Steps {
    fn build(&mut self, (snapshot, owners): &Input) -> &Records {
        self.ledger.step(snapshot, &HostFacts { owners: owners.clone(), ..HostFacts::default() });
        self.builder.build(snapshot, &self.ledger, 7)
    }
}

fn sometimes<T>(random: &mut Rng, value: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (random.u8(..5) != 0).then(|| value(random))
}

fn random_snapshot(random: &mut Rng, pids: u32, cgroups: u64) -> Input {
    let mut snapshot = Snapshot { gpu_count: random.u32(1..=20), read_at_ns: Some(5000), ..Snapshot::default() };
    snapshot.offset = Offset(OFFSET);
    let mut owners = Vec::new();
    let devices = snapshot.gpu_count.min(16) as u8;
    for device in &mut snapshot.gpus[..devices.into()] {
        device.condition = sometimes(random, |_| Condition::Readable).unwrap_or(Condition::Lost);
        device.processes_known = true;
        device.read_at_ns = random.u64(1..5000);
        device.metrics[Metric::SmUtil] = sometimes(random, |random| random.u64(..=100));
        device.identity.numa_node = sometimes(random, |random| random.u16(..70));
    }
    for pid in (1..=pids).map(Pid) {
        let on: BTreeSet<u8> = (0..random.usize(..4)).map(|_| random.u8(..devices)).collect();
        snapshot.processes.extend(on.iter().map(|&device| Process {
            pid,
            gpu: GpuIndex::new(device.into()).unwrap(),
            kinds: [Kind::Compute, Kind::Graphics, Kind::Mps].into_iter().filter(|_| random.bool()).collect(),
            instance: sometimes(random, |random| InstanceId(random.u8(..14))),
            memory: sometimes(random, |random| random.u64(..50) << 30),
            load: sometimes(random, |random| Load { sm: random.u8(..=100), ..Load::default() }),
            sampled_at_ns: sometimes(random, |random| random.u64(100..5000)),
        }));
        let cgroup = sometimes(random, |random| CgroupId(random.u64(1..=cgroups)));
        owners.push((pid, Owner { started_at_ns: Some(random.u64(1..3)), cgroup, ..Owner::default() }));
    }
    (snapshot, owners)
}

fn memory_by_pid(snapshot: &Snapshot) -> BTreeMap<u32, u64> {
    let mut totals = BTreeMap::new();
    snapshot
        .processes
        .iter()
        .for_each(|process| *totals.entry(process.pid.0).or_default() += process.memory.unwrap_or(0));
    totals
}

#[test]
fn totals_agree_with_their_parts() {
    let mut random = Rng::with_seed(5);
    for _ in 0..300 {
        let input = random_snapshot(&mut random, 30, 4);
        let (snapshot, owners) = &input;
        let records = Steps::default().build(&input).clone();
        assert_eq!(records.meta.n_devices + records.status.dropped_devices, snapshot.gpu_count);
        for (device, slot) in snapshot.gpus.iter().zip(records.devices) {
            let readable = device.condition == Condition::Readable;
            assert_eq!(slot.timestamp_ns, if readable { device.read_at_ns + OFFSET as u64 } else { 0 });
            assert_eq!(u64::from(slot.sm_util_pct), device.metrics[Metric::SmUtil].filter(|_| readable).unwrap_or(0));
        }
        let keys = snapshot.processes.iter().map(|process| u64::from(process.pid.0) << 32 | process.gpu.get() as u64);
        assert!(keys.eq(records.per_pid_per_device.iter().map(|entry| entry.0)));
        assert!(
            memory_by_pid(snapshot)
                .into_iter()
                .eq(records.per_pid.iter().map(|(pid, t)| (*pid, t.used_gpu_memory_total)))
        );
        let mut cgroups: BTreeMap<u64, (u64, u32, u32)> = BTreeMap::new();
        for ((pid, totals), (_, info)) in records.per_pid.iter().zip(&records.pid_info) {
            let parts = records.per_pid_per_device.iter().filter(|entry| entry.0 >> 32 == u64::from(*pid));
            let parts: Vec<PidMetrics> = parts.map(|entry| entry.1).collect();
            assert_eq!(Some(totals.timestamp_ns), parts.iter().map(|part| part.timestamp_ns).max());
            assert_eq!(Some(totals.sm_util_pct_max), parts.iter().map(|part| part.sm_util_pct).max());
            assert_eq!(usize::from(totals.device_count), parts.len());
            assert_eq!(totals.gpu_device_primary, if parts.len() == 1 { parts[0].gpu_device } else { 0xFF });
            assert_eq!(info.device_mask, parts.iter().map(|part| 1 << part.gpu_device).sum::<u32>());
            if let Some(CgroupId(id)) = sorted::find(owners, Pid(*pid)).unwrap().cgroup {
                let sum = cgroups.entry(id).or_default();
                *sum = (sum.0 + totals.used_gpu_memory_total, sum.1 | info.device_mask, sum.2 + 1);
            }
        }
        let built =
            records.per_cgroup.iter().map(|(id, c)| (*id, (c.used_gpu_memory_total, c.device_mask, c.process_count)));
        assert!(built.eq(cgroups));
    }
}

#[test]
fn an_overfull_snapshot_keeps_the_largest_holders() {
    let mut random = Rng::with_seed(6);
    for _ in 0..5 {
        let input = random_snapshot(&mut random, 9000, u64::MAX);
        let snapshot = &input.0;
        let records = Steps::default().build(&input).clone();
        assert!((MOST_ENTRIES - 2..=MOST_ENTRIES).contains(&records.per_pid_per_device.len()));
        assert_eq!(records.per_cgroup.len(), MOST_ENTRIES);
        assert!(records.per_cgroup.is_sorted_by_key(|entry| entry.0));
        let (kept, left): (Vec<_>, Vec<_>) =
            memory_by_pid(snapshot).into_iter().partition(|(pid, _)| sorted::find(&records.per_pid, *pid).is_some());
        assert_eq!(records.status.dropped_pids as usize, left.len());
        assert!(kept.iter().map(|entry| entry.1).min() >= left.iter().map(|entry| entry.1).max());
    }
}

#[test]
fn a_peak_lasts_as_long_as_its_process() {
    let (mut random, mut builder) = (Rng::with_seed(7), Steps::default());
    let mut model: BTreeMap<u32, (Option<u64>, u64)> = BTreeMap::new();
    for _ in 0..500 {
        let input = random_snapshot(&mut random, 10, 2);
        let (snapshot, owners) = &input;
        let next = memory_by_pid(snapshot).into_iter().map(|(pid, memory)| {
            let start = sorted::find(owners, Pid(pid)).unwrap().started_at_ns;
            (pid, (start, model.get(&pid).filter(|known| known.0 == start).map_or(memory, |known| known.1.max(memory))))
        });
        model = next.collect();
        let peaks = builder.build(&input).pid_info.iter().map(|(_, info)| info.peak_gpu_memory);
        assert!(peaks.eq(model.values().map(|known| known.1)));
    }
}

#[test]
fn a_clock_step_moves_every_timestamp_with_the_offset() {
    let mut random = Rng::with_seed(8);
    for _ in 0..100 {
        let (mut input, step) = (random_snapshot(&mut random, 10, 2), random.i64(-OFFSET / 2..OFFSET));
        let mut builder = Steps::default();
        let before = builder.build(&input).clone();
        input.0.offset = Offset(OFFSET + step);
        let after = builder.build(&input);
        for (old, new) in before.per_pid.iter().zip(&after.per_pid) {
            let moved = if old.1.timestamp_ns == 0 { 0 } else { old.1.timestamp_ns.wrapping_add_signed(step) };
            assert_eq!(new.1.timestamp_ns, moved);
        }
    }
}

#[test]
fn xid_history_follows_a_gpu_to_another_index() {
    let (mut input, mut builder) = (Input::default(), Steps::default());
    input.0.gpu_count = 2;
    for (gpu, uuid) in input.0.gpus.iter_mut().zip([b"GPU-a", b"GPU-b"]) {
        gpu.condition = Condition::Readable;
        gpu.identity.uuid = Text::new(uuid);
    }
    input.0.xids.push(XidReport { gpu: GpuIndex::new(1).unwrap(), xid: Xid(48), count: 3, at_ns: 1, process: None });
    builder.build(&input);
    input.0.xids.clear();
    input.0.gpus.swap(0, 1);
    let info = builder.build(&input).device_info;
    assert_eq!([(3, HEALTH_FAULTED), (0, HEALTH_OK)], [0, 1].map(|index| (info[index].xid_count, info[index].health)));
}

#[test]
fn xids_that_fault_a_gpu_have_a_lane_that_no_other_xid_can_flood() {
    let lane = |xid| {
        let error = GpuError { xid: Xid(xid), severity: Xid(xid).severity(), count: 1, instance: None, culprit: None };
        let event = Event { at_ns: 1, gpu: None, kind: EventKind::Xid { error, processes: Vec::new() } };
        event_record(&event, &Records::default(), &Numbering::default()).lane as usize
    };
    assert_eq!([79, 94, 13].map(lane), [0, EVENT_XID as usize, EVENT_XID as usize]);
}
