//! `--gpu-health`: whether every GPU is fit for work, and if not, why and what to do.

use super::assessment::{Assessment, JudgedGpu};
use super::brief::{all_fit, brief};
use super::node::NodeVerdict;
use crate::cli::{GpuHealthFormat, GpuHealthOptions};
use crate::model::card_label;
use crate::support::{output, problem::Problem, text};
use crate::tools::text::json;
use crate::tools::text::verdict::{self, Finding, Weight};
use serde_json::{Value, json};
use std::process::ExitCode;

const CANNOT_TELL: u8 = 3;

pub fn gpu_health(options: &GpuHealthOptions) -> Result<ExitCode, Problem> {
    let assessment = Assessment::take(options);
    let verdict = NodeVerdict::of(&assessment);
    match options.format {
        GpuHealthFormat::Plain => output::print(&as_lines(&assessment, &verdict))?,
        GpuHealthFormat::Json => output::print(&json::line(&as_json(&assessment, &verdict))?)?,
        // Failing would exit 1, and drain a node for a full disk.
        GpuHealthFormat::Brief => {
            output::print(&brief(&assessment, &verdict)).unwrap_or_else(|problem| log::error!("{problem}"));
        }
    }
    Ok(match verdict {
        NodeVerdict::Fit(_) => ExitCode::SUCCESS,
        NodeVerdict::Unknown(_) if options.format == GpuHealthFormat::Brief => ExitCode::from(CANNOT_TELL),
        NodeVerdict::Unfit(_) | NodeVerdict::Unknown(_) => ExitCode::FAILURE,
    })
}

fn as_lines(assessment: &Assessment, verdict: &NodeVerdict<'_>) -> String {
    let mut lines =
        Vec::from_iter(assessment.broken_driver.iter().map(|why| format!("the GPU driver is broken: {why}")));
    lines.extend(assessment.stale.iter().map(|why| format!("stale data: {why}")));
    lines.extend(assessment.shortfall.iter().map(Problem::to_string));
    let mut remedies_given = Vec::new();
    lines.extend(assessment.gpus.iter().filter_map(|gpu| about(gpu, &mut remedies_given)));
    lines.extend(assessment.unread.iter().map(|why| format!("{}{why}", Weight::Doubt.mark())));
    if let NodeVerdict::Fit(count) = verdict {
        lines.push(all_fit(assessment, *count));
    }
    lines.iter().map(|line| text::printable(line.as_bytes()) + "\n").collect()
}

/// None if there is nothing to say. `remedies_given` has those of earlier lines, with their GPUs, and gains this line's.
pub fn about<'a>(gpu: &'a JudgedGpu, remedies_given: &mut Vec<(&'a str, &'a str)>) -> Option<String> {
    let mark = gpu.findings.first()?.weight.mark();
    let mut sentences = Vec::new();
    for (remedy, causes) in by_remedy(&gpu.findings) {
        let causes = causes.join(", and ");
        match remedies_given.iter().find(|(given, _)| given.starts_with(remedy)) {
            Some((_, other)) => sentences.push(format!("{causes}; same remedy as {other}")),
            None => {
                sentences.push(format!("{causes}; {remedy}"));
                remedies_given.push((remedy, &gpu.title));
            }
        }
    }
    let hit = if gpu.hit.is_empty() { String::new() } else { format!(". That hit {}", text::listed(&gpu.hit)) };
    let label = card_label(gpu.index, &gpu.info.uuid, &gpu.info.pci_address);
    Some(format!("{mark}{label} {}{hit}", sentences.join(". It also ")))
}

/// Each remedy with the causes that it is for. One that begins with another stands for both.
fn by_remedy(findings: &[Finding]) -> Vec<(&str, Vec<&str>)> {
    let mut groups: Vec<(&str, Vec<&str>)> = Vec::new();
    for Problem { cause, remedy } in findings.iter().map(|finding| &finding.advice) {
        match groups.iter_mut().find(|(known, _)| known.starts_with(remedy) || remedy.starts_with(known)) {
            Some((known, causes)) => {
                *known = (*known).max(remedy);
                causes.push(cause);
            }
            None => groups.push((remedy, vec![cause])),
        }
    }
    groups
}

fn as_json(assessment: &Assessment, verdict: &NodeVerdict<'_>) -> Value {
    let findings = |gpu: &JudgedGpu, is_warning: bool| -> Vec<Value> {
        let chosen = gpu.findings.iter().filter(|found| (found.weight == Weight::Warning) == is_warning);
        chosen
            .map(|found| json!({"name": found.name, "cause": found.advice.cause, "remedy": found.advice.remedy}))
            .collect()
    };
    let gpu = |gpu: &JudgedGpu| {
        json!({
            "gpu": gpu.index,
            "uuid": gpu.info.uuid.to_string(),
            "pci_address": gpu.info.pci_address.to_string(),
            "health": verdict::health_name(gpu.health),
            "fit": gpu.is_fit() && assessment.stale.is_none(),
            "causes": findings(gpu, false),
            "warnings": findings(gpu, true),
            "workloads_hit": gpu.hit,
        })
    };
    let said = |problem: &Problem| text::printable(problem.to_string().as_bytes());
    json!({
        "fit": matches!(verdict, NodeVerdict::Fit(_)),
        "verdict": verdict.name(),
        "mock": assessment.is_mock,
        "stale": assessment.stale.is_some(),
        "stale_because": assessment.stale.as_ref().map(said),
        "too_few_because": assessment.shortfall.as_ref().map(said),
        "driver_broken_because": assessment.broken_driver.as_ref().map(said),
        "unread": assessment.unread.iter().map(said).collect::<Vec<_>>(),
        "gpus": assessment.gpus.iter().map(gpu).collect::<Vec<_>>(),
    })
}
