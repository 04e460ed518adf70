//! The bits of `Metric::Throttle`. They are NVIDIA's, and every vendor's reasons are published as these.

use super::header;

pub const IDLE: u64 = header::THROTTLE_IDLE;
pub const APP_CLOCKS: u64 = header::THROTTLE_APP_CLOCKS;
pub const POWER_CAP: u64 = header::THROTTLE_POWER_CAP;
pub const HW_SLOWDOWN: u64 = header::THROTTLE_HW_SLOWDOWN;
pub const SYNC_BOOST: u64 = header::THROTTLE_SYNC_BOOST;
pub const SW_THERMAL: u64 = header::THROTTLE_SW_THERMAL;
pub const HW_THERMAL: u64 = header::THROTTLE_HW_THERMAL;
pub const POWER_BRAKE: u64 = header::THROTTLE_POWER_BRAKE;
pub const DISPLAY_CLOCKS: u64 = header::THROTTLE_DISPLAY_CLOCKS;

/// The reasons that point to the node's cooling or power supply.
pub const HEAT_OR_SUPPLY: u64 = HW_SLOWDOWN | SW_THERMAL | HW_THERMAL | POWER_BRAKE;
