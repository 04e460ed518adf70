//! The command line, the choice of source, and starts that must fail.

use crate::support::*;
use nix::sys::signal::Signal;
use std::process::Command;

#[track_caller]
fn assert_fails(command: &mut Command, parts: &[&str]) {
    let finished = run(command);
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), ""), "{}", finished.stderr);
    assert_contains(&finished.stderr, parts);
}

#[test]
fn version_help_and_usage_errors() {
    let version = run(&mut bridge("-version"));
    assert_eq!((version.code, version.stdout), (Some(0), format!("gpu-ebpf-bridge {}\n", env!("CARGO_PKG_VERSION"))));
    for spelling in ["--help", "-help", "-h"] {
        let help = run(&mut bridge(spelling));
        assert!(
            help.code == Some(0)
                && help.stdout.starts_with("Usage:")
                && help.stdout.lines().all(|line| line.len() <= 80)
        );
    }
    let mistake = run(&mut bridge("--keep-pins false"));
    assert_eq!((mistake.code, mistake.stdout.as_str()), (Some(2), ""));
    assert_contains(&mistake.stderr, &["--keep-pins=false"]);
}

#[test]
fn the_go_charts_command_line_works_with_one_warning() {
    let arguments = "-mode real -poll-interval=500ms --log-level=INFO --keep-pins=false --idle-if-no-gpu";
    let rig = Rig::start_with_arguments("", arguments);
    assert_eq!(rig.maps.status()["poll_interval_ns"], 500 * MS);
    assert!(matches!(&rig.daemon.warnings()[..], [only] if only.contains("300 ms")));
    assert_contains(&rig.daemon.log(), &[&format!("loaded {}: driver 570.86.15", rig.driver.library.display())]);
}

#[test]
fn with_no_library_real_fails_auto_mocks_and_idle_waits() {
    let sandbox = Sandbox::new();
    sandbox.hide_installed_driver();
    assert_fails(
        &mut sandbox.bridge("--mode=real"),
        &["not found", "/usr/lib64", "/run/nvidia/driver", "--idle-if-no-gpu"],
    );
    for mode in ["real", "auto"] {
        let mut daemon = Daemon::spawn(&mut sandbox.bridge(&format!("--mode={mode} --idle-if-no-gpu")));
        daemon.wait_for_log("waiting for a GPU");
        assert_eq!((sandbox.pinned(), daemon.stop(Signal::SIGTERM)), (vec![], Some(0)));
    }
    let (daemon, maps) = Daemon::start(&sandbox, "");
    assert_eq!(maps.pids().len(), 6);
    assert!(matches!(&daemon.warnings()[..], [only] if only.contains("MOCK")));
}

#[test]
fn any_other_failure_is_never_answered_with_mock_data() {
    let sandbox = Sandbox::new();
    sandbox.hide_installed_driver();
    let driver = sandbox.simulator("");
    let cases = [
        ("fault call=Init code=9", ["driver not loaded", "modprobe"]),
        ("driver build=B", ["version mismatch", "reboot"]),
        ("driver gpus=0", ["no devices", "nvidia-smi"]),
        ("fault call=GetHandle code=4", ["no permission", "/dev/nvidia"]),
    ];
    for (scenario, parts) in cases {
        driver.set(scenario);
        assert_fails(sandbox.bridge(&driver.arguments()).arg("--mode=auto"), &parts);
    }
    driver.remove_symbols(&["nvmlInit_v2"]);
    assert_fails(sandbox.bridge(&driver.arguments()).arg("--mode=auto"), &["nvmlInit_v2", "not found"]);
    assert_fails(&mut sandbox.bridge("--nvml-library-path=/no/such.so"), &["/no/such.so", "correct it"]);
    assert_fails(&mut sandbox.bridge("--nvml-library-path=/etc/passwd"), &["cannot load", "/etc/passwd"]);
    assert_fails(&mut sandbox.bridge("--host-path=/no/such"), &["--host-path=/no/such"]);
    assert_fails(sandbox.bridge("--host-path").arg(&sandbox.pins), &["not found", "pins/usr/lib64"]);
    assert_eq!((sandbox.pinned(), driver.open_sessions()), (vec![], 0));
}

