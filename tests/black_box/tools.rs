//! --dump, --health and --check.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::process::Command;

/// One snapshot that stays fresh, so that output can be compared with the maps.
const FROZEN: &str = " --poll-interval=1h";

fn json(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&run(&mut sandbox.bridge("--dump --format=json")).stdout).unwrap()
}

fn words(table: &str) -> String {
    table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[test]
fn plain_dump_has_the_go_format() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("driver gpus=2\nfault call=Handle gpu=0 code=15\nprocess gpu=1 pid=70000 memory=7\nprocess gpu=1 pid=9 memory=9");
    let (daemon, maps) = Daemon::start(&sandbox, &(driver.arguments() + FROZEN));
    let (stamp, offset, pid) = (maps.stamp(), maps.meta()["clock_offset_ns"], daemon.pid());
    let read_at = maps.device(1)["timestamp_ns"];
    let expected = format!(
        "# gpu_meta
  {{SchemaVersion:1 N_devices:2 LastUpdateBoottimeNs:{stamp} HelperPid:{pid} ClockOffsetNs:{offset}}}

# gpu_device
  [device 1] {{TimestampNs:{read_at} SmUtilPct:41 MemUtilPct:21 MemTotal:85521858560 MemUsed:10738466816 \
MemReserved:503316480 TempC:61 PowerMw:250001 SmClockMhz:1411 MemClockMhz:2620 ThrottleReasons:36 PcieTxKbps:0 PcieRxKbps:0 \
EncUtilPct:12 DecUtilPct:6 NvlinkTxKbps:0 NvlinkRxKbps:0 EccCorrectedTotal:301 EccUncorrectedTotal:0 FanSpeedPct:105 \
ComputeMode:3}}

# gpu_per_pid
  [pid 9] {{TimestampNs:0 UsedGpuMemoryTotal:9 SmUtilPctMax:0 MemUtilPctMax:0 GpuDevicePrimary:1 DeviceCount:1}}
  [pid 70000] {{TimestampNs:0 UsedGpuMemoryTotal:7 SmUtilPctMax:0 MemUtilPctMax:0 GpuDevicePrimary:1 DeviceCount:1}}

# gpu_per_pid_per_device
  [pid 9 dev 1] {{TimestampNs:0 UsedGpuMemory:9 SmUtilPct:0 MemUtilPct:0 EncUtilPct:0 DecUtilPct:0 GpuDevice:1 MigInstance:0}}
  [pid 70000 dev 1] {{TimestampNs:0 UsedGpuMemory:7 SmUtilPct:0 MemUtilPct:0 EncUtilPct:0 DecUtilPct:0 GpuDevice:1 MigInstance:0}}

"
    );
    let dump = run(&mut sandbox.bridge("--dump"));
    assert_eq!((dump.code, dump.stdout, dump.stderr), (Some(0), expected, String::new()));
}

#[test]
fn json_has_every_field_of_every_map() {
    let (sandbox, worker) = (Sandbox::new(), Program::workload("idle"));
    let driver = sandbox.simulator(&format!("process pid={} sm=5", worker.pid()));
    let (_daemon, maps) = Daemon::start(&sandbox, &(driver.arguments() + FROZEN));
    let document = json(&sandbox);
    let is_in_snapshot =
        |layout: &Layout| !["gpu_events", "gpu_checkpoint", "gpu_ledger", "gpu_request"].contains(&layout.name);
    assert_eq!((&document["mock"], &document["stale"]), (&json!(false), &json!(false)));
    for layout in RELEASED.iter().filter(|layout| is_in_snapshot(layout) && !maps.keys(layout.name).is_empty()) {
        let entry = document[layout.name].get(0).unwrap_or(&document[layout.name]);
        let record = maps.get(layout.name, maps.keys(layout.name)[0]).unwrap();
        for (name, place) in layout.fields.iter().filter(|field| field.0 != "sequence") {
            assert_eq!(
                entry[name],
                if place.len() > 8 { json!(record.text(name)) } else { json!(record[name]) },
                "{name}"
            );
        }
    }
    assert_eq!(document["gpu_per_pid_per_device"][0]["pid"], worker.pid());
}

