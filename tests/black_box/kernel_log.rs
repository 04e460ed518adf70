//! The kernel log as a second source of errors. The guests test the real /dev/kmsg, and src/host/kernel_log each shape of line.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::json;
use std::io::Write;

const POD: &str = "/kubepods/pod0f3a9c52-7d14-4b6e-9a21-5c8e7b40d913";

/// Of the simulator's GPU 0.
fn xid(rest: &str) -> String {
    format!("NVRM: Xid (PCI:000f:a0:00): {rest}\n")
}

fn start(history: &str, scenario: &str) -> Node {
    Node::start_with(&[&format!("{POD}/main"), "/b.service"], scenario, |command, sandbox| {
        command.arg(sandbox.log_in_kernel(history));
    })
}

fn counts(rig: &Rig) -> (u64, u64) {
    let events = rig.sandbox.events_of("xid").into_iter().map(|event| event["count"].as_u64().unwrap());
    (rig.maps.info(0)["xid_count"], events.sum())
}

#[test]
fn a_fault_that_only_the_kernel_reports_is_a_fault() {
    for (line, number) in [
        (xid("119, pid=1, name=systemd, Timeout after 6s of waiting for RPC response from GPU0 GSP!"), 119),
        (xid("149, NETIR_LINK_EVT  Fatal   XC0 i0 Link 01 (0x021425c6 0x00000000)"), 149),
        ("NVRM: GPU 000f:a0:00.0: GPU has fallen off the bus.".into(), 79),
    ] {
        let rig = start("", "driver gpus=2").rig;
        rig.sandbox.log_in_kernel(&line);
        rig.run(100);
        assert_eq!(rig.maps.info(0).pick("health last_xid"), [HEALTH_FAULTED, number], "{line}");
        assert_eq!(rig.maps.info(1)["health"], HEALTH_OK);
        assert_eq!(rig.sandbox.events_of("xid")[0]["pid"], json!(null), "a bystander is not blamed");
    }
}

#[test]
fn an_error_that_both_sources_report_counts_once_whichever_comes_first() {
    for number in [31, 48] {
        for (line_at_ms, event_at_ms) in [(0, 0), (0, 300), (300, 0), (0, 3000), (3000, 0)] {
            let node = start("", "process pid=$0");
            node.rig.each_tick(6000, |elapsed_ms| {
                if elapsed_ms == 100 + line_at_ms {
                    node.rig
                        .sandbox
                        .log_in_kernel(&xid(&format!("{number}, pid={}, name=a, Ch 8", node.workers[0].pid())));
                }
                if elapsed_ms == 100 + event_at_ms {
                    node.set(&format!("process pid=$0\nxid code={number}"));
                }
            });
            assert_eq!(counts(&node.rig), (1, 1), "Xid {number}, line at {line_at_ms}, event at {event_at_ms}");
            assert_eq!(node.totals(POD, "caused_xid_count"), [u64::from(number == 31)]);
        }
    }
}

#[test]
fn the_culprit_is_named_everywhere_even_if_it_is_dead_by_then() {
    let mut node = start("", "process pid=$0\nprocess pid=$1");
    node.rig.run(1000);
    let pid = node.workers.remove(0).pid();
    node.set("process pid=$0");
    node.rig.run(300);
    node.rig
        .sandbox
        .log_in_kernel(&xid(&format!("31, pid={pid}, name=python3, Ch 00000008, intr 00000000. MMU Fault")));
    node.rig.run(200);

    let (event, label) = (&node.rig.sandbox.events_of("xid")[0], format!("pod {}", &POD[13..]));
    let named = ["pid", "comm", "cgroup_id", "workload"].map(|key| event[key].clone());
    assert_eq!(json!(named), json!([pid, "python3", node.cgroups.id(&format!("{POD}/main")), label]));
    assert_eq!(["/", POD, "/b.service"].map(|path| node.totals(path, "caused_xid_count")[0]), [1, 1, 0]);
    assert_contains(&node.rig.daemon.log(), &["Xid 31", "python3", &label]);
    assert_contains(&node.rig.tool("--workloads").stdout, &["CAUSED", "Xid 31"]);
    let metrics = node.rig.tool("--dump --format=prometheus").stdout;
    assert!(metrics.lines().any(|line| line.contains("caused_xids_total{kind=\"pod\"") && line.ends_with(" 1")));
    assert_eq!(node.rig.maps.info(0)["health"], HEALTH_OK);
}

