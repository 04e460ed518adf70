//! The lines of `--check` about the GPUs. Those of which the same is said share a line.

use super::report::{Finding, Report};
use crate::backend::nvml;
use crate::ledger::{HealthInputs, Ledger, Presence, widest_link_of_its_like};
use crate::model::{GpuState, Identity, MAX_GPUS, Metric, Vendor};
use crate::poll::diagnosis::Diagnosis;
use crate::support::clock::{self, Offset};
use crate::support::problem::Problem;
use crate::tools::text::{units, verdict};
use std::collections::BTreeSet;

pub struct Judge {
    /// What a daemon has seen, which no reading shows: an Xid, for one.
    pub ledger: Ledger,
    pub on_bus: Vec<Identity>,
    pub interval_ns: u64,
    pub shows_timings: bool,
}

impl Judge {
    /// A sick GPU does not keep the bridge from running, so none of these lines is a failure.
    pub fn report(&self, gpus: &[Result<Diagnosis, Problem>], report: &mut Report) -> Result<(), Problem> {
        let states: Vec<GpuState> = gpus.iter().flatten().map(|diagnosis| diagnosis.state).collect();
        let mut lines: Vec<(Finding, u32)> = Vec::new();
        for (index, gpu) in gpus.iter().enumerate() {
            let findings = match gpu {
                Ok(diagnosis) => self.findings(diagnosis, &states),
                Err(problem) => vec![Finding::Warning(problem.clone())],
            };
            for finding in findings {
                match lines.iter_mut().find(|(known, _)| *known == finding && !self.shows_timings) {
                    Some((_, mask)) => *mask |= 1 << index,
                    None => lines.push((finding, 1 << index)),
                }
            }
        }
        if !self.shows_timings {
            lines.sort_by_key(|(finding, _)| matches!(finding, Finding::Note(_)));
        }
        for (finding, mask) in lines {
            report.add(&units::gpus_in_words(mask), finding)?;
        }
        // A GPU that cannot be opened does not tell its address.
        let on_bus = if states.len() == gpus.len() && gpus.len() < MAX_GPUS { &self.on_bus[..] } else { &[] };
        self.missing(&states, on_bus).into_iter().try_for_each(|problem| report.add("GPUs", Finding::Warning(problem)))
    }

    fn findings(&self, diagnosis: &Diagnosis, all: &[GpuState]) -> Vec<Finding> {
        let Diagnosis { state, unsupported, .. } = diagnosis;
        let mut troubles = self.troubles(diagnosis, all);
        if self.shows_timings {
            let line = timings(diagnosis);
            let first = if troubles.is_empty() { Finding::Good(line) } else { Finding::Note(line) };
            return [first].into_iter().chain(troubles.into_iter().map(Finding::Warning)).collect();
        }
        let [lanes, most_lanes] = [Metric::LinkWidth, Metric::MaxLinkWidth].map(|metric| state.metrics[metric]);
        let narrow = lanes.zip(most_lanes).filter(|(lanes, most)| lanes < most && troubles.is_empty());
        let notes = [
            narrow.map(|(lanes, most)| format!("{lanes} PCIe lanes of {most}; many machines are built that way")),
            (!unsupported.is_empty()).then(|| format!("not supported: {}", unsupported.join(", "))),
        ];
        let verdict = match troubles.len() {
            0 => Finding::Good(state.identity.name.to_string()),
            _ => {
                let causes: Vec<&str> = troubles.iter().map(|trouble| trouble.cause.as_str()).collect();
                let cause = causes.join(", and ");
                Finding::Warning(Problem::new(cause, troubles.swap_remove(0).remedy))
            }
        };
        [verdict].into_iter().chain(notes.into_iter().flatten().map(Finding::Note)).collect()
    }

    /// The worst comes first.
    fn troubles(&self, diagnosis: &Diagnosis, all: &[GpuState]) -> Vec<Problem> {
        let Diagnosis { state, failures, is_slow, .. } = diagnosis;
        let uuid = state.identity.uuid;
        let known = self.ledger.cards.expected().find(|history| !uuid.is_empty() && history.identity.uuid == uuid);
        let mut health = known.map(|known| known.health).unwrap_or_default();
        health.widest_link = health.widest_link.max(widest_link_of_its_like(state, all));
        let (rules, interval_ns) = (&self.ledger.rules, self.interval_ns);
        let inputs = HealthInputs { is_missing: false, rules, now_ns: clock::boot_ns(), interval_ns };
        health.step(state, std::iter::empty(), &inputs);
        let mut offset = Offset::default();
        offset.remeasure();
        let findings = verdict::findings(&health.verdict, offset);
        let is_unfit = findings.iter().any(|finding| finding.weight == verdict::Weight::Unfit);
        let mut troubles: Vec<Problem> = findings.into_iter().map(|finding| finding.advice).collect();
        if let Some(worst) = troubles.first_mut().filter(|_| is_unfit) {
            worst.cause.insert_str(0, "UNFIT: ");
        }
        if *is_slow {
            let cause = "slow: it is left out whenever its answers come too late";
            troubles.push(Problem::new(cause, "look at dmesg, or raise --poll-interval"));
        } else if !failures.is_empty() {
            troubles.push(Problem::new(format!("failing: {}", failures.join(", ")), "look at dmesg"));
        }
        let is_mig = state.identity.vendor == Some(Vendor::Nvidia) && state.metrics[Metric::MigEnabled] == Some(1);
        troubles.extend(is_mig.then(nvml::mig_monitor_problem).flatten());
        troubles
    }

    /// Those that a daemon misses or that are on the bus, and that their driver does not count now.
    fn missing(&self, present: &[GpuState], on_bus: &[Identity]) -> Vec<Problem> {
        let missed = self.ledger.cards.expected().filter(|card| card.presence == Presence::Missing);
        let has_driver = |card: &&Identity| present.iter().any(|gpu| gpu.identity.vendor == card.vendor);
        let cards = missed.map(|card| &card.identity).chain(on_bus.iter().filter(has_driver));
        let absent = cards.filter(|card| !present.iter().any(|gpu| gpu.identity.has_address_of(card)));
        let addresses: BTreeSet<String> = absent.map(|card| card.pci_address.to_string()).collect();
        let remedy = "see gpu-ebpf-bridge --gpu-health";
        addresses
            .iter()
            .map(|address| Problem::new(format!("UNFIT: the GPU at {address} is missing"), remedy))
            .collect()
    }
}

fn timings(Diagnosis { state, supported, unsupported, .. }: &Diagnosis) -> String {
    let timed: Vec<String> =
        supported.iter().map(|(name, took_ns)| format!("{name} {}", units::duration(*took_ns))).collect();
    let mut line = format!("{} at {}: {}", state.identity.name, state.identity.pci_address, timed.join(", "));
    if !unsupported.is_empty() {
        line += &format!("; not supported: {}", unsupported.join(", "));
    }
    line
}
