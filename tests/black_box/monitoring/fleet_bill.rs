//! Two nodes work for some simulated minutes, and a real Prometheus works out each team's bill.

use super::{answers, exporter, query, serve};
use crate::allocation::{CHECKPOINT, JOB_FILE, UID, start, uuid};
use crate::allocation_evidence::checkpoint_of;
use crate::billing::final_lines;
use crate::support::{Node, SECOND};
use nix::sys::signal::Signal;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, thread};

/// Each GPU with a process is 50% busy, and draws 250 W.
const IDLE: &str = "driver gpus=4\ngpu sm=0 power=250000 energy_since_ms=1";

/// In GPU-seconds, or joules, by team and use.
type Truth = BTreeMap<(&'static str, &'static str), f64>;

struct FleetNode {
    node: Node,
    number: usize,
    folder: PathBuf,
    log: String,
    truth: Truth,
}

impl FleetNode {
    fn start(number: usize, folder: &Path) -> Self {
        Self { node: start(&["/"], IDLE), number, folder: folder.into(), log: String::new(), truth: Truth::new() }
    }

    fn expect(&mut self, team: &'static str, amounts: &[(&'static str, f64)]) {
        amounts.iter().for_each(|&(used, amount)| *self.truth.entry((team, used)).or_default() += amount);
    }

    /// The job gets GPUs 0 and 1, and works on the first.
    fn begin_job(&self, job: u64, account: &str) {
        let (Node { rig, cgroups, workers }, path) = (&self.node, format!("/slurmstepd.scope/job_{job}"));
        cgroups.populate(&path, true);
        cgroups.place(workers[0].pid(), &path);
        rig.sandbox.write(JOB_FILE, format!("job={job}\nuser=ada\naccount={account}\ngpus=0,1"));
        self.node.set(&working());
    }

    fn work(&mut self, account: &'static str, seconds: u64) {
        self.node.rig.run(seconds * 1000);
        let time = seconds as f64;
        self.expect(
            account,
            &[("allocated", 2.0 * time), ("busy", 0.5 * time), ("wasted", 1.5 * time), ("energy", 250.0 * time)],
        );
    }

    fn end_job(&self, job: u64) {
        self.node.set(IDLE);
        self.node.cgroups.remove(&format!("/slurmstepd.scope/job_{job}"));
        self.node.rig.run(3000);
    }

    /// Returns once Prometheus has what the node would show now.
    fn scrape(&self) {
        let rig = &self.node.rig;
        let now_ns = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as i64;
        rig.step_wall_clock(now_ns - rig.wall() as i64);
        rig.run(100);
        let file = self.folder.join("gpu.prom");
        rig.tool(&format!("--dump --format=prometheus --output={}", file.display()));
        let text = fs::read_to_string(file).unwrap();
        let stamp = text.lines().find_map(|line| line.strip_prefix("gpu_bridge_snapshot_timestamp_seconds ")).unwrap();
        answers(&format!("gpu_bridge_snapshot_timestamp_seconds{{instance={:?}}} == {stamp}", exporter(self.number)));
    }

    fn stop_for(mut self, seconds: u64, is_reboot: bool, scenario: &str) -> Self {
        self.log += &self.node.rig.daemon.log();
        fs::remove_file(self.folder.join("gpu.prom")).unwrap();
        answers(&format!("absent(gpu_bridge_fresh{{instance={:?}}})", exporter(self.number)));
        if is_reboot {
            let rig = self.node.rig.end(Signal::SIGTERM).rebooted().restart(seconds * 1000, scenario);
            return Self { node: Node { rig, ..self.node }, ..self };
        }
        Self { node: self.node.stop_and_start(seconds * 1000, scenario), ..self }
    }

    fn finish(self) -> (Truth, String) {
        self.node.rig.run(12_000);
        self.scrape();
        (self.truth, self.log + &self.node.rig.daemon.log())
    }
}

fn working() -> String {
    format!("{IDLE}\ngpu index=0 sm=50\nprocess pid=$0 sm=50")
}