#[test]
fn history_faults_a_gpu_only_if_the_driver_cannot_say_that_it_is_over() {
    for (scenario, health) in [("gpu action=0", HEALTH_OK), ("gpu action=-1", HEALTH_FAULTED)] {
        let node = start(&xid("48, pid='<unknown>', name=<unknown>, An uncorrectable double bit error"), scenario);
        node.rig.run(3000);
        assert_eq!(node.rig.maps.info(0).pick("health xid_count"), [health, 0], "{scenario}");
    }
}

#[test]
fn a_restart_counts_what_it_missed_and_nothing_twice() {
    let mut node = start("", "gpu action=-1");
    node.rig.sandbox.log_in_kernel(&xid("48, an error"));
    node.rig.run(2000);
    node.rig.ask("--clear-faults=0");
    for (missed, total) in [("", 1), ("13, Graphics Exception", 2), ("", 2)] {
        let left = node.rig.end(Signal::SIGKILL);
        left.sandbox.log_in_kernel(&if missed.is_empty() { String::new() } else { xid(missed) });
        node.rig = left.restart(10_000, "gpu action=-1");
        node.rig.run(3000);
        assert_eq!((counts(&node.rig), node.rig.maps.info(0)["health"]), ((total, total), HEALTH_OK));
    }
}

#[test]
fn a_gpu_that_fell_off_the_bus_before_the_start_is_reported() {
    let rig = start("NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.", "driver gpus=3").rig;
    rig.run(2000);
    let (brief, plain) = (rig.tool("--gpu-health --format=brief"), rig.tool("--gpu-health").stdout);
    assert_eq!(brief.code, Some(1));
    assert_contains(&(brief.stdout + &plain), &["the GPU at 0000:3b:00.0 is missing", "Xid 79"]);
}

#[test]
fn a_log_that_cannot_be_opened_is_said_once_and_stops_nothing() {
    let rig = Rig::start_with_arguments("", "--kernel-log=/no/such");
    rig.set("xid code=48");
    rig.run(120_000);
    assert_eq!((rig.daemon.log().matches("/no/such").count(), rig.maps.info(0)["xid_count"]), (1, 1));
    let check = run(rig.sandbox.bridge(&rig.driver.arguments()).args(["--check", "--kernel-log=/no/such"])).stdout;
    assert_contains(&check, &["warn  kernel log     cannot read the kernel log /no/such"]);
}

#[test]
fn a_pipe_needs_no_writer_and_a_storm_in_it_is_counted_whole() {
    let sandbox = Sandbox::new();
    let (driver, pipe) = (sandbox.simulator(""), sandbox.path("pipe"));
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let (_daemon, maps) = Daemon::start(&sandbox, &format!("{} --kernel-log={}", driver.arguments(), pipe.display()));
    let record = |number| format!("4,{number},{},-;{}", u64::MAX / 2, xid("13, Graphics Exception"));
    for first in [0, 100_000] {
        std::fs::write(&pipe, (first..first + 100_000).map(record).collect::<String>()).unwrap();
        eventually("every line", || maps.info(0)["xid_count"] == first + 100_000);
    }
}

#[test]
fn the_mock_reads_no_log_and_can_name_a_culprit_itself() {
    let worker = Program::workload("idle");
    let rig = Rig::start_with("", |command, _, sandbox| {
        sandbox.write("scenario.toml", "step = [{ process = 1 }, { at = 1, xid = 31, process = 1, culprit = true }]");
        command.args(["--mode=mock", &sandbox.log_in_kernel(""), &format!("--mock-pids={}", worker.pid())]);
        command.arg("--mock-scenario").arg(sandbox.path("scenario.toml"));
    });
    rig.sandbox.log_in_kernel("NVRM: Xid (PCI:0000:01:00): 48, an error");
    rig.run(2000);
    let events = rig.sandbox.events_of("xid");
    assert_eq!(json!([events.len(), events[0]["pid"], events[0]["comm"]]), json!([1, worker.pid(), "workload"]));
}

mod captures {
    use super::*;

