//! `--ticket`: what a vendor's support asks about a card.

mod driver;

use super::card_name::names_card;
use super::health::assessment::{Assessment, JudgedGpu};
use super::health::gpus::about;
use super::patience::Patience;
use super::text::grid::paragraphs;
use super::text::units::known;
use super::view::View;
use crate::backend::SourceOptions;
use crate::host::{kernel_log, pci};
use crate::maps::directory::{self, Idle};
use crate::maps::privilege;
use crate::model::{Metric, PciAddress, Set};
use crate::support::{clock, output, problem::Problem, sys, text};
use driver::{Answers, Examined};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

const COUNTERS: [(Metric, &str); 17] = [
    (Metric::RecoveryAction, "Recovery action"),
    (Metric::EccCorrected, "Corrected memory errors"),
    (Metric::EccUncorrected, "Uncorrected memory errors"),
    (Metric::EccDeferred, "Deferred memory errors"),
    (Metric::RetiredPages, "Retired pages"),
    (Metric::RemapPending, "Remap pending"),
    (Metric::RemapFailed, "Remap failed"),
    (Metric::RepairPending, "Channel or TPC repair pending"),
    (Metric::UnrepairableMemory, "Unrepairable memory"),
    (Metric::SramThresholdExceeded, "SRAM threshold exceeded"),
    (Metric::LinkWidth, "PCIe lanes"),
    (Metric::MaxLinkWidth, "PCIe lanes at most"),
    (Metric::PcieReplays, "PCIe replays"),
    (Metric::NvlinksUp, "NVLinks up"),
    (Metric::NvlinkErrors, "NVLink errors"),
    (Metric::FabricFailed, "Fabric failed"),
    (Metric::Temperature, "Temperature in C"),
];

/// What each source knows of one card. One that has fallen off the bus may be known to the daemon alone.
struct Card<'a> {
    address: PciAddress,
    judged: Option<&'a JudgedGpu>,
    examined: Option<&'a Examined>,
}

/// `wanted` is an index, a UUID, a PCI address or `all`.
pub fn ticket(pin_dir: &Path, options: &SourceOptions, wanted: &str) -> Result<(), Problem> {
    let assessment = Assessment::of(&View::read(pin_dir), pin_dir, Set::default());
    let mut patience = Patience::default();
    let answers = if directory::writer(pin_dir).is_some_and(|writer| writer.idle == Some(Idle::Released)) {
        let released = Problem::new("the GPUs are released, and opening them could block a reset", "resume them first");
        Answers { cards: Vec::new(), failures: vec![released] }
    } else {
        driver::ask(options, &mut patience)
    };
    let cards = all_cards(&assessment, &answers);
    let mut sections = vec![machine(&assessment)];
    for card in cards.iter().filter(|card| card.answers_to(wanted)) {
        sections.extend([card.facts(&answers.failures), kernel_lines(options, card.address)]);
    }
    if sections.len() == 1 {
        let addresses: Vec<String> = cards.iter().map(|card| card.address.to_string()).collect();
        let remedy = match answers.failures.first() {
            Some(failure) if cards.is_empty() => failure.to_string(),
            _ => format!("give an index, a UUID, all, or one of {}", addresses.join(", ")),
        };
        return Err(Problem::new(format!("--ticket: no GPU is known as {wanted:?}"), remedy));
    }
    output::print(&paragraphs(&sections))?;
    if patience.has_run_out {
        sys::exit_at_once(0);
    }
    Ok(())
}

fn all_cards<'a>(assessment: &'a Assessment, answers: &'a Answers) -> Vec<Card<'a>> {
    let of_judged = |gpu: &JudgedGpu| PciAddress::parse(gpu.info.pci_address.bytes());
    let of_examined = |gpu: &Examined| PciAddress::parse(gpu.identity.pci_address.bytes());
    let mut addresses: BTreeSet<PciAddress> = pci::discrete_gpus().iter().map(|card| card.address).collect();
    addresses.extend(assessment.gpus.iter().filter_map(of_judged).chain(answers.cards.iter().filter_map(of_examined)));
    let card = |address| Card {
        address,
        judged: assessment.gpus.iter().find(|gpu| of_judged(gpu) == Some(address)),
        examined: answers.cards.iter().find(|gpu| of_examined(gpu) == Some(address)),
    };
    addresses.into_iter().map(card).collect()
}

