//! Readings that are signs of trouble, or only look like it: links, the fabric, repairs and poisoned memory.

use crate::support::*;
use nix::sys::signal::Signal;

/// The faults and warnings of GPU 0, once every reading has been taken.
fn verdict_on(scenario: &str) -> Vec<u64> {
    let rig = Rig::start(scenario);
    rig.run(11_000);
    rig.maps.info(0).pick("fault_causes warnings")
}

#[test]
fn a_narrow_link_is_a_warning_only_beside_a_wider_one_or_after_one() {
    for lanes in [1, 2, 4, 8] {
        assert_eq!(verdict_on(&format!("driver gpus=4\ngpu width={lanes}")), [0, 0]);
        assert_eq!(verdict_on(&format!("driver gpus=4\ngpu index=0 width={lanes}")), [0, WARN_LINK_WIDTH]);
        assert_eq!(verdict_on(&format!("driver gpus=4\ngpu index=0 width={lanes} name=T4")), [0, 0]);
    }
    let rig = Rig::start_with_arguments("gpu width=8", "--keep-pins");
    rig.run(1000);
    let check = run(rig.sandbox.bridge(&rig.driver.arguments()).arg("--check")).stdout;
    assert_contains(&check, &["note  GPU 0          8 PCIe lanes of 16", "ok    GPU 0"]);
    let rig = rig.end(Signal::SIGTERM).restart(100, "gpu width=4");
    rig.run(1000);
    assert_eq!(rig.maps.info(0)["warnings"], WARN_LINK_WIDTH);
}

#[test]
fn the_fabrics_summary_and_setup_count() {
    let fabric = |settings: &str| verdict_on(&format!("gpu fabric_state=3 {settings}"));
    assert_eq!(fabric("fabric_summary=1 fabric_mask=0x1aa"), [0, 0]);
    assert_eq!(fabric("fabric_summary=2 fabric_mask=0x1aa"), [FAULT_FABRIC, 0]);
    assert_eq!(fabric("fabric_summary=3"), [0, WARN_FABRIC]);
    for setup in 2..=8 {
        assert_eq!(fabric(&format!("fabric_mask=0x{setup}aa\ndriver old_fabric={}", setup % 2)), [FAULT_FABRIC, 0]);
    }
}

#[test]
fn a_fabric_that_never_finishes_starting_is_a_fault_until_it_does() {
    for interval in ["100ms", "4s"] {
        let rig = Rig::start_with_arguments("gpu fabric_state=2", &format!("--poll-interval={interval}"));
        let verdict_after = |milliseconds| {
            rig.run(milliseconds);
            rig.maps.info(0).pick("fault_causes warnings")
        };
        assert_eq!([290_000, 30_000].map(verdict_after), [[0, WARN_FABRIC], [FAULT_FABRIC, 0]]);
        rig.set("gpu fabric_state=3");
        assert_eq!(verdict_after(15_000), [0, 0]);
    }
}

#[test]
fn nvlinks_that_go_down_are_a_warning_and_those_that_sleep_or_never_were_are_not() {
    for (before, after, warnings) in [
        ("nvlinks=18", "nvlinks=18 nvlinks_down=18", WARN_NVLINK_DOWN),
        ("nvlinks=18", "nvlinks=18 nvlinks_down=1", WARN_NVLINK_DOWN),
        ("nvlinks=18", "nvlinks=0", WARN_NVLINK_DOWN),
        ("nvlinks=18", "nvlinks=18 nvlinks_asleep=18", 0),
        ("nvlinks=12 nvlinks_down=12", "nvlinks=12 nvlinks_down=12", 0),
        ("nvlinks=0", "nvlinks=0", 0),
    ] {
        let rig = Rig::start(&format!("driver gpus=4\ngpu {before}"));
        rig.run(11_000);
        rig.set(&format!("driver gpus=4\ngpu {before}\ngpu index=2 {after}"));
        rig.run(11_000);
        assert_eq!([1, 2].map(|gpu| rig.maps.info(gpu)["warnings"]), [0, warnings], "{after}");
    }
}

#[test]
fn too_many_sram_errors_are_a_fault_and_a_pending_repair_is_a_warning() {
    assert_eq!(verdict_on("gpu sram_exceeded=1"), [FAULT_SRAM_THRESHOLD, 0]);
    assert_eq!(verdict_on("gpu channel_repair=1"), [0, WARN_REPAIR_PENDING]);
    assert_eq!(verdict_on("gpu tpc_repair=1"), [0, WARN_REPAIR_PENDING]);
}

#[test]
fn memory_that_cannot_be_repaired_is_a_fault() {
    assert_eq!(verdict_on("gpu unrepairable=1"), [FAULT_UNREPAIRABLE_MEMORY, 0]);
}

#[test]
fn corrected_errors_are_a_warning_only_while_they_are_many_and_new() {
    let scenario = |seconds: u64| {
        let counts = [10_000, 1, 0].map(|rate| 5_000_000_000 + rate * seconds).into_iter().enumerate();
        counts.fold("driver gpus=3".to_string(), |text, (gpu, count)| {
            format!("{text}\ngpu index={gpu} ecc_corrected={count}")
        })
    };
    let rig = Rig::start_with_arguments(&scenario(0), "--poll-interval=1s");
    let warnings = || [0, 1, 2].map(|gpu| rig.maps.info(gpu)["warnings"]);
    for seconds in [10, 20, 30] {
        rig.set(&scenario(seconds));
        rig.run(10_000);
    }
    assert_eq!(warnings(), [WARN_CORRECTED_ECC, 0, 0]);
    rig.run(700_000);
    assert_eq!(warnings(), [0, 0, 0]);
}

#[test]
fn a_node_that_has_lost_every_gpu_keeps_its_health_series() {
    let rig = Rig::start("driver gpus=2");
    rig.set("driver gpus=2\nfault call=nvmlDevice code=15");
    rig.run(10_000);
    let metrics = rig.tool("--dump --format=prometheus").stdout;
    assert_contains(&metrics, &["gpu_bridge_fresh 0"]);
    assert_eq!((metrics.matches("state=\"lost\"} 1").count(), metrics.contains("power_watts")), (2, false));
}

#[test]
fn profiled_pcie_traffic_has_one_unit_everywhere() {
    let rig = Rig::start("gpu gpm=1 gpm_tx_mib=240");
    rig.run(3000);
    assert_contains(
        &rig.tool("--dump --format=prometheus").stdout,
        &[r#"link="pcie",direction="transmit"} 251658240"#],
    );
    assert_contains(&rig.tool("--dump --format=table").stdout, &["240 MiB/s"]);
}
