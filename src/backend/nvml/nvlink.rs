//! NVLink rates, from the driver's running totals.

use super::driver::Device;
use super::error::{Error, Result};
use super::fallback::Fallback;
use crate::ffi;
use crate::support::clock::{self, SECOND};

/// 100 TiB/s. Anything faster is a counter that jumped.
const MOST_KIB_PER_SECOND: u64 = 100 << 30;

#[derive(Default)]
pub struct Nvlink {
    generation: Fallback,
    baseline: Option<Totals>,
}

#[derive(Clone, Copy)]
struct Totals {
    counts: [u64; 2],
    counts_per_kib: u64,
    at_ns: u64,
}

impl Nvlink {
    /// KiB/s sent and received. There is none until two totals can be compared: a rate over a longer gap than
    /// `longest_gap_ns` would say little about now.
    pub fn rates(&mut self, device: &Device, longest_gap_ns: u64) -> Result<[Option<u64>; 2]> {
        let read = |ids, counts_per_kib| match device.some_fields(ids, ffi::ALL_LINKS)? {
            [Some(sent), Some(received)] => {
                Ok(Totals { counts: [sent, received], counts_per_kib, at_ns: clock::boot_ns() })
            }
            _ => Err(Error { call: "nvmlDeviceGetFieldValues", code: ffi::NOT_SUPPORTED }),
        };
        let now = self.generation.call(
            || read([ffi::FIELD_NVLINK_TX_KIB, ffi::FIELD_NVLINK_RX_KIB], 1),
            || read([ffi::FIELD_NVLINK_TX_BYTES, ffi::FIELD_NVLINK_RX_BYTES], 1024),
        )?;
        let before = self
            .baseline
            .replace(now)
            .filter(|before| before.counts_per_kib == now.counts_per_kib && now.at_ns - before.at_ns <= longest_gap_ns);
        Ok([0, 1].map(|direction| {
            let before = before?;
            let counted = u128::from(now.counts[direction].checked_sub(before.counts[direction])?);
            let divisor = u128::from(now.at_ns - before.at_ns) * u128::from(now.counts_per_kib);
            let rate = (counted * u128::from(SECOND)).checked_div(divisor)?;
            u64::try_from(rate).ok().filter(|&rate| rate <= MOST_KIB_PER_SECOND)
        }))
    }
}
