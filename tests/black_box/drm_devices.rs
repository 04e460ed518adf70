//! AMD and Intel cards: their slots, fields and health, alone and beside NVIDIA's.

use crate::support::{sysfs::*, *};
use nix::sys::{signal::Signal, stat::Mode};

const ADDRESS: &str = "0000:03:00.0";

fn addresses(rig: &Rig) -> Vec<String> {
    (0..rig.maps.meta()["n_devices"]).map(|gpu| rig.maps.info(gpu).text("pci_address")).collect()
}

#[test]
fn nvidias_come_first_and_the_others_follow_in_pci_order() {
    let plug_in = || {
        Card::amd(0, "0001:01:00.0").set_all("unique_id=5eed product_name=Instinct numa_node=1");
        Card::xe(1, "0000:c1:00.0");
        Card::plug_in(3, "0000:02:00.0", "ast", "1A03:2000");
        Card::amd(2, "0000:0a:00.0")
    };
    let (all, card) = rig("--vendors=all", plug_in);
    all.run(200);
    assert_eq!(addresses(&all)[2..], ["0000:0a:00.0", "0000:c1:00.0", "0001:01:00.0"]);
    assert_eq!([0, 1, 2, 3, 4].map(|gpu| all.maps.info(gpu)["vendor"]), [1, 1, 2, 3, 2]);
    let names = [2, 3, 4].map(|gpu| format!("{} {}", all.maps.info(gpu).text("name"), all.maps.info(gpu).text("uuid")));
    assert_eq!(names, ["AMD GPU 1002:7499 0000:0a:00.0", "Intel GPU 8086:e2ff 0000:c1:00.0", "Instinct 5eed"]);
    assert_fields(&all, 2, &format!("minor={} numa_node=-", card.render_minor));
    assert_fields(&all, 4, "numa_node=1");
    drop(all);

    let (intel, _) = rig("--vendors=intel", plug_in);
    assert_eq!((addresses(&intel), intel.maps.status()["source"]), (vec!["0000:c1:00.0".into()], 3));
    drop(intel);
    assert_eq!(addresses(&rig("--mode=auto", plug_in).0).len(), 5);
}

#[test]
fn the_text_files_stand_in_for_a_table_that_cannot_be_used_and_that_is_logged_once() {
    let truncated = Table(Table::navi().0[..60].into());
    let oversized = Table(vec![1; 20_000]);
    for (table, cause) in
        [(truncated, "wrong size"), (oversized, "wrong size"), (Table::new(1, 77, 400), "unknown version")]
    {
        let (rig, ()) = rig("--vendors=amd", || Card::amd(0, ADDRESS).set_table(&table));
        rig.run(20_000);
        rig.signal(Signal::SIGHUP);
        rig.run(1000);
        assert_fields(&rig, 0, "sm_util_pct=12 mem_util_pct=4 temp_c=47 power_mw=61500 power_limit_mw=210000");
        assert_fields(&rig, 0, "sm_clock_mhz=1450 mem_clock_mhz=875 fan_speed_pct=40 throttle_reasons=- energy_mj=-");
        assert_fields(&rig, 0, "mem_reserved=- compute_mode=- pcie_tx_kbps=- enc_util_pct=- ecc_corrected_total=-");
        let [warning] = &rig.daemon.warnings()[..] else { panic!("not one warning") };
        assert_contains(warning, &[ADDRESS, "gpu_metrics", cause]);
    }
}

/// At that step it has sent 1000 KiB on each of two links, and received a tenth of it.
fn instinct_table(revision: u8, step: u64, is_power_capped: bool) -> Table {
    let (sent, received, capped) = ([1000 * step; 2], [100 * step; 2], if is_power_capped { step } else { 0 });
    let (size, energy, throttle, xgmi, clock, video) = match revision {
        4 => (288, 24, 40, 104, 240, 16),
        5 => (360, 88, 104, 176, 312, 16),
        6 => (1664, 16, 36, 128, 264, 408),
        7 => (2208, 24, 44, 136, 296, 440),
        8 => (3872, 24, 44, 136, 296, 456),
        _ => {
            return Table::tagged(&[
                (0, 2, &[66]),
                (600, 1, &[1, 2, 3]),
                (3, 4, &[520]),
                (4, 2, &[88]),
                (5, 2, &[31]),
                (7, 8, &[5 << 16]),
                (10, 4, &[7]),
                (11, 8, &[capped]),
                (29, 8, &received),
                (30, 8, &sent),
                (33, 2, &[1900, 1905]),
                (37, 2, &[1300]),
                (42, 2, &[10, 20, 0xffff]),
            ]);
        }
    };
    let throttlers = if revision < 6 { vec![2 * u64::from(is_power_capped)] } else { vec![7, capped, 0, 0, 0] };
    let table = Table::new(1, revision, size).with(4, 2, &[66]).with(10, 2, &[520, 88, 31]).with(video, 2, &[10, 20]);
    let table = table.with(energy, 8, &[5 << 16]).with(throttle, 4, &throttlers).with(xgmi, 8, &received);
    table.with(xgmi + 64, 8, &sent).with(clock, 2, &[1900, 1905]).with(clock + 40, 2, &[1300])
}

