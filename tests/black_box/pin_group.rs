//! --pin-group, as an ordinary user sees it.

use crate::support::*;
use nix::sys::signal::Signal;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

const USER: u32 = 61_000;
const READERS: u32 = 61_001;
const OTHERS: u32 = 61_002;
const DAEMON: &str = "--mode=mock --poll-interval=1h --pin-group=61001";

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn group_and_mode(path: &Path) -> (u32, u32) {
    path.metadata().map(|found| (found.gid(), found.mode() & 0o7777)).unwrap()
}

/// The bpffs is closed as systemd mounts it, and the binary is where any user can run it.
fn closed_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    set_mode(&sandbox.pins, 0o700);
    fs::copy(BRIDGE, sandbox.path("bridge")).unwrap();
    set_mode(&sandbox.path("bridge"), 0o755);
    sandbox
}

fn tool_as(group: u32, sandbox: &Sandbox, tool: &str) -> Finished {
    run(Command::new(sandbox.path("bridge")).args(sandbox.bridge(tool).get_args()).uid(USER).gid(group))
}

#[test]
fn members_read_but_do_not_write_and_others_do_neither() {
    let mut sandbox = closed_sandbox();
    let bpffs = sandbox.pins.clone();
    sandbox.pins.push("gpu");
    let (mut daemon, maps) = Daemon::start(&sandbox, &format!("{DAEMON} --keep-pins"));
    if daemon.log().contains("before Linux 5.19") {
        return cannot_run("this kernel lets no ordinary user call bpf()");
    }
    for tool in ["--dump", "--dump --format=table", "--workloads", "--health"] {
        let (member, other) = (tool_as(READERS, &sandbox, tool), tool_as(OTHERS, &sandbox, tool));
        assert_eq!((member.code, other.code), (Some(0), Some(1)), "{tool}: {}", member.stderr);
        assert_contains(&(other.stdout + &other.stderr), &["--pin-group"]);
    }
    let pin = sandbox.pins.join("gpu_per_pid");
    assert_eq!([&bpffs, &pin].map(|path| group_and_mode(path)), [(READERS, 0o710), (READERS, 0o640)]);

    let delete_an_entry = |user: u32| {
        let key = 100_000u32.to_ne_bytes().map(|byte| byte.to_string());
        run(Command::new("bpftool")
            .args(["map", "delete", "pinned"])
            .arg(&pin)
            .arg("key")
            .args(key)
            .uid(user)
            .gid(READERS))
    };
    assert_contains(&delete_an_entry(USER).stderr, &["Permission denied"]);
    assert_eq!(maps.pids().len(), 6);
    assert_eq!(delete_an_entry(0).code, Some(0));

    fs::remove_file(&pin).unwrap();
    eventually("the repaired pin is shared too", || tool_as(READERS, &sandbox, "--dump").code == Some(0));

    daemon.stop(Signal::SIGTERM);
    let _without_the_flag = Daemon::start(&sandbox, "--mode=mock");
    assert_eq!((tool_as(READERS, &sandbox, "--dump").code, group_and_mode(&pin).1), (Some(1), 0o600));
}

#[test]
fn a_directory_that_cannot_be_shared_safely_is_refused_and_left_alone() {
    let sandbox = Sandbox::new();
    for (group, mode, remedy) in
        [(0, 0o1777, "chmod go-w"), (READERS, 0o770, "chmod go-w"), (OTHERS, 0o750, "chmod g=")]
    {
        chown(&sandbox.pins, None, Some(group)).unwrap();
        set_mode(&sandbox.pins, mode);
        let mut daemon = Daemon::spawn(&mut sandbox.bridge(DAEMON));
        assert_eq!(daemon.exit_code(), Some(1));
        assert_contains(&daemon.log(), &[remedy]);
        assert_eq!((group_and_mode(&sandbox.pins), sandbox.pinned()), ((group, mode), vec![]));
    }
}

#[test]
fn without_cap_chown_the_daemon_must_be_a_member() {
    let sandbox = closed_sandbox();
    let start = |groups: &str| {
        let mut command = Command::new("setpriv");
        Daemon::spawn(
            command.args([groups, "--bounding-set=-all,+bpf", BRIDGE]).args(sandbox.bridge(DAEMON).get_args()),
        )
    };
    let mut outsider = start("--clear-groups");
    assert_eq!(outsider.exit_code(), Some(1));
    assert_contains(&outsider.log(), &["SupplementaryGroups=61001"]);
    let mut member = start("--groups=61001");
    member.wait_for_data(&sandbox);
    assert_eq!(group_and_mode(&sandbox.pins), (READERS, 0o750));
}

#[test]
fn a_group_is_found_by_name() {
    let sandbox = closed_sandbox();
    let unknown = run(&mut sandbox.bridge("--mode=mock --pin-group=no-such-group"));
    assert!(unknown.code == Some(1) && unknown.stderr.contains("groupadd"), "{}", unknown.stderr);
    let _running = Daemon::start(&sandbox, "--mode=mock --pin-group=video");
    let video = nix::unistd::Group::from_name("video").unwrap().unwrap().gid.as_raw();
    assert_eq!(group_and_mode(&sandbox.pins.join("gpu_meta")), (video, 0o640));
}
