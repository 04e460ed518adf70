//! `--gpu-health`: whether every GPU is fit for work, and if not, why and what to do.

use crate::model::Verdict;
use crate::schema::*;
use crate::support::{output, problem::Problem, text};
use crate::tools::text::json_object::Object;
use crate::tools::text::verdict::{self, Finding};
use crate::tools::view::{Gpu, View};
use std::path::Path;

#[derive(Default)]
struct Assessment {
    /// Why nothing current is known.
    stale: Option<String>,
    is_mock: bool,
    gpus: Vec<(usize, DeviceInfo, Vec<Finding>)>,
}

pub fn gpu_health(directory: &Path, as_json: bool) -> Result<bool, Problem> {
    let assessment = match View::read(directory) {
        Ok(view) => assess(&view),
        Err(problem) => Assessment { stale: Some(problem.to_string()), ..Assessment::default() },
    };
    output::print(&if as_json { assessment.as_json()? } else { assessment.as_lines() })?;
    Ok(assessment.is_fit())
}

fn assess(view: &View) -> Assessment {
    if view.status().is_none() {
        let why = "the Go daemon writes these maps, and judges no GPU; start this one instead";
        return Assessment { stale: Some(why.into()), ..Assessment::default() };
    }
    let stale = view.staleness().map(|why| why + "; see the bridge's log");
    let judged = |gpu: Gpu<'_>| Some((gpu.index, *gpu.info?, findings(gpu.info?, &gpu.verdict()?, view.is_mock())));
    let gpus = view.gpus().filter_map(judged).collect();
    Assessment { stale, is_mock: view.is_mock(), gpus }
}

fn findings(info: &DeviceInfo, verdict: &Verdict, is_mock: bool) -> Vec<Finding> {
    let is_read = info.valid_fields & VALID_TIMESTAMP_NS != 0;
    let mut findings = verdict::findings(verdict);
    if is_read && info.vendor == VENDOR_NVIDIA && !is_mock && info.valid_fields & VALID_XIDS == 0 {
        let advice = Problem::new("reports no Xids to the bridge", "look for them in dmesg; --check says why");
        findings.push(Finding { name: "xids-unheard", advice, makes_unfit: false });
    }
    let look_at_dmesg = "look at the driver's lines in dmesg; a hung GPU usually needs a reboot";
    let (name, cause, remedy) = match info.pace {
        PACE_HUNG => ("hung", "does not answer", look_at_dmesg),
        PACE_SLOW => ("slow", "answers slowly", look_at_dmesg),
        _ if info.health == HEALTH_UNKNOWN => ("unread", "is not being read", "see the bridge's log"),
        _ => return findings,
    };
    findings.push(Finding { name, advice: Problem::new(cause, remedy), makes_unfit: !is_read });
    findings
}

fn is_fit(findings: &[Finding]) -> bool {
    findings.iter().all(|finding| !finding.makes_unfit)
}

fn with_one_remedy(findings: &[Finding]) -> String {
    let causes: Vec<&str> = findings.iter().map(|finding| finding.advice.cause.as_str()).collect();
    let remedy = findings.first().map_or("", |finding| &finding.advice.remedy);
    format!("{}; {remedy}", causes.join(", and "))
}

impl Assessment {
    fn is_fit(&self) -> bool {
        self.stale.is_none() && self.gpus.iter().all(|(_, _, findings)| is_fit(findings))
    }

    fn as_lines(&self) -> String {
        let mut lines: Vec<String> = self.stale.iter().map(|why| format!("stale data: {why}")).collect();
        for (index, info, findings) in self.gpus.iter().filter(|(_, _, findings)| !findings.is_empty()) {
            let identity =
                if info.uuid.is_empty() { String::new() } else { format!(" ({} at {})", info.uuid, info.pci_address) };
            let groups = findings.chunk_by(|one, next| one.advice.remedy == next.advice.remedy);
            let said: Vec<String> = groups.map(with_one_remedy).collect();
            let mark = if is_fit(findings) { "warning: " } else { "" };
            lines.push(format!("{mark}GPU {index}{identity} {}", said.join(". It also ")));
        }
        if self.is_fit() {
            let mock = if self.is_mock { " (MOCK data)" } else { "" };
            lines.push(format!("{} fit{mock}", text::counted(self.gpus.len(), "GPU is", "GPUs are")));
        }
        lines.iter().map(|line| text::printable(line.as_bytes()) + "\n").collect()
    }

    fn as_json(&self) -> Result<String, Problem> {
        let finding = |finding: &Finding| {
            let mut object = Object::default();
            object
                .add("name", finding.name)
                .add("cause", finding.advice.cause.as_str())
                .add("remedy", finding.advice.remedy.as_str());
            object
        };
        let gpu = |(index, info, findings): &(usize, DeviceInfo, Vec<Finding>)| {
            let mut object = Object::default();
            object
                .add("gpu", *index as u64)
                .add("uuid", info.uuid.to_string())
                .add("pci_address", info.pci_address.to_string());
            object.add("health", verdict::health_name(info.health)).add("fit", is_fit(findings));
            object.add_list("causes", findings.iter().filter(|found| found.makes_unfit).map(finding));
            object.add_list("warnings", findings.iter().filter(|found| !found.makes_unfit).map(finding));
            object
        };
        let mut document = Object::default();
        document.add("fit", self.is_fit()).add("mock", self.is_mock).add("stale", self.stale.is_some());
        document.add("stale_because", self.stale.as_ref().map(|why| text::printable(why.as_bytes())));
        document.add_list("gpus", self.gpus.iter().map(gpu));
        document.into_line()
    }
}
