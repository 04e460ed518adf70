//! The bundle for a real GPU, on a simulated one. docs/real-gpu.md describes it.

#[path = "../hardware/captures.rs"]
mod captures;
#[path = "../hardware/machine.rs"]
mod machine;

use crate::support::*;
use machine::Machine;
use std::fs;
use std::os::unix::{fs::chown, process::CommandExt};
use std::process::Stdio;

const SCENARIO: &str = "driver gpus=2
    gpu nvlink_tx=0 nvlink_rx=0 ecc_uncorrected=200
    gpu index=1 ecc_uncorrected=201 mig=1 name=Card,%20mark%202
    process gpu=0 pid=100 sm=40 mem=20 enc=60 dec=2
    process gpu=1 pid=101 instance=6
    process gpu=1 pid=101 instance=5";

/// Two GPUs as an older nvidia-smi might show them, which has no `utilization.decoder`.
fn two_gpus() -> Machine {
    let machine = Machine::new(SCENARIO);
    machine.answer(
        "csv",
        "index, uuid, pci.bus_id, driver_version, utilization.gpu, utilization.memory, utilization.encoder, \
         memory.total, memory.used, memory.reserved, temperature.gpu, power.draw, enforced.power.limit, \
         clocks.current.sm, clocks.current.memory, clocks_throttle_reasons.active, \
         ecc.errors.corrected.volatile.total, ecc.errors.uncorrected.volatile.total, fan.speed, compute_mode, \
         mig.mode.current, name\n\
         0, GPU-51a1a7ed-0000-4000-8000-000000000000, 0000000F:A0:00.0, 570.86.15, 40 %, 20 %, 11 %, 81559 MiB, \
         10240 MiB, 479 MiB, 60, 250.12 W, 700.00 W, 1410 MHz, 2619 MHz, 0x0000000000000024, 300, 200, 104 %, \
         Exclusive_Process, Disabled, NVIDIA H100 80GB HBM3\n\
         1, GPU-51a1a7ed-0000-4000-8000-000000000001, 0000000F:A1:00.0, 570.86.15, [N/A], [N/A], [N/A], 81560 MiB, \
         10241 MiB, 480 MiB, 61, 249.00 W, 700.00 W, 1411 MHz, 2620 MHz, 0x0000000000000024, 301, 201, 105 %, \
         Exclusive_Process, Enabled, [Unknown Error]\n",
    );
    let gpu = |bus, minor| {
        format!(
            "GPU 0000000F:{bus}:00.0\n Serial Number : 165000000004{minor}\n Minor Number : {minor}\n \
             Tx Throughput : 120000 KB/s\n Rx Throughput : 210000 KB/s\n"
        )
    };
    let process = |pid, instance| {
        format!(
            " GPU instance ID : {instance}\n Process ID : {pid}\n  Name : train --key=hush\n  Used GPU Memory : 256 MiB\n"
        )
    };
    machine
        .answer("q", &[gpu("A0", 7), process(100, "N/A"), gpu("A1", 8), process(101, "6"), process(101, "5")].concat());
    let samples = "GPU 0000000F:A0:00.0\n    GPU Utilization Samples\n        Duration : 11.75 sec\n        Number of Samples : 71";
    machine.answer("samples", samples);
    let secrets = "<serial>1650000000047</serial><uuid>GPU-51a1a7ed</uuid><process_name>train\nhush</process_name>";
    let xml =
        format!("<nvidia_smi_log><driver_version>570.86.15</driver_version><gpu>{secrets}</gpu></nvidia_smi_log>");
    machine.answer("xml", &xml);
    machine.answer("pmon", "# gpu pid type sm mem enc dec command\n0 100 C 38 21 60 2 train\n1 101 C - - - - train\n");
    machine.answer(
        "topo",
        "\tGPU0\tGPU1\tCPU Affinity\tNUMA Affinity\nGPU0\t X \tNV4\t0-3\t\t0\nGPU1\tNV4\t X \t4-7\t\t1\n",
    );
    machine.answer("nvlink", "GPU 0: A\n\t Link 0: Data Tx: 77 KiB\n\t Link 0: Data Rx: 9 KiB\nGPU 1: B\n");
    machine
}

