//! "Nobody's" and "without an allocation" are claims, and need every source that could have said otherwise.

use crate::allocation::{CHECKPOINT, JOB, JOB_FILE, UID, allocated_gpus, start, uuid, workloads};
use crate::support::sysfs::{self, Card};
use crate::support::{Node, SECOND, assert_contains};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::fs;

const KUBELET: &str = "host/var/lib/kubelet";
const OTHER_UID: &str = "11111111-7d14-4b6e-9a21-5c8e7b40d913";

/// Each item is a pod's UID, a resource and an id.
pub fn checkpoint_of(given: &[(&str, &str, &str)], registered: &[String]) -> String {
    let entry = |&(uid, resource, id): &(&str, &str, &str)| json!({"PodUID": uid, "ResourceName": resource, "DeviceIDs": {"-1": [id]}});
    let entries = Value::from_iter(given.iter().map(entry));
    json!({"Data": {"PodDeviceEntries": entries, "RegisteredDevices": {"nvidia.com/gpu": registered}}}).to_string()
}

fn dra_state(driver: &str, devices: &[&str]) -> String {
    let devices = Value::from_iter(devices.iter().map(|name| json!({"DeviceName": name})));
    let claim = json!({"ClaimUID": "c1", "PodUIDs": {UID: {}}, "DriverState": {driver: {"Devices": devices}}});
    let data = json!({"apiVersion": "checkpoint.dra.kubelet.k8s.io/v1", "ClaimInfoStateList": [claim]}).to_string();
    json!({"Data": data, "Checksum": crc32fast::hash(data.as_bytes())}).to_string()
}

/// The pod has a process on GPU 1, and all of kubelet's directory can be seen.
fn node_with_pod() -> Node {
    let node = start(&[&format!("/kubepods/pod{UID}/main")], "process gpu=1 pid=$0");
    node.cgroups.populate(&format!("/kubepods/pod{UID}"), true);
    fs::create_dir_all(node.rig.sandbox.path(&format!("{KUBELET}/pods"))).unwrap();
    node
}

/// The first workload's GPUs, those that it holds without an allocation, and those that are nobody's.
fn claims(node: &Node) -> Value {
    let allocated = allocated_gpus(node);
    let document = node.rig.json("--workloads");
    json!([allocated, document["workloads"][0]["gpus_without_allocation"], document["unallocated_gpus"]])
}

#[test]
fn an_id_that_cannot_be_read_may_be_any_gpu_unless_its_resource_is_none() {
    let node = node_with_pod();
    let (unknown, accused) = (json!([null, null, null]), json!([[], [1], [0, 1, 2, 3]]));
    let shared_by_hami = format!("{}-3", uuid(1));
    for (resource, id, expected) in [
        ("example.com/slice", "slice-7f3a", &unknown),
        ("rdma/hca_shared_devices_a", "17", &accused),
        ("nvidia.com/gpu", &shared_by_hami, &unknown),
        ("nvidia.com/hostdev", "0000:3b:00.2", &accused),
        ("aliyun.com/gpu-memory", "x-_-3", &unknown),
        ("gpu.intel.com/i915_monitoring", "all", &accused),
    ] {
        node.rig.sandbox.write(CHECKPOINT, checkpoint_of(&[(UID, resource, id)], &[]));
        assert_eq!(claims(&node), *expected, "{resource}");
        let metrics = node.rig.tool("--dump --format=prometheus").stdout;
        assert_eq!(metrics.contains("gpu_bridge_gpu_allocated{"), *expected == accused, "{resource}");
    }
    let given = [(UID, "nvidia.com/gpu", &*uuid(0)), (UID, "example.com/slice", "slice-7f3a")];
    node.rig.sandbox.write(CHECKPOINT, checkpoint_of(&given, &[]));
    assert_eq!(claims(&node), json!([[0], [], null]), "what can be read still counts");
    assert_eq!(node.rig.daemon.log().matches("has example.com/slice, which may be any GPU").count(), 1);
}

