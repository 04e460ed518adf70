//! The verdict covers every discrete GPU on the PCI bus, whoever made it and whether or not its driver works.

use crate::support::sysfs::{Card, mount_empty, put_on_bus, rig};
use crate::support::{Daemon, Finished, Rig, Sandbox, assert_contains, eventually, run};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::signal::Signal;
use serde_json::json;
use std::fs;
use std::process::Command;

const H100: &str = "10de:2330";
const MI300X: &str = "1002:74A1";

fn integrated_graphics() -> [Card; 2] {
    [Card::plug_in(8, "0000:00:02.0", "i915", "8086:9A49"), Card::plug_in(9, "0000:64:00.0", "amdgpu", "1002:15BF")]
}

/// That many of NVIDIA's cards, at the simulator's addresses, and that many of their nodes in a /dev of the test's own.
fn nvidia_cards(sandbox: &Sandbox, cards: u8, nodes: u8) {
    sandbox.use_private_dev();
    (0..cards).for_each(|index| _ = put_on_bus(&format!("000f:a{index}:00.0"), H100, "nvidia"));
    (0..nodes).for_each(|minor| fs::write(format!("/dev/nvidia{minor}"), "").unwrap());
}

#[track_caller]
fn assert_answer(answer: &Finished, code: i32, parts: &[&str]) {
    assert_eq!(answer.code, Some(code), "{}{}", answer.stdout, answer.stderr);
    assert_contains(&answer.stdout, parts);
}

const BRIEF: &str = "--gpu-health --format=brief";

fn addresses(rig: &Rig) -> Vec<String> {
    (0..rig.maps.meta()["n_devices"]).map(|index| rig.maps.info(index).text("pci_address")).collect()
}

#[test]
fn discrete_gpus_are_read_by_default_and_integrated_ones_when_named() {
    let [nvidia, amd, intel] = [["000f:a0:00.0", "000f:a1:00.0"], ["0000:03:00.0", ""], ["0000:04:00.0", ""]];
    let cases = [
        ("", vec![nvidia[0], nvidia[1], amd[0], intel[0]]),
        ("--vendors=nvidia", nvidia.to_vec()),
        ("--vendors=intel", vec!["0000:00:02.0", intel[0]]),
        ("--vendors=all", vec![nvidia[0], nvidia[1], "0000:00:02.0", amd[0], intel[0], "0000:64:00.0"]),
    ];
    for (arguments, expected) in cases {
        let (rig, _) = rig(arguments, || (integrated_graphics(), Card::amd(0, amd[0]), Card::xe(1, intel[0])));
        rig.run(6000);
        assert_eq!(addresses(&rig), expected, "{arguments}");
    }
}

#[test]
fn a_sick_amd_card_beside_nvidias_is_unfit_without_any_flag() {
    let (rig, ()) = rig("", || Card::amd(0, "0000:03:00.0").set("ras/aca_umc", "ue: 2\nce: 0\nde: 0"));
    rig.run(2000);
    assert_answer(&rig.tool(BRIEF), 1, &["GPU 2 has uncorrected memory errors [0000:03:00.0]"]);
}

#[test]
fn a_node_with_one_vendor_hears_nothing_of_the_others() {
    let (nvidia, _) = rig("", integrated_graphics);
    nvidia.run(30_000);
    assert!(!nvidia.daemon.log().contains("vendor"), "{}", nvidia.daemon.log());
    drop(nvidia);

    // The fleet's image has NVML, which cannot start here.
    let sandbox = Sandbox::new();
    mount_empty(&sandbox);
    Card::amd(0, "0000:03:00.0");
    let driver = sandbox.simulator("fault call=Init code=9");
    let mut daemon = Daemon::spawn(sandbox.bridge("").env("LD_LIBRARY_PATH", driver.library.parent().unwrap()));
    daemon.wait_for_data(&sandbox);
    assert_eq!((driver.all_calls(), daemon.log().contains("vendor")), (0, false), "{}", daemon.log());
}

#[test]
fn auto_never_turns_to_the_mock_beside_a_real_gpu() {
    let cases = [(H100, "nvidia", "libnvidia-ml"), (H100, "vfio-pci", "libnvidia-ml"), (MI300X, "", "amdgpu")];
    for (pci_id, driver, named) in cases {
        let sandbox = Sandbox::new();
        sandbox.hide_installed_driver();
        put_on_bus("0000:03:00.0", pci_id, driver);
        let ended = run(&mut sandbox.bridge(""));
        assert_eq!(ended.code, Some(1));
        assert!(ended.stderr.contains(named) && !ended.stderr.contains("MOCK"), "{}", ended.stderr);
    }
}