#[test]
fn every_revision_of_an_instincts_table_gives_the_same_fields() {
    let (rig, cards) = rig("--vendors=amd", || {
        [4, 5, 6, 7, 8, 9].map(|revision| {
            let card = Card::amd(revision.into(), &format!("0000:0{revision}:00.0"));
            card.set_table(&instinct_table(revision, 0, false));
            (revision, card)
        })
    });
    assert_fields(&rig, 2, "nvlink_tx_kbps=- throttle_reasons=-");
    for step in 1..=30 {
        for (revision, card) in &cards {
            card.set_table(&instinct_table(*revision, step, step > 20));
        }
        rig.run(100);
        for gpu in 0..6 {
            // Revisions 4 and 5 have a status that is 0 whatever happens.
            match (gpu, step) {
                (0 | 1, ..=20) => assert_fields(&rig, gpu, "throttle_reasons=-"),
                (0 | 1, _) => {}
                _ => assert_fields(&rig, gpu, if step > 20 { "throttle_reasons=4" } else { "throttle_reasons=0" }),
            }
        }
    }
    for gpu in 0..6 {
        assert_fields(&rig, gpu, "sm_util_pct=88 mem_util_pct=31 temp_c=66 power_mw=520000 energy_mj=5000");
        assert_fields(&rig, gpu, "sm_clock_mhz=1900 mem_clock_mhz=1300 enc_util_pct=15 dec_util_pct=15");
        assert_fields(&rig, gpu, "nvlink_tx_kbps=20000 nvlink_rx_kbps=2000");
    }
}

#[test]
fn intels_rates_come_from_running_totals_and_its_memory_from_the_render_node() {
    let (rig, [i915, xe]) = rig("--vendors=intel", || {
        let cards = [Card::i915(0, ADDRESS), Card::xe(1, "0000:04:00.0")];
        write(format!("/dev/dri/renderD{}", cards[0].render_minor), "6000 0");
        write(format!("/dev/dri/renderD{}", cards[1].render_minor), "12000 700");
        cards
    });
    assert_fields(&rig, 1, "sm_util_pct=- power_mw=- power_limit_mw=- temp_c=51 sm_clock_mhz=1900 throttle_reasons=0");
    // Without CAP_PERFMON, i915 says that all is free.
    assert_fields(&rig, 0, "mem_total=6000 mem_used=-");
    write(format!("/dev/dri/renderD{}", i915.render_minor), "6000 1500");
    xe.set_all("tile0/gt0/freq0/throttle/status=1 tile0/gt0/freq0/throttle/reason_pl2=1");
    for step in 1..=10 {
        i915.set("drm/card0/gt/gt0/rc6_residency_ms", 5000 + 100 * step);
        xe.set("tile0/gt0/gtidle/idle_residency_ms", 5000 + 25 * step);
        xe.set("hwmon/hwmon1/energy2_input", 7_000_000 + 9_000_000 * step);
        rig.run(100);
    }
    assert_fields(&rig, 0, "sm_util_pct=0 sm_clock_mhz=950 mem_total=6000 mem_used=1500 temp_c=- mem_clock_mhz=-");
    assert_fields(&rig, 1, "sm_util_pct=75 power_mw=90000 throttle_reasons=4 mem_total=12000 mem_used=700");
}

