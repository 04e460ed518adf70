//! --workloads, and the names of workloads in an 80-column terminal.

use crate::busy_node::{BusyNode, CONTAINER_ID, POD, POD_UID};
use crate::support::*;
use serde_json::{Value, json};

#[test]
fn json_names_each_workload_and_puts_the_idle_pod_first() {
    let node = BusyNode::start(4);
    let mut list = Value::Null;
    eventually("three idle seconds", || {
        let document: Value = serde_json::from_str(&run(&mut node.tool("--workloads --format=json")).stdout).unwrap();
        list = document["workloads"].clone();
        list[0]["idle_ns"].as_u64() > Some(3 * SECOND)
    });
    let pick = |name: &str, fields: &str| {
        let workload = list.as_array().unwrap().iter().find(|workload| workload["name"] == name).expect(name);
        Value::from_iter(fields.split(' ').map(|field| workload[field].clone()))
    };
    assert_eq!((&list[0]["name"], list.as_array().unwrap().len()), (&json!(POD), 3));
    assert_eq!(
        pick(POD, "kind id namespace containers gpus used_gpu_memory_total activity busy_pct"),
        json!(["pod", POD_UID, "recommendations", [{"id": CONTAINER_ID, "name": null}], [3], 8192 * MIB, "idle", 0])
    );
    assert_eq!(pick("4812", "kind steps gpus activity"), json!(["job", ["0"], [0], "busy"]));
    assert_eq!(pick("inference.service", "kind cgroup_path"), json!(["unit", "/system.slice/inference.service"]));
    assert_contains(&run(&mut node.sandbox.bridge("--workloads")).stdout, &[&format!("\npod {POD_UID}  3 ")]);
}

#[test]
fn maps_without_workloads_are_not_taken_for_an_empty_node() {
    let sandbox = Sandbox::new();
    let (mut daemon, _) = Daemon::start(&sandbox, "--mode=mock --keep-pins");
    daemon.stop(nix::sys::signal::Signal::SIGTERM);
    assert_contains(&run(&mut sandbox.bridge("--workloads")).stdout, &["STALE", "No workload", "6 processes whose"]);
    std::fs::remove_file(sandbox.pins.join("gpu_workload")).unwrap();
    let finished = run(&mut sandbox.bridge("--workloads"));
    assert!(finished.code == Some(1) && finished.stderr.contains("keeps no totals"), "{}", finished.stderr);
}

#[test]
fn watch_shows_sixteen_gpus_a_fault_and_whole_names_in_80_columns() {
    let node = BusyNode::start(16);
    let terminal = Terminal::open(&node.sandbox, &format!("NO_COLOR=1 $watch {}", node.host_flag()));
    let screen = terminal.screen_with(") needs a reset");
    assert_contains(&screen, &["RESET", "\n 15  H100", "\nGPU 2 (GPU-51a1a7ed-"]);
    terminal.tmux(&["resize-window", "-x160", "-y50"]);
    let screen = terminal.screen_with("PROFILE");
    assert_contains(
        &screen,
        &["ACTIVE", "sw-thermal", "\nwarning: GPU 2 ", "\n 1:5 ", "job 4812.0 ", "inference.service "],
    );
    terminal.tmux(&["send-keys", "w"]);
    terminal.screen_with(&format!("pod {POD} "));
}

#[test]
fn the_table_fits_80_columns_and_loses_no_gpu_column() {
    let node = BusyNode::start(16);
    eventually("profiling", || run(&mut node.tool("--dump --format=table")).stdout.contains("SM-ACTIVE"));
    let dump = format!("{BRIDGE} --dump --format=table --pin-dir={} {}", node.sandbox.pins.display(), node.host_flag());
    let terminal = Terminal::open(&node.sandbox, &format!("{dump}; echo done"));
    terminal.screen_with("done");
    let shown = terminal.tmux(&["capture-pane", "-pJ", "-S-"]);
    assert!(shown.lines().all(|line| line.trim_end().chars().count() <= 80), "{shown}");
    assert_contains(&shown, &["THROTTLE", "TENSOR", "FAN", "XIDS", "PROFILE", "WASTED", "warning: GPU 2 "]);
    assert_eq!(shown.matches(POD).count(), 2, "{shown}");
}
