//! The metrics, the alerts and the dashboard, with Debian's real node_exporter and Prometheus.

use crate::busy_node::{BusyNode, POD};
use crate::support::*;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
const PROMETHEUS: &str = "127.0.0.1:9090";

/// Returns once each metric of the manual is there.
fn all_metrics(node: &BusyNode) -> String {
    let mut text = String::new();
    eventually("every metric", || {
        text = run(&mut node.tool("--dump --format=prometheus")).stdout;
        documented_metrics().is_subset(&metrics_in(&text))
    });
    text
}

fn metrics_in(exposition: &str) -> BTreeSet<String> {
    exposition
        .lines()
        .filter_map(|line| Some(line.strip_prefix("# TYPE gpu_bridge_")?.split(' ').next()?.into()))
        .collect()
}

fn checkout_file(path: &str) -> String {
    fs::read_to_string(format!("{CHECKOUT}/{path}")).unwrap()
}

fn documented_metrics() -> BTreeSet<String> {
    let manual = checkout_file("docs/monitoring.md");
    let first_cells = manual.split("## Metrics").nth(1).unwrap().lines().filter_map(|line| line.split('|').nth(1));
    first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(String::from).collect()
}

fn debian(program: &str) -> Command {
    Command::new(built("prometheus/usr/bin").join(program))
}

/// None until Prometheus is up, or if it refuses the query.
fn query(expression: &str) -> Option<Vec<Value>> {
    let url = format!("http://{PROMETHEUS}");
    let answer = run(debian("promtool").args(["query", "instant", "-o", "json", &url, expression]).env_clear());
    serde_json::from_str(&answer.stdout).ok()
}

#[track_caller]
fn answers(expression: &str) {
    eventually(expression, || query(expression).is_some_and(|series| !series.is_empty()));
}

/// Prometheus with all the shipped rules, in a network of the test's own. Each of those folders has a node_exporter.
fn serve(here: &Path, textfile_folders: &[PathBuf]) -> Vec<Daemon> {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    assert_eq!(run(Command::new("ip").args(["link", "set", "lo", "up"])).code, Some(0));
    for rules in ["alerts.yml", "billing-rules.yml", "dcgm-rules.yml"] {
        let hurried = checkout_file(&format!("packaging/monitoring/{rules}")).replace("interval: 5m", "interval: 2s");
        fs::write(here.join(format!("rules-{rules}")), hurried).unwrap();
    }
    let exporters: Vec<String> = (0..textfile_folders.len()).map(exporter).collect();
    let settings = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\n\
         rule_files: ['rules-*.yml']\n\
         scrape_configs: [{{job_name: node, static_configs: [{{targets: {exporters:?}}}]}}]\n"
    );
    fs::write(here.join("prometheus.yml"), settings).unwrap();
    let start = |program: &str, address: &str, flags: &str, folder: &Path| {
        let listen = format!("--web.listen-address={address}");
        Daemon::spawn(debian(program).arg(listen).args(flags.split(' ')).current_dir(folder).env_clear())
    };
    let mut running =
        vec![start("prometheus", PROMETHEUS, "--config.file=prometheus.yml --storage.tsdb.path=data", here)];
    for (address, folder) in exporters.iter().zip(textfile_folders) {
        let flags = "--collector.disable-defaults --collector.textfile --collector.textfile.directory=.";
        running.push(start("prometheus-node-exporter", address, flags, folder));
    }
    answers(&format!("count(node_textfile_scrape_error == 0) == {}", exporters.len()));
    running
}

fn exporter(node: usize) -> String {
    format!("127.0.0.1:{}", 9100 + node)
}

fn serve_metrics(node: &BusyNode) -> (Daemon, Vec<Daemon>) {
    let here = node.sandbox.path("");
    let writer = Daemon::spawn(node.tool("--watch --format=prometheus --output=gpu.prom").current_dir(&here));
    (writer, serve(&here, std::slice::from_ref(&here)))
}

#[test]
fn the_manual_lists_the_metrics_and_the_alerts_use_no_other() {
    let metrics = metrics_in(&all_metrics(&BusyNode::start_with_allocation()));
    assert_eq!(metrics, documented_metrics());
    let rules = checkout_file("packaging/monitoring/alerts.yml");
    for rest in rules.split("gpu_bridge_").skip(1) {
        let name: String = rest.chars().take_while(|&letter| letter.is_ascii_lowercase() || letter == '_').collect();
        assert!(metrics.contains(&name), "{name}");
    }
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert_contains(&checkout_file("docs/monitoring.md"), &[&format!("`{alert}`")]);
        assert_contains(&checkout_file("tests/black_box/alerts_test.yml"), &[&format!("alertname: {alert}\n")]);
    }
}

#[test]
#[ignore = "needs Debian's Prometheus: make test-monitoring"]
fn the_alerts_fire_when_they_should() {
    let tested =
        run(debian("promtool").args(["test", "rules", "tests/black_box/alerts_test.yml"]).current_dir(CHECKOUT));
    assert_eq!(tested.code, Some(0), "{}{}", tested.stdout, tested.stderr);
}

