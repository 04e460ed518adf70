//! The bill: whose it is, how shared GPUs are divided, and the line that closes it.

use crate::allocation::{CHECKPOINT, JOB, JOB_FILE, UID, start, uuid, workloads};
use crate::allocation_evidence::checkpoint_of;
use crate::support::{Node, Rig, SECOND, assert_contains, with_pids};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::fs::File;
use std::io::read_to_string;

pub fn final_lines(log: &str) -> Vec<Value> {
    log.lines().filter(|line| line.starts_with('{')).map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn seconds(workload: &Value, part: &str) -> f64 {
    workload["bill"][format!("{part}_ns")].as_f64().unwrap() / SECOND as f64
}

fn sum(workloads: &[Value], part: &str) -> f64 {
    workloads.iter().map(|workload| seconds(workload, part)).sum()
}

/// Allocations are read once a second, and the totals of a workload without a process are published as often.
#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 2.0, "{found} is not {expected}");
}

/// Job 101 has had GPU 0 for 20 s, and kept it 40% busy.
fn node_with_job() -> Node {
    let node = start(&[&format!("{JOB}/step_0")], "");
    node.rig.run(1000);
    node.cgroups.populate(JOB, true);
    node.rig.sandbox.write(JOB_FILE, "job=101\nuser=ada\naccount=physics\ngpus=0");
    node.set("driver gpus=4\ngpu sm=40 energy_since_ms=1\nprocess pid=$0 sm=40");
    node.rig.run(20_000);
    node
}

fn end_job(node: &Node) {
    node.set("driver gpus=4");
    node.cgroups.remove(JOB);
}

