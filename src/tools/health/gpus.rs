//! `--gpu-health`: whether every GPU is fit for work, and if not, why and what to do.

use super::assessment::{Assessment, JudgedGpu};
use super::brief::{Answer, brief};
use crate::cli::{GpuHealthFormat, GpuHealthOptions};
use crate::support::{output, problem::Problem, text};
use crate::tools::text::json;
use crate::tools::text::verdict::{self, Finding};
use serde_json::{Value, json};
use std::process::ExitCode;

pub fn gpu_health(options: &GpuHealthOptions) -> Result<ExitCode, Problem> {
    let assessment = Assessment::take(options);
    let mut answer = if assessment.is_fit() { Answer::Fit } else { Answer::Unfit };
    match options.format {
        GpuHealthFormat::Plain => output::print(&as_lines(&assessment))?,
        GpuHealthFormat::Json => output::print(&json::line(&as_json(&assessment))?)?,
        GpuHealthFormat::Brief => {
            let line;
            (answer, line) = brief(&assessment);
            // Failing would exit 1, and drain a node for a full disk.
            output::print(&line).unwrap_or_else(|problem| log::error!("{problem}"));
        }
    }
    Ok(ExitCode::from(answer as u8))
}

fn as_lines(assessment: &Assessment) -> String {
    let mut lines: Vec<String> = assessment.stale.iter().map(|why| format!("stale data: {why}")).collect();
    lines.extend(assessment.shortfall.iter().map(Problem::to_string));
    let mut remedies_given = Vec::new();
    for gpu in assessment.gpus.iter().filter(|gpu| !gpu.findings.is_empty()) {
        lines.push(about(gpu, &mut remedies_given));
    }
    if assessment.is_fit() {
        lines.push(assessment.all_fit());
    }
    lines.iter().map(|line| text::printable(line.as_bytes()) + "\n").collect()
}

/// `remedies_given` has those of earlier lines, each with its GPU, and gains this line's.
fn about<'a>(gpu: &'a JudgedGpu, remedies_given: &mut Vec<(&'a str, usize)>) -> String {
    let mut sentences = Vec::new();
    for (remedy, causes) in by_remedy(&gpu.findings) {
        let causes = causes.join(", and ");
        match remedies_given.iter().find(|(given, _)| given.starts_with(remedy)) {
            Some((_, other)) => sentences.push(format!("{causes}; same remedy as GPU {other}")),
            None => {
                sentences.push(format!("{causes}; {remedy}"));
                remedies_given.push((remedy, gpu.index));
            }
        }
    }
    let info = &gpu.info;
    let identity = match (info.uuid.is_empty(), info.pci_address.is_empty()) {
        (true, true) => String::new(),
        (true, false) => format!(" (at {})", info.pci_address),
        (false, _) => format!(" ({} at {})", info.uuid, info.pci_address),
    };
    let mark = if gpu.is_fit() { "warning: " } else { "" };
    format!("{mark}GPU {}{identity} {}", gpu.index, sentences.join(". It also "))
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

fn as_json(assessment: &Assessment) -> Value {
    let findings = |gpu: &JudgedGpu, makes_unfit: bool| -> Vec<Value> {
        let chosen = gpu.findings.iter().filter(|found| found.makes_unfit == makes_unfit);
        chosen
            .map(|found| json!({"name": found.name, "cause": found.advice.cause, "remedy": found.advice.remedy}))
            .collect()
    };
    let gpu = |gpu: &JudgedGpu| {
        json!({
            "gpu": gpu.index,
            "uuid": gpu.info.uuid.to_string(),
            "pci_address": gpu.info.pci_address.to_string(),
            "health": verdict::health_name(gpu.info.health),
            "fit": gpu.is_fit(),
            "causes": findings(gpu, true),
            "warnings": findings(gpu, false),
        })
    };
    let said = |problem: &Problem| text::printable(problem.to_string().as_bytes());
    json!({
        "fit": assessment.is_fit(),
        "mock": assessment.is_mock,
        "stale": assessment.stale.is_some(),
        "stale_because": assessment.stale.as_ref().map(said),
        "too_few_because": assessment.shortfall.as_ref().map(said),
        "gpus": assessment.gpus.iter().map(gpu).collect::<Vec<_>>(),
    })
}
