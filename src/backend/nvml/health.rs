//! The readings that the verdict on a GPU is made from.

use super::driver::Device;
use super::error::{Error, Result};
use super::fallback::Fallback;
use crate::ffi;

/// CUDA 13.3 allows this many.
const MOST_LINKS: u64 = 36;
const LINK_ERROR_FIELDS: [u32; 5] = [
    ffi::FIELD_NVLINK_REPLAYS,
    ffi::FIELD_NVLINK_RECOVERIES,
    ffi::FIELD_NVLINK_CRC_ERRORS,
    ffi::FIELD_NVLINK5_FAILED_RECOVERIES,
    ffi::FIELD_NVLINK5_SYMBOL_ERRORS,
];

/// The highest clocks and the most lanes.
pub fn limits(device: &Device) -> Result<[Option<u64>; 3]> {
    let answers = [device.max_clock(ffi::CLOCK_SM), device.max_clock(ffi::CLOCK_MEMORY), device.max_link_width()];
    match answers.iter().find_map(|answer| answer.err().filter(|error| !error.is_absent())) {
        Some(error) => Err(error),
        None => Ok(answers.map(Result::ok)),
    }
}

pub fn recovery_action(device: &Device) -> Result<[Option<u64>; 1]> {
    let action = device.some_fields([ffi::FIELD_RECOVERY_ACTION], 0)?;
    // New actions will come, but not hundreds.
    if action[0] > Some(u8::MAX.into()) { Err(Error::nonsense("nvmlDeviceGetFieldValues")) } else { Ok(action) }
}

/// Whether a repair is pending, whether one has failed, and the retired pages. Ampere and later remap rows instead.
pub fn memory_repairs(device: &Device) -> Result<[Option<u64>; 3]> {
    let ids = [
        ffi::FIELD_REMAP_PENDING,
        ffi::FIELD_RETIREMENT_PENDING,
        ffi::FIELD_REMAP_FAILED,
        ffi::FIELD_RETIRED_SINGLE_BIT,
        ffi::FIELD_RETIRED_DOUBLE_BIT,
    ];
    let [remap_pending, retirement_pending, failed, single_bit, double_bit] = device.some_fields(ids, 0)?;
    let retired = single_bit.zip(double_bit).map(|(single_bit, double_bit)| single_bit + double_bit);
    Ok([remap_pending.max(retirement_pending), failed, retired])
}

/// The running totals of PCIe replays, and of errors on all NVLinks.
pub fn link_errors(device: &Device) -> Result<[Option<u64>; 2]> {
    let [replays, links] = device.some_fields([ffi::FIELD_PCIE_REPLAYS, ffi::FIELD_NVLINK_COUNT], 0)?;
    let links = links.unwrap_or(0).min(MOST_LINKS) as u32;
    let mut errors: Option<u64> = None;
    if links > 0 {
        for answer in device.fields((0..links).flat_map(|link| LINK_ERROR_FIELDS.map(|id| (id, link))))? {
            match answer {
                Ok(count) => errors = Some(errors.unwrap_or(0).saturating_add(count)),
                Err(error) if error.is_absent() => {}
                // A sum that lacks a link would seem to rise when the link is back.
                Err(_) => return Ok([replays, None]),
            }
        }
    }
    Ok([replays, errors])
}

/// A link that sleeps to save power counts as up. Only the field tells that from down.
pub fn nvlinks_up(device: &Device) -> Result<u64> {
    let [links] = device.some_fields([ffi::FIELD_NVLINK_COUNT], 0)?;
    let links = 0..links.unwrap_or(0).min(MOST_LINKS) as u32;
    let mut up = 0;
    if !links.is_empty() {
        let states = device.fields(links.clone().map(|link| (ffi::FIELD_NVLINK_STATE, link)))?;
        for (link, state) in links.zip(states) {
            match state.or_else(|error| if error.is_absent() { device.nvlink_state(link) } else { Err(error) }) {
                Ok(state) => up += u64::from(state != ffi::NVLINK_DOWN),
                // A card that has connectors and no bridge.
                Err(error) if error.is_absent() => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(up)
}

/// Asks through the newest of three calls that the driver has.
#[derive(Default)]
pub struct Fabric {
    third_or_older: Fallback,
    second_or_first: Fallback,
}

impl Fabric {
    pub fn read(&mut self, device: &Device) -> Result<[Option<u64>; 3]> {
        let older = || self.second_or_first.call(|| device.fabric(ffi::FABRIC_V2), || device.older_fabric());
        Ok(self.third_or_older.call(|| device.fabric(ffi::FABRIC_V3), older)?.map(|is_so| Some(is_so.into())))
    }
}