#[test]
fn a_sleeping_intel_card_is_asked_nothing_not_even_through_its_clients() {
    let (rig, (card, client)) = rig("--vendors=intel --drm-clients", || {
        let card = Card::xe(0, ADDRESS);
        write(format!("/dev/dri/renderD{}", card.render_minor), "12000 700");
        let client = Client::of(&card, "client-id: 1, resident-vram0: 2 KiB");
        (card, client)
    });
    rig.run(6000);
    card.set("power/runtime_status", "suspended");
    let openings = [Openings::below(&card.device), Openings::below("/dev")];
    rig.run(20_000);
    assert_eq!(openings.map(|openings| Vec::from_iter(openings.take())), [vec!["runtime_status"], vec![]]);
    assert_fields(&rig, 0, "sm_util_pct=0 temp_c=- mem_used=-");
    assert_eq!(
        rig.maps.pid_info(client.pid())["valid_fields"] & PID_VALID_READINGS,
        PID_VALID_UTILIZATION,
        "idle, with unknown memory"
    );
}

#[test]
fn uncorrected_errors_are_read_every_ten_seconds_and_fault_the_card() {
    let (rig, card) = rig("--vendors=amd", || {
        let card = Card::amd(0, ADDRESS);
        card.set("ras/umc_err_count", "ue: 0\nce: 3\nde: 0");
        card
    });
    let (openings, mut reads) = (Openings::below(card.device.join("ras")), 0);
    rig.each_tick(35_000, |_| reads += openings.take().len());
    assert_eq!((reads, rig.maps.info(0)["health"]), (3, 1));
    card.set("ras/umc_err_count", "Query currently inaccessible");
    rig.run(12_000);
    assert_fields(&rig, 0, "ecc_corrected_total=- ecc_uncorrected_total=- sm_util_pct=12");
    card.set("ras/umc_err_count", "ue: 1\nce: 4");
    rig.run(12_000);
    assert_fields(&rig, 0, "ecc_corrected_total=4 ecc_uncorrected_total=1");
    assert_eq!(rig.maps.info(0)["health"], 2);
}

#[test]
fn a_reset_is_counted_and_a_wedged_card_needs_one_until_it_is_bound_again() {
    let (rig, [amd, intel]) = rig("--vendors=amd,intel", || [Card::amd(0, ADDRESS), Card::i915(1, "0000:04:00.0")]);
    let health = || [0, 1].map(|gpu| rig.maps.info(gpu)["health"]);
    amd.send_uevent("HOTPLUG=1");
    amd.send_uevent("WEDGED=none");
    intel.send_uevent("RESET=1");
    rig.run(200);
    assert_eq!([0, 1].map(|gpu| field(&rig, gpu, "xid_count")), [Some(1); 2]);
    assert_eq!(health(), [1, 1]);

    amd.send_uevent("WEDGED=rebind,bus-reset");
    rig.run(1200);
    assert_eq!((health(), field(&rig, 0, "recovery_action")), ([4, 1], Some(1)));
    rig.signal(Signal::SIGHUP);
    rig.run(2000);
    assert_eq!(health(), [4, 1]);
    amd.unbind();
    rig.run(2000);
    amd.bind();
    rig.run(6000);
    assert_fields(&rig, 0, "recovery_action=0 sm_util_pct=12");
}

#[test]
fn a_vanished_card_is_lost_in_its_slot_and_a_new_one_is_taken_up() {
    let (rig, [first, _]) = rig("--vendors=amd", || [Card::amd(0, ADDRESS), Card::amd(1, "0000:04:00.0")]);
    first.unbind();
    rig.run(12_000);
    assert_eq!((rig.maps.occupied_slots(), rig.maps.info(0)["health"]), (vec![1], 3));
    Card { number: 7, ..first }.bind();
    rig.run(6000);
    assert_eq!(rig.maps.occupied_slots(), [0, 1]);
    Card::amd(0, "0000:01:00.0");
    rig.run(6000);
    assert_eq!(addresses(&rig), ["0000:01:00.0", ADDRESS, "0000:04:00.0"]);
}

#[test]
fn a_read_that_never_returns_is_that_cards_problem_alone() {
    let sandbox = Sandbox::new();
    mount_empty(&sandbox);
    let [stalling, other] = [Card::amd(0, ADDRESS), Card::amd(1, "0000:04:00.0")];
    let (_daemon, maps) = Daemon::start(&sandbox, "--vendors=amd");
    nix::unistd::mkfifo(&stalling.device.join("gpu_metrics"), Mode::S_IRUSR).unwrap();
    eventually("its slot is emptied", || maps.occupied_slots() == [1]);
    other.set("gpu_busy_percent", 77);
    eventually("the other is still read", || maps.device(1)["sm_util_pct"] == 77);
}

