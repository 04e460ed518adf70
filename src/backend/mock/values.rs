//! The kinds of value in a scenario. Each error goes on from the key.

use super::card::{MIB, USABLE_MEMORY};
use super::table::{normalized, suggestion};
use crate::model::throttle;
use std::str::FromStr;

pub struct Number<const LEAST: u64, const MOST: u64>(pub u64);

impl<const LEAST: u64, const MOST: u64> FromStr for Number<LEAST, MOST> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.parse().ok().filter(|number| (LEAST..=MOST).contains(number));
        number.map(Self).ok_or_else(|| format!("must be a whole number from {LEAST} to {MOST}"))
    }
}

macro_rules! values {
    ($($name:ident($type:ty) = $parse:ident;)*) => {$(
        pub struct $name(pub $type);

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $parse(text).map(Self)
            }
        }
    )*};
}

values! {
    Percentage(u64) = percentage;
    Switch(bool) = switch;
    Nanoseconds(u64) = nanoseconds;
    Bytes(u64) = bytes;
    Place(usize) = place;
    ThrottleReasons(u64) = throttle_reasons;
    Recovery(u64) = recovery;
}

fn percentage(text: &str) -> Result<u64, String> {
    let number = text.trim_end_matches(['%', ' ']).parse().ok().filter(|&number| number <= 100);
    number.ok_or("must be a whole percentage from 0 to 100".into())
}

fn switch(text: &str) -> Result<bool, String> {
    text.parse().map_err(|_| "must be true or false".into())
}

/// A bare number is seconds.
fn nanoseconds(text: &str) -> Result<u64, String> {
    let unit = if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') { "s" } else { "" };
    let time = humantime::parse_duration(&format!("{text}{unit}")).ok();
    time.and_then(|time| time.as_nanos().try_into().ok())
        .ok_or(r#"must be a time such as "500ms", "2.5s" or "1m30s""#.into())
}

fn bytes(text: &str) -> Result<u64, String> {
    match size(text) {
        Some(bytes) if bytes <= USABLE_MEMORY => Ok(bytes),
        Some(_) => Err(format!("is more than the {} MiB that a mock GPU has", USABLE_MEMORY / MIB)),
        None => Err(r#"must be a size with its unit, such as "512MiB" or "1.5GiB""#.into()),
    }
}

fn size(text: &str) -> Option<u64> {
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit() || character == '.');
    let number = text.strip_suffix(unit)?;
    let scale = match unit.trim() {
        "" if number == "0" => 0,
        "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
    let bytes = u128::from(digits) * scale / 10u128.checked_pow(fraction.len() as u32)?;
    Some(bytes.try_into().unwrap_or(u64::MAX))
}

/// Typed from 1, and returned from 0.
fn place(text: &str) -> Result<usize, String> {
    let place = text.parse::<Number<1, 999>>().map(|Number(place)| place as usize - 1);
    place.map_err(|_| "is a place in --mock-pids, from 1 to 999; for a PID, use pid".into())
}

fn throttle_reasons(lines: &str) -> Result<u64, String> {
    let reasons = [
        ("none", 0),
        ("app_clocks", throttle::APP_CLOCKS),
        ("power_cap", throttle::POWER_CAP),
        ("hw_slowdown", throttle::HW_SLOWDOWN),
        ("sync_boost", throttle::SYNC_BOOST),
        ("sw_thermal", throttle::SW_THERMAL),
        ("hw_thermal", throttle::HW_THERMAL),
        ("power_brake", throttle::POWER_BRAKE),
        ("display_clocks", throttle::DISPLAY_CLOCKS),
    ];
    lines.lines().try_fold(0, |all, name| Ok(all | choice(name, &reasons)?))
}

fn recovery(name: &str) -> Result<u64, String> {
    let actions = [
        ("none", 0),
        ("reset", 1),
        ("reboot", 2),
        ("drain_p2p", 3),
        ("drain_and_reset", 4),
        ("recover_imex", 5),
        ("reset_bus", 6),
        ("reboot_system", 7),
    ];
    choice(name, &actions)
}

fn choice(text: &str, choices: &[(&str, u64)]) -> Result<u64, String> {
    let typed = normalized(text);
    choices.iter().find(|(name, _)| *name == typed).map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
        format!("cannot be {text:?}; {}", suggestion(&typed, &names))
    })
}
