//! How much of a GPU's energy there is to share out at each step.

use super::Span;
use crate::model::{GpuState, Metric};

/// The GPU's own counter is read about once a second. Each rise is paid out over as long as it took to come, so the
/// shares lag by that much and never add up to more than the counter. Without a counter, power is used.
#[derive(Clone, Default)]
pub struct EnergyMeter {
    /// The counter in mJ, and when it came to that.
    last: Option<(u64, u64)>,
    credit_uj: u64,
    credit_lasts_ns: u64,
    /// For the latest step. None if it was not measured.
    pub payout_uj: Option<u64>,
}

impl EnergyMeter {
    pub(super) fn step(&mut self, gpu: &GpuState, span: Span) {
        let counter = gpu.metrics[Metric::Energy];
        if span.is_gap || counter.is_none() {
            // What was used while nobody looked is nobody's.
            *self = Self::default();
        }
        self.payout_uj = match counter {
            Some(counter_mj) => Some(self.pay_out(counter_mj, span)),
            None => gpu.metrics[Metric::Power].map(|milliwatts| part_of(span.length_ns, milliwatts, 1_000_000)),
        };
    }

    fn pay_out(&mut self, counter_mj: u64, span: Span) -> u64 {
        // No GPU draws 100 kW: a counter that says so has jumped.
        const MOST_MILLIWATTS: u64 = 100_000_000;
        let (before_mj, since_ns) = *self.last.get_or_insert((counter_mj, span.end_ns));
        if counter_mj != before_mj {
            let took_ns = span.end_ns - since_ns;
            let risen_uj = counter_mj.saturating_sub(before_mj).saturating_mul(1000);
            if risen_uj <= part_of(took_ns, MOST_MILLIWATTS, 1_000_000) {
                self.credit_uj = self.credit_uj.saturating_add(risen_uj);
                self.credit_lasts_ns = took_ns;
            }
            self.last = Some((counter_mj, span.end_ns));
        }
        let spent_ns = span.length_ns.min(self.credit_lasts_ns);
        let payout_uj = part_of(self.credit_uj, spent_ns, self.credit_lasts_ns);
        self.credit_uj -= payout_uj;
        self.credit_lasts_ns -= spent_ns;
        payout_uj
    }
}

/// `amount * part / whole`, rounded down so that parts never add up to more than there is.
pub fn part_of(amount: u64, part: u64, whole: u64) -> u64 {
    match amount.checked_mul(part) {
        Some(product) => product.checked_div(whole).unwrap_or(0),
        None => (u128::from(amount) * u128::from(part) / u128::from(whole.max(1))).try_into().unwrap_or(u64::MAX),
    }
}
