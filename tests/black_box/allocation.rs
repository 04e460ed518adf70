//! Who was given which GPU: the schedulers' files, the totals that follow, and `--report`.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

pub const UID: &str = "0f3a9c52-7d14-4b6e-9a21-5c8e7b40d913";
pub const CHECKPOINT: &str = "host/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";
pub const JOB_FILE: &str = "host/run/gpu-ebpf-bridge/allocations/job";
pub const JOB: &str = "/system.slice/slurmstepd.scope/job_101";

pub fn uuid(index: u64) -> String {
    format!("GPU-51a1a7ed-0000-4000-8000-{index:012}")
}

/// With four GPUs, and the host's files in the sandbox's folder `host`.
pub fn start(cgroups: &[&str], scenario: &str) -> Node {
    Node::start_with(cgroups, &format!("driver gpus=4\n{scenario}"), |command, sandbox| {
        std::fs::create_dir_all(sandbox.path("host/mapping")).unwrap();
        command.arg(sandbox.state_dir());
        command.arg("--host-path").arg(sandbox.path("host")).arg("--hpc-job-mapping-dir=/mapping");
    })
}

fn checkpoint(ids: &[&str]) -> String {
    let entry = json!({"PodUID": UID, "ContainerName": "main", "ResourceName": "any", "DeviceIDs": {"0": ids}});
    json!({"Data": {"PodDeviceEntries": [entry], "RegisteredDevices": {}}, "Checksum": 1}).to_string()
}

pub fn workloads(node: &Node) -> Vec<Value> {
    node.rig.json("--workloads")["workloads"].as_array().unwrap().clone()
}

/// Of the first workload, after the time in which a change must show.
pub fn allocated_gpus(node: &Node) -> Value {
    node.rig.run(5000);
    workloads(node).first().map_or(json!("no row"), |workload| workload["allocated_gpus"].clone())
}

#[test]
fn every_kind_of_device_id_is_understood_wherever_kubelet_keeps_its_cgroups() {
    let slice = format!("kubepods-pod{}.slice", UID.replace('-', "_"));
    for pod in [
        format!("/kubepods/burstable/pod{UID}"),
        format!("/docker/kind/kubelet.slice/kubelet-kubepods.slice/kubelet-{slice}"),
    ] {
        let node = start(&[], "gpu index=3 mig=1");
        node.cgroups.populate(&pod, true);
        for (ids, gpus) in [
            (&[&*uuid(0), &uuid(2)][..], json!([0, 2])),
            (&[&format!("{}::3", uuid(1))], json!([1])),
            (&["nvidia9"], json!([2])),
            (&["nvidia10/gi5"], json!([3])),
            (&["0000:00:00.0", "000f:a1:00.0"], json!([1])),
            (&["MIG-3-6-0"], json!([3])),
        ] {
            node.rig.sandbox.write(CHECKPOINT, checkpoint(ids));
            assert_eq!(allocated_gpus(&node), gpus, "{ids:?}");
        }
        node.cgroups.populate(&pod, false);
        assert_eq!(allocated_gpus(&node), json!([]), "the entry outlives its pod");
    }
}

#[test]
fn dra_claims_count_and_a_wrong_checksum_does_not() {
    let node = start(&[], "");
    node.cgroups.populate(&format!("/kubepods/pod{UID}"), true);
    let claim =
        json!({"PodUIDs": {UID: {}}, "DriverState": {"gpu.nvidia.com": {"Devices": [{"DeviceName": "gpu-8"}]}}});
    let data = json!({"apiVersion": "checkpoint.dra.kubelet.k8s.io/v1", "ClaimInfoStateList": [claim]}).to_string();
    for (error, gpus) in [(0, json!([1])), (1, json!(null))] {
        let state = json!({"Data": data, "Checksum": crc32fast::hash(data.as_bytes()) ^ error});
        node.rig.sandbox.write("host/var/lib/kubelet/dra_manager_state", state.to_string());
        assert_eq!(allocated_gpus(&node), gpus);
    }
}

