//! What AMD's and Intel's drivers are known to do in the field.

use crate::support::{sysfs::*, *};
use nix::sys::signal::Signal;
use std::fs;

const ADDRESS: &str = "0000:03:00.0";

fn idle_card_that_may_sleep() -> Card {
    let card = Card::amd(0, ADDRESS);
    card.set_table(&Table::navi().with(16, 2, &[0]));
    card.set_all("power/control=auto power/autosuspend_delay_ms=5000");
    card.set("ras/umc_err_count", "ue: 0\nce: 2");
    card
}

/// Whether any of these files makes the driver ask the GPU.
fn disturbs(opened: &std::collections::BTreeSet<String>) -> bool {
    let harmless = ["runtime_status", "control", "autosuspend_delay_ms", "enabled", "dpms", "runtime_usage", "uevent"];
    opened.iter().any(|name| !harmless.contains(&name.as_str()) && !name.starts_with("mem_info_"))
}

#[test]
fn a_laptops_gpu_falls_asleep_and_is_idle_and_healthy() {
    let (rig, card) = rig("--vendors=amd", idle_card_that_may_sleep);
    let openings = Openings::below(&card.device);
    let mut quiet_ms = 0;
    for _ in 0..80 {
        rig.run(100);
        quiet_ms = if disturbs(&openings.take()) { 0 } else { quiet_ms + 100 };
        if quiet_ms > 0 {
            assert_fields(&rig, 0, &format!("sm_util_pct=- power_mw=- mem_used={GIB}"));
        }
        if quiet_ms == 6000 {
            break;
        }
    }
    assert_eq!(quiet_ms, 6000, "it is left alone for longer than its delay");

    card.set("power/runtime_status", "suspended");
    rig.each_tick(70_000, |_| assert!(!disturbs(&openings.take())));
    assert_fields(&rig, 0, &format!("sm_util_pct=0 temp_c=- power_mw=- mem_used={GIB} ecc_corrected_total=2"));
    assert_eq!((rig.maps.info(0)["health"], rig.maps.read_at(0)), (1, Some(rig.now() - 50 * MS)));

    card.set_table(&Table::navi());
    card.set("power/runtime_status", "active");
    rig.run(100);
    assert_fields(&rig, 0, "sm_util_pct=40 power_mw=150000");
    assert_eq!(rig.daemon.warnings(), [""; 0]);
}

#[test]
fn a_card_that_cannot_sleep_is_not_left_alone_for_nothing() {
    let unmeasured_ticks = |prepare: fn(&Card)| {
        let (rig, ()) = rig("--vendors=amd", || prepare(&idle_card_that_may_sleep()));
        let mut count = 0;
        rig.each_tick(150_000, |_| count += u64::from(field(&rig, 0, "sm_util_pct").is_none()));
        count
    };
    assert_eq!(unmeasured_ticks(|card| card.set("power/control", "on")), 0);
    assert_eq!(unmeasured_ticks(|card| card.set("power/runtime_usage", 1)), 0);
    assert_eq!(unmeasured_ticks(|card| set_rocm_memory(4_000_001, &[(card.add_kfd_node(0), GIB)])), 0);
    assert_eq!(
        unmeasured_ticks(|card| card.set_all("drm/card0/card0-DP-1/enabled=enabled drm/card0/card0-DP-1/dpms=On")),
        0
    );
    // After 1 s, after 10 s more, and then after each minute.
    assert_eq!(unmeasured_ticks(|_| {}), 3 * 65);
}

#[test]
fn a_cool_hotspot_is_not_throttling() {
    let (rig, card) = rig("--vendors=amd", || Card::amd(0, ADDRESS));
    for (hotspot, status, reasons) in
        [(45, 1 << 36, 0), (90, 1 << 36, 0x20), (45, 1 << 36 | 1 << 17, 4), (45, 1 << 45, 0x48)]
    {
        card.set_table(&Table::navi().with(6, 2, &[hotspot]).with(112, 8, &[status]));
        rig.run(7000);
        assert_fields(&rig, 0, &format!("throttle_reasons={reasons}"));
    }
}

#[test]
fn the_second_die_of_an_mi250_has_no_power_or_energy() {
    let (rig, ()) = rig("--vendors=amd", || {
        for (number, watts) in [(0, 480), (1, 0)] {
            let card = Card::plug_in(number, &format!("0000:c{number}:00.0"), "amdgpu", "1002:740C");
            card.set_table(&Table::navi().with(22, 2, &[watts]));
            card.set("hwmon/hwmon0/power1_average", watts * 1_000_000);
        }
    });
    assert_fields(&rig, 0, "power_mw=480000 energy_mj=1024000");
    assert_fields(&rig, 1, "power_mw=- energy_mj=- sm_util_pct=40");
}

