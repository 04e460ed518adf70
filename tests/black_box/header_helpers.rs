//! The consumer header and the examples, in the kernel.

use crate::support::*;
use nix::sys::signal::Signal;
use std::process::Command;
use std::time::Duration;

#[test]
fn the_helpers_read_the_callers_records() {
    let sandbox = Sandbox::new();
    let (mut kit, worker) = (Program::consumer(&sandbox, "kit"), Program::workload("idle"));
    assert_eq!((kit.ask("fresh"), kit.ask("my_process"), kit.ask("idle 0")), (vec![0, 0], vec![], vec![]));
    let driver = sandbox.simulator(&format!(
        "driver gpus=4\ngpu index=0 sm=0 numa=40\ngpu index=2 mig=1\ngpu index=3 numa=37
         process gpu=0 pid={0} memory=70\nprocess gpu=3 pid={0} memory=7\nprocess gpu=1 pid={1} memory=500",
        kit.pid(),
        worker.pid()
    ));
    let started = boot_ns();
    let _running = Daemon::start(&sandbox, &driver.arguments());
    eventually("fresh data", || kit.ask("fresh") == [1, 1]);
    assert_eq!(kit.ask("my_process"), [77]);
    let cgroup = kit.ask("my_cgroup");
    assert_eq!(cgroup[1..], [577, 0b1011, 2]);
    assert_eq!(kit.ask(&format!("pid_info {}", kit.pid())), [cgroup[0], 77, 37]);
    assert!(matches!(kit.ask("idle 0")[..], [idle_ns, 0] if (1..boot_ns() - started).contains(&idle_ns)));
    assert_eq!((kit.ask("idle 1"), kit.ask("idle 2"), kit.ask("idle 99")), (vec![0, 41], vec![], vec![]));
}

#[test]
fn health_is_ok_only_on_fresh_data_without_doubts() {
    let [no_device, ok, faulted, unknown] = [0, 1, 2, 5];
    let sandbox = Sandbox::new();
    let mut kit = Program::consumer(&sandbox, "kit");
    let mut health = || [0, 1, 2, 3, 99].map(|gpu| kit.ask(&format!("health {gpu}"))[0]);
    let driver = sandbox.simulator("driver gpus=3\ngpu index=1 unrepairable=1\nfault gpu=2 call=TotalEcc code=10");
    let (mut daemon, _) = Daemon::start(&sandbox, &driver.arguments());
    eventually("each GPU's health", || health() == [ok, faulted, unknown, no_device, no_device]);
    daemon.stop(Signal::SIGKILL);
    eventually("no good news", || health() == [unknown, faulted, unknown, no_device, no_device]);
}

#[test]
fn freshness_follows_the_interval_unless_the_status_is_anothers() {
    let sandbox = Sandbox::new();
    let (mut daemon, maps) = Daemon::start(&sandbox, "--mode=mock --poll-interval=1m");
    let mut kit = Program::consumer(&sandbox, "kit");
    eventually("400 ms", || boot_ns() - maps.stamp() > 400 * MS);
    assert_eq!(kit.ask("fresh"), [1, 1]);
    let moments =
        [maps.stamp() - 2 * MS, maps.stamp() - 1, maps.stamp() + 180 * SECOND, maps.stamp() + 180 * SECOND + 1];
    assert_eq!(moments.map(|now| kit.ask(&format!("fresh_at {now}"))[0]), [0, 1, 1, 0]);
    daemon.stop(Signal::SIGKILL);

    // As under the Go daemon: the four maps move on, and the others are left over.
    let newer = || RELEASED[4..].iter().map(|map| sandbox.pins.join(map.name));
    newer().for_each(|pin| std::fs::remove_file(pin).unwrap());
    let (mut daemon, maps) = Daemon::start(&sandbox, "--mode=mock");
    eventually("only the four maps being fresh", || kit.ask("fresh") == [1, 0]);
    daemon.stop(Signal::SIGKILL);
    eventually("400 ms", || boot_ns() - maps.stamp() > 400 * MS);
    assert_eq!(kit.ask("fresh"), [0, 0]);
}

