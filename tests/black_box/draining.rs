//! `--gpu-health --format=brief` and `--expect-gpus`, on which nodes are drained.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::Value;

const FIT: i32 = 0;
const UNFIT: i32 = 1;
const CANNOT_TELL: i32 = 3;

/// Waits for that answer. Every answer on the way must be one short line too.
fn brief_becomes(sandbox: &Sandbox, flags: &str, status: i32, line: &str) {
    eventually(line, || {
        let answer = run(&mut sandbox.bridge(format!("--gpu-health --format=brief {flags}").trim()));
        assert!(answer.stdout.lines().count() == 1 && answer.stdout.trim_end().len() <= 80, "{}", answer.stdout);
        answer.code == Some(status) && answer.stdout.starts_with(line)
    });
}

#[test]
fn the_line_has_the_worst_cause_and_its_xid() {
    let sandbox = Sandbox::new();
    let mut scenario = String::from("driver gpus=4\n");
    let driver = sandbox.simulator(&scenario);
    let _running = Daemon::start(&sandbox, &driver.arguments());
    let steps = [
        ("", FIT, "4 GPUs are fit\n"),
        ("xid gpu=3 code=145", FIT, "4 GPUs are fit; GPU 3 raised Xid 145 at 20"),
        ("xid gpu=0 code=48", UNFIT, "GPU 0 raised Xid 48, an uncorrectable memory error [000f:a0:00.0]\n"),
        (
            "gpu index=3 action=1",
            UNFIT,
            "GPU 3 needs a reset, says its driver (Xid 145) [000f:a3:00.0]; 1 more unfit\n",
        ),
        ("xid gpu=2 code=79\nfault gpu=2 code=15", UNFIT, "GPU 2 is lost (Xid 79) [000f:a2:00.0]; 2 more unfit\n"),
    ];
    for (change, status, line) in steps {
        scenario += &format!("{change}\n");
        driver.set(&scenario);
        brief_becomes(&sandbox, "", status, line);
    }
}

#[test]
fn a_bridge_that_is_away_cannot_tell_and_the_other_formats_still_exit_1() {
    let sandbox = Sandbox::new();
    let cannot_tell = |why: &str| {
        brief_becomes(&sandbox, "--expect-gpus=2", CANNOT_TELL, &format!("cannot tell: {why}"));
        for format in ["plain", "json"] {
            assert_eq!(run(&mut sandbox.bridge(&format!("--gpu-health --format={format}"))).code, Some(1));
        }
    };
    cannot_tell("gpu_meta is not pinned");
    let driver = sandbox.simulator("driver gpus=2");
    for (signal, why) in [(Signal::SIGTERM, "the bridge has stopped"), (Signal::SIGKILL, "the bridge is stuck")] {
        driver.set("driver gpus=2");
        let (mut daemon, _) = Daemon::start(&sandbox, &format!("{} --keep-pins", driver.arguments()));
        daemon.signal(Signal::SIGUSR1);
        cannot_tell("the bridge has released");
        daemon.signal(Signal::SIGUSR2);
        run(&mut sandbox.bridge("--clear-faults=all"));
        brief_becomes(&sandbox, "", FIT, "2 GPUs");
        driver.set("driver gpus=2\nxid gpu=1 code=48");
        brief_becomes(&sandbox, "", UNFIT, "GPU 1 raised Xid 48");
        daemon.stop(signal);
        cannot_tell(why);
    }
}

#[test]
fn a_node_on_which_no_gpu_can_be_read_is_unfit_although_its_data_is_stale() {
    let cases = [
        ("fault gpu=0 code=15", "GPU 0 is lost", UNFIT),
        ("fault gpu=0 code=16", "GPU 0 needs a reset", CANNOT_TELL),
        ("fault gpu=0 hang=1", "GPU 0 does not answer", CANNOT_TELL),
    ];
    for (fault, line, without_the_bridge) in cases {
        let sandbox = Sandbox::new();
        let driver = sandbox.simulator("");
        let (mut daemon, _) = Daemon::start(&sandbox, &driver.arguments());
        driver.set(fault);
        eventually("stale data", || run(&mut sandbox.bridge("--health")).code == Some(1));
        brief_becomes(&sandbox, "", UNFIT, line);
        daemon.stop(Signal::SIGKILL);
        brief_becomes(&sandbox, "", without_the_bridge, "");
    }
}

#[test]
fn fewer_gpus_than_expected_fail_in_every_format() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("driver gpus=18");
    let _running = Daemon::start(&sandbox, &driver.arguments());
    for expected in [0, 16, 18] {
        brief_becomes(&sandbox, &format!("--expect-gpus={expected}"), CANNOT_TELL, "cannot tell: 2 GPUs do not fit");
    }
    brief_becomes(&sandbox, "--expect-gpus=19", UNFIT, "found 18 GPUs, expected 19\n");
    for format in ["plain", "json"] {
        eventually(format, || {
            let answer = run(&mut sandbox.bridge(&format!("--gpu-health --expect-gpus=19 --format={format}")));
            answer.code == Some(1) && answer.stdout.contains("found 18 GPUs, expected 19; compare with lspci")
        });
    }
}

#[test]
fn neither_the_mock_nor_a_waiting_bridge_has_the_expected_gpus() {
    let sandbox = Sandbox::new();
    let (mut mock, _) = Daemon::start(&sandbox, "--mode=mock");
    brief_becomes(&sandbox, "", FIT, "2 GPUs are fit (MOCK data)");
    brief_becomes(&sandbox, "--expect-gpus=2", UNFIT, "no real GPU was counted");
    mock.stop(Signal::SIGTERM);

    let driver = sandbox.simulator("fault call=Init code=9");
    let _waiting = Daemon::spawn(sandbox.bridge(&driver.arguments()).arg("--idle-if-no-gpu"));
    brief_becomes(&sandbox, "--expect-gpus=2", UNFIT, "found 0 GPUs, expected 2");
    brief_becomes(&sandbox, "", CANNOT_TELL, "cannot tell");
}

#[test]
fn each_remedy_is_given_once() {
    let rig = Rig::start("driver gpus=3");
    rig.set("driver gpus=3\ngpu action=1\ngpu index=0 ecc_uncorrected=1\nxid gpu=0 code=48\nxid gpu=1 code=94");
    rig.run(3000);
    let lines = run(&mut rig.sandbox.bridge("--gpu-health")).stdout;
    assert_eq!(lines.matches("drain the GPU and reset it").count(), 1, "{lines}");
    assert_contains(&lines, &["same remedy as GPU 0", "raised Xid 94 at 2027-01-"]);
}

#[test]
fn the_node_problem_detector_configuration_runs_the_check() {
    let configuration: Value =
        serde_json::from_str(include_str!("../../packaging/node-problem-detector.json")).unwrap();
    let rule = &configuration["rules"][0];
    assert_eq!(rule["condition"], configuration["conditions"][0]["type"]);
    let arguments: Vec<&str> = rule["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    let sandbox = Sandbox::new();
    let status = || run(&mut sandbox.bridge(&arguments.join(" "))).code;
    assert_eq!(status(), Some(CANNOT_TELL));
    let _running = Daemon::start(&sandbox, "--mode=mock");
    eventually("a fit node", || status() == Some(FIT));
}
