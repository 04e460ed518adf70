//! How much of a GPU's energy there is to share out at each step.

use super::span::Span;
use crate::model::{Condition, GpuState, Metric};
use crate::support::clock::SECOND;

/// The GPU's own counter is read about once a second. Each rise is paid out over as long as it took to come, so the
/// shares lag by that much. While there is no counter, power is used, and that is taken off the counter's next rise.
#[derive(Clone, Default)]
pub struct EnergyMeter {
    /// The counter in mJ, and when it came to that.
    last: Option<(u64, u64)>,
    credit: Amount,
    /// What power has paid since the counter last rose.
    advance: Amount,
    /// Between the counter's last two rises.
    period_ns: u64,
    /// Since its last rise.
    unobserved_ns: u64,
    /// For the latest step. None if it was not measured.
    pub payout_uj: Option<u64>,
}

/// Energy, and the time that it stands for.
#[derive(Clone, Copy, Default)]
struct Amount {
    microjoules: u64,
    time_ns: u64,
}

impl EnergyMeter {
    pub(super) fn step(&mut self, gpu: &GpuState, span: Span) {
        let is_unobserved = span.is_gap || gpu.condition != Condition::Readable;
        if is_unobserved {
            self.note_unobserved(span);
        }
        if gpu.identity.shares_meter {
            return;
        }
        let counter = gpu.metrics[Metric::Energy];
        if let Some(counter_mj) = counter {
            self.note_counter(counter_mj, gpu.metrics[Metric::PowerLimit], span.end_ns);
        }
        self.payout_uj = match gpu.metrics[Metric::Power] {
            _ if is_unobserved => None,
            Some(milliwatts) if counter.is_none() => {
                Some(self.pay_in_advance(milliwatts, span).saturating_add(self.pay_out(span)))
            }
            _ => self.last.is_some().then(|| self.pay_out(span)),
        };
    }

    /// What was used while nobody looked is nobody's. But a slow driver gives the counter once a minute, and one missed
    /// tick must not lose that minute: if it is a small part of the time, only its part of the rise is left out.
    fn note_unobserved(&mut self, span: Span) {
        self.unobserved_ns += span.length_ns;
        let waited_ns = self.last.map_or(0, |(_, since_ns)| span.end_ns - since_ns);
        if self.unobserved_ns * 10 >= waited_ns.max(self.period_ns) {
            *self = Self::default();
        }
    }

    fn note_counter(&mut self, counter_mj: u64, limit_mw: Option<u64>, now_ns: u64) {
        // No GPU draws 100 kW, or ten times its limit: a counter that says so has jumped.
        let most_milliwatts = limit_mw.filter(|&limit_mw| limit_mw > 0).map_or(100_000_000, |limit_mw| limit_mw * 10);
        let Some((before_mj, since_ns)) = self.last else {
            self.last = Some((counter_mj, now_ns));
            self.advance = Amount::default();
            return;
        };
        if counter_mj == before_mj {
            return;
        }
        let (took_ns, advance) = (now_ns - since_ns, std::mem::take(&mut self.advance));
        let observed_ns = took_ns.saturating_sub(std::mem::take(&mut self.unobserved_ns));
        let risen_uj = part_of(counter_mj.saturating_sub(before_mj).saturating_mul(1000), observed_ns, took_ns);
        self.period_ns = took_ns;
        if risen_uj <= part_of(took_ns.max(SECOND), most_milliwatts, 1_000_000) {
            self.credit = Amount {
                microjoules: self.credit.microjoules.saturating_add(risen_uj.saturating_sub(advance.microjoules)),
                time_ns: took_ns.saturating_sub(advance.time_ns).max(1),
            };
        }
        self.last = Some((counter_mj, now_ns));
    }

    fn pay_in_advance(&mut self, milliwatts: u64, span: Span) -> u64 {
        let microjoules = part_of(span.length_ns, milliwatts, 1_000_000);
        self.advance.microjoules = self.advance.microjoules.saturating_add(microjoules);
        self.advance.time_ns += span.length_ns;
        microjoules
    }

    fn pay_out(&mut self, span: Span) -> u64 {
        let spent_ns = span.length_ns.min(self.credit.time_ns);
        let payout_uj = part_of(self.credit.microjoules, spent_ns, self.credit.time_ns);
        self.credit.microjoules -= payout_uj;
        self.credit.time_ns -= spent_ns;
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
