//! gpu_events, through --events and from inside the kernel.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

fn pick(event: &Value, names: &str) -> Value {
    names.split(' ').map(|name| event[name].clone()).collect()
}

fn picks(events: &[Value], names: &str) -> Value {
    events.iter().map(|event| pick(event, names)).collect()
}

#[test]
fn the_events_explain_a_job_that_died_with_its_gpu() {
    let (job, other) = (Program::workload("idle"), Program::workload("idle"));
    let (pid, small) = (job.pid(), other.pid());
    let mut cgroup = 0;
    let running = |memory: u64| {
        format!(
            "driver gpus=2\ngpu throttle=1\nprocess gpu=1 pid={pid} memory={memory}\nprocess gpu=1 pid={small} memory=1\n"
        )
    };
    let rig =
        Rig::start_with(&running(9000), |_, _, sandbox| cgroup = StandInCgroups::new(sandbox).place(pid, "/jobs/one"));
    let started = rig.maps.stamp();
    rig.set(&running(5));
    rig.run(3000);
    rig.set(&(running(5) + "xid gpu=1 code=79\nfault gpu=1 code=15"));
    rig.run(3000);
    drop(job);
    rig.run(100);

    let events = rig.sandbox.events();
    let kinds: Vec<&str> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["state", "process_start", "process_start", "xid", "health", "health", "process_exit"]);
    assert!(events.iter().zip(1..).all(|(event, sequence)| event["sequence"] == sequence));
    assert!(
        events[1..]
            .iter()
            .all(|event| pick(event, "gpu uuid") == json!([1, "GPU-51a1a7ed-0000-4000-8000-000000000001"]))
    );
    assert_eq!(pick(&events[3], "xid severity pids"), json!([79, "fault", [pid, small]]));
    assert_eq!(
        picks(&events[4..6], "previous health causes pids"),
        json!([["ok", "faulted", ["xid"], [pid, small]], ["faulted", "lost", ["xid", "lost"], [pid, small]]])
    );
    assert_eq!(
        pick(&events[6], "pid comm gpus peak_gpu_memory lifetime_ns cgroup_id cgroup"),
        json!([pid, "workload", [1], 9000, rig.maps.stamp() - started, cgroup, "/jobs/one"])
    );
    let time = humantime::parse_rfc3339(events[6]["time"].as_str().unwrap()).unwrap();
    assert_eq!(time.duration_since(std::time::UNIX_EPOCH).unwrap().as_millis() as u64, (rig.wall() - 50 * MS) / MS);
}

#[test]
fn an_xid_names_a_process_that_went_with_it() {
    let rig = Rig::start("process pid=100");
    rig.set("xid code=31");
    rig.run(100);
    assert_eq!(picks(&rig.sandbox.events_of("xid"), "xid pids"), json!([[31, [100]]]));
}

#[test]
fn throttling_begins_and_ends_once_however_it_flickers() {
    let rig = Rig::start("gpu throttle=1");
    let play = |reasons: &[u64], milliseconds| {
        rig.each_tick(milliseconds, |elapsed| {
            rig.set(&format!("gpu throttle={}", reasons[elapsed as usize / 100 % reasons.len()]))
        });
    };
    play(&[0x4], 200);
    play(&[0x1], 5000);
    assert_eq!(rig.sandbox.events_of("throttle").len(), 0, "neither a blip nor idleness");
    play(&[0x4, 0, 0, 0x21], 10_000);
    play(&[0], 3000);
    let events = rig.sandbox.events_of("throttle");
    assert_eq!(
        picks(&events, "phase reasons"),
        json!([["begin", ["power-cap", "sw-thermal"]], ["end", ["power-cap", "sw-thermal"]]])
    );
    assert!((9500 * MS..=10_000 * MS).contains(&events[1]["duration_ns"].as_u64().unwrap()));
}

#[test]
fn states_and_numbers_go_on_over_a_restart_and_no_process_starts_twice() {
    let worker = Program::workload("idle");
    let scenario = format!("process pid={}", worker.pid());
    let rig = Rig::start_with_arguments(&scenario, "--keep-pins");
    for signal in [Signal::SIGUSR1, Signal::SIGUSR2] {
        rig.signal(signal);
        rig.run(100);
    }
    let rig = rig.end(Signal::SIGTERM).restart(1000, &scenario);
    let events = rig.sandbox.events();
    assert!(events.iter().zip(1..).all(|(event, sequence)| event["sequence"] == sequence));
    assert_eq!(
        picks(&rig.sandbox.events_of("state"), "previous state"),
        json!([
            [null, "publishing"],
            ["publishing", "released"],
            ["released", "publishing"],
            ["publishing", "stopped"],
            ["stopped", "publishing"]
        ])
    );
    assert_eq!([rig.sandbox.events_of("process_start").len(), rig.sandbox.events_of("process_exit").len()], [1, 0]);
}