impl Card<'_> {
    /// The daemon's index comes first, because that is the one in its messages.
    fn index(&self) -> Option<usize> {
        self.judged.map_or(self.examined.map(|gpu| gpu.index), |gpu| gpu.index)
    }

    /// The UUID and the model.
    fn names(&self) -> [String; 2] {
        let told = self.examined.map(|gpu| [gpu.identity.uuid, gpu.identity.name]).filter(|[uuid, _]| !uuid.is_empty());
        told.or(self.judged.map(|gpu| [gpu.info.uuid, gpu.info.name])).unwrap_or_default().map(|name| name.to_string())
    }

    fn answers_to(&self, wanted: &str) -> bool {
        names_card(wanted, self.index(), self.names()[0].as_bytes(), Some(self.address))
    }

    fn facts(&self, failures: &[Problem]) -> Vec<String> {
        let [uuid, model] = self.names();
        let mut rows = vec![
            ("PCI address", self.address.to_string()),
            ("Index", known(self.index())),
            ("UUID", known(Some(uuid))),
            ("Model", known(Some(model))),
        ];
        match self.examined {
            Some(gpu) => {
                rows.push(("Driver", gpu.driver.clone()));
                rows.extend(gpu.nameplate.iter().cloned());
                let value = |&(metric, label): &(Metric, &'static str)| Some((label, gpu.metrics[metric]?.to_string()));
                rows.extend(COUNTERS.iter().filter_map(value));
            }
            None => rows.extend(failures.iter().map(|failure| ("Not from the driver", failure.cause.clone()))),
        }
        rows.extend(bus_facts(self.address));
        if let Some(gpu) = self.judged {
            let last = if gpu.info.xid_count > 0 { format!(", the last {}", gpu.info.last_xid) } else { String::new() };
            rows.push(("Xids seen by the bridge", format!("{}{last}", gpu.info.xid_count)));
            rows.push(("Verdict", about(gpu, &mut Vec::new()).unwrap_or("nothing against it".into())));
        }
        lines(rows)
    }
}

fn machine(assessment: &Assessment) -> Vec<String> {
    let mut rows = vec![
        ("Taken", format!("{} by {}", clock::rfc3339_seconds(clock::wall_ns().cast_unsigned()), crate::VERSION_LINE)),
        ("Kernel", format!("Linux {}, up {} s", privilege::kernel_release(), clock::monotonic_ns() / clock::SECOND)),
    ];
    let files = [
        ("Host", "/proc/sys/kernel/hostname"),
        ("Machine", "/sys/class/dmi/id/product_name"),
        ("Machine's serial number", "/sys/class/dmi/id/product_serial"),
        ("NVIDIA's kernel module", "/sys/module/nvidia/version"),
    ];
    rows.extend(files.into_iter().filter_map(|(label, path)| Some((label, last_line(Path::new(path))?))));
    rows.extend(assessment.is_mock.then(|| ("MOCK data", "the bridge's verdicts are made up".into())));
    rows.extend(assessment.stale.as_ref().map(|why| ("No verdict of now", why.cause.clone())));
    lines(rows)
}

fn bus_facts(address: PciAddress) -> Vec<(&'static str, String)> {
    let Some(card) = pci::describe(address) else { return vec![("PCI bus", "it is not there".into())] };
    // Each of the three files of error counts ends with its total.
    let files = [
        ("PCI vendor", "vendor"),
        ("PCI device", "device"),
        ("PCI subsystem vendor", "subsystem_vendor"),
        ("PCI subsystem device", "subsystem_device"),
        ("PCIe speed", "current_link_speed"),
        ("Corrected PCIe errors", "aer_dev_correctable"),
        ("Non-fatal PCIe errors", "aer_dev_nonfatal"),
        ("Fatal PCIe errors", "aer_dev_fatal"),
    ];
    let read = |(label, name)| {
        let line = last_line(&pci::directory(address).join(name))?;
        Some((label, line.strip_prefix("TOTAL_").and_then(|total| total.rsplit(' ').next()).unwrap_or(&line).into()))
    };
    files.into_iter().filter_map(read).chain([("Kernel module", card.driver.unwrap_or("none".into()))]).collect()
}

fn kernel_lines(options: &SourceOptions, address: PciAddress) -> Vec<String> {
    let lines = match options.kernel_log.as_deref().map(|path| kernel_log::lines_about(path, address)) {
        None => vec!["Not read, because of --kernel-log=none.".into()],
        Some(Err(problem)) => vec![text::printable(problem.to_string().as_bytes())],
        Some(Ok(lines)) if lines.is_empty() => vec!["None.".into()],
        Some(Ok(lines)) => lines,
    };
    [vec![format!("The kernel's lines about {address}:")], lines].concat()
}

fn last_line(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().lines().last()?.into())
}

fn lines(rows: Vec<(&str, String)>) -> Vec<String> {
    rows.iter().map(|(label, value)| format!("{label:30} {}", text::printable(value.as_bytes()))).collect()
}
