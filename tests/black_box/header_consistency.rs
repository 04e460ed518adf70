//! What the header's helpers answer when an entry is reused, the daemon has died, or another daemon writes.

use crate::support::*;
use nix::sys::signal::Signal;
use std::fs;
use std::process::Command;

/// Loads one program, `ask`, that wants only these maps.
fn consumer(sandbox: &Sandbox, maps: &[&str], body: &str) -> Program {
    let wants: String = maps.iter().map(|map| format!("#define GPU_BRIDGE_WANT_{map}\n")).collect();
    let exchange = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/exchange.h");
    let source = format!(
        "{wants}#include <gpu_ebpf_bridge.h>\n#include \"{exchange}\"\n\
         SEC(\"raw_tp\") int ask(void *context) {{ {body} return 0; }}"
    );
    compile(sandbox, &source, &["-c", "-o", "program.bpf.o"]);
    let program = Program::spawn(Command::new(built("consumer")).arg(sandbox.path("program.bpf.o")).arg(&sandbox.pins));
    assert_eq!(program.line(), "loaded");
    program
}

fn compile(sandbox: &Sandbox, source: &str, arguments: &[&str]) -> String {
    fs::write(sandbox.path("program.bpf.c"), source).unwrap();
    let compiled = run(bpf_compiler().arg("program.bpf.c").args(arguments).current_dir(sandbox.path("")));
    assert_eq!(compiled.code, Some(0), "{}", compiled.stderr);
    compiled.stdout
}

#[test]
fn the_key_is_read_after_the_copy() {
    const READ_BARRIER: &str = "call 5";
    let sandbox = Sandbox::new();
    for (record, call) in [
        ("gpu_pid_info", "gpu_read_pid_info(7, out)"),
        ("gpu_cgroup_metrics", "gpu_current_cgroup(out)"),
        ("gpu_cgroup_totals", "gpu_read_cgroup_totals(7, out)"),
        ("gpu_partition", "gpu_read_partition(7, 7, out)"),
    ] {
        let source = format!(
            "#define GPU_BRIDGE_WANT_ALL\n#include <gpu_ebpf_bridge.h>\nint copy(struct {record} *out) {{ return {call}; }}"
        );
        let assembly = compile(&sandbox, &source, &["-g0", "-S", "-o-"]);
        let (before, after) = assembly.split_once(READ_BARRIER).unwrap();
        let loads = |part: &str| part.lines().filter(|line| line.contains("= *(") && !line.contains("r10")).count();
        assert!(loads(before) >= 8 && (1..=2).contains(&loads(after)), "{assembly}");
    }
}

#[test]
fn a_gpu_is_not_idle_for_ever_after_the_daemon_has_died() {
    let sandbox = Sandbox::new();
    let mut program =
        consumer(&sandbox, &["DEVICE_INFO"], "__u64 idle_ns; REPLY(gpu_device_idle_ns(exchange.in[0], &idle_ns));");
    let driver = sandbox.simulator("driver gpus=2\ngpu index=0 sm=0");
    let (mut daemon, maps) = Daemon::start(&sandbox, &driver.arguments());
    eventually("answers for the idle and the busy GPU", || program.ask("ask 0") == [1] && program.ask("ask 1") == [1]);
    daemon.stop(Signal::SIGKILL);
    eventually("stale data", || boot_ns() - maps.stamp() > 1000 * MS);
    assert_eq!([program.ask("ask 0"), program.ask("ask 1")], [[0], [0]]);
}

#[test]
fn nothing_is_intact_beside_a_status_that_an_earlier_daemon_left() {
    let sandbox = Sandbox::new();
    let body = "REPLY(gpu_snapshot_intact(gpu_snapshot_begin()));";
    let mut programs = [consumer(&sandbox, &["STATUS"], body), consumer(&sandbox, &["META", "STATUS"], body)];
    let (mut daemon, _) = Daemon::start(&sandbox, "--mode=mock --keep-pins");
    programs.iter_mut().for_each(|program| eventually("an intact read", || program.ask("ask") == [1]));
    daemon.stop(Signal::SIGTERM);

    // As under the Go daemon: the four maps move on, and the status is left over.
    fs::remove_file(sandbox.pins.join("gpu_status")).unwrap();
    let _running = Daemon::start(&sandbox, "--mode=mock");
    assert_eq!(programs.map(|mut program| program.ask("ask")), [[0], [0]]);
}

#[test]
fn a_new_cursor_starts_at_the_oldest_event_of_a_full_lane() {
    const LANE_SIZE: u64 = 1024;
    let rig = Rig::start("");
    for total in [1024, 1025, 1026, 1537, 2047] {
        let overwritten = total - LANE_SIZE;
        rig.set(&busy_processes(1, 4_000_000 + overwritten..4_000_000 + total));
        rig.run(200);
        let mut reader = Program::consumer(&rig.sandbox, "events");
        // The first event is the daemon's start. A reply has the sequence first, and the missed count last.
        let [_, oldest] = [reader.ask("next"), reader.ask("next")];
        assert_eq!((oldest[0], oldest[3]), (2 + overwritten, overwritten), "after {total} processes");
    }
}

#[test]
fn a_program_can_take_many_events_in_one_run() {
    let body = "static struct gpu_event_cursor cursor SEC(\".data\"); struct gpu_event event; int taken = 0;
        while (taken < 64 && gpu_next_event(&cursor, &event)) taken++;
        REPLY(taken);";
    let rig = Rig::start(&busy_processes(1, 4_000_000..4_000_069));
    let mut program = consumer(&rig.sandbox, &["EVENTS"], body);
    assert_eq!([program.ask("ask"), program.ask("ask")], [[64], [6]]);
}

#[test]
fn every_example_builds_with_a_skeleton() {
    let sandbox = Sandbox::new();
    let blocks = include_str!("../../docs/consumers.md").split("```c\n").map(|rest| rest.split("```").next().unwrap());
    let mut objects = Vec::new();
    for program in blocks.filter(|block| block.starts_with("#define GPU_BRIDGE_WANT_")) {
        let name = format!("manual{}.bpf.o", objects.len());
        compile(&sandbox, program, &["-c", "-o", &name]);
        objects.push(sandbox.path(&name));
    }
    assert_eq!(objects.len(), 2);
    let bpf = concat!(env!("CARGO_MANIFEST_DIR"), "/bpf");
    let examples = fs::read_dir(format!("{bpf}/examples")).unwrap().map(|file| file.unwrap().file_name());
    objects
        .extend(examples.filter_map(|name| Some(built(&format!("{}.bpf.o", name.to_str()?.strip_suffix(".bpf.c")?)))));
    for object in objects {
        let skeleton = run(Command::new("bpftool").args(["gen", "skeleton"]).arg(&object).args(["name", "example"]));
        assert_eq!(skeleton.code, Some(0), "{}: {}", object.display(), skeleton.stderr);
        fs::write(
            sandbox.path("loader.c"),
            format!("#include <gpu_ebpf_bridge.h>\n#include <examples/report.h>\n{}", skeleton.stdout),
        )
        .unwrap();
        let compiled = run(Command::new("cc")
            .args(["-Wall", "-Werror", "-fsyntax-only", "-I", bpf])
            .arg(sandbox.path("loader.c")));
        assert_eq!(compiled.code, Some(0), "{}: {}", object.display(), compiled.stderr);
    }
}