#[test]
fn a_job_has_its_user_and_account_everywhere() {
    let node = node_with_job();
    assert_contains(&node.rig.tool("--workloads").stdout, &["USER", "ACCOUNT", " ada ", " physics "]);
    assert_contains(&node.rig.tool("--report=101").stdout, &["GPU report for job 101, user ada, account physics\n"]);
    let metrics = node.rig.tool("--dump --format=prometheus").stdout;
    assert_contains(&metrics, &[r#"team="physics",user="ada",account="physics"} 1"#, r#"user="ada",use="busy"} 7.9"#]);
    let job = &workloads(&node)[0];
    assert_eq!(json!([job["user"], job["account"], job["team"]]), json!(["ada", "physics", "physics"]));
    assert_eq!(job["bill"]["energy_mj"], job["energy_mj"]);
}

#[test]
fn no_name_of_an_account_can_spoil_the_file_or_the_line() {
    let node = start(&[], "");
    node.cgroups.populate(JOB, true);
    node.rig.sandbox.write(JOB_FILE, format!("job=101\ngpus=0\naccount=a\"\\\x1b[2J\u{202e}{}", "é".repeat(200)));
    node.rig.run(5000);
    let shown = workloads(&node)[0]["account"].clone();
    end_job(&node);
    node.rig.run(12_000);
    assert!(shown.as_str().unwrap().starts_with(r#"a"\\x1b[2J\u{202e}é"#), "{shown}");
    assert_eq!(final_lines(&node.rig.daemon.log())[0]["account"], shown);
}

#[test]
fn a_shared_gpu_is_divided_and_its_idle_time_too() {
    for count in 1..=4 {
        let uids: Vec<String> = (0..count).map(|pod| format!("{pod}{}", &UID[1..])).collect();
        let ids: Vec<String> = (0..count).map(|replica| format!("{}::{replica}", uuid(0))).collect();
        // A monitor has the GPU open too.
        let node = start(&[&format!("/kubepods/pod{}/main", uids[0]), "/monitor.service"], "");
        let given: Vec<_> = uids.iter().zip(&ids).map(|(uid, id)| (&**uid, "nvidia.com/gpu.shared", &**id)).collect();
        node.rig.sandbox.write(CHECKPOINT, checkpoint_of(&given, &[]));
        for (team, uid) in uids.iter().enumerate() {
            node.cgroups.populate(&format!("/kubepods/pod{uid}"), true);
            node.rig.sandbox.write(&format!("host/var/log/pods/team{team}_pod_{uid}/main"), "");
        }
        node.set("driver gpus=4\ngpu sm=60\nprocess pid=$0 sm=60\nprocess pid=$1 sm=0");
        node.rig.run(100_000);
        let all = workloads(&node);
        let totals = ["allocated", "unallocated", "busy", "wasted"].map(|part| sum(&all, part));
        assert!(totals[0] + totals[1] <= 100.0, "{totals:?}");
        totals.into_iter().zip([100.0, 0.0, 60.0, 40.0]).for_each(|(found, expected)| assert_near(found, expected));
        let first = all.iter().find(|workload| workload["team"] == "team0").unwrap();
        assert_near(seconds(first, "allocated"), 100.0 / count as f64);
        assert_near(seconds(first, "busy"), 60.0);
    }
}

#[test]
fn instances_nested_workloads_and_mere_holders_are_billed_once() {
    let inner = format!("/kubepods/pod{UID}/slurmstepd.scope/job_101");
    let node = start(&[&inner, "/a.service", "/b.service"], "gpu index=3 mig=1");
    let others = ["1", "2", "3"].map(|first| format!("{first}{}", &UID[1..]));
    let instances = ["MIG-3-5-0::0", "MIG-3-5-0::1", "MIG-3-6-0"];
    let whole = uuid(0);
    let mut given = vec![(UID, "nvidia.com/gpu", &*whole)];
    given.extend(others.iter().zip(instances).map(|(uid, id)| (&**uid, "nvidia.com/mig", id)));
    given.iter().for_each(|(uid, ..)| _ = node.cgroups.populate(&format!("/kubepods/pod{uid}"), true));
    node.cgroups.populate(&inner, true);
    node.rig.sandbox.write(CHECKPOINT, checkpoint_of(&given, &[]));
    node.rig.sandbox.write(JOB_FILE, "job=101\ngpus=0");
    node.set("driver gpus=4\ngpu index=3 mig=1\nprocess pid=$0 sm=40\nprocess gpu=1 pid=$1\nprocess gpu=1 pid=$2");
    node.rig.run(100_000);
    let report = |name: &str| node.rig.json(&format!("--report={name}"));
    assert_near(seconds(&report("101"), "allocated"), 100.0);
    assert_eq!(["allocated", "busy"].map(|part| seconds(&report(UID), part)), [0.0, 0.0]);
    assert_near(seconds(&report("a.service"), "unallocated"), 50.0);
    for (uid, sharers) in others.iter().zip([2.0, 2.0, 1.0]) {
        let pod = report(uid);
        assert_near(seconds(&pod, "allocated") * sharers, pod["allocated_ns"].as_f64().unwrap() / SECOND as f64);
    }
}

#[test]
fn a_nodes_bills_never_exceed_its_gpus_and_never_fall() {
    const PARTS: [&str; 5] = ["allocated", "unallocated", "busy", "wasted", "unknown"];
    let jobs = [1, 2, 3, 4].map(|job| format!("/slurmstepd.scope/job_{job}"));
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut node = start(&jobs.each_ref().map(String::as_str), "driver gpus=2");
        let (began_ns, mut before) = (node.rig.now(), [0.0; 5]);
        for _ in 0..25 {
            let mut scenario = format!("driver gpus=2\ngpu sm={}\n", random.u8(..=100));
            for (place, job) in jobs.iter().enumerate() {
                node.cgroups.populate(job, true);
                let gpus = ["", "0", "1", "0,1", "0,1", "damaged"][random.usize(..6)];
                node.rig.sandbox.write(&format!("{JOB_FILE}{place}"), format!("job={}\ngpus={gpus}", place + 1));
                if random.bool() {
                    scenario += &format!("process gpu={} pid=${place} sm={}\n", random.u8(..2), random.u8(..60));
                }
            }
            node = match random.u8(..8) {
                0 => node.restart(Signal::SIGKILL, random.u64(..5000), &scenario),
                1 => node.stop_and_start(random.u64(..5000), &scenario),
                _ => node,
            };
            node.set(&scenario);
            node.rig.run(random.u64(1..40) * 100);
            let all = workloads(&node);
            let now @ [allocated, unallocated, busy, wasted, unknown] = PARTS.map(|part| sum(&all, part));
            let capacity = 2.0 * (node.rig.now() - began_ns) as f64 / SECOND as f64;
            assert!(
                allocated + unallocated <= capacity && busy + wasted <= capacity,
                "seed {seed}: {now:?} {capacity}"
            );
            assert!(wasted + unknown <= allocated + unallocated + 1e-6, "seed {seed}: {now:?}");
            assert!(now.iter().zip(before).all(|(now, before)| *now >= before - 1e-6), "seed {seed}");
            before = now;
        }
        assert!(before[0] > 0.0 && before[2] > 0.0 && before[3] > 0.0, "seed {seed}: {before:?}");
    }
}

#[test]
fn a_job_that_ends_gets_one_line_with_its_totals_whatever_follows() {
    let node = node_with_job();
    end_job(&node);
    node.rig.run(15_000);
    let [line] = &final_lines(&node.rig.daemon.log())[..] else { panic!("{}", node.rig.daemon.log()) };
    let job = &workloads(&node)[0];
    assert_eq!(json!([line["run"], line["bill"], line["team"]]), json!([job["run"], job["bill"], "physics"]));
    assert_eq!(json!([line["ending"], line["lacks_beginning"], line["lacks_end"]]), json!(["removed", false, false]));
    assert_near(seconds(line, "allocated"), 20.0);

    let node = node.restart(Signal::SIGKILL, 1000, "driver gpus=4");
    node.rig.run(15_000);
    let mut later = node.rig.daemon.log();
    let node = node.stop_and_start(1000, "driver gpus=4");
    node.rig.run(15_000);
    later += &node.rig.daemon.log();
    let rig = node.rig.end(Signal::SIGTERM).rebooted().restart(1000, "driver gpus=4");
    rig.run(15_000);
    assert_eq!(final_lines(&(later + &rig.daemon.log())), [] as [Value; 0]);
}

#[test]
fn a_job_that_ends_during_a_stop_or_in_a_reboot_gets_its_line_too() {
    for (is_reboot, ending) in [(false, "removed"), (true, "reboot")] {
        let Node { rig, cgroups, workers } = node_with_job();
        let seen = rig.json("--report=101");
        let left = rig.end(Signal::SIGTERM);
        cgroups.remove(JOB);
        let left = if is_reboot { left.rebooted() } else { left.without_pins() };
        let rig = left.restart(600_000, &with_pids("driver gpus=4", &workers));
        rig.run(15_000);
        let [line] = &final_lines(&rig.daemon.log())[..] else { panic!("{}", rig.daemon.log()) };
        assert_eq!(json!([line["ending"], line["lacks_end"], line["user"]]), json!([ending, true, "ada"]));
        assert_eq!((&line["run"], &line["first_seen"]), (&seen["run"], &seen["first_seen"]));
        assert_near(seconds(line, "allocated"), 20.0);
        let rig = rig.end(Signal::SIGTERM).rebooted().restart(1000, "driver gpus=4");
        rig.run(15_000);
        assert_eq!(final_lines(&rig.daemon.log()), [] as [Value; 0]);
    }
}

#[test]
fn a_daemon_that_is_killed_after_any_write_logs_each_ending_once() {
    let Node { mut rig, cgroups, .. } = start(&[], "");
    // The log outlasts its daemon for as long as it is open.
    let open_log = |rig: &Rig| File::open(format!("/proc/{}/fd/2", rig.daemon.pid())).unwrap();
    let mut logs = vec![open_log(&rig)];
    for job in 1..=25 {
        let cgroup = format!("/slurmstepd.scope/job_{job}");
        cgroups.populate(&cgroup, true);
        rig.sandbox.write(JOB_FILE, format!("job={job}\ngpus=0"));
        rig.run(2000);
        cgroups.remove(&cgroup);
        // A new daemon soon looks for the cgroups that are gone.
        rig = rig.end(Signal::SIGKILL).restart(100, "driver gpus=4");
        logs.push(open_log(&rig));
        rig = rig.crash_after(job * 5).restart(100, "driver gpus=4");
        logs.push(open_log(&rig));
    }
    rig.run(15_000);
    let lines = final_lines(&logs.into_iter().map(|log| read_to_string(log).unwrap()).collect::<String>());
    let mut jobs: Vec<u64> = lines.iter().map(|line| line["id"].as_str().unwrap().parse().unwrap()).collect();
    jobs.sort();
    assert_eq!(jobs, Vec::from_iter(1..=25));
}
