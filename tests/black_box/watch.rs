//! --watch, in a real terminal and into a pipe.

use crate::support::*;
use nix::sys::signal::Signal;

#[test]
fn sixteen_gpus_fit_and_a_restart_is_followed() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator(&format!("driver gpus=16\ngpu throttle=4\n{}", busy_processes(16, 1000..1064)));
    let (mut daemon, _) = Daemon::start(&sandbox, &driver.arguments());
    let terminal = Terminal::open(&sandbox, "$watch");
    let screen = terminal.screen_with("1-22 of 83");
    assert!(screen.starts_with("16 GPUs, 64 processes") && screen.contains('\x1b'), "{screen}");
    assert_eq!(
        screen
            .lines()
            .filter(|line| line.contains("H100")
                && line.contains(" ok ")
                && line.contains("/700 W")
                && line.ends_with("power-cap"))
            .count(),
        16,
        "{screen}"
    );
    terminal.screen_with("▄▄▄");

    daemon.stop(Signal::SIGTERM);
    terminal.screen_with("No data");
    let _running = Daemon::start(&sandbox, "--mode=mock");
    terminal.screen_with("MOCK");
    terminal.tmux(&["resize-window", "-x40", "-y4"]);
    terminal.screen_with("OVERVIEW");
    terminal.screen_with("…");
}

#[test]
fn keys_turn_the_pages_and_scroll_under_a_heading_that_stays() {
    let (sandbox, worker) = (Sandbox::new(), Program::workload("idle"));
    let crowd = busy_processes(1, 4_000_000..4_000_060);
    let driver = sandbox.simulator("");
    let _running = Daemon::start(&sandbox, &driver.arguments());
    driver.set(&format!("{crowd}process pid={} memory=1\nxid code=48", worker.pid()));
    let terminal = Terminal::open(&sandbox, "NO_COLOR=1 $watch");
    let press = |keys: &[&str], awaited: &str| {
        terminal.tmux(&[&["send-keys"], keys].concat());
        terminal.screen_with(awaited)
    };
    let health = press(&[], "FAULTED");
    assert_contains(&health, &["HEALTH", "10.0/79.6 GiB", "250/700 W", "a0:00.0) raised Xid 48", "[q]uit"]);
    assert!(press(&["p", "Down", "Down"], "3-24 of 62").lines().nth(1).unwrap().contains("COMMAND"));
    assert_contains(&press(&["End"], "41-62 of 62"), &[" root ", " workload idle\n"]);
    press(&["PageUp"], "20-41 of 62");
    assert_contains(&press(&["g"], "SM-CLOCK"), &["drain the GPU and reset it"]);
    press(&["Tab", "Tab"], "WORKLOADS");
    press(&["e", "End"], "health is faulted: xid");
}

#[test]
fn the_terminal_is_given_back_and_no_color_is_honoured() {
    for key in ["q", "C-c"] {
        let sandbox = Sandbox::new();
        let _running = Daemon::start(&sandbox, "--mode=mock");
        let script = "trap : INT; echo earlier; old=$(stty -g); NO_COLOR=1 $watch; code=$?; [ $old = $(stty -g) ] && echo restored $code";
        let terminal = Terminal::open(&sandbox, script);
        assert!(!terminal.screen_with("HISTORY").contains('\x1b'));
        terminal.tmux(&["send-keys", key]);
        assert_eq!(terminal.screen_with("restored").trim_end(), "earlier\nrestored 0");
        assert_eq!(terminal.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}"]), "0 1 1\n");
    }
}

#[test]
fn a_pipe_gets_plain_frames() {
    let sandbox = Sandbox::new();
    let _running = Daemon::start(&sandbox, "--mode=mock --poll-interval=1m");
    let watch = Program::spawn(&mut sandbox.bridge("--watch"));
    let frames: String = (0..28).map(|_| watch.line() + "\n").collect();
    assert_eq!(
        (frames.matches("2 GPUs, 6 processes").count(), frames.matches("100005").count(), frames.contains('\x1b')),
        (2, 2, false)
    );
}

#[test]
fn json_is_one_object_a_line_whether_or_not_there_are_maps() {
    let sandbox = Sandbox::new();
    let watch = Program::spawn(&mut sandbox.bridge("--watch --format=json --refresh=20ms"));
    let next = || serde_json::from_str::<serde_json::Value>(&watch.line()).unwrap();
    let first = next();
    assert!(first["stale"] == true && first["error"].as_str().unwrap().contains("not pinned"), "{first}");
    let (mut daemon, _) = Daemon::start(&sandbox, "--mode=mock --keep-pins");
    eventually("fresh data", || {
        let frame = next();
        frame["stale"] == false && frame["gpu_per_pid"][5]["pid"] == 100_005
    });
    daemon.stop(Signal::SIGTERM);
    eventually("the stop", || {
        let frame = next();
        frame["stale"] == true && frame["gpu_status"]["state"] == 5
    });
}
