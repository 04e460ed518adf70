//! Hears both witnesses of GPU errors, the driver and the kernel log, and counts each error once.

use super::gpus::GpuHistory;
use super::processes::ProcessLedger;
use crate::model::*;
use crate::support::{clock::SECOND, text::Text};

/// Reports of one Xid on one GPU that follow each other within this time may be of the same error.
const SAME_ERROR_WITHIN_NS: u64 = 5 * SECOND;
const MOST_WAITING: usize = 512;

/// What one witness has added at this step.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub gpu: GpuIndex,
    pub error: GpuError,
    pub at_ns: u64,
    /// How many errors the culprit caused. Some may have been counted before, without it.
    pub blamed: u64,
    pub recovery_action: Option<u8>,
    /// The kernel's line may still name a culprit.
    pub awaits_culprit: bool,
    /// It is from before this daemon's start, so the GPU may have been reset since.
    pub is_history: bool,
}

#[derive(Default)]
pub struct Witnesses {
    episodes: Vec<Episode>,
    /// Lines about an address that a GPU which is still being opened may turn out to have.
    waiting: Vec<LoggedError>,
}

struct Episode {
    gpu: GpuIndex,
    xid: Xid,
    /// By `Witness`. The highest is how many errors there were.
    counts: [u64; 3],
    last_ns: u64,
}

pub(super) struct Hearing<'a> {
    pub snapshot: &'a Snapshot,
    pub host: &'a HostFacts,
    pub rules: &'a HealthRules,
    pub processes: &'a ProcessLedger,
}

impl Witnesses {
    /// May add the history of a GPU that only the kernel log knows of.
    pub(super) fn hear(&mut self, hearing: &Hearing<'_>, histories: &mut [GpuHistory; MAX_GPUS]) -> Vec<Sighting> {
        let (snapshot, now_ns) = (hearing.snapshot, hearing.snapshot.taken_at_ns);
        self.episodes.retain(|episode| now_ns < episode.last_ns + SAME_ERROR_WITHIN_NS.max(2 * snapshot.interval_ns));
        let mut sightings = Vec::new();
        for logged in std::mem::take(&mut self.waiting).iter().chain(&hearing.host.log.errors) {
            let LoggedError { line, age, count } = *logged;
            let Some(gpus) = locate(&line, hearing, histories) else {
                self.waiting.push(*logged);
                continue;
            };
            for gpu in gpus.iter() {
                let count = if age == Age::Old { 0 } else { count };
                let sighting = self.sight(gpu, line.xid, line.witness, &line.details, count, hearing);
                sightings.push(Sighting { is_history: age != Age::New, ..sighting });
            }
        }
        self.waiting.truncate(MOST_WAITING);
        for report in &snapshot.xids {
            let details = XidDetails { process: report.process, ..XidDetails::default() };
            let sighting = self.sight(report.gpu, report.xid, Witness::Driver, &details, report.count, hearing);
            let awaits_culprit = hearing.host.log.may_lag && hearing.rules.blames_process(report.xid, &details);
            if sighting.error.count > 0 {
                sightings.push(Sighting { at_ns: report.at_ns, awaits_culprit, ..sighting });
            }
        }
        sightings
    }

    fn sight(
        &mut self,
        gpu: GpuIndex,
        xid: Xid,
        witness: Witness,
        details: &XidDetails,
        count: u64,
        Hearing { snapshot, host, rules, processes }: &Hearing<'_>,
    ) -> Sighting {
        let named = details.process.filter(|_| rules.blames_process(xid, details));
        Sighting {
            gpu,
            error: GpuError {
                xid,
                severity: rules.classify(xid, details),
                count: self.count_new(gpu, xid, witness, count, snapshot.taken_at_ns),
                instance: details.instance,
                culprit: named.map(|named| processes.culprit(named, host.owners.get(&named.pid))),
            },
            at_ns: snapshot.taken_at_ns,
            blamed: count,
            recovery_action: details.recovery_action,
            awaits_culprit: false,
            is_history: false,
        }
    }

    /// How many of these errors no other witness has reported.
    fn count_new(&mut self, gpu: GpuIndex, xid: Xid, witness: Witness, count: u64, now_ns: u64) -> u64 {
        let known = self.episodes.iter().position(|episode| (episode.gpu, episode.xid) == (gpu, xid));
        let position = known.unwrap_or_else(|| {
            self.episodes.push(Episode { gpu, xid, counts: [0; _], last_ns: now_ns });
            self.episodes.len() - 1
        });
        let episode = &mut self.episodes[position];
        let before = episode.counts.into_iter().max().unwrap_or(0);
        episode.counts[witness as usize] += count;
        episode.last_ns = now_ns;
        episode.counts[witness as usize].saturating_sub(before)
    }
}

/// The GPUs that a line is about. None if that cannot be told yet.
fn locate(line: &LogLine, hearing: &Hearing<'_>, histories: &mut [GpuHistory; MAX_GPUS]) -> Option<GpuSet> {
    let those = |is_meant: &dyn Fn(&Identity) -> bool| -> GpuSet {
        GpuIndex::all().filter(|index| is_meant(&histories[index.get()].identity)).collect()
    };
    let address = match line.device {
        // Which GPU is behind which of a switch's links is not known.
        Device::Switch(_) => return Some(those(&|gpu| gpu.vendor == Some(Vendor::Nvidia))),
        Device::Amd(None) => {
            let all_of_amd = those(&|gpu| gpu.vendor == Some(Vendor::Amd));
            return Some(if all_of_amd.iter().count() == 1 { all_of_amd } else { GpuSet::default() });
        }
        Device::Nvidia(address) | Device::Amd(Some(address)) | Device::Intel(address) => address,
    };
    let found = those(&|gpu| PciAddress::parse(gpu.pci_address.bytes()) == Some(address));
    let counted = &hearing.snapshot.gpus[..MAX_GPUS.min(hearing.snapshot.gpu_count as usize)];
    let without_address =
        || counted.iter().enumerate().filter(|(index, _)| histories[*index].identity.pci_address.is_empty());
    if found.is_empty() && without_address().any(|(_, gpu)| gpu.condition == Condition::Unknown) {
        return None;
    }
    let is_gone =
        matches!(line.device, Device::Nvidia(_)) && line.xid.means_unreachable() && hearing.rules.reads_nvidia;
    if !found.is_empty() || !is_gone || hearing.snapshot.state == State::Released {
        return Some(found);
    }
    // The driver either counts it without being able to open it, or does not count it at all.
    let place = match without_address().find(|(_, gpu)| gpu.condition != Condition::Readable) {
        Some((index, _)) => Some(index),
        None if without_address().next().is_some() => None,
        None => (counted.len()..MAX_GPUS).find(|&index| !histories[index].is_missing),
    };
    if let Some(index) = place {
        histories[index].is_missing = index >= counted.len();
        histories[index].identity.vendor = Some(Vendor::Nvidia);
        histories[index].identity.pci_address = Text::new(address.to_string().as_bytes());
    }
    Some(place.and_then(GpuIndex::new).into_iter().collect())
}