#[test]
fn the_table_has_units_names_and_dashes() {
    let (sandbox, worker) = (Sandbox::new(), Program::workload("idle"));
    let pid = worker.pid();
    let driver = sandbox.simulator(&format!(
        "driver gpus=3\ngpu index=1 mig=1\nfault call=Handle gpu=2 code=15\nprocess gpu=1 pid={pid} instance=5"
    ));
    let _running = Daemon::start(&sandbox, &(driver.arguments() + FROZEN));
    let table = words(&run(&mut sandbox.bridge("--dump --format=table")).stdout);
    let rows = [
        "3 GPUs, 1 process, ",
        " old, every 60 min, driver 570.86.15",
        "\n0 NVIDIA H100 80GB HBM3 ok 40% 20% 10.0 GiB 79.6 GiB 60 C 250 W 700 W power-cap,sw-thermal\n",
        "\n1 NVIDIA H100 80GB HBM3 ok - - 10.0 GiB",
        "\n2 - LOST - - - - - - - -\n",
        "\n0 1410 MHz 2619 MHz - - - - 11% 5% 104%\n",
        &format!("\n{pid} workload 1:5 C 256 MiB 256 MiB - - unknown "),
    ];
    assert_contains(&table, &rows);
}

#[test]
fn hostile_names_stay_text() {
    let sandbox = Sandbox::new();
    let name = sandbox.path("\x1b[2J\n) \u{9b}\"");
    std::os::unix::fs::symlink(built("workload"), &name).unwrap();
    let worker = Program::spawn(Command::new(name).arg("idle"));
    worker.line();
    let driver = sandbox
        .simulator(&format!("driver version=1%0a<0>x\ngpu name=A%1b]0;%07%ff%22%5c\nprocess pid={}", worker.pid()));
    let (daemon, maps) = Daemon::start(&sandbox, &(driver.arguments() + FROZEN));
    assert_ne!(maps.pid_info(worker.pid())["start_boottime_ns"], 0);
    let outputs = ["--dump --format=table", "--dump --format=json", &format!("--check {}", driver.arguments())];
    let outputs = outputs.map(|arguments| run(&mut sandbox.bridge(arguments)).stdout);
    for output in outputs.iter().chain([&daemon.log()]) {
        assert!(
            output.chars().all(|character| character == '\n' || !character.is_control()) && !output.contains("\n<0>"),
            "{output}"
        );
    }
    assert_contains(&outputs[0], &[r#"\x1b[2J\x0a) \u{9b}""#]);
    assert_eq!(json(&sandbox)["gpu_device_info"][0]["name"], r#"A\x1b]0;\x07\xff"\"#);
}

#[test]
fn mock_and_stale_data_are_labelled_with_and_without_the_newer_maps() {
    let sandbox = Sandbox::new();
    let (mut daemon, maps) = Daemon::start(&sandbox, "--mode=mock");
    daemon.stop(Signal::SIGKILL);
    eventually("400 ms", || boot_ns() - maps.stamp() > 400 * MS);
    for has_newer_maps in [true, false] {
        assert_contains(&run(&mut sandbox.bridge("--dump")).stderr, &["MOCK", "STALE"]);
        assert_contains(
            &run(&mut sandbox.bridge("--dump --format=table")).stdout,
            &["MOCK", "STALE", "80.0 GiB", "384 MiB"],
        );
        let document = json(&sandbox);
        assert_eq!((&document["mock"], &document["stale"]), (&json!(true), &json!(true)));
        assert_eq!(document["gpu_status"].is_object(), has_newer_maps);
        RELEASED[4..].iter().for_each(|map| drop(std::fs::remove_file(sandbox.pins.join(map.name))));
    }
}

#[test]
fn readers_open_the_maps_read_only_and_take_no_lock() {
    let sandbox = Sandbox::new();
    let _running = Daemon::start(&sandbox, &format!("--mode=mock{FROZEN}"));
    for tool in ["--dump", "--workloads", "--health", "--check --mode=mock"] {
        let trace = run(Command::new("strace")
            .args(["-f", "-e", "bpf,flock,fcntl", BRIDGE])
            .args(sandbox.bridge(tool).get_args()))
        .stderr;
        let opens: Vec<&str> = trace.lines().filter(|line| line.contains("BPF_OBJ_GET,")).collect();
        assert!(opens.len() >= 8 && opens.iter().all(|line| line.contains("BPF_F_RDONLY")), "{trace}");
        assert!(
            ["_UPDATE_", "_DELETE_", "OBJ_PIN", "flock(", "SETLK"].iter().all(|call| !trace.contains(call)),
            "{trace}"
        );
    }
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is_one() {
    let sandbox = Sandbox::new();
    let _running = Daemon::start(&sandbox, &format!("--mode=mock{FROZEN}"));
    for tool in [
        "--help",
        "--dump",
        "--dump --format=table",
        "--dump --format=json",
        "--dump --format=prometheus",
        "--watch",
        "--watch --format=json",
        "--workloads",
        "--health",
        "--check --mode=mock",
    ] {
        let closed = std::io::pipe().unwrap().1;
        assert_eq!(
            run(sandbox.bridge(tool).stdout(closed.try_clone().unwrap()).stderr(closed)).code,
            Some(0),
            "{tool}"
        );
    }
    let full = run(sandbox.bridge("--dump").stdout(std::fs::File::create("/dev/full").unwrap()));
    assert!(full.code == Some(1) && full.stderr.contains("cannot write"));
}

#[test]
fn health_follows_the_daemon() {
    let sandbox = Sandbox::new();
    let becomes = |code: i32, reason: &str| {
        eventually(reason, || {
            let health = run(&mut sandbox.bridge("--health"));
            health.code == Some(code) && health.stdout.contains(reason)
        });
    };
    becomes(1, "not pinned");
    assert_contains(&run(&mut sandbox.bridge("--dump")).stderr, &["gpu_meta is not pinned", "start gpu-ebpf-bridge"]);
    let driver = sandbox.simulator("driver gpus=0");
    let mut daemon = Daemon::spawn(&mut sandbox.bridge(&(driver.arguments() + " --idle-if-no-gpu")));
    becomes(0, "waiting");
    driver.set("");
    becomes(0, "fresh data");
    daemon.signal(Signal::SIGUSR1);
    becomes(0, "released");
    daemon.stop(Signal::SIGKILL);
    becomes(1, "stale");

    let _running = Daemon::start(&sandbox, &driver.arguments());
    driver.set("fault gpu=0 code=15");
    becomes(1, "cannot read any GPU");
    driver.set("");
    becomes(0, "fresh data");
    driver.set("fault call=Power hang=1");
    becomes(1, "stuck");
}

#[test]
fn check_describes_a_good_machine_and_changes_nothing() {
    let mut sandbox = Sandbox::new();
    let driver = sandbox.simulator("driver gpus=2\nfault call=Fan gpu=1 code=3");
    sandbox.pins.push("new");
    let check = run(sandbox.bridge(&driver.arguments()).args(["--check", "--timings"]));
    let subjects: Vec<&str> =
        check.stdout.lines().filter_map(|line| Some(line.strip_prefix("ok    ")?[..13].trim())).collect();
    let subjects: Vec<&str> = subjects.into_iter().filter(|&subject| subject != "cgroups").collect();
    assert_eq!(
        subjects,
        [
            "kernel",
            "bpffs",
            "privileges",
            "memlock",
            "PID namespace",
            "kernel log",
            "library",
            "driver",
            "GPU 0",
            "GPU 1",
            "pins"
        ]
    );
    assert_contains(
        &check.stdout,
        &["570.86.15, NVML 12.570.86.15, 2 GPUs", "pcie-tx ", "not supported: profiling, fan", "can run."],
    );
    assert_eq!((check.code, sandbox.pins.exists(), driver.open_sessions()), (Some(0), false, 0));
}

#[test]
fn check_fits_a_screen_and_gives_each_gpu_one_verdict() {
    let sandbox = Sandbox::new();
    let driver =
        sandbox.simulator("driver gpus=8\ngpu index=2 action=1\ngpu index=5 action=1\ngpu index=7 remap_pending=1");
    let _running = Daemon::start(&sandbox, &driver.arguments());
    let check = format!("{BRIDGE} --check {} --pin-dir={}", driver.arguments(), sandbox.pins.display());
    let terminal = Terminal::open(&sandbox, &check);
    terminal.screen_with("The bridge is running");
    let shown = terminal.tmux(&["capture-pane", "-p", "-S-"]);
    assert!(shown.trim_end().lines().count() <= 30, "{shown}");
    let verdicts = shown.lines().filter(|line| line.contains("  GPU") && !line.starts_with("note"));
    let verdicts: Vec<&str> = verdicts.map(|line| line[..27].trim_end()).collect();
    assert_eq!(verdicts, ["ok    GPUs 0-1,3-4,6  NVIDI", "warn  GPUs 2,5       UNFIT:", "warn  GPU 7          has a"]);
}

#[test]
fn check_fails_with_a_remedy_for_each_failure() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("fault call=Init code=9");
    let check = run(bridge(&driver.arguments()).args(["--check", "--pin-dir=/tmp"]));
    assert_eq!(check.code, Some(1));
    assert_contains(&check.stdout, &["FAIL  bpffs", "mount -t bpf", "FAIL  driver", "modprobe", "2 failures"]);
    driver.set("fault gpu=0 code=15");
    assert_contains(&run(sandbox.bridge(&driver.arguments()).arg("--check")).stdout, &["GPU is lost", "1 failure."]);
}

#[test]
fn check_names_the_writer_and_keeps_off_released_gpus() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("");
    let (daemon, _) = Daemon::start(&sandbox, &(driver.arguments() + FROZEN));
    let check = || run(sandbox.bridge(&driver.arguments()).arg("--check"));
    assert_contains(
        &check().stdout,
        &[&format!("{0} of {0} pinned, writer PID {1}: fresh", RELEASED.len(), daemon.pid()), "is running."],
    );
    daemon.signal(Signal::SIGUSR1);
    eventually("the release", || {
        run(&mut sandbox.bridge("--health")).stdout.contains("healthy: the GPUs are released")
    });
    let calls = driver.all_calls();
    assert_eq!((check().code, driver.all_calls()), (Some(0), calls));
}

#[test]
fn a_waiting_daemon_is_ready_only_on_a_machine_without_a_gpu() {
    let rig = Rig::start_with_arguments("fault call=Init code=9", "--idle-if-no-gpu");
    let devices = std::path::Path::new("/sys/bus/pci/devices");
    let plug_in = |address: &str, vendor: &str, class: &str| {
        std::fs::create_dir(devices.join(address)).unwrap();
        std::fs::write(devices.join(address).join("vendor"), format!("{vendor}\n")).unwrap();
        std::fs::write(devices.join(address).join("class"), format!("{class}\n")).unwrap();
    };
    let codes = || {
        ["--ready --vendors=nvidia", "--ready", "--health"].map(|tool| run(&mut rig.sandbox.bridge(tool)).code.unwrap())
    };
    plug_in("0000:01:00.1", "0x10de", "0x040300");
    assert_eq!(codes(), [0, 0, 0], "a sound card");
    plug_in("0000:02:00.0", "0x1002", "0x120000");
    assert_eq!(codes(), [0, 1, 0]);
    plug_in("0000:03:00.0", "0x10de", "0x030200");
    assert_eq!(codes(), [1, 1, 0]);
    assert_contains(&run(&mut rig.sandbox.bridge("--ready")).stdout, &["not ready", "0000:02:00.0"]);
    let driver = devices.join("0000:03:00.0/driver");
    std::os::unix::fs::symlink("../../bus/pci/drivers/vfio-pci", &driver).unwrap();
    assert_eq!(codes(), [0, 1, 0], "passed through to a virtual machine");
    std::fs::remove_file(driver).unwrap();
    rig.signal(Signal::SIGUSR1);
    assert_eq!(codes(), [0, 0, 0], "released on purpose");
}
