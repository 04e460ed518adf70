//! What a tick costs, counted and not timed.

use crate::support::*;

#[test]
fn each_reading_is_taken_as_often_as_promised_and_no_more() {
    let table = [
        ("UtilizationRates MemoryInfo PowerUsage EventReasons GetComputeRunning", 100),
        ("ProcessUtilization", 50),
        ("GraphicsRunning MPSComputeRunning Temperature", 20),
        ("GetClockInfo", 40),
        ("FieldValues", 10 + 10 + 5),
        ("FabricInfo CurrPcieLinkWidth SramEcc RepairStatus", 1),
        ("Encoder Decoder Fan ComputeMode MigMode PowerLimit Energy PcieThroughput", 10),
        ("TotalEcc", 20),
        ("UUID GetName PciInfo GetHandle Init RegisterEvents", 0),
    ];
    for gpus in [1, 8, 16] {
        let rig = Rig::start(&(busy_machine(gpus) + "gpu fabric_state=3"));
        rig.run(6000);
        let calls = || {
            table.iter().flat_map(|(names, count)| names.split(' ').map(|name| (name, rig.driver.calls(name), *count)))
        };
        let (before, total_before): (Vec<_>, _) = (calls().collect(), rig.driver.all_calls());
        let (mut previous, mut most_in_a_tick) = (total_before, 0);
        rig.each_tick(10_000, |_| {
            assert!(rig.now() - rig.maps.stamp() <= 50 * MS, "PCIe readings delay no snapshot");
            most_in_a_tick =
                most_in_a_tick.max(rig.driver.all_calls() - std::mem::replace(&mut previous, rig.driver.all_calls()));
        });
        for ((name, after, in_ten_seconds), (_, before, _)) in calls().zip(before) {
            assert_eq!(after - before, in_ten_seconds * gpus, "{name} on {gpus} GPUs");
        }
        assert!(rig.driver.all_calls() - total_before <= 9 * gpus * 100);
        assert!(most_in_a_tick <= 9 * gpus + 3, "slow readings are spread over ticks");
    }
}

#[test]
fn pcie_is_read_at_any_interval() {
    for interval in ["1ms", "500ms", "3s"] {
        let rig = Rig::start_with_arguments("driver gpus=8", &format!("--poll-interval={interval}"));
        rig.run(3500);
        (0..8).for_each(|index| assert_eq!(rig.maps.device(index)["pcie_rx_kbps"], 222_000 + index, "{interval}"));
    }
}

#[test]
fn an_unsupported_reading_is_asked_for_rarely_but_comes_back() {
    let rig = Rig::start("fault call=PowerUsage code=3");
    rig.run(120_000);
    let before = rig.driver.calls("PowerUsage");
    rig.run(600_000);
    assert_eq!((rig.driver.calls("PowerUsage") - before, rig.maps.device(0)["power_mw"]), (10, 0));
    assert_eq!((rig.daemon.warnings().len(), rig.maps.status()["nvml_errors"]), (0, 0));
    rig.set("");
    rig.run(60_000);
    assert_eq!(rig.maps.device(0)["power_mw"], 250_000);
}

#[test]
fn a_steady_tick_wakes_once() {
    let children: Vec<Program> = (0..16).map(|_| Program::workload("idle")).collect();
    let scenario = busy_machine(8) + &busy_processes(8, children.iter().map(Program::pid));
    let rig = Rig::start_with(&scenario, |command, _, _| {
        command.env("NOTIFY_SOCKET", "@gpu-ebpf-bridge-test-nobody").env("WATCHDOG_USEC", "3000000");
    });
    rig.run(5000);
    let before = rig.wake_ups();
    rig.run(60_000);
    assert_eq!(rig.wake_ups() - before, 600);
}

#[test]
fn entries_that_did_not_change_are_not_written() {
    let rig = Rig::start("gpu sm=0\nprocess pid=100\nprocess pid=200");
    rig.run(3000);
    let mut writes = 0;
    rig.each_write(1000, || writes += 1);
    assert_eq!(writes, 10 * 6, "gpu_ledger, gpu_status twice, gpu_device, gpu_device_info and gpu_meta");
}

#[test]
fn missed_ticks_are_skipped_and_counted() {
    let rig = Rig::start("driver gpus=2 pcie_ms=0");
    rig.freeze(350);
    rig.run(620);
    assert_eq!((rig.driver.calls("UtilizationRates"), rig.maps.status()["overruns"]), (2 * (11 - 3), 3));
}