#[test]
fn the_header_declares_only_what_is_asked_for_with_either_kind_of_kernel_header() {
    let sandbox = Sandbox::new();
    let vmlinux = run(Command::new("bpftool").args("btf dump file /sys/kernel/btf/vmlinux format c".split(' ')));
    std::fs::write(sandbox.path("vmlinux.h"), vmlinux.stdout).unwrap();
    for (first, wanted) in [("vmlinux.h", "ALL"), ("linux/bpf.h", "NOTHING")].into_iter().chain(
        [
            "META",
            "DEVICE",
            "PER_PID",
            "PER_PID_PER_DEVICE",
            "STATUS",
            "DEVICE_INFO",
            "PID_INFO",
            "PER_CGROUP",
            "CGROUP_TREE",
            "PARTITION",
            "EVENTS",
            "WORKLOAD",
            "WORKLOAD_DEVICE",
        ]
        .map(|map| ("linux/types.h", map)),
    ) {
        let source = format!("#include <{first}>\n#define GPU_BRIDGE_WANT_{wanted}\n#include <gpu_ebpf_bridge.h>\n");
        std::fs::write(sandbox.path("program.c"), source).unwrap();
        let compiled =
            run(bpf_compiler().args(["-S", "-o-", "-isystem"]).arg(sandbox.path("")).arg(sandbox.path("program.c")));
        assert_eq!(compiled.code, Some(0), "{}", compiled.stderr);
        let declared: Vec<&str> =
            compiled.stdout.lines().filter_map(|line| line.strip_prefix("gpu_")?.split(':').next()).collect();
        match wanted {
            "ALL" => assert_eq!(declared.len(), RELEASED.len() - 3, "all but the daemon's own"),
            "NOTHING" => assert_eq!(declared, [""; 0]),
            _ => assert_eq!(declared, [wanted.to_lowercase()]),
        }
    }
}

#[test]
fn exit_memory_reports_a_killed_child() {
    let (sandbox, child) = (Sandbox::new(), Program::workload("idle"));
    let pid = child.pid();
    let driver = sandbox.simulator(&format!("process pid={pid} memory={}", 900 * MIB));
    let (_daemon, maps) = Daemon::start(&sandbox, &(driver.arguments() + " --poll-interval=1s"));
    let example = Program::example(&sandbox, "exit_memory", pid, &[]);
    driver.set(&format!("process pid={pid} memory={}", 321 * MIB));
    eventually("the smaller figure", || {
        maps.get("gpu_per_pid", pid).is_some_and(|gpu| gpu["used_gpu_memory_total"] == 321 * MIB)
    });
    drop(child);
    assert_eq!(
        example.line(),
        format!("workload (PID {pid}) was killed by signal 9 holding 321 MiB of GPU memory (peak 900 MiB)")
    );
}

#[test]
fn throttled_call_follows_the_gpu_of_the_caller() {
    let (sandbox, child) = (Sandbox::new(), Program::workload("call"));
    let scenario =
        |reasons| format!("driver gpus=2\ngpu index=1 throttle={reasons}\nprocess gpu=1 pid={}", child.pid());
    let driver = sandbox.simulator(&scenario(0x1));
    let _running = Daemon::start(&sandbox, &driver.arguments());
    let example = Program::example(
        &sandbox,
        "throttled_call",
        child.pid(),
        &[built("workload").to_str().unwrap(), "launch_kernel"],
    );
    let call = format!("workload (PID {}) called it with GPU 1 at 1411 MHz", child.pid());
    assert_eq!(example.line(), format!("{call}, not throttled"));
    driver.set(&scenario(0x45));
    eventually("a throttled call", || example.line() == format!("{call}, throttled (reasons 0x44)"));
}

#[test]
fn idle_gpu_burn_finds_a_process_that_never_opened_the_gpu() {
    let (sandbox, trainer, loader) = (Sandbox::new(), Program::workload("idle"), Program::workload("burn"));
    let scenario = |sm| format!("gpu sm={sm}\nprocess pid={} memory={}", trainer.pid(), 654 * MIB);
    let driver = sandbox.simulator(&scenario(90));
    let _running = Daemon::start(&sandbox, &driver.arguments());
    let example = Program::example(&sandbox, "idle_gpu_burn", loader.pid(), &[]);
    assert_eq!(example.line_within(Duration::from_millis(1500)), None, "the GPU is busy");
    driver.set(&scenario(0));
    assert_contains(
        &example.line(),
        &[&format!("thread {} has burnt 500 ms", loader.pid()), "holds 654 MiB on GPUs that are 0% busy"],
    );
}
