//! `--drm-clients`: finding clients among real processes' descriptors, and their load.

use crate::support::{sysfs::*, *};
use std::process::Command;

const ADDRESS: &str = "0000:03:00.0";
const LOADS: &str = "sm_util_pct enc_util_pct dec_util_pct";

#[test]
fn load_follows_engine_time_and_falls_to_zero_without_a_newer_sample() {
    let keys =
        |gfx_ms: u64| format!("driver: amdgpu, client-id: 1, memory-vram: 4 KiB, engine-gfx: {} ns", gfx_ms * MS);
    let (rig, client) = rig("--vendors=amd --drm-clients", || {
        let card = Card::amd(0, ADDRESS);
        card.set("gpu_busy_percent", 90);
        Client::of(&card, &keys(0))
    });
    let entry = || rig.maps.process_on(client.pid(), 0);
    assert_eq!(rig.maps.pid_info(client.pid()).pick("kinds valid_fields")[0], 2);
    assert_eq!(rig.maps.pid_info(client.pid())["valid_fields"] & PID_VALID_UTILIZATION, 0, "a load takes two reads");
    for step in 1..=20 {
        client.set(
            3,
            &format!("{}, engine-compute: {} ns, engine-enc: {} ns", keys(30 * step), 10 * step * MS, 5 * step * MS),
        );
        rig.run(100);
    }
    assert_eq!(entry().pick(LOADS), [30, 5, 0]);

    // A counter that falls and comes back has done no work.
    rig.run(500);
    client.set(3, &keys(100));
    rig.run(1300);
    let idle = entry();
    client.set(3, &keys(600));
    rig.each_tick(5000, |_| assert_eq!(entry().numbers, idle.numbers));
    assert_eq!(
        (idle.pick(LOADS), rig.maps.pid_info(client.pid())["valid_fields"] & PID_VALID_UTILIZATION),
        (vec![0; 3], PID_VALID_UTILIZATION)
    );
    assert_ne!(idle["timestamp_ns"], 0);
}

#[test]
fn an_intel_card_is_as_busy_as_its_clients_together() {
    let keys = |id: u64, step: u64| {
        let engine =
            |name: &str, cycles: u64| format!("cycles-{name}: {}, total-cycles-{name}: {}", cycles * step, 1000 * step);
        format!(
            "client-id: {id}, resident-vram0: 1 MiB, {}, {}, engine-capacity-vcs: 2",
            engine("rcs", 200 * id),
            engine("vcs", 400)
        )
    };
    let (rig, clients) = rig("--vendors=intel --drm-clients", || {
        let card = Card::xe(0, ADDRESS);
        [1, 2].map(|id| (id, Client::of(&card, &keys(id, 1))))
    });
    for step in 2..30 {
        for (id, client) in &clients {
            client.set(3, &keys(*id, step));
        }
        rig.run(100);
    }
    assert_eq!(rig.maps.process_on(clients[1].1.pid(), 0).pick(LOADS), [40, 20, 20]);
    assert_fields(&rig, 0, "sm_util_pct=60 enc_util_pct=40 dec_util_pct=40");
}

#[test]
fn a_client_is_found_wherever_its_descriptor_is_and_goes_with_it() {
    let keys = "client-id: 1, resident-vram: 1 MiB";
    let (rig, (card, mut client)) = rig("--vendors=amd --drm-clients", || (Card::amd(0, ADDRESS), Client::start()));
    client.process.ask("fill 700");
    rig.run(1500);
    // After the last, and then in the place of one that was open at the latest look.
    for closed in [None, Some(333)] {
        if let Some(fd) = closed {
            client.process.ask(&format!("close {fd}"));
        }
        let fd = client.open(card.render_minor, keys);
        rig.run(1600);
        assert_eq!(rig.maps.pids(), [client.pid()]);
        client.process.ask(&format!("close {fd}"));
        rig.run(500);
        assert_eq!(rig.maps.pids(), [0; 0]);
    }
}

#[test]
fn a_sleeping_process_that_wakes_to_open_a_node_is_found_in_real_time() {
    let sandbox = Sandbox::new();
    mount_empty(&sandbox);
    let (card, mut client) = (Card::amd(0, ADDRESS), Client::start());
    let (_daemon, maps) = Daemon::start(&sandbox, "--vendors=amd --drm-clients");
    client.open(card.render_minor, "client-id: 1, resident-vram: 1 MiB");
    eventually("the client is published", || maps.pids() == [client.pid()]);
}

#[test]
fn malformed_fdinfo_gives_no_figure_and_is_logged_once() {
    let (rig, client) = rig("--vendors=amd --drm-clients", || Client::of(&Card::amd(0, ADDRESS), "client-id: 1"));
    for fdinfo in [&b"drm-resident-vram:\t15"[..], b"drm-resident-vram:\t-1 KiB\n", &[b'\n'; 20_000]] {
        client.set_raw(3, fdinfo);
        rig.run(2000);
        assert_eq!(rig.maps.pid_info(client.pid())["valid_fields"] & PID_VALID_READINGS, 0);
    }
    let [warning] = &rig.daemon.warnings()[..] else { panic!("not one warning") };
    assert_contains(warning, &["fdinfo is malformed"]);
}

#[test]
fn without_the_flag_nobody_is_looked_at() {
    let (rig, (_client, openings)) = rig("--vendors=amd", || {
        (Client::of(&Card::amd(0, ADDRESS), "client-id: 1, resident-vram: 1 MiB"), Openings::below("/dev/fdinfo"))
    });
    rig.run(5000);
    assert_eq!((rig.maps.pids().len(), openings.take().len()), (0, 0));
}

#[test]
fn missing_capabilities_are_named_by_check_and_in_the_log() {
    let sandbox = Sandbox::new();
    mount_empty(&sandbox);
    Card::amd(0, ADDRESS);
    let with = |bounding_set: &str, arguments: &str| {
        let mut command = Command::new("setpriv");
        command.args([&format!("--bounding-set={bounding_set}"), BRIDGE, "--vendors=amd", "--drm-clients"]);
        command.args(sandbox.bridge(arguments).get_args());
        command
    };
    let complaint = "--drm-clients lacks CAP_SYS_PTRACE or CAP_DAC_READ_SEARCH";
    assert_contains(&run(&mut with("-sys_ptrace", "--check")).stdout, &[complaint, "drm-clients.conf"]);
    assert_contains(&run(&mut with("-dac_override,-dac_read_search", "--check")).stdout, &[complaint]);
    assert!(!run(&mut with("-dac_override", "--check")).stdout.contains(complaint));
    Daemon::spawn(&mut with("-sys_ptrace", "")).wait_for_log(complaint);
}