#[test]
fn a_storm_pushes_out_only_its_own_kind_and_readers_learn_what_they_missed() {
    let rig = Rig::start("");
    let mut kernel_reader = Program::consumer(&rig.sandbox, "events");
    assert_eq!(kernel_reader.ask("next"), [1, 6, 1, 0]);
    let xids = "xid code=48\nxid code=94\nxid code=45 count=10000\n";
    for round in 0..5 {
        rig.set(&(busy_processes(1, 4_000_000 + round * 500..4_000_500 + round * 500) + xids));
        rig.run(500);
    }
    let events = rig.sandbox.events();
    assert_eq!(
        picks(&events.iter().filter(|event| event["event"] == "missed").cloned().collect::<Vec<_>>(), "kind count"),
        json!([["process_exit", 2000 - 1024], ["process_start", 2500 - 1024]])
    );
    assert_eq!(picks(&rig.sandbox.events_of("xid"), "xid count"), json!([[48, 1], [94, 1], [45, 4094], [45, 5906]]));
    let sequences: Vec<u64> = events.iter().filter_map(|event| event["sequence"].as_u64()).collect();
    assert!(sequences.is_sorted() && sequences[0] == 1);

    // Sequence, kind, value, and how many were missed so far.
    let taken: Vec<Vec<u64>> =
        std::iter::repeat_with(|| kernel_reader.ask("next")).take_while(|reply| !reply.is_empty()).collect();
    assert!(taken.is_sorted() && taken.iter().any(|event| event[1..3] == [1, 48]));
    assert_eq!(1 + taken.len() as u64 + taken.last().unwrap()[3], *sequences.last().unwrap());

    let rig = rig.end(Signal::SIGKILL).restart(100, "process pid=7");
    let newest = rig.sandbox.events_of("process_start").pop().unwrap();
    assert!(
        newest["pid"] == 7 && newest["sequence"].as_u64() > sequences.last().copied(),
        "the ring goes on where it was"
    );
}

#[test]
fn any_number_of_readers_follow_also_to_new_maps() {
    let sandbox = Sandbox::new();
    assert_contains(&run(&mut sandbox.bridge("--events")).stderr, &["not pinned", "start gpu-ebpf-bridge"]);
    let driver = sandbox.simulator("");
    let (mut daemon, _) = Daemon::start(&sandbox, &driver.arguments());
    let readers = [sandbox.follow_events(), sandbox.follow_events()];
    driver.set("xid code=13");
    for reader in &readers {
        assert_eq!(reader.events_until(|event| event["xid"] == 13)[0]["state"], "publishing");
    }
    daemon.stop(Signal::SIGTERM);
    readers[0].events_until(|event| event["state"] == "stopped");
    let (next, _) = Daemon::start(&sandbox, "--mode=mock");
    assert_eq!(pick(&readers[0].events_until(|_| true)[0], "sequence daemon_pid mock"), json!([1, next.pid(), true]));
}

#[test]
fn a_reader_ends_quietly_when_its_pipe_closes_even_if_nothing_happens() {
    let rig = Rig::start("");
    let script = format!("set -o pipefail; {BRIDGE} --events --pin-dir={} | head -n 1", rig.sandbox.pins.display());
    let finished = run(std::process::Command::new("timeout").args(["20", "bash", "-c", &script]));
    assert_eq!((finished.code, finished.stdout.lines().count(), finished.stderr.as_str()), (Some(0), 1, ""));
}

#[test]
fn a_hostile_name_stays_text() {
    let sandbox = Sandbox::new();
    let name = sandbox.path("\x1b[2J\n\") \u{9b}");
    std::os::unix::fs::symlink(built("workload"), &name).unwrap();
    let worker = Program::spawn(std::process::Command::new(name).arg("idle"));
    worker.line();
    let _running = Daemon::start(&sandbox, &format!("--mode=mock --mock-pids={}", worker.pid()));
    let events = sandbox.follow_events().events_until(|event| event["event"] == "process_start");
    assert_eq!(events.last().unwrap()["comm"], r#"\x1b[2J\x0a") \u{9b}"#);
}

#[test]
fn a_stop_ends_the_throttling() {
    let rig = Rig::start_with_arguments("gpu throttle=4", "--keep-pins");
    rig.run(2000);
    let rig = rig.end(Signal::SIGTERM).restart(1000, "gpu throttle=0");
    assert_eq!(picks(&rig.sandbox.events_of("throttle"), "phase mock"), json!([["begin", null], ["end", null]]));
}
