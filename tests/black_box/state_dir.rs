//! What `--state-dir` keeps over a stop and over a reboot, and what happens when its disk fails.

use crate::support::{
    CGROUP_LACKS_BEGINNING, Daemon, FAULT_MISSING, FAULT_XID, HEALTH_FAULTED, HEALTH_OK, MS, Node, Rig, SECOND,
    Sandbox, assert_contains, eventually, gpus_named, mount_new,
};
use nix::mount::{MsFlags, mount};
use nix::sys::{signal::Signal, stat::Mode};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const JOB: &str = "/system.slice/slurmstepd.scope/job_101";
const BUSY: &str = "gpu sm=100\nprocess pid=$0 sm=100";

fn start(scenario: &str) -> Node {
    Node::start_with(&[JOB], scenario, |command, sandbox| {
        command.arg(sandbox.state_dir()).arg(sandbox.log_in_kernel(""));
    })
}

fn lacks_beginning(node: &Node) -> bool {
    node.totals(JOB, "valid_fields")[0] & CGROUP_LACKS_BEGINNING != 0
}

/// The UUID and the causes of each card that has a fault.
fn faults(rig: &Rig) -> Vec<(String, u64)> {
    let slots = (0..16).map(|index| rig.maps.info(index));
    slots.filter(|info| info["fault_causes"] != 0).map(|info| (info.text("uuid"), info["fault_causes"])).collect()
}

fn warnings_about_the_file(rig: &Rig) -> Vec<String> {
    let path = rig.sandbox.path("state/state").display().to_string();
    rig.daemon.warnings().into_iter().filter(|line| line.contains(&path)).collect()
}

#[test]
fn a_fault_outlasts_a_stop_and_not_a_reboot() {
    for xid in [48, 64, 74, 95] {
        let node = start("driver gpus=8");
        node.set(&format!("driver gpus=8\nxid gpu=5 code={xid}"));
        node.rig.run(500);
        let node = node.stop_and_start(60_000, "driver gpus=8");
        node.rig.run(3000);
        assert_eq!(node.rig.maps.info(5).pick("health last_xid xid_count"), [HEALTH_FAULTED, xid, 1]);
        assert_eq!(node.rig.tool("--gpu-health").code, Some(1));
        assert_eq!(node.rig.sandbox.events_of("xid").len(), 1);

        let rig = node.rig.end(Signal::SIGTERM).rebooted().restart(60_000, "driver gpus=8");
        assert_eq!(rig.maps.info(5).pick("health xid_count"), [HEALTH_OK, 0]);
    }
}

#[test]
fn totals_go_on_after_a_stop_and_the_gap_is_unobserved() {
    let node = start("");
    node.set(BUSY);
    node.rig.run(4100);
    let node = node.stop_and_start(7000, BUSY);
    node.rig.run(2000);
    let [held, unobserved] = node.totals(JOB, "held_ns unobserved_ns")[..] else { panic!() };
    assert!(
        held.abs_diff(6 * SECOND) <= 200 * MS && unobserved.abs_diff(7 * SECOND) <= 200 * MS,
        "{held} {unobserved}"
    );
    assert!(!lacks_beginning(&node));
    assert_eq!(node.rig.sandbox.events_of("process_start").len(), 1);
}

#[test]
fn a_job_that_ends_during_a_stop_still_has_its_report() {
    let Node { rig, cgroups, workers } = start(BUSY);
    rig.run(3000);
    let left = rig.end(Signal::SIGTERM).without_pins();
    drop(workers);
    cgroups.remove(JOB);
    let rig = left.restart(5000, "");
    rig.run(11_000);
    let workload = rig.maps.get("gpu_workload", rig.maps.keys("gpu_workload")[0]).unwrap();
    assert!(workload["held_ns"] == 3 * SECOND && workload["removed_boottime_ns"] > 0);
    assert_eq!(rig.tool("--report=101").code, Some(0));
}

#[test]
fn a_card_that_a_reboot_or_a_power_cut_loses_is_missing_until_it_is_back_or_replaced() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut rig = start(&gpus_named("abcdefgh")).rig;
        let replaced = gpus_named("abcdefgh").replace("GPU-d", "GPU-new");
        let missing = |uuid: &str| vec![(uuid.to_string(), FAULT_MISSING)];
        for (scenario, expected) in [
            (gpus_named("abcefgh"), missing("GPU-d")),
            (gpus_named("abcefgh"), missing("GPU-d")),
            (gpus_named("abcdefgh"), vec![]),
            (replaced, vec![]),
            (gpus_named("abcefgh"), missing("GPU-new")),
            (gpus_named("xy"), vec![]),
        ] {
            rig.run(300);
            rig = rig.end(signal).rebooted().restart(1000, &scenario);
            rig.run(300);
            assert_eq!(faults(&rig), expected, "{signal}, {scenario}");
        }
    }
}

#[test]
fn the_same_disk_in_a_machine_of_another_size_expects_nothing() {
    let set_size = |name: &str| {
        fs::create_dir_all("/sys/class/dmi/id").unwrap();
        fs::write("/sys/class/dmi/id/product_name", name).unwrap();
    };
    let rig = Rig::start_with(&gpus_named("abcd"), |command, _, sandbox| {
        mount_new("tmpfs", Path::new("/sys/class"));
        set_size("large");
        command.arg(sandbox.state_dir());
    });
    let left = rig.end(Signal::SIGTERM).rebooted();
    set_size("small");
    let rig = left.restart(1000, &gpus_named("a"));
    assert_eq!(faults(&rig), []);
    assert_contains(&rig.daemon.log(), &["is from another machine"]);
}

