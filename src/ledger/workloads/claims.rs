//! Turns a scheduler's names for devices into the GPUs and partitions that this node has.

use crate::ledger::cards::Cards;
use crate::ledger::gpus::GpuHistory;
use crate::ledger::workload::Claim;
use crate::model::{DeviceName, DevicePart, GpuId, GpuIndex, GpuSet, InstanceId, Partition, Vendor};
use crate::support::text::Text;

/// What one workload's names for devices come to.
#[derive(Default)]
pub struct Claims {
    pub found: Vec<(GpuId, Claim)>,
    /// One of them is or may be a GPU's, and fits none that this node is known to have.
    pub has_unmatched: bool,
}

/// All that names are matched against, so that they are matched again only when this changes.
#[derive(Default, PartialEq)]
pub struct Inventory(Vec<Device>);

#[derive(PartialEq)]
struct Device {
    id: GpuId,
    /// None if no driver counts it, or it has not said who it is.
    index: Option<GpuIndex>,
    vendor: Option<Vendor>,
    uuid: Text<96>,
    pci_address: Text<32>,
    minor: Option<u32>,
    parts: Vec<Part>,
}

#[derive(PartialEq)]
struct Part {
    instance: InstanceId,
    uuid: Text<96>,
    profile: Text<32>,
    render_minor: Option<u32>,
}

impl Inventory {
    pub fn of(cards: &Cards, partitions: &[Partition]) -> Self {
        let gpu = |(index, history): (GpuIndex, &GpuHistory)| {
            let parts = partitions.iter().filter(|partition| partition.gpu == index);
            let part = |&Partition { instance, uuid, profile, render_minor, .. }: &Partition| Part {
                instance,
                uuid,
                profile,
                render_minor,
            };
            let identity = history.identity;
            Device {
                id: history.id,
                index: cards.own_index(history).filter(|_| identity.is_known()),
                vendor: identity.vendor,
                uuid: identity.uuid,
                pci_address: identity.pci_address,
                minor: identity.minor,
                parts: parts.map(part).collect(),
            }
        };
        Self(cards.by_index().map(gpu).collect())
    }

    /// Notes the card at each index that these names have for the first time. It stays theirs when GPUs are renumbered.
    pub fn resolve_indices(&self, devices: &[DeviceName], indices: &mut Vec<(usize, GpuId)>) {
        for device in devices {
            if let DeviceName::Index(index, _) = *device
                && indices.iter().all(|&(known, _)| known != index)
                && let Some(gpu) = self.0.iter().find(|gpu| gpu.index.map(GpuIndex::get) == Some(index))
            {
                indices.push((index, gpu.id));
            }
        }
    }

    pub fn gpus(&self) -> GpuSet {
        self.0.iter().map(|gpu| gpu.id).collect()
    }

    pub fn claims(&self, devices: &[DeviceName], indices: &[(usize, GpuId)]) -> Claims {
        let mut claims = Claims::default();
        for device in devices {
            let Some(claim) = self.0.iter().find_map(|gpu| Some((gpu.id, gpu.claim(device, indices)?))) else {
                claims.has_unmatched |= !matches!(device, DeviceName::PciAddress(_));
                continue;
            };
            // Replicas of one device count once. Several of a profile count as far as there are instances.
            let most = if let Claim::Partition(candidates) = &claim.1 { candidates.len() } else { 1 };
            if claims.found.iter().filter(|known| **known == claim).count() < most {
                claims.found.push(claim);
            }
        }
        claims
    }
}

impl Device {
    fn claim(&self, device: &DeviceName, indices: &[(usize, GpuId)]) -> Option<Claim> {
        let is = |text: &[u8], name: &str| text.eq_ignore_ascii_case(name.as_bytes());
        let is_amd = self.vendor == Some(Vendor::Amd);
        match device {
            DeviceName::Uuid(uuid, part) if is(self.uuid.bytes(), uuid) => self.claim_part(part),
            DeviceName::Uuid(uuid, _) => self.claim_any(|part| is(part.uuid.bytes(), uuid)),
            DeviceName::Index(index, part) if indices.contains(&(*index, self.id)) => self.claim_part(part),
            DeviceName::Minor(minor, part) if self.minor == Some(*minor) && self.has_nvidia_node() => {
                self.claim_part(part)
            }
            DeviceName::PciAddress(address) if is(self.pci_address.bytes(), address) => {
                // AMD's plugin names the first partition after the card.
                let first = self.claim_any(|part| is_amd && part.instance == InstanceId(0));
                first.or(Some(Claim::WholeGpu))
            }
            DeviceName::RenderNode(minor @ Some(_)) => self.claim_any(|part| part.render_minor == *minor),
            _ => None,
        }
    }

    /// Other vendors' minor numbers are those of /dev/dri.
    fn has_nvidia_node(&self) -> bool {
        matches!(self.vendor, Some(Vendor::Nvidia) | None)
    }

    fn claim_part(&self, wanted: &DevicePart) -> Option<Claim> {
        // Kubernetes allows no dot or plus in a name, so 1g.10gb+me is spelled in other ways.
        let plain = |profile: &[u8]| profile.iter().copied().filter(u8::is_ascii_alphanumeric).collect::<Vec<_>>();
        match wanted {
            DevicePart::Whole => Some(Claim::WholeGpu),
            DevicePart::Instance(instance) => self.claim_any(|part| part.instance == *instance),
            DevicePart::Profile(profile) => {
                self.claim_any(|part| plain(part.profile.bytes()) == plain(profile.as_bytes()))
            }
        }
    }

    fn claim_any(&self, fits: impl Fn(&Part) -> bool) -> Option<Claim> {
        let candidates: Vec<_> = self.parts.iter().filter(|part| fits(part)).map(|part| part.instance).collect();
        (!candidates.is_empty()).then_some(Claim::Partition(candidates))
    }
}