#[test]
fn nvidias_own_library_says_that_the_driver_is_not_loaded() {
    let Some(library) = nvidia_library() else { return };
    if std::path::Path::new("/proc/driver/nvidia").exists() {
        return cannot_run("this machine has an NVIDIA driver");
    }
    let sandbox = Sandbox::new();
    // As root, the library creates /dev/nvidiactl.
    sandbox.use_private_dev();
    assert_fails(sandbox.bridge("--nvml-library-path").arg(library), &["driver not loaded", "modprobe nvidia"]);
}

#[test]
fn a_directory_off_bpffs_is_refused_and_not_created() {
    let sandbox = Sandbox::new();
    assert_fails(bridge("--mode=mock --pin-dir").arg(sandbox.path("a/b")), &["not on a bpffs", "mount -t bpf"]);
    assert_fails(bridge("--mode=mock --pin-dir").arg(sandbox.pins.join("a/b.c")), &["no dot"]);
    assert_eq!((sandbox.path("a").exists(), sandbox.pinned()), (false, vec![]));
}

#[test]
fn a_missing_directory_on_bpffs_is_created() {
    let mut sandbox = Sandbox::new();
    sandbox.pins.push("a/b");
    let _running = Daemon::start(&sandbox, "--mode=mock");
    assert_eq!(sandbox.pinned().len(), RELEASED.len());
}

#[test]
fn missing_privilege_is_named_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let mut powerless = Command::new("setpriv");
    powerless
        .args(["--bounding-set=-all", "--inh-caps=-all", BRIDGE, "--mode=mock", "--pin-dir"])
        .arg(sandbox.pins.join("new"));
    assert_fails(&mut powerless, &["missing privilege", "CAP_BPF"]);
    assert_eq!(sandbox.pinned(), [""; 0]);
}

#[test]
fn an_incompatible_pin_is_described_and_left_alone() {
    let sandbox = Sandbox::new();
    let pin = sandbox.pins.join("gpu_per_pid");
    let shapes = [
        "type hash key 4 value 32 entries 4096",
        "type lru_hash key 4 value 24 entries 4096",
        "type lru_hash key 4 value 32 entries 100",
        "type lru_hash key 4 value 32 entries 4096 flags 128",
    ];
    for shape in shapes {
        assert_eq!(
            run(Command::new("bpftool").args(["map", "create"]).arg(&pin).args(shape.split(' ')).args(["name", "x"]))
                .code,
            Some(0)
        );
        assert_fails(
            &mut sandbox.bridge("--mode=mock"),
            &["incompatible", "lru_hash, key 4 B, value 32 B", &format!("rm {}", pin.display())],
        );
        assert_eq!(sandbox.pinned(), ["gpu_per_pid"]);
        std::fs::remove_file(&pin).unwrap();
    }
    std::fs::create_dir(&pin).unwrap();
    assert_fails(&mut sandbox.bridge("--mode=mock"), &["incompatible", "no map"]);
}

#[test]
fn a_failure_at_any_bpf_call_of_the_start_leaves_nothing() {
    let sandbox = Sandbox::new();
    let mut failures = 0;
    for nth in (1..70).step_by(3) {
        let mut strace = Command::new("strace");
        strace.args(["-o/dev/null", "-ebpf", &format!("-einject=bpf:error=ENOMEM:when={nth}+"), BRIDGE, "--mode=mock"]);
        let mut daemon = Daemon::spawn(strace.arg("--pin-dir").arg(sandbox.pins.join("new")));
        eventually("a verdict", || !daemon.is_running() || daemon.log().contains("publishing to"));
        if daemon.is_running() {
            run(Command::new("pkill").args(["-P", &daemon.pid().to_string()]));
            daemon.exit_code();
            break;
        }
        assert_eq!((daemon.exit_code(), sandbox.pinned()), (Some(1), vec![]), "call {nth}");
        failures += 1;
    }
    assert!(failures > 10);
}
