//! `--mock-scenario`: what a file makes the daemon publish, and what is said of a file with a mistake.

use crate::support::*;
use nix::sys::signal::Signal;

fn play(scenario: impl AsRef<[u8]>, arguments: &str) -> Rig {
    Rig::start_with("", |command, _, sandbox| {
        std::fs::write(sandbox.path("scenario.toml"), scenario).unwrap();
        command.args(["--mode=mock", "--mock-scenario"]).arg(sandbox.path("scenario.toml"));
        command.args(arguments.split_whitespace());
    })
}

fn refusal(scenario: impl AsRef<[u8]>) -> String {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("typed.toml"), scenario).unwrap();
    let finished = run(sandbox.bridge("--check --mock-scenario=typed.toml").current_dir(sandbox.path("")));
    assert_eq!(finished.code, Some(2), "{}", finished.stdout);
    finished.stderr
}

#[test]
fn load_memory_and_throttling_change_on_time() {
    let rig = play(
        r#"gpus = 3
        step = [
            { at = 4, gpu = 2, load = 0, throttle = [] },
            { at = "1s", gpu = 2, load = 100, sm_active = 5, memory = "1.5GiB" },
            { at = 2.5, gpu = 2, throttle = ["power_cap", "hw_thermal"], temperature = 91 },
        ]"#,
        "",
    );
    assert_eq!(rig.maps.occupied_slots(), [0, 1, 2]);
    rig.each_tick(5000, |elapsed| {
        let expected = match elapsed {
            ..1000 => [0, 0, 0x1],
            1000..2500 => [100, 1536 * MIB, 0],
            2500..4000 => [100, 1536 * MIB, 0x44],
            _ => [0, 1536 * MIB, 0x1],
        };
        assert_eq!(rig.maps.device(2).pick("sm_util_pct mem_used throttle_reasons"), expected, "at {elapsed} ms");
        assert_eq!(rig.maps.device(1).pick("sm_util_pct mem_used"), [0, 0]);
        if elapsed == 3900 {
            assert_eq!(rig.maps.device(2).pick("temp_c sm_clock_mhz power_mw"), [91, 900, 360_000]);
            assert_eq!(rig.maps.info(2)["sm_active_pct"], 5);
        }
    });
}

#[test]
fn processes_come_and_go_by_place_and_by_number() {
    let (listed, numbered) = (Program::workload("idle"), Program::workload("idle"));
    let (first, other) = (listed.pid(), numbered.pid());
    let rig = play(
        format!(
            r#"step = [
                {{ process = 1, memory = "100MiB", load = 30 }},
                {{ at = 1, pid = {other}, memory = "20MiB", load = 50 }},
                {{ at = 1, process = 2, memory = "3MiB" }},
                {{ at = 2, process = 1, gone = true }},
                {{ at = 4, pid = {other}, load = 70 }},
            ]"#
        ),
        &format!("--mock-pids={first}"),
    );
    assert_eq!(rig.maps.pids(), [first]);
    rig.run(1900);
    assert_eq!(rig.maps.device(0).pick("sm_util_pct mem_used"), [80, 123 * MIB]);
    assert_eq!(rig.maps.process(other).pick("used_gpu_memory_total sm_util_pct_max"), [20 * MIB, 50]);
    rig.run(100);
    assert!(rig.maps.get("gpu_per_pid", first).is_none() && rig.maps.get("gpu_per_pid", other).is_some());
    drop(numbered);
    rig.each_tick(3000, |_| assert_eq!(rig.maps.pids(), [100_001], "only the made-up one is left"));
    assert_eq!(rig.maps.device(0).pick("sm_util_pct mem_used"), [0, 3 * MIB]);
}

#[test]
fn a_reload_neither_restarts_the_clock_nor_repeats_an_xid() {
    let rig = play("step = [{ at = 1, xid = 13, count = 5000 }, { at = 3, load = 60, xid = 31 }]", "");
    rig.run(2000);
    rig.signal(Signal::SIGHUP);
    rig.run(900);
    assert_eq!((rig.maps.device(0)["sm_util_pct"], rig.maps.info(0)["xid_count"]), (0, 5000));
    rig.run(200);
    assert_eq!(rig.maps.device(0)["sm_util_pct"], 60);
    assert_eq!(rig.maps.info(0).pick("xid_count last_xid"), [5001, 31]);
}

#[test]
fn a_repeat_starts_from_nothing() {
    let rig = play("repeat = '2s'\nstep = [{ at = 1, process = 1, load = 40 }, { at = 1.95, xid = 13 }]", "");
    rig.each_tick(7000, |elapsed| {
        assert_eq!(rig.maps.pids().len() as u64, elapsed / 1000 % 2, "at {elapsed} ms");
    });
    assert_eq!(rig.maps.info(0)["xid_count"], 3);
}

#[test]
fn a_gpu_is_lost_and_returns_whether_or_not_it_is_the_only_one() {
    for gpus in [1, 2] {
        let steps = "{ at = 1, gpu = 0, lost = true, xid = 79 }, { at = 4, gpu = 0, lost = false }";
        let rig = play(format!("gpus = {gpus}\nstep = [{steps}]"), "");
        rig.run(3500);
        assert_eq!(rig.maps.info(0).pick("health last_xid"), [3, 79], "of {gpus}");
        assert!(rig.maps.device(0).is_zero());
        rig.run(6000);
        assert_eq!(rig.maps.occupied_slots().len(), gpus);
    }
}