#[test]
fn an_apus_memory_includes_the_hosts() {
    let keys = "driver: amdgpu, client-id: 1, memory-vram: 5120 KiB, memory-gtt: 25165824 KiB";
    let (rig, clients) = rig("--vendors=amd --drm-clients", || {
        let (apu, discrete) = (Card::amd(0, ADDRESS), Card::amd(1, "0000:04:00.0"));
        apu.set_table(&Table::new(2, 1, 120).with(4, 2, &[2500; 40]));
        [Client::of(&apu, keys), Client::of(&discrete, keys)]
    });
    assert_eq!(rig.maps.process_on(clients[0].pid(), 0)["used_gpu_memory"], 24 * GIB + 5 * MIB);
    assert_eq!(rig.maps.process_on(clients[1].pid(), 1)["used_gpu_memory"], 5 * MIB);
    assert_fields(&rig, 0, &format!("mem_total={} mem_used={} temp_c=47 sm_util_pct=12", 96 * GIB, 3 * GIB));
}

#[test]
fn files_that_always_fail_are_absent_and_the_rest_stays_current() {
    let without_load = Table::navi().with(16, 2, &[0xffff; 2]);
    let (rig, card) = rig("--vendors=amd", || {
        let card = Card::amd(0, ADDRESS);
        card.set_table(&without_load);
        card.make_failing("gpu_busy_percent");
        card.remove("mem_busy_percent");
        card
    });
    rig.run(100_000);
    card.set_table(&without_load.with(22, 2, &[99]));
    rig.run(100);
    assert_fields(&rig, 0, "sm_util_pct=- mem_util_pct=- temp_c=37 power_mw=99000 sm_clock_mhz=2100");
    assert_eq!((rig.maps.info(0)["health"], rig.maps.status()["nvml_errors"]), (1, 0));
    assert_eq!(rig.daemon.warnings(), [""; 0]);
}

#[test]
fn a_client_counts_once_for_its_oldest_holder_that_is_not_logind() {
    let keys = "driver: amdgpu, client-id: 9, resident-vram: 300 MiB";
    let (rig, [_logind, shell, child]) = rig("--vendors=amd --drm-clients", || {
        let card = Card::amd(0, ADDRESS);
        ["systemd-logind", "gnome-shell", "child"].map(|name| {
            let mut client = Client::of(&card, keys);
            client.process.ask(&format!("name {name}"));
            std::thread::sleep(std::time::Duration::from_millis(11));
            client
        })
    });
    assert_eq!(rig.maps.pids(), [shell.pid()]);
    assert_eq!(rig.maps.process(shell.pid())["used_gpu_memory_total"], 300 * MIB);
    drop(shell);
    rig.run(500);
    assert_eq!(rig.maps.pids(), [child.pid()]);
}

#[test]
fn a_client_id_counts_once_on_each_gpu() {
    let (rig, client) = rig("--vendors=intel --drm-clients", || {
        let (integrated, discrete) = (Card::i915(0, "0000:00:02.0"), Card::i915(1, ADDRESS));
        let mut client = Client::start();
        for _ in 0..2 {
            client.open(integrated.render_minor, "client-id: 4, pdev: 0000:00:02.0, resident-system0: 7 MiB");
            client.open(discrete.render_minor, "client-id: 4, resident-system0: 1 MiB, resident-local0: 20 MiB");
        }
        client.open(discrete.render_minor, "client-id: 5, total-local0: 90 MiB, resident-local0: 3 MiB");
        client
    });
    assert_eq!([0, 1].map(|gpu| rig.maps.process_on(client.pid(), gpu)["used_gpu_memory"]), [7 * MIB, 23 * MIB]);
}

#[test]
fn a_rocm_job_has_memory_and_no_utilization() {
    for (arguments, memory) in [("--vendors=amd", 8 * GIB), ("--vendors=amd --drm-clients", 9 * GIB)] {
        let (rig, job) = rig(arguments, || {
            let cards = [Card::amd(0, ADDRESS), Card::amd(1, "0000:04:00.0")];
            cards[0].set("gpu_busy_percent", 97);
            let mut job = Client::of(&cards[0], "driver: amdgpu, client-id: 1, resident-vram: 9216 MiB");
            job.open(cards[1].render_minor, "driver: amdgpu, client-id: 2, resident-vram: 12 KiB");
            set_rocm_memory(job.pid(), &[(cards[0].add_kfd_node(0), 8 * GIB), (cards[1].add_kfd_node(0), 0)]);
            job
        });
        rig.run(3000);
        assert_fields(&rig, 0, "sm_util_pct=97");
        assert_eq!(rig.maps.process(job.pid()).pick("used_gpu_memory_total device_count"), [memory, 1]);
        let info = rig.maps.pid_info(job.pid());
        assert_eq!(
            (info["valid_fields"] & (PID_VALID_MEMORY | PID_VALID_UTILIZATION), info["kinds"]),
            (PID_VALID_MEMORY, 1)
        );
    }
}

