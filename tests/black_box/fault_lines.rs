//! What is said of a fault: the card, the workloads that it hit, and the vendor's ticket.

use crate::support::sysfs::{Card, mount_empty};
use crate::support::{HEALTH_FAULTED, HEALTH_OK, Node, Rig, assert_contains, run};
use serde_json::json;

const ADDRESS: &str = "000f:a1:00.0";
const UUID: &str = "GPU-51a1a7ed-0000-4000-8000-000000000001";
const JOBS: &str = "driver gpus=2\nprocess gpu=1 pid=$0\nprocess gpu=1 pid=$1\nprocess gpu=0 pid=$2\n";

fn node() -> Node {
    let cgroups = ["/system.slice/slurmstepd.scope/job_4817/step_0", "/a.service", "/bystander.service"];
    let node = Node::start_with(&cgroups, JOBS, |command, sandbox| _ = command.arg(sandbox.log_in_kernel("")));
    node.rig.run(2000);
    node
}

#[test]
fn every_fault_line_names_the_card_and_the_workloads_that_it_hit() {
    let faults = [
        "xid gpu=1 code=79\nfault gpu=1 code=15",
        "fault gpu=1 code=15",
        "xid gpu=1 code=48",
        "gpu index=1 ecc_uncorrected=1",
    ];
    for fault in faults {
        let node = node();
        node.set(&format!("{JOBS}{fault}"));
        node.rig.run(5000);
        let tools = ["--gpu-health", "--events --format=table --follow=false", "--dump --format=table"];
        for text in tools.map(|tool| node.rig.tool(tool).stdout).into_iter().chain([node.rig.daemon.log()]) {
            let line = text.lines().find(|line| line.contains("hit ")).unwrap_or_else(|| panic!("{fault}: {text}"));
            assert_contains(line, &[ADDRESS, UUID, "job 4817", "a.service"]);
            assert!(!line.contains("bystander"), "{line}");
        }
        assert!(node.rig.daemon.warnings().iter().all(|line| line.contains(ADDRESS) && line.contains(UUID)));
        let event = node.rig.sandbox.events_of("health").pop().unwrap();
        let named = json!([event["pci_address"], event["workload_count"], event["workloads"]]);
        assert_eq!(named, json!([ADDRESS, 2, ["job 4817", "a.service"]]), "{fault}");
    }
}

#[test]
fn a_workload_that_comes_after_a_fault_was_not_hit_by_it() {
    let node = node();
    node.set(&format!("{JOBS}xid gpu=1 code=48"));
    node.rig.run(2000);
    node.set("driver gpus=2\nprocess gpu=1 pid=$2");
    node.rig.run(5000);
    assert_eq!(node.rig.json("--gpu-health")["gpus"][1]["workloads_hit"], json!(["job 4817", "a.service"]));
}

#[test]
fn an_event_without_a_number_and_the_kernels_line_are_one_error() {
    for (number, line_comes_first) in [(79, true), (79, false), (119, true), (119, false)] {
        let node = node();
        for is_lines_turn in [line_comes_first, !line_comes_first] {
            if is_lines_turn {
                node.rig.sandbox.log_in_kernel(&format!("NVRM: Xid (PCI:000f:a1:00): {number}, text"));
            } else {
                node.set(&format!("{JOBS}xid gpu=1 code=999"));
            }
            node.rig.run(500);
        }
        assert_eq!(node.rig.maps.info(1).pick("xid_count last_xid last_fault_xid"), [1, number, number]);
    }
}

