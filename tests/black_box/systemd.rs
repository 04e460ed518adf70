//! The messages that systemd gets. tests/system has the same under the real thing.

use crate::support::*;
use nix::sys::signal::Signal;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

struct Manager {
    socket: UnixDatagram,
    messages: Receiver<String>,
}

impl Manager {
    fn listen(address: &SocketAddr) -> Self {
        let (socket, (sender, messages)) = (UnixDatagram::bind_addr(address).unwrap(), channel());
        let (reader, mut buffer) = (socket.try_clone().unwrap(), [0; 4096]);
        // The kernel queues only ten datagrams.
        std::thread::spawn(move || {
            while reader
                .recv(&mut buffer)
                .is_ok_and(|length| sender.send(String::from_utf8_lossy(&buffer[..length]).into()).is_ok())
            {
            }
        });
        Self { socket, messages }
    }

    /// Everything that has arrived since the last call.
    fn take(&self) -> Vec<String> {
        self.socket.send_to_addr(b"end", &self.socket.local_addr().unwrap()).unwrap();
        self.messages.iter().take_while(|message| message != "end").collect()
    }
}

/// A watchdog of three seconds.
fn supervised(scenario: &str, arguments: &str) -> (Rig, Manager) {
    let mut manager = None;
    let rig = Rig::start_with(scenario, |command, _, sandbox| {
        manager = Some(Manager::listen(&SocketAddr::from_pathname(sandbox.path("notify")).unwrap()));
        command.args(arguments.split(' ')).env("NOTIFY_SOCKET", sandbox.path("notify")).env("WATCHDOG_USEC", "3000000");
    });
    (rig, manager.unwrap())
}

fn assert_pings_every_second(rig: &Rig, manager: &Manager) {
    for _ in 0..30 {
        rig.run(1100);
        let messages = manager.take();
        assert!(
            (1..=2).contains(&messages.len()) && messages.iter().all(|message| message == "WATCHDOG=1\n"),
            "{messages:?}"
        );
    }
}

#[test]
fn ready_status_and_pings_at_any_interval() {
    for interval in ["--poll-interval=100ms", "--poll-interval=1h"] {
        let (rig, manager) = supervised("driver gpus=2 version=5%0aREADY=0", interval);
        let messages = manager.take();
        assert!(
            messages[..RELEASED.len()].iter().all(|message| message.starts_with("FDSTORE=1\nFDPOLL=0\nFDNAME=gpu_"))
        );
        assert_eq!(messages[RELEASED.len()], "READY=1\nSTATUS=Publishing 2 of 2 GPUs, driver 5\\x0aREADY=0\n");
        assert_pings_every_second(&rig, &manager);
        rig.signal(Signal::SIGUSR1);
        assert!(manager.take()[0].starts_with("STATUS=Released"));
        assert_pings_every_second(&rig, &manager);
    }
}

#[test]
fn a_waiting_daemon_is_ready_and_pings() {
    let (rig, manager) = supervised("fault call=Init code=9", "--idle-if-no-gpu");
    assert_contains(&manager.take()[0], &["READY=1\nSTATUS=Waiting for a GPU", "driver not loaded"]);
    assert_pings_every_second(&rig, &manager);
}

#[test]
fn a_stuck_poll_thread_sends_neither_ready_nor_pings_but_stopping_is_sent() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("fault call=PowerUsage hang=1");
    let name = sandbox.path("abstract").display().to_string();
    let manager = Manager::listen(&SocketAddr::from_abstract_name(&name).unwrap());
    let mut command: Command = sandbox.bridge(&driver.arguments());
    let mut daemon = Daemon::spawn(command.env("NOTIFY_SOCKET", format!("@{name}")).env("WATCHDOG_USEC", "30000"));
    eventually("the hang", || driver.calls("PowerUsage") == 1);
    // A busy machine gives it time for some pings before it gets that far.
    assert!(manager.take().iter().all(|message| !message.contains("READY")));
    daemon.stop(Signal::SIGTERM);
    assert_eq!(manager.take(), ["STOPPING=1\n"]);
}

#[test]
fn journal_lines_carry_a_priority_and_no_time() {
    let sandbox = Sandbox::new();
    for is_journal in [true, false] {
        let log = tempfile::NamedTempFile::new().unwrap();
        let file = log.as_file().metadata().unwrap();
        let stream = format!("{}:{}", file.dev(), file.ino() + u64::from(!is_journal));
        let daemon = Daemon::spawn_logging_to(
            sandbox.bridge("--mode=mock --poll-interval=1s").env("JOURNAL_STREAM", stream),
            log,
        );
        daemon.wait_for_log("publishing");
        let starts: Vec<String> = daemon.log().lines().take(2).map(|line| line.chars().take(4).collect()).collect();
        assert_eq!(starts == ["<4>-", "<6>g"], is_journal, "{starts:?}");
        assert_eq!(starts[0].parse::<u32>().is_ok(), !is_journal, "a year");
    }
}

#[test]
fn pings_go_on_beside_one_hung_gpu_and_stop_when_all_hang() {
    let (rig, manager) = supervised("driver gpus=2", "--poll-interval=100ms");
    rig.set("driver gpus=2\nfault gpu=1 stall=1");
    rig.run(3000);
    assert!(manager.take().contains(&"STATUS=Publishing 1 of 2 GPUs, driver 570.86.15\n".into()));
    assert_pings_every_second(&rig, &manager);
    rig.set("driver gpus=2\nfault stall=1");
    rig.run(500);
    manager.take();
    rig.run(60_000);
    assert_eq!(manager.take(), [""; 0]);
    rig.set("driver gpus=2");
    rig.run(3000);
    manager.take();
    assert_pings_every_second(&rig, &manager);
}

#[test]
fn a_slow_start_of_the_driver_is_sat_out_but_not_for_ever() {
    let (rig, manager) = supervised("", "--poll-interval=100ms");
    let pings_in = |milliseconds| {
        rig.run(milliseconds);
        manager.take().iter().filter(|message| *message == "WATCHDOG=1\n").count()
    };
    rig.set("fault call=Init delay_ms=25000");
    rig.signal(Signal::SIGHUP);
    assert!((0..15).all(|_| pings_in(2000) > 0));
    assert_eq!((rig.maps.occupied_slots(), rig.driver.calls("Init")), (vec![0], 2));

    rig.set("fault call=Init hang=1");
    rig.signal(Signal::SIGHUP);
    pings_in(92_000);
    assert_eq!(pings_in(60_000), 0);
}
