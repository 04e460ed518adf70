//! One GPU's getters. The limits are far above any real GPU: they catch garbage and "not available" sentinels.

use super::{Answer, Error, Library, Result, ffi};
use crate::model::PciAddress;
use crate::support::text::Text;
use std::ffi::c_ulong;
use std::sync::Arc;

pub(super) const MOST_BYTES: u64 = 1 << 50;
const MOST_CELSIUS: u64 = 250;
const MOST_MILLIWATTS: u64 = 100_000_000;
pub(super) const MOST_COUNTED: u64 = 1 << 62;

#[derive(Clone)]
pub struct Device {
    pub(super) library: Arc<Library>,
    pub(super) handle: ffi::Device,
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.handle == other.handle
    }
}

#[derive(Clone, Copy)]
pub struct Memory {
    pub total: u64,
    pub used: u64,
    /// The older call cannot tell, and counts it as used.
    pub reserved: Option<u64>,
}

/// A getter whose last argument receives one number.
macro_rules! getter {
    ($name:ident($($parameter:ident),*): $type:ty, $limit:expr) => {
        pub fn $name(&self $(, $parameter: u32)*) -> Result<u64> {
            let mut value = <$type>::MAX;
            call!(self.library, $name(self.handle, $($parameter,)* &mut value))?.at_most(value, $limit)
        }
    };
}

/// A getter that receives two numbers, of which only the first matters here.
macro_rules! pair_getter {
    ($name:ident, $limit:expr) => {
        pub fn $name(&self) -> Result<u64> {
            let (mut value, mut unused) = (u32::MAX, 0);
            call!(self.library, $name(self.handle, &mut value, &mut unused))?.at_most(value, $limit)
        }
    };
}

macro_rules! text_getter {
    ($name:ident) => {
        pub fn $name(&self) -> Result<Text<96>> {
            let mut buffer = [0; ffi::TEXT_SIZE];
            call!(self.library, $name(self.handle, buffer.as_mut_ptr(), buffer.len() as u32))?.text(&buffer)
        }
    };
}

impl Device {
    pub(super) fn new(library: &Arc<Library>, handle: ffi::Device) -> Option<Self> {
        (handle != ffi::Device::default()).then(|| Self { library: library.clone(), handle })
    }

    getter!(minor(): u32, 1 << 20);
    getter!(temperature(sensor): u32, MOST_CELSIUS);
    getter!(power(): u32, MOST_MILLIWATTS);
    getter!(power_limit(): u32, MOST_MILLIWATTS);
    getter!(energy(): u64, MOST_COUNTED);
    getter!(clock(domain): u32, 100_000);
    getter!(max_clock(domain): u32, 100_000);
    getter!(link_width(): u32, 32);
    getter!(max_link_width(): u32, 32);
    getter!(event_reasons(): u64, u32::MAX.into());
    getter!(throttle_reasons(): u64, u32::MAX.into());
    getter!(pcie(direction): u32, 1 << 31);
    getter!(ecc(severity, lifetime): u64, MOST_COUNTED);
    // A target speed, which can exceed 100%.
    getter!(fan(): u32, 1000);
    getter!(compute_mode(): u32, 3);
    getter!(nvlink_state(link): u32, 2);
    getter!(mig_slots(): u32, 64);
    getter!(gpu_instance(): u32, 255);
    pair_getter!(encoder, 100);
    pair_getter!(decoder, 100);
    pair_getter!(mig_mode, 1);
    text_getter!(uuid);
    text_getter!(name);
    text_getter!(serial);
    text_getter!(part_number);
    text_getter!(vbios_version);
    text_getter!(inforom_version);

    /// Spelled as sysfs and lspci do. NVML pads the domain to eight digits and uses capitals.
    pub fn pci_address(&self) -> Result<Text<32>> {
        let mut info = ffi::PciInfo::default();
        let answer = call!(self.library, pci_info(self.handle, &mut info))?;
        let address = PciAddress::parse(Text::<32>::new(&info.bus_id).bytes());
        answer.accept(address.map(|address| Text::new(address.to_string().as_bytes())))
    }

    /// The NUMA node near this GPU, if NVML names exactly one.
    pub fn numa_node(&self) -> Result<Option<u16>> {
        let mut nodes: [c_ulong; 16] = [0; _];
        call!(self.library, memory_affinity(self.handle, nodes.len() as u32, nodes.as_mut_ptr(), ffi::SCOPE_NODE))?;
        let bits = nodes.iter().flat_map(|word| (0..c_ulong::BITS).map(move |bit| word >> bit & 1 == 1));
        let mut near = (0..).zip(bits).filter_map(|(node, set)| set.then_some(node));
        Ok(near.next().filter(|_| near.next().is_none()))
    }

    /// Percent of time busy: the SMs, then memory.
    pub fn utilization(&self) -> Result<[u64; 2]> {
        let mut rates = ffi::Utilization { gpu: u32::MAX, memory: u32::MAX };
        let answer = call!(self.library, utilization(self.handle, &mut rates))?;
        answer.at_most(rates.gpu.max(rates.memory), 100).map(|_| [rates.gpu.into(), rates.memory.into()])
    }