#[test]
fn a_mock_that_nobody_asked_for_gives_no_verdict() {
    let sandbox = Sandbox::new();
    sandbox.hide_installed_driver();
    let _running = Daemon::start(&sandbox, "--poll-interval=10s");
    assert_answer(&run(&mut sandbox.bridge(BRIEF)), 3, &["cannot tell: GPU 0 is made up"]);
    assert_answer(&run(&mut sandbox.bridge("--gpu-health --format=json")), 1, &[r#""verdict":"unknown""#]);
    let metrics = run(&mut sandbox.bridge("--dump --format=prometheus")).stdout;
    assert_contains(&metrics, &["node_health{state=\"unknown\"} 1", "cause=\"mock\"} 1"]);
    assert!(!metrics.contains("state=\"ok\"} 1"), "{metrics}");
}

#[test]
fn a_card_that_is_not_read_keeps_the_node_from_being_fit_and_drains_nothing() {
    for (arguments, driver) in [("--vendors=nvidia", "amdgpu"), ("", "radeon"), ("--mode=mock", "amdgpu")] {
        let (rig, device) = rig(arguments, || put_on_bus("0000:03:00.0", MI300X, driver));
        rig.run(2000);
        assert_answer(&rig.tool(BRIEF), 3, &["cannot tell: the AMD GPU at 0000:03:00.0 is not being read"]);
        assert_answer(&rig.tool("--ready"), 0, &[]);
        fs::remove_file(device.join("driver")).unwrap();
        std::os::unix::fs::symlink("vfio-pci", device.join("driver")).unwrap();
        assert_answer(&rig.tool(BRIEF), 0, &["2 GPUs are fit"]);
    }
}

#[test]
fn a_card_on_the_bus_that_its_driver_does_not_count_is_missing_until_it_does() {
    for counted in [1, 4, 7] {
        let rig = Rig::start_with(&format!("driver gpus={counted}"), |_, _, sandbox| nvidia_cards(sandbox, 8, 8));
        rig.run(2000);
        let first = format!("GPU at 000f:a{counted}:00.0 is missing");
        assert_answer(&rig.tool(BRIEF), 1, &[&first]);
        let answer = rig.json("--gpu-health");
        assert_eq!(answer["gpus"][counted]["gpu"], json!(null));
        for text in ["--gpu-health", "--dump --format=table"].map(|tool| rig.tool(tool).stdout) {
            assert!(text.contains(&first) && !text.contains(&format!("GPU {counted}")), "{text}");
        }
        let series = "gpu_health{gpu=\"000f:a7:00.0\",state=\"lost\"} 1";
        assert_contains(&rig.tool("--dump --format=prometheus").stdout, &[series, "node_health{state=\"unfit\"} 1"]);
        rig.set("driver gpus=8");
        rig.run(40_000);
        assert_answer(&rig.tool(BRIEF), 0, &["8 GPUs are fit"]);
    }
}

#[test]
fn a_container_that_was_given_only_some_cards_misses_none() {
    for (given, code, line) in [("0,1", 3, "000f:a2:00.0 is not being read"), ("all", 1, "000f:a2:00.0 is missing")] {
        let rig = Rig::start_with("driver gpus=2", |command, _, sandbox| {
            nvidia_cards(sandbox, 3, 2);
            command.env("NVIDIA_VISIBLE_DEVICES", given);
        });
        rig.run(2000);
        assert_answer(&rig.tool(BRIEF), code, &[line]);
    }
}

#[test]
fn a_broken_driver_is_unfit_after_the_daemon_has_exited_until_it_is_reloaded_or_works() {
    let sandbox = Sandbox::new();
    nvidia_cards(&sandbox, 1, 1);
    let driver = sandbox.simulator("fault call=Init code=18");
    let brief = || run(&mut sandbox.bridge(BRIEF));
    let fail = || assert_eq!(run(&mut sandbox.bridge(&driver.arguments())).code, Some(1));
    fail();
    assert_answer(&brief(), 1, &["the GPU driver is broken: driver/library version mismatch"]);
    assert_answer(&run(&mut sandbox.bridge("--gpu-health")), 1, &["reload the NVIDIA kernel module"]);
    assert_answer(&run(&mut sandbox.bridge("--dump --format=prometheus")), 0, &["node_health{state=\"unfit\"} 1"]);

    put_on_bus("000f:a0:00.0", H100, "nvidia");
    assert_answer(&brief(), 3, &["cannot tell"]);

    fail();
    driver.set("");
    let (mut daemon, _) = Daemon::start(&sandbox, &driver.arguments());
    eventually("a fit node", || brief().code == Some(0));
    daemon.stop(Signal::SIGTERM);
    assert_answer(&brief(), 3, &["cannot tell"]);
    assert_eq!(sandbox.pinned(), [""; 0]);
}

#[test]
fn a_bridge_that_is_stopped_or_set_up_wrongly_drains_nothing() {
    let sandbox = Sandbox::new();
    nvidia_cards(&sandbox, 1, 1);
    sandbox.hide_installed_driver();
    let brief = || run(&mut sandbox.bridge(BRIEF)).code;
    // The test's own /dev makes this a container, and that was given no library.
    for arguments in ["--nvml-library-path=/no/such", "--host-path=/no/such", "--mode=real"] {
        assert_eq!((run(&mut sandbox.bridge(arguments)).code, brief()), (Some(1), Some(3)), "{arguments}");
    }
    let driver = sandbox.simulator("fault call=Init code=9");
    let mut waiting = Daemon::spawn(sandbox.bridge(&driver.arguments()).arg("--idle-if-no-gpu"));
    eventually("a broken driver", || brief() == Some(1));
    waiting.stop(Signal::SIGTERM);
    assert_eq!(brief(), Some(3));

    let note = sandbox.pins.join("gpu_driver_failure");
    run(&mut sandbox.bridge(&driver.arguments()));
    assert!(brief() == Some(1) && run(Command::new("chown").args(["-h", "65534"]).arg(note)).code == Some(0));
    assert_eq!(brief(), Some(3), "another user's note");
}

#[test]
fn a_dead_driver_beside_a_working_one_is_unfit_and_not_ready() {
    let rig = Rig::start_with("fault call=Init code=9", |_, _, sandbox| {
        mount_empty(sandbox);
        Card::amd(0, "0000:03:00.0");
        put_on_bus("000f:a0:00.0", H100, "");
    });
    rig.run(2000);
    assert_answer(&rig.tool(BRIEF), 1, &["the GPU driver is broken: driver not loaded"]);
    assert_answer(&rig.tool("--ready"), 1, &["driver not loaded"]);
    assert_answer(&rig.tool("--health"), 0, &[]);
    rig.set("");
    rig.run(15_000);
    assert_answer(&rig.tool(BRIEF), 0, &["2 GPUs are fit"]);
}

#[test]
fn integrated_graphics_do_not_count_towards_the_expected_gpus() {
    let (rig, _) = rig("--vendors=all", integrated_graphics);
    rig.run(2000);
    assert_eq!(addresses(&rig).len(), 4);
    assert_answer(&rig.tool(&format!("{BRIEF} --expect-gpus=3")), 1, &["found 2 GPUs, expected 3"]);
    assert_answer(&rig.tool(&format!("{BRIEF} --expect-gpus=2")), 0, &[]);
}

#[test]
fn a_gpu_is_unknown_while_nothing_could_show_a_fault() {
    let deaf = "fault call=RegisterEvents code=3";
    let cases = [
        ("", "--kernel-log=none", 0, "is fit"),
        (deaf, "--kernel-log=/dev/kmsg", 0, "reports no Xids"),
        (deaf, "--kernel-log=none", 3, "GPU 0 could fail unheard"),
        (deaf, "--kernel-log=/no/such", 3, "GPU 0 could fail unheard"),
        ("fault call=TotalEcc code=3", "--log-level=info", 0, "is fit"),
        ("fault call=TotalEcc code=10", "--log-level=info", 3, "GPU 0 has not given all its health readings"),
    ];
    for (scenario, flag, code, line) in cases {
        let rig = Rig::start_with_arguments(scenario, flag);
        rig.run(3000);
        assert_answer(&rig.tool(BRIEF), code, &[line]);
        assert_eq!(rig.json("--gpu-health")["gpus"][0]["health"], if code == 0 { "ok" } else { "unknown" });
    }
}

#[test]
fn a_full_disk_leaves_no_file_that_says_fit() {
    let sandbox = Sandbox::new();
    let (disk, file) = (sandbox.path("disk"), sandbox.path("disk/gpu.prom"));
    fs::create_dir(&disk).unwrap();
    mount(Some("tmpfs"), &disk, Some("tmpfs"), MsFlags::empty(), Some("size=1m")).unwrap();
    let _running = Daemon::start(&sandbox, "--mode=mock");
    let _watch = Daemon::spawn(sandbox.bridge("--watch --format=prometheus --refresh=20ms --output").arg(&file));
    eventually("the file", || file.exists());
    eventually("no file", || {
        _ = fs::write(disk.join("ballast"), vec![0; 1 << 20]);
        !file.exists()
    });
    umount2(&disk, MntFlags::MNT_DETACH).unwrap();
}

#[test]
fn a_healthy_intel_gpu_gets_no_warning_without_drm_clients() {
    let (rig, _) = rig("", || {
        let card = Card::xe(0, "0000:04:00.0");
        fs::create_dir("/dev/dri").unwrap();
        fs::write(format!("/dev/dri/renderD{}", card.render_minor), "").unwrap();
    });
    rig.run(10_000);
    assert_eq!(rig.daemon.warnings(), [""; 0]);
}
