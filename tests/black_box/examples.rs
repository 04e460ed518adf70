//! The examples, each with the scenario that is shipped for it, as docs/examples.md runs them.

use crate::support::*;
use std::process::Command;
use std::time::Duration;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/bpf/examples");

fn playing(name: &str, pids: &[u64]) -> String {
    let pids: Vec<String> = pids.iter().map(u64::to_string).collect();
    format!("--mode=mock --mock-scenario={EXAMPLES}/scenarios/{name}.toml --mock-pids={}", pids.join(","))
}

#[test]
fn exit_memory_fires() {
    let (sandbox, job) = (Sandbox::new(), Program::workload("idle"));
    let pid = job.pid();
    let example = Program::example(&sandbox, "exit_memory", pid, &[]);
    let (_daemon, maps) = Daemon::start(&sandbox, &playing("exit_memory", &[pid]));
    eventually("the second step", || {
        maps.get("gpu_per_pid", pid).is_some_and(|gpu| gpu["used_gpu_memory_total"] == 8192 * MIB)
    });
    drop(job);
    assert_contains(&example.line(), &["killed by signal 9 holding 8192 MiB of GPU memory (peak 12288 MiB)"]);
}

#[test]
fn throttled_call_fires() {
    let (sandbox, job) = (Sandbox::new(), Program::workload("call"));
    let _running = Daemon::start(&sandbox, &playing("throttled_call", &[job.pid()]));
    let example = Program::example(
        &sandbox,
        "throttled_call",
        job.pid(),
        &[built("workload").to_str().unwrap(), "launch_kernel"],
    );
    eventually("a throttled call", || example.line().ends_with("at 900 MHz, throttled (reasons 0x40)"));
    eventually("a free call", || example.line().ends_with("at 1410 MHz, not throttled"));
}

#[test]
fn idle_gpu_burn_fires() {
    let (sandbox, job) = (Sandbox::new(), Program::workload("burn"));
    let _running = Daemon::start(&sandbox, &playing("idle_gpu_burn", &[job.pid()]));
    let example = Program::example(&sandbox, "idle_gpu_burn", job.pid(), &[]);
    assert_contains(&example.line(), &["has burnt 500 ms of CPU; its cgroup holds 30720 MiB on GPUs that are "]);
}

#[test]
fn gpu_fault_names_those_who_were_on_the_gpu() {
    let rig = Rig::start_with_arguments("", &playing("gpu_fault", &[]));
    let example = Program::example(&rig.sandbox, "gpu_fault", rig.daemon.pid(), &[BRIDGE]);
    rig.run(7000);
    assert_eq!(example.line(), "Xid 79 on GPU 1, which was used by PID 100000, PID 100001");
    assert_eq!(example.line_within(Duration::from_millis(200)), None, "the other events are no Xids");
}

#[test]
fn the_bpftrace_line_in_the_manual_fires() {
    let manual = include_str!("../../docs/examples.md");
    let one_liner = manual.lines().find(|line| line.starts_with("bpftrace -p $bridge ")).unwrap();
    let rig = Rig::start_with_arguments("", &playing("gpu_fault", &[]));
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("exec {one_liner}")]).env("bridge", rig.daemon.pid().to_string());
    let bpftrace = Program::spawn(&mut shell);
    assert_contains(&bpftrace.line(), &["Attach"]);
    // It says so before it has attached, so the first Xids may pass unseen.
    eventually("a line from bpftrace", || {
        rig.run(20_000);
        bpftrace.line_within(Duration::from_millis(200)).is_some_and(|line| line == "Xid 79 on GPU 1")
    });
}

#[test]
fn the_demo_tells_its_story() {
    let _sandbox = Sandbox::new();
    let demo = run(Command::new(format!("{EXAMPLES}/demo.sh")).arg(BRIDGE).arg(built("")));
    assert_eq!((demo.code, demo.stderr.as_str()), (Some(0), ""), "{}", demo.stdout);
    let mut rest = demo.stdout.as_str();
    for part in [
        "30720 of 81920 MiB used",
        "has burnt 500 ms of CPU",
        "GPU 1 ",
        "Xid 48",
        "was killed by signal 9 holding 30720 MiB",
        r#""xid""#,
        r#""process_exit""#,
        "rank 2 (GPU 2",
    ] {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place:\n{}", demo.stdout)).1;
    }
}