#[test]
#[ignore = "needs Debian's Prometheus: make test-monitoring"]
fn promtool_accepts_the_metrics() {
    let node = BusyNode::start_with_allocation();
    let file = node.sandbox.path("metrics");
    fs::write(&file, all_metrics(&node)).unwrap();
    let checked = run(debian("promtool").args(["check", "metrics"]).stdin(fs::File::open(file).unwrap()));
    assert_eq!((checked.code, checked.stderr.as_str()), (Some(0), ""));
}

#[test]
#[ignore = "needs Debian's Prometheus: make test-monitoring"]
fn every_query_of_the_dashboard_has_an_answer() {
    let mut node = BusyNode::start_with_allocation();
    all_metrics(&node);
    let _running = serve_metrics(&node);
    let dashboard: Value = serde_json::from_str(&checkout_file("packaging/monitoring/dashboard.json")).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    let expressions: Vec<&str> = targets.map(|target| target["expr"].as_str().unwrap()).collect();
    assert!(expressions.len() > 15);
    for expression in expressions {
        answers(
            &expression
                .replace("$instance", ".*")
                .replace("$namespace", ".*")
                .replace("$__rate_interval", "1m")
                .replace("$__range", "1h"),
        );
    }
    answers(checkout_file("docs/monitoring.md").split("```promql\n").nth(1).unwrap().split("```").next().unwrap());
    answers(&format!(r#"gpu_bridge_workload_idle_seconds{{kind="pod", workload="{POD}"}} > 1"#));
    answers(r#"gpu_bridge_gpu_info{model="A\"} 1\\x0a\\"}"#);
    answers(r#"ALERTS{alertname="GpuUnfit", gpu="2"}"#);
    answers(r#"ALERTS{alertname="GpuWorkloadCausesXids", workload="4812"}"#);

    node.daemon.stop(Signal::SIGKILL);
    answers(r#"ALERTS{alertname="GpuBridgeStale"} unless on () gpu_bridge_gpu_power_watts"#);
    answers(r#"gpu_bridge_gpu_health{gpu="2", state="reset-required"} == 1 and on () gpu_bridge_fresh == 0"#);
    assert_eq!(query(r#"gpu_bridge_gpu_health{state="ok"} == 1"#), Some(Vec::new()));
}

mod fleet_bill;

mod captures {
    use super::*;

    fn capture(name: &str) -> String {
        fs::read_to_string(format!("{}/dcgm-exporter/{name}", std::env::var("CAPTURES").unwrap())).unwrap()
    }

    #[test]
    #[ignore = "needs captures: make test-captures"]
    fn dcgm_exporters_dashboard_shows_the_right_values() {
        let node = BusyNode::start_with_allocation();
        all_metrics(&node);
        let _running = serve_metrics(&node);
        // The simulator's values for GPU 0.
        let expected = [
            ("GPU_TEMP", 60.0),
            ("POWER_USAGE", 250.0),
            ("SM_CLOCK", 1410e6),
            ("GPU_UTIL", 40.0),
            ("FB_USED", 10240.0),
            ("TENSOR", 0.17),
        ];
        let dashboard: Value = serde_json::from_str(&capture("dashboard.json")).unwrap();
        let panels = dashboard["panels"].as_array().unwrap();
        let targets: Vec<&Value> = panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()).collect();
        assert_eq!(targets.len(), 8);
        for expression in targets.iter().map(|target| target["expr"].as_str().unwrap()) {
            let (_, value) = expected.iter().find(|(name, _)| expression.contains(name)).expect(expression);
            answers(&format!("({}) == {value}", expression.replace("$instance", ".*").replace("$gpu", "0")));
        }
        let labels =
            r#"UUID="GPU-51a1a7ed-0000-4000-8000-000000000003", device="nvidia3", pci_bus_id="0000000F:A3:00.0""#;
        let names = r#"modelName="NVIDIA H100 80GB HBM3", Hostname="127.0.0.1", hostname="127.0.0.1", namespace="recommendations""#;
        answers(&format!("DCGM_FI_DEV_GPU_UTIL{{{labels}, {names}}} == 0"));
        answers(
            r#"DCGM_FI_DEV_XID_ERRORS{gpu="0", hpc_job="4812", err_code="31", err_msg="GPU memory page fault"} == 31"#,
        );
        answers(r#"DCGM_FI_PROF_SM_ACTIVE{GPU_I_ID="5", GPU_I_PROFILE="3g.40gb"} == 0.6"#);
    }

    #[test]
    #[ignore = "needs captures: make test-captures"]
    fn each_default_metric_of_dcgm_exporter_has_a_rule_or_is_listed_as_lacking() {
        let (rules, manual) =
            (checkout_file("packaging/monitoring/dcgm-rules.yml"), checkout_file("docs/monitoring.md"));
        let lacking = manual.split("| Missing |").nth(1).unwrap();
        let counters = capture("default-counters.csv");
        for line in counters.lines().filter(|line| line.starts_with("DCGM_") && !line.contains(" label,")) {
            let name = line.split(',').next().unwrap().trim();
            assert_ne!(rules.contains(&format!("record: {name}\n")), lacking.contains(&format!("`{name}`")), "{name}");
        }
    }
}