#[test]
fn a_dra_claim_of_an_unknown_driver_or_in_a_hidden_file_is_unknown() {
    let node = node_with_pod();
    let state = format!("{KUBELET}/dra_manager_state");
    for (driver, device, expected) in [
        ("gpu.example.com", "gpu-1", json!([null, null, null])),
        ("compute-domain.nvidia.com", "channel-0", json!([[], [1], [0, 1, 2, 3]])),
        ("gpu.nvidia.com", "gpu-vfio-1", json!([null, null, null])),
    ] {
        node.rig.sandbox.write(&state, dra_state(driver, &[device]));
        assert_eq!(claims(&node), expected, "{driver}");
    }

    let node = node_with_pod();
    fs::remove_dir(node.rig.sandbox.path(&format!("{KUBELET}/pods"))).unwrap();
    node.rig.sandbox.write(CHECKPOINT, checkpoint_of(&[], &[uuid(0)]));
    assert_eq!(claims(&node), json!([null, null, [0]]), "only a device plugin can give out GPU 0");
    assert_contains(
        &node.rig.tool("--workloads").stdout,
        &["unknown for GPUs 1-3: the bridge cannot see all of kubelet's"],
    );
    node.rig.sandbox.write(CHECKPOINT, checkpoint_of(&[], &[0, 1, 2, 3].map(uuid)));
    assert_eq!(claims(&node), json!([[], [1], [0, 1, 2, 3]]));
}

#[test]
fn job_files_do_not_vouch_for_a_pods_gpu() {
    let node = start(&[&format!("/kubepods/pod{UID}/main")], "process gpu=1 pid=$0");
    node.rig.sandbox.write(JOB_FILE, "job=101\ngpus=0");
    assert_eq!(claims(&node), json!([null, null, null]));
    assert_contains(&node.rig.tool("--workloads").stdout, &["no source covers a pod or job that runs here"]);
}

#[test]
fn the_ids_of_amds_and_intels_own_plugins_are_understood() {
    let mut amd_render = 0;
    let node = Node::start_with(&[], "driver gpus=1", |command, sandbox| {
        sysfs::mount_empty(sandbox);
        amd_render = Card::amd(1, "0000:03:00.0").render_minor;
        Card::xe(2, "0000:04:00.0");
        sandbox.write(&format!("{KUBELET}/pods/none"), "");
        command.arg("--vendors=all").arg("--host-path").arg(sandbox.path("host"));
    });
    node.cgroups.populate(&format!("/kubepods/pod{UID}"), true);
    node.rig.sandbox.write(CHECKPOINT, checkpoint_of(&[(UID, "gpu.intel.com/xe", "card2-7")], &[]));
    assert_eq!(allocated_gpus(&node), json!([2]));
    node.rig.sandbox.write(CHECKPOINT, checkpoint_of(&[], &[]));
    let amd = format!("gpu-1-{amd_render}");
    for (driver, device, gpu) in [("gpu.amd.com", &*amd, 1), ("gpu.intel.com", "0000-04-00-0-0xe2ff", 2)] {
        node.rig.sandbox.write(&format!("{KUBELET}/dra_manager_state"), dra_state(driver, &[device]));
        assert_eq!(allocated_gpus(&node), json!([gpu]), "{driver}");
    }
}

#[test]
fn device_plugins_are_found_wherever_kubelets_directory_is() {
    for checkpoint in [CHECKPOINT, "host/data/kubelet/device-plugins/kubelet_internal_checkpoint"] {
        let node = Node::start_with(&[], "driver gpus=4", |command, sandbox| {
            sandbox.write(checkpoint, checkpoint_of(&[(UID, "nvidia.com/gpu", &uuid(2))], &[]));
            command.arg("--kubelet-dir=/data/kubelet").arg("--host-path").arg(sandbox.path("host"));
        });
        node.cgroups.populate(&format!("/kubepods/pod{UID}"), true);
        assert_eq!(allocated_gpus(&node), json!([2]), "{checkpoint}");
    }
}