#[test]
fn the_recovery_action_and_memory_errors_are_published() {
    let rig = play("step = [{ at = 1, recovery = 'Drain and reset', uncorrected_ecc = 2 }]", "");
    let published = || (rig.maps.info(0)["recovery_action"], rig.maps.device(0)["ecc_uncorrected_total"]);
    assert_eq!(published(), (0, 0));
    rig.run(2500);
    assert_eq!(published(), (4, 2));
}

#[test]
fn the_mock_profiles_unless_told_not_to() {
    for (arguments, is_profiled) in [("--mode=mock", true), ("--mode=mock --profiling=false", false)] {
        let rig = Rig::start_with_arguments("", arguments);
        rig.run(2000);
        assert_eq!(rig.maps.info(0)["sm_active_pct"] > 0, is_profiled);
    }
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let clean = "gpus = 2\n[[step]]\ngpu = 1\nload = 10\n[[step]]\ngpu = 1\nload = 70\nmemory = \"2GiB\"\n\
                 throttle = \"power_cap\"\n";
    for saved in [
        clean.as_bytes().to_vec(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        clean.replace('\n', " \n\n\t").trim_end().into(),
        clean.to_uppercase().into(),
        clean.replacen("step", "sTep", 1).into(),
        clean.replace("step", "Step").replacen("Step", "step", 1).into(),
        clean.replace("70", "'70 %'").replace("2GiB", "2048 mib").replace('_', "-").into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [b"# caf\xe9, in Latin-1\n", clean.as_bytes()].concat(),
    ] {
        let rig = play(&saved, "");
        rig.run(200);
        let found = rig.maps.device(1).pick("sm_util_pct mem_used throttle_reasons");
        assert_eq!(found, [70, 2048 * MIB, 0x4], "{}", String::from_utf8_lossy(&saved));
    }
}

#[test]
fn a_mistake_gets_its_line_and_its_cause() {
    for (scenario, line, cause) in [
        ("\n[[step]]\nat = 5s", 3, "not TOML"),
        ("[[step]]\r\n\r\nlaod = 5", 3, "unknown field `laod`, expected one of `at`"),
        ("\u{feff}\n[[steps]]", 2, "`window`, `step`"),
        ("load = 5", 1, "unknown field `load`"),
        ("[[step]]\n\"\\u001b[2J\" = 1", 2, r"unknown field `\x1b[2j`"),
        ("gpus = 17", 1, "`gpus = 17`: must be a whole number from 1 to 16"),
        ("[[step]]\ngpus = 2", 2, "unknown field `gpus`"),
        ("[[step]]\ngpu = 1", 1, "gpu 1 does not exist"),
        ("gpus = 2\n[[step]]\ngpu = 0\n[[step]]\nload = 1", 4, "must say which GPU"),
        ("[[step]]\nload = 101", 2, "from 0 to 100"),
        ("[[step]]\nLoad = 1\nload = 2", 3, "duplicate key"),
        ("[[step]]\nat = -1", 2, "must be a time"),
        ("[[step]]\nat = '999999years'", 2, "must be a time"),
        ("[[step]]\nmemory = 512", 2, "with its unit"),
        ("[[step]]\nmemory = '81GiB'", 2, "more than the 81408 MiB"),
        ("[[step]]\nthrottle = [\n'power_cap',\n'powerbrake']", 2, "cannot be \"powerbrake\"; use one of"),
        ("[[step]]\nlost = 'yes'", 2, "true or false"),
        ("[[step]]\ncount = 2", 1, "add xid"),
        ("[[step]]\ngone = true", 1, "add process or pid"),
        ("[[step]]\nprocess = 43210", 2, "for a PID, use pid"),
        ("[[step]]\nprocess = 1\npid = 1", 1, "remove one"),
        ("[[step]]\nat = 2\npid = 1\n[[step]]\nat = 1\npid = 1\ngone = true", 4, "not on GPU 0 by then"),
        ("[[step]]\nxid = 31\nculprit = true", 1, "add xid, and process or pid"),
        ("window = 2", 1, r#"must be "1s" or less"#),
        ("repeat = 0", 1, "100ms or more"),
        ("repeat = 2\n[[step]]\nat = 2", 2, "never reached"),
        ("# nothing\n", 1, "the scenario is empty"),
        ("step = [1]", 1, "expected [[step]] on a line of its own"),
    ] {
        assert_contains(&refusal(scenario), &[&format!("typed.toml, line {line}: "), cause]);
    }
}

#[test]
fn what_is_no_scenario_is_refused() {
    let padded = |size: usize| format!("gpus = 3\n{}", "#".repeat(size - 9));
    assert_eq!(play(padded(65_536), "").maps.meta()["n_devices"], 3);
    assert_contains(&refusal(padded(65_537)), &["64 KiB at most"]);
    assert_contains(&refusal(format!("step = {}", "[".repeat(60_000))), &["line 1: ", "not TOML"]);
    assert_contains(&run(&mut bridge("--mock-scenario=/dev/zero")).stderr, &["64 KiB at most"]);
    assert_contains(&run(&mut bridge("--mock-scenario=/absent")).stderr, &["cannot read /absent"]);
}

#[test]
fn the_scenario_in_the_manual_plays() {
    let manual = include_str!("../../docs/examples.md");
    let scenario = manual.split("```toml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let rig = play(scenario, "");
    assert_eq!(rig.maps.device(1).pick("sm_util_pct mem_used"), [90, 20 * 1024 * MIB]);
    rig.run(16_000);
    assert_eq!((rig.maps.info(1)["last_xid"], rig.maps.pids()), (48, vec![]));
}