#[test]
fn the_ticket_has_what_a_vendor_asks_for_also_of_a_card_that_is_lost() {
    let node = node();
    let sandbox = &node.rig.sandbox;
    let log = sandbox.log_in_kernel(&format!(
        "NVRM: GPU at PCI:000f:a1:00: {UUID}\nNVRM: GPU Board Serial Number: 77\n\
         NVRM: Xid (PCI:000f:a1:00): 48, \x1b[2J\nNVRM: Xid (PCI:000f:a0:00): 13, of another card"
    ));
    node.set(&format!("{JOBS}gpu index=1 ecc_uncorrected=3"));
    node.rig.run(2000);
    let ticket = |gpu: &str| run(&mut sandbox.bridge(&format!("{} {log} --ticket={gpu}", node.rig.driver.arguments())));
    let from_the_log = ["Serial Number: 77", "48, \\x1b[2J", UUID, "job 4817"];
    for name in ["1", UUID, ADDRESS, "0000000F:A1:00.0"] {
        let text = ticket(name).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_contains(&text, &["Serial number 1650", "VBIOS 96.00", "NVML", "Uncorrected memory errors 3"]);
        assert_contains(&text, &from_the_log);
        assert!(!text.contains("another card"), "{text}");
    }
    assert_eq!(ticket("all").stdout.matches("Serial number").count(), 2);
    let unknown = ticket("7");
    assert_eq!(unknown.code, Some(1));
    assert_contains(&unknown.stderr, &["no GPU is known", ADDRESS]);

    node.set(&format!("{JOBS}fault gpu=1 code=15"));
    assert_contains(&ticket("1").stdout, &[&from_the_log[..], &["GPU is lost"]].concat());
}

/// One card of that driver at 0000:03:00.0, whose files always answer, and a kernel log that has this history.
fn drm_rig(driver: &str, history: &str) -> Rig {
    let rig = Rig::start_with("", |command, _, sandbox| {
        mount_empty(sandbox);
        let make = match driver {
            "amdgpu" => Card::amd,
            "i915" => Card::i915,
            _ => Card::xe,
        };
        make(0, "0000:03:00.0");
        command.args(["--vendors=amd,intel", &sandbox.log_in_kernel(history)]);
    });
    rig.run(2000);
    rig
}

#[test]
fn a_card_that_its_driver_has_given_up_is_unfit_until_the_driver_starts_it_again() {
    let cases = [
        ("amdgpu", "amdgpu: device lost from bus!|amdgpu: GPU reset end with ret = -19"),
        ("amdgpu", "{2}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"),
        ("i915", "[drm] *ERROR* GT0: Failed to reset chip"),
        ("xe", "[drm] *ERROR* CRITICAL: Xe has declared device 0000:03:00.0 as wedged."),
    ];
    for (driver, messages) in cases {
        let death: String = messages.split('|').map(|message| format!("{driver} 0000:03:00.0: {message}\n")).collect();
        let rebirth = format!("[drm] Initialized {driver} 1.1.0 for 0000:03:00.0 on minor 0\n");
        let after = |rig: &Rig, lines: &str| {
            rig.sandbox.log_in_kernel(lines);
            rig.run(3000);
            rig.maps.info(0)["health"]
        };
        let rig = drm_rig(driver, &(death.clone() + &rebirth));
        let steps = ["", &death, &rebirth, &(death.clone() + &rebirth), &(rebirth.clone() + &death)];
        let expected = [HEALTH_OK, HEALTH_FAULTED, HEALTH_OK, HEALTH_OK, HEALTH_FAULTED];
        assert_eq!(steps.map(|lines| after(&rig, lines)), expected, "{death}");
        drop(rig);
        assert_eq!(after(&drm_rig(driver, &(rebirth + &death)), ""), HEALTH_FAULTED, "before the start: {death}");
    }
}

#[test]
fn no_reset_mends_a_card_that_has_too_many_bad_pages() {
    let lines = "amdgpu 0000:03:00.0: amdgpu: RAS records:130 exceed threshold:128\n\
                 [drm] Initialized amdgpu 3.61.0 for 0000:03:00.0 on minor 0";
    assert_contains(&drm_rig("amdgpu", lines).tool("--gpu-health").stdout, &["bad memory pages", "replace it"]);
}
