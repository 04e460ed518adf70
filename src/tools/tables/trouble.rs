//! What is wrong with the GPUs, for the table and for `--watch`.

use crate::support::clock::Offset;
use crate::tools::text::units;
use crate::tools::text::verdict::{self, Finding};
use crate::tools::view::View;

/// A finding, with all the GPUs that share it.
pub struct Trouble {
    pub finding: Finding,
    device_mask: u32,
}

impl Trouble {
    pub fn cause(&self) -> String {
        let mark = if self.finding.makes_unfit { "" } else { "warning: " };
        let each = if self.device_mask.count_ones() > 1 { "each of GPUs" } else { "GPU" };
        format!("{mark}{each} {} {}", units::gpu_list(self.device_mask), self.finding.advice.cause)
    }
}

/// Faults come before warnings.
pub fn list(view: &View) -> Vec<Trouble> {
    let mut troubles: Vec<Trouble> = Vec::new();
    let offset = Offset(view.records.meta.clock_offset_ns);
    for gpu in view.gpus() {
        for finding in gpu.verdict().iter().flat_map(|verdict| verdict::findings(verdict, offset)) {
            match troubles.iter_mut().find(|known| known.finding.advice == finding.advice) {
                Some(known) => known.device_mask |= 1 << gpu.index,
                None => troubles.push(Trouble { finding, device_mask: 1 << gpu.index }),
            }
        }
    }
    troubles.sort_by_key(|trouble| !trouble.finding.makes_unfit);
    troubles
}
