use super::{Identity, NodeFiles, identify, list, table};
use crate::host::names::Part;
use crate::schema::{ACTIVITY_IDLE, PID_VALID_MEMORY};
use crate::support::clock::SECOND;
use crate::tools::samples::{self, CONTAINER_ID, NOW_NS, charge, expand, held};
use crate::tools::{activity::Activity, view::View};

fn identity(path: &str, node: &NodeFiles) -> Identity {
    identify(&expand(path).trim_end_matches('/').split('/').map(String::from).collect::<Vec<_>>(), node)
}

fn labels(view: &View) -> Vec<String> {
    list(view, &NodeFiles::default()).iter().map(|workload| workload.identity.label()).collect()
}

#[test]
fn every_runtime_and_cgroup_driver_gives_the_pod_and_its_container() {
    let paths = [
        "/kubepods/podPOD/ID",
        "/kubepods/burstable/podPOD/ID",
        "/kubepods/besteffort/podPOD/crio-ID",
        "/kubepods.slice/kubepods-podPOD_.slice/cri-containerd-ID.scope",
        "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podPOD_.slice/crio-ID.scope/container",
        "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podPOD_.slice/docker-ID.scope",
        "/system.slice/containerd.service/kubepods-burstable-podPOD_.slice:cri-containerd:ID",
        "/docker/ID/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-podPOD_.slice/cri-containerd-ID.scope",
        "/kubepods/podPOD/ID/system.slice/inner.service",
    ];
    for path in paths {
        let found = identity(path, &NodeFiles::default());
        assert_eq!((found.label(), found.part.unwrap().id), (expand("pod POD"), CONTAINER_ID.into()), "{path}");
    }
}

#[test]
fn other_paths_are_named_by_their_shape() {
    let cases = [
        ("/kubepods/pod0123456789abcdef0123456789abcdef", "pod 0123456789abcdef0123456789abcdef"),
        ("/docker/ID", "container 4e1f0c9ab7d2"),
        ("/system.slice/docker-ID.scope/init.scope", "container 4e1f0c9ab7d2"),
        ("/machine.slice/libpod-ID.scope/container", "container 4e1f0c9ab7d2"),
        ("/machine.slice/libpod-conmon-ID.scope", "libpod-conmon-ID.scope"),
        ("/system.slice/slurmstepd.scope/job_42/step_0/user/task_3", "job 42.0"),
        ("/system.slice/n1_slurmstepd.scope/job_42/step_batch/user/task_special", "job 42.batch"),
        ("/system.slice/slurmstepd.scope/s8FR2K0M9QZT00/step_extern/user/task_0", "job s8FR2K0M9QZT00.extern"),
        ("/slurm/uid_1000/job_42", "job 42"),
        ("/system.slice/slurmstepd.scope/system", "slurmstepd.scope"),
        ("/user.slice/user-1000.slice/user@1000.service/app.slice/notebook.service/kernel", "notebook.service"),
        ("/system.slice/_cpu.service", "cpu.service"),
        ("/batch/job_42", "/batch/job_42"),
        ("/system.slice/slurm-tests.service/job_42", "slurm-tests.service"),
        ("/user.slice/user-1000.slice/user@1000.service/app.slice/slurmstepd.scope/job_42", "slurmstepd.scope"),
        ("/podcasts/s8FR2K0M9QZT00", "/podcasts/s8FR2K0M9QZT00"),
        ("/", "/"),
    ];
    for (path, label) in cases {
        assert_eq!(identity(path, &NodeFiles::default()).label(), expand(label));
    }
}

#[test]
fn either_of_kubelets_directories_names_a_pod() {
    let pods = ["junk".into(), expand("a_b_c_POD"), expand("vision_trainer-0_POD")];
    let by_pod = identity("/kubepods/podPOD/ID", &NodeFiles::of(&pods, &[]));
    assert_eq!((by_pod.label(), by_pod.part.unwrap().name), ("pod vision/trainer-0".into(), None));

    let mut view = samples::view();
    charge(&mut view, "/kubepods-besteffort-podPOD_.slice:cri-containerd:ID", held(1, 1, 0));
    let found = list(&view, &NodeFiles::of(&[], &[expand("trainer-0_vision_main-gpu-ID.log")]));
    assert_eq!(found[0].identity.label(), "pod vision/trainer-0");
    assert_eq!(found[0].parts, [Part { id: CONTAINER_ID[..14].into(), name: Some("main-gpu".into()) }]);
}

#[test]
fn the_most_wasteful_come_first_and_unknown_time_is_no_waste() {
    let mut view = samples::view();
    charge(&mut view, "/system.slice/unjudged.service", held(900, 0, 900));
    charge(&mut view, "/system.slice/partly.service", held(500, 10, 480));
    charge(&mut view, "/slurm/job_7/step_0/user/task_0", held(25, 5, 0));
    charge(&mut view, "/slurm/job_7/step_0/user/task_1", held(25, 5, 0));
    let expected = "\
WORKLOAD          GPUS  MEMORY    HELD  BUSY  WASTED  UNKNOWN  ENERGY  NOW
job 7             0          -  50.0 s   20%  40.0 s    0.0 s       -  unknown
partly.service    0          -   8 min   50%  10.0 s    8 min       -  unknown
unjudged.service  0          -  15 min     -       -   15 min       -  unknown
";
    let found = list(&view, &NodeFiles::default());
    assert_eq!(table::render(&view, &found, 80), expected);
    assert_eq!(found[0].parts.len(), 1);
}

#[test]
fn stale_data_keeps_its_totals_but_is_never_idle() {
    let mut view = samples::view();
    charge(&mut view, "/a.service", |cgroup| {
        held(60, 0, 0)(cgroup);
        cgroup.valid_fields = PID_VALID_MEMORY;
        cgroup.activity = ACTIVITY_IDLE;
        cgroup.idle_since_boottime_ns = NOW_NS - 9 * SECOND;
    });
    let seen = |view: &View| {
        let found = list(view, &NodeFiles::default());
        (found[0].activity, found[0].memory, found[0].wasted_ns())
    };
    assert_eq!(seen(&view), (Activity::Idle { for_ns: 9 * SECOND }, Some(0), Some(60 * SECOND)));
    view.now_ns += SECOND;
    assert_eq!(seen(&view), (Activity::Unknown, None, Some(60 * SECOND)));
}

#[test]
fn only_published_workloads_are_listed_and_one_that_contains_others_says_so() {
    let mut view = samples::view();
    charge(&mut view, "/unpublished.service", held(1, 0, 0));
    view.records.workloads.clear();
    charge(&mut view, "/kubepods/podPOD", held(1, 0, 0));
    assert_eq!(labels(&view), [expand("pod POD")]);
    charge(&mut view, "/", held(1, 0, 0));
    let found = list(&view, &NodeFiles::default());
    assert_eq!(
        found.iter().map(|found| (&found.path[..1], found.has_nested)).collect::<Vec<_>>(),
        [("/", true), ("/", false)]
    );
}

#[test]
fn a_damaged_tree_is_still_listed() {
    let mut view = samples::view();
    let leaf = charge(&mut view, "/a/b.service", held(1, 0, 0));
    view.records.cgroup_tree[0].1.parent_id = leaf;
    view.records.cgroup_tree[2].1.process_count += 1;
    assert_eq!(labels(&view), ["b.service"]);
}