#[test]
fn a_monitor_is_not_published_until_it_uses_a_gpu() {
    let (rig, (monitor, node)) = rig("--vendors=amd --drm-clients", || {
        let card = Card::amd(0, ADDRESS);
        let monitor = Client::of(&card, "driver: amdgpu, client-id: 1, resident-vram: 12 KiB");
        let node = card.add_kfd_node(0);
        set_rocm_memory(monitor.pid(), &[(node, 0)]);
        (monitor, node)
    });
    rig.each_tick(2000, |_| assert_eq!(rig.maps.pids(), [0; 0]));
    for queues in ["queues", "context_1/queues"] {
        write(format!("{KFD}/proc/{}/{queues}/0/gpuid", monitor.pid()), node.to_string());
        rig.run(500);
        assert_eq!(rig.maps.pids(), [monitor.pid()]);
        fs::remove_dir_all(format!("{KFD}/proc/{}/{queues}", monitor.pid())).unwrap();
        rig.run(500);
        assert_eq!(rig.maps.pids(), [0; 0]);
    }
}

#[test]
fn a_container_that_sees_one_gpu_has_its_memory_on_that_one() {
    const PID: u64 = 4_000_001;
    // KFD's order is not the addresses'.
    let (rig, nodes) = rig("--vendors=amd", || {
        [(0, "0000:83:00.0"), (1, ADDRESS)].map(|(number, address)| Card::amd(number, address).add_kfd_node(0))
    });
    for bytes in [GIB, 2 * GIB] {
        set_rocm_memory(PID, &[(nodes[0], bytes)]);
        rig.run(100);
        assert_eq!(rig.maps.process(PID).pick("used_gpu_memory_total gpu_device_primary"), [bytes, 1]);
        assert_eq!(rig.maps.pid_info(PID)["valid_fields"] & PID_VALID_MEMORY, PID_VALID_MEMORY);
    }
    fs::remove_dir_all(format!("{KFD}/proc/{PID}")).unwrap();
    rig.run(100);
    assert_eq!(rig.maps.pids(), [0; 0]);
}

#[test]
fn repartitioning_is_followed_and_never_blocked() {
    const PID: u64 = 4_000_001;
    let (rig, (card, in_sysfs, in_dev)) = rig("--vendors=all --drm-clients", || {
        let card = Card::amd(0, ADDRESS);
        card.set_all("current_compute_partition=SPX unique_id=abc1 pcie_bw=1");
        card.set_table(&Table::new(1, 8, 3872).with(344, 4, &[0, 0]).with(344 + 440, 4, &[50, 61]));
        write(format!("{KFD}/proc/{PID}/sdma_{}", card.add_kfd_node(0)), "0\n");
        write("/sys/class/drm/card8/device/uevent", "DRIVER=amdgpu_xcp_drv\nMODALIAS=platform:amdgpu_xcp_0\n");
        write(format!("/dev/dri/renderD{}", Card::xe(1, "0000:04:00.0").render_minor), "1000 10");
        write("/dev/kfd", "");
        (card, Openings::below("/sys/class"), Openings::below("/dev"))
    });
    assert_eq!((field(&rig, 2, "mig_enabled"), rig.maps.meta()["n_devices"]), (Some(0), 4));

    card.set("current_compute_partition", "DPX");
    set_rocm_memory(PID, &[(card.add_kfd_node(1), 3 * GIB)]);
    rig.run(2000);
    assert_eq!(field(&rig, 2, "mig_enabled"), Some(1));
    assert_eq!(rig.maps.process_on(PID, 2).pick("mig_instance used_gpu_memory"), [1, 3 * GIB]);
    assert_eq!(rig.maps.keys("gpu_partition"), [2 << 32, 2 << 32 | 1]);
    let second = rig.maps.get("gpu_partition", 2 << 32 | 1).unwrap();
    assert_eq!(second.pick("mem_total mem_used sm_active_pct valid_fields"), [24 * GIB, 3 * GIB, 56, 7]);
    assert_eq!([second.text("uuid"), second.text("profile")], ["abc1-DPX-1", "DPX"]);
    assert!(!in_sysfs.take().iter().any(|name| name == "pcie_bw" || name.starts_with("sdma_")));
    assert!(!in_dev.take().contains("kfd"));

    let held = || {
        let links = fs::read_dir(format!("/proc/{}/fd", rig.daemon.pid()))
            .unwrap()
            .flatten()
            .filter(|fd| fd.file_name() != "0");
        let targets = links.map(|link| fs::read_link(link.path()).unwrap().display().to_string());
        let is_ours = |target: &String| {
            ["/sys/class", "/dev/dri", "/proc", "socket:"].iter().any(|start| target.starts_with(start))
        };
        targets.filter(|target| is_ours(target) || target == "/sys").collect::<Vec<_>>()
    };
    assert!(held().iter().any(|target| target.starts_with("/dev/dri")));
    rig.signal(Signal::SIGUSR1);
    rig.run(200);
    assert_eq!((held(), rig.maps.status()["state"]), (vec![], 3));
    rig.signal(Signal::SIGUSR2);
    rig.run(200);
    assert_eq!(rig.maps.occupied_slots(), [0, 1, 2, 3]);
}

