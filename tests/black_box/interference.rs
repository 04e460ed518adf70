//! Others on the machine who are in the daemon's way: a log that nobody reads, a real-time task, a lock.

use crate::support::*;
use nix::sys::signal::Signal;
use nix::sys::{ptrace, wait};
use nix::unistd::Pid;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

#[test]
fn a_full_pipe_on_stderr_stops_neither_the_maps_nor_sigterm() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("");
    let (mut unread, mut full) = std::io::pipe().unwrap();
    let size = nix::fcntl::fcntl(&full, nix::fcntl::FcntlArg::F_GETPIPE_SZ).unwrap() as usize;
    full.write_all(&vec![b'.'; size]).unwrap();
    let mut daemon = sandbox.bridge(&driver.arguments()).stderr(full).spawn().unwrap();
    let signal = |signal| nix::sys::signal::kill(Pid::from_raw(daemon.id() as i32), signal).unwrap();
    eventually("the pins", || Maps::open(&sandbox.pins).first("gpu_status").is_some_and(|status| status["state"] == 1));
    // Each is worth two lines, so that the daemon's own queue overflows too.
    for session in 2..150 {
        signal(Signal::SIGHUP);
        eventually("a new session", || driver.calls("Init") == session && driver.calls("UtilizationRates") >= session);
    }
    let maps = Maps::open(&sandbox.pins);
    driver.set("gpu sm=99");
    eventually("a new value", || maps.device(0)["sm_util_pct"] == 99);
    signal(Signal::SIGTERM);
    eventually("the exit", || daemon.try_wait().unwrap().is_some());
    let mut log = Vec::new();
    unread.read_to_end(&mut log).unwrap();
    assert_eq!((daemon.wait().unwrap().code(), sandbox.pinned(), log.len()), (Some(0), vec![], size));
}

#[test]
fn a_writer_that_gets_no_time_on_its_cpu_moves_to_another() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return cannot_run("it takes two CPUs");
    }
    let sandbox = Sandbox::new();
    let (daemon, maps) = Daemon::start(&sandbox, "--mode=mock");
    let home = maps.status()["writer_cpu"];
    let mut hog = Command::new("taskset");
    hog.args(["-c", &home.to_string(), "chrt", "--fifo", "1"]).arg(built("workload")).arg("burn");
    let hog = Program::spawn(&mut hog);
    if hog.line_within(std::time::Duration::from_secs(20)).is_none() {
        return cannot_run("real-time tasks are not allowed here");
    }
    eventually("the move", || maps.status()["writer_cpu"] != home);
    drop(hog);
    assert_eq!(maps.status()["second_cpu"], home + 1);
    daemon.wait_for_log("was moved");
}

#[test]
fn a_lock_that_another_user_holds_keeps_out_no_bridge_but_the_second() {
    let sandbox = Sandbox::new();
    std::fs::set_permissions(sandbox.path(""), std::fs::Permissions::from_mode(0o755)).unwrap();
    // It even has the daemon's name.
    let impostor = sandbox.path("gpu-ebpf-bridge");
    std::os::unix::fs::symlink("/usr/bin/flock", &impostor).unwrap();
    let mut squatter = Command::new("setpriv");
    squatter.args(["--reuid=65534", "--regid=65534", "--clear-groups"]).arg(impostor).arg(&sandbox.pins);
    let squatter = Program::spawn(squatter.args(["sh", "-c", "echo locked; read -r _"]));
    assert_eq!(squatter.line(), "locked");

    let (first, _) = Daemon::start(&sandbox, "--mode=mock --poll-interval=1h");
    assert_contains(&first.warnings().concat(), &["no live bridge"]);
    let second = run(&mut sandbox.bridge("--mode=mock"));
    assert_eq!(second.code, Some(1));
    assert_contains(&second.stderr, &[&format!("PID {}", first.pid())]);
}

#[test]
fn a_predecessor_that_was_killed_and_cannot_die_is_no_obstacle() {
    let sandbox = Sandbox::new();
    let (mut first, maps) = Daemon::start(&sandbox, "--mode=mock");
    // A tracer can hold a killed process on its way out, with its descriptors open, as a hung driver does.
    let pid = Pid::from_raw(first.pid() as i32);
    ptrace::seize(pid, ptrace::Options::PTRACE_O_TRACEEXIT).unwrap();
    first.signal(Signal::SIGKILL);
    assert!(matches!(wait::waitpid(pid, None), Ok(wait::WaitStatus::PtraceEvent(..))));
    assert!(std::fs::File::open(&sandbox.pins).unwrap().try_lock().is_err(), "it still has the lock");

    let second = std::panic::catch_unwind(|| Daemon::start(&sandbox, "--mode=mock"));
    ptrace::detach(pid, None).unwrap();
    assert_eq!(second.as_ref().unwrap().1.ids(), maps.ids());
    assert_eq!(first.exit_code(), None);
    eventually("the lock changing hands", || {
        let locks = std::fs::read_to_string("/proc/locks").unwrap();
        locks.contains(&format!(" WRITE {} ", second.as_ref().unwrap().0.pid()))
    });
}
