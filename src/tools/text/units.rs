//! Numbers as people read them.

use crate::schema::{
    HEALTH_FAULTED, HEALTH_LOST, HEALTH_OK, HEALTH_RESET_REQUIRED, HEALTH_UNKNOWN, PACE_HUNG, PACE_SLOW,
};
use crate::support::clock::{MILLISECOND, SECOND};
use crate::tools::activity::Activity;

pub const ABSENT: &str = "-";

pub fn or_absent<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or(ABSENT.into(), show)
}

pub fn known(text: Option<impl ToString>) -> String {
    text.map(|text| text.to_string()).filter(|text| !text.is_empty()).unwrap_or(ABSENT.into())
}

pub fn with_unit(value: Option<u64>, unit: &str) -> String {
    or_absent(value, |value| format!("{value}{unit}"))
}

pub fn watts(milliwatts: Option<u64>) -> String {
    with_unit(milliwatts.map(|milliwatts| (milliwatts + 500) / 1000), " W")
}

pub fn bytes(count: u64) -> String {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (count.checked_ilog(1024).unwrap_or(0) as usize).min(UNITS.len() - 1);
    let scaled = count as f64 / 1024f64.powi(power as i32);
    format!("{scaled:.*} {}", usize::from(power > 0 && scaled < 99.95), UNITS[power])
}

pub fn rate(kib_per_second: u64) -> String {
    bytes(kib_per_second.saturating_mul(1024)) + "/s"
}

pub fn duration(nanoseconds: u64) -> String {
    match nanoseconds / SECOND {
        0 if nanoseconds < MILLISECOND => format!("{} us", nanoseconds / 1000),
        0 => format!("{} ms", nanoseconds / MILLISECOND),
        1..60 => format!("{:.1} s", nanoseconds as f64 / SECOND as f64),
        seconds @ 60..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// Stays in hours, which is how GPU time is billed.
pub fn gpu_time(nanoseconds: u64) -> String {
    let hours = nanoseconds as f64 / (3600 * SECOND) as f64;
    match nanoseconds / SECOND {
        0..60 => format!("{:.1} s", nanoseconds as f64 / SECOND as f64),
        60..7200 => duration(nanoseconds),
        _ => format!("{hours:.*} h", usize::from(hours < 99.95)),
    }
}

pub fn energy(millijoules: u64) -> String {
    let watt_hours = millijoules as f64 / 3.6e6;
    let (scaled, unit) = if watt_hours < 999.5 { (watt_hours, "Wh") } else { (watt_hours / 1000.0, "kWh") };
    format!("{scaled:.*} {unit}", usize::from(scaled < 99.95))
}

pub fn activity(activity: Activity) -> String {
    match activity {
        Activity::Unknown => "unknown".into(),
        Activity::Busy => "busy".into(),
        Activity::Idle { for_ns: ..SECOND } => "idle".into(),
        Activity::Idle { for_ns } => format!("idle {}", duration(for_ns)),
    }
}

pub fn set_bits(mask: u32) -> impl Iterator<Item = u32> {
    (0..u32::BITS).filter(move |bit| mask >> bit & 1 == 1)
}

/// Such as "0-3,7".
pub fn gpu_list(mask: u32) -> String {
    let mut runs: Vec<(u32, u32)> = Vec::new();
    for index in set_bits(mask) {
        match runs.last_mut() {
            Some((_, last)) if *last + 1 == index => *last = index,
            _ => runs.push((index, index)),
        }
    }
    let spell = |&(first, last): &(u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
    known(Some(runs.iter().map(spell).collect::<Vec<_>>().join(",")))
}

/// Such as "GPU 2" or "GPUs 0-3".
pub fn gpus_in_words(mask: u32) -> String {
    format!("{} {}", if mask.count_ones() == 1 { "GPU" } else { "GPUs" }, gpu_list(mask))
}

/// Goes on from a sentence, if there is anything to say.
pub fn stretch(percent: u64) -> String {
    match percent {
        0..=100 => String::new(),
        _ => format!("; the slow readings are stretched to {:.1} times their periods", percent as f64 / 100.0),
    }
}

/// The names of the set bits, or their numbers where `names` has none.
pub fn bits(mask: u64, names: &[&str]) -> String {
    let name = |bit: usize| names.get(bit).map_or_else(|| bit.to_string(), |&name| name.into());
    (0..64).filter(|bit| mask >> bit & 1 == 1).map(name).collect::<Vec<_>>().join(",")
}

pub const THROTTLE_NAMES: [&str; 9] = [
    "idle",
    "app-clocks",
    "power-cap",
    "hw-slowdown",
    "sync-boost",
    "sw-thermal",
    "hw-thermal",
    "power-brake",
    "display",
];

pub fn throttle_reasons(mask: u64) -> String {
    if mask == 0 { "none".into() } else { bits(mask, &THROTTLE_NAMES) }
}

pub fn health(health: u32, pace: u8) -> &'static str {
    match health {
        HEALTH_OK | HEALTH_UNKNOWN if pace == PACE_SLOW => "SLOW",
        HEALTH_OK | HEALTH_UNKNOWN if pace == PACE_HUNG => "HUNG",
        HEALTH_OK => "ok",
        HEALTH_FAULTED => "FAULTED",
        HEALTH_LOST => "LOST",
        HEALTH_RESET_REQUIRED => "RESET",
        _ => "unknown",
    }
}

#[test]
fn scales() {
    assert_eq!(
        [0, 1023, 1536, 384 << 20, u64::MAX].map(bytes),
        ["0 B", "1023 B", "1.5 KiB", "384 MiB", "16777216 TiB"]
    );
    assert_eq!([999_999, 43_000_000, 1_500_000_000, 7200 * SECOND].map(duration), ["999 us", "43 ms", "1.5 s", "2 h"]);
    assert_eq!([0, 0x44, 0x201].map(throttle_reasons), ["none", "power-cap,hw-thermal", "idle,9"]);
    assert_eq!([0, 0b1000_1111, 0b101].map(gpu_list), ["-", "0-3,7", "0,2"]);
    assert_eq!(
        [0, 90, 9000, 1_000_000].map(|seconds| gpu_time(seconds * SECOND)),
        ["0.0 s", "1 min", "2.5 h", "278 h"]
    );
    assert_eq!([1_800_000, 3_599_999_999].map(energy), ["0.5 Wh", "1.0 kWh"]);
}
