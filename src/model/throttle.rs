//! The bits of `Metric::Throttle`. They are NVIDIA's, and every vendor's reasons are published as these.

pub const IDLE: u64 = 0x1;
pub const APP_CLOCKS: u64 = 0x2;
pub const POWER_CAP: u64 = 0x4;
pub const HW_SLOWDOWN: u64 = 0x8;
pub const SYNC_BOOST: u64 = 0x10;
pub const SW_THERMAL: u64 = 0x20;
pub const HW_THERMAL: u64 = 0x40;
pub const POWER_BRAKE: u64 = 0x80;
pub const DISPLAY_CLOCKS: u64 = 0x100;

/// The reasons that point to the node's cooling or power supply.
pub const HEAT_OR_SUPPLY: u64 = HW_SLOWDOWN | SW_THERMAL | HW_THERMAL | POWER_BRAKE;
