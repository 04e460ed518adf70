//! What the four v1 maps hold on a good day.

use crate::support::*;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

const TWO_GPUS: &str = "driver gpus=2
    process gpu=0 pid=100 memory=1001 sm=37 mem=32 enc=13 dec=4 instance=2
    process gpu=1 pid=100 memory=2002 sm=25 mem=46 enc=17 dec=8 instance=3
    process gpu=1 pid=200 memory=3003";

#[test]
fn every_field_has_its_own_value() {
    let rig = Rig::start(&format!("{TWO_GPUS}\ngpu index=0 ecc_uncorrected=200\ngpu index=1 ecc_uncorrected=201"));
    rig.run(3000);
    let (maps, read_at) = (&rig.maps, rig.now() - 50 * MS);
    assert_eq!(maps.meta().numbers, [1, 2, read_at, rig.daemon.pid(), rig.wall_offset()]);
    for i in 0..2 {
        let memory = [81559, 10240, 479].map(|mebibytes| (mebibytes + i) * MIB);
        let expected = [
            &[read_at + rig.wall_offset(), 40 + i, 20 + i][..],
            &memory,
            &[60 + i, 250_000 + i, 1410 + i, 2619 + i, 0x24, 111_000 + i, 222_000 + i, 11 + i, 5 + i],
            &[4_000_000, 8_000_000, 300 + i, 200 + i, 104 + i, 3],
        ];
        assert_eq!(maps.device(i).numbers, expected.concat());
    }
    assert_eq!(maps.occupied_slots(), [0, 1]);

    let sampled = maps.process(100)["timestamp_ns"];
    assert!(sampled % (167 * MS) == 0 && rig.wall() - sampled < 500 * MS, "the time of NVML's newest sample");
    assert_eq!(maps.process(100).numbers[1..], [3003, 37, 46, 0xFF, 2]);
    assert_eq!(maps.process_on(100, 0).numbers[1..], [1001, 37, 32, 13, 4, 0, 2]);
    assert_eq!(maps.process_on(100, 1).numbers[1..], [2002, 25, 46, 17, 8, 1, 3]);
    assert_eq!([0, 1].map(|device| maps.process_on(100, device)["timestamp_ns"]).iter().max(), Some(&sampled));
    assert_eq!(maps.process(200).numbers, [0, 3003, 0, 0, 1, 1]);
    assert!(rig.daemon.warnings().iter().all(|line| line.contains("has uncorrected memory errors")));
}

#[test]
fn the_first_snapshot_lacks_only_the_rates() {
    let rig = Rig::start(&format!("{TWO_GPUS}\ngpu ecc_uncorrected=1"));
    let fields = RELEASED[1].fields.iter().map(|field| field.0);
    let missing: Vec<&str> = fields.filter(|name| rig.maps.device(1)[name] == 0).collect();
    assert_eq!(missing, ["pcie_tx_kbps", "pcie_rx_kbps", "nvlink_tx_kbps", "nvlink_rx_kbps"]);
    assert_eq!(rig.maps.process(100)["sm_util_pct_max"], 37);
}

#[test]
fn departed_processes_are_gone_at_the_next_tick() {
    let rig = Rig::start(TWO_GPUS);
    rig.set("driver gpus=2\nprocess gpu=1 pid=100 memory=2002");
    rig.run(100);
    assert_eq!((rig.maps.pids(), rig.maps.keys("gpu_pid_info")), (vec![100], vec![100]));
    assert_eq!(rig.maps.keys("gpu_per_pid_per_device"), [100 << 32 | 1]);
    assert_eq!(rig.maps.process(100).pick("used_gpu_memory_total gpu_device_primary device_count"), [2002, 1, 1]);
}

#[test]
fn a_newcomer_is_busy_from_its_first_entry() {
    let rig = Rig::start("");
    for pid in 500..504 {
        rig.set(&format!("process pid={pid} sm=30"));
        rig.run(100);
        assert_eq!(rig.maps.process(pid)["sm_util_pct_max"], 30);
    }
}

#[test]
fn arrivals_come_first_then_departures_then_the_stamp() {
    let rig = Rig::start("process pid=100");
    rig.set("driver window_ms=0\ngpu sm=99\nprocess pid=200");
    let (old_stamp, mut states) = (rig.maps.stamp(), Vec::new());
    rig.each_write(100, || {
        let device_written = rig.maps.device(0)["sm_util_pct"] == 99;
        states.push((
            rig.maps.pids(),
            device_written,
            rig.maps.stamp() != old_stamp,
            rig.maps.status()["sequence"] % 2,
        ));
    });
    states.dedup();
    let expected = [
        (vec![100], false, false, 0),
        (vec![100], false, false, 1),
        (vec![100, 200], false, false, 1),
        (vec![100, 200], true, false, 1),
        (vec![200], true, false, 1),
        (vec![200], true, true, 1),
        (vec![200], true, true, 0),
    ];
    assert_eq!(states, expected);
}

#[test]
fn pins_are_private_and_carry_their_field_names() {
    let rig = Rig::start("process pid=1");
    assert_eq!(rig.sandbox.pinned().len(), RELEASED.len());
    for layout in RELEASED.iter().filter(|layout| !rig.maps.keys(layout.name).is_empty()) {
        let pin = rig.sandbox.pins.join(layout.name);
        assert_eq!(pin.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let dump = run(Command::new("bpftool").args(["map", "dump", "pinned"]).arg(pin)).stdout;
        layout.fields.iter().for_each(|(name, _)| assert_contains(&dump, &[&format!("\"{name}\":")]));
    }
}

#[test]
fn the_mock_is_what_the_gadgets_tests_expect() {
    let rig = Rig::start_with_arguments("", "--mode=mock");
    assert_eq!((rig.maps.occupied_slots(), rig.maps.pids()), (vec![0, 1], (100_000..100_006).collect()));
    for (place, pid) in (0..).zip(rig.maps.pids()) {
        let entry = rig.maps.process_on(pid, place / 3);
        assert_eq!((entry["used_gpu_memory"], entry["timestamp_ns"] != 0), ((256 + place % 3 * 128) * MIB, true));
    }
    let mut loads = std::collections::BTreeSet::new();
    rig.each_tick(5000, |_| {
        let device = rig.maps.device(1);
        assert!(device["mem_total"] == 80 << 30 && device["mem_used"] < 80 << 30 && device["sm_util_pct"] <= 100);
        loads.insert(device["sm_util_pct"]);
    });
    assert!(loads.len() > 5, "it moves");
    assert_eq!((rig.maps.status()["source"], rig.driver.all_calls()), (2, 0));
}
