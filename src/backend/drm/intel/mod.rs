//! The sensors of i915 and xe, which have no file that says how busy the GPU is.

mod memory;

use super::card_files::{CardFiles, Place};
use super::cards::Driver;
use super::files;
use super::rate::Rate;
use super::sensors::{
    HW_THERMAL, MICRO, MOST_BYTES, MOST_CELSIUS, MOST_MHZ, MOST_WATTS, POWER_CAP, ReadContext, SW_THERMAL, Sensors,
    Values, one,
};
use crate::backend::failure::Failure;
use crate::backend::reading::Reading;
use crate::support::clock::MILLISECOND;
use std::fs::File;
use std::path::PathBuf;

/// Residency counts whole milliseconds, so a much shorter window could not give a percentage.
const RESIDENCY_WINDOW_NS: u64 = 90 * MILLISECOND;
const POWER_WINDOW_NS: u64 = 450 * MILLISECOND;
const LIMITS: [&str; 4] = ["power1_max", "power1_cap", "power2_max", "power2_cap"];
/// How many times its limit a card can draw in a spike.
const MOST_OVERSHOOT: u64 = 4;
const RENDER_NODE: &str = "/dev/dri/renderD*";

/// Where a driver keeps the files of its first graphics tile.
struct Names {
    place: Place,
    residency: &'static str,
    clock: &'static str,
    is_throttled: &'static str,
    reasons: [(&'static str, u64); 8],
}

macro_rules! reasons {
    ($prefix:literal) => {
        [
            (concat!($prefix, "pl1"), POWER_CAP),
            (concat!($prefix, "pl2"), POWER_CAP),
            (concat!($prefix, "pl4"), POWER_CAP),
            (concat!($prefix, "vr_tdc"), POWER_CAP),
            (concat!($prefix, "thermal"), SW_THERMAL),
            (concat!($prefix, "ratl"), SW_THERMAL),
            (concat!($prefix, "prochot"), HW_THERMAL),
            (concat!($prefix, "vr_thermalert"), HW_THERMAL),
        ]
    };
}

const I915: Names = Names {
    place: Place::Card,
    residency: "gt/gt0/rc6_residency_ms",
    clock: "gt_act_freq_mhz",
    is_throttled: "gt/gt0/throttle_reason_status",
    reasons: reasons!("gt/gt0/throttle_reason_"),
};

const XE: Names = Names {
    place: Place::Device,
    residency: "tile0/gt0/gtidle/idle_residency_ms",
    clock: "tile0/gt0/freq0/act_freq",
    is_throttled: "tile0/gt0/freq0/throttle/status",
    reasons: reasons!("tile0/gt0/freq0/throttle/reason_"),
};

pub struct Intel {
    names: &'static Names,
    residency: Rate,
    energy: Rate,
    /// The highest that the card gives, of any kind.
    highest_limit_microwatts: Option<u64>,
    /// None once it is known that the GPU has no memory of its own.
    node_path: Option<PathBuf>,
    node: Option<File>,
}

impl Intel {
    pub fn new(driver: Driver, node_path: Option<PathBuf>) -> Self {
        let names = if driver == Driver::Xe { &XE } else { &I915 };
        Self {
            names,
            residency: Rate::default(),
            energy: Rate::default(),
            highest_limit_microwatts: None,
            node_path,
            node: None,
        }
    }

    /// The share of time in which it was not power-gated, which is an upper bound on busy.
    fn awake_pct(&mut self, context: &ReadContext<'_>) -> Result<Option<u64>, Failure> {
        let idle_ms = context.files.sensor(self.names.place, self.names.residency, u64::MAX)?;
        // Where power gating is off, the count stays 0 however idle the GPU is.
        if idle_ms == 0 {
            return Ok(None);
        }
        let idle_per_mille = self.residency.per_second(idle_ms, RESIDENCY_WINDOW_NS, context.interval_ns);
        Ok(idle_per_mille.filter(|&idle| idle <= 1200).map(|idle| 1000u64.saturating_sub(idle) / 10))
    }

    fn memory(&mut self, files: &CardFiles) -> Result<Values, Failure> {
        let Some(path) = &self.node_path else { return Ok([None; 2]) };
        files.require_awake()?;
        if self.node.is_none() {
            // Without access to the node, the rest is still worth publishing.
            self.node = File::open(path).ok();
        }
        let Some(node) = &self.node else { return Ok([None; 2]) };
        let outcome = memory::query(node, files.card.driver).map_err(|error| files::failure(RENDER_NODE, &error));
        match outcome {
            Ok((total @ 1..=MOST_BYTES, used)) if used <= total => Ok([Some(total), Some(used).filter(|_| used > 0)]),
            Ok((1.., _)) => Err(files::nonsense(RENDER_NODE)),
            Err(failure) if !failure.is_absent() => Err(failure),
            _ => {
                self.node_path = None;
                self.node = None;
                Ok([None; 2])
            }
        }
    }

    /// The energy counter and the power that follows from it. Both are absent if it rises impossibly fast.
    fn microjoules_and_microwatts(&mut self, context: &ReadContext<'_>) -> Result<Values, Failure> {
        // The card's, or else the package's.
        let energy = context.files.first_sensor(&["energy1_input", "energy2_input"], u64::MAX)?;
        let power = self.energy.per_second(energy, POWER_WINDOW_NS, context.interval_ns);
        let limit = *self.highest_limit_microwatts.get_or_insert_with(|| {
            let names = LIMITS.iter().chain(&["power1_rated_max", "power1_crit", "power2_rated_max", "power2_crit"]);
            let limits = names.filter_map(|name| context.files.first_sensor(&[name], MOST_WATTS * MICRO).ok());
            limits.max().unwrap_or(MOST_WATTS * MICRO)
        });
        let most = (MOST_OVERSHOOT * limit).min(MOST_WATTS * MICRO);
        Ok(if power > Some(most) { [None; 2] } else { [Some(energy), power.filter(|&power| power > 0)] })
    }

    fn throttle_reasons(&self, files: &CardFiles) -> Result<u64, Failure> {
        // Each read stirs the GPU, so the reasons are asked for only if there is one.
        if files.sensor(self.names.place, self.names.is_throttled, 1)? == 0 {
            return Ok(0);
        }
        let mut reasons = 0;
        for (name, reason) in self.names.reasons {
            match files.sensor(self.names.place, name, 1) {
                Err(failure) if failure.is_absent() => {}
                is_set => reasons |= reason * is_set?,
            }
        }
        Ok(reasons)
    }
}

fn celsius(files: &CardFiles) -> Result<u64, Failure> {
    let is_package = |label| files.text::<8>(Place::Hwmon, label).is_ok_and(|label| label.bytes() == b"pkg");
    let name = if is_package("temp2_label") { "temp2_input" } else { "temp1_input" };
    Ok(files.first_sensor(&[name], MOST_CELSIUS * 1000)? / 1000)
}

impl Sensors for Intel {
    fn sample(&mut self, context: &ReadContext<'_>) -> Result<Values, Failure> {
        let awake_pct = self.awake_pct(context);
        match context.clients_load {
            Some(load) => Ok(one(load.sm.into())),
            None => Ok([awake_pct?, None]),
        }
    }

    fn read(&mut self, reading: Reading, context: &ReadContext<'_>) -> Result<Values, Failure> {
        let files = context.files;
        let value = match reading {
            // It never counts as unsupported, because an integrated GPU may have no other sign of life.
            Reading::Memory => return self.memory(files),
            Reading::Power | Reading::Energy => {
                let [energy, power] = self.microjoules_and_microwatts(context)?;
                let value = if reading == Reading::Power { power } else { energy };
                return Ok([value.map(|value| value / 1000), None]);
            }
            Reading::Encoder | Reading::Decoder => {
                return Ok([context.clients_load.map(|load| load.decoder.into()), None]);
            }
            Reading::Throttle => self.throttle_reasons(files),
            Reading::Temperature => celsius(files),
            Reading::SmClock => files.sensor(self.names.place, self.names.clock, MOST_MHZ),
            Reading::PowerLimit => files.first_sensor(&LIMITS, MOST_WATTS * MICRO).map(|limit| limit / 1000),
            _ => Err(Failure::unsupported(files.card.driver.name())),
        };
        value.map(one)
    }

    fn rest(&mut self) {
        self.residency = Rate::default();
        self.energy = Rate::default();
    }

    /// Being read keeps it from being power-gated for a moment.
    fn idle_pct(&self) -> u64 {
        3
    }
}