/// Short jobs between two scrapes, a job that is requeued, and a stop in the middle of a job.
fn first_node(folder: &Path) -> (Truth, String) {
    let mut node = FleetNode::start(0, folder);
    node.scrape();
    for (job, seconds) in (1..).zip([7, 11, 9, 13, 8, 12, 10, 14, 9, 11]) {
        node.begin_job(job, "short");
        node.work("short", seconds);
        node.end_job(job);
    }
    for _ in 0..2 {
        node.begin_job(20, "physics");
        node.work("physics", 100);
        node.scrape();
        node.end_job(20);
    }
    node.begin_job(21, "biology");
    node.work("biology", 100);
    node.scrape();
    let mut node = node.stop_for(120, false, &working());
    node.expect("biology", &[("allocated", 240.0), ("unknown", 240.0)]);
    node.work("biology", 100);
    node.end_job(21);
    node.finish()
}

/// Two teams' pods share a GPU, and a reboot ends a job, which then runs again under its number.
fn second_node(folder: &Path) -> (Truth, String) {
    let mut node = FleetNode::start(1, folder);
    let pods = [("vision", format!("1{}", &UID[1..])), ("speech", format!("2{}", &UID[1..]))];
    let replicas = [0, 1].map(|replica| format!("{}::{replica}", uuid(3)));
    let given: Vec<_> = pods.iter().zip(&replicas).map(|((_, uid), id)| (&**uid, "nvidia.com/gpu", &**id)).collect();
    node.node.rig.sandbox.write(CHECKPOINT, checkpoint_of(&given, &[]));
    for (team, uid) in &pods {
        node.node.rig.sandbox.write(&format!("host/var/log/pods/{team}_pod_{uid}/main"), "");
        node.node.cgroups.populate(&format!("/kubepods/pod{uid}"), true);
        node.expect(team, &[("allocated", 100.0), ("wasted", 100.0)]);
    }
    node.begin_job(20, "physics");
    for _ in 0..2 {
        node.work("physics", 100);
        node.scrape();
    }
    // The last seconds before a reboot are never scraped.
    node.work("physics", 3);
    node.node.cgroups.remove("/kubepods");
    node.node.cgroups.populate("/slurmstepd.scope/job_20", false);
    let mut node = node.stop_for(300, true, IDLE);
    node.node.rig.run(3000);
    node.begin_job(20, "physics");
    node.work("physics", 100);
    node.end_job(20);
    node.finish()
}

#[test]
#[ignore = "needs Debian's Prometheus: make test-monitoring"]
fn each_teams_hours_are_within_two_percent_of_the_truth() {
    let here = tempfile::tempdir().unwrap();
    let folders = ["first", "second"].map(|name| here.path().join(name));
    folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let _running = serve(here.path(), &folders);
    let nodes = thread::scope(|scope| {
        [scope.spawn(|| first_node(&folders[0])), scope.spawn(|| second_node(&folders[1]))]
            .map(|node| node.join().unwrap())
    });
    let (mut truth, mut lines) = (Truth::new(), Vec::new());
    for (of_node, log) in nodes {
        of_node.into_iter().for_each(|(key, amount)| *truth.entry(key).or_default() += amount);
        lines.extend(final_lines(&log));
    }
    let last_scrape = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 1;
    answers(&format!("timestamp(gpu_bridge:team_energy_kwh) > {last_scrape}"));
    for ((team, used), expected) in truth {
        let (series, unit, key, per_unit) = match used {
            "energy" => (format!("gpu_bridge:team_energy_kwh{{team={team:?}}}"), 3.6e6, "energy_mj".into(), 1e3),
            _ => (
                format!("gpu_bridge:team_gpu_hours{{team={team:?}, use={used:?}}}"),
                3600.0,
                format!("{used}_ns"),
                SECOND as f64,
            ),
        };
        let answer = query(&format!("sum(sum_over_time({series}[30d]))")).unwrap();
        let recorded = answer[0]["value"][1].as_str().unwrap().parse::<f64>().unwrap() * unit;
        let of_team = lines.iter().filter(|line| line["team"] == team);
        let logged = of_team.filter_map(|line| line["bill"][&key].as_f64()).sum::<f64>() / per_unit;
        println!("{team} {used}: truly {expected}, in Prometheus {recorded:.1}, in the log {logged:.1}");
        // A process is charged from its second tick on, which shows in the work of jobs of ten seconds.
        let tolerance = if team == "short" && matches!(used, "busy" | "energy") { 0.05 } else { 0.02 };
        for found in [recorded, logged] {
            assert!((found / expected - 1.0).abs() <= tolerance, "{team} {used}: {found} is not {expected}");
        }
    }
}
