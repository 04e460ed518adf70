//! Nothing that is remembered is lost, however and whenever the daemon ends.

use crate::support::*;
use fastrand::Rng;
use nix::sys::signal::Signal;
use std::collections::BTreeMap;

const TOTALS: &str = "held_ns busy_ns unjudged_ns unobserved_ns energy_mj";
const JOBS: [&str; 6] =
    ["/slurm/job_1", "/slurm/job_2", "/slurm/job_3", "/slurm/job_4", "/slurm/job_5", "/slurm/job_6"];

/// What the driver shows. Each process is on one GPU, comes once and goes once.
struct Machine {
    order: Vec<char>,
    running: std::ops::Range<usize>,
    trouble: Option<(char, &'static str)>,
}

impl Machine {
    fn index_of(&self, gpu: char) -> usize {
        self.order.iter().position(|&known| known == gpu).unwrap()
    }

    /// GPU d has no process, and leaves the count or comes back.
    fn toggle_spare(&mut self) {
        match self.order.contains(&'d') {
            true => self.order.retain(|&gpu| gpu != 'd'),
            false => self.order.push('d'),
        }
    }

    fn scenario(&self, workers: &[Program]) -> String {
        let process = |place: usize| {
            format!("process gpu={} pid={} sm=30\n", self.index_of(['a', 'b', 'c'][place % 3]), workers[place].pid())
        };
        let trouble = self.trouble.map(|(gpu, fault)| format!("fault gpu={} {fault}\n", self.index_of(gpu)));
        gpus_named(&String::from_iter(&self.order))
            + &self.running.clone().map(process).collect::<String>()
            + &trouble.unwrap_or_default()
    }
}

fn all_totals(maps: &Maps) -> BTreeMap<(&'static str, u64), Vec<u64>> {
    let of_map = |map| maps.keys(map).into_iter().map(move |id| ((map, id), maps.get(map, id).unwrap().pick(TOTALS)));
    ["gpu_cgroup_tree", "gpu_workload"].into_iter().flat_map(of_map).collect()
}

fn info_of(maps: &Maps, uuid: &str) -> Record {
    (0..16).map(|index| maps.info(index)).find(|info| info.text("uuid") == uuid).expect(uuid)
}

#[test]
fn kills_stops_reboots_and_renumbering_lose_nothing_and_invent_nothing() {
    let mut exits = 0;
    for seed in 0..12 {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let mut machine = Machine { order: vec!['a', 'b', 'c', 'd'], running: 0..0, trouble: None };
        let Node { mut rig, cgroups, workers } =
            Node::start_with(&JOBS, &machine.scenario(&[]), |command, sandbox| _ = command.arg(sandbox.state_dir()));
        let (started_ns, mut before, mut xids, mut is_faulted) = (rig.now(), BTreeMap::new(), 0, false);
        for _ in 0..16 {
            match random.u8(..7) {
                0 | 1 => machine.running.end = JOBS.len().min(machine.running.end + 1),
                2 => machine.running.start = machine.running.end.min(machine.running.start + 1),
                3 => {
                    let fault = ["code=15", "code=10", "stall=1"][random.usize(..3)];
                    machine.trouble = machine.trouble.xor(Some((machine.order[random.usize(..3)], fault)));
                }
                4 if machine.trouble.is_none() => {
                    rig.run(6000);
                    rig.set(&(machine.scenario(&workers) + &format!("xid gpu={} code=48", machine.index_of('a'))));
                    rig.run(300);
                    (xids, is_faulted) = (xids + 1, true);
                }
                5 => rig.signal(Signal::SIGUSR1),
                _ => {}
            }
            rig.set(&machine.scenario(&workers));
            rig.run(random.u64(..3) * 900);
            let mut left = match random.u8(..12) {
                _ if machine.trouble.is_some() => rig.crash_after(random.usize(1..16)),
                0 | 1 => rig.end(Signal::SIGTERM),
                2..=4 => rig.end(Signal::SIGTERM).without_pins(),
                5 => {
                    // A power cut. It ends the processes, and mends the GPUs.
                    (machine.running.start, xids, is_faulted) = (machine.running.end, 0, false);
                    before.clear();
                    rig.crash_after(random.usize(1..16)).rebooted()
                }
                _ => rig.crash_after(random.usize(1..16)),
            };
            if random.u8(..6) == 0 && machine.trouble.is_none() {
                machine.toggle_spare();
            }
            random.shuffle(&mut machine.order);
            left.driver.set(&machine.scenario(&workers));
            if random.bool() {
                left = left.crash_at_start(random.u64(..500), random.usize(1..16));
            }
            rig = left.restart(random.u64(..3000), &machine.scenario(&workers));
            rig.run(1000);

            let now = all_totals(&rig.maps);
            for (key, earlier) in &before {
                assert!(now[key].iter().zip(earlier).all(|(now, earlier)| now >= earlier), "{key:?} fell");
            }
            for job in JOBS.map(|job| cgroups.id(job)) {
                let counted =
                    ["gpu_cgroup_tree", "gpu_workload"].map(|map| now.get(&(map, job)).map(|it| it[0] + it[3]));
                assert!(counted.iter().all(|&counted| counted <= Some(rig.now() - started_ns)), "{counted:?}");
            }
            let info = info_of(&rig.maps, "GPU-a");
            assert_eq!(info["xid_count"], xids);
            assert!(!is_faulted || info["fault_causes"] & FAULT_XID != 0, "the fault has cleared");
            for gpu in ['a', 'b', 'c', 'd'] {
                let info = info_of(&rig.maps, &format!("GPU-{gpu}"));
                let is_missing = info["fault_causes"] & FAULT_MISSING != 0;
                // While a GPU cannot say who it is, it may be any of them.
                assert!(is_missing != machine.order.contains(&gpu) || machine.trouble.is_some(), "{gpu}");
                assert!(gpu == 'a' || info["xid_count"] == 0, "{gpu}");
            }
            before = now;
        }
        rig.set(&gpus_named(&String::from_iter(&machine.order)));
        rig.run(10_000);
        let events = rig.sandbox.events();
        for worker in &workers {
            let own: Vec<_> =
                events.iter().filter(|event| event["pid"] == worker.pid()).map(|it| &it["event"]).collect();
            // One that came and went while its GPU was silent was never seen.
            assert!(own.is_empty() || own == ["process_start", "process_exit"], "{own:?}");
        }
        exits += events.iter().filter(|event| event["event"] == "process_exit").count();
        assert!(events.iter().zip(1..).all(|(event, sequence)| event["sequence"] == sequence));
    }
    assert!(exits > 12);
}

#[test]
fn a_kill_at_any_write_of_the_first_snapshot_keeps_totals_and_faults() {
    for writes in 1..14 {
        let node = Node::start(&["/a.service"], "process pid=$0 sm=30");
        node.set("process pid=$0 sm=30\nxid code=48");
        node.rig.run(2000);
        let rig = node.rig.end(Signal::SIGKILL).crash_at_start(100, writes).restart(100, "");
        assert_eq!(rig.maps.info(0).pick("health xid_count"), [HEALTH_FAULTED, 1], "{writes}");
        assert_eq!(rig.maps.get("gpu_cgroup_tree", node.cgroups.id("/a.service")).unwrap()["held_ns"], 2 * SECOND);
    }
}

#[test]
fn a_gpu_that_was_silent_or_waited_for_keeps_its_fault() {
    for (silence, length_ms) in [("fault gpu=0 code=10", 2000), ("fault gpu=1 code=27", 1400), ("fault code=27", 4000)]
    {
        let rig = Rig::start_with_arguments("driver gpus=2", "--idle-if-no-gpu --keep-pins");
        rig.set("driver gpus=2\nxid gpu=0 code=74");
        rig.run(500);
        rig.set(&format!("driver gpus=2\n{silence}"));
        rig.run(length_ms);
        let rig = rig.end(Signal::SIGTERM).restart(100, "driver gpus=2");
        rig.run(3000);
        assert_eq!(rig.maps.info(0)["health"], HEALTH_FAULTED, "{silence}");
    }
}

#[test]
fn a_restart_while_released_gives_one_start_one_exit_and_unobserved_time() {
    let node = Node::start(&["/a.service", "/b.service"], "process pid=$0\nprocess pid=$1");
    node.rig.run(1000);
    node.rig.signal(Signal::SIGUSR1);
    node.rig.run(2000);
    let node = node.restart(Signal::SIGTERM, 3000, "process pid=$0");
    node.rig.run(2000);
    let counts = ["process_start", "process_exit"].map(|kind| node.rig.sandbox.events_of(kind).len());
    assert_eq!(counts, [2, 1]);
    let [held, unobserved] = node.totals("/a.service", "held_ns unobserved_ns")[..] else { panic!() };
    assert!(
        held.abs_diff(3 * SECOND) <= 200 * MS && unobserved.abs_diff(5 * SECOND) <= 200 * MS,
        "{held} {unobserved}"
    );
}

#[test]
fn quick_restarts_count_no_more_time_than_went_by_at_any_interval() {
    for interval in ["50ms", "500ms", "2s", "10s"] {
        let flag = format!("--poll-interval={interval}");
        let mut node = Node::start_with(&["/a.service"], "process pid=$0", |command, _| _ = command.arg(flag));
        let started_ns = node.rig.now() - 50 * MS;
        for _ in 0..3 {
            node.rig.run(900);
            node = node.restart(Signal::SIGTERM, 50, "process pid=$0");
        }
        let counted: u64 = node.totals("/a.service", "held_ns unobserved_ns").iter().sum();
        assert!((2 * SECOND..=node.rig.now() - started_ns).contains(&counted), "{counted} at {interval}");
    }
}

#[test]
fn repeats_of_an_xid_that_are_held_back_are_written_at_the_end() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let rig = Rig::start_with_arguments("", "--keep-pins");
        rig.set("xid code=13");
        rig.run(200);
        rig.set("xid code=13 count=51");
        rig.run(200);
        let rig = rig.end(signal).restart(100, "");
        rig.run(1000);
        let counts = rig.sandbox.events_of("xid").into_iter().map(|event| event["count"].as_u64().unwrap());
        assert_eq!(counts.sum::<u64>(), 51, "{signal}");
    }
}

#[test]
fn a_daemon_that_waits_on_old_maps_is_said_to_wait_by_every_tool() {
    let rig = Rig::start_with_arguments("", "--idle-if-no-gpu --keep-pins");
    let rig = rig.end(Signal::SIGTERM).restart(100, "fault call=Init code=9");
    for tool in ["--health", "--gpu-health", "--gpu-health --format=brief", "--dump --format=table"] {
        assert_contains(&rig.tool(tool).stdout, &["waiting for a GPU"]);
    }
}

#[test]
fn the_stamp_is_stale_before_the_state_says_why() {
    let rig = Rig::start("process pid=100");
    rig.daemon.signal(Signal::SIGUSR1);
    rig.each_write(200, || {
        assert!(rig.maps.status()["state"] == STATE_PUBLISHING || rig.now() - rig.maps.stamp() > 300 * MS);
    });
    assert_eq!(rig.maps.status()["state"], STATE_RELEASED);
}
