//! What is wrong with the GPUs, for the table and for `--watch`.

use crate::model::card_label;
use crate::support::{clock::Offset, text};
use crate::tools::text::units;
use crate::tools::text::verdict::{self, Finding, Weight};
use crate::tools::view::View;

pub struct Trouble {
    pub finding: Finding,
    subject: Subject,
}

enum Subject {
    /// One that is unfit or has no index, by its full name, with the workloads that its faults hit.
    Card { label: String, hit: Vec<String> },
    /// A bit for each GPU that has the finding.
    Indices(u32),
}

impl Trouble {
    pub fn cause(&self) -> String {
        let (mark, cause) = (self.finding.weight.mark(), &self.finding.advice.cause);
        match &self.subject {
            Subject::Card { label, hit } if hit.is_empty() => format!("{mark}{label} {cause}"),
            Subject::Card { label, hit } => format!("{mark}{label} {cause}; that hit {}", text::listed(hit)),
            Subject::Indices(mask) => {
                let each = if mask.count_ones() > 1 { "each of GPUs" } else { "GPU" };
                format!("{mark}{each} {} {cause}", units::gpu_list(*mask))
            }
        }
    }
}

/// The worst come first.
pub fn list(view: &View) -> Vec<Trouble> {
    let mut troubles: Vec<Trouble> = Vec::new();
    let offset = Offset(view.records.meta.clock_offset_ns);
    for gpu in view.gpus() {
        let (Some(info), Some(verdict)) = (gpu.info, gpu.verdict()) else { continue };
        let mut hit = view.workloads_hit(&gpu);
        for finding in verdict::findings(&verdict, offset) {
            let alike = troubles.iter_mut().find(|known| known.finding.advice == finding.advice);
            match alike.map(|known| &mut known.subject) {
                _ if finding.weight == Weight::Unfit && !verdict.faults.is_empty() || !gpu.is_counted => {
                    let label = card_label(gpu.is_counted.then_some(gpu.index), &info.uuid, &info.pci_address);
                    troubles.push(Trouble { finding, subject: Subject::Card { label, hit: std::mem::take(&mut hit) } });
                }
                Some(Subject::Indices(mask)) => *mask |= 1 << gpu.index,
                _ => troubles.push(Trouble { finding, subject: Subject::Indices(1 << gpu.index) }),
            }
        }
    }
    troubles.sort_by_key(|trouble| trouble.finding.weight);
    troubles
}