    /// A file, its GPUs by address, and for each the count of its Xids and its health afterwards.
    type Expected = (&'static str, &'static [(&'static str, u64, u64)]);
    const EXPECTED: [Expected; 5] = [
        ("xid-119-gsp-timeout.log", &[("0:9b", 5, HEALTH_FAULTED)]),
        ("xid-13-43-application.log", &[("0:38", 17, HEALTH_OK)]),
        ("xid-145-149-subcodes.log", &[("8:1", 4, HEALTH_OK), ("18:1", 3, HEALTH_OK), ("19:1", 3, HEALTH_FAULTED)]),
        ("xid-149-154-nvlink5.log", &[("8:1", 3, HEALTH_RESET_REQUIRED), ("9:1", 4, HEALTH_RESET_REQUIRED)]),
        ("xid-48-63-94-ecc.log", &[("0:19", 11, HEALTH_FAULTED)]),
    ];

    fn capture(name: &str) -> String {
        std::fs::read_to_string(format!("{}/kmsg/{name}", std::env::var("CAPTURES").unwrap())).unwrap()
    }

    #[test]
    #[ignore = "needs captures: make test-captures"]
    fn real_lines_give_the_right_counts_and_verdicts() {
        for (file, gpus) in EXPECTED {
            let line =
                |(index, gpu): (usize, &(&str, u64, u64))| format!("gpu index={index} pci_address={}:0.0\n", gpu.0);
            let rig = start(
                "",
                &format!("driver gpus={}\n{}", gpus.len(), String::from_iter(gpus.iter().enumerate().map(line))),
            )
            .rig;
            // Without what dmesg puts in front.
            let text = capture(file);
            let lines: Vec<&str> = text.lines().map(|line| &line[line.find("NVRM").unwrap_or(0)..]).collect();
            rig.sandbox.log_in_kernel(&lines.join("\n"));
            rig.run(2000);
            for (index, &(_, count, health)) in (0..).zip(gpus) {
                assert_eq!(rig.maps.info(index).pick("xid_count health"), [count, health], "{file}, GPU {index}");
            }
        }
        let rig = start("", "").rig;
        rig.sandbox.write("kmsg", capture("raw-records-no-fault.kmsg"));
        rig.run(2000);
        assert_eq!((rig.maps.info(0)["xid_count"], rig.maps.status()["kernel_log_sequence"] > 0), (0, true));
    }
}

#[test]
fn an_error_that_is_logged_during_a_restart_has_all_its_effects() {
    let node = start("", "process pid=$0");
    node.rig.run(1000);
    let (left, pid) = (node.rig.end(Signal::SIGTERM), node.workers[0].pid());
    left.sandbox.log_in_kernel(&(xid("48, pid=1, DBE") + &xid(&format!("31, pid={pid}, name=a, Ch 8"))));
    let node = Node { rig: left.restart(3000, &format!("process pid={pid}")), ..node };
    node.rig.run(2000);
    assert_eq!(node.rig.maps.info(0).pick("health xid_count"), [HEALTH_FAULTED, 2]);
    assert_contains(&node.rig.daemon.log(), &["Xid 48"]);
    let pod = node.rig.maps.get("gpu_workload", node.cgroups.id(POD)).unwrap();
    assert_eq!(pod.pick("xid_count caused_xid_count"), [2, 1]);
}

#[test]
fn records_that_are_sent_again_are_skipped() {
    let rig = start(&(xid("79, pid=1, GPU has fallen off the bus.") + &xid("13, Graphics Exception")), "").rig;
    rig.sandbox.log_in_kernel(&xid("31, Ch 8"));
    rig.run(10_000);
    let sent = std::fs::read(rig.sandbox.path("kmsg")).unwrap();
    std::fs::File::options().append(true).open(rig.sandbox.path("kmsg")).unwrap().write_all(&sent).unwrap();
    rig.run(1000);
    assert_eq!(rig.maps.info(0).pick("health xid_count"), [HEALTH_OK, 1]);
}

#[test]
fn records_that_are_lost_during_a_restart_are_counted_and_named_once() {
    let mut left = start("first", "").rig.end(Signal::SIGKILL);
    left.sandbox.write("kmsg", "4,1001,5000,-;later\n");
    for warnings in [1, 0] {
        let rig = left.restart(1000, "");
        let said = rig.daemon.warnings().iter().filter(|line| line.contains("1000 records")).count();
        assert_eq!((rig.maps.status()["kernel_log_lost"], said), (1000, warnings));
        left = rig.end(Signal::SIGKILL);
    }
}

#[test]
fn an_event_before_a_kill_and_its_line_after_it_are_one_error() {
    for pause_ms in [100, 3000, 60_000] {
        let node = start("", "");
        node.set("xid code=48");
        node.rig.run(200);
        let left = node.rig.end(Signal::SIGKILL);
        left.sandbox.log_in_kernel(&xid("48, pid=1, DBE"));
        let rig = left.restart(pause_ms, "");
        rig.run(2000);
        assert_eq!(counts(&rig), (1, 1), "{pause_ms}");
    }
}
