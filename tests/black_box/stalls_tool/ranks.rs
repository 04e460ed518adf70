//! gpu-stalls on real Python jobs with several ranks: stragglers, hangs, stacks, and what the timer keeps.

use crate::support::{
    Daemon, PYTHON_UNIT, PythonJob, assert_contains, children_of, eventually, functions, mount_new, run,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

fn has_hang(report: &Value) -> bool {
    report["hang"]["groups"][0]["frames"][0].is_object()
}

#[test]
fn a_straggler_is_found_down_to_its_line_in_every_format() {
    let job = PythonJob::start(3, "slow_storage");
    let finished = job.trace("--duration=3s --format=json --svg=ranks.svg --trace=ranks.json");
    let report: Value = serde_json::from_str(&finished.stdout).expect(&finished.stderr);
    let (straggler, cause) = (&report["straggler"], &report["causes"][0]);
    assert_eq!(
        json!([straggler["rank"], straggler["pid"], straggler["gpus"]]),
        json!([1, job.ranks[1], [1]]),
        "{report:#}"
    );
    assert_eq!(
        json!([straggler, straggler["causes"], report["hang"]]),
        json!([report["ranks"][1], report["causes"], null])
    );
    assert_eq!(json!([cause["cause"], cause["stacks"][0]["pid"]]), json!(["sleep", children_of(job.ranks[1])[0]]));
    let frame = &cause["stacks"][0]["frames"][0];
    let source = fs::read_to_string(frame["file"].as_str().unwrap()).unwrap();
    let line = source.lines().nth(frame["line"].as_u64().unwrap() as usize - 1).unwrap();
    assert_eq!((frame["function"].as_str().unwrap(), line.trim()), ("read_sample", "time.sleep(0.1)"));
    assert!(!finished.stdout.contains("hunter2"));

    let picture = fs::read_to_string(job.sandbox.path("ranks.svg")).unwrap();
    roxmltree::Document::parse(&picture).unwrap();
    assert_contains(&picture, &["GPU 0 busy", "GPU 2 busy", ">rank 2 (GPU 2, PID ", "read_sample"]);
    let timeline: Value = serde_json::from_slice(&fs::read(job.sandbox.path("ranks.json")).unwrap()).unwrap();
    let events = timeline["traceEvents"].as_array().unwrap();
    assert!(
        events.iter().any(|event| event["ph"] == "C" && event["name"] == "GPU 2" && event["args"]["busy_pct"].is_u64())
    );
    let is_wait = |event: &&Value| event["ph"] == "X" && event["name"] == "sleep" && event["tid"] == job.ranks[1];
    assert!(events.iter().filter(is_wait).any(|event| (90e3..150e3).contains(&event["dur"].as_f64().unwrap())));
}

#[test]
fn a_hang_names_the_rank_its_line_and_what_it_waits_for() {
    for (scenario, function, words) in [
        ("hang_on_socket", "fetch_from_dead_server", "a socket to 127.0.0.1:"),
        ("hang_on_lock", "take_lock_twice", "a lock"),
        ("hang_in_worker", "_recv", "), which waits for a socket to 127.0.0.1:"),
        ("hang_in_other_collective", "broadcast", "a socket"),
    ] {
        let job = PythonJob::start(3, scenario);
        let report = job.report_once(2, has_hang);
        let (hang, groups) = (&report["hang"], &report["hang"]["groups"]);
        assert_eq!(
            json!([hang["suspects"], groups[1]["pids"]]),
            json!([[job.ranks[1]], [job.ranks[0], job.ranks[2]]]),
            "{report:#}"
        );
        assert_eq!([functions(&groups[0]["frames"])[0], functions(&groups[1]["frames"])[0]], [function, "all_reduce"]);
        assert_contains(groups[0]["waits_for"].as_str().unwrap(), &[words]);
    }
}

#[test]
fn long_steps_are_no_hang_until_a_worker_is_stopped() {
    let job = PythonJob::start(2, "long_steps");
    assert_eq!(job.report(3)["hang"], Value::Null);
    let worker = children_of(job.ranks[1])[0];
    kill(Pid::from_raw(worker as i32), Signal::SIGSTOP).unwrap();
    let report = job.report_once(2, has_hang);
    assert_eq!(
        json!([report["hang"]["suspects"], report["causes"][0]["threads"][0]["pid"]]),
        json!([[job.ranks[1]], worker])
    );
    assert_contains(
        report["hang"]["groups"][0]["waits_for"].as_str().unwrap(),
        &[&format!("{worker}), which is stopped")],
    );
}

#[test]
fn an_idle_server_has_no_work() {
    for scenario in ["idle_in_asyncio", "idle_on_timer", "idle_yielding"] {
        let report = PythonJob::start(1, scenario).report_once(1, |report| report["causes"][0]["cause"] == "no-work");
        assert_eq!(json!([report["causes"][0]["cause"], report["hang"]]), json!(["no-work", null]), "{report:#}");
    }
}

#[test]
fn a_thread_in_a_container_goes_by_its_python_name() {
    let job = PythonJob::start_with(&["unshare", "--pid", "--fork", "--mount", "python3"], "python-job.py", 1, "gil");
    let names_the_logger = |report: &Value| report["causes"][0]["threads"][0]["name"] == "logger";
    let report = job.report_once(2, names_the_logger);
    assert!(names_the_logger(&report), "{report:#}");
    assert_eq!(functions(&report["causes"][0]["stacks"][0]["frames"])[0], "format_records");
}

#[test]
fn a_process_that_exits_execs_or_holds_garbage_costs_only_its_own_stacks() {
    let job = PythonJob::start(4, "unreadable");
    let report = job.report(3);
    let stacks = |rank: usize| {
        let item = report["ranks"].as_array().unwrap().iter().find(|item| item["pid"] == job.ranks[rank]).unwrap();
        item["causes"].as_array().unwrap().iter().map(|cause| cause["stacks"].as_array().unwrap().len()).sum::<usize>()
    };
    assert!(stacks(0) == 0 && stacks(1) > 0, "{report:#}");
    // Whichever rank leads the report, the one with the garbage has its reason when it is traced alone.
    let alone = run(job.command("--duration=2s").arg(format!("--pid={}", job.ranks[0]))).stdout;
    assert_contains(&alone, &[&format!("No Python stacks for PID {}", job.ranks[0])]);
}

#[test]
fn hostile_function_and_file_names_stay_text() {
    let job = PythonJob::start(1, "hostile_names");
    let finished = job.trace("--duration=3s --svg=names.svg --trace=names.json");
    let spelled = r#"</text>\x1b[2J (<a>&\x1b[2J"\x0a.py:2)"#;
    assert_contains(&finished.stdout, &[spelled]);
    let picture = fs::read_to_string(job.sandbox.path("names.svg")).unwrap();
    let document = roxmltree::Document::parse(&picture).unwrap();
    assert!(document.descendants().any(|node| node.is_text() && node.text().unwrap().contains(spelled)));
    let timeline: Value = serde_json::from_slice(&fs::read(job.sandbox.path("names.json")).unwrap()).unwrap();
    let mut lines =
        timeline["traceEvents"].as_array().unwrap().iter().filter_map(|event| event["args"]["line"].as_str());
    assert!(lines.any(|line| line.starts_with(spelled)));
}

#[test]
fn the_trace_ends_with_the_job() {
    let job = PythonJob::start(1, "slow_loaders");
    let output = fs::File::create(job.sandbox.path("output")).unwrap();
    let mut tracer = Daemon::spawn(job.command("--duration=1h --format=json").stdout(output));
    eventually("a reader of stacks", || !children_of(tracer.pid()).is_empty());
    job.kill_all();
    assert_eq!(tracer.exit_code(), Some(0));
    let report: Value = serde_json::from_slice(&fs::read(job.sandbox.path("output")).unwrap()).unwrap();
    assert!(report["ended"] == true && report["duration_ns"].as_u64() < Some(20_000_000_000), "{report:#}");
}

/// Runs the timer's command once, and returns what it printed, its metrics, and the job's report.
pub fn save(job: &PythonJob) -> [String; 3] {
    let finished = run(&mut job.command_for_unit("--save --duration=2s --metrics=stalls.prom"));
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    let report = run(&mut job.sandbox.bridge(&format!("--report={PYTHON_UNIT}"))).stdout;
    let metrics = fs::read_to_string(job.sandbox.path("stalls.prom")).unwrap();
    [finished.stdout, metrics, report.split_whitespace().collect::<Vec<_>>().join(" ")]
}

#[test]
fn what_the_timer_saves_is_bounded_and_roots_and_reaches_the_report() {
    let job = PythonJob::start(2, "slow_storage");
    mount_new("tmpfs", "/run".as_ref());
    eventually("the odd GPU", || {
        run(&mut job.sandbox.bridge(&format!("--report={PYTHON_UNIT}"))).stdout.contains("GPU 1 was busy for ")
    });
    fs::create_dir("/run/gpu-stalls").unwrap();
    for number in 0..200 {
        fs::write(format!("/run/gpu-stalls/process-{number}.json"), "{").unwrap();
    }
    let [printed, metrics, report] = save(&job);
    assert_contains(&printed, &["rank 1 (GPU 1, PID "]);
    assert_contains(
        &metrics,
        &["gpu_bridge_stalls_hang{kind=\"unit\",workload=\"train.service\",", "rank=\"1\",gpu=\"1\"} 1"],
    );
    assert_contains(&report, &["In 1 of 1 trace, rank 1 held up the others. The usual cause was ", "(python-job.py:"]);
    assert!(!report.contains("nothing stands out") && !(printed + &metrics).contains(".py"));

    let files: Vec<_> = fs::read_dir("/run/gpu-stalls").unwrap().map(|entry| entry.unwrap().path()).collect();
    let own = files.iter().find(|path| !path.to_str().unwrap().contains("process-")).unwrap();
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((files.len(), mode(own), mode(own.parent().unwrap())), (128, 0o600, 0o700));

    let mut tracer = Daemon::spawn(
        job.command_for_unit("--save --duration=1s --every=1s --metrics=stalls.prom").stdout(Stdio::null()),
    );
    let saved =
        || serde_json::from_slice::<Value>(&fs::read(own).unwrap()).unwrap()["traces"].as_array().unwrap().len();
    eventually("two more traces", || saved() >= 3);
    assert_eq!((tracer.stop(Signal::SIGTERM), job.sandbox.path("stalls.prom").exists()), (Some(0), false));
}