#[test]
fn a_vendor_that_is_not_there_holds_up_no_other_and_brings_no_mock() {
    let (only_nvidia, ()) = rig("--vendors=all --mode=auto", || {});
    only_nvidia.run(20_000);
    assert_eq!((only_nvidia.maps.status().pick("source state"), only_nvidia.daemon.warnings()), (vec![1, 1], vec![]));
    let check =
        run(&mut only_nvidia.sandbox.bridge(&format!("--check --vendors=all {}", only_nvidia.driver.arguments())));
    assert!(check.stdout.contains("warn  sysfs") && !check.stdout.contains("FAIL  sysfs"), "{}", check.stdout);
    drop(only_nvidia);

    let sandbox = Sandbox::new();
    sandbox.hide_installed_driver();
    mount_empty(&sandbox);
    let nothing = run(&mut sandbox.bridge("--vendors=amd --mode=real"));
    assert_eq!(nothing.code, Some(1));
    assert_contains(&nothing.stderr, &["has no AMD GPU", "amdgpu", "--idle-if-no-gpu"]);
    assert_eq!(run(&mut sandbox.bridge("--vendors=all --check")).code, Some(1));

    let old_card = Card::plug_in(1, "0000:09:00.0", "radeon", "1002:6613");
    assert_contains(&run(&mut sandbox.bridge("--vendors=amd --mode=real")).stderr, &["on the radeon driver"]);
    old_card.unbind();

    let mut waiting = Daemon::spawn(&mut sandbox.bridge("--vendors=all --idle-if-no-gpu"));
    waiting.wait_for_log("has no AMD or Intel GPU");
    Card::amd(0, ADDRESS);
    assert_eq!(waiting.wait_for_data(&sandbox).status().pick("source state"), [3, 1]);
    waiting.stop(Signal::SIGTERM);

    assert_contains(&run(&mut sandbox.bridge("--vendors=nvidia")).stderr, &["an AMD GPU", "--vendors=amd"]);
    assert_contains(&run(&mut sandbox.bridge("--check --vendors=nvidia")).stdout, &["--vendors=amd"]);
    let not_loaded = sandbox.simulator("fault call=Init code=9");
    let failed = run(sandbox.bridge(&not_loaded.arguments()).arg("--vendors=nvidia"));
    assert_contains(&failed.stderr, &["not loaded", "--vendors=amd"]);
    let check = run(&mut sandbox.bridge("--vendors=all --check"));
    assert_eq!(check.code, Some(0), "{}", check.stdout);
    assert_contains(&check.stdout, &["skip  library", "amdgpu in Linux", "ok    GPU 0"]);
    assert!(!(check.stdout + &run(&mut sandbox.bridge("--check")).stdout).contains("install the NVIDIA"));
    let (daemon, maps) = Daemon::start(&sandbox, "--vendors=all --mode=auto");
    assert_eq!((maps.status()["source"], maps.device(0)["sm_util_pct"], daemon.warnings()), (3, 12, vec![]));
}

#[test]
fn sysfs_under_the_host_path_comes_first() {
    let sandbox = Sandbox::new();
    mount_empty(&sandbox);
    Card::amd(0, ADDRESS);
    let device = sandbox.path("host/sys/class/drm/card0/device");
    write(device.join("uevent"), "DRIVER=amdgpu\nPCI_SLOT_NAME=0000:77:00.0\n");
    let (_daemon, maps) =
        Daemon::start(&sandbox, &format!("--vendors=amd --host-path={}", sandbox.path("host").display()));
    assert_eq!(maps.info(0).text("pci_address"), "0000:77:00.0");
}

#[test]
fn a_hwmon_folder_that_is_made_anew_is_found_again() {
    let (rig, card) = rig("--vendors=intel", || Card::xe(0, ADDRESS));
    rig.run(1000);
    assert_fields(&rig, 0, "temp_c=51");
    std::fs::remove_dir_all(card.device.join("hwmon/hwmon1")).unwrap();
    rig.run(2000);
    assert_fields(&rig, 0, "temp_c=-");
    card.set_all("hwmon/hwmon7/temp2_input=64000 hwmon/hwmon7/temp2_label=pkg");
    rig.run(5000);
    assert_fields(&rig, 0, "temp_c=64");
}