fn processes_of(machine: &Machine) -> usize {
    let programs = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.path().join("exe").read_link().ok());
    programs.filter(|program| program.starts_with(machine.sandbox.path("bundle"))).count()
}

/// The stand-in for libcuda knows nothing of the simulator, so this puts its processes on a GPU.
fn with_starved_loads_on_a_gpu<T: Send>(machine: &Machine, action: impl FnOnce() -> T + Send) -> T {
    let starved = format!("{}\0starved", machine.sandbox.path("bundle/cuda-load").display());
    let is_starved =
        |pid: &String| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.starts_with(starved.as_bytes()));
    std::thread::scope(|scope| {
        let (running, mut placed) = (scope.spawn(action), None);
        while !running.is_finished() {
            let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
            if let Some(pid) = pids.filter(|pid| Some(pid) != placed.as_ref()).find(is_starved) {
                machine.driver.set(&format!("gpu sm=40\nprocess pid={pid} sm=40"));
                placed = Some(pid);
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        running.join().unwrap()
    })
}

#[test]
fn one_command_loads_compares_times_and_measures() {
    let machine = two_gpus();
    machine.driver.remove_symbols(&["nvmlDeviceGetTemperatureV"]);
    let report = with_starved_loads_on_a_gpu(&machine, || machine.report(&mut machine.gpu_report("--seconds=3")));
    assert_eq!(report.code, Some(0), "{}", report.stdout);
    assert!(!report.text.contains("NOT RUN"), "{}", report.stdout);

    let work = fs::read_to_string(machine.sandbox.path("cuda-log")).unwrap();
    for device in 0..2 {
        assert_contains(&work, &[&format!("device {device}: 4194304 up, 67108864 threads, 1048576 down")]);
    }
    assert_contains(report.section("Load"), &["devices loaded: 2, failures: 0"]);

    for unanswered in ["GPU 0 dec_util_pct", "GPU 1 name", "GPU 1 nvlink_rx_kbps", "GPU 0 fit"] {
        assert_eq!(report.verdicts()[unanswered], "bridge-only");
    }
    assert_eq!(report.subjects("agrees").len(), 27 + 5 + 21 + 2, "{}", report.stdout);

    // The simulator sleeps in that call, so this bound holds on however slow a machine.
    let median_ms: f64 = report.row("NVML calls", "nvmlDeviceGetPcieThroughput")[1].parse().unwrap();
    assert!(median_ms >= 20.0);
    assert_contains(&report.row("NVML calls", "nvmlDeviceGetUtilizationRates").join(" "), &["returned 3"]);
    assert_ne!(report.row("NVML calls", "nvmlDeviceGetTemperature")[0], "0");
    for subject in ["gpu_meta", "GPU 0", "GPU 1", "oldest of all"] {
        assert!(report.row("Freshness", subject)[3].parse::<f64>().unwrap() > 0.0);
    }

    assert_contains(&report.text, &["GPU-(masked)", "Serial Number : (masked)", "\"energy_mj\": 9000001"]);
    let recording = fs::read_to_string(machine.sandbox.path("gpu-report.nvidia-smi.xml")).unwrap();
    for secret in ["51a1a7ed", "165000000004", "hush"] {
        assert!([&report.text, &report.stdout, &recording].iter().all(|text| !text.contains(secret)), "{secret}");
    }
    assert!(crate::recording::Recording::parse(&recording).unwrap().gpus()[0].uuid().ends_with("0001"));
    assert_contains(report.section("Sample window"), &["168 ms"]);
    for row in ["launch alone", "launch with the bridge"] {
        assert!(report.row("Cost to a job", row)[1].parse::<f64>().unwrap() >= 10.0, "the stand-in sleeps that long");
    }
    assert_eq!(report.row("Spinning and working", "GPU 0 sm_util_pct"), ["40", "40"]);
    assert_contains(report.section("gpu-stalls"), &["starved-blocking: ", "GPU 0 was idle for 60%", "  sleep "]);
    assert_eq!(processes_of(&machine), 0);
    assert_eq!(fs::read_dir(machine.sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn the_comparison_tells_right_from_wrong() {
    let machine = two_gpus();
    let wrong = "gpu index=0 temp=75 name=Another pcie_tx=222000 pcie_rx=111000 nvlink_rx=900000 mig=0
        gpu index=1 mig=0
        fault gpu=1 call=FanSpeed code=3";
    machine.driver.set(&format!("{}\n{wrong}", SCENARIO.replace("pid=100", "pid=102")));
    let report = machine.comparison();
    let differing = ["0 name", "0 nvlink_rx_kbps", "0 pcie_rx_kbps", "0 pcie_tx_kbps", "0 temp_c", "1 mig_enabled"];
    assert_eq!(report.subjects("DIFFERS"), differing.map(|subject| format!("GPU {subject}")));
    assert_eq!(report.verdicts()["GPU 1 fan_speed_pct"], "MISSING");
    assert_eq!(report.verdicts()["GPU 0 PID 100 used_gpu_memory"], "MISSING");
    assert_eq!(report.code, Some(1));
}

#[test]
fn a_verdict_that_differs_from_the_tools_is_no_pass() {
    let healthy = "gpu gpm=1 fabric_state=3 energy_since_ms=1";
    let machine = Machine::new(healthy);
    machine.answer("csv", "index, pci.bus_id, power.draw\n0, 0000000F:A0:00.0, 250 W\n");
    machine.answer("q", &crate::recorded_machines::REPORT.replace("00000000:3B", "0000000F:A0"));
    machine.answer("dmon", "# gpu pwr a b c d\n# Idx W GPM:% GPM:% GPM:% GPM:%\n0 250 - - - -\n0 250 31 23 17 13\n");
    let fields = [
        "dram_active_pct",
        "energy_mj_per_s",
        "fabric_ok",
        "fit",
        "link_width",
        "recovery_action",
        "remap_failed",
        "remap_pending",
        "sm_active_pct",
        "sm_occupancy_pct",
        "tensor_active_pct",
    ];
    let verdicts = || {
        let report = machine.comparison();
        fields.map(|field| report.verdicts()[format!("GPU 0 {field}").as_str()].to_owned())
    };
    assert_eq!(verdicts(), ["agrees"; 11]);
    let sick =
        "fabric_summary=2 action=1 width=8 remap_pending=1 remap_failed=1 sm_active=90 occupancy=90 tensor=90 dram=90";
    machine.driver.set(&format!("{healthy} {sick} power=90000"));
    assert_eq!(verdicts(), ["DIFFERS"; 11]);
}

#[test]
fn a_tool_that_gives_no_values_is_no_pass() {
    let machine = Machine::new("");
    machine.answer("csv", "index, name\n0, [N/A]\n");
    machine.answer("q", "");
    let report = machine.comparison();
    assert_contains(report.section("Summary"), &["FAILED: 0 agree"]);
    assert_eq!(report.code, Some(1));
}

#[test]
fn an_ordinary_user_gets_all_but_freshness() {
    const NOBODY: u32 = 65534;
    let machine = two_gpus();
    chown(machine.sandbox.path("tmp"), Some(NOBODY), None).unwrap();
    let report = machine.report(machine.gpu_report("--seconds=1").uid(NOBODY).gid(NOBODY).env("CUDA_FAULT", "full"));
    assert_contains(
        report.section("Summary"),
        &["PASSED", "NVML calls: functions", "Freshness: NOT RUN: cannot mount", "devices loaded: 1, failures: 1"],
    );
    assert_contains(report.section("Load"), &["device 1: cuMemAlloc_v2 failed: CUDA_ERROR_OUT_OF_MEMORY"]);
    assert_eq!(report.code, Some(0));
}

#[test]
fn without_a_driver_each_part_says_what_it_lacks() {
    let machine = two_gpus();
    fs::write(machine.sandbox.path("driver/libcuda.so.1"), "").unwrap();
    let report = machine.report(machine.gpu_report("--nvml-library-path=/no/such.so").env("PATH", "/no/such"));
    assert_contains(report.section("Comparison"), &["NOT RUN: cannot start nvidia-smi"]);
    assert_contains(report.section("NVML calls"), &["NOT RUN: the bridge found no NVML library"]);
    assert_contains(report.section("Freshness"), &["NOT RUN", "/no/such.so"]);
    assert_contains(report.section("Load"), &["NOT RUN", "libcuda.so.1"]);
    assert_eq!(report.code, Some(1));
}

#[test]
fn a_hung_driver_is_reported_and_not_waited_for() {
    let machine = Machine::new("fault call=nvmlInit hang=1");
    machine.answer("hang", "");
    let report = machine.report(machine.gpu_report("--seconds=1 --patience=3").env("CUDA_FAULT", "hang"));
    for title in ["Comparison", "Freshness", "Load"] {
        assert_contains(report.section(title), &["NOT RUN", "gave no answer within 3s"]);
    }
    assert_eq!(report.row("NVML calls", "nvmlInit_v2").join(" "), "0 - - - 1 had not returned at the end");
    assert_eq!(report.code, Some(1));
    assert_eq!(processes_of(&machine), 0);
}

#[test]
fn a_killed_run_leaves_its_first_sections_and_no_load() {
    let machine = two_gpus();
    let report = Daemon::spawn(machine.gpu_report("").stdout(Stdio::null()));
    eventually("the load", || machine.sandbox.path("cuda-log").exists());
    drop(report);
    eventually("the end of its children", || processes_of(&machine) == 0);
    assert_contains(&fs::read_to_string(machine.sandbox.path("gpu-report.txt")).unwrap(), &["570.86.15"]);
}

#[test]
fn bad_options_name_the_remedy() {
    let machine = Machine::new("");
    for (arguments, code, remedy) in [
        ("--seconds=0", 2, "from 1 to 3600"),
        ("--skip=load,speed", 2, "load, timing and freshness"),
        ("--fast", 2, "--help"),
        ("--output=/no/such/report", 1, "name another file"),
    ] {
        let finished = run(&mut machine.gpu_report(arguments));
        assert_eq!(finished.code, Some(code));
        assert_contains(&finished.stderr, &[remedy]);
    }
}

#[test]
fn amds_cards_are_compared_by_address_with_whichever_tool_there_is() {
    let machine = two_gpus();
    sysfs::Card::amd(0, "0000:c3:00.0");
    sysfs::Card::amd(1, "0000:03:00.0").set("gpu_busy_percent", 70);
    let without_tool = machine.comparison();
    assert_eq!((without_tool.code, without_tool.verdicts()["GPU 3 temp_c"]), (Some(0), "bridge-only"));

    machine.install_tool("rocm-smi");
    machine.answer(
        "showbus",
        r#"WARNING: [low power]
        {"card0": {"PCI Bus": "0000:C3:00.0", "GPU use (%)": "12", "Temperature (Sensor edge) (C)": "47.0",
            "Average Graphics Package Power (W)": "61.5", "Max Graphics Package Power (W)": "210.0",
            "VRAM Total Memory (B)": "68719476736", "VRAM Total Used Memory (B)": "N/A"}}"#,
    );
    let report = machine.comparison();
    assert_eq!(report.code, Some(0), "{}", report.stdout);
    for field in ["sm_util_pct", "temp_c", "power_mw", "power_limit_mw", "mem_total"] {
        assert_eq!(report.verdicts()[format!("GPU 3 {field}").as_str()], "agrees", "{field}");
    }

    machine.install_tool("amd-smi");
    machine.answer("list", r#"[{"gpu": 0, "bdf": "0000:c3:00.0"}, {"gpu": 1, "bdf": "0000:03:00.0"}]"#);
    machine.answer(
        "metric",
        r#"{"gpu_data": [{"gpu": 1, "usage": {"gfx_activity": {"value": 70, "unit": "%"}},
            "temperature": {"edge": "N/A", "hotspot": {"value": 80, "unit": "C"}},
            "mem_usage": {"used_vram": {"value": 1024, "unit": "MB"}}}]}"#,
    );
    let report = machine.comparison();
    assert_eq!((report.code, report.subjects("DIFFERS")), (Some(1), vec!["GPU 2 temp_c"]));
    assert_eq!(["GPU 2 sm_util_pct", "GPU 2 mem_used"].map(|subject| report.verdicts()[subject]), ["agrees"; 2]);
}
