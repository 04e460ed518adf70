//! `--events` when the maps are replaced, and its flags for looking back.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::Value;

fn past_events(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    let finished = run(&mut sandbox.bridge(&format!("--events --follow=false {flags}")));
    assert_eq!((finished.code, finished.stderr.as_str()), (Some(0), ""));
    finished.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_reader_that_slept_through_a_stop_and_a_start_sees_both() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("");
    let (mut daemon, _) = Daemon::start(&sandbox, &driver.arguments());
    let reader = sandbox.follow_events();
    reader.events_until(|event| event["state"] == "publishing");
    let signal_reader =
        |signal| nix::sys::signal::kill(nix::unistd::Pid::from_raw(reader.pid() as i32), signal).unwrap();
    signal_reader(Signal::SIGSTOP);
    daemon.stop(Signal::SIGTERM);
    let (next, _) = Daemon::start(&sandbox, &driver.arguments());
    signal_reader(Signal::SIGCONT);
    let events = reader.events_until(|event| event["daemon_pid"] == next.pid());
    assert_eq!(events.iter().map(|event| &event["state"]).collect::<Vec<_>>(), ["stopped", "publishing"]);
}

#[test]
fn events_and_their_numbers_go_on_in_a_map_that_a_consumer_pinned() {
    let rig = Rig::start_with_arguments("", "--keep-pins");
    rig.set("xid code=13");
    rig.run(100);
    let early_reader = rig.sandbox.follow_events();
    let mut seen = early_reader.events_until(|event| event["xid"] == 13);
    std::fs::remove_file(rig.sandbox.pins.join("gpu_events")).unwrap();
    let mut kernel_reader = Program::consumer(&rig.sandbox, "events");
    rig.run(2000);
    rig.set("xid code=13\nxid code=31");
    rig.run(100);
    let rig = rig.end(Signal::SIGTERM).restart(100, "");

    let in_the_new_map = past_events(&rig.sandbox, "");
    assert!(in_the_new_map.iter().zip(1..).all(|(event, sequence)| event["sequence"] == sequence));
    assert!(in_the_new_map.iter().any(|event| event["xid"] == 31));
    seen.extend(early_reader.events_until(|event| event["daemon_pid"] == rig.daemon.pid()));
    assert_eq!(seen, in_the_new_map);
    assert_eq!([(); 5].map(|()| kernel_reader.ask("next")[0]), [1, 2, 3, 4, 5]);
}

#[test]
fn since_leaves_out_older_events() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("");
    let _running = Daemon::start(&sandbox, &driver.arguments());
    eventually("the first event", || past_events(&sandbox, "--since=1h").len() == 1);
    eventually("the first event's passing", || past_events(&sandbox, "--since=50ms").is_empty());
    let follower = Program::spawn(&mut sandbox.bridge("--events --since=40ms"));
    let mut raised = 0;
    eventually("a new event", || {
        raised += 1;
        driver.set(&format!("xid code=13 count={raised}"));
        let line = follower.line_within(std::time::Duration::from_millis(200));
        line.inspect(|line| assert_contains(line, &[r#""xid":13"#])).is_some()
    });
}

#[test]
fn the_flags_for_looking_back_are_checked() {
    for (arguments, complaint) in [
        ("--since=1h", "--since only applies to --events"),
        ("--dump --follow=false", "--follow only applies to --events"),
        ("--events --since=10", "unit"),
        ("--events --since=-1h", "negative"),
    ] {
        let finished = run(&mut bridge(arguments));
        assert_eq!(finished.code, Some(2));
        assert_contains(&finished.stderr, &[complaint]);
    }
}