    pub fn memory_v2(&self) -> Result<Memory> {
        let mut info = ffi::MemoryV2 { version: ffi::MEMORY_V2, ..Default::default() };
        let answer = call!(self.library, memory_v2(self.handle, &mut info))?;
        answer.accept(memory(info.total, info.free, Some(info.reserved)))
    }

    pub fn memory_v1(&self) -> Result<Memory> {
        let mut info = ffi::MemoryV1::default();
        call!(self.library, memory_v1(self.handle, &mut info))?.accept(memory(info.total, info.free, None))
    }

    pub fn temperature_v1(&self) -> Result<u64> {
        let mut info = ffi::Temperature { version: ffi::TEMPERATURE_V1, sensor: ffi::SENSOR_GPU, celsius: -1 };
        let answer = call!(self.library, temperature_v1(self.handle, &mut info))?;
        answer.at_most(info.celsius.cast_unsigned(), MOST_CELSIUS)
    }

    pub fn is_over_sram_threshold(&self) -> Result<u64> {
        let mut status = ffi::SramStatus { version: ffi::SRAM_STATUS_V1, is_over_threshold: 2, ..Default::default() };
        call!(self.library, sram_status(self.handle, &mut status))?.at_most(status.is_over_threshold, 1)
    }

    /// Of a memory channel or a TPC.
    pub fn has_repair_pending(&self) -> Result<u64> {
        let mut status = ffi::RepairStatus { version: ffi::REPAIR_STATUS_V1, channel_pending: 2, tpc_pending: 2 };
        let answer = call!(self.library, repair_status(self.handle, &mut status))?;
        answer.at_most(status.channel_pending.max(status.tpc_pending), 1)
    }

    pub fn has_unrepairable_memory(&self) -> Result<u64> {
        let mut status = ffi::UnrepairableMemory { is_unrepairable: 2 };
        call!(self.library, unrepairable_memory(self.handle, &mut status))?.at_most(status.is_unrepairable, 1)
    }

    /// Version 3 adds the summary.
    pub fn fabric(&self, version: u32) -> Result<[bool; 3]> {
        let mut info = ffi::Fabric { version, state: u8::MAX, ..Default::default() };
        fabric_trouble(call!(self.library, fabric(self.handle, &mut info))?, &info)
    }

    /// The only call before driver 550. It has no health mask.
    pub fn older_fabric(&self) -> Result<[bool; 3]> {
        let mut info = ffi::OlderFabric { state: u8::MAX, ..Default::default() };
        let answer = call!(self.library, older_fabric(self.handle, &mut info))?;
        fabric_trouble(answer, &ffi::Fabric { state: info.state, status: info.status, ..Default::default() })
    }

    /// None for an empty slot, which need not be the last.
    pub fn mig_device(&self, slot: u32) -> Result<Option<Self>> {
        let mut handle = ffi::Device::default();
        match call!(self.library, mig_handle(self.handle, slot, &mut handle)) {
            Err(Error { code: ffi::NOT_FOUND, .. }) => Ok(None),
            answer => answer?.accept(Self::new(&self.library, handle)).map(Some),
        }
    }
}

/// Whether the fabric is still starting, is degraded, and has failed.
fn fabric_trouble(Answer(call): Answer, info: &ffi::Fabric) -> Result<[bool; 3]> {
    // Each pair of bits is 0 if unsupported, 1 for yes and 2 for no. The four bits of the setup give a reason from 2 up.
    let says = |shift: u32| info.health_mask >> shift & 3 == 1;
    let is_degraded =
        says(ffi::FABRIC_DEGRADED_SHIFT) || says(ffi::FABRIC_REROUTING_SHIFT) || info.summary == ffi::FABRIC_LIMITED;
    let has_failed = info.status != ffi::SUCCESS
        || info.summary == ffi::FABRIC_UNHEALTHY
        || says(ffi::FABRIC_BAD_ROUTE_SHIFT)
        || says(ffi::FABRIC_TIMEOUT_SHIFT)
        || info.health_mask >> ffi::FABRIC_SETUP_SHIFT & 0xf > ffi::FABRIC_SETUP_CORRECT;
    match info.state {
        ffi::FABRIC_UNSUPPORTED => Err(Error { call, code: ffi::NOT_SUPPORTED }),
        ffi::FABRIC_COMPLETED => Ok([false, is_degraded, has_failed]),
        state if state < ffi::FABRIC_COMPLETED => Ok([true, false, false]),
        _ => Err(Error::nonsense(call)),
    }
}

/// nvml.h and real GPUs disagree on whether `used` includes `reserved`. This subtraction is right either way.
fn memory(total: u64, free: u64, reserved: Option<u64>) -> Option<Memory> {
    let possible = (1..=MOST_BYTES).contains(&total) && free <= total && reserved.unwrap_or(0) <= total;
    possible.then(|| Memory { total, used: (total - free).saturating_sub(reserved.unwrap_or(0)), reserved })
}
