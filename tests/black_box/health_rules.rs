//! The class of each Xid, and the flags with which an operator changes the rules.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::Value;

/// The `severity` and `remedy` of each Xid event, by number.
fn xid_events(rig: &Rig) -> Vec<(u64, String, String)> {
    let lines = run(&mut rig.sandbox.bridge("--events --follow=false")).stdout;
    let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut xids: Vec<_> = events
        .filter_map(|event| Some((event["xid"].as_u64()?, text(&event["severity"]), text(&event["remedy"]))))
        .collect();
    xids.sort();
    xids
}

/// By the table in the manual.
fn documented_class(xid: u64) -> &'static str {
    let lists = |class: &&str| {
        let row = include_str!("../../docs/health.md").split(&format!("\n| `{class}` | ")).nth(1).unwrap();
        row.split(" |").next().unwrap().split(", ").any(|item| {
            let (first, last) = item.split_once('–').unwrap_or((item, item));
            first.parse().is_ok_and(|first: u64| (first..=last.parse().unwrap()).contains(&xid))
        })
    };
    ["harmless", "application", "warning"].into_iter().find(lists).unwrap_or("fault")
}

#[test]
fn every_xid_has_the_class_that_the_manual_gives_it() {
    let rig = Rig::start("");
    rig.set(&(1..=200).map(|xid| format!("xid code={xid}\n")).collect::<String>());
    rig.run(3000);
    let classes: Vec<_> = xid_events(&rig).into_iter().map(|(xid, class, _)| (xid, class)).collect();
    assert_eq!(classes, (1..=200).map(|xid| (xid, documented_class(xid).to_owned())).collect::<Vec<_>>());
}

#[test]
fn the_class_decides_the_verdict() {
    let cases: [(&[u64], _); _] = [
        (&[8, 13, 45, 154, 162], [HEALTH_OK, 0]),
        (&[63, 94, 109, 144, 150, 163, 165], [HEALTH_OK, WARN_XID]),
        (&[48, 64, 74, 79, 95, 119, 120, 143, 151, 998], [HEALTH_FAULTED, 0]),
    ];
    for (xids, expected) in cases {
        for &xid in xids {
            let rig = Rig::start("");
            rig.set(&format!("xid code={xid}"));
            rig.run(100);
            assert_eq!(rig.maps.info(0).pick("health warnings last_xid"), [expected[0], expected[1], xid]);
        }
    }
}

#[test]
fn an_operators_class_holds_in_the_verdict_the_log_and_the_events() {
    let rig = Rig::start_with_arguments("driver gpus=3", "--xid-class=74:warning,31:FAULT,48:application,");
    rig.set("driver gpus=3\nxid gpu=0 code=74\nxid gpu=1 code=31\nxid gpu=2 code=48");
    rig.run(100);
    let verdicts = [0, 1, 2].map(|index| rig.maps.info(index).pick("health warnings app_xid_count"));
    assert_eq!(verdicts, [[HEALTH_OK, WARN_XID, 0], [HEALTH_FAULTED, 0, 1], [HEALTH_OK, 0, 1]]);
    let expected = [
        (31, "fault", "drain the GPU and reset it"),
        (48, "application", "restart the job"),
        (74, "warning", "watch whether it happens again"),
    ];
    assert_eq!(xid_events(&rig), expected.map(|(xid, class, remedy)| (xid, class.into(), remedy.into())));
    assert_contains(&rig.daemon.log(), &["Xid 74, an NVLink error; watch", "Xid 31, an application's fault; drain"]);
}

#[test]
fn an_ignored_warning_appears_nowhere_and_its_fault_still_does() {
    let rig = Rig::start_with_arguments("", "--ignore-warnings=xid,Power_Brake");
    let troubled = "gpu throttle=0x80 action=3\nxid code=94\n";
    rig.set(troubled);
    rig.run(40_000);
    assert_eq!(rig.maps.info(0).pick("health warnings"), [HEALTH_OK, WARN_RECOVERY_ACTION]);
    assert!(!rig.daemon.log().contains("brake"));
    let is_said = |flags| run(&mut rig.sandbox.bridge(flags)).stdout.contains("short of a reset");
    assert!(is_said("--gpu-health") && !is_said("--gpu-health --ignore-warnings=recovery-action"));
    rig.set(&format!("{troubled}xid code=48"));
    rig.run(100);
    assert_eq!(rig.maps.info(0)["health"], HEALTH_FAULTED);
}

#[test]
fn a_warning_keeps_its_xid_and_its_ten_minutes_over_a_restart() {
    let rig = Rig::start_with_arguments("", "--keep-pins");
    rig.set("xid code=94");
    rig.run(100);
    let raised = rig.maps.info(0).pick("warnings last_warning_xid last_warning_xid_boottime_ns");
    assert_eq!(raised, [WARN_XID, 94, rig.maps.stamp()]);
    let rig = rig.end(Signal::SIGTERM).restart(590_000, "");
    assert_eq!(rig.maps.info(0).pick("warnings last_warning_xid last_warning_xid_boottime_ns"), raised);
    rig.run(11_000);
    assert_eq!(rig.maps.info(0)["warnings"], 0);
}

#[test]
fn a_mistake_in_these_flags_is_a_usage_error_that_lists_the_choices() {
    let cases = [
        ("--xid-class=74:fine", "harmless, application, warning, fault"),
        ("--xid-class=74", "74:warning,31:fault"),
        ("--xid-class=x:fault", "74:warning,31:fault"),
        ("--xid-class=74:fault,74:warning", "both fault and warning"),
        ("--ignore-warnings=link-width,lost", "xid, recovery-action, remap-pending"),
        ("--gpu-health --expect-gpus=-1", "a number such as 8"),
        ("--expect-gpus=8", "only applies to --gpu-health"),
        ("--dump --format=brief", "plain, table"),
    ];
    for (flags, advice) in cases {
        let answer = run(&mut bridge(flags));
        assert_eq!(answer.code, Some(2), "{flags}");
        assert_contains(&answer.stderr, &[advice]);
    }
}