#[test]
fn a_monitor_with_admin_access_is_allocated_nothing() {
    let results = json!([{"device": "gpu-7", "adminAccess": true}, {"device": "gpu-8", "adminAccess": true}]);
    let nvidia = json!({"preparedClaims": {"c1": {"status": {"allocation": {"devices": {"results": results}}}}}});
    let on_bus = "000f-a1-00-0-0x56c0";
    let intel =
        json!({"c1": {"PreparedDevices": [{"AdminAccess": true, "KubeletpluginDevice": {"DeviceName": on_bus}}]}});
    for (driver, devices, file, record) in [
        ("gpu.nvidia.com", &["gpu-7", "gpu-8"][..], "checkpoint.json", json!({"v1": nvidia})),
        ("gpu.nvidia.com", &["gpu-7", "gpu-8"], "checkpoint.json", json!({"v1": {}, "v2": nvidia})),
        ("gpu.intel.com", &[on_bus], "preparedClaims.json", json!({"PreparedClaims": intel})),
    ] {
        let node = start(&[], "");
        let file = format!("{KUBELET}/plugins/{driver}/{file}");
        node.cgroups.populate(&format!("/kubepods/pod{UID}"), true);
        node.rig.sandbox.write(&file, record.to_string());
        node.rig.sandbox.write(&format!("{KUBELET}/dra_manager_state"), dra_state(driver, devices));
        assert_eq!(claims(&node), json!(["no row", null, [0, 1, 2, 3]]));
        node.rig.sandbox.write(&file, record.to_string().replace("true", "false"));
        assert_eq!(allocated_gpus(&node).as_array().unwrap().len(), devices.len());
        node.rig.sandbox.write(&file, "{");
        assert_eq!(claims(&node), json!([null, null, null]));
    }
}

#[test]
fn a_gpu_that_is_reserved_for_other_pods_is_theirs() {
    let node = start(&[&format!("/kubepods/pod{UID}/main")], "");
    node.rig.sandbox.write(&format!("host/var/log/pods/vision_trainer_{UID}/main"), "");
    node.rig
        .sandbox
        .write(&format!("host/var/log/pods/kai-resource-reservation_gpu-reservation-n1-x_{OTHER_UID}/a"), "");
    node.cgroups.populate(&format!("/kubepods/pod{OTHER_UID}"), true);
    let registered = [0, 1, 2, 3].map(uuid);
    node.rig.sandbox.write(CHECKPOINT, checkpoint_of(&[(OTHER_UID, "nvidia.com/gpu", &uuid(1))], &registered));
    node.rig.run(3000);
    node.set("driver gpus=4\nprocess gpu=1 pid=$0");
    node.rig.run(60_000);
    let [sharer, reserver] = [UID, OTHER_UID].map(|uid| node.rig.json(&format!("--report={uid}")));
    assert_eq!(
        json!([sharer["allocated_gpus"], sharer["without_allocation_ns"], reserver["unused_ns"]]),
        json!([[1], 0, 0])
    );
    let [of_sharer, of_reserver] = [sharer, reserver].map(|pod| pod["bill"]["allocated_ns"].as_u64().unwrap());
    assert!(of_sharer > 58 * SECOND && of_sharer + of_reserver <= 63 * SECOND, "{of_sharer} {of_reserver}");
    assert_eq!(node.rig.json("--workloads")["unallocated_gpus"], json!([0, 2, 3]));
    node.set("driver gpus=4\nprocess gpu=2 pid=$0");
    node.rig.run(2000);
    assert_eq!(node.rig.json(&format!("--report={UID}"))["gpus_without_allocation"], json!([2]));
}

#[test]
fn containers_outside_their_pods_slice_are_still_one_pod() {
    let slice = format!("kubepods-burstable-pod{}.slice", UID.replace('-', "_"));
    for parent in ["/system.slice", "/system.slice/containerd.service"] {
        let [pause, main, second] =
            ["a", "b", "c"].map(|id| format!("{parent}/{slice}:cri-containerd:{}", id.repeat(64)));
        let node = start(&[&main, &second], "");
        let own = node.cgroups.populate(&format!("/kubepods.slice/kubepods-burstable.slice/{slice}"), false);
        node.cgroups.populate(&pause, true);
        node.rig.sandbox.write(CHECKPOINT, checkpoint_of(&[(UID, "nvidia.com/gpu", &uuid(1))], &[]));
        assert_eq!(allocated_gpus(&node), json!([1]));
        node.set("driver gpus=4\nprocess gpu=1 pid=$0\nprocess gpu=1 pid=$1");
        node.rig.run(30_100);
        let [pod] = &workloads(&node)[..] else { panic!("{}", node.rig.tool("--workloads").stdout) };
        let figures = ["cgroup_id", "process_count", "held_ns", "without_allocation_ns"].map(|key| &pod[key]);
        assert_eq!(json!(figures), json!([own, 2, 30 * SECOND, 0]));
        assert!(pod["unused_ns"].as_u64() < Some(6 * SECOND), "{pod}");
    }
}

