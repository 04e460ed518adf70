//! What all mock GPUs have in common, scripted or not.

use crate::backend::interface::Answer;
use crate::backend::reading::Reading;
use crate::model::{Identity, Metric, Pid, Vendor};
use crate::support::clock::{self, SECOND};
use crate::support::text::Text;
use nix::{errno::Errno, sys::signal::kill, unistd};
use std::ops::Range;

pub const MIB: u64 = 1 << 20;
pub const DEVICE_MEMORY: u64 = 80 * 1024 * MIB;
pub const MADE_UP_PIDS: Range<u32> = 100_000..100_006;
pub const RESERVED_MEMORY: u64 = 512 * MIB;
pub const USABLE_MEMORY: u64 = DEVICE_MEMORY - RESERVED_MEMORY;
pub const POWER_LIMIT_MW: u64 = 400_000;

pub fn identity(index: usize) -> Identity {
    Identity {
        vendor: Some(Vendor::Nvidia),
        uuid: Text::new(format!("GPU-00000000-0000-0000-0000-{index:012}").as_bytes()),
        name: Text::new(b"Mock GPU 80GB"),
        pci_address: Text::new(format!("0000:{:02x}:00.0", index + 1).as_bytes()),
        minor: Some(index as u32),
        numa_node: Some(0),
        shares_meter: false,
        is_integrated: false,
    }
}

/// What never changes. A metric that the mock knows nothing of is absent.
pub fn constant(metric: Metric) -> Option<u64> {
    use Metric::{
        ComputeMode, Decoder, EccCorrected, EccUncorrected, Encoder, MemClock, MemReserved, MemTotal, MigEnabled,
        NvlinkRx, NvlinkTx, PowerLimit, RecoveryAction, Throttle,
    };
    match metric {
        MemTotal => Some(DEVICE_MEMORY),
        MemReserved => Some(RESERVED_MEMORY),
        MemClock => Some(1593),
        PowerLimit => Some(POWER_LIMIT_MW),
        Encoder | Decoder | NvlinkTx | NvlinkRx | ComputeMode | MigEnabled => Some(0),
        Throttle | EccCorrected | EccUncorrected | RecoveryAction => Some(0),
        _ => None,
    }
}

pub fn is_alive(pid: Pid) -> bool {
    kill(unistd::Pid::from_raw(pid.0 as i32), None) != Err(Errno::ESRCH)
}

/// The PCIe rates are left to their own readings.
pub fn fill_profile(answer: &mut Answer, sm_active: u64) {
    let (tensor, occupancy, dram) = (sm_active / 2, sm_active * 3 / 5, sm_active * 2 / 5);
    answer.fill(Reading::Profiling, &[Some(sm_active), Some(tensor), Some(occupancy), Some(dram), None, None]);
}

pub struct EnergyMeter {
    pub total_mj: u64,
    until_ns: u64,
}

impl EnergyMeter {
    pub fn new() -> Self {
        Self { total_mj: 0, until_ns: clock::boot_ns() }
    }

    /// For the time since the last call.
    pub fn charge(&mut self, power_mw: u64, now_ns: u64) {
        let elapsed_ns = now_ns - std::mem::replace(&mut self.until_ns, now_ns);
        self.total_mj += (u128::from(power_mw) * u128::from(elapsed_ns) / u128::from(SECOND)) as u64;
    }
}
