//! The many ways in which schedulers spell a GPU.

use crate::model::{DeviceName, DevicePart, InstanceId, PciAddress};
use std::fs;

/// Words in the names of resources and DRA drivers that give out something other than the use of a GPU.
const OTHER_RESOURCES: [&str; 30] = [
    "rdma",
    "sriov",
    "infiniband",
    "ib",
    "roce",
    "hca",
    "efa",
    "nic",
    "nics",
    "mlnxnics",
    "net",
    "network",
    "networking",
    "vpc",
    "hostdev",
    "tun",
    "vhost",
    "kvm",
    "fuse",
    "cpu",
    "memory",
    "nvme",
    "fpga",
    "qat",
    "sgx",
    "dsa",
    "iaa",
    "dlb",
    "npu",
    "domain",
];

/// An id that a Kubernetes device plugin uses for a GPU. None for any other, such as a network card's.
pub fn from_id(id: &str) -> Option<DeviceName> {
    // NVIDIA's plugin adds ::N for each replica of a shared GPU.
    let id = id.split_once("::").map_or(id, |(device, _)| device);
    uuid(id)
        .or_else(|| device_node(id))
        .or_else(|| pci_address(id))
        .or_else(|| amd_partition(id))
        .or_else(|| intel_card(id))
}

/// What stands for a device of that resource or DRA driver whose id cannot be read. None if it is no GPU.
pub fn unreadable(resource: &str) -> Option<DeviceName> {
    let name = resource.to_ascii_lowercase();
    let mut words = name.split(|letter: char| !letter.is_ascii_alphabetic());
    // Intel's plugin lets a monitor see all GPUs through such a resource.
    let is_other =
        name.ends_with("monitoring") || !name.contains("gpu") && words.any(|word| OTHER_RESOURCES.contains(&word));
    (!is_other).then(|| DeviceName::Unreadable(resource.into()))
}

/// The same, or `INDEX`, or `INDEX.INSTANCE`.
pub fn from_id_or_index(text: &str) -> Option<DeviceName> {
    let index = || match text.split_once('.') {
        Some((index, part)) => Some(DeviceName::Index(index.parse().ok()?, instance(part)?)),
        None => Some(DeviceName::Index(text.parse().ok()?, DevicePart::Whole)),
    };
    index().or_else(|| from_id(text))
}

pub fn from_dra_name(driver: &str, name: &str) -> Option<DeviceName> {
    match (driver, &name.split('-').collect::<Vec<_>>()[..]) {
        ("gpu.nvidia.com", _) => nvidia_dra_name(name),
        ("gpu.amd.com", ["gpu", _card, render]) => {
            let minor = render.parse().ok()?;
            card_of(&format!("renderD{minor}")).or(Some(DeviceName::RenderNode(Some(minor))))
        }
        ("gpu.intel.com" | "gaudi.intel.com", [domain, bus, device, function, _model]) => {
            pci_address(&format!("{domain}:{bus}:{device}.{function}"))
        }
        _ => None,
    }
}

/// `gpu-MINOR`, or `gpu-MINOR-mig-PROFILE-PROFILEID-PLACEMENT`.
fn nvidia_dra_name(name: &str) -> Option<DeviceName> {
    let rest = name.strip_prefix("gpu-")?;
    let (minor, part) = match rest.split_once("-mig-") {
        Some((minor, mig)) => (minor, DevicePart::Profile(mig.rsplitn(3, '-').nth(2)?.into())),
        None => (rest, DevicePart::Whole),
    };
    Some(DeviceName::Minor(minor.parse().ok()?, part))
}

fn instance(number: &str) -> Option<DevicePart> {
    number.parse().ok().map(InstanceId).map(DevicePart::Instance)
}

/// `GPU-…`, `MIG-…`, or `MIG-GPU-…/INSTANCE/COMPUTE_INSTANCE` from drivers before 470.
fn uuid(id: &str) -> Option<DeviceName> {
    if let Some((gpu, rest)) = id.strip_prefix("MIG-").and_then(|rest| rest.split_once('/')) {
        return Some(DeviceName::Uuid(gpu.into(), instance(rest.split('/').next()?)?));
    }
    let (prefix, _) = id.split_once('-')?;
    let is_uuid = prefix.eq_ignore_ascii_case("GPU") || prefix.eq_ignore_ascii_case("MIG");
    is_uuid.then(|| DeviceName::Uuid(id.into(), DevicePart::Whole))
}

/// GKE: `nvidiaN`, then perhaps `/giN` for a MIG instance and `/vgpuN` for a replica.
fn device_node(id: &str) -> Option<DeviceName> {
    let mut parts = id.strip_prefix("/dev/").unwrap_or(id).split('/');
    let minor = parts.next()?.strip_prefix("nvidia")?.parse().ok()?;
    let part = parts.find_map(|part| part.strip_prefix("gi")).map_or(Some(DevicePart::Whole), instance)?;
    Some(DeviceName::Minor(minor, part))
}

/// Spelled as the kernel does. nvidia-smi prints capitals, and eight digits for the domain.
fn pci_address(id: &str) -> Option<DeviceName> {
    let address = PciAddress::parse(id.as_bytes()).filter(|_| id.split([':', '.']).count() == 4)?;
    Some(DeviceName::PciAddress(address.to_string()))
}

/// `amdgpu_xcp_N` is the platform device of a GPU's second or later partition.
fn amd_partition(id: &str) -> Option<DeviceName> {
    let number: u32 = id.strip_prefix("amdgpu_xcp_")?.parse().ok()?;
    let listings = ['_', '.'].map(|joint| fs::read_dir(format!("/sys/devices/platform/amdgpu_xcp{joint}{number}/drm")));
    let mut nodes = listings.into_iter().flatten().flatten().flatten();
    Some(DeviceName::RenderNode(
        nodes.find_map(|node| node.file_name().to_str()?.strip_prefix("renderD")?.parse().ok()),
    ))
}

/// `cardN-REPLICA`, for /dev/dri/cardN.
fn intel_card(id: &str) -> Option<DeviceName> {
    let (card, _) = id.strip_prefix("card")?.split_once('-')?;
    card_of(&format!("card{}", card.parse::<u32>().ok()?))
}

/// None unless that node of /dev/dri is a PCI device's own.
fn card_of(node: &str) -> Option<DeviceName> {
    pci_address(fs::canonicalize(format!("/sys/class/drm/{node}/device")).ok()?.file_name()?.to_str()?)
}
