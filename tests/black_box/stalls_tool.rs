//! gpu-stalls as a tool: its errors, its end, its picture, and what it says when it cannot know.

mod monitoring;
pub mod ranks;
mod torchrun;

use crate::support::{Daemon, STALLS, StalledJob, assert_contains, eventually, mount_new, run};
use nix::sys::signal::Signal;
use serde_json::json;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// The ids of the BPF programs that a process holds.
fn programs_of(pid: u64) -> Vec<String> {
    let files = std::fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap();
    let texts: Vec<String> = files.filter_map(|file| std::fs::read_to_string(file.ok()?.path()).ok()).collect();
    texts
        .iter()
        .flat_map(|text| text.lines())
        .filter_map(|line| Some(line.strip_prefix("prog_id:")?.trim().into()))
        .collect()
}

#[test]
fn the_text_names_the_cause_the_threads_and_what_to_try() {
    let job = StalledJob::start("sleep 200", "gpu throttle=0x20");
    let finished = job.trace("--duration=2s");
    assert_contains(
        &finished.stdout,
        &["GPU 0 was idle for ", "  sleep ", "loader (PID ", "try: ", "throttled (sw-thermal)"],
    );
    assert!(!finished.stdout.contains("helper") && finished.stdout.lines().count() < 12, "{}", finished.stdout);
    assert_contains(&finished.stderr, &["Tracing stalled-job"]);
}

#[test]
fn ctrl_c_prints_what_it_has_and_nothing_stays_attached_even_after_a_kill() {
    let job = StalledJob::start("sleep 50", "");
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let output = std::fs::File::create(job.sandbox.path("output")).unwrap();
        let mut tracer = Daemon::spawn(job.command("--duration=1h").stdout(output));
        tracer.wait_for_log("Tracing");
        let programs = programs_of(tracer.pid());
        let code = tracer.stop(signal);
        let printed = std::fs::read_to_string(job.sandbox.path("output")).unwrap();
        assert_eq!(
            (code, printed.starts_with("stalled-job (PID ")),
            if signal == Signal::SIGINT { (Some(0), true) } else { (None, false) }
        );
        let is_loaded = |id: &String| run(Command::new("bpftool").args(["prog", "show", "id", id])).code == Some(0);
        assert!(programs.len() >= 9);
        eventually("the programs' end", || !programs.iter().any(is_loaded));
    }
}

#[test]
fn where_the_share_is_unknown_it_says_why_and_guesses_nothing() {
    let job = StalledJob::start("sleep 50", "gpu mig=1");
    let report = job.report(1);
    assert_eq!(json!([report["gpu_idle_pct"], report["causes"]]), json!([null, []]));
    assert_contains(report["unknown_because"].as_str().unwrap(), &["MIG"]);
    job.daemon.signal(Signal::SIGUSR1);
    eventually("stale data", || job.trace("--duration=1s").stdout.contains("stale: "));
}

#[test]
fn a_hostile_name_stays_text_in_the_picture() {
    let job = StalledJob::start("sleep 100", "");
    let name = "<a>&\x1b[2J\"";
    for pid in job.loaders.iter().chain([&job.trainer.pid()]) {
        // Only a process itself may change its name, so the one in /proc is covered over.
        job.sandbox.write("comm", format!("{name}\n"));
        let none = None::<&str>;
        nix::mount::mount(
            Some(&job.sandbox.path("comm")),
            &*format!("/proc/{pid}/comm"),
            none,
            nix::mount::MsFlags::MS_BIND,
            none,
        )
        .unwrap();
    }
    let finished = job.trace("--duration=1s --svg=stalls.svg");
    let picture = std::fs::read_to_string(job.sandbox.path("stalls.svg")).unwrap();
    let document = roxmltree::Document::parse(&picture).unwrap();
    assert!(document.descendants().any(|node| node.is_text() && node.text().unwrap().starts_with(r#"<a>&\x1b[2J""#)));
    assert!(!(finished.stdout + &finished.stderr).contains('\x1b'));
}

#[test]
fn a_full_disk_leaves_the_earlier_picture() {
    let job = StalledJob::start("sleep 50", "");
    let (small, none) = (job.sandbox.path("small"), nix::mount::MsFlags::empty());
    std::fs::create_dir(&small).unwrap();
    nix::mount::mount(Some("tmpfs"), &small, Some("tmpfs"), none, Some("size=8k")).unwrap();
    job.sandbox.write("small/stalls.svg", "earlier");
    let finished = job.trace("--duration=1s --svg=small/stalls.svg");
    assert_contains(&finished.stderr, &["cannot write small/stalls.svg", "has room"]);
    let kept = std::fs::read_to_string(small.join("stalls.svg")).unwrap();
    assert_eq!((finished.code, &*kept, std::fs::read_dir(small).unwrap().count()), (Some(1), "earlier", 1));
}

#[test]
fn what_is_missing_or_mistyped_gets_its_remedy() {
    let mut job = StalledJob::start("sleep 50", "");
    let refusal = |command: &mut Command, code, parts: &[&str]| {
        let finished = run(command);
        assert_eq!(finished.code, Some(code), "{}", finished.stderr);
        assert_contains(&finished.stderr, parts);
    };
    refusal(&mut job.command("--duration=10"), 2, &["--duration=10", "unit"]);
    refusal(&mut job.command("--workload=a"), 2, &["exclude each other"]);
    refusal(&mut job.command("--every=3m"), 2, &["--every needs --save"]);
    refusal(&mut job.command("--svg=/no/such/file"), 1, &["cannot write /no/such/file"]);
    refusal(&mut job.command("--pid=4194303"), 1, &["there is no process"]);
    refusal(
        Command::new(STALLS).arg("--workload=x").arg("--pin-dir").arg(&job.sandbox.pins),
        1,
        &["no workload is called x"],
    );
    // The checkout may be closed to others.
    run(Command::new("install").arg(STALLS).arg(job.sandbox.path("gpu-stalls")));
    refusal(Command::new(job.sandbox.path("gpu-stalls")).uid(65534), 1, &["missing privilege", "sudo"]);
    job.daemon.stop(Signal::SIGTERM);
    refusal(&mut job.command(""), 1, &["start gpu-ebpf-bridge"]);
    mount_new("tmpfs", "/sys/kernel/btf".as_ref());
    refusal(&mut job.command(""), 1, &["CONFIG_DEBUG_INFO_BTF"]);
}