#[test]
fn full_load_beside_an_idle_hip_process_is_published_as_read() {
    let (rig, ()) = rig("--vendors=amd", || {
        let card = Card::amd(0, ADDRESS);
        card.set_table(&Table::navi().with(16, 2, &[100, 0, 0, 20]));
        set_rocm_memory(4_000_001, &[(card.add_kfd_node(0), GIB)]);
    });
    rig.run(3000);
    assert_fields(&rig, 0, "sm_util_pct=100 power_mw=20000");
    assert_eq!(rig.maps.pid_info(4_000_001)["valid_fields"] & PID_VALID_UTILIZATION, 0);
}

#[test]
fn an_apu_with_a_discrete_cards_table_has_the_hosts_memory() {
    let (rig, _card) = rig("--vendors=amd", || {
        let card = Card::amd(0, ADDRESS);
        card.set_table(&Table::navi());
        card.set_all(&format!(
            "mem_info_vram_total=0 mem_info_vram_used=0 mem_info_gtt_total={} mem_info_gtt_used=7",
            128 * GIB
        ));
        card
    });
    assert_fields(&rig, 0, &format!("mem_total={} mem_used=7", 128 * GIB));
}

#[test]
fn newer_cards_count_memory_errors_in_another_file() {
    for (counts, verdict) in
        [("ue: 3\nce: 0", [FAULT_UNCORRECTED_ECC, 0]), ("ue: 0\nce: 0\nde: 2", [0, WARN_DEFERRED_ECC])]
    {
        let (rig, ()) = rig("--vendors=amd", || Card::amd(0, ADDRESS).set("ras/aca_umc", counts));
        rig.run(2000);
        assert_eq!(rig.maps.info(0).pick("fault_causes warnings"), verdict);
    }
}

#[test]
fn energy_that_rises_faster_than_any_limit_allows_is_absent() {
    for limit in ["power1_max", "power1_rated_max", "power1_crit"] {
        for (watts, is_possible) in [(140, true), (3800, false)] {
            let (rig, card) = rig("--vendors=intel", || {
                let card = Card::i915(0, ADDRESS);
                card.set_all(&format!("hwmon/hwmon0/power1_max=0 hwmon/hwmon0/{limit}=150000000"));
                card
            });
            rig.each_tick(3000, |elapsed_ms| card.set("hwmon/hwmon0/energy1_input", (elapsed_ms + 1) * watts * 1000));
            assert_eq!(
                ["power_mw", "energy_mj"].map(|name| field(&rig, 0, name).is_some()),
                [is_possible; 2],
                "{limit}"
            );
        }
    }
}

#[test]
fn clients_that_cannot_be_found_from_a_pid_namespace_get_the_right_advice() {
    let sandbox = Sandbox::new();
    mount_empty(&sandbox);
    Card::i915(0, ADDRESS);
    let mut unshare = std::process::Command::new("unshare");
    unshare.args([
        "--pid",
        "--fork",
        "--mount-proc",
        BRIDGE,
        "--probe=1s",
        "--mode=real",
        "--vendors=intel",
        "--drm-clients",
    ]);
    let log = run(&mut unshare).stderr;
    assert!(log.contains("hostPID") && !log.contains("set --drm-clients"), "{log}");
}