#[test]
fn a_file_that_cannot_be_used_is_said_once_and_makes_allocation_unknown() {
    let good = checkpoint(&[&uuid(0)]);
    let huge = good.clone() + &" ".repeat(17 << 20);
    for (bad, cause) in [
        (Some(&good[..40]), "half written"),
        (Some(r#"{"Version": 9}"#), "format is unknown"),
        (Some(&huge), "larger than"),
        (None, "missing"),
    ] {
        let node = start(&[], "");
        node.cgroups.populate(&format!("/kubepods/pod{UID}"), true);
        node.rig.sandbox.write(CHECKPOINT, &good);
        assert_eq!(allocated_gpus(&node), json!([0]));
        match bad {
            Some(text) => node.rig.sandbox.write(CHECKPOINT, text),
            None => std::fs::remove_file(node.rig.sandbox.path(CHECKPOINT)).unwrap(),
        }
        assert_eq!(allocated_gpus(&node), json!(null));
        node.rig.run(120_000);
        assert_eq!(
            (node.rig.daemon.log().matches(cause).count(), &workloads(&node)[0]["unused_ns"]),
            (1, &json!(null))
        );
        assert_contains(&node.rig.tool("--workloads").stdout, &["Allocation is unknown"]);
        node.rig.sandbox.write(CHECKPOINT, &good);
        assert_eq!(allocated_gpus(&node), json!([0]));
        let [allocated, unused] = ["allocated_ns", "unused_ns"].map(|key| workloads(&node)[0][key].as_u64().unwrap());
        assert!(allocated > 120 * SECOND, "the allocation turned out to have lasted");
        assert!(unused < 15 * SECOND, "nobody is blamed for the time in which it was unknown");
    }
}

#[test]
fn a_job_file_means_the_same_however_it_was_saved() {
    let node = start(&[], "");
    node.cgroups.populate(JOB, true);
    let clean = "job=101\ngpus=1,2\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        " JOB = “101” # mine\n\n\tGpus = '1-2'".into(),
        b"# caf\xe9\rgpus=2; 1\rjob=101".to_vec(),
        utf16,
    ] {
        node.rig.sandbox.write(JOB_FILE, "job=101\ngpus=0");
        assert_eq!(allocated_gpus(&node), json!([0]));
        node.rig.sandbox.write(JOB_FILE, &saved);
        assert_eq!(allocated_gpus(&node), json!([1, 2]), "{}", String::from_utf8_lossy(&saved));
    }
    node.rig.sandbox.write(JOB_FILE, "job=101\ngpu=1");
    assert_eq!(allocated_gpus(&node), json!(null));
    assert_contains(&node.rig.daemon.log(), &["line 2 has the key \"gpu\""]);
}

#[test]
fn sluids_other_schedulers_jobstats_and_dcgm_exporter_all_give_allocations() {
    for (file, text, cgroup, name) in [
        (JOB_FILE, "job=7\nsluid=s8FR2K0M9QZT00\ngpus=2", "/system.slice/slurmstepd.scope/s8FR2K0M9QZT00", "7"),
        (JOB_FILE, "job=101\nsluid=s8FR2K0M9QZT00\ngpus=2", JOB, "101"),
        (JOB_FILE, "job=5.head\ncgroup=/pbs_jobs.service/5\ngpus=nvidia9", "/pbs_jobs.service/5", "5.head"),
        ("host/run/gpustat/2", "101 1000\n", JOB, "101"),
        ("host/mapping/2", "101\n", JOB, "101"),
    ] {
        let node = start(&[], "");
        node.cgroups.populate(cgroup, true);
        node.rig.sandbox.write(file, text);
        assert_eq!(allocated_gpus(&node), json!([2]), "{text}");
        assert_eq!(node.rig.json(&format!("--report={name}"))["gpus"][0]["uuid"], uuid(2));
    }
}

#[test]
fn unused_gpus_are_waste_and_the_report_says_so() {
    let jobs = ["/slurm/job_1/step_0", "/slurm/job_3/step_0"];
    let node = start(&jobs, "driver gpus=8\ngpu sm=95\nprocess gpu=0 pid=$0 sm=95\nprocess gpu=6 pid=$1 sm=95");
    for (job, gpus) in [(1, "0-3"), (2, "4,5"), (3, "")] {
        node.cgroups.populate(&format!("/slurm/job_{job}"), true);
        node.rig.sandbox.write(&format!("{JOB_FILE}{job}"), format!("job={job}\ngpus={gpus}"));
    }
    node.rig.run(60_000);
    let names: Vec<Value> = workloads(&node).iter().map(|workload| workload["name"].clone()).collect();
    assert_eq!(names, ["1", "2", "3"]);
    let table = node.rig.tool("--workloads").stdout;
    assert_contains(&table, &["Without an allocation: job 3 holds GPU 6.", "Allocated to nobody: GPUs 6-7.", "UNUSED"]);
    assert_contains(&node.rig.tool("--report=1").stdout, &["3 of 4 GPUs were never used"]);

    let report = node.rig.json("--report=1");
    let of_gpus = |key: &str| {
        report["gpus"].as_array().unwrap().iter().map(|gpu| gpu[key].as_u64().unwrap_or(0)).collect::<Vec<_>>()
    };
    assert_eq!((of_gpus("index"), of_gpus("busy_ns")), (vec![0, 1, 2, 3], vec![57 * SECOND, 0, 0, 0]));
    for key in ["allocated_ns", "unused_ns", "held_ns", "busy_ns", "energy_mj"] {
        assert_eq!(report[key], of_gpus(key).iter().sum::<u64>(), "{key}");
    }
    assert!(of_gpus("unused_ns")[1..].iter().all(|unused| (58 * SECOND..=60 * SECOND).contains(unused)));
    assert_contains(&node.rig.tool("--report=4").stderr, &["no workload is called 4", "1, 2, 3"]);
}

#[test]
fn a_pod_keeps_its_name_and_totals_without_its_logs_its_cgroup_and_the_daemon() {
    let pod = format!("/kubepods/pod{UID}");
    let node = start(&[&format!("{pod}/main")], "process pid=$0 sm=40");
    let logs = format!("host/var/log/pods/vision_trainer-0_{UID}");
    node.rig.sandbox.write(&format!("{logs}/main"), "");
    node.rig.run(5000);
    std::fs::remove_dir_all(node.rig.sandbox.path(&logs)).unwrap();
    node.set("driver gpus=4");
    node.cgroups.remove(&pod);
    node.rig.run(15_000);
    let node = node.restart(Signal::SIGKILL, 1000, "driver gpus=4");
    node.rig.run(2000);
    let report = node.rig.json("--report=vision/trainer-0");
    assert_eq!(json!([report["removed"], report["gpus"][0]["held_ns"]]), json!([true, 5 * SECOND]));
    let metrics = node.rig.tool("--dump --format=prometheus").stdout;
    assert!(
        metrics.lines().any(|line| line.contains("held_seconds_total{") && line.contains(r#"pod_namespace="vision""#))
    );
    node.rig.freeze(3_600_000);
    node.rig.run(200);
    assert_eq!(node.rig.maps.keys("gpu_workload").len() + node.rig.maps.keys("gpu_workload_device").len(), 0);
}

#[test]
fn a_job_inside_a_pod_is_the_workload_and_a_requeued_one_can_be_told_apart() {
    let inside = format!("/kubepods/pod{UID}/slurmd/system.slice/slurmstepd.scope/job_101/step_0");
    let node = start(&[&inside, &format!("{JOB}/step_0")], "process pid=$0");
    node.rig.run(1000);
    node.set("driver gpus=4\nprocess pid=$1");
    node.rig.run(2000);
    let names: Vec<Value> = workloads(&node).iter().map(|workload| workload["unique_name"].clone()).collect();
    let ids = [inside.trim_end_matches("/step_0"), JOB].map(|job| node.cgroups.id(job));
    assert!(names.len() == 2 && ids.iter().all(|id| names.contains(&json!(format!("101@{id}")))), "{names:?}");
    assert_contains(&node.rig.tool("--report=101").stderr, &["2 workloads are called 101", "101@latest"]);
    assert_eq!(node.rig.json("--report=101@latest")["cgroup_id"], ids[1]);
}

#[test]
fn jobs_in_cgroup_v1_are_explained_everywhere() {
    let node = start(&["/system.slice/slurmd.service"], "");
    let lines = "/system.slice/slurmd.service\n4:devices:/slurm/uid_1000/job_101/step_0";
    node.cgroups.report_path(node.workers[0].pid(), lines);
    node.set("driver gpus=4\nprocess pid=$0");
    node.rig.run(1000);
    let check = run(&mut node.rig.sandbox.bridge("--check --mode=mock")).stdout;
    for text in [node.rig.daemon.log(), node.rig.tool("--workloads").stdout, check] {
        assert_contains(&text, &["workloads need cgroup v2, and this host"]);
    }
}

#[test]
fn mps_clients_share_their_servers_work_as_an_estimate() {
    let scenario = "gpu sm=80 energy_since_ms=1\nprocess pid=$0 sm=80\nprocess pid=$1 lists=4\nprocess pid=$2 lists=4";
    let node = start(&["/mps.service", "/a.service", "/b.service"], scenario);
    node.rig.run(20_000);
    let [server, one, other] =
        ["/mps.service", "/a.service", "/b.service"].map(|path| node.totals(path, "busy_ns energy_mj"));
    assert!(one == other && one[0] > 7 * SECOND && server[0] < SECOND && one[1] > 4 * server[1], "{server:?} {one:?}");
    assert_contains(&node.rig.tool("--workloads").stdout, &["~ marks an estimate"]);
    assert_eq!(node.rig.json("--report=a.service")["estimated"], true);
}

#[test]
fn totals_never_fall_and_a_workloads_gpus_add_up_to_it() {
    const TOTALS: &str = "allocated_ns unused_ns unallocated_ns held_ns busy_ns unjudged_ns unobserved_ns energy_mj";
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut node = start(&[&format!("{JOB}/step_0"), &format!("{JOB}/step_1"), "/other.service"], "");
        let (id, mut before) = (node.cgroups.populate(JOB, true), vec![0; 8]);
        for _ in 0..30 {
            node.rig.sandbox.write(JOB_FILE, format!("job=101\ngpus={},{}", random.u8(..4), random.u8(..4)));
            let mut scenario = format!("driver gpus=4\ngpu sm={} energy_since_ms=1\n", random.u8(..=100));
            for place in (0..3).filter(|_| random.u8(..4) > 0).collect::<Vec<_>>() {
                scenario += &format!("process gpu={} pid=${place} sm={}\n", random.u8(..4), random.u8(..50));
            }
            if random.u8(..6) == 0 {
                node = node.restart(Signal::SIGKILL, random.u64(..2000), &scenario);
            }
            node.set(&(scenario + &random_faults(&mut random, 4).replace("call=Init", "call=Fan")));
            node.rig.run(random.u64(1..30) * 100);
            let Some(workload) = node.rig.maps.get("gpu_workload", id).map(|it| it.pick(TOTALS)) else { continue };
            let rows = node
                .rig
                .maps
                .keys("gpu_workload_device")
                .into_iter()
                .map(|key| node.rig.maps.get("gpu_workload_device", key).unwrap());
            let sums = rows.filter(|row| row["cgroup_id"] == id).fold(vec![0; 8], |sums, row| {
                sums.iter().zip(row.pick(TOTALS)).map(|(sum, part)| sum + part).collect()
            });
            assert_eq!(sums, workload, "seed {seed}");
            assert!(workload.iter().zip(&before).all(|(now, before)| now >= before), "seed {seed}");
            assert!(workload[1] <= workload[0] && workload[4] <= workload[3], "seed {seed}");
            before = workload;
        }
        assert!(before[..5].iter().all(|&total| total > 0), "seed {seed}: {before:?}");
    }
}
