//! Profiling counters, and gpu_partition.

use crate::support::*;

const PROFILED: &str = "sm_active_pct tensor_active_pct sm_occupancy_pct dram_active_pct";

fn valid_bits(rig: &Rig) -> u64 {
    rig.maps.info(0)["valid_fields"] & VALID_PROFILING
}

#[test]
fn profiling_comes_within_three_seconds_and_spares_the_pcie_call() {
    let rig = Rig::start("driver gpus=8\ngpu gpm=1");
    assert_eq!(valid_bits(&rig), 0);
    rig.run(2900);
    assert_eq!((rig.maps.info(7).pick(PROFILED), valid_bits(&rig)), (vec![38, 24, 30, 20], VALID_PROFILING));
    let before = (rig.driver.calls("PcieThroughput"), rig.driver.all_calls());
    rig.each_tick(20_000, |_| assert_eq!(rig.maps.device(1).pick("pcie_tx_kbps pcie_rx_kbps"), [301 << 10, 701 << 10]));
    assert_eq!(rig.driver.calls("PcieThroughput"), before.0);
    assert!(rig.driver.all_calls() - before.1 <= 9 * 8 * 200);
    assert_eq!(rig.maps.status().pick("nvml_errors stretch_pct"), [0, 100]);

    rig.set("driver gpus=8\ngpu gpm=1\nfault call=GpmSampleGet code=999");
    rig.run(5000);
    assert_eq!((valid_bits(&rig), rig.maps.device(1)["pcie_tx_kbps"]), (0, 111_001));
}

#[test]
fn profiling_is_absent_where_it_is_missing_off_or_nonsense() {
    for (scenario, flag) in [
        ("gpu gpm=0", "true"),
        ("gpu gpm=1", "false"),
        ("gpu gpm=2", "true"),
        ("gpu gpm=1\nfault call=MetricsGet garbage=1", "true"),
    ] {
        let rig = Rig::start_with_arguments(scenario, &format!("--profiling={flag}"));
        rig.run(5000);
        assert_eq!((rig.maps.info(0).pick(PROFILED), valid_bits(&rig)), (vec![0; 4], 0), "{scenario}");
        assert_eq!((rig.driver.calls("Gpm") == 0, rig.daemon.warnings()), (flag == "false", vec![]));
        assert_ne!(rig.maps.device(0)["pcie_tx_kbps"], 0);
    }
}

#[test]
fn each_mig_instance_has_an_entry() {
    for (gpm, valid, activities) in [(1, 0xF, [1, 2]), (0, 0x3, [0, 0])] {
        let rig = Rig::start(&format!("driver gpus=2\ngpu index=1 mig=2 gpm={gpm} sm_active_5=20"));
        rig.run(3000);
        assert_eq!(rig.maps.keys("gpu_partition"), [1 << 32 | 5, 1 << 32 | 6]);
        let [five, six] = [5, 6].map(|instance| rig.maps.get("gpu_partition", 1 << 32 | instance).unwrap());
        assert_eq!(
            five.pick("device instance valid_fields mem_total mem_used"),
            [1, 5, valid, 81560 * MIB / 2, 10241 * MIB / 2]
        );
        assert_eq!([five.text("uuid"), five.text("profile")], ["MIG-1-5-0", "3g.40gb"]);
        assert_eq!(five.pick("sm_active_pct tensor_active_pct"), [gpm, gpm * 18], "a fifth of a percent is not idle");
        assert_eq!(([five["activity"], six["activity"]], six["idle_since_boottime_ns"] != 0), (activities, gpm == 1));
        assert_eq!(Program::consumer(&rig.sandbox, "activity").ask("partition 1 5"), [81560 * MIB / 2, gpm]);

        rig.set("driver gpus=2");
        rig.run(1100);
        assert_eq!(rig.maps.keys("gpu_partition"), [0; 0]);
    }
}

#[test]
fn an_instance_that_reuses_an_id_starts_afresh() {
    let rig = Rig::start("gpu mig=1 gpm=1");
    rig.run(5000);
    let changed = rig.now();
    rig.set("gpu mig=1 gpm=1 mig_layout=1");
    let five = || rig.maps.get("gpu_partition", 5).unwrap();
    rig.each_tick(4000, |_| assert_eq!(five()["sm_active_pct"], 0));
    assert!(five().text("uuid") == "MIG-0-5-1" && five()["idle_since_boottime_ns"] > changed);
}

#[test]
fn instances_that_can_no_longer_be_read_are_gone() {
    let rig = Rig::start("gpu mig=1");
    assert_eq!(rig.maps.keys("gpu_partition"), [5, 6]);
    rig.set("gpu mig=1\nfault call=GetUUID code=999");
    rig.run(2500);
    assert_eq!((rig.maps.keys("gpu_partition"), rig.maps.info(0)["mig_enabled"]), (vec![], 1));
}

#[test]
fn a_split_instance_has_one_entry_with_the_profile_of_the_whole() {
    let rig = Rig::start(
        "gpu mig=1 two_instances=0
        instance slot=0 id=2 profile=1c.3g.71gb total=7100 used=50
        instance slot=1 id=2 profile=2c.3g.71gb total=7100 used=50
        instance slot=2 id=9 profile=1g.18gb+me total=1800 used=9",
    );
    let entries = rig.maps.keys("gpu_partition").into_iter().map(|key| rig.maps.get("gpu_partition", key).unwrap());
    let entries: Vec<_> = entries.map(|entry| (entry.text("profile"), entry["mem_total"])).collect();
    assert_eq!(entries, [("3g.71gb".into(), 7100), ("1g.18gb+me".into(), 1800)]);
}