#[test]
fn a_namesake_outside_slurms_tree_is_not_taken_for_the_job() {
    for namesake in [
        "/slurm/job_101",
        "/slurm-tests/job_101",
        "/user.slice/user-1000.slice/user@1000.service/slurmstepd.scope/job_101",
        "/system.slice/docker.service/guest/slurmstepd.scope/job_101",
    ] {
        let node = start(&[namesake], "");
        node.cgroups.populate(namesake, true);
        let real = node.cgroups.populate(JOB, true);
        node.rig.sandbox.write(JOB_FILE, "job=101\ngpus=0");
        node.rig.run(3000);
        node.set("driver gpus=4\nprocess pid=$0");
        node.rig.run(3000);
        let report = node.rig.json("--report=101@latest");
        assert_eq!(json!([report["cgroup_id"], report["allocated_gpus"]]), json!([real, [0]]), "{namesake}");
    }
}

#[test]
fn a_damaged_job_file_touches_only_its_own_job() {
    let node = start(&[], "");
    let write = |job: u64| node.rig.sandbox.write(&format!("{JOB_FILE}{job}"), format!("job={job}\ngpus={job}"));
    for job in 1..=3 {
        node.cgroups.populate(&format!("/slurmstepd.scope/job_{job}"), true);
        write(job);
    }
    node.rig.run(10_000);
    node.rig.sandbox.write(&format!("{JOB_FILE}1"), "\0\0\0");
    for job in [2, 3] {
        fs::remove_file(node.rig.sandbox.path(&format!("{JOB_FILE}{job}"))).unwrap();
    }
    node.rig.run(15_000);
    write(3);
    node.rig.run(10_000);
    let node = node.restart(Signal::SIGKILL, 0, "driver gpus=4");
    node.rig.run(2000);
    let seconds = |job| node.rig.json(&format!("--report={job}"))["allocated_ns"].as_u64().map(|ns| ns / SECOND);
    let found = [1, 2, 3].map(seconds);
    assert!(matches!(found, [None, Some(9..=10), Some(19..=22)]), "{found:?}");
    assert_eq!(node.rig.json("--workloads")["unallocated_gpus"], json!(null));
}

#[test]
fn a_report_gives_no_good_news_that_nothing_could_have_contradicted() {
    let step = format!("{JOB}/step_0");
    let working = "driver gpus=4\ngpu sm=95 throttle=0\nprocess pid=$0 sm=95 memory=60000000000";
    let node =
        Node::start_with(&[&step], "", |command, sandbox| _ = command.arg("--host-path").arg(sandbox.path("host")));
    node.set(working);
    node.rig.run(20_000);
    assert_contains(&node.rig.tool("--report=101").stdout, &["none seen", "Whether it wasted any is unknown"]);
    node.cgroups.populate(JOB, true);
    node.rig.sandbox.write(JOB_FILE, "job=101\ngpus=0");
    node.rig.run(20_000);
    assert_contains(&node.rig.tool("--report=101").stdout, &["nothing stands out"]);

    let blind = format!("{working}\nfault call=Event code=3\nfault call=Reasons code=3");
    let node = Node::start_with(&[&step], &blind, |command, _| _ = command.arg("--kernel-log=none"));
    node.rig.run(20_000);
    let page = node.rig.tool("--report=101").stdout;
    assert_contains(
        &page,
        &[
            "Throttling: unknown",
            "Errors: unknown",
            "before the bridge first saw it",
            "Whether it wasted any is unknown",
        ],
    );
    assert_contains(&node.rig.tool("--workloads").stdout, &["+ marks totals that are too low", " s+ "]);
    let metrics = node.rig.tool("--dump --format=prometheus").stdout;
    assert!(
        metrics.lines().any(|line| line.starts_with("gpu_bridge_workload_lacks_beginning{") && line.ends_with(" 1"))
    );
    assert!(!metrics.contains("gpu_bridge_workload_xids_total"));

    let node = start(&[], "fault call=RunningProcesses code=999");
    node.cgroups.populate(JOB, true);
    node.rig.sandbox.write(JOB_FILE, "job=101\ngpus=0");
    assert_eq!((allocated_gpus(&node), &workloads(&node)[0]["unused_ns"]), (json!([0]), &json!(null)));
}
