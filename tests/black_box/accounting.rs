//! gpu_cgroup_tree and the activity of processes, on simulated clocks. tests/system has the same with real cgroups.

use crate::support::*;
use nix::sys::signal::Signal;

#[test]
fn every_ancestor_adds_up_what_is_below_it() {
    let node = Node::start(
        &["/pods/a/one", "/pods/a/two", "/pods/b/one"],
        "driver gpus=2\ngpu sm=60
         process gpu=0 pid=$0 memory=1 sm=40\nprocess gpu=0 pid=$1 memory=20 sm=40
         process gpu=1 pid=$2 memory=300 sm=5\nprocess gpu=1 pid=$0 memory=4000 sm=0",
    );
    node.rig.run(10_000);
    let fields = "level used_gpu_memory_total process_count device_mask held_ns busy_ns activity";
    assert_eq!(node.totals("/pods/a/one", fields), [3, 4001, 1, 3, 20 * SECOND, 3 * SECOND, ACTIVITY_BUSY]);
    assert_eq!(node.totals("/pods/a", fields), [2, 4021, 2, 3, 20 * SECOND, 6 * SECOND, ACTIVITY_BUSY]);
    assert_eq!(node.totals("/pods/b", fields), [2, 300, 1, 2, 10 * SECOND, 500 * MS, ACTIVITY_BUSY]);
    assert_eq!(node.totals("/", fields), [0, 4321, 3, 3, 20 * SECOND, 6500 * MS, ACTIVITY_BUSY]);
    assert_eq!([node.totals("/pods/a", "parent_id"), node.totals("/", "parent_id")], [[node.cgroups.id("/pods")], [0]]);
    assert_eq!(node.rig.maps.get("gpu_cgroup_tree", node.cgroups.id("/pods/b")).unwrap().text("name"), "b");
    assert_eq!((node.rig.maps.keys("gpu_cgroup_tree").len(), node.rig.maps.keys("gpu_per_cgroup").len()), (7, 3));
    let request = format!("totals {}", node.cgroups.id("/pods"));
    assert_eq!(Program::consumer(&node.rig.sandbox, "activity").ask(&request), [4321, 20 * SECOND]);
}

#[test]
fn a_process_is_never_busier_than_its_gpu() {
    let node = Node::start(&["/job"], "gpu sm=71\nprocess pid=$0 sm=40");
    let pid = node.workers[0].pid();
    for (busy, own, activity) in [(71, 40, ACTIVITY_BUSY), (0, 0, ACTIVITY_IDLE)].into_iter().cycle().take(8) {
        node.set(&format!("driver window_ms=0\ngpu sm={busy}\nprocess pid=$0 sm=40"));
        node.rig.each_tick(1000, |_| {
            assert_eq!((node.rig.maps.process(pid)["sm_util_pct_max"], node.activities()), (own, vec![activity]))
        });
    }
    assert_eq!(node.totals("/job", "held_ns busy_ns unjudged_ns unobserved_ns"), [8 * SECOND, 2840 * MS, 0, 0]);
    assert_eq!(node.totals("/job", "idle_since_boottime_ns"), [node.rig.maps.stamp() - 900 * MS]);
    node.set("driver window_ms=0\ngpu sm=9\nprocess pid=$0 sm=40");
    node.rig.run(100);
    assert_eq!(node.rig.maps.process(pid)["sm_util_pct_max"], 9);
}

#[test]
fn what_cannot_be_told_is_unknown_and_never_idle() {
    let cases = [
        ("process pid=$0 sm=30\nprocess pid=$1", [ACTIVITY_BUSY, ACTIVITY_IDLE]),
        ("process pid=$0\nprocess pid=$1", [ACTIVITY_UNKNOWN, ACTIVITY_UNKNOWN]),
        ("process pid=$0 sm=30\nprocess pid=$1 lists=4", [ACTIVITY_BUSY, ACTIVITY_UNKNOWN]),
        (
            "process pid=$0\nprocess pid=$1\nfault call=ProcessUtilization code=999",
            [ACTIVITY_UNKNOWN, ACTIVITY_UNKNOWN],
        ),
        ("gpu sm=0\nprocess pid=$0 enc=50\nprocess pid=$1 sm=30", [ACTIVITY_BUSY, ACTIVITY_IDLE]),
        ("gpu mig=1\nprocess pid=$0 instance=5\nprocess pid=$1 instance=6", [ACTIVITY_UNKNOWN, ACTIVITY_UNKNOWN]),
        (
            "gpu mig=1 gpm=1 sm_active_6=700\nprocess pid=$0 instance=5\nprocess pid=$1 instance=6",
            [ACTIVITY_IDLE, ACTIVITY_BUSY],
        ),
    ];
    for (scenario, expected) in cases {
        let node = Node::start(&["/pod/a", "/pod/b"], scenario);
        node.rig.run(3000);
        assert_eq!(node.activities(), expected, "{scenario}");
        // Without samples, the GPU's figure still tells that one of the two is busy.
        let is_busy = expected.contains(&ACTIVITY_BUSY) || scenario.contains("ProcessUtilization");
        assert_eq!(node.totals("/pod", "activity"), [u64::from(is_busy)], "{scenario}");
    }
    for failure in ["call=GetComputeRunning code=999", "code=15", "stall=1"] {
        let idle = "driver gpus=2\ngpu sm=0\nprocess gpu=1 pid=$0\n";
        let node = Node::start(&["/job"], idle);
        node.set(&format!("{idle}fault gpu=1 {failure}"));
        node.rig.run(200);
        node.rig.each_tick(3000, |_| {
            assert_eq!(node.totals("/job", "activity idle_since_boottime_ns"), [ACTIVITY_UNKNOWN, 0], "{failure}")
        });
        assert_eq!(
            node.totals("/job", "held_ns unobserved_ns valid_fields empty_since_boottime_ns"),
            [0, 3200 * MS, CGROUP_LACKS_BEGINNING, 0]
        );
    }
}

