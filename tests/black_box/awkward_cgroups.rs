//! Cgroups and PIDs that a tenant can make awkward: very deep, very many, with long names, or reused.

use crate::support::*;

/// The daemon, with one process in each of these cgroups.
fn start(paths: &[String]) -> (Rig, StandInCgroups, Vec<Program>) {
    let scenario: String = (0..paths.len()).map(|place| format!("process pid=${place} sm=35\n")).collect();
    let Node { rig, cgroups, workers } = Node::start(&paths.iter().map(String::as_str).collect::<Vec<_>>(), &scenario);
    (rig, cgroups, workers)
}

#[test]
fn a_process_below_the_deepest_level_is_charged_to_its_ancestor_there() {
    let depths = [31, 32, 33, 500];
    let path = |tenant: usize, depth: usize| format!("/tenant{tenant}{}", "/x".repeat(depth - 1));
    let (rig, cgroups, workers) = start(&depths.map(|depth| path(depth, depth)));
    rig.run(2000);
    for (depth, worker) in depths.into_iter().zip(&workers) {
        let charged = cgroups.id(&path(depth, depth.min(32)));
        assert_eq!(rig.maps.pid_info(worker.pid())["cgroup_id"], charged, "{depth}");
        for id in [charged, cgroups.id(&path(depth, 1))] {
            assert_eq!(rig.maps.get("gpu_cgroup_tree", id).unwrap()["held_ns"], 2 * SECOND, "{depth}");
        }
    }
    assert_eq!(rig.maps.keys("gpu_cgroup_tree").len(), 1 + 31 + 3 * 32);
}

#[test]
fn a_path_that_the_kernel_has_cut_is_charged_to_an_ancestor() {
    let level = format!("/{}", "x".repeat(250));
    let (rig, cgroups, workers) = start(&["/at-first".into()]);
    cgroups.place(workers[0].pid(), &level.repeat(15));
    cgroups.report_path(workers[0].pid(), &level.repeat(20)[..4095]);
    rig.run(3000);
    assert_eq!(rig.maps.pid_info(workers[0].pid())["cgroup_id"], cgroups.id(&level.repeat(15)));
    assert!(rig.maps.get("gpu_cgroup_tree", cgroups.id(&level)).unwrap()["held_ns"] >= SECOND);
}

#[test]
fn siblings_with_long_names_share_one_listing_of_their_parent() {
    use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
    let paths: Vec<String> = (0..40).map(|number| format!("/pods/{}{number}", "x".repeat(100))).collect();
    let (rig, cgroups, _workers) = start(&paths);
    let ids: Vec<u64> = paths.iter().map(|path| cgroups.id(path)).collect();
    rig.set("");
    rig.run(100);
    cgroups.remove(&paths[7]);
    let watch = Inotify::init(InitFlags::IN_NONBLOCK).unwrap();
    // Opening and closing take turns, so the kernel cannot merge the events.
    watch.add_watch(&cgroups.directory("/pods"), AddWatchFlags::IN_OPEN | AddWatchFlags::IN_CLOSE_NOWRITE).unwrap();
    rig.run(10_000);
    assert_eq!(watch.read_events().unwrap().len(), 2);
    rig.run(100);
    let is_removed = |id: &&u64| rig.maps.get("gpu_cgroup_tree", **id).unwrap()["removed_boottime_ns"] > 0;
    assert_eq!(ids.iter().filter(is_removed).collect::<Vec<_>>(), [&ids[7]]);
}

#[test]
fn a_pid_that_was_dead_when_first_listed_is_looked_at_every_tick() {
    let pid = Program::workload("idle").pid();
    let rig = Rig::start(&busy_processes(1, (4_000_000..4_000_059).chain([pid])));
    rig.run(11_000);
    assert_eq!(rig.maps.pid_info(pid)["start_boottime_ns"], 0);
    let _reused = Program::workload(&format!("idle {pid}"));
    rig.run(100);
    assert_ne!(rig.maps.pid_info(pid)["start_boottime_ns"], 0);
    let events = rig.sandbox.events().into_iter().filter(|event| event["pid"] == pid);
    let kinds: Vec<_> = events.map(|event| event["event"].clone()).collect();
    assert_eq!(kinds, ["process_start", "process_exit", "process_start"]);
}
