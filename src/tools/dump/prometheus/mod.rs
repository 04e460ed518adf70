//! `--format=prometheus`. docs/monitoring.md lists the metrics, and a test holds it to these files.

pub mod exposition;
mod gpus;
mod workloads;

use crate::model::Set;
use crate::schema::{KERNEL_LOG_OFF, KERNEL_LOG_READING};
use crate::support::{clock::Offset, problem::Problem};
use crate::tools::health::assessment::Assessment;
use crate::tools::view::View;
use crate::tools::workloads::NodeFiles;
use exposition::{
    Exposition, Labels,
    Unit::{Nano, Same},
    family,
};
use std::path::Path;

pub fn render(view: &Result<View, Problem>, pin_dir: &Path, node: &NodeFiles) -> String {
    let mut out = Exposition::default();
    gpus::add_node_health(&mut out, &Assessment::of(view, pin_dir, Set::default()));
    let view = view.as_ref().ok();
    let fresh = view.filter(|view| view.is_fresh());
    let help = "1 if the bridge's data was fresh. If not, only health is given.";
    out.add(family("fresh", Same, help), &Labels::default(), Some(fresh.is_some().into()));
    if let Some(view) = view {
        out.add(
            family("mock", Same, "1 if these values are made up."),
            &Labels::default(),
            Some(view.is_mock().into()),
        );
        gpus::add_health(&mut out, view);
    }
    if let Some(view) = fresh {
        bridge(&mut out, view);
        gpus::add_readings(&mut out, view);
        workloads::add(&mut out, view, node);
    }
    out.into_text()
}

fn bridge(out: &mut Exposition, view: &View) {
    let (meta, none) = (&view.records.meta, Labels::default());
    let taken_ns = Offset(meta.clock_offset_ns).to_wall(meta.last_update_boottime_ns);
    out.add(family("snapshot_timestamp_seconds", Nano, "When these values were read."), &none, Some(taken_ns));
    let Some(status) = view.status() else { return };
    let driver = none.with("version", &status.driver_version.to_string());
    out.add(family("driver_info", Same, "The driver's version."), &driver, Some(1));
    out.add(family("failed_readings_total", Same, "Readings that failed."), &none, Some(status.nvml_errors));
    out.add(family("skipped_ticks_total", Same, "Polls skipped for being late."), &none, Some(status.overruns));
    let is_reading =
        (status.kernel_log_state != KERNEL_LOG_OFF).then_some(status.kernel_log_state == KERNEL_LOG_READING);
    out.add(family("kernel_log_up", Same, "1 if the kernel log can be read."), &none, is_reading.map(u64::from));
    let dropped =
        [("gpus", status.dropped_devices), ("processes", status.dropped_pids), ("cgroups", status.dropped_cgroups)];
    for (what, count) in dropped {
        out.add(
            family("left_out", Same, "How many do not fit into the maps."),
            &none.with("what", what),
            Some(count.into()),
        );
    }
}

#[test]
fn what_is_absent_or_stale_is_left_out_and_names_stay_text() {
    use crate::tools::samples::{self, charge, held};
    let mut view = samples::view();
    charge(&mut view, "/a\"} 1\n\\.service", held(3, 1, 0));
    let render = |view| render(&view, Path::new("/no/such"), &NodeFiles::default());
    let mut stale = samples::view();
    let text = render(Ok(view));
    let labels = r#"{kind="unit",workload="a\"} 1\\x0a\\.service",cgroup_id="2"}"#;
    assert!(text.contains(&format!("\ngpu_bridge_workload_held_seconds_total{labels} 3\n")), "{text}");
    assert!(["energy", "memory", "idle_seconds"].iter().all(|absent| !text.contains(absent)), "{text}");

    stale.now_ns *= 2;
    let samples = |view| {
        let text = render(view);
        assert!(text.contains("node_health{state=\"unknown\"} 1"), "{text}");
        text.lines()
            .filter(|line| !line.starts_with('#') && !line.contains("node_health"))
            .collect::<Vec<_>>()
            .join("; ")
    };
    assert_eq!(
        [Ok(stale), Err(Problem::new("no maps", "start the bridge"))].map(samples),
        ["gpu_bridge_fresh 0; gpu_bridge_mock 0", "gpu_bridge_fresh 0"]
    );
}