#[test]
fn a_mig_instance_is_charged_as_its_part_of_the_gpu() {
    let scenario = "gpu mig=1 gpm=1 sm_active_5=5000 total=1000000 used=0 reserved=0\nfault call=Energy code=3
        process pid=$0 instance=5 memory=1\nprocess pid=$1 instance=6 memory=1";
    let node = Node::start(&["/a", "/b"], scenario);
    node.rig.run(3000);
    let read = || ["/a", "/b", "/"].map(|path| node.totals(path, "held_ns busy_ns unjudged_ns energy_mj")).concat();
    let before = read();
    node.rig.run(8000);
    let charged: Vec<u64> = read().iter().zip(before).map(|(after, before)| after - before).collect();
    let expected =
        [[4 * SECOND, 2 * SECOND, 0, 1_000_000], [4 * SECOND, 0, 0, 1_000_000], [8 * SECOND, 2 * SECOND, 0, 2_000_000]];
    assert_eq!(charged, expected.concat());
}

#[test]
fn energy_follows_the_work_and_never_exceeds_the_gpus_counter() {
    let node = Node::start(&["/busy", "/idle"], "gpu sm=80");
    let started = node.rig.now();
    node.set(&format!("gpu sm=80 power=100000 energy_since_ms={}\nprocess pid=$0 sm=80\nprocess pid=$1", started / MS));
    node.rig.run(100);
    node.rig.each_tick(60_000, |_| {
        assert!(node.totals("/", "energy_mj")[0] <= node.rig.maps.info(0)["energy_mj"] - 9_000_000)
    });
    let [busy, idle] = ["/busy", "/idle"].map(|path| node.totals(path, "energy_mj")[0]);
    assert!((5_800_000..=6_000_000).contains(&(busy + idle)) && busy.abs_diff(9 * idle) < 20, "{busy} and {idle}");
}

#[test]
fn totals_outlast_a_restart_and_the_time_between_is_charged_to_nobody() {
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        let scenario = "gpu sm=50\nprocess pid=$0 sm=50 memory=70";
        let node = Node::start(&["/job/step"], scenario);
        node.rig.run(4000);
        let node = node.restart(signal, 10_000, &scenario.replace("=70", "=7"));
        node.rig.run(2000);
        assert_eq!(node.totals("/job", "held_ns busy_ns peak_gpu_memory"), [6 * SECOND, 3 * SECOND, 70]);
        assert!((10_000 * MS..10_400 * MS).contains(&node.totals("/job", "unobserved_ns")[0]));
    }
}

#[test]
fn totals_stay_while_the_cgroup_exists_and_for_an_hour_after() {
    let node = Node::start(&["/jobs/kept", "/jobs/removed/step"], "process pid=$0\nprocess pid=$1");
    node.rig.run(1000);
    node.set("");
    node.rig.run(20_000);
    let removed = node.cgroups.id("/jobs/removed/step");
    let entry = || {
        node.rig
            .maps
            .get("gpu_cgroup_tree", removed)
            .map(|entry| entry.pick("held_ns process_count removed_boottime_ns"))
    };
    assert_eq!(entry(), Some(vec![SECOND, 0, 0]));
    node.cgroups.remove("/jobs/removed");
    node.rig.run(10_200);
    assert!(entry().unwrap()[2] > node.rig.now() - 10_200 * MS);
    node.rig.run(3_580_000);
    assert_eq!(entry().unwrap()[0], SECOND);
    node.rig.run(20_000);
    assert_eq!((entry(), node.rig.maps.keys("gpu_cgroup_tree").len()), (None, 3));
    assert_eq!(node.totals("/jobs/kept", "held_ns removed_boottime_ns"), [SECOND, 0]);
}