#[test]
fn the_file_is_roots_alone_and_a_mock_neither_reads_nor_replaces_it() {
    let node = start("");
    node.set("xid code=48");
    node.rig.run(300);
    let left = node.rig.end(Signal::SIGTERM).without_pins();
    let (folder, file) = (left.sandbox.path("state"), left.sandbox.path("state/state"));
    assert_eq!([&folder, &file].map(|path| path.metadata().unwrap().mode() & 0o777), [0o700, 0o600]);
    let real = fs::read(&file).unwrap();

    let mock = left.with_argument("--mode=mock").restart(100, "");
    mock.run(70_000);
    assert_eq!((faults(&mock), warnings_about_the_file(&mock).len()), (vec![], 1));
    let left = mock.end(Signal::SIGTERM);
    assert!(fs::read(&file).unwrap() == real && fs::read_dir(folder).unwrap().count() == 1);
    assert_eq!(left.with_argument("--mode=real").restart(100, "").maps.info(0)["health"], HEALTH_FAULTED);
}

#[test]
fn a_damaged_file_is_named_once_and_the_totals_say_that_they_lack_their_beginning() {
    let damages: [fn(&mut Vec<u8>); 4] =
        [Vec::clear, |bytes| bytes.truncate(bytes.len() / 2), |bytes| bytes[200] ^= 1, |bytes| bytes[30] += 1];
    for damage in damages {
        let node = start("");
        node.set(BUSY);
        node.rig.run(1000);
        let (left, pid) = (node.rig.end(Signal::SIGTERM).without_pins(), node.workers[0].pid());
        let mut bytes = fs::read(left.sandbox.path("state/state")).unwrap();
        damage(&mut bytes);
        left.sandbox.write("state/state", &bytes);
        let node = Node { rig: left.restart(100, &format!("process pid={pid}")), ..node };
        node.rig.run(1000);
        assert!(lacks_beginning(&node) && warnings_about_the_file(&node.rig).len() == 1, "{}", node.rig.daemon.log());
        assert!(fs::read(node.rig.sandbox.path("state/state.unreadable")).unwrap() == bytes);
        let node = node.stop_and_start(100, BUSY);
        assert!(lacks_beginning(&node) && warnings_about_the_file(&node.rig).is_empty());
    }
}

#[test]
fn a_full_or_read_only_disk_is_named_once_and_stops_nothing() {
    let mount_with = |sandbox: &Sandbox, flags, options: &str| {
        fs::create_dir_all(sandbox.path("state")).unwrap();
        mount(Some("tmpfs"), &sandbox.path("state"), Some("tmpfs"), flags, Some(options)).unwrap();
    };
    for (flags, options, cause) in [(MsFlags::MS_RDONLY, "", "Read-only"), (MsFlags::empty(), "size=4k", "No space")] {
        let node = Node::start_with(&[JOB], "", |command, sandbox| {
            mount_with(sandbox, flags, options);
            command.arg(sandbox.state_dir());
        });
        node.set(BUSY);
        node.rig.run(200_000);
        assert!(matches!(&warnings_about_the_file(&node.rig)[..], [only] if only.contains(cause)), "{cause}");
        assert!(!lacks_beginning(&node) && fs::read_dir(node.rig.sandbox.path("state")).unwrap().count() == 0);
        assert!(lacks_beginning(&node.stop_and_start(100, BUSY)));
    }
}

#[test]
fn a_disk_that_hangs_delays_no_snapshot_and_no_stop_for_long() {
    let sandbox = Sandbox::new();
    let arguments = format!("{} --keep-pins {}", sandbox.simulator("").arguments(), sandbox.state_dir());
    Daemon::start(&sandbox, &arguments).0.stop(Signal::SIGTERM);
    // Opening a pipe that nobody writes never returns.
    fs::remove_file(sandbox.path("state/state")).unwrap();
    nix::unistd::mkfifo(&sandbox.path("state/state"), Mode::S_IRUSR).unwrap();
    let (mut daemon, maps) = Daemon::start(&sandbox, &arguments);
    let first = maps.stamp();
    eventually("more snapshots", || maps.stamp() > first + SECOND);
    assert_eq!(daemon.stop(Signal::SIGTERM), Some(0));
    assert_contains(&daemon.log(), &["cannot write", "state/state within 5s"]);
}

/// tests/support/format-4.state is what release 0.4.0 saved of a job on GPUs a and b. GPU b had Xid 48, and c was missing.
#[test]
fn a_released_state_file_opens_whole() {
    let left = start("").rig.end(Signal::SIGTERM).booted_as("format-4");
    left.sandbox.write("state/state", include_bytes!("../support/format-4.state"));
    // Later than the file's own times, however long this machine has been up.
    let rig = left.restart(86_400_000, &(gpus_named("ab") + "gpu energy_since_ms=1"));
    assert_eq!(faults(&rig), [("GPU-b".to_string(), FAULT_XID), ("GPU-c".to_string(), FAULT_MISSING)]);
    let job = rig.maps.get("gpu_workload", rig.maps.keys("gpu_workload")[0]).unwrap();
    assert_eq!((job.text("id"), job.text("user"), job.text("account")), ("101".into(), "ada".into(), "vision".into()));
    assert_eq!(
        job.pick("held_ns busy_ns billed_busy_ns energy_mj xid_count"),
        [18_800 * MS, 11_241 * MS, 11_241 * MS, 4_250_008, 1]
    );
    assert_eq!(rig.sandbox.events_of("xid").len(), 1);
}
