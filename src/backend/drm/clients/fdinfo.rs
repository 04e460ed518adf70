//! Decodes the fdinfo of a DRM descriptor.

use crate::backend::drm::files::decimal;
use crate::backend::drm::sensors::MOST_BYTES;
use crate::model::PciAddress;

pub const GRAPHICS: usize = 0;
pub const COMPUTE: usize = 1;
pub const ENCODE: usize = 2;
pub const DECODE: usize = 3;
/// Intel's, which does both.
pub const VIDEO: usize = 4;
pub const ENGINE_KINDS: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Engine {
    /// Nanoseconds, or on xe cycles.
    pub busy: u64,
    /// On xe: the cycles that have passed.
    pub elapsed: Option<u64>,
    /// How many engines of this kind there are, if not one.
    pub capacity: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub client_id: Option<u64>,
    pub address: Option<PciAddress>,
    pub device_bytes: Option<u64>,
    pub host_bytes: Option<u64>,
    /// None if this kernel does not count time.
    pub engines: Option<[Engine; ENGINE_KINDS]>,
}

/// None if it is cut short, or a key that matters has an impossible value.
pub fn parse(file: &[u8]) -> Option<Usage> {
    let mut usage = Usage::default();
    let mut pasid = None;
    // Of the device and of the host, each by the standard key and by amdgpu's older one.
    let (mut resident, mut legacy) = ([None; 2], [None; 2]);
    for line in file.strip_suffix(b"\n")?.split(|&byte| byte == b'\n') {
        let Some((key, value)) = str::from_utf8(line).ok().and_then(|line| line.split_once(':')) else { continue };
        let value = value.trim_ascii();
        if let Some(region) = key.strip_prefix("drm-resident-") {
            add_memory(&mut resident, region, value)?;
        } else if let Some(region) = key.strip_prefix("drm-memory-") {
            add_memory(&mut legacy, region, value)?;
        } else if let Some(engine) = usage.engine(key, "drm-engine-capacity-") {
            engine.capacity = Some(decimal(value.as_bytes()).filter(|count| (1..=1024).contains(count))?);
        } else if let Some(engine) = usage.engine(key, "drm-engine-") {
            engine.busy = decimal(value.strip_suffix("ns")?.as_bytes())?;
        } else if let Some(engine) = usage.engine(key, "drm-cycles-") {
            engine.busy = decimal(value.as_bytes())?;
            engine.elapsed.get_or_insert(0);
        } else if let Some(engine) = usage.engine(key, "drm-total-cycles-") {
            engine.elapsed = Some(decimal(value.as_bytes())?);
        } else if key == "drm-client-id" {
            usage.client_id = Some(decimal(value.as_bytes())?);
        } else if key == "drm-pdev" {
            usage.address = Some(PciAddress::parse(value.as_bytes())?);
        } else if key == "pasid" {
            pasid = decimal(value.as_bytes());
        } else if (key, value) == ("drm-driver", "amdgpu") {
            // It leaves out the engines that a client has never used.
            usage.engines.get_or_insert_default();
        }
    }
    usage.client_id = usage.client_id.or(pasid);
    usage.device_bytes = resident[0].or(legacy[0]);
    usage.host_bytes = resident[1].or(legacy[1]);
    Some(usage)
}

impl Usage {
    fn engine(&mut self, key: &str, prefix: &str) -> Option<&mut Engine> {
        let kind = match key.strip_prefix(prefix)? {
            "gfx" | "render" | "rcs" => GRAPHICS,
            "compute" | "ccs" => COMPUTE,
            "enc" => ENCODE,
            "dec" => DECODE,
            "video" | "vcs" => VIDEO,
            _ => return None,
        };
        Some(&mut self.engines.get_or_insert_default()[kind])
    }
}

fn add_memory(sums: &mut [Option<u64>; 2], region: &str, value: &str) -> Option<()> {
    let sum = match region.trim_end_matches(|character: char| character.is_ascii_digit()) {
        "vram" | "local" => &mut sums[0],
        "gtt" | "system" => &mut sums[1],
        _ => return Some(()),
    };
    let (number, unit) = value.split_once([' ', '\t']).unwrap_or((value, ""));
    let scale = match unit.trim_ascii() {
        "" => 1,
        "KiB" => 1 << 10,
        "MiB" => 1 << 20,
        _ => return None,
    };
    let bytes = decimal(number.as_bytes())?.checked_mul(scale)?.checked_add(sum.unwrap_or(0))?;
    *sum = Some(bytes);
    (bytes <= MOST_BYTES).then_some(())
}