#[test]
fn a_process_that_moves_is_charged_where_it_is() {
    let node = Node::start(&["/one"], "process pid=$0");
    node.rig.run(2000);
    node.cgroups.place(node.workers[0].pid(), "/other/inner");
    node.rig.run(8000);
    let [one, other] = ["/one", "/other"].map(|path| node.totals(path, "held_ns")[0]);
    assert!(one + other == 10 * SECOND && (2 * SECOND..=3100 * MS).contains(&one), "{one} and {other}");
}

#[test]
fn the_helpers_answer_busy_idle_or_unknown_in_the_kernel() {
    let sandbox = Sandbox::new();
    let mut program = Program::consumer(&sandbox, "activity");
    let scenario = |busy: u64| format!("gpu sm={busy}\nprocess pid={} sm=30", program.pid());
    let (busy, idle) = (scenario(50), scenario(0));
    let driver = sandbox.simulator(&busy);
    let requests = [format!("of_process {}", program.pid()), "of_ancestor 0".into()];
    let mut becomes = |activity: u64, least_idle_ns: u64| {
        for request in &requests {
            eventually(request, || {
                let [answer, idle_ns] = program.ask(request)[..] else { panic!() };
                assert!(idle_ns < 60 * SECOND && (answer == ACTIVITY_IDLE || idle_ns == 0));
                answer == activity && idle_ns >= least_idle_ns
            });
        }
    };
    becomes(ACTIVITY_UNKNOWN, 0);
    let (mut daemon, _) = Daemon::start(&sandbox, &driver.arguments());
    becomes(ACTIVITY_BUSY, 0);
    driver.set(&idle);
    becomes(ACTIVITY_IDLE, 200 * MS);
    daemon.stop(Signal::SIGKILL);
    becomes(ACTIVITY_UNKNOWN, 0);
}

#[test]
fn a_read_across_a_write_is_not_intact() {
    let rig = Rig::start("");
    let mut program = Program::consumer(&rig.sandbox, "activity");
    assert_eq!(program.ask("intact"), [2, 1]);
    let mut answers = Vec::new();
    rig.each_write(100, || answers.push(program.ask("intact")));
    answers.dedup();
    assert_eq!((answers, program.ask("intact 2")), (vec![vec![2, 1], vec![3, 0], vec![4, 1]], vec![4, 0]));
}

#[test]
fn the_removal_of_a_cgroup_with_a_long_name_is_noticed() {
    let [kept, removed] = ["kept", "removed"].map(|end| format!("/containerd.service/{}{end}", "x".repeat(140)));
    let node = Node::start(&[&kept, &removed], "process pid=$0\nprocess pid=$1");
    let ids = [&kept, &removed].map(|path| node.cgroups.id(path));
    node.set("");
    node.cgroups.remove(&removed);
    node.rig.run(10_500);
    assert_eq!(
        ids.map(|id| node.rig.maps.get("gpu_cgroup_tree", id).unwrap()["removed_boottime_ns"] > 0),
        [false, true]
    );
}

#[test]
fn a_cgroup_with_all_the_processes_of_an_instance_is_judged_by_it() {
    let scenario = "gpu mig=1 gpm=1 sm_active_5=5000 total=1000000 used=0 reserved=0
        process pid=$0 instance=5\nprocess pid=$1 instance=5\nprocess pid=$2 instance=6";
    let node = Node::start(&["/pod/one", "/pod/two/inner", "/other"], scenario);
    node.rig.run(3000);
    let read = || ["/pod/one", "/pod", "/"].map(|path| node.totals(path, "busy_ns unjudged_ns")).concat();
    let before = read();
    node.rig.run(8000);
    let charged: Vec<u64> = read().iter().zip(before).map(|(after, before)| after - before).collect();
    assert_eq!(charged, [0, 4 * SECOND, 2 * SECOND, 0, 2 * SECOND, 0]);
    assert_eq!(
        (node.activities(), node.totals("/pod", "activity")),
        (vec![ACTIVITY_UNKNOWN, ACTIVITY_UNKNOWN, ACTIVITY_IDLE], vec![ACTIVITY_BUSY])
    );
}

#[test]
fn no_utilization_and_no_samples_is_not_idle() {
    let node = Node::start(&["/a"], "process pid=$0\nfault call=UtilizationRates code=3");
    node.rig.run(3000);
    assert_eq!(node.activities(), [ACTIVITY_UNKNOWN]);
}
