//! The timer's metrics and alerts, with Debian's real promtool.

use super::ranks::save;
use crate::support::{PythonJob, assert_contains, built, mount_new, run};
use std::fs::{self, File};
use std::process::Command;

#[test]
#[ignore = "needs Debian's Prometheus: make test-monitoring"]
fn the_metrics_are_valid_and_the_alerts_fire_on_them() {
    let checkout = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let promtool = || Command::new(built("prometheus/usr/bin/promtool"));
    let tested = run(promtool().args(["test", "rules"]).arg(checkout.join("tests/black_box/stalls_alerts_test.yml")));
    assert_eq!(tested.code, Some(0), "{}{}", tested.stdout, tested.stderr);

    let rules = fs::read_to_string(checkout.join("packaging/monitoring/stalls-alerts.yml")).unwrap();
    let mut check = promtool();
    let job = PythonJob::start(2, "slow_storage");
    mount_new("tmpfs", "/run".as_ref());
    let [_, metrics, _] = save(&job);
    let checked = run(check.args(["check", "metrics"]).stdin(File::open(job.sandbox.path("stalls.prom")).unwrap()));
    assert_eq!(checked.code, Some(0), "{}", checked.stderr);
    assert_contains(
        &metrics,
        &rules.split_whitespace().filter(|word| word.starts_with("gpu_bridge_")).collect::<Vec<_>>(),
    );
}
